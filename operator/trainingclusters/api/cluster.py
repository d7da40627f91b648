"""`TrainingCluster`: one remote cluster, discovered or declared."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from trainingclusters.api.conditions import CommonStatus
from trainingclusters.api.names import UNNAMED, ClusterId, LocalRef
from trainingclusters.api.readiness import Readiness
from trainingclusters.model.base import Count, LineText, LongText, Model, ShortText, Time, immutable, matches
from trainingclusters.model.facts import (
    Figures,
    HistoryEntry,
    Network,
    Node,
    NodeCounts,
    Orchestrator,
    Pool,
    Remote,
    SharedStorage,
    State,
    Usage,
    Workload,
)
from trainingclusters.model.providers import PROVIDERS

_LOCATIONS = dict.fromkeys(each.locations for each in PROVIDERS.values() if each.locations)
_ANY_LOCATION = matches(
    "|".join(each.pattern for each in _LOCATIONS),
    "locations are " + ". Or: ".join(each.message for each in _LOCATIONS),
)
_RULES: list[Any] = [
    *immutable("sourceRef", "location", "clusterId"),
    {
        "rule": "has(self.location) == has(self.clusterId)",
        "message": "give both location and clusterId, or neither if the source has an endpoint",
    },
]


class ClusterRef(Model):
    source_ref: LocalRef
    """The TrainingClusterSource to read through. Immutable."""
    location: Annotated[str, Field(max_length=63), _ANY_LOCATION] | None = None
    """One of the source's locations. A source with an endpoint has none. Immutable."""
    cluster_id: ClusterId | None = None
    """The cluster's ID at the provider, in quotes if it is a number. It goes with location. Immutable."""

    @property
    def polled_as(self) -> tuple[str, str]:
        """The location and cluster ID that the pollers use for it. Behind an endpoint both are `UNNAMED`."""
        return (self.location, self.cluster_id or UNNAMED) if self.location else (UNNAMED, UNNAMED)


class ClusterSpec(ClusterRef):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": _RULES})

    readiness: Readiness | None = None
    """What Ready means to this consumer. All that is given must hold."""


class AcceleratorCounts(Model):
    desired: Count | None = None
    """GPUs or TPU chips on the desired nodes. Absent when their number or machine type is not known."""
    total: Count
    """GPUs or TPU chips on the compute nodes that exist."""
    ready: Count
    """GPUs or TPU chips on ready nodes."""
    allocated: Count | None = None
    """GPUs or TPU chips claimed by workloads, where reported."""
    free: Count | None = None
    """GPUs or TPU chips that a new job could have now, where reported."""


class UsageRange(Model):
    min: Figures
    """The lowest value of each figure among the nodes."""
    max: Figures
    """The highest value of each figure among the nodes."""


class TopologyGroup(Model):
    block: ShortText | None = None
    """The block."""
    subblock: ShortText | None = None
    """The sub-block."""
    slice: ShortText | None = None
    """The TPU slice."""
    node_counts: NodeCounts
    """The compute nodes in this group."""
    maintenance_nodes: Count | None = None
    """Nodes with maintenance ahead or under way. Absent when maintenance cannot be seen."""
    usage: UsageRange | None = None
    """How evenly the nodes in this group are used."""


class MaintenanceWindow(Model):
    window_start: Time | None = None
    """When the window opens."""
    window_end: Time | None = None
    """When the window closes."""
    type: ShortText | None = None
    """The provider's own word for the kind of maintenance."""
    status: ShortText | None = None
    """The provider's own word for whether it is ahead or under way."""
    nodes: Count
    """The nodes affected, login nodes included."""
    accelerators: Count | None = None
    """The accelerators on them. Absent when a machine type is not known."""


class PoolUsage(Usage):
    id: ShortText
    """The pool."""


class ClusterUsage(Usage):
    pools: tuple[PoolUsage, ...] = ()
    """The same averages for each pool."""


class Room(Model):
    """Nodes that are alike in their accelerators, and in how many of those are free."""

    model: ShortText | None = None
    """The short name of the accelerators, such as H100. Absent when that is not known."""
    nodes: Count
    """How many such nodes there are."""
    accelerators: Count | None = None
    """The accelerators of this model in each. Absent when that is not known."""
    free: Count | None = None
    """How many of them a new job could have now. Absent when that cannot be seen."""
    busy: bool | None = None
    """True if the nodes run a job, so that no other job can have them whole."""
    reserved: bool | None = None
    """True if no ordinary job can have them: a Slurm reservation holds the nodes, or their GPUs are shared or
    sliced."""


