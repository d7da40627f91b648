"""Parses a Cluster Director cluster's nodes, from its nodes list or else from its VMs.

Either source is first parsed into `Row`s, which are plain values that can be cached compressed. `with_nodes`
then matches the rows to the cluster's pools.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trainingclusters.model.facts import Drain, Health, Node, NodeState, Placement, Pool, Role, Signal
from trainingclusters.model.observation import SlurmState, Snapshot
from trainingclusters.providers import slurm_states
from trainingclusters.providers.google.parse import clusters, fields, machines
from trainingclusters.providers.google.parse.compute import Vm
from trainingclusters.providers.google.parse.director import has_slurm, with_machine_type
from trainingclusters.providers.google.parse.fields import Json

_STATES = {
    "CREATING": (NodeState.PREPARING, Health.UNKNOWN),
    "ACTIVE": (NodeState.RUNNING, Health.HEALTHY),
    "SUSPENDING": (NodeState.STOPPING, Health.UNKNOWN),
    "DELETING": (NodeState.STOPPING, Health.UNKNOWN),
    "SUSPENDED": (NodeState.STOPPED, Health.UNKNOWN),
    "UNPROVISIONED": (NodeState.STOPPED, Health.UNKNOWN),
    "REPAIRING": (NodeState.UPDATING, Health.UNHEALTHY),
    "FAILED": (NodeState.ERROR, Health.UNHEALTHY),
}
_VM_STATES = {
    **dict.fromkeys(("PENDING", "PROVISIONING", "STAGING"), NodeState.PREPARING),
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), NodeState.STOPPING),
    **dict.fromkeys(("STOPPED", "SUSPENDED", "TERMINATED"), NodeState.STOPPED),
    "RUNNING": NodeState.RUNNING,
    "REPAIRING": NodeState.UPDATING,
}
_SUSPENDED = "It was stopped by a person, or preempted"
_NUMBERED = re.compile(r"(.+)-([0-9]{1,9})")


class Row(NamedTuple):
    """What one item of the nodes list, or one VM, says of a node."""

    name: str
    state: str
    health: str
    raw_state: str | None
    machine_type: str | None
    detail: str | None = None
    node_set: str | None = None
    vm: str | None = None
    vm_id: str | None = None
    group: str | None = None
    signals: Sequence[str] = ()
    """The signals that report the node as not ready."""
    drain: Json | None = None
    """The node's `Drain`, as JSON, in which rows are kept."""
    busy: bool | None = None
    """Whether the node runs a job or is reserved for one, or None unless Slurm reports it as usable."""
    reserved: bool = False
    power_saving: bool = False
    """The node is idle and powered down, and nothing is wrong with it."""
    vm_runs: bool = False
    zone: str | None = None


def split_name(name: str) -> tuple[str, int | None]:
    """`llm-a4-12` has the prefix `llm-a4` and the index 12."""
    numbered = _NUMBERED.fullmatch(name)
    return (numbered[1], int(numbered[2])) if numbered else (name, None)


def rows(page: Json) -> list[Row]:
    return sorted((_row(each) for each in fields.children(page, "nodes")), key=lambda row: row.name)


def _row(item: Json) -> Row:
    details, compute = fields.child(item, "slurmDetails"), fields.child(item, "computeEngineDetails")
    raw_state, vm_status = fields.text(item, "state"), (fields.text(compute, "state") or "").upper()
    states, message = " ".join(fields.array(details, "states", str)), fields.text(item, "stateMessage")
    reason = fields.text(details, "reason") or message
    in_slurm = slurm_states.parse(states, reason)
    if fields.flag(item, "acceptingJobs") and (in_slurm is None or in_slurm.unrecognised):
        in_slurm = (in_slurm or SlurmState()).replace(state=NodeState.RUNNING)

    state, health = _STATES.get(raw_state or "", (NodeState.UNKNOWN, Health.UNKNOWN))
    node = Node(name=fields.name(item, "name"), state=state, health=health)
    signals = [] if node.ready else [Signal.NODES]
    if not node.ready:
        node = node.replace(detail=message or (raw_state == "SUSPENDED" and _SUSPENDED) or None)
    elif (vm_state := _VM_STATES.get(vm_status, NodeState.RUNNING)) != NodeState.RUNNING:
        node = node.replace(state=vm_state, health=Health.UNKNOWN, detail=f"Its VM is {vm_status}")
        signals.append(Signal.VM)
    if in_slurm:
        if raw_state == "UNPROVISIONED" and in_slurm.state in (NodeState.PREPARING, NodeState.STOPPING):
            node = node.replace(state=in_slurm.state)  # Slurm is powering it up or down.
        node = in_slurm.applied_to(node.replace(unready_signals=tuple(signals)))
        signals += [] if in_slurm.usable else [Signal.SLURM]
    powered_down = raw_state == "UNPROVISIONED" or (
        raw_state == "ACTIVE" and in_slurm is not None and in_slurm.state == NodeState.STOPPED
    )
    return Row(
        name=node.name,
        state=node.state,
        health=node.health,
        raw_state=raw_state,
        machine_type=fields.basename(compute, "machineType"),
        detail=reason if reason and in_slurm and in_slurm.unhealthy else node.detail,
        node_set=fields.basename(details, "nodeset"),
        vm=fields.basename(compute, "instance"),
        group=fields.basename(compute, "instanceGroupManager"),
        signals=signals,
        drain=node.drain.to_wire() if node.drain else None,
        busy=(in_slurm.busy or fields.flag(item, "runningJobs")) if in_slurm and in_slurm.usable else None,
        reserved=bool(in_slurm and in_slurm.reserved),
        power_saving=powered_down and slurm_states.usable_once_powered_up(states),
        vm_runs=vm_status == "RUNNING",
        zone=_zone(item),
    )


