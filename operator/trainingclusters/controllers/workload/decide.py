"""Decides whether to release a held Job, to which cluster, and which event to post about it."""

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

# How long a Ready fallback waits for the read of a preferred cluster. The shorter time applies if the
# preferred cluster's stored status is not Ready, so that the read is unlikely to find it Ready.
FALLBACK_TIMEOUT = timedelta(seconds=5)
SHORT_FALLBACK_TIMEOUT = timedelta(seconds=1.5)
# Reads that began less than this apart count as simultaneous. Two polls of one location are further apart.
SAME_POLL = timedelta(seconds=0.9)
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
    check: ReadinessCheck | None = None
    """The cluster's latest readiness check whose status was stored."""
    current: bool = False
    """Whether the inputs of `check` are unchanged since it was made."""
    stale_after: timedelta = timedelta.max
    """How old the reads behind `check` may be for a Job to be released on it."""
    stored_not_ready: bool = False
    """Whether the cluster has a stored status in which Ready is not True."""

    def check_since(self, since: datetime) -> ReadinessCheck | None:
        """The check, if its reads began at `since` or later."""
        check = self.check
        return check if check and check.read and check.read >= since else None

    def awaits_check(self, since: datetime) -> bool:
        return self.exists and not (self.current and self.check_since(since))


class FirstReady(NamedTuple):
    """When a cluster was first found Ready for a Job. The wait for preferred clusters counts from here."""

    read: datetime
    """When the read that showed it began."""
    time: datetime


@dataclass(frozen=True, slots=True)
class Wait:
    """What the operator remembers of one held Job."""

    since: datetime
    """Only reads begun at this time or later count."""
    first_ready: FirstReady | None = None
    """Set while the Job has a Ready cluster, and waits only for the reads of those that it prefers."""
    last_message: str | None = None
    """The message of the last Held event."""
    slow_read_message: str | None = None
    """The last message that named a cluster as not read yet. It is posted only before any other."""

    def restarted(self, now: datetime) -> "Wait":
        return replace(self, since=now, first_ready=None)


@dataclass(frozen=True, slots=True)
class Decision:
    wait: Wait
    release_to: str | None = None
    reads: Mapping[str, datetime] = field(default_factory=dict)
    """The clusters to request a check of, each with the time from which its reads must begin."""
    event: Event | None = None
    requeue_at: datetime | None = None


def decide_job(job: Job, wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    """Picks the first of the `candidates`, in order of preference, that has passed a recent check."""
    if job.too_many_fallbacks:
        why = f"It stays held: the limit is {MAX_FALLBACKS} names in {names.FALLBACKS_ANNOTATION}."
        return _report(wait, why, warning=True)
    for rank, each in enumerate(candidates):
        check = each.check_since(wait.since) if each.current else None
        if check and check.read and not check.reason:
            if now - check.read > each.stale_after:
                return _hold(wait.restarted(now), candidates, now)
            first_ready = wait.first_ready or FirstReady(check.read, now)
            wait = replace(wait, first_ready=first_ready)
            return _choose(wait, first_ready, each, preferred=candidates[:rank], now=now)
    return _hold(wait, candidates, now)


def _choose(
    wait: Wait, first_ready: FirstReady, ready: Candidate, *, preferred: Sequence[Candidate], now: datetime
) -> Decision:
    """Releases to `ready`, once each preferred cluster has had an equally new check or has timed out."""
    since = max(wait.since, first_ready.read - SAME_POLL)
    deadlines = {
        each.name: first_ready.time + (SHORT_FALLBACK_TIMEOUT if each.stored_not_ready else FALLBACK_TIMEOUT)
        for each in preferred
        if each.awaits_check(since)
    }
    if now >= (until := max(deadlines.values(), default=now)):
        return Decision(wait, release_to=ready.name)
    return Decision(wait, reads=dict.fromkeys(deadlines, since), requeue_at=until)


def _hold(wait: Wait, candidates: Sequence[Candidate], now: datetime) -> Decision:
    """Keeps the Job held. It requests the missing checks, and says why once they are in or overdue."""
    reads = {each.name: wait.since for each in candidates if each.awaits_check(wait.since)}
    being_stored = any(each.check_since(wait.since) for each in candidates if each.name in reads)
    if being_stored:
        return Decision(wait, reads=reads)
    wait = replace(wait, first_ready=None)
    if reads and now < wait.since + FALLBACK_TIMEOUT:
        return Decision(wait, reads=reads, requeue_at=wait.since + FALLBACK_TIMEOUT)
    why = "; ".join(_why_not_released(each, wait.since) for each in candidates)
    why = f"Waiting for a Ready cluster. {why}." if why else f"The label {names.WAIT_FOR_LABEL} is empty."
    if not reads:
        return _report(wait, why, warning=not any(each.exists for each in candidates))
    # A slow read is not a new reason, so it gets an event only if the Job has had no other.
    event = None if wait.last_message or why == wait.slow_read_message else Event("Held", why, identity=why)
    return Decision(replace(wait, slow_read_message=why), reads=reads, event=event)


def _why_not_released(candidate: Candidate, since: datetime) -> str:
    if not candidate.exists:
        return f"{clip(candidate.name, 80)}: no such TrainingCluster in this namespace"
    check = candidate.check_since(since)
    return f"{candidate.name}: {check.reason if check else 'not read yet'}"


def release_failed(wait: Wait, error: str) -> Decision:
    """Reports a failed release, only once while it lasts: a policy's text may differ with each attempt."""
    if (wait.last_message or "").startswith(_FAILED):
        return Decision(wait)
    return _report(wait, f"{_FAILED} {clip(error, 600)}", warning=True)


def _report(wait: Wait, why: str, *, warning: bool) -> Decision:
    """A decision to hold the Job, with a Held event if the message is new."""
    if why == wait.last_message:
        return Decision(wait)
    # A new leader does not know what the Job was told, and its first event may be there already.
    event = Event("Held", why, warning=warning, identity=None if wait.last_message else why)
    return Decision(replace(wait, last_message=why), event=event)


def not_held_event(job: Job, now: datetime) -> Event | None:
    """The warning for a labelled Job that is not held.

    A Job that finished long ago gets none, as it would get the warning again at each start of the operator.
    """
    if job.hold not in _NOT_HELD or (job.finished and now - job.meta.created > EVENT_LIFETIME):
        return None
    message = f"The label {names.WAIT_FOR_LABEL} does not hold this Job: {_NOT_HELD[job.hold]}"
    return Event("NotHeld", message, warning=True, identity="NotHeld")


def release_patch(job: Job, name: str, remote: Identity, endpoint: str | None) -> dict[str, Any]:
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


def released_event(job: Job, name: str, candidates: Sequence[Candidate], since: datetime) -> Event:
    """The event for a release, which says why each preferred cluster was passed over."""
    preferred = candidates[: job.clusters.index(name)]
    passed = "; ".join(
        _why_not_released(each, since)
        if each.current or not each.exists
        else f"{each.name}: not read in time"
        for each in preferred
    )
    message = f"Released to TrainingCluster {name}, which is Ready."
    message += " Kueue starts it once there is quota." if job.queued else ""
    return Event("Released", message + (f" Passed over {passed}." if passed else ""))
