"""Fits a cluster's timeline into a fixed number of columns, so that its picture is small for any window.

A column shows the worst that happened in it. An outage or a gap of one second in a year is therefore still
visible, and a column is drawn as delivered only if all of it was.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from trainingclusters.cli.commands.report.intervals import Interval, subtract, union
from trainingclusters.cli.commands.report.timeline import Span

COLUMNS = 360


class Column(NamedTuple):
    unobserved: bool = False
    """Whether for some of its time nothing was read, or the desired number was not known."""
    lacking: int = 0
    desired: int = 0
    """These two are from the moment at which the greatest share of the desired accelerators lacked."""


class Run(NamedTuple):
    """Neighbouring columns that are alike."""

    left: int
    width: int
    start: datetime
    end: datetime
    column: Column


def runs(spans: Sequence[Span], observed: Sequence[Interval], window: Interval) -> Iterator[Run]:
    since, until = window
    if since >= until:
        return
    length = until - since

    def columns_of(start: datetime, end: datetime) -> range:
        return range((start - since) * COLUMNS // length, -((since - end) * COLUMNS // length))

    unknown = [(each.start, each.end) for each in spans if each.step.desired is None]
    gaps = union([*subtract(window, observed), *unknown])
    unobserved = {at for gap in gaps for at in columns_of(*gap)}
    worst = [(0, 0)] * COLUMNS
    for span in spans:
        desired = span.step.desired or 0
        lacking = desired - (span.step.ready or 0)
        for at in columns_of(span.start, span.end) if desired else ():
            if not worst[at][1] or lacking * worst[at][1] > worst[at][0] * desired:
                worst[at] = lacking, desired
    left = 0
    for column, alike in groupby(Column(at in unobserved, *worst[at]) for at in range(COLUMNS)):
        width = len(list(alike))
        start, end = (since + length * at / COLUMNS for at in (left, left + width))
        yield Run(left, width, start, end, column)
        left += width


def ticks(window: Interval) -> list[str]:
    """Labels five evenly spaced times, from the window's start to its end."""
    since, until = window
    length = until - since
    form = "%H:%M" if length < timedelta(days=2) else "%b %d %H:%M" if length < timedelta(days=8) else "%b %d"
    return [(since + length * at / 4).strftime(form) for at in range(5)]
