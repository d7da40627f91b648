"""What one source's latest read of a cluster shows: which nodes are down, and which outages are over.

A node that it can say nothing of is in neither list.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.incident import IncidentSpec, IncidentType, Outcome
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.status.enrichment import (
    Details,
    details_due,
    empty_list_trusted_at,
    enrich,
    join,
)
from trainingclusters.controllers.cluster.status.unready import FROM_HEALTH, signals_of
from trainingclusters.controllers.incident.decide.capacity import Pools, only_slurm_says
from trainingclusters.model.base import Packed, pack, to_second
from trainingclusters.model.facts import (
    Detail,
    Health,
    Node,
    NodeState,
    Placement,
    Role,
    Signal,
    State,
    is_recreated,
)
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import Observation, Snapshot
from trainingclusters.model.providers import is_under_way

Baseline = Packed[ClusterStatus] | Observation
"""The nodes as a source last saw them. A read in which all was well stands for itself, which is cheaper."""

_UNSETTLED = (State.CREATING, State.STOPPING)


@dataclass(slots=True, kw_only=True)
class NodeDiff:
    baseline: Baseline | None
    """For the next look."""
    sees_nodes: bool = True
    down: dict[str, IncidentSpec] = field(default_factory=dict)
    """Each as the record that this read would open."""
    over: dict[str, tuple[datetime, Outcome]] = field(default_factory=dict)
    late_vms: dict[str, str] = field(default_factory=dict)
    """The VMs of ready nodes that have a record, where only a detail tells them, and so a little later."""
    back: set[str] = field(default_factory=set)
    """The ready nodes whose last record is `Untracked`, which no later outage can now continue."""
    again: bool = False
    """It may show more after a while, even if nothing changes."""


def look(
    cluster: Identity,
    source: SourceSpec,
    observation: Observation,
    *,
    baseline: Baseline | None,
    records: Mapping[str, IncidentSpec],
    health_is_read: bool,
    now: datetime,
) -> NodeDiff:
    """`records` has the last one of each node, where it still matters. `health_is_read` by any source."""
    read, result = observation.time or now, observation.result
    removed = {name: (read, Outcome.REMOVED) for name, each in records.items() if each.is_open}
    if not isinstance(result, Packed):
        return NodeDiff(baseline=None, over=removed)
    snapshot = result.unpack()
    if not records and Detail.HEALTH not in source.polled_details and _all_is_well(snapshot):
        return NodeDiff(baseline=observation)
    known = _unpacked(baseline, source, now)
    if is_recreated(known.remote, snapshot.remote):
        return NodeDiff(baseline=None, over=removed, again=True)

    details = Details.unpack(source.polled_details, observation)
    before = {node.name: node for node in known.nodes_status or () if node.computes}
    remembered = before | {
        name: _as_node(name, records[name]) for name in removed if name not in before or before[name].ready
    }
    unconfirmed = empty_list_trusted_at(snapshot, observation, source) is not None
    snapshot = _under_known_names(snapshot, remembered)
    memory = ClusterStatus().replace(nodes_status=tuple(remembered.values()))
    nodes = _own_states(snapshot, details, memory, now, empty_list_unconfirmed=unconfirmed)
    if nodes is None:
        return NodeDiff(baseline=baseline, sees_nodes=snapshot.state in _UNSETTLED, again=unconfirmed)
    if details.pending(Detail.HEALTH) or now < (details_due(source, observation) or now):
        return NodeDiff(baseline=baseline, again=True)

    sight = NodeDiff(baseline=None)
    _Comparison(
        cluster=cluster,
        snapshot=snapshot,
        details=details,
        pools=Pools(snapshot),
        nodes={node.name: node for node in nodes if node.computes},
        before=before,
        records=records,
        health_is_elsewhere=health_is_read and Detail.HEALTH not in source.polled_details,
        read=read,
        first_read=min(read, observation.unchanged_since or read),
        now=now,
        sight=sight,
    ).run(same_listing=known.node_source == snapshot.node_source)
    # A node whose state has been tolerated so far still counts as having been ready.
    tolerated = {name for name, node in before.items() if node.ready} - {*sight.down, *removed}
    kept = tuple(before[node.name] if node.name in tolerated and not node.ready else node for node in nodes)
    status = ClusterStatus(remote=snapshot.remote, node_source=snapshot.node_source)
    sight.baseline = pack(status.replace(nodes_status=kept))
    return sight


def _all_is_well(snapshot: Snapshot) -> bool:
    nodes = snapshot.nodes or ()
    if not nodes or snapshot.vms_only or snapshot.lists_no_nodes or not all(each.ready for each in nodes):
        return False
    pools = [node.pool for node in nodes]
    return all(pools.count(pool.id) >= (pool.node_counts.desired or 0) for pool in snapshot.pools)


def _unpacked(baseline: Baseline | None, source: SourceSpec, now: datetime) -> ClusterStatus:
    if isinstance(baseline, Packed):
        return baseline.unpack()
    if baseline is None or not isinstance(baseline.result, Packed):
        return ClusterStatus()
    snapshot, details = baseline.result.unpack(), Details.unpack(source.polled_details, baseline)
    known = ClusterStatus(remote=snapshot.remote, node_source=snapshot.node_source)
    return known.replace(nodes_status=_own_states(snapshot, details, known, now))


def _own_states(
    snapshot: Snapshot,
    details: Details,
    known: ClusterStatus,
    now: datetime,
    *,
    empty_list_unconfirmed: bool = False,
) -> list[Node] | None:
    """A partition that is down is no outage of its nodes, and neither hides nor prolongs one."""
    return join(
        snapshot,
        details=details,
        known=known,
        now=now,
        empty_list_unconfirmed=empty_list_unconfirmed,
        by_partition=False,
    )


def _only_health_clears(signals: set[str]) -> bool:
    return Signal.ACCELERATOR in signals or (Signal.HEALTH in signals and Signal.SLURM not in signals)


def _as_node(name: str, record: IncidentSpec) -> Node:
    return Node(
        name=name,
        role=Role.COMPUTE,
        pool=record.pool,
        health=Health.UNHEALTHY if record.type == IncidentType.FAILURE else Health.UNKNOWN,
        instance_id=record.instance_id,
        unready_signals=record.signals or (),
    )


def _under_known_names(snapshot: Snapshot, known: Mapping[str, Node]) -> Snapshot:
    """A list of VMs names each node after its VM, which must not give it a second record."""
    if not (snapshot.vms_only and snapshot.nodes):
        return snapshot
    listed = {node.name for node in snapshot.nodes}
    names = {
        node.instance_id: name for name, node in known.items() if node.instance_id and name not in listed
    }
    nodes = (node.replace(name=names.get(node.instance_id or "", node.name)) for node in snapshot.nodes)
    return snapshot.replace(nodes=tuple(nodes))


@dataclass(frozen=True, kw_only=True)
class _Comparison:
    """Fills `sight` in, from the nodes of this read and of the one before."""

    cluster: Identity
    snapshot: Snapshot
    details: Details
    pools: Pools
    nodes: Mapping[str, Node]
    before: Mapping[str, Node]
    records: Mapping[str, IncidentSpec]
    health_is_elsewhere: bool
    read: datetime
    first_read: datetime
    now: datetime
    sight: NodeDiff

    def run(self, *, same_listing: bool) -> None:
        listed = {node.name: node for node in self.snapshot.nodes or ()}
        gaps = self.details.listing_gaps(self.snapshot)
        without_vm = {node.name for node in gaps.down_without_vm()}
        opened = {name: record for name, record in self.records.items() if record.is_open}
        leaving = []
        for name, node in self.nodes.items():
            if node.ready:
                if record := self.records.get(name):
                    self._ready(node, record, vm_is_late=listed[name].instance_id is None)
            elif self._is_reported(listed[name]) if name in listed else name in without_vm:
                if name in opened or (self._opens(node) and not self.pools.is_passing(node)):
                    self._down(node)
                elif self._opens(node):
                    leaving.append(node)
        if same_listing and self.snapshot.state not in _UNSETTLED:
            unlisted = (
                self.before.keys() - self.nodes.keys() - {*opened, *self.snapshot.presumed_powered_down}
            )
            leaving += [self.before[name] for name in unlisted if self.before[name].ready]
        recorded = [
            _as_node(name, record)
            for name, record in sorted(opened.items(), key=lambda item: item[1].start_time)
            if name not in self.nodes or self.pools.is_passing(self.nodes[name])
        ]
        missed = self.pools.missed(
            recorded=recorded,
            leaving=leaving,
            nodes=self.nodes.values(),
            before=self.before.values(),
            down={*opened, *self.sight.down},
        )
        for node in leaving:
            if node.name in missed:
                self._down(node)
        successors = (node for name, node in self.nodes.items() if node.ready and not self._was_ready(name))
        renewed = {node.pool for node in successors if self.before and node.name not in self.records}
        for node in recorded:
            if node.name in self.nodes or gaps.may_hide(node):
                continue
            if node.name in missed:
                self.sight.down[node.name] = opened[node.name]
            else:
                self._over(opened[node.name], self.read, self._fate(node, renewed))

    def _is_reported(self, listed: Node) -> bool:
        """Whether this read itself has the node as down, and not just the memory of an earlier one."""
        node = enrich(listed, before=None, snapshot=self.snapshot, details=self.details, now=self.now)
        return bool(signals_of(node) - (FROM_HEALTH if self.details.failing(Detail.HEALTH) else set()))

    def _was_ready(self, name: str) -> bool:
        return name in self.before and self.before[name].ready

    def _opens(self, node: Node) -> bool:
        if self.snapshot.state in _UNSETTLED:
            return False
        if self._continues(node) or (node.health == Health.UNHEALTHY and node.state != NodeState.PREPARING):
            return True
        # Slurm's state lags, so it may have a node as powering up that has just been seen to run.
        starting = (
            node.state == NodeState.PREPARING and node.health != Health.UNHEALTHY and only_slurm_says(node)
        )
        return self._was_ready(node.name) and not starting

    def _continues(self, node: Node) -> bool:
        last = self.records.get(node.name)
        if last is None or last.outcome != Outcome.UNTRACKED or last.is_open or self._was_ready(node.name):
            return False
        if last.instance_id and node.instance_id:
            return last.instance_id == node.instance_id
        return node.health == Health.UNHEALTHY

    def _health_read(self, signals: set[str]) -> datetime | None:
        """When `Health` was read, if that is all that has the node as down."""
        health = self.details.observations.get(Detail.HEALTH)
        return health.time if health and signals and signals <= FROM_HEALTH else None

    def _down(self, node: Node) -> None:
        last, signals = self.records.get(node.name), signals_of(node)
        start = self._health_read(signals) or self.first_read
        if last and last.end and last.end <= self.now:
            if (self._health_read(signals) or self.read) < last.end:
                self.sight.again = True  # Another source has since seen that outage end.
                return
            start = max(start, last.end)
        if last and last.is_open and self.health_is_elsewhere:
            signals |= FROM_HEALTH & {*(last.signals or ())}
        # By now the node may have a new VM on another host, or none.
        was = self.before[node.name] if self._was_ready(node.name) else node
        vm = was if was.instance_id or was.topology else node
        place = vm.topology or (node.topology if node.instance_id == vm.instance_id else None) or Placement()
        pool = self.pools.of(node)
        spec = IncidentSpec(
            **self.cluster._replace(node_name=node.name)._asdict(),
            type=self._type(node, was),
            state="Open",
            pool=node.pool,
            zone=pool.zone,
            instance_id=vm.instance_id,
            machine_type=pool.machine_type,
            reservation=pool.reservation,
            block=place.block,
            subblock=place.subblock,
            host=place.host,
            accelerators=(was.accelerators.total if was.accelerators else None) or pool.accelerator_count,
            accelerator_model=pool.accelerator_model,
            start_time=start,
            detail=node.detail if node.name in self.nodes else None,
            signals=tuple(sorted(signals)) or None,
        )
        if last and self._continues(node):
            spec = spec.replace(continued=True, type=last.type, cause=last.cause)
        self.sight.down[node.name] = spec

    def _type(self, node: Node, was: Node) -> IncidentType:
        if window := node.maintenance or was.maintenance:
            due = window.window_start and window.window_start <= self.read <= (window.window_end or self.read)
            if due or is_under_way(window):
                return IncidentType.MAINTENANCE
        if self.snapshot.state == State.UPDATING and node.state != NodeState.ERROR:
            return IncidentType.MAINTENANCE
        if node.name not in self.nodes:
            return IncidentType.MISSING
        # A VM that is being repaired is Updating too.
        repaired = node.health == Health.UNHEALTHY or Signal.VM in signals_of(node)
        planned = node.state == NodeState.UPDATING and not repaired
        if (record := self.records.get(node.name)) and record.is_open and node.health != Health.UNHEALTHY:
            planned = True  # Stopping and starting are steps of any outage, and do not make it a failure.
        return IncidentType.MAINTENANCE if planned else IncidentType.FAILURE

    def _ready(self, node: Node, record: IncidentSpec, *, vm_is_late: bool) -> None:
        signals = {*(record.signals or ())}
        if not record.is_open:
            if record.outcome == Outcome.UNTRACKED:
                self.sight.back.add(node.name)
            if vm_is_late and node.instance_id:
                self.sight.late_vms[node.name] = node.instance_id
        elif record.instance_id and node.instance_id and record.instance_id != node.instance_id:
            if Signal.HEALTH not in signals or not self._awaits_health(node):
                self._over(record, self.read, Outcome.REPLACED)
        elif Detail.HEALTH in self.details.wanted or not _only_health_clears(signals):
            self._over(record, self._health_read(signals) or self.read, Outcome.RECOVERED)
        elif not self.health_is_elsewhere:
            self._over(record, self.read, Outcome.UNTRACKED)

    def _awaits_health(self, node: Node) -> bool:
        """Whether Slurm's state is yet to be read for a new VM. A drain may outlast the old one."""
        details = self.details
        if not (self.snapshot.slurm_state_missing and Detail.HEALTH in details.wanted):
            return False
        of_any_vm = details.about(Detail.HEALTH, node.name, None)
        return details.failing(Detail.HEALTH) or of_any_vm != details.about(
            Detail.HEALTH, node.name, node.instance_id
        )

    def _fate(self, gone: Node, renewed: Collection[str | None]) -> Outcome:
        if self.pools.is_asleep(gone) or (self.pools.is_dynamic(gone) and self.snapshot.static_first):
            return Outcome.RECOVERED  # Such a node is left out only while it is sound and idle.
        return Outcome.REPLACED if gone.pool in renewed else Outcome.REMOVED

    def _over(self, record: IncidentSpec, read: datetime, outcome: Outcome) -> None:
        if to_second(read) < record.start_time <= self.now:
            self.sight.again = True  # This read is older than the one that showed the outage.
        else:
            self.sight.over[record.node_name or ""] = read, outcome
