"""Evaluates `spec.readiness`, the contract. A node counts only if all that it asks for can be seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trainingclusters.api.base import duration, earliest
from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.conditions import Reason
from trainingclusters.api.facts import Detail, Health, Node
from trainingclusters.api.observation import Snapshot
from trainingclusters.api.providers import is_under_way
from trainingclusters.api.readiness import Readiness
from trainingclusters.reconcile.status import rollups
from trainingclusters.reconcile.status.enrichment import Details
from trainingclusters.reconcile.status.scope import Refusal, no_model, scope_of
from trainingclusters.reconcile.status.unready import is_broken, remembered
from trainingclusters.reconcile.words import count

_SLURM = "Slurm's state"


@dataclass(frozen=True, slots=True)
class Capacity:
    shortfall: Reason | None
    """None when the minimums are met."""
    message: str
    changes_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailFreshness:
    """How far the details can be relied on."""

    details: Details
    lifetime: timedelta
    """How long a detail's last values stay good enough to decide Ready by."""
    stored: ClusterStatus
    stored_valid_until: datetime | None
    """After a restart, the VMs in a stored status that met the contract count until the details are read,
    but not beyond this time."""
    needed: Mapping[Detail, str]
    """The details that Ready rests on, each with the name of what needs it."""

    def stored_vms(self, nodes: Sequence[Node]) -> list[Node]:
        listed = {node.name: node.instance_id for node in self.stored.nodes_status or ()}
        return [
            node
            for node in nodes
            if (listed[node.name] == node.instance_id if node.name in listed else self.stored.nodes_omitted)
        ]


def needed_details(contract: Readiness, wanted: Sequence[Detail], snapshot: Snapshot) -> dict[Detail, str]:
    needs = {}
    if contract.no_maintenance_within is not None and not snapshot.has_maintenance:
        needs[Detail.INSTANCES] = "noMaintenanceWithin"
    if Detail.HEALTH in wanted and snapshot.slurm_unseen:
        needs[Detail.HEALTH] = _SLURM
    elif Detail.HEALTH in wanted and contract.require_healthy:
        needs[Detail.HEALTH] = "requireHealthy"
    return needs


def unread(detail: Detail, field: str) -> str:
    return f"{field} needs a recent read of the {detail} detail. If it fails, status.unavailable says why."


def evaluate(
    contract: Readiness,
    *,
    snapshot: Snapshot,
    nodes: Sequence[Node] | None,
    freshness: DetailFreshness,
    now: datetime,
) -> Capacity:
    if isinstance(scope := scope_of(contract, snapshot), Refusal):
        return Capacity(*scope)
    last_known = remembered(freshness.stored.nodes_status or ()) if nodes is None else nodes
    members = scope.members(last_known)
    need_nodes = _nodes_needed(
        contract,
        desired=rollups.node_counts(scope.pools, None).desired,
        broken=snapshot.unnamed_failures or any(map(is_broken, members)),
    )
    need_accelerators = contract.min_ready_accelerators or 0
    if need_nodes is None:
        message = "The provider does not say how many nodes are desired. Give minReadyNodes as a count."
        return Capacity(Reason.CAPACITY_UNKNOWN, message)
    if nodes is None and (need_nodes or need_accelerators):
        return Capacity(Reason.CAPACITY_UNKNOWN, "The nodes cannot be seen; status.unavailable says why.")

    ready = [node for node in members if node.ready]
    eligible, changes_at = _eligible(ready, contract, now)
    certain, why_unknown, expires = _certain(eligible, freshness, now)
    if certain and scope.unsure:
        certain = [node for node in certain if node.pool not in scope.unsure]
        why_unknown = no_model(scope.unsure)
    size = scope.accelerators_of()

    def enough(counted: Sequence[Node], *, if_unknown: int) -> bool:
        sizes = (if_unknown if (each := size(node)) is None else each for node in counted)
        return len(counted) >= need_nodes and sum(sizes) >= need_accelerators

    accelerators = sum(size(node) or 0 for node in eligible)
    message = _compared(len(eligible), need_nodes, accelerators, need_accelerators, scope.words)
    if nodes is None:
        message = "The cluster is running, and no ready node is required."
    elif left_out := len(ready) - len(eligible):
        message += f" spec.readiness leaves out {count(left_out, 'node')} for health or maintenance."
    changes_at = earliest(changes_at, expires)
    if certain is not None and enough(certain, if_unknown=0):
        return Capacity(None, message, changes_at)
    if not enough(eligible, if_unknown=need_accelerators):
        return Capacity(Reason.INSUFFICIENT_CAPACITY, message, changes_at)
    if why_unknown and (scope.unsure or enough(eligible, if_unknown=0)):
        return Capacity(Reason.CAPACITY_UNKNOWN, why_unknown, changes_at)
    message = "The accelerators of this machine type are not known. Use minReadyNodes instead."
    return Capacity(Reason.CAPACITY_UNKNOWN, message, changes_at)


