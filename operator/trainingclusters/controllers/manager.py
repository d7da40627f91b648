"""Runs the pollers and the reconcilers for as long as this replica leads."""

import asyncio
import logging
from collections.abc import Callable

from trainingclusters import clock
from trainingclusters.api.meta import Key, Source
from trainingclusters.controllers.cluster.reconciler import ClusterReconciler
from trainingclusters.controllers.common.failures import Failures
from trainingclusters.controllers.common.freshness import set_back
from trainingclusters.controllers.common.reconciler import Context
from trainingclusters.controllers.incident import storage
from trainingclusters.controllers.incident.recorder import Recorder
from trainingclusters.controllers.node.reconciler import NodeReconciler
from trainingclusters.controllers.source.reconciler import SourceReconciler
from trainingclusters.controllers.workload.checks import ReadinessChecks
from trainingclusters.controllers.workload.reconciler import JobReconciler
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.writer import Writer
from trainingclusters.polling.attempts import STUCK_SECONDS
from trainingclusters.polling.credentials import Credentials
from trainingclusters.polling.manager import PollerManager

logger = logging.getLogger(__name__)

CLOCK_CHECK_SECONDS = 1.0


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
        self._cache, self._writer, self._steps = cache, writer, clock.StepDetector()
        self.pollers = PollerManager(cache, credentials)
        self.failures = Failures(on_error=on_error, changed=self._requeue_source)
        self.incidents = Recorder(
            incidents, cache=cache, writer=writer, pollers=self.pollers, requeue_source=self._requeue_source
        )
        context = Context(
            cache=cache,
            writer=writer,
            pollers=self.pollers,
            failures=self.failures,
            incidents=self.incidents,
            verdicts=ReadinessChecks(cache, self.pollers),
            requeue_source=self._requeue_source,
            check_clock=self._check_clock,
        )
        clusters, nodes = ClusterReconciler(context), NodeReconciler(context)
        self._sources = SourceReconciler(context, nodes)
        self._jobs = JobReconciler(context)
        parts = (self._sources, clusters, nodes, self._jobs, self.incidents)
        self._queues = [queue for part in parts for queue in part.queues]

    async def run(self) -> None:
        try:
            self.incidents.start()
            self._cache.sources.replay()
            self._cache.clusters.replay()
            self._jobs.start()
            while True:
                await asyncio.sleep(CLOCK_CHECK_SECONDS)
                self._check_clock()
        finally:
            for store in self._cache.stores:
                store.on_change.clear()
            self._cache.jobs.on_change.clear()
            self.pollers.close()
            self._writer.close()
            for queue in self._queues:
                queue.close()

    @property
    def stuck(self) -> bool:
        polling = any(poller.stuck for poller in self.pollers)
        return polling or any(queue.longest_running > STUCK_SECONDS for queue in self._queues)

    def _requeue_source(self, key: Key) -> None:
        self._sources.requeue(key)

    def _check_clock(self) -> None:
        """After the clock is set back, moves the stored times with it, and reads everything afresh."""
        if (step := self._steps.step_back()) is None:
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
        self._jobs.start()
