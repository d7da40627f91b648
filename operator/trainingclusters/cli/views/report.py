"""`report`. Each form states the window, the method and what could not be seen, so that it can be sent on."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from rich.console import RenderableType

from trainingclusters.cli.documents.incidents import ClusterCost, Report, Where
from trainingclusters.cli.views.tables import Table, table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import joined, line, span
from trainingclusters.model.base import stamp
from trainingclusters.wording import count

_FIELDS = (
    *("row", "since", "until", "provider", "project", "location", "clusterId", "reservation"),
    *("outages", "plannedOutages", "open", "lostAcceleratorSeconds", "plannedAcceleratorSeconds"),
    *("lostNodeSeconds", "medianRecoverySeconds", "unobservedSeconds", "host", "failures", "note"),
    "fingerprint",
)


def _hours(seconds: int) -> str:
    return "<0.01" if 0 < seconds < 36 else f"{seconds / 3600:,.2f}" if seconds else "0"


def _where(each: Where) -> str:
    return joined(each.provider, each.project, each.location, each.fingerprint, separator=" · ")


def names(report: Report) -> Iterable[str]:
    return dict.fromkeys(each.cluster_id or "" for each in report.clusters)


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
                None if each.median_recovery_seconds is None else span(each.median_recovery_seconds),
                (span(each.unobserved_seconds), "doubt" if each.unobserved_seconds else ""),
            )
            for each in costs
        ),
        width=width,
    )


def _title(cost: ClusterCost) -> str:
    return joined(_where(cost), cost.reservation and f"reservation {cost.reservation}", separator=" · ")


def render(report: Report, screen: Screen) -> Iterator[RenderableType]:
    width = screen.limit
    if screen.only_rows:
        yield _costs(report.clusters, width)
        return
    yield line(("Node outages", "bold"), f" from {stamp(report.since)} to {stamp(report.until)}")
    yield line((f"Records of {report.scope}", "faint"))
    titles = {title: at for at, title in enumerate(dict.fromkeys(map(_title, report.clusters)))}
    costs = report.clusters if screen.flat else sorted(report.clusters, key=lambda each: titles[_title(each)])
    for title, group in groupby(costs, _title):
        yield line()
        yield line((title, "bold"))
        yield _costs(group, width)
    yield line()
    if outages := sum(each.outages for each in report.clusters):
        lost = _hours(sum(each.lost_accelerator_seconds for each in report.clusters))
        planned = _hours(sum(each.planned_accelerator_seconds for each in report.clusters))
        yield line(
            f"In all: {count(outages, 'outage')}, {lost} accelerator-hours lost, and {planned} planned."
        )
    else:
        yield line("No outage is on record for this time.")
    yield from _hosts(report, width)
    yield from _unseen(report, width)
    yield line()
    yield line(("Method", "bold"))
    yield line("Hours are accelerator-hours, and RECOVERY is the median time to recover.")
    yield from map(line, report.method)


def _hosts(report: Report, width: int | None) -> Iterator[RenderableType]:
    if report.repeat_hosts:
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
                for each in report.repeat_hosts
            ),
            width=width,
        )


def _unseen(report: Report, width: int | None) -> Iterator[RenderableType]:
    yield line()
    yield line(("What could not be seen", "bold"))
    if report.unobserved:
        yield table(
            ("WHERE", "TIMES", "IN-ALL", "WHY"),
            (
                (
                    joined(each.provider, each.location, each.cluster_id, separator="/"),
                    str(each.periods),
                    span(each.seconds),
                    each.detail,
                )
                for each in report.unobserved
            ),
            width=width,
        )
    elif not report.warnings:
        yield line("No loss of sight is on record for this time.")
    yield from (line(each.message) for each in report.warnings)


def rows(report: Report) -> Iterator[Iterator[object]]:
    """Only the rows of clusters have figures of lost time, so that those columns add up."""
    found: list[dict[str, Any]] = [each.to_wire() | {"row": "cluster"} for each in report.clusters]
    for host in report.repeat_hosts:
        note = f"Last at {stamp(host.last_failure_time)}. Nodes: {joined(*host.nodes)}"
        found.append({"row": "repeatHost", "host": host.host, "failures": host.failures, "note": note})
    for gap in report.unobserved:
        note = joined(
            f"{count(gap.seconds, 'second')} in {count(gap.periods, 'period')}.", gap.detail, separator=" "
        )
        found.append(gap.to_wire() | {"row": "unobserved", "note": note})
    found += [{"row": "warning", "note": each.message} for each in report.warnings]
    found += [{"row": "method", "note": each} for each in (f"Records of {report.scope}.", *report.method)]
    yield iter(_FIELDS)
    for row in found:
        yield map((row | {"since": stamp(report.since), "until": stamp(report.until)}).get, _FIELDS)
