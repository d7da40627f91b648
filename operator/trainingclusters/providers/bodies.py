"""Receives the bodies of replies, within limits on each and on the memory that all of them take at once."""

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
# These two count memory as `MemoryEstimate` does, which for a list of nodes is six times its bytes.
MAX_DECODED_BYTES = 288 * 2**20
SHARED_BYTES = 80 * 2**20

_PIECE_BYTES = 2**18
_WIDE_ESCAPE = re.compile(rb"\\u(?:[^0]|0[^0])")


class MemoryEstimate:
    """About the most that some JSON takes in memory while it is decoded, counted piece by piece."""

    def __init__(self) -> None:
        self._length, self._structure, self._is_wide, self._tail = 0, 0, False, b""

    def add(self, piece: bytes) -> None:
        self._length += len(piece)
        # `[{},{}]` takes thirty times its length.
        self._structure += 192 * (piece.count(b"{") + piece.count(b"[")) + 64 * piece.count(b",")
        escaped = (b"\\" in piece or b"\\" in self._tail) and _WIDE_ESCAPE.search(self._tail + piece)
        self._is_wide = self._is_wide or bool(escaped) or not piece.isascii()
        self._tail = (self._tail + piece[-3:])[-3:]

    @property
    def size(self) -> int:
        # The bytes, their text and its strings. One wide character can make the last two four times as large.
        return self._structure + self._length * (9 if self._is_wide else 3)


class Reservation:
    """The memory that one reply holds, from its first byte until it has been parsed."""

    def __init__(self, flow: Flow, shared: Shares, large: FairSemaphore) -> None:
        self._flow, self._shared, self._large = flow, shared, large
        self._held, self._is_large = 0, False

    async def grow(self, size: int, deadline: asyncio.Timeout) -> None:
        """Past its flow's share, a reply waits to be the one large reply. The `deadline` stops meanwhile."""
        if self._is_large:
            return
        self._shared.take(self._flow, size)
        if self._shared.admits(self._flow):
            self._held += size
            return
        self._shared.release(self._flow, size)  # To keep it while waiting would use up the others' room.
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
    """Replies share `SHARED_BYTES`. Those that do not fit take turns, so one can always be finished."""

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
    """The body, inflated. `subject` begins the message of a refusal: "compute answered instances.list"."""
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
    # Only now, so that a reply which arrives slowly does not hold the turn that it needs for decoding.
    await reservation.grow(decoded.size - body.tell(), deadline)
    return body.getvalue()


async def _inflated(response: httpx.Response, subject: str) -> AsyncIterator[bytes]:
    """httpx would inflate a whole chunk at once, a thousandfold for each coding that the reply names."""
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
