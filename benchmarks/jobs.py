"""How soon a held pod is released, and what many of them cost while they wait."""

import math
import random
import re
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks.stage import NAMESPACE, Row, Stage, against, cpu_seconds, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import CLUSTER, POD
from trainingclusters.api.names import GROUP_LABEL, RELEASED_TO_ANNOTATION
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.model import Provider, SlurmState
from trainingclusters.sandbox.simulator.world import REGION, TIR_LOCATION

TRIALS = 10
HELD = 1000
GROUP = 512
UNLABELLED = 20_000
NODES = 16
QUIET_SECONDS = 30
PROMPT_SECONDS, GROUP_SECONDS = 2, 5
# The memory of two runs differs by up to this much. Each pod that was kept would take about a KiB.
NOISE_MIB = 2
_RELEASED_TO = re.compile(f'"{re.escape(RELEASED_TO_ANNOTATION)}":"([^"]+)"')
_IDLE = SlurmState("idle", ("IDLE",), accepting=True)
_SOURCES: dict[str, tuple[Provider, str, str, list[str]]] = {
    "vertex": ("Vertex", REGION, "v", ["Instances", "Health"]),
    "director": ("ClusterDirector", REGION, "d", ["Instances"]),
    "tir": ("TIR", TIR_LOCATION, "1", []),
}


class _Scene:
    """A cluster of each provider, with an object that has its source's name."""

    def __init__(self, stage: Stage, *, interval: str, nodes: int = NODES) -> None:
        self.stage, self.remote = stage, {}
        self.released: dict[str, float] = {}
        self.released_to: dict[str, str] = {}
        self.ready: dict[str, float] = {}
        # A pod needs this account, and no controller runs here to make it.
        stage.plane.kubectl("create", "serviceaccount", "default")
        stage.watch(POD.path(NAMESPACE), self._pod_changed)
        stage.watch(CLUSTER.path(NAMESPACE), self._cluster_changed)
        for name, (provider, location, cluster_id, details) in _SOURCES.items():
            self.remote[name] = stage.sim.add_cluster(provider, cluster_id, nodes=nodes)
            self.remote[name].set_node(range(nodes), slurm=_IDLE)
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

    def _pod_changed(self, name: str, text: str) -> None:
        if found := _RELEASED_TO.search(text):
            self.released_to[name] = found[1]
            self.released.setdefault(name, time.monotonic())

    def _cluster_changed(self, name: str, text: str) -> None:
        if '"ready":true' in text:
            self.ready.setdefault(name, time.monotonic())
        else:
            self.ready.pop(name, None)

    def submit(
        self, *names: str, clusters: tuple[str, ...], accelerators: int | None = None, group: str = ""
    ) -> None:
        """Creates held pods. Without `group`, each is a group of its own."""
        pods = [manifests.pod(name, *clusters, accelerators=accelerators) for name in names]
        for pod in pods if group else ():
            pod["metadata"]["labels"][GROUP_LABEL] = group
        self.stage.send_all("POST", ((POD.path(NAMESPACE), pod) for pod in pods))

    def await_events(self, number: int) -> None:
        events = f"/api/v1/namespaces/{NAMESPACE}/events"
        if not wait_for(lambda: self.stage.count(events) >= number, seconds=120, pause=0.5):
            raise RuntimeError(f"{number:,} groups were not all told why they wait.")

    def release_of(self, name: str) -> float:
        if not wait_for(partial(self.released.__contains__, name), seconds=120):
            raise RuntimeError(f"Pod {name} was never released.")
        return self.released[name]

    def span(self, names: list[str], cluster: str) -> str:
        """The seconds from when the cluster turns Ready to the first and to the last of these releases."""
        times = list(map(self.release_of, names))
        return f"{min(times) - self.ready[cluster]:.1f} / {max(times) - self.ready[cluster]:.1f}"


def _spread(lags: list[float]) -> str:
    return f"{statistics.median(lags):.2f} / {against(max(lags), PROMPT_SECONDS, digits=2)}"


def _names(prefix: str, number: int) -> list[str]:
    return [f"{prefix}-{each:05}" for each in range(number)]


def prompt() -> Iterator[Row]:
    with new_stage() as stage:
        scene, pauses = _Scene(stage, interval="1h"), random.Random(0)
        for (source, (provider, *_)), accelerators in product(_SOURCES.items(), (None, 8)):
            lags = []
            for name in _names(f"{source}-{accelerators or 0}", TRIALS):
                time.sleep(pauses.uniform(0, 1))
                began = time.monotonic()
                scene.submit(name, clusters=(source,), accelerators=accelerators)
                lags.append(scene.release_of(name) - began)
            where = f"a Ready {provider} cluster{', with `accelerators`' if accelerators else ''}"
            yield f"From creation to release on {where}, median / slowest, s", _spread(lags)


