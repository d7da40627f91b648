"""`trainingclusters fleet`: one row for each remote cluster, and the totals for each accelerator model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.documents import ClusterSummary, FleetDocument
from trainingclusters.cli.flags import DirectReadFlags, ScopeFlags, output_flags
from trainingclusters.cli.loading.nodes import NODE_DETAILS
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_content, print_document, print_warnings
from trainingclusters.cli.output.tables import Row, Table, fit_columns, table
from trainingclusters.cli.output.text import (
    StyledText,
    format_count,
    format_duration,
    line,
    object_name,
    styled_state,
)
from trainingclusters.cli.output.views import STALE, Block, Screen, dimmed
from trainingclusters.cli.sorting import field_at, natural_key, sort_columns, sort_items
from trainingclusters.controllers.cluster.status.rollups import accelerators_of, exact_sum
from trainingclusters.model.base import Model, Time, earliest
from trainingclusters.model.facts import Detail, Health, NodeCounts, Pool, compute_pools
from trainingclusters.wording import count, join_truncated

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters, RemoteCluster


SORT_COLUMNS = sort_columns(
    "NAMESPACE NAME MODEL=models STATE NODES=nodes.ready ACCELERATORS=accelerators.ready"
    " IDLE=accelerators.idle USE=usePercent BAD=badNodes MAINTENANCE=nextMaintenance PROVIDER LOCATION"
    " READY=readyStatus ID=clusterId BAD-NODES=badNodeNames ACCEL=accelerators.ready MAINT=nextMaintenance"
) | {"DATA": lambda item: _age_sort_key(item.get("lastSyncTime"))}


def fleet(
    selection: ScopeFlags,
    direct: DirectReadFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS, csv=True)],
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Go on, and print a cluster's row again when it changes.")
    ] = False,
) -> None:
    """List every remote cluster once, and sum up their accelerators."""
    from trainingclusters.cli.loading.load import USUAL_DETAILS, load_clusters

    def build(loaded: LoadedClusters) -> Fleet:
        document = loaded.add_warnings_to(build_fleet(loaded))
        return document.replace(items=sort_items(document.items, output.sort_by, SORT_COLUMNS))

    view = partial(render, namespaces=selection.all_namespaces)
    if not watch:
        print_document(build(load_clusters(selection, direct)), view, output, names=names, csv_rows=csv_rows)
        return

    from trainingclusters.cli.loading.watching import watch_clusters

    printer = ChangePrinter(view, output)
    watch_clusters(
        selection,
        direct,
        details=USUAL_DETAILS,
        on_load=lambda loaded: printer.show(build(loaded), complete=not loaded.warnings),
        on_failure=printer.show_failure,
    )


def _age_sort_key(last_read: str | None) -> float:
    return -datetime.fromisoformat(last_read).timestamp() if last_read else 0


# The document.


class Accelerators(Model):
    """Counts of GPUs or TPU chips. A count that is unknown is absent."""

    desired: int | None = None
    total: int | None = None
    ready: int | None = None
    idle: int | None = None
    """The accelerators on ready nodes that run no job."""


class ObjectSummary(Model):
    """One of the cluster objects that mirror a remote cluster."""

    namespace: str
    name: str
    ready: bool
    current: bool


class FleetCluster(ClusterSummary):
    """One remote cluster. The figures come from the object that `namespace` and `name` give."""

    objects: tuple[ObjectSummary, ...]
    ready_status: str
    """True, False or Unknown, as for the Ready condition. It is Unknown once that is out of date."""
    ready_reason: str | None
    """One word for why the cluster is not ready."""
    state: str
    models: tuple[str, ...]
    nodes: NodeCounts
    accelerators: Accelerators
    use_percent: int | None
    bad_nodes: int | None
    """How many nodes are Unhealthy or Suspect. It is absent, and not 0, if some nodes' health is unknown."""
    bad_node_names: tuple[str, ...]
    maintenance_nodes: int | None
    next_maintenance: Time | None