def _zone(item: Json) -> str | None:
    """Returns the node's zone, or None if it is malformed.

    The pool's zone usually serves, so that is no error.
    """
    try:
        return fields.zone(item)
    except fields.Malformed:
        return None


def vm_row(vm: Vm) -> Row:
    state = _VM_STATES.get(vm.checked().status or "", NodeState.UNKNOWN)
    signals = [] if state == NodeState.RUNNING else [Signal.VM]
    return Row(vm.name, state, Health.UNKNOWN, vm.status, vm.machine_type, vm_id=vm.id, signals=signals)


def pools_by_prefix(cluster_id: str, base: Snapshot) -> dict[str, Pool]:
    """The pools, by the prefix of their nodes' names. Google documents those names only for Slurm."""
    if not has_slurm(base):
        return {}
    logins = {f"{cluster_id}-login": pool for pool in base.pools if pool.role == Role.LOGIN}
    return logins | {f"{cluster_id}-{pool.id}": pool for pool in base.pools if pool.role != Role.LOGIN}


def with_nodes(cluster_id: str, base: Snapshot, found: Sequence[Row]) -> Snapshot:
    """Adds the nodes to a base snapshot, leaving out the dynamic ones that are idle and powered down."""
    by_prefix, by_id = pools_by_prefix(cluster_id, base), {pool.id: pool for pool in base.pools}
    logins = {node.name: node for node in base.nodes or ()}
    unlisted, nodes, presumed = dict(logins), [], set()
    machine_types: dict[str, set[str]] = defaultdict(set)
    # A cluster whose reply names no orchestrator may still run Slurm.
    runs_slurm = has_slurm(base) if base.orchestrator else any(row.node_set for row in found)
    zones: dict[str, set[str]] = defaultdict(set)
    for row in found:
        prefix, index = split_name(row.name)
        if login := logins.get(row.name) or logins.get(row.vm or ""):
            unlisted.pop(login.name, None)
            pool = by_id.get(login.pool or "")
        else:
            pool = by_id.get(row.node_set or "") or by_prefix.get(prefix)
        if pool and row.machine_type:
            machine_types[pool.id].add(row.machine_type)
        if pool and row.zone:
            zones[pool.id].add(row.zone)
        power_saving = runs_slurm and row.power_saving and pool is not None and _is_dynamic(pool, index)
        if power_saving and row.vm_runs:  # Slurm has powered it down, and its VM is about to stop.
            power_saving, row = False, row._replace(state=NodeState.STOPPING)
        if not power_saving:
            nodes.append(_node(row, pool, has_slurm=runs_slurm))
        elif row.busy is None and Signal.SLURM not in row.signals:
            presumed.add(row.name)
    pools = []
    for pool in base.pools:
        # A reserved pool may lack a machine type or zone. Take that of its nodes, if they all agree.
        if pool.machine_type is None and len(machine_types[pool.id]) == 1:
            pool = with_machine_type(pool, machine_types[pool.id].pop())
        if pool.zone is None and len(zones[pool.id]) == 1:
            pool = pool.replace(zone=zones[pool.id].pop())
        pools.append(pool)
    all_nodes = clusters.distinct([*nodes, *unlisted.values()])
    unusable = {row.name for row in found if Signal.SLURM in row.signals}
    busy = {row.name: row.busy for row in found if row.busy is not None and row.name not in unusable}
    running = [node.name for node in all_nodes if node.computes and node.ready]
    slurm_state_missing = runs_slurm and any(name not in busy for name in running)
    changes = {
        "pools": pools,
        "nodes": all_nodes,
        "lists_no_nodes": not found,
        "busy": busy,
        "reserved": sorted({row.name for row in found if row.reserved}),
        "static_first": runs_slurm,
        "presumed_powered_down": sorted(presumed),
        "slurm_state_missing": clusters.ADD_HEALTH if slurm_state_missing else None,
    }
    return Snapshot.model_validate(dict(base) | changes)


def _is_dynamic(pool: Pool, index: int | None) -> bool:
    """Whether the node at `index` is a dynamic one. Slurm numbers a node set's static nodes first, from 0."""
    static = pool.node_counts.desired or 0
    if pool.role == Role.LOGIN or static == pool.node_counts.max != 0:
        return False
    return static == 0 or (index is not None and index >= static)


def _node(row: Row, pool: Pool | None, *, has_slurm: bool) -> Node:
    # A machine in no node set takes no Slurm jobs, so it must not count towards a minimum.
    in_no_node_set = has_slurm and pool is None and row.node_set is None
    is_tpu_slice = row.group and machines.is_tpu(machines.accelerators(row.machine_type).model)
    return Node(
        name=row.name,
        role=pool.role if pool else Role.COMPUTE,
        pool=pool.id if pool else row.node_set,
        state=NodeState.UNKNOWN if in_no_node_set else row.state,
        provider_state=row.raw_state,
        health=row.health,
        detail=row.detail or ("It is in no node set." if in_no_node_set else None),
        unready_signals=tuple(row.signals) or None,
        drain=None if row.drain is None else Drain.model_validate(row.drain),
        instance_id=row.vm_id,
        topology=Placement(slice=row.group) if is_tpu_slice else None,
    )
