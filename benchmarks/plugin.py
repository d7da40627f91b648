"""The CPU that the plugin takes, beside `kubectl get`."""

import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.stage import NAMESPACE, Row, Stage, new_stage, wait_for
from tests.support.terminal import run_on_terminal
from trainingclusters.api.kinds import CLUSTER, NODE
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.simulator.world import REGION
from trainingclusters.sandbox.tools import tool

PLUGIN = (sys.executable, "-m", "trainingclusters")
CLUSTER_NAME = f"bench-{REGION}-llm"
# As the plugin imports them: without garbage collection, and without loading the system's authorities.
LIBRARIES = """
import gc; gc.disable()
from trainingclusters import network
with network.no_default_authorities(): import aiohttp
import rich.console, typer, yaml
from pydantic import BaseModel, Field
gc.freeze()
"""


def mirror_cluster(stage: Stage, nodes: int, *, objects: bool = False) -> None:
    """With the operator stopped afterwards, so that it does not share the cores."""
    stage.sim.add_cluster("Vertex", "llm", nodes=nodes, login_nodes=0)
    source = manifests.source("bench", "Vertex", interval="1h", nodeObjects=objects)
    stage.plane.apply(manifests.secret("bench", stage.sim.access.google_key()), source)
    written: set[str] = set()
    stage.watch(NODE.path(NAMESPACE), lambda name, text: written.add(name) if '"health"' in text else None)
    operator = stage.operator()

    def done() -> bool:
        if objects and len(written) < nodes:
            return False
        return any("maintenance" in each["status"] for each in stage.objects(CLUSTER))

    if not wait_for(done, seconds=600):
        raise RuntimeError("The cluster was never mirrored.")
    operator.stop()


def mirror_fleet(stage: Stage, clusters: int) -> None:
    """Clusters of 16 nodes, with the operator stopped afterwards."""
    for number in range(clusters):
        stage.sim.add_cluster("Vertex", f"c{number}", nodes=16)
    source = manifests.source("bench", "Vertex")
    stage.plane.apply(manifests.secret("bench", stage.sim.access.google_key()), source)
    ready: set[str] = set()
    stage.watch(
        CLUSTER.path(NAMESPACE), lambda name, text: ready.add(name) if '"ready":true' in text else None
    )
    operator = stage.operator()
    if not wait_for(lambda: len(ready) == clusters, seconds=300):
        raise RuntimeError("The clusters never turned Ready.")
    operator.stop()


def median_cpu(
    stage: Stage,
    *commands: tuple[Sequence[str], int],
    runs: int,
    env: Mapping[str, str] | None = None,
    terminal: bool = False,
) -> list[float]:
    """The median of each command, which must print so many lines or more. They take turns."""
    env = confined_env(stage.plane, stage.sim) | dict(env or {})
    env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + env["PATH"]

    def once(command: Sequence[str], lines: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = (
            run_on_terminal(command, env=env)
            if terminal
            else subprocess.run(command, env=env, capture_output=True)
        )
        done.check_returncode()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.stdout.count(b"\n") < lines:
            raise RuntimeError(f"{command} left nodes out: {done.stderr!r}")
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    times = [[once(*each) for each in commands] for _ in range(runs)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def small() -> Iterator[Row]:
    with new_stage() as stage:
        mirror_cluster(stage, 4)
        kubectl = str(tool("kubectl"))
        get, direct, through, libraries = median_cpu(
            stage,
            ([kubectl, "get", "trainingcluster", CLUSTER_NAME], 2),
            ([*PLUGIN, "nodes", CLUSTER_NAME], 5),
            ([kubectl, "trainingclusters", "nodes", CLUSTER_NAME], 5),
            ([sys.executable, "-c", LIBRARIES], 0),
            runs=15,
        )
        yield "`kubectl get` of one cluster, s", f"{get:.2f}"
        yield "`nodes` of 4 nodes, s (times `kubectl get`)", f"{direct:.2f} ({direct / get:.1f})"
        yield "The same when kubectl starts it", f"{through:.2f} ({through / get:.1f})"
        yield "Importing its libraries, and nothing else", f"{libraries:.2f} ({libraries / get:.1f})"


def _large(nodes: int, runs: int) -> Iterator[Row]:
    with new_stage() as stage:
        mirror_cluster(stage, nodes, objects=nodes > 1000)
        command = [*PLUGIN, "nodes", CLUSTER_NAME]
        table, as_json = median_cpu(stage, (command, nodes), ([*command, "-o", "json"], nodes), runs=runs)
        (coloured,) = median_cpu(
            stage, (command, nodes), runs=runs, env={"TERM": "xterm", "COLUMNS": "160"}, terminal=True
        )
        yield (
            f"`nodes` of {nodes:,}: in a pipe / on a terminal / as JSON, s",
            f"{table:.2f} / {coloured:.2f} / {as_json:.2f}",
        )


def expire() -> Iterator[Row]:
    with new_stage() as stage:
        mirror_fleet(stage, 1000)
        for flags, title in (((), "1,000 valid clusters"), (("--all",), "expiring them all")):
            writes, began = stage.writes(), time.monotonic()
            median_cpu(stage, ([*PLUGIN, "expire", *flags], 1), runs=1)
            took = time.monotonic() - began
            yield f"`expire` by the clock, {title}: s; writes", f"{took:.1f}; {stage.writes() - writes:,.0f}"


CASES = {
    "plugin expire": expire,
    "plugin small": small,
    "plugin 1,000": lambda: _large(1000, 7),
    "plugin 10,000": lambda: _large(10_000, 3),
}
