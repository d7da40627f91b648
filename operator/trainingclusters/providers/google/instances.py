"""Lists a zone's VMs, and reads the Instances detail by finding the nodes among them."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence

from trainingclusters.model.base import Packed, pack
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, Pages, rejecting_partial
from trainingclusters.providers.google.parse import compute, fields
from trainingclusters.providers.google.parse.compute import Vm
from trainingclusters.providers.google.parse.targets import Target
from trainingclusters.providers.memo import Memo


class Instances:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._pages: dict[str, Pages[bytes]] = defaultdict(Memo)

    async def vms(self, zone: str) -> AsyncIterator[Vm]:
        async for page in self._client.pages(
            calls.INSTANCES,
            f"compute/v1/projects/{self._client.project}/zones/{zone}/instances",
            rejecting_partial(calls.INSTANCES, lambda page: fields.pack_rows(compute.vms(page))),
            params=[("maxResults", "500"), ("fields", compute.MASK)],
            memo=self._pages[zone],
        ):
            for row in fields.unpack_rows(page):
                yield Vm(*row)

    async def detail_data(self, targets: Mapping[str, Sequence[Target]]) -> dict[str, Packed[DetailData]]:
        # Holding every cluster's VMs would take tens of MiB, so pack each cluster once its last VM is seen.
        seen: dict[str, dict[tuple[str | None, str], str]] = defaultdict(dict)
        results = {}
        for zone, owners in _clusters_by_vm(targets).items():
            async for vm in self.vms(zone):
                for cluster_id in owners.pop(vm.name, ()):
                    seen[cluster_id][zone, vm.name] = json.dumps(vm)
                    if len(seen[cluster_id]) == len(targets[cluster_id]):
                        results[cluster_id] = _packed(cluster_id, targets[cluster_id], seen.pop(cluster_id))
        for cluster_id in targets.keys() - results.keys():
            results[cluster_id] = _packed(cluster_id, targets[cluster_id], seen.pop(cluster_id, {}))
            await asyncio.sleep(0)
        return results


def _clusters_by_vm(targets: Mapping[str, Sequence[Target]]) -> dict[str, dict[str, tuple[str, ...]]]:
    """Cluster IDs, by zone and VM name. Clusters built from existing VMs may share a VM."""
    owners: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for cluster_id, nodes in targets.items():
        only_this = (cluster_id,)  # One tuple for all of the cluster's unshared VMs, to save memory.
        for node in nodes:
            if node.zone and cluster_id not in (others := owners[node.zone].get(node.vm, ())):
                owners[node.zone][node.vm] = others + only_this
    return owners


def _packed(
    cluster_id: str, nodes: Sequence[Target], vms: Mapping[tuple[str | None, str], str]
) -> Packed[DetailData]:
    with fields.parsing(f"Cluster {cluster_id}"):
        found = {
            node.name: compute.node_data(Vm(*json.loads(vm)).checked(), known_slice=node.slice)
            for node in nodes
            if (vm := vms.get((node.zone, node.vm)))
        }
        return pack(DetailData(nodes=found))
