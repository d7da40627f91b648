"""`incidents`."""

from collections.abc import Iterator

from rich.console import RenderableType

from trainingclusters.api.kinds import INCIDENT
from trainingclusters.cli.documents.incidents import IncidentList, ListedIncident
from trainingclusters.cli.views.tables import table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import Part, line, object_name, span
from trainingclusters.model.base import stamp

_COLUMNS = ("START", "LENGTH", "TYPE", "CLUSTER", "NODE", "HOST", "CAUSE", "OUTCOME", "DETAIL")
_FIELDS = (
    *("namespace", "name", "type", "state", "provider", "project", "location", "clusterId", "nodeName"),
    *("pool", "zone", "instanceId", "machineType", "reservation", "block", "subblock", "host"),
    *("accelerators", "acceleratorModel", "startTime", "endTime", "cause", "outcome", "continued", "detail"),
    "fingerprint",
)
ROOM_FOR_ALL = 140


def names(report: IncidentList) -> Iterator[str]:
    return (object_name(INCIDENT, each.name) for each in report.items)


def render(report: IncidentList, screen: Screen, *, namespaces: bool) -> Iterator[RenderableType]:
    if not report.items and screen.wraps:
        if not screen.only_rows:
            yield line("No incident is on record for this time.")
        return
    narrow = screen.wraps and screen.width < ROOM_FOR_ALL
    columns = [each for each in _COLUMNS if not (narrow and each in ("CLUSTER", "HOST", "DETAIL"))]
    columns = ["NAMESPACE", *columns] if namespaces else columns
    cells = (_cells(each, report, narrow=narrow) for each in report.items)
    yield table(
        columns,
        ([row[name] for name in columns] for row in cells),
        width=screen.limit,
        optional=("HOST", "CAUSE", "DETAIL") if screen.wraps else (),
    )


def _cells(item: ListedIncident, report: IncidentList, *, narrow: bool) -> dict[str, Part]:
    values = (
        stamp(item.start_time),
        span(((item.end or report.time) - item.start_time).total_seconds()),
        item.type,
        item.cluster_id or f"({item.location})",
        item.node_name or (f"({item.cluster_id or item.location})" if narrow else None),
        item.host,
        item.cause,
        ("Open", "bad") if item.is_open else item.outcome,
        item.detail,
    )
    return dict(zip(_COLUMNS, values, strict=True)) | {"NAMESPACE": item.namespace}


def rows(report: IncidentList) -> Iterator[Iterator[object]]:
    yield iter(_FIELDS)
    for item in report.items:
        yield map(item.to_wire().get, _FIELDS)
