"""How far a status can be trusted, and when it is written. Sources and clusters share these rules.

A read that changes nothing is not written, so a status has two times. `lastSyncTime` is the last successful
read as of the last write. `validUntil` is twice `staleAfter` after that write, and a heartbeat renews it
about once per `staleAfter`. A status that is past it has expired: no operator is updating it.

When reads fail, Synced turns False at once, while Ready keeps its value for `staleAfter`. After that the
status is stale, and Ready takes the reason of the fault.
"""

import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from trainingclusters.api.conditions import CommonStatus, Event
from trainingclusters.api.meta import Meta
from trainingclusters.controllers.common.conditions import ConditionValue, ready_condition, stored_condition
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
_READ_FAILURES = {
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
_STALE_REASONS = _READ_FAILURES | {Reason.SUSPENDED, Reason.EXPIRED}


@dataclass(frozen=True, slots=True, kw_only=True)
class Freshness:
    """Whether the reads behind a status are recent enough."""

    synced: ConditionValue
    """The value of the Synced condition."""
    ready_override: ConditionValue | None = None
    """The value that overrides Ready if the facts are stale or were never read. None while they are fresh."""
    stale_at: datetime | None = None
    """When the facts turn stale, if nothing else happens."""


def _is_stale(status: CommonStatus) -> bool:
    ready = status.condition("Ready")
    return ready is None or ready.reason in _STALE_REASONS


def _stored_sync_time(status: CommonStatus, now: datetime) -> datetime | None:
    """The stored `lastSyncTime`, unless it lies too far in the future to be believed."""
    return last if (last := status.last_sync_time) and last <= now + CLOCK_SKEW else None


def usable_from(previous: CommonStatus, requested_at: datetime, *, now: datetime) -> datetime:
    """The time from which a read must begin for `drop_outdated` to keep it."""
    return max(requested_at, _stored_sync_time(previous, now) or requested_at)


def wait_for_first_read(
    previous: S, since: datetime, requested_at: datetime, *, now: datetime
) -> Result[S] | None:
    """The result for an object that has no usable observation: it asks for a read, and writes nothing.

    None once a stored status has waited for `FIRST_READ_GRACE`, and has to be judged without a read.
    """
    if not previous.conditions:
        return Result(read_since=since)
    until = requested_at + FIRST_READ_GRACE
    return Result(read_since=since, requeue_at=until) if now < until else None


def drop_outdated(
    observation: Observation, previous: CommonStatus, meta: Meta, requested_at: datetime, *, now: datetime
) -> Observation:
    """The observation, without whatever is too old to base a new status on.

    A read that is older than the stored status would take the status back in time, as after a change of
    leader. To answer a new spec, or to end staleness, a read must also have begun at `requested_at` or later.
    """
    if observation.attempted is None:
        return observation
    needs_new_read = previous.observed_generation != meta.generation or (
        _is_stale(previous) and not observation.fault
    )
    if needs_new_read and observation.attempted < requested_at:
        return Observation()
    if last := _stored_sync_time(previous, now):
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
    """Decides Synced, and whether the facts are stale. `last_sync` is when those facts were read."""
    synced = previous.condition("Synced")
    failing = synced if synced and synced.status == "False" else None
    succeeded = observation.time is not None and observation.fault is None

    cause: ConditionValue | None = None
    if observation.fault:
        cause = ConditionValue("False", observation.fault.reason, observation.fault.message)
    elif failing and not succeeded:
        cause = stored_condition(previous, "Synced")

    def after(start: datetime, wait: timedelta) -> datetime:
        return start + wait if start <= now + CLOCK_SKEW else now

    # The stored lastSyncTime may lag by one heartbeat, which is why it gets twice staleAfter.
    stale_at = after(last_sync, 2 * stale_after) if last_sync else now
    if not succeeded and (previous.observed_generation != meta.generation or _is_stale(previous)):
        stale_at = now  # It takes a successful read to answer a new spec, or to end staleness.
    if cause:
        failing_since = failing.last_transition_time if failing else to_second(now)
        stale_at = min(stale_at, after(failing_since, stale_after))

    if now < stale_at:
        return Freshness(synced=cause or _SYNCED, stale_at=stale_at)
    return stale_because(cause or OVERDUE)


def stale_because(cause: Fault | ConditionValue) -> Freshness:
    return Freshness(
        synced=ConditionValue("False", cause.reason, cause.message),
        ready_override=ready_condition(cause.reason, cause.message),
    )


def sync_events(previous: CommonStatus, synced: ConditionValue) -> list[Event]:
    """An event if reads have just begun to fail, or to succeed again."""
    before = stored_condition(previous, "Synced")
    was_failing = before is not None and before.reason in _READ_FAILURES
    if synced.reason in _READ_FAILURES and not was_failing:
        return [Event("SyncFailed", synced.message, warning=True)]
    if synced.status == "True" and was_failing:
        return [Event("SyncRecovered", "Reads succeed again.")]
    return []


def handled_refresh(
    attempted: datetime | None, previous: CommonStatus, meta: Meta, requested_at: datetime
) -> str | None:
    """The value for `lastHandledReconcileAt`.

    A refresh has been handled once the latest read, which began at `attempted`, is no older than the request.
    """
    if meta.requested_at is not None and attempted is not None and attempted >= requested_at:
        return meta.requested_at
    return previous.last_handled_reconcile_at


def awaits_refresh(status: CommonStatus, meta: Meta) -> bool:
    """Whether the refresh annotation has a value that the status has not acknowledged."""
    return meta.requested_at not in (None, status.last_handled_reconcile_at)


def differs(status: CommonStatus, previous: CommonStatus) -> bool:
    """Whether two statuses differ in more than the values of lastSyncTime and validUntil."""
    if (status.last_sync_time is None) != (previous.last_sync_time is None):
        return True
    with_old_times = status.replace(last_sync_time=previous.last_sync_time, valid_until=previous.valid_until)
    return with_old_times.to_json() != previous.to_json()


def status_to_write(
    status: S, previous: S, meta: Meta, stale_after: timedelta, now: datetime, *, changed: bool | None = None
) -> tuple[S | None, datetime]:
    """The status to write, or None if it is unchanged and no heartbeat is due; and the next heartbeat.

    `changed` overrides the comparison of the two statuses.
    """
    if not (differs(status, previous) if changed is None else changed) and previous.valid_until:
        written = previous.valid_until - 2 * stale_after
        replaced_sync_time = (
            previous.last_sync_time if status.last_sync_time != previous.last_sync_time else None
        )
        # Stored times that lie in the future are corrected at once.
        plausible = max(written, replaced_sync_time or written) <= now + CLOCK_SKEW
        if plausible and now < (due := next_heartbeat(meta, previous.valid_until, stale_after)):
            return None, due
    valid_until = to_second(now + 2 * stale_after)
    return status.replace(valid_until=valid_until), next_heartbeat(meta, valid_until, stale_after)


def next_heartbeat(meta: Meta, valid_until: datetime, stale_after: timedelta) -> datetime:
    """When to renew a status: a little less than `stale_after` after it was written."""
    written = valid_until - 2 * stale_after
    # Each object has its own period, so that a fleet that was written together drifts apart.
    due = written + stale_after * (0.8 + 0.18 * zlib.crc32(meta.uid.encode()) / 2**32)
    # Rounded so that writes go in small bunches, which take half the CPU of single ones.
    return due - (due - _EPOCH) % (stale_after / 30)


def set_back(status: S, step: timedelta) -> S:
    """Moves a status's times back by `step`, after the clock was set back, and makes it due for a write."""
    names = ("last_sync_time", "minimums_met_since", "not_found_since")
    return status.replace(
        valid_until=None,
        conditions=tuple(
            each.replace(last_transition_time=to_second(each.last_transition_time - step))
            for each in status.conditions
        ),
        **{name: to_second(time - step) for name in names if (time := getattr(status, name, None))},
    )
