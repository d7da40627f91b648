"""Prints a document in the format that -o asks for, and then its warnings on standard error.

Each format's library is imported only when it is used, so that a command starts quickly.
"""

import io
import re
import sys
from collections.abc import Callable, Iterable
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
) -> None:
    """Prints the document, and exits with 1 if it warns that a read failed.

    `view` draws it for people, `names` gives the lines of `-o name`, and `csv_rows` gives the header and
    then the rows of `-o csv`.
    """
    if output.format == "csv" and csv_rows:
        _write(sys.stdout, _to_csv(islice(csv_rows(document), not output.headers, None)))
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
    if document.warnings:
        from trainingclusters.cli.output.terminal import draw_messages

        warnings = (line(("Warning:", "bold yellow"), " ", each.message) for each in document.warnings)
        _write(sys.stderr, draw_messages(warnings))
    if any(each.reason == READ_FAILED for each in document.warnings):
        raise typer.Exit(1)


def print_progress(message: str) -> None:
    """Tells a person at a terminal what the command is waiting for. A log gets only the outcome."""
    from trainingclusters.cli.output.terminal import draw_messages, is_terminal

    if is_terminal(sys.stderr):
        _write(sys.stderr, draw_messages([line(("Waiting:", "faint"), " ", message)]))


def _to_json(document: Document) -> str:
    import json

    return json.dumps(document.to_wire(), indent=2) + "\n"


def _to_yaml(document: Document) -> str:
    import yaml

    return yaml.safe_dump(document.to_wire(), sort_keys=False)


def _to_csv(rows: Iterable[Iterable[object]]) -> str:
    import csv

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """Escapes text that a spreadsheet would run as a formula, or round as a number (such as a VM's ID)."""
    if not isinstance(value, str):
        return value
    # In some locales a spreadsheet splits at semicolons, so a cell can also begin after one.
    text = re.sub(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])", r"\1'", clip(value, 32_000))
    return f"'{text}" if re.fullmatch("[0-9]{16,}", text) else text


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    # Flush here, where Typer handles a closed pipe quietly. At exit it would give a traceback.
    stream.flush()
