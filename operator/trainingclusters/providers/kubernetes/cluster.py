"""Puts the nodes of a Kubernetes cluster together into pools and a snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from trainingclusters.model.facts import (
    Allocation,
    Health,
    Node,
    NodeCounts,
    NodeState,
    Orchestrator,
    Pool,
    Remote,
    Role,
    State,
)
from trainingclusters.model.faults import Fault, Reason, Unavailable
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.kubernetes import health
from trainingclusters.providers.kubernetes.expectations import Expected, accelerator_nodes
from trainingclusters.providers.kubernetes.nodes import Reading
from trainingclusters.providers.kubernetes.pods import Load
from trainingclusters.providers.kubernetes.signs import Meaning
from trainingclusters.providers.pools import common, hardware_name
from trainingclusters.wording import join_truncated

_NO_TOPOLOGY = Unavailable(
    detail="Topology",
    reason=Reason.NOT_OFFERED,
    message="The nodes have no label that this release knows for their place in the network.",
)


class _Member(NamedTuple):
    node: Reading
    expected: Expected

    @property
    def hardware_name(self) -> str:
        return hardware_name(self.expected.model, self.expected.accelerators)


def snapshot(
    readings: Sequence[Reading],
    *,
    remote: Remote,
    desired: Mapping[str, int],
    earlier_pools: Iterable[Pool] = (),
    slices_fault: Fault | None = None,
    load: Load | Fault | None = None,
    now: datetime,
) -> Snapshot:
    """`earlier_pools` are those of the last read, and describe a desired pool that has lost all its nodes.

    `slices_fault` says why ResourceSlices cannot be read. `load` is None if pods were not asked for.
    """
    members = _by_pool(_Member(*each) for each in accelerator_nodes(readings))
    known_load = load if isinstance(load, Load) else None
    nodes = [
        _node(each, pool, known_load, sees_slices=slices_fault is None, now=now)
        for pool, some in members.items()
        for each in some
    ]
    everyone = [each for some in members.values() for each in some]
    earlier, empty = {pool.id: pool for pool in earlier_pools}, sorted(desired.keys() - members.keys())
    pools = [
        *(_pool(*each) for each in members.items()),
        *(earlier.get(id_) or Pool(id=id_) for id_ in empty),
    ]
    unknown = sorted({type_ for each in everyone for type_ in each.node.unknown_conditions})
    # No job can have a whole GPU of these, so they are never idle.
    divided = sorted(each.node.name for each in everyone if each.expected.is_divided and known_load)
    unjudged = sorted(node.name for node in nodes if health.UNSEEN in (node.detail or ""))
    return Snapshot(
        state=State.RUNNING,
        remote=remote,
        detail=f"Node conditions that are not known, and so not judged: {join_truncated(unknown, most=20)}."
        if unknown
        else None,
        pools=tuple(pool.replace(node_counts=NodeCounts(desired=desired.get(pool.id))) for pool in pools),
        orchestrator=Orchestrator(type="Kubernetes"),
        nodes=tuple(nodes),
        busy=dict.fromkeys(divided, True),
        reserved=tuple(divided),
        departing=tuple(sorted(node.name for node in nodes if node.state == NodeState.STOPPING)),
        preempted=tuple(sorted(each.node.name for each in everyone if Meaning.PREEMPTED in each.node.signs)),
        unjudged=tuple(unjudged),
        has_maintenance=True,
        node_source="Kubernetes",
        advice=_advice(members, empty, is_narrowed=bool(remote.labels)),
        # A cluster without DRA needs no right to its slices, so that is missed only where it may matter.
        unavailable=tuple(_unavailable(nodes, slices_fault if unjudged or not nodes else None, load)),
    )


def _by_pool(members: Iterable[_Member]) -> dict[str, list[_Member]]:
    """A pool has one kind of node, so a platform's pool with several is split, as into gpu-h100x8."""
    by_label: dict[str, list[_Member]] = defaultdict(list)
    for each in members:
        by_label[each.node.hardware.pool or each.hardware_name].append(each)
    pools: dict[str, list[_Member]] = defaultdict(list)
    for label, some in by_label.items():
        is_mixed = len({each.hardware_name for each in some}) > 1
        for each in some:
            pools[f"{label}-{each.hardware_name}" if is_mixed else label].append(each)
    return dict(pools)


def _pool(name: str, members: Sequence[_Member]) -> Pool:
    nodes = [each.node for each in members]
    return Pool(
        id=name,
        zone=common(each.zone for each in nodes),
        machine_type=common(each.hardware.machine_type for each in nodes),
        consumption=common(each.consumption for each in nodes),
        accelerator_type=common(each.expected.product for each in members),
        accelerator_model=common(each.expected.model for each in members),
        accelerator_count=common(each.expected.accelerators for each in members),
        cpus=common(each.hardware.cpus for each in nodes),
        memory_gb=common(each.memory_gb for each in nodes),
    )


def _node(member: _Member, pool: str, load: Load | None, *, sees_slices: bool, now: datetime) -> Node:
    reading = member.node
    verdict = health.judge(reading, member.expected, sees_slices=sees_slices, now=now)
    odd = [f"Not judged: {', '.join(reading.odd_conditions)}"] if reading.odd_conditions else []
    is_down = verdict.health == Health.UNHEALTHY and reading.ready and reading.ready.status != "True"
    node = Node(
        name=reading.name,
        role=Role.COMPUTE,
        pool=pool,
        state=verdict.state,
        provider_state=health.kubectl_status(reading),
        health=verdict.health,
        detail="; ".join([*verdict.reasons, *odd]) or None,
        last_transition_time=reading.ready.last_transition_time if is_down and reading.ready else None,
        instance_id=reading.instance_id,
        internal_ip=reading.internal_ip,
        external_ip=reading.external_ip,
        topology=reading.placement,
        maintenance=health.maintenance_of(reading, verdict),
    )
    return node.replace(accelerators=_allocation(member, load, is_ready=node.ready))


def _allocation(member: _Member, load: Load | None, *, is_ready: bool) -> Allocation | None:
    name, total = member.node.name, member.expected.accelerators
    if total is None or load is None:
        return None if total is None else Allocation(total=total)
    # Each share or slice that is taken may be on another GPU.
    allocated = min(load.accelerators.get(name, 0), total)
    takes_a_pod = is_ready and load.pods.get(name, 0) < member.node.most_pods
    free = total - allocated if takes_a_pod and not member.expected.is_divided else 0
    return Allocation(total=total, allocated=allocated, free=free)


def _advice(members: Mapping[str, object], empty: Sequence[str], *, is_narrowed: bool) -> str | None:
    if not members:
        return (
            f"The cluster has no node with accelerators{' that matchLabels selects' if is_narrowed else ''}."
        )
    if empty:
        return (
            f"spec.desiredNodes of the source names pools that have no node: {join_truncated(empty, most=3)}."
            f" The others are: {join_truncated(sorted(members), most=5)}."
        )
    return None


def _unavailable(
    nodes: Sequence[Node], slices_fault: Fault | None, load: Load | Fault | None
) -> Iterator[Unavailable]:
    if not any(node.topology for node in nodes):
        yield _NO_TOPOLOGY
    if slices_fault:
        yield Unavailable(detail="ResourceSlices", reason=slices_fault.reason, message=slices_fault.message)
    if isinstance(load, Fault):
        yield Unavailable(detail="FreeAccelerators", reason=load.reason, message=load.message)
