"""Arithmetic on intervals of time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

Interval = tuple[datetime, datetime]


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Merges intervals into a sorted list in which none is empty or touches another."""
    merged: list[Interval] = []
    for start, end in sorted(each for each in intervals if each[0] < each[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def subtract(interval: Interval, gaps: Sequence[Interval]) -> Iterator[Interval]:
    """Yields the parts of an interval outside `gaps`, which must be a result of `union`."""
    start, end = interval
    for at in range(bisect_right(gaps, start, key=lambda gap: gap[1]), len(gaps)):
        if gaps[at][0] >= end:
            break
        if start < gaps[at][0]:
            yield start, gaps[at][0]
        start = gaps[at][1]
    if start < end:
        yield start, end


def total_seconds(intervals: Iterable[Interval]) -> int:
    return round(sum((end - start).total_seconds() for start, end in intervals))
