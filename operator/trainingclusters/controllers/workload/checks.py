"""Passes readiness checks between held groups and the reconciler of their clusters, and keeps their queues.

Pods are not released on a stored Ready, which may be minutes old. Their group `request`s a check that is
based on reads begun at some time or later, and the cluster is queued. The cluster's reconciler calls `begin`,
asks the poller for those reads, stores the status and calls `finish`, which queues the groups. The poller
queues the cluster again when a read ends, so an unanswered request needs no retry, unless it came during a
reconcile.
"""

from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.heartbeat import InputFingerprint, fingerprint_inputs
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.workload.decide.fit import capacity
from trainingclusters.controllers.workload.decide.groups import Place
from trainingclusters.controllers.workload.decide.release import Candidate
from trainingclusters.controllers.workload.mirrors import Mirrors
from trainingclusters.kube.cache import Cache, Record
from trainingclusters.model.observation import Observation
from trainingclusters.polling.manager import PollerManager


@dataclass(slots=True)
class _Waiting:
    """The held groups that name one TrainingCluster, what they have requested, and its latest check."""

    groups: dict[Key, Place | None] = field(default_factory=dict)
    """The groups in the order in which they came, each with its place if it needs room."""
    queue: list[Place] = field(default_factory=list)
    """Those places, the oldest first."""
    awaiting_next: set[Key] = field(default_factory=set)
    """The groups to queue after the next check, even if its reason is unchanged."""
    earliest_since: datetime | None = None
    """The earliest time in any request. A read that began before it is of no use to any group."""
    latest_since: datetime | None = None
    """The latest time in any request. A read that began then or later answers all of them."""
    check: ReadinessCheck | None = None
    fingerprint: InputFingerprint | None = None
    """The inputs that `check` was computed from, or None once it has been invalidated."""
    write_failed: bool = False
    """Whether a write of the status has failed. The next one to succeed may be of a read from long ago."""
    not_before: datetime | None = None
    """When writes began to succeed again. No check of an earlier read may pass."""

    @property
    def models(self) -> set[str | None]:
        return {each.model for each in self.check.room or ()} if self.check else set()

    @property
    def next_up(self) -> Place | None:
        """The oldest group that would fit, once the cluster were idle. It blocks all younger ones."""
        most = capacity(self.check.room) if self.queue and self.check and not self.check.reason else 0
        return next((each for each in self.queue if each.accelerators <= most), None) if most else None

    @property
    def unanswered(self) -> bool:
        read = self.check.read if self.check else None
        return self.latest_since is not None and (read is None or read < self.latest_since)

    def confirm_from(self, present: InputFingerprint) -> datetime | None:
        """The `confirm_from` for `decide_cluster`, or None if a stored check already answers every group."""
        check = self.check
        confirmed = check.read if check and not check.reason and self.fingerprint == present else None
        if confirmed is None or self.earliest_since is None:
            return self.earliest_since
        next_read = confirmed + datetime.resolution
        return max(self.earliest_since, next_read) if self.unanswered else None


@dataclass(frozen=True, slots=True)
class PendingCheck:
    """A check that one reconcile of a cluster is making, between `begin` and `finish`."""

    record: Record[Any, Any]
    held: _Waiting
    fingerprint: InputFingerprint
    since: datetime | None
    """The groups need reads that begin at this time or later."""
    confirm_from: datetime | None

    def invalidate_if_failing(self, check: ReadinessCheck | None) -> None:
        """Stops groups from using the last check, if it passed and the new one does not.

        Call this before the status is written. Ready can lapse by time alone, with no change in the
        fingerprint, and a pod must not be released while that write is under way.
        """
        old = self.held.check
        if check is None or (check.reason and old and not old.reason):
            self.held.fingerprint = None


