"""A client for the API server that answers lists from memory, as controller-runtime's cached client does.

The first time that a list is asked for, it is fetched and then kept up to date by a watch. The commands'
loaders can therefore run for every page, and the API server sends only what has changed.

A watch that has lost its connection is as silent as one without news. So each watch is asked to end after a
few seconds, and one that does not is a failure.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

import aiohttp

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import JsonObject, Kube
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.kube.nesting import FlattenedContent

WATCH_SECONDS = 5
SILENCE_SECONDS = 15
"""A list is not served once the API server has not confirmed it for this long."""
RETRY_SECONDS = 2


class CachingKube(Kube):
    def __init__(self, flags: ConnectionFlags) -> None:
        super().__init__(flags)
        self._lists: dict[tuple[str, str], _WatchedList] = {}

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.stop() for each in self._lists.values()))
        await super().__aexit__()

    async def items(
        self, path: str, *, params: Mapping[str, str] | None = None, accept: str = "application/json"
    ) -> AsyncIterator[JsonObject]:
        """A `fieldSelector` is applied here, so that it needs no watch. It may name one field of the spec."""
        labels, fields = ((params or {}).get(each, "") for each in ("labelSelector", "fieldSelector"))
        if (path, labels) not in self._lists:
            self._lists[path, labels] = _WatchedList(self, path, {"labelSelector": labels})
        field, _, escaped = fields.removeprefix("spec.").partition("=")
        value = re.sub(r"\\(.)", r"\1", escaped)
        for each in await self._lists[path, labels].objects():
            if not field or each.get("spec", {}).get(field) == value:
                yield each


class _WatchedList:
    def __init__(self, kube: Kube, path: str, params: Mapping[str, str]) -> None:
        self._kube, self._path, self._params = kube, path, params
        self._objects: dict[Key, JsonObject] = {}
        self._error: KubeError | None = None
        self._confirmed = clock.now()
        self._attempted = asyncio.Event()
        self._task = asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._attempted.set())

    async def objects(self) -> list[JsonObject]:
        """Raises `KubeError` if the objects are not known to be up to date."""
        await self._attempted.wait()
        if self._task.done():
            self._task.result()  # Only a bug ends it, and that must not look like a slow list.
        if self._error:
            raise self._error.with_traceback(None)
        if (clock.now() - self._confirmed).total_seconds() > SILENCE_SECONDS:
            raise KubeError(0, f"The API server at {self._kube.server} does not answer.")
        return list(self._objects.values())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _follow(self) -> None:
        """Lists again after any failure of the watch. So a user who may not watch gets polling."""
        while True:
            try:
                version = await self._list()
            except KubeError as error:
                self._error = error
                self._attempted.set()
                await asyncio.sleep(RETRY_SECONDS)
                continue
            pause = asyncio.get_running_loop().time() + RETRY_SECONDS
            with suppress(aiohttp.ClientError, KubeError, TimeoutError, ValueError, KeyError):
                async with self._kube.new_session() as session:
                    while True:
                        version, _ = await asyncio.gather(self._watch(session, version), asyncio.sleep(1))
            await asyncio.sleep(pause - asyncio.get_running_loop().time())

    async def _list(self) -> str:
        """Returns a version from before the list, so that a watch from there misses nothing."""
        first = await self._kube.request("GET", self._path, params={**self._params, "limit": "1"})
        objects = Kube.items(self._kube, self._path, params=self._params)
        self._objects = {_key(each): _without_managed_fields(each) async for each in objects}
        self._error, self._confirmed = None, clock.now()
        self._attempted.set()
        return str(first["metadata"]["resourceVersion"])

    async def _watch(self, session: aiohttp.ClientSession, version: str) -> str:
        """Applies the changes since `version` until the watch ends, and returns the version reached."""
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        url, timeout = self._kube.server + self._path, aiohttp.ClientTimeout(total=SILENCE_SECONDS)
        async with session.get(url, params=params, timeout=timeout, raise_for_status=True) as response:
            async for lines in FlattenedContent(response.content).iter_chunked(2**20):
                for event in map(json.loads, lines.splitlines()):
                    body = event["object"]
                    if event["type"] == "ERROR":  # As when the version is too old.
                        raise KubeError(body["code"], body["message"])
                    if event["type"] == "DELETED":
                        self._objects.pop(_key(body), None)
                    elif event["type"] != "BOOKMARK":
                        self._objects[_key(body)] = _without_managed_fields(body)
                    version = body["metadata"]["resourceVersion"]
        self._confirmed = clock.now()
        return version


def _key(body: JsonObject) -> Key:
    return body["metadata"]["namespace"], body["metadata"]["name"]


def _without_managed_fields(body: JsonObject) -> JsonObject:
    """They are half of a small object's memory, and no page shows them."""
    body["metadata"].pop("managedFields", None)
    return body
