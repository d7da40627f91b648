"""`trainingclusters ui`: the console, in a browser."""

from datetime import timedelta
from typing import Annotated

import typer

from trainingclusters.cli.commands.report.prices import PriceFlag, parse_prices
from trainingclusters.cli.flags import DirectReadFlags, ScopeFlags
from trainingclusters.cli.options import parse_duration


def ui(
    selection: ScopeFlags,
    direct: DirectReadFlags,
    port: Annotated[
        int,
        typer.Option(
            "--port",
            metavar="PORT",
            min=0,
            max=65535,
            show_default=False,
            help="The port on 127.0.0.1. By default, any that is free.",
        ),
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the URL.")] = False,
    interval: Annotated[
        str | None,
        typer.Option(
            "--interval",
            metavar="DURATION",
            help="The pause between direct reads of a provider. By default, the longest of the sources'.",
        ),
    ] = None,
    price: PriceFlag = None,
) -> None:
    """Open the console: the fleet, its topology and its outages in a browser.

    It only reads, as you, and only this machine can reach it. The first line of output is its URL.
    """
    prices = parse_prices(price or ())
    pause = None if interval is None else parse_duration(interval, "--interval")
    if pause is not None and pause < timedelta(seconds=1):
        raise typer.BadParameter("must be at least 1s", param_hint="--interval")

    import asyncio

    from trainingclusters.console.server import serve

    def announce(url: str) -> None:
        typer.echo(url)
        typer.echo("Ctrl-C stops the console.", err=True)

    asyncio.run(
        serve(
            selection,
            direct,
            port=port,
            interval=pause,
            prices=prices,
            browser=not no_browser,
            announce=announce,
        )
    )
