"""The kinds: their names, their models, and how kubectl shows them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.incident import IncidentSpec
from trainingclusters.api.node import NodeSpec, NodeStatus
from trainingclusters.api.source import SourceSpec, SourceStatus
from trainingclusters.model.base import API_VERSION, Model

SpecT = TypeVar("SpecT", bound=Model)
StatusT = TypeVar("StatusT", bound=Model)

EVERYWHERE = ""
"""Stands in place of a namespace, for all namespaces."""


@dataclass(frozen=True)
class Column:
    """One of a CRD's additionalPrinterColumns."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Resource:
    """Any kind of namespaced object, ours or not."""

    name: str
    api_version: str = API_VERSION

    @property
    def plural(self) -> str:
        name = self.name.lower()
        return f"{name[:-1]}ies" if name.endswith("y") else f"{name}s"

    def path(self, namespace: str, name: str | None = None) -> str:
        """The URL path of one object, of a namespace's objects, or of all of them."""
        scope = f"namespaces/{namespace}/" if namespace else ""
        root = "apis" if "/" in self.api_version else "api"
        return f"/{root}/{self.api_version}/{scope}{self.plural}" + (f"/{name}" if name else "")


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind(Resource, Generic[SpecT, StatusT]):
    """One of our own kinds, with all that its CRD is generated from."""

    short_name: str
    description: str
    spec: type[SpecT]
    status: type[StatusT]
    """The model of the status, or the base class `Model` for a kind that has no status."""
    columns: tuple[Column, ...]
    selectable: tuple[str, ...]
    """The fields that `--field-selector` can use."""
    max_name_length: int | None = None


POD = Resource(name="Pod", api_version="v1")

_READY = '.status.conditions[?(@.type=="Ready")]'
_AGE = Column("Age", ".metadata.creationTimestamp", "date")

SOURCE = Kind(
    name="TrainingClusterSource",
    short_name="tcs",
    description="Where to look for remote training clusters, and with which credentials.",
    spec=SourceSpec,
    status=SourceStatus,
    columns=(
        Column("Provider", ".spec.provider"),
        Column("Project", ".spec.project"),
        Column("Ready", f"{_READY}.status"),
        Column("Reason", f"{_READY}.reason"),
        Column("Clusters", ".status.clusterCounts.total", "integer"),
        _AGE,
        Column("Locations", ".spec.locations", wide=True),
        Column("Message", f"{_READY}.message", wide=True),
        Column("Endpoint", ".spec.endpoint", wide=True),
    ),
    selectable=(".spec.provider",),
    max_name_length=63,  # It becomes a label value.
)

CLUSTER = Kind(
    name="TrainingCluster",
    short_name="tc",
    description="A read-only mirror of one remote training cluster. Deleting it never touches the remote.",
    spec=ClusterSpec,
    status=ClusterStatus,
    columns=(
        Column("Provider", ".status.provider"),
        Column("Location", ".spec.location"),
        Column("State", ".status.state"),
        Column("Ready", f"{_READY}.status"),
        Column("Nodes", ".status.summary.nodes"),
        Column("Accelerators", ".status.summary.accelerators"),
        _AGE,
        Column("ID", ".spec.clusterId", wide=True),
        Column("Display Name", ".status.remote.displayName", wide=True),
        Column("Machine Types", ".status.summary.machineTypes", wide=True),
        Column("Consumption", ".status.summary.consumption", wide=True),
        Column("Created", ".status.remote.createTime", wide=True),
        Column("Message", f"{_READY}.message", wide=True),
        # New columns go last, so that no field of a script moves, with or without -o wide.
        Column("Synced", '.status.conditions[?(@.type=="Synced")].status'),
        Column("Last-Read", ".status.lastSyncTime", "date"),
    ),
    selectable=(".status.state", ".spec.sourceRef.name", ".spec.location"),
)

NODE = Kind(
    name="TrainingNode",
    short_name="tn",
    description="A read-only mirror of one remote node, kept by a source with nodeObjects set."
    " It is as fresh as that source.",
    spec=NodeSpec,
    status=NodeStatus,
    columns=(
        Column("Cluster", ".spec.clusterId"),
        Column("Pool", ".status.pool"),
        Column("State", ".status.state"),
        Column("Health", ".status.health"),
        Column("Block", ".status.topology.block"),
        Column("Maintenance", ".status.maintenance.windowStart"),
        _AGE,
        Column("Subblock", ".status.topology.subblock", wide=True),
        Column("Slice", ".status.topology.slice", wide=True),
        Column("Zone", ".status.zone", wide=True),
        Column("Machine Type", ".status.machineType", wide=True),
        Column("Internal IP", ".status.internalIP", wide=True),
        Column("Detail", ".status.detail", wide=True),
    ),
    selectable=(
        ".status.health",
        ".status.state",
        ".spec.sourceRef.name",
        ".spec.location",
        ".spec.clusterId",
    ),
)

INCIDENT = Kind(
    name="TrainingIncident",
    short_name="ti",
    description="The record of one outage of one remote node, or of a time in which nodes could not be seen."
    " It outlives sources and clusters.",
    spec=IncidentSpec,
    status=Model,
    columns=(
        Column("Type", ".spec.type"),
        Column("State", ".spec.state"),
        Column("Cluster", ".spec.clusterId"),
        Column("Node", ".spec.nodeName"),
        Column("Cause", ".spec.cause"),
        Column("Outcome", ".spec.outcome"),
        Column("Started", ".spec.startTime", "date"),
        Column("Ended", ".spec.endTime", "date", wide=True),
        Column("Location", ".spec.location", wide=True),
        Column("Host", ".spec.host", wide=True),
        Column("Accelerators", ".spec.accelerators", "integer", wide=True),
        Column("Detail", ".spec.detail", wide=True),
    ),
    selectable=(".spec.state", ".spec.type", ".spec.clusterId", ".spec.nodeName", ".spec.host"),
)

AVAILABILITY = Kind(
    name="TrainingAvailability",
    short_name="ta",
    description="The accelerators that one remote cluster desired and delivered, over one stretch of time in"
    " which it was watched. It outlives sources and clusters.",
    spec=AvailabilitySpec,
    status=Model,
    columns=(
        Column("Cluster", ".spec.clusterId"),
        Column("Location", ".spec.location"),
        Column("Source", ".spec.source"),
        Column("Open", ".spec.open", "boolean"),
        Column("Start", ".spec.startTime"),
        Column("Observed-Until", ".spec.observedUntil"),
        Column("Provider", ".spec.provider", wide=True),
        Column("Project", ".spec.project", wide=True),
    ),
    selectable=(".spec.open", ".spec.clusterId", ".spec.source"),
)

KINDS = (SOURCE, CLUSTER, NODE)
"""The kinds whose CRDs the operator cannot run without. Those of the lasting records are optional."""
ALL_KINDS = (*KINDS, INCIDENT, AVAILABILITY)
