"""Acme's API is one document for each rack: the number of working nodes, by cluster ID."""

from dataclasses import dataclass

from tests.providers.acme.descriptor import AcmeOptions
from trainingclusters.model.base import pack
from trainingclusters.model.facts import Node, NodeCounts, Pool, Remote
from trainingclusters.model.observation import ListedCluster, Listing, Snapshot
from trainingclusters.model.providers import PROVIDERS
from trainingclusters.providers.http import Http, Request
from trainingclusters.providers.protocol import Reader


@dataclass
class AcmeReader(Reader):
    info = PROVIDERS["Acme"]
    http: Http
    url: str

    async def identity(self):
        return "an Acme token"

    async def list(self):
        reply = await self.http.send(Request(service="acme", operation="list", budget=None, url=self.url))
        return Listing(
            entries={
                key: ListedCluster(labels={}, result=_cluster(key, n)) for key, n in reply.json().items()
            }
        )

    async def read(self, cluster_id):
        entry = (await self.list()).entries.get(cluster_id)
        return entry and entry.result


def _cluster(name, size):
    nodes = [Node(name=f"{name}-{index}", pool="gpu", state="Running") for index in range(size)]
    pool = Pool(id="gpu", node_counts=NodeCounts(desired=2))
    login = Node(name="door", role="Login", state="Running")
    return pack(Snapshot(state="Running", remote=Remote(name=name), pools=[pool], nodes=[login, *nodes]))


@dataclass
class Acme:
    endpoint: str
    http: Http

    def reader(self, *, spec, location, secret):
        return AcmeReader(self.http, f"{self.endpoint}/{location}/{(spec.acme or AcmeOptions()).rack}")

    def secret_from(self, key_file):
        return {"token": key_file}


create = Acme
