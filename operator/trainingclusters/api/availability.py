"""`TrainingAvailability`: what one remote cluster desired and delivered, while one source watched it.

An incident says what failed. It cannot say that nothing failed, or out of how much. These records do, and
time that none of them covers was not observed. The unbroken time that one record covers is a *stretch*.
"""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from trainingclusters.api.record import RecordSpec
from trainingclusters.api.source import SourceStatus
from trainingclusters.model.base import Count, LineText, Model, ShortText, Time, to_second

AVAILABILITY_DETAIL = "Availability"
"""The `detail` under which a source's `status.unavailable` says that availability cannot be recorded."""
MAX_STEPS = 500
"""A stretch that has this many steps ends at its next change, and another goes on from there."""
MAX_CLOSED_STRETCHES = 50_000
"""The most closed stretches that one namespace keeps. Beyond that, the shortest are deleted."""
REWRITE_AFTER = timedelta(hours=1)
"""An open stretch in which nothing changes is written this often."""


class CapacityKey(NamedTuple):
    """The accelerators of a cluster that are counted together."""

    model: str | None
    reservation: str | None

    @property
    def order(self) -> tuple[str, str]:
        return self.model or "", self.reservation or ""


class Counts(Model):
    """How many accelerators of one model and reservation a cluster desires and delivers."""

    model: ShortText | None = None
    """Their short name, such as H100. Absent where it is not known, or the cluster has none."""
    reservation: LineText | None = None
    """The reservation that their nodes draw on."""
    state: ShortText
    """The state of the cluster. While it is Creating or Stopping, every count is 0."""
    desired: Count | None = None
    """Accelerators that should exist. Absent when that is not known."""
    present: Count | None = None
    """Accelerators on nodes that exist and are not still being prepared. Absent when that is not known."""
    ready: Count | None = None
    """Accelerators that a job could use: for each pool, at most those desired. Absent when not known."""
    partition_down: Count | None = None
    """Desired accelerators that are not ready only because no partition of their node is up."""
    cause: ShortText | None = None
    """ClusterError or LoginUnavailable, while that leaves no accelerator ready."""

    @property
    def key(self) -> CapacityKey:
        return CapacityKey(self.model, self.reservation)

    @property
    def has_accelerators(self) -> bool:
        """Whether any are desired or present, or may be."""
        return self.desired != 0 or bool(self.present)


class Step(Counts):
    time: Time
    """The read that first showed these counts. They hold until the next step of this model and reservation.
    """


class AvailabilitySpec(RecordSpec):
    cluster_id: ShortText
    """The cluster's ID at the provider."""
    source: ShortText | None = None
    """The name of the TrainingClusterSource that watched the cluster."""
    start_time: Time
    """The first read of the stretch."""
    observed_until: Time
    """Its last read, as of this write."""
    open: bool | None = None
    """True while the stretch goes on. It then reaches as far as its source's status shows reads to succeed.
    """
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    """One for each change in each model and reservation, oldest first."""

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        times = [self.start_time, *(each.time for each in self.steps), self.observed_until]
        if times[0] != times[1] or any(earlier > later for earlier, later in pairwise(times)):
            raise ValueError("the steps must be in order, from startTime to observedUntil")
        if any(
            each.desired is not None and (each.ready is None or each.ready > each.desired)
            for each in self.steps
        ):
            raise ValueError("a step that has desired needs a ready that is no greater")
        return self

    @property
    def is_open(self) -> bool:
        return bool(self.open)

    @property
    def last_read(self) -> datetime:
        return self.observed_until

    def reach(self, source: SourceStatus | None, *, now: datetime | None = None) -> datetime:
        """Up to when the cluster is known to have been observed, given the stored status of the source.

        An unchanged read is not written, so an open stretch goes on past `observedUntil`: up to the source's
        last stored read or, for a caller that gives `now`, up to then while the source is being read.
        """
        if not (self.open and source and source.last_sync_time):
            return self.observed_until
        if any(each.detail == AVAILABILITY_DETAIL for each in source.unavailable):
            return self.observed_until  # A change may have been seen that could not be stored.
        synced = source.condition("Synced")
        live = now and synced and synced.status == "True" and source.valid_until and now < source.valid_until
        read = now if now and live else source.last_sync_time
        # A stretch that has missed its hourly write has no operator, whatever keeps its source up to date.
        unwritten = min(read - self.observed_until, 1.25 * REWRITE_AFTER)
        return to_second(self.observed_until + max(unwritten, timedelta()))
