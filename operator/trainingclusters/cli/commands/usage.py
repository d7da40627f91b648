"""`trainingclusters usage`."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from trainingclusters.cli import completion, options
from trainingclusters.cli.options import WHEN, Display, Files, Selection, Until
from trainingclusters.model.base import duration

LONGEST = timedelta(days=366)


class Window(StrEnum):
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"


def usage(
    selection: Selection,
    files: Files,
    display: Display,
    window: Annotated[
        Window | None, typer.Option(case_sensitive=False, help="The length of the window. By default, 1h.")
    ] = None,
    since: Annotated[str | None, typer.Option("--since", metavar="WHEN", help=f"Its start: {WHEN}.")] = None,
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
    start, end = options.window(since, until)
    now = datetime.now(UTC)
    end = end if end and end < now else None
    length = duration(window or Window.HOUR)
    if start:
        # In whole minutes, as nothing is sampled more often.
        length = timedelta(minutes=max(1, round(((end or now) - start) / timedelta(minutes=1))))
    if start and window:
        raise typer.BadParameter("give it or --window, not both", param_hint="--since")
    if now - (end or now) + length > LONGEST:
        raise typer.BadParameter(
            f"the limit is {LONGEST.days} days back", param_hint="--since" if start else "--until"
        )

    import asyncio

    from trainingclusters.cli.client import lookup, usage
    from trainingclusters.cli.views import charts, terminal, text

    found = lookup.one(selection, files, lookup.source, details=())
    label = text.span(length.total_seconds()) if start else window or Window.HOUR
    report = asyncio.run(usage.read(found, files, window=length, label=label, until=end, node=node))
    render = partial(charts.render, wide=display.output == "wide")
    terminal.present_found(found, report, render, display, names=charts.names)
