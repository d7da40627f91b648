"""The CSV of `report`. The column `row` says what each row is."""

from collections.abc import Iterator
from typing import Any

from trainingclusters.cli.commands.report.document import ClusterLocation, Report
from trainingclusters.cli.output.text import join_present
from trainingclusters.model.base import stamp
from trainingclusters.wording import count

# New columns go last, so that no column of a user's spreadsheet moves.
_FIELDS = (
    *("row", "since", "until", "provider", "project", "location", "clusterId", "reservation"),
    *("outages", "plannedOutages", "open", "lostAcceleratorSeconds", "plannedAcceleratorSeconds"),
    *("lostNodeSeconds", "medianRecoverySeconds", "unobservedSeconds", "host", "failures", "note"),
    *("fingerprint", "acceleratorModel", "availabilityPercent", "lostCost", "observedSeconds"),
    *("desiredAcceleratorSeconds", "readyAcceleratorSeconds", "cause", "acceleratorSeconds", "drains"),
)


def csv_rows(document: Report) -> Iterator[Iterator[object]]:
    """Yields the header and the rows. Only clusters' rows hold lost time, so its columns can be summed."""
    rows: list[dict[str, Any]] = [each.to_wire() | {"row": "cluster"} for each in document.clusters]
    for cluster in document.clusters:
        whose = cluster.model_dump(
            include={*ClusterLocation.model_fields, "reservation", "accelerator_model"}
        )
        rows += [whose | each.to_wire() | {"row": "cause"} for each in cluster.causes]
    for host in document.repeat_hosts:
        note = join_present(
            f"Last at {stamp(host.last_failure_time)}" if host.last_failure_time else None,
            f"Nodes: {join_present(*host.nodes)}",
            f"Drained for: {join_present(*host.drain_reasons)}" if host.drain_reasons else None,
            separator=". ",
        )
        rows.append(
            host.model_dump(include={"host", "failures", "drains"}) | {"row": "repeatHost", "note": note}
        )
    for gap in document.unobserved:
        note = join_present(
            f"{count(gap.seconds, 'second')} in {count(gap.periods, 'period')}.", gap.detail, separator=" "
        )
        rows.append(gap.to_wire() | {"row": "unobserved", "note": note})
    rows += [{"row": "warning", "note": each.message} for each in document.warnings]
    rows += [{"row": "method", "note": each} for each in (f"Records of {document.scope}.", *document.method)]
    yield iter(_FIELDS)
    for row in rows:
        yield map((row | {"since": stamp(document.since), "until": stamp(document.until)}).get, _FIELDS)
