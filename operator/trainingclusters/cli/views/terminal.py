"""Prints a document: as a view for people, or as JSON, YAML or CSV. Warnings go to standard error, last."""

import csv
import io
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import TextIO, TypeVar

import typer
import yaml
from rich.console import Console, RenderableType
from rich.theme import Theme

from trainingclusters.cli.documents.base import ClusterDocument, Document
from trainingclusters.cli.options import Display
from trainingclusters.cli.reports.remotes import READ_FAILED, Found
from trainingclusters.cli.views.tables import Table
from trainingclusters.cli.views.text import line
from trainingclusters.model.base import clip

D = TypeVar("D", bound=Document)

# In a pipe nothing is wrapped, so that grep and awk see one record on each line.
UNBOUNDED = 100_000
_STYLES = {
    "good": "green",
    "best": "bright_green",
    "bad": "bold red",
    "doubt": "yellow",
    "busy": "cyan",
    "faint": "bright_black",
}
_STALE_STYLES = _STYLES | {"good": "bright_black", "best": "bright_black"}


@dataclass(frozen=True)
class Screen:
    width: int
    """For drawings, which need one even in a pipe."""
    wraps: bool
    """False in a pipe and with `-o wide`, where a table has every column and each row on one line."""
    only_rows: bool = False
    """With --no-headers: a view that is a table gives its rows, and nothing around them."""
    flat: bool = False
    """The rows have been sorted, and must not be grouped."""

    @property
    def limit(self) -> int | None:
        return self.width if self.wraps else None


View = Callable[[D, Screen], Iterable[RenderableType]]
Rows = Callable[[D], Iterable[Iterable[object]]]
"""The header of a CSV file, and then its rows."""
Names = Callable[[D], Iterable[str]]


def _cell(value: object) -> object:
    """A spreadsheet would run some text as a formula, and round a long number such as a VM's ID."""
    if not isinstance(value, str):
        return value
    # Where the separator is a semicolon, a cell also begins after each of those.
    text = re.sub(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])", r"\1'", clip(value, 32_000))
    return f"'{text}" if re.fullmatch("[0-9]{16,}", text) else text


def present(
    document: D, view: View[D], display: Display, *, names: Names[D], rows: Rows[D] | None = None
) -> None:
    output = display.output
    if output == "csv" and rows:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            map(_cell, row) for row in islice(rows(document), not display.headers, None)
        )
        _write(sys.stdout, text.getvalue())
    elif output == "json":
        _write(sys.stdout, json.dumps(document.to_wire(), indent=2) + "\n")
    elif output == "yaml":
        _write(sys.stdout, yaml.safe_dump(document.to_wire(), sort_keys=False))
    elif output == "name":
        _write(sys.stdout, "".join(f"{clip(each, 4096)}\n" for each in names(document)))
    else:
        # What may no longer be true is never green.
        stale = isinstance(document, ClusterDocument) and not document.cluster.current
        console = _console(sys.stdout, _STALE_STYLES if stale else _STYLES, wrap=output != "wide")
        screen = Screen(
            width=max(20, shutil.get_terminal_size().columns),
            wraps=console.is_terminal and output != "wide",
            only_rows=not display.headers,
            flat=display.sort_by is not None or not display.headers,
        )
        parts = view(document, screen)
        if not display.headers:
            parts = (replace(each, header=None) if isinstance(each, Table) else each for each in parts)
        _print(console, sys.stdout, parts)
    warnings = (line(("Warning:", "bold yellow"), " ", each.message) for each in document.warnings)
    _print(_console(sys.stderr, _STYLES, wrap=False), sys.stderr, warnings)


def present_found(found: Found, document: D, view: View[D], display: Display, *, names: Names[D]) -> None:
    """With what went wrong in finding its clusters. If a read failed, the exit code says so."""
    warnings = tuple(dict.fromkeys((*found.caveats, *document.warnings)))
    present(document.replace(warnings=warnings), view, display, names=names)
    if any(each.reason == READ_FAILED for each in warnings):
        raise typer.Exit(1)


def progress(message: str) -> None:
    """For a person who is watching. A log gets the outcome alone."""
    console = _console(sys.stderr, _STYLES, wrap=False)
    if console.is_terminal:
        _print(console, sys.stderr, [line(("Waiting:", "faint"), " ", message)])


def _console(stream: TextIO, styles: dict[str, str], *, wrap: bool = True) -> Console:
    console = Console(file=stream, theme=Theme(styles), markup=False, emoji=False, highlight=False)
    if not (wrap and console.is_terminal):
        console.size = (UNBOUNDED, console.height)
    return console


def _print(console: Console, stream: TextIO, parts: Iterable[RenderableType]) -> None:
    with console.capture() as captured:
        for part in parts:
            # A command to be copied must not have line breaks put into it.
            console.print(part, soft_wrap=isinstance(part, Table) or getattr(part, "no_wrap", None) is True)
    _write(stream, "".join(f"{each.rstrip()}\n" for each in captured.get().splitlines()))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    # Here a closed pipe is still the command's to handle. At exit it would be a traceback.
    stream.flush()
