"""Tables in kubectl's style, and the choice of the columns that fit a terminal."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trainingclusters.cli.output.text import Span, StyledText, text_width
from trainingclusters.model.base import clip

Row = Mapping[str, StyledText]
"""The cells of a row, by the names of their columns."""

COLUMN_GAP = 2
# The last column wraps, so a table counts as fitting if that column can be this wide.
LAST_COLUMN_WIDTH = 24
# A column of sentences is unreadable if it is narrower than this.
MIN_WRAPPED_WIDTH = 12
# A name, an address or an ID. Other scripts, such as Chinese, have no spaces and may be broken anywhere.
_WORD = re.compile("[!-~]+")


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
    """Lays out a table within `width`, by wrapping the last column first and then the widest.

    Cells wrap only between words, so that a name can be copied and searched for. If the words alone are too
    wide, the rows are left as long as they are, as kubectl leaves them.

    A column in `optional` is left out if all its cells are empty.
    """
    body = list(rows)
    kept = [at for at, name in enumerate(headers) if name not in optional or any(row[at] for row in body)]
    header, cells = [(headers[at], "bold") for at in kept], [[_cell(row[at]) for at in kept] for row in body]
    columns = [[text for text, _ in column] for column in zip(header, *cells, strict=True)]
    widths = [max(map(text_width, column)) for column in columns]
    if width is not None:
        widths = _narrowed(columns, widths, room=width - indent - COLUMN_GAP * (len(widths) - 1))
    return Table(header if titled else None, cells, widths, indent)


def _narrowed(columns: Sequence[Sequence[str]], full: list[int], *, room: int) -> list[int]:
    """Returns widths that add up to at most `room`, or the `full` widths if that would break a word."""
    if sum(full) <= room:
        return full
    least = [_least_width(column, width) for column, width in zip(columns, full, strict=True)]
    if sum(least) > room:
        return full
    widths = [*full[:-1], max(least[-1], room - sum(full[:-1]))]
    while sum(widths) > room:
        widths[max((at for at, each in enumerate(widths) if each > least[at]), key=widths.__getitem__)] -= 1
    return widths


def _least_width(texts: Iterable[str], full: int, *, wrapped: int = MIN_WRAPPED_WIDTH) -> int:
    """Returns the width to which a column can be wrapped: `wrapped`, unless one of its words is longer."""
    return max([min(full, wrapped), *(len(word) for text in texts for word in _WORD.findall(text))])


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
        *others, last = widths
        texts = (_cell(row[last])[0] for row in rows)
        needed = sum(widths[name] + COLUMN_GAP for name in others)
        fits = needed + _least_width(texts, widths[last], wrapped=LAST_COLUMN_WIDTH) <= width
        if fits or (name := next(left, None)) is None:
            return list(widths), fits
        widths.pop(name, None)


def _cell(part: StyledText) -> Span:
    text, style = part if isinstance(part, tuple) else (part, "")
    return (clip(text, 4096), style) if text else ("-", "faint")
