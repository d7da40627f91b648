"""Reconciles a `TrainingCluster`: takes the poller's observation, calls `decide_cluster`, and writes."""

from contextlib import suppress
from datetime import timedelta

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.api.meta import Key, Source
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.controllers.cluster.heartbeat import fingerprint_inputs, renew
from trainingclusters.controllers.common.freshness import awaits_refresh
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.common.unknown_status import (
    decide_after_bug,
    decide_after_refusal,
    decide_invalid,
)
from trainingclusters.errors import KubeError, NotLeader
from trainingclusters.kube.cache import ClusterKey, Record
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import duration
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Observation

# Of a packed status or snapshot. That is about 150 nodes.
SEAT_BYTES = 2048
MOST_SEATS = 8

ClusterRecord = Record[ClusterSpec, ClusterStatus]


def _flow(record: ClusterRecord) -> Key:
    return record.source or (record.meta.namespace, "")


class ClusterReconciler(Reconciler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._store = self._cache.clusters
        self._queue = WorkQueue(self.reconcile, workers=WORKERS, flow=_flow, seats=self._seats)
        self.queues = (self._queue,)
        # An object is reconciled when it changes, when its source does, and when a poll has news of it.
        self._store.on_change.append(self._queue.add)
        self._pollers.on_source_change.append(self._source_changed)
        self._pollers.on_observation.append(self._observation_changed)
        context.incidents.on_failures_change.append(self._failures_changed)
        self._verdicts = context.verdicts
        self._verdicts.on_demand.append(self._demanded)

    def _seats(self, record: ClusterRecord) -> int:
        """A large cluster holds megabytes while it is written, and keeps the API server busy for longer."""
        cluster, size = record.cluster, len(record.status.data)
        if cluster and (poller := self._pollers.of_cluster(cluster)):
            size = max(size, len(snapshot.data) if (snapshot := poller.snapshot(cluster.cluster_id)) else 0)
        return min(1 + size // SEAT_BYTES, MOST_SEATS)

    def _source_changed(self, source: Key) -> None:
        for record in self._store.of_source(source):
            self._queue.add(record)

    def _observation_changed(self, cluster: ClusterKey) -> None:
        for record in self._store.of_cluster(cluster):
            self._queue.add(record)

    def _failures_changed(self, cluster: ClusterKey) -> None:
        for record in self._store.of_cluster(cluster):
            record.settled_on = None
            self._queue.add(record)

    def _demanded(self, key: Key) -> None:
        if record := self._store.records.get(key):
            self._queue.add(record, urgent=True)

    async def reconcile(self, record: ClusterRecord) -> None:
        with self._failures.tracking(CLUSTER, record.key, source=record.source):
            try:
                await self._reconcile(record)
            except NotLeader:
                raise
            except KubeError as error:
                if error.refused:
                    self._turn_jobs_away(record, Reason.RECONCILE_FAILED)
                    await self._try_smaller_statuses(record)
                raise
            except Exception:
                self._turn_jobs_away(record, Reason.RECONCILE_FAILED)
                with suppress(KubeError):
                    await self._withdraw_ready(record)
                raise

    async def _reconcile(self, record: ClusterRecord) -> None:
        cache, store, cluster = self._cache, self._store, record.cluster
        if cluster and store.holds(record) and cluster.source not in cache.sources.records:
            # If the two were applied together, the watch may not have delivered the source yet.
            await self._writer.refetch(cache.sources, cluster.source)
        if not store.holds(record):
            return
        self._context.check_clock()
        meta, now = record.meta, clock.now()
        if record.spec is None or (cluster := record.cluster) is None:
            previous = record.status.unpack()
            invalid = decide_invalid(meta, record.problem, ClusterStatus(ready=False), previous, now)
            self._turn_jobs_away(record, Reason.INVALID_SPEC)
            await self._write(store, self._queue, record, invalid)
            return

        source, poller = cache.source(cluster.source), self._pollers.of_cluster(cluster)
        requested_at = record.read_requested_at
        observation = poller.observation(cluster.cluster_id) if poller else Observation()
        if refusal := self._pollers.refusal(cluster.source):
            observation = Observation(fault=refusal, attempted=now)
        jobs = self._verdicts.begin(record)
        if source and not jobs and await self._renew(record, source, observation):
            return
        previous = record.status.unpack()
        result = decide_cluster(
            meta=meta,
            spec=record.spec,
            previous=previous,
            source=source,
            observation=self._with_failures(observation, poller, cluster.cluster_id),
            read_requested_at=max(requested_at, poller.started_at) if poller else requested_at,
            usage_due=record.written + duration(source.spec.details_interval) if source else now,
            now=now,
            minimums_lapsed=record.minimums_lapsed,
            confirm_from=jobs.confirm_from if jobs else None,
        )
        record.settled_on = fingerprint_inputs(source, observation) if source and result.settled else None
        # If it has just been found settled, a heartbeat that is due takes the cheap way too.
        if source and not jobs and await self._renew(record, source, observation):
            return
        record.minimums_lapsed |= result.status is not None and result.status.minimums_met_since is None
        if poller and result.read_since:
            poller.request(result.read_since, cluster.cluster_id)
        if poller and result.details_since and result.verdict:
            for detail in result.verdict.details:
                poller.details.request(detail, cluster.cluster_id, result.details_since)
        if poller and awaits_refresh(previous, meta):
            poller.details.refresh(requested_at, cluster.cluster_id)
        if poller and jobs and (since := jobs.since):
            if observation.attempted is None or observation.attempted < since:
                poller.request(since, cluster.cluster_id)
            for detail in result.verdict.details if result.verdict else ():
                poller.details.request(detail, cluster.cluster_id, since)

        # Its TrainingNodes are deleted first, because their proof of the absence rests on this status.
        nodes = cache.nodes.owned(cluster, source) if source and result.prune else ()
        if source and result.prune and not meta.deleting and all(each.meta.deleting for each in nodes):
            if await self._writer.delete(store, meta):
                message = f"Deleted TrainingCluster {meta.name}: its cluster is gone."
                self._writer.post(SOURCE, source.meta, Event("Pruned", message))
            return
        before = record.summary.ready, record.summary.state
        if jobs:
            jobs.outdate(result.verdict)
        if await self._write(store, self._queue, record, result) and jobs and result.verdict:
            self._verdicts.finish(jobs, result.verdict)
        if before != (record.summary.ready, record.summary.state):
            self._context.requeue_source(cluster.source)

    def _turn_jobs_away(self, record: ClusterRecord, reason: Reason) -> None:
        if jobs := self._verdicts.begin(record):
            self._verdicts.finish(jobs, ReadinessCheck(obstacle=reason, read=clock.now()))

    async def _renew(self, record: ClusterRecord, source: Source, observation: Observation) -> bool:
        """False, at once, if the status has to be computed."""
        if record.settled_on != fingerprint_inputs(source, observation):
            return False
        if (due := renew(record.meta, record.summary, observation, source.spec, clock.now())) is None:
            return False
        self._queue.add_after(record, clock.seconds_until(due.requeue_at) + 0.01)
        if due.times and not await self._writer.renew(self._store, record, **due.times._asdict()):
            self._queue.add_after(record, 0.05)
        return True

    def _stale_after(self, record: ClusterRecord) -> timedelta:
        source = self._cache.source(record.source) if record.source else None
        return source.spec.effective_stale_after if source else DEFAULT_STALE_AFTER

    async def _withdraw_ready(self, record: ClusterRecord) -> None:
        result = decide_after_bug(record.meta, record.status.unpack(), self._stale_after(record), clock.now())
        await self._write(self._store, self._queue, record, result)

    async def _try_smaller_statuses(self, record: ClusterRecord) -> None:
        """After a refusal, so that a Ready which can no longer be kept true does not stay."""
        if record.summary.ready != "True":
            return
        previous, stale_after = record.status.unpack(), self._stale_after(record)
        for result in decide_after_refusal(record.meta, previous, stale_after, clock.now()):
            try:
                await self._write(self._store, self._queue, record, result)
                return
            except KubeError as error:
                if not error.refused:
                    return
