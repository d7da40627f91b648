"""Whether to release a held Job, to which cluster, and what to tell it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from trainingclusters.api import names
from trainingclusters.api.conditions import Event
from trainingclusters.api.job import MAX_FALLBACKS, Hold, Job
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.model.base import clip
from trainingclusters.model.identity import Identity

# How long a Ready fallback waits for the read of a preferred cluster: one that may well be Ready, and one
# whose stored status says that it is not.
FALLBACK_TIMEOUT = timedelta(seconds=5)
SHORT_FALLBACK_TIMEOUT = timedelta(seconds=1.5)
# Reads that began less than this apart count as simultaneous. The polls of one location never do.
SAME_ROUND = timedelta(seconds=0.9)
# The API server keeps an event for this long by default.
EVENT_LIFETIME = timedelta(hours=1)

_FAILED = "A cluster is Ready, but the API server does not take the release:"
_NOT_HELD = {
    Hold.STARTED: "it is not suspended, or has already run. Create it with spec.suspend: true.",
    Hold.UNGATED: f"Kueue decides when it starts. Create it with {names.READY_GATE} in the annotation"
    f" {names.KUEUE_GATES_ANNOTATION}.",
    Hold.MARKED: f"it has the annotation {names.RELEASED_TO_ANNOTATION}, and a Job is released only once."
    " If it is a copy, remove that.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """One of the clusters that a Job names."""

    name: str
    exists: bool = True
    verdict: ReadinessCheck | None = None
    """The latest one whose status was stored."""
    current: bool = False
    """Nothing that the verdict rests on has changed since."""
    stale_after: timedelta = timedelta.max
    doubted: bool = False
    """Its stored status is not Ready."""

    def answer(self, since: datetime) -> ReadinessCheck | None:
        verdict = self.verdict
        return verdict if verdict and verdict.read and verdict.read >= since else None

    def awaited(self, since: datetime) -> bool:
        return self.exists and not (self.current and self.answer(since))


class Offer(NamedTuple):
    """A fallback has been found Ready."""

    read: datetime
    time: datetime


@dataclass(frozen=True, slots=True)
class Wait:
    """What the operator remembers of one held Job."""

    since: datetime
    """Only reads begun at this time or later count."""
    offer: Offer | None = None
    told: str | None = None
    """The message of the last Held event."""
    told_unread: str | None = None
    """That of one which came before any other, while a read was slow."""

    def restarted(self, now: datetime) -> "Wait":
        return replace(self, since=now, offer=None)


@dataclass(frozen=True, slots=True)
class Decision:
    wait: Wait
    release_to: str | None = None
    reads: Mapping[str, datetime] = field(default_factory=dict)
    """The clusters whose verdict is awaited, each from a read begun at that time or later."""
    event: Event | None = None
    requeue_at: datetime | None = None


def decide_job(job: Job, wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    if job.too_many_fallbacks:
        why = f"It stays held: the limit is {MAX_FALLBACKS} names in {names.FALLBACKS_ANNOTATION}."
        return _tell(wait, why, warning=True)
    for rank, each in enumerate(candidates):
        verdict = each.answer(wait.since) if each.current else None
        if verdict and verdict.read and not verdict.obstacle:
            if now - verdict.read > each.stale_after:
                return _hold(wait.restarted(now), candidates, now)
            offer = wait.offer or Offer(verdict.read, now)
            return _choose(replace(wait, offer=offer), offer, each, preferred=candidates[:rank], now=now)
    return _hold(wait, candidates, now)


def _choose(
    wait: Wait, offer: Offer, ready: Candidate, *, preferred: Sequence[Candidate], now: datetime
) -> Decision:
    """The preferred clusters may have turned Ready too, so each gets a moment for a read that is as new."""
    since = max(wait.since, offer.read - SAME_ROUND)
    deadlines = {
        each.name: offer.time + (SHORT_FALLBACK_TIMEOUT if each.doubted else FALLBACK_TIMEOUT)
        for each in preferred
        if each.awaited(since)
    }
    if now >= (until := max(deadlines.values(), default=now)):
        return Decision(wait, release_to=ready.name)
    return Decision(wait, reads=dict.fromkeys(deadlines, since), requeue_at=until)


def _hold(wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    reads = {each.name: wait.since for each in candidates if each.awaited(wait.since)}
    being_stored = any(each.answer(wait.since) for each in candidates if each.name in reads)
    if being_stored:
        return Decision(wait, reads=reads)
    wait = replace(wait, offer=None)
    if reads and now < wait.since + FALLBACK_TIMEOUT:
        return Decision(wait, reads=reads, requeue_at=wait.since + FALLBACK_TIMEOUT)
    why = "; ".join(_obstacle(each, wait.since) for each in candidates)
    why = f"Waiting for a Ready cluster. {why}." if why else f"The label {names.WAIT_FOR_LABEL} is empty."
    if not reads:
        return _tell(wait, why, warning=not any(each.exists for each in candidates))
    # A slow read is no new reason, so it is told only to a Job that has been told nothing else.
    event = None if wait.told or why == wait.told_unread else Event("Held", why, identity=why)
    return Decision(replace(wait, told_unread=why), reads=reads, event=event)


def _obstacle(candidate: Candidate, since: datetime) -> str:
    if not candidate.exists:
        return f"{clip(candidate.name, 80)}: no such TrainingCluster in this namespace"
    verdict = candidate.answer(since)
    return f"{candidate.name}: {verdict.obstacle if verdict else 'not read yet'}"


def failed(wait: Wait, error: str) -> Decision:
    """Told once for as long as it lasts, as a policy's text may differ with each attempt."""
    if (wait.told or "").startswith(_FAILED):
        return Decision(wait)
    return _tell(wait, f"{_FAILED} {clip(error, 600)}", warning=True)


