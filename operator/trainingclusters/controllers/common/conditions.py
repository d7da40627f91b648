"""Builds the conditions of a status.

The reason of `Ready` alone decides its truth, and whether `Reconciling` or `Stalled` is set. A reason that
none of the sets below lists makes Ready Unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from trainingclusters.api.conditions import CommonStatus, Condition, Truth
from trainingclusters.model.base import to_second
from trainingclusters.model.faults import Reason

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
    Reason.ENDPOINT_NOT_ALLOWED,
    Reason.NOT_FOUND,
    Reason.CLUSTER_ERROR,
}
_SHORTFALLS = {
    Reason.INSUFFICIENT_CAPACITY,
    Reason.POOL_NOT_FOUND,
    Reason.PARTITION_NOT_FOUND,
    Reason.LOGIN_UNAVAILABLE,
}
_NOT_READY = _RECONCILING | _STALLED | _SHORTFALLS


@dataclass(frozen=True, slots=True)
class ConditionValue:
    """What a condition says, without its type and times."""

    status: Truth
    reason: str
    message: str


NOT_OBSERVED = ConditionValue("Unknown", Reason.NOT_OBSERVED, "There is no fresh observation to judge.")


def ready_condition(reason: str, message: str) -> ConditionValue:
    """The value of Ready for a reason."""
    return ConditionValue(
        "True" if reason in _READY else "False" if reason in _NOT_READY else "Unknown", reason, message
    )


def stored_condition(status: CommonStatus, type_: str) -> ConditionValue | None:
    """The value of one condition in a status, if it has that condition."""
    condition = status.condition(type_)
    return ConditionValue(condition.status, condition.reason, condition.message) if condition else None


def build_conditions(
    *,
    ready: ConditionValue,
    others: Mapping[str, ConditionValue | None],
    previous: CommonStatus,
    generation: int,
    now: datetime,
) -> tuple[Condition, ...]:
    """The conditions of a new status. One of `others` that is None is left out.

    A condition keeps its `lastTransitionTime` from `previous` unless its truth has changed.
    """
    flag = ConditionValue("True", ready.reason, ready.message)
    values = {
        "Ready": ready,
        "Reconciling": flag if ready.reason in _RECONCILING else None,
        "Stalled": flag if ready.reason in _STALLED else None,
        **others,
    }

    def condition(type_: str, value: ConditionValue) -> Condition:
        before = previous.condition(type_)
        unchanged = before is not None and before.status == value.status
        return Condition(
            type=type_,
            status=value.status,
            reason=value.reason,
            message=value.message,
            last_transition_time=before.last_transition_time if before and unchanged else to_second(now),
            observed_generation=generation,
        )

    return tuple(condition(type_, value) for type_, value in values.items() if value)
