"""Receives the body of a reply, with limits on its size and on the memory that all replies take at once.

A reply reserves memory as its bytes arrive, and then reserves what decoding its JSON will take. The
reservations come out of `SHARED_BYTES`, of which each source may hold only a share. A reply that outgrows its
share waits until no other oversized reply is in memory, and then goes on outside the shared amount. So one
tenant's large replies cannot exhaust the operator's memory, and any reply within the limits can be finished.
"""

import asyncio
import io
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import httpx

from trainingclusters.fairness import FairSemaphore, Flow, Shares
from trainingclusters.providers.errors import InvalidResponse

MAX_REPLY_BYTES = 64 * 2**20
# The next two are in the units of `MemoryEstimate`, which for a list of nodes is six times the reply's size.
MAX_DECODED_BYTES = 288 * 2**20
SHARED_BYTES = 80 * 2**20

_PIECE_BYTES = 2**18
_WIDE_ESCAPE = re.compile(rb"\\u(?:[^0]|0[^0])")


class MemoryEstimate:
    """Estimates the peak memory that decoding some JSON takes, from its bytes as they arrive."""

    def __init__(self) -> None:
        self._length, self._structure, self._is_wide, self._tail = 0, 0, False, b""

    def add(self, piece: bytes) -> None:
        self._length += len(piece)
        # Objects, arrays and their items cost most: `[{},{}]` takes thirty times its length.
        self._structure += 192 * (piece.count(b"{") + piece.count(b"[")) + 64 * piece.count(b",")
        escaped = (b"\\" in piece or b"\\" in self._tail) and _WIDE_ESCAPE.search(self._tail + piece)
        self._is_wide = self._is_wide or bool(escaped) or not piece.isascii()
        self._tail = (self._tail + piece[-3:])[-3:]

    @property
    def size(self) -> int:
        # Three copies exist at once: the bytes, the decoded text, and the strings parsed from it. One wide
        # character can make each of the last two four times as large.
        return self._structure + self._length * (9 if self._is_wide else 3)


class Reservation:
    """The memory that one reply holds, from its first byte until it has been parsed."""

    def __init__(self, flow: Flow, shared: Shares, large: FairSemaphore) -> None:
        self._flow, self._shared, self._large = flow, shared, large
        self._held, self._is_large = 0, False

    async def grow(self, size: int, deadline: asyncio.Timeout) -> None:
        """Reserves `size` more bytes.

        If that exceeds the flow's share, this waits until it can be the only oversized reply. The wait does
        not count against the request's `deadline`.
        """
        if self._is_large:
            return
        self._shared.take(self._flow, size)
        if self._shared.admits(self._flow):
            self._held += size
            return
        # Holding these bytes during the wait would take room from the other flows.
        self._shared.release(self._flow, size)
        now = asyncio.get_running_loop().time
        left = (deadline.when() or 0) - now()
        deadline.reschedule(None)
        await self._large.acquire(self._flow)
        self.release()
        self._is_large = True
        deadline.reschedule(now() + left)

    def release(self) -> None:
        self._shared.release(self._flow, self._held)
        if self._is_large:
            self._large.release(self._flow)
        self._held, self._is_large = 0, False


class ReplyMemory:
    """The memory that all replies share, and the single seat for a reply that exceeds its share."""

    def __init__(self) -> None:
        self._shared, self._large = Shares(SHARED_BYTES), FairSemaphore(1)

    @contextmanager
    def reservation(self, flow: Flow) -> Iterator[Reservation]:
        reservation = Reservation(flow, self._shared, self._large)
        try:
            yield reservation
        finally:
            reservation.release()


async def receive(
    response: httpx.Response, reservation: Reservation, deadline: asyncio.Timeout, *, subject: str
) -> bytes:
    """Returns the decompressed body. `subject` begins any error message, as `Request.answered` gives it."""
    body, decoded = io.BytesIO(), MemoryEstimate()
    async for piece in _inflated(response, subject):
        decoded.add(piece)
        if body.tell() + len(piece) > MAX_REPLY_BYTES:
            raise InvalidResponse(
                f"{subject} with more than {MAX_REPLY_BYTES // 2**20} MiB, which is the limit for one reply."
            )
        if decoded.size > MAX_DECODED_BYTES:
            raise InvalidResponse(
                f"{subject} with JSON that would take more than {MAX_DECODED_BYTES // 2**20} MiB to decode,"
                " which is the limit for one reply."
            )
        await reservation.grow(len(piece), deadline)
        body.write(piece)
    # Reserve the memory for decoding only at the end, or a reply that arrives slowly would hold the seat for
    # oversized replies all that time.
    await reservation.grow(decoded.size - body.tell(), deadline)
    return body.getvalue()


async def _inflated(response: httpx.Response, subject: str) -> AsyncIterator[bytes]:
    """Yields the body, decompressed in small pieces.

    httpx would decompress each chunk whole, which can grow it a thousandfold for each coding that the reply
    names.
    """
    named = response.headers.get_list("Content-Encoding", split_commas=True)
    codings = [each.lower() for each in named if each.lower() not in ("", "identity")]
    if codings not in ([], ["gzip"]):
        raise InvalidResponse(
            f"{subject} in a Content-Encoding that was not asked for: the limit is one layer of gzip."
            " Check for a proxy between the operator and the provider."
        )
    inflater = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS) if codings else None
    async for chunk in response.aiter_raw():
        if inflater is None:
            yield chunk
        while inflater and not inflater.eof and (piece := inflater.decompress(chunk, _PIECE_BYTES)):
            yield piece
            chunk = inflater.unconsumed_tail
            await asyncio.sleep(0)
