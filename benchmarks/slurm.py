"""A real Slurm controller with 10,000 nodes: the CPU of `--slurm`, and the operator's memory and writes."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.plugin import PLUGIN, median_cpu
from benchmarks.stage import Row, cpu_seconds, memory_mib, new_stage
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.processes import LOOPBACK
from trainingclusters.sandbox.slurm.cluster import Nodes, Slurm

NODES, PER_SWITCH, DRAINED = 10_000, 100, 20
POLLS, INTERVAL = 20, 5


@contextmanager
def _slurm() -> Iterator[Slurm]:
    """No slurmd runs. The nodes stay idle because the controller waits for ever for its first ping."""
    switches = NODES // PER_SWITCH
    leaves = (
        f"SwitchName=s{n} Nodes=n[{n * PER_SWITCH}-{(n + 1) * PER_SWITCH - 1}]" for n in range(switches)
    )
    topology = "\n".join([*leaves, f"SwitchName=spine Switches=s[0-{switches - 1}]"])
    settings = "PartitionName=train Nodes=ALL\nMessageTimeout=3600\nTopologyPlugin=topology/tree"
    with ExitStack() as stack:
        never_answers = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=1024))
        options = f"Features=h100,ib State=IDLE Port={never_answers.getsockname()[1]}"
        nodes = Nodes([f"n{n}" for n in range(NODES)], "gpu:h100:8", options, started=False)
        slurm = stack.enter_context(
            Slurm([nodes], f"{settings}\nSlurmdTimeout=0", {"topology.conf": topology})
        )
        slurm.run(f"scontrol update nodename=n[1-{DRAINED}] state=drain reason='ECC errors'")
        yield slurm


def view() -> Iterator[Row]:
    with new_stage() as stage, _slurm() as slurm:
        scontrol = str(slurm.program("scontrol"))
        calls = [
            ([scontrol, "--json", "--all", "show", each], 1)
            for each in ("nodes", "partitions", "reservations")
        ]
        in_all, *own = median_cpu(
            stage,
            ([*PLUGIN, "nodes", "--slurm", scontrol], NODES),
            *calls,
            ([scontrol, "show", "topology"], 1),
            runs=5,
            env=slurm.env,
        )
        yield (
            "CPU of the `scontrol` calls; what `nodes --slurm` adds, s",
            f"{sum(own):.2f}; {in_all - sum(own):.2f}",
        )


def mirrored() -> Iterator[Row]:
    with new_stage() as stage, _slurm() as slurm:
        source = manifests.source("lab", "Slurm", endpoint=slurm.url, interval=f"{INTERVAL}s")
        stage.plane.apply(manifests.secret("lab", {"token": slurm.token()}), source)
        operator = stage.operator(f"--allow-endpoint=default={slurm.url}")

        def counters() -> tuple[float, float, float]:
            series = (
                'trainingclusters_provider_requests_total{api="Slurm",code="200",operation="reservations"} '
            )
            polls = float(operator.get("/metrics").text.partition(series)[2].split()[0])
            return stage.writes(), cpu_seconds(operator), polls

        stage.await_count(INCIDENT, DRAINED, seconds=30)
        stage.await_count(AVAILABILITY, 1, seconds=30)
        time.sleep(INTERVAL)
        before = counters()
        time.sleep(POLLS * INTERVAL)
        writes, cpu, polls = (after - was for after, was in zip(counters(), before, strict=True))
        yield (
            "The operator's peak memory, MiB; its CPU for a poll, s",
            f"{memory_mib(operator):.0f}; {cpu / polls:.2f}",
        )
        yield f"Its writes in {polls:.0f} unchanged polls", f"{writes:.0f}"


CASES = {"slurm view": view, "slurm mirrored": mirrored}
