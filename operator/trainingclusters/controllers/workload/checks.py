"""Passes readiness checks between held Jobs and the reconciler of their clusters.

A Job is not released on a stored Ready, which may be minutes old. It `request`s a check that is based on
reads begun at some time or later, and the cluster is queued. The cluster's reconciler calls `begin`, asks the
poller for those reads, stores the status and calls `finish`, which queues the Jobs. The poller queues the
cluster again when a read ends, so an unanswered request needs no retry, unless it came during a reconcile.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from trainingclusters.api.meta import Key
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.heartbeat import InputFingerprint, fingerprint_inputs
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.workload.decide import Candidate
from trainingclusters.kube.cache import Cache, Record
from trainingclusters.model.observation import Observation
from trainingclusters.polling.manager import PollerManager


@dataclass(slots=True)
class _HeldJobs:
    """The held Jobs that name one TrainingCluster, what they have requested, and its latest check."""

    jobs: dict[Key, None] = field(default_factory=dict)
    """The Jobs, as a set that keeps the order in which they came."""
    awaiting_next: set[Key] = field(default_factory=set)
    """The Jobs to queue after the next check, even if its reason is unchanged."""
    earliest_since: datetime | None = None
    """The earliest time in any request. A read that began before it is of no use to any Job."""
    latest_since: datetime | None = None
    """The latest time in any request. A read that began then or later answers all of them."""
    check: ReadinessCheck | None = None
    fingerprint: InputFingerprint | None = None
    """The inputs that `check` was computed from, or None once it has been invalidated."""

    @property
    def unanswered(self) -> bool:
        read = self.check.read if self.check else None
        return self.latest_since is not None and (read is None or read < self.latest_since)

    def confirm_from(self, present: InputFingerprint) -> datetime | None:
        """The `confirm_from` for `decide_cluster`, or None if a stored check already answers every Job."""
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
    held: _HeldJobs
    fingerprint: InputFingerprint
    since: datetime | None
    """The Jobs need reads that begin at this time or later."""
    confirm_from: datetime | None

    def invalidate_if_failing(self, check: ReadinessCheck | None) -> None:
        """Stops Jobs from using the last check, if it passed and the new one does not.

        Call this before the status is written. Ready can lapse by time alone, with no change in the
        fingerprint, and a Job must not be released while that write is under way.
        """
        old = self.held.check
        if check is None or (check.reason and old and not old.reason):
            self.held.fingerprint = None


class ReadinessChecks:
    """The held Jobs and the latest check of each cluster. A cluster that no held Job names has no entry."""

    def __init__(
        self,
        cache: Cache,
        pollers: PollerManager,
        *,
        requeue_cluster: Callable[[Key], None],
        requeue_job: Callable[[Key], None],
    ) -> None:
        self._cache, self._pollers = cache, pollers
        self._held: dict[Key, _HeldJobs] = {}
        self._requeue_cluster, self._requeue_job = requeue_cluster, requeue_job

    # For the Jobs' reconciler.

    def register(self, job: Key, cluster: Key) -> None:
        self._held.setdefault(cluster, _HeldJobs()).jobs[job] = None

    def unregister(self, job: Key, cluster: Key) -> None:
        held = self._held[cluster]
        del held.jobs[job]
        held.awaiting_next.discard(job)
        if not held.jobs:
            del self._held[cluster]

    def request(self, job: Key, cluster: Key, since: datetime) -> None:
        """Asks for a check of the cluster that is based on reads begun at `since` or later."""
        held = self._held[cluster]
        under_way = held.unanswered
        held.awaiting_next.add(job)
        held.earliest_since = min(held.earliest_since or since, since)
        held.latest_since = max(held.latest_since or since, since)
        if held.unanswered and not under_way:
            self._requeue_cluster(cluster)

    def candidate(self, cluster: Key) -> Candidate:
        """What is known of the cluster at present, for `decide_job`."""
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
        """Starts a check of the cluster. None if no held Job names it."""
        if (held := self._held.get(record.key)) is None:
            return None
        present = self._fingerprint(record)
        return PendingCheck(record, held, present, held.latest_since, held.confirm_from(present))

    def finish(self, pending: PendingCheck, check: ReadinessCheck) -> None:
        """Gives the check to the Jobs. Call this only once the status behind it has been stored."""
        held = pending.held
        if self._cache.clusters.holds(pending.record):
            before, held.check, held.fingerprint = held.check, check, pending.fingerprint
            self._requeue_jobs(held, everyone=before is None or before.reason != check.reason)
            if held.latest_since != pending.since:
                self._requeue_cluster(pending.record.key)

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
                self._requeue_jobs(held, everyone=True)

    def _requeue_jobs(self, held: _HeldJobs, *, everyone: bool) -> None:
        awaiting_next, held.awaiting_next = held.awaiting_next, set()
        for job in (each for each in held.jobs if everyone or each in awaiting_next):
            self._requeue_job(job)
