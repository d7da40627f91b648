"""`history`."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from rich.console import RenderableType

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.documents.history import FleetHistory, History
from trainingclusters.cli.views.origins import origin_columns, with_origin
from trainingclusters.cli.views.tables import Row, table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import Part, joined, line, object_name, relative
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import HistoryEntry

_TONES = {"NodeUnhealthy": "bad", "NodeRecovered": "good", "MaintenanceScheduled": "doubt"}
_COLUMNS = ("TIME", "ACTION", "ORIGIN", "ACTOR", "FROM", "MESSAGE")
ROOM_FOR_ACTOR = 120
ROOM_FOR_NAME = 25


def names(report: History | FleetHistory) -> Iterable[str]:
    """The clusters that changed."""
    changed = (
        [report.cluster.name for _ in report.items]
        if isinstance(report, History)
        else [each.cluster for each in report.items]
    )
    return dict.fromkeys(object_name(CLUSTER, each) for each in changed)


def render(
    report: History | FleetHistory, screen: Screen, *, namespaces: bool = False
) -> Iterator[RenderableType]:
    if not report.items and screen.wraps:
        if not screen.only_rows:
            yield line("No change is on record for this time.")
        return
    first = origin_columns(report, namespaces=namespaces)
    narrow = screen.wraps and screen.width < ROOM_FOR_ACTOR + ROOM_FOR_NAME * len(first)
    columns = (*first, *_COLUMNS)
    rows = [
        with_origin(
            _cells(each, report.time, narrow=narrow, aged=narrow and bool(first)), each, mark="MESSAGE"
        )
        for each in report.items
    ]
    yield table(
        columns,
        ([row[name] for name in columns] for row in rows),
        width=screen.limit,
        optional=("ORIGIN", "ACTOR", "FROM") if screen.wraps else (),
    )


def _cells(entry: HistoryEntry, now: datetime, *, narrow: bool, aged: bool) -> Row:
    values: tuple[Part, ...] = (
        relative(entry.time, now) if aged else stamp(entry.time),
        (entry.action, "bad" if entry.outcome == "Failed" else _TONES.get(entry.action, "")),
        *((None, None, None) if narrow else (entry.origin, entry.actor, entry.client_ip)),
        _sentence(entry) if narrow else entry.message,
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _sentence(entry: HistoryEntry) -> str:
    untold = [each for each in (entry.actor, entry.client_ip) if each and each not in entry.message]
    return entry.message + (f" ({joined(*untold)})" if untold else "")
