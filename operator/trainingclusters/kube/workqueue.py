"""A work queue like client-go's.

A key waits in the queue at most once, and is handled by one task at a time. If it is added while it is being
handled, it is handled again afterwards. If its handler raises, it is retried with exponential backoff.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextvars import Context
from typing import Any, Generic, TypeVar

from trainingclusters import clock
from trainingclusters.errors import KubeError, NotLeader, Reported
from trainingclusters.fairness import NO_FLOW, SOURCES_TO_FILL, FairQueue, Flow
from trainingclusters.logs import report_bug, warn_throttled
from trainingclusters.pacing import yield_to_loop

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Starts a task with no context variables.

    A task that inherited those of a kopf handler would keep the event's whole object in memory.
    """
    return asyncio.create_task(work, context=Context())


class WorkQueue(Generic[K]):
    """Shares its workers between flows (see `fairness`), so that many or slow keys in one delay no other."""

    def __init__(
        self,
        handle: Callable[[K], Awaitable[None]],
        *,
        workers: int,
        flow: Callable[[K], Flow] = lambda key: NO_FLOW,
        seats: Callable[[K], int] = lambda key: 1,
        longest_retry: float = 10,
    ) -> None:
        """`workers` is the most that one flow gets, and `seats` tells how many of them a key takes up.

        `longest_retry` caps the backoff, in seconds.
        """
        self._handle, self._flow, self._seats, self._longest_retry = handle, flow, seats, longest_retry
        self._waiting: FairQueue[K] = FairQueue(workers * SOURCES_TO_FILL)
        # The keys that are being handled, each with its start time and its task.
        self._active: dict[K, tuple[float, asyncio.Task[None]]] = {}
        # The keys that were added while active, each with whether it is urgent.
        self._dirty: dict[K, bool] = {}
        # Each timer is kept with its due time, as uvloop's handle for a delay under 1 ms has no `when`.
        self._timers: dict[K, tuple[float, asyncio.Handle]] = {}
        self._backoff: dict[K, float] = {}
        self._dispatcher: asyncio.Task[None] | None = None
        self._closed = False

    def add(self, key: K, *, urgent: bool = False) -> None:
        """Queues a key. An urgent key goes to the front of its flow."""
        if self._closed:
            return
        if key in self._active:
            self._dirty[key] = urgent or self._dirty.get(key, False)
            return
        self._waiting.push(self._flow(key), key, first=urgent)
        self._start_dispatcher()

    def add_after(self, key: K, seconds: float) -> None:
        """Queues a key after a delay. A key keeps only its earliest timer, until it is next handled."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if not self._closed and (key not in self._timers or self._timers[key][0] > due):
            self._cancel_timer(key)
            self._timers[key] = due, loop.call_later(seconds, self._on_timer, key, context=Context())

    def is_queued(self, key: K) -> bool:
        """Whether the key is about to be handled, or handled again. An `add_after` does not count."""
        return key in self._dirty or self._waiting.holds(self._flow(key), key)

    async def join(self) -> None:
        """Returns once no key is waiting or being handled. It does not wait for an `add_after`."""
        while tasks := [*(task for _, task in self._active.values()), *filter(None, [self._dispatcher])]:
            await asyncio.wait(tasks)

    def close(self) -> None:
        self._closed = True
        self._waiting.clear()
        for _, timer in self._timers.values():
            timer.cancel()
        for _, task in self._active.values():
            task.cancel()
        if self._dispatcher:
            self._dispatcher.cancel()

    @property
    def longest_running(self) -> float:
        """The seconds for which the oldest active handler has been running."""
        now = clock.monotonic()
        return max((now - started for started, _ in self._active.values()), default=0)

    def _on_timer(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _cancel_timer(self, key: K) -> None:
        if key in self._timers:
            _, timer = self._timers.pop(key)
            timer.cancel()

    def _start_dispatcher(self) -> None:
        if self._dispatcher is None and not self._closed:
            self._dispatcher = spawn(self._dispatch())

    async def _dispatch(self) -> None:
        """Starts handlers one at a time, and lets other tasks run in between, so the loop never stalls."""
        try:
            while found := self._waiting.pop():
                (flow, key), started = found, clock.monotonic()
                if key in self._active:  # Its flow changed while it waited, so it was queued under both.
                    self.add(key)
                    continue
                self._cancel_timer(key)
                self._waiting.shares.take(flow, seats := self._seats(key))
                self._active[key] = started, spawn(self._run(key, flow, seats))
                await asyncio.sleep(0)  # The handler runs up to its first wait.
                await yield_to_loop(started)
        finally:
            self._dispatcher = None

    async def _run(self, key: K, flow: Flow, seats: int) -> None:
        try:
            await self._handle(key)
        except Exception as error:
            if isinstance(error, KubeError):
                warn_throttled(
                    logger, f"A request to Kubernetes failed, and will be retried: {error}", error.status
                )
            elif not isinstance(error, NotLeader | Reported):
                report_bug(logger, error)
            self._backoff[key] = min(self._backoff.get(key, 0.25) * 2, self._longest_retry)
            self.add_after(key, self._backoff[key])
        else:
            self._backoff.pop(key, None)
        finally:
            del self._active[key]
            self._waiting.shares.release(flow, seats)
            self._start_dispatcher()
        if key in self._dirty:
            self.add(key, urgent=self._dirty.pop(key))
