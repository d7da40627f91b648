"""Runs the pollers and the reconcilers for as long as this replica leads, and passes changes between them.

A change comes from Kubernetes or from a provider. Each kind's `handlers.py` says which reconcilers a change
in Kubernetes concerns, and the methods of `Manager` say so for what the pollers find. Both only queue work.
"""

import asyncio
import logging
from collections.abc import Callable

from trainingclusters import clock
from trainingclusters.api.meta import Key, Source
from trainingclusters.controllers.cluster.reconciler import ClusterReconciler
from trainingclusters.controllers.common.failures import Failures
from trainingclusters.controllers.common.freshness import set_back
from trainingclusters.controllers.common.reconciler import Context
from trainingclusters.controllers.incident.recorder import Recorder
from trainingclusters.controllers.node.reconciler import NodeReconciler
from trainingclusters.controllers.records import storage
from trainingclusters.controllers.source.adoption import Adoption
from trainingclusters.controllers.source.discovery import Discovery
from trainingclusters.controllers.source.reconciler import SourceReconciler
from trainingclusters.controllers.workload.checks import ReadinessChecks
from trainingclusters.controllers.workload.claims import Claims
from trainingclusters.controllers.workload.mirrors import Mirrors
from trainingclusters.controllers.workload.reconciler import GroupReconciler
from trainingclusters.kube.cache import Cache, ClusterKey
from trainingclusters.kube.writer import Writer
from trainingclusters.polling.attempts import STUCK_SECONDS
from trainingclusters.polling.credentials import Credentials
from trainingclusters.polling.manager import PollerManager
from trainingclusters.polling.poller import Poller

logger = logging.getLogger(__name__)

CLOCK_CHECK_SECONDS = 1.0
# A source's status waits this long after a poll, so that the polls of its other locations share one write.
AFTER_POLL_SECONDS = 0.2


class Manager:
    def __init__(
        self,
        *,
        cache: Cache,
        writer: Writer,
        credentials: Callable[[Source], Credentials],
        on_error: Callable[[str], None],
        incidents: storage.Options,
    ) -> None:
        self._cache, self._writer, self._clock_steps = cache, writer, clock.StepDetector()
        self.pollers = PollerManager(cache, credentials, listener=self)
        self.failures = Failures(on_error=on_error, requeue_source=self._requeue_source)
        self.incidents = Recorder(
            incidents,
            cache=cache,
            writer=writer,
            pollers=self.pollers,
            requeue_source=self._requeue_source,
            failure_counts_changed=self._failure_counts_changed,
        )
        mirrors = Mirrors(cache.clusters)
        self.claims = Claims(mirrors, requeue_cluster=self._requeue_cluster)
        self.checks = ReadinessChecks(
            cache,
            self.pollers,
            mirrors,
            requeue_cluster=self._requeue_cluster,
            requeue_group=self._requeue_group,
        )
        context = Context(
            cache=cache,
            writer=writer,
            pollers=self.pollers,
            failures=self.failures,
            incidents=self.incidents,
            requeue_source=self._requeue_source,
            check_clock=self._check_clock,
        )
        self.clusters = ClusterReconciler(context, self.checks, self.claims)
        self.nodes = NodeReconciler(context)
        self.groups = GroupReconciler(context, self.checks, self.claims)
        self.discovery, self.adoption = Discovery(context), Adoption(context)
        self.sources = SourceReconciler(context, self.discovery, self.adoption, self.nodes)
        reconcilers = (self.sources, self.discovery, self.adoption, self.clusters, self.nodes, self.groups)
        self._reconcile_queues = [queue for each in reconcilers for queue in each.queues]
        self._queues = [*self._reconcile_queues, *self.incidents.queues]

    async def run(self) -> None:
        """Reconciles every object in the cache, and then whatever changes, until it is cancelled."""
        try:
            self.incidents.start()
            self._cache.sources.replay()
            self._cache.clusters.replay()
            while True:
                await asyncio.sleep(CLOCK_CHECK_SECONDS)
                self._check_clock()
                self.claims.forget_old(clock.now())
        finally:
            self.pollers.close()
            self._writer.close()
            for queue in self._queues:
                queue.close()

    async def stop(self) -> None:
        """Stores the records that are waiting, ahead of a cancellation of `run`.

        Reconciling stops first: a status that moved on would hide a vanished node from the next leader.
        """
        for queue in self._reconcile_queues:
            queue.close()
        for poller in self.pollers:
            poller.close()
        await self.incidents.stop()

    @property
    def stuck(self) -> bool:
        """Whether a poll or a reconcile has run for so long that the liveness probe is to fail."""
        polling = any(poller.stuck for poller in self.pollers)
        return polling or any(queue.longest_running > STUCK_SECONDS for queue in self._queues)

    def pollers_replaced(self, source: Key) -> None:
        """A source has come, gone or been edited. Nothing that its earlier pollers read counts any more."""
        self.incidents.source_changed(source)
        self.clusters.requeue_of_source(source)
        self.nodes.requeue_of_source(source)
        self.adoption.adopt_orphans_of(source)

    def observation_changed(self, cluster: ClusterKey) -> None:
        """A read has brought news of one remote cluster, or has answered an object that waited for it."""
        self.incidents.observation_changed(cluster)
        self.clusters.requeue_mirrors(cluster)
        self.nodes.requeue_nodes_of(cluster)
        self.sources.requeue(cluster.source)

    def polled(self, poller: Poller) -> None:
        """A poller has listed its location, or has failed to."""
        self.incidents.polled(poller)
        self.discovery.create_missing(poller)
        self.sources.requeue(poller.source.meta.key, delay=AFTER_POLL_SECONDS)

    def _failure_counts_changed(self, cluster: ClusterKey) -> None:
        """The incidents give a new `recentFailures` for some node of a remote cluster."""
        self.clusters.requeue_mirrors(cluster, recompute=True)
        self.nodes.requeue_nodes_of(cluster)

    def _requeue_source(self, key: Key) -> None:
        self.sources.requeue(key)

    def _requeue_cluster(self, key: Key) -> None:
        """Held pods wait for the status of this `TrainingCluster`, so it goes ahead of the others."""
        if record := self._cache.clusters.records.get(key):
            record.settled_on = None
            self.clusters.queue.add(record, urgent=True)

    def _requeue_group(self, key: Key) -> None:
        self.groups.queue.add(key)

    def _check_clock(self) -> None:
        """After the clock is set back, moves the stored times with it, and reads everything afresh."""
        if (step := self._clock_steps.step_back()) is None:
            return
        logger.warning("The clock was set back by %.0f s. Every source is read again.", step.total_seconds())
        for store in self._cache.stores:
            for record in store.records.values():
                record.read_requested_at -= step
                record.written -= step
                if store is not self._cache.nodes and (status := record.status.unpack()).conditions:
                    record.set_status(set_back(status, step))
        self.pollers.close()
        self._cache.sources.replay()
        self.groups.restart()


Leader = Callable[[], Manager | None]
"""Gives the running manager. A replica that stands by has none, and only keeps its cache up to date."""
