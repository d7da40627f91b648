"""The text of `report`. It states the window, the method and the gaps, so that it can be sent as it is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from trainingclusters.cli.commands.report.document import Account, ClusterAccount, Report
from trainingclusters.cli.output.tables import Row, Table, fit_columns, table, table_of_rows
from trainingclusters.cli.output.text import StyledText, format_duration, join_present, line
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.model.base import stamp

_SUMS = ("MODEL", "AVAILABILITY", "LOST-HOURS", "COST")
_COLUMNS = ("CLUSTER", *_SUMS, "OUTAGES", "OPEN", "PLANNED-HOURS", "RECOVERY", "UNOBSERVED")


def names(document: Report) -> Iterable[str]:
    return dict.fromkeys(each.cluster_id or "" for each in document.clusters)


def render(document: Report, screen: Screen) -> Iterator[Block]:
    width, priced = screen.limit, any(each.lost_cost is not None for each in document.clusters)
    columns = [each for each in _COLUMNS if priced or each != "COST"]
    if width:
        rows = list(map(cluster_cells, document.clusters))
        columns, _ = fit_columns(
            columns, rows, width, droppable=("RECOVERY", "OPEN", "PLANNED-HOURS", "OUTAGES")
        )
    if screen.rows_only:
        yield table_of_rows(columns, map(cluster_cells, document.clusters), width=width)
        return
    yield line(("Availability", "bold"), f" from {stamp(document.since)} to {stamp(document.until)}")
    yield line((f"Records of {document.scope}", "faint"))
    yield line()
    if document.totals:
        yield _totals(document, priced=priced, width=width)
    else:
        yield line("No accelerator is on record for this time.")
    yield from _clusters(document.clusters, columns, screen)
    yield from _causes(document, width)
    yield from _repeat_hosts(document, width)
    yield from _gaps(document, width)
    yield line()
    yield line(("Method", "bold"))
    yield line("Hours are accelerator-hours, and RECOVERY is the median time to recover.")
    yield from map(line, document.method)


def format_hours(seconds: int) -> str:
    return "<0.01" if 0 < seconds < 36 else f"{seconds / 3600:,.2f}" if seconds else "0"


def format_percent(part: int, whole: int) -> str:
    """Rounds down, so that only the whole shows as 100%."""
    hundredths = 10_000 * part // whole
    return "100%" if part == whole else "<0.01%" if part and not hundredths else f"{hundredths / 100:.2f}%"


def sum_cells(account: Account) -> dict[str, StyledText]:
    desired, lost = account.desired_accelerator_seconds, account.lost_accelerator_seconds
    seen = desired is not None or lost > 0  # A zero would pass for good news where nothing was seen.
    return {
        "MODEL": account.accelerator_model,
        "AVAILABILITY": format_percent(account.ready_accelerator_seconds or 0, desired) if desired else None,
        "LOST-HOURS": format_hours(lost) if seen else None,
        "COST": f"{account.lost_cost:,.2f}" if seen and account.lost_cost is not None else None,
        "OUTAGES": f"{account.outages:,}",
        "PLANNED-HOURS": format_hours(account.planned_accelerator_seconds),
    }


def total_cells(total: Account, document: Report) -> Row:
    rows = [each for each in document.clusters if each.accelerator_model == total.accelerator_model]
    seen, unseen = sum(each.observed_seconds for each in rows), sum(each.unobserved_seconds for each in rows)
    # Both are zero if the window is shorter than a second.
    observed = (format_percent(seen, seen + unseen), "warning" if unseen else "") if seen + unseen else None
    return sum_cells(total) | {"OBSERVED": observed}


def _totals(document: Report, *, priced: bool, width: int | None) -> Table:
    columns = [each for each in (*_SUMS, "OUTAGES", "PLANNED-HOURS", "OBSERVED") if priced or each != "COST"]
    return table_of_rows(columns, (total_cells(each, document) for each in document.totals), width=width)


def cluster_cells(row: ClusterAccount) -> Row:
    recovery = row.median_recovery_seconds
    return sum_cells(row) | {
        "CLUSTER": row.cluster_id,
        "OPEN": (f"{row.open:,}", "bad" if row.open else ""),
        "RECOVERY": None if recovery is None else format_duration(recovery),
        "UNOBSERVED": (format_duration(row.unobserved_seconds), "warning" if row.unobserved_seconds else ""),
    }


def cluster_place(row: ClusterAccount) -> str:
    reservation = row.reservation and f"reservation {row.reservation}"
    return join_present(
        row.provider, row.project, row.location, row.fingerprint, reservation, separator=" · "
    )


def _clusters(rows: Sequence[ClusterAccount], columns: Sequence[str], screen: Screen) -> Iterator[Block]:
    titles = {title: at for at, title in enumerate(dict.fromkeys(map(cluster_place, rows)))}
    for title, group in groupby(
        rows if screen.flat else sorted(rows, key=lambda each: titles[cluster_place(each)]), cluster_place
    ):
        yield line()
        yield line((title, "bold"))
        yield table_of_rows(columns, map(cluster_cells, group), width=screen.limit)


def _causes(document: Report, width: int | None) -> Iterator[Block]:
    namesakes = Counter((row.cluster_id, row.accelerator_model) for row in document.clusters if row.causes)
    rows = [
        (
            row.cluster_id,
            join_present(row.project, row.location, row.reservation, separator=" · ")
            if namesakes[row.cluster_id, row.accelerator_model] > 1
            else None,
            row.accelerator_model,
            each.cause,
            format_hours(each.accelerator_seconds),
            format_percent(each.accelerator_seconds, row.desired_accelerator_seconds or 1),
        )
        for row in document.clusters
        for each in row.causes
    ]
    if rows:
        yield line()
        yield line(("Why accelerators were not ready", "bold"))
        yield table(
            ("CLUSTER", "WHERE", "MODEL", "CAUSE", "HOURS", "OF-DESIRED"),
            rows,
            width=width,
            optional=["WHERE"],
        )


def _repeat_hosts(document: Report, width: int | None) -> Iterator[Block]:
    if failed := [each for each in document.repeat_hosts if each.failures > 1]:
        yield line()
        yield line(("Hosts that failed more than once", "bold"))
        yield table(
            ("HOST", "FAILURES", "LAST", "LOST-HOURS", "CAUSES", "NODES"),
            (
                (
                    each.host,
                    str(each.failures),
                    stamp(each.last_failure_time) if each.last_failure_time else None,
                    format_hours(each.lost_accelerator_seconds),
                    ",".join(each.causes),
                    ",".join(each.nodes),
                )
                for each in failed
            ),
            width=width,
        )
    if drained := [each for each in document.repeat_hosts if each.drains]:
        yield line()
        yield line(("Drains of hosts that were down more than once", "bold"))
        yield table(
            ("HOST", "DRAINS", "FAILURES", "NODES", "REASONS"),
            (
                (
                    each.host,
                    str(each.drains),
                    str(each.failures),
                    ",".join(each.nodes),
                    "; ".join(each.drain_reasons),
                )
                for each in drained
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
        yield line("All of this time was observed.")
    yield from (line(each.message) for each in document.warnings)
