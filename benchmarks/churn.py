"""Creates and deletes clusters and sources over and over, to show that nothing is left behind."""

import time
from dataclasses import dataclass
from typing import Any

from benchmarks.stage import NAMESPACE, memory_mib, new_stage, wait_for
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, SOURCE
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import OperatorProcess

CYCLES = 10_000
BATCH = 500
SOURCES = 10


@dataclass(frozen=True)
class Footprint:
    cycles: int
    memory: float
    tasks: int
    series: int


def run() -> list[Footprint]:
    """The operator's footprint after each batch has been discovered, read and pruned."""
    with new_stage() as stage:
        ready: set[str] = set()
        deleted: set[str] = set()

        def on_change(name: str, text: str) -> None:
            if text.startswith('{"type":"DELETED"'):
                deleted.add(name)
            elif '"ready":true' in text:
                ready.add(name)

        stage.watch(CLUSTER.path(NAMESPACE), on_change)
        stage.plane.apply(manifests.secret("key", stage.sim.access.google_key()))
        # Records outlive their clusters on purpose, so here they are kept only briefly.
        operator = stage.operator(
            "--max-requests-per-second=1000", "--log-level=error", "--incident-retention=2s"
        )
        footprints = []
        for done in range(BATCH, CYCLES + 1, BATCH):
            names = [f"s{done + index}" for index in range(SOURCES)]
            clusters = [
                stage.sim.add_cluster("Vertex", f"c{done + index}", project=names[index % SOURCES], nodes=2)
                for index in range(BATCH)
            ]
            spec: dict[str, Any] = {
                "secretRef": {"name": "key"},
                "interval": "2s",
                "discovery": {"pruneAfter": "0s"},
            }
            stage.plane.apply(*(manifests.source(name, "Vertex", project=name, **spec) for name in names))
            _await(ready, done)
            for cluster in clusters:
                stage.sim.remove_cluster(cluster)
            _await(deleted, done)
            stage.client.delete(SOURCE.path(NAMESPACE)).raise_for_status()
            if not wait_for(lambda: not stage.count(AVAILABILITY.path(NAMESPACE)), seconds=300, pause=0.5):
                raise RuntimeError("The stretches of the deleted clusters were never pruned.")
            time.sleep(2)
            footprints.append(_footprint(operator, done))
        return footprints


def _await(names: set[str], number: int) -> None:
    if not wait_for(lambda: len(names) >= number, seconds=300):
        raise RuntimeError(f"The operator got only as far as {len(names)} of {number} clusters.")


def _footprint(operator: OperatorProcess, cycles: int) -> Footprint:
    samples = [line for line in operator.get("/metrics").text.splitlines() if not line.startswith("#")]
    tasks = next(line.split()[1] for line in samples if line.startswith("trainingclusters_tasks "))
    return Footprint(cycles, memory_mib(operator, peak=False), int(float(tasks)), len(samples))
