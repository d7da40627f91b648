"""Exact counts and averages over all of a cluster's nodes, including those that the status omits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean
from typing import Any, TypeVar

from trainingclusters.api.cluster import (
    AcceleratorCounts,
    ClusterUsage,
    MaintenanceWindow,
    PoolUsage,
    Summary,
    TopologyGroup,
    UsageRange,
)
from trainingclusters.model.base import latest
from trainingclusters.model.facts import (
    Allocation,
    Figures,
    Health,
    Node,
    NodeCounts,
    Pool,
    Usage,
    compute_pools,
)

K = TypeVar("K", bound=Hashable)


def exact_sum(values: Iterable[int | None]) -> int | None:
    """The sum, or None if any value is missing, because a partial sum would be taken for the whole."""
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def accelerators_of(pools: Sequence[Pool]) -> Callable[[Node], int | None]:
    """A function that gives a node's accelerators: its own count, or else its pool's, or else None."""
    sizes: dict[str | None, int | None] = {pool.id: pool.accelerator_count for pool in pools}

    def of(node: Node) -> int | None:
        if node.accelerators and node.accelerators.total is not None:
            return node.accelerators.total
        return sizes.get(node.pool, None if node.computes else 0)

    return of


def _grouped(nodes: Iterable[Node], key: Callable[[Node], K]) -> dict[K, list[Node]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return groups


def _counted(
    nodes: Sequence[Node] | None, *, desired: int | None = None, most: int | None = None
) -> NodeCounts:
    if nodes is None:
        return NodeCounts(desired=desired, max=most)
    healths = [node.health for node in nodes]
    return NodeCounts(
        desired=desired,
        max=most,
        total=len(nodes),
        ready=sum(node.ready for node in nodes),
        unhealthy=healths.count(Health.UNHEALTHY),
        suspect=healths.count(Health.SUSPECT),
    )


def with_counts(pools: Sequence[Pool], nodes: Sequence[Node] | None) -> tuple[Pool, ...]:
    """The pools, each with the counts of its nodes."""
    if nodes is None:
        return tuple(pools)
    members = _grouped(nodes, lambda node: node.pool)
    return tuple(
        pool.replace(
            node_counts=_counted(
                members[pool.id], desired=pool.node_counts.desired, most=pool.node_counts.max
            )
        )
        for pool in pools
    )


def node_counts(pools: Sequence[Pool], compute: Sequence[Node] | None) -> NodeCounts:
    if not pools:  # Without its pools, what a cluster desires is unknown and not zero.
        return _counted(compute)
    counts = [pool.node_counts for pool in compute_pools(pools)]
    return _counted(
        compute,
        desired=exact_sum(each.desired for each in counts),
        most=exact_sum(each.max for each in counts),
    )


def _desired_accelerators(pool: Pool) -> int | None:
    nodes, each = pool.node_counts.desired, pool.accelerator_count
    return 0 if 0 in (nodes, each) else None if nodes is None or each is None else nodes * each


def accelerator_counts(pools: Sequence[Pool], compute: Sequence[Node]) -> AcceleratorCounts | None:
    size = accelerators_of(pools)
    total = exact_sum(map(size, compute))
    if total is None or (
        not compute and any(pool.accelerator_count is None for pool in compute_pools(pools))
    ):
        return None
    allocations = [(node, node.accelerators or Allocation()) for node in compute if size(node)]
    allocated = exact_sum(allocation.allocated for _, allocation in allocations) if allocations else None
    reports_free = any(allocation.free is not None for _, allocation in allocations)
    return AcceleratorCounts(
        desired=exact_sum(map(_desired_accelerators, compute_pools(pools))) if pools else None,
        total=total,
        ready=sum(size(node) or 0 for node in compute if node.ready),
        allocated=allocated,
        free=exact_sum(allocation.free for node, allocation in allocations if node.ready)
        if reports_free
        else None,
    )


def topology(compute: Sequence[Node], *, maintenance_seen: bool) -> tuple[TopologyGroup, ...] | None:
    def group_key(node: Node) -> tuple[str, str, str]:
        at = node.topology
        return (at.block or "", at.subblock or "", at.slice or "") if at else ("", "", "")

    groups = _grouped(compute, group_key)
    if not any(map(any, groups)):
        return None
    return tuple(
        TopologyGroup(
            block=block or None,
            subblock=subblock or None,
            slice=slice_ or None,
            node_counts=_counted(nodes),
            maintenance_nodes=sum(node.maintenance is not None for node in nodes)
            if maintenance_seen
            else None,
            usage=_usage_range(nodes),
        )
        for (block, subblock, slice_), nodes in sorted(groups.items())
    )


def maintenance(pools: Sequence[Pool], nodes: Sequence[Node]) -> tuple[MaintenanceWindow, ...]:
    size = accelerators_of(pools)
    groups = _grouped(nodes, lambda node: node.maintenance and node.maintenance.replace(can_reschedule=None))
    windows = (
        MaintenanceWindow(
            window_start=window.window_start,
            window_end=window.window_end,
            type=window.type,
            status=window.status,
            nodes=len(affected),
            accelerators=exact_sum(map(size, affected)),
        )
        for window, affected in groups.items()
        if window
    )
    return tuple(
        sorted(
            windows,
            key=lambda each: (each.window_start.timestamp() if each.window_start else 0, each.to_json()),
        )
    )


def _figures(samples: Sequence[Usage], combine: Callable[[list[int]], float]) -> dict[str, Any]:
    """Combines each figure over the samples that have it."""
    columns = {
        name: [value for sample in samples if (value := getattr(sample, name)) is not None]
        for name in Figures.model_fields
    }
    return {name: round(combine(values)) for name, values in columns.items() if values}


def _usage_range(nodes: Sequence[Node]) -> UsageRange | None:
    if samples := [node.usage for node in nodes if node.usage]:
        return UsageRange(min=Figures(**_figures(samples, min)), max=Figures(**_figures(samples, max)))
    return None


def _average(nodes: Sequence[Node]) -> dict[str, Any]:
    samples = [node.usage for node in nodes if node.usage]
    newest = latest(*(sample.sample_time for sample in samples))
    return _figures(samples, fmean) | {"sample_time": newest}


def usage(nodes: Sequence[Node]) -> ClusterUsage | None:
    if not (measured := [node for node in nodes if node.usage]):
        return None
    pools = _grouped(measured, lambda node: node.pool or "")
    return ClusterUsage(
        **_average([node for node in measured if node.computes]),
        pools=tuple(PoolUsage(id=id_, **_average(members)) for id_, members in sorted(pools.items()) if id_),
    )


def summary(pools: Sequence[Pool], nodes: NodeCounts, accelerators: AcceleratorCounts | None) -> Summary:
    def joined(words: Iterable[str | None]) -> str | None:
        return ",".join(sorted({word for word in words if word})) or None

    return Summary(
        nodes=nodes.ratio,
        accelerators=f"{accelerators.ready}/{max(accelerators.desired or 0, accelerators.total)}"
        if accelerators
        else None,
        machine_types=joined(pool.machine_type for pool in compute_pools(pools)),
        consumption=joined(pool.consumption for pool in compute_pools(pools)),
    )
