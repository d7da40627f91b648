"""Reads a project's audit log, sparingly: all of its readers together get 60 calls a minute."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial

from trainingclusters.api.base import Packed, pack
from trainingclusters.api.observation import Findings
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, whole
from trainingclusters.providers.google.parse import audit

LOOK_BACK = timedelta(days=30)
MAX_PAGES = 20
MAX_ENTRIES = 50
"""Of one cluster: as many as its history holds."""
REST_PER_CALL = timedelta(seconds=3)
"""However short `detailsInterval` is, we take no more than a third of the quota."""


class AuditLog:
    """Shared by all the locations and sources that read one project with one credential."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._turn = asyncio.Lock()
        self._result: Mapping[audit.Place, Packed[Findings]] | ProviderError = {}
        self._asked: datetime | None = None
        self._calls = 0

    async def read(
        self, client: Client, *, now: datetime, max_age: timedelta
    ) -> Mapping[audit.Place, Packed[Findings]]:
        async with self._turn:
            rest = self._calls * REST_PER_CALL
            good_for = rest if isinstance(self._result, ProviderError) else max(rest, max_age)
            if self._asked is None or abs(now - self._asked) >= good_for:
                try:
                    self._result = await self._query(client, since=now - LOOK_BACK)
                except ProviderError as error:
                    self._result = type(error)(*error.args)
                self._asked = now
            if isinstance(self._result, ProviderError):
                raise type(self._result)(*self._result.args)
            return self._result

    async def _query(self, client: Client, *, since: datetime) -> dict[audit.Place, Packed[Findings]]:
        query = {
            "resourceNames": [f"projects/{client.project}"],
            "filter": audit.selector(project=client.project, service=self._service, since=since),
            "orderBy": "timestamp desc",
            "pageSize": 1000,
        }
        parse = whole(calls.LOG_ENTRIES, partial(audit.records, service=self._service))
        records: list[audit.Record] = []
        self._calls = 1  # For the one that fails, if any does.
        async for page in client.pages(
            calls.LOG_ENTRIES, "v2/entries:list", parse, query=query, limit=MAX_PAGES
        ):
            records += page
            self._calls += 1
        self._calls -= 1
        found = {}
        for place, entries in audit.histories(records).items():
            entries.sort(key=lambda entry: (entry.time, entry.to_json()))
            found[place] = pack(Findings(history=tuple(entries[-MAX_ENTRIES:])))
            await asyncio.sleep(0)
        return found
