"""The parts that views share. A view is a function that turns a document into lines and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainingclusters.cli.documents import ClusterDocument, Document, FleetDocument, Origin
from trainingclusters.cli.output.tables import Row, Table, table
from trainingclusters.cli.output.text import Line, StyledText, join_present, line

Block = Line | Table


MAX_SECTION_ROWS = 20

STALE = "STALE"
_OUTDATED_LABELS = {
    "NotObserved": "not yet observed",
    "Expired": "EXPIRED",
    "OlderGeneration": "for an older spec",
    "NotSynced": "not synced",
}


@dataclass(frozen=True)
class Screen:
    """What a view needs to know about where it is printed."""

    width: int
    """The terminal's width. Drawings need one even in a pipe, which gets a default."""
    wraps: bool
    """Whether to fit the width. In a pipe and with `-o wide`, a table has all columns and is not wrapped."""
    wide: bool
    """Whether `-o wide` was given."""
    rows_only: bool
    """Whether --no-headers was given. If so, a view prints the rows of its table and nothing around them."""
    flat: bool
    """Whether the rows must keep their order, and so cannot be grouped under titles."""

    @property
    def limit(self) -> int | None:
        """The width that a table must fit, if any."""
        return self.width if self.wraps else None


def heading(document: ClusterDocument, *more: str) -> Line:
    """Returns the first line of a view of one cluster, which says so if the status is out of date."""
    cluster = document.cluster
    labels = join_present(*(_OUTDATED_LABELS.get(each.reason) for each in document.warnings))
    return line(
        (cluster.name, "bold"),
        "  ",
        join_present(cluster.provider, cluster.location, *more, separator=" · "),
        (f"  [status {labels}]" if labels else "", "bad"),
    )


class Sections:
    """Makes the titled, indented parts of a view that describes one thing. An empty part is left out."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def table(
        self,
        title: str,
        headers: Sequence[str],
        rows: Sequence[Sequence[StyledText]],
        *,
        most: int | None = None,
    ) -> Iterator[Block]:
        """Yields a titled table. A terminal gets only the first `most` rows."""
        shown = rows[:most] if self._screen.wraps else rows
        if rows:
            yield line()
            yield line((title, "bold"))
            yield table(
                headers, shown, width=self._screen.limit, optional=headers[1:], titled=any(headers), indent=2
            )
        if len(shown) < len(rows):
            yield line(f"  And {len(rows) - len(shown):,} more, which -o wide lists.")

    def facts(self, title: str, pairs: Sequence[tuple[str, StyledText]]) -> Iterator[Block]:
        """Yields a titled list of labels and values, without the labels that have no value."""
        return self.table(title, ("", ""), [((label, "faint"), value) for label, value in pairs if value])


def shell_command(words: Sequence[str], *, indent: int) -> Line:
    """Returns a command for the user to copy. It is quoted, and never wrapped."""
    import shlex

    return line(" " * indent, (shlex.join(words), "accent"), verbatim=True)


def origin_columns(document: Document, *, namespaces: bool) -> tuple[str, ...]:
    """Returns the columns that say which cluster a row is from. A document about one cluster needs none."""
    if not isinstance(document, FleetDocument):
        return ()
    return ("NAMESPACE", "CLUSTER") if namespaces else ("CLUSTER",)


def with_origin(row: Row, item: object, *, mark: str) -> Row:
    """Adds the cells of `origin_columns` to the row of `item`.

    If the item's status is not current, the row is dimmed and the cell in the column `mark` says STALE.
    """
    if not isinstance(item, Origin):
        return row
    row = {**row, "NAMESPACE": item.namespace, "CLUSTER": item.cluster}
    return (
        row
        if item.current
        else dimmed(row) | {mark: (join_present(STALE, _text_of(row[mark]), separator=": "), "warning")}
    )


def dimmed(row: Row) -> dict[str, StyledText]:
    return {name: (words, "faint") if (words := _text_of(part)) else None for name, part in row.items()}


def _text_of(part: StyledText) -> str | None:
    return part[0] if isinstance(part, tuple) else part
