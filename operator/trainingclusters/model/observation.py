"""What the providers return, and the observations that the pollers build from it. None of it is stored.

A provider returns a `Listing` of a location, a `Snapshot` of each cluster, and `DetailData` for each detail.
A poller keeps the latest of these for each cluster in an `Observation`, from which the controllers compute a
status.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from trainingclusters.model.base import LineText, LongText, Model, Packed, ShortText, latest
from trainingclusters.model.facts import (
    Detail,
    Drain,
    Health,
    HistoryEntry,
    Maintenance,
    Network,
    Node,
    NodeState,
    Orchestrator,
    Partition,
    Placement,
    Pool,
    Remote,
    SharedStorage,
    State,
    Usage,
    Workload,
)
from trainingclusters.model.faults import Fault, Unavailable

M = TypeVar("M", bound=Model)
T = TypeVar("T")

POWER_STATES = (NodeState.PREPARING, NodeState.STOPPING, NodeState.STOPPED)
"""The states of a node that is powering up, is powering down, or is powered down."""


def _by_content(items: tuple[M, ...]) -> tuple[M, ...]:
    return tuple(sorted(items, key=Model.to_json))


def _by_name(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    # Counting a node twice could meet a minimum that the cluster does not.
    if len({node.name for node in nodes}) < len(nodes):
        raise ValueError("two nodes have the same name")
    return tuple(sorted(nodes, key=lambda node: node.name))


def _ordered(orchestrator: Orchestrator) -> Orchestrator:
    partitions = (each.replace(pools=tuple(sorted(each.pools))) for each in orchestrator.partitions)
    return orchestrator.replace(partitions=_by_content(tuple(partitions)))


def _by_key(items: dict[str, T]) -> dict[str, T]:
    return dict(sorted(items.items()))


Ordered = Annotated[tuple[M, ...], AfterValidator(_by_content)]
ByNode = Annotated[dict[str, T], AfterValidator(_by_key)]


class Snapshot(Model):
    """One remote cluster as it was read. It sorts its lists, so that a shuffled reply gives an equal one."""

    state: State
    remote: Remote
    provider_state: ShortText | None = None
    detail: LongText | None = None
    reconciling: bool | None = None
    pools: Ordered[Pool] = ()
    """The pools. Their node counts have only `desired` and `max`: the controller counts the nodes."""
    orchestrator: Annotated[Orchestrator, AfterValidator(_ordered)] | None = None
    network: Network | None = None
    storage: Ordered[SharedStorage] = ()
    nodes: Annotated[tuple[Node, ...], AfterValidator(_by_name)] | None = None
    """Every node except the dynamic ones that are idle and powered down, or None if nodes cannot be seen."""
    lists_no_nodes: bool = False
    """The reply had no node at all. The cluster may be empty, or the provider may have left them out."""
    unnamed_failures: bool = False
    """A compute node has failed, and is not in `nodes` because it has no name."""
    busy: ByNode[bool] = {}
    """For each node that Slurm has as usable in this read, whether it runs a job or is reserved for one. A
    node whose GPUs are shared or sliced is here too, as reserved."""
    reserved: tuple[ShortText, ...] = ()
    """The names of those of them that are reserved, in order."""
    departing: tuple[ShortText, ...] | None = None
    """The names of the nodes that are being taken away, or None if the provider does not say. They have not
    failed, but their pools may miss them."""
    preempted: tuple[ShortText, ...] = ()
    """The names of those of them that the cloud is taking back."""
    unjudged: tuple[ShortText, ...] = ()
    """The names of the nodes that are unready only because a right to see their accelerators is lacking."""
    desired_from_nodes: bool = False
    """Each pool's desired count was made by counting its nodes, so a node that goes is never missing."""
    powered_down: tuple[ShortText, ...] = ()
    """The names of the fault-free nodes that Slurm has powered down, or is powering down, to save power. They
    do not count as desired."""
    powered_down_samples: tuple[Node, ...] = ()
    """Enough of the powered-down nodes, which `nodes` leaves out, to tell whether a job could start one: each
    that has maintenance announced, and one of the rest for each pool and set of partitions."""
    has_maintenance: bool = False
    """The nodes come with their maintenance windows, so the `Instances` detail is not needed for them."""
    presumed_powered_down: tuple[ShortText, ...] = ()
    """The names of dynamic nodes that `nodes` leaves out because they have no VM, and for which Slurm gives
    no state. They are probably idle, but may have failed."""
    static_first: bool = False
    """Each node's name ends in its number, and a pool's static nodes have those below its desired count."""
    node_source: ShortText | None = None
    """The API that the nodes came from."""
    vms_only: bool = False
    """The nodes came from a list of VMs, which says nothing of health and lacks any node without a VM."""
    slurm_state_missing: LineText | None = None
    """Set if the cluster runs Slurm and this read lacks Slurm's state of its nodes, so that a drained node
    would look ready. The value is a sentence that tells the user how to get that state."""
    failed_update: LineText | None = None
    """Why the last update failed, on a cluster that still runs."""
    advice: LineText | None = None
    """A sentence for the Ready message, such as how to map a word that we do not know."""
    events: Ordered[HistoryEntry] = ()
    """The provider's own events, for `status.history`."""
    unavailable: Ordered[Unavailable] = ()

    @cached_property
    def partitions_down(self) -> Mapping[str, Partition]:
        partitions = self.orchestrator.partitions if self.orchestrator else ()
        return {each.id: each for each in partitions if not each.is_up}


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedCluster:
    """One cluster in a listing."""

    labels: dict[str, str] | None
    """The remote labels, or None if the item is too malformed to have them."""
    result: Packed[Snapshot] | Fault | None
    """The whole cluster; or why it could not be parsed; or None if `Reader.read` has to fetch it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """The clusters in one location."""

    entries: Mapping[str, ListedCluster]
    """The clusters by ID. Each ID matches `api.names.CLUSTER_ID`, or is the only one and is `UNNAMED`."""
    unnamed: int = 0
    """The number of items that had no usable ID."""
    fault: Fault | None = None
    """Why the listing may be incomplete. Its entries are good, but absence from it proves nothing."""


class SlurmState(Model):
    """What Slurm's words for one node mean."""

    state: NodeState = NodeState.RUNNING
    unhealthy: bool = False
    busy: bool = False
    reserved: bool = False
    """A reservation holds the node, which makes it `busy` too."""
    unrecognised: bool = False
    """The node is unusable only because its state word is missing, or is one that we do not know."""
    detail: LineText | None = None
    drain: Drain | None = None
    """Set if the node is drained or draining, and none of its other words is a fault."""

    @property
    def usable(self) -> bool:
        return self.state == NodeState.RUNNING and not self.unhealthy

    def applied_to(self, node: Node) -> Node:
        """The node with the worse of its own state and Slurm's. This never improves a node."""
        if (drain := self._drain_of(node)) != node.drain:
            # A fault that ends a drain says more than the drain's reason.
            node = node.replace(drain=drain, detail=node.detail if drain else self.detail)
        state = self.state if node.state == NodeState.RUNNING else node.state
        if self.usable or node.health == Health.UNHEALTHY:
            return node.replace(state=state, detail=node.detail or self.detail)
        if self.unhealthy:
            return node.replace(state=state, health=Health.UNHEALTHY, detail=self.detail)
        if node.state != NodeState.RUNNING:
            return node.replace(detail=node.detail or self.detail)
        return node.replace(state=state, health=Health.UNKNOWN, detail=self.detail)

    def _drain_of(self, node: Node) -> Drain | None:
        """The drain that this state or the node has, unless either of them shows a fault."""
        if self.drain is None:
            return None if self.unhealthy else node.drain
        powered_down = node.state == NodeState.STOPPED and self.state in POWER_STATES
        if node.shows_fault and not (powered_down and node.health != Health.UNHEALTHY):
            return None
        return node.drain or self.drain


