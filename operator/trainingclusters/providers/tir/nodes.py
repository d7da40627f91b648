"""Parses a cluster's nodes. TIR documents no state for a cluster, so that is derived from the nodes."""

import math
import re
from collections.abc import Mapping, Sequence

from trainingclusters.model.base import clip
from trainingclusters.model.facts import Allocation, Health, Node, NodeState, Role, State
from trainingclusters.model.observation import Snapshot
from trainingclusters.model.providers.tir import NodeMeaning
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir import values
from trainingclusters.providers.tir.clusters import POOL, Cluster
from trainingclusters.providers.tir.envelope import HOW_TO_REPORT, Envelope

_STATUSES_IN_ADVICE = 5

# The console's Free, Allocated and Occupied are left out: they say who holds a node, not that it works.
_DEFAULTS = {
    status: (state, health)
    for statuses, state, health in [
        ("healthy", NodeState.RUNNING, Health.HEALTHY),
        ("ready running", NodeState.RUNNING, Health.UNKNOWN),
        ("unhealthy notready failed error", NodeState.ERROR, Health.UNHEALTHY),
        ("creating provisioning starting", NodeState.PREPARING, Health.UNKNOWN),
        ("updating", NodeState.UPDATING, Health.UNKNOWN),
        ("stopping terminating deleting", NodeState.STOPPING, Health.UNKNOWN),
        ("stopped", NodeState.STOPPED, Health.UNKNOWN),
    ]
    for status in statuses.split()
}


class StateMap:
    """Maps a node's TIR status to a state and health: by `spec.tir.nodeStates`, else by the defaults."""

    def __init__(self, node_states: Mapping[str, NodeMeaning]) -> None:
        self._exact = node_states
        self._folded = {status.strip().casefold(): node_states[status] for status in sorted(node_states)}

    def lookup(self, status: str) -> tuple[NodeState, Health] | None:
        folded = status.strip().casefold()
        if mapped := self._exact.get(status) or self._folded.get(folded):
            return mapped.state, mapped.health
        return _DEFAULTS.get(re.sub("^not[-_ ]", "not", folded))


def by_name(envelope: Envelope) -> dict[str, dict[str, object]]:
    items = [values.fields(item) for item in envelope.all_items()]
    named = {name: item for item in items if (name := values.text(item.get("name")))}
    # `Node` truncates long names, so look for duplicates after truncation.
    if len({Node(name=name).name for name in named}) < len(items):
        raise InvalidResponse(f"TIR listed a node without a name, or two with the same name. {HOW_TO_REPORT}")
    return named


def parse_snapshot(envelope: Envelope, cluster: Cluster, state_map: StateMap) -> Snapshot:
    nodes, unmapped = [], set()
    for name, item in by_name(envelope).items():
        status = values.text(item.get("status"))
        mapped = state_map.lookup(status) if status else None
        if mapped is None:
            unmapped.add(status)
        state, health = mapped or (NodeState.UNKNOWN, Health.UNKNOWN)
        nodes.append(
            Node(
                name=name,
                role=Role.COMPUTE,
                pool=POOL,
                state=state,
                provider_state=status,
                health=health,
                accelerators=_allocation(item),
            )
        )
    cluster_state, detail = _state(nodes)
    return Snapshot(
        state=cluster_state,
        detail=detail,
        remote=cluster.remote,
        pools=(cluster.pool,),
        nodes=tuple(nodes),
        lists_no_nodes=not nodes,
        node_source="nodes-info",
        advice=_advice(unmapped),
    )


def _allocation(item: Mapping[str, object]) -> Allocation | None:
    total, free = values.size(item.get("total_gpu")), values.size(item.get("free_gpu"))
    # Rounded up, so that a GPU that is partly claimed does not look unclaimed.
    allocated = values.size(item.get("allocated_gpu"), math.ceil)
    if total is None and allocated is None and free is None:
        return None
    return Allocation(total=total, allocated=allocated, free=free)


def _state(nodes: Sequence[Node]) -> tuple[State, str | None]:
    if not nodes:
        return State.UNKNOWN, "TIR lists no nodes."
    if all(node.health == Health.UNHEALTHY for node in nodes):
        return State.ERROR, "Every node is unhealthy."
    if any(node.state == NodeState.RUNNING for node in nodes):
        return State.RUNNING, None
    return State.UNKNOWN, "No node is known to be running."


def _advice(unmapped: set[str | None]) -> str | None:
    statuses = sorted(status for status in unmapped if status)
    sentences = []
    if statuses:
        shown = ", ".join(f'"{clip(status, 48)}"' for status in statuses[:_STATUSES_IN_ADVICE])
        rest = (
            f" and {len(statuses) - _STATUSES_IN_ADVICE} more" if len(statuses) > _STATUSES_IN_ADVICE else ""
        )
        sentences.append(
            f"Nodes with the TIR status {shown}{rest} are not counted as ready."
            " Say what each word means in the source's spec.tir.nodeStates."
        )
    if None in unmapped:
        sentences.append("Nodes for which TIR gives no status are not counted as ready.")
    return " ".join(sentences) or None
