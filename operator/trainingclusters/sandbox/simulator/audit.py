"""Cloud Logging's `entries:list`, which holds the Admin Activity audit log."""

from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime, timedelta

from trainingclusters.sandbox.simulator import director, errors, vertex
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.filters import Filter
from trainingclusters.sandbox.simulator.model import SCRIPT, AuditRecord
from trainingclusters.sandbox.simulator.wire import (
    ApiError,
    Backend,
    Call,
    Json,
    Route,
    encode,
    listing,
    sparse,
    timestamp,
)

CALLS_PER_MINUTE = 60  # Google's quota for each project


class Logging:
    def __init__(self) -> None:
        self._recent: defaultdict[str, deque[datetime]] = defaultdict(deque)
        self.route = Route(
            "logging", "entries", "/v2/entries:list", self._list, "logging.logEntries.list", "POST"
        )

    def _list(self, backend: Backend, call: Call) -> bytes:
        if not call.project:
            raise ValueError("resourceNames must name a project.")
        self._check_quota(backend, call)
        world, selector = backend.world, Filter(call.param("filter"))
        size = backend.page_size(call, default=50)

        def all_items() -> list[Json]:
            entries = [
                entry
                for cluster in world.deleted_clusters(call.project) + world.clusters(call.project)
                for record in cluster.audit_records
                for entry in _entries(cluster, record)
                if selector.matches(dict(_flatten(entry)))
            ]
            entries.sort(
                key=lambda entry: entry["timestamp"], reverse=call.param("orderBy") == "timestamp desc"
            )
            # Logging may return empty pages while it searches. These placeholders are dropped after paging.
            return [{}] * (size * world.options.logging_empty_pages) + entries

        page, token = backend.page(call, size, all_items, lambda entry: entry.get("insertId"))
        return listing("entries", [encode(entry) for entry in page if entry], token)

    def _check_quota(self, backend: Backend, call: Call) -> None:
        now, recent = backend.world.clock(), self._recent[call.project]
        while recent and recent[0] <= now - timedelta(minutes=1):
            recent.popleft()
        if len(recent) >= CALLS_PER_MINUTE:
            raise ApiError(errors.throttled(call, "Quota exceeded for quota metric 'Read requests'."))
        recent.append(now)


def _entries(cluster: Cluster, record: AuditRecord) -> Iterator[Json]:
    """Render a change: one entry each for its start and its end, or only one if it failed at once."""
    verb = record.verb.capitalize()
    if cluster.provider == "Vertex":
        # Invented: Vertex's exact method names are undocumented.
        service, name = "aiplatform.googleapis.com", vertex.cluster_name(cluster)
        method = (
            f"google.cloud.aiplatform.v1beta1.ModelDevelopmentClusterService.{verb}ModelDevelopmentCluster"
        )
    else:
        service, name = "hypercomputecluster.googleapis.com", director.cluster_name(cluster)
        method = f"google.cloud.hypercomputecluster.v1.HypercomputeCluster.{verb}Cluster"
    for step, edge in enumerate([""] if record.error else ["first", "last"]):
        payload = sparse(
            serviceName=service,
            methodName=method,
            resourceName=name,
            authenticationInfo={"principalEmail": record.actor, "principalSubject": f"user:{record.actor}"},
            requestMetadata={"callerIp": "198.51.100.7"},
            request=edge != "last" and {"startupScript": SCRIPT},
            status=record.error and {"code": 8, "message": record.error},
        )
        labels = {"service": service, "method": method, "project_id": cluster.project}
        yield sparse(
            insertId=f"entry-{record.serial}-{step}",
            logName=f"projects/{cluster.project}/logs/cloudaudit.googleapis.com%2Factivity",
            timestamp=timestamp(record.time + timedelta(microseconds=step)),
            severity="ERROR" if record.error else "NOTICE",
            resource={"type": "audited_resource", "labels": labels},
            operation=edge and {"id": f"operation-{record.serial}", "producer": service, edge: True},
            protoPayload={"@type": "type.googleapis.com/google.cloud.audit.AuditLog", **payload},
        )


def _flatten(document: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, "true" if value is True else str(value)
