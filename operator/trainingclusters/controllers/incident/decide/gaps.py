"""Opens and closes the `Unobserved` record of a location, or of a cluster's nodes."""

from datetime import datetime, timedelta

from trainingclusters.api.incident import IncidentSpec, IncidentType, Outcome
from trainingclusters.model.base import to_second
from trainingclusters.model.identity import Identity


def decide_gap(
    identity: Identity,
    record: IncidentSpec | None,
    *,
    seen: datetime,
    read: datetime | None,
    stale_after: timedelta,
    why: str,
    now: datetime,
) -> IncidentSpec | None:
    """The record to write, if any. `record` is the open one.

    `read` is the latest successful read, and `seen` the time up to which sight was accounted for before it.
    """
    if record:
        ended = read and (to_second(read) > record.start_time or record.start_time > now)
        return record.closed(read, Outcome.RECOVERED) if read and ended else None

    def since(start: datetime) -> IncidentSpec:
        return IncidentSpec(
            **identity._asdict(), type=IncidentType.UNOBSERVED, state="Open", start_time=start, detail=why
        )

    if read and read - seen > stale_after:  # It was over before anyone noticed, as after a freeze.
        return since(seen).closed(read, Outcome.RECOVERED)
    last = max(seen, read or seen)
    return since(last) if now - last > stale_after else None
