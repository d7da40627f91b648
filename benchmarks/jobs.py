"""How soon a held Job is released, and what many of them cost while they wait."""

import random
import statistics
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.stage import NAMESPACE, Row, Stage, cpu_seconds, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.api.names import RELEASED_TO_ANNOTATION
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.manifests import JOB
from trainingclusters.sandbox.simulator.model import Provider
from trainingclusters.sandbox.simulator.world import REGION, TIR_LOCATION

TRIALS = 10
HELD = 1000
QUIET_SECONDS = 30
_SOURCES: dict[str, tuple[Provider, str, str, list[str]]] = {
    "vertex": ("Vertex", REGION, "v", ["Instances", "Health"]),
    "director": ("ClusterDirector", REGION, "d", ["Instances"]),
    "tir": ("TIR", TIR_LOCATION, "1", []),
}


class _Scene:
    """A cluster of each provider, with an object that has its source's name."""

    def __init__(self, stage: Stage, *, interval: str) -> None:
        self.stage, self.remote = stage, {}
        self.released: dict[str, float] = {}
        self.ready: dict[str, float] = {}
        stage.watch(JOB.path(NAMESPACE), self._job_changed)
        stage.watch(CLUSTER.path(NAMESPACE), self._cluster_changed)
        for name, (provider, location, cluster_id, details) in _SOURCES.items():
            self.remote[name] = stage.sim.add_cluster(provider, cluster_id, nodes=16)
            key = stage.sim.access.tir_key() if provider == "TIR" else stage.sim.access.google_key()
            stage.plane.apply(
                manifests.secret(name, key),
                manifests.source(
                    name, provider, interval=interval, details=details, discovery={"enabled": False}
                ),
                manifests.cluster(name, name, cluster_id, location=location),
            )
        self.operator = stage.operator("--release-jobs")
        self.operator.wait_until(lambda: len(self.ready) == len(_SOURCES))

    def _job_changed(self, name: str, text: str) -> None:
        if RELEASED_TO_ANNOTATION in text:
            self.released.setdefault(name, time.monotonic())

    def _cluster_changed(self, name: str, text: str) -> None:
        if '"ready":true' in text:
            self.ready.setdefault(name, time.monotonic())
        else:
            self.ready.pop(name, None)

    def submit(self, *names: str, clusters: tuple[str, ...]) -> None:
        self.stage.send_all("POST", ((JOB.path(NAMESPACE), manifests.job(name, *clusters)) for name in names))

    def release_of(self, name: str) -> float:
        if not wait_for(partial(self.released.__contains__, name), seconds=120):
            raise RuntimeError(f"Job {name} was never released.")
        return self.released[name]


def _spread(lags: list[float]) -> str:
    return f"{statistics.median(lags):.2f} / {max(lags):.2f}"


def prompt() -> Iterator[Row]:
    with new_stage() as stage:
        scene, pauses = _Scene(stage, interval="1h"), random.Random(0)
        for source, (provider, *_) in _SOURCES.items():
            lags = []
            for name in (f"{source}-{number}" for number in range(TRIALS)):
                time.sleep(pauses.uniform(0, 1))
                began = time.monotonic()
                scene.submit(name, clusters=(source,))
                lags.append(scene.release_of(name) - began)
            yield (
                f"From creation to release on a Ready {provider} cluster, median / slowest, s",
                _spread(lags),
            )


def waiting() -> Iterator[Row]:
    with new_stage() as stage:
        scene = _Scene(stage, interval="2s")
        for name in ("vertex", "director"):
            scene.remote[name].set_phase("updating")
        for what, clusters in (("its cluster", ("director",)), ("its fallback", ("vertex", "director"))):
            lags = []
            for name in (f"job-{len(clusters)}-{number}" for number in range(TRIALS // 2)):
                scene.remote["director"].set_phase("updating")
                scene.submit(name, clusters=clusters)
                time.sleep(2)
                scene.remote["director"].set_phase("running")
                lags.append(scene.release_of(name))
                wait_for(lambda: "director" in scene.ready, seconds=10)
                lags[-1] -= scene.ready["director"]
            yield f"From {what} turning Ready to the release, median / slowest, s", _spread(lags)


def many() -> Iterator[Row]:
    with new_stage() as stage:
        scene, names = _Scene(stage, interval="30s"), [f"job-{number}" for number in range(HELD)]
        operator, llm = scene.operator, scene.remote["vertex"]

        def listings() -> int:
            return stage.sim.traffic.count(service="aiplatform", action="list")

        def writes() -> float:
            return stage.writes() + stage.requests(
                lambda each: (each["resource"], each["verb"]) == ("jobs", "PATCH")
            )

        llm.set_phase("updating")
        memory, before, began = memory_mib(operator, peak=False), listings(), time.monotonic()
        scene.submit(*names, clusters=("vertex",))
        wait_for(lambda: stage.count(f"/api/v1/namespaces/{NAMESPACE}/events") >= HELD, seconds=120)
        took = time.monotonic() - began
        yield (
            f"Listings while {HELD:,} Jobs arrive and are told why they wait",
            f"{listings() - before} in {took:.0f} s",
        )
        time.sleep(3)
        yield "RSS that they add, MiB", f"{memory_mib(operator, peak=False) - memory:.1f}"
        before, written, cpu = listings(), writes(), cpu_seconds(operator)
        time.sleep(QUIET_SECONDS)
        quiet = f"{listings() - before} / {writes() - written:.0f} / {cpu_seconds(operator) - cpu:.2f}"
        yield f"In {QUIET_SECONDS} s without a change: listings / writes and events / CPU, s", quiet
        llm.set_phase("running")
        released = list(map(scene.release_of, names))
        times = [each - scene.ready["vertex"] for each in released]
        yield (
            "From Ready to the first / the last of their releases, s",
            f"{min(times):.1f} / {max(times):.1f}",
        )


CASES = {"jobs prompt": prompt, "jobs waiting": waiting, "jobs many": many}
