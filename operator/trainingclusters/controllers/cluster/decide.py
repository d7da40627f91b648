"""The status of a `TrainingCluster`, and whether to delete it."""

from dataclasses import replace
from datetime import datetime, timedelta

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus, ClusterUsage
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.readiness import Readiness
from trainingclusters.api.source import DEFAULT_STALE_AFTER, SourceSpec
from trainingclusters.controllers.cluster.status import changes, evaluation
from trainingclusters.controllers.cluster.status.enrichment import details_due
from trainingclusters.controllers.cluster.status.evaluation import Evaluation
from trainingclusters.controllers.common import freshness
from trainingclusters.controllers.common.conditions import (
    NOT_OBSERVED,
    ConditionValue,
    assemble,
    readiness,
    stored,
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
) -> Result[ClusterStatus]:
    """`read_requested_at` is when the spec, the source or a refresh last called for a new read.

    A change in usage or idle nodes alone is not written before `usage_due`. `minimums_lapsed` says that the
    minimums have been unmet since `previous`, in a status that could not be written. A Ready status that
    rests on reads begun at `confirm_from` or later is written even if nothing has changed.
    """
    stale_after = source.spec.effective_stale_after if source else DEFAULT_STALE_AFTER
    # The stored facts, unless they came through an earlier source of the same name.
    known = previous if source is None or previous.source_uid == source.meta.uid else ClusterStatus()
    if minimums_lapsed:
        known = known.replace(minimums_met_since=None)
    owned = source is not None and meta.owner_uid == source.meta.uid
    location, _ = spec.polled_as
    polled = source is not None and not source.spec.suspend and location in source.spec.polled_locations

    if source and source.spec.suspend:
        observation = Observation(fault=freshness.SUSPENDED)
    elif not polled:
        observation = Observation()
    elif not (owned and meta.generation == 1 and not previous.conditions):
        # The read that discovered an object is new enough for its first status.
        observation = freshness.usable(observation, known, meta, read_requested_at, now=now)

    unread = polled and observation.attempted is None
    wanted = freshness.usable_from(known, read_requested_at, now=now)
    if unread and (waiting := freshness.await_read(previous, wanted, read_requested_at, now=now)):
        return waiting
    if source and not known.conditions and (until := details_due(source.spec, observation)) and now < until:
        return Result(requeue_at=until)

    evaluated, fresh = _evaluate(meta, spec, known, source, observation, now)
    ready = evaluated.ready if fresh.stale is None else fresh.stale
    verdict = _verdict(
        ready, observation, evaluated.details, attempted=observation.attempted if polled else now
    )
    status = evaluated.facts.replace(
        observed_generation=meta.generation,
        conditions=assemble(
            ready=ready,
            others={
                "Synced": fresh.synced,
                "Degraded": NOT_OBSERVED if fresh.stale else evaluated.degraded,
                HEALTH_OBSERVED: NOT_OBSERVED if fresh.stale else evaluated.health,
                "MaintenanceScheduled": evaluation.of_maintenance(evaluated.facts.maintenance),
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
        last_handled_reconcile_at=freshness.acknowledged(
            verdict.read if observation.attempted else None, previous, meta, read_requested_at
        ),
        minimums_met_since=None if fresh.stale else evaluated.facts.minimums_met_since,
        not_found_since=evaluated.facts.not_found_since if fresh.synced.status == "True" else None,
    )

    changed = freshness.differs(status, previous)
    deferred = changed and now < usage_due and _only_usage_differs(status, previous)
    confirms = not verdict.obstacle and verdict.read and confirm_from and verdict.read >= confirm_from
    to_write, heartbeat = freshness.status_to_write(
        status, previous, meta, stale_after, now, changed=bool(confirms) or (changed and not deferred)
    )
    refreshing = polled and freshness.awaits_refresh(status, meta)
    needs_read = unread or (refreshing and (observation.attempted or read_requested_at) < read_requested_at)
    return Result(
        status=to_write,
        events=[
            *changes.events(evaluated.changes),
            *freshness.sync_events(previous, fresh.synced),
            *changes.ready_events(previous, ready),
        ],
        prune=source is not None and owned and _prunable(meta, source.spec, known, status, observation),
        read_since=wanted if needs_read else None if observation.fault else evaluated.read_since,
        details_since=None if observation.fault else evaluated.details_since,
        requeue_at=earliest(heartbeat, fresh.expires, evaluated.requeue_at, usage_due if deferred else None),
        settled=evaluated.cacheable
        and fresh.synced.status == "True"
        and not (changed or unread or refreshing or minimums_lapsed),
        verdict=verdict,
    )


def _verdict(
    ready: ConditionValue,
    observation: Observation,
    details: tuple[Detail, ...],
    *,
    attempted: datetime | None,
) -> ReadinessCheck:
    obstacle = None if ready.status == "True" else ready.reason
    if observation.fault or attempted is None:
        return ReadinessCheck(
            obstacle=observation.fault.reason if observation.fault else obstacle, read=attempted
        )
    found = [observation.details.get(each, DetailObservation()) for each in details]
    times = [attempted, *(each.attempted for each in found)]
    failing = next((each.fault.reason for each in found if each.fault), None)
    return ReadinessCheck(
        obstacle=obstacle or failing, read=None if None in times else earliest(*times), details=details
    )


def _evaluate(
    meta: Meta,
    spec: ClusterSpec,
    known: ClusterStatus,
    source: Source | None,
    observation: Observation,
    now: datetime,
) -> tuple[Evaluation, Freshness]:
    if source is None:
        message = (
            f"There is no TrainingClusterSource {spec.source_ref.name} in namespace {meta.namespace}."
            " Create it, or name another in spec.sourceRef."
        )
        return _not_evaluated(known, Fault(Reason.SOURCE_NOT_FOUND, message))
    if Detail.AUDIT not in source.spec.details:  # It is personal data, so it goes at once, outage or not.
        known = known.replace(history=tuple(each for each in known.history if each.origin != Origin.AUDIT))
    if why := _why_not_covered(spec, source, known, observation):
        return _not_evaluated(ClusterStatus(history=known.history), Fault(Reason.INVALID_SPEC, why))

    stale_after = source.spec.effective_stale_after
    if not _continuous(known, meta, stale_after, now):
        known = known.replace(minimums_met_since=None, not_found_since=None)
    contract = spec.readiness or Readiness()
    evaluated = from_stored = evaluation.of_stored(known, contract, now)
    if isinstance(observation.result, Absent):
        evaluated = evaluation.of_absence(
            observation.result, meta=meta, spec=spec, source=source, known=known, now=now
        )
    elif isinstance(observation.result, Packed):
        evaluated = evaluation.of_snapshot(
            observation.result.unpack(),
            observation=observation,
            contract=contract,
            source=source.spec,
            known=known,
            now=now,
        )
    if evaluated is not from_stored and observation.time:
        evaluated = replace(
            evaluated, facts=evaluated.facts.replace(last_sync_time=to_second(observation.time))
        )
    if observation.fault and evaluated.ready.status == "True" and not known.ready:
        # While reads fail, Ready may fall but never rise.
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
    """Why the source does not cover this cluster."""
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
    if observation.result is not None:
        return message if isinstance(observation.result, Excluded) else None
    if known.remote is not None:
        return None if source.spec.selects(known.remote.labels) else message
    return message if stored(known, "Ready") == readiness(Reason.INVALID_SPEC, message) else None


def _continuous(known: ClusterStatus, meta: Meta, stale_after: timedelta, now: datetime) -> bool:
    """Whether the stored status is for this spec, and recent enough for its timers to keep running."""
    fresh = known.last_sync_time is not None and -CLOCK_SKEW <= now - known.last_sync_time < 2 * stale_after
    return fresh and known.observed_generation == meta.generation


def _only_usage_differs(status: ClusterStatus, previous: ClusterStatus) -> bool:
    """Whether only the values of usage and idle counts differ. One that appears or vanishes is a change."""

    def without_idle(counts: NodeCounts) -> NodeCounts:
        return counts.replace(idle=counts.idle and 0)

    def without_usage(each: ClusterStatus) -> ClusterStatus:
        return each.replace(
            usage=each.usage and ClusterUsage(),
            node_counts=each.node_counts and without_idle(each.node_counts),
            pools=tuple(pool.replace(node_counts=without_idle(pool.node_counts)) for pool in each.pools),
            nodes_status=each.nodes_status and tuple(node.replace(usage=None) for node in each.nodes_status),
            topology=each.topology and tuple(group.replace(usage=None) for group in each.topology),
        )

    measured = previous.usage is not None or any(pool.node_counts.idle is not None for pool in previous.pools)
    return measured and not freshness.differs(without_usage(status), without_usage(previous))


def _prunable(
    meta: Meta, source: SourceSpec, known: ClusterStatus, status: ClusterStatus, observation: Observation
) -> bool:
    """Whether the stored status has shown the cluster gone for `pruneAfter`, and the latest read agrees."""
    absent, since = observation.result, status.not_found_since
    return (
        source.discovery.enabled
        and not meta.declared
        and isinstance(absent, Absent)
        and evaluation.absence_is_proven(absent, source, meta=meta, last_seen=status.last_seen_time)
        and observation.fault is None
        and observation.time is not None
        and since is not None
        and since == known.not_found_since
        # One second more, because the stored time is rounded down.
        and observation.time >= since + timedelta(seconds=1) + duration(source.discovery.prune_after)
    )
