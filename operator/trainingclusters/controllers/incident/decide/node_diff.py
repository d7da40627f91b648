"""Compares one source's latest read of a cluster with its last one, and with the nodes' incidents.

The result says which nodes are down and which outages have ended. A node about which the read proves nothing
is in neither group, so its incident stays as it is. `outages` combines the diffs of all sources.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from trainingclusters.api.availability import Counts
from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.incident import DRAINED, IncidentSpec, IncidentType, Outcome
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.availability.decide.counts import (
    count_accelerators,
    drains_are_unseen,
    recoveries_are_unseen,
)
from trainingclusters.controllers.cluster.status.enrichment import (
    Details,
    details_due,
    empty_list_trusted_at,
    enrich,
    join_nodes,
)
from trainingclusters.controllers.cluster.status.unready import FROM_HEALTH, signals_of
from trainingclusters.controllers.incident.decide.capacity import Pools, only_slurm_reports
from trainingclusters.controllers.incident.decide.continuation import Continuation, continuing, untracked
from trainingclusters.model.base import Packed, pack, to_second
from trainingclusters.model.facts import (
    Detail,
    Drain,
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
from trainingclusters.model.vm_events import Cause

Baseline = Packed[ClusterStatus] | Observation
"""The nodes as a source last saw them, in the form of a status. If all were ready, the observation itself is
kept instead, which saves building and packing a status."""

_CREATING_OR_STOPPING = (State.CREATING, State.STOPPING)


@dataclass(slots=True, kw_only=True)
class NodeDiff:
    baseline: Baseline | None
    """The baseline to pass to the next `diff_nodes` for this source and cluster."""
    sees_nodes: bool = True
    """False if the read lacked the nodes, so that its time counts as a gap."""
    counts: tuple[Counts, ...] | None = None
    """The accelerators that this read shows to be desired and delivered, or None if it cannot tell."""
    unready_by_health: bool = False
    """Whether some node is unready only on the word of the `Health` detail, present or remembered."""
    down: dict[str, IncidentSpec] = field(default_factory=dict)
    """By node name, the incident that this read would open for each node that is down."""
    faulty: set[str] = field(default_factory=set)
    """The nodes in `down` that show a fault, so that their outages are not mere drains."""
    ended: dict[str, tuple[datetime, Outcome]] = field(default_factory=dict)
    """By node name, the end time and outcome of each open incident that this read shows to be over."""
    ready_vms: dict[str, str] = field(default_factory=dict)
    """The VM ID of each ready node with a closed incident, where only a detail gives that ID. A detail is
    read later than the nodes, so it can turn the outcome from Recovered to Replaced."""
    ready_again: set[str] = field(default_factory=set)
    """The nodes whose last incident closed as `Untracked`, and that are ready or are no longer missed. A
    later outage cannot continue it."""
    retry: bool = False
    """Whether to diff again shortly, because the result may differ even if the observation does not."""


def diff_nodes(
    cluster: Identity,
    source: SourceSpec,
    observation: Observation,
    *,
    baseline: Baseline | None,
    records: Mapping[str, IncidentSpec],
    health_is_read: bool,
    after_a_gap: bool,
    now: datetime,
) -> NodeDiff:
    """Finds the outages that one source's latest read shows to have begun, to last or to have ended.

    `records` has the latest incident of each node, if it is open or can still be revised or continued.
    `health_is_read` says whether any source of this cluster reads the `Health` detail.

    An outage starts and ends with the reply that shows it. But `after_a_gap`, when the time before this read
    was not observed, it ends where that gap does: at the start of the poll.
    """
    read, result = min(observation.record_time or now, now), observation.result
    gap_end = observation.time if after_a_gap else None
    removed = {name: (gap_end or read, Outcome.REMOVED) for name, each in records.items() if each.is_open}
    if not isinstance(result, Packed):
        return NodeDiff(baseline=None, ended=removed, ready_again={*untracked(records)})
    snapshot = result.unpack()
    if not records and Detail.HEALTH not in source.polled_details and _all_desired_are_ready(snapshot):
        return NodeDiff(baseline=observation, counts=count_accelerators(snapshot, snapshot.nodes))
    known = _baseline_status(baseline, source, now)
    if is_recreated(known.remote, snapshot.remote):
        return NodeDiff(baseline=None, ended=removed, ready_again={*untracked(records)}, retry=True)

    details = Details.unpack(source.polled_details, observation)
    before = {node.name: node for node in known.nodes_status or () if node.computes}
    remembered = before | {
        name: _as_node(name, records[name]) for name in removed if name not in before or before[name].ready
    }
    unconfirmed = empty_list_trusted_at(snapshot, observation, source) is not None
    snapshot = _under_known_names(snapshot, remembered)
    stored = ClusterStatus().replace(nodes_status=tuple(remembered.values()))
    nodes = _nodes_ignoring_partitions(snapshot, details, stored, now, empty_list_unconfirmed=unconfirmed)
    if nodes is None:
        return NodeDiff(
            baseline=baseline,
            sees_nodes=snapshot.state in _CREATING_OR_STOPPING,
            counts=count_accelerators(snapshot, None),
            retry=unconfirmed,
        )
    if details.pending(Detail.HEALTH) or now < (details_due(source, observation) or now):
        return NodeDiff(baseline=baseline, retry=True)

    unseen = drains_are_unseen(snapshot, nodes, details) or recoveries_are_unseen(snapshot, nodes)
    diff = NodeDiff(
        baseline=None,
        counts=count_accelerators(snapshot, None if unseen else nodes),
        unready_by_health=any(not node.ready and signals_of(node) <= FROM_HEALTH for node in nodes),
    )
    _Comparison(
        cluster=cluster,
        snapshot=snapshot,
        details=details,
        pools=Pools(snapshot),
        nodes={node.name: node for node in nodes if node.computes},
        before=before,
        records=records,
        continuation=Continuation(records, snapshot, None if baseline is None else known),
        other_source_reads_health=health_is_read and Detail.HEALTH not in source.polled_details,
        read=read,
        unchanged_since=min(read, observation.unchanged_since or read),
        gap_end=gap_end,
        now=now,
        diff=diff,
    ).run(same_node_source=known.node_source == snapshot.node_source)
    # An unready node that got no incident, such as one that is powering up, stays ready in the baseline. It
    # thus still gets an incident if it then fails.
    tolerated = {name for name, node in before.items() if node.ready} - {*diff.down, *removed}
    kept = tuple(before[node.name] if node.name in tolerated and not node.ready else node for node in nodes)
    status = ClusterStatus(remote=snapshot.remote, node_source=snapshot.node_source)
    diff.baseline = pack(status.replace(nodes_status=kept))
    return diff


def _all_desired_are_ready(snapshot: Snapshot) -> bool:
    nodes = snapshot.nodes or ()
    if not nodes or snapshot.vms_only or snapshot.lists_no_nodes or not all(each.ready for each in nodes):
        return False
    pools = [node.pool for node in nodes]
    return all(pools.count(pool.id) >= (pool.node_counts.desired or 0) for pool in snapshot.pools)


def _baseline_status(baseline: Baseline | None, source: SourceSpec, now: datetime) -> ClusterStatus:
    if isinstance(baseline, Packed):
        return baseline.unpack()
    if baseline is None or not isinstance(baseline.result, Packed):
        return ClusterStatus()
    snapshot, details = baseline.result.unpack(), Details.unpack(source.polled_details, baseline)
    known = ClusterStatus(remote=snapshot.remote, node_source=snapshot.node_source)
    return known.replace(nodes_status=_nodes_ignoring_partitions(snapshot, details, known, now))


def _nodes_ignoring_partitions(
    snapshot: Snapshot,
    details: Details,
    known: ClusterStatus,
    now: datetime,
    *,
    empty_list_unconfirmed: bool = False,
) -> list[Node] | None:
    """The nodes with their details. A partition that is down neither opens, hides nor prolongs an outage."""
    return join_nodes(
        snapshot,
        details=details,
        known=known,
        now=now,
        empty_list_unconfirmed=empty_list_unconfirmed,
        by_partition=False,
    )


def _only_health_clears(signals: set[str]) -> bool:
    """Whether only the `Health` detail can show that a node with these signals has recovered."""
    return Signal.ACCELERATOR in signals or (Signal.HEALTH in signals and Signal.SLURM not in signals)


def _as_node(name: str, record: IncidentSpec) -> Node:
    """The unready node that an incident describes, for when the baseline lacks it."""
    return Node(
        name=name,
        role=Role.COMPUTE,
        pool=record.pool,
        health=Health.UNHEALTHY if record.type == IncidentType.FAILURE else Health.UNKNOWN,
        instance_id=record.instance_id,
        unready_signals=record.signals or (),
        drain=Drain(reason=record.detail, actor=record.actor) if record.cause == DRAINED else None,
    )


def _under_known_names(snapshot: Snapshot, known: Mapping[str, Node]) -> Snapshot:
    """Gives the nodes from a list of VMs their known names, so that none gets a second incident."""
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
    """Fills in `diff`, from the nodes of this read and those of the baseline (`before`)."""

    cluster: Identity
    snapshot: Snapshot
    details: Details
    pools: Pools
    nodes: Mapping[str, Node]
    before: Mapping[str, Node]
    records: Mapping[str, IncidentSpec]
    continuation: Continuation
    other_source_reads_health: bool
    read: datetime
    unchanged_since: datetime
    gap_end: datetime | None
    now: datetime
    diff: NodeDiff

    def run(self, *, same_node_source: bool) -> None:
        listed = {node.name: node for node in self.snapshot.nodes or ()}
        unlisted_nodes = self.details.unlisted_nodes(self.snapshot)
        without_vm = {node.name for node in unlisted_nodes.down_without_vm()}
        opened = {name: record for name, record in self.records.items() if record.is_open}
        leaving = []  # Nodes that are scaling or gone. They are down only if their pool still desires them.
        for name, node in self.nodes.items():
            if node.ready:
                if record := self.records.get(name):
                    self._handle_ready(node, record, vm_from_detail=listed[name].instance_id is None)
            elif name in self.snapshot.unjudged:
                continue
            elif last := self.continuation.of(node, self.before.get(name)):
                self._mark_down(node, continues=last)
            elif self._is_reported(listed[name]) if name in listed else name in without_vm:
                if name in opened or (self._opens_incident(node) and not self.pools.is_scaling(node)):
                    self._mark_down(node)
                elif self._opens_incident(node):
                    leaving.append(node)
        unseen = {name: each for name, each in self.continuation.unseen.items() if name not in self.nodes}
        if same_node_source and self.snapshot.state not in _CREATING_OR_STOPPING:
            unlisted = (
                self.before.keys()
                - self.nodes.keys()
                - {*opened, *unseen, *self.snapshot.presumed_powered_down}
            )
            leaving += [self.before[name] for name in unlisted if self.before[name].ready]
        recorded = [
            _as_node(name, record)
            for name, record in sorted((opened | unseen).items(), key=lambda item: item[1].start_time)
            if name not in self.nodes or self.pools.is_scaling(self.nodes[name])
        ]
        missing = self.pools.missing(
            recorded=recorded,
            leaving=leaving,
            nodes=self.nodes.values(),
            before=self.before.values(),
            down={*opened, *self.diff.down},
        )
        for node in leaving:
            if node.name in missing:
                self._mark_down(node)
        successors = (node for name, node in self.nodes.items() if node.ready and not self._was_ready(name))
        pools_with_new_nodes = {
            node.pool for node in successors if self.before and node.name not in self.records
        }
        for node in recorded:
            if node.name in unseen:
                if node.name in missing:
                    self._mark_down(node, continues=unseen[node.name])
                continue
            if node.name in self.nodes or unlisted_nodes.may_hide(node):
                continue
            if node.name in missing:
                self.diff.down[node.name] = opened[node.name]
            else:
                self._mark_ended(
                    opened[node.name], self.read, self._outcome_of_gone(node, pools_with_new_nodes)
                )
        self.diff.ready_again |= self.continuation.records.keys() - self.nodes.keys() - missing

    def _is_reported(self, listed: Node) -> bool:
        """Whether this read itself reports the node as unready, without signals kept from earlier reads."""
        node = enrich(listed, before=None, snapshot=self.snapshot, details=self.details, now=self.now)
        return bool(signals_of(node) - (FROM_HEALTH if self.details.failing(Detail.HEALTH) else set()))

    def _was_ready(self, name: str) -> bool:
        return name in self.before and self.before[name].ready

    def _opens_incident(self, node: Node) -> bool:
        """Whether an unready node deserves an incident: it is Unhealthy, or it was ready before."""
        if self.snapshot.state in _CREATING_OR_STOPPING:
            return False
        if node.health == Health.UNHEALTHY and node.state != NodeState.PREPARING:
            return True
        # Slurm's state lags, so it may have a node as powering up that has just been seen to run.
        starting = (
            node.state == NodeState.PREPARING and node.health != Health.UNHEALTHY and only_slurm_reports(node)
        )
        return self._was_ready(node.name) and not starting

    def _health_read_time(self, signals: set[str]) -> datetime | None:
        """When the reply about `Health` arrived, if all of the signals come from that detail."""
        health = self.details.observations.get(Detail.HEALTH)
        if health and health.time and signals and signals <= FROM_HEALTH:
            return min(health.arrived or health.time, self.now)
        return None

    def _mark_down(self, node: Node, *, continues: IncidentSpec | None = None) -> None:
        last, signals = self.records.get(node.name), signals_of(node)
        start = self._health_read_time(signals) or self.unchanged_since
        if last and last.end and last.end <= self.now:
            if (self._health_read_time(signals) or self.read) < last.end:
                self.diff.retry = True  # Another source has since seen that outage end.
                return
            start = max(start, last.end)
        if last and last.is_open and self.other_source_reads_health:
            signals |= FROM_HEALTH & {*(last.signals or ())}
        # Record the VM and host that went down. By now the node may have another VM, or none.
        was = self.before[node.name] if self._was_ready(node.name) else node
        vm = was if was.instance_id or was.topology else node
        placement = (
            vm.topology or (node.topology if node.instance_id == vm.instance_id else None) or Placement()
        )
        pool = self.pools.of(node)
        spec = IncidentSpec(
            **self.cluster._replace(node_name=node.name)._asdict(),
            type=self._incident_type(node, was),
            state="Open",
            pool=node.pool,
            zone=pool.zone,
            instance_id=vm.instance_id,
            machine_type=pool.machine_type,
            reservation=pool.reservation,
            block=placement.block,
            subblock=placement.subblock,
            host=placement.host,
            accelerators=(was.accelerators.total if was.accelerators else None) or pool.accelerator_count,
            accelerator_model=pool.accelerator_model,
            accelerator_mix=pool.accelerator_mix,
            start_time=start,
            detail=node.detail if node.name in self.nodes else None,
            signals=tuple(sorted(signals)) or None,
        )
        if node.name in self.snapshot.preempted:
            spec = spec.replace(type=IncidentType.PREEMPTION, cause=Cause.PREEMPTED)
        if drain := node.drain:
            spec = spec.replace(cause=DRAINED, actor=drain.actor, detail=drain.reason or spec.detail)
        elif node.name in self.nodes and node.shows_fault:
            self.diff.faulty.add(node.name)
        self.diff.down[node.name] = continuing(continues, spec) if continues else spec

    def _incident_type(self, node: Node, was: Node) -> IncidentType:
        if window := node.maintenance or was.maintenance:
            due = window.window_start and window.window_start <= self.read <= (window.window_end or self.read)
            if due or is_under_way(window):
                return IncidentType.MAINTENANCE
        if self.snapshot.state == State.UPDATING and node.state != NodeState.ERROR:
            return IncidentType.MAINTENANCE
        if node.name not in self.nodes or node.name in (self.snapshot.departing or ()):
            return IncidentType.MISSING
        # A VM that is being repaired is Updating too.
        repaired = node.health == Health.UNHEALTHY or Signal.VM in signals_of(node)
        planned = node.state == NodeState.UPDATING and not repaired
        if (record := self.records.get(node.name)) and record.is_open and node.health != Health.UNHEALTHY:
            planned = True  # Stopping and starting are steps of any outage, and do not make it a failure.
        return IncidentType.MAINTENANCE if planned else IncidentType.FAILURE

    def _handle_ready(self, node: Node, record: IncidentSpec, *, vm_from_detail: bool) -> None:
        """Ends the open incident of a ready node, or notes what the node adds to a closed one."""
        signals = {*(record.signals or ())}
        if not record.is_open:
            if record.outcome == Outcome.UNTRACKED:
                self.diff.ready_again.add(node.name)
            if vm_from_detail and node.instance_id:
                self.diff.ready_vms[node.name] = node.instance_id
        elif record.instance_id and node.instance_id and record.instance_id != node.instance_id:
            if Signal.HEALTH not in signals or not self._awaits_health(node):
                self._mark_ended(record, self.read, Outcome.REPLACED)
        elif Detail.HEALTH in self.details.wanted or not _only_health_clears(signals):
            self._mark_ended(record, self._health_read_time(signals) or self.read, Outcome.RECOVERED)
        elif not self.other_source_reads_health:
            self._mark_ended(record, self.read, Outcome.UNTRACKED)

    def _awaits_health(self, node: Node) -> bool:
        """Whether Slurm's state is yet to be read for a new VM. A drain may outlast the old one."""
        details = self.details
        if not (self.snapshot.slurm_state_missing and Detail.HEALTH in details.wanted):
            return False
        of_any_vm = details.node_data(Detail.HEALTH, node.name, None)
        return details.failing(Detail.HEALTH) or of_any_vm != details.node_data(
            Detail.HEALTH, node.name, node.instance_id
        )

    def _outcome_of_gone(self, gone: Node, pools_with_new_nodes: Collection[str | None]) -> Outcome:
        """The outcome for a node that is not listed any more, and that its pool does not lack."""
        if self.pools.is_powered_down(gone) or (self.pools.is_dynamic(gone) and self.snapshot.static_first):
            return Outcome.RECOVERED  # Such a node is left out only while it is sound and idle.
        return Outcome.REPLACED if gone.pool in pools_with_new_nodes else Outcome.REMOVED

    def _mark_ended(self, record: IncidentSpec, read: datetime, outcome: Outcome) -> None:
        if to_second(read) < record.start_time <= self.now:
            self.diff.retry = True  # This read is older than the one that showed the outage.
        else:
            self.diff.ended[record.node_name or ""] = self.gap_end or read, outcome
