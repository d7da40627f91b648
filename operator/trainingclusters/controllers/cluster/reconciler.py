"""Reconciles a `TrainingCluster`: takes its poller's observation, calls `decide_cluster`, and writes.

`ClusterReconciler._reconcile` lists the steps. No step calls a provider: one that needs a newer read asks the
poller for it, and the object is queued again when that read has ended.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.api.meta import Key, Source
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.controllers.cluster.heartbeat import fingerprint_inputs, plan_heartbeat
from trainingclusters.controllers.common.freshness import awaits_refresh
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.common.result import ReadinessCheck, Result
from trainingclusters.controllers.common.unknown_status import (
    decide_after_bug,
    decide_after_refusal,
    decide_invalid,
)
from trainingclusters.controllers.workload.checks import PendingCheck, ReadinessChecks
from trainingclusters.controllers.workload.claims import Claims
from trainingclusters.errors import KubeError, NotLeader
from trainingclusters.kube.cache import ClusterKey, Record
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import duration
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Observation
from trainingclusters.polling.poller import Poller

# A cluster takes one more of the queue's workers for each so many bytes of its compressed status or snapshot,
# which is about 150 nodes.
SEAT_BYTES = 2048
MOST_SEATS = 8

ClusterRecord = Record[ClusterSpec, ClusterStatus]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Inputs:
    """What one reconcile starts from."""

    record: ClusterRecord
    spec: ClusterSpec
    cluster: ClusterKey
    source: Source | None
    poller: Poller | None
    """None if the source is missing or suspended, or does not list the cluster's location."""
    observation: Observation
    held_pods: PendingCheck | None
    """What the held pods that name this object want to know, if there are any."""
    now: datetime


