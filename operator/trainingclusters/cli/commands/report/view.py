"""The text and the CSV of `report`.

Each states the window, the method and the gaps, so that it can be sent to someone as it is.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from trainingclusters.cli.commands.report.document import ClusterCost, ClusterLocation, Report
from trainingclusters.cli.output.tables import Table, table
from trainingclusters.cli.output.text import format_duration, join_present, line
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.model.base import stamp
from trainingclusters.wording import count

_CSV_FIELDS = (
    *("row", "since", "until", "provider", "project", "location", "clusterId", "reservation"),
    *("outages", "plannedOutages", "open", "lostAcceleratorSeconds", "plannedAcceleratorSeconds"),
    *("lostNodeSeconds", "medianRecoverySeconds", "unobservedSeconds", "host", "failures", "note"),
    "fingerprint",
)


def _hours(seconds: int) -> str:
    return "<0.01" if 0 < seconds < 36 else f"{seconds / 3600:,.2f}" if seconds else "0"


def _where(each: ClusterLocation) -> str:
    return join_present(each.provider, each.project, each.location, each.fingerprint, separator=" · ")


def names(document: Report) -> Iterable[str]:
    return dict.fromkeys(each.cluster_id or "" for each in document.clusters)


def _costs(costs: Iterable[ClusterCost], width: int | None) -> Table:
    return table(
        ("CLUSTER", "OUTAGES", "OPEN", "LOST-HOURS", "PLANNED-HOURS", "RECOVERY", "UNOBSERVED"),
        (
            (
                each.cluster_id,
                f"{each.outages:,}",
                (f"{each.open:,}", "bad" if each.open else ""),
                _hours(each.lost_accelerator_seconds),
                _hours(each.planned_accelerator_seconds),
                None
                if each.median_recovery_seconds is None
                else format_duration(each.median_recovery_seconds),
                (format_duration(each.unobserved_seconds), "warning" if each.unobserved_seconds else ""),
            )
            for each in costs
        ),
        width=width,
    )


def _title(cost: ClusterCost) -> str:
    return join_present(_where(cost), cost.reservation and f"reservation {cost.reservation}", separator=" · ")


def render(document: Report, screen: Screen) -> Iterator[Block]:
    width = screen.limit
    if screen.rows_only:
        yield _costs(document.clusters, width)
        return
    yield line(("Node outages", "bold"), f" from {stamp(document.since)} to {stamp(document.until)}")
    yield line((f"Records of {document.scope}", "faint"))
    titles = {title: at for at, title in enumerate(dict.fromkeys(map(_title, document.clusters)))}
    costs = (
        document.clusters if screen.flat else sorted(document.clusters, key=lambda each: titles[_title(each)])
    )
    for title, group in groupby(costs, _title):
        yield line()
        yield line((title, "bold"))
        yield _costs(group, width)
    yield line()
    if outages := sum(each.outages for each in document.clusters):
        lost = _hours(sum(each.lost_accelerator_seconds for each in document.clusters))
        planned = _hours(sum(each.planned_accelerator_seconds for each in document.clusters))
        yield line(
            f"In all: {count(outages, 'outage')}, {lost} accelerator-hours lost, and {planned} planned."
        )
    else:
        yield line("No outage is on record for this time.")
    yield from _repeat_hosts(document, width)
    yield from _gaps(document, width)
    yield line()
    yield line(("Method", "bold"))
    yield line("Hours are accelerator-hours, and RECOVERY is the median time to recover.")
    yield from map(line, document.method)


def _repeat_hosts(document: Report, width: int | None) -> Iterator[Block]:
    if document.repeat_hosts:
        yield line()
        yield line(("Hosts that failed more than once", "bold"))
        yield table(
            ("HOST", "FAILURES", "LAST", "LOST-HOURS", "CAUSES", "NODES"),
            (
                (
                    each.host,
                    str(each.failures),
                    stamp(each.last_failure_time),
                    _hours(each.lost_accelerator_seconds),
                    ",".join(each.causes),
                    ",".join(each.nodes),
                )
                for each in document.repeat_hosts
            ),
            width=width,
        )


def _gaps(document: Report, width: int | None) -> Iterator[Block]:
    yield line()
    yield line(("What could not be seen", "bold"))
    if document.unobserved:
        yield table(
            ("WHERE", "TIMES", "IN-ALL", "WHY"),
            (
                (
                    join_present(each.provider, each.location, each.cluster_id, separator="/"),
                    str(each.periods),
                    format_duration(each.seconds),
                    each.detail,
                )
                for each in document.unobserved
            ),
            width=width,
        )
    elif not document.warnings:
        yield line("No loss of sight is on record for this time.")
    yield from (line(each.message) for each in document.warnings)


def csv_rows(document: Report) -> Iterator[Iterator[object]]:
    """Yields the header and the rows. Only clusters' rows hold lost time, so its columns can be summed."""
    rows: list[dict[str, Any]] = [each.to_wire() | {"row": "cluster"} for each in document.clusters]
    for host in document.repeat_hosts:
        note = f"Last at {stamp(host.last_failure_time)}. Nodes: {join_present(*host.nodes)}"
        rows.append({"row": "repeatHost", "host": host.host, "failures": host.failures, "note": note})
    for gap in document.unobserved:
        note = join_present(
            f"{count(gap.seconds, 'second')} in {count(gap.periods, 'period')}.", gap.detail, separator=" "
        )
        rows.append(gap.to_wire() | {"row": "unobserved", "note": note})
    rows += [{"row": "warning", "note": each.message} for each in document.warnings]
    rows += [{"row": "method", "note": each} for each in (f"Records of {document.scope}.", *document.method)]
    yield iter(_CSV_FIELDS)
    for row in rows:
        yield map((row | {"since": stamp(document.since), "until": stamp(document.until)}).get, _CSV_FIELDS)
