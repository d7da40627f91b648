"""Reads Cluster Director, where one snapshot takes several calls.

The clusters list gives each cluster's configuration, which parses to its base snapshot: one with pools, but
no state and no compute nodes. The region's operations give the state, and the v1beta nodes list gives the
nodes. If that list is refused, the nodes come from Compute Engine's VMs instead (`fallback`). If v1 does not
describe the pools, v1beta is asked for them (`pools`).
"""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from trainingclusters.model.base import Packed, pack
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import ListedCluster, Listing, Snapshot
from trainingclusters.providers.errors import ApiDisabled, NotFound, PermissionDenied
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, Pages, rejecting_partial
from trainingclusters.providers.google.collection import PAGE_SIZE, Collection
from trainingclusters.providers.google.fallback import VmFallback
from trainingclusters.providers.google.parse import director, fields, nodes, operations
from trainingclusters.providers.google.parse.errors import NotServed
from trainingclusters.providers.google.parse.operations import Operation
from trainingclusters.providers.google.parse.targets import VmRef
from trainingclusters.providers.google.pools import (
    PoolConfig,
    PoolConfigReader,
    unavailable_parts,
    with_pools,
)
from trainingclusters.providers.google.reader import GoogleProvider, GoogleReader
from trainingclusters.providers.http import Http
from trainingclusters.providers.limits import check_length
from trainingclusters.providers.memo import Memo
from trainingclusters.providers.protocol import Provider

_EMPTY_PAGE = fields.pack_rows(())
_NOT_OFFERED = Unavailable(
    detail="Nodes",
    reason=Reason.NOT_OFFERED,
    message="Cluster Director does not serve its v1beta nodes list here. Ask Google Cloud to enable it.",
)
_HOW_TO_SEE_SLURM = (
    f"Reading it needs the nodes list ({calls.NODES.permission}), or Health in the source's spec.details."
)


@dataclass(kw_only=True)
class _Poll:
    """One listing, and the state that the reads of its clusters share."""

    bases: Mapping[str, Packed[Snapshot]]
    """The base snapshots, by cluster ID."""
    history: Mapping[str, Sequence[Operation]]
    fallback: VmFallback
    refusal: Unavailable | None = None
    """Why the nodes list was refused in this poll, if it was."""
    probe: asyncio.Event | None = None
    """An event that is set once the first cluster has found out whether the nodes list is refused."""


@dataclass(slots=True)
class _ClusterCache:
    """What is kept of one cluster from poll to poll."""

    pages: Pages[bytes] = field(default_factory=Memo)
    config: PoolConfigReader = field(default_factory=PoolConfigReader)
    vm_refs: Mapping[str, VmRef] = field(default_factory=dict)
    nodes_listed: bool = False
    had_no_vms: bool = False


