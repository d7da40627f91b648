"""Counts the accelerators that one read of a cluster shows to be desired, present and ready."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from trainingclusters.api.availability import CapacityKey, Counts
from trainingclusters.controllers.cluster.status.capacity import why_no_login
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.controllers.cluster.status.rollups import exact_sum
from trainingclusters.controllers.cluster.status.unready import FROM_NODES_LIST, signals_of, with_partitions
from trainingclusters.model.facts import Detail, Node, NodeState, Pool, State, compute_pools
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Snapshot

_OUTSIDE_THE_ACCOUNT = (State.CREATING, State.STOPPING)


def drains_are_unseen(snapshot: Snapshot, nodes: Sequence[Node], details: Details) -> bool:
    """Whether only `Health` could tell a drained node from a ready one, and it tells that of no node."""
    if not (snapshot.slurm_state_missing and Detail.HEALTH in details.wanted):
        return False
    compute = [node for node in nodes if node.computes]
    return any(node.ready for node in compute) and not any(map(details.has_slurm_state, compute))


def recoveries_are_unseen(snapshot: Snapshot, nodes: Sequence[Node]) -> bool:
    """Whether the counts rest on the last word of a nodes list that is now refused.

    They do if they would change once the nodes that only that list had as unready were taken for their VMs.
    """
    if not snapshot.vms_only:
        return False
    vms = {node.name: node for node in snapshot.nodes or ()}
    at_best = [
        vms.get(node.name, node) if not node.ready and signals_of(node) <= FROM_NODES_LIST else node
        for node in nodes
    ]
    return count_accelerators(snapshot, at_best) != count_accelerators(snapshot, nodes)


def count_accelerators(snapshot: Snapshot, nodes: Sequence[Node] | None) -> tuple[Counts, ...] | None:
    """The counts of each model and reservation, or None if the read cannot tell what a job could use.

    `nodes` are all the cluster's nodes with their details, or None if they cannot be judged.
    """
    state = snapshot.state
    if snapshot.unjudged:
        return None
    if state == State.UNKNOWN or (nodes is None and state not in (State.ERROR, *_OUTSIDE_THE_ACCOUNT)):
        return None
    cause = None
    if state == State.ERROR:
        cause = Reason.CLUSTER_ERROR
    elif why_no_login(snapshot, nodes or (), all_listed=True):
        cause = Reason.LOGIN_UNAVAILABLE
    by_key: dict[CapacityKey, list[Counts]] = defaultdict(list)
    for pool, members in _pools(snapshot, nodes or ()):
        for each in _count_pool(pool, members, snapshot):
            by_key[each.key].append(each)
    found = []
    for key, parts in sorted(by_key.items(), key=lambda item: item[0].order) or [
        (CapacityKey(None, None), [])
    ]:
        counts = Counts(**key._asdict(), state=state, desired=0, present=0, ready=0)
        if parts and state not in _OUTSIDE_THE_ACCOUNT:
            counts = counts.replace(
                desired=exact_sum(each.desired for each in parts),
                present=None if nodes is None else exact_sum(each.present for each in parts),
                ready=0 if cause else exact_sum(each.ready for each in parts),
                partition_down=None if cause else sum(each.partition_down or 0 for each in parts) or None,
                cause=cause,
            )
        found.append(counts)
    return tuple(found)


def _pools(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[tuple[Pool, list[Node]]]:
    """Each compute pool that has or may have accelerators, with its nodes.

    Nodes that name no pool fill the places of the pools that are short, as their own cannot be told.
    """
    members: dict[str | None, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.computes:
            members[node.pool].append(node)
    unplaced = members.pop(None, [])
    pools = compute_pools(snapshot.pools) or [Pool(id="")]
    for pool in pools:
        own, desired = members[pool.id], pool.node_counts.desired
        room = len(unplaced) if desired is None or len(pools) == 1 else max(0, desired - len(own))
        own, unplaced = [*own, *unplaced[:room]], unplaced[room:]
        if pool.accelerator_count != 0 and (own or desired != 0):
            yield pool, own


def _count_pool(pool: Pool, members: Sequence[Node], snapshot: Snapshot) -> Iterator[Counts]:
    """The counts of each model in a pool. Its nodes beyond the desired ones make up for no other pool's."""
    desired = pool.node_counts.desired
    present = sum(node.state != NodeState.PREPARING for node in members)
    sound = [node for node in members if node.ready]
    usable = sum(with_partitions(node, snapshot.partitions_down).ready for node in sound)
    ready, ready_but_for_partitions = (
        each if desired is None else min(each, desired) for each in (usable, len(sound))
    )
    sizes = Counter(
        node.accelerators.total for node in members if node.accelerators and node.accelerators.total
    )
    for part in pool.by_model():
        size = part.accelerator_count or max(sizes, key=sizes.__getitem__, default=None)
        counts = Counts(model=part.accelerator_model, reservation=pool.reservation, state=snapshot.state)
        if size:
            counts = counts.replace(
                desired=None if desired is None else desired * size,
                present=present * size,
                ready=ready * size,
                partition_down=(ready_but_for_partitions - ready) * size,
            )
        yield counts
