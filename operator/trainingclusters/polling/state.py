"""Decides what each listing and each read proves about a remote cluster, and what to read next.

Each cluster has a `ReadState`. `advance` takes that state and one event, and returns the next state, the read
to start, and whether the cluster's objects are to be reconciled. It does no I/O: `poller` does that.

A cluster counts as absent only when a complete listing lacks it and a read of that one cluster agrees.
Anything less is a fault, because an absence can delete the cluster's object.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple, Self

from trainingclusters.api.source import SourceSpec
from trainingclusters.model.base import Packed, duration, earliest
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Absent, Excluded, Listing, Observation, ReadResult, Snapshot

LONGEST_BACKOFF = 300.0

OVERDUE = Fault(
    Reason.PROVIDER_UNAVAILABLE,
    "No read has finished in time. The provider is slow, or --max-requests-per-second is too low"
    " for this many clusters.",
)

_CONTRADICTION = Fault(
    Reason.INVALID_RESPONSE, "The provider lists the cluster, but says that it is not there."
)
_UNCONFIRMED = Fault(
    Reason.PROVIDER_UNAVAILABLE,
    "The provider no longer lists the cluster, and has not yet answered whether it still exists.",
)

ExistedSince = Mapping[str, datetime | None]
"""By cluster ID, for each remote cluster that has an object: the earliest time at which an object shows it to
have existed. That is None if users declared all its objects, and none of them shows it as existing."""


def backoff(interval: float, failures: int, jitter: float) -> float:
    """The seconds to wait, which double with each failure in a row.

    `jitter`, from 0 to 1, takes off up to a fifth.
    """
    doubled = interval * (1 << min(failures - 1, 16)) if failures else interval
    return max(interval, min(doubled, LONGEST_BACKOFF) * (1 - jitter / 5))


@dataclass(frozen=True, slots=True)
class ListState:
    """What is known of one location of one source."""

    spec: SourceSpec
    started: datetime | None = None
    """When the latest poll began. It may still be running."""
    observation: Observation = field(default_factory=Observation)
    listing: Listing | None = None
    """The latest listing, or None if that failed."""
    oldest_peer_seen: datetime | None = None
    """The earliest time at which any cluster in the listing is known to have existed."""

    def after(self, result: Listing | Fault) -> Self:
        """The state once the running poll has ended with `result`."""
        listing, fault = (None, result) if isinstance(result, Fault) else (result, result.fault)
        time = self.observation.time if fault else self.started
        observation = Observation(time=time, fault=fault, attempted=self.started)
        return replace(self, observation=observation, listing=listing)

    def with_peers(self, existed: ExistedSince) -> Self:
        peers = (since for each, since in existed.items() if self.lists(each))
        return replace(self, oldest_peer_seen=earliest(*peers))

    def tracked(self, existed: ExistedSince, before: Iterable[str]) -> list[str]:
        """The IDs of the clusters to keep a state for. After a failed listing, all from `before` stay."""
        creates = self.spec.discovery.enabled or self.spec.node_objects
        listed = before if self.listing is None else self.discoverable() if creates else ()
        return list(dict.fromkeys([*listed, *existed]))

    def lists(self, cluster_id: str) -> bool:
        return self.listing is not None and cluster_id in self.listing.entries

    def discovers(self, cluster_id: str) -> bool:
        """Whether the cluster is listed, with the labels that the source asks for."""
        entry = self.listing.entries.get(cluster_id) if self.listing else None
        return entry is not None and self.spec.selects(entry.labels)

    def discoverable(self) -> list[str]:
        return list(filter(self.discovers, self.listing.entries)) if self.listing else []

    def result_for(self, cluster_id: str) -> ReadResult | Fault | None:
        """What the listing alone says of a cluster, or None if the cluster needs a read of its own."""
        if self.listing is None or (entry := self.listing.entries.get(cluster_id)) is None:
            return self.observation.fault
        return entry.result if entry.labels is None or self.spec.selects(entry.labels) else Excluded()

    def needs_read(self, cluster_id: str) -> bool:
        return self.listing is not None and self.result_for(cluster_id) is None

    def polled_since(self, since: datetime) -> bool:
        return self.started is not None and self.started >= since


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadState:
    """What is known of one remote cluster."""

    observation: Observation = field(default_factory=Observation)
    own_fault: bool = False
    """The fault is this cluster's, and not the whole listing's."""
    failures: int = 0
    retry_at: datetime | None = None
    awaited: bool = False
    """An object waits for the next result, even if that changes nothing."""
    reappeared: bool = False
    """It has been listed again after an absence, so a later absence is a new one."""
    unlisted_since: datetime | None = None
    """When a listing first lacked the cluster, until a read of that one cluster has answered."""


class Polled(NamedTuple):
    """A listing has ended. The `ListState` holds its result."""

    existed: bool
    """Whether one of its objects shows that the cluster has existed."""


class ReadEnded(NamedTuple):
    """A read of this one cluster has ended."""

    result: Packed[Snapshot] | Fault | None
    """None if the provider answered that there is no such cluster."""
    began_in: ListState
    """The location's state when the read began."""
    jitter: float


