"""Finds an outage's cause among what the provider says has befallen VMs."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from trainingclusters.api.incident import IncidentSpec, IncidentType
from trainingclusters.model.base import clip
from trainingclusters.model.vm_events import Cause, VmEvent

# A VM keeps its ID through a restart, so only what happened this near to an outage's start explains it.
NEAR = timedelta(hours=1)
# How long after its end a record is still revised.
CAUSE_LOOKUP_WINDOW = timedelta(minutes=10)

_TYPES = {Cause.HOST_ERROR: IncidentType.FAILURE, Cause.PREEMPTED: IncidentType.PREEMPTION}


def awaits_cause(record: IncidentSpec, *, asked: datetime | None, now: datetime) -> bool:
    """`asked` is when the provider last answered about it."""
    if (
        record.cause
        or not (record.node_name and record.zone)
        or (record.end and now - record.end > CAUSE_LOOKUP_WINDOW)
    ):
        return False
    return asked is None or asked - record.start_time <= NEAR


def with_cause(record: IncidentSpec, events: Iterable[VmEvent], *, after: datetime | None) -> IncidentSpec:
    """`after` is the end of the node's outage before this one, to which earlier events belong."""

    def fits(event: VmEvent) -> bool:
        known = record.instance_id and event.instance_id
        same = event.instance_id == record.instance_id if known else event.vm == record.node_name
        during = (after or event.time) <= event.time and event.time.replace(microsecond=0) <= (
            record.end or event.time
        )
        return same and during and abs(event.time - record.start_time) <= NEAR

    if (event := min(filter(fits, events), key=lambda each: each.time, default=None)) is None:
        return record
    return record.replace(
        cause=event.cause,
        type=_TYPES.get(event.cause, record.type),
        detail=record.detail or (event.message and clip(event.message, 512)),
    )