class NodeData(Model):
    """What one detail adds to one node."""

    instance_id: ShortText | None = None
    """The VM that this data describes. It is ignored once the node has another."""
    internal_ip: ShortText | None = None
    external_ip: ShortText | None = None
    topology: Placement | None = None
    maintenance: Maintenance | None = None
    suspicion: LineText | None = None
    """Why the node is suspect, such as a predicted failure."""
    failure: LineText | None = None
    """Why an accelerator of the node is known to have failed."""
    slurm: SlurmState | None = None
    pool: ShortText | None = None
    """The node's pool. It is set only for a node that Slurm has and that a list of VMs lacked."""
    usage: Usage | None = None


class DetailData(Model):
    """What one detail adds to one cluster."""

    nodes: ByNode[NodeData] = {}
    """The data by node name. `Instances` has an entry for exactly the nodes whose VM it saw. `Health` has one
    for each node that has data, and an empty one for each that was running and has none."""
    history: Ordered[HistoryEntry] = ()
    workloads: Ordered[Workload] | None = None
    unavailable: Ordered[Unavailable] = ()
    """Parts of this detail that the provider does not offer, each named `Detail/Part`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailObservation:
    """The data of a detail's last successful read, and the fault if the latest attempt failed."""

    data: Packed[DetailData] | None = None
    time: datetime | None = None
    """When the last successful read began."""
    fault: Fault | None = None
    attempted: datetime | None = None
    """When the latest attempt began."""
    arrived: datetime | None = None
    """When the reply or the fault of the latest attempt arrived."""