class ModelTotal(Accelerators):
    """The sums for one accelerator model."""

    model: str | None
    """The model's name. It is absent for accelerators of an unknown model."""
    clusters: int
    """How many clusters the sums cover: those whose status is current and whose nodes are known."""
    uncounted_clusters: int
    idle_unknown_clusters: int
    """How many of the `clusters` add nothing to `idle`, because theirs is unknown."""


class Fleet(FleetDocument):
    kind: str = "Fleet"
    items: tuple[FleetCluster, ...]
    totals: tuple[ModelTotal, ...]


def build_fleet(loaded: LoadedClusters) -> Fleet:
    clusters = [each.cluster for each in loaded.remotes]
    models = [accelerators_by_model(each.status) for each in clusters]
    items = tuple(map(_fleet_cluster, loaded.remotes, models))
    return Fleet(
        time=loaded.now,
        warnings=loaded.combined_warnings(
            (each, each.warnings(*NODE_DETAILS, Detail.USAGE) + each.drain_warnings()) for each in clusters
        ),
        items=items,
        totals=tuple(_model_totals(clusters, items, models)),
    )


def _fleet_cluster(remote: RemoteCluster, models: dict[str | None, Accelerators]) -> FleetCluster:
    status = remote.cluster.status
    counts, windows = status.node_counts or NodeCounts(), status.maintenance
    compute = [node for node in status.nodes_status or () if node.computes]
    bad = (counts.unhealthy or 0) + (counts.suspect or 0)
    health_unknown = (
        counts.total is None
        or remote.cluster.drain_warnings()
        or any(node.health == Health.UNKNOWN for node in compute)
    )
    bad_names = (node.name for node in compute if node.health in (Health.UNHEALTHY, Health.SUSPECT))
    starts = [each.window_start for each in windows or ()]
    return FleetCluster(
        **vars(remote.cluster.summary()),
        objects=tuple(
            ObjectSummary(
                namespace=each.meta.namespace,
                name=each.meta.name,
                ready=each.condition_holds("Ready"),
                current=each.current,
            )
            for each in remote.objects
        ),
        ready_status=ready_status(remote.cluster),
        ready_reason=remote.cluster.why_not_ready,
        state=status.state,
        models=tuple(sorted(filter(None, models), key=natural_key)),
        nodes=counts,
        accelerators=sum_accelerators(models.values()) if status.pools else Accelerators(),
        use_percent=_use_percent(status),
        bad_nodes=None if health_unknown and not bad else bad,
        bad_node_names=tuple(sorted(bad_names, key=natural_key)),
        maintenance_nodes=None if windows is None else sum(each.nodes for each in windows),
        next_maintenance=None if None in starts else earliest(*starts),  # An undated window may be first.
    )


def ready_status(cluster: ClusterObject) -> str:
    if cluster.condition_holds("Ready"):
        return "True"
    ready = cluster.status.condition("Ready")
    # If the reasons differ, the condition is out of date, and says nothing about now.
    return (
        "False" if ready and (ready.status, ready.reason) == ("False", cluster.why_not_ready) else "Unknown"
    )


def _use_percent(status: ClusterStatus) -> int | None:
    """Returns GPU or TPU use, but not the old figures that a status keeps while Usage cannot be read."""
    if status.usage is None or any(each.detail == Detail.USAGE for each in status.unavailable):
        return None
    return status.usage.tpu_percent if status.usage.gpu_percent is None else status.usage.gpu_percent