class Requested(NamedTuple):
    """An object needs a read begun at this time or later."""

    since: datetime


class CredentialsChanged:
    """The source's Secret has changed, so a read that failed is worth another try at once."""


PollEvent = Polled | ReadEnded | Requested | CredentialsChanged


class Read(Enum):
    """What to read next."""

    LOCATION = auto()
    """The whole location, without waiting for the interval."""
    PARTLY_LISTED = auto()
    """A cluster of which the listing gives only part."""
    NEWLY_MISSING = auto()
    """A cluster that existed, and is no longer listed."""
    NOT_EXPECTED = auto()
    """A cluster that is not listed, and has never been seen or is already known to be absent."""


class Transition(NamedTuple):
    state: ReadState
    read: Read | None = None
    notify: bool = False
    """Whether the cluster's objects are to be reconciled."""


def advance(
    state: ReadState | None, event: PollEvent, *, cluster_id: str, location: ListState, now: datetime
) -> Transition:
    """`state` is None for a cluster that has not been tracked so far."""
    if isinstance(event, Requested):
        return _requested(state, event.since, cluster_id, location)
    state = state or ReadState()
    if isinstance(event, ReadEnded):
        return _read_ended(state, event, cluster_id, location, now)
    if isinstance(event, CredentialsChanged) or location.listing is None:
        # End the cluster's own back-off, or it would show a fault long after the cause has passed.
        state = replace(state, failures=0, retry_at=None)
    if isinstance(event, CredentialsChanged):
        return Transition(state)
    if location.lists(cluster_id):
        return _listed(state, location.result_for(cluster_id), location, now)
    return _not_listed(state, location, now, existed=event.existed)


def _requested(state: ReadState | None, since: datetime, cluster_id: str, location: ListState) -> Transition:
    after = replace(state or ReadState(), awaited=True, retry_at=None)
    ended = location.observation.attempted == location.started
    if not location.polled_since(since) or (ended and state is None):
        return Transition(after, Read.LOCATION)
    unread = state and ended and not state.awaited and state.observation.attempted != location.started
    if unread and location.needs_read(cluster_id):
        return Transition(after, Read.PARTLY_LISTED if location.lists(cluster_id) else Read.NOT_EXPECTED)
    return Transition(after)


def _listed(
    state: ReadState, result: ReadResult | Fault | None, location: ListState, now: datetime
) -> Transition:
    state = replace(state, unlisted_since=None) if state.unlisted_since else state
    if result is None:
        step = Transition(state, Read.PARTLY_LISTED if _is_due(state, now) else None)
    else:
        step = _record(state, result, location, now)
    if isinstance((seen := step.state.observation).result, Absent):
        # It is listed again, but not read yet. Its old absence must not be shown or lead to pruning.
        seen = replace(seen, result=None, time=None) if seen.fault else Observation()
        return step._replace(state=replace(step.state, observation=seen, reappeared=True))
    return step


