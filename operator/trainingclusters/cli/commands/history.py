"""`trainingclusters history`: the changes that the statuses record."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Annotated

import typer

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.documents import (
    ClusterDocument,
    ClusterSummary,
    DocumentWarning,
    FleetDocument,
    Origin,
)
from trainingclusters.cli.flags import TIME_FORMS, SelectionFlags, output_flags
from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters
from trainingclusters.cli.options import OutputOptions, parse_time
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.tables import Row, table_of_rows
from trainingclusters.cli.output.text import StyledText, format_relative, join_present, line, object_name
from trainingclusters.cli.output.views import Block, Screen, origin_columns, with_origin
from trainingclusters.cli.sorting import sort_columns, sort_items
from trainingclusters.controllers.cluster.status.history import MAX_HISTORY, unbroken_since
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import HistoryEntry

SORT_COLUMNS = sort_columns("NAMESPACE CLUSTER TIME ACTION ORIGIN ACTOR FROM=clientIP MESSAGE")


def history(
    selection: SelectionFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS)],
    since: Annotated[
        str | None, typer.Option("--since", metavar="WHEN", help=f"Only from then on: {TIME_FORMS}.")
    ] = None,
) -> None:
    """List what changed in one cluster or in all, and who changed it."""
    start = None if since is None else parse_time(since, "--since")

    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection)
    document = (
        build_history(loaded.only().cluster, since=start)
        if selection.name
        else build_fleet_history(loaded, since=start)
    )
    document = document.replace(items=sort_items(document.items, output.sort_by, SORT_COLUMNS))
    view = partial(render, namespaces=selection.all_namespaces)
    print_document(loaded.add_warnings_to(document), view, output, names=names)


# The document.


class History(ClusterDocument):
    kind: str = "History"
    items: tuple[HistoryEntry, ...]


class FleetHistoryEntry(Origin, HistoryEntry): ...


class FleetHistory(FleetDocument):
    kind: str = "History"
    clusters: tuple[ClusterSummary, ...]
    items: tuple[FleetHistoryEntry, ...]


def build_history(cluster: ClusterObject, *, since: datetime | None) -> History:
    entries = sorted(cluster.status.history, key=lambda entry: entry.time, reverse=True)
    warnings = cluster.warnings("Audit")
    if (whole_since := unbroken_since(entries)) and (since is None or since <= whole_since):
        message = (
            f"A status keeps {MAX_HISTORY} entries, so changes before {stamp(whole_since)} may be missing."
        )
        warnings += (DocumentWarning(reason="HistoryFull", message=message),)
    return History(
        cluster=cluster.summary(),
        time=cluster.now,
        warnings=warnings,
        items=tuple(entry for entry in entries if since is None or entry.time >= since),
    )


def build_fleet_history(loaded: LoadedClusters, *, since: datetime | None) -> FleetHistory:
    """Merges the histories of all clusters, the newest change first.

    Each object of a remote cluster dates the changes itself, so only the longest current history is used.
    """
    clusters = [
        max(remote.objects, key=lambda each: (each.current, len(each.status.history)))
        for remote in loaded.remotes
    ]
    documents = [(each, build_history(each, since=since)) for each in clusters]
    items = (
        FleetHistoryEntry.model_validate(vars(entry) | cluster.origin_fields())
        for cluster, document in documents
        for entry in document.items
    )
    return FleetHistory(
        time=loaded.now,
        warnings=loaded.combined_warnings((cluster, document.warnings) for cluster, document in documents),
        clusters=tuple(document.cluster for _, document in documents),
        items=tuple(sorted(items, key=lambda each: each.time, reverse=True)),
    )


# The table.


_ACTION_STYLES = {"NodeUnhealthy": "bad", "NodeRecovered": "good", "MaintenanceScheduled": "warning"}
_COLUMNS = ("TIME", "ACTION", "ORIGIN", "ACTOR", "FROM", "MESSAGE")
_WIDTH_FOR_ALL_COLUMNS = 120
_WIDTH_PER_ORIGIN_COLUMN = 25


def names(document: History | FleetHistory) -> Iterable[str]:
    """Returns the names of the clusters that changed."""
    changed = (
        [document.cluster.name for _ in document.items]
        if isinstance(document, History)
        else [each.cluster for each in document.items]
    )
    return dict.fromkeys(object_name(CLUSTER, each) for each in changed)


def render(document: History | FleetHistory, screen: Screen, *, namespaces: bool = False) -> Iterator[Block]:
    if not document.items and screen.wraps:
        if not screen.rows_only:
            yield line("No change is on record for this time.")
        return
    first = origin_columns(document, namespaces=namespaces)
    narrow = screen.wraps and screen.width < _WIDTH_FOR_ALL_COLUMNS + _WIDTH_PER_ORIGIN_COLUMN * len(first)
    columns = (*first, *_COLUMNS)
    rows = [
        with_origin(
            _cells(each, document.time, narrow=narrow, as_age=narrow and bool(first)), each, mark="MESSAGE"
        )
        for each in document.items
    ]
    yield table_of_rows(
        columns, rows, width=screen.limit, optional=("ORIGIN", "ACTOR", "FROM") if screen.wraps else ()
    )


def _cells(entry: HistoryEntry, now: datetime, *, narrow: bool, as_age: bool) -> Row:
    values: tuple[StyledText, ...] = (
        format_relative(entry.time, now) if as_age else stamp(entry.time),
        (entry.action, "bad" if entry.outcome == "Failed" else _ACTION_STYLES.get(entry.action, "")),
        *((None, None, None) if narrow else (entry.origin, entry.actor, entry.client_ip)),
        _message_with_actor(entry) if narrow else entry.message,
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _message_with_actor(entry: HistoryEntry) -> str:
    missing = [each for each in (entry.actor, entry.client_ip) if each and each not in entry.message]
    return entry.message + (f" ({join_present(*missing)})" if missing else "")
