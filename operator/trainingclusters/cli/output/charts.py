"""Bar charts of a series over time. A time without data is a dot, and zero is the lowest bar."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from trainingclusters.cli.output.text import Line, format_amount, format_relative, line
from trainingclusters.model.base import Model, Time, stamp

BARS = " ▁▂▃▄▅▆▇█"
LABEL_WIDTH = 11


class Point(Model):
    time: Time | None
    value: float


class Chart(Model):
    name: str
    unit: str | None
    points: tuple[Point, ...]


class Plot(NamedTuple):
    """A chart's points in columns of equal width, with the ends of both axes."""

    columns: list[float | None]
    low: float
    high: float
    left: str
    right: str


def draw_chart(
    chart: Chart, start: datetime, end: datetime, *, now: datetime, width: int, height: int, axis: bool
) -> Iterator[Line]:
    """Yields a title with statistics, `height` rows of `width` bars and, with `axis`, the two end times."""
    values = [point.value for point in chart.points]
    if len(values) < 2:
        yield line((chart.name, "bold"), "  ", format_amount(values[0], chart.unit) if values else "no data")
        return
    summary = "  ".join(
        f"{name} {format_amount(value, chart.unit)}" for name, value in statistics(values).items()
    )
    yield line((chart.name, "bold"), "  ", summary)

    columns, low, high, left, right = plot(chart, start, end, now=now, width=width)
    levels = [None if each is None else level(each, low, high, 8 * height) for each in columns]
    for row in reversed(range(height)):
        label = (
            format_amount(high, chart.unit)
            if row == height - 1
            else ""
            if row
            else format_amount(low, chart.unit)
        )
        label = label if len(label) <= LABEL_WIDTH else ""
        text = line((f"{label:>{LABEL_WIDTH}} │", "faint"), verbatim=True)
        for each in levels:
            if each is None:
                text.append(" " if row else "·", "faint")
            else:
                text.append(BARS[max(0, min(8, each - 8 * row))], "accent")
        yield text
    if axis:
        yield line((" " * (LABEL_WIDTH + 2) + left + right.rjust(width - len(left)), "faint"), verbatim=True)


def plot(chart: Chart, start: datetime, end: datetime, *, now: datetime, width: int) -> Plot:
    values = [point.value for point in chart.points]
    timed = [((point.time - start) / (end - start), point.value) for point in chart.points if point.time]
    if len(timed) == len(values):
        points, left, right = (
            timed,
            format_relative(start, now),
            "now" if end == now else format_relative(end, now),
        )
        if end < now:
            left, right = stamp(start), stamp(end)
    else:
        points = [((at + 1) / len(values), value) for at, value in enumerate(values)]
        left, right = "first sample (no times given)", "last"
    low, high = min(0, *values), max(100 if chart.unit == "%" else 0, *values)
    return Plot(_column_means(points, width), low, high, left, right)


def statistics(values: Sequence[float]) -> dict[str, float]:
    return {"last": values[-1], "min": min(values), "mean": _mean(values), "max": max(values)}


def _mean(values: Sequence[float]) -> float:
    # Divide first, because a sum of the provider's numbers could overflow.
    return sum(value / len(values) for value in values)


def level(value: float, low: float, high: float, steps: int) -> int:
    """Returns the height of a value's bar, from 1 to `steps`."""
    # The numbers are halved so that their differences cannot overflow.
    reach = high / 2 - low / 2
    return max(1, min(steps, round((value / 2 - low / 2) / reach * steps))) if reach else 1


def _column_means(points: Sequence[tuple[float, float]], width: int) -> list[float | None]:
    """Returns the mean of the points in each column, or None for a column without data.

    A point is its position, from 0 to 1, and its value. It covers the median step between points before it.
    """
    places = sorted({at for at, _ in points})
    step = median(after - before for before, after in pairwise(places)) if len(places) > 1 else 0
    buckets: list[list[float]] = [[] for _ in range(width)]
    for at, value in points:
        last = min(width - 1, int(at * width))
        for column in range(max(0, min(last, math.ceil(round((at - step) * width, 6)))), last + 1):
            buckets[column].append(value)
    return [_mean(bucket) if bucket else None for bucket in buckets]
