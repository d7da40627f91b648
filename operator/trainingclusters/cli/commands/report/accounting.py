"""Measures downtime and unobserved time, by arithmetic on intervals."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from trainingclusters.api.incident import IncidentSpec, IncidentType
from trainingclusters.cli.loading.records import IncidentRecord, Outage
from trainingclusters.model.identity import Identity

Interval = tuple[datetime, datetime]


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Merges intervals into a sorted list in which none is empty or touches another."""
    merged: list[Interval] = []
    for start, end in sorted(each for each in intervals if each[0] < each[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def subtract(interval: Interval, gaps: Sequence[Interval]) -> Iterator[Interval]:
    """Yields the parts of an interval outside `gaps`, which must be a result of `union`."""
    start, end = interval
    for at in range(bisect_right(gaps, start, key=lambda gap: gap[1]), len(gaps)):
        if gaps[at][0] >= end:
            break
        if start < gaps[at][0]:
            yield start, gaps[at][0]
        start = gaps[at][1]
    if start < end:
        yield start, end


def total_seconds(intervals: Iterable[Interval]) -> int:
    return round(sum((end - start).total_seconds() for start, end in intervals))


class TimeAccount:
    """Measures time within a window. A namespace's gaps are subtracted only from its own records."""

    def __init__(self, records: Iterable[IncidentRecord], window: Interval, now: datetime) -> None:
        self._window, self._now = window, now
        self._gaps: dict[tuple[str, Identity], list[Interval]] = defaultdict(list)
        self._merged: dict[tuple[str, Identity], list[Interval]] = {}
        for namespace, _, spec in records:
            if spec.type == IncidentType.UNOBSERVED:
                self._gaps[namespace, spec.identity.whole_cluster].append(self.clip(spec))

    def clip(self, spec: IncidentSpec) -> Interval:
        """Returns the part of a record's time that is inside the window."""
        since, until = self._window
        return max(spec.start_time, since), min(spec.end or until, until)

    def touches(self, spec: IncidentSpec) -> bool:
        start, end = self.clip(spec)
        since, until = self._window
        # A record that starts at the window's very end belongs to the next window, unless that end is now.
        return start < end or since <= spec.start_time < until or (spec.start_time == until == self._now)

    def downtime(self, outage: Outage) -> tuple[int, int]:
        """Returns the unplanned and the planned seconds. Where namespaces disagree, the time is unplanned."""
        if len(outage.records) == 1:  # A fast path for nearly all of what may be ten thousand outages.
            namespace, _, spec = outage.records[0]
            took = total_seconds(subtract(self.clip(spec), self._gaps_of(namespace, outage.cluster)))
            return (0, took) if outage.planned else (took, 0)
        parts: Mapping[bool, list[Interval]] = {False: [], True: []}
        for namespace, _, spec in outage.records:
            gaps = self._gaps_of(namespace, outage.cluster)
            parts[spec.type == IncidentType.MAINTENANCE].extend(subtract(self.clip(spec), gaps))
        unplanned = union(parts[False])
        planned = (part for each in union(parts[True]) for part in subtract(each, unplanned))
        return total_seconds(unplanned), total_seconds(planned)

    def unobserved(self, cluster: Identity, namespaces: Iterable[str]) -> int:
        """Returns the seconds in which none of these namespaces observed the cluster."""
        seen = union(
            part for each in namespaces for part in subtract(self._window, self._gaps_of(each, cluster))
        )
        return total_seconds(subtract(self._window, seen))

    def _gaps_of(self, namespace: str, cluster: Identity) -> list[Interval]:
        if (key := (namespace, cluster)) not in self._merged:
            self._merged[key] = union([*self._gaps[key], *self._gaps[namespace, cluster.whole_location]])
        return self._merged[key]
