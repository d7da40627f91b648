"""Sums up the accelerator time of one model and reservation, and gives each second that lacked one cause.

The stretches say how many accelerators lacked. The incidents only explain that number, so one that was never
stored changes no sum: its time shows as `Unexplained`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from trainingclusters.cli.commands.report.intervals import Interval
from trainingclusters.cli.commands.report.timeline import Span

PARTITION_DOWN, NOT_DELIVERED, UNEXPLAINED = "PartitionDown", "NotDelivered", "Unexplained"


class Cause(NamedTuple):
    planned: bool
    name: str


class Down(NamedTuple):
    """A time in which an incident has some accelerators as down."""

    during: Interval
    accelerators: int
    cause: Cause


@dataclass(slots=True)
class Ledger:
    """All figures are in accelerator-seconds."""

    desired: int | None = None
    """None if it was never known."""
    ready: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    """These add up to `desired` less `ready`."""
    lost: int = 0
    planned: int = 0


def build_ledger(spans: Sequence[Span], outages: Iterable[Down]) -> Ledger:
    ledger = Ledger()
    for seconds, span, down in _intervals(spans, outages):
        planned = sum(number for cause, number in down.items() if cause.planned)
        # An incident proves that its node was seen, so it counts even where no stretch covers it.
        lost = sum(down.values()) - planned
        if span and not span.step.has_accelerators:
            lost = planned = 0  # The cluster is being deleted, or the node's pool is now in another row.
        if span and span.step.desired is not None:
            ledger.desired = (ledger.desired or 0) + span.step.desired * seconds
            ledger.ready += (span.step.ready or 0) * seconds
            shares = list(_split(span, down))
            for cause, number in shares:
                ledger.causes[cause.name] += number * seconds
            lost = max(lost, sum(number for cause, number in shares if not cause.planned))
            planned = 0 if span.step.cause else planned
        ledger.lost += lost * seconds
        ledger.planned += planned * seconds
    return ledger


def _split(span: Span, down: Mapping[Cause, int]) -> Iterator[tuple[Cause, int]]:
    """Shares the accelerators that lack out among the causes. Each takes what it can of what is left."""
    step = span.step
    if not (left := (step.desired or 0) - (step.ready or 0)):
        return
    for cause, most in (
        (Cause(False, step.cause or ""), left if step.cause else 0),
        (Cause(False, PARTITION_DOWN), step.partition_down or 0),
        *sorted(down.items()),
        (Cause(False, NOT_DELIVERED), span.not_delivered),
        (Cause(False, UNEXPLAINED), left),
    ):
        if share := min(left, most):
            left -= share
            yield cause, share


def _intervals(
    spans: Sequence[Span], outages: Iterable[Down]
) -> Iterator[tuple[int, Span | None, Mapping[Cause, int]]]:
    """Cuts the time wherever anything changes. Yields each piece's seconds, its span and what is down."""
    changes: dict[datetime, list[tuple[Cause, int]]] = defaultdict(list)
    for (start, end), accelerators, cause in outages:
        changes[start].append((cause, accelerators))
        changes[end].append((cause, -accelerators))
    starting = {each.start: each for each in spans}
    down: dict[Cause, int] = defaultdict(int)
    span = None
    for start, end in pairwise(sorted({*changes, *starting, *(each.end for each in spans)})):
        for cause, number in changes.get(start, ()):
            down[cause] += number
        span = starting.get(start) or (span if span and span.end > start else None)
        yield round((end - start).total_seconds()), span, down
