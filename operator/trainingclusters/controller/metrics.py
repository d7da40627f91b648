"""Prometheus metrics. An object's series are made at each scrape, so they go when it does."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric

from trainingclusters.api.facts import Figures
from trainingclusters.api.source import DEFAULT_PATIENCE
from trainingclusters.controller import clock
from trainingclusters.controller.digest import Digest
from trainingclusters.controller.fleet import Fleet, place_named
from trainingclusters.controller.registry import Registry
from trainingclusters.providers.http import Reply, Request

PREFIX = "trainingclusters"

_HELP = {
    "leader": "1 on the replica that polls and writes. Only it reports sources and clusters.",
    "source_ready": "1 when the source's Ready condition is True, with that condition's status and reason.",
    "source_synced": "1 when the source's last read succeeded.",
    "source_suspended": "1 when the source is suspended.",
    "source_data_age_seconds": "Time since every location of the source was last listed.",
    "source_stale_after_seconds": "The source's staleAfter.",
    "source_detail_unavailable": "1 for each detail that cannot be read, with the reason.",
    "cluster_state": "1, with the cluster's last known state.",
    "cluster_ready": "1 when the object's Ready condition is True, with that condition's status and reason.",
    "cluster_synced": "1 when the cluster's last read succeeded.",
    "cluster_suspended": "1 when the cluster's source is suspended.",
    "cluster_data_age_seconds": "Time since the cluster was last read.",
    "cluster_stale_after_seconds": "The staleAfter of the cluster's source.",
    "cluster_nodes": "Compute nodes: desired, max, total, ready, unhealthy and suspect.",
    "cluster_accelerators": "GPUs or TPU chips: total, ready, allocated and free.",
    "cluster_maintenance_nodes": "Nodes with maintenance ahead or under way.",
    "cluster_next_maintenance_timestamp_seconds": "When the first maintenance window opens.",
    "node_bad": "1 for each remote node that is Unhealthy or Suspect, however many objects mirror it.",
} | {
    f"cluster_usage_{name}": f"{field.description} Averaged over the compute nodes."
    for name, field in Figures.model_fields.items()
}

Labels = Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Row:
    labels: Labels
    digest: Digest
    last_read: datetime | None
    stale_after: float
    suspended: bool


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        prometheus.Info(f"{PREFIX}_build", "The release.", registry=registry).info(
            {"version": version(PREFIX)}
        )
        self._tasks = prometheus.Gauge(f"{PREFIX}_tasks", "Tasks in the event loop.", registry=registry)
        self._requests = prometheus.Counter(
            f"{PREFIX}_provider_requests_total",
            "Requests to providers, by HTTP status, or `none` where no whole reply came.",
            ["service", "operation", "code"],
            registry=registry,
        )
        self._latency = prometheus.Histogram(
            f"{PREFIX}_provider_request_duration_seconds",
            "The time that a request to a provider took, without the wait for the budget.",
            ["service"],
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
            registry=registry,
        )
        self._writes = prometheus.Counter(
            f"{PREFIX}_kubernetes_writes_total",
            "Writes to the API server, apart from the Lease.",
            ["kind", "verb", "result"],
            registry=registry,
        )

    def on_request(self, request: Request, reply: Reply | None, seconds: float) -> None:
        self._requests.labels(request.service, request.operation, reply.status if reply else "none").inc()
        self._latency.labels(request.service).observe(seconds)

    def on_write(self, kind: str, verb: str, result: str) -> None:
        self._writes.labels(kind, verb, result).inc()

    async def render(self, registry: Registry, fleet: Fleet | None) -> bytes:
        """`fleet` is None on a replica that stands by."""
        self._tasks.set(len(asyncio.all_tasks()))
        sources, clusters = _rows(registry, fleet) if fleet else ([], [])
        objects = _Objects(leader=fleet is not None, sources=sources, clusters=clusters, now=clock.now())
        # A large fleet takes most of a second to format, and polls should not wait for that.
        return await asyncio.to_thread(
            lambda: prometheus.generate_latest(self._registry) + prometheus.generate_latest(objects)
        )


def _rows(registry: Registry, fleet: Fleet) -> tuple[list[_Row], list[_Row]]:
    """An unchanged read is not written, so the time of the last one comes from the pollers."""
    sources, clusters = [], []
    for key, record in registry.sources.records.items():
        if spec := record.spec:
            reads = [
                poller.last_read(None) or record.digest.last_sync for poller in fleet.pollers(key).values()
            ]
            labels = {
                "namespace": key[0],
                "name": key[1],
                "provider": spec.provider,
                "project": spec.project or "",
            }
            sources.append(
                _Row(
                    labels=labels,
                    digest=record.digest,
                    last_read=min(filter(None, reads), default=record.digest.last_sync),
                    stale_after=spec.patience.total_seconds(),
                    suspended=spec.suspend,
                )
            )
    for (namespace, name), each in registry.clusters.records.items():
        if each.spec and each.digest.state:
            place = place_named(each.meta, each.spec)
            source, poller = registry.source(place.source), fleet.poller(place.source, place.location)
            labels = {
                "namespace": namespace,
                "name": name,
                "source": place.source[1],
                "provider": each.digest.provider,
                "project": each.digest.project,
                "location": place.location,
                "cluster_id": place.cluster_id,
            }
            clusters.append(
                _Row(
                    labels=labels,
                    digest=each.digest,
                    last_read=(poller.last_read(place.cluster_id) if poller else None)
                    or each.digest.last_sync,
                    stale_after=(source.spec.patience if source else DEFAULT_PATIENCE).total_seconds(),
                    suspended=source is not None and source.spec.suspend,
                )
            )
    return sources, clusters


@dataclass(frozen=True, kw_only=True)
class _Objects:
    leader: bool
    sources: list[_Row]
    clusters: list[_Row]
    now: datetime

    def collect(self) -> Iterable[Metric]:
        # One family at a time, so that the samples of a large fleet are never all in memory.
        for name, text in _HELP.items():
            family = GaugeMetricFamily(f"{PREFIX}_{name}", text)
            for labels, value in self._samples(name):
                if value is not None:  # What cannot be seen has no series. It is never zero.
                    family.add_sample(family.name, labels, value)
            yield family

    def _samples(self, name: str) -> Iterator[tuple[dict[str, str], float | None]]:
        subject, _, what = name.partition("_")
        if subject == "leader":
            yield {}, self.leader
        elif subject == "node":
            yield from self._bad_nodes()
        else:
            for row in self.sources if subject == "source" else self.clusters:
                for labels, value in _values(row, what, self.now):
                    yield {**row.labels, **labels}, value

    def _bad_nodes(self) -> Iterable[tuple[dict[str, str], float]]:
        series = {}
        for row in self.clusters:
            remote = {name: row.labels[name] for name in ("provider", "project", "location", "cluster_id")}
            for node in row.digest.bad_nodes:
                place = {"pool": node.pool, "block": node.block, "subblock": node.subblock}
                series[*remote.values(), node.name] = (
                    {**remote, "node": node.name, "health": node.health, **place},
                    1.0,
                )
        return series.values()


def _values(row: _Row, what: str, now: datetime) -> Iterable[tuple[Labels, float | None]]:
    digest = row.digest
    match what:
        case "ready":
            return [({"status": digest.ready, "reason": digest.reason}, digest.ready == "True")]
        case "synced":
            return [({}, digest.synced)]
        case "suspended":
            return [({}, row.suspended)]
        case "data_age_seconds":
            return [({}, round((now - row.last_read).total_seconds(), 1) if row.last_read else None)]
        case "stale_after_seconds":
            return [({}, row.stale_after)]
        case "detail_unavailable":
            return [({"detail": detail, "reason": reason}, 1) for detail, reason in digest.unavailable]
        case "state":
            return [({"state": digest.state or ""}, 1)]
        case "nodes" | "accelerators":
            return [({"count": name}, value) for name, value in getattr(digest, what)]
        case "maintenance_nodes":
            return [({}, digest.maintenance_nodes)]
        case "next_maintenance_timestamp_seconds":
            return [({}, digest.next_maintenance.timestamp() if digest.next_maintenance else None)]
    return [({}, value) for name, value in digest.usage if what == f"usage_{name}"]
