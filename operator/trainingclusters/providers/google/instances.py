"""Lists a zone's VMs, and finds the nodes among them."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence

from trainingclusters.api.base import Packed, pack
from trainingclusters.api.observation import Findings
from trainingclusters.providers.errors import ApiDisabled, NotFound, PermissionDenied
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, Pages, whole
from trainingclusters.providers.google.parse import compute, fields
from trainingclusters.providers.google.parse.compute import Vm
from trainingclusters.providers.google.parse.errors import Unserved
from trainingclusters.providers.google.parse.targets import Target, by_zone
from trainingclusters.providers.memo import Memo

REFUSALS = (PermissionDenied, ApiDisabled, NotFound, Unserved)
"""Answers that will be the same next time, as opposed to failures."""


class Instances:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._pages: dict[str, Pages[bytes]] = defaultdict(Memo)

    async def vms(self, zone: str) -> AsyncIterator[Vm]:
        async for page in self._client.pages(
            calls.INSTANCES,
            f"compute/v1/projects/{self._client.project}/zones/{zone}/instances",
            whole(calls.INSTANCES, lambda page: fields.freeze(compute.vms(page))),
            params=[("maxResults", "500"), ("fields", compute.MASK)],
            memo=self._pages[zone],
        ):
            for row in fields.thaw(page):
                yield Vm(*row)

    async def findings(self, targets: Mapping[str, Sequence[Target]]) -> dict[str, Packed[Findings]]:
        # As text until a cluster's turn comes: models for a whole fleet would take ten times the memory.
        seen: dict[str, dict[str, str]] = {}
        for zone, here in by_zone(targets).items():
            names = {target.vm for target in here}
            seen[zone] = {vm.name: json.dumps(vm) async for vm in self.vms(zone) if vm.name in names}
        results = {}
        for cluster_id, nodes in targets.items():
            with fields.reading(f"Cluster {cluster_id}"):
                found = {
                    node.name: compute.findings(Vm(*json.loads(row)).checked(), known_slice=node.slice)
                    for node in nodes
                    if node.zone and (row := seen[node.zone].get(node.vm))
                }
                results[cluster_id] = pack(Findings(nodes=found))
            await asyncio.sleep(0)
        return results
