"""Puts Slurm's nodes, partitions and reservations together into a snapshot."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from trainingclusters.model.facts import (
    Allocation,
    Drain,
    Health,
    Node,
    NodeCounts,
    NodeState,
    Orchestrator,
    Partition,
    Placement,
    Pool,
    Remote,
    Role,
    Signal,
    State,
)
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import SlurmState, Snapshot
from trainingclusters.providers import slurm_states
from trainingclusters.providers.accelerators import model_of
from trainingclusters.providers.pools import common, hardware_name
from trainingclusters.providers.slurm import gres, topology, wire
from trainingclusters.providers.slurm.reservations import NodeReservations

_NO_STATE = SlurmState(state=NodeState.UNKNOWN, unrecognised=True, detail="Slurm gives no state for it")
_NO_TOPOLOGY = Unavailable(
    detail="Topology",
    reason=Reason.NOT_OFFERED,
    message="Slurm gives no place for these nodes. Its REST API has none for those in topology.conf,"
    " which --slurm can read.",
)
_IPV4 = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}")


class _ParsedState(NamedTuple):
    slurm: SlurmState
    power_saving: bool
    """Slurm has powered the node down, or is doing so, and would power it up for a job."""
    accepts_jobs: bool


@lru_cache(maxsize=256)
def _parse_state(states: str) -> _ParsedState:
    slurm = slurm_states.parse(states) or _NO_STATE
    powering_down = slurm.state in (NodeState.STOPPING, NodeState.STOPPED)
    power_saving = powering_down and slurm_states.usable_once_powered_up(
        states.replace("POWERING_DOWN", "POWERED_DOWN")
    )
    return _ParsedState(slurm, power_saving, slurm_states.accepts_jobs(states))


def snapshot(
    nodes: wire.Nodes,
    partitions: Sequence[wire.Partition],
    reserved: NodeReservations,
    placements: Mapping[str, Placement | None],
) -> Snapshot:
    """Builds the snapshot. Nodes with the same GPUs form a pool.

    Nodes that are powered down to save power are left out, apart from the few in `powered_down_samples`.
    """
    listed, power_saving, busy, in_reservation = [], set(), {}, []
    members: dict[str, list[wire.Node]] = defaultdict(list)
    samples: dict[object, Node] = {}
    for each in nodes.items:
        if "FUTURE" in each.state:
            continue
        states = reserved.states(each)
        parsed, pool = _parse_state(states), _hardware(each.gres, each.features).pool
        members[pool].append(each)
        if parsed.slurm.usable:
            busy[each.name] = parsed.slurm.busy
        if parsed.slurm.reserved:
            in_reservation.append(each.name)
        if parsed.power_saving:
            power_saving.add(each.name)
        if not (parsed.power_saving and parsed.slurm.state == NodeState.STOPPED):
            placement = (
                topology.from_node_field(each.topology) if each.topology else placements.get(each.name)
            )
            listed.append(_node(each, states, parsed, pool, reserved, placement))
        else:
            key = each.name if each.name in reserved.maintenance else (pool, *each.partitions)
            if key not in samples:
                samples[key] = _node(each, states, parsed, pool, reserved, None)
    name = nodes.meta.slurm.cluster or "cluster"
    return Snapshot(
        state=State.RUNNING,
        remote=Remote(name=name, uid=name, display_name=name),
        pools=tuple(_pool(pool, each, power_saving) for pool, each in members.items()),
        orchestrator=_orchestrator(partitions, members),
        nodes=tuple(listed),
        lists_no_nodes=not members,
        busy=busy,
        reserved=tuple(sorted(in_reservation)),
        desired_from_nodes=True,
        powered_down=tuple(sorted(power_saving)),
        powered_down_samples=tuple(sorted(samples.values(), key=lambda node: node.name)),
        has_maintenance=True,
        node_source="slurmctld",
        unavailable=() if any(node.topology for node in listed) else (_NO_TOPOLOGY,),
    )


def _node(
    node: wire.Node,
    states: str,
    parsed: _ParsedState,
    pool: str,
    reserved: NodeReservations,
    placement: Placement | None,
) -> Node:
    slurm = parsed.slurm
    # Slurm 24.11 keeps a node's reason after the node is resumed.
    reason = node.reason if slurm.unhealthy else None
    changed = node.reason_changed_at if reason else None
    # Slurm names root as the author even where there is no reason.
    drain = slurm.drain and Drain(reason=reason or None, actor=(reason and node.reason_set_by_user) or None)
    return Node(
        name=node.name,
        role=Role.COMPUTE,
        pool=pool,
        partitions=tuple(sorted(filter(None, node.partitions))),
        state=slurm.state,
        provider_state=states or None,
        health=Health.HEALTHY if slurm.usable else Health.UNHEALTHY if slurm.unhealthy else Health.UNKNOWN,
        detail=reason or slurm.detail,
        unready_signals=None if slurm.usable else (Signal.SLURM,),
        drain=drain,
        last_transition_time=changed.time if changed else None,
        instance_id=node.instance_id or None,
        internal_ip=node.address if _IPV4.fullmatch(node.address) else None,
        accelerators=_allocation(node, parsed),
        topology=placement,
        maintenance=reserved.maintenance.get(node.name),
    )


def _allocation(node: wire.Node, parsed: _ParsedState) -> Allocation | None:
    if not (total := gres.gpu_count(node.gres)):
        return None
    # A job can use a free GPU only if a CPU and some memory are free too, and the node is not exclusive to
    # one user or security label.
    has_memory = node.alloc_memory + node.specialized_memory < node.real_memory
    is_shareable = node.alloc_idle_cpus > 0 and has_memory and not (node.owner or node.mcs_label)
    is_idle = "IDLE" in node.state
    return _cached_allocation(
        total, node.gres_used, is_idle=is_idle, accepts_jobs=parsed.accepts_jobs and (is_idle or is_shareable)
    )


@lru_cache(maxsize=256)
def _cached_allocation(total: int, gres_used: str, *, is_idle: bool, accepts_jobs: bool) -> Allocation:
    used = gres.gpus_in_use(gres_used, total)
    used = 0 if used is None and is_idle else used
    return Allocation(
        total=total, allocated=used, free=0 if not accepts_jobs else None if used is None else total - used
    )


class _Hardware(NamedTuple):
    pool: str
    models: dict[str | None, int]


@lru_cache(maxsize=256)
def _hardware(text: str, features: tuple[str, ...]) -> _Hardware:
    """Counts a node's GPUs by model, and names its pool after them, such as `h100x8`."""
    models: Counter[str | None] = Counter()
    for type_, number in gres.gpus(text):
        models[model_of(type_) or gres.model_in(features)] += number
    parts = sorted(hardware_name(model, number) for model, number in models.items())
    return _Hardware("-".join(parts) or ("mig" if gres.has_mig(text) else "cpu"), models)


