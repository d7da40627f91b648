"""Sums up the free accelerators of the nodes that `spec.readiness` counts, for held pods and for `pick`."""

from collections import Counter
from collections.abc import Sequence

from trainingclusters.api.cluster import Room
from trainingclusters.api.readiness import Readiness
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.controllers.cluster.status.idle import is_busy
from trainingclusters.controllers.cluster.status.rollups import accelerators_of
from trainingclusters.model.facts import Detail, Node, is_model
from trainingclusters.model.observation import Snapshot

# Real clusters have a few dozen kinds of node at most. Leaving the rarest out can only make work wait.
MAX_ENTRIES = 256

_Alike = tuple[str | None, int | None, int | None, bool, bool]
"""The model, the accelerators of that model, how many are free, and whether a node is busy or reserved."""


def room_of(
    nodes: Sequence[Node], *, readiness: Readiness, snapshot: Snapshot, details: Details
) -> tuple[Room, ...]:
    pools, size_of = {pool.id: pool for pool in snapshot.pools}, accelerators_of(snapshot.pools)
    in_reservation, wanted = set(snapshot.reserved), readiness.accelerator_models
    alike: Counter[_Alike] = Counter()
    for node in nodes:
        pool, size, busy = pools.get(node.pool or ""), size_of(node), is_busy(node, snapshot, details)
        free = _free(node, size, busy)
        busy = bool(busy) or (free is not None and free != size)
        reserved = node.name in in_reservation or (busy and _health_shows_reservation(node, details))
        if pool and pool.accelerator_mix:
            # A count of free accelerators does not say of which model they are, unless all are free.
            for model, number in pool.accelerator_mix.items():
                if not wanted or is_model(model, wanted):
                    alike[model, number, free and (number if free == size else 0), busy, reserved] += 1
        elif size != 0:
            alike[pool.accelerator_model if pool else None, size, free, busy, reserved] += 1
    found = (
        Room(
            model=model,
            nodes=number,
            accelerators=size,
            free=free,
            busy=busy or None,
            reserved=reserved or None,
        )
        for (model, size, free, busy, reserved), number in alike.most_common(MAX_ENTRIES)
    )
    return tuple(sorted(found, key=Room.to_json))


def _free(node: Node, size: int | None, busy: bool | None) -> int | None:
    if size is not None and node.accelerators and node.accelerators.free is not None:
        return min(node.accelerators.free, size)
    return None if busy is None or size is None else 0 if busy else size


def _health_shows_reservation(node: Node, details: Details) -> bool:
    data = details.node_data(Detail.HEALTH, node.name, node.instance_id)
    return bool(data and data.slurm and data.slurm.reserved)


def shows_free_without_delay(nodes: Sequence[Node]) -> bool:
    """Whether the scheduler itself counts each node's free accelerators. Any other sign of a job may lag."""
    counted = [node.accelerators for node in nodes if node.accelerators]
    return bool(counted) and all(each.free is not None for each in counted)
