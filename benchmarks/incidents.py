"""What many stored incidents cost, what a burst of new ones does, and whether it holds a status up."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from benchmarks.stage import NAMESPACE, Row, Stage, against, cpu_seconds, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, INCIDENT
from trainingclusters.model.base import API_VERSION, stamp
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.simulator.world import PROJECT, REGION

STORED = 10_000
BURST = 1000
LARGE_BURSTS = (2000, 20_000)
BURST_TARGET, CPU_RATIO_TARGET = 10, 1.5


def _source(stage: Stage, *, interval: str = "1s") -> None:
    source = manifests.source("bench", "Vertex", interval=interval, details=[])
    stage.plane.apply(manifests.secret("bench", stage.sim.access.google_key()), source)


def _recent_record(number: int, chance: random.Random) -> dict[str, Any]:
    """The worst case for memory: each is of another node and host, and all count as recent."""
    start = datetime.now(UTC) - timedelta(days=chance.uniform(1, 27))
    return stored_record(
        f"c{number % 100}", number, start, start + timedelta(hours=chance.uniform(0, 20)), chance
    )


def stored_record(
    cluster: str, number: int, start: datetime, end: datetime, chance: random.Random
) -> dict[str, Any]:
    """A closed incident of the cluster's node with that number, on a host of its own."""
    spec = {
        "type": "Failure",
        "state": "Closed",
        "outcome": "Replaced",
        "cause": "HostError",
        "provider": "Vertex",
        "project": PROJECT,
        "location": REGION,
        "zone": f"{REGION}-a",
        "clusterId": cluster,
        "nodeName": f"{cluster}-gpu-{number}",
        "pool": "gpu",
        "accelerators": 8,
        "acceleratorModel": "B200",
        "instanceId": str(7 * 10**18 + number),
        "machineType": "a4-highgpu-8g",
        "detail": "GPU Xid 79",
        **{name: f"{chance.getrandbits(128):032x}" for name in ("block", "subblock", "host")},
        "startTime": stamp(start),
        "endTime": stamp(end),
    }
    metadata = {"name": f"{spec['nodeName']}-0123abcd-{start:%Y%m%d%H}"}
    return {"apiVersion": API_VERSION, "kind": INCIDENT.name, "metadata": metadata, "spec": spec}


def _peak(stage: Stage, node: int) -> float:
    """Of an operator that has loaded the records, which shows in that it then adds one."""
    added: list[str] = []
    stage.watch(INCIDENT.path(NAMESPACE), lambda name, _: added.append(name))
    stage.sim.clusters()[0].fail_node(node)
    operator = stage.operator()
    if not wait_for(lambda: added, seconds=120):
        raise RuntimeError("The operator recorded nothing.")
    time.sleep(5)
    peak = memory_mib(operator)
    operator.stop(grace=0)
    return peak


def stored() -> Iterator[Row]:
    with new_stage() as stage:
        stage.sim.add_cluster("Vertex", "llm")
        _source(stage)
        without, chance = _peak(stage, 0), random.Random(0)
        stage.send_all("POST", ((INCIDENT.path(NAMESPACE), _recent_record(n, chance)) for n in range(STORED)))
        yield f"Peak RSS that {STORED:,} stored records add, MiB", f"{_peak(stage, 1) - without:.1f}"
        command, env = (
            [sys.executable, "-m", "trainingclusters", "report"],
            confined_env(stage.plane, stage.sim),
        )
        for name, flags in (("as a table", []), ("as JSON", ["-o", "json"])):
            before = os.times()
            done = subprocess.run([*command, *flags], env=env, capture_output=True, check=True)
            after = os.times()
            used = after.children_user + after.children_system - before.children_user - before.children_system
            yield f"CPU of `report` over them, {name}, s", f"{used:.1f}"
        if sum(each["outages"] for each in json.loads(done.stdout)["clusters"]) != STORED + 2:
            raise RuntimeError("The report does not count every record.")


class _Burst(NamedTuple):
    status: float
    neighbour: float
    last_record: float
    early_records: int
    later_writes: float


