"""Lines of styled text, and the ways in which views write times, amounts and states.

Much of the text comes from a provider. It is never read as markup, and `line` replaces what is unprintable.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from trainingclusters.model.base import GROUP, clip, stamp
from trainingclusters.model.facts import Maintenance, Node
from trainingclusters.model.providers import is_under_way

if TYPE_CHECKING:
    from trainingclusters.api.kinds import Kind


Span = tuple[str, str]
"""Printable text, and the name of its style."""

StyledText = str | Span | None
"""Text, or text and its style. None stands for a value that is absent."""

_STATE_STYLES = {
    **dict.fromkeys(("Running", "Healthy"), "good"),
    **dict.fromkeys(("Error", "Unhealthy", "NotFound"), "bad"),
    **dict.fromkeys(("Suspect", "Unknown"), "warning"),
    **dict.fromkeys(("Creating", "Preparing", "Updating", "Stopping"), "accent"),
}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


@dataclass
class Line:
    """One line of a view."""

    spans: list[Span]
    verbatim: bool = False
    """Whether the line must not be wrapped, as for a drawing or a command that is to be copied."""
    indent: int = 0

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)

    @property
    def width(self) -> int:
        return text_width(self.text)

    def append(self, text: str, style: str = "") -> None:
        self.spans.append((clip(text, 4096), style))

    def pad_to(self, width: int) -> None:
        self.spans.append((" " * (width - self.width), ""))


def line(*parts: StyledText, verbatim: bool = False, indent: int = 0) -> Line:
    result = Line([], verbatim, indent)
    for part in filter(None, parts):
        result.append(*(part if isinstance(part, tuple) else (part,)))
    return result


def text_width(text: str) -> int:
    """Returns how many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)

    from rich.cells import cell_len

    return cell_len(text)


def object_name(kind: Kind[Any, Any], name: str) -> str:
    """Returns an object's name as `kubectl get -o name` prints it."""
    return f"{kind.name.lower()}.{GROUP}/{name}"


def styled_state(word: str) -> Span:
    return word, _STATE_STYLES.get(word, "")


def join_present(*words: str | None, separator: str = ", ") -> str:
    """Joins the words that are neither None nor empty."""
    return separator.join(word for word in words if word)


def format_count(value: int | None) -> str:
    return "?" if value is None else str(value)


def format_duration(seconds: float) -> str:
    """Writes a duration as kubectl writes an age: the largest unit, and the next if it is not zero."""
    left = abs(int(seconds))
    for (unit, size), (smaller, step) in pairwise(_UNITS):
        if left >= size:
            rest = left % size // step
            return f"{left // size}{unit}" + (f"{rest}{smaller}" if rest else "")
    return f"{left}s"


def format_relative(time: datetime, now: datetime) -> str:
    seconds = (time - now).total_seconds()
    return f"in {format_duration(seconds)}" if seconds > 0 else f"{format_duration(seconds)} ago"


def format_time(time: datetime | None, now: datetime) -> str | None:
    return f"{stamp(time)} ({format_relative(time, now)})" if time else None


def format_amount(value: float, unit: str | None) -> str:
    if unit is None:
        return f"{value:.6g}"
    if unit == "s":
        return format_duration(value)
    if unit in ("%", "°C"):
        return f"{value:.0f}{unit}"
    if unit == "/h":
        return f"{value:.3g}/h"
    for prefix in ("", "k", "M", "G", "T"):
        if abs(value) < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}"


def format_due(maintenance: Maintenance, now: datetime) -> str:
    """Says when a maintenance begins."""
    start = maintenance.window_start
    if is_under_way(maintenance) or (start and start <= now):
        return "now"
    return format_relative(start, now) if start else "at an unknown time"


def format_failures(node: Node) -> str | None:
    """Says nothing of a node whose only failure is the present one, which would read as an earlier one."""
    if node.recent_failures == 1 and node.shows_fault:
        return None
    whose = "its host" if node.topology and node.topology.host else "it"
    times = "once" if node.recent_failures == 1 else f"{node.recent_failures} times"
    return f"{whose} failed {times} in 28 days" if node.recent_failures else None
