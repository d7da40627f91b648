"""The Cloud Monitoring metrics that a node reports, each on its documented scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trainingclusters.sandbox.simulator import resources
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.model import MARKER, Node

INSTANCE = "compute.googleapis.com/instance/"
AGENT = "agent.googleapis.com/"
DCGM = "workload.googleapis.com/gpu.dcgm."
GIB = 2**30

Labels = dict[str, str]


class Sample(NamedTuple):
    """One series of a node, with its labels and its current value."""

    labels: Labels
    value: float  # now
    idle: float  # at no load; older samples vary between the two, so that charts have a shape


Sampler = Callable[[Cluster, Node], Iterator[Sample]]


@dataclass(frozen=True)
class Metric:
    samples: Sampler
    value_type: str = "DOUBLE"
    unit: str = "1"
    kind: str = "GAUGE"
    state: bool = False  # a label holds the state, and the value is always 1


def _vm(node: Node) -> list[Labels]:
    return [{"instance_name": node.name}]


def _agent_gpus(node: Node) -> list[Labels]:
    machine = node.pool.machine
    return [
        {"gpu_number": str(n), "uuid": f"GPU-{node.serial:x}-{n}", "model": machine.accelerator}
        for n in range(machine.gpus)
    ]


def _single_bit(node: Node) -> list[Labels]:
    return [{**labels, "error_type": "sbe"} for labels in _agent_gpus(node)]


def _host_gpus(node: Node) -> list[Labels]:
    common = {"gpu_model": node.pool.machine.accelerator, "cluster_id": resources.physical_cluster(node)}
    return [
        {"gpu_id": str(n), "gpu_uuid": f"GPU-{node.serial:x}-{n}", **common}
        for n in range(node.pool.machine.gpus)
    ]


def _gpu_host(node: Node) -> list[Labels]:
    return [{"cluster_id": resources.physical_cluster(node)}] if node.pool.machine.gpus else []


def _tpu_host(node: Node) -> list[Labels]:
    return [{"cluster_id": resources.physical_cluster(node)}] if node.pool.machine.tpus else []


def _tpus(node: Node) -> list[Labels]:
    return [{"accelerator_id": f"{node.instance_id}-{n}"} for n in range(node.pool.machine.tpus)]


def _load(devices: Callable[[Node], list[Labels]], field: str, scale: float = 1) -> Sampler:
    def samples(_: Cluster, node: Node) -> Iterator[Sample]:
        if (value := getattr(node.usage, field)) is not None:
            yield from (Sample(labels, value * scale, 0) for labels in devices(node))

    return samples


def _network(field: str) -> Sampler:
    def samples(_: Cluster, node: Node) -> Iterator[Sample]:
        if (rate := getattr(node.usage, field)) is not None:
            for balanced, share in (("false", 0.75), ("true", 0.25)):
                yield Sample({"instance_name": node.name, "loadbalanced": balanced}, rate * 60 * share, 0)

    return samples


def _uptime(_: Cluster, node: Node) -> Iterator[Sample]:
    if (seconds := node.usage.uptime_seconds) is not None:
        yield Sample({"instance_name": node.name}, seconds, seconds)


def _memory(_: Cluster, node: Node) -> Iterator[Sample]:
    if (used := node.usage.memory_percent) is not None:
        yield Sample({"state": "used"}, used, 0)
        yield Sample({"state": "cached"}, (100 - used) / 4, 25)
        yield Sample({"state": "free"}, (100 - used) * 3 / 4, 75)


def _gpu_memory(_: Cluster, node: Node) -> Iterator[Sample]:
    if (percent := node.usage.gpu_memory_percent) is not None:
        total = node.pool.machine.memory_gb * GIB
        for labels in _agent_gpus(node):
            yield Sample({**labels, "memory_state": "used"}, total * percent / 100, 0)
            yield Sample({**labels, "memory_state": "free"}, total * (100 - percent) / 100, total)


def _dcgm_memory(cluster: Cluster, node: Node) -> Iterator[Sample]:
    for sample in _gpu_memory(cluster, node):
        labels = dict(sample.labels)
        yield sample._replace(labels={"state": labels.pop("memory_state"), **labels})


def _pipes(_: Cluster, node: Node) -> Iterator[Sample]:
    if (percent := node.usage.gpu_percent) is not None:
        for labels in _agent_gpus(node):
            yield Sample({**labels, "pipe": "tensor"}, percent / 200, 0)
            yield Sample({**labels, "pipe": "fp32"}, percent / 1000, 0)


def _temperature(_: Cluster, node: Node) -> Iterator[Sample]:
    if (percent := node.usage.gpu_percent) is not None:
        yield from (Sample(labels, 30 + percent / 2 - n, 30) for n, labels in enumerate(_agent_gpus(node)))


def _state(hosts: Callable[[Node], list[Labels]], read: Callable[[Node], Labels]) -> Metric:
    def samples(_: Cluster, node: Node) -> Iterator[Sample]:
        return (Sample(labels | read(node), 1, 1) for labels in hosts(node))

    return Metric(samples, "INT64", state=True)


def _prediction(node: Node) -> Labels:
    return {"Value": "DEGRADATION_PREDICTED" if node.signal == "predicted" else "NO_DEGRADATION_PREDICTED"}


def _gpu_health(node: Node) -> Labels:
    # The label is documented; this value of the category is invented.
    return (
        {"Value": "Unhealthy", "unhealthy_category": "GPU"}
        if node.signal == "infra"
        else {"Value": "Healthy"}
    )


def _tpu_health(node: Node) -> Labels:
    return {"health_status": "DEGRADED" if node.signal == "infra" else "HEALTHY"}


def _slurm_state(cluster: Cluster, node: Node) -> Iterator[Sample]:
    if cluster.settings.slurm and not node.pool.login:
        state = "down*" if node.state == "failed" else "drained" if node.drain_reason else "allocated"
        if not (state := node.slurm.sinfo if node.slurm else state):
            return
        labels = {"cluster_id": cluster.id, "node": node.name, "partition": node.pool.id, "user": MARKER}
        yield Sample({**labels, "state": state, "reason": node.drain_reason or node.detail or "none"}, 1, 1)


METRICS = {
    INSTANCE + "cpu/utilization": Metric(_load(_vm, "cpu_percent", 0.01), unit="10^2.%"),
    INSTANCE + "uptime_total": Metric(_uptime, "INT64", "s"),
    INSTANCE + "network/received_bytes_count": Metric(
        _network("received_bytes_per_second"), "INT64", "By", "DELTA"
    ),
    INSTANCE + "network/sent_bytes_count": Metric(_network("sent_bytes_per_second"), "INT64", "By", "DELTA"),
    AGENT + "memory/percent_used": Metric(_memory, unit="%"),
    AGENT + "gpu/utilization": Metric(_load(_agent_gpus, "gpu_percent"), unit="%"),
    AGENT + "gpu/memory/bytes_used": Metric(_gpu_memory, "INT64", "By"),
    INSTANCE + "gpu/sm_utilization": Metric(_load(_host_gpus, "gpu_percent"), unit="%"),
    INSTANCE + "gpu/power_consumption": Metric(_load(_host_gpus, "accelerator_watts"), unit="W"),
    # Despite their names, these two are gauges of bytes per minute.
    INSTANCE + "gpu/throughput_rx_bytes": Metric(
        _load(_gpu_host, "gpu_received_bytes_per_second", 60), "INT64", "By"
    ),
    INSTANCE + "gpu/throughput_tx_bytes": Metric(
        _load(_gpu_host, "gpu_sent_bytes_per_second", 60), "INT64", "By"
    ),
    DCGM + "utilization": Metric(_load(_agent_gpus, "gpu_percent", 0.01)),
    DCGM + "sm.utilization": Metric(_load(_agent_gpus, "gpu_percent", 0.008)),
    DCGM + "pipe.utilization": Metric(_pipes),
    DCGM + "memory.bytes_used": Metric(_dcgm_memory, "INT64", "By"),
    DCGM + "temperature": Metric(_temperature, unit="Cel"),
    # A sample of a counter is what it gains in a minute.
    DCGM + "energy_consumption": Metric(
        _load(_agent_gpus, "accelerator_watts", 60), unit="J", kind="CUMULATIVE"
    ),
    DCGM + "ecc_errors": Metric(_load(_single_bit, "ecc_errors_per_minute"), "INT64", kind="CUMULATIVE"),
    INSTANCE + "gpu/infra_health": _state(_gpu_host, _gpu_health),
    INSTANCE + "gpu/failure_prediction_status": _state(_gpu_host, _prediction),
    INSTANCE + "tpu/accelerator/duty_cycle": Metric(_load(_tpus, "tpu_percent"), unit="%"),
    INSTANCE + "tpu/accelerator/power_draw": Metric(_load(_tpus, "accelerator_watts"), unit="W"),
    INSTANCE + "tpu/infra_health": _state(_tpu_host, _tpu_health),
    INSTANCE + "tpu/failure_prediction_status": _state(_tpu_host, _prediction),
    "hypercomputecluster.googleapis.com/slurm/node_state": Metric(_slurm_state, "INT64", state=True),
}