def _compared(nodes: int, need_nodes: int, accelerators: int, need_accelerators: int, scope: str) -> str:
    ready = "is ready" if nodes == 1 else "are ready"
    if need_nodes > max(nodes, 1) and not need_accelerators:
        return f"{nodes} of the {need_nodes} required nodes{scope} {ready}."
    have, need = f"{count(nodes, 'node')}{scope} {ready}", count(need_nodes, "node")
    if need_accelerators:
        have += f", with {count(accelerators, 'accelerator')}"
        need = (f"{need} and " if need_nodes else "") + count(need_accelerators, "accelerator")
    return f"{have}. The minimum is {need}."


def _nodes_needed(contract: Readiness, *, desired: int | None, broken: bool) -> int | None:
    minimum = contract.min_ready_nodes
    if isinstance(minimum, str):
        return None if desired is None else max(1, -(-desired * int(minimum.removesuffix("%")) // 100))
    if minimum is not None:
        return minimum
    return int(contract.min_ready_accelerators is None and (desired != 0 or broken))


def _eligible(ready: list[Node], contract: Readiness, now: datetime) -> tuple[list[Node], datetime | None]:
    """The nodes that pass the contract's health and maintenance rules, and when one will next fail them."""
    if contract.require_healthy:
        ready = [node for node in ready if node.health == Health.HEALTHY]
    if contract.no_maintenance_within is None:
        return ready, None
    margin = duration(contract.no_maintenance_within)
    clear, deadlines = [], []
    for node in ready:
        if (due := node.maintenance) is None:
            clear.append(node)
        elif due.window_start and due.window_start > now + margin and not is_under_way(due):
            clear.append(node)
            deadlines.append(due.window_start - margin)
    return clear, earliest(*deadlines)


def _certain(
    eligible: list[Node], freshness: DetailFreshness, now: datetime
) -> tuple[list[Node] | None, str | None, datetime | None]:
    """The nodes that fresh details cover, why others are left out, and when the details turn stale.

    None without Slurm's state: a broken node may then be hidden, which could raise the minimum from zero.
    """
    details = freshness.details
    certain, why_unknown, expires = eligible, None, None
    for detail, field in freshness.needed.items():
        if detail not in details.wanted:
            why_unknown = f"{field} needs the {detail} detail. Add it to the source's spec.details."
            certain = []
            continue
        seen = details.observations.get(detail)
        if detail is Detail.HEALTH and seen and seen.fault and seen.fault.reason == Reason.NOT_OFFERED:
            continue
        until = freshness.stored_valid_until if seen is None else seen.time and seen.time + freshness.lifetime
        why_unknown = why_unknown if len(certain) < len(eligible) else unread(detail, field)
        if until is None or now >= until:
            if field == _SLURM:
                return None, unread(detail, field), None
            certain = []
            continue
        expires = earliest(expires, until)
        if seen is None:
            certain = freshness.stored_vms(certain)
        elif detail is Detail.INSTANCES or field == _SLURM:
            certain = [node for node in certain if details.about(detail, node.name, node.instance_id)]
    return certain, why_unknown, expires
