"""The few values of a stored status that are needed often, as by metrics, so as not to unpack it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from sys import intern
from typing import NamedTuple

from trainingclusters.api.cluster import Claim, ClusterStatus
from trainingclusters.api.conditions import CommonStatus
from trainingclusters.model.base import Model, earliest
from trainingclusters.model.facts import Detail, Health, Placement, State, missing_nodes
from trainingclusters.model.faults import Reason
from trainingclusters.model.identity import Identity, identify

Amounts = Mapping[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class BadNode:
    name: str
    health: str
    pool: str
    block: str
    subblock: str


class RemoteRef(NamedTuple):
    name: str
    uid: str | None
    fingerprint: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class StatusSummary:
    ready: str = "Unknown"
    reason: str = ""
    synced: bool = False
    last_sync: datetime | None = None
    valid_until: datetime | None = None
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    unavailable: tuple[tuple[str, str], ...] = ()
    provider: str = ""
    project: str = ""
    endpoint: str | None = None
    remote: RemoteRef | None = None
    state: str | None = None
    nodes: Amounts = field(default_factory=dict)
    missing_nodes: int | None = None
    accelerators: Amounts = field(default_factory=dict)
    usage: Amounts = field(default_factory=dict)
    bad_nodes: tuple[BadNode, ...] = ()
    has_recent_failures: bool = False
    maintenance_nodes: int | None = None
    next_maintenance: datetime | None = None
    claims: tuple[Claim, ...] = ()

    def has_expired(self, now: datetime) -> bool:
        return self.valid_until is not None and self.valid_until <= now

    def identity(self, location: str, cluster_id: str) -> Identity:
        """Of the cluster that this is the status of, given the rest from the object's spec."""
        return identify(
            provider=self.provider,
            project=self.project,
            endpoint=self.endpoint,
            location=location,
            cluster_id=cluster_id,
            remote=self.remote,
        )


EMPTY_SUMMARY = StatusSummary()


def summarize(status: Model) -> StatusSummary:
    if not isinstance(status, CommonStatus) or not (ready := status.condition("Ready")):
        return EMPTY_SUMMARY
    synced = status.condition("Synced")
    common = StatusSummary(
        ready=ready.status,
        reason=intern(ready.reason),
        synced=synced is not None and synced.status == "True",
        last_sync=status.last_sync_time,
        valid_until=status.valid_until,
        unavailable=tuple({each.detail: each.reason for each in status.unavailable}.items()),
    )
    if not isinstance(status, ClusterStatus):
        return common
    windows = status.maintenance
    starts = [each.window_start for each in windows or ()]
    return replace(
        common,
        first_seen=status.first_seen_time,
        last_seen=_last_seen(status),
        provider=intern(status.provider or ""),
        project=intern(status.project or ""),
        endpoint=status.endpoint,
        remote=RemoteRef(remote.name, remote.uid, remote.fingerprint) if (remote := status.remote) else None,
        state=intern(str(status.state)),
        nodes=_amounts(status.node_counts),
        missing_nodes=_missing(status),
        accelerators=_amounts(status.accelerator_counts),
        usage=_usage(status),
        bad_nodes=tuple(
            BadNode(
                name=node.name,
                health=node.health,
                pool=node.pool or "",
                block=(place := node.topology or Placement()).block or "",
                subblock=place.subblock or "",
            )
            for node in status.nodes_status or ()
            if node.health in (Health.UNHEALTHY, Health.SUSPECT)
        ),
        has_recent_failures=any(node.recent_failures for node in status.nodes_status or ()),
        maintenance_nodes=None if windows is None else sum(window.nodes for window in windows),
        # Unknown if any window lacks a time, because that one may be the first.
        next_maintenance=None if None in starts else earliest(*starts),
        claims=status.claims or (),
    )


def _last_seen(status: ClusterStatus) -> datetime | None:
    if status.state == State.NOT_FOUND:
        return status.last_seen_time
    return status.last_sync_time if status.remote else None


def _missing(status: ClusterStatus) -> int | None:
    seen = status.node_counts is not None and status.node_counts.total is not None
    return sum(missing_nodes(status.pools).values()) if seen else None


def _usage(status: ClusterStatus) -> Amounts:
    """Nothing while Usage cannot be read: the status keeps old figures, which a graph would show as new."""
    faults = {each.detail for each in status.unavailable if each.reason != Reason.NOT_OFFERED}
    return {} if Detail.USAGE in faults else _amounts(status.usage)


def _amounts(model: Model | None) -> Amounts:
    return {name: value for name, value in vars(model).items() if isinstance(value, int)} if model else {}
