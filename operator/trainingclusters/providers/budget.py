"""The rate limiter behind `--max-requests-per-second`. It also pauses for a provider's Retry-After."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from trainingclusters.providers.errors import RateLimited

# During a pause longer than this many seconds, a request raises instead of waiting, so that the status can
# say why nothing is being read.
MAX_WAIT = 5.0
MAX_PAUSE = 3600.0

# One lock for each budget and namespace. Only its holder waits at the budget, so that namespaces which share
# a budget take turns.
_namespace_locks: WeakValueDictionary[tuple["Budget", str], asyncio.Lock] = WeakValueDictionary()


class Budget:
    """Limits the requests of one credential to one service, project and location, over a sliding window."""

    def __init__(self, per_second: float) -> None:
        burst = max(1, math.floor(per_second))
        self._window = burst / per_second
        self._sent: deque[float] = deque(maxlen=burst)
        self._paused_until = 0.0
        self._lock = asyncio.Lock()
        self._users = 0

    @asynccontextmanager
    async def acquire(self, namespace: str, message: str) -> AsyncIterator[None]:
        """Waits as `wait` does, taking turns with other namespaces.

        The request counts as sent when the block ends, so the block can wait for a seat without causing a
        burst later.
        """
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
        """Waits, first come first served, until a request may be sent.

        Returns the time that it recorded for the request. During a long pause, raises `RateLimited` with
        `message`.
        """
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
        """Whether the budget can be discarded, because a new one would behave the same."""
        busy_until = max(self._paused_until, self._sent[-1] + self._window if self._sent else 0)
        return not (self._users or self._lock.locked()) and busy_until < time.monotonic()
