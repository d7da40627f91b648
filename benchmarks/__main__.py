"""Runs the cases one after another, and prints each row of the table in docs/performance.md as it comes."""

import argparse
import compileall
import fnmatch
from dataclasses import replace
from pathlib import Path
from typing import Any

import trainingclusters
from benchmarks import (
    availability,
    churn,
    console,
    fleet,
    incidents,
    jobs,
    kubernetes,
    plugin,
    ratios,
    scale,
    slurm,
    takeover,
    tenants,
)
from benchmarks.fleet import Case, Idle, Result
from benchmarks.trial import Lag

CASES = [
    Case(name="1,000 ours", clusters=1000, shuffled=True),
    Case(name="1,000 textbook", clusters=1000, subject="textbook"),
    Case(name="1,000 floor", clusters=1000, subject="floor"),
    Case(name="1,000 ours, with the defaults", clusters=1000, defaults=True),
    Case(name="1 of 10,000 nodes", big=10_000, steady=False),
    Case(name="1 of 10,000 nodes, node objects", big=10_000, node_objects=True, steady=False),
]
GROUPS = {
    "Incidents": incidents.CASES,
    "Availability": availability.CASES,
    "Held work": jobs.CASES,
    "CPU of the plugin": plugin.CASES,
    "The console": console.CASES,
    "Slurm": slurm.CASES,
    "Kubernetes": kubernetes.CASES,
}
COLUMNS = (
    "Clusters and subject",
    "First sync, s",
    "Its CPU, s",
    "Lag median / p99, s",
    "Idle CPU, %",
    "Peak RSS, MiB",
    "Calls / writes a minute",
)
TENANT_COLUMNS = (
    "Input",
    "Slowest quiet status, s",
    "Slowest quiet event, s",
    "Longest Lease gap, s",
    "Peak RSS, MiB",
    "Most sockets / threads",
    "The noisy tenant",
)


def _print(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _number(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


def _idle_cells(idle: Idle | None) -> tuple[str, str]:
    if idle is None:
        return "", ""
    return _number(idle.cpu_percent, 2), f"{idle.calls_per_minute:,.0f} / {idle.writes_per_minute:,.0f}"


def _report(result: Result) -> None:
    case = result.case
    sync = _number(result.first_sync) or f"{result.synced:,} done at {case.timeout:.0f}"
    cpu, traffic = _idle_cells(result.idle)
    lag = " / ".join(map(_number, result.lag or ()))
    _print(case.name, sync, _number(result.sync_cpu), lag, cpu, _number(result.memory, 0), traffic)
    if result.shuffled:
        cpu, traffic = _idle_cells(result.shuffled)
        _print(f"{case.name}, shuffled replies", "", "", "", cpu, "", traffic)


def _lag_cell(lag: Lag) -> str:
    missed = f"{lag.missed} of {lag.changes} never showed" if lag.missed else ""
    return "; ".join(filter(None, [_number(lag.slowest), missed]))


def _report_tenants(names: list[str]) -> None:
    print()
    _print(*TENANT_COLUMNS)
    _print("---", *["--:"] * (len(TENANT_COLUMNS) - 2), "---")
    for name in names:
        result = tenants.run(name)
        _print(
            name,
            _lag_cell(result.status),
            _lag_cell(result.event),
            f"{result.renewal_gap:.1f}, {'kept' if result.lease_kept else 'lost'}",
            _number(result.footprint.memory, 0),
            f"{result.footprint.sockets:,} / {result.footprint.threads}",
            result.outcome,
        )


def _report_scale(names: list[str]) -> None:
    def row(what: str, cost: scale.Cost) -> None:
        _print(what, *map(_number, cost))

    print()
    _print("Fleet", "First sync, s", "Its CPU, s", "Peak RSS, MiB")
    _print("---", *["--:"] * 3)
    row("Nothing to do", baseline := scale.baseline())
    for name in names:
        size, unit, measure = scale.CASES[name]
        row(f"{size:,} {unit}", small := measure(size))
        row(f"{size * scale.FACTOR:,} {unit}", large := measure(size * scale.FACTOR))
        row("Ratio", large.over(small))
        row("Ratio, net of nothing to do", large.less(baseline).over(small.less(baseline)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases to run, such as '1,000 *' or churn")
    parser.add_argument("--first-sync", action="store_true", help="stop each case after its first sync")
    args = parser.parse_args()

    def chosen(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns)

    cases = [replace(case, steady=False) if args.first_sync else case for case in CASES if chosen(case.name)]
    names = [
        *(case.name for case in CASES),
        *tenants.CASES,
        *scale.CASES,
        *(name for group in GROUPS.values() for name in group),
        "churn",
        "takeover",
    ]
    if not any(map(chosen, names)):
        parser.error(f"no case matches; they are: {'; '.join(names)}")
    # An installed package has its bytecode. A checkout may not, and would compile itself at each start.
    compileall.compile_dir(Path(trainingclusters.__file__).parent, quiet=1)
    statuses: dict[int, dict[str, Any]] = {}
    if cases:
        _print(*COLUMNS)
        _print("---", *["--:"] * (len(COLUMNS) - 1))
    results = {}
    for case in cases:
        if case.subject == "floor" and case.clusters not in statuses:
            parser.error("the floor writes the statuses of our operator, so choose that case too")
        results[case.name] = fleet.run(case, statuses)
        _report(results[case.name])
    if results.keys() >= set(ratios.CASES):
        print()
        _print("At 1,000 clusters", "Measured", "Target, at most", "Met")
        _print("---", "--:", "--:", "---")
        for row in ratios.rows(results):
            _print(row.figure, row.measured, row.target, "yes" if row.met else "no")
    if inputs := list(filter(chosen, tenants.CASES)):
        _report_tenants(inputs)
    if pairs := list(filter(chosen, scale.CASES)):
        _report_scale(pairs)
    for title, group in GROUPS.items():
        if some := list(filter(chosen, group)):
            print()
            _print(title, "Measured")
            _print("---", "--:")
            for cells in (cells for name in some for cells in group[name]()):
                _print(*cells)
    if chosen("churn"):
        print()
        _print("Create and delete cycles", "RSS, MiB", "Tasks", "Metric series")
        _print(*["--:"] * 4)
        for each in churn.run():
            if each.cycles in (1000, churn.CYCLES // 2, churn.CYCLES):
                _print(f"{each.cycles:,}", _number(each.memory), each.tasks, each.series)
    if chosen("takeover"):
        print()
        _print("The leader is", "Slowest takeover, s")
        _print("---", "--:")
        for how, seconds in takeover.run().items():
            _print(how, _number(seconds))


main()
