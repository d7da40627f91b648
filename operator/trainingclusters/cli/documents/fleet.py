"""Of `fleet` and `pick`."""

from trainingclusters.cli.documents.base import ClusterDocument, FleetDocument, Subject
from trainingclusters.model.base import Model, Time
from trainingclusters.model.facts import NodeCounts


class Accelerators(Model):
    """GPUs or TPU chips. What cannot be seen is absent."""

    desired: int | None = None
    total: int | None = None
    ready: int | None = None
    idle: int | None = None
    """Those on ready nodes that run no job."""


class Mirror(Model):
    namespace: str
    name: str
    ready: bool
    current: bool


class FleetCluster(Subject):
    """One remote cluster. The figures are those of the object that is named."""

    objects: tuple[Mirror, ...]
    state: str
    models: tuple[str, ...]
    nodes: NodeCounts
    accelerators: Accelerators
    use_percent: int | None
    bad_nodes: int | None
    """Unhealthy or Suspect. Absent for none, where the health of some is unknown."""
    bad_node_names: tuple[str, ...]
    maintenance_nodes: int | None
    next_maintenance: Time | None


class ModelTotal(Accelerators):
    """The sums are of the `clusters` alone: those whose data is current, and whose nodes can be seen."""

    model: str | None
    """Absent for accelerators of an unknown model."""
    clusters: int
    uncounted_clusters: int
    idle_unknown_clusters: int
    """Those of the `clusters` that add nothing to `idle`, because it cannot be seen."""


class Fleet(FleetDocument):
    kind: str = "Fleet"
    items: tuple[FleetCluster, ...]
    totals: tuple[ModelTotal, ...]


class Pick(ClusterDocument):
    kind: str = "Pick"
    models: tuple[str, ...]
    accelerators: Accelerators
    """Of those models."""
