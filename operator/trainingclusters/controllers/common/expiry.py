"""Computes the status that `trainingclusters expire` writes to a source or cluster that nobody renews.

It works on the stored JSON and not on the models, so that it drops no field that a later release has added.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from trainingclusters.model.base import stamp
from trainingclusters.model.faults import Reason

_LAPSED = "No operator has renewed this status. Check that one is running for this namespace."
_REMOVED = "The operator that kept this status has been removed."
# These conditions accompany Ready=False. If kept, they would make Helm and Flux fail or wait for a reason
# that may not hold any more.
_ONLY_WHILE_FALSE = ("Reconciling", "Stalled")


def expired(status: Mapping[str, Any], *, now: datetime, early: bool = False) -> dict[str, Any] | None:
    """The expired status, or None to leave it alone. With `early`, `validUntil` need not have passed."""
    conditions = status.get("conditions") or ()
    ready = next((each for each in conditions if each["type"] == "Ready"), None)
    if ready is None or (ready["reason"] == Reason.EXPIRED and not status.get("ready")):
        return None
    valid_until = status.get("validUntil")
    lapsed = not valid_until or datetime.fromisoformat(valid_until) <= now
    if not (lapsed or early):
        return None
    unknown = ready | {
        "status": "Unknown",
        "reason": Reason.EXPIRED.value,
        "message": _LAPSED if lapsed else _REMOVED,
        "lastTransitionTime": ready["lastTransitionTime"] if ready["status"] == "Unknown" else stamp(now),
    }
    kept = [
        unknown if each is ready else each for each in conditions if each["type"] not in _ONLY_WHILE_FALSE
    ]
    return {**status, "conditions": kept} | ({"ready": False} if "ready" in status else {})
