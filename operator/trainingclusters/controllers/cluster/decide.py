"""Decides the status of a `TrainingCluster`, and whether to delete it. There is no I/O here.

`decide_cluster` is the list of steps, and the functions below it follow in the same order. The package
`status` does the evaluating, and `common.freshness` has the rules on staleness and heartbeats.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.api.cluster import Claim, ClusterSpec, ClusterStatus, ClusterUsage, Room
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.readiness import Readiness
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.status import changes, evaluation
from trainingclusters.controllers.cluster.status.enrichment import details_due
from trainingclusters.controllers.cluster.status.evaluation import Evaluation
from trainingclusters.controllers.common import freshness
from trainingclusters.controllers.common.conditions import (
    NOT_OBSERVED,
    ConditionValue,
    build_conditions,
    ready_condition,
    stored_condition,
)
from trainingclusters.controllers.common.freshness import CLOCK_SKEW, Freshness
from trainingclusters.controllers.common.result import ReadinessCheck, Result
from trainingclusters.model.base import Packed, clip, duration, earliest, to_second
from trainingclusters.model.facts import Detail, NodeCounts, Origin
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Absent, DetailObservation, Excluded, Observation


def decide_cluster(
    *,
    meta: Meta,
    spec: ClusterSpec,
    previous: ClusterStatus,
    source: Source | None,
    observation: Observation,
    read_requested_at: datetime,
    usage_due: datetime,
    now: datetime,
    minimums_lapsed: bool = False,
    confirm_from: datetime | None = None,
    claims: tuple[Claim, ...] = (),
) -> Result[ClusterStatus]:
    """Computes a cluster's status from the stored one (`previous`) and the poller's `observation`.

    - `read_requested_at` is when a change of the spec or the source, or a refresh, last called for a read.
    - `usage_due` is the time before which a change in usage or idle nodes alone is not written.
    - `minimums_lapsed` says that the minimums were unmet since `previous`, in a status that was not stored.
    - `confirm_from` is set while held pods wait. A Ready status whose reads began then or later is written
      even if it is unchanged, because a pod is released only on a read that has been stored.
    - `claims` are those of the pods that were released to this object, or are about to be.
    """
    cluster = _Cluster(meta, spec, previous, source, read_requested_at)
    known = _known_status(cluster, minimums_lapsed=minimums_lapsed)
    observation = _usable_observation(cluster, known, observation, now)
    if waiting := _wait_for_first_reads(cluster, known, observation, now):
        return waiting

    evaluated, fresh = _evaluate(cluster, known, observation, now)
    ready = fresh.ready_override or evaluated.ready  # Stale facts never make a cluster Ready.
    check = _readiness_check(cluster, ready, observation, evaluated, now)
    oldest_read = check.read if observation.attempted else None
    status = _build_status(cluster, evaluated, fresh, ready, oldest_read, now).replace(claims=claims or None)
    write = _plan_write(cluster, status, force=_confirms(check, confirm_from), usage_due=usage_due, now=now)

    unread, refreshing = cluster.is_unread(observation), cluster.awaits_refresh(status)
    return Result(
        status=write.status,
        events=[
            *changes.events(evaluated.changes),
            *freshness.sync_events(previous, fresh.synced),
            *changes.ready_events(previous, ready),
        ],
        prune=_should_prune(cluster, known, status, observation),
        read_since=_next_read(cluster, known, status, observation, evaluated, now),
        details_since=None if observation.fault else evaluated.details_since,
        requeue_at=earliest(
            write.next_at, fresh.stale_at, evaluated.requeue_at, _claim_leaves_at(claims, source, now)
        ),
        settled=evaluated.can_settle
        and fresh.synced.status == "True"
        and not (write.changed or unread or refreshing or minimums_lapsed or claims),
        readiness_check=check,
    )


@dataclass(frozen=True, slots=True)
class _Cluster:
    """The cluster object and its source, which every step needs."""

    meta: Meta
    spec: ClusterSpec
    previous: ClusterStatus
    source: Source | None
    read_requested_at: datetime

    @property
    def stale_after(self) -> timedelta:
        return self.source.spec.effective_stale_after if self.source else DEFAULT_STALE_AFTER

    @property
    def is_discovered(self) -> bool:
        return self.source is not None and self.meta.owner_uid == self.source.meta.uid

    @property
    def is_polled(self) -> bool:
        source, (location, _) = self.source, self.spec.polled_as
        return source is not None and not source.spec.suspend and location in source.spec.polled_locations

    def is_unread(self, observation: Observation) -> bool:
        return observation.attempted is None and self.is_polled

    def awaits_refresh(self, status: ClusterStatus) -> bool:
        return freshness.awaits_refresh(status, self.meta) and self.is_polled


def _known_status(cluster: _Cluster, *, minimums_lapsed: bool) -> ClusterStatus:
    """The stored status, as far as it still applies. It does not if the source was created again since."""
    source, previous = cluster.source, cluster.previous
    known = previous if source is None or previous.source_uid == source.meta.uid else ClusterStatus()
    return known.replace(minimums_met_since=None) if minimums_lapsed else known


def _usable_observation(
    cluster: _Cluster, known: ClusterStatus, observation: Observation, now: datetime
) -> Observation:
    """The observation, or an empty one if it is outdated or the source does not poll this cluster."""
    if cluster.source and cluster.source.spec.suspend:
        return Observation(fault=freshness.SUSPENDED)
    if not cluster.is_polled:
        return Observation()
    if cluster.is_discovered and cluster.meta.generation == 1 and not cluster.previous.conditions:
        return observation  # The read that discovered an object is new enough for its first status.
    return freshness.drop_outdated(observation, known, cluster.meta, cluster.read_requested_at, now=now)


def _wait_for_first_reads(
    cluster: _Cluster, known: ClusterStatus, observation: Observation, now: datetime
) -> Result[ClusterStatus] | None:
    """A result that writes nothing, while the first read of the cluster or of its details is awaited."""
    source, requested_at = cluster.source, cluster.read_requested_at
    if cluster.is_unread(observation):
        since = freshness.usable_from(known, requested_at, now=now)
        if waiting := freshness.wait_for_first_read(cluster.previous, since, requested_at, now=now):
            return waiting
    if source and not known.conditions and (until := details_due(source.spec, observation)) and now < until:
        return Result(requeue_at=until)
    return None


def _evaluate(
    cluster: _Cluster, known: ClusterStatus, observation: Observation, now: datetime
) -> tuple[Evaluation, Freshness]:
    """What the last read says about the cluster, and whether that read is recent enough to be trusted."""
    meta, spec, source = cluster.meta, cluster.spec, cluster.source
    if source is None:
        message = (
            f"There is no TrainingClusterSource {spec.source_ref.name} in namespace {meta.namespace}."
            " Create it, or name another in spec.sourceRef."
        )
        return _not_evaluated(known, Fault(Reason.SOURCE_NOT_FOUND, message))
    if Detail.AUDIT not in source.spec.details:
        # Audit entries are personal data, so they go as soon as the detail is turned off, even if reads fail.
        known = known.replace(history=tuple(each for each in known.history if each.origin != Origin.AUDIT))
    if why := _why_not_covered(spec, source, known, observation):
        return _not_evaluated(ClusterStatus(history=known.history), Fault(Reason.INVALID_SPEC, why))

    stale_after = cluster.stale_after
    if not _timers_continue(known, meta, stale_after, now):
        known = known.replace(minimums_met_since=None, not_found_since=None)
    readiness = spec.readiness or Readiness()
    evaluated = from_stored = evaluation.evaluate_stored(known, readiness, now)
    if isinstance(observation.result, Absent):
        evaluated = evaluation.evaluate_absence(
            observation.result, meta=meta, spec=spec, source=source, known=known, now=now
        )
    elif isinstance(observation.result, Packed):
        evaluated = evaluation.evaluate_snapshot(
            observation.result.unpack(),
            observation=observation,
            readiness=readiness,
            source=source.spec,
            known=known,
            now=now,
        )
    if evaluated is not from_stored and observation.time:
        evaluated = replace(
            evaluated, facts=evaluated.facts.replace(last_sync_time=to_second(observation.time))
        )
    if observation.fault and evaluated.ready.status == "True" and not known.ready:
        # While reads fail, Ready may stop being True, but may never become True.
        evaluated = replace(evaluated, ready=from_stored.ready)

    last_sync = evaluated.facts.last_sync_time
    return evaluated, freshness.assess(
        observation, known, meta, last_sync=last_sync, stale_after=stale_after, now=now
    )


def _not_evaluated(facts: ClusterStatus, fault: Fault) -> tuple[Evaluation, Freshness]:
    return Evaluation(facts=facts, ready=NOT_OBSERVED), freshness.stale_because(fault)


def _why_not_covered(
    spec: ClusterSpec, source: Source, known: ClusterStatus, observation: Observation
) -> str | None:
    """Why this object cannot be read through this source, if it cannot."""
    name = source.meta.name
    if source.spec.endpoint and spec.location:
        return f"Source {name} is one cluster. Create this object again without location and clusterId."
    if not (source.spec.endpoint or spec.location):
        return f"Source {name} can have many clusters. Create this object again with location and clusterId."
    if spec.location and spec.location not in source.spec.polled_locations:
        return f"Source {name} does not list {spec.location}. Add it to the source's spec.locations."
    labels = ", ".join(f"{key}={value}" for key, value in sorted(source.spec.match_labels.items()))
    message = (
        f"The remote cluster lacks labels that source {name} requires in matchLabels: {clip(labels, 512)}."
    )
    # The latest read decides about the labels. Without one the stored labels do, or else the stored Ready.
    if observation.result is not None:
        return message if isinstance(observation.result, Excluded) else None
    if known.remote is not None:
        return None if source.spec.selects(known.remote.labels) else message
    return (
        message if stored_condition(known, "Ready") == ready_condition(Reason.INVALID_SPEC, message) else None
    )


def _timers_continue(known: ClusterStatus, meta: Meta, stale_after: timedelta, now: datetime) -> bool:
    """Whether `stableFor` and `pruneAfter` keep counting: the stored status is recent, and for this spec."""
    fresh = known.last_sync_time is not None and -CLOCK_SKEW <= now - known.last_sync_time < 2 * stale_after
    return fresh and known.observed_generation == meta.generation


def _readiness_check(
    cluster: _Cluster,
    ready: ConditionValue,
    observation: Observation,
    evaluated: Evaluation,
    now: datetime,
) -> ReadinessCheck:
    """The answer for held pods. It passes only if the cluster is Ready and no read behind that is failing."""
    # A cluster that is not polled will get no read, so its answer is final at once.
    attempted = observation.attempted if cluster.is_polled else now
    reason = None if ready.status == "True" else ready.reason
    if observation.fault or attempted is None:
        return ReadinessCheck(
            reason=observation.fault.reason if observation.fault else reason, read=attempted
        )
    reads = [observation.details.get(each, DetailObservation()) for each in evaluated.details]
    times = [attempted, *(each.attempted for each in reads)]
    failing = next((each.fault.reason for each in reads if each.fault), None)
    return ReadinessCheck(
        reason=reason or failing,
        read=None if None in times else earliest(*times),
        details=evaluated.details,
        room=evaluated.facts.room,
        free_without_delay=evaluated.free_without_delay,
    )


def _build_status(
    cluster: _Cluster,
    evaluated: Evaluation,
    fresh: Freshness,
    ready: ConditionValue,
    oldest_read: datetime | None,
    now: datetime,
) -> ClusterStatus:
    """Adds the conditions and the source's fields to the facts.

    `oldest_read` is when the oldest of the reads behind Ready began. A refresh waits for all of them.
    """
    meta, previous, source, facts = cluster.meta, cluster.previous, cluster.source, evaluated.facts
    return facts.replace(
        observed_generation=meta.generation,
        conditions=build_conditions(
            ready=ready,
            others={
                "Synced": fresh.synced,
                "Degraded": NOT_OBSERVED if fresh.ready_override else evaluated.degraded,
                HEALTH_OBSERVED: NOT_OBSERVED if fresh.ready_override else evaluated.health,
                "MaintenanceScheduled": evaluation.maintenance_condition(facts.maintenance),
            },
            previous=previous,
            generation=meta.generation,
            now=now,
        ),
        ready=ready.status == "True",
        provider=source.spec.provider if source else previous.provider,
        project=source.spec.project if source else previous.project,
        endpoint=source.spec.endpoint if source else previous.endpoint,
        source_uid=source.meta.uid if source else previous.source_uid,
        last_handled_reconcile_at=freshness.handled_refresh(
            oldest_read, previous, meta, cluster.read_requested_at
        ),
        minimums_met_since=None if fresh.ready_override else facts.minimums_met_since,
        not_found_since=facts.not_found_since if fresh.synced.status == "True" else None,
    )


def _claim_leaves_at(claims: tuple[Claim, ...], source: Source | None, now: datetime) -> datetime | None:
    """When a poll will have followed the end of a claim. A poll without news does not queue the object."""
    if source is None or not claims:
        return None
    return max(now, min(each.until for each in claims)) + duration(source.spec.interval)


def _confirms(check: ReadinessCheck, confirm_from: datetime | None) -> bool:
    """Whether the check has passed, on reads that are new enough to release a held pod."""
    return bool(not check.reason and check.read and confirm_from and check.read >= confirm_from)


class _Write(NamedTuple):
    status: ClusterStatus | None
    """The status to write, or None if none is written yet."""
    changed: bool
    """Whether the computed status differs from the stored one, even if the write is put off."""
    next_at: datetime
    """When the next heartbeat, or the write that was put off, is due."""


def _plan_write(
    cluster: _Cluster, status: ClusterStatus, *, force: bool, usage_due: datetime, now: datetime
) -> _Write:
    """A status is written if it has changed or a heartbeat is due. Usage alone waits for `usage_due`."""
    previous = cluster.previous
    changed = freshness.differs(status, previous)
    deferred = changed and now < usage_due and _only_usage_differs(status, previous)
    to_write, heartbeat = freshness.status_to_write(
        status, previous, cluster.meta, cluster.stale_after, now, changed=force or (changed and not deferred)
    )
    return _Write(to_write, changed, min(heartbeat, usage_due) if deferred else heartbeat)


def _only_usage_differs(status: ClusterStatus, previous: ClusterStatus) -> bool:
    """Whether only the values of usage and idle counts differ. One that appears or vanishes is a change."""

    def without_idle(counts: NodeCounts) -> NodeCounts:
        return counts.replace(idle=counts.idle and 0)

    def without_free(room: tuple[Room, ...]) -> tuple[Room, ...]:
        nodes: Counter[Room] = Counter()
        for each in room:
            nodes[each.replace(nodes=0, free=each.free and 0, busy=None, reserved=None)] += each.nodes
        return tuple(sorted((each.replace(nodes=number) for each, number in nodes.items()), key=Room.to_json))

    def without_usage(each: ClusterStatus) -> ClusterStatus:
        return each.replace(
            usage=each.usage and ClusterUsage(),
            room=each.room and without_free(each.room),
            node_counts=each.node_counts and without_idle(each.node_counts),
            pools=tuple(pool.replace(node_counts=without_idle(pool.node_counts)) for pool in each.pools),
            nodes_status=each.nodes_status and tuple(node.replace(usage=None) for node in each.nodes_status),
            topology=each.topology and tuple(group.replace(usage=None) for group in each.topology),
        )

    measured = previous.usage is not None or any(pool.node_counts.idle is not None for pool in previous.pools)
    return measured and not freshness.differs(without_usage(status), without_usage(previous))


def _should_prune(
    cluster: _Cluster, known: ClusterStatus, status: ClusterStatus, observation: Observation
) -> bool:
    """Whether the stored status has shown the cluster gone for `pruneAfter`, and the latest read agrees."""
    if cluster.source is None or not cluster.is_discovered:
        return False
    meta, source = cluster.meta, cluster.source.spec
    absent, since = observation.result, status.not_found_since
    return (
        source.discovery.enabled
        and not meta.externally_managed
        and isinstance(absent, Absent)
        and evaluation.absence_is_proven(absent, source, meta=meta, last_seen=status.last_seen_time)
        and observation.fault is None
        and observation.time is not None
        and since is not None
        and since == known.not_found_since
        # One second more, because the stored time is rounded down.
        and observation.time >= since + timedelta(seconds=1) + duration(source.discovery.prune_after)
    )


def _next_read(
    cluster: _Cluster,
    known: ClusterStatus,
    status: ClusterStatus,
    observation: Observation,
    evaluated: Evaluation,
    now: datetime,
) -> datetime | None:
    """The time from which a new read is needed, if any: as the first, for a refresh, or to end a wait."""
    requested_at = cluster.read_requested_at
    predates_request = observation.attempted is not None and observation.attempted < requested_at
    if cluster.is_unread(observation) or (cluster.awaits_refresh(status) and predates_request):
        return freshness.usable_from(known, requested_at, now=now)
    return None if observation.fault else evaluated.read_since
