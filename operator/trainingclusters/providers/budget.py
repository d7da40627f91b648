"""A rate limiter: a cap on requests per second, and a pause while a provider's Retry-After lasts."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from trainingclusters.providers.errors import RateLimited

# A longer pause raises instead of waiting, so that the status can say why nothing is being read.
MAX_WAIT = 5.0
MAX_PAUSE = 3600.0

# Only one request of each namespace waits at a budget, so namespaces that share it take turns.
_namespace_locks: WeakValueDictionary[tuple["Budget", str], asyncio.Lock] = WeakValueDictionary()


class Budget:
    def __init__(self, per_second: float) -> None:
        burst = max(1, math.floor(per_second))
        self._window = burst / per_second
        self._sent: deque[float] = deque(maxlen=burst)
        self._paused_until = 0.0
        self._lock = asyncio.Lock()
        self._users = 0

    @asynccontextmanager
    async def acquire(self, namespace: str, message: str) -> AsyncIterator[None]:
        """Waits as `wait` does. The request counts as sent when the block ends, which may wait for more."""
        self._users += 1
        try:
            async with _namespace_locks.setdefault((self, namespace), asyncio.Lock()):
                reserved_at = await self.wait(message)
                yield
                with suppress(ValueError):
                    self._sent.remove(reserved_at)
                self._sent.append(time.monotonic())
        finally:
            self._users -= 1

    async def wait(self, message: str) -> float:
        """Waits until a request may be sent, in FIFO order. `message` is the error for a long pause."""
        async with self._lock:
            while True:
                now = time.monotonic()
                if self._paused_until - now > MAX_WAIT:
                    raise RateLimited(message)
                free_at = self._sent[0] + self._window if len(self._sent) == self._sent.maxlen else now
                if (wait := max(free_at, self._paused_until) - now) <= 0:
                    self._sent.append(now)
                    return now
                await asyncio.sleep(wait)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + min(seconds, MAX_PAUSE))

    @property
    def idle(self) -> bool:
        """Whether it can be discarded, because a new budget would behave the same."""
        busy_until = max(self._paused_until, self._sent[-1] + self._window if self._sent else 0)
        return not (self._users or self._lock.locked()) and busy_until < time.monotonic()
