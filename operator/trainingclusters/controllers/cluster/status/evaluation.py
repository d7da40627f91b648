"""Evaluates a cluster: gives the facts of its status, and the values of its conditions.

There is one function for each thing that may be known: a snapshot, the cluster's absence, or only the stored
status. None of them checks the age of the read. `decide_cluster` overrides their Ready if it is stale.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus, MaintenanceWindow
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.readiness import Readiness
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.status import changes, history
from trainingclusters.controllers.cluster.status.capacity import (
    Capacity,
    DetailFreshness,
    evaluate_capacity,
    needed_details,
)
from trainingclusters.controllers.cluster.status.enrichment import Details, empty_list_trusted_at
from trainingclusters.controllers.cluster.status.facts import build_facts
from trainingclusters.controllers.cluster.status.health import health_observed
from trainingclusters.controllers.cluster.status.room import room_of, shows_free_without_delay
from trainingclusters.controllers.common.conditions import (
    NOT_OBSERVED,
    ConditionValue,
    ready_condition,
    stored_condition,
)
from trainingclusters.model.base import clip, duration, earliest, stamp, to_second
from trainingclusters.model.facts import Detail, Health, HistoryEntry, Node, NodeCounts, State, is_recreated
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Absent, Observation, Snapshot
from trainingclusters.wording import count, join_truncated, sentences


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    facts: ClusterStatus
    """The status without its conditions."""
    ready: ConditionValue
    degraded: ConditionValue = NOT_OBSERVED
    health: ConditionValue = NOT_OBSERVED
    changes: Sequence[HistoryEntry] = ()
    """The new history entries, from which the events are made."""
    read_since: datetime | None = None
    """This and the next two fields mean what they do in `Result`."""
    details_since: datetime | None = None
    requeue_at: datetime | None = None
    can_settle: bool = False
    """Whether it stays right for as long as reads of the cluster and its details keep returning the same."""
    details: tuple[Detail, ...] = ()
    """The details that Ready depends on. There are none if the cluster's state alone decides."""
    free_without_delay: bool = False
    """Whether a job that starts shows in `facts.room` with the very next read."""


def evaluate_absence(
    absent: Absent, *, meta: Meta, spec: ClusterSpec, source: Source, known: ClusterStatus, now: datetime
) -> Evaluation:
    """Evaluates a cluster that the provider does not have: it is either awaited or has gone."""
    owned, discovery = meta.owner_uid == source.meta.uid, source.spec.discovery
    facts = ClusterStatus(state=State.NOT_FOUND, remote=known.remote)
    what = f"cluster {spec.cluster_id} in {spec.location}"
    if known.remote is None and not owned:
        message = f"There is no {what} yet. If there should be, check spec.clusterId and spec.location."
        return Evaluation(facts=facts, ready=ready_condition(Reason.AWAITING_CLUSTER, message))

    since = known.not_found_since
    if since is None or (absent.since is not None and since < to_second(absent.since)):
        since = to_second(now)
    last_seen = known.last_seen_time
    if known.state != State.NOT_FOUND:
        last_seen = to_second(absent.last_seen) if absent.last_seen else known.last_sync_time
    if meta.externally_managed or not (owned and discovery.enabled):
        next_step = "Create it again, or delete this object."
    elif absence_is_proven(absent, source.spec, meta=meta, last_seen=last_seen):
        next_step = f"This object is deleted once that has held for {discovery.prune_after}."
    else:
        next_step = "No cluster that was known before is listed either, so this object is not pruned."
    new = changes.history_entries(known, facts, nodes=None, recreated=False, now=now)
    merged = history.merge(known.history, new=new, reported=())
    return Evaluation(
        facts=facts.replace(not_found_since=since, last_seen_time=last_seen, history=merged),
        ready=ready_condition(Reason.NOT_FOUND, f"The provider no longer has {what}. {next_step}"),
        changes=new,
    )


def absence_is_proven(absent: Absent, source: SourceSpec, *, meta: Meta, last_seen: datetime | None) -> bool:
    """Whether an absence is certain enough to prune an object for.

    If the provider does not document its not-found answer, a key for another account would look the same. So
    some cluster that was known before this one went must still be listed.
    """
    peer, existed = absent.oldest_peer_seen, max(meta.created, last_seen or meta.created)
    return source.info.confirms_absence or (peer is not None and peer <= existed)


