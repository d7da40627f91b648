"""`trainingclusters usage`: charts of a cluster's or a node's usage, read from the provider."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.documents import ClusterDocument
from trainingclusters.cli.flags import TIME_FORMS, DirectReadFlags, OutputFlags, SelectionFlags, Until
from trainingclusters.cli.options import DirectReadOptions, parse_window
from trainingclusters.cli.output.charts import LABEL_WIDTH, Chart, Point, draw_chart
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.text import format_duration, line
from trainingclusters.cli.output.views import Block, Screen, heading
from trainingclusters.errors import Fatal
from trainingclusters.model.base import Time, duration, stamp

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import LoadedClusters


MAX_AGE = timedelta(days=366)


class Window(StrEnum):
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"


def usage(
    selection: SelectionFlags,
    direct: DirectReadFlags,
    output: OutputFlags,
    window: Annotated[
        Window | None, typer.Option(case_sensitive=False, help="The length of the window. By default, 1h.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="WHEN", help=f"Its start: {TIME_FORMS}.")
    ] = None,
    until: Until = None,
    node: Annotated[
        str | None,
        typer.Option(
            "--node",
            metavar="NODE",
            autocompletion=completion.nodes,
            help="One node, in place of the whole cluster.",
        ),
    ] = None,
) -> None:
    """Chart usage, read from the provider as you.

    The cluster's Secret is never read. The provider may bill for these reads.
    """
    start, end = parse_window(since, until)
    now = datetime.now(UTC)
    end = end if end and end < now else None
    length = duration(window or Window.HOUR)
    if start:
        # Round to whole minutes, as nothing is sampled more often.
        length = timedelta(minutes=max(1, round(((end or now) - start) / timedelta(minutes=1))))
    if start and window:
        raise typer.BadParameter("give it or --window, not both", param_hint="--since")
    if now - (end or now) + length > MAX_AGE:
        raise typer.BadParameter(
            f"the limit is {MAX_AGE.days} days back", param_hint="--since" if start else "--until"
        )

    import asyncio

    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection, direct, single=True, details=(), with_source=True)
    label = format_duration(length.total_seconds()) if start else window or Window.HOUR
    document = asyncio.run(read_usage(loaded, direct, window=length, label=label, until=end, node=node))
    print_document(loaded.add_warnings_to(document), render, output, names=names)


async def read_usage(
    loaded: LoadedClusters,
    direct: DirectReadOptions,
    *,
    window: timedelta,
    label: str,
    until: datetime | None,
    node: str | None,
) -> UsageCharts:
    """Reads the series with the caller's credentials. `label` is the window's length, in the user's words."""
    from trainingclusters.cli.loading.credentials import LocalCredentials, explain_fault
    from trainingclusters.providers.errors import ProviderError
    from trainingclusters.providers.http import Http

    source, identity = loaded.only().source, None
    assert source, "The clusters were loaded with their source."
    location, cluster_id = loaded.only().cluster.spec.polled_as
    credentials = LocalCredentials(loaded.local_sources or [source], direct)
    async with aclosing(Http()) as http:
        try:
            reader = credentials.reader_factory(source, http)(location=location)
            identity = await reader.identity()
            series = await reader.usage(cluster_id, window=window, node=node, until=until)
        except ProviderError as error:
            who = f"as {identity}" if identity else f"with {credentials.describe(source, http)}"
            raise Fatal(f"Cannot read usage {who}. {explain_fault(error.fault, source.spec)}") from None
    cluster = loaded.only().cluster
    return UsageCharts(
        cluster=cluster.summary(),
        time=cluster.now,
        warnings=cluster.warnings(),
        identity=identity,
        window=label,
        since=(until or cluster.now) - window,
        until=until or cluster.now,
        node=node,
        series=tuple(
            Chart(
                name=each.name, unit=each.unit, points=tuple(Point(time=t, value=v) for t, v in each.points)
            )
            for each in series
        ),
    )


# The document.


class UsageCharts(ClusterDocument):
    kind: str = "Usage"
    identity: str
    """The account that the series were read as."""
    window: str
    """The length of the window, such as 1h."""
    since: Time
    until: Time
    node: str | None
    series: tuple[Chart, ...]


# The view.

CHART_HEIGHT = 3
MAX_TALL_CHARTS = 10


def names(document: UsageCharts) -> Iterator[str]:
    return (each.name for each in document.series)


def render(document: UsageCharts, screen: Screen) -> Iterator[Block]:
    when = (
        f"last {document.window}"
        if document.until == document.time
        else f"{document.window} until {stamp(document.until)}"
    )
    yield heading(document, f"node {document.node}" if document.node else "compute nodes", when)
    yield line((f"Read as {document.identity}.", "faint"))
    if not document.series:
        yield line("The provider has no data for this window.")
    elif all(chart.unit is None for chart in document.series):
        yield line(("The names are the provider's own keys. It states no units.", "faint"))
    elif not document.node:
        yield line(("Each point is the mean of the nodes that have data for it.", "faint"))

    times = [point.time for chart in document.series for point in chart.points if point.time]
    start, end = min([document.since, *times]), max([document.until, *times])
    tall = screen.wide or len(document.series) <= MAX_TALL_CHARTS
    width = screen.width - LABEL_WIDTH - 2
    for chart in document.series:
        if tall or chart is document.series[0]:
            yield line()
        axis = tall or chart is document.series[-1]
        yield from draw_chart(
            chart, start, end, now=document.time, width=width, height=CHART_HEIGHT if tall else 1, axis=axis
        )
