"""Keeps one object from making a whole list or watch impossible to decode.

Whoever may edit an object can nest its `managedFields` 10,000 levels deep. The API server stores that, but
Python's JSON decoder fails at about 1,000. So such a value is replaced in the raw bytes, before decoding.
No other part of an object can be nested so deeply, because each has a schema.
"""

import re
from collections.abc import AsyncIterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import aiohttp

MAX_DEPTH = 200

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
# `managedFields` contains no other array, so it ends at the first closing bracket outside a string.
_MANAGED_FIELDS = re.compile(rb'"managedFields":\[[^"\]]*(?:%s[^"\]]*)*\]' % _STRING)
# The replacement says that someone applied the spec. Such an object is never pruned or adopted.
_REPLACEMENT = b'"managedFields":[{"operation":"Apply","fieldsV1":{"f:spec":{}}}]'
_DEPTH_CHANGE = {ord("{"): 1, ord("}"): -1}


def flatten_managed_fields(data: bytes) -> bytes:
    """Returns the API server's JSON, with every `managedFields` that is nested too deeply replaced."""
    return _MANAGED_FIELDS.sub(lambda found: _REPLACEMENT if _is_too_deep(found[0]) else found[0], data)


def _is_too_deep(text: bytes) -> bool:
    if text.count(b"{") <= MAX_DEPTH:
        return False
    braces = re.sub(_STRING + rb"|[^{}]", b"", text)
    return max(accumulate(map(_DEPTH_CHANGE.__getitem__, braces)), default=0) > MAX_DEPTH


class FlattenedContent:
    """Wraps the `content` of an aiohttp response that kopf decodes: `read` for a list, chunks for a watch."""

    def __init__(self, content: "aiohttp.StreamReader") -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def read(self) -> bytes:
        return flatten_managed_fields(await self._content.read())

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        """Yields only whole lines, so that no `managedFields` is split between two chunks."""
        rest = b""
        async for chunk in self._content.iter_chunked(size):
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            yield flatten_managed_fields(lines + newline)
        yield flatten_managed_fields(rest)
