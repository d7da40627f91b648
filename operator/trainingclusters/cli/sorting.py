"""`--sort-by`, which takes a column of a command's table or, as in kubectl, the path of a field."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import typer

from trainingclusters.model.base import Model

M = TypeVar("M", bound=Model)
Item = Mapping[str, Any]
"""An item of a document, as it is in the JSON."""
SortColumns = dict[str, str | Callable[[Item], object]]
"""For each column of a table, the path of the field to sort by, or a function that gives the value."""


def sort_columns(text: str) -> SortColumns:
    """Parses words of the form `COLUMN=path`. `COLUMN` alone stands for the field of that name."""
    pairs = (each.partition("=") for each in text.split())
    return {column: path or column.lower() for column, _, path in pairs}


def natural_key(name: str | None) -> list[str | int]:
    """A sort key that puts node-2 before node-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name or ""))]


def sort_items(items: Iterable[M], key: str | None, columns: SortColumns) -> tuple[M, ...]:
    """Sorts by the value of --sort-by: ascending and stable, with absent values first."""
    items = tuple(items)
    if not (key and items):
        return items
    field = columns.get(key.upper()) or re.sub(r"^\.?((metadata|spec|status)\.)?", "", key.strip("{}"))
    values = [field(item) if callable(field) else field_at(item, field) for item in map(Model.to_wire, items)]
    if key.upper() not in columns and all(each is None for each in values):
        message = f"no item has a field {key!r}. The columns are {', '.join(columns)}"
        raise typer.BadParameter(message, param_hint="--sort-by")
    ranks = list(map(_rank, values))
    return tuple(items[at] for at in sorted(range(len(items)), key=ranks.__getitem__))


def field_at(value: Any, path: str) -> object:
    """Returns the value at a path such as `nodes.ready`, or None."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _rank(value: object) -> tuple[int, Any]:
    if value is None:
        return 0, 0
    return (1, value) if isinstance(value, int | float) else (2, natural_key(str(value)))
