"""Says when, within a window, the incidents show each node to have been down."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from trainingclusters.api.incident import IncidentSpec, IncidentType
from trainingclusters.cli.commands.report.intervals import Interval, subtract, total_seconds, union
from trainingclusters.cli.loading.records import IncidentRecord, Outage, StretchRecord
from trainingclusters.model.identity import Identity


class Downtime:
    """A namespace's gaps are subtracted only from its own records."""

    def __init__(
        self,
        records: Iterable[IncidentRecord],
        stretches: Iterable[StretchRecord],
        window: Interval,
        now: datetime,
    ) -> None:
        self._window, self._now = window, now
        self._gaps: dict[tuple[str, Identity], list[Interval]] = defaultdict(list)
        self._merged: dict[tuple[str, Identity], list[Interval]] = {}
        for namespace, _, spec in records:
            if spec.type == IncidentType.UNOBSERVED:
                self._gaps[namespace, spec.identity.whole_cluster].append(self.clip(spec))
        self._observed: dict[tuple[str, Identity], list[Interval]] = defaultdict(list)
        for namespace, _, stretch in stretches if self._gaps else ():
            self._observed[namespace, stretch.identity].append((stretch.start_time, stretch.observed_until))

    def clip(self, spec: IncidentSpec) -> Interval:
        """Returns the part of a record's time that is inside the window."""
        since, until = self._window
        return max(spec.start_time, since), min(spec.end or until, until)

    def touches(self, spec: IncidentSpec) -> bool:
        start, end = self.clip(spec)
        since, until = self._window
        # A record that starts at the window's very end belongs to the next window, unless that end is now.
        return start < end or since <= spec.start_time < until or (spec.start_time == until == self._now)

    def parts(self, outage: Outage) -> Iterator[tuple[Interval, IncidentSpec]]:
        """Yields each time in which the node was seen down once, with the record that explains it.

        Where namespaces disagree, the time is unplanned.
        """
        taken: list[Interval] = []
        for namespace, _, spec in sorted(outage.records, key=lambda each: each.spec.is_planned):
            seen = subtract(self.clip(spec), self.gaps_of(namespace, outage.cluster))
            new = [part for each in seen for part in subtract(each, taken)]
            yield from ((part, spec) for part in new)
            taken = union([*taken, *new]) if taken else new

    def unplanned_seconds(self, outage: Outage) -> int:
        return total_seconds(part for part, spec in self.parts(outage) if not spec.is_planned)

    def gaps_of(self, namespace: str, cluster: Identity) -> list[Interval]:
        """Returns the times that a namespace's `Unobserved` incidents cover for a cluster.

        A gap starts with the last good poll, but a reply to that poll may have taken a stretch further.
        """
        if (key := (namespace, cluster)) not in self._merged:
            gaps = union([*self._gaps[key], *self._gaps[namespace, cluster.whole_location]])
            observed = union(self._observed[key])
            self._merged[key] = [part for gap in gaps for part in subtract(gap, observed)]
        return self._merged[key]