def _model_totals(
    clusters: Sequence[ClusterObject],
    items: Sequence[FleetCluster],
    models: Sequence[dict[str | None, Accelerators]],
) -> Iterator[ModelTotal]:
    parts: dict[str | None, list[Accelerators | None]] = defaultdict(list)
    for cluster, item, of_item in zip(clusters, items, models, strict=True):
        if not (cluster.status.pools or item.current):  # Its models are not known.
            parts[None].append(None)
        for model, part in of_item.items():
            parts[model].append(part if item.current and part.ready is not None else None)
    for model in sorted(parts, key=lambda each: (each is None, natural_key(each))):
        counted = [each for each in parts[model] if each]
        idle = [each.idle for each in counted if each.idle is not None]
        sums = sum_accelerators(counted) if counted else Accelerators()
        yield ModelTotal(
            **vars(sums) | {"idle": sum(idle) if idle else None},
            model=model,
            clusters=len(counted),
            uncounted_clusters=len(parts[model]) - len(counted),
            idle_unknown_clusters=len(counted) - len(idle),
        )


def sum_accelerators(parts: Iterable[Accelerators]) -> Accelerators:
    """Adds up counts. A sum is unknown if any of its parts is."""
    parts = list(parts)
    return Accelerators(
        **{name: exact_sum(getattr(each, name) for each in parts) for name in Accelerators.model_fields}
    )


def accelerators_by_model(status: ClusterStatus) -> dict[str | None, Accelerators]:
    """Counts a cluster's accelerators for each model. The key None stands for an unknown model."""
    pools = [pool for pool in compute_pools(status.pools) if pool.accelerator_count != 0]
    shortfalls, parts = _shortfalls(status), defaultdict(list)
    for pool in pools:
        for part in pool.by_model():
            parts[part.accelerator_model].append(_pool_accelerators(part, shortfalls))
    models = {model: sum_accelerators(each) for model, each in parts.items()}
    if len(models) == 1 and (counts := status.accelerator_counts):  # These also count nodes without a pool.
        ((model, found),) = models.items()
        idle = None if found.idle is None else min(found.idle, counts.ready)
        return {
            model: Accelerators(desired=counts.desired, total=counts.total, ready=counts.ready, idle=idle)
        }
    return models


def _shortfalls(status: ClusterStatus) -> Counter[tuple[str | None, bool]]:
    """Counts how many fewer accelerators the nodes report than their machine type has.

    The key is a pool's ID, and whether the nodes are ready.
    """
    sizes = {pool.id: pool.accelerator_count or 0 for pool in status.pools}
    reported = accelerators_of(status.pools)
    found: Counter[tuple[str | None, bool]] = Counter()
    for node in status.nodes_status or ():
        if node.accelerators and node.pool in sizes:
            found[node.pool, node.ready] += sizes[node.pool] - (reported(node) or 0)
    return found


def _pool_accelerators(pool: Pool, shortfalls: Counter[tuple[str | None, bool]]) -> Accelerators:
    def on_nodes(nodes: int | None, less: int = 0) -> int | None:
        if nodes == 0:
            return 0
        each = pool.accelerator_count
        return None if nodes is None or each is None else max(0, nodes * each - less)

    counts, short = pool.node_counts, shortfalls[pool.id, True]
    return Accelerators(
        desired=on_nodes(counts.desired),
        total=on_nodes(counts.total, short + shortfalls[pool.id, False]),
        ready=on_nodes(counts.ready, short),
        # Any of the nodes that lack accelerators may be among the idle ones.
        idle=0 if counts.ready == 0 else on_nodes(counts.idle, max(0, short)),
    )


# The table.


_COLUMNS = (
    *(
        "NAME",
        "MODEL",
        "STATE",
        "READY",
        "NODES",
        "ACCELERATORS",
        "IDLE",
        "USE",
        "BAD",
        "MAINTENANCE",
        "DATA",
    ),
    *("PROVIDER", "LOCATION", "ID", "BAD-NODES"),
)
# Scripts count the columns of a pipe, where a new one may only be appended.
_PIPE_COLUMNS = (*(name for name in _COLUMNS if name != "READY"), "READY")
_READY_STYLES = {"True": "good", "False": "bad", "Unknown": "warning"}
_DROPPABLE = ("ID", "LOCATION", "PROVIDER", "BAD-NODES", "NODES", "USE", "MAINTENANCE", "MODEL")
# With these, the most useful columns fit a terminal that is 80 wide.
_SHORT_TITLES = {"ACCELERATORS": "ACCEL", "MAINTENANCE": "MAINT"}


