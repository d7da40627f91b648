"""5,000 Nodes on a real API server: `--kubernetes` against kubectl, and the operator's memory and writes."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from benchmarks.plugin import PLUGIN
from benchmarks.stage import Row, Stage, against, cpu_seconds, memory_mib, new_stage
from trainingclusters.api.kinds import AVAILABILITY
from trainingclusters.model.base import stamp
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.nodes import gpu_node
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.tools import tool

NODES, RUNS, POLLS, INTERVAL, MOST_MIB = 5000, 3, 6, 10, 300
PATH = "/api/v1/nodes"


def _conditions() -> list[dict[str, str]]:
    times = {"lastHeartbeatTime": stamp(datetime.now(UTC)), "lastTransitionTime": "2026-01-01T00:00:00Z"}
    sound = {"status": "False", "reason": "NotDetected", "message": "The check has found no problem at all."}
    return [
        {"type": "Ready", "status": "True", "reason": "KubeletReady", **times},
        *({"type": f"DeprecatedFeature{n}", **sound, **times} for n in range(18)),
    ]


def _node(number: int) -> dict[str, Any]:
    """About 16 kB, with as many labels, conditions and images as a Node of GKE has."""
    labels = {
        "node.kubernetes.io/instance-type": "a3-ultragpu-8g",
        "cloud.google.com/gke-nodepool": f"pool-{number // 1000}",
        "cloud.google.com/gce-topology-block": f"block-{number // 500}",
        "cloud.google.com/gce-topology-subblock": f"subblock-{number // 25}",
        **{f"example.com/setting-number-{n}": "some-value" for n in range(25)},
    }
    node = gpu_node(f"gke-training-pool-2ca070ea-{number:04}", labels=labels)
    names = (
        [f"images.example.com/team/image-{n}@sha256:{n:064}", f"images.example.com/team/image-{n}:v1"]
        for n in range(50)
    )
    node["status"] |= {
        "conditions": _conditions(),
        "images": [{"names": each, "sizeBytes": 10**9} for each in names],
    }
    return node


def _seconds(stage: Stage, *command: str) -> float:
    began = time.monotonic()
    done = subprocess.run(command, env=confined_env(stage.plane, stage.sim), capture_output=True, check=True)
    if done.stdout.count(b"gke-training-pool") < NODES:
        raise RuntimeError(f"{command} left nodes out: {done.stderr!r}")
    return time.monotonic() - began


def nodes() -> Iterator[Row]:
    with new_stage() as stage:
        stage.send_all("POST", ((PATH, _node(number)) for number in range(NODES)))
        size = len(stage.client.get(PATH, params={"limit": 100}).content) / 100
        yield "The size of one Node, kB", f"{size / 1000:.0f}"
        commands = (
            (*PLUGIN, "nodes", "--kubernetes=sandbox"),
            (str(tool("kubectl")), "get", "nodes", "-o=json"),
        )
        times = [[_seconds(stage, *each) for each in commands] for _ in range(RUNS)]
        ours, kubectl = map(statistics.median, zip(*times, strict=True))
        yield "`nodes --kubernetes`, against `kubectl get nodes -o json`, s", against(ours, round(kubectl, 1))

        stage.plane.apply(
            manifests.source("here", "Kubernetes", endpoint="local", secretRef=None, interval=f"{INTERVAL}s")
        )
        operator = stage.operator("--allow-endpoint=default=local")
        stage.await_count(AVAILABILITY, 1, seconds=120)
        time.sleep(INTERVAL)

        def counters() -> tuple[float, float, float]:
            polls = stage.requests(
                lambda each: (each["resource"], each["verb"]) == ("resourceslices", "LIST")
            )
            return stage.writes(), cpu_seconds(operator), polls

        before, began = counters(), time.monotonic()
        beats = (f"{PATH}/{_node(number)['metadata']['name']}/status" for number in range(0, NODES, 5))
        stage.send_all("PATCH", ((path, {"status": {"conditions": _conditions()}}) for path in beats))
        time.sleep(max(2 * INTERVAL, began + POLLS * INTERVAL - time.monotonic()))
        writes, cpu, polls = (after - was for after, was in zip(counters(), before, strict=True))
        yield "The operator's peak memory, MiB", against(memory_mib(operator), MOST_MIB, digits=0)
        yield "Its CPU for a poll, s", f"{cpu / polls:.1f}"
        yield f"Its writes in {polls:.0f} polls, while 1,000 kubelets report", against(writes, 0, digits=0)


CASES = {"kubernetes nodes": nodes}
