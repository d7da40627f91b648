"""Decides whether to release a group of held pods, to which cluster, and which event to post about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from trainingclusters.api import names
from trainingclusters.api.cluster import Claim
from trainingclusters.api.conditions import Event
from trainingclusters.api.pod import Pod
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.workload.decide.fit import Fit, Lack, capacity, fit
from trainingclusters.controllers.workload.decide.groups import Group
from trainingclusters.model.base import clip, clip_middle, earliest, to_second
from trainingclusters.model.identity import Identity
from trainingclusters.wording import count

# How long a Ready fallback waits for the read of a preferred cluster. The shorter time applies if the
# preferred cluster's stored status is not Ready, so that the read is unlikely to find it Ready.
FALLBACK_TIMEOUT = timedelta(seconds=5)
SHORT_FALLBACK_TIMEOUT = timedelta(seconds=1.5)
# Reads that began less than this apart count as simultaneous. Two polls of one location are further apart.
SAME_POLL = timedelta(seconds=0.9)
# The API server keeps an event for this long by default.
EVENT_LIFETIME = timedelta(hours=1)
# Long enough for a pod to start and submit its job, and for the slowest provider to show that job.
CLAIM_LIFETIME = timedelta(minutes=15)
# A group that is still held this long after its claim must fit again. A write may take up to 25 s.
CLAIM_USABLE_FOR = timedelta(seconds=30)

_FAILED = "A cluster is Ready, but the API server does not take the release:"


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """One of the clusters that a group may go to."""

    name: str
    exists: bool = True
    check: ReadinessCheck | None = None
    """The cluster's latest readiness check whose status was stored."""
    current: bool = False
    """Whether the inputs of `check` are unchanged since it was made."""
    stale_after: timedelta = timedelta.max
    """How old the reads behind `check` may be for pods to be released on it."""
    stored_not_ready: bool = False
    """Whether the cluster has a stored status in which Ready is not True."""
    obstacle: Lack | None = None
    """What keeps the group out, however many accelerators are free."""
    claims: Sequence[Claim] = ()
    """The other claims on the remote cluster that count against `check`."""
    own_claim: Claim | None = None
    """The claim that the group has just made here."""
    own_claim_is_stored: bool = False

    def check_since(self, since: datetime) -> ReadinessCheck | None:
        """The check, if its reads began at `since` or later."""
        check = self.check
        return check if check and check.read and check.read >= since else None

    def awaits_check(self, since: datetime) -> bool:
        return self.exists and not (self.current and self.check_since(since))

    def fit(self, accelerators: int | None) -> Fit | Lack:
        if self.own_claim or accelerators is None:
            return Fit(self.own_claim.model if self.own_claim else None)
        room = self.check.room if self.check else None
        if self.obstacle and accelerators <= capacity(room):
            return self.obstacle
        return fit(accelerators, room, self.claims)


class FirstReady(NamedTuple):
    """When a cluster was first found Ready for a group. The wait for preferred clusters counts from here."""

    read: datetime
    """When the read that showed it began."""
    time: datetime


@dataclass(frozen=True, slots=True)
class Wait:
    """What the operator remembers of one held group."""

    since: datetime
    """Only reads begun at this time or later count."""
    first_ready: FirstReady | None = None
    """Set while the group has a Ready cluster, and waits only for the reads of those that it prefers."""
    last_message: str | None = None
    """The message of the last Held event."""
    slow_read_message: str | None = None
    """The last message that named a cluster as not read yet. It is posted only before any other."""

    def restarted(self, now: datetime) -> "Wait":
        return replace(self, since=now, first_ready=None)


class Release(NamedTuple):
    cluster: str
    model: str | None
    read: datetime
    """When the reads behind it began. A pod that was seen later is not part of this release."""


@dataclass(frozen=True, slots=True)
class Decision:
    wait: Wait
    release: Release | None = None
    claim: tuple[str, Claim] | None = None
    """A cluster, and the claim that has to be stored in its status before the release."""
    reads: Mapping[str, datetime] = field(default_factory=dict)
    """The clusters to request a check of, each with the time from which its reads must begin."""
    event: Event | None = None
    requeue_at: datetime | None = None

    @property
    def stays_held(self) -> bool:
        """Whether the group has had all its answers, and must wait for something to change."""
        return not (self.release or self.claim or self.reads)


