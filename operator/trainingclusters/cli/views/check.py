"""`check`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding

from trainingclusters.cli.documents.check import Check, ShapeList, SourceCheck
from trainingclusters.cli.views.tables import table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import joined, line, toned
from trainingclusters.wording import count

_RESULTS = {
    "OK": ("ok", "good"),
    "Failed": ("FAILED", "bad"),
    "NotTried": ("not tried", "doubt"),
    "NotOffered": ("not offered", "faint"),
}


def names(report: Check) -> Iterator[str]:
    return (each.name for source in report.sources for each in source.clusters)


def render(report: Check, screen: Screen) -> Iterator[RenderableType]:
    for source in report.sources:
        yield from _source(source, screen.limit)
        yield line()
    results = [step.result for source in report.sources for step in source.steps]
    untried = results.count("NotTried")
    rest = f", and {untried} could not be tried." if untried else "."
    if report.ok:
        yield line(("No step failed", "good"), rest)
    else:
        yield line((f"{count(results.count('Failed'), 'step')} failed", "bad"), rest)


def _source(source: SourceCheck, width: int | None) -> Iterator[RenderableType]:
    yield line(
        (f"Source {source.name}", "bold"), "  ", joined(source.provider, source.project, separator=" · ")
    )
    yield Padding.indent(line(f"Identity: {source.identity or 'none'}, from {source.credentials}"), 2)
    yield line()
    steps = (
        (
            _RESULTS[step.result],
            step.location,
            step.name,
            joined(step.reason if step.result == "Failed" else None, step.message, separator=": ")
            or joined(*step.calls),
        )
        for step in source.steps
    )
    headers = ("RESULT", "LOCATION", "STEP", "CALLS OR FIX")
    yield table(headers, steps, width=width, optional=headers, indent=2)
    if source.clusters:
        yield line()
        clusters = (
            (each.name, each.cluster_id, toned(each.state), each.nodes, each.accelerators, each.display_name)
            for each in source.clusters
        )
        columns = ("TRAININGCLUSTER", "ID", "STATE", "NODES", "ACCELERATORS", "DISPLAY NAME")
        yield table(columns, clusters, width=width, optional=columns[-1:], indent=2)
    if source.notes:
        yield line()
    for note in source.notes:
        yield Padding.indent(line(("Note:", "doubt"), " ", note), 2)


def shapes(report: ShapeList, _: Screen) -> Iterator[RenderableType]:
    yield line(f"# trainingclusters {report.version}. No values are shown, and * is a key that may be data.")
    for fault in report.failures:
        yield line(f"# {fault.provider} {fault.step} failed: {fault.reason}")
    for reply in report.replies:
        yield line()
        yield line((f"{reply.call} (HTTP {reply.http_status})", "bold"))
        for path, types in reply.fields.items():
            yield line(f"  {path}: ", (" | ".join(types), "busy"), verbatim=True)