def burst() -> Iterator[Row]:
    off, on = _burst("--incident-retention=0"), _burst()
    yield (
        f"Lag of the status when {BURST:,} nodes fail, with records / without, s",
        f"{on.status:.1f} / {off.status:.1f}",
    )
    yield (
        "Slowest status of its neighbour meanwhile, with records / without, s",
        f"{on.neighbour:.1f} / {off.neighbour:.1f}",
    )
    yield f"Until all {BURST:,} records are stored, s", against(on.last_record, BURST_TARGET)
    yield "Records that were stored before the status", against(on.early_records, 0, digits=0)
    yield "Writes of records in the next ten polls", f"{on.later_writes:.0f}"


def _burst(*flags: str) -> _Burst:
    with new_stage() as stage:
        big, small = (
            stage.sim.add_cluster("Vertex", id_, nodes=n) for id_, n in (("big", BURST), ("small", 16))
        )
        _source(stage)
        latest: dict[str, str] = {}
        shown: list[float] = []
        records: dict[str, float] = {}

        def on_status(name: str, text: str) -> None:
            latest[name.rpartition("-")[2]] = text
            if "the-burst" in text:
                shown.append(time.monotonic())

        def on_record(name: str, text: str) -> None:
            if "the-burst" in text:
                records.setdefault(name, time.monotonic())

        def is_shown(mark: str) -> bool:
            return mark in latest["small"]

        stage.watch(CLUSTER.path(NAMESPACE), on_status)
        stage.watch(INCIDENT.path(NAMESPACE), on_record)
        stage.operator(*flags)
        wait_for(lambda: sum('"ready":true' in each for each in latest.values()) == 2, seconds=60)
        time.sleep(2)
        lags: list[float] = []
        began = time.monotonic()
        big.fail_node(range(BURST), "the-burst")
        while len(lags) < 10 or (not flags and len(records) < BURST and len(lags) < 200):
            changed, mark = time.monotonic(), f"change-{len(lags)}."
            small.fail_node(0, mark)
            wait_for(partial(is_shown, mark), seconds=60)
            lags.append(time.monotonic() - changed)
        if not shown or (not flags and len(records) != BURST):
            raise RuntimeError(f"{len(records)} records were stored, and {len(shown)} statuses.")
        time.sleep(1)
        before = stage.writes(INCIDENT, AVAILABILITY)
        time.sleep(0 if flags else 10)
        return _Burst(
            status=shown[0] - began,
            neighbour=max(lags),
            last_record=max(records.values(), default=began) - began,
            early_records=sum(each < shown[0] for each in records.values()),
            later_writes=stage.writes(INCIDENT, AVAILABILITY) - before,
        )


def cpu() -> Iterator[Row]:
    costs = []
    for nodes in LARGE_BURSTS:
        recording, seconds = _cpu_of_burst(nodes, seconds=None)
        costs.append(1000 * (recording - _cpu_of_burst(nodes, seconds=seconds)[0]) / nodes)
        yield (
            f"CPU for each record when {nodes:,} nodes fail, ms; until all are stored, s",
            f"{costs[-1]:.2f}; {seconds:.0f}",
        )
    yield (
        "The larger burst's CPU for each record, over the smaller's",
        against(costs[1] / costs[0], CPU_RATIO_TARGET, digits=2),
    )


def _cpu_of_burst(nodes: int, *, seconds: float | None) -> tuple[float, float]:
    """The operator's CPU from the failure until the last record is stored, and how long that took.

    With `seconds`, it keeps no records and is measured for that long, so that it polls as often.
    """
    with new_stage() as stage:
        cluster = stage.sim.add_cluster("Vertex", "big", nodes=nodes)
        _source(stage, interval="5s")
        operator = stage.operator(*([] if seconds is None else ["--incident-retention=0"]))
        operator.wait_until(
            lambda: any(each.get("status", {}).get("ready") for each in stage.objects(CLUSTER))
        )
        time.sleep(5)
        before, began = cpu_seconds(operator), time.monotonic()
        cluster.fail_node(range(nodes))
        if seconds is None:
            stage.await_count(INCIDENT, nodes)
        else:
            time.sleep(seconds)
        return cpu_seconds(operator) - before, time.monotonic() - began


CASES = {"incidents stored": stored, "incidents burst": burst, "incidents cpu": cpu}
