"""Reconciles a `TrainingClusterSource`: sums up its pollers and objects with `decide_source`."""

from dataclasses import replace

from trainingclusters import clock
from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.meta import Key
from trainingclusters.api.source import SourceSpec, SourceStatus
from trainingclusters.controllers.common.freshness import awaits_refresh
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.common.unknown_status import decide_invalid
from trainingclusters.controllers.node.reconciler import NodeReconciler
from trainingclusters.controllers.source.adoption import Adoption
from trainingclusters.controllers.source.decide import MirroredCluster, decide_source
from trainingclusters.controllers.source.discovery import Discovery
from trainingclusters.kube.cache import Record
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.facts import State
from trainingclusters.model.observation import Observation
from trainingclusters.polling.poller import Poller
from trainingclusters.polling.status import LocationStatus

# A source's status sums up its clusters, so it waits this long for more of them to change.
BATCH_SECONDS = 1.0


class SourceReconciler(Reconciler):
    def __init__(self, context: Context, nodes: NodeReconciler) -> None:
        super().__init__(context)
        self._store, self._nodes = self._cache.sources, nodes
        self._discovery, self._adoption = Discovery(context), Adoption(context)
        self._queue = WorkQueue(self.reconcile, workers=WORKERS, flow=lambda record: record.key)
        self.queues = (self._queue, *self._discovery.queues, *self._adoption.queues)
        self._store.on_change.append(self._queue.add)
        self._cache.clusters.on_change.append(lambda record: self.requeue(record.source))
        self._pollers.on_observation.append(lambda cluster: self.requeue(cluster.source))
        self._pollers.on_poll.append(lambda poller: self.requeue(poller.source.meta.key, delay=0.2))

    def requeue(self, key: Key | None, delay: float = BATCH_SECONDS) -> None:
        if key and (record := self._store.records.get(key)):
            self._queue.add_after(record, delay)

    async def reconcile(self, record: Record[SourceSpec, SourceStatus]) -> None:
        with self._failures.tracking(SOURCE, record.key, source=record.key):
            if self._store.holds(record) and not record.meta.deleting:
                self._context.check_clock()
                await self._reconcile(record)

    async def _reconcile(self, record: Record[SourceSpec, SourceStatus]) -> None:
        key, meta, previous, now = record.key, record.meta, record.status.unpack(), clock.now()
        if (source := self._cache.source(key)) is None:
            invalid = decide_invalid(meta, record.problem, SourceStatus(), previous, now)
            await self._write(self._store, self._queue, record, invalid)
            return
        pollers = self._pollers.of_source(key).values()
        mirrors = [
            MirroredCluster(
                location=each.cluster.location,
                cluster_id=each.cluster.cluster_id,
                ready=each.summary.ready == "True",
                in_error=each.summary.state == State.ERROR,
            )
            for each in self._cache.clusters.of_source(key)
            if each.cluster
        ]
        locations = {poller.location: self._location_status(poller) for poller in pollers}
        if refusal := self._pollers.refusal(key):
            unread = LocationStatus(listing=Observation(fault=refusal, attempted=now))
            locations = dict.fromkeys(source.spec.polled_locations, unread)
        result = decide_source(
            source=source,
            previous=previous,
            locations=locations,
            mirrors=mirrors,
            read_requested_at=max([record.read_requested_at, *(poller.started_at for poller in pollers)]),
            now=now,
            failures=[*self._failures.of(key, skip=SOURCE), *self._adoption.problems(key)],
            incidents_fault=self._context.incidents.storage.problem(meta.namespace),
            causes_fault=self._context.incidents.causes_fault(key),
        )
        if result.read_since:
            for poller in pollers:
                poller.request(result.read_since)
                if awaits_refresh(previous, meta):
                    poller.details.refresh(record.read_requested_at)
        await self._write(self._store, self._queue, record, result)

    def _location_status(self, poller: Poller) -> LocationStatus:
        status, (problems, settled) = poller.status(), self._discovery.progress(poller)
        problems = [*status.problems, *problems, *self._nodes.problems(poller)]
        return replace(status, problems=problems, settled=status.settled and settled)
