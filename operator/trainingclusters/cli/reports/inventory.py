"""Every node that can be had of a cluster: its status lists up to 1,000, and TrainingNodes give the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.nodes import ListedNode
from trainingclusters.cli.reports.stored import StoredCluster
from trainingclusters.cli.sorting import natural
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import Node, Orchestrator


@dataclass(frozen=True, kw_only=True)
class NodeInventory:
    cluster: StoredCluster
    nodes: tuple[ListedNode, ...]
    omitted: int
    caveats: tuple[Caveat, ...]


def assemble(
    cluster: StoredCluster, objects: Iterable[Node] = (), *, refusal: str | None = None
) -> NodeInventory:
    """Where both have a node the status wins: objects are written later, and have no expiry of their own."""
    status = cluster.status
    if status.nodes_status is None:
        raise Fatal(f"The nodes of {cluster.meta.name} cannot be seen. {why_unseen(cluster)}")

    from_objects = {node.name: node for node in objects}
    nodes = from_objects | {node.name: node for node in status.nodes_status}
    total = len(status.nodes_status) + (status.nodes_omitted or 0)
    omitted = max(0, total - len(nodes))
    caveats = []
    if omitted:
        fix = refusal or _how_to_get_the_rest(cluster, some=bool(from_objects))
        message = f"{omitted:,} of the {total:,} nodes are left out; the status keeps the worst. {fix}"
        caveats.append(Caveat(reason="NodesOmitted", message=message))
    elif len(nodes) > total:
        message = f"The cluster has {total:,} nodes, so {len(nodes) - total:,} of these have probably gone."
        caveats.append(Caveat(reason="NodeObjectsBehind", message=message))

    facts = {pool.id: {"zone": pool.zone, "machine_type": pool.machine_type} for pool in status.pools}
    orchestrator = status.orchestrator or Orchestrator(type="")
    listed = (
        ListedNode.model_validate(
            vars(node) | facts.get(node.pool or "", {}) | {"partitions": orchestrator.partitions_of(node)}
        )
        for node in sorted(nodes.values(), key=lambda node: (node.computes, natural(node.name)))
    )
    return NodeInventory(cluster=cluster, nodes=tuple(listed), omitted=omitted, caveats=tuple(caveats))


def why_unseen(cluster: StoredCluster) -> str:
    reasons = [each.message for each in cluster.status.unavailable if each.detail == "Nodes"]
    return " ".join([*reasons, *(each.message for each in cluster.stale_reasons())]) or cluster.says("Ready")


def _how_to_get_the_rest(cluster: StoredCluster, *, some: bool) -> str:
    source = f"tcs/{cluster.spec.source_ref.name} -n {cluster.meta.namespace}"
    if some:
        return f"Their TrainingNodes are not all written yet. If this lasts, run: kubectl describe {source}"
    patch = '{"spec":{"nodeObjects":true}}'
    return f"To get them all, run: kubectl patch {source} --type merge -p '{patch}'"
