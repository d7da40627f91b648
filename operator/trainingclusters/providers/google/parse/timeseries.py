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
MOST_ALTERNATIVES = 100


class Point(NamedTuple):
    time: datetime
    value: float


class Trace(NamedTuple):
    vm_id: str
    labels: dict[str, str]
    points: list[Point]
    """Oldest first, and never empty."""


def traces(page: Json) -> list[Trace]:
    found = []
    for series in fields.children(page, "timeSeries"):
        points = sorted(each for each in map(_point, fields.children(series, "points")) if each)
        vm_id = fields.vm_id(fields.child(series, "resource", "labels"), "instance_id") or ""
        if points:
            found.append(Trace(vm_id, fields.mapping(fields.child(series, "metric"), "labels", str), points))
    return found


def _point(point: Json) -> Point | None:
    time, typed = fields.time(fields.child(point, "interval"), "endTime"), fields.child(point, "value")
    if time is None:
        raise Malformed("endTime")
    try:
        value = float(typed["doubleValue"] if "doubleValue" in typed else typed["int64Value"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise Malformed("value") from None
    return Point(time, value) if math.isfinite(value) else None


def equals(field: str, value: str) -> str:
    return f"{field} = {json.dumps(value)}"


def one_of(field: str, values: Iterable[str]) -> list[str]:
    """As many clauses as it takes, each for a call of its own."""
    quoted = [json.dumps(value) for value in sorted(set(values))]
    return [
        f"{field} = one_of({','.join(quoted[start : start + MOST_ALTERNATIVES])})"
        for start in range(0, len(quoted), MOST_ALTERNATIVES)
    ]
