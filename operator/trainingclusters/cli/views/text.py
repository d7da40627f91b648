"""The pieces that views are made of. All text passes through `line` or a table, never as markup."""

from datetime import datetime
from itertools import pairwise
from typing import Any

from rich.text import Text

from trainingclusters.api.kinds import Kind
from trainingclusters.cli.documents.base import ClusterDocument
from trainingclusters.model.base import GROUP, clip, stamp
from trainingclusters.model.facts import Maintenance, Node
from trainingclusters.model.providers import is_under_way

Part = str | tuple[str, str] | None
"""Text, or text and its style. None stands for a value that is absent."""

_TONES = {
    **dict.fromkeys(("Running", "Healthy"), "good"),
    **dict.fromkeys(("Error", "Unhealthy", "NotFound"), "bad"),
    **dict.fromkeys(("Suspect", "Unknown"), "doubt"),
    **dict.fromkeys(("Creating", "Preparing", "Updating", "Stopping"), "busy"),
}
_STALE_REASONS = {
    "NotObserved": "not yet observed",
    "Expired": "EXPIRED",
    "OlderGeneration": "for an older spec",
    "NotSynced": "not synced",
}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def object_name(kind: Kind[Any, Any], name: str) -> str:
    """As `kubectl get -o name` has it."""
    return f"{kind.name.lower()}.{GROUP}/{name}"


def line(*parts: Part, verbatim: bool = False) -> Text:
    text = Text(no_wrap=verbatim or None)
    for part in parts:
        words, style = part if isinstance(part, tuple) else (part or "", None)
        text.append(clip(words, 4096), style)
    return text


def toned(word: str) -> tuple[str, str]:
    return word, _TONES.get(word, "")


def joined(*words: str | None, separator: str = ", ") -> str:
    return separator.join(word for word in words if word)


def number(value: int | None) -> str:
    return "?" if value is None else str(value)


def span(seconds: float) -> str:
    """As kubectl writes an age: the largest unit, and the next if it is not zero."""
    left = abs(int(seconds))
    for (unit, size), (smaller, step) in pairwise(_UNITS):
        if left >= size:
            rest = left % size // step
            return f"{left // size}{unit}" + (f"{rest}{smaller}" if rest else "")
    return f"{left}s"


def relative(time: datetime, now: datetime) -> str:
    seconds = (time - now).total_seconds()
    return f"in {span(seconds)}" if seconds > 0 else f"{span(seconds)} ago"


def moment(time: datetime | None, now: datetime) -> str | None:
    return f"{stamp(time)} ({relative(time, now)})" if time else None


def amount(value: float, unit: str | None) -> str:
    if unit is None:
        return f"{value:.6g}"
    if unit == "s":
        return span(value)
    if unit in ("%", "°C"):
        return f"{value:.0f}{unit}"
    if unit == "/h":
        return f"{value:.3g}/h"
    for prefix in ("", "k", "M", "G", "T"):
        if abs(value) < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}"


def due(maintenance: Maintenance, now: datetime) -> str:
    start = maintenance.window_start
    if is_under_way(maintenance) or (start and start <= now):
        return "now"
    return relative(start, now) if start else "at an unknown time"


def failures(node: Node) -> str | None:
    whose = "its host" if node.topology and node.topology.host else "it"
    times = "once" if node.recent_failures == 1 else f"{node.recent_failures} times"
    return f"{whose} failed {times} in 28 days" if node.recent_failures else None


def heading(document: ClusterDocument, *more: str) -> Text:
    cluster = document.cluster
    stale_reasons = joined(*(_STALE_REASONS.get(each.reason) for each in document.warnings))
    return line(
        (cluster.name, "bold"),
        "  ",
        joined(cluster.provider, cluster.location, *more, separator=" · "),
        (f"  [status {stale_reasons}]" if stale_reasons else "", "bad"),
    )
