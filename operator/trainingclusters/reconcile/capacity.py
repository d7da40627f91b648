"""Judges the capacity contract. A node counts only when all that the contract asks of it can be seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trainingclusters.api.base import duration
from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.conditions import Reason
from trainingclusters.api.facts import Health, Node, Pool
from trainingclusters.api.readiness import Readiness
from trainingclusters.api.source import Detail
from trainingclusters.reconcile import rollups
from trainingclusters.reconcile.nodes import Details
from trainingclusters.reconcile.outcome import earliest
from trainingclusters.reconcile.words import count, sentences, some


@dataclass(frozen=True, slots=True)
class Capacity:
    shortfall: Reason | None
    """None when the minimums are met."""
    message: str
    changes_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Sight:
    """How far the details can be relied on."""

    details: Details
    lifetime: timedelta
    """How long a detail's last values stay good enough to judge by."""
    stored: ClusterStatus
    """If it met this very contract, it vouches for the VMs that it knows until the details are first read."""

    def stored_vms(self, nodes: Sequence[Node]) -> list[Node]:
        listed = {node.name: node.instance_id for node in self.stored.nodes_status or ()}
        return [
            node
            for node in nodes
            if (listed[node.name] == node.instance_id if node.name in listed else self.stored.nodes_omitted)
        ]


def needed_details(contract: Readiness, wanted: Sequence[Detail]) -> dict[Detail, str]:
    """Each with the field that needs it."""
    needs = {}
    if contract.no_maintenance_within is not None:
        needs[Detail.INSTANCES] = "noMaintenanceWithin"
    if contract.require_healthy and Detail.HEALTH in wanted:
        needs[Detail.HEALTH] = "requireHealthy"
    return needs


def unread(detail: Detail, field: str) -> str:
    return f"{field} needs a recent read of the {detail} detail. If it fails, status.unavailable says why."


def judge(
    contract: Readiness, *, pools: Sequence[Pool], nodes: Sequence[Node] | None, sight: Sight, now: datetime
) -> Capacity:
    scope = ""
    if contract.pool is not None:
        names = [pool.id for pool in rollups.compute_pools(pools)]
        if contract.pool not in names:
            message = (
                f"spec.readiness.pool is {contract.pool}, but the compute pools are: {some(names) or 'none'}."
            )
            return Capacity(Reason.POOL_NOT_FOUND, message)
        pools = [pool for pool in pools if pool.id == contract.pool]
        scope = f" in pool {contract.pool}"

    need_nodes = _nodes_needed(contract, desired=rollups.node_counts(pools, None).desired)
    need_accelerators = contract.min_ready_accelerators or 0
    if need_nodes is None:
        message = "The provider does not say how many nodes are desired. Give minReadyNodes as a count."
        return Capacity(Reason.CAPACITY_UNKNOWN, message)
    if nodes is None:
        if need_nodes or need_accelerators:
            return Capacity(Reason.CAPACITY_UNKNOWN, "The nodes cannot be seen; status.unavailable says why.")
        return Capacity(None, "The cluster is running, and no ready node is required.")

    ready = [node for node in nodes if node.computes and node.ready and contract.pool in (None, node.pool)]
    eligible, changes_at = _eligible(ready, contract, now)
    certain, doubt, expires = _certain(eligible, contract, sight, now)
    size = rollups.accelerators_of(pools)

    def enough(counted: Sequence[Node], *, if_unknown: int) -> bool:
        sizes = (if_unknown if (each := size(node)) is None else each for node in counted)
        return len(counted) >= need_nodes and sum(sizes) >= need_accelerators

    have, need = count(len(eligible), "node"), count(need_nodes, "node")
    if need_accelerators:
        have += f" with {count(sum(size(node) or 0 for node in eligible), 'accelerator')}"
        need = (f"{need} and " if need_nodes else "") + count(need_accelerators, "accelerator")
    left_out = len(ready) - len(eligible)
    message = sentences(
        f"Ready{scope}: {have}. Required: {need}.",
        f"spec.readiness leaves out {count(left_out, 'node')} for health or maintenance."
        if left_out
        else None,
    )
    changes_at = earliest(changes_at, expires)
    if enough(certain, if_unknown=0):
        return Capacity(None, message, changes_at)
    if not enough(eligible, if_unknown=need_accelerators):
        return Capacity(Reason.INSUFFICIENT_CAPACITY, message, changes_at)
    if enough(eligible, if_unknown=0) and doubt:
        return Capacity(Reason.CAPACITY_UNKNOWN, doubt, changes_at)
    message = "The accelerators of this machine type are not known. Use minReadyNodes instead."
    return Capacity(Reason.CAPACITY_UNKNOWN, message, changes_at)


def _nodes_needed(contract: Readiness, *, desired: int | None) -> int | None:
    minimum = contract.min_ready_nodes
    if isinstance(minimum, str):
        return None if desired is None else max(1, -(-desired * int(minimum.removesuffix("%")) // 100))
    if minimum is not None:
        return minimum
    return int(contract.min_ready_accelerators is None and desired != 0)


def _eligible(ready: list[Node], contract: Readiness, now: datetime) -> tuple[list[Node], datetime | None]:
    """The nodes with nothing known against them, and when the next maintenance window comes too near."""
    if contract.require_healthy:
        ready = [node for node in ready if node.health == Health.HEALTHY]
    if contract.no_maintenance_within is None:
        return ready, None
    margin = duration(contract.no_maintenance_within)
    clear, deadlines = [], []
    for node in ready:
        if node.maintenance is None:
            clear.append(node)
        elif (
            (start := node.maintenance.window_start)
            and start > now + margin
            and node.maintenance.status != "ONGOING"
        ):
            clear.append(node)
            deadlines.append(start - margin)
    return clear, earliest(*deadlines)


def _certain(
    eligible: list[Node], contract: Readiness, sight: Sight, now: datetime
) -> tuple[list[Node], str | None, datetime | None]:
    """Those of the nodes that the details vouch for, why there are fewer, and when that runs out."""
    details = sight.details
    certain, doubt, expires = eligible, None, None
    for detail, field in needed_details(contract, details.wanted).items():
        if detail not in details.wanted:
            return [], f"{field} needs the {detail} detail. Add it to the source's spec.details.", None
        reading = details.readings.get(detail)
        if reading is None:
            certain = sight.stored_vms(certain) if sight.stored.minimums_met_since else []
            doubt = unread(detail, field)
            continue
        if detail is Detail.HEALTH and reading.fault and reading.fault.reason == Reason.NOT_OFFERED:
            continue
        if reading.time is None or now >= reading.time + sight.lifetime:
            return [], unread(detail, field), None
        expires = earliest(expires, reading.time + sight.lifetime)
        if detail is Detail.INSTANCES:
            certain = [node for node in certain if details.about(detail, node.name, node.instance_id)]
            doubt = unread(detail, field)
    return certain, doubt, expires