def names(document: Fleet) -> Iterator[str]:
    return (object_name(CLUSTER, each.name) for each in document.items)


def render(document: Fleet, screen: Screen, *, namespaces: bool = False) -> Iterator[Block]:
    if not document.items:
        return
    rows = [_cells(each, document.time) for each in document.items]
    columns = [*(["NAMESPACE"] if namespaces else []), *(_COLUMNS if screen.wraps else _PIPE_COLUMNS)]
    titles = _SHORT_TITLES if screen.wraps and screen.width < 100 else {}
    if screen.wraps:
        columns, _ = fit_columns(columns, rows, screen.width, droppable=_DROPPABLE, titles=titles)
    cells = ([row[name] for name in columns] for row in rows)
    yield table([titles.get(name, name) for name in columns], cells, width=screen.limit)
    if document.totals and not screen.rows_only:
        yield line()
        headers = ("MODEL", "CLUSTERS", "ACCELERATORS", "IDLE", "NOT COUNTED")
        yield table(headers, map(_total_cells, document.totals), width=screen.limit, optional=headers[-1:])


def format_ratio(counts: NodeCounts | Accelerators) -> StyledText:
    """Writes how many are ready, out of the larger of desired and total."""
    size = max((each for each in (counts.desired, counts.total) if each is not None), default=None)
    return f"{format_count(counts.ready)}/{format_count(size)}", "" if counts.ready == size else "warning"


def _maintenance_cell(item: FleetCluster, now: datetime) -> StyledText:
    if not item.maintenance_nodes:
        return "?" if item.maintenance_nodes is None else None
    if item.next_maintenance is None:
        return "undated", "warning"
    seconds = (item.next_maintenance - now).total_seconds()
    return (format_duration(seconds), "warning" if seconds < 86400 else "") if seconds > 0 else ("now", "bad")


def _cells(item: FleetCluster, now: datetime) -> Row:
    age = format_duration((now - item.last_sync_time).total_seconds()) if item.last_sync_time else "never"
    row: Row = {
        "NAMESPACE": item.namespace,
        "NAME": item.name,
        "MODEL": ",".join(item.models),
        "STATE": styled_state(item.state),
        "READY": (item.ready_status, _READY_STYLES[item.ready_status]),
        "NODES": format_ratio(item.nodes),
        "ACCELERATORS": format_ratio(item.accelerators),
        "IDLE": format_count(item.accelerators.idle),
        "USE": "?" if item.use_percent is None else f"{item.use_percent}%",
        "BAD": (format_count(item.bad_nodes), "bad" if item.bad_nodes else ""),
        "MAINTENANCE": _maintenance_cell(item, now),
        "DATA": age,
        "PROVIDER": item.provider,
        "LOCATION": item.location,
        "ID": item.cluster_id,
        "BAD-NODES": join_truncated(item.bad_node_names, most=3, separator=","),
    }
    return row if item.current else dimmed(row) | {"DATA": (f"{STALE}:{age}", "bad")}


def _total_cells(total: ModelTotal) -> tuple[StyledText, ...]:
    partly = total.idle is not None and total.idle_unknown_clusters
    return (
        total.model or "unknown",
        str(total.clusters),
        format_ratio(total),
        format_count(total.idle) + ("+?" if partly else ""),
        (f"{count(total.uncounted_clusters, 'cluster')}, stale or unseen", "bad")
        if total.uncounted_clusters
        else None,
    )


# The CSV.


