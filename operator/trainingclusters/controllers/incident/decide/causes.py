"""Finds an outage's cause, such as a host error or a preemption, in the provider's log of VM events."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from trainingclusters.api.incident import DRAINED, IncidentSpec, IncidentType
from trainingclusters.model.base import clip
from trainingclusters.model.vm_events import Cause, VmEvent

# An event explains an outage only if it is this close to the start, as a VM keeps its ID through restarts.
CAUSE_MARGIN = timedelta(hours=1)
# The cause is still looked up for this long after an outage has ended.
CAUSE_LOOKUP_WINDOW = timedelta(minutes=10)

_TYPES = {Cause.HOST_ERROR: IncidentType.FAILURE, Cause.PREEMPTED: IncidentType.PREEMPTION}


def awaits_cause(record: IncidentSpec, *, looked_up: datetime | None, now: datetime) -> bool:
    """Whether the cause is worth looking up. `looked_up` is when the last lookup succeeded."""
    if (
        record.cause not in (None, DRAINED)
        or not (record.node_name and record.zone)
        or (record.end and now - record.end > CAUSE_LOOKUP_WINDOW)
    ):
        return False
    return looked_up is None or looked_up - record.start_time <= CAUSE_MARGIN


def without_drain(record: IncidentSpec) -> IncidentSpec:
    """The record once a fault has shown, which makes a drain count as a failure.

    The closed records of a continued drain remain drains. So this one stops continuing them, or else the
    failure would be counted nowhere.
    """
    return record.replace(cause=None, actor=None, continued=None) if record.cause == DRAINED else record


def with_cause(record: IncidentSpec, events: Iterable[VmEvent], *, after: datetime | None) -> IncidentSpec:
    """The record with the cause of the earliest event that fits it, or unchanged if none does.

    `after` is the end of the node's previous outage. Events before it belong to that outage.
    """

    def fits(event: VmEvent) -> bool:
        known = record.instance_id and event.instance_id
        same = event.instance_id == record.instance_id if known else event.vm == record.node_name
        during = (after or event.time) <= event.time and event.time.replace(microsecond=0) <= (
            record.end or event.time
        )
        return same and during and abs(event.time - record.start_time) <= CAUSE_MARGIN

    if (event := min(filter(fits, events), key=lambda each: each.time, default=None)) is None:
        return record
    return without_drain(record).replace(
        cause=event.cause,
        type=_TYPES.get(event.cause, record.type),
        detail=record.detail or (event.message and clip(event.message, 512)),
    )
