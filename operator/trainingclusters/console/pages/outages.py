"""The Outages page, which is also the report as a file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from trainingclusters.api.availability import AvailabilitySpec, CapacityKey
from trainingclusters.cli.commands.report.document import Account, ClusterAccount, Report
from trainingclusters.cli.commands.report.timeline import Timeline, build_timeline
from trainingclusters.cli.commands.report.view import (
    cluster_cells,
    cluster_place,
    format_hours,
    format_percent,
    total_cells,
)
from trainingclusters.cli.loading.records import LoadedIncidents
from trainingclusters.cli.output.tables import Row
from trainingclusters.console.pages.timeline import COLUMNS, Run, runs, ticks
from trainingclusters.model.identity import Identity

DEFAULT_SINCE = "30d"


class Cause(NamedTuple):
    name: str
    hours: str
    of_desired: str
    share: float
    """Its part of all the time that lacked, from 0 to 1."""


class TotalRow(NamedTuple):
    account: Account
    cells: Row
    causes: Sequence[Cause]


class ClusterRow(NamedTuple):
    account: ClusterAccount
    identity: Identity
    place: str
    cells: Row
    causes: Sequence[Cause]
    runs: Sequence[Run]


@dataclass(frozen=True)
class OutagesPage:
    report: Report
    priced: bool
    totals: Sequence[TotalRow]
    clusters: Sequence[ClusterRow]
    ticks: Sequence[str]
    columns: int = COLUMNS


def outages_page(
    report: Report, loaded: LoadedIncidents, accounts: Sequence[ClusterAccount] | None = None
) -> OutagesPage:
    """`accounts` are the rows to draw, by default all."""
    window = report.since, report.until
    stretches: dict[Identity, list[AvailabilitySpec]] = defaultdict(list)
    for each in sorted(loaded.stretches, key=lambda each: each.spec.start_time):
        stretches[each.spec.identity].append(each.spec)

    @cache
    def timeline(cluster: Identity) -> Timeline:
        return build_timeline(stretches[cluster], window)

    def row(account: ClusterAccount) -> ClusterRow:
        cluster = Identity(
            account.provider, account.project, account.location, account.cluster_id, None, account.fingerprint
        )
        observed, spans = timeline(cluster)
        own = spans.get(CapacityKey(account.accelerator_model, account.reservation), ())
        drawn = list(runs(own, observed, window))
        reservation = account.reservation and account.reservation.rpartition("/")[2]
        place = cluster_place(account.replace(reservation=reservation))
        return ClusterRow(account, cluster, place, cluster_cells(account), list(_causes(account)), drawn)

    return OutagesPage(
        report,
        priced=any(each.lost_cost is not None for each in report.clusters),
        totals=[TotalRow(each, total_cells(each, report), list(_causes(each))) for each in report.totals],
        clusters=list(map(row, report.clusters if accounts is None else accounts)),
        ticks=ticks(window),
    )


def windows(now: datetime) -> Mapping[str, tuple[str, str]]:
    """The windows on offer, each with its `since` and `until`."""
    last_month = f"{now.replace(day=1) - timedelta(days=1):%Y-%m}"
    return {
        **{each: (each, "") for each in ("1h", "24h", "7d", DEFAULT_SINCE)},
        "This month": (f"{now:%Y-%m}", ""),
        "Last month": (last_month, last_month),
    }


def _causes(account: Account) -> Iterator[Cause]:
    lacking = sum(each.accelerator_seconds for each in account.causes)
    for each in account.causes:
        seconds = each.accelerator_seconds
        of_desired = format_percent(seconds, account.desired_accelerator_seconds or 1)
        yield Cause(each.cause, format_hours(seconds), of_desired, seconds / (lacking or 1))
