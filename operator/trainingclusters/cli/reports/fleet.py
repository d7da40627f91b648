"""The document of `fleet`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.cli.documents.fleet import Accelerators, Fleet, FleetCluster, Mirror, ModelTotal
from trainingclusters.cli.reports import supply
from trainingclusters.cli.reports.nodes import NODE_DETAILS
from trainingclusters.cli.reports.remotes import Found, Remote
from trainingclusters.cli.sorting import natural
from trainingclusters.model.base import earliest
from trainingclusters.model.facts import Detail, Health, NodeCounts


def fleet_report(found: Found) -> Fleet:
    clusters = [each.cluster for each in found.remotes]
    models = [supply.by_model(each.status) for each in clusters]
    items = tuple(map(_row, found.remotes, models))
    return Fleet(
        time=found.now,
        warnings=found.warnings(
            (each, each.caveats(*NODE_DETAILS, Detail.USAGE) + each.blind_spots()) for each in clusters
        ),
        items=items,
        totals=tuple(_totals(items, models)),
    )


def _row(remote: Remote, models: dict[str | None, Accelerators]) -> FleetCluster:
    status = remote.cluster.status
    counts, windows = status.node_counts or NodeCounts(), status.maintenance
    compute = [node for node in status.nodes_status or () if node.computes]
    bad = (counts.unhealthy or 0) + (counts.suspect or 0)
    unsure = (
        counts.total is None
        or remote.cluster.blind_spots()
        or any(node.health == Health.UNKNOWN for node in compute)
    )
    starts = [each.window_start for each in windows or ()]
    return FleetCluster(
        **vars(remote.cluster.subject()),
        objects=tuple(
            Mirror(
                namespace=each.meta.namespace,
                name=each.meta.name,
                ready=each.holds("Ready"),
                current=each.current,
            )
            for each in remote.mirrors
        ),
        state=status.state,
        models=tuple(sorted(filter(None, models), key=natural)),
        nodes=counts,
        accelerators=supply.total(models.values()) if status.pools else Accelerators(),
        use_percent=_use(status),
        bad_nodes=None if unsure and not bad else bad,
        bad_node_names=tuple(
            sorted(
                (node.name for node in compute if node.health in (Health.UNHEALTHY, Health.SUSPECT)),
                key=natural,
            )
        ),
        maintenance_nodes=None if windows is None else sum(each.nodes for each in windows),
        next_maintenance=None if None in starts else earliest(*starts),  # An undated one may be the first.
    )


def _use(status: ClusterStatus) -> int | None:
    """The status keeps the last figures of a detail that cannot be read."""
    if status.usage is None or any(each.detail == Detail.USAGE for each in status.unavailable):
        return None
    return status.usage.tpu_percent if status.usage.gpu_percent is None else status.usage.gpu_percent


def _totals(
    items: Sequence[FleetCluster], models: Sequence[dict[str | None, Accelerators]]
) -> Iterator[ModelTotal]:
    parts: dict[str | None, list[Accelerators | None]] = defaultdict(list)
    for item, of_item in zip(items, models, strict=True):
        if not (of_item or item.current):  # Not even its pools are known.
            parts[None].append(None)
        for model, part in of_item.items():
            parts[model].append(part if item.current and part.ready is not None else None)
    for model in sorted(parts, key=lambda each: (each is None, natural(each))):
        counted = [each for each in parts[model] if each]
        idle = [each.idle for each in counted if each.idle is not None]
        sums = supply.total(counted) if counted else Accelerators()
        yield ModelTotal(
            **vars(sums) | {"idle": sum(idle) if idle else None},
            model=model,
            clusters=len(counted),
            uncounted_clusters=len(parts[model]) - len(counted),
            idle_unknown_clusters=len(counted) - len(idle),
        )