class Claim(Model):
    """Accelerators that were promised to a group of released pods, and may still show as free."""

    group: ShortText
    """A hash that stands for the group."""
    pod_uid: ShortText = Field(alias="podUID")
    """The UID of the pod that is released first."""
    accelerators: Count
    """How many were promised."""
    model: ShortText | None = None
    """Their short name. Absent when that is not known."""
    time: Time
    """When the claim was made."""
    until: Time
    """The claim counts against every read that begins before this time."""
    ends_with_pods: bool | None = None
    """True if the provider shows free accelerators without delay. The claim then ends two minutes after the
    group's pods, if that is sooner."""


class Summary(Model):
    nodes: ShortText | None = None
    """Ready nodes, of the larger of desired and total."""
    accelerators: ShortText | None = None
    """Ready accelerators, of the larger of desired and total."""
    machine_types: LineText | None = None
    """The machine types of the compute pools."""
    consumption: LineText | None = None
    """How the compute pools are paid for."""


class ClusterStatus(CommonStatus):
    state: ShortText = State.UNKNOWN
    """Creating, Running, Updating, Stopping, Error, NotFound or Unknown, as of lastSyncTime."""
    provider_state: ShortText | None = None
    """The provider's own word for the state."""
    detail: LongText | None = None
    """The provider's explanation of the state."""
    reconciling: bool | None = None
    """Whether a remote change is in flight. Absent when unknown."""
    ready: bool | None = None
    """True exactly when the Ready condition is, for tools that cannot select a condition by type."""
    provider: ShortText | None = None
    """The source's provider."""
    project: ShortText | None = None
    """The source's project."""
    endpoint: ShortText | None = None
    """The source's endpoint."""
    source_uid: ShortText | None = Field(default=None, alias="sourceUID")
    """The UID of the source that this status was read through. If the source is deleted and created again,
    the status is discarded."""
    remote: Remote | None = None
    """The identity of the remote cluster."""
    pools: tuple[Pool, ...] = ()
    """The login and compute pools."""
    orchestrator: Orchestrator | None = None
    """What schedules work on the cluster."""
    network: Network | None = None
    """The cluster's network."""
    storage: tuple[SharedStorage, ...] = ()
    """The cluster's shared storage."""
    node_counts: NodeCounts | None = None
    """Compute nodes only, always exact. Idle, powered-down dynamic nodes count towards max alone."""
    accelerator_counts: AcceleratorCounts | None = None
    """GPUs or TPU chips. Absent when nodes cannot be seen or a machine type is not known."""
    room: tuple[Room, ...] | None = None
    """The ready nodes that spec.readiness counts, by their free accelerators. A change in those alone is
    written once per detailsInterval at most."""
    claims: tuple[Claim, ...] | None = None
    """The recent releases of held pods to this object. Those of other objects that mirror the same remote
    cluster count too."""
    nodes_status: tuple[Node, ...] | None = None
    """Up to 1,000 nodes, by name. Where there are more, it keeps the login nodes, then the unhealthy,
    the otherwise unready, the suspect and those due for maintenance."""
    nodes_omitted: Count | None = None
    """Nodes left out of nodesStatus. Set nodeObjects on the source to reach every node."""
    node_source: ShortText | None = None
    """The API that the nodes came from."""
    topology: tuple[TopologyGroup, ...] | None = None
    """Exact counts, with one entry for each combination of block, sub-block and slice."""
    maintenance: tuple[MaintenanceWindow, ...] | None = None
    """Exact counts for each maintenance window. Absent when maintenance cannot be seen."""
    usage: ClusterUsage | None = None
    """Averages over the compute nodes that have data."""
    workloads: tuple[Workload, ...] | None = None
    """What runs on the cluster. Absent when that cannot be seen."""
    history: tuple[HistoryEntry, ...] = ()
    """Up to 50 changes, newest first, with room kept for changes of configuration."""
    minimums_met_since: Time | None = None
    """Since when the cluster has been seen to be ready without a break. stableFor counts from here."""
    not_found_since: Time | None = None
    """Since when every read has confirmed that the cluster is gone. pruneAfter counts from here."""
    first_seen_time: Time | None = None
    """When this object first saw the cluster."""
    last_seen_time: Time | None = None
    """While the cluster is gone: when a read last saw it."""
    summary: Summary | None = None
    """Strings for the columns of kubectl get."""