@dataclass(frozen=True, slots=True)
class Absent:
    """The cluster is missing from a complete listing, and a read of that one cluster has not found it."""

    since: datetime | None = None
    """When the unbroken run of not-found answers began. None if the poller has seen nothing else."""
    last_seen: datetime | None = None
    """When the poller last saw the cluster, if it ever did."""
    oldest_peer_seen: datetime | None = None
    """The earliest time at which any cluster that is still listed was known to exist. `absence_is_proven`
    uses it to tell a deleted cluster from credentials for another account."""


@dataclass(frozen=True, slots=True)
class Excluded:
    """The cluster is listed, but lacks labels that the source's `matchLabels` requires."""


@dataclass(frozen=True, slots=True)
class RecentFailures:
    """The recent Failure incidents: of each host in a namespace, and of each node name in one cluster."""

    by_host: Mapping[str, int]
    by_name: Mapping[str, int]

    def of(self, name: str, placement: Placement | None) -> int | None:
        """The failures of a node's physical host or, if the host is not known, of its name."""
        return self.by_host.get(placement.host) if placement and placement.host else self.by_name.get(name)


ReadResult = Packed[Snapshot] | Absent | Excluded


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """All that is known of one remote cluster. It is empty until a read has been attempted."""

    result: ReadResult | None = None
    """The result of the last successful read."""
    time: datetime | None = None
    """When that read began."""
    fault: Fault | None = None
    """Why the latest attempt failed, if it did."""
    attempted: datetime | None = None
    """When the latest attempt began."""
    first_seen: datetime | None = None
    """When the poller first had a snapshot of the cluster, which is when it asked for the details."""
    unchanged_since: datetime | None = None
    """When this result first arrived, if every attempt since has returned the same."""
    watched_since: datetime | None = None
    """When the present run of successful reads began. A long gap between two reads starts a new run."""
    details: Mapping[Detail, DetailObservation] = field(default_factory=dict)
    """The details whose read has been attempted."""
    recent_failures: RecentFailures | None = None
    """The counts of recent failures, or None until the stored incidents have been loaded."""

    @property
    def record_time(self) -> datetime | None:
        """The time that incidents and availability give to the last successful read.

        If that read brought news, it is the time of its reply, as the change may have come while it ran.
        """
        return latest(self.time, self.unchanged_since)
