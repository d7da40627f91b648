"""`trainingclusters report`: availability in a window of time, what was lost and why, and what that cost.

`build` puts the `document` together. For each cluster, `timeline` reads the stretches and `downtime` the
incidents, `ledger` joins the two, and `rows` makes the rows. `view` draws the text, and `sheet` the CSV.
The HTML is the console's.
"""

from typing import Annotated

import typer

from trainingclusters.cli.commands.report.build import build_report, report_window
from trainingclusters.cli.commands.report.document import Report
from trainingclusters.cli.commands.report.prices import PriceFlag, check_models, parse_prices
from trainingclusters.cli.commands.report.sheet import csv_rows
from trainingclusters.cli.commands.report.view import names, render
from trainingclusters.cli.flags import TIME_FORMS, SelectionFlags, Until, output_flags
from trainingclusters.cli.options import OutputOptions, parse_window
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.sorting import sort_columns, sort_items

SORT_COLUMNS = sort_columns(
    "CLUSTER=clusterId MODEL=acceleratorModel AVAILABILITY=availabilityPercent"
    " LOST-HOURS=lostAcceleratorSeconds COST=lostCost OUTAGES OPEN"
    " PLANNED-HOURS=plannedAcceleratorSeconds RECOVERY=medianRecoverySeconds UNOBSERVED=unobservedSeconds"
)


def report(
    selection: SelectionFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS, csv=True, html=True)],
    since: Annotated[
        str | None,
        typer.Option(
            "--since",
            metavar="WHEN",
            help=f"The start of the window: {TIME_FORMS}. By default, 30 days before its end.",
        ),
    ] = None,
    until: Until = None,
    price: PriceFlag = None,
) -> None:
    """Sum up availability, lost hours with their causes and cost, and the hosts that fail often."""
    prices = parse_prices(price or ())
    start, end = parse_window(since, until)

    from trainingclusters.cli.loading.incidents import list_incidents
    from trainingclusters.cli.loading.stored import run_with_kube

    loaded = run_with_kube(
        selection.connection, lambda kube: list_incidents(kube, selection, for_report=True)
    )
    check_models(prices, loaded.models)
    start, end = report_window(start, end, loaded.now)
    document = build_report(loaded, since=start, until=end, prices=prices)
    document = document.replace(clusters=sort_items(document.clusters, output.sort_by, SORT_COLUMNS))

    def html(report: Report) -> str:
        from trainingclusters.console.report_file import report_file

        return report_file(report, loaded)

    print_document(document, render, output, names=names, csv_rows=csv_rows, html=html)
