"""The Usage page: a line chart for each series, with a break wherever there is no data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from trainingclusters.cli.commands.usage import UsageCharts
from trainingclusters.cli.output.charts import Chart, Plot, level, plot, statistics

WIDTH, HEIGHT = 120, 200
"""The units of a chart's picture, which is stretched to fit."""


class LineChart(NamedTuple):
    chart: Chart
    statistics: Mapping[str, float]
    plot: Plot
    lines: Sequence[Sequence[tuple[int, int]]]
    """The corners of each unbroken line, with y growing downwards."""
    width: int = WIDTH
    height: int = HEIGHT


def line_charts(document: UsageCharts) -> Iterator[LineChart]:
    times = [point.time for chart in document.series for point in chart.points if point.time]
    start, end = min([document.since, *times]), max([document.until, *times])
    for chart in document.series:
        if values := [each.value for each in chart.points]:
            plotted = plot(chart, start, end, now=document.time, width=WIDTH)
            yield LineChart(chart, statistics(values), plotted, list(_lines(plotted)))


def _lines(plotted: Plot) -> Iterator[list[tuple[int, int]]]:
    for _, columns in groupby(enumerate(plotted.columns), lambda each: each[1] is None):
        corners = [
            (at, HEIGHT - level(value, plotted.low, plotted.high, HEIGHT))
            for at, value in columns
            if value is not None
        ]
        if corners:  # The last column is drawn to its right edge, so that a lone one is visible.
            yield [*corners, (corners[-1][0] + 1, corners[-1][1])]
