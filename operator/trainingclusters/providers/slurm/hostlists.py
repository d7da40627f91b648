"""Expands Slurm's host lists, such as `cn[001-080,101-532],login1`, within a limit."""

import math
import re
from collections.abc import Iterator
from itertools import product

from ClusterShell.RangeSet import RangeSet, RangeSetException

from trainingclusters.providers.errors import InvalidResponse

MAX_NAMES = 1_000_000
"""The most names in all the host lists of one read."""
MAX_NAMES_IN_LIST = 100_000
MAX_NAME_LENGTH = 253

_RANGE = "[0-9]{1,18}(?:-[0-9]{1,18})?"
_BRACKETS = re.compile(rf"\[({_RANGE}(?:,{_RANGE})*+)\]")
_SEPARATOR = re.compile(r"(\[[^\[\]]*\])|,")


class Expander:
    """Expands the host lists of one read.

    ClusterShell builds a whole range in memory, so each list is measured before it is expanded.
    """

    def __init__(self) -> None:
        self._names_left = MAX_NAMES

    def expand(self, hostlist: str) -> list[str]:
        parts = _SEPARATOR.sub(lambda found: found[1] or "\n", hostlist).split("\n")
        split = [_split(part) for part in parts if part]
        size = sum(math.prod(map(_size, pieces[1::2])) for pieces in split)
        self._names_left -= size
        if size > MAX_NAMES_IN_LIST or self._names_left < 0:
            raise InvalidResponse(
                f"Slurm's host lists name more than {MAX_NAMES:,} nodes, or one of them more than"
                f" {MAX_NAMES_IN_LIST:,}, which is the limit."
            )
        return [name for pieces in split for name in _names(pieces)]


def _split(part: str) -> list[str]:
    """Splits a name into fixed text, at even positions, and ranges, at odd ones.

    ClusterShell's own `NodeSet` refuses `n0[0-10]`, which Slurm accepts.
    """
    pieces = _BRACKETS.split(part)
    if re.search(r"[\[\]]", fixed := "".join(pieces[::2])) or len(fixed) + len(pieces) // 2 > MAX_NAME_LENGTH:
        raise _malformed()
    return pieces


def _names(pieces: list[str]) -> Iterator[str]:
    try:
        choices = [list(RangeSet(each)) if at % 2 else [each] for at, each in enumerate(pieces)]
    except RangeSetException:
        raise _malformed() from None
    return map("".join, product(*choices))


def _size(ranges: str) -> int:
    bounds = (each.split("-") for each in ranges.split(","))
    return sum(abs(int(each[-1]) - int(each[0])) + 1 for each in bounds)


def _malformed() -> InvalidResponse:
    return InvalidResponse("Slurm gave a host list that cannot be read. Please report this.")