def waiting() -> Iterator[Row]:
    with new_stage() as stage:
        scene = _Scene(stage, interval="2s")
        for name in ("vertex", "director"):
            scene.remote[name].set_phase("updating")
        for what, clusters in (("its cluster", ("director",)), ("its fallback", ("vertex", "director"))):
            lags = []
            for name in _names(f"pod-{len(clusters)}", TRIALS // 2):
                scene.remote["director"].set_phase("updating")
                scene.submit(name, clusters=clusters)
                time.sleep(2)
                scene.remote["director"].set_phase("running")
                lags.append(scene.release_of(name))
                wait_for(lambda: "director" in scene.ready, seconds=10)
                lags[-1] -= scene.ready["director"]
            yield f"From {what} turning Ready to the release, median / slowest, s", _spread(lags)


def group() -> Iterator[Row]:
    """Each group has a fallback with room, to which a part of it could go astray."""
    with new_stage() as stage:
        scene, clusters = _Scene(stage, interval="2s"), ("vertex", "director")
        for name in clusters:
            scene.remote[name].set_phase("updating")
        wait_for(lambda: scene.ready.keys().isdisjoint(clusters), seconds=10)
        scene.submit(*(held := _names("held", GROUP)), clusters=clusters, accelerators=64, group="held")
        time.sleep(3)
        with stage.sim.lock:
            for name in clusters:
                scene.remote[name].set_phase("running")
        took = max(map(scene.release_of, held)) - min(scene.ready.get(each, math.inf) for each in clusters)
        yield f"From Ready to the last release of a group of {GROUP} pods, s", against(took, GROUP_SECONDS)

        began = time.monotonic()
        scene.submit(*(new := _names("new", GROUP)), clusters=clusters, accelerators=64, group="new")
        created = time.monotonic()
        took = max(map(scene.release_of, new)) - created
        yield (
            "On a Ready cluster: creating such a group / from then to its last release, s",
            f"{created - began:.1f} / {against(took, GROUP_SECONDS)}",
        )
        most = max(len({scene.released_to[name] for name in names}) for names in (held, new))
        yield "Clusters that either group went to", against(most, 1, digits=0)


def many() -> Iterator[Row]:
    """Half of the groups wait for a cluster to turn Ready, and half for room on another."""
    with new_stage() as stage:
        scene, names = _Scene(stage, interval="30s"), _names("pod", HELD // 2)
        operator, llm = scene.operator, scene.remote["vertex"]

        def listings() -> int:
            return stage.sim.traffic.count(service="aiplatform", action="list")

        def writes() -> float:
            return stage.writes() + stage.requests(
                lambda each: (each["resource"], each["verb"]) == (POD.plural, "PATCH")
            )

        llm.set_phase("updating")
        scene.remote["tir"].set_node(range(NODES), allocated_gpus=8)
        memory, before, began = memory_mib(operator, peak=False), listings(), time.monotonic()
        scene.submit(*names, clusters=("vertex",))
        scene.submit(*_names("sized", HELD // 2), clusters=("tir",), accelerators=8)
        scene.await_events(HELD)
        took = time.monotonic() - began
        yield (
            f"Listings of Vertex while {HELD:,} groups arrive and are told why they wait",
            f"{listings() - before} in {took:.0f} s",
        )
        time.sleep(3)
        yield "RSS that they add, MiB", f"{memory_mib(operator, peak=False) - memory:.1f}"
        before, written, cpu = listings(), writes(), cpu_seconds(operator)
        time.sleep(QUIET_SECONDS)
        quiet = f"{listings() - before} / {cpu_seconds(operator) - cpu:.2f}"
        yield f"In {QUIET_SECONDS} s without a change: listings / CPU, s", quiet
        yield "Writes and events in that time", against(writes() - written, 0, digits=0)
        llm.set_phase("running")
        yield f"From Ready to the first / the last of {len(names)} releases, s", scene.span(names, "vertex")


def claims() -> Iterator[Row]:
    with new_stage() as stage:
        scene, names = _Scene(stage, interval="2s", nodes=HELD // 4), _names("pod", HELD)
        scene.remote["vertex"].set_phase("updating")
        scene.submit(*names, clusters=("vertex",), accelerators=1)
        scene.await_events(HELD)
        written, cpu = stage.writes(CLUSTER), cpu_seconds(scene.operator)
        scene.remote["vertex"].set_phase("running")
        yield (
            f"From Ready to the first / the last release of {HELD:,} groups that each claim one GPU, s",
            scene.span(names, "vertex"),
        )
        cost = f"{stage.writes(CLUSTER) - written:.0f} / {cpu_seconds(scene.operator) - cpu:.1f}"
        yield "Their status writes / CPU, s", cost


def unlabelled() -> Iterator[Row]:
    """A new operator lists what a running one was told by its watch, so both are measured."""
    with new_stage() as stage:
        scene = _Scene(stage, interval="1h")

        def memory(probe: str) -> float:
            """A release shows that the operator has caught up with the pods."""
            scene.submit(probe, clusters=("tir",))
            scene.release_of(probe)
            time.sleep(3)
            return memory_mib(scene.operator, peak=False)

        before, spec = memory("first"), {"containers": [{"name": "web", "image": "busybox"}]}
        pods = ({"metadata": {"name": name}, "spec": spec} for name in _names("web", UNLABELLED))
        stage.send_all("POST", ((POD.path(NAMESPACE), pod) for pod in pods))
        grown = against(memory("second") - before, NOISE_MIB)
        yield f"RSS that {UNLABELLED:,} unlabelled pods add, MiB", grown
        scene.operator.stop(grace=0)
        scene.operator = stage.operator("--release-jobs")
        yield "The same after a restart, MiB", against(memory("third") - before, NOISE_MIB)


CASES = {f"jobs {case.__name__}": case for case in (prompt, waiting, group, many, claims, unlabelled)}
