"""The document of `topology`, and how it is built.

A status may leave nodes out, but it counts all of them for each group. So a group's total is always right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trainingclusters.cli.documents import ClusterDocument, DocumentWarning
from trainingclusters.cli.loading.nodes import NODE_DETAILS, ListedNode, NodeInventory
from trainingclusters.cli.sorting import natural_key
from trainingclusters.model.base import Model
from trainingclusters.model.facts import Health, NodeCounts, Placement, missing_nodes

if TYPE_CHECKING:
    from trainingclusters.api.cluster import ClusterStatus


USAGE_FIELDS = {"cpu": "cpu_percent", "gpu": "gpu_percent", "tpu": "tpu_percent"}
"""The field of a node's usage that each of these values of --by shows."""


class Group(Model):
    """The compute nodes of one sub-block or slice or, where their placement is unknown, of one pool."""

    block: str | None = None
    subblock: str | None = None
    slice: str | None = None
    pool: str | None = None
    total: int
    ready: int | None = None
    unhealthy: int | None = None
    suspect: int | None = None
    maintenance: int | None = None
    omitted: int
    """How many of the `total` are not in `nodes`."""
    missing: int = 0
    """How many desired nodes do not exist. They are not in `total`, and are known only by their pool."""
    nodes: tuple[ListedNode, ...]


class Topology(ClusterDocument):
    kind: str = "Topology"
    by: str
    maintenance_seen: bool
    omitted: int
    groups: tuple[Group, ...]


class _GroupKey(NamedTuple):
    slice: str | None = None
    block: str | None = None
    subblock: str | None = None
    pool: str | None = None


def usage_percent(node: ListedNode, by: str) -> int | None:
    value: int | None = getattr(node.usage, USAGE_FIELDS[by], None)
    return value


def build_topology(inventory: NodeInventory, *, by: str) -> Topology:
    cluster, status = inventory.cluster, inventory.cluster.status
    members: dict[_GroupKey, list[ListedNode]] = defaultdict(list)
    for node in inventory.nodes:
        if node.computes:
            at = node.topology or Placement()
            pool = None if status.topology else node.pool
            members[_GroupKey(at.slice, at.block, at.subblock, pool)].append(node)
    counted = _counts_by_group(status)
    seen = status.maintenance is not None
    health_seen = any(node.health == Health.HEALTHY for node in inventory.nodes)
    missing = {_GroupKey(pool=pool): number for pool, number in missing_nodes(status.pools).items()}
    places = sorted({*members, *counted, *missing}, key=lambda at: (not any(at[:3]), *map(natural_key, at)))
    groups = (
        _group(
            at, members[at], *counted.get(at, (NodeCounts(), None)), seen=seen, health_seen=health_seen
        ).replace(missing=missing.get(at, 0))
        for at in places
    )
    details = (*NODE_DETAILS, "Usage") if by in USAGE_FIELDS else NODE_DETAILS
    return Topology(
        cluster=cluster.summary(),
        time=cluster.now,
        warnings=(*cluster.warnings(*details), *inventory.warnings, *_no_data_warnings(inventory, by)),
        by=by,
        maintenance_seen=seen,
        omitted=inventory.omitted,
        groups=tuple(group for group in groups if group.total or group.missing),
    )


def _counts_by_group(status: ClusterStatus) -> dict[_GroupKey, tuple[NodeCounts, int | None]]:
    """Returns what the status counts for each group: its nodes, and those with maintenance due."""
    if status.topology:
        return {
            _GroupKey(each.slice, each.block, each.subblock): (each.node_counts, each.maintenance_nodes)
            for each in status.topology
        }
    return {
        _GroupKey(pool=pool.id): (pool.node_counts, None) for pool in status.pools if pool.role != "Login"
    }


def _group(
    key: _GroupKey,
    nodes: Sequence[ListedNode],
    counts: NodeCounts,
    due: int | None,
    *,
    seen: bool,
    health_seen: bool,
) -> Group:
    omitted = max(0, (counts.total or 0) - len(nodes))
    if not omitted:
        healths = [node.health for node in nodes]
        counts = NodeCounts(
            ready=sum(node.ready for node in nodes),
            unhealthy=healths.count(Health.UNHEALTHY),
            suspect=healths.count(Health.SUSPECT),
        )
        due = sum(node.maintenance is not None for node in nodes) if seen else None
    # Show no zero for unhealthy or suspect nodes where the health of some is unknown.
    health_known = all(node.health != Health.UNKNOWN for node in nodes) and (health_seen or not omitted)
    return Group(
        **key._asdict(),
        total=len(nodes) + omitted,
        ready=counts.ready,
        unhealthy=counts.unhealthy if health_known or counts.unhealthy else None,
        suspect=counts.suspect if health_known or counts.suspect else None,
        maintenance=due,
        omitted=omitted,
        nodes=tuple(nodes),
    )


def _no_data_warnings(inventory: NodeInventory, by: str) -> Iterator[DocumentWarning]:
    status = inventory.cluster.status
    detail = "Usage" if by in USAGE_FIELDS else "Instances"
    reported = next((each.message for each in status.unavailable if each.detail == detail), None)
    fix = (
        reported
        or f"It needs {detail} in the spec.details of source {inventory.cluster.spec.source_ref.name}."
    )
    if by == "maintenance" and status.maintenance is None:
        yield DocumentWarning(reason="NoData", message=f"Maintenance cannot be seen. {fix}")
    elif by in USAGE_FIELDS and all(usage_percent(node, by) is None for node in inventory.nodes):
        message = f"No node reports {by.upper()} use." + ("" if status.usage else f" {fix}")
        yield DocumentWarning(reason="NoData", message=message)
