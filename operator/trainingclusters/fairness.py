"""Shares a limited resource, such as workers or connections, between namespaces and between their sources.

The words are those of Kubernetes' API Priority and Fairness. The work for one source is a *flow*, running
work holds *seats*, and waiting flows take turns. Turns alone are not enough: work that hangs keeps its seats,
and would end up with all of them. So a flow may also hold only a share of the seats that are still free,
which always leaves some for the next flow.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)

Flow = tuple[str, str]
"""The namespace and name of the source that some work is done for."""

NO_FLOW: Flow = ("", "")
"""The flow of work that is not done for any source."""

current_flow: ContextVar[Flow] = ContextVar("current_flow", default=NO_FLOW)
"""The flow of the running task. It is set around each call to a provider, which need not pass it on."""

SOURCES_TO_FILL = 5
"""The total that `Shares` needs, as a multiple of what one source is to get.

By its rules, a source that is alone can take a fifth of the total, and a namespace a third.
"""


class Shares:
    """Counts how much of a total each namespace and each flow holds, and decides who may take more."""

    __slots__ = ("_flows", "_free", "_namespaces")

    def __init__(self, total: int) -> None:
        self._free = total
        self._namespaces: dict[str, int] = {}
        self._flows: dict[Flow, int] = {}

    def room(self, namespace: str) -> float:
        """Returns by how much a namespace is below its limit, which is half of what is free."""
        return self._free / 2 - self._namespaces.get(namespace, 0)

    def admits(self, flow: Flow) -> bool:
        """Whether a flow may take more. It may while it holds less than its namespace's `room`."""
        return self._flows.get(flow, 0) < self.room(flow[0])

    def take(self, flow: Flow, amount: int = 1) -> None:
        self._free -= amount
        _add(self._namespaces, flow[0], amount)
        _add(self._flows, flow, amount)

    def release(self, flow: Flow, amount: int = 1) -> None:
        self.take(flow, -amount)


def _add(counts: dict[K, int], key: K, amount: int) -> None:
    if total := counts.pop(key, 0) + amount:
        counts[key] = total


class FairQueue(Generic[K]):
    """A queue in which namespaces take turns, as do the flows within each. A flow holds an item only once."""

    __slots__ = ("_waiting", "shares")

    def __init__(self, seats: int) -> None:
        self.shares = Shares(seats)
        self._waiting: OrderedDict[str, OrderedDict[Flow, OrderedDict[K, None]]] = OrderedDict()

    def push(self, flow: Flow, item: K, *, first: bool = False) -> None:
        items = self._waiting.setdefault(flow[0], OrderedDict()).setdefault(flow, OrderedDict())
        items[item] = None
        if first:
            items.move_to_end(item, last=False)

    def pop(self) -> tuple[Flow, K] | None:
        """Removes the next item whose flow may have a seat. The caller must take the seat from `shares`."""
        # Only flows and namespaces that hold seats are skipped, so this is quick however many are waiting.
        for namespace, flows in self._waiting.items():
            for flow, items in flows.items() if self.shares.room(namespace) > 0 else ():
                if self.shares.admits(flow):
                    self._waiting.move_to_end(namespace)
                    flows.move_to_end(flow)
                    self.discard(flow, item := next(iter(items)))
                    return flow, item
        return None

    def holds(self, flow: Flow, item: K) -> bool:
        return flow[0] in self._waiting and item in self._waiting[flow[0]].get(flow, ())

    def discard(self, flow: Flow, item: K) -> None:
        flows: dict[Flow, Any] = self._waiting.get(flow[0], {})
        if item in flows.get(flow, ()):
            del flows[flow][item]
            if not flows[flow]:
                del flows[flow]
            if not flows:
                del self._waiting[flow[0]]

    def clear(self) -> None:
        self._waiting.clear()


class FairSemaphore:
    """A semaphore whose waiters get their seats in the order of a `FairQueue`."""

    def __init__(self, seats: int) -> None:
        self._queue: FairQueue[asyncio.Future[None]] = FairQueue(seats)

    @asynccontextmanager
    async def seat(self, flow: Flow) -> AsyncIterator[None]:
        await self.acquire(flow)
        try:
            yield
        finally:
            self.release(flow)

    async def acquire(self, flow: Flow) -> None:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.push(flow, waiter)
        self._wake()
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.cancelled():
                self._queue.discard(flow, waiter)
            else:  # The seat was granted just as the task was cancelled.
                self.release(flow)
            raise

    def release(self, flow: Flow) -> None:
        self._queue.shares.release(flow)
        self._wake()

    def _wake(self) -> None:
        while found := self._queue.pop():
            flow, waiter = found
            if not waiter.cancelled():
                self._queue.shares.take(flow)
                waiter.set_result(None)
