"""Draws lines and tables with rich: in colour and wrapped for a terminal, and as plain text for a pipe.

rich decides on colour, and heeds variables such as FORCE_COLOR. The layout depends only on whether the stream
really is a terminal, so that no such variable can change what a script reads.
"""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TextIO

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text
from rich.theme import Theme

from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.tables import COLUMN_GAP, Table
from trainingclusters.cli.output.text import Line, Span, text_width
from trainingclusters.cli.output.views import Block, Screen

# In a pipe nothing is wrapped, so that grep and awk see one record on each line.
UNBOUNDED = 100_000
_STYLES = {
    "good": "green",
    "best": "bright_green",
    "bad": "bold red",
    "warning": "yellow",
    "accent": "cyan",
    "faint": "bright_black",
}
# What may be out of date is never green.
_OUTDATED_STYLES = _STYLES | {"good": "bright_black", "best": "bright_black"}


def draw_view(view: Callable[[Screen], Iterable[Block]], output: OutputOptions, *, outdated: bool) -> str:
    """Returns the text of a view, for standard output."""
    wide = output.format == "wide"
    screen = Screen(
        width=max(20, shutil.get_terminal_size().columns),
        wraps=sys.stdout.isatty() and not wide,
        wide=wide,
        rows_only=not output.headers,
        flat=output.sort_by is not None or not output.headers,
    )
    console = _console(sys.stdout, _OUTDATED_STYLES if outdated else _STYLES, width=screen.limit)
    blocks = view(screen)
    if not output.headers:
        blocks = (replace(each, header=None) if isinstance(each, Table) else each for each in blocks)
    return _draw(console, blocks)


def draw_messages(lines: Iterable[Line]) -> str:
    """Returns the text of some lines, for standard error."""
    return _draw(_console(sys.stderr, _STYLES, width=None), lines)


def _console(stream: TextIO, styles: dict[str, str], *, width: int | None) -> Console:
    console = Console(file=stream, theme=Theme(styles), markup=False, emoji=False, highlight=False)
    console.size = (width or UNBOUNDED, console.height)
    return console


def _draw(console: Console, blocks: Iterable[Block]) -> str:
    with console.capture() as captured:
        for block in blocks:
            if isinstance(block, Table):
                console.print(Segments(_table_segments(block, console)), soft_wrap=True)
            else:
                console.print(_rich_text(block), soft_wrap=block.verbatim)
    return "".join(f"{each.rstrip()}\n" for each in captured.get().splitlines())


def _rich_text(line: Line) -> RenderableType:
    text = Text.assemble(*line.spans, no_wrap=line.verbatim or None)
    if not line.indent:
        return text

    from rich.padding import Padding

    return Padding.indent(text, line.indent)


def _table_segments(table: Table, console: Console) -> Iterator[Segment]:
    """Pads the cells by hand, because rich's own tables take a second for each thousand rows."""
    rows = [table.header, *table.rows] if table.header else table.rows
    lines = (cells for row in rows for cells in _wrap_row(row, table.widths, console))
    indent = " " * table.indent
    if console.color_system is None:
        yield Segment("".join(f"{indent}{''.join(text + pad for text, _, pad in each)}\n" for each in lines))
        return
    for cells in lines:
        plain = indent
        for text, style, pad in cells:
            if style and text:
                yield from (Segment(plain), Segment(text, console.get_style(style)))
                plain = pad
            else:
                plain += text + pad
        yield Segment(f"{plain}\n")


def _wrap_row(
    row: Sequence[Span], widths: Sequence[int], console: Console
) -> Iterator[list[tuple[str, str, str]]]:
    """Yields the lines of a row. Each cell of a line has its text, its style, and the spaces after it."""
    spare = [width - text_width(text) for (text, _), width in zip(row, widths, strict=True)]
    if min(spare) >= 0:
        yield [(*cell, " " * (room + COLUMN_GAP)) for cell, room in zip(row, spare, strict=True)]
        return
    pieces = (
        [(each.plain.rstrip(), style) for each in Text(text).wrap(console, width, overflow="fold")]
        for (text, style), width in zip(row, widths, strict=True)
    )
    for cells in zip_longest(*pieces, fillvalue=("", "")):
        yield [
            (*cell, " " * (width - text_width(cell[0]) + COLUMN_GAP))
            for cell, width in zip(cells, widths, strict=True)
        ]
