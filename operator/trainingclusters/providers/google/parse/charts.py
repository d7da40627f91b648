"""The usage charts, and the metrics that only they need. The operator never reads or pays for those."""

import math
from datetime import timedelta
from typing import NamedTuple

from trainingclusters.providers.google.parse import gauges
from trainingclusters.providers.google.parse.gauges import Gauge

POINTS = 150
_DCGM = "workload.googleapis.com/gpu.dcgm."


class Chart(NamedTuple):
    name: str
    unit: str
    field: str
    percent_of: str | None = None
    """If set, the chart shows `field` as a percentage of this field."""


CHARTS = (
    Chart("CPU", "%", "cpu_percent"),
    Chart("Memory", "%", "memory_percent"),
    Chart("Network in", "B/s", "network_receive_bytes_per_second"),
    Chart("Network out", "B/s", "network_send_bytes_per_second"),
    Chart("GPU", "%", "gpu_percent"),
    Chart("TPU", "%", "tpu_percent"),
    Chart("Power", "W", "power_watts"),
    Chart("Uptime", "s", "uptime_seconds"),
    Chart("GPU memory", "%", "gpu_memory_used", percent_of="gpu_memory"),
    Chart("GPU network in", "B/s", "gpu_network_receive_bytes_per_second"),
    Chart("GPU network out", "B/s", "gpu_network_send_bytes_per_second"),
    Chart("DCGM engine", "%", "dcgm_engine"),
    Chart("DCGM SM", "%", "dcgm_sm"),
    Chart("DCGM tensor pipe", "%", "dcgm_tensor"),
    Chart("DCGM hottest GPU", "°C", "dcgm_temperature"),
    Chart("DCGM ECC errors", "/h", "dcgm_ecc"),
)
GAUGES = (
    *gauges.GAUGES,
    # The metric counts joules, so its rate is in watts.
    Gauge("power_watts", f"{_DCGM}energy_consumption", "gpu", aligner="RATE", reducer="SUM"),
    Gauge("gpu_memory", f"{_DCGM}memory.bytes_used", "gpu", reducer="SUM"),
    Gauge("gpu_memory_used", f"{_DCGM}memory.bytes_used", "gpu", reducer="SUM", labels={"state": "used"}),
    Gauge("dcgm_engine", f"{_DCGM}utilization", "gpu", scale=100),
    Gauge("dcgm_sm", f"{_DCGM}sm.utilization", "gpu", scale=100),
    # Google does not document which version of the Ops Agent's DCGM receiver the nodes run. This is the name
    # in version 1.
    Gauge("dcgm_sm", "workload.googleapis.com/dcgm.gpu.profiling.sm_utilization", "gpu", scale=100),
    Gauge("dcgm_tensor", f"{_DCGM}pipe.utilization", "gpu", scale=100, labels={"pipe": "tensor"}),
    Gauge("dcgm_temperature", f"{_DCGM}temperature", "gpu", reducer="MAX"),
    Gauge("dcgm_ecc", f"{_DCGM}ecc_errors", "gpu", aligner="RATE", reducer="SUM", scale=3600),
)


def period(window: timedelta) -> timedelta:
    """The time between two points of a chart. It is in whole minutes, as nothing is sampled more often."""
    return timedelta(minutes=max(1, math.ceil(window / timedelta(minutes=POINTS))))
