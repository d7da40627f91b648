"""Of `node`."""

from trainingclusters.cli.documents.base import ClusterDocument
from trainingclusters.cli.documents.incidents import ListedIncident
from trainingclusters.cli.documents.nodes import ListedNode
from trainingclusters.model.base import Time
from trainingclusters.model.facts import HistoryEntry


class NodeReport(ClusterDocument):
    kind: str = "Node"
    node: ListedNode
    since: Time | None
    """When its open incident began, or else when it last changed."""
    ssh: tuple[str, ...] | None
    incidents: tuple[ListedIncident, ...] | None
    """Those of the node and of its host, the newest first. Absent where the records were not read."""
    neighbourhood: str
    """What its neighbours have in common with it: a slice, a block, or else a pool."""
    bad_neighbours: tuple[ListedNode, ...]
    history: tuple[HistoryEntry, ...]
