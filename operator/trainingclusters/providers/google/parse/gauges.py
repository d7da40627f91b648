"""The metrics behind each field of `Usage`, with their scales."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from trainingclusters.model.facts import Usage
from trainingclusters.providers.google.parse.targets import Hardware
from trainingclusters.providers.google.parse.timeseries import (
    AGENT,
    INSTANCE,
    INSTANCE_ID,
    Point,
    TimeSeries,
    equals,
)

MAX_VALUE = 10**15


class Gauge(NamedTuple):
    """How to read one field of `Usage` from one metric.

    If a field has several gauges, each node uses the first that has data for it.
    """

    field: str
    metric: str
    hardware: Hardware | None = None
    """If set, only nodes with this hardware report it."""
    aligner: str = "MEAN"
    reducer: str = "MEAN"
    """How to combine one node's series, such as one for each of its GPUs."""
    scale: float = 1
    labels: Mapping[str, str] = {}
    """The labels that a series must have."""

    @property
    def where(self) -> list[str]:
        return [equals(f"metric.labels.{label}", value) for label, value in self.labels.items()]

    def selects(self, series: TimeSeries) -> bool:
        return all(series.labels.get(label, value) == value for label, value in self.labels.items())

    def reduce(self, points: Sequence[Point]) -> Point:
        """Does the reducer's work, for when Google returns a node's series unreduced."""
        values = [point.value for point in points]
        value = {"MEAN": sum(values) / len(values), "SUM": sum(values), "MAX": max(values)}[self.reducer]
        return Point(max(points).time, value * self.scale)

    @property
    def delay(self) -> timedelta:
        """How long ago a query must end.

        A rate over minutes that Google has yet to ingest would be too low.
        """
        return timedelta(minutes=4 if self.aligner == "RATE" else 0)

    def aggregation(self, period: timedelta) -> list[tuple[str, str]]:
        """The parameters that ask for one series for each node. Google bills by the series returned."""
        return [
            ("aggregation.alignmentPeriod", f"{period.total_seconds():.0f}s"),
            ("aggregation.perSeriesAligner", f"ALIGN_{self.aligner}"),
            ("aggregation.crossSeriesReducer", f"REDUCE_{self.reducer}"),
            ("aggregation.groupByFields", INSTANCE_ID),
        ]


def _rate(field: str, metric: str) -> Gauge:
    return Gauge(field, f"{INSTANCE}network/{metric}", aligner="RATE", reducer="SUM")


def _gpu_rate(field: str, metric: str) -> Gauge:
    # These metrics are in bytes a minute.
    return Gauge(field, f"{INSTANCE}gpu/{metric}", "gpu", reducer="SUM", scale=1 / 60)


UPTIME = Gauge("uptime_seconds", f"{INSTANCE}uptime_total", aligner="NEXT_OLDER", reducer="MAX")
_GPU_MEMORY = Gauge("gpu_memory", f"{AGENT}gpu/memory/bytes_used", "gpu", reducer="SUM")
GAUGES = (
    Gauge("cpu_percent", f"{INSTANCE}cpu/utilization", scale=100),
    Gauge("memory_percent", f"{AGENT}memory/percent_used", labels={"state": "used"}),
    _rate("network_receive_bytes_per_second", "received_bytes_count"),
    _rate("network_send_bytes_per_second", "sent_bytes_count"),
    Gauge("gpu_percent", f"{AGENT}gpu/utilization", "gpu"),
    Gauge("gpu_percent", f"{INSTANCE}gpu/sm_utilization", "gpu"),  # It needs no Ops Agent.
    _GPU_MEMORY,
    _GPU_MEMORY._replace(field="gpu_memory_used", labels={"memory_state": "used"}),
    _gpu_rate("gpu_network_receive_bytes_per_second", "throughput_rx_bytes"),
    _gpu_rate("gpu_network_send_bytes_per_second", "throughput_tx_bytes"),
    Gauge("tpu_percent", f"{INSTANCE}tpu/accelerator/duty_cycle", "tpu"),
    Gauge("power_watts", f"{INSTANCE}gpu/power_consumption", "gpu", reducer="SUM"),
    Gauge("power_watts", f"{INSTANCE}tpu/accelerator/power_draw", "tpu", reducer="SUM"),
    UPTIME,
)
COLUMNS = (*dict.fromkeys(gauge.field for gauge in GAUGES), "sample_time")


def reduced(gauge: Gauge, parts: Sequence[TimeSeries]) -> list[Point]:
    """Merges one node's series, minute by minute. A series that spans two pages is in `parts` twice."""
    minutes: dict[datetime, dict[frozenset[tuple[str, str]], Point]] = defaultdict(dict)
    for series in parts:
        labels = frozenset(series.labels.items())
        for point in series.points:
            minutes[point.time.replace(second=0, microsecond=0)][labels] = point
    return [gauge.reduce(list(minutes[minute].values())) for minute in sorted(minutes)]


def usage(columns: Mapping[str, float]) -> Usage:
    """Builds a node's `Usage`.

    In `columns`, NaN means no data, and `sample_time` is in seconds since 1970.
    """
    values = dict(columns)
    sample_time = datetime.fromtimestamp(values.pop("sample_time"), UTC)
    used, total = values.pop("gpu_memory_used"), values.pop("gpu_memory")
    if total > 0:
        values["gpu_memory_percent"] = 100 * used / total
    rounded = {name: int(value + 0.5) for name, value in values.items() if 0 <= value < MAX_VALUE}
    return Usage.model_validate({**rounded, "sample_time": sample_time})
