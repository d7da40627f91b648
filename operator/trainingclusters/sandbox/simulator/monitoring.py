"""Cloud Monitoring's `timeSeries.list`."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from trainingclusters.sandbox.simulator import errors
from trainingclusters.sandbox.simulator.aggregation import Aggregation, RawSeries
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.filters import Filter
from trainingclusters.sandbox.simulator.metrics import METRICS, Metric
from trainingclusters.sandbox.simulator.model import Node
from trainingclusters.sandbox.simulator.wire import (
    ApiError,
    Backend,
    Call,
    Json,
    Route,
    encode,
    listing,
    sparse,
)

MAX_POINTS = 100_000
LINGERING_MINUTES = 5
INSTANCE_ID = "resource.labels.instance_id"
ALWAYS_KEPT = ("metric.type", "resource.type", "resource.labels.project_id")
KNOWN_FIELDS = (*ALWAYS_KEPT, INSTANCE_ID, "resource.labels.zone", "metric.labels.")

Key = tuple[tuple[str, str], ...]


def _time_series(backend: Backend, call: Call) -> bytes:
    selector = Filter(call.param("filter"))
    group_by = call.query.get("aggregation.groupByFields", [])
    for field in (*selector.values, *group_by):
        if not field.startswith(KNOWN_FIELDS):
            raise ValueError(f"The field {field!r} is not valid for gce_instance.")
    types = selector.values.get("metric.type", [])
    if len(types) != 1:
        raise ValueError("The filter must name exactly one metric type.")
    if types[0] not in METRICS:
        raise ApiError(errors.error(call, 404, f'Cannot find metric(s) that match type = "{types[0]}".'))
    metric = METRICS[types[0]]
    aggregation = Aggregation(call, metric)
    kept = {*ALWAYS_KEPT, *group_by}

    def groups() -> list[tuple[Key, Counter[RawSeries]]]:
        found: dict[Key, Counter[RawSeries]] = {}
        for fields, raw in _matching_series(backend, call.project, types[0], selector, aggregation.end):
            key = tuple(item for item in fields.items() if aggregation.reducer == "NONE" or item[0] in kept)
            found.setdefault(key, Counter())[raw] += 1
        return backend.ordered(found.items())

    @functools.cache
    def points(members: frozenset[tuple[RawSeries, int]]) -> list[Json]:
        return aggregation.points(Counter(dict(members)))

    # The page size counts points. A series is never split between pages here.
    size = backend.page_size(call, default=MAX_POINTS, limit=MAX_POINTS)
    size = max(1, size // max(1, len(aggregation.periods)))
    page, token = backend.page(call, size, groups, lambda group: group[0])
    series = [
        encode(_header(dict(key), aggregation) | {"points": found})
        for key, members in page
        if (found := points(frozenset(members.items())))
    ]
    return listing("timeSeries", series, token, unit=metric.unit)


def _matching_series(
    backend: Backend, project: str, name: str, selector: Filter, end: datetime
) -> Iterator[tuple[dict[str, str], RawSeries]]:
    # Select by instance ID first, or each request for 100 nodes would build the whole fleet's series.
    wanted = selector.allowed.get(INSTANCE_ID)
    for cluster in backend.world.clusters(project):
        running = _running_vms(cluster)
        for node in (
            running.values() if wanted is None else [running[i] for i in sorted(running.keys() & wanted)]
        ):
            resource = {
                "metric.type": name,
                "resource.type": "gce_instance",
                "resource.labels.project_id": project,
                "resource.labels.zone": node.pool.zone,
                INSTANCE_ID: node.instance_id,
            }
            for labels, raw in _node_series(
                METRICS[name], cluster, node, backend.world.options.lingering_series
            ):
                fields = resource | {f"metric.labels.{key}": value for key, value in labels.items()}
                if selector.matches(fields):
                    yield fields, _limit_to_lifetime(raw, cluster, node, end)


def _limit_to_lifetime(raw: RawSeries, cluster: Cluster, node: Node, end: datetime) -> RawSeries:
    """For a node that was replaced, end the old VM's series and begin the new VM's at that time."""
    if node.name not in cluster.former_vms:
        return raw
    former, replaced = cluster.former_vms[node.name]
    minutes = (end - replaced).total_seconds() / 60
    return (
        raw._replace(ended_minutes_ago=minutes) if node is former else raw._replace(began_minutes_ago=minutes)
    )


def _running_vms(cluster: Cluster) -> dict[str, Node]:
    def build() -> dict[str, Node]:
        nodes = [*cluster.nodes, *(node for node, _ in cluster.former_vms.values())]
        return {node.instance_id: node for node in nodes if node.state not in ("off", "preparing")}

    return cluster.cached("running", build)


def _node_series(
    metric: Metric, cluster: Cluster, node: Node, linger: bool
) -> Iterator[tuple[dict[str, str], RawSeries]]:
    current = list(metric.samples(cluster, node))
    if linger and metric.state:
        healthy = replace(node, state="running", signal=None, slurm=None, drain_reason="", detail="")
        for sample in metric.samples(cluster, healthy):
            if sample not in current:
                yield sample.labels, RawSeries(sample.value, sample.idle, LINGERING_MINUTES)
    for sample in current:
        yield sample.labels, RawSeries(sample.value, sample.idle)


def _header(fields: dict[str, str], aggregation: Aggregation) -> Json:
    def part(name: str) -> Json:
        prefix = f"{name}.labels."
        labels = {key.removeprefix(prefix): value for key, value in fields.items() if key.startswith(prefix)}
        return sparse(type=fields[f"{name}.type"], labels=labels)

    return {
        "metric": part("metric"),
        "resource": part("resource"),
        "metricKind": aggregation.kind,
        "valueType": aggregation.value_type,
    }


ROUTES = [
    Route(
        "monitoring",
        "timeSeries",
        "/v3/projects/{project}/timeSeries",
        _time_series,
        "monitoring.timeSeries.list",
    )
]
