"""Groups a cluster's compute nodes by where they sit. The status counts even those that it leaves out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.nodes import Group, ListedNode, Topology
from trainingclusters.cli.reports.inventory import NodeInventory
from trainingclusters.cli.reports.nodes import NODE_DETAILS
from trainingclusters.cli.sorting import natural
from trainingclusters.model.facts import Health, NodeCounts, Placement, missing_nodes

FIGURES = {"cpu": "cpu_percent", "gpu": "gpu_percent", "tpu": "tpu_percent"}


class _Place(NamedTuple):
    slice: str | None = None
    block: str | None = None
    subblock: str | None = None
    pool: str | None = None


def percent(node: ListedNode, by: str) -> int | None:
    value: int | None = getattr(node.usage, FIGURES[by], None)
    return value


def topology_report(inventory: NodeInventory, *, by: str) -> Topology:
    cluster, status = inventory.cluster, inventory.cluster.status
    members: dict[_Place, list[ListedNode]] = defaultdict(list)
    for node in inventory.nodes:
        if node.computes:
            at = node.topology or Placement()
            pool = None if status.topology else node.pool
            members[_Place(at.slice, at.block, at.subblock, pool)].append(node)
    counted = _counted(status)
    seen = status.maintenance is not None
    health_seen = any(node.health == Health.HEALTHY for node in inventory.nodes)
    missing = {_Place(pool=pool): number for pool, number in missing_nodes(status.pools).items()}
    places = sorted({*members, *counted, *missing}, key=lambda at: (not any(at[:3]), *map(natural, at)))
    groups = (
        _group(
            at, members[at], *counted.get(at, (NodeCounts(), None)), seen=seen, health_seen=health_seen
        ).replace(missing=missing.get(at, 0))
        for at in places
    )
    details = (*NODE_DETAILS, "Usage") if by in FIGURES else NODE_DETAILS
    return Topology(
        cluster=cluster.subject(),
        time=cluster.now,
        warnings=(*cluster.caveats(*details), *inventory.caveats, *_no_data_warnings(inventory, by)),
        by=by,
        maintenance_seen=seen,
        omitted=inventory.omitted,
        groups=tuple(group for group in groups if group.total or group.missing),
    )


def _counted(status: ClusterStatus) -> dict[_Place, tuple[NodeCounts, int | None]]:
    if status.topology:
        return {
            _Place(each.slice, each.block, each.subblock): (each.node_counts, each.maintenance_nodes)
            for each in status.topology
        }
    return {_Place(pool=pool.id): (pool.node_counts, None) for pool in status.pools if pool.role != "Login"}


def _group(
    place: _Place,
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
        **place._asdict(),
        total=len(nodes) + omitted,
        ready=counts.ready,
        unhealthy=counts.unhealthy if health_known or counts.unhealthy else None,
        suspect=counts.suspect if health_known or counts.suspect else None,
        maintenance=due,
        omitted=omitted,
        nodes=tuple(nodes),
    )


def _no_data_warnings(inventory: NodeInventory, by: str) -> Iterator[Caveat]:
    status = inventory.cluster.status
    detail = "Usage" if by in FIGURES else "Instances"
    said = next((each.message for each in status.unavailable if each.detail == detail), None)
    fix = said or f"It needs {detail} in the spec.details of source {inventory.cluster.spec.source_ref.name}."
    if by == "maintenance" and status.maintenance is None:
        yield Caveat(reason="NoData", message=f"Maintenance cannot be seen. {fix}")
    elif by in FIGURES and all(percent(node, by) is None for node in inventory.nodes):
        message = f"No node reports {by.upper()} use." + ("" if status.usage else f" {fix}")
        yield Caveat(reason="NoData", message=message)
