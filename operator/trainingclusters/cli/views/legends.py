"""What a cell of the topology grid can show. Each mark has its own character, so none needs colour."""

from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.cli.documents.nodes import ListedNode, Topology
from trainingclusters.cli.reports.topology import percent
from trainingclusters.cli.views.text import due, failures, joined
from trainingclusters.model.facts import Health, NodeState


class Mark(NamedTuple):
    glyph: str
    style: str
    meaning: str
    notable: bool = False
    """Its nodes are named under the grid."""


UNHEALTHY = Mark("X", "bold white on red", "unhealthy", notable=True)
SUSPECT = Mark("!", "bold black on yellow", "suspect", notable=True)
NOT_RUNNING = Mark("~", "busy", "not running", notable=True)
HEALTHY = Mark("■", "good", "healthy")
UNDER_WAY = Mark("!", "bold white on red", "under way", notable=True)
SOON = Mark("M", "bold black on yellow", "within 24h, or undated", notable=True)
LATER = Mark("m", "busy", "later", notable=True)
CLEAR = Mark("■", "good", "none due")
LEVELS = (
    Mark("▁", "bold white on blue", "0-19%", notable=True),
    Mark("▂", "bright_blue", "20-39%"),
    Mark("▄", "cyan", "40-59%"),
    Mark("▆", "good", "60-79%"),
    Mark("▇", "best", "80-100%"),
)
UNKNOWN = Mark("?", "doubt", "unknown")
OMITTED = Mark("·", "faint", "not listed")
MISSING = Mark("□", "bad", "missing")


def legend(by: str) -> tuple[Mark, ...]:
    """The gravest first."""
    marks = {
        "health": (UNHEALTHY, SUSPECT, NOT_RUNNING, HEALTHY),
        "maintenance": (UNDER_WAY, SOON, LATER, CLEAR),
    }
    return (*marks.get(by, LEVELS), UNKNOWN, OMITTED, MISSING)


def mark(node: ListedNode, report: Topology) -> Mark:
    if report.by == "health":
        return _health(node)
    if report.by == "maintenance":
        return _maintenance(node, seen=report.maintenance_seen, now=report.time)
    value = percent(node, report.by)
    return UNKNOWN if value is None else LEVELS[min(value // 20, len(LEVELS) - 1)]


def remark(node: ListedNode, report: Topology) -> str | None:
    if report.by == "health":
        return joined(
            node.detail or (None if node.ready and node.recent_failures else node.state),
            failures(node),
            separator="; ",
        )
    if report.by == "maintenance":
        return f"maintenance {due(node.maintenance, report.time)}" if node.maintenance else None
    return f"{report.by.upper()} {percent(node, report.by)}%"


def _health(node: ListedNode) -> Mark:
    if node.health == Health.UNHEALTHY:
        return UNHEALTHY
    if node.health == Health.SUSPECT:
        return SUSPECT
    if node.state == NodeState.RUNNING:
        return HEALTHY if node.health == Health.HEALTHY else UNKNOWN
    return UNKNOWN if node.state == NodeState.UNKNOWN else NOT_RUNNING


def _maintenance(node: ListedNode, *, seen: bool, now: datetime) -> Mark:
    if node.maintenance is None:
        # Maintenance comes with the VM's address. Without one, the VM was not seen.
        return CLEAR if seen and node.internal_ip else UNKNOWN
    if due(node.maintenance, now) == "now":
        return UNDER_WAY
    start = node.maintenance.window_start
    return LATER if start and start - now > timedelta(hours=24) else SOON
