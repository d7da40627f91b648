"""What providers hand to `reconcile`. None of this is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from trainingclusters.model.base import LineText, LongText, Model, Packed, ShortText
from trainingclusters.model.facts import (
    Detail,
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
    """One remote cluster. It orders its own lists, so that a shuffled reply gives an equal snapshot."""

    state: State
    remote: Remote
    provider_state: ShortText | None = None
    detail: LongText | None = None
    reconciling: bool | None = None
    pools: Ordered[Pool] = ()
    """With `desired` and `max` in their counts; `reconcile` counts the nodes."""
    orchestrator: Annotated[Orchestrator, AfterValidator(_ordered)] | None = None
    network: Network | None = None
    storage: Ordered[SharedStorage] = ()
    nodes: Annotated[tuple[Node, ...], AfterValidator(_by_name)] | None = None
    """Every node but the idle, powered-down dynamic ones. None when nodes cannot be seen."""
    lists_no_nodes: bool = False
    """The reply had no node at all. The cluster may be empty, or the provider may have left them out."""
    unnamed_failures: bool = False
    """A compute node has failed, and is not in `nodes` because it has no name."""
    busy: ByNode[bool] = {}
    """The nodes that this read has as usable in Slurm, and whether each runs a job or is kept for one."""
    desired_from_nodes: bool = False
    """Each pool's desired count was made by counting its nodes, so a node that goes is never missing."""
    powered_down: tuple[ShortText, ...] = ()
    """Sound nodes that Slurm has powered down, or is powering down. They are not desired."""
    powered_down_samples: tuple[Node, ...] = ()
    """Of the powered-down nodes, which `nodes` leaves out: each that has maintenance announced, and one of
    the rest for each pool and set of partitions."""
    has_maintenance: bool = False
    """The nodes come with their maintenance, so that it takes no detail."""
    presumed_powered_down: tuple[ShortText, ...] = ()
    """Dynamic nodes that are left out for having no VM, though Slurm does not say that they are idle."""
    static_first: bool = False
    """Each node's name ends in its number, and a pool's static nodes have those below its desired count."""
    node_source: ShortText | None = None
    vms_only: bool = False
    """The nodes came from an API that knows only VMs: nothing of health, nor of a node without a VM."""
    slurm_state_missing: LineText | None = None
    """Set where the cluster runs Slurm and this read lacks its state: a sentence on how to read it."""
    failed_update: LineText | None = None
    """Why the last update failed, on a cluster that still runs."""
    advice: LineText | None = None
    """A sentence for the Ready message, such as how to map a word that we do not know."""
    events: Ordered[HistoryEntry] = ()
    unavailable: Ordered[Unavailable] = ()

    @cached_property
    def partitions_down(self) -> Mapping[str, Partition]:
        partitions = self.orchestrator.partitions if self.orchestrator else ()
        return {each.id: each for each in partitions if not each.is_up}


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedCluster:
    """One cluster in a listing."""

    labels: dict[str, str] | None
    """None when the cluster is so malformed that its labels cannot be told."""
    result: Packed[Snapshot] | Fault | None
    """The whole cluster, or why it could not be parsed, or None when it takes a call to `Reader.read`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    entries: Mapping[str, ListedCluster]
    """By cluster ID. Each one matches `api.names.CLUSTER_ID`, or is the only one and `UNNAMED`."""
    unnamed: int = 0
    """Items that had no usable ID."""
    fault: Fault | None = None
    """Why the listing may be incomplete. The entries are good, but absence from it proves nothing."""


class SlurmState(Model):
    """What Slurm's words for one node mean."""

    state: NodeState = NodeState.RUNNING
    unhealthy: bool = False
    busy: bool = False
    unrecognised: bool = False
    """The node is unusable only because its state word is missing, or is one that we do not know."""
    detail: LineText | None = None

    @property
    def usable(self) -> bool:
        return self.state == NodeState.RUNNING and not self.unhealthy

    def applied_to(self, node: Node) -> Node:
        """The node with the worse of its own state and Slurm's. This never improves a node."""
        state = self.state if node.state == NodeState.RUNNING else node.state
        if self.usable or node.health == Health.UNHEALTHY:
            return node.replace(state=state, detail=node.detail or self.detail)
        if self.unhealthy:
            return node.replace(state=state, health=Health.UNHEALTHY, detail=self.detail)
        if node.state != NodeState.RUNNING:
            return node.replace(detail=node.detail or self.detail)
        return node.replace(state=state, health=Health.UNKNOWN, detail=self.detail)


class NodeData(Model):
    instance_id: ShortText | None = None
    """The VM that this data describes. It is ignored once the node has another."""
    internal_ip: ShortText | None = None
    external_ip: ShortText | None = None
    topology: Placement | None = None
    maintenance: Maintenance | None = None
    suspicion: LineText | None = None
    failure: LineText | None = None
    """Why an accelerator of the node is known to have failed."""
    slurm: SlurmState | None = None
    pool: ShortText | None = None
    """Set for a node that Slurm has, and that a list of VMs lacked."""
    usage: Usage | None = None


class DetailData(Model):
    """What one detail adds to one cluster."""

    nodes: ByNode[NodeData] = {}
    """`Instances` has an entry for exactly the nodes whose VM it saw. `Health` has one for each node that
    has data, and an empty one for each that was running and has none."""
    history: Ordered[HistoryEntry] = ()
    workloads: Ordered[Workload] | None = None
    unavailable: Ordered[Unavailable] = ()
    """Parts of this detail that the provider does not offer, each named `Detail/Part`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailObservation:
    """The last success of one detail, and the fault if the latest attempt failed."""

    data: Packed[DetailData] | None = None
    time: datetime | None = None
    fault: Fault | None = None
    attempted: datetime | None = None


@dataclass(frozen=True, slots=True)
class Absent:
    """Missing from a complete listing, and confirmed by a direct get."""

    since: datetime | None = None
    """When the unbroken run of not-found answers began. None if the poller has seen nothing else."""
    last_seen: datetime | None = None
    """When the poller last saw the cluster, if it ever did."""
    oldest_peer_seen: datetime | None = None
    """The earliest time at which an object first saw a cluster that is still listed."""


@dataclass(frozen=True, slots=True)
class Excluded:
    """Listed, without the labels that the source requires."""


@dataclass(frozen=True, slots=True)
class RecentFailures:
    """How often the hosts of a namespace have failed of late, and the nodes of one cluster."""

    by_host: Mapping[str, int]
    by_name: Mapping[str, int]

    def of(self, name: str, place: Placement | None) -> int | None:
        return self.by_host.get(place.host) if place and place.host else self.by_name.get(name)


ReadResult = Packed[Snapshot] | Absent | Excluded


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """All that is known of one remote cluster. It is empty until a read has been attempted."""

    result: ReadResult | None = None
    """The result of the last successful read."""
    time: datetime | None = None
    """When that read began."""
    fault: Fault | None = None
    """Set when the latest attempt failed."""
    attempted: datetime | None = None
    """When the latest attempt began."""
    first_seen: datetime | None = None
    """When the poller first had the whole cluster, and so asked for its details."""
    unchanged_since: datetime | None = None
    """When this very result first arrived, if every attempt has given it since."""
    watched_since: datetime | None = None
    """When the run of successful reads began that no long gap has broken since."""
    details: Mapping[Detail, DetailObservation] = field(default_factory=dict)
    """Those that have been attempted."""
    recent_failures: RecentFailures | None = None
    """None until the incidents have been loaded."""
