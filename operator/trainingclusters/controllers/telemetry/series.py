"""The metrics of sources and clusters. They are computed at each scrape, so they vanish with the object.

No label has a name that Kubernetes service discovery gives to a target (`namespace`, `service`, `node`,
`location`), because Prometheus would rename ours, and the alerting rules would then match nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from prometheus_client.utils import floatToGoString

from trainingclusters.kube.summary import StatusSummary
from trainingclusters.model.facts import Health
from trainingclusters.model.faults import Reason
from trainingclusters.model.identity import Identity

PREFIX = "trainingclusters"
REMOTE_LABELS = ("provider", "project", "remote_location", "cluster_id", "cluster_fingerprint")
"""The labels that identify a remote cluster. All objects that mirror it have the same values."""

Labels = Mapping[str, str]
Samples = Iterable[tuple[Labels, float | None]]


def remote_labels(cluster: Identity) -> dict[str, str]:
    labels = {
        "provider": cluster.provider,
        "project": cluster.project or "",
        "remote_location": cluster.location,
        "cluster_id": cluster.cluster_id or "",
    }
    return labels | ({"cluster_fingerprint": cluster.fingerprint} if cluster.fingerprint else {})


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """What the metrics need to know of one source or cluster object."""

    labels: Labels
    summary: StatusSummary
    age: timedelta | None
    """The time since the last successful read, or None if there has been none."""
    stale_after: timedelta
    suspended: bool = False
    failing_objects: int = 0
    expired: bool = False
    """The stored status is past its `validUntil`, as when its writes are refused."""
    declared: bool = False

    @property
    def stale(self) -> bool:
        return self.expired or self.age is None or self.age > self.stale_after

    @property
    def ready(self) -> Labels:
        status, reason = (
            ("Unknown", Reason.EXPIRED) if self.expired else (self.summary.ready, self.summary.reason)
        )
        return {"status": status, "reason": reason}


class Gauge(NamedTuple):
    """A metric with one series for each object."""

    name: str
    help: str
    value: Callable[[Row], float | None]


class Info(NamedTuple):
    """A metric whose series are all 1, and say what they have to say in further labels."""

    name: str
    help: str
    labels: Callable[[Row], Iterable[Labels]]


def _nodes(name: str, field: str, help: str) -> Gauge:
    return Gauge(name, help, lambda row: row.summary.nodes.get(field))


def _accelerators(name: str, field: str, help: str) -> Gauge:
    return Gauge(name, help, lambda row: row.summary.accelerators.get(field))


def _usage(name: str, field: str, help: str) -> Gauge:
    def value(row: Row) -> float | None:
        figure = row.summary.usage.get(field)
        return figure / 100 if figure is not None and name.endswith("_ratio") else figure

    return Gauge(name, f"{help}, averaged over the compute nodes.", value)


_COMMON_GAUGES = (
    Gauge(
        "ready",
        "1 when Ready is True and has not expired, else 0.",
        lambda row: row.ready["status"] == "True",
    ),
    Info("ready_info", "1, with the status and reason of the Ready condition.", lambda row: [row.ready]),
    Gauge("synced", "1 when the Synced condition is True, else 0.", lambda row: row.summary.synced),
    Gauge(
        "stale",
        "1 when the status has expired, or no read has succeeded within staleAfter, else 0.",
        lambda row: row.stale,
    ),
    Gauge("expired", "1 when the stored status is past its validUntil, else 0.", lambda row: row.expired),
    Gauge(
        "data_age_seconds",
        "Time since the last successful read.",
        lambda row: None if row.age is None else round(row.age.total_seconds(), 1),
    ),
)

_SOURCE_GAUGES = (
    *_COMMON_GAUGES,
    Gauge("suspended", "1 when the source is suspended, else 0.", lambda row: row.suspended),
    Gauge(
        "failing_objects",
        "Objects of the source, itself included, whose status is refused or whose reconcile raises an error.",
        lambda row: row.failing_objects,
    ),
    Info(
        "detail_unavailable",
        "1 for each detail that cannot be read, with the reason.",
        lambda row: [{"detail": detail, "reason": reason} for detail, reason in row.summary.unavailable],
    ),
)

_CLUSTER_GAUGES = (
    *_COMMON_GAUGES,
    Gauge("declared", "1 for an object that discovery did not make, else 0.", lambda row: row.declared),
)

_FRESH_CLUSTER_GAUGES = (
    Info(
        "state",
        "1, with the cluster's state.",
        lambda row: [{"state": row.summary.state}] if row.summary.state else [],
    ),
    _nodes("nodes", "total", "Compute nodes that exist."),
    _nodes("nodes_desired", "desired", "Compute nodes that should always exist."),
    _nodes("nodes_max", "max", "The desired nodes plus the most dynamic nodes."),
    _nodes("nodes_ready", "ready", "Compute nodes that are Running and not Unhealthy."),
    _nodes("nodes_unhealthy", "unhealthy", "Compute nodes that are Unhealthy."),
    _nodes("nodes_suspect", "suspect", "Compute nodes that are Suspect."),
    _nodes("nodes_idle", "idle", "Ready compute nodes with no job."),
    Gauge("nodes_missing", "Desired compute nodes that do not exist.", lambda row: row.summary.missing_nodes),
    _accelerators("accelerators_desired", "desired", "Accelerators on the desired nodes."),
    _accelerators("accelerators", "total", "GPUs or TPU chips on the compute nodes."),
    _accelerators("accelerators_ready", "ready", "Accelerators on ready nodes."),
    _accelerators("accelerators_allocated", "allocated", "Accelerators claimed by workloads."),
    _accelerators("accelerators_free", "free", "Accelerators that a new job could have now."),
    Gauge(
        "maintenance_nodes",
        "Nodes with maintenance ahead or under way.",
        lambda row: row.summary.maintenance_nodes,
    ),
    Gauge(
        "maintenance_start_timestamp_seconds",
        "When the first maintenance window opens.",
        lambda row: start.timestamp() if (start := row.summary.next_maintenance) else None,
    ),
    _usage("cpu_usage_ratio", "cpu_percent", "CPU use"),
    _usage("memory_usage_ratio", "memory_percent", "Memory use"),
    _usage("gpu_usage_ratio", "gpu_percent", "GPU use"),
    _usage("gpu_memory_usage_ratio", "gpu_memory_percent", "GPU memory use"),
    _usage("tpu_usage_ratio", "tpu_percent", "TPU duty cycle"),
    _usage("node_power_watts", "power_watts", "Power drawn by a node's accelerators"),
    _usage("node_receive_bytes_per_second", "network_receive_bytes_per_second", "Traffic into a node"),
    _usage("node_transmit_bytes_per_second", "network_send_bytes_per_second", "Traffic out of a node"),
    _usage("node_gpu_receive_bytes_per_second", "gpu_network_receive_bytes_per_second", "GPU traffic in"),
    _usage("node_gpu_transmit_bytes_per_second", "gpu_network_send_bytes_per_second", "GPU traffic out"),
)


def exposition(*, sources: Sequence[Row], clusters: Sequence[Row]) -> Iterator[bytes]:
    """Yields each metric family of the sources and clusters in Prometheus' text format.

    The text is formatted here, because the client library sorts and escapes an object's labels again for each
    of its series, which is slow.
    """
    source_rows, cluster_rows = (
        [(row, pairs := _label_pairs(row.labels), ",".join(pairs)) for row in rows]
        for rows in (sources, clusters)
    )
    # A stale cluster reports no counts: on a graph, an old count would pass for a current one.
    fresh = [each for each in cluster_rows if not each[0].stale]
    for kind, gauges, rows in (
        ("source", _SOURCE_GAUGES, source_rows),
        ("cluster", _CLUSTER_GAUGES, cluster_rows),
        ("cluster", _FRESH_CLUSTER_GAUGES, fresh),
    ):
        for gauge in gauges:
            if isinstance(gauge, Gauge):
                samples = [(joined, gauge.value(row)) for row, _, joined in rows]
            else:
                samples = [
                    (",".join(sorted(pairs + _label_pairs(labels))), 1)
                    for row, pairs, _ in rows
                    for labels in gauge.labels(row)
                ]
            yield _family(f"{kind}_{gauge.name}", gauge.help, samples)
    bad = _bad_nodes([row for row, _, _ in fresh])
    yield family("node_bad", "1 for each remote node that is Unhealthy or Suspect.", bad)


def family(name: str, help: str, samples: Samples) -> bytes:
    """One metric family in Prometheus' text format. A sample whose value is None is left out."""
    return _family(name, help, ((",".join(_label_pairs(labels)), value) for labels, value in samples))


