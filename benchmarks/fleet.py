"""One case: a fleet is synced, left alone, and then changed."""

import json
import random
import re
import statistics
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from benchmarks.stage import NAMESPACE, Stage, cpu_seconds, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, NODE
from trainingclusters.api.names import generated_name
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.model.base import stamp
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import OperatorProcess
from trainingclusters.sandbox.processes import Process
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.model import Pool
from trainingclusters.sandbox.simulator.world import REGION

IDLE_SECONDS = 300  # Holds one resync, and one read of each detail.
SHORT_IDLE_SECONDS = 60  # For the textbook operator, which has neither, and for shuffled replies.
INTERVAL = 30
SCRAPE_SECONDS = 30
HEARTBEAT_SECONDS = 260  # The mean period, at the default staleAfter.
CHANGES = 100
# Google documents no page size for Vertex. This is a usual one.
PAGE_SIZE = 100


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    subject: Literal["ours", "textbook", "floor"] = "ours"
    clusters: int = 0
    """Of 16 compute nodes each."""
    big: int = 0
    """The nodes of one more cluster."""
    node_objects: bool = False
    defaults: bool = False
    """Discovery and the default details are on. Otherwise the objects are created beforehand."""
    shuffled: bool = False
    """Also measure idling on shuffled replies."""
    steady: bool = True
    """Go on past the first sync."""
    timeout: float = 400


@dataclass(kw_only=True)
class Idle:
    cpu_percent: float
    calls_per_minute: float
    writes_per_minute: float


@dataclass(kw_only=True)
class Result:
    case: Case
    expected: int
    synced: int = 0
    first_sync: float | None = None
    sync_cpu: float | None = None
    memory: float | None = None
    idle: Idle | None = None
    shuffled: Idle | None = None
    lag: tuple[float, float] | None = None
    """The median and the 99th percentile."""


@dataclass
class _Tally:
    """What the watches have shown."""

    synced: set[str] = field(default_factory=set)
    failed_at: dict[str, float] = field(default_factory=dict)
    lags: list[float] = field(default_factory=list)

    def cluster(self, name: str, text: str, *, needs_details: bool, times_changes: bool) -> None:
        if '"ready":true' in text and (not needs_details or '"internalIP"' in text):
            self.synced.add(name)
        if times_changes:
            self.changed(text)

    def node(self, name: str, text: str) -> None:
        if '"health":' in text:
            self.synced.add(f"node {name}")
        self.changed(text)

    def changed(self, text: str) -> None:
        for mark in re.findall(r"change-\d+", text) if self.failed_at else ():
            if began := self.failed_at.pop(mark, None):
                self.lags.append(time.monotonic() - began)


def run(case: Case, statuses: dict[int, dict[str, Any]]) -> Result:
    """`statuses` carries what our operator wrote for each size of fleet over to the floor."""
    with new_stage() as stage:
        clusters, tally = _populate(stage, case), _Tally()
        stage.watch(
            CLUSTER.path(NAMESPACE),
            lambda name, text: tally.cluster(
                name, text, needs_details=case.defaults, times_changes=not case.node_objects
            ),
        )
        stage.watch(NODE.path(NAMESPACE), tally.node)
        nodes = sum(len(cluster.nodes) for cluster in clusters) if case.node_objects else 0
        result = Result(case=case, expected=len(clusters) + nodes)

        if case.subject == "floor":
            (stage.directory / "statuses.json").write_text(json.dumps(statuses[case.clusters]))
        began = time.monotonic()
        process = _start(stage, case)
        if wait_for(lambda: len(tally.synced) >= result.expected, seconds=case.timeout):
            result.first_sync = time.monotonic() - began
        result.synced = len(tally.synced)
        if case.subject == "floor":
            return result
        result.sync_cpu = cpu_seconds(process)

        if case.subject == "ours":
            stored = {each["metadata"]["name"]: each["status"] for each in stage.objects(CLUSTER)}
            if not (case.big or case.defaults):
                statuses[case.clusters] = stored
            if case.steady and result.first_sync:
                # The first stretches follow the statuses, and would otherwise count as idle writes.
                stage.await_count(AVAILABILITY, len(clusters))
                _spread_heartbeats(stage, stored)
        if case.steady and result.first_sync:
            time.sleep(3)
            result.idle = _idle(
                stage, process, IDLE_SECONDS if case.subject == "ours" else SHORT_IDLE_SECONDS
            )
            result.lag = _lag(clusters, tally)
            if case.shuffled:
                stage.sim.options.shuffle = True
                result.shuffled = _idle(stage, process, SHORT_IDLE_SECONDS)
        result.memory = memory_mib(process)
        return result


