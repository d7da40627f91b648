"""Tables in kubectl's style, and the choice of the columns that fit a terminal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trainingclusters.cli.output.text import Span, StyledText, text_width
from trainingclusters.model.base import clip

Row = Mapping[str, StyledText]
"""The cells of a row, by the names of their columns."""

COLUMN_GAP = 2
# The last column wraps, so a table counts as fitting if that column can be this wide.
LAST_COLUMN_WIDTH = 24


@dataclass(frozen=True)
class Table:
    header: Sequence[Span] | None
    rows: Sequence[Sequence[Span]]
    widths: Sequence[int]
    """The width of each column. A longer cell wraps."""
    indent: int = 0


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[StyledText]],
    *,
    width: int | None,
    optional: Collection[str] = (),
    titled: bool = True,
    indent: int = 0,
) -> Table:
    """Lays out a table within `width`, by narrowing the last column first and then the widest.

    A column in `optional` is left out if all its cells are empty.
    """
    body = list(rows)
    kept = [at for at, name in enumerate(headers) if name not in optional or any(row[at] for row in body)]
    header, cells = [(headers[at], "bold") for at in kept], [[_cell(row[at]) for at in kept] for row in body]
    widths = [max(text_width(text) for text, _ in column) for column in zip(header, *cells, strict=True)]
    if width is not None:
        room = width - indent - COLUMN_GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(12, room - sum(widths[:-1])))
        while sum(widths) > room and max(widths) > 4:
            widths[widths.index(max(widths))] -= 1
    return Table(header if titled else None, cells, widths, indent)


def table_of_rows(
    columns: Sequence[str], rows: Iterable[Row], *, width: int | None, optional: Collection[str] = ()
) -> Table:
    """Like `table`, for rows whose cells are named. Only `columns` are shown."""
    return table(columns, ([row[name] for name in columns] for row in rows), width=width, optional=optional)


def fit_columns(
    columns: Sequence[str],
    rows: Sequence[Row],
    width: int,
    *,
    droppable: Sequence[str] = (),
    titles: Mapping[str, str] = {},
) -> tuple[list[str], bool]:
    """Drops `droppable` columns, in that order, until the table fits `width`.

    Returns the remaining columns, and whether they fit. `titles` has the headers that differ from the names.
    """
    widths = {
        name: max([len(titles.get(name, name)), *(text_width(_cell(row[name])[0]) for row in rows)])
        for name in columns
    }
    left = iter(droppable)
    while True:
        *others, last = widths.values()
        fits = sum(others) + COLUMN_GAP * len(others) + min(last, LAST_COLUMN_WIDTH) <= width
        if fits or (name := next(left, None)) is None:
            return list(widths), fits
        widths.pop(name, None)


def _cell(part: StyledText) -> Span:
    text, style = part if isinstance(part, tuple) else (part, "")
    return (clip(text, 4096), style) if text else ("-", "faint")
