"""What the Instances, Health and Usage details need to know about each node."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from trainingclusters.model.facts import NodeState, Pool
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.google.parse import machines

Hardware = Literal["cpu", "gpu", "tpu", "unknown"]


class Target(NamedTuple):
    """A node, with the VM to look up for it."""

    name: str
    vm: str
    vm_id: str | None
    zone: str | None
    hardware: Hardware
    computes: bool
    slice: str | None
    running: bool = True

    def may_have(self, hardware: Hardware | None) -> bool:
        return hardware is None or self.hardware in (hardware, "unknown")


class VmRef(NamedTuple):
    """A node's VM and zone, where those differ from the node's name and its pool's zone."""

    vm: str | None = None
    zone: str | None = None


def zones(cluster: Snapshot) -> list[str]:
    return sorted({sys.intern(pool.zone) for pool in cluster.pools if pool.zone})


def targets(cluster: Snapshot, vm_refs: Mapping[str, VmRef]) -> list[Target]:
    """Returns a target for each node of the cluster. `vm_refs` is keyed by node name."""
    usual_zone = next(iter(zones(cluster)), None)
    pools = {pool.id: (pool.zone or usual_zone, _hardware(pool)) for pool in cluster.pools}
    found = []
    for node in cluster.nodes or ():
        zone, hardware = pools.get(node.pool or "", (usual_zone, "unknown"))
        ref = vm_refs.get(node.name, VmRef())
        vm, zone = ref.vm or node.name, ref.zone or zone
        slice_ = node.topology.slice if node.topology else None
        running = node.state == NodeState.RUNNING
        found.append(Target(node.name, vm, node.instance_id, zone, hardware, node.computes, slice_, running))
    return found


def by_zone(clusters: Mapping[str, Sequence[Target]]) -> dict[str, list[Target]]:
    found = defaultdict(list)
    for nodes in clusters.values():
        for node in nodes:
            if node.zone:
                found[node.zone].append(node)
    return found


def _hardware(pool: Pool) -> Hardware:
    if pool.accelerator_type:
        return "tpu" if machines.is_tpu(pool.accelerator_type) else "gpu"
    return "cpu" if pool.accelerator_count == 0 else "unknown"
