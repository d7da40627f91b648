"""`usage`: a bar chart for each series. A time without data is a dot, and zero is the lowest bar."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median

from rich.console import RenderableType
from rich.text import Text

from trainingclusters.cli.documents.usage import Chart, UsageCharts
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import amount, heading, line, relative
from trainingclusters.model.base import stamp

BARS = " ▁▂▃▄▅▆▇█"
HEIGHT = 3
MOST_TALL_CHARTS = 10
AXIS = 11


def names(report: UsageCharts) -> Iterator[str]:
    return (each.name for each in report.series)


def render(report: UsageCharts, screen: Screen, *, wide: bool = False) -> Iterator[RenderableType]:
    when = (
        f"last {report.window}"
        if report.until == report.time
        else f"{report.window} until {stamp(report.until)}"
    )
    yield heading(report, f"node {report.node}" if report.node else "compute nodes", when)
    yield line((f"Read as {report.identity}.", "faint"))
    if not report.series:
        yield line("The provider has no data for this window.")
    elif all(chart.unit is None for chart in report.series):
        yield line(("The names are the provider's own keys. It states no units.", "faint"))
    elif not report.node:
        yield line(("Each point is the mean of the nodes that have data for it.", "faint"))

    times = [point.time for chart in report.series for point in chart.points if point.time]
    start, end = min([report.since, *times]), max([report.until, *times])
    tall = wide or len(report.series) <= MOST_TALL_CHARTS
    width = screen.width - AXIS - 2
    for chart in report.series:
        if tall or chart is report.series[0]:
            yield line()
        axis = tall or chart is report.series[-1]
        yield from _chart(
            chart, start, end, now=report.time, width=width, height=HEIGHT if tall else 1, axis=axis
        )


def _chart(
    chart: Chart, start: datetime, end: datetime, *, now: datetime, width: int, height: int, axis: bool
) -> Iterator[Text]:
    values = [point.value for point in chart.points]
    if len(values) < 2:
        yield line((chart.name, "bold"), "  ", amount(values[0], chart.unit) if values else "no data")
        return
    stats = {"last": values[-1], "min": min(values), "mean": _mean(values), "max": max(values)}
    summary = "  ".join(f"{name} {amount(value, chart.unit)}" for name, value in stats.items())
    yield line((chart.name, "bold"), "  ", summary)

    timed = [((point.time - start) / (end - start), point.value) for point in chart.points if point.time]
    if len(timed) == len(values):
        points, left, right = timed, relative(start, now), "now" if end == now else relative(end, now)
        if end < now:
            left, right = stamp(start), stamp(end)
    else:
        points = [((at + 1) / len(values), value) for at, value in enumerate(values)]
        left, right = "first sample (no times given)", "last"
    low, high = min(0, *values), max(100 if chart.unit == "%" else 0, *values)
    levels = [None if each is None else level(each, low, high, 8 * height) for each in columns(points, width)]
    for row in reversed(range(height)):
        label = amount(high, chart.unit) if row == height - 1 else "" if row else amount(low, chart.unit)
        label = label if len(label) <= AXIS else ""
        text = line((f"{label:>{AXIS}} │", "faint"), verbatim=True)
        for each in levels:
            if each is None:
                text.append(" " if row else "·", "faint")
            else:
                text.append(BARS[max(0, min(8, each - 8 * row))], "busy")
        yield text
    if axis:
        yield line((" " * (AXIS + 2) + left + right.rjust(width - len(left)), "faint"), verbatim=True)


def _mean(values: Sequence[float]) -> float:
    # Divided first, because a sum of the provider's numbers could overflow.
    return sum(value / len(values) for value in values)


def level(value: float, low: float, high: float, steps: int) -> int:
    """From 1 to `steps`."""
    reach = high / 2 - low / 2
    return max(1, min(steps, round((value / 2 - low / 2) / reach * steps))) if reach else 1


def columns(points: Sequence[tuple[float, float]], width: int) -> list[float | None]:
    """The mean in each column. A point stands at 0 to 1, and covers the usual step before it."""
    places = sorted({at for at, _ in points})
    step = median(after - before for before, after in pairwise(places)) if len(places) > 1 else 0
    buckets: list[list[float]] = [[] for _ in range(width)]
    for at, value in points:
        last = min(width - 1, int(at * width))
        for column in range(max(0, min(last, math.ceil(round((at - step) * width, 6)))), last + 1):
            buckets[column].append(value)
    return [_mean(bucket) if bucket else None for bucket in buckets]
