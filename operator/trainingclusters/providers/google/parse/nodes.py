"""A Cluster Director cluster's nodes, from its nodes list or else from its VMs."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from trainingclusters.api.facts import Health, Node, NodeState, Placement, Pool, Role
from trainingclusters.api.observation import Snapshot
from trainingclusters.providers.google.parse import clusters, fields, machines
from trainingclusters.providers.google.parse.compute import Vm
from trainingclusters.providers.google.parse.director import with_machine_type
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
# Slurm starts no job on these. The first that fits counts: a node that is powering up does not respond.
_SLURM_HOLDS = {
    "POWERING_UP": NodeState.PREPARING,
    "POWERING_DOWN": NodeState.STOPPING,
    "POWERED_DOWN": NodeState.STOPPED,
    "MAINTENANCE": NodeState.UPDATING,
    "NOT_RESPONDING": NodeState.UNKNOWN,
}
_SLURM_MARKS = {
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "~": "POWERED_DOWN",
    "$": "MAINTENANCE",
    "*": "NOT_RESPONDING",
}
SLURM_FAULTS = frozenset({"DOWN", "DRAIN", "DRAINED", "DRAINING", "ERROR", "FAIL", "FAILING"})
_VM_STATES = {
    **dict.fromkeys(("PENDING", "PROVISIONING", "STAGING"), NodeState.PREPARING),
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), NodeState.STOPPING),
    **dict.fromkeys(("STOPPED", "SUSPENDED", "TERMINATED"), NodeState.STOPPED),
    "RUNNING": NodeState.RUNNING,
    "REPAIRING": NodeState.UPDATING,
}
_NUMBERED = re.compile(r"(.+)-([0-9]{1,9})")


class Row(NamedTuple):
    """What lasts about a node. Whether it is running a job is left out, or every job would cause a write."""

    name: str
    state: str
    health: str
    word: str | None
    machine_type: str | None
    detail: str | None = None
    node_set: str | None = None
    vm: str | None = None
    vm_id: str | None = None
    group: str | None = None


def slurm_words(states: str) -> set[str]:
    """Slurm joins its words with `+` and marks them with symbols: `IDLE+DRAIN`, `down*`."""
    marked = {word for mark, word in _SLURM_MARKS.items() if mark in states}
    return marked.union(re.findall("[A-Z_]+", states.upper()))


def split_name(name: str) -> tuple[str, int | None]:
    """`llm-a4-12` has the stem `llm-a4` and the index 12."""
    numbered = _NUMBERED.fullmatch(name)
    return (numbered[1], int(numbered[2])) if numbered else (name, None)


def rows(page: Json) -> list[Row]:
    return sorted((_row(each) for each in fields.children(page, "nodes")), key=lambda row: row.name)


def _row(node: Json) -> Row:
    slurm, compute = fields.child(node, "slurmDetails"), fields.child(node, "computeEngineDetails")
    word = fields.text(node, "state")
    state, health = _STATES.get(word or "", (NodeState.UNKNOWN, Health.UNKNOWN))
    flags = slurm_words(" ".join(fields.array(slurm, "states", str)))
    message, faults = fields.text(node, "stateMessage"), flags & SLURM_FAULTS
    if faults:
        health = Health.UNHEALTHY
        message = fields.text(slurm, "reason") or message or f"Slurm state {'+'.join(sorted(faults))}"
    # Slurm's verdict on a node that has stopped answering says more than its silence.
    holds = flags - {"NOT_RESPONDING"} if faults else flags
    if state == NodeState.RUNNING and (hold := _hold(holds, fields.text(compute, "state"))):
        state = hold[0]
        if not faults:
            health, message = Health.UNKNOWN, hold[1]
    return Row(
        name=fields.name(node, "name"),
        state=state,
        health=health,
        word=word,
        machine_type=fields.leaf(compute, "machineType"),
        detail=None if health == Health.HEALTHY else message,
        node_set=fields.leaf(slurm, "nodeset"),
        vm=fields.leaf(compute, "instance"),
        group=fields.leaf(compute, "instanceGroupManager"),
    )


def _hold(flags: set[str], vm_word: str | None) -> tuple[NodeState, str] | None:
    """The state of an `ACTIVE` node that Slurm or its VM says cannot take a job, and why."""
    for flag, state in _SLURM_HOLDS.items():
        if flag in flags:
            return state, f"Slurm state {flag}"
    vm_word = (vm_word or "").upper()
    state = _VM_STATES.get(vm_word, NodeState.RUNNING)
    return None if state == NodeState.RUNNING else (state, f"Its VM is {vm_word}")


def vm_row(vm: Vm) -> Row:
    state = _VM_STATES.get(vm.checked().status or "", NodeState.UNKNOWN)
    return Row(vm.name, state, Health.UNKNOWN, vm.status, vm.machine_type, vm_id=vm.id)


def stems(cluster_id: str, outline: Snapshot) -> dict[str, Pool]:
    """The pools, by the stem of their nodes' names."""
    logins = {f"{cluster_id}-login": pool for pool in outline.pools if pool.role == Role.LOGIN}
    return logins | {f"{cluster_id}-{pool.id}": pool for pool in outline.pools if pool.role != Role.LOGIN}


def with_nodes(cluster_id: str, outline: Snapshot, found: Iterable[Row]) -> Snapshot:
    by_stem, by_id = stems(cluster_id, outline), {pool.id: pool for pool in outline.pools}
    logins = {node.name: node for node in outline.nodes or ()}
    unlisted, nodes = dict(logins), []
    machine_types: dict[str, set[str]] = defaultdict(set)
    for row in found:
        stem, index = split_name(row.name)
        if login := logins.get(row.name) or logins.get(row.vm or ""):
            unlisted.pop(login.name, None)
            pool = by_id.get(login.pool or "")
        else:
            pool = by_id.get(row.node_set or "") or by_stem.get(stem)
        if pool and row.machine_type:
            machine_types[pool.id].add(row.machine_type)
        if not (row.state == NodeState.STOPPED and pool and _dynamic(pool, index)):
            nodes.append(_node(row, pool, slurm=outline.orchestrator is not None))
    # A reserved pool does not say what its machines are. Nodes that disagree do not say either.
    pools = tuple(
        with_machine_type(pool, machine_types[pool.id].pop())
        if pool.machine_type is None and len(machine_types[pool.id]) == 1
        else pool
        for pool in outline.pools
    )
    every = clusters.distinct([*nodes, *unlisted.values()])
    return Snapshot.model_validate({**dict(outline), "pools": pools, "nodes": every})


def _dynamic(pool: Pool, index: int | None) -> bool:
    """Slurm numbers a node set's static nodes first, from 0."""
    static = pool.node_counts.desired or 0
    if pool.role == Role.LOGIN or static == pool.node_counts.max != 0:
        return False
    return static == 0 or (index is not None and index >= static)


def _node(row: Row, pool: Pool | None, *, slurm: bool) -> Node:
    # A machine in no node set takes no Slurm jobs, so it must not count towards a minimum.
    stray = slurm and pool is None and row.node_set is None
    sliced = row.group and machines.is_tpu(machines.accelerators(row.machine_type).model)
    return Node(
        name=row.name,
        role=pool.role if pool else Role.COMPUTE,
        pool=pool.id if pool else row.node_set,
        state=NodeState.UNKNOWN if stray else row.state,
        provider_state=row.word,
        health=row.health,
        detail=row.detail or ("It is in no node set." if stray else None),
        instance_id=row.vm_id,
        topology=Placement(slice=row.group) if sliced else None,
    )