class ClusterReconciler(Reconciler):
    def __init__(self, context: Context, checks: ReadinessChecks, claims: Claims) -> None:
        super().__init__(context)
        self._store, self._checks, self._claims = self._cache.clusters, checks, claims
        self.queue = WorkQueue(self.reconcile, workers=WORKERS, flow=_flow, seats=self._seats)
        self.queues = (self.queue,)

    def requeue_of_source(self, source: Key) -> None:
        for record in self._store.of_source(source):
            self.queue.add(record)

    def requeue_mirrors(self, cluster: ClusterKey, *, recompute: bool = False) -> None:
        """Queues each object that mirrors a remote cluster. `recompute` rules out a mere heartbeat."""
        for record in self._store.of_cluster(cluster):
            if recompute:
                record.settled_on = None
            self.queue.add(record)

    async def reconcile(self, record: ClusterRecord) -> None:
        """Runs the steps. If they fail, no Ready=True is left behind that nothing keeps up to date."""
        with self._failures.tracking(CLUSTER, record.key, source=record.source):
            try:
                await self._reconcile(record)
            except NotLeader:
                raise
            except KubeError as error:
                self._checks.write_failed(record)
                if error.refused:
                    self._fail_check(record, Reason.RECONCILE_FAILED)
                    await self._write_unknown_after_refusal(record)
                raise
            except Exception:
                self._checks.write_failed(record)
                self._fail_check(record, Reason.RECONCILE_FAILED)
                with suppress(KubeError):
                    await self._write_unknown_after_bug(record)
                raise

    async def _reconcile(self, record: ClusterRecord) -> None:
        await self._fetch_missing_source(record)
        if not self._store.holds(record):
            return
        self._context.check_clock()
        if record.spec is None or record.cluster is None:
            await self._write_invalid(record)
            return
        inputs = self._observe(record, record.spec, record.cluster)
        if await self._heartbeat_if_unchanged(inputs):
            return
        previous = record.status.unpack()
        result = self._decide(inputs, previous)
        # If the stored status has just been found right, `_decide` has set `record.settled_on`.
        if await self._heartbeat_if_unchanged(inputs):
            return
        self._request_reads(inputs, previous, result)
        if not await self._prune(inputs, result):
            await self._write_status(inputs, result)

    async def _fetch_missing_source(self, record: ClusterRecord) -> None:
        """If the object and its source were applied together, the source's watch event may still be due."""
        source, sources = record.source, self._cache.sources
        if source and self._store.holds(record) and source not in sources.records:
            await self._writer.refetch(sources, source)

    async def _write_invalid(self, record: ClusterRecord) -> None:
        blank, previous = ClusterStatus(ready=False), record.status.unpack()
        result = decide_invalid(record.meta, record.problem, blank, previous, clock.now())
        self._fail_check(record, Reason.INVALID_SPEC)
        await self._write(self._store, self.queue, record, result)

    def _observe(self, record: ClusterRecord, spec: ClusterSpec, cluster: ClusterKey) -> _Inputs:
        poller, now = self._pollers.of_cluster(cluster), clock.now()
        observation = poller.observation(cluster.cluster_id) if poller else Observation()
        if refusal := self._pollers.refusal(cluster.source):
            observation = Observation(fault=refusal, attempted=now)
        return _Inputs(
            record=record,
            spec=spec,
            cluster=cluster,
            source=self._cache.source(cluster.source),
            poller=poller,
            observation=observation,
            held_pods=self._checks.begin(record),
            now=now,
        )

    async def _heartbeat_if_unchanged(self, inputs: _Inputs) -> bool:
        """If the stored status is known to be right, only renews its times, when that is due.

        Otherwise this returns False without waiting for anything, so the inputs are still current.
        """
        record, source, observation = inputs.record, inputs.source, inputs.observation
        if source is None or inputs.held_pods or record.settled_on != fingerprint_inputs(source, observation):
            return False
        if (
            due := plan_heartbeat(record.meta, record.summary, observation, source.spec, clock.now())
        ) is None:
            return False
        self.queue.add_after(record, clock.seconds_until(due.requeue_at) + 0.01)
        if due.times and not await self._writer.renew(self._store, record, **due.times._asdict()):
            self.queue.add_after(record, 0.05)
        return True

    def _decide(self, inputs: _Inputs, previous: ClusterStatus) -> Result[ClusterStatus]:
        record, source, poller, now = inputs.record, inputs.source, inputs.poller, inputs.now
        requested_at = record.read_requested_at
        result = decide_cluster(
            meta=record.meta,
            spec=inputs.spec,
            previous=previous,
            source=source,
            observation=self._with_recent_failures(inputs.observation, poller, inputs.cluster.cluster_id),
            read_requested_at=max(requested_at, poller.started_at) if poller else requested_at,
            usage_due=record.written + duration(source.spec.details_interval) if source else now,
            now=now,
            minimums_lapsed=record.minimums_lapsed,
            confirm_from=inputs.held_pods.confirm_from if inputs.held_pods else None,
            claims=self._claims.to_store(record, inputs.observation.time or now),
        )
        record.settled_on = (
            fingerprint_inputs(source, inputs.observation) if source and result.settled else None
        )
        return result

    def _request_reads(self, inputs: _Inputs, previous: ClusterStatus, result: Result[ClusterStatus]) -> None:
        """Asks the poller for the reads that the status, a refresh or a held pod is waiting for."""
        if (poller := inputs.poller) is None:
            return
        cluster_id, attempted = inputs.cluster.cluster_id, inputs.observation.attempted
        pods_since = inputs.held_pods.since if inputs.held_pods else None
        if result.read_since:
            poller.request(result.read_since, cluster_id)
        if awaits_refresh(previous, inputs.record.meta):
            poller.details.refresh(inputs.record.read_requested_at, cluster_id)
        if pods_since and (attempted is None or attempted < pods_since):
            poller.request(pods_since, cluster_id)
        for since in filter(None, (result.details_since, pods_since)):
            for detail in result.readiness_check.details if result.readiness_check else ():
                poller.details.request(detail, cluster_id, since)

    async def _prune(self, inputs: _Inputs, result: Result[ClusterStatus]) -> bool:
        """Deletes a discovered object whose remote cluster is gone. False if it is to stay for now."""
        meta, source = inputs.record.meta, inputs.source
        if source is None or not result.prune or meta.deleting:
            return False
        # Its TrainingNodes go first, because they need this status to prove that the cluster is gone.
        if not all(node.meta.deleting for node in self._cache.nodes.owned(inputs.cluster, source)):
            return False
        if await self._writer.delete(self._store, meta):
            message = f"Deleted TrainingCluster {meta.name}: its cluster is gone."
            self._writer.post(SOURCE, source.meta, Event("Pruned", message))
        return True

    async def _write_status(self, inputs: _Inputs, result: Result[ClusterStatus]) -> None:
        """Writes the status, and only then tells the held pods and the source."""
        record, pending, check = inputs.record, inputs.held_pods, result.readiness_check
        before = record.summary.ready, record.summary.state
        # Noted before the write, so that stableFor starts again even if the write fails.
        record.minimums_lapsed |= result.status is not None and result.status.minimums_met_since is None
        if pending:
            pending.invalidate_if_failing(check)
        if await self._write(self._store, self.queue, record, result) and pending and check:
            self._checks.finish(pending, check)
        if before != (record.summary.ready, record.summary.state):
            self._context.requeue_source(inputs.cluster.source)

    def _fail_check(self, record: ClusterRecord, reason: Reason) -> None:
        """Tells the held pods that they cannot be released to this cluster."""
        if pending := self._checks.begin(record):
            self._checks.finish(pending, ReadinessCheck(reason=reason, read=clock.now()))

    async def _write_unknown_after_bug(self, record: ClusterRecord) -> None:
        result = decide_after_bug(record.meta, record.status.unpack(), self._stale_after(record), clock.now())
        await self._write(self._store, self.queue, record, result)

    async def _write_unknown_after_refusal(self, record: ClusterRecord) -> None:
        """Tries ever smaller statuses with Ready=Unknown, in case the true one's content was refused."""
        if record.summary.ready != "True":
            return
        previous, stale_after = record.status.unpack(), self._stale_after(record)
        for result in decide_after_refusal(record.meta, previous, stale_after, clock.now()):
            try:
                await self._write(self._store, self.queue, record, result)
                return
            except KubeError as error:
                if not error.refused:
                    return

    def _stale_after(self, record: ClusterRecord) -> timedelta:
        source = self._cache.source(record.source) if record.source else None
        return source.spec.effective_stale_after if source else DEFAULT_STALE_AFTER

    def _seats(self, record: ClusterRecord) -> int:
        """A large cluster holds megabytes while it is written, and keeps the API server busy for longer."""
        cluster, size = record.cluster, len(record.status.data)
        if cluster and (poller := self._pollers.of_cluster(cluster)):
            size = max(size, len(snapshot.data) if (snapshot := poller.snapshot(cluster.cluster_id)) else 0)
        return min(1 + size // SEAT_BYTES, MOST_SEATS)


def _flow(record: ClusterRecord) -> Key:
    """The queue is shared fairly between sources."""
    return record.source or (record.meta.namespace, "")
