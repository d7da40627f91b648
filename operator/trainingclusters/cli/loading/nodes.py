"""All the known nodes of a cluster. Its status lists up to 1,000, and TrainingNodes give the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.sorting import natural_key
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import Node, Orchestrator

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import ClusterObject, RemoteCluster


NODE_DETAILS = ("Nodes", "Instances", "Health")
"""The parts of a read that a node's state and health come from."""


class ListedNode(Node):
    """A node, with what its pool and the scheduler say about it."""

    zone: str | None = None
    machine_type: str | None = None
    partitions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NodeInventory:
    cluster: ClusterObject
    nodes: tuple[ListedNode, ...]
    omitted: int
    """How many nodes exist but are not in `nodes`."""
    warnings: tuple[DocumentWarning, ...]


def node_inventory(remote: RemoteCluster) -> NodeInventory:
    """Merges the nodes of the status with the extra nodes. It raises `Fatal` if the nodes are unknown.

    Where both have a node the status wins, because TrainingNodes are written later and do not expire.
    """
    cluster, status = remote.cluster, remote.cluster.status
    if status.nodes_status is None:
        raise Fatal(f"The nodes of {cluster.meta.name} cannot be seen. {why_nodes_are_unknown(cluster)}")

    from_objects = {node.name: node for node in remote.extra_nodes}
    nodes = from_objects | {node.name: node for node in status.nodes_status}
    total = len(status.nodes_status) + (status.nodes_omitted or 0)
    omitted = max(0, total - len(nodes))
    warnings = []
    if omitted:
        fix = remote.extra_nodes_error or _advice_for_omitted(cluster, has_node_objects=bool(from_objects))
        message = f"{omitted:,} of the {total:,} nodes are left out; the status keeps the worst. {fix}"
        warnings.append(DocumentWarning(reason="NodesOmitted", message=message))
    elif len(nodes) > total:
        message = f"The cluster has {total:,} nodes, so {len(nodes) - total:,} of these have probably gone."
        warnings.append(DocumentWarning(reason="NodeObjectsBehind", message=message))

    pool_fields = {pool.id: {"zone": pool.zone, "machine_type": pool.machine_type} for pool in status.pools}
    orchestrator = status.orchestrator or Orchestrator(type="")
    listed = (
        ListedNode.model_validate(
            vars(node)
            | pool_fields.get(node.pool or "", {})
            | {"partitions": orchestrator.partitions_of(node)}
        )
        for node in sorted(nodes.values(), key=lambda node: (node.computes, natural_key(node.name)))
    )
    return NodeInventory(cluster=cluster, nodes=tuple(listed), omitted=omitted, warnings=tuple(warnings))


def why_nodes_are_unknown(cluster: ClusterObject) -> str:
    reasons = [each.message for each in cluster.status.unavailable if each.detail == "Nodes"]
    return " ".join(
        [*reasons, *(each.message for each in cluster.outdated_warnings())]
    ) or cluster.describe_condition("Ready")


def _advice_for_omitted(cluster: ClusterObject, *, has_node_objects: bool) -> str:
    source = f"tcs/{cluster.spec.source_ref.name} -n {cluster.meta.namespace}"
    if has_node_objects:
        return f"Their TrainingNodes are not all written yet. If this lasts, run: kubectl describe {source}"
    patch = '{"spec":{"nodeObjects":true}}'
    return f"To get them all, run: kubectl patch {source} --type merge -p '{patch}'"
