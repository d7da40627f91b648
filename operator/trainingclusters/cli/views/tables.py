"""Tables, as kubectl's. They pad strings themselves, as rich takes a second for each thousand rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.text import Text

from trainingclusters.cli.views.text import Part
from trainingclusters.model.base import clip

Cell = tuple[str, str]
"""Printable text, and its style."""
Row = Mapping[str, Part]

GAP = 2
# A table fits if its last column, which wraps, has this much.
ROOM_FOR_LAST = 24


@dataclass(frozen=True)
class Table:
    header: Sequence[Cell] | None
    rows: Sequence[Sequence[Cell]]
    sizes: Sequence[int]
    indent: int = 0

    def __rich_console__(self, console: Console, _: ConsoleOptions) -> Iterator[Segment]:
        rows = [self.header, *self.rows] if self.header else self.rows
        lines = (each for row in rows for each in self._lines(row, console))
        if console.color_system is None:
            yield Segment(
                "".join(
                    f"{' ' * self.indent}{''.join(text + pad for text, _, pad in each)}\n" for each in lines
                )
            )
            return
        for each in lines:
            plain = " " * self.indent
            for text, style, pad in each:
                if style and text:
                    yield from (Segment(plain), Segment(text, console.get_style(style)))
                    plain = pad
                else:
                    plain += text + pad
            yield Segment(f"{plain}\n")

    def _lines(self, row: Sequence[Cell], console: Console) -> Iterator[list[tuple[str, str, str]]]:
        """Each cell of a line has its text, its style, and the spaces that follow it."""
        spare = [size - _width(text) for (text, _), size in zip(row, self.sizes, strict=True)]
        if min(spare) >= 0:
            yield [(*cell, " " * (room + GAP)) for cell, room in zip(row, spare, strict=True)]
            return
        pieces = (
            [(each.plain.rstrip(), style) for each in Text(text).wrap(console, size, overflow="fold")]
            for (text, style), size in zip(row, self.sizes, strict=True)
        )
        for line in zip_longest(*pieces, fillvalue=("", "")):
            yield [
                (*cell, " " * (size - _width(cell[0]) + GAP))
                for cell, size in zip(line, self.sizes, strict=True)
            ]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _cell(part: Part) -> Cell:
    text, style = part if isinstance(part, tuple) else (part, "")
    return (clip(text, 4096), style) if text else ("-", "faint")


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Part]],
    *,
    width: int | None,
    optional: Collection[str] = (),
    titled: bool = True,
    indent: int = 0,
) -> Table:
    """The last column wraps to `width`. An empty optional column is left out."""
    body = list(rows)
    kept = [at for at, name in enumerate(headers) if name not in optional or any(row[at] for row in body)]
    header, cells = [(headers[at], "bold") for at in kept], [[_cell(row[at]) for at in kept] for row in body]
    sizes = [max(_width(text) for text, _ in column) for column in zip(header, *cells, strict=True)]
    if width is not None:
        room = width - indent - GAP * (len(sizes) - 1)
        sizes[-1] = min(sizes[-1], max(12, room - sum(sizes[:-1])))
        while sum(sizes) > room and max(sizes) > 4:
            sizes[sizes.index(max(sizes))] -= 1
    return Table(header if titled else None, cells, sizes, indent)


def fitting(
    columns: Sequence[str],
    rows: Sequence[Row],
    width: int,
    *,
    spare: Sequence[str] = (),
    titles: Mapping[str, str] = {},
) -> tuple[list[str], bool]:
    """The columns without as many of the `spare` ones as it takes, in their order; and whether they fit."""
    sizes = {
        name: max([len(titles.get(name, name)), *(_width(_cell(row[name])[0]) for row in rows)])
        for name in columns
    }
    left = iter(spare)
    while True:
        *others, last = sizes.values()
        fits = sum(others) + GAP * len(others) + min(last, ROOM_FOR_LAST) <= width
        if fits or (name := next(left, None)) is None:
            return list(sizes), fits
        sizes.pop(name, None)


def of_rows(columns: Sequence[str], rows: Iterable[Row], *, width: int | None) -> Table:
    return table(columns, ([row[name] for name in columns] for row in rows), width=width)
