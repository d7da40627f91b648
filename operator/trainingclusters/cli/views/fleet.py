"""`fleet`, and `pick`."""

from collections.abc import Iterator
from datetime import datetime

from rich.console import RenderableType

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.documents.fleet import Accelerators, Fleet, FleetCluster, ModelTotal, Pick
from trainingclusters.cli.views.origins import STALE, faded
from trainingclusters.cli.views.tables import Row, fitting, table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import Part, line, number, object_name, span, toned
from trainingclusters.model.facts import NodeCounts
from trainingclusters.wording import count, join_truncated

_COLUMNS = (
    *("NAME", "MODEL", "STATE", "NODES", "ACCELERATORS", "IDLE", "USE", "BAD", "MAINTENANCE", "DATA"),
    *("PROVIDER", "LOCATION", "ID", "BAD-NODES"),
)
_SPARE = ("ID", "LOCATION", "PROVIDER", "BAD-NODES", "NODES", "USE", "MAINTENANCE", "MODEL")
# So that a terminal of 80 columns has room for all that the view is for.
_SHORT = {"ACCELERATORS": "ACCEL", "MAINTENANCE": "MAINT"}


def names(report: Fleet) -> Iterator[str]:
    return (object_name(CLUSTER, each.name) for each in report.items)


def render(report: Fleet, screen: Screen, *, namespaces: bool = False) -> Iterator[RenderableType]:
    if not report.items:
        return
    rows = [_cells(each, report.time) for each in report.items]
    columns = ["NAMESPACE", *_COLUMNS] if namespaces else list(_COLUMNS)
    titles = _SHORT if screen.wraps and screen.width < 100 else {}
    if screen.wraps:
        columns, _ = fitting(columns, rows, screen.width, spare=_SPARE, titles=titles)
    cells = ([row[name] for name in columns] for row in rows)
    yield table([titles.get(name, name) for name in columns], cells, width=screen.limit)
    if report.totals and not screen.only_rows:
        yield line()
        headers = ("MODEL", "CLUSTERS", "ACCELERATORS", "IDLE", "NOT COUNTED")
        yield table(headers, map(_total, report.totals), width=screen.limit, optional=headers[-1:])


def _ratio(counts: NodeCounts | Accelerators) -> Part:
    """Ready, of the larger of desired and total."""
    size = max((each for each in (counts.desired, counts.total) if each is not None), default=None)
    return f"{number(counts.ready)}/{number(size)}", "" if counts.ready == size else "doubt"


def _maintenance(item: FleetCluster, now: datetime) -> Part:
    if not item.maintenance_nodes:
        return "?" if item.maintenance_nodes is None else None
    if item.next_maintenance is None:
        return "undated", "doubt"
    seconds = (item.next_maintenance - now).total_seconds()
    return (span(seconds), "doubt" if seconds < 86400 else "") if seconds > 0 else ("now", "bad")


def _cells(item: FleetCluster, now: datetime) -> Row:
    age = span((now - item.last_sync_time).total_seconds()) if item.last_sync_time else "never"
    values = (
        *(item.name, ",".join(item.models), toned(item.state), _ratio(item.nodes), _ratio(item.accelerators)),
        number(item.accelerators.idle),
        "?" if item.use_percent is None else f"{item.use_percent}%",
        (number(item.bad_nodes), "bad" if item.bad_nodes else ""),
        *(_maintenance(item, now), age, item.provider, item.location, item.cluster_id),
        join_truncated(item.bad_node_names, most=3, separator=","),
    )
    row = dict(zip(_COLUMNS, values, strict=True)) | {"NAMESPACE": item.namespace}
    return row if item.current else faded(row) | {"DATA": (f"{STALE}:{age}", "bad")}


def _total(total: ModelTotal) -> tuple[Part, ...]:
    partly = total.idle is not None and total.idle_unknown_clusters
    return (
        total.model or "unknown",
        str(total.clusters),
        _ratio(total),
        number(total.idle) + ("+?" if partly else ""),
        (f"{count(total.uncounted_clusters, 'cluster')}, stale or unseen", "bad")
        if total.uncounted_clusters
        else None,
    )


def picked(report: Pick, _: Screen, *, wide: bool) -> Iterator[RenderableType]:
    cluster, counts = report.cluster, report.accelerators
    if wide:
        row = (cluster.namespace, cluster.name, ",".join(report.models), _ratio(counts), number(counts.idle))
        yield table(("NAMESPACE", "NAME", "MODEL", "ACCELERATORS", "IDLE"), [row], width=None)
    else:
        yield line(cluster.name, verbatim=True)
