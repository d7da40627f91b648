"""Expands Slurm's host lists, such as `cn[001-080,101-532],login1`, within a limit."""

import math
import re
from collections.abc import Iterator
from itertools import product

from ClusterShell.RangeSet import RangeSet, RangeSetException

from trainingclusters.providers.errors import InvalidResponse

MAX_NAMES = 1_000_000
"""In all the lists of one read."""
MAX_NAME_LENGTH = 253

_RANGE = "[0-9]{1,18}(?:-[0-9]{1,18})?"
_BRACKETS = re.compile(rf"\[({_RANGE}(?:,{_RANGE})*+)\]")
_SEPARATOR = re.compile(r"(\[[^\[\]]*\])|,")


class Expander:
    """For one read. The library builds a whole range in memory, so a list is measured before it gets it."""

    def __init__(self) -> None:
        self._room = MAX_NAMES

    def expand(self, hostlist: str) -> list[str]:
        parts = _SEPARATOR.sub(lambda found: found[1] or "\n", hostlist).split("\n")
        return [name for part in parts if part for name in self._expand(part)]

    def _expand(self, part: str) -> Iterator[str]:
        # The library's NodeSet would take the whole part, but refuses `n0[0-10]`, which Slurm accepts.
        pieces = _BRACKETS.split(part)
        texts, ranges = pieces[::2], pieces[1::2]
        if re.search(r"[\[\]]", fixed := "".join(texts)) or len(fixed) + len(ranges) > MAX_NAME_LENGTH:
            raise _malformed()
        self._room -= math.prod(map(_size, ranges))
        if self._room < 0:
            raise InvalidResponse(
                f"Slurm's host lists name more than {MAX_NAMES:,} nodes, which is the limit."
            )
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
