"""Reads usage charts from the provider, with credentials that the caller holds."""

from contextlib import aclosing
from datetime import datetime, timedelta

from trainingclusters.cli.client.keys import Keys, advice
from trainingclusters.cli.documents.usage import Chart, Point, UsageCharts
from trainingclusters.cli.options import Files
from trainingclusters.cli.reports.remotes import Found
from trainingclusters.errors import Fatal
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.http import Http


async def read(
    found: Found, files: Files, *, window: timedelta, label: str, until: datetime | None, node: str | None
) -> UsageCharts:
    """`label` is the length of the window in words."""
    remote, identity = found.only(), None
    cluster, source = remote.cluster, remote.source
    assert source, "The command asks for it."
    keys, (location, cluster_id) = Keys(found.declared or [source], files), cluster.spec.polled_as
    async with aclosing(Http()) as http:
        try:
            readers = keys.readers(source, http)
        except ProviderError as error:
            raise Fatal(str(error)) from None
        try:
            reader = readers(location=location)
            identity = await reader.identity()
            series = await reader.usage(cluster_id, window=window, node=node, until=until)
        except ProviderError as error:
            who = f"as {identity}" if identity else f"with {keys.origin(source, http)}"
            raise Fatal(f"Cannot read usage {who}. {advice(error.fault, source.spec)}") from None
    return UsageCharts(
        cluster=cluster.subject(),
        time=cluster.now,
        warnings=cluster.caveats(),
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
