"""What a `decide_*` function asks its reconciler to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from trainingclusters.api.cluster import Room
from trainingclusters.api.conditions import Event
from trainingclusters.model.base import Model
from trainingclusters.model.facts import Detail

S = TypeVar("S", bound=Model)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadinessCheck:
    """Whether a cluster could take held pods at present.

    It is stricter than the Ready condition, which stays True for `staleAfter` while reads fail.
    """

    reason: str | None
    """Why the cluster could not take them, as a reason of Ready or Synced. None if it could."""
    read: datetime | None
    """When the oldest of the reads behind this check began. None if one of them has not been made yet."""
    details: tuple[Detail, ...] = ()
    """The details whose reads the check depends on."""
    room: tuple[Room, ...] | None = None
    """The free accelerators in these reads. The stored ones may be older."""
    free_without_delay: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Generic[S]):
    status: S | None = None
    """The status to write, or None if there is nothing to write."""
    events: Sequence[Event] = ()
    """The events to post once the status is stored."""
    prune: bool = False
    """Whether to delete the object, because what it mirrors has gone."""
    read_since: datetime | None = None
    """Asks the poller for a read that begins at this time or later."""
    details_since: datetime | None = None
    """Asks for reads of the details that Ready depends on, which begin at this time or later."""
    requeue_at: datetime | None = None
    """When to reconcile again, because time alone could change the result."""
    settled: bool = False
    """The stored status is right, and stays right for as long as reads keep returning the same. The
    reconciler may then renew it with `cluster.heartbeat`, without computing it again."""
    readiness_check: ReadinessCheck | None = None
    """For a cluster, the answer to give to held pods once the status is stored."""
