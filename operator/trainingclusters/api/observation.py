"""What providers hand to `reconcile`. None of this is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from trainingclusters.api.base import Line, Model, Packed, Paragraph, Word
from trainingclusters.api.conditions import Fault, Unavailable
from trainingclusters.api.facts import (
    HistoryEntry,
    Maintenance,
    Network,
    Node,
    Orchestrator,
    Placement,
    Pool,
    Remote,
    State,
    Store,
    Usage,
    Workload,
)
from trainingclusters.api.source import Detail

M = TypeVar("M", bound=Model)


def _by_content(items: tuple[M, ...]) -> tuple[M, ...]:
    return tuple(sorted(items, key=Model.to_json))


def _by_name(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    # Counting a node twice could meet a minimum that the cluster does not.
    if len({node.name for node in nodes}) < len(nodes):
        raise ValueError("two nodes have the same name")
    return tuple(sorted(nodes, key=lambda node: node.name))


def _ordered(orchestrator: Orchestrator) -> Orchestrator:
    partitions = (each.but(pools=tuple(sorted(each.pools))) for each in orchestrator.partitions)
    return orchestrator.but(partitions=_by_content(tuple(partitions)))


Ordered = Annotated[tuple[M, ...], AfterValidator(_by_content)]


class Snapshot(Model):
    """One remote cluster. It orders its own lists, so that a shuffled reply gives an equal snapshot."""

    state: State
    remote: Remote
    provider_state: Word | None = None
    detail: Paragraph | None = None
    reconciling: bool | None = None
    pools: Ordered[Pool] = ()
    """With `desired` and `max` in their counts; `reconcile` counts the nodes."""
    orchestrator: Annotated[Orchestrator, AfterValidator(_ordered)] | None = None
    network: Network | None = None
    storage: Ordered[Store] = ()
    nodes: Annotated[tuple[Node, ...], AfterValidator(_by_name)] | None = None
    """Those that exist, so no powered-down dynamic ones. None when nodes cannot be seen."""
    node_source: Word | None = None
    health_unseen: bool = False
    """The nodes came from an API that knows nothing of health, so one last seen Unhealthy stays so."""
    failed_update: Line | None = None
    """Why the last update failed, on a cluster that still runs."""
    advice: Line | None = None
    """A sentence for the Ready message, such as how to map a word that we do not know."""
    events: Ordered[HistoryEntry] = ()
    unavailable: Ordered[Unavailable] = ()


class NodeFindings(Model):
    instance_id: Word | None = None
    """The VM that these findings describe. They are ignored once the node has another."""
    internal_ip: Word | None = None
    external_ip: Word | None = None
    topology: Placement | None = None
    maintenance: Maintenance | None = None
    suspicion: Line | None = None
    usage: Usage | None = None


class Findings(Model):
    """What one detail adds to one cluster."""

    nodes: Annotated[dict[str, NodeFindings], AfterValidator(lambda nodes: dict(sorted(nodes.items())))] = {}
    """By node name. `Instances` has an entry for exactly the nodes whose VM it saw."""
    history: Ordered[HistoryEntry] = ()
    workloads: Ordered[Workload] | None = None
    unavailable: Ordered[Unavailable] = ()
    """Parts of this detail that the provider does not offer, each named `Detail/Part`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailReading:
    """The last success of one detail, and the fault if the latest attempt failed."""

    findings: Packed[Findings] | None = None
    time: datetime | None = None
    fault: Fault | None = None


@dataclass(frozen=True, slots=True)
class Absent:
    """Missing from a complete listing, and confirmed by a direct get."""

    since: datetime | None = None
    """When this run of confirmations began, if the poller saw anything else before it."""
    last_seen: datetime | None = None
    """When the poller last saw the cluster, if it ever did."""
    witness: datetime | None = None
    """The earliest time at which an object first saw a cluster that is still listed."""


@dataclass(frozen=True, slots=True)
class Excluded:
    """Listed, without the labels that the source requires."""


Sighting = Packed[Snapshot] | Absent | Excluded


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """All that is known of one remote cluster. The empty reading means that there is no news yet."""

    sighting: Sighting | None = None
    """The result of the last successful read."""
    time: datetime | None = None
    """When that read began."""
    fault: Fault | None = None
    """Set when the latest attempt failed."""
    attempted: datetime | None = None
    """When the latest attempt began."""
    first_seen: datetime | None = None
    """When the poller first had the whole cluster, and so asked for its details."""
    details: Mapping[Detail, DetailReading] = field(default_factory=dict)
    """Those that have been attempted."""
