"""Between held Jobs and their clusters: the Jobs ask for verdicts, and the clusters' reconciler answers.

A Job asks for a verdict from reads begun at some time or later. The reconciler `begin`s a round, requests
those reads, stores the status and `finish`es. The poller brings it back when a read ends, so a question
that is still open then needs no new round of its own, unless it came during one.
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
class _Demand:
    """What the held Jobs want of one TrainingCluster."""

    jobs: dict[Key, None] = field(default_factory=dict)
    """Those that name it, in the order in which they came."""
    asking: set[Key] = field(default_factory=set)
    """Those that await its next verdict, even if that says the same."""
    first: datetime | None = None
    """A read begun before this is of use to no Job."""
    latest: datetime | None = None
    """One begun at this time or later answers them all."""
    verdict: ReadinessCheck | None = None
    fingerprint: InputFingerprint | None = None
    """What the verdict rests on. None while another is being stored."""

    @property
    def unanswered(self) -> bool:
        read = self.verdict.read if self.verdict else None
        return self.latest is not None and (read is None or read < self.latest)

    def confirm_from(self, present: InputFingerprint) -> datetime | None:
        """From which read on a Ready status has to be stored, even if it says nothing new."""
        verdict = self.verdict
        confirmed = verdict.read if verdict and not verdict.obstacle and self.fingerprint == present else None
        if confirmed is None or self.first is None:
            return self.first
        next_read = confirmed + datetime.resolution
        return max(self.first, next_read) if self.unanswered else None


@dataclass(frozen=True, slots=True)
class Round:
    """One reconcile of a cluster that held Jobs name."""

    record: Record[Any, Any]
    demand: _Demand
    fingerprint: InputFingerprint
    since: datetime | None
    """The reads to request begin at this time or later."""
    confirm_from: datetime | None

    def outdate(self, verdict: ReadinessCheck | None) -> None:
        """Before the write. Time alone can end Ready, and the grounds do not show that."""
        old = self.demand.verdict
        if verdict is None or (verdict.obstacle and old and not old.obstacle):
            self.demand.fingerprint = None


class ReadinessChecks:
    """Holds nothing for a cluster that no held Job names."""

    def __init__(
        self,
        cache: Cache,
        pollers: PollerManager,
        *,
        requeue_cluster: Callable[[Key], None],
        requeue_job: Callable[[Key], None],
    ) -> None:
        self._cache, self._pollers = cache, pollers
        self._demands: dict[Key, _Demand] = {}
        self._requeue_cluster, self._requeue_job = requeue_cluster, requeue_job

    # For the Jobs' reconciler.

    def enrol(self, job: Key, cluster: Key) -> None:
        self._demands.setdefault(cluster, _Demand()).jobs[job] = None

    def withdraw(self, job: Key, cluster: Key) -> None:
        demand = self._demands[cluster]
        del demand.jobs[job]
        demand.asking.discard(job)
        if not demand.jobs:
            del self._demands[cluster]

    def ask(self, job: Key, cluster: Key, since: datetime) -> None:
        demand = self._demands[cluster]
        under_way = demand.unanswered
        demand.asking.add(job)
        demand.first, demand.latest = min(demand.first or since, since), max(demand.latest or since, since)
        if demand.unanswered and not under_way:
            self._requeue_cluster(cluster)

    def candidate(self, cluster: Key) -> Candidate:
        record, demand = self._cache.clusters.records.get(cluster), self._demands[cluster]
        if record is None or record.meta.deleting:
            return Candidate(name=cluster[1], exists=False)
        verdict, stored_ready = demand.verdict, record.summary.ready == "True"
        lifetime = DEFAULT_STALE_AFTER
        if source := self._cache.source(record.source) if record.source else None:
            with_details = verdict is not None and bool(verdict.details)
            lifetime = source.spec.detail_lifetime if with_details else source.spec.effective_stale_after
        confirmed = stored_ready or (verdict is not None and verdict.obstacle is not None)
        return Candidate(
            name=cluster[1],
            verdict=verdict,
            current=confirmed and demand.fingerprint == self._fingerprint(record),
            stale_after=lifetime,
            doubted=not stored_ready and record.summary.reason != "",
        )

    # For the clusters' reconciler.

    def begin(self, record: Record[Any, Any]) -> Round | None:
        if (demand := self._demands.get(record.key)) is None:
            return None
        present = self._fingerprint(record)
        return Round(record, demand, present, demand.latest, demand.confirm_from(present))

    def finish(self, round_: Round, verdict: ReadinessCheck) -> None:
        """Once the verdict's status is stored."""
        demand = round_.demand
        if self._cache.clusters.holds(round_.record):
            before, demand.verdict, demand.fingerprint = demand.verdict, verdict, round_.fingerprint
            self._wake(demand, everyone=before is None or before.obstacle != verdict.obstacle)
            if demand.latest != round_.since:
                self._requeue_cluster(round_.record.key)

    def _fingerprint(self, record: Record[Any, Any]) -> InputFingerprint:
        """Compared at each use of a verdict, so that none outlives the read or the spec that it is of."""
        own, cluster = (record.meta.uid, record.meta.generation), record.cluster
        if cluster is None or (source := self._cache.source(cluster.source)) is None:
            return own
        poller = self._pollers.of_cluster(cluster)
        observation = poller.observation(cluster.cluster_id) if poller else Observation()
        return *own, poller, *fingerprint_inputs(source, observation)

    def cluster_changed(self, record: Record[Any, Any]) -> None:
        if demand := self._demands.get(record.key):
            if not self._cache.clusters.holds(record):
                demand.verdict = demand.fingerprint = None
            if demand.verdict is None or record.meta.deleting:
                self._wake(demand, everyone=True)

    def _wake(self, demand: _Demand, *, everyone: bool) -> None:
        asking, demand.asking = demand.asking, set()
        for job in (each for each in demand.jobs if everyone or each in asking):
            self._requeue_job(job)