_format_number: Callable[[float], str] = lru_cache(maxsize=1024)(floatToGoString)


def _label_pairs(labels: Labels) -> list[str]:
    return [f'{name}="{_escape(value)}"' for name, value in sorted(labels.items())]


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _family(name: str, help: str, samples: Iterable[tuple[str, float | None]]) -> bytes:
    name = f"{PREFIX}_{name}"
    lines = [
        f"{name}{{{labels}}} {_format_number(value)}\n"
        for labels, value in samples
        if value is not None  # What cannot be seen has no series. It is never zero.
    ]
    type_ = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {name} {help}\n# TYPE {name} {type_}\n{''.join(lines)}".encode()


def _bad_nodes(clusters: Sequence[Row]) -> Samples:
    """One series for each Unhealthy or Suspect node.

    If several objects mirror its cluster and disagree, the worse health wins, and then a known block.
    """
    reports = [(row, node) for row in clusters for node in row.summary.bad_nodes]
    reports.sort(key=lambda each: (each[1].health == Health.UNHEALTHY, each[1].block, each[1].subblock))
    series = {}
    for row, node in reports:
        identity = {name: row.labels[name] for name in REMOTE_LABELS if name in row.labels}
        identity["node_name"] = node.name
        facts = {"health": node.health, "pool": node.pool, "block": node.block, "subblock": node.subblock}
        series[*identity.values()] = identity | facts
    return [(labels, 1) for labels in series.values()]
