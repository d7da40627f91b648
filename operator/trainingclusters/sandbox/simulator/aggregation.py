"""Cloud Monitoring's aggregation: a sample each minute is aligned into periods, and reduced across series."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.sandbox.simulator.filters import parse_time
from trainingclusters.sandbox.simulator.metrics import Metric
from trainingclusters.sandbox.simulator.wire import Call, Json, timestamp

RETENTION = timedelta(weeks=6)
# Samples this recent are exactly the scripted values. It must exceed the operator's window for current usage.
STEADY_MINUTES = 20
# Only the aligners and reducers that the operator asks for are simulated.
ALIGNERS = {
    "GAUGE": {"NONE", "MEAN", "NEXT_OLDER"},
    "DELTA": {"NONE", "MEAN", "RATE"},
    "CUMULATIVE": {"RATE"},
}
REDUCERS = {"NONE", "MEAN", "MAX", "SUM"}


class RawSeries(NamedTuple):
    """One time series before aggregation. `value` and `idle` are as in `metrics.Sample`."""

    value: float
    idle: float
    ended_minutes_ago: float = 0
    began_minutes_ago: float = math.inf


@dataclass(frozen=True)
class _Period:
    interval: Json
    oldest_age: int  # of its samples, in minutes before the end of the window
    idle_fraction: float  # aligned over its samples


class Aggregation:
    def __init__(self, call: Call, metric: Metric) -> None:
        self._aligner = call.param("aggregation.perSeriesAligner").removeprefix("ALIGN_") or "NONE"
        self.reducer = call.param("aggregation.crossSeriesReducer").removeprefix("REDUCE_") or "NONE"
        if self._aligner not in ALIGNERS[metric.kind]:
            raise ValueError(
                f"The aligner {self._aligner} cannot be applied to metrics with kind {metric.kind}, "
                "or is not simulated."
            )
        if self.reducer not in REDUCERS:
            raise ValueError(f"The reducer {self.reducer} is not simulated.")
        if self.reducer != "NONE" and self._aligner == "NONE":
            raise ValueError("A reducer needs a per-series aligner.")
        self.kind = "GAUGE" if self._aligner == "RATE" else metric.kind
        averaged = self._aligner in ("MEAN", "RATE") or self.reducer == "MEAN"
        self.value_type = "DOUBLE" if averaged else metric.value_type
        self.end = end = parse_time(call.param("interval.endTime"))
        start = parse_time(call.param("interval.startTime") or call.param("interval.endTime"))
        if start > end:
            raise ValueError("The start time must not be after the end time.")
        span = min(end - start, RETENTION)
        if self._aligner == "NONE":
            step, newest = 60, end.replace(second=0, microsecond=0)
        else:
            step, newest = _seconds(call.param("aggregation.alignmentPeriod")), end
        count = math.ceil((span - (end - newest)).total_seconds() / step)
        self.periods = [self._period(newest, index, step) for index in range(count)]

    def points(self, group: Counter[RawSeries]) -> list[Json]:
        """Reduce a group of series, newest point first. Equal series are counted, not repeated."""
        points = []
        for period in self.periods:
            alive = [
                (s, n)
                for s, n in group.items()
                if s.ended_minutes_ago <= period.oldest_age < s.began_minutes_ago
            ]
            if alive:
                value = self._reduce([(self._align(series, period), n) for series, n in alive])
                whole = self.value_type == "INT64"
                typed = {"int64Value": str(round(value))} if whole else {"doubleValue": float(value)}
                points.append({"interval": period.interval, "value": typed})
        return points

    def _period(self, newest: datetime, index: int, step: int) -> _Period:
        end = newest - timedelta(seconds=index * step)
        start = end - timedelta(seconds=step) if self.kind == "DELTA" else end
        ages = range(index * step // 60, (index + 1) * step // 60)
        # Without an averaging aligner, the newest sample stands for the period.
        sampled = ages if self._aligner in ("MEAN", "RATE") else ages[:1]
        interval = {"startTime": timestamp(start), "endTime": timestamp(end)}
        return _Period(interval, ages[-1], sum(map(_idle_fraction, sampled)) / len(sampled))

    def _align(self, series: RawSeries, period: _Period) -> float:
        value = series.value + (series.idle - series.value) * period.idle_fraction
        return value / 60 if self._aligner == "RATE" else value

    def _reduce(self, values: list[tuple[float, int]]) -> float:
        if self.reducer == "MAX":
            return max(values)[0]
        total = sum(value * n for value, n in values)
        return total if self.reducer == "SUM" else total / sum(n for _, n in values)


def _idle_fraction(age: int) -> float:
    """How idle a node was, from 0 to 1, `age` minutes before the window's end. It gives charts a shape."""
    past = max(0, age - STEADY_MINUTES)
    return sum(0.2 * math.sin(past / minutes) ** 2 for minutes in (7, 170, 2300))


def _seconds(duration: str) -> int:
    found = re.fullmatch(r"(\d+)(\.0+)?s", duration)
    if not found or not 60 <= int(found[1]) <= RETENTION.total_seconds():
        raise ValueError(f"The alignment period must be between 60s and six weeks, not {duration!r}.")
    return int(found[1])
