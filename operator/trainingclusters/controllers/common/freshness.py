"""How far a status can be trusted, and when it is written. Sources and clusters share these rules."""

import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from trainingclusters.api.conditions import CommonStatus, Event
from trainingclusters.api.meta import Meta
from trainingclusters.controllers.common.conditions import ConditionValue, readiness, stored
from trainingclusters.controllers.common.result import Result
from trainingclusters.model.base import to_second
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Observation
from trainingclusters.polling.state import OVERDUE

S = TypeVar("S", bound=CommonStatus)

# How long a stored status is left alone while its first read is under way, so that a restart writes nothing.
FIRST_READ_GRACE = timedelta(seconds=5)
# Replicas' clocks may differ by this much. A time further ahead comes from an edit, or from a clock that
# has since been set back, and so says nothing of how long ago it was.
CLOCK_SKEW = timedelta(seconds=30)

_EPOCH = datetime.fromtimestamp(0, UTC)

SUSPENDED = Fault(Reason.SUSPENDED, "The source is suspended. Set its spec.suspend to false to resume.")
_SYNCED = ConditionValue("True", Reason.SUCCEEDED, "The last read succeeded.")
_FAILURES = {
    Reason.SOURCE_NOT_FOUND,
    Reason.SECRET_NOT_FOUND,
    Reason.PERMISSION_DENIED,
    Reason.API_DISABLED,
    Reason.INVALID_CREDENTIALS,
    Reason.ENDPOINT_NOT_ALLOWED,
    Reason.PROVIDER_UNAVAILABLE,
    Reason.RATE_LIMITED,
    Reason.INVALID_RESPONSE,
    Reason.LIMIT_EXCEEDED,
}
_STALE = _FAILURES | {Reason.SUSPENDED, Reason.EXPIRED}


@dataclass(frozen=True, slots=True, kw_only=True)
class Freshness:
    synced: ConditionValue
    stale: ConditionValue | None = None
    """What Ready must say because the facts are stale or were never read."""
    expires: datetime | None = None
    """When the facts turn stale, if nothing else happens."""


def _is_stale(status: CommonStatus) -> bool:
    ready = status.condition("Ready")
    return ready is None or ready.reason in _STALE


def _stored_read(status: CommonStatus, now: datetime) -> datetime | None:
    return last if (last := status.last_sync_time) and last <= now + CLOCK_SKEW else None


def usable_from(previous: CommonStatus, requested_at: datetime, *, now: datetime) -> datetime:
    """A read that begins at this time or later is never dropped by `usable`."""
    return max(requested_at, _stored_read(previous, now) or requested_at)


def await_read(previous: S, since: datetime, requested_at: datetime, *, now: datetime) -> Result[S] | None:
    """For an object without a usable observation: leaves its status alone, unless the grace has run out."""
    if not previous.conditions:
        return Result(read_since=since)
    until = requested_at + FIRST_READ_GRACE
    return Result(read_since=since, requeue_at=until) if now < until else None


def usable(
    observation: Observation, previous: CommonStatus, meta: Meta, requested_at: datetime, *, now: datetime
) -> Observation:
    """Drops an observation that is older than the stored status, or than a spec that it would answer."""
    if observation.attempted is None:
        return observation
    unanswered = previous.observed_generation != meta.generation or (
        _is_stale(previous) and not observation.fault
    )
    if unanswered and observation.attempted < requested_at:
        return Observation()
    if last := _stored_read(previous, now):
        if observation.attempted < last:
            return Observation()
        if observation.time and observation.time < last:
            return Observation(fault=observation.fault, attempted=observation.attempted)
    return observation


