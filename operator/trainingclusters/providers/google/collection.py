"""Lists and gets the clusters of one region, for Vertex or Cluster Director."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trainingclusters import clock
from trainingclusters.api.names import CLUSTER_ID
from trainingclusters.model.base import Packed, pack
from trainingclusters.model.observation import ListedCluster, Listing, Snapshot
from trainingclusters.pacing import yield_to_loop
from trainingclusters.providers.errors import InvalidResponse, NotFound
from trainingclusters.providers.google.calls import Call
from trainingclusters.providers.google.client import Client, Pages, json_of, partial_reply_error
from trainingclusters.providers.google.parse import clusters, fields
from trainingclusters.providers.google.parse.fields import Json
from trainingclusters.providers.memo import Memo, serialized

PAGE_SIZE = ("pageSize", "100")
"""Neither cluster API documents a maximum, and some of Vertex's other lists refuse more than 100."""


@dataclass(frozen=True, kw_only=True)
class Collection:
    """What differs between Vertex's and Cluster Director's collection of clusters."""

    version: str
    name: str
    list_call: Call
    get_call: Call
    parse: Callable[[Json], Snapshot]
    is_complete: Callable[[Json], bool] = lambda _: True
    """Whether an item of the list has all that a get would give."""
    sort: Callable[[Json], None] = lambda _: None
    """Sorts an item's lists in place, so that an item which has only been shuffled is not parsed again."""


def listed_cluster(collection: Collection, cluster_id: str, item: Json) -> ListedCluster:
    """Parses one item of the list. A malformed item becomes a fault of that cluster alone."""
    labels = None
    try:
        with fields.parsing(f"Cluster {cluster_id}"):
            labels = clusters.labels(item)
            complete = collection.is_complete(item)
            return ListedCluster(labels=labels, result=pack(collection.parse(item)) if complete else None)
    except InvalidResponse as error:
        return ListedCluster(labels=labels, result=error.fault)


class CollectionClient:
    def __init__(self, client: Client, collection: Collection) -> None:
        self._client = client
        self._collection = collection
        self._path = f"{collection.version}/{client.parent}/{collection.name}"
        self._pages: Pages[Listing] = Memo()
        self._listed: Memo[str, ListedCluster] = Memo()
        self._fetched: Memo[str, Packed[Snapshot]] = Memo()

    async def list(self) -> Listing:
        entries: dict[str, ListedCluster] = {}
        unnamed, fault = 0, None
        async for page in self._client.pages(
            self._collection.list_call,
            self._path,
            self._page,
            params=[PAGE_SIZE],
            memo=self._pages,
        ):
            entries |= page.entries
            unnamed += page.unnamed
            fault = fault or page.fault
        self._listed.retain(entries)
        self._fetched.retain(entries)
        return Listing(entries=entries, unnamed=unnamed, fault=fault)

    async def _page(self, page: Json) -> Listing:
        entries, unnamed = {}, 0
        # One of Vertex's guides calls the key `clusters`.
        for item in fields.array(page, self._collection.name) or fields.array(page, "clusters"):
            if (cluster_id := clusters.cluster_id(item)) is None:
                unnamed += 1
                continue
            began = clock.monotonic()
            self._collection.sort(item)
            parse = partial(listed_cluster, self._collection, cluster_id, item)
            entries[cluster_id] = self._listed.get(cluster_id, serialized(item), parse)
            await yield_to_loop(began)
        fault = partial_reply_error(self._collection.list_call).fault if page.get("unreachable") else None
        return Listing(entries=entries, unnamed=unnamed, fault=fault)

    async def get(self, cluster_id: str) -> Packed[Snapshot] | None:
        """Gets one cluster, or returns None if Google says that it does not exist."""
        if not re.fullmatch(CLUSTER_ID, cluster_id):
            raise InvalidResponse("A cluster ID is the last part of the cluster's name, such as llm.")
        try:
            reply = await self._client.send(self._collection.get_call, f"{self._path}/{cluster_id}")
        except NotFound:
            return None

        def parse() -> Packed[Snapshot]:
            with fields.parsing(f"Cluster {cluster_id}"):
                item = json_of(reply)
                clusters.check_id(item, cluster_id)
                return pack(self._collection.parse(item))

        return self._fetched.get(cluster_id, reply.body, parse)