# New columns go last, so that no column of a user's spreadsheet moves.
_CSV_FIELDS = (
    *("namespace", "name", "provider", "project", "location", "clusterId", "fingerprint", "models", "state"),
    *("readyStatus", "readyReason", "current", "lastSyncTime", "nodes.desired", "nodes.total", "nodes.ready"),
    *("accelerators.desired", "accelerators.total", "accelerators.ready", "accelerators.idle"),
    *("usePercent", "badNodes", "badNodeNames", "maintenanceNodes", "nextMaintenance"),
)


def csv_rows(document: Fleet) -> Iterator[Iterable[object]]:
    """Yields the header and a row for each cluster. A column is named by its path in the JSON."""
    yield _CSV_FIELDS
    for item in map(FleetCluster.to_wire, document.items):
        values = (field_at(item, path) for path in _CSV_FIELDS)
        yield [" ".join(each) if isinstance(each, list) else each for each in values]


# --watch.


def changed_rows(
    before: Sequence[FleetCluster], after: Sequence[FleetCluster], *, complete: bool
) -> list[FleetCluster]:
    """Returns the clusters that are new or have changed, and a last row for each that is no longer listed.

    Unless the list is `complete`, a cluster that is missing from it may only be unseen.
    """

    def facts(item: FleetCluster) -> FleetCluster:
        return item.replace(last_sync_time=None, valid_until=None)  # Each heartbeat moves these.

    known = {(each.namespace, each.name): facts(each) for each in before}
    # Another of a remote cluster's objects may have become the one that its row is named after.
    listed = {(each.namespace, each.name) for item in after for each in item.objects}
    gone = (
        item for item in before if not any((each.namespace, each.name) in listed for each in item.objects)
    )
    unknown = {"current": False, "ready": False, "ready_status": "Unknown", "ready_reason": None}
    return [
        *(each for each in after if known.get((each.namespace, each.name)) != facts(each)),
        *(each.replace(state="Removed" if complete else "Unknown", **unknown) for each in gone),
    ]


class ChangePrinter:
    """Prints the rows that have changed since the last fleet. JSON and YAML get the whole of each new one."""

    def __init__(self, view: Callable[[Fleet, Screen], Iterator[Block]], output: OutputOptions) -> None:
        self._view, self._output = view, output
        self._items: Sequence[FleetCluster] = ()
        self._warnings: Sequence[str] | None = None
        self._layout: object = None

    def show(self, document: Fleet, *, complete: bool) -> None:
        changed = changed_rows(self._items, document.items, complete=complete)
        warnings, output = [each.message for each in document.warnings], self._output
        if output.format in ("json", "yaml"):
            if changed or warnings != self._warnings:
                typer.echo("---\n" if output.format == "yaml" else "", nl=False)
                print_content(document, self._view, output, names=names)
        elif changed:
            rows = document.replace(items=tuple(changed))
            print_content(rows, partial(self._rows, document), output, names=names, csv_rows=csv_rows)
            if output.format == "csv":
                self._output = replace(output, headers=False)
        self._items = document.items
        self._warn(warnings)

    def show_failure(self, message: str) -> None:
        """Warns once. Each current row is printed again when the failure is over."""
        self._items = [each.replace(current=False) for each in self._items]
        self._warn([f"What is shown may be out of date, until the clusters can be listed again. {message}"])

    def _warn(self, messages: Sequence[str]) -> None:
        print_warnings([each for each in messages if each not in (self._warnings or ())])
        self._warnings = messages

    def _rows(self, whole: Fleet, changed: Fleet, screen: Screen) -> Iterator[Block]:
        """Lays the changed rows out with all the others, so that they line up with those already printed."""
        drawn = next(self._view(whole.replace(items=(*changed.items, *whole.items)), screen))
        assert isinstance(drawn, Table)
        # A terminal gets the header again if the columns have moved. A pipe gets it only once.
        layout = (drawn.header, drawn.widths) if screen.wraps else ()
        header, self._layout = None if layout == self._layout else drawn.header, layout
        yield replace(drawn, header=header, rows=drawn.rows[: len(changed.items)])