def evaluate_snapshot(
    snapshot: Snapshot,
    *,
    observation: Observation,
    readiness: Readiness,
    source: SourceSpec,
    known: ClusterStatus,
    now: datetime,
) -> Evaluation:
    """Evaluates a cluster that has been read."""
    recreated = is_recreated(known.remote, snapshot.remote)
    inherited = ClusterStatus() if recreated else known
    details = Details.unpack(source.polled_details, observation)
    trusted_at = empty_list_trusted_at(snapshot, observation, source)
    facts, nodes = build_facts(
        snapshot, details=details, known=inherited, now=now, empty_list_unconfirmed=trusted_at is not None
    )

    health = health_observed(snapshot, nodes, details, source.info, inherited)
    needed = needed_details(readiness, source, snapshot)
    # A stored Ready that was decided without Health does not count once that is turned on.
    outdated = Detail.HEALTH in needed and health.status == "False"
    until = (observation.first_seen or now) + source.effective_stale_after
    detail_freshness = DetailFreshness(
        details=details,
        lifetime=source.detail_lifetime,
        stored=inherited,
        stored_valid_until=until if inherited.minimums_met_since and not outdated else None,
        needed=needed,
    )
    capacity = evaluate_capacity(
        readiness, snapshot=snapshot, nodes=nodes, freshness=detail_freshness, now=now
    )
    warning = health.message if health.reason == Reason.DRAINS_UNSEEN and not needed else None
    ready = _ready(snapshot, capacity, readiness, warning=warning)
    unread = [each for each in needed if details.pending(each) or details.failing(each)]
    if ready.status == "True" and unread and not inherited.ready:
        # Earlier values are good enough to keep Ready across a restart or a fault, but not to grant it.
        ready = ready_condition(Reason.CAPACITY_UNKNOWN, detail_freshness.unread_message(unread[0]))

    met_since = stable_at = None
    if ready.status == "True":
        met_since, stable_at = _stabilization(readiness, observation, needed, source, inherited, now)
    if stable_at:
        wait = f"The cluster must stay ready for {readiness.stable_for}, until {stamp(stable_at)}."
        ready = ready_condition(Reason.STABILIZING, sentences(wait, ready.message))

    room = None
    if any(map(details.carried_over, needed)):
        room = inherited.room  # So that a restart writes nothing. No pod is released before they are read.
    elif capacity.counted is not None:
        room = room_of(capacity.counted, readiness=readiness, snapshot=snapshot, details=details)

    new = changes.history_entries(known, facts, nodes=nodes, recreated=recreated, now=now)
    reported = [*snapshot.events, *(entry for data in details.data.values() for entry in data.history)]
    merged = history.merge(known.history, new=new, reported=reported)
    first_seen = inherited.first_seen_time or to_second(observation.time or now)
    # Passing either time changes nothing by itself: it takes a read that begins after it.
    read_at = earliest(stable_at, trusted_at if nodes is None else None)
    read_is_due = read_at is not None and read_at <= now
    nodes_decide = snapshot.state == State.RUNNING or (
        snapshot.state == State.UPDATING and readiness.allow_updating
    )
    return Evaluation(
        facts=facts.replace(
            room=room, history=merged, minimums_met_since=met_since, first_seen_time=first_seen
        ),
        ready=ready,
        degraded=_degraded(snapshot, nodes, facts.node_counts or NodeCounts()),
        health=health,
        changes=new,
        read_since=read_at if read_is_due else None,
        details_since=stable_at if stable_at and stable_at <= now else None,
        requeue_at=earliest(capacity.changes_at, capacity.stale_at, None if read_is_due else read_at),
        # A stale detail leaves the capacity unknown, and a read that returns the same ends that.
        can_settle=not (stable_at or snapshot.lists_no_nodes or capacity.changes_at or unread)
        and capacity.shortfall != Reason.CAPACITY_UNKNOWN,
        details=tuple(each for each in needed if each in source.polled_details and nodes_decide),
        free_without_delay=shows_free_without_delay(capacity.counted or ()),
    )


def _stabilization(
    readiness: Readiness,
    observation: Observation,
    needed: Collection[Detail],
    source: SourceSpec,
    known: ClusterStatus,
    now: datetime,
) -> tuple[datetime, datetime | None]:
    """Since when the minimums have been met, and when `stableFor` ends, if Ready still waits for that."""
    met_since = known.minimums_met_since or to_second(now)
    if not (stable_for := duration(readiness.stable_for or "0s")):
        return met_since, None
    if _had_gap(observation, known, source):
        met_since = to_second(now)
    # Only reads that began after the wait can end it: time that passes unobserved proves nothing.
    reads = [observation.time]
    if not known.ready:
        reads += [each.time for name, each in observation.details.items() if name in needed]
    stable_at = met_since + stable_for
    return met_since, stable_at if any(each is None or each < stable_at for each in reads) else None


