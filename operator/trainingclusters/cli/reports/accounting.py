"""Turns incident records into outages, and outages into lost time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from trainingclusters.api.incident import IncidentSpec, IncidentType, Outcome
from trainingclusters.model.identity import Identity

Interval = tuple[datetime, datetime]


class Record(NamedTuple):
    namespace: str
    name: str
    spec: IncidentSpec


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """In order, and with none that is empty or touches another. The functions below take such lists."""
    merged: list[Interval] = []
    for start, end in sorted(each for each in intervals if each[0] < each[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def without(interval: Interval, holes: Sequence[Interval]) -> Iterator[Interval]:
    start, end = interval
    for at in range(bisect_right(holes, start, key=lambda hole: hole[1]), len(holes)):
        if holes[at][0] >= end:
            break
        if start < holes[at][0]:
            yield start, holes[at][0]
        start = holes[at][1]
    if start < end:
        yield start, end


def seconds(intervals: Iterable[Interval]) -> int:
    return round(sum((end - start).total_seconds() for start, end in intervals))


@dataclass(frozen=True)
class Outage:
    """The records of one node that overlap, or continue one another, oldest first."""

    cluster: Identity
    records: Sequence[Record]

    @property
    def first(self) -> IncidentSpec:
        return self.records[0].spec

    @cached_property
    def last(self) -> IncidentSpec:
        """The one that ends it."""
        return max(
            (each.spec for each in self.records), key=lambda each: (each.is_open, each.end or each.start_time)
        )

    @cached_property
    def planned(self) -> bool:
        return all(each.spec.type == IncidentType.MAINTENANCE for each in self.records)

    @property
    def seconds_to_recover(self) -> float | None:
        end, back = self.last.end, self.last.outcome in (Outcome.RECOVERED, Outcome.REPLACED)
        return (end - self.first.start_time).total_seconds() if end and back else None

    def known(self, field: str) -> Any:
        return next(
            (value for each in self.records if (value := getattr(each.spec, field)) is not None), None
        )


def outages(records: Iterable[Record], now: datetime) -> Iterator[Outage]:
    by_node: dict[Identity, list[Record]] = defaultdict(list)
    for record in records:
        if record.spec.node_name:
            by_node[record.spec.identity].append(record)
    for node, of_node in by_node.items():
        of_node.sort(key=lambda each: (each.spec.start_time, each.spec.end or now))
        group: list[Record] = []
        end, untracked = now, False
        for record in of_node:
            spec = record.spec
            doubles = bool(group) and (spec.start_time < end or spec.start_time == group[0].spec.start_time)
            if group and not (doubles or (spec.continued and untracked)):
                yield Outage(node.whole_cluster, group)
                group = []
            end = max(end, spec.end or now) if group else spec.end or now
            untracked = (untracked and bool(group)) or spec.outcome == Outcome.UNTRACKED
            group.append(record)
        yield Outage(node.whole_cluster, group)


def without_doubles(records: Sequence[Record], now: datetime) -> Iterator[Record]:
    """Of the records that several namespaces, or spellings of a project, have of one outage, the best."""
    yield from (each for each in records if not each.spec.node_name)  # Each namespace has its own sight.
    for outage in outages(records, now):
        kept: list[Record] = []
        # An open one comes first, and then the longest.
        for record in sorted(
            outage.records, key=lambda each: (not each.spec.is_open, -_length(each, now), each[:2])
        ):
            if not any(_doubles(record, each, now) for each in kept):
                kept.append(record)
        yield from kept


def _doubles(one: Record, other: Record, now: datetime) -> bool:
    """Within a namespace, a record that starts as another ends carries that one on."""
    start, end = (
        max(one.spec.start_time, other.spec.start_time),
        min(one.spec.end or now, other.spec.end or now),
    )
    return start < end or (start == end and one.namespace != other.namespace)


def _length(record: Record, now: datetime) -> float:
    return ((record.spec.end or now) - record.spec.start_time).total_seconds()


class Account:
    """Measures time within a window. What a namespace could not see is taken out of its own records alone."""

    def __init__(self, records: Iterable[Record], window: Interval, now: datetime) -> None:
        self._window, self._now = window, now
        self._blind: dict[tuple[str, Identity], list[Interval]] = defaultdict(list)
        self._merged: dict[tuple[str, Identity], list[Interval]] = {}
        for namespace, _, spec in records:
            if spec.type == IncidentType.UNOBSERVED:
                self._blind[namespace, spec.identity.whole_cluster].append(self.inside(spec))

    def inside(self, spec: IncidentSpec) -> Interval:
        since, until = self._window
        return max(spec.start_time, since), min(spec.end or until, until)

    def touches(self, spec: IncidentSpec) -> bool:
        start, end = self.inside(spec)
        since, until = self._window
        # One that starts at the window's very end belongs to the next, unless that is now.
        return start < end or since <= spec.start_time < until or (spec.start_time == until == self._now)

    def down(self, outage: Outage) -> tuple[int, int]:
        """The unplanned and the planned seconds. Where two namespaces disagree, the time is unplanned."""
        if len(outage.records) == 1:  # As nearly all are, and a report may have ten thousand.
            namespace, _, spec = outage.records[0]
            took = seconds(without(self.inside(spec), self._holes(namespace, outage.cluster)))
            return (0, took) if outage.planned else (took, 0)
        parts: Mapping[bool, list[Interval]] = {False: [], True: []}
        for namespace, _, spec in outage.records:
            holes = self._holes(namespace, outage.cluster)
            parts[spec.type == IncidentType.MAINTENANCE].extend(without(self.inside(spec), holes))
        unplanned = union(parts[False])
        planned = (part for each in union(parts[True]) for part in without(each, unplanned))
        return seconds(unplanned), seconds(planned)

    def unobserved(self, cluster: Identity, namespaces: Iterable[str]) -> int:
        """The seconds in which none of these namespaces saw the cluster."""
        seen = union(
            part for each in namespaces for part in without(self._window, self._holes(each, cluster))
        )
        return seconds(without(self._window, seen))

    def _holes(self, namespace: str, cluster: Identity) -> list[Interval]:
        if (key := (namespace, cluster)) not in self._merged:
            self._merged[key] = union([*self._blind[key], *self._blind[namespace, cluster.whole_location]])
        return self._merged[key]