def _not_listed(state: ReadState, location: ListState, now: datetime, *, existed: bool) -> Transition:
    seen = state.observation
    absent = isinstance(seen.result, Absent)
    if location.observation.fault:  # The listing has failed or is incomplete, and so proves nothing.
        return _record(state, location.observation.fault, location, now, of_cluster=False)
    if absent and not existed:
        # A read has confirmed the absence, and no object can be pruned for it, so listings are enough now.
        return _record(state, _absence(state, location, location), location, now, of_cluster=False)
    if not _is_due(state, now):
        return Transition(state)
    if absent or not (existed or seen.result):
        return Transition(state, Read.NOT_EXPECTED)
    step = Transition(state)
    if state.unlisted_since and not seen.fault:
        # A second listing lacks it, and its read has not ended. The fault is dated to the earlier poll, so
        # that the read still counts when it ends.
        step = _record(state, _UNCONFIRMED, location, now, began=state.unlisted_since)
    unlisted_since = state.unlisted_since or location.observation.attempted
    return Transition(replace(step.state, unlisted_since=unlisted_since), Read.NEWLY_MISSING, step.notify)


def _read_ended(
    state: ReadState, event: ReadEnded, cluster_id: str, location: ListState, now: datetime
) -> Transition:
    result, began_in, spec = event.result, event.began_in, location.spec
    failures = state.failures + 1 if isinstance(result, Fault) else 0
    interval = duration(spec.interval).total_seconds()
    extra = timedelta(seconds=backoff(interval, failures, event.jitter) - interval)
    state = replace(state, unlisted_since=None, failures=failures, retry_at=now + extra if extra else None)
    if result is None:
        if began_in.lists(cluster_id):
            return _record(state, _CONTRADICTION, began_in, now)
        if location.listing is None or location.lists(cluster_id):
            return Transition(state)  # A later listing has failed, or has shown the cluster.
        return _record(state, _absence(state, began_in, location), began_in, now)
    check_labels = spec.match_labels and result != state.observation.result
    if check_labels and isinstance(result, Packed) and not spec.selects(result.unpack().remote.labels):
        return _record(state, Excluded(), began_in, now)
    return _record(state, result, began_in, now)


def _is_due(state: ReadState, now: datetime) -> bool:
    return state.retry_at is None or state.retry_at <= now


def _absence(state: ReadState, poll: ListState, latest: ListState) -> Absent:
    """The cluster's absence, as confirmed now. After a fault, the wait for `pruneAfter` starts again."""
    old, began, peer = state.observation, poll.observation.attempted, latest.oldest_peer_seen
    if isinstance(old.result, Absent):
        return replace(old.result, since=began if old.fault else old.result.since, oldest_peer_seen=peer)
    since = began if old.attempted or state.reappeared else None
    return Absent(since=since, last_seen=old.time, oldest_peer_seen=peer)


def _is_unbroken(old: Observation, began: datetime | None, spec: SourceSpec) -> bool:
    """Whether a read follows closely on the last success. One failed poll in between is no break."""
    longest = 3 * duration(spec.interval) if old.fault else spec.effective_stale_after
    return old.time is not None and began is not None and began - old.time <= longest


def _record(
    state: ReadState,
    result: ReadResult | Fault,
    poll: ListState,
    now: datetime,
    *,
    of_cluster: bool = True,
    began: datetime | None = None,
) -> Transition:
    """Puts a result into the cluster's observation, dated to the start of its poll.

    It is `of_cluster` if the provider said it of this very cluster, and not of the whole location.
    """
    old, began = state.observation, began or poll.observation.attempted
    if old.attempted and began and began < old.attempted <= now:
        return Transition(state)  # A later poll has overtaken this read.
    if isinstance(result, Fault):
        new, own_fault, changed = replace(old, fault=result, attempted=began), of_cluster, result != old.fault
    else:
        same = old.fault is None and result == old.result
        new = Observation(
            watched_since=old.watched_since if _is_unbroken(old, began, poll.spec) else began,
            result=result,
            time=began,
            attempted=began,
            first_seen=(old.first_seen or now) if isinstance(result, Packed) else None,
            unchanged_since=old.unchanged_since if same else now,
        )
        was_stale = old.time is None or now - old.time > poll.spec.effective_stale_after
        # Each read of the cluster that confirms its absence is passed on, as only such a read may prune.
        own_fault, changed = False, was_stale or not same or (of_cluster and isinstance(result, Absent))
    after = replace(state, observation=new, own_fault=own_fault, awaited=False)
    return Transition(after, notify=changed or state.awaited)
