"""Opens and closes `Unobserved` incidents: the gaps in which a location or a cluster's nodes went unseen."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from trainingclusters.api.incident import IncidentSpec, IncidentType, Outcome
from trainingclusters.model.base import to_second
from trainingclusters.model.identity import Identity


def decide_gap(
    identity: Identity,
    record: IncidentSpec | None,
    *,
    accounted_until: datetime,
    last_read: datetime | None,
    stale_after: timedelta,
    why: str,
    now: datetime,
) -> IncidentSpec | None:
    """The `Unobserved` record to write, if any: one opens after `stale_after` without a successful read.

    `record` is the open one, if there is one. Up to `accounted_until`, all time was either observed or is in
    an earlier gap. `why` becomes the detail of a new record.
    """
    if record:
        ended = last_read and (to_second(last_read) > record.start_time or record.start_time > now)
        return record.closed(last_read, Outcome.RECOVERED) if last_read and ended else None
    # The gap ended before it was noticed, as when the process was frozen.
    if last_read and last_read - accounted_until > stale_after:
        return _opened(identity, accounted_until, why).closed(last_read, Outcome.RECOVERED)
    last = max(accounted_until, last_read or accounted_until)
    return _opened(identity, last, why) if now - last > stale_after else None


def gap_with_a_recovery(
    cluster: Identity,
    missed: tuple[datetime, datetime],
    decided: Iterable[IncidentSpec],
    *,
    interval: timedelta,
) -> IncidentSpec | None:
    """The record of a short gap, if one of the incidents just decided is an outage that ended during it.

    Such an outage is closed by the first read after the gap. Without this record, all of the gap would count
    as lost.
    """
    start, end = missed
    if any(each.end and each.start_time <= start < each.end < end + interval for each in decided):
        why = "Polls were missed, and an outage ended meanwhile."
        return _opened(cluster, start, why).closed(end, Outcome.RECOVERED)
    return None


def _opened(identity: Identity, start: datetime, why: str) -> IncidentSpec:
    return IncidentSpec(
        **identity._asdict(), type=IncidentType.UNOBSERVED, state="Open", start_time=start, detail=why
    )
