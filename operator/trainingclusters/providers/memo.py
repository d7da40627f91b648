"""Remembers what a reply parsed to, so that an unchanged one is not parsed again."""

import hashlib
import marshal
from collections.abc import Awaitable, Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def serialized(item: Any) -> bytes:
    """Bytes to tell decoded JSON by. To encode it again could make a text six times as long."""
    return marshal.dumps(item, 2)  # Later versions depend on which values are the same object.


class Memo(Generic[K, V]):
    """One value for each slot, such as a page number or a cluster ID. It keeps digests, never replies."""

    def __init__(self) -> None:
        self._cached: dict[K, tuple[bytes, V]] = {}

    def get(self, key: K, content: bytes, parse: Callable[[], V]) -> V:
        digest = hashlib.sha256(content).digest()
        known = self._cached.get(key)
        if known is None or known[0] != digest:
            known = self._cached[key] = (digest, parse())
        return known[1]

    async def aget(self, key: K, content: bytes, parse: Callable[[], Awaitable[V]]) -> V:
        """For a parse so long that it must let other tasks run."""
        digest = hashlib.sha256(content).digest()
        known = self._cached.get(key)
        if known is None or known[0] != digest:
            value = await parse()  # First, as `retain` may rebind `_cached` during the await.
            known = self._cached[key] = (digest, value)
        return known[1]

    def retain(self, keys: Collection[K]) -> None:
        self._cached = {key: known for key, known in self._cached.items() if key in keys}
