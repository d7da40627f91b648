"""`trainingclusters incidents`: one row for each incident record."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer

from trainingclusters.api.incident import DRAINED, IncidentSpec, IncidentType
from trainingclusters.api.kinds import INCIDENT
from trainingclusters.cli import completion
from trainingclusters.cli.documents import Document
from trainingclusters.cli.flags import TIME_FORMS, SelectionFlags, Until, output_flags
from trainingclusters.cli.loading.records import LoadedIncidents, without_duplicates
from trainingclusters.cli.options import OutputOptions, parse_choices, parse_window
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.tables import table_of_rows
from trainingclusters.cli.output.text import StyledText, format_duration, line, object_name
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.cli.sorting import sort_columns, sort_items
from trainingclusters.model.base import Time, stamp
from trainingclusters.model.vm_events import Cause

TYPES = tuple(map(str, IncidentType))
CAUSES = (DRAINED, *map(str, Cause))
SORT_COLUMNS = sort_columns(
    "NAMESPACE START=startTime TYPE CLUSTER=clusterId NODE=nodeName HOST CAUSE OUTCOME DETAIL"
) | {"LENGTH": lambda item: _length_sort_key(item["startTime"], item.get("endTime"))}


def incidents(
    selection: SelectionFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS, csv=True)],
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="WHEN", help=f"Only those not over by then: {TIME_FORMS}."),
    ] = None,
    until: Until = None,
    node: Annotated[
        list[str] | None,
        typer.Option(
            "--node", metavar="NAME", autocompletion=completion.nodes, help="Only this node; repeatable."
        ),
    ] = None,
    host: Annotated[
        list[str] | None, typer.Option("--host", metavar="ID", help="Only this physical host; repeatable.")
    ] = None,
    type_: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="TYPE",
            autocompletion=completion.one_of(TYPES),
            help=f"Only this type: {', '.join(TYPES)}; repeatable.",
        ),
    ] = None,
    cause: Annotated[
        list[str] | None,
        typer.Option(
            "--cause",
            metavar="CAUSE",
            autocompletion=completion.one_of(CAUSES),
            help=f"Only this cause: {', '.join(CAUSES)}; repeatable.",
        ),
    ] = None,
) -> None:
    """List the outages of nodes, and the times in which they could not be seen."""
    start, end = parse_window(since, until)
    types, causes = parse_choices("--type", type_, TYPES), parse_choices("--cause", cause, CAUSES)

    from trainingclusters.cli.loading.incidents import list_incidents
    from trainingclusters.cli.loading.stored import run_with_kube

    loaded = run_with_kube(selection.connection, lambda kube: list_incidents(kube, selection))
    document = build_incident_list(
        loaded, since=start, until=end, nodes=node or (), hosts=host or (), types=types, causes=causes
    )
    document = document.replace(items=sort_items(document.items, output.sort_by, SORT_COLUMNS))
    view = partial(render, namespaces=selection.all_namespaces)
    print_document(document, view, output, names=names, csv_rows=csv_rows)


def _length_sort_key(start: str, end: str | None) -> float:
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return (until - datetime.fromisoformat(start)).total_seconds()


# The document.


class ListedIncident(IncidentSpec):
    namespace: str
    name: str


class IncidentList(Document):
    kind: str = "IncidentList"
    time: Time
    """When the records were read."""
    items: tuple[ListedIncident, ...]


def build_incident_list(
    loaded: LoadedIncidents,
    *,
    since: datetime | None,
    until: datetime | None,
    nodes: Collection[str],
    hosts: Collection[str],
    types: Collection[str] = (),
    causes: Collection[str] = (),
) -> IncidentList:
    """Lists the records that touch the window, which includes `since` and not `until`."""
    wanted = [
        record
        for record in loaded.records
        if (
            since is None
            or record.spec.end is None
            or record.spec.end > since
            or record.spec.start_time >= since
        )
        and (until is None or record.spec.start_time < until)
        and (not nodes or record.spec.node_name in nodes)
        and (not hosts or record.spec.host in hosts)
        and (not types or record.spec.type in types)
        and (not causes or record.spec.cause in causes)
    ]
    records = sorted(
        without_duplicates(wanted, loaded.now), key=lambda each: (each.spec.start_time, each[:2])
    )
    items = (
        ListedIncident.model_construct(**vars(spec), namespace=ns, name=name) for ns, name, spec in records
    )
    return IncidentList(time=loaded.now, warnings=loaded.warnings, items=tuple(items))


# The table.


_COLUMNS = ("START", "LENGTH", "TYPE", "CLUSTER", "NODE", "HOST", "CAUSE", "OUTCOME", "DETAIL")
_CSV_FIELDS = (
    *("namespace", "name", "type", "state", "provider", "project", "location", "clusterId", "nodeName"),
    *("pool", "zone", "instanceId", "machineType", "reservation", "block", "subblock", "host"),
    *("accelerators", "acceleratorModel", "startTime", "endTime", "cause", "outcome", "continued", "detail"),
    *("fingerprint", "actor"),
)
_WIDTH_FOR_ALL_COLUMNS = 140


def names(document: IncidentList) -> Iterator[str]:
    return (object_name(INCIDENT, each.name) for each in document.items)


def render(document: IncidentList, screen: Screen, *, namespaces: bool) -> Iterator[Block]:
    if not document.items and screen.wraps:
        if not screen.rows_only:
            yield line("No incident is on record for this time.")
        return
    narrow = screen.wraps and screen.width < _WIDTH_FOR_ALL_COLUMNS
    columns = [each for each in _COLUMNS if not (narrow and each in ("CLUSTER", "HOST", "DETAIL"))]
    columns = ["NAMESPACE", *columns] if namespaces else columns
    rows = (_cells(each, document, narrow=narrow) for each in document.items)
    yield table_of_rows(
        columns, rows, width=screen.limit, optional=("HOST", "CAUSE", "DETAIL") if screen.wraps else ()
    )


def _cells(item: ListedIncident, document: IncidentList, *, narrow: bool) -> dict[str, StyledText]:
    values = (
        stamp(item.start_time),
        format_duration(((item.end or document.time) - item.start_time).total_seconds()),
        item.type,
        item.cluster_id or f"({item.location})",
        item.node_name or (f"({item.cluster_id or item.location})" if narrow else None),
        item.host,
        item.cause,
        ("Open", "bad") if item.is_open else item.outcome,
        f"by {item.actor}: {item.detail or 'no reason'}" if item.actor else item.detail,
    )
    return dict(zip(_COLUMNS, values, strict=True)) | {"NAMESPACE": item.namespace}


def csv_rows(document: IncidentList) -> Iterator[Iterator[object]]:
    yield iter(_CSV_FIELDS)
    for item in document.items:
        yield map(item.to_wire().get, _CSV_FIELDS)
