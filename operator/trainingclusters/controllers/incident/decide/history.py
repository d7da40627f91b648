"""Counts the recent failures of each host and node, from all the incidents of a namespace."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from sys import intern
from typing import NamedTuple, Self

from trainingclusters.api.incident import DRAINED, IncidentSpec, IncidentType
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import RecentFailures

RECENT_WINDOW = timedelta(days=28)


class IncidentSummary(NamedTuple):
    """The few fields that the operator keeps in memory for every incident, however old."""

    identity: Identity
    start: datetime
    end: datetime | None
    host: str | None
    new_failure: bool
    """Whether it is a node's Failure, and neither a drain nor the continuation of an earlier incident."""

    @classmethod
    def of(cls, spec: IncidentSpec) -> Self:
        identity = Identity._make(each and intern(each) for each in spec.identity)
        failure = spec.type == IncidentType.FAILURE and spec.node_name is not None and not spec.continued
        return cls(identity, spec.start_time, spec.end, spec.host, failure and spec.cause != DRAINED)


@dataclass(frozen=True, slots=True)
class FailureCounts:
    """The failures in one namespace within `RECENT_WINDOW`."""

    by_host: Counter[str] = field(default_factory=Counter)
    by_node: dict[Identity, Counter[str]] = field(default_factory=dict)
    """The counts by cluster, and then by node name."""
    repeat_hosts: dict[str, list[datetime]] = field(default_factory=dict)
    """The failure times of each host that failed more than once. VMs that went down together count once."""

    def of(self, cluster: Identity | None) -> RecentFailures:
        return RecentFailures(self.by_host, self.by_node.get(cluster, {}) if cluster else {})


def count_failures(records: Iterable[IncidentSummary], now: datetime) -> FailureCounts:
    result, starts = FailureCounts(), defaultdict(list)
    recent = (each for each in records if each.new_failure and now - each.start <= RECENT_WINDOW)
    down_until: dict[Identity, datetime] = {}
    for each in sorted(recent, key=lambda each: each.start):
        until = down_until.get(each.identity, each.start)
        down_until[each.identity] = max(until, each.end or now)
        if each.start < until:
            continue  # The same outage, recorded under the project's ID and again under its number.
        if (cluster := each.identity.whole_cluster) not in result.by_node:
            result.by_node[cluster] = Counter()
        result.by_node[cluster][each.identity.node_name or ""] += 1
        if each.host:
            starts[each.host].append(each.start)
    for host, times in starts.items():
        result.by_host[host] = len(times)
        if len(distinct := set(times)) > 1:
            result.repeat_hosts[host] = sorted(distinct)
    return result