def _had_gap(observation: Observation, known: ClusterStatus, source: SourceSpec) -> bool:
    """Whether the reads have had a gap since the stored status, which makes `stableFor` start again.

    While the cluster is stabilizing, any gap counts. Once it is Ready, only a gap of `staleAfter` does, as it
    would without `stableFor`. The stored time of the last read may itself lag by that much, and by a poll.
    """
    if not (observation.watched_since and known.last_sync_time):
        return False
    tolerated = source.effective_stale_after + 2 * duration(source.interval) if known.ready else timedelta()
    return to_second(observation.watched_since) - known.last_sync_time > tolerated


def _ready(
    snapshot: Snapshot, capacity: Capacity, readiness: Readiness, *, warning: str | None
) -> ConditionValue:
    """Ready, from the cluster's state and its capacity. `warning` is added wherever the nodes decide."""
    state, detail = snapshot.state, clip(snapshot.detail or "", 512)
    reason: str
    if state == State.ERROR:
        reason, message = Reason.CLUSTER_ERROR, sentences("The provider reports an error.", detail)
    elif state == State.UPDATING and readiness.allow_updating and capacity.shortfall is None:
        reason, message = Reason.RUNNING, f"An update is under way, and the minimums hold. {capacity.message}"
    elif state in (State.CREATING, State.UPDATING, State.STOPPING):
        reason, message = state, sentences(f"The cluster is {state.lower()}.", detail)
    elif state == State.RUNNING:
        reason, message = capacity.shortfall or Reason.RUNNING, capacity.message
    else:
        word = snapshot.provider_state
        unknown = f"The provider's state {word} is not one that this release knows."
        reason = Reason.UNKNOWN_STATE
        message = sentences(unknown if word else "The cluster's state cannot be told.", detail)
    counted = state == State.RUNNING or reason == Reason.RUNNING
    return ready_condition(reason, sentences(message, snapshot.advice, warning if counted else None))


def _degraded(snapshot: Snapshot, nodes: Sequence[Node] | None, counts: NodeCounts) -> ConditionValue:
    if snapshot.state == State.ERROR:
        return ConditionValue("True", Reason.CLUSTER_ERROR, "The provider reports an error.")
    if snapshot.failed_update:
        return ConditionValue("True", Reason.UPDATE_FAILED, snapshot.failed_update)
    if nodes is None:
        return NOT_OBSERVED
    if unhealthy := [node.name for node in nodes if node.health == Health.UNHEALTHY]:
        return ConditionValue(
            "True", Reason.NODES_UNHEALTHY, f"Unhealthy: {join_truncated(unhealthy, most=5)}."
        )
    if snapshot.state == State.RUNNING and (counts.ready or 0) < (counts.desired or 0):
        message = f"Ready nodes: {counts.ready} of {counts.desired} desired."
        return ConditionValue("True", Reason.BELOW_DESIRED, message)
    if nodes and all(node.health == Health.UNKNOWN for node in nodes):
        return ConditionValue("Unknown", Reason.NOT_OBSERVED, "No node's health is known.")
    return ConditionValue("False", Reason.AS_EXPECTED, "No node is unhealthy.")


def evaluate_stored(known: ClusterStatus, readiness: Readiness, now: datetime) -> Evaluation:
    """Evaluates a cluster without a read. Its conditions stand, unless a maintenance window has come near."""
    unchanged = Evaluation(
        facts=known,
        ready=stored_condition(known, "Ready") or NOT_OBSERVED,
        degraded=stored_condition(known, "Degraded") or NOT_OBSERVED,
        health=stored_condition(known, HEALTH_OBSERVED) or NOT_OBSERVED,
    )
    if not (known.ready and known.last_sync_time and readiness.no_maintenance_within):
        return unchanged
    margin, judged = duration(readiness.no_maintenance_within), known.last_sync_time
    starts = (each.window_start for each in known.maintenance or () if each.window_start)
    near_at = earliest(*(start - margin for start in starts if start > judged + margin))
    if near_at is None or now < near_at:
        return replace(unchanged, requeue_at=near_at)
    message = "A maintenance window has come near since the cluster was last read."
    return replace(
        unchanged,
        facts=known.replace(minimums_met_since=None),
        ready=ready_condition(Reason.CAPACITY_UNKNOWN, message),
    )


def maintenance_condition(windows: Sequence[MaintenanceWindow] | None) -> ConditionValue | None:
    if windows is None:
        return None
    if not windows:
        return ConditionValue("False", Reason.NONE_SCHEDULED, "No maintenance is announced.")
    first = earliest(*(window.window_start for window in windows))
    nodes = count(sum(window.nodes for window in windows), "node")
    when = f", first at {stamp(first)}" if first else ""
    return ConditionValue("True", Reason.SCHEDULED, f"Maintenance is announced for {nodes}{when}.")
