"""Reads a project's audit log, sparingly: the whole project's quota is 60 calls a minute.

A search can take minutes, so it is spread over several reads, and what it has found is kept between them.
There are two searches: the backfill goes back `LOOK_BACK` once, and the recent one covers the time since the
last search began.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from trainingclusters.model.base import Packed, pack
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import InvalidResponse, ProviderError
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, page_loop_error, read_page, rejecting_partial
from trainingclusters.providers.google.parse import audit, fields

LOOK_BACK = timedelta(days=30)
OVERLAP = timedelta(hours=1)
"""Each search for new entries overlaps the one before by this much, because an entry can arrive late."""
MAX_PAGES = 20
MAX_READ_TIME = timedelta(minutes=2)
"""One read stops asking for pages after `MAX_PAGES`, or after this long."""
PAGE_TIMEOUT = 60.0
"""The timeout that Google's own Logging client uses."""
MAX_ENTRIES = 50
"""The most operations kept for each cluster, which is as many as `status.history` holds."""
MAX_OPERATIONS = 20_000
COOLDOWN_PER_CALL = timedelta(seconds=3)
"""The pause after a read, for each call that it made. It keeps us within a third of the quota."""
TOKEN_ATTEMPTS = 3
MIN_SPAN = timedelta(hours=1)

_UNFINISHED = "The audit history is incomplete. The search of the log continues with the next read."


@dataclass(kw_only=True)
class _Search:
    """The progress of one search, which goes back through the log to `since` in one or more paged queries."""

    since: datetime
    until: datetime | None = None
    """The end of the current query, or None for the present.

    It changes only between queries, because a page token is valid for one filter.
    """
    span: timedelta | None = None
    """How much of the log one query covers, or None for all that is left."""
    token: str | None = None
    last_entry: datetime | None = None
    failures: int = 0
    done: bool = False

    @property
    def query_since(self) -> datetime:
        return max(self.since, self.until - self.span) if self.until and self.span else self.since

    @property
    def begun(self) -> bool:
        return bool(self.token or self.until)

    @property
    def in_progress(self) -> bool:
        return self.begun and not self.done

    def advance(self, records: Sequence[audit.Record], token: str | None) -> None:
        self.token, self.failures = token, 0
        self.last_entry = min(filter(None, (self.last_entry, *(each.time for each in records))), default=None)
        if token is None:
            self.done = self.query_since == self.since
            self.until, self.last_entry = self.query_since, None

    def drop_token(self, present: datetime) -> None:
        """Gives up the page token, and starts a new query from the last entry that was received.

        If there is none, it halves the span, so that the next query may finish before its token fails too.
        """
        until = self.until or present
        if self.last_entry and self.last_entry < until:
            until = max(self.last_entry, self.since)
        else:
            self.span = max((until - self.query_since) / 2, MIN_SPAN)
        self.until, self.token, self.last_entry, self.failures = until, None, None, 0


def _next_search(last: _Search | None, searched: datetime, now: datetime) -> _Search:
    """The next search for new entries. It also covers the range of `last`, if that never got a page."""
    since = last.since if last and not last.done else min(searched, now) - OVERLAP
    return _Search(since=max(since, now - LOOK_BACK))