def assess(
    observation: Observation,
    previous: CommonStatus,
    meta: Meta,
    *,
    last_sync: datetime | None,
    stale_after: timedelta,
    now: datetime,
) -> Freshness:
    """`last_sync` is the time of the facts that the status will hold."""
    synced = previous.condition("Synced")
    failing = synced if synced and synced.status == "False" else None
    succeeded = observation.time is not None and observation.fault is None

    cause: ConditionValue | None = None
    if observation.fault:
        cause = ConditionValue("False", observation.fault.reason, observation.fault.message)
    elif failing and not succeeded:
        cause = stored(previous, "Synced")

    def after(start: datetime, wait: timedelta) -> datetime:
        return start + wait if start <= now + CLOCK_SKEW else now

    expires = after(last_sync, 2 * stale_after) if last_sync else now
    if not succeeded and (previous.observed_generation != meta.generation or _is_stale(previous)):
        expires = now
    if cause:
        failing_since = failing.last_transition_time if failing else to_second(now)
        expires = min(expires, after(failing_since, stale_after))

    if now < expires:
        return Freshness(synced=cause or _SYNCED, expires=expires)
    return stale_because(cause or OVERDUE)


def stale_because(cause: Fault | ConditionValue) -> Freshness:
    return Freshness(
        synced=ConditionValue("False", cause.reason, cause.message),
        stale=readiness(cause.reason, cause.message),
    )


def sync_events(previous: CommonStatus, synced: ConditionValue) -> list[Event]:
    before = stored(previous, "Synced")
    was_failing = before is not None and before.reason in _FAILURES
    if synced.reason in _FAILURES and not was_failing:
        return [Event("SyncFailed", synced.message, warning=True)]
    if synced.status == "True" and was_failing:
        return [Event("SyncRecovered", "Reads succeed again.")]
    return []


def acknowledged(
    attempted: datetime | None, previous: CommonStatus, meta: Meta, requested_at: datetime
) -> str | None:
    """The value for `lastHandledReconcileAt`, given when the latest read began."""
    if meta.requested_at is not None and attempted is not None and attempted >= requested_at:
        return meta.requested_at
    return previous.last_handled_reconcile_at


def awaits_refresh(status: CommonStatus, meta: Meta) -> bool:
    return meta.requested_at not in (None, status.last_handled_reconcile_at)


def differs(status: CommonStatus, previous: CommonStatus) -> bool:
    """Whether two statuses differ in more than the values of lastSyncTime and validUntil."""
    if (status.last_sync_time is None) != (previous.last_sync_time is None):
        return True
    but_for_times = status.replace(last_sync_time=previous.last_sync_time, valid_until=previous.valid_until)
    return but_for_times.to_json() != previous.to_json()


def status_to_write(
    status: S, previous: S, meta: Meta, stale_after: timedelta, now: datetime, *, changed: bool | None = None
) -> tuple[S | None, datetime]:
    """The status to write, if it changed or its heartbeat is due; and when the next heartbeat is."""
    if not (differs(status, previous) if changed is None else changed) and previous.valid_until:
        written = previous.valid_until - 2 * stale_after
        replaced = previous.last_sync_time if status.last_sync_time != previous.last_sync_time else None
        plausible = max(written, replaced or written) <= now + CLOCK_SKEW
        if plausible and now < (due := next_heartbeat(meta, previous.valid_until, stale_after)):
            return None, due
    valid_until = to_second(now + 2 * stale_after)
    return status.replace(valid_until=valid_until), next_heartbeat(meta, valid_until, stale_after)


def next_heartbeat(meta: Meta, valid_until: datetime, stale_after: timedelta) -> datetime:
    written = valid_until - 2 * stale_after
    # Each object has its own period, so that a fleet that was written together drifts apart.
    due = written + stale_after * (0.8 + 0.18 * zlib.crc32(meta.uid.encode()) / 2**32)
    # Rounded so that writes go in small bunches, which take half the CPU of single ones.
    return due - (due - _EPOCH) % (stale_after / 30)


def set_back(status: S, step: timedelta) -> S:
    """The status as a clock that has been set back by `step` would have stamped it, and due to be written."""
    names = ("last_sync_time", "minimums_met_since", "not_found_since")
    return status.replace(
        valid_until=None,
        conditions=tuple(
            each.replace(last_transition_time=to_second(each.last_transition_time - step))
            for each in status.conditions
        ),
        **{name: to_second(time - step) for name in names if (time := getattr(status, name, None))},
    )
