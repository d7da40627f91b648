"""The views of `check` and of `check --shapes`."""

from collections.abc import Iterator

from trainingclusters.cli.commands.check.document import Check, ShapeList, SourceCheck
from trainingclusters.cli.output.tables import table
from trainingclusters.cli.output.text import join_present, line, styled_state
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.wording import count

_RESULTS = {
    "OK": ("ok", "good"),
    "Failed": ("FAILED", "bad"),
    "NotTried": ("not tried", "warning"),
    "NotOffered": ("not offered", "faint"),
}


def names(document: Check) -> Iterator[str]:
    return (each.name for source in document.sources for each in source.clusters)


def render(document: Check, screen: Screen) -> Iterator[Block]:
    for source in document.sources:
        yield from _source(source, screen.limit)
        yield line()
    results = [step.result for source in document.sources for step in source.steps]
    untried = results.count("NotTried")
    rest = f", and {untried} could not be tried." if untried else "."
    if document.ok:
        yield line(("No step failed", "good"), rest)
    else:
        yield line((f"{count(results.count('Failed'), 'step')} failed", "bad"), rest)


def _source(source: SourceCheck, width: int | None) -> Iterator[Block]:
    yield line(
        (f"Source {source.name}", "bold"),
        "  ",
        join_present(source.provider, source.project, separator=" · "),
    )
    yield line(f"Identity: {source.identity or 'none'}, from {source.credentials}", indent=2)
    yield line()
    steps = (
        (
            _RESULTS[step.result],
            step.location,
            step.name,
            join_present(step.reason if step.result == "Failed" else None, step.message, separator=": ")
            or join_present(*step.calls),
        )
        for step in source.steps
    )
    headers = ("RESULT", "LOCATION", "STEP", "CALLS OR FIX")
    yield table(headers, steps, width=width, optional=headers, indent=2)
    if source.clusters:
        yield line()
        clusters = (
            (
                each.name,
                each.cluster_id,
                styled_state(each.state),
                each.nodes,
                each.accelerators,
                each.display_name,
            )
            for each in source.clusters
        )
        columns = ("TRAININGCLUSTER", "ID", "STATE", "NODES", "ACCELERATORS", "DISPLAY NAME")
        yield table(columns, clusters, width=width, optional=columns[-1:], indent=2)
    if source.notes:
        yield line()
    for note in source.notes:
        yield line(("Note:", "warning"), " ", note, indent=2)


def render_shapes(document: ShapeList, _: Screen) -> Iterator[Block]:
    yield line(
        f"# trainingclusters {document.version}. No values are shown, and * is a key that may be data."
    )
    for fault in document.failures:
        yield line(f"# {fault.provider} {fault.step} failed: {fault.reason}")
    for reply in document.replies:
        yield line()
        yield line((f"{reply.call} (HTTP {reply.http_status})", "bold"))
        for path, types in reply.fields.items():
            yield line(f"  {path}: ", (" | ".join(types), "accent"), verbatim=True)


def call_names(document: ShapeList) -> Iterator[str]:
    return (each.call for each in document.replies)
