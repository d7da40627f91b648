"""Fills in a Cluster Director cluster's pools from v1beta, where v1 does not describe them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trainingclusters.model.base import Packed, pack
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.errors import NotFound, PermissionDenied
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, json_of
from trainingclusters.providers.google.parse import clusters, director, fields
from trainingclusters.providers.google.parse.errors import NotServed
from trainingclusters.providers.google.parse.nodes import Row
from trainingclusters.providers.google.parse.targets import zones
from trainingclusters.providers.memo import Memo


class PoolConfig(NamedTuple):
    """A cluster's base snapshot, with as much of its pools as could be read."""

    base: Packed[Snapshot]
    groups: Mapping[str, str] = {}
    """The name of each pool's managed instance group, in a cluster without Slurm."""


class PoolConfigReader:
    """Serves one cluster. While v1 lacks something, it asks v1beta at every poll, as pool sizes change."""

    __slots__ = ("_complete", "_memo")

    def __init__(self) -> None:
        self._complete: Packed[Snapshot] | None = None
        self._memo: Memo[None, PoolConfig] = Memo()

    async def read(self, client: Client, cluster_id: str, base: Packed[Snapshot]) -> PoolConfig:
        if base == self._complete or (missing := director.missing_part(base.unpack())) is None:
            self._complete = base
            return PoolConfig(base)
        try:
            reply = await client.send(calls.DIRECTOR_GET, f"v1beta/{client.parent}/clusters/{cluster_id}")
        except PermissionDenied as error:
            unavailable = _unavailable(
                f"{missing} not in the v1 API, and v1beta refused the read. {error}", error.reason
            )
        except (NotServed, NotFound):
            unavailable = _unavailable(
                f"{missing} not in the v1 API, and v1beta is not served. Ask Google Cloud to enable it."
            )
        else:

            def parse() -> PoolConfig:
                with fields.parsing(f"Cluster {cluster_id}"):
                    return _merge_beta(base.unpack(), cluster_id, json_of(reply))

            return self._memo.get(None, base.data + reply.body, parse)
        return PoolConfig(pack(base.unpack().replace(unavailable=(unavailable,))))


def _merge_beta(base: Snapshot, cluster_id: str, item: fields.Json) -> PoolConfig:
    clusters.check_id(item, cluster_id)
    beta = director.base_snapshot(item)
    if beta.orchestrator is not None:
        # Keep v1's identity, so that losing access to v1beta never looks like a recreated cluster.
        base = beta.replace(remote=base.remote, reconciling=base.reconciling or beta.reconciling)
    if missing := director.missing_part(base):
        base = base.replace(
            unavailable=(_unavailable(f"{missing} not described in a form that this release knows."),)
        )
    return PoolConfig(pack(base), director.instance_groups(item))


def with_pools(rows: Sequence[Row], base: Snapshot, groups: Mapping[str, str]) -> Sequence[Row]:
    """Infers each node's pool in a cluster without Slurm. Under Slurm, a node names its own."""
    if base.orchestrator is None or director.has_slurm(base):
        return rows
    return [
        row._replace(
            node_set=director.pool_of(
                base.pools, groups, group=row.group, zone=row.zone, has_vm=row.vm is not None
            )
        )
        for row in rows
    ]


def unavailable_parts(cluster: Snapshot, rows: Sequence[Row]) -> Iterator[Unavailable]:
    """Yields what is still unknown once the nodes are matched to the pools."""
    if cluster.orchestrator is not None and not director.has_slurm(cluster):
        if any(pool.node_counts.desired is None for pool in cluster.pools):
            yield _unavailable(
                "Google gives no desired size for a pool of existing VMs, and no role for its VMs:"
                " each counts as a compute node. Give minReadyNodes as a count.",
                detail="Pools/Size",
            )
        if any(node.pool is None for node in cluster.nodes or ()):
            yield _unavailable(
                "Google does not say which pool some nodes are in. They count only for the whole cluster.",
                detail="Pools/Nodes",
            )
    if not zones(cluster) and any(row.zone is None for row in rows):
        yield _unavailable(
            "Google names no zone for some nodes, so their VMs cannot be found.", detail="Zones"
        )


def _unavailable(message: str, reason: str = Reason.NOT_OFFERED, *, detail: str = "Pools") -> Unavailable:
    return Unavailable(detail=detail, reason=reason, message=message)
