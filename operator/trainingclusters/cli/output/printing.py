"""Prints a document in the format that -o asks for, and then its warnings on standard error.

Each format's library is imported only when it is used, so that a command starts quickly.
"""

import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TextIO, TypeVar

import typer

from trainingclusters.cli.documents import READ_FAILED, ClusterDocument, Document
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.text import line
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.model.base import clip

D = TypeVar("D", bound=Document)


def print_document(
    document: D,
    view: Callable[[D, Screen], Iterable[Block]],
    output: OutputOptions,
    *,
    names: Callable[[D], Iterable[str]],
    csv_rows: Callable[[D], Iterable[Iterable[object]]] | None = None,
    html: Callable[[D], str] | None = None,
) -> None:
    """Prints the document, and exits with 1 if it warns that a read failed.

    `view` draws it for people, `names` gives the lines of `-o name`, `csv_rows` gives the header and
    then the rows of `-o csv`, and `html` gives the file of `-o html`.
    """
    print_content(document, view, output, names=names, csv_rows=csv_rows, html=html)
    print_warnings([each.message for each in document.warnings])
    if any(each.reason == READ_FAILED for each in document.warnings):
        raise typer.Exit(1)


def print_content(
    document: D,
    view: Callable[[D, Screen], Iterable[Block]],
    output: OutputOptions,
    *,
    names: Callable[[D], Iterable[str]],
    csv_rows: Callable[[D], Iterable[Iterable[object]]] | None = None,
    html: Callable[[D], str] | None = None,
) -> None:
    """Prints what `print_document` does on standard output."""
    if output.format == "csv" and csv_rows:
        _write(sys.stdout, to_csv(csv_rows(document), headers=output.headers, terminal=sys.stdout.isatty()))
    elif output.format == "html" and html:
        _write(sys.stdout, html(document))
    elif output.format == "json":
        _write(sys.stdout, _to_json(document))
    elif output.format == "yaml":
        _write(sys.stdout, _to_yaml(document))
    elif output.format == "name":
        _write(sys.stdout, "".join(f"{clip(each, 4096)}\n" for each in names(document)))
    else:
        from trainingclusters.cli.output.terminal import draw_view

        outdated = isinstance(document, ClusterDocument) and not document.cluster.current
        _write(sys.stdout, draw_view(partial(view, document), output, outdated=outdated))


def print_warnings(messages: Sequence[str]) -> None:
    if messages:
        from trainingclusters.cli.output.terminal import draw_messages

        _write(sys.stderr, draw_messages(line(("Warning:", "bold yellow"), " ", each) for each in messages))


def print_progress(message: str) -> None:
    """Tells a person at a terminal what the command is waiting for. A log gets only the outcome."""
    from trainingclusters.cli.output.terminal import draw_messages

    if sys.stderr.isatty():
        _write(sys.stderr, draw_messages([line(("Waiting:", "faint"), " ", message)]))


def _to_json(document: Document) -> str:
    import json

    return json.dumps(document.to_wire(), indent=2) + "\n"


def _to_yaml(document: Document) -> str:
    from trainingclusters.kube import yaml_values

    return yaml_values.dump(document.to_wire())


def to_csv(rows: Iterable[Iterable[object]], *, headers: bool = True, terminal: bool = False) -> str:
    import csv

    stream = io.StringIO()
    cells = (map(_csv_cell, row) for row in islice(rows, not headers, None))
    csv.writer(stream, lineterminator="\n").writerows(cells)
    text = stream.getvalue()
    # Excel reads UTF-8 only after a byte order mark. ASCII needs none, and rows without a header are
    # probably being appended to a file, where the mark would become part of a cell.
    needs_mark = headers and not (text.isascii() or terminal)
    return f"\N{BYTE ORDER MARK}{text}" if needs_mark else text


def _csv_cell(value: object) -> object:
    """Escapes text that a spreadsheet would run as a formula, or round as a number (such as a VM's ID)."""
    if not isinstance(value, str):
        return value
    # In some locales a spreadsheet splits at semicolons, so a cell can also begin after one.
    text = re.sub(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])", r"\1'", clip(value, 32_000))
    return f"'{text}" if re.fullmatch("[0-9]{16,}", text) else text


def _write(stream: TextIO, text: str) -> None:
    stream.write(text)
    # Flush here, where Typer handles a closed pipe quietly. At exit it would give a traceback.
    stream.flush()
