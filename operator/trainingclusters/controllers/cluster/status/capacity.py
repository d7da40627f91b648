"""Judges a cluster's nodes against `spec.readiness`.

The nodes are narrowed down in steps: those in the scope, those of them that are ready, those that are
eligible by the rules on health and maintenance, and those that recently read details confirm. The minimums
must be met by the last. If only unconfirmed nodes are lacking, the capacity is unknown rather than too small.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import filterfalse

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.readiness import Readiness
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.controllers.cluster.status.health import no_slurm_state_message
from trainingclusters.controllers.cluster.status.minimums import minimums_of
from trainingclusters.controllers.cluster.status.scope import Unschedulable, scope_of, unknown_model_message
from trainingclusters.controllers.cluster.status.unready import is_broken, remembered, signals_of
from trainingclusters.model.base import duration, earliest
from trainingclusters.model.facts import Detail, Health, Node, NodeState, Role, Signal
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Snapshot
from trainingclusters.model.providers import is_under_way
from trainingclusters.wording import count, join_truncated, sentences


@dataclass(frozen=True, slots=True)
class Capacity:
    shortfall: Reason | None
    """Why the cluster is not Ready, or None if the minimums are known to be met."""
    message: str
    changes_at: datetime | None = None
    """When the next maintenance window comes within `noMaintenanceWithin`."""
    stale_at: datetime | None = None
    """When a needed detail turns stale, unless it is read again."""
    counted: Sequence[Node] | None = None
    """The nodes that count towards the minimums, if they are known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailFreshness:
    """How far the details can be relied on."""

    details: Details
    lifetime: timedelta
    """How long a detail's last values stay good enough to decide Ready by."""
    stored: ClusterStatus
    stored_valid_until: datetime | None
    """After a restart, the nodes of a stored status that met the minimums count as confirmed until the
    details are read, but not beyond this time. None if they do not count."""
    needed: Mapping[Detail, str]
    """The details that Ready depends on, each with the name of what needs it, for messages."""

    def unread_message(self, detail: Detail) -> str:
        read = self.details.observations.get(detail)
        # Until the first read after a restart, the stored cause stands.
        fault = read.fault if read else next((u for u in self.stored.unavailable if u.detail == detail), None)
        need = f"{self.needed[detail]} needs a recent read of the {detail} detail."
        return sentences(need, fault.message if fault else None)

    def stored_vms(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes that the stored status has with the same VM, or may have omitted for lack of room."""
        listed = {node.name: node.instance_id for node in self.stored.nodes_status or ()}
        return [
            node
            for node in nodes
            if (listed[node.name] == node.instance_id if node.name in listed else self.stored.nodes_omitted)
        ]


def needed_details(readiness: Readiness, source: SourceSpec, snapshot: Snapshot) -> dict[Detail, str]:
    needs = {}
    if readiness.no_maintenance_within is not None and not snapshot.has_maintenance:
        needs[Detail.INSTANCES] = "noMaintenanceWithin"
    if Detail.HEALTH in source.polled_details and Detail.HEALTH in source.info.details:
        needs[Detail.HEALTH] = "Ready"
    return needs


def evaluate_capacity(
    readiness: Readiness,
    *,
    snapshot: Snapshot,
    nodes: Sequence[Node] | None,
    freshness: DetailFreshness,
    now: datetime,
) -> Capacity:
    """Whether the minimums are met, and the message for Ready. `nodes` is None if they cannot be seen."""
    last_known = remembered(freshness.stored.nodes_status or ()) if nodes is None else nodes
    if why := why_no_login(snapshot, last_known, all_listed=nodes is not None):
        return Capacity(Reason.LOGIN_UNAVAILABLE, f"No job can be submitted. {why}")
    if isinstance(scope := scope_of(readiness, snapshot), Unschedulable):
        return Capacity(*scope)
    members = scope.members(last_known)
    broken = snapshot.unnamed_failures or any(map(is_broken, members))
    if (minimums := minimums_of(readiness, scope, members, broken=broken)) is None:
        message = "The provider does not say how many nodes are desired. Give minReadyNodes as a count."
        return Capacity(Reason.CAPACITY_UNKNOWN, message)
    needs_nodes = any(each.needed for each in minimums)
    if nodes is None and needs_nodes:
        return Capacity(Reason.CAPACITY_UNKNOWN, "The nodes cannot be seen; status.unavailable says why.")

    ready = [node for node in members if node.ready]
    eligible, changes_at = _eligible(ready, readiness, now)
    if not (eligible or needs_nodes) and (powered_down := scope.members(snapshot.powered_down_samples)):
        # No node need be up, but a job must be able to power one up.
        clear, changes_at = _eligible(powered_down, readiness.replace(require_healthy=None), now)
        if not clear:
            message = f"Every node{scope.phrase} has maintenance within {readiness.no_maintenance_within}."
            return Capacity(Reason.INSUFFICIENT_CAPACITY, message)
    confirmed, why_unknown, stale_at = _confirmed_by_details(eligible, snapshot, freshness, now)
    if confirmed and scope.unknown_model_pools:
        confirmed = [node for node in confirmed if node.pool not in scope.unknown_model_pools]
        why_unknown = unknown_model_message(scope.unknown_model_pools)

    def enough(counted: Sequence[Node], *, at_best: bool = False) -> bool:
        """With `at_best`, a node whose accelerators are unknown counts as having all that are needed."""
        return all(
            each.reached(counted, if_unknown=each.needed * at_best) >= each.needed for each in minimums
        )

    message = sentences(*(each.describe(eligible, scope.phrase) for each in minimums))
    if nodes is None:
        message = "The cluster is running, and no ready node is required."
    elif left_out := len(ready) - len(eligible):
        message += f" spec.readiness leaves out {count(left_out, 'node')} for health or maintenance."
    shortfall = None
    if confirmed is None or not enough(confirmed):
        shortfall = Reason.CAPACITY_UNKNOWN
        if not enough(eligible, at_best=True):
            shortfall = Reason.INSUFFICIENT_CAPACITY
        elif why_unknown and (scope.unknown_model_pools or enough(eligible)):
            message = why_unknown
        else:
            message = "The accelerators of this machine type are not known. Use minReadyNodes instead."
    return Capacity(shortfall, message, changes_at, stale_at, None if nodes is None else confirmed)


def why_no_login(snapshot: Snapshot, nodes: Sequence[Node], *, all_listed: bool) -> str | None:
    """A sentence if the cluster should have login nodes and each is known to be down or gone.

    Slurm's state does not count, because a node that takes no jobs can still submit them.
    """
    logins = [node for node in nodes if not node.computes]
    down = [
        node.name
        for node in logins
        if signals_of(node) & {Signal.NODES, Signal.VM}
        # A remembered node has the state Unknown, whatever it was seen in.
        and (node.state != NodeState.UNKNOWN or node.health == Health.UNHEALTHY or not all_listed)
    ]
    desired = sum(pool.node_counts.desired or 0 for pool in snapshot.pools if pool.role == Role.LOGIN)
    if desired and all_listed and not logins:
        return "The cluster should have a login node, and the provider lists none."
    if down and len(down) >= max(len(logins), 0 if all_listed else desired):
        return f"Every login node is down: {join_truncated(down, most=5)}."
    return None


def _eligible(ready: list[Node], readiness: Readiness, now: datetime) -> tuple[list[Node], datetime | None]:
    """The nodes that pass `requireHealthy` and `noMaintenanceWithin`, and when the next will fail them."""
    if readiness.require_healthy:
        ready = [node for node in ready if node.health == Health.HEALTHY]
    if readiness.no_maintenance_within is None:
        return ready, None
    margin = duration(readiness.no_maintenance_within)
    clear, deadlines = [], []
    for node in ready:
        if (due := node.maintenance) is None:
            clear.append(node)
        elif due.window_start and due.window_start > now + margin and not is_under_way(due):
            clear.append(node)
            deadlines.append(due.window_start - margin)
    return clear, earliest(*deadlines)


def _confirmed_by_details(
    eligible: list[Node], snapshot: Snapshot, freshness: DetailFreshness, now: datetime
) -> tuple[list[Node] | None, str | None, datetime | None]:
    """The nodes that fresh details cover, why the others are left out, and when a detail turns stale.

    The nodes are None if `Health` is stale. No minimum is met then, not even one of zero, because a broken
    node that cannot be seen could have raised it.
    """
    details = freshness.details
    confirmed, why_unknown, stale_at = eligible, None, None
    for detail, needed_by in freshness.needed.items():
        if detail not in details.wanted:
            why_unknown = (
                f"{needed_by} needs the {detail} detail in the source's spec.details, if its provider has it."
            )
            confirmed = []
            continue
        read = details.observations.get(detail)
        until = freshness.stored_valid_until if read is None else read.time and read.time + freshness.lifetime
        why_unknown = why_unknown if len(confirmed) < len(eligible) else freshness.unread_message(detail)
        if until is None or now >= until:
            if detail is Detail.HEALTH:
                return None, freshness.unread_message(detail), None
            confirmed = []
            continue
        stale_at = earliest(stale_at, until)
        if read is None:
            confirmed = freshness.stored_vms(confirmed)
        elif detail is Detail.INSTANCES:
            confirmed = [node for node in confirmed if details.node_data(detail, node.name, node.instance_id)]
        elif snapshot.slurm_state_missing and (
            lacking := list(filterfalse(details.has_slurm_state, confirmed))
        ):
            confirmed = list(filter(details.has_slurm_state, confirmed))
            why_unknown = why_unknown if read.fault else no_slurm_state_message(lacking)
    return confirmed, why_unknown, stale_at
