"""Parsing that Vertex and Cluster Director share."""

import re
from collections.abc import Iterable

from trainingclusters.api.names import CLUSTER_ID
from trainingclusters.model.facts import Health, Network, Node, Orchestrator, Partition, Placement, Remote
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json

ADD_HEALTH = "Add Health to the source's spec.details."


def cluster_id(item: object) -> str | None:
    """Returns the last segment of an item's name, or None if that is not a valid cluster ID.

    The rest of the name is ignored, because it may spell the project as its ID or as its number.
    """
    name = item.get("name") if isinstance(item, dict) else None
    if isinstance(name, str) and re.fullmatch(CLUSTER_ID, last := name.rpartition("/")[2]):
        return last
    return None


def check_id(cluster: Json, wanted: str) -> None:
    """Raises if the reply to a get is about another cluster."""
    if cluster_id(cluster) != wanted:
        raise fields.Malformed("name")


def labels(cluster: Json) -> dict[str, str]:
    return fields.mapping(cluster, "labels", str)


def remote(cluster: Json) -> Remote:
    return Remote(
        name=fields.text(cluster, "name") or "",
        uid=fields.text(cluster, "uid"),
        display_name=fields.text(cluster, "displayName"),
        description=fields.text(cluster, "description"),
        labels=labels(cluster) or None,
        create_time=fields.time(cluster, "createTime"),
        update_time=fields.time(cluster, "updateTime"),
    )


def network(spec: Json) -> Network | None:
    if not spec:
        return None
    return Network(network=fields.text(spec, "network"), subnetwork=fields.text(spec, "subnetwork"))


def placement(**parts: str | None) -> Placement | None:
    return Placement(**parts) if any(parts.values()) else None


def distinct(nodes: Iterable[Node]) -> tuple[Node, ...]:
    """Keeps the less healthy of two nodes with one name. A replacement takes the name of the old node."""
    found: dict[str, Node] = {}
    for node in nodes:
        if (other := found.setdefault(node.name, node)) is not node:
            found[node.name] = min(node, other, key=_worst_first)
    return tuple(found.values())


def _worst_first(node: Node) -> tuple[bool, bool, bytes]:
    return node.ready, node.health != Health.UNHEALTHY, node.to_json()


def slurm(spec: Json, *, pools_key: str, default_key: str) -> Orchestrator:
    partitions = tuple(
        Partition(id=fields.name(each, "id"), pools=tuple(fields.array(each, pools_key, str)))
        for each in fields.children(spec, "partitions")
    )
    return Orchestrator(
        type="Slurm",
        partitions=partitions,
        default_partition=fields.text(spec, default_key) or (partitions[0].id if partitions else None),
    )
