"""Sends the GET requests, and follows pages."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar
from urllib.parse import quote

from trainingclusters.providers.errors import InvalidResponse, NotFound
from trainingclusters.providers.http import Http, Request
from trainingclusters.providers.limits import MAX_PAGES, ListSize
from trainingclusters.providers.memo import Memo, serialized
from trainingclusters.providers.tir import values
from trainingclusters.providers.tir.calls import Call
from trainingclusters.providers.tir.credentials import Credentials
from trainingclusters.providers.tir.envelope import Envelope, unwrap

PAGE_SIZE = 100

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Page(Generic[T]):
    items: Mapping[Hashable, T]
    """The parsed items by ID. An item without an ID is keyed by its content."""
    total_count: int | None
    total_pages: int | None


def _page(envelope: Envelope, parse: Callable[[object], T]) -> Page[T]:
    items: dict[Hashable, T] = {}
    repeats: Counter[bytes] = Counter()
    for item in envelope.items():
        key: Hashable = values.text(values.fields(item).get("id"))
        if key is None:
            content = hashlib.sha256(serialized(item)).digest()
            repeats[content] += 1
            key = (content, repeats[content])
        items[key] = parse(item)
    return Page(items=items, total_count=envelope.total_count, total_pages=envelope.total_pages)


def _segment(text: str) -> str:
    # `quote` leaves dots alone, and a segment of dots would be resolved against the path.
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="", errors="replace")


class Client:
    def __init__(
        self, *, http: Http, endpoint: str, credentials: Credentials, location: str, active_iam: int | None
    ) -> None:
        self._http = http
        self._endpoint = endpoint.rstrip("/")
        self._credentials = credentials
        self._location = location
        self._active_iam = active_iam

    async def get(
        self,
        call: Call,
        parse: Callable[[Envelope], T],
        memo: Memo[K, T],
        key: K,
        *,
        context: bytes = b"",
        size: ListSize | None = None,
    ) -> T:
        """Sends a call and parses its reply, unless `memo` holds the result of the same reply under `key`.

        `context` holds any input of `parse` besides the reply, so that a change to it is noticed too.
        """
        reply = await self._http.send(self._request(call))
        if size:
            size.add(reply)
        return memo.get(
            key,
            b"%d %b %b" % (reply.status, context, reply.body),
            lambda: parse(unwrap(reply, self._credentials, fields_to_check=call.fields_to_check)),
        )

    async def pages(
        self, call: Call, parse: Callable[[object], T], memo: Memo[int, Page[T]]
    ) -> tuple[list[T], bool]:
        """Reads every page of a list. Returns the distinct items, and whether the list is complete."""
        items: dict[Hashable, T] = {}
        totals: set[int] = set()
        last_page, size = None, ListSize()
        for number in range(1, MAX_PAGES + 1):
            paging = (("page_no", str(number)), ("per_page", str(PAGE_SIZE)))
            paged = replace(call, params=call.params + paging)
            try:
                page = await self.get(paged, lambda envelope: _page(envelope, parse), memo, number, size=size)
            except NotFound:
                if number == 1 or totals or last_page:
                    raise
                # If TIR gives no totals, not-found marks the end of the list.
                return list(items.values()), True
            last_page = page.total_pages or last_page
            if (last_page or 0) > MAX_PAGES:
                break
            before = len(items)
            items.update(page.items)
            if page.total_count is not None:
                totals.add(page.total_count)
            ended = number >= last_page if last_page else bool(totals) and len(items) >= max(totals)
            # A page with nothing new ends it too, or a server that ignores page_no would be asked forever.
            if ended or len(items) == before:
                memo.retain(range(1, number + 1))
                exhausted = ended if last_page else len(page.items) != PAGE_SIZE
                return list(items.values()), totals == {len(items)} if totals else exhausted
        raise InvalidResponse(
            f"TIR has more than {MAX_PAGES} pages for {call.operation}, which is the limit."
        )

    def _request(self, call: Call) -> Request:
        params = [("apikey", self._credentials.api_key), *call.params]
        if call.per_location:
            params.append(("location", self._location))
        if self._active_iam is not None:
            params.append(("active_iam", str(self._active_iam)))
        return Request(
            service="TIR",
            operation=call.operation,
            budget=(self._credentials.digest, self._location),
            url="/".join([self._endpoint, *map(_segment, call.path), ""]),
            params=params,
            headers={"Authorization": f"Bearer {self._credentials.auth_token}"},
        )
