"""Turns verdicts into conditions. The reason alone decides `Ready`, `Reconciling` and `Stalled`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from trainingclusters.api.base import to_second
from trainingclusters.api.conditions import Condition, Reason, TendedStatus, Truth

_READY = {Reason.RUNNING, Reason.SUCCEEDED}
_RECONCILING = {
    Reason.AWAITING_CLUSTER,
    Reason.CREATING,
    Reason.UPDATING,
    Reason.STOPPING,
    Reason.STABILIZING,
}
_STALLED = {
    Reason.INVALID_SPEC,
    Reason.PERMISSION_DENIED,
    Reason.API_DISABLED,
    Reason.INVALID_CREDENTIALS,
    Reason.NOT_FOUND,
    Reason.CLUSTER_ERROR,
}
_NOT_READY = _RECONCILING | _STALLED | {Reason.INSUFFICIENT_CAPACITY, Reason.POOL_NOT_FOUND}


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Truth
    reason: str
    message: str


NOT_OBSERVED = Verdict("Unknown", Reason.NOT_OBSERVED, "There is no fresh observation to judge.")


def readiness(reason: str, message: str) -> Verdict:
    return Verdict(
        "True" if reason in _READY else "False" if reason in _NOT_READY else "Unknown", reason, message
    )


def stored(status: TendedStatus, type_: str) -> Verdict | None:
    condition = status.condition(type_)
    return Verdict(condition.status, condition.reason, condition.message) if condition else None


def assemble(
    *,
    ready: Verdict,
    others: Mapping[str, Verdict | None],
    previous: TendedStatus,
    generation: int,
    now: datetime,
) -> tuple[Condition, ...]:
    flag = Verdict("True", ready.reason, ready.message)
    verdicts = {
        "Ready": ready,
        "Reconciling": flag if ready.reason in _RECONCILING else None,
        "Stalled": flag if ready.reason in _STALLED else None,
        **others,
    }

    def condition(type_: str, verdict: Verdict) -> Condition:
        before = previous.condition(type_)
        unmoved = before is not None and before.status == verdict.status
        return Condition(
            type=type_,
            status=verdict.status,
            reason=verdict.reason,
            message=verdict.message,
            last_transition_time=before.last_transition_time if before and unmoved else to_second(now),
            observed_generation=generation,
        )

    return tuple(condition(type_, verdict) for type_, verdict in verdicts.items() if verdict)
