"""Finds a Cluster Director cluster's VMs by name, for when its nodes list is refused."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping

from trainingclusters.model.base import Packed
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.google.instances import Instances
from trainingclusters.providers.google.parse import nodes
from trainingclusters.providers.google.parse.compute import Vm
from trainingclusters.providers.google.parse.director import has_slurm
from trainingclusters.providers.google.parse.targets import zones

_Index = Mapping[str, bytearray]
"""A zone's VMs by name prefix (see `nodes.split_name`), as lines of JSON."""


class VmFallback:
    """Serves one poll. It lists each zone at most once, and keeps the result or the error."""

    def __init__(self, instances: Instances, bases: Mapping[str, Packed[Snapshot]]) -> None:
        self._instances = instances
        self._bases = bases
        self._zones: dict[str, _Index | ProviderError] = {}
        self._lock = asyncio.Lock()

    async def vms(self, cluster_id: str, base: Snapshot) -> list[Vm] | None:
        """Returns the cluster's VMs, or None if it names no zone, or lacks Slurm and so known VM names."""
        if not (has_slurm(base) and (known := zones(base))):
            return None
        logins = {node.name for node in base.nodes or ()}
        wanted = {
            (pool.zone or known[0], prefix)
            for prefix, pool in nodes.pools_by_prefix(cluster_id, base).items()
            if not self._ambiguous(prefix, cluster_id, pool.zone or known[0])
        }
        named = {(zone, nodes.split_name(name)[0]) for zone in known for name in logins}
        found = []
        for zone, prefix in sorted(wanted | named):
            for line in sorted(bytes((await self._index(zone)).get(prefix, b"")).splitlines()):
                vm = Vm(*json.loads(line))
                if vm.name in logins or ((zone, prefix) in wanted and vm.name != prefix):
                    found.append(vm)
        return found

    def _ambiguous(self, prefix: str, cluster_id: str, zone: str) -> bool:
        """Whether another cluster's VMs have this prefix too, in which case neither cluster gets them.

        For example, the VM `a-b-c-0` could belong to the cluster `a` or to `a-b`.
        """
        candidates = {prefix[:at] for at, character in enumerate(prefix) if character == "-"} - {cluster_id}
        for other in candidates & self._bases.keys():
            pool = nodes.pools_by_prefix(other, self._bases[other].unpack()).get(prefix)
            if pool and pool.zone in (zone, None):
                return True
        return False

    async def _index(self, zone: str) -> _Index:
        async with self._lock:
            if zone not in self._zones:
                index: dict[str, bytearray] = defaultdict(bytearray)
                try:
                    async for vm in self._instances.vms(zone):
                        row = vm if vm.malformed else (vm.name, vm.id, vm.status, vm.machine_type)
                        index[nodes.split_name(vm.name)[0]] += f"{json.dumps(row)}\n".encode()
                    self._zones[zone] = index
                except ProviderError as error:
                    self._zones[zone] = error.copy()
        if isinstance(found := self._zones[zone], ProviderError):
            raise found.copy()
        return found
