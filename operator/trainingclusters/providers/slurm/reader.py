"""Reads the one cluster of a Slurm source."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.names import UNNAMED
from trainingclusters.api.source import SourceSpec
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.base import Packed, pack
from trainingclusters.model.facts import Detail
from trainingclusters.model.observation import DetailData, ListedCluster, Listing, Snapshot
from trainingclusters.model.providers.slurm import SLURM
from trainingclusters.providers.errors import InvalidCredentials, InvalidResponse
from trainingclusters.providers.http import Http
from trainingclusters.providers.limits import check_length
from trainingclusters.providers.protocol import Provider, Reader, Secret, Snapshots
from trainingclusters.providers.slurm import cluster, jobs, reservations, topology, wire
from trainingclusters.providers.slurm.credentials import from_secret
from trainingclusters.providers.slurm.hostlists import Expander
from trainingclusters.providers.slurm.rest import Rest
from trainingclusters.providers.slurm.scontrol import Scontrol


class SlurmReader(Reader):
    info = SLURM

    def __init__(self, client: Rest | Scontrol) -> None:
        self._client = client

    async def identity(self) -> str:
        return self._client.identity

    async def list(self) -> Listing:
        """Lists the one cluster. It is never absent, so no answer from Slurm can get an object pruned."""
        return Listing(entries={UNNAMED: ListedCluster(labels={}, result=await self.read(UNNAMED))})

    async def read(self, cluster_id: str) -> Packed[Snapshot]:
        # Read one list at a time, because ssh may ask for a password. Nodes go first, because only their
        # errors name a cause.
        nodes = await self._client.get(wire.Nodes)
        check_length(nodes.items, "list of nodes")
        partitions = await self._client.get(wire.Partitions)
        reserved, hostlists = await self._client.get(wire.Reservations), Expander()
        placements = topology.from_scontrol(await self._client.topology(), hostlists)
        by_node = reservations.by_node(reserved.items, nodes, hostlists, clock.now())
        try:
            return pack(cluster.snapshot(nodes, partitions.items, by_node, placements))
        except ValidationError:
            raise InvalidResponse(
                "Slurm lists two nodes of one name, or a number that no node could have."
            ) from None

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        return {UNNAMED: pack(jobs.workloads((await self._client.get(wire.Jobs)).items))}


@dataclass(frozen=True)
class Slurm:
    http: Http

    def secret_from(self, key_file: bytes | None) -> Secret:
        if key_file is None:
            raise InvalidCredentials("Slurm needs --key-file: a file with what `scontrol token` prints.")
        return {"token": key_file}

    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        assert spec.endpoint is not None  # The spec's validator requires it for Slurm.
        return SlurmReader(Rest(self.http, spec.endpoint, from_secret(secret or {})))


def create(endpoint: None, http: Http) -> Provider:
    return Slurm(http)


def direct_reader(spec: SourceSpec, http: Http, connection: ConnectionFlags) -> Reader:
    return SlurmReader(Scontrol(spec.endpoint or ""))