class AuditLog:
    """One project's audit log, shared by all the locations and sources that read it with one credential."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._lock = asyncio.Lock()
        self._operations = audit.Operations(per_cluster=MAX_ENTRIES, total=MAX_OPERATIONS)
        self._backfill: _Search | None = None
        self._recent: _Search | None = None
        self._searched: datetime | None = None
        """When the newest search began. Once all searches finish, every entry up to then is known."""

        # These describe the last read.
        self._last_read: tuple[datetime, datetime] | None = None
        self._calls = self._pages = 0
        self._complete = False
        self._error: ProviderError | None = None

    async def read(
        self, client: Client, cluster_ids: Iterable[str], *, clock: Callable[[], datetime], max_age: timedelta
    ) -> dict[str, Packed[DetailData]]:
        """Returns each cluster's history, searching further first if that is due.

        A history that is incomplete says so in `unavailable`. This raises only if the last search got no page
        at all.
        """
        async with self._lock:
            if self._is_due(clock(), max_age):
                await self._refresh(client, clock)
            if self._error and not self._pages:
                raise self._error.copy()
            operations, unavailable = self._operations.by_cluster(), self._unavailable()
        found = dict.fromkeys(cluster_ids, pack(DetailData(unavailable=unavailable)))
        for cluster_id in found:
            if own := operations.get((client.location, cluster_id)):
                with fields.parsing(f"The audit log of cluster {cluster_id}"):
                    found[cluster_id] = pack(
                        DetailData(history=tuple(map(audit.entry, own)), unavailable=unavailable)
                    )
                await asyncio.sleep(0)
        return found

    def _is_due(self, now: datetime, max_age: timedelta) -> bool:
        if self._last_read is None:
            return True
        began, ended = self._last_read
        cooled_down = abs(now - ended) >= self._calls * COOLDOWN_PER_CALL
        return cooled_down and (not self._complete or abs(now - began) >= max_age)

    def _unavailable(self) -> tuple[Unavailable, ...]:
        if self._error:
            reason, message = self._error.reason, f"{_UNFINISHED} {self._error}"
        elif not self._complete:
            reason, message = Reason.PROVIDER_UNAVAILABLE, _UNFINISHED
        elif self._operations.overflow:
            reason = Reason.TOO_LARGE
            message = f"The audit history has only the project's newest {MAX_OPERATIONS:,} operations."
        else:
            return ()
        return (Unavailable(detail="Audit/History", reason=reason, message=message),)

    async def _refresh(self, client: Client, clock: Callable[[], datetime]) -> None:
        began = clock()
        self._calls, self._pages, self._complete, self._error = 0, 0, False, None

        async def follow(search: _Search, pages: int) -> None:
            tokens: set[str | None] = set()
            while not search.done and self._calls < pages and clock() - began < MAX_READ_TIME:
                await self._next_page(client, search, tokens, now=began)

        try:
            # After the clock is set back, there is no telling what the earlier searches covered.
            if (
                not (self._searched and self._backfill and self._backfill.begun)
                or began < self._searched - OVERLAP
            ):
                self._backfill, self._recent, self._searched = _Search(since=began - LOOK_BACK), None, began
            else:
                # Search for new entries first, but leave half of the pages to an unfinished backfill.
                share = MAX_PAGES if self._backfill.done else MAX_PAGES // 2
                if self._recent and self._recent.in_progress:
                    await follow(self._recent, share)
                if not (self._recent and self._recent.in_progress):
                    self._recent, self._searched = _next_search(self._recent, self._searched, began), began
                    await follow(self._recent, share)
            await follow(self._backfill, MAX_PAGES)
            self._complete = all(each.done for each in (self._backfill, self._recent) if each)
        except ProviderError as error:
            self._error = error.copy()
        finally:
            self._last_read = (began, clock())

    async def _next_page(
        self, client: Client, search: _Search, tokens: set[str | None], *, now: datetime
    ) -> None:
        """Reads one page.

        `tokens` holds the page tokens that this read has received for the current query.
        """
        log_filter = audit.log_filter(
            project=client.project, service=self._service, since=search.query_since, until=search.until
        )
        query = {
            "resourceNames": [f"projects/{client.project}"],
            "filter": log_filter,
            "orderBy": "timestamp desc",
            "pageSize": 1000,
        } | ({"pageToken": search.token} if search.token else {})
        parse = rejecting_partial(calls.LOG_ENTRIES, partial(audit.records, service=self._service))
        self._calls += 1
        try:
            async with client.exchange(
                calls.LOG_ENTRIES, "v2/entries:list", json_body=query, read_timeout=PAGE_TIMEOUT
            ) as reply:
                records, token = await read_page(reply, parse)
            if token and token in tokens:
                raise page_loop_error(calls.LOG_ENTRIES)
        except ProviderError as error:
            if search.token is None:
                raise
            search.failures += 1
            # Google does not say how long a token lasts, so one from an earlier read may just be too old.
            rejected = isinstance(error, InvalidResponse)
            expired = rejected and search.token not in tokens
            if rejected or search.failures >= TOKEN_ATTEMPTS:
                search.drop_token(now)
                tokens.clear()
            if not expired:
                raise
            return
        self._pages += 1
        self._operations.add(records)
        self._operations.trim(since=now - LOOK_BACK)
        search.advance(records, token)
        if token:
            tokens.add(token)
        else:
            tokens.clear()
        # Stop early: anything older would be dropped to stay within MAX_OPERATIONS.
        if search.last_entry and self._operations.overflow and search.last_entry <= self._operations.overflow:
            search.done = True
