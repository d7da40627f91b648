"""`topology`: a tile for each block or slice, a row for each sub-block, and a cell for each node."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from rich.console import RenderableType
from rich.text import Text

from trainingclusters.cli.documents.nodes import Group, Topology
from trainingclusters.cli.reports.topology import FIGURES, percent
from trainingclusters.cli.views.legends import MISSING, OMITTED, Mark, legend, mark, remark
from trainingclusters.cli.views.tables import table
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import heading, line, number
from trainingclusters.controllers.cluster.status.rollups import exact_sum

MOST_NAMED = 20
# A bound on the drawing, because the counts come from a status, which can be edited by hand.
MOST_CELLS = 100_000
GUTTER = 3


def names(report: Topology) -> Iterator[str]:
    return (node.name for group in report.groups for node in group.nodes)


def grid(report: Topology, screen: Screen) -> Iterator[RenderableType]:
    total, missing = (sum(getattr(group, name) for group in report.groups) for name in ("total", "missing"))
    if total + missing > MOST_CELLS:
        yield from figures(report, screen)
        return
    nodes = f"{total:,} of {total + missing:,}" if missing else f"{total:,}"
    yield heading(
        report, f"{nodes} compute nodes by {report.by.upper() if report.by in FIGURES else report.by}"
    )
    tiles: dict[str, list[tuple[Group, list[Mark]]]] = defaultdict(list)
    tally: Counter[Mark] = Counter()
    for group in report.groups:
        marks = [mark(node, report) for node in group.nodes] + [OMITTED] * group.omitted
        marks += [MISSING] * group.missing
        tiles[_title(group)].append((group, marks))
        tally.update(marks)
    yield from _flow([_tile(title, rows, screen.width) for title, rows in tiles.items()], screen.width)
    yield line()
    entries = [
        line((each.glyph, each.style), f" {each.meaning}", f" ({tally[each]:,})" if tally[each] else None)
        for each in legend(report.by)
        if tally[each] or each not in (OMITTED, MISSING)
    ]
    yield from _packed(entries, screen.width)
    yield from _named(report, screen)


def _title(group: Group) -> str:
    if group.slice:
        return f"Slice {group.slice}"
    if group.block:
        return f"Block {group.block}"
    return f"Pool {group.pool}" if group.pool and not group.subblock else "No known block"


def _tile(title: str, rows: Sequence[tuple[Group, list[Mark]]], width: int) -> list[Text]:
    ready = exact_sum(group.ready for group, _ in rows)
    total = sum(group.total + group.missing for group, _ in rows)
    lines = [
        line((title, "bold"), (f" {number(ready)}/{total} ready", "faint" if ready == total else "doubt"))
    ]
    labels = [line(group.subblock) for group, _ in rows]
    indent = max(label.cell_len for label in labels)
    across = max(8, (width - indent - 1) // 2 // 8 * 8)
    for label, (_, marks) in zip(labels, rows, strict=True):
        for start in range(0, len(marks), across):
            row = line() if start else label
            row.pad_right(indent - row.cell_len)
            for each in marks[start : start + across]:
                row.append(" " if row else "").append(each.glyph, each.style)
            lines.append(row)
    return lines


def _flow(tiles: Sequence[list[Text]], width: int) -> Iterator[Text]:
    size = max((each.cell_len for tile in tiles for each in tile), default=0) + GUTTER
    across = max(1, (width + GUTTER) // size)
    for start in range(0, len(tiles), across):
        band = tiles[start : start + across]
        yield line()
        for at in range(max(map(len, band))):
            row = line(verbatim=True)
            for column, tile in enumerate(band):
                if at < len(tile):
                    row.pad_right(column * size - row.cell_len)
                    row.append(tile[at])
            yield row


def _packed(entries: Sequence[Text], width: int) -> Iterator[Text]:
    """Breaks lines between the entries, and never inside one."""
    row = line()
    for entry in entries:
        if row and row.cell_len + GUTTER + entry.cell_len > width:
            yield row
            row = line()
        row.append(" " * GUTTER if row else "").append(entry)
    yield row


def _named(report: Topology, screen: Screen) -> Iterator[RenderableType]:
    marked = ((mark(node, report), node, group) for group in report.groups for node in group.nodes)
    order = legend(report.by)
    named = (
        each for each in marked if each[0].notable or (report.by == "health" and each[1].recent_failures)
    )
    notable = sorted(named, key=lambda each: order.index(each[0]))
    if not notable:
        return
    yield line()
    yield table(
        ("", "NODE", "PLACE", "WHY"),
        (
            (
                (each.glyph, each.style),
                node.name,
                group.slice or group.subblock or group.block,
                remark(node, report),
            )
            for each, node, group in notable[:MOST_NAMED]
        ),
        width=screen.limit,
        optional=("PLACE",),
    )
    if len(notable) > MOST_NAMED:
        yield line(f"And {len(notable) - MOST_NAMED:,} more, which -o json lists.")


def figures(report: Topology, screen: Screen) -> Iterator[RenderableType]:
    places = ("SLICE", "BLOCK", "SUB-BLOCK", "POOL")
    by = report.by.upper()
    last = (
        (f"{by}-MIN", f"{by}-MEAN", f"{by}-MAX")
        if report.by in FIGURES
        else ("UNHEALTHY", "SUSPECT", "MAINTENANCE")
    )
    yield table(
        (*places, "READY", *last),
        (
            (
                group.slice,
                group.block,
                group.subblock,
                group.pool,
                f"{number(group.ready)}/{group.total + group.missing}",
                *_last(group, report.by),
            )
            for group in report.groups
        ),
        width=screen.limit,
        optional=places,
    )


def _last(group: Group, by: str) -> list[str]:
    if by not in FIGURES:
        return [number(each) for each in (group.unhealthy, group.suspect, group.maintenance)]
    values = [value for node in group.nodes if (value := percent(node, by)) is not None]
    # The nodes that a status keeps are the odd ones, so their figures would not stand for the group.
    if not values or group.omitted:
        return ["?"] * 3
    return [f"{each:.0f}%" for each in (min(values), fmean(values), max(values))]
