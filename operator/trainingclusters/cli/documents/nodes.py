"""Of `nodes` and `topology`."""

from trainingclusters.cli.documents.base import ClusterDocument, FleetDocument, Origin, Subject
from trainingclusters.model.base import Model
from trainingclusters.model.facts import Node


class ListedNode(Node):
    zone: str | None = None
    machine_type: str | None = None
    partitions: tuple[str, ...] = ()


class NodeList(ClusterDocument):
    kind: str = "NodeList"
    omitted: int
    """Nodes that exist and could not be listed, whether or not they match the filters."""
    items: tuple[ListedNode, ...]


class FleetNode(Origin, ListedNode): ...


class FleetNodeList(FleetDocument):
    kind: str = "NodeList"
    clusters: tuple[Subject, ...]
    omitted: int
    items: tuple[FleetNode, ...]


class Group(Model):
    """The compute nodes of one sub-block or slice or, where they have no place, of one pool."""

    block: str | None = None
    subblock: str | None = None
    slice: str | None = None
    pool: str | None = None
    total: int
    ready: int | None = None
    unhealthy: int | None = None
    suspect: int | None = None
    maintenance: int | None = None
    omitted: int
    missing: int = 0
    """Desired nodes that do not exist, and so are not in `total`. They have a pool and no other place."""
    nodes: tuple[ListedNode, ...]


class Topology(ClusterDocument):
    kind: str = "Topology"
    by: str
    maintenance_seen: bool
    omitted: int
    groups: tuple[Group, ...]
