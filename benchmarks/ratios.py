"""Our operator at 1,000 clusters against the textbook operator and the floor, beside the targets."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from benchmarks import fleet
from benchmarks.fleet import Result

CASES = ("1,000 ours", "1,000 textbook", "1,000 floor")
FIRST_SYNC_RUNS = 3

IDLE_TARGET, SHUFFLED_TARGET = 25, 12  # The textbook operator takes at least so many times our CPU.
FIRST_SYNC_TARGET = 1.4
MEMORY_TARGET = 150


class Row(NamedTuple):
    figure: str
    measured: str
    target: str
    met: bool


def rows(results: Mapping[str, Result]) -> Iterator[Row]:
    """`results` has the `CASES`. A first sync is noisy, so this runs ours and the floor again, in turn."""
    ours, textbook, floor = (results[name] for name in CASES)
    for what, idle, target in (
        ("Idle CPU", ours.idle, IDLE_TARGET),
        ("Idle CPU on shuffled replies", ours.shuffled, SHUFFLED_TARGET),
    ):
        if idle and textbook.idle:
            times = textbook.idle.cpu_percent / idle.cpu_percent
            yield Row(f"{what}, of the textbook's", f"1/{times:.1f}", f"1/{target}", times >= target)
    yield _first_sync(ours, floor)
    if ours.idle and ours.memory:
        yield Row("Peak RSS, MiB", f"{ours.memory:.1f}", str(MEMORY_TARGET), ours.memory <= MEMORY_TARGET)


def _first_sync(ours: Result, floor: Result) -> Row:
    figure = f"First sync over the floor's, medians of {FIRST_SYNC_RUNS}"
    statuses: dict[int, dict[str, Any]] = {}
    runs = [[ours], [floor]]
    for _ in range(FIRST_SYNC_RUNS - 1):
        for results in runs:
            results.append(fleet.run(replace(results[0].case, steady=False), statuses))
    seconds = [[each.first_sync for each in results if each.first_sync] for results in runs]
    if any(len(each) < FIRST_SYNC_RUNS for each in seconds):
        return Row(figure, "a run did not finish", str(FIRST_SYNC_TARGET), False)
    ratio = statistics.median(seconds[0]) / statistics.median(seconds[1])
    spread = " s against ".join(", ".join(f"{value:.1f}" for value in each) for each in seconds)
    return Row(figure, f"{ratio:.2f} ({spread} s)", str(FIRST_SYNC_TARGET), ratio <= FIRST_SYNC_TARGET)
