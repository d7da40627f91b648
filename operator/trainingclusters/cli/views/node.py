"""`node`."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from trainingclusters.cli.documents.incidents import ListedIncident
from trainingclusters.cli.documents.node import NodeReport
from trainingclusters.cli.views import nodes, overview
from trainingclusters.cli.views.sections import MOST_ROWS, Sections, command
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import Part, due, failures, heading, joined, line, moment, span, toned
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import Allocation, Placement


def names(report: NodeReport) -> list[str]:
    return [report.node.name]


def render(report: NodeReport, screen: Screen) -> Iterator[RenderableType]:
    node, now, sections = report.node, report.time, Sections(screen)
    yield heading(report, f"node {node.name}")
    yield from sections.facts("Status", _status(report))
    yield from sections.facts("Place", _place(report))
    incidents = [_incident(each, report) for each in report.incidents or ()]
    columns: Sequence[str] = ("START", "LENGTH", "TYPE", "OTHER NODE", "OUTCOME", "WHY")
    yield from sections.table("Incidents of the node and its host", columns, incidents, most=MOST_ROWS)
    neighbours = [
        (
            each.name,
            each.topology.subblock if each.topology else None,
            toned(each.state),
            toned(each.health),
            nodes.reason(each, now),
        )
        for each in report.bad_neighbours
    ]
    columns = ("NODE", "SUB-BLOCK", "STATE", "HEALTH", "REASON")
    yield from sections.table(
        f"Bad neighbours in {report.neighbourhood}", columns, neighbours, most=MOST_ROWS
    )
    changes = [(stamp(each.time), each.action, each.message) for each in report.history]
    yield from sections.table("Changes", ("TIME", "ACTION", "MESSAGE"), changes, most=MOST_ROWS)
    if report.ssh:
        yield line()
        yield line(("Log in", "bold"))
        yield command(report.ssh, indent=2)


def _status(report: NodeReport) -> list[tuple[str, Part]]:
    node, now, window = report.node, report.time, report.node.maintenance
    state = node.state + (f" ({node.provider_state})" if node.provider_state else "")
    start = stamp(window.window_start) if window and window.window_start else None
    incidents = "not read" if report.incidents is None else None if report.incidents else "none on record"
    return [
        ("State", (state, toned(node.state)[1])),
        ("Health", toned(node.health)),
        ("Why", node.detail),
        ("Since", moment(report.since, now)),
        ("Reported by", joined(*node.unready_signals or ())),
        ("Maintenance", joined(due(window, now), window.type, start) if window else None),
        ("Failures", failures(node)),
        ("Incidents", incidents),
        (
            "Neighbours",
            None if report.bad_neighbours else f"none is known to be bad in {report.neighbourhood}",
        ),
        ("Usage", overview.usage(node.usage, now)),
    ]


def _place(report: NodeReport) -> list[tuple[str, Part]]:
    node, at = report.node, report.node.topology or Placement()
    chips = vars(node.accelerators or Allocation())
    return [
        ("Pool", joined(node.pool, node.machine_type, node.zone)),
        ("Partitions", joined(*node.partitions)),
        (
            "Accelerators",
            joined(*(f"{n} {word}" for word, n in chips.items() if n is not None)),
        ),
        ("Slice", at.slice),
        ("Block", at.block),
        ("Sub-block", at.subblock),
        ("Host", at.host or "unknown"),
        ("VM", node.instance_id),
        ("Addresses", joined(node.internal_ip, node.external_ip)),
    ]


def _incident(item: ListedIncident, report: NodeReport) -> Sequence[Part]:
    return (
        stamp(item.start_time),
        span(((item.end or report.time) - item.start_time).total_seconds()),
        item.type,
        None if item.node_name == report.node.name else item.node_name,
        ("Open", "bad") if item.is_open else item.outcome,
        joined(item.cause, item.detail, separator=": "),
    )
