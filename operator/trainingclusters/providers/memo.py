"""Remembers what a reply parsed to, so that an unchanged one is not parsed again."""

import hashlib
import marshal
from collections.abc import Awaitable, Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def serialized(item: Any) -> bytes:
    """Turns decoded JSON into bytes for a `Memo` to hash. `json.dumps` could make a text six times longer."""
    return marshal.dumps(item, 2)  # In later formats, the bytes depend on which values are the same object.


class Memo(Generic[K, V]):
    """Holds the latest parsed value for each key, such as a page number or a cluster ID.

    Beside each value it keeps a digest of the content that it was parsed from, and never the content itself.
    """

    def __init__(self) -> None:
        self._cached: dict[K, tuple[bytes, V]] = {}

    def get(self, key: K, content: bytes, parse: Callable[[], V]) -> V:
        """Returns the stored value if `content` is unchanged, and otherwise calls `parse` and stores that."""
        digest = hashlib.sha256(content).digest()
        known = self._cached.get(key)
        if known is None or known[0] != digest:
            known = self._cached[key] = (digest, parse())
        return known[1]

    async def aget(self, key: K, content: bytes, parse: Callable[[], Awaitable[V]]) -> V:
        """Like `get`, for a `parse` that takes so long that it must let other tasks run."""
        digest = hashlib.sha256(content).digest()
        known = self._cached.get(key)
        if known is None or known[0] != digest:
            # Await before indexing `_cached`, because `retain` may replace that dictionary meanwhile.
            value = await parse()
            known = self._cached[key] = (digest, value)
        return known[1]

    def retain(self, keys: Collection[K]) -> None:
        """Forgets every other key."""
        self._cached = {key: known for key, known in self._cached.items() if key in keys}
