"""Reads Vertex AI training clusters. One reply holds a cluster with its state and its nodes."""

from trainingclusters.model.base import Packed
from trainingclusters.model.observation import Listing, Snapshot
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.collection import Collection
from trainingclusters.providers.google.parse import vertex
from trainingclusters.providers.google.reader import GoogleProvider, GoogleReader
from trainingclusters.providers.http import Http
from trainingclusters.providers.protocol import Provider


class VertexReader(GoogleReader):
    collection = Collection(
        version="v1beta1",
        name="modelDevelopmentClusters",
        list_call=calls.VERTEX_LIST,
        get_call=calls.VERTEX_GET,
        parse=vertex.snapshot,
        # Only a get is documented to give the nodes.
        is_complete=vertex.has_nodes,
        sort=vertex.sort,
    )

    async def list(self) -> Listing:
        return await self._clusters.list()

    async def read(self, cluster_id: str) -> Packed[Snapshot] | None:
        return await self._clusters.get(cluster_id)


def create(endpoint: str, http: Http) -> Provider:
    return GoogleProvider(VertexReader, endpoint, http)
