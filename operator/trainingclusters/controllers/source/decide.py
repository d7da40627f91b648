"""Decides the status of a `TrainingClusterSource`, from its locations' listings and from its clusters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from trainingclusters.api.meta import Source
from trainingclusters.api.source import ClusterCounts, SourceStatus
from trainingclusters.controllers.common import freshness
from trainingclusters.controllers.common.conditions import (
    NOT_OBSERVED,
    ConditionValue,
    build_conditions,
    ready_condition,
    stored_condition,
)
from trainingclusters.controllers.common.result import Result
from trainingclusters.model.base import clip, earliest, to_second
from trainingclusters.model.faults import Fault, Reason, Unavailable
from trainingclusters.model.observation import Observation
from trainingclusters.polling.status import LocationStatus
from trainingclusters.wording import cluster_path, join_truncated


@dataclass(frozen=True, slots=True, kw_only=True)
class MirroredCluster:
    """One `TrainingCluster` that reads through the source."""

    location: str
    cluster_id: str
    ready: bool
    in_error: bool


def decide_source(
    *,
    source: Source,
    previous: SourceStatus,
    locations: Mapping[str, LocationStatus],
    mirrors: Sequence[MirroredCluster],
    read_requested_at: datetime,
    now: datetime,
    failures: Sequence[str] = (),
    record_faults: Mapping[str, Fault] = {},
    causes_fault: Fault | None = None,
    stretches_interrupted_at: datetime | None = None,
) -> Result[SourceStatus]:
    """Computes a source's status, and whether to write it.

    `read_requested_at` is when the spec or a refresh last called for a new read. Each of `failures` is a
    sentence about an object of this source that the operator cannot keep up to date. `record_faults` say why
    incidents or availability cannot be recorded, and `causes_fault` why causes cannot be looked up.
    `stretches_interrupted_at` is the last good read of a cluster that has missed a poll in an open stretch.
    """
    meta, spec, stale_after = source.meta, source.spec, source.spec.effective_stale_after
    observation = Observation(fault=freshness.SUSPENDED)
    if not spec.suspend:
        observation = freshness.drop_outdated(
            _combined(locations), previous, meta, read_requested_at, now=now
        )
    unread = not spec.suspend and observation.attempted is None
    wanted = freshness.usable_from(previous, read_requested_at, now=now)
    if unread and (waiting := freshness.wait_for_first_read(previous, wanted, read_requested_at, now=now)):
        return waiting

    last_sync = to_second(observation.time) if observation.time else previous.last_sync_time
    fresh = freshness.assess(
        observation, previous, meta, last_sync=last_sync, stale_after=stale_after, now=now
    )
    # After a crash, open stretches are extended to this time. So it waits until a cluster that has missed a
    # poll is read again, or its stretch has ended, which takes three polls at most.
    if last_sync and stretches_interrupted_at:
        good_read = to_second(stretches_interrupted_at)
        last_sync = min(last_sync, max(good_read, previous.last_sync_time or good_read))
    settled = not spec.suspend and all(each.settled for each in locations.values())
    failures = [*failures, *{each.message for each in record_faults.values()}]
    degraded = _degraded(locations, mirrors, failures)
    # Until every cluster has been read, as after a restart, a stored problem may merely not have shown yet.
    if (
        not (settled or failures)
        and (before := stored_condition(previous, "Degraded"))
        and before.status == "True"
    ):
        degraded = before
    elif fresh.ready_override and degraded.status == "False":
        degraded = NOT_OBSERVED

    unavailable = _unavailable(source, locations, kept=() if settled else previous.unavailable)
    for detail, fault in (("Instances/Causes", causes_fault), *record_faults.items()):
        if fault:
            unavailable += (Unavailable(detail=detail, reason=fault.reason, message=fault.message),)
    attempted = _oldest(each.listing.attempted for each in locations.values())
    succeeded = "The endpoint could be read." if spec.endpoint else "Every location could be listed."
    status = SourceStatus(
        observed_generation=meta.generation,
        conditions=build_conditions(
            ready=fresh.ready_override or ready_condition(Reason.SUCCEEDED, succeeded),
            others={"Synced": fresh.synced, "Degraded": degraded},
            previous=previous,
            generation=meta.generation,
            now=now,
        ),
        last_sync_time=last_sync,
        last_handled_reconcile_at=freshness.handled_refresh(attempted, previous, meta, read_requested_at),
        unavailable=unavailable,
        cluster_counts=ClusterCounts(
            total=len({(each.location, each.cluster_id) for each in mirrors}),
            ready=len({(each.location, each.cluster_id) for each in mirrors if each.ready}),
        ),
    )
    to_write, heartbeat = freshness.status_to_write(status, previous, meta, stale_after, now)
    return Result(
        status=to_write,
        events=freshness.sync_events(previous, fresh.synced),
        read_since=wanted if unread or freshness.awaits_refresh(status, meta) else None,
        requeue_at=earliest(heartbeat, fresh.stale_at),
    )


def _oldest(times: Iterable[datetime | None]) -> datetime | None:
    """The earliest of the times, or None if one of them is missing."""
    every = list(times)
    return None if None in every else earliest(*every)


def _combined(locations: Mapping[str, LocationStatus]) -> Observation:
    """One observation for all locations: as old as the oldest, and failing if any of them is."""
    listings = {location: locations[location].listing for location in sorted(locations)}
    time = _oldest(each.time for each in listings.values())
    fault = next((each.fault for each in listings.values() if each.fault), None)
    if fault is None:
        return Observation(time=time, attempted=time)
    failing = [location for location, each in listings.items() if each.fault == fault]
    if len(failing) < len(listings):
        fault = Fault(fault.reason, f"In {join_truncated(failing)}: {fault.message}")
    return Observation(time=time, fault=fault, attempted=listings[failing[0]].attempted)


def _degraded(
    locations: Mapping[str, LocationStatus], mirrors: Sequence[MirroredCluster], failures: Sequence[str]
) -> ConditionValue:
    problems = {
        f"{cluster_path(each.location, each.cluster_id)} is in error" for each in mirrors if each.in_error
    }
    problems.update(clip(problem, 300) for each in locations.values() for problem in each.problems)
    if every := [*(clip(each, 330) for each in sorted(failures)), *sorted(problems)]:
        return ConditionValue(
            "True", Reason.CLUSTERS_FAILING, f"{join_truncated(every, most=6, separator='; ')}."
        )
    return ConditionValue("False", Reason.AS_EXPECTED, "No cluster is in error.")


def _unavailable(
    source: Source, locations: Mapping[str, LocationStatus], *, kept: Sequence[Unavailable]
) -> tuple[Unavailable, ...]:
    """The details that cannot be read, each with its fault in the first location that has one.

    `kept` are stored entries, which stand unless there is a newer fault.
    """
    entries = {entry.detail: entry for entry in kept}
    for location in sorted(locations, reverse=True):
        for detail, fault in locations[location].detail_faults.items():
            entries[detail] = Unavailable(detail=detail, reason=fault.reason, message=fault.message)
    return tuple(entries[detail] for detail in source.spec.polled_details if detail in entries)
