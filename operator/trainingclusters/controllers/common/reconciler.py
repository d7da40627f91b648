"""The base of the reconcilers: what each is given, and the write of a status that has been computed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.controllers.common.failures import Failures
from trainingclusters.controllers.common.result import Result, S
from trainingclusters.controllers.incident.recorder import Recorder
from trainingclusters.kube.cache import Cache, Record, Store
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.kube.writer import Writer
from trainingclusters.model.observation import Observation
from trainingclusters.polling.manager import PollerManager
from trainingclusters.polling.poller import Poller

WORKERS = 16


@dataclass(frozen=True, kw_only=True)
class Context:
    cache: Cache
    writer: Writer
    pollers: PollerManager
    failures: Failures
    incidents: Recorder
    requeue_source: Callable[[Key], None]
    """Queues a source, after a change to something that its status sums up."""
    check_clock: Callable[[], None]
    """Call before reading stored times: it shifts them if the clock has been set back."""


class Reconciler:
    queues: tuple[WorkQueue[Any], ...]
    """The manager closes these when this replica stops leading."""

    def __init__(self, context: Context) -> None:
        self._context, self._cache, self._writer = context, context.cache, context.writer
        self._pollers, self._failures = context.pollers, context.failures

    def _with_recent_failures(
        self, observation: Observation, poller: Poller | None, cluster_id: str
    ) -> Observation:
        """Adds how often each node has failed of late, which the incidents know and the provider does not."""
        failures = self._context.incidents.recent_failures(poller, cluster_id) if poller else None
        return replace(observation, recent_failures=failures)

    async def _write(
        self, store: Store[Any, S], queue: WorkQueue[Any], record: Record[Any, S], result: Result[S]
    ) -> bool:
        """Writes the result's status, if it has one, and then posts its events.

        False if someone else has changed the object meanwhile. It is then queued, to be reconciled again.
        """
        if result.requeue_at:
            queue.add_after(record, clock.seconds_until(result.requeue_at) + 0.01)
        if result.status is None:
            return True
        if not await self._writer.put_status(store, record, record.meta, result.status):
            queue.add_after(record, 0.05)
            return False
        for event in result.events:
            self._writer.post(store.kind, record.meta, event)
        return True
