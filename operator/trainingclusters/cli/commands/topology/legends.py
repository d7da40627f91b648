"""What a cell of the grid can show. Each mark has its own character, so that none needs colour."""

from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.cli.commands.topology.document import Topology, usage_percent
from trainingclusters.cli.loading.nodes import ListedNode
from trainingclusters.cli.output.text import format_due, format_failures, join_present
from trainingclusters.model.facts import Health, NodeState


class Mark(NamedTuple):
    glyph: str
    style: str
    meaning: str
    notable: bool = False
    """Whether the nodes with this mark are listed by name under the grid."""


UNHEALTHY = Mark("X", "bold white on red", "unhealthy", notable=True)
SUSPECT = Mark("!", "bold black on yellow", "suspect", notable=True)
NOT_RUNNING = Mark("~", "accent", "not running", notable=True)
HEALTHY = Mark("■", "good", "healthy")
UNDER_WAY = Mark("!", "bold white on red", "under way", notable=True)
SOON = Mark("M", "bold black on yellow", "within 24h, or undated", notable=True)
LATER = Mark("m", "accent", "later", notable=True)
CLEAR = Mark("■", "good", "none due")
LEVELS = (
    Mark("▁", "bold white on blue", "0-19%", notable=True),
    Mark("▂", "bright_blue", "20-39%"),
    Mark("▄", "cyan", "40-59%"),
    Mark("▆", "good", "60-79%"),
    Mark("▇", "best", "80-100%"),
)
UNKNOWN = Mark("?", "warning", "unknown")
OMITTED = Mark("·", "faint", "not listed")
MISSING = Mark("□", "bad", "missing")


def legend(by: str) -> tuple[Mark, ...]:
    """Returns the marks for a value of --by, the most serious first."""
    marks = {
        "health": (UNHEALTHY, SUSPECT, NOT_RUNNING, HEALTHY),
        "maintenance": (UNDER_WAY, SOON, LATER, CLEAR),
    }
    return (*marks.get(by, LEVELS), UNKNOWN, OMITTED, MISSING)


def mark_of(node: ListedNode, document: Topology) -> Mark:
    if document.by == "health":
        return _health(node)
    if document.by == "maintenance":
        return _maintenance(node, seen=document.maintenance_seen, now=document.time)
    value = usage_percent(node, document.by)
    return UNKNOWN if value is None else LEVELS[min(value // 20, len(LEVELS) - 1)]


def remark(node: ListedNode, document: Topology) -> str | None:
    """Says why a node is listed under the grid."""
    if document.by == "health":
        return join_present(
            node.detail or (None if node.ready and node.recent_failures else node.state),
            format_failures(node),
            separator="; ",
        )
    if document.by == "maintenance":
        return f"maintenance {format_due(node.maintenance, document.time)}" if node.maintenance else None
    return f"{document.by.upper()} {usage_percent(node, document.by)}%"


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
        # The Instances detail gives both maintenance and the address, so without an address it was not read.
        return CLEAR if seen and node.internal_ip else UNKNOWN
    if format_due(node.maintenance, now) == "now":
        return UNDER_WAY
    start = node.maintenance.window_start
    return LATER if start and start - now > timedelta(hours=24) else SOON
