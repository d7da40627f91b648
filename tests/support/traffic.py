"""The log of the requests that the simulator has received."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple

MAX_LOGGED_REQUESTS = 10_000


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    time: float  # time.monotonic()
    method: str
    service: str
    action: str
    project: str
    path: str
    query: Mapping[str, Sequence[str]]  # without TIR's key
    body: Mapping[str, Any]  # of a Logging read
    identity: str  # a Google key's email, or a TIR key's name
    status: int  # 0 where no answer was sent


class _CounterKey(NamedTuple):
    service: str
    action: str
    project: str
    identity: str
    status: int


class Traffic:
    def __init__(self) -> None:
        self._lock = Lock()
        self._recent: deque[LoggedRequest] = deque(maxlen=MAX_LOGGED_REQUESTS)
        self._counts: Counter[_CounterKey] = Counter()
        # Write requests. Kept separately, so that neither later reads nor `clear` can remove one.
        self.mutations: deque[LoggedRequest] = deque(maxlen=MAX_LOGGED_REQUESTS)

    def record(self, request: LoggedRequest, *, mutation: bool) -> None:
        with self._lock:
            self._recent.append(request)
            self._counts[_CounterKey._make(getattr(request, name) for name in _CounterKey._fields)] += 1
            if mutation:
                self.mutations.append(request)

    def requests(self, **wanted: object) -> list[LoggedRequest]:
        """The latest requests whose fields have these values, oldest first."""
        with self._lock:
            return [request for request in self._recent if _matches(request, wanted)]

    def count(self, **wanted: object) -> int:
        """How many have arrived, however long ago, by service, action, project, identity or status."""
        with self._lock:
            return sum(count for key, count in self._counts.items() if _matches(key, wanted))

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
            self._counts.clear()


def _matches(item: object, wanted: Mapping[str, object]) -> bool:
    return all(getattr(item, name) == value for name, value in wanted.items())