def _pool(pool: str, nodes: Sequence[wire.Node], power_saving: set[str]) -> Pool:
    models = _hardware(nodes[0].gres, nodes[0].features).models
    mix = dict(sorted((model or "unknown", number) for model, number in models.items()))
    types = {type_ for text in {each.gres for each in nodes} for type_, _ in gres.gpus(text) if type_}
    return Pool(
        id=pool,
        machine_type=common(each.instance_type for each in nodes),
        node_counts=NodeCounts(desired=sum(each.name not in power_saving for each in nodes), max=len(nodes)),
        accelerator_type=",".join(sorted(types)) or None,
        accelerator_model="+".join(mix) if any(models) else None,
        accelerator_count=sum(models.values()),
        accelerator_mix=mix if len(mix) > 1 else None,
        cpus=common(each.cpus for each in nodes),
        memory_gb=common(round(each.real_memory / 1024) for each in nodes),
    )


def _orchestrator(
    partitions: Sequence[wire.Partition], members: Mapping[str, Sequence[wire.Node]]
) -> Orchestrator:
    states = {each.name: "+".join(each.partition.state) or "UNKNOWN" for each in partitions}
    pools: dict[str, set[str]] = {name: set() for name in states}
    for pool, nodes in members.items():
        for name in {name for each in nodes for name in each.partitions if name}:
            pools.setdefault(name, set()).add(pool)
    return Orchestrator(
        type="Slurm",
        partitions=tuple(
            Partition(id=name, pools=tuple(each), state=states.get(name)) for name, each in pools.items()
        ),
        default_partition=next((each.name for each in partitions if "DEFAULT" in each.flags), None),
    )
