"""Turns the stretches of one cluster, which may overlap, into one timeline for each model and reservation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from trainingclusters.api.availability import AvailabilitySpec, CapacityKey, Step
from trainingclusters.cli.commands.report.intervals import Interval, union


class Span(NamedTuple):
    """A time in which the counts of one model and reservation stayed the same."""

    start: datetime
    end: datetime
    step: Step
    not_delivered: int
    """The accelerators that are desired, and have not been present at any time since they were desired."""


class Timeline(NamedTuple):
    observed: Sequence[Interval]
    spans: dict[CapacityKey, list[Span]]
    """The spans of each model and reservation, in order. They do not overlap."""


class _Segment(NamedTuple):
    start: datetime
    end: datetime
    steps: tuple[Step, ...]


def build_timeline(stretches: Iterable[AvailabilitySpec], window: Interval) -> Timeline:
    """`stretches` should include those before the window, as they tell what has been delivered before."""
    since, until = window
    observed: list[Interval] = []
    spans: dict[CapacityKey, list[Span]] = defaultdict(list)
    delivered: dict[CapacityKey, int] = defaultdict(int)
    segments = [segment for each in stretches if each.start_time < until for segment in _segments(each)]
    for segment in _without_overlap(segments):
        start, end = max(segment.start, since), min(segment.end, until)
        observed.append((start, end))
        for step in segment.steps:
            key, desired = step.key, step.desired or 0
            delivered[key] = min(desired, max(delivered[key], step.present or 0, step.ready or 0))
            if start < end:
                spans[key].append(Span(start, end, step, desired - delivered[key]))
    return Timeline(union(observed), spans)


def _segments(stretch: AvailabilitySpec) -> Iterator[_Segment]:
    """Cuts a stretch at each of its steps."""
    changes = [(time, list(steps)) for time, steps in groupby(stretch.steps, lambda each: each.time)]
    latest: dict[CapacityKey, Step] = {}
    for (start, steps), (end, _) in pairwise([*changes, (stretch.observed_until, [])]):
        latest.update((each.key, each) for each in steps)
        yield _Segment(start, end, tuple(latest.values()))


def _without_overlap(segments: Sequence[_Segment]) -> Iterator[_Segment]:
    """Where several segments cover one time, keeps the one in which the fewest accelerators are ready."""
    starting = defaultdict(list)
    for each in segments:
        starting[each.start].append(each)
    active: list[_Segment] = []
    for start, end in pairwise(sorted({*starting, *(each.end for each in segments)})):
        # A single read covers no time, but it shows what had been delivered.
        yield from (each for each in starting.get(start, ()) if each.end == start)
        if active := [each for each in (*active, *starting.get(start, ())) if each.end > start]:
            yield _Segment(start, end, (min(active, key=_rank) if active[1:] else active[0]).steps)


def _rank(segment: _Segment) -> tuple[int, int, int]:
    """Counts that are not known come last, or they would hide the ones that another source has."""
    unknown = sum(each.ready is None for each in segment.steps)
    return (
        unknown,
        sum(each.ready or 0 for each in segment.steps),
        -sum(each.desired or 0 for each in segment.steps),
    )
