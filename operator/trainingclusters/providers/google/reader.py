"""What the two providers share: credentials and the details."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import timedelta

from trainingclusters.api.base import Packed
from trainingclusters.api.observation import Findings, Snapshot
from trainingclusters.api.source import Detail, SourceSpec
from trainingclusters.providers.errors import NotOffered
from trainingclusters.providers.google.catalog import Catalog, Collection
from trainingclusters.providers.google.client import Client
from trainingclusters.providers.google.credentials import Keyring
from trainingclusters.providers.google.instances import Instances
from trainingclusters.providers.google.parse.targets import targets
from trainingclusters.providers.http import Http
from trainingclusters.providers.protocol import Listing, Reader, Series
from trainingclusters.providers.settings import Settings


class GoogleReader(ABC):
    collection: Collection

    def __init__(self, client: Client) -> None:
        self._client = client
        self._catalog = Catalog(client, self.collection)
        self._instances = Instances(client)

    @abstractmethod
    async def list(self) -> Listing: ...

    @abstractmethod
    async def read(self, cluster_id: str) -> Packed[Snapshot] | None: ...

    def _vm_names(self, cluster_id: str) -> Mapping[str, str]:
        return {}

    async def identity(self) -> str:
        return await self._client.credential.identity()

    async def detail(
        self, detail: Detail, clusters: Mapping[str, Packed[Snapshot]]
    ) -> Mapping[str, Packed[Findings]]:
        if detail != Detail.INSTANCES:
            raise NotOffered(f"Google does not offer {detail}. Remove it from spec.details.")
        nodes = {}
        for cluster_id, cluster in clusters.items():
            nodes[cluster_id] = targets(cluster.open(), self._vm_names(cluster_id))
            await asyncio.sleep(0)
        return await self._instances.findings(nodes)

    async def usage(self, cluster_id: str, *, window: timedelta, node: str | None) -> Sequence[Series]:
        raise NotOffered("Usage is not read from Google yet.")


class GoogleProvider:
    def __init__(self, kind: type[GoogleReader], settings: Settings, http: Http) -> None:
        self._kind = kind
        self._settings = settings
        self._http = http
        self._keyring = Keyring(settings)

    def reader(
        self, *, spec: SourceSpec, location: str, namespace: str, secret: Mapping[str, bytes] | None
    ) -> Reader:
        assert spec.project is not None  # The spec's validator requires it for Google.
        client = Client(
            http=self._http,
            endpoint=self._settings.google_endpoint,
            credential=self._keyring.credential(secret, namespace=namespace, project=spec.project),
            project=spec.project,
            location=location,
        )
        return self._kind(client)
