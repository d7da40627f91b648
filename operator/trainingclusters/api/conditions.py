"""Conditions, events, and the part of a status that sources and clusters share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from trainingclusters.model.base import LongText, Model, Time
from trainingclusters.model.faults import Unavailable

HEALTH_OBSERVED = "HealthObserved"


@dataclass(frozen=True, slots=True)
class Event:
    """A Kubernetes event to post."""

    reason: str
    message: str
    warning: bool = False
    node: str | None = None
    """The remote node that the event is about, if any."""
    identity: str | None = None
    """A key for deduplication: the object gets one event with this key, even across a change of leader."""


Truth = Literal["True", "False", "Unknown"]


class Condition(Model):
    type: str
    """Ready, Synced, Degraded, Reconciling, Stalled, HealthObserved or MaintenanceScheduled."""
    status: Truth
    """True, False or Unknown."""
    reason: str
    """One stable word for programs."""
    message: LongText
    """The cause and, where there is one, the fix."""
    last_transition_time: Time
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this condition judges."""


class CommonStatus(Model):
    observed_generation: int = -1
    """The generation of the spec that this status answers; -1 until the operator has seen the object."""
    conditions: Annotated[
        tuple[Condition, ...],
        Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
    ] = ()
    """Ready, Synced and Degraded are always present; Reconciling and Stalled only when True."""
    last_sync_time: Time | None = None
    """The last successful read, as of this write. An unchanged read causes no write."""
    valid_until: Time | None = None
    """Past this time no operator is updating the object, and nothing in this status should be trusted."""
    last_handled_reconcile_at: str | None = None
    """The value of the reconcile.fluxcd.io/requestedAt annotation for which a read was last made."""
    unavailable: tuple[Unavailable, ...] = ()
    """What was asked for and could not be read, or the provider does not offer."""

    def condition(self, type_: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type_), None)
