"""`trainingclusters report`: what the outages in a window of time cost."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from trainingclusters.cli.commands.report.document import build_report
from trainingclusters.cli.commands.report.view import csv_rows, names, render
from trainingclusters.cli.flags import TIME_FORMS, SelectionFlags, Until, output_flags
from trainingclusters.cli.options import OutputOptions, parse_window
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.sorting import sort_columns, sort_items

DEFAULT_WINDOW = timedelta(days=30)
SORT_COLUMNS = sort_columns(
    "CLUSTER=clusterId OUTAGES OPEN LOST-HOURS=lostAcceleratorSeconds"
    " PLANNED-HOURS=plannedAcceleratorSeconds RECOVERY=medianRecoverySeconds UNOBSERVED=unobservedSeconds"
)


def report(
    selection: SelectionFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS, csv=True)],
    since: Annotated[
        str | None,
        typer.Option(
            "--since",
            metavar="WHEN",
            help=f"The start of the window: {TIME_FORMS}. By default, 30 days before its end.",
        ),
    ] = None,
    until: Until = None,
) -> None:
    """Sum up what the outages of a time cost, and which hosts failed more than once."""
    start, end = parse_window(since, until)

    from trainingclusters.cli.loading.incidents import list_incidents
    from trainingclusters.cli.loading.stored import run_with_kube

    loaded = run_with_kube(selection.connection, lambda kube: list_incidents(kube, selection, with_gaps=True))
    end = min(end or loaded.now, loaded.now)
    start = start or end - min(DEFAULT_WINDOW, end - datetime.min.replace(tzinfo=UTC))
    document = build_report(loaded, since=start, until=end)
    document = document.replace(clusters=sort_items(document.clusters, output.sort_by, SORT_COLUMNS))
    print_document(document, render, output, names=names, csv_rows=csv_rows)
