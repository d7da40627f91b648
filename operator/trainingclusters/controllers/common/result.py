"""What a reconcile function asks the controller to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from trainingclusters.api.conditions import Event
from trainingclusters.model.base import Model
from trainingclusters.model.facts import Detail

S = TypeVar("S", bound=Model)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadinessCheck:
    """Whether a cluster could take a Job. Unlike the Ready condition, it outlasts no failed read."""

    obstacle: str | None
    """Why it could not, as a reason of Ready or Synced."""
    read: datetime | None
    """When the oldest of the reads that it rests on began. None while one has not been made."""
    details: tuple[Detail, ...] = ()
    """Those among these reads."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Generic[S]):
    status: S | None = None
    """None when there is nothing to write."""
    events: Sequence[Event] = ()
    """To be posted once the status is stored."""
    prune: bool = False
    read_since: datetime | None = None
    """The object is waiting for a read begun at this time or later."""
    details_since: datetime | None = None
    """It is waiting for reads of the details that Ready rests on, begun at this time or later."""
    requeue_at: datetime | None = None
    """When time alone could change this result."""
    settled: bool = False
    """The stored status is right, and no time that passes between successful reads could change it."""
    verdict: ReadinessCheck | None = None
    """Of a cluster, once its status is stored."""