def _populate(stage: Stage, case: Case) -> list[Cluster]:
    sim = stage.sim
    # The cap would also apply to Compute Engine, whose pages are known to hold 500.
    sim.options.page_size = None if case.defaults else PAGE_SIZE
    sim.options.vertex_nodes = "list"
    sizes = {f"c{index}": 16 for index in range(case.clusters)} | ({"big": case.big} if case.big else {})
    clusters = [
        sim.add_cluster(
            "Vertex", id_, pools=[Pool("gpu", nodes, nodes_per_subblock=16, subblocks_per_block=8)]
        )
        for id_, nodes in sizes.items()
    ]
    key = sim.access.google_key()
    (stage.directory / "key.json").write_text(json.dumps(key))
    spec: dict[str, Any] = {} if case.defaults else {"details": [], "discovery": {"enabled": False}}
    source = manifests.source(
        "bench", "Vertex", interval=f"{INTERVAL}s", nodeObjects=case.node_objects, **spec
    )
    stage.plane.apply(manifests.secret("bench", key), source)
    if not case.defaults:
        declared = (manifests.cluster(generated_name("bench", REGION, id_), "bench", id_) for id_ in sizes)
        stage.send_all("POST", ((CLUSTER.path(NAMESPACE), manifest) for manifest in declared))
    return clusters


def _start(stage: Stage, case: Case) -> Process:
    match case.subject:
        case "ours":
            return stage.operator()
        case "textbook":
            return stage.program("textbook", str(stage.directory / "key.json"), str(INTERVAL))
        case "floor":
            return stage.program("floor", str(stage.directory / "statuses.json"))


def _spread_heartbeats(stage: Stage, statuses: dict[str, Any]) -> None:
    """Ages the statuses as months of running would, so that any minute holds its share of heartbeats."""
    patches, fresh = [], datetime.now(UTC) + 2 * DEFAULT_STALE_AFTER
    for index, name in enumerate(statuses):
        age = timedelta(seconds=HEARTBEAT_SECONDS * index / len(statuses))
        valid_until = stamp(fresh - age)
        patches.append((f"{CLUSTER.path(NAMESPACE, name)}/status", {"status": {"validUntil": valid_until}}))
    stage.send_all("PATCH", patches)


def _idle(stage: Stage, process: Process, seconds: int) -> Idle:
    def counters() -> tuple[float, float, float]:
        return cpu_seconds(process), stage.sim.traffic.count(), stage.writes()

    before = counters()
    began = time.monotonic()
    if isinstance(process, OperatorProcess):  # As Prometheus would. The textbook operator has no metrics.
        for due in range(SCRAPE_SECONDS // 2, seconds, SCRAPE_SECONDS):
            time.sleep(max(0, began + due - time.monotonic()))
            process.get("/metrics").raise_for_status()
    time.sleep(max(0, began + seconds - time.monotonic()))
    cpu, calls, writes = ((after - start) / seconds for after, start in zip(counters(), before, strict=True))
    return Idle(cpu_percent=100 * cpu, calls_per_minute=60 * calls, writes_per_minute=60 * writes)


def _lag(clusters: list[Cluster], tally: _Tally) -> tuple[float, float]:
    """Fails nodes at even steps through an interval, so that every phase of the poll is tried."""
    nodes = [(cluster, index) for cluster in clusters for index in range(len(cluster.compute_nodes))]
    began = time.monotonic()
    for number, (cluster, index) in enumerate(random.Random(0).sample(nodes, CHANGES)):
        time.sleep(max(0, began + number * INTERVAL / CHANGES - time.monotonic()))
        tally.failed_at[f"change-{number}"] = time.monotonic()
        cluster.fail_node(index, detail=f"change-{number}")
    if not wait_for(lambda: not tally.failed_at, seconds=400):
        raise RuntimeError(f"{len(tally.failed_at)} changes never showed.")
    return statistics.median(tally.lags), statistics.quantiles(tally.lags, n=100, method="inclusive")[-1]
