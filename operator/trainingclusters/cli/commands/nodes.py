"""`trainingclusters nodes`."""

from functools import partial
from typing import Annotated

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.options import Display, Files, Selection
from trainingclusters.cli.sorting import in_order
from trainingclusters.model.facts import Health


def nodes(
    selection: Selection,
    files: Files,
    table_display: Display,
    pool: Annotated[
        list[str] | None,
        typer.Option(
            "--pool", metavar="ID", autocompletion=completion.pools, help="Only this pool; repeatable."
        ),
    ] = None,
    health: Annotated[
        list[Health] | None,
        typer.Option(
            "--health",
            metavar="HEALTH",
            case_sensitive=False,
            help="Only Healthy, Suspect, Unhealthy or Unknown nodes; repeatable.",
        ),
    ] = None,
    block: Annotated[
        list[str] | None,
        typer.Option("--block", metavar="ID", help="Only this block, sub-block or slice; repeatable."),
    ] = None,
) -> None:
    """List the nodes of one cluster, or of all."""
    from trainingclusters.cli.client import lookup
    from trainingclusters.cli.reports.nodes import Filter, fleet_nodes_report, nodes_report
    from trainingclusters.cli.views import nodes as view
    from trainingclusters.cli.views import terminal

    found, wanted = (
        lookup.every(selection, files, lookup.nodes),
        Filter(pool or (), health or (), block or ()),
    )
    report = (
        nodes_report(found.only().inventory(), wanted)
        if selection.name
        else fleet_nodes_report(found, wanted)
    )
    report = report.replace(items=in_order(report.items, table_display.sort_by, of="nodes"))
    render = partial(view.render, namespaces=selection.everywhere)
    terminal.present_found(found, report, render, table_display, names=view.names)
