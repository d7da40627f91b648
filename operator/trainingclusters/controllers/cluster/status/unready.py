"""Decides whether a node is ready, and keeps it unready while the signal that said so cannot be read.

Several signals can report a node as unready: its state at the provider, Slurm, its VM, the `Health` detail.
Each that did is stored in the node's `unreadySignals`, and stays until a read of that same signal clears it.
So losing access to a signal never makes a node ready, not even across a restart.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.model.base import clip
from trainingclusters.model.facts import Health, Node, NodeState, Partition, Role, Signal
from trainingclusters.model.observation import POWER_STATES, NodeData, SlurmState, Snapshot
from trainingclusters.wording import join_truncated

FROM_HEALTH = frozenset[str]({Signal.HEALTH, Signal.ACCELERATOR})
"""The signals that the `Health` detail gives."""
FROM_NODES_LIST = frozenset[str]({Signal.NODES, Signal.SLURM})
"""The signals that a list of VMs cannot give or clear."""

_IN_TRANSIT = (NodeState.PREPARING, NodeState.STOPPING)


def signals_of(node: Node | None) -> set[str]:
    """The signals that report the node as unready. There are none for a ready node."""
    if node is None or node.ready:
        return set()
    if node.unready_signals is not None:
        return set(node.unready_signals)
    # This branch reads stored data: a status written before `unreadySignals` existed. In such a status, only
    # the nodes list could have made a node Unhealthy, or given it a detail without making it Suspect.
    explained = node.provider_state and node.detail and node.health != Health.SUSPECT
    return {Signal.NODES} if explained or node.health == Health.UNHEALTHY else set()


def is_broken(node: Node) -> bool:
    """Whether a compute node is out of service, and not just on its way up or down."""
    stuck = node.pool is not None and node.state in (NodeState.STOPPED, NodeState.ERROR, NodeState.UNKNOWN)
    return node.computes and (stuck or node.health == Health.UNHEALTHY)


def with_signals(
    node: Node,
    *,
    before: Node | None,
    snapshot: Snapshot,
    slurm_state: SlurmState | None,
    health_data: NodeData | None,
    wants_health: bool,
) -> Node:
    """Decides a node's state and health from the provider's, from `Health`, and from its stored signals.

    `health_data` is what `Health` last found for this VM. `slurm_state` is the Slurm state in it, if that
    still counts. `before` is the node as it is stored.
    """
    signals = set(node.unready_signals or (() if node.ready else (Signal.NODES,)))
    usable_in_list = node.name in snapshot.busy
    # Health lags by minutes, so the nodes list wins where Health only has a node powering up or down.
    overruled = (
        slurm_state
        and usable_in_list
        and not slurm_state.unhealthy
        and (slurm_state.unrecognised or slurm_state.state in POWER_STATES)
    )
    if slurm_state and not slurm_state.usable and not overruled:
        node = slurm_state.applied_to(node)
        signals.add(Signal.HEALTH)
    if health_data and health_data.failure:
        node = SlurmState(unhealthy=True, detail=health_data.failure).applied_to(node)
        signals.add(Signal.ACCELERATOR)

    earlier = signals_of(before)
    # Where both readings of Slurm had the node as unready, either one shows its recovery.
    both = {Signal.SLURM, Signal.HEALTH} <= earlier
    unread = {
        Signal.NODES: snapshot.vms_only,
        Signal.SLURM: not (usable_in_list or (both and slurm_state and slurm_state.usable)),
        Signal.HEALTH: wants_health and slurm_state is None and not (both and usable_in_list),
        Signal.ACCELERATOR: wants_health and health_data is None,
    }
    # These signals reported the node as unready before, and cannot be read at present.
    standing = {signal for signal in Signal if signal in earlier - signals and unread.get(signal)}
    if before and standing:
        unhealthy = before.health == Health.UNHEALTHY
        # Keep an Unhealthy node's stored state only if no signal, which may have caused it, has cleared.
        outdated = earlier - signals - standing or before.state == NodeState.UNKNOWN
        state = NodeState.RUNNING if unhealthy and outdated else _state(before)
        stored = SlurmState(state=state, unhealthy=unhealthy, detail=before.detail, drain=before.drain)
        node = stored.applied_to(node)
    every = tuple(sorted(signals | standing)) or None
    return node if every == node.unready_signals else node.replace(unready_signals=every)


def with_partitions(node: Node, partitions_down: Mapping[str, Partition]) -> Node:
    """Marks a ready node as unready if none of its partitions is up, as no job could start on it.

    A partition that the provider does not list, or lists without a state, is not known to be down.
    """
    if node.partitions is None or not node.ready:
        return node
    down = [partitions_down[each] for each in node.partitions if each in partitions_down]
    if len(down) < len(node.partitions):
        return node
    states = join_truncated([f"{each.id} is {each.state}" for each in down], most=3)
    return node.replace(
        state=NodeState.STOPPED,
        detail=clip(f"None of its partitions is up: {states}", 512) if down else "It is in no partition",
        unready_signals=(Signal.PARTITION,),
        accelerators=node.accelerators and node.accelerators.replace(free=0),
    )


def _state(node: Node) -> NodeState:
    return next((state for state in NodeState if state == node.state), NodeState.UNKNOWN)


def remembered(nodes: Iterable[Node]) -> list[Node]:
    """The unready nodes, as the status keeps them while they cannot be seen, so that they stay unready."""
    return [
        node.replace(state=NodeState.UNKNOWN, unready_signals=tuple(sorted(signals_of(node))), usage=None)
        for node in nodes
        if not node.ready
    ]


def assumed_for_omitted(known: ClusterStatus) -> Node | None:
    """A stand-in for the stored form of the nodes that the status omits, if they may have been unready.

    They may if the status was so full of unready nodes that it lists no ready one.
    """
    listed = [node for node in known.nodes_status or () if node.computes]
    if not known.nodes_omitted or any(node.ready for node in listed):
        return None
    signals = tuple(sorted(set().union(*map(signals_of, listed))))
    return Node(name="", unready_signals=signals, detail="It may be one of the nodes last seen unready.")


class UnlistedNodes:
    """Tells whether a node that a snapshot lacks may still exist.

    A node that has failed often has no VM. It is then missing from a list of VMs, or passes for powered down.
    """

    def __init__(self, snapshot: Snapshot, health: Mapping[str, NodeData] | None) -> None:
        """`health` is what that detail last found, or None where the source does not ask for it."""
        nodes = snapshot.nodes or () if snapshot.vms_only else ()
        self._pools = {pool.id: pool.node_counts for pool in snapshot.pools if snapshot.vms_only}
        self._present = Counter(node.pool for node in nodes)
        self._vms = {node.instance_id for node in nodes} - {None}
        self._presumed_powered_down = set(snapshot.presumed_powered_down)
        self._health = health

    def has_vm_of(self, node: Node) -> bool:
        """Whether a node that the snapshot lacks is there under the name of its VM."""
        return node.instance_id in self._vms

    def may_hide(self, node: Node) -> bool:
        """Whether a stored node that the snapshot lacks may still exist."""
        if node.name in self._presumed_powered_down:
            return Signal.SLURM in signals_of(node) and is_broken(node)
        if (counts := self._pools.get(node.pool or "")) is None:
            return False
        in_transit = node.state in _IN_TRANSIT and node.health != Health.UNHEALTHY
        room = counts.max if self.still_reported(node) and not in_transit else counts.desired
        return room is None or self._present[node.pool] < room

    def still_reported(self, node: Node) -> bool:
        """Whether a stored node has an unready signal that a list of VMs cannot clear."""
        signals = signals_of(node)
        if signals & FROM_NODES_LIST:
            return True
        if self._health is None or Signal.HEALTH not in signals or node.health != Health.UNHEALTHY:
            return False
        found = self._health.get(node.name)
        return found is None or found.slurm is None or found.slurm.unhealthy

    def down_without_vm(self) -> list[Node]:
        """The nodes that have no VM to be listed, and that `Health` reports as unhealthy."""
        nodes = (
            Node(
                name=name,
                role=Role.COMPUTE,
                pool=found.pool,
                health=Health.UNHEALTHY,
                detail=found.slurm.detail,
                unready_signals=(Signal.HEALTH,),
                drain=found.slurm.drain,
            )
            for name, found in (self._health or {}).items()
            if found.pool in self._pools and found.slurm and found.slurm.unhealthy
        )
        return list(filter(self.may_hide, nodes))
