"""Joins the reads of one cluster through one source into stretches."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from trainingclusters.api.availability import MAX_STEPS, AvailabilitySpec, Counts, Step
from trainingclusters.model.base import to_second
from trainingclusters.model.identity import Identity

# Reads that are four periods apart have three missed polls between them. Half a period allows for jitter.
_LONGEST_GAP_IN_PERIODS = 3.5


def longest_gap(period: timedelta) -> timedelta:
    """The most time between two reads that still counts as observed, for reads that are `period` apart."""
    return _LONGEST_GAP_IN_PERIODS * period


def start_stretch(
    cluster: Identity, source: str, counts: Sequence[Counts], time: datetime
) -> AvailabilitySpec:
    steps = tuple(Step(**vars(each), time=time) for each in counts)
    return AvailabilitySpec(
        **cluster._asdict(), source=source, start_time=time, observed_until=time, open=True, steps=steps
    )


def extend_stretch(
    stretch: AvailabilitySpec, counts: Sequence[Counts], *, changed_at: datetime, read: datetime
) -> Iterator[AvailabilitySpec]:
    """Takes a stretch up to `read`, with a step at `changed_at` for each of the counts that has changed.

    The last result is the open stretch. Any before it has ended, with its month or at `MAX_STEPS`, at the
    very time at which the next one starts.
    """
    changed_at = max(to_second(changed_at), stretch.steps[-1].time)
    while (month := _next_month(stretch.start_time)) <= changed_at:
        yield closed(stretch, month)
        stretch = _successor(stretch, month)
    if changes := _changes(stretch, counts):
        if len(stretch.steps) >= MAX_STEPS and changed_at > stretch.start_time:
            yield closed(stretch, changed_at)
            stretch = _successor(stretch, changed_at)
        # Counts that held for no time at all are replaced.
        keys = {each.key for each in changes}
        kept = (each for each in stretch.steps if each.time < changed_at or each.key not in keys)
        stretch = stretch.replace(steps=(*kept, *(Step(**vars(each), time=changed_at) for each in changes)))
    until = max(to_second(read), changed_at, stretch.observed_until)
    while (month := _next_month(stretch.start_time)) <= until:
        yield closed(stretch, month)
        stretch = _successor(stretch, month)
    yield stretch.replace(observed_until=until)


def closed(stretch: AvailabilitySpec, end: datetime) -> AvailabilitySpec:
    return stretch.replace(open=None, observed_until=max(to_second(end), stretch.steps[-1].time))


def _changes(stretch: AvailabilitySpec, counts: Sequence[Counts]) -> list[Counts]:
    """The counts that differ from the stretch's latest. Those of a model that has gone fall to 0."""
    latest = {each.key: Counts(**vars(each)) for each in stretch.steps}
    gone = (
        Counts(**key._asdict(), state=counts[0].state, desired=0, present=0, ready=0)
        for key in sorted(latest.keys() - {each.key for each in counts}, key=lambda key: key.order)
        if latest[key].has_accelerators
    )
    return [*(each for each in counts if each != latest.get(each.key)), *gone]


def _successor(stretch: AvailabilitySpec, start: datetime) -> AvailabilitySpec:
    latest = {each.key: each.replace(time=start) for each in stretch.steps}
    return stretch.replace(start_time=start, observed_until=start, steps=tuple(latest.values()))


def _next_month(time: datetime) -> datetime:
    in_next = time.replace(day=28) + timedelta(days=4)
    return in_next.replace(day=1, hour=0, minute=0, second=0)
