"""The document of `node`."""

from collections.abc import Sequence

from trainingclusters.cli.documents.incidents import ListedIncident
from trainingclusters.cli.documents.node import NodeReport
from trainingclusters.cli.documents.nodes import ListedNode
from trainingclusters.cli.reports.nodes import NODE_DETAILS
from trainingclusters.cli.reports.overview import ssh
from trainingclusters.cli.reports.remotes import Remote
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import Health, Placement
from trainingclusters.wording import join_truncated, sentences


def node_report(remote: Remote, name: str) -> NodeReport:
    cluster, inventory = remote.cluster, remote.inventory()
    if (node := next((each for each in inventory.nodes if each.name == name), None)) is None:
        raise Fatal(
            sentences(
                f"{cluster.meta.name} lists no node {name}.",
                f"It has {join_truncated([each.name for each in inventory.nodes]) or 'none'}.",
                *(each.message for each in inventory.caveats),
                f"For its outages, run: kubectl trainingclusters incidents --node {name}"
                if remote.incidents
                else None,
            )
        )
    records = sorted(remote.incidents or (), key=lambda each: each.spec.start_time, reverse=True)
    incidents = tuple(ListedIncident(**vars(spec), namespace=ns, name=record) for ns, record, spec in records)
    own = (
        each for each in incidents if (each.cluster_id, each.node_name) == (cluster.identity.cluster_id, name)
    )
    down_since = None if node.ready else next((each.start_time for each in own if each.is_open), None)
    neighbourhood, neighbours = _neighbours(node, inventory.nodes)
    return NodeReport(
        cluster=cluster.subject(),
        time=cluster.now,
        warnings=cluster.caveats(*NODE_DETAILS, "Usage") + inventory.caveats,
        node=node,
        since=down_since or node.last_transition_time,
        ssh=ssh(node, cluster.status),
        incidents=None if remote.incidents is None else incidents,
        neighbourhood=neighbourhood,
        bad_neighbours=tuple(each for each in neighbours if not each.ready or each.health == Health.SUSPECT),
        history=tuple(each for each in cluster.status.history if each.node == name),
    )


def _neighbours(node: ListedNode, nodes: Sequence[ListedNode]) -> tuple[str, list[ListedNode]]:
    """The nearest first."""
    here, others = node.topology or Placement(), [each for each in nodes if each is not node]
    for level in ("slice", "block", "subblock"):
        if value := getattr(here, level):
            near = [each for each in others if getattr(each.topology, level, None) == value]
            near.sort(
                key=lambda each: [
                    getattr(each.topology, at) != getattr(here, at) for at in ("subblock", "host")
                ]
            )
            return f"{level} {value}", near
    return f"pool {node.pool}" if node.pool else "the cluster", [
        each for each in others if each.pool == node.pool
    ]
