"""What the long lists share: search, sorting by a column, and pages."""

from collections.abc import Collection, Sequence
from typing import Generic, NamedTuple, TypeVar

from trainingclusters.cli.sorting import M, SortColumns, sort_items

T = TypeVar("T")


class BadQuery(Exception):
    """A parameter of the URL has a value that the page does not take. The message lists those it does."""


class Page(NamedTuple, Generic[T]):
    items: Sequence[T]
    number: int
    last: int
    total: int
    """How many items all the pages have."""


def one_of(name: str, value: str | None, choices: Collection[str]) -> str | None:
    """Returns None for a parameter that is absent or empty."""
    if value and value not in choices:
        raise BadQuery(
            f"The parameter {name} cannot be {value!r}. It takes: {', '.join(choices) or 'nothing'}."
        )
    return value or None


def matches(search: str, *texts: str | None) -> bool:
    """Whether each word of the search is part of one of the texts, in any letter case."""
    if not search:
        return True
    whole = " ".join(filter(None, texts)).casefold()
    return all(word in whole for word in search.casefold().split())


def sorted_by(items: Sequence[M], sort: str, columns: SortColumns) -> Sequence[M]:
    """`sort` is a column of the command's table, with `-` before it for descending order."""
    column = one_of("sort", sort.removeprefix("-"), [each.lower() for each in columns])
    return sort_items(items, column, columns)[:: -1 if sort.startswith("-") else 1]


def paginate(items: Sequence[T], number: str | None, *, size: int) -> Page[T]:
    """A page past the end gives the last one, because a list can shrink while it is open."""
    if number and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise BadQuery(f"The parameter page cannot be {number!r}. It takes a number.")
    last = max(1, -(-len(items) // size))
    at = min(max(1, int(number or 1)), last)
    return Page(items[(at - 1) * size : at * size], at, last, len(items))
