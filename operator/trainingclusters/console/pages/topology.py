"""The Topology page: a tile for each block, slice or pool, a row for each sub-block, a cell for each node."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainingclusters.cli.commands.topology import By, legends
from trainingclusters.cli.commands.topology.document import Group, Topology, usage_percent
from trainingclusters.cli.commands.topology.legends import Mark, legend, mark_of, remark
from trainingclusters.cli.commands.topology.view import group_figures, tile_title
from trainingclusters.cli.loading.nodes import ListedNode
from trainingclusters.console.pages.lists import one_of
from trainingclusters.console.pages.nodes import is_found, pools_of
from trainingclusters.controllers.cluster.status.rollups import exact_sum

CELLS_ACROSS = 16
MAX_CELLS = 30_000
"""As many as a cluster can have nodes. Only a status that was edited by hand counts more."""
MAX_NAMED = 30
# For a cluster of up to so many cells, their size as a multiple of that of the text.
_CELL_SIZES = ((64, 3.5), (600, 2), (MAX_CELLS, 1.125))

SLUGS = {
    legends.UNHEALTHY: "unhealthy",
    legends.SUSPECT: "suspect",
    legends.NOT_RUNNING: "not-running",
    legends.HEALTHY: "healthy",
    legends.UNDER_WAY: "under-way",
    legends.SOON: "soon",
    legends.LATER: "later",
    legends.CLEAR: "clear",
    **{each: f"use-{at}" for at, each in enumerate(legends.LEVELS)},
    legends.UNKNOWN: "unknown",
    legends.OMITTED: "omitted",
    legends.MISSING: "missing",
}
"""The name of each mark in URLs and styles."""
_PLAIN = (legends.HEALTHY, legends.CLEAR, legends.MISSING, *legends.LEVELS)
LETTERS = {each: each.glyph for each in SLUGS if each not in _PLAIN}


class Cell(NamedTuple):
    mark: Mark
    label: str | None
    """A letter for trouble, or the percentage of use, so that neither needs colour."""
    node: ListedNode | None = None
    """None for a node that is missing, or that the status leaves out."""
    remark: str | None = None
    chosen: bool = True
    """Whether it passes the filters."""


class Tile(NamedTuple):
    title: str
    ready: int | None
    total: int
    rows: Sequence[tuple[Group, Sequence[Cell]]]


@dataclass(frozen=True)
class TopologyPage:
    document: Topology
    tiles: Sequence[Tile]
    """Those with a cell that passes the filters. Their other cells stay, so that each keeps its place."""
    legend: Sequence[tuple[Mark, int]]
    notable: Sequence[Cell]
    pools: Sequence[str]
    cell_size: float | None
    """None if there are too many cells to draw."""
    slugs, letters = SLUGS, LETTERS
    across, most_named, choices = CELLS_ACROSS, MAX_NAMED, tuple(By)

    def figures(self, group: Group) -> list[str]:
        return group_figures(group, self.document.by)


def topology_page(document: Topology, query: Mapping[str, str]) -> TopologyPage:
    marks, pools = legend(document.by), pools_of([node for each in document.groups for node in each.nodes])
    pool, search = one_of("pool", query.get("pool"), pools), query.get("q", "")
    only = one_of("show", query.get("show"), [SLUGS[each] for each in marks])
    total = sum(each.total + each.missing for each in document.groups)
    size = next((size for most, size in _CELL_SIZES if total <= most), None)

    def cell(node: ListedNode) -> Cell:
        mark = mark_of(node, document)
        chosen = only in (None, SLUGS[mark]) and pool in (None, node.pool) and is_found(node, search)
        plain = mark in (legends.HEALTHY, legends.UNKNOWN) and not node.recent_failures
        label = str(usage_percent(node, document.by)) if mark in legends.LEVELS else LETTERS.get(mark)
        return Cell(mark, label, node, None if plain else remark(node, document), chosen)

    rows: dict[str, list[tuple[Group, list[Cell]]]] = defaultdict(list)
    counts: Counter[Mark] = Counter()
    for group in document.groups:
        cells = list(map(cell, group.nodes))
        counts.update(each.mark for each in cells)
        for mark, number in ((legends.OMITTED, group.omitted), (legends.MISSING, group.missing)):
            counts[mark] += number
            chosen = only in (None, SLUGS[mark]) and pool in (None, group.pool) and not search
            cells += [Cell(mark, LETTERS.get(mark), chosen=chosen)] * (number if size else min(number, 1))
        rows[tile_title(group)].append((group, cells))
    every = [each for tile in rows.values() for _, cells in tile for each in cells]
    notable = (each for each in every if each.chosen and each.node and _is_notable(each, document))
    return TopologyPage(
        document,
        tiles=[
            Tile(
                title,
                exact_sum(group.ready for group, _ in tile),
                sum(group.total + group.missing for group, _ in tile),
                tile,
            )
            for title, tile in rows.items()
            if any(each.chosen for _, cells in tile for each in cells)
        ],
        legend=[
            (each, counts[each])
            for each in marks
            if counts[each] or each not in (legends.OMITTED, legends.MISSING)
        ],
        notable=sorted(notable, key=lambda each: marks.index(each.mark)),
        pools=pools,
        cell_size=size,
    )


def _is_notable(cell: Cell, document: Topology) -> bool:
    return cell.mark.notable or bool(document.by == "health" and cell.node and cell.node.recent_failures)
