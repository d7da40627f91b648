"""Reconciles a `TrainingClusterSource`: sums up its pollers and objects with `decide_source`."""

from dataclasses import replace
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.meta import Key, Source
from trainingclusters.api.source import SourceSpec, SourceStatus
from trainingclusters.controllers.common.freshness import awaits_refresh
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.common.result import Result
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


SourceRecord = Record[SourceSpec, SourceStatus]


class SourceReconciler(Reconciler):
    def __init__(
        self, context: Context, discovery: Discovery, adoption: Adoption, nodes: NodeReconciler
    ) -> None:
        """The last three are asked what they fail to do, which the source's status reports."""
        super().__init__(context)
        self._store, self._discovery, self._adoption, self._nodes = (
            self._cache.sources,
            discovery,
            adoption,
            nodes,
        )
        self.queue = WorkQueue(self.reconcile, workers=WORKERS, flow=lambda record: record.key)
        self.queues = (self.queue,)

    def requeue(self, key: Key | None, delay: float = BATCH_SECONDS) -> None:
        if key and (record := self._store.records.get(key)):
            self.queue.add_after(record, delay)

    async def reconcile(self, record: SourceRecord) -> None:
        with self._failures.tracking(SOURCE, record.key, source=record.key):
            if not self._store.holds(record) or record.meta.deleting:
                return
            self._context.check_clock()
            # A newer lastSyncTime extends the open stretches, so it must not be stored before their changes.
            if self._context.incidents.stretches_are_behind(record.meta.namespace):
                self.requeue(record.key, 1)
                return
            previous = record.status.unpack()
            result = self._decide(record, previous)
            self._request_reads(record, previous, result)
            await self._write(self._store, self.queue, record, result)

    def _decide(self, record: SourceRecord, previous: SourceStatus) -> Result[SourceStatus]:
        key, now = record.key, clock.now()
        if (source := self._cache.source(key)) is None:
            return decide_invalid(record.meta, record.problem, SourceStatus(), previous, now)
        started = (poller.started_at for poller in self._pollers.of_source(key).values())
        return decide_source(
            source=source,
            previous=previous,
            locations=self._locations(source, now),
            mirrors=self._mirrors(key),
            read_requested_at=max([record.read_requested_at, *started]),
            now=now,
            failures=[*self._failures.of(key, skip=SOURCE), *self._adoption.problems(key)],
            record_faults=self._context.incidents.faults(record.meta.namespace),
            causes_fault=self._context.incidents.causes_fault(key),
            stretches_interrupted_at=self._context.incidents.stretches_interrupted_at(key, now),
        )

    def _request_reads(
        self, record: SourceRecord, previous: SourceStatus, result: Result[SourceStatus]
    ) -> None:
        if result.read_since:
            for poller in self._pollers.of_source(record.key).values():
                poller.request(result.read_since)
                if awaits_refresh(previous, record.meta):
                    poller.details.refresh(record.read_requested_at)

    def _mirrors(self, source: Key) -> list[MirroredCluster]:
        return [
            MirroredCluster(
                location=cluster.location,
                cluster_id=cluster.cluster_id,
                ready=each.summary.ready == "True",
                in_error=each.summary.state == State.ERROR,
            )
            for each in self._cache.clusters.of_source(source)
            if (cluster := each.cluster)
        ]

    def _locations(self, source: Source, now: datetime) -> dict[str, LocationStatus]:
        if refusal := self._pollers.refusal(source.meta.key):
            unread = LocationStatus(listing=Observation(fault=refusal, attempted=now))
            return dict.fromkeys(source.spec.polled_locations, unread)
        pollers = self._pollers.of_source(source.meta.key)
        return {location: self._location_status(poller) for location, poller in pollers.items()}

    def _location_status(self, poller: Poller) -> LocationStatus:
        status, (problems, settled) = poller.status(), self._discovery.progress(poller)
        problems = [*status.problems, *problems, *self._nodes.problems(poller)]
        return replace(status, problems=problems, settled=status.settled and settled)
