"""What `reconcile` is given, and what it asks the controller to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from trainingclusters.api.conditions import TendedStatus
from trainingclusters.api.meta import Meta
from trainingclusters.api.source import SourceSpec

S = TypeVar("S", bound=TendedStatus)


@dataclass(frozen=True, slots=True)
class Source:
    meta: Meta
    spec: SourceSpec


@dataclass(frozen=True, slots=True)
class Event:
    reason: str
    message: str
    warning: bool = False
    node: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome(Generic[S]):
    status: S | None = None
    """None when there is nothing to write."""
    events: Sequence[Event] = ()
    """To be posted once the status is stored."""
    prune: bool = False
    read_since: datetime | None = None
    """The object is waiting for a read begun at this time or later."""
    wake_at: datetime | None = None
    """When time alone could change this outcome."""


def earliest(*times: datetime | None) -> datetime | None:
    return min((time for time in times if time is not None), default=None)
