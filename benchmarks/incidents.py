"""What many stored incidents cost, and whether a burst of new ones holds a status up."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from benchmarks.stage import NAMESPACE, Row, Stage, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import CLUSTER, INCIDENT
from trainingclusters.model.base import API_VERSION, stamp
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.simulator.world import PROJECT, REGION

STORED = 10_000
BURST = 1000


def _source(stage: Stage) -> None:
    source = manifests.source("bench", "Vertex", interval="1s", details=[])
    stage.plane.apply(manifests.secret("bench", stage.sim.access.google_key()), source)


def _stored_record(number: int, chance: random.Random) -> dict[str, Any]:
    """The worst case for memory: each is of another node and host, and all count as recent."""
    start = datetime.now(UTC) - timedelta(days=chance.uniform(1, 27))
    cluster = f"c{number % 100}"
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
        "instanceId": str(7 * 10**18 + number),
        "machineType": "a4-highgpu-8g",
        "detail": "GPU Xid 79",
        **{name: f"{chance.getrandbits(128):032x}" for name in ("block", "subblock", "host")},
        "startTime": stamp(start),
        "endTime": stamp(start + timedelta(hours=chance.uniform(0, 20))),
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
        stage.send_all("POST", ((INCIDENT.path(NAMESPACE), _stored_record(n, chance)) for n in range(STORED)))
        yield f"Peak RSS that {STORED:,} stored records add, MiB", f"{_peak(stage, 1) - without:.1f}"
        command, env = (
            [sys.executable, "-m", "trainingclusters", "report"],
            confined_env(stage.plane, stage.sim),
        )
        for name, flags in (("as a table", []), ("as JSON", ["-o", "json"])):
            before = os.times()
            done = subprocess.run([*command, *flags], env=env, capture_output=True, check=True)
            after = os.times()
            cpu = after.children_user + after.children_system - before.children_user - before.children_system
            yield f"CPU of `report` over them, {name}, s", f"{cpu:.1f}"
        if sum(each["outages"] for each in json.loads(done.stdout)["clusters"]) != STORED + 2:
            raise RuntimeError("The report does not count every record.")


def burst() -> Iterator[Row]:
    off, on = _burst("--incident-retention=0"), _burst()
    yield (
        f"Lag of the status when {BURST:,} nodes fail, with records / without, s",
        f"{on[0]:.1f} / {off[0]:.1f}",
    )
    yield (
        "Slowest status of its neighbour meanwhile, with records / without, s",
        f"{on[1]:.1f} / {off[1]:.1f}",
    )
    yield f"Until all {BURST:,} records are stored, s", f"{on[2]:.1f}"
    yield "Writes of records in the next ten polls", f"{on[3]:.0f}"


def _burst(*flags: str) -> tuple[float, float, float, float]:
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

        def writes() -> float:
            return stage.requests(
                lambda each: (
                    each["resource"] == INCIDENT.plural and each["verb"] not in ("GET", "LIST", "WATCH")
                )
            )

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
        before = writes()
        time.sleep(0 if flags else 10)
        return shown[0] - began, max(lags), max(records.values(), default=began) - began, writes() - before


CASES = {"incidents stored": stored, "incidents burst": burst}