def _tell(wait: Wait, why: str, *, warning: bool) -> Decision:
    """With a Held event, if the reason is new."""
    if why == wait.told:
        return Decision(wait)
    # A new leader does not know what the Job was told, and its first event may be there already.
    event = Event("Held", why, warning=warning, identity=None if wait.told else why)
    return Decision(replace(wait, told=why), event=event)


def not_held(job: Job, now: datetime) -> Event | None:
    """The warning for a labelled Job that nothing holds. An old, finished one would get it at each start."""
    if job.hold not in _NOT_HELD or (job.finished and now - job.meta.created > EVENT_LIFETIME):
        return None
    message = f"The label {names.WAIT_FOR_LABEL} does not hold this Job: {_NOT_HELD[job.hold]}"
    return Event("NotHeld", message, warning=True, identity="NotHeld")


def release(job: Job, name: str, remote: Identity, endpoint: str | None) -> dict[str, Any]:
    """The merge patch that releases the Job to the TrainingCluster `name`."""
    annotations: dict[str, str | None] = {names.RELEASED_TO_ANNOTATION: name}
    for_pods = annotations | {
        names.PROVIDER_LABEL: remote.provider,
        names.PROJECT_ANNOTATION: remote.project,
        names.ENDPOINT_ANNOTATION: endpoint,
        names.LOCATION_LABEL: remote.location,
        names.CLUSTER_LABEL: remote.cluster_id,
    }
    if job.other_gates is not None:
        annotations[names.KUEUE_GATES_ANNOTATION] = job.other_gates or None
    spec = {"template": {"metadata": {"annotations": for_pods}}}
    return {
        "metadata": {"annotations": annotations},
        "spec": spec if job.queued else spec | {"suspend": False},
    }


def released(job: Job, name: str, candidates: Sequence[Candidate], since: datetime) -> Event:
    preferred = candidates[: job.clusters.index(name)]
    passed = "; ".join(
        _obstacle(each, since) if each.current or not each.exists else f"{each.name}: not read in time"
        for each in preferred
    )
    message = f"Released to TrainingCluster {name}, which is Ready."
    message += " Kueue starts it once there is quota." if job.queued else ""
    return Event("Released", message + (f" Passed over {passed}." if passed else ""))