class ReadinessChecks:
    """The held groups and the latest check of each cluster. A cluster that none names has no entry."""

    def __init__(
        self,
        cache: Cache,
        pollers: PollerManager,
        mirrors: Mirrors,
        *,
        requeue_cluster: Callable[[Key], None],
        requeue_group: Callable[[Key], None],
    ) -> None:
        self._cache, self._pollers, self._mirrors = cache, pollers, mirrors
        self._held: dict[Key, _Waiting] = {}
        self._requeue_cluster, self._requeue_group = requeue_cluster, requeue_group

    # For the groups' reconciler.

    def register(self, group: Key, cluster: Key, place: Place | None) -> None:
        """Notes that a group waits for a cluster, or that its place in the queue has changed."""
        held = self._held.setdefault(cluster, _Waiting())
        before, held.groups[group] = held.groups.get(group), place
        if before != place:
            if place:
                insort(held.queue, place)
            if before:
                del held.queue[bisect_left(held.queue, before)]
                self.requeue_next_up(cluster)

    def unregister(self, group: Key, cluster: Key) -> None:
        self.register(group, cluster, None)
        held = self._held[cluster]
        del held.groups[group]
        held.awaiting_next.discard(group)
        if not held.groups:
            del self._held[cluster]

    def ahead_of(self, place: Place, cluster: Key) -> list[Key]:
        """The older groups of the namespace that are next up for the same models, through any object."""
        models = self._held[cluster].models
        return [
            older.group
            for older, held in self._next_up(cluster)
            if older < place and older.group[0] == cluster[0] and held.models & models
        ]

    def requeue_next_up(self, cluster: Key) -> None:
        """Queues the groups that could use new room on this remote cluster, in every namespace."""
        for place in sorted(place for place, _ in self._next_up(cluster)):
            self._requeue_group(place.group)

    def _next_up(self, cluster: Key) -> list[tuple[Place, _Waiting]]:
        records = (self._cache.clusters.records.get(each) for each in self._mirrors.of(cluster))
        mirrors = (self._held.get(each.key) for each in records if each and not each.meta.deleting)
        return [(place, held) for held in mirrors if held and (place := held.next_up)]

    def request(self, group: Key, cluster: Key, since: datetime) -> None:
        """Asks for a check of the cluster that is based on reads begun at `since` or later."""
        held = self._held[cluster]
        under_way = held.unanswered
        held.awaiting_next.add(group)
        held.earliest_since = min(held.earliest_since or since, since)
        held.latest_since = max(held.latest_since or since, since)
        if held.unanswered and not under_way:
            self._requeue_cluster(cluster)

    def candidate(self, cluster: Key) -> Candidate:
        """What is known of the cluster at present, for `decide_group`."""
        record, held = self._cache.clusters.records.get(cluster), self._held[cluster]
        if record is None or record.meta.deleting:
            return Candidate(name=cluster[1], exists=False)
        check, stored_ready = held.check, record.summary.ready == "True"
        lifetime = DEFAULT_STALE_AFTER
        if source := self._cache.source(record.source) if record.source else None:
            with_details = check is not None and bool(check.details)
            lifetime = source.spec.detail_lifetime if with_details else source.spec.effective_stale_after
        confirmed = stored_ready or (check is not None and check.reason is not None)
        return Candidate(
            name=cluster[1],
            check=check,
            current=confirmed and held.fingerprint == self._fingerprint(record),
            stale_after=lifetime,
            stored_not_ready=not stored_ready and record.summary.reason != "",
        )

    # For the clusters' reconciler.

    def begin(self, record: Record[Any, Any]) -> PendingCheck | None:
        """Starts a check of the cluster. None if no held group names it."""
        if (held := self._held.get(record.key)) is None:
            return None
        present = self._fingerprint(record)
        return PendingCheck(record, held, present, held.latest_since, held.confirm_from(present))

    def finish(self, pending: PendingCheck, check: ReadinessCheck) -> None:
        """Gives the check to the groups. Call this only once the status behind it has been stored."""
        held, key = pending.held, pending.record.key
        if not self._cache.clusters.holds(pending.record):
            return
        if held.write_failed and not check.reason:
            held.write_failed = False
            held.not_before = held.earliest_since = held.latest_since = clock.now()
        if held.latest_since != pending.since:
            self._requeue_cluster(key)
        if not check.reason and held.not_before and not (check.read and check.read >= held.not_before):
            return
        self._mirrors.note(pending.record)
        before, held.check, held.fingerprint = held.check, check, pending.fingerprint
        if before is None or (before.reason, before.room) != (check.reason, check.room):
            self.requeue_next_up(key)
        self._requeue_groups(held, everyone=before is None or _verdict(before) != _verdict(check))

    def write_failed(self, record: Record[Any, Any]) -> None:
        """Lets nothing be released to the cluster, until a read from after its next write is stored."""
        if held := self._held.get(record.key):
            held.write_failed = True
            if held.check and not held.check.reason:
                held.fingerprint = None

    def _fingerprint(self, record: Record[Any, Any]) -> InputFingerprint:
        """The inputs of a check. They are compared at each use, so that none outlives its read or spec."""
        own, cluster = (record.meta.uid, record.meta.generation), record.cluster
        if cluster is None or (source := self._cache.source(cluster.source)) is None:
            return own
        poller = self._pollers.of_cluster(cluster)
        observation = poller.observation(cluster.cluster_id) if poller else Observation()
        return *own, poller, *fingerprint_inputs(source, observation)

    def cluster_changed(self, record: Record[Any, Any]) -> None:
        if held := self._held.get(record.key):
            if not self._cache.clusters.holds(record):
                held.check = held.fingerprint = None
            if held.check is None or record.meta.deleting:
                self._requeue_groups(held, everyone=True)
                self.requeue_next_up(record.key)

    def _requeue_groups(self, held: _Waiting, *, everyone: bool) -> None:
        awaiting_next, held.awaiting_next = held.awaiting_next, set()
        for group in (each for each in held.groups if everyone or each in awaiting_next):
            self._requeue_group(group)


def _verdict(check: ReadinessCheck) -> tuple[str | None, int]:
    """What concerns every group. A change in the free accelerators alone concerns only the next one up."""
    return check.reason, capacity(check.room)
