"""`trainingclusters show`."""

from trainingclusters.cli.options import Display, Files, Selection
from trainingclusters.model.facts import Detail


def show(selection: Selection, files: Files, display: Display) -> None:
    """Show a cluster's overview, and how to log in."""
    from trainingclusters.cli.client import lookup
    from trainingclusters.cli.reports.overview import overview_report
    from trainingclusters.cli.views import overview, terminal

    found = lookup.one(selection, files, lookup.jobs, details=list(Detail))
    report = overview_report(found.only().cluster, found.only().jobs)
    terminal.present_found(found, report, overview.render, display, names=overview.names)
