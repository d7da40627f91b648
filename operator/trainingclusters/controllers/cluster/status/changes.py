"""What changed between two statuses, as history entries and events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.conditions import Event
from trainingclusters.controllers.cluster.status.enrichment import Rank, rank
from trainingclusters.controllers.common.conditions import ConditionValue, stored_condition
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import (
    BATCH_JOB,
    Health,
    HistoryEntry,
    Node,
    Pool,
    State,
    Workload,
    missing_nodes,
)
from trainingclusters.wording import count, join_truncated, sentences

MAX_SINGLE_NODES = 10
"""If more nodes than this change at once, they share one history entry and one event."""

# By priority: an event that sums up many changes takes the first of these reasons that occurs.
_NODE_EVENTS = ("NodeUnhealthy", "MaintenanceScheduled", "NodeReplaced", "NodeRecovered", "NodeSuspect")
_EVENTS = {"StateChanged", "Recreated", "NodesMissing", *_NODE_EVENTS}
_WARNINGS = {"NodeUnhealthy", "NodeSuspect", "NodesMissing", "MaintenanceScheduled", "Recreated"}
# In these states, nodes are expected to come and go.
_SCALING_STATES = (State.CREATING, State.UPDATING, State.STOPPING)


def history_entries(
    before: ClusterStatus,
    after: ClusterStatus,
    *,
    nodes: Sequence[Node] | None,
    recreated: bool,
    now: datetime,
) -> list[HistoryEntry]:
    """The history entries for what differs between two statuses. A cluster's first read gives none.

    `nodes` has all of the cluster's nodes, including those that `after` has no room to list.
    """
    if before.last_sync_time is None:
        return []
    entry = partial(HistoryEntry, time=now)
    entries = []
    if recreated:
        entries.append(entry(action="Recreated", message="A new cluster has taken the name of the old one."))
    if before.state != after.state:
        message = sentences(f"The state changed from {before.state} to {after.state}.", after.detail)
        entries.append(entry(action="StateChanged", message=message, from_=before.state, to=after.state))
    if recreated or before.state == State.NOT_FOUND or after.state == State.NOT_FOUND:
        return entries
    entries += _pool_changes(before.pools, after.pools, now)
    if before.workloads is not None and after.workloads is not None:
        entries += _workload_changes(before.workloads, after.workloads, now)
    if nodes is not None and before.node_counts and before.node_counts.total is not None:
        entries += _summarised(list(_node_changes(before, nodes, now)), now)
        entries += _added_and_removed_nodes(before, nodes, now)
    return [*entries, *_missing_nodes(before, after, now)]


def _missing_nodes(before: ClusterStatus, after: ClusterStatus, now: datetime) -> Iterator[HistoryEntry]:
    was, is_ = (
        {} if each.state in _SCALING_STATES else missing_nodes(each.pools) for each in (before, after)
    )
    for pool in after.pools:
        if is_.get(pool.id, 0) > was.get(pool.id, 0):
            desired = count(pool.node_counts.desired or 0, "desired node")
            message = f"Pool {pool.id} is missing {is_[pool.id]} of its {desired}."
            yield HistoryEntry(time=now, action="NodesMissing", message=message, pool=pool.id)


def _pool_changes(before: Sequence[Pool], after: Sequence[Pool], now: datetime) -> Iterator[HistoryEntry]:
    def size(pool: Pool) -> str | None:
        desired, most = pool.node_counts.desired, pool.node_counts.max
        return None if desired is None else str(desired) if most in (None, desired) else f"{desired}-{most}"

    def plan(pool: Pool) -> str:
        return sentences(pool.billing.plan if pool.billing else None, pool.consumption)

    old, new = ({pool.id: pool for pool in pools} for pools in (before, after))
    for id_ in sorted(old.keys() | new.keys()):
        entry = partial(HistoryEntry, time=now, pool=id_)
        if id_ not in old:
            yield entry(action="PoolAdded", message=f"Pool {id_} was added.")
        elif id_ not in new:
            yield entry(action="PoolRemoved", message=f"Pool {id_} was removed.")
        else:
            for action, what, was, is_ in (
                ("PoolResized", "size", size(old[id_]), size(new[id_])),
                ("MachineTypeChanged", "machine type", old[id_].machine_type, new[id_].machine_type),
                ("PlanChanged", "plan", plan(old[id_]), plan(new[id_])),
            ):
                if was and is_ and was != is_:
                    message = f"The {what} of pool {id_} changed from {was} to {is_}."
                    yield entry(action=action, message=message, from_=was, to=is_)


def _workload_changes(
    before: Sequence[Workload], after: Sequence[Workload], now: datetime
) -> Iterator[HistoryEntry]:
    old, new = (
        # Batch jobs come and go so often that they would push all else out of the history.
        {(each.kind, each.project, each.id or each.name): each for each in side if each.kind != BATCH_JOB}
        for side in (before, after)
    )
    for action, verb, one, other in (
        ("WorkloadAdded", "appeared", new, old),
        ("WorkloadRemoved", "went", old, new),
    ):
        for key, each in one.items():
            if key not in other:
                where = f"in project {each.project}" if each.project else None
                message = sentences(each.kind, each.name or each.id, verb, where) + "."
                yield HistoryEntry(time=now, action=action, message=message)


def _node_changes(before: ClusterStatus, nodes: Sequence[Node], now: datetime) -> Iterator[HistoryEntry]:
    listed = {node.name: node for node in before.nodes_status or ()}
    # A status keeps the worst nodes, so any that it omitted were no worse than the best that it lists.
    worst_unlisted = (
        max(map(rank, listed.values()), default=Rank.LOGIN) if before.nodes_omitted else Rank.PLAIN
    )
    # A repair passes through Preparing, so by the time a node is ready only the history recalls its failure.
    last_action = {
        each.node: each.action
        for each in reversed(before.history)
        if each.action in ("NodeUnhealthy", "NodeRecovered")
    }

    def entry(node: Node, action: str, what: str, **values: str | None) -> HistoryEntry:
        message = f"Node {node.name} {what}"
        return HistoryEntry(time=now, action=action, message=message, node=node.name, pool=node.pool).replace(
            **values
        )

    for node in nodes:
        old = listed.get(node.name)
        if old is None and worst_unlisted <= Rank.UNHEALTHY:
            continue
        was_unhealthy = old is not None and old.health == Health.UNHEALTHY
        if old and old.instance_id and node.instance_id != old.instance_id:
            yield entry(node, "NodeReplaced", "has a new VM.", from_=old.instance_id, to=node.instance_id)
        if node.health == Health.UNHEALTHY and not was_unhealthy:
            yield entry(node, "NodeUnhealthy", sentences("is unhealthy.", node.detail))
        elif node.ready and (
            was_unhealthy or (old and not old.ready and last_action.get(node.name) == "NodeUnhealthy")
        ):
            yield entry(node, "NodeRecovered", "is ready again.")
        maybe_suspect = old.health == Health.SUSPECT if old else worst_unlisted <= Rank.SUSPECT
        if node.health == Health.SUSPECT and not maybe_suspect:
            yield entry(node, "NodeSuspect", sentences("is suspect.", node.detail))
        if before.maintenance is None or (old is None and worst_unlisted < Rank.PLAIN):
            continue
        if (due := node.maintenance) and not (
            old and old.maintenance and old.maintenance.window_start == due.window_start
        ):
            when = f" from {stamp(due.window_start)}" if due.window_start else ""
            yield entry(node, "MaintenanceScheduled", f"is due for maintenance{when}.")


def _summarised(entries: list[HistoryEntry], now: datetime) -> list[HistoryEntry]:
    """The entries, or a single one that sums them up if they concern too many nodes."""
    names = list(dict.fromkeys(each.node or "" for each in entries))
    if len(names) <= MAX_SINGLE_NODES:
        return entries
    counts = Counter(each.action for each in entries)
    actions = [action for action in _NODE_EVENTS if counts[action]]
    parts = ", ".join(f"{counts[action]} {action}" for action in actions)
    message = f"{len(names)} nodes changed ({parts}): {join_truncated(names, most=5)}."
    return [HistoryEntry(time=now, action=actions[0], message=message)]


def _added_and_removed_nodes(
    before: ClusterStatus, nodes: Sequence[Node], now: datetime
) -> Iterator[HistoryEntry]:
    old, new = {node.name for node in before.nodes_status or ()}, {node.name for node in nodes}
    growth = len(new) - len(old) - (before.nodes_omitted or 0)
    for action, verb, names, net in (
        ("NodesAdded", "added", sorted(new - old), growth),
        ("NodesRemoved", "removed", sorted(old - new), -growth),
    ):
        # Of a cluster too large to list, only the change in size can be told.
        number = net if before.nodes_omitted else len(names)
        if number > 0:
            which = "" if before.nodes_omitted else f": {join_truncated(names, most=5)}"
            yield HistoryEntry(time=now, action=action, message=f"{count(number, 'node')} {verb}{which}.")


def events(entries: Sequence[HistoryEntry]) -> list[Event]:
    """The Kubernetes events for those history entries that deserve one."""
    return [
        Event(
            each.action,
            each.message,
            warning=each.action in _WARNINGS
            or (each.action == "StateChanged" and each.to in (State.ERROR, State.NOT_FOUND, State.UNKNOWN)),
            node=each.node,
        )
        for each in entries
        if each.action in _EVENTS
    ]


def ready_events(previous: ClusterStatus, ready: ConditionValue) -> list[Event]:
    if (before := stored_condition(previous, "Ready")) is None or before.status == ready.status:
        return []
    message = f"Ready changed from {before.status} to {ready.status} ({ready.reason}). {ready.message}"
    return [Event("ReadyChanged", message, warning=before.status == "True")]
