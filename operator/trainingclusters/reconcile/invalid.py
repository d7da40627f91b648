"""The status of an object whose spec got past the API server, but not past the models."""

from datetime import datetime

from trainingclusters.api.conditions import Fault, Reason
from trainingclusters.api.meta import Meta
from trainingclusters.api.source import DEFAULT_PATIENCE
from trainingclusters.reconcile import freshness
from trainingclusters.reconcile.conditions import NOT_OBSERVED, assemble, readiness
from trainingclusters.reconcile.outcome import Outcome, S


def reconcile_invalid(*, meta: Meta, problem: str, blank: S, previous: S, now: datetime) -> Outcome[S]:
    message = f"{problem}. The API server should have refused this: are the CRDs those of this release?"
    conditions = assemble(
        ready=readiness(Reason.INVALID_SPEC, message),
        others={
            "Synced": freshness.blinded(Fault(Reason.INVALID_SPEC, message)).synced,
            "Degraded": NOT_OBSERVED,
        },
        previous=previous,
        generation=meta.generation,
        now=now,
    )
    status = blank.but(observed_generation=meta.generation, conditions=conditions)
    changed = freshness.differs(status, previous)
    to_write, heartbeat = freshness.settle(
        status, changed=changed, previous=previous, uid=meta.uid, patience=DEFAULT_PATIENCE, now=now
    )
    return Outcome(status=to_write, wake_at=heartbeat)
