"""The document of `history`."""

from datetime import datetime

from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.history import FleetHistory, FleetHistoryEntry, History
from trainingclusters.cli.reports.remotes import Found, origin
from trainingclusters.cli.reports.stored import StoredCluster
from trainingclusters.controllers.cluster.status.history import MAX_HISTORY, unbroken_since
from trainingclusters.model.base import stamp


def history_report(cluster: StoredCluster, *, since: datetime | None) -> History:
    entries = sorted(cluster.status.history, key=lambda entry: entry.time, reverse=True)
    warnings = cluster.caveats("Audit")
    if (whole_since := unbroken_since(entries)) and (since is None or since <= whole_since):
        message = (
            f"A status keeps {MAX_HISTORY} entries, so changes before {stamp(whole_since)} may be missing."
        )
        warnings += (Caveat(reason="HistoryFull", message=message),)
    return History(
        cluster=cluster.subject(),
        time=cluster.now,
        warnings=warnings,
        items=tuple(entry for entry in entries if since is None or entry.time >= since),
    )


def fleet_history_report(found: Found, *, since: datetime | None) -> FleetHistory:
    """Each mirror dates the changes itself, so only those of the fullest current one are taken."""
    clusters = [
        max(remote.mirrors, key=lambda each: (each.current, len(each.status.history)))
        for remote in found.remotes
    ]
    reports = [(each, history_report(each, since=since)) for each in clusters]
    items = (
        FleetHistoryEntry.model_validate(vars(entry) | origin(cluster))
        for cluster, report in reports
        for entry in report.items
    )
    return FleetHistory(
        time=found.now,
        warnings=found.warnings((cluster, report.warnings) for cluster, report in reports),
        clusters=tuple(report.cluster for _, report in reports),
        items=tuple(sorted(items, key=lambda each: each.time, reverse=True)),
    )
