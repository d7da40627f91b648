"""Cloud Monitoring's time series, and the filters that select them."""

import json
import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json, Malformed

INSTANCE = "compute.googleapis.com/instance/"
AGENT = "agent.googleapis.com/"
INSTANCE_ID = "resource.labels.instance_id"
MAX_ONE_OF = 100


class Point(NamedTuple):
    time: datetime
    value: float


class TimeSeries(NamedTuple):
    vm_id: str
    labels: dict[str, str]
    points: list[Point]
    """The points, oldest first. There is at least one."""
    metric: str | None = None
    zone: str | None = None


def parse(page: Json, *, ends_only: bool = False) -> list[TimeSeries]:
    """Parses a page. Points are most of the work, so `ends_only` parses only each series' first and last."""
    found = []
    for series in fields.children(page, "timeSeries"):
        is_delta = series.get("metricKind") == "DELTA"
        given = fields.children(series, "points")
        given = [given[0], given[-1]] if ends_only and len(given) > 2 else given
        points = sorted(filter(None, (_point(each, is_delta) for each in given)))
        resource, metric = fields.child(series, "resource", "labels"), fields.child(series, "metric")
        if points:
            vm_id, labels = fields.vm_id(resource, "instance_id") or "", fields.mapping(metric, "labels", str)
            found.append(
                TimeSeries(vm_id, labels, points, fields.text(metric, "type"), fields.text(resource, "zone"))
            )
    return found


def _point(point: Json, is_delta: bool) -> Point | None:
    """Parses a point. With `is_delta`, a count over the point's interval becomes a rate per second."""
    interval, typed = fields.child(point, "interval"), fields.child(point, "value")
    time = fields.time(interval, "endTime")
    if time is None:
        raise Malformed("endTime")
    try:
        value = float(typed["doubleValue"] if "doubleValue" in typed else typed["int64Value"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise Malformed("value") from None
    if is_delta and "int64Value" in typed and (start := fields.time(interval, "startTime")) and start < time:
        value /= (time - start).total_seconds()
    return Point(time, value) if math.isfinite(value) else None


def equals(field: str, value: str) -> str:
    return f"{field} = {json.dumps(value)}"


def one_of(field: str, values: Iterable[str]) -> list[str]:
    """Filter clauses of at most `MAX_ONE_OF` values. Each takes a call of its own."""
    quoted = [json.dumps(value) for value in sorted(set(values))]
    return [
        f"{field} = one_of({','.join(quoted[start : start + MAX_ONE_OF])})"
        for start in range(0, len(quoted), MAX_ONE_OF)
    ]
