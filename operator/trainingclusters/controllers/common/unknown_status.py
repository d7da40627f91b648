"""The statuses that withdraw Ready from an object whose true status cannot be computed or stored.

That happens when its spec is invalid, when the operator has a bug, and when the API server refuses the write.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta
from trainingclusters.api.source import DEFAULT_STALE_AFTER
from trainingclusters.controllers.cluster.status import changes
from trainingclusters.controllers.common import freshness
from trainingclusters.controllers.common.conditions import (
    NOT_OBSERVED,
    build_conditions,
    ready_condition,
    stored_condition,
)
from trainingclusters.controllers.common.freshness import S
from trainingclusters.controllers.common.result import Result
from trainingclusters.model.faults import Fault, Reason


def decide_invalid(meta: Meta, problem: str, blank: S, previous: S, now: datetime) -> Result[S]:
    """The status of an object whose spec is invalid. `blank` is an empty status of its kind."""
    message = f"{problem}. The API server should have refused this: are the CRDs those of this release?"
    status = _with_fault(blank, Fault(Reason.INVALID_SPEC, message), meta, previous, now)
    to_write, heartbeat = freshness.status_to_write(status, previous, meta, DEFAULT_STALE_AFTER, now)
    return Result(status=to_write, requeue_at=heartbeat)


def decide_after_bug(
    meta: Meta, previous: ClusterStatus, stale_after: timedelta, now: datetime
) -> Result[ClusterStatus]:
    """Turns Ready to Unknown, and keeps the facts."""
    message = "The operator failed while evaluating this cluster. Its log says where: please report it."
    return _withdraw_ready(previous, message, meta, previous, stale_after, now)


def decide_after_refusal(
    meta: Meta, previous: ClusterStatus, stale_after: timedelta, now: datetime
) -> Iterator[Result[ClusterStatus]]:
    """Statuses to try in turn. All turn Ready to Unknown, and each is smaller than the last.

    The API server may have refused the status for its content, so a smaller one may get through.
    """
    message = "The API server refuses this cluster's status. The source's Degraded condition says why."
    names = (
        "provider",
        "project",
        "endpoint",
        "source_uid",
        "last_sync_time",
        "last_handled_reconcile_at",
        "claims",
    )
    bare = ClusterStatus().replace(**{name: getattr(previous, name) for name in names})
    for facts in (previous, bare.replace(history=previous.history), bare):
        yield _withdraw_ready(facts, message, meta, previous, stale_after, now)


def _withdraw_ready(
    facts: ClusterStatus,
    message: str,
    meta: Meta,
    previous: ClusterStatus,
    stale_after: timedelta,
    now: datetime,
) -> Result[ClusterStatus]:
    facts = facts.replace(ready=False, minimums_met_since=None, not_found_since=None)
    status = _with_fault(facts, Fault(Reason.RECONCILE_FAILED, message), meta, previous, now)
    to_write, _ = freshness.status_to_write(status, previous, meta, stale_after, now)
    events = changes.ready_events(previous, ready_condition(Reason.RECONCILE_FAILED, message))
    return Result(status=to_write, events=events)


def _with_fault(facts: S, fault: Fault, meta: Meta, previous: S, now: datetime) -> S:
    others = {
        "Synced": freshness.stale_because(fault).synced,
        "Degraded": NOT_OBSERVED,
        HEALTH_OBSERVED: NOT_OBSERVED if isinstance(facts, ClusterStatus) else None,
        "MaintenanceScheduled": stored_condition(facts, "MaintenanceScheduled"),
    }
    ready = ready_condition(fault.reason, fault.message)
    conditions = build_conditions(
        ready=ready, others=others, previous=previous, generation=meta.generation, now=now
    )
    return facts.replace(observed_generation=meta.generation, conditions=conditions)
