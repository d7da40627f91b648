"""Keeps the open stretch of one cluster and one source up to date, and decides when it is written or ends."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from trainingclusters.api.availability import REWRITE_AFTER, AvailabilitySpec, Counts
from trainingclusters.controllers.availability.decide.stretches import (
    closed,
    extend_stretch,
    longest_gap,
    start_stretch,
)
from trainingclusters.model.identity import Identity

# Half a period allows for jitter.
_LATE_AFTER_PERIODS = 1.5


class Meter:
    def __init__(self, cluster: Identity, source: str, put: Callable[[AvailabilitySpec], None]) -> None:
        """`put` is given each stretch that has to be written."""
        self._cluster, self._source, self._put = cluster, source, put
        self.stretch: AvailabilitySpec | None = None
        """The open stretch, as it was last given to `put`."""
        self._counts: tuple[Counts, ...] = ()
        self._read: datetime | None = None
        self._period = timedelta()
        """How far apart the reads are. That is the interval, unless they are slow without failing."""
        self._missed = False
        """Whether a poll since the last good read has failed, or has shown nothing that can be counted."""
        self.desired_seconds: Counter[str] = Counter()
        """The desired accelerator-seconds of each model, over all the stretches of this meter."""
        self.ready_seconds: Counter[str] = Counter()

    def observe(
        self,
        counts: tuple[Counts, ...],
        *,
        read: datetime,
        changed_at: datetime,
        first_arrived: datetime,
        unbroken_since: datetime,
        interval: timedelta,
    ) -> None:
        """Takes a successful read. If the counts are new, they count from `changed_at`.

        `read` is when it began, and `first_arrived` is when a read first came back with this result.
        A stretch starts no sooner than its counts arrived, as a slow read proves nothing of its own time.
        `unbroken_since` is when the poller's present run of successful reads began.
        """
        last, self._period = self._read or read, max(self._period, interval)
        if read < last or max(read - last, first_arrived - read) > longest_gap(self._period):
            self.end()
        if read != self._read:
            steady, self._missed = unbroken_since <= last and not self._missed, False
            self._period = max(interval, read - last) if steady else interval
        if self.stretch is None:
            if read == self._read:  # Its stretch has ended for lack of a later read.
                return
            start = max(read, first_arrived, changed_at)
            self._write(start_stretch(self._cluster, self._source, counts, start))
        else:
            self._add_seconds(int(read.timestamp()) - int(last.timestamp()))
            written = self.stretch.observed_until
            if counts != self._counts or read - written >= REWRITE_AFTER or read.month != written.month:
                for each in extend_stretch(self.stretch, counts, changed_at=changed_at, read=read):
                    self._write(each)
        self._counts, self._read = counts, read

    def miss(self, interval: timedelta) -> None:
        """Takes a poll that gave no counts. The wait for the next good read is then not mere slowness."""
        self._period, self._missed = interval, True

    def interrupted_at(self, now: datetime) -> datetime | None:
        """The last good read, if the stretch is still open though the next read has failed or is late."""
        late = self._read is not None and now - self._read > _LATE_AFTER_PERIODS * self._period
        return self._read if self.stretch and (self._missed or late) else None

    def end_if_overdue(self, now: datetime) -> None:
        if self._read and now - self._read > longest_gap(self._period):
            self.end()

    def end(self) -> None:
        """Ends the open stretch, if there is one, at its last good read."""
        if self.stretch and self._read:
            self._put(closed(self.stretch, self._read))
        self.stretch = None

    def _write(self, stretch: AvailabilitySpec) -> None:
        if stretch != self.stretch:
            self.stretch = stretch
            self._put(stretch)

    def _add_seconds(self, seconds: int) -> None:
        for each in self._counts:
            if each.desired:
                self.desired_seconds[each.model or ""] += each.desired * seconds
                self.ready_seconds[each.model or ""] += (each.ready or 0) * seconds
