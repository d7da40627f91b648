"""The views of `topology`: a grid, and a table of figures.

The grid has a tile for each block or slice, a row for each sub-block, and a cell for each node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from trainingclusters.cli.commands.topology.document import USAGE_FIELDS, Group, Topology, usage_percent
from trainingclusters.cli.commands.topology.legends import MISSING, OMITTED, Mark, legend, mark_of, remark
from trainingclusters.cli.output.tables import table
from trainingclusters.cli.output.text import Line, format_count, line
from trainingclusters.cli.output.views import Block, Screen, heading
from trainingclusters.controllers.cluster.status.rollups import exact_sum

MAX_NAMED = 20
# A bound on the drawing, because the counts come from a status, which can be edited by hand.
MAX_CELLS = 100_000
GUTTER = 3


def names(document: Topology) -> Iterator[str]:
    return (node.name for group in document.groups for node in group.nodes)


def render_grid(document: Topology, screen: Screen) -> Iterator[Block]:
    total, missing = (sum(getattr(group, name) for group in document.groups) for name in ("total", "missing"))
    if total + missing > MAX_CELLS:
        yield from render_table(document, screen)
        return
    nodes = f"{total:,} of {total + missing:,}" if missing else f"{total:,}"
    yield heading(
        document,
        f"{nodes} compute nodes by {document.by.upper() if document.by in USAGE_FIELDS else document.by}",
    )
    tiles: dict[str, list[tuple[Group, list[Mark]]]] = defaultdict(list)
    counts: Counter[Mark] = Counter()
    for group in document.groups:
        marks = [mark_of(node, document) for node in group.nodes] + [OMITTED] * group.omitted
        marks += [MISSING] * group.missing
        tiles[tile_title(group)].append((group, marks))
        counts.update(marks)
    yield from _side_by_side(
        [_tile(title, rows, screen.width) for title, rows in tiles.items()], screen.width
    )
    yield line()
    entries = [
        line((each.glyph, each.style), f" {each.meaning}", f" ({counts[each]:,})" if counts[each] else None)
        for each in legend(document.by)
        if counts[each] or each not in (OMITTED, MISSING)
    ]
    yield from _wrap_entries(entries, screen.width)
    yield from _notable_nodes(document, screen)


def tile_title(group: Group) -> str:
    if group.slice:
        return f"Slice {group.slice}"
    if group.block:
        return f"Block {group.block}"
    return f"Pool {group.pool}" if group.pool and not group.subblock else "No known block"


def _tile(title: str, rows: Sequence[tuple[Group, list[Mark]]], width: int) -> list[Line]:
    ready = exact_sum(group.ready for group, _ in rows)
    total = sum(group.total + group.missing for group, _ in rows)
    lines = [
        line(
            (title, "bold"),
            (f" {format_count(ready)}/{total} ready", "faint" if ready == total else "warning"),
        )
    ]
    labels = [line(group.subblock) for group, _ in rows]
    indent = max(label.width for label in labels)
    across = max(8, (width - indent - 1) // 2 // 8 * 8)
    for label, (_, marks) in zip(labels, rows, strict=True):
        for start in range(0, len(marks), across):
            row = line() if start else label
            row.pad_to(indent)
            for each in marks[start : start + across]:
                row.append(" " if row.text else "")
                row.append(each.glyph, each.style)
            lines.append(row)
    return lines


def _side_by_side(tiles: Sequence[list[Line]], width: int) -> Iterator[Line]:
    """Lays the tiles out from left to right, as many in a band as fit."""
    size = max((each.width for tile in tiles for each in tile), default=0) + GUTTER
    across = max(1, (width + GUTTER) // size)
    for start in range(0, len(tiles), across):
        band = tiles[start : start + across]
        yield line()
        for at in range(max(map(len, band))):
            row = line(verbatim=True)
            for column, tile in enumerate(band):
                if at < len(tile):
                    row.pad_to(column * size)
                    row.spans += tile[at].spans
            yield row


def _wrap_entries(entries: Sequence[Line], width: int) -> Iterator[Line]:
    """Breaks lines between the entries, and never inside one."""
    row = line()
    for entry in entries:
        if row.text and row.width + GUTTER + entry.width > width:
            yield row
            row = line()
        row.append(" " * GUTTER if row.text else "")
        row.spans += entry.spans
    yield row


def _notable_nodes(document: Topology, screen: Screen) -> Iterator[Block]:
    marked = ((mark_of(node, document), node, group) for group in document.groups for node in group.nodes)
    order = legend(document.by)
    named = (
        each for each in marked if each[0].notable or (document.by == "health" and each[1].recent_failures)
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
                remark(node, document),
            )
            for each, node, group in notable[:MAX_NAMED]
        ),
        width=screen.limit,
        optional=("PLACE",),
    )
    if len(notable) > MAX_NAMED:
        yield line(f"And {len(notable) - MAX_NAMED:,} more, which -o json lists.")


def render_table(document: Topology, screen: Screen) -> Iterator[Block]:
    places = ("SLICE", "BLOCK", "SUB-BLOCK", "POOL")
    by = document.by.upper()
    last = (
        (f"{by}-MIN", f"{by}-MEAN", f"{by}-MAX")
        if document.by in USAGE_FIELDS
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
                f"{format_count(group.ready)}/{group.total + group.missing}",
                *group_figures(group, document.by),
            )
            for group in document.groups
        ),
        width=screen.limit,
        optional=places,
    )


def group_figures(group: Group, by: str) -> list[str]:
    if by not in USAGE_FIELDS:
        return [format_count(each) for each in (group.unhealthy, group.suspect, group.maintenance)]
    values = [value for node in group.nodes if (value := usage_percent(node, by)) is not None]
    # A status that leaves nodes out keeps the worst, whose figures would not be typical of the group.
    if not values or group.omitted:
        return ["?"] * 3
    return [f"{each:.0f}%" for each in (min(values), fmean(values), max(values))]