class DirectorReader(GoogleReader):
    collection = Collection(
        version="v1",
        name="clusters",
        list_call=calls.DIRECTOR_LIST,
        get_call=calls.DIRECTOR_GET,
        parse=director.base_snapshot,
    )

    def __init__(self, client: Client, **shared: Any) -> None:
        super().__init__(client, **shared)
        self._poll: _Poll | None = None
        self._operation_pages: Pages[Sequence[tuple[str, Operation]]] = Memo()
        self._caches: dict[str, _ClusterCache] = defaultdict(_ClusterCache)
        self._snapshots: Memo[str, Packed[Snapshot]] = Memo()

    async def list(self) -> Listing:
        try:
            listing = await self._clusters.list()
            bases = {
                key: each.result for key, each in listing.entries.items() if isinstance(each.result, Packed)
            }
            self._poll = await self._new_poll(bases)
        except BaseException:
            # Forget the last poll, so that new nodes are never joined to an old cluster state.
            self._poll = None
            raise
        for cluster_id in self._caches.keys() - bases.keys():
            del self._caches[cluster_id]
        self._snapshots.retain(bases)
        pending = {key: ListedCluster(labels=listing.entries[key].labels, result=None) for key in bases}
        return replace(listing, entries={**listing.entries, **pending})

    async def _new_poll(self, bases: Mapping[str, Packed[Snapshot]]) -> _Poll:
        """Reads the operations. They are read after the clusters, so that none that changed one is missed."""
        history = defaultdict(list)
        async for page in self._client.pages(
            calls.OPERATIONS,
            f"v1/{self._client.parent}/operations",
            rejecting_partial(calls.OPERATIONS, operations.operations),
            params=[PAGE_SIZE],
            memo=self._operation_pages,
        ):
            for cluster_id, operation in page:
                history[cluster_id].append(operation)
        return _Poll(bases=bases, history=history, fallback=VmFallback(self._instances, bases))

    async def read(self, cluster_id: str) -> Packed[Snapshot] | None:
        poll = self._poll
        if poll is None or cluster_id not in poll.bases:
            if (base := await self._clusters.get(cluster_id)) is None:
                return None
            poll = await self._new_poll({**(poll.bases if poll else {}), cluster_id: base})
        found = await self._nodes(cluster_id, poll)
        if found is None:
            return None
        config = await self._caches[cluster_id].config.read(self._client, cluster_id, poll.bases[cluster_id])
        if isinstance(found, Unavailable):
            return await self._assemble_from_vms(cluster_id, poll, config, found)
        return self._assemble(cluster_id, poll, config, found)

    def _vm_refs(self, cluster_id: str) -> Mapping[str, VmRef]:
        return self._caches[cluster_id].vm_refs if cluster_id in self._caches else {}

    async def _nodes(self, cluster_id: str, poll: _Poll) -> Sequence[bytes] | Unavailable | None:
        """Returns the packed pages of the nodes list, or why it is refused, or None if the cluster is gone.

        While the list is refused, only one cluster in each poll tries it, which is enough to notice a new
        permission.
        """
        if self._caches[cluster_id].nodes_listed:
            return await self._list_nodes(cluster_id, poll)
        if poll.probe is not None:
            await poll.probe.wait()
            return poll.refusal or await self._list_nodes(cluster_id, poll)
        poll.probe = asyncio.Event()
        try:
            return await self._list_nodes(cluster_id, poll)
        finally:
            poll.probe.set()

    async def _list_nodes(self, cluster_id: str, poll: _Poll) -> Sequence[bytes] | Unavailable | None:
        cache = self._caches[cluster_id]
        pages = partial(
            self._client.pages,
            calls.NODES,
            f"v1beta/{self._client.parent}/clusters/{cluster_id}/nodes",
            rejecting_partial(calls.NODES, lambda page: fields.pack_rows(nodes.rows(page))),
            params=[PAGE_SIZE],
            memo=cache.pages,
            subject=f"The nodes list of cluster {cluster_id}",
        )
        try:
            found = [page async for page in pages()]
            # An empty last page is legal, but a faulty one would make the remaining nodes vanish, so read the
            # list once more.
            if len(found) > 1 and found[-1] == _EMPTY_PAGE:
                found = [page async for page in pages()]
        except (PermissionDenied, NotServed, NotFound) as error:
            cache.nodes_listed = False
            if isinstance(error, NotFound):
                # The same answer is given for a cluster that has gone since it was listed.
                if (base := await self._clusters.get(cluster_id)) is None:
                    return None
                # A cluster that is being created may have no nodes list yet, while the others do.
                if base.unpack().reconciling:
                    return _NOT_OFFERED
            denied = Unavailable(detail="Nodes", reason=error.reason, message=str(error))
            poll.refusal = denied if isinstance(error, PermissionDenied) else _NOT_OFFERED
            return poll.refusal
        cache.nodes_listed = True
        return found

    async def _assemble_from_vms(
        self, cluster_id: str, poll: _Poll, config: PoolConfig, refusal: Unavailable
    ) -> Packed[Snapshot] | None:
        base = config.base.unpack()
        why = "the cluster names no zone" if director.has_slurm(base) else "only Slurm's VMs have known names"
        outcome = f"Nodes cannot be seen, as {why}."
        try:
            vms = await poll.fallback.vms(cluster_id, base)
        except (PermissionDenied, ApiDisabled, NotFound, NotServed) as error:  # Retrying would not help.
            vms, outcome = None, f"Nodes cannot be seen through Compute Engine either. {error}"
        cache = self._caches[cluster_id]
        # A cluster that has gone since it was listed has no VMs either, and must not seem to have lost them.
        if vms == [] and not cache.had_no_vms and await self._clusters.get(cluster_id) is None:
            return None
        cache.had_no_vms = vms == []
        pages = None
        if vms is not None:
            outcome = "Until then, nodes are read from Compute Engine, which knows nothing of their health."
            with fields.parsing(f"Cluster {cluster_id}"):
                pages = [fields.pack_rows(map(nodes.vm_row, vms))]
        refusal = Unavailable(detail="Nodes", reason=refusal.reason, message=f"{refusal.message} {outcome}")
        return self._assemble(cluster_id, poll, config, pages, refusal)

    def _assemble(
        self,
        cluster_id: str,
        poll: _Poll,
        config: PoolConfig,
        pages: Sequence[bytes] | None,
        refusal: Unavailable | None = None,
    ) -> Packed[Snapshot]:
        """Joins the base snapshot, the nodes and the operations. `pages` is None if nodes cannot be seen."""
        base, history = config.base, poll.history.get(cluster_id, ())
        node_source = None if pages is None else "ComputeEngine" if refusal else "ClusterDirector"

        def build() -> Packed[Snapshot]:
            rows = [nodes.Row(*row) for page in pages or () for row in fields.unpack_rows(page)]
            check_length(rows, "list of nodes")
            with fields.parsing(f"Cluster {cluster_id}"):
                cluster = base.unpack()
                if pages is None:
                    cluster = cluster.replace(nodes=None)
                else:
                    cluster = nodes.with_nodes(cluster_id, cluster, with_pools(rows, cluster, config.groups))
                self._caches[cluster_id].vm_refs = _vm_refs(cluster, rows)
                unavailable = (*cluster.unavailable, *unavailable_parts(cluster, rows))
                cluster = cluster.replace(node_source=node_source, unavailable=unavailable)
                if refusal:
                    cluster = cluster.replace(
                        vms_only=True,
                        slurm_state_missing=_HOW_TO_SEE_SLURM if director.has_slurm(cluster) else None,
                        unavailable=(refusal, *unavailable),
                    )
                return pack(operations.with_state(cluster, history))

        context = repr((sorted(history), node_source, refusal, config.groups)).encode()
        return self._snapshots.get(cluster_id, b"".join([context, base.data, *(pages or ())]), build)


def _vm_refs(cluster: Snapshot, rows: Sequence[nodes.Row]) -> dict[str, VmRef]:
    """Says where each node's VM is.

    To save memory, it omits those with the node's name and the pool's zone.
    """
    pool_zones: dict[str | None, str | None] = {pool.id: pool.zone for pool in cluster.pools}
    zones = {node.name: pool_zones.get(node.pool) for node in cluster.nodes or ()}
    return {
        row.name: VmRef(row.vm, row.zone and sys.intern(row.zone))
        for row in rows
        if row.name in zones and (row.vm not in (None, row.name) or row.zone not in (None, zones[row.name]))
    }


def create(endpoint: str, http: Http) -> Provider:
    return GoogleProvider(DirectorReader, endpoint, http)
