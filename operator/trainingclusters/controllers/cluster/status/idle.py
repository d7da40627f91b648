"""Counts the ready nodes that run no job."""

from collections.abc import Sequence

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.model.facts import Detail, Node, NodeCounts
from trainingclusters.model.observation import Snapshot


def with_idle(
    facts: ClusterStatus,
    compute: Sequence[Node],
    *,
    snapshot: Snapshot,
    details: Details,
    known: ClusterStatus,
) -> ClusterStatus:
    """Adds the idle counts, for the cluster and for each pool whose ready nodes all have a known load."""
    busy = {node.name: is_busy(node, snapshot, details) for node in compute}

    def counted(counts: NodeCounts, nodes: Sequence[Node], stored: NodeCounts | None) -> NodeCounts:
        ready = [busy[node.name] for node in nodes if node.ready]
        if None not in ready and any(busy[node.name] is not None for node in nodes):
            return counts.replace(idle=ready.count(False))
        if details.pending(Detail.HEALTH) and stored and stored.idle is not None:
            # Keep the stored count until Health is read, so that a restart writes nothing.
            return counts.replace(idle=min(stored.idle, len(ready)))
        return counts

    members: dict[str | None, list[Node]] = {}
    for node in compute:
        members.setdefault(node.pool, []).append(node)
    stored = {pool.id: pool.node_counts for pool in known.pools}
    return facts.replace(
        node_counts=facts.node_counts and counted(facts.node_counts, compute, known.node_counts),
        pools=tuple(
            pool.replace(node_counts=counted(pool.node_counts, members.get(pool.id, ()), stored.get(pool.id)))
            for pool in facts.pools
        ),
    )


def is_busy(node: Node, snapshot: Snapshot, details: Details) -> bool | None:
    """Whether a node runs a job or is reserved for one, or None if that cannot be seen."""
    if node.name in snapshot.busy:
        return snapshot.busy[node.name]
    if node.accelerators and node.accelerators.allocated is not None:
        return node.accelerators.allocated > 0
    health_data = details.node_data(Detail.HEALTH, node.name, node.instance_id)
    return (
        health_data.slurm.busy
        if health_data and health_data.slurm and not details.failing(Detail.HEALTH)
        else None
    )
