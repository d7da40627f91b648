"""Renews `lastSyncTime` and `validUntil` in a cluster's status, without computing the rest again.

Most heartbeats change nothing else, so this saves most of an idle operator's work. It is sound only for a
status that `decide_cluster` has found `settled`, and only while `fingerprint_inputs` stays the same.
"""

from collections.abc import Hashable
from datetime import datetime
from typing import NamedTuple

from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.common.freshness import next_heartbeat
from trainingclusters.kube.summary import StatusSummary
from trainingclusters.model.base import to_second
from trainingclusters.model.observation import Observation

InputFingerprint = tuple[Hashable, ...]


def fingerprint_inputs(source: Source, observation: Observation) -> InputFingerprint:
    """A value that changes with the source, and with what the reads have found or a gap between them.

    A change to the object itself, or to its nodes' recent failures, clears `Record.settled_on` instead.
    """
    details = ((detail, each.data, each.fault) for detail, each in observation.details.items())
    reads = observation.result, observation.fault, observation.watched_since
    return source.meta.uid, source.meta.generation, *reads, *details


class Times(NamedTuple):
    last_sync: datetime
    valid_until: datetime


class HeartbeatPlan(NamedTuple):
    times: Times | None
    """The times to write, or None if the heartbeat is not due yet."""
    requeue_at: datetime


def plan_heartbeat(
    meta: Meta, stored: StatusSummary, observation: Observation, source: SourceSpec, now: datetime
) -> HeartbeatPlan | None:
    """The next heartbeat of a settled status, or None if `decide_cluster` has to run.

    It has to if the status, the read or a detail is too old, or if the times are out of order.
    """
    read, stale_after = observation.time, source.effective_stale_after
    last_sync, valid_until, lifetime = stored.last_sync, stored.valid_until, 2 * stale_after
    if not (read and last_sync and valid_until):
        return None
    if not last_sync <= read <= now < min(valid_until, last_sync + lifetime) or valid_until > now + lifetime:
        return None
    details_read = (each.time for each in observation.details.values() if each.time and not each.fault)
    stale_at = min([to_second(read) + lifetime, *(each + source.detail_lifetime for each in details_read)])
    if now >= stale_at:
        return None
    times = None
    if now >= next_heartbeat(meta, valid_until, stale_after):
        times = Times(to_second(read), valid_until := to_second(now + lifetime))
    return HeartbeatPlan(times, min(next_heartbeat(meta, valid_until, stale_after), stale_at))
