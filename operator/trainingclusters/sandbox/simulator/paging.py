"""Page tokens. The first page takes a copy of the list, and later pages are slices of that copy."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

MAX_OPEN_LISTINGS = 128


def page_number(token: str) -> int:
    number = token.partition(".")[0]
    return int(number) if number.isdecimal() else 1


class Pager:
    def __init__(self) -> None:
        self._listings: dict[tuple[str, str], Sequence[Any]] = {}

    def page(
        self,
        request: str,
        token: str,
        size: int,
        items: Callable[[], Sequence[T]],
        identity: Callable[[T], object],
    ) -> tuple[Sequence[T], str]:
        """Return one page and the next token. A token works only with the `request` that it came from."""
        if token:
            _, _, rest = token.partition(".")
            offset, _, name = rest.partition(".")
            if (request, name) not in self._listings or not offset.isdecimal():
                raise ValueError("The page token is invalid, or the request's other arguments have changed.")
            start, listing = int(offset), self._listings.pop((request, name))
        else:
            start, listing = 0, items()
            if len(listing) <= size:
                return listing, ""
            # Named by content, so that an unchanged listing gets the same tokens and so the same bytes.
            name = hashlib.sha256(repr([identity(item) for item in listing]).encode()).hexdigest()[:16]
            self._listings.pop((request, name), None)
        self._listings[request, name] = listing
        if len(self._listings) > MAX_OPEN_LISTINGS:
            del self._listings[next(iter(self._listings))]
        end = start + size
        return listing[start:end], f"{page_number(token) + 1}.{end}.{name}" if end < len(listing) else ""
