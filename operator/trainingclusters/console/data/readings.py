"""Shares each read between all the tabs that want it, and keeps its last result through a failure."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from trainingclusters import clock
from trainingclusters.errors import Fatal, KubeError

T = TypeVar("T")

WAIT_SECONDS = 1.0
"""How long a request waits for a read. After that it gets the previous result, or a page that says so."""
GRACE_SECONDS = 30
"""How long a result is still trusted once the next is due."""
RETRY_SECONDS = 30
"""The longest pause after a read that failed."""
MAX_READS = 64
OVERDUE = "A new read is under way."


class Loading(Exception):
    """The first read has not ended yet."""


async def once_loaded(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call for as long as it raises `Loading`. Each call waits a while, so this does not spin."""
    while True:
        with suppress(Loading):
            return await call()


@dataclass(frozen=True)
class Reading(Generic[T]):
    value: T
    time: datetime
    problem: str | None = None
    """Why the value may be out of date."""


class SharedReads:
    """Nothing is read unless a page asks for it, so a console without an open tab asks no provider."""

    def __init__(self) -> None:
        self._reads: dict[Hashable, _SharedRead[Any]] = {}

    async def get(self, key: Hashable, read: Callable[[], Awaitable[T]], *, interval: float) -> Reading[T]:
        """Returns the latest result for `key`, calling `read` if the last call ended `interval` seconds ago.

        While there has been no result, it raises what `read` raised, or `Loading`.
        """
        self._reads[key] = shared = self._reads.pop(key, None) or _SharedRead()
        if len(self._reads) > MAX_READS:
            self._reads.pop(next(iter(self._reads))).cancel()
        return await shared.get(read, interval)

    def cancel(self) -> None:
        for each in self._reads.values():
            each.cancel()


class _SharedRead(Generic[T]):
    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None
        self._due = clock.monotonic()
        self._last: Reading[T] | None = None
        self._error: Fatal | KubeError | None = None

    async def get(self, read: Callable[[], Awaitable[T]], interval: float) -> Reading[T]:
        if (self._task is None or self._task.done()) and clock.monotonic() >= self._due:
            self._task = asyncio.create_task(self._read(read, interval))
        if task := self._task:
            await asyncio.wait([task], timeout=WAIT_SECONDS)
            if task.done() and not task.cancelled():
                task.result()  # Anything but an expected failure is a bug, and is not hidden.
        if self._last is None:
            raise self._error.with_traceback(None) if self._error else Loading
        # By the wall clock, because the monotonic one stands still while a laptop sleeps.
        overdue = (clock.now() - self._last.time).total_seconds() > interval + GRACE_SECONDS
        problem = str(self._error) if self._error else OVERDUE if overdue else None
        return Reading(self._last.value, self._last.time, problem)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _read(self, read: Callable[[], Awaitable[T]], interval: float) -> None:
        try:
            self._last, self._error = Reading(await read(), clock.now()), None
        except (Fatal, KubeError) as error:
            self._error, interval = error, min(interval, RETRY_SECONDS)
        finally:
            self._due = clock.monotonic() + interval