def decide_group(group: Group, wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    """Picks the first of the `candidates`, in order of preference, that is Ready and has room."""
    if problem := group.problem:
        return _report(wait, f"It stays held: {problem}.", warning=True)
    if not candidates[0].exists:  # A typing error must not start the work on a fallback.
        return _report(wait, f"It stays held: {no_such_cluster(candidates[0].name)}.", warning=True)
    for rank, each in sorted(enumerate(candidates), key=lambda item: item[1].own_claim is None):
        check = each.check_since(wait.since) if each.current else None
        if (
            check
            and check.read
            and not check.reason
            and isinstance(found := each.fit(group.accelerators), Fit)
        ):
            if now - check.read > each.stale_after:
                return _hold(group, wait.restarted(now), candidates, now)
            wait = replace(wait, first_ready=(first_ready := wait.first_ready or FirstReady(check.read, now)))
            preferred = () if each.own_claim else candidates[:rank]
            release = Release(
                each.name, group.follows.released_model if group.follows else found.model, check.read
            )
            return _await_preferred(wait, first_ready, preferred, now) or _claim_or_release(
                group, wait, each, release, now
            )
    return _hold(group, wait, candidates, now)


def no_such_cluster(name: str) -> str:
    return f"there is no TrainingCluster {clip(name, 80)} in this namespace"


def _await_preferred(
    wait: Wait, first_ready: FirstReady, preferred: Sequence[Candidate], now: datetime
) -> Decision | None:
    """Waits until each preferred cluster has had an equally new check, or has timed out."""
    since = max(wait.since, first_ready.read - SAME_POLL)
    deadlines = {
        each.name: first_ready.time + (SHORT_FALLBACK_TIMEOUT if each.stored_not_ready else FALLBACK_TIMEOUT)
        for each in preferred
        if each.awaits_check(since)
    }
    if now >= (until := max(deadlines.values(), default=now)):
        return None
    return Decision(wait, reads=dict.fromkeys(deadlines, since), requeue_at=until)


def _claim_or_release(
    group: Group, wait: Wait, chosen: Candidate, release: Release, now: datetime
) -> Decision:
    if group.accelerators is None or chosen.own_claim_is_stored:
        return Decision(wait, release=release)
    first = group.held[0]
    claim = chosen.own_claim or Claim(
        group=first.group[1],
        pod_uid=first.meta.uid,
        accelerators=group.accelerators,
        model=release.model,
        time=to_second(now),
        until=to_second(now + CLAIM_LIFETIME),
        ends_with_pods=(chosen.check is not None and chosen.check.free_without_delay) or None,
    )
    # The check that ends the write of the claim queues the group again.
    return Decision(
        wait,
        claim=(chosen.name, claim),
        reads={chosen.name: wait.since},
        requeue_at=claim.time + CLAIM_USABLE_FOR,
    )


def is_usable(claim: Claim, group: Group, now: datetime) -> bool:
    """Whether a claim that was made for the group's first pod still saves it from having to fit."""
    just_made = claim.time <= now < min(claim.time + CLAIM_USABLE_FOR, claim.until)
    return just_made and claim.accelerators == group.accelerators


def _hold(group: Group, wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    """Keeps the group held. It requests the missing checks, and says why once they are in or overdue."""
    reads = {each.name: wait.since for each in candidates if each.awaits_check(wait.since)}
    being_stored = any(each.check_since(wait.since) for each in candidates if each.name in reads)
    why = "; ".join(_why_not_released(group, each, wait.since) for each in candidates)
    with_room = f" with room for {count(group.accelerators, 'accelerator')}" if group.accelerators else ""
    why = f"Waiting for a Ready cluster{with_room}. {why}."
    wait = wait if being_stored else replace(wait, first_ready=None)
    if being_stored:
        decision = Decision(wait)
    elif not reads:
        decision = _report(wait, why, warning=False)
    elif now < wait.since + FALLBACK_TIMEOUT:
        decision = Decision(wait, requeue_at=wait.since + FALLBACK_TIMEOUT)
    else:
        # A slow read is not a new reason, so it gets an event only if the group has had no other.
        told = wait.last_message or why == wait.slow_read_message
        decision = Decision(
            replace(wait, slow_read_message=why), event=None if told else Event("Held", why, identity=why)
        )
    ends = (claim.until for each in candidates for claim in each.claims if claim.until > now)
    return replace(
        decision,
        reads=_reads_after_claims(group, candidates, now) | reads,
        requeue_at=earliest(decision.requeue_at, *ends),
    )


def _reads_after_claims(group: Group, candidates: Sequence[Candidate], now: datetime) -> dict[str, datetime]:
    """The reads that are needed where only claims that have ended are in the way.

    The accelerators of such a claim may have been taken since the last read.
    """
    reads = {}
    for each in candidates:
        ended = [claim.until for claim in each.claims if claim.until <= now]
        lasting = [claim for claim in each.claims if claim.until > now]
        if ended and isinstance(replace(each, claims=lasting).fit(group.accelerators), Fit):
            reads[each.name] = max(ended)
    return reads


def _why_not_released(group: Group, candidate: Candidate, since: datetime) -> str:
    if not candidate.exists:
        return f"{clip(candidate.name, 80)}: no such TrainingCluster in this namespace"
    check = candidate.check_since(since)
    if check and check.reason:
        return f"{candidate.name}: {check.reason}"
    lack = candidate.fit(group.accelerators) if check else None
    return f"{candidate.name}: {lack.words if isinstance(lack, Lack) else 'not read yet'}"


def release_failed(wait: Wait, error: str) -> Decision:
    """Reports a failed release, only once while it lasts: a policy's text may differ with each attempt."""
    if (wait.last_message or "").startswith(_FAILED):
        return Decision(wait)
    return _report(wait, f"{_FAILED} {clip_middle(error, 950)}", warning=True)


def _report(wait: Wait, why: str, *, warning: bool) -> Decision:
    """A decision to hold the group, with a Held event if the message is new."""
    if why == wait.last_message:
        return Decision(wait)
    # A new leader does not know what the group was told, and its first event may be there already.
    event = Event("Held", why, warning=warning, identity=None if wait.last_message else why)
    return Decision(replace(wait, last_message=why), event=event)


def not_held_event(pod: Pod, now: datetime) -> Event | None:
    """The warning for a labelled pod that has no gate, and was not released either.

    An old pod gets none, as it would get the warning again at each start of the operator.
    """
    if pod.other_gates is not None or pod.released_to or now - pod.meta.created > EVENT_LIFETIME:
        return None
    message = (
        f"The label {names.WAIT_FOR_LABEL} does not hold a pod without the gate. Create it with"
        f" schedulingGates: [{{name: {names.READY_GATE}}}] in its spec."
    )
    return Event("NotHeld", message, warning=True, identity="NotHeld")


def release_patch(pod: Pod, release: Release, remote: Identity, endpoint: str | None) -> dict[str, Any]:
    """The merge patch that releases a pod. A null removes an annotation that the pod was copied with."""
    annotations = {
        names.RELEASED_TO_ANNOTATION: release.cluster,
        names.PROVIDER_LABEL: remote.provider,
        names.PROJECT_ANNOTATION: remote.project,
        names.ENDPOINT_ANNOTATION: endpoint,
        names.LOCATION_LABEL: remote.location,
        names.CLUSTER_LABEL: remote.cluster_id,
        names.MODEL_ANNOTATION: release.model,
    }
    gates = [{"name": each} for each in pod.other_gates or ()]
    return {"metadata": {"annotations": annotations}, "spec": {"schedulingGates": gates or None}}


def released_event(group: Group, release: Release, candidates: Sequence[Candidate], since: datetime) -> Event:
    """The event for a release, which says why each preferred cluster was passed over."""
    message = f"Released to TrainingCluster {release.cluster}, which is Ready"
    if group.follows:
        return Event("Released", f"{message}, to follow the pod {group.follows.meta.name}.")
    if group.accelerators:
        message += f" and has room for {count(group.accelerators, 'accelerator')}"
    passed = "; ".join(
        _why_not_released(group, each, since)
        if each.current or not each.exists
        else f"{each.name}: not read in time"
        for each in candidates[: group.clusters.index(release.cluster)]
    )
    return Event("Released", f"{message}." + (f" Passed over {passed}." if passed else ""))
