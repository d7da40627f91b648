"""`/metrics`: the operator's own counters, and the rows from which `series` describes the objects."""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import datetime
from importlib.metadata import version
from itertools import chain

import prometheus_client as prometheus

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.kinds import KINDS
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.manager import Manager
from trainingclusters.controllers.telemetry import held, incidents
from trainingclusters.controllers.telemetry.series import PREFIX, Row, exposition, remote_labels
from trainingclusters.kube.cache import Cache, ClusterKey, Record
from trainingclusters.model.identity import Aliases, Identity
from trainingclusters.providers.http import Reply, Request


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        prometheus.Info(f"{PREFIX}_build", "The release.", registry=registry).info(
            {"version": version(PREFIX)}
        )
        self._leader = prometheus.Gauge(
            f"{PREFIX}_leader",
            "1 on the replica that polls and writes. Only it reports sources and clusters.",
            registry=registry,
        )
        self._refused = prometheus.Gauge(
            f"{PREFIX}_namespace_refused",
            "1 for each namespace that is to be served, and whose objects the operator may not list.",
            ["resource_namespace"],
            registry=registry,
        )
        self._tasks = prometheus.Gauge(f"{PREFIX}_tasks", "Tasks in the event loop.", registry=registry)
        self._requests = prometheus.Counter(
            f"{PREFIX}_provider_requests_total",
            "Requests to providers, by HTTP status, or `none` where no whole reply came.",
            ["api", "operation", "code"],
            registry=registry,
        )
        self._latency = prometheus.Histogram(
            f"{PREFIX}_provider_request_duration_seconds",
            "The time that a request to a provider took, without the wait for the budget.",
            ["api"],
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
            registry=registry,
        )
        self._writes = prometheus.Counter(
            f"{PREFIX}_kubernetes_writes_total",
            "Writes to the API server, apart from the Lease.",
            ["kind", "verb", "result"],
            registry=registry,
        )
        self._errors = prometheus.Counter(
            f"{PREFIX}_reconcile_errors_total",
            "Attempts to bring an object up to date that failed, in the operator or at the API server.",
            ["kind"],
            registry=registry,
        )
        self.dropped_events = prometheus.Counter(
            f"{PREFIX}_events_dropped_total",
            "Events that were over a limit, or that the API server did not take.",
            registry=registry,
        )
        for kind in KINDS:
            self._errors.labels(kind.name)

    def on_error(self, kind: str) -> None:
        self._errors.labels(kind).inc()

    def on_request(self, request: Request, reply: Reply | None, seconds: float) -> None:
        self._requests.labels(request.service, request.operation, reply.status if reply else "none").inc()
        self._latency.labels(request.service).observe(seconds)

    def on_write(self, kind: str, verb: str, result: str) -> None:
        self._writes.labels(kind, verb, result).inc()

    def render(self, cache: Cache, manager: Manager | None) -> Iterable[bytes]:
        """The text of one scrape, in chunks. `manager` is None on a replica that is not the leader."""
        self._leader.set(manager is not None)
        self._tasks.set(len(asyncio.all_tasks()))
        self._refused.clear()
        for namespace in cache.refused_namespaces:
            self._refused.labels(namespace).set(1)
        own = prometheus.generate_latest(self._registry)
        if manager is None:
            return [own]
        now, aliases = clock.now(), Aliases()
        mirrors = [
            (record, cluster, record.summary.identity(cluster.location, cluster.cluster_id))
            for record in cache.clusters.records.values()
            if (cluster := record.cluster)
        ]
        for record, _, identity in mirrors:
            aliases.learn_from_read(identity, record.summary.remote)
        sources = list(_sources(cache, manager, now))
        clusters = [
            _cluster(record, cluster, aliases.resolve(identity), cache, manager, now)
            for record, cluster, identity in mirrors
        ]
        return chain(
            [own],
            exposition(sources=sources, clusters=clusters),
            incidents.exposition(manager.incidents, aliases),
            held.exposition(list(cache.pods.records.values()), now),
        )


# An unchanged read is not written, so the time of the last one comes from the pollers where they know it.


def _sources(cache: Cache, manager: Manager, now: datetime) -> Iterator[Row]:
    for key, record in cache.sources.records.items():
        spec, stored = record.spec, record.summary.last_sync
        pollers = manager.pollers.of_source(key).values()
        reads = [poller.list_state.observation.time or stored for poller in pollers] or [stored]
        yield Row(
            labels={
                "resource_namespace": key[0],
                "source": key[1],
                "provider": spec.provider if spec else "",
                "project": (spec and spec.project) or "",
            },
            summary=record.summary,
            # A source is as old as its oldest location, and has no age until each has been read.
            age=None if None in reads else now - min(filter(None, reads)),
            stale_after=spec.effective_stale_after if spec else DEFAULT_STALE_AFTER,
            suspended=spec is not None and spec.suspend,
            expired=record.summary.has_expired(now),
            failing_objects=len(manager.failures.of(key)),
        )


def _cluster(
    record: Record[ClusterSpec, ClusterStatus],
    cluster: ClusterKey,
    identity: Identity,
    cache: Cache,
    manager: Manager,
    now: datetime,
) -> Row:
    source, poller = cache.source(cluster.source), manager.pollers.of_cluster(cluster)
    state = poller.states.get(cluster.cluster_id) if poller else None
    read = (state.observation.time if state else None) or record.summary.last_sync
    own = {"resource_namespace": record.meta.namespace, "name": record.meta.name, "source": cluster.source[1]}
    return Row(
        labels=own | remote_labels(identity),
        summary=record.summary,
        age=now - read if read else None,
        stale_after=source.spec.effective_stale_after if source else DEFAULT_STALE_AFTER,
        expired=record.summary.has_expired(now),
        declared=record.meta.externally_managed or record.meta.owner_uid is None,
    )
