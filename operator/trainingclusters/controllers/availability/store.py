"""The stretches of one namespace."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from sys import intern
from typing import NamedTuple, Self

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.availability import MAX_CLOSED_STRETCHES, AvailabilitySpec
from trainingclusters.api.kinds import AVAILABILITY
from trainingclusters.api.names import availability_name
from trainingclusters.api.source import SourceStatus
from trainingclusters.controllers.availability.decide.stretches import closed
from trainingclusters.controllers.records.store import Entry, RecordStore
from trainingclusters.model.identity import Identity


class StretchSummary(NamedTuple):
    identity: Identity
    start: datetime
    end: datetime | None

    @classmethod
    def of(cls, spec: AvailabilitySpec) -> Self:
        identity = Identity._make(each and intern(each) for each in spec.identity)
        return cls(identity, spec.start_time, None if spec.open else spec.observed_until)


StretchEntry = Entry[AvailabilitySpec, StretchSummary]


class StretchStore(RecordStore[StretchEntry]):
    kind, max_closed, not_recorded = AVAILABILITY, MAX_CLOSED_STRETCHES, "Availability is not recorded"

    def __init__(
        self, to_write: Callable[[Identity], None], *, earlier_status: Callable[[str], SourceStatus | None]
    ) -> None:
        """`earlier_status` gives the status of the source with some name, as the last leader left it."""
        super().__init__(to_write)
        self._earlier_status = earlier_status
        self.last_end: dict[Identity, datetime] = {}
        """When the latest closed stretch of each cluster, and of each location, ended."""
        self._extended: list[tuple[StretchEntry, AvailabilitySpec]] = []
        """The stretches that were found open, as they were stored, until `loaded` has checked their ends."""

    def put(self, spec: AvailabilitySpec) -> None:
        name = availability_name(spec.identity, spec.source or "", spec.start_time)
        self._revise(self.entries.setdefault(name, Entry(name, StretchSummary.of(spec), spec)), spec)

    def loaded(self) -> None:
        """Takes back the extension of a stretch if its source has since begun another under that cluster ID.

        The source's status then tells of the later one. A leader may have crashed before it closed the
        stretch of a replaced cluster, or its write may have arrived after another leader had taken over.
        """
        extended, self._extended = self._extended, []
        by_id: dict[Identity, list[StretchEntry]] = defaultdict(list)
        for each in self.entries.values() if extended else ():
            by_id[each.summary.identity._replace(fingerprint=None)].append(each)
        for entry, stored in extended:
            for other in by_id[stored.identity._replace(fingerprint=None)]:
                identity, start, _ = other.summary
                follows = other is not entry and stored.observed_until <= start < (entry.summary.end or start)
                if follows and other.name == availability_name(identity, stored.source or "", start):
                    self._revise(entry, closed(stored, stored.observed_until))

    def trim(self, entry: StretchEntry) -> None:
        if entry.summary.end and not self._is_unsaved(entry):
            entry.spec = None

    def forget(self, entry: StretchEntry) -> None:
        super().forget(entry)
        for each in (entry.summary.identity, entry.summary.identity.whole_location):
            if each in self.last_end and self.last_end[each] == entry.summary.end:
                del self.last_end[each]

    def _take_in(self, name: str, wire: object, *, uid: str, version: str) -> None:
        old = self.entries.get(name)
        if old and old.spec and (old.spec.open or self._is_unsaved(old)):
            # Only this leader knows what it has seen, so its own record replaces whatever is stored.
            old.uid, old.version = uid, version
            self._queue(old)
            return
        if old:
            self.forget(old)
        try:
            spec = AvailabilitySpec.model_validate(wire)
        except ValidationError:
            spec = None
        if not (spec and spec.is_plausible(clock.now())):
            self.unreadable.add(name)
            return
        self.unreadable.discard(name)
        entry = self.entries[name] = Entry(name, StretchSummary.of(spec), None, uid, version)
        if spec.open:  # An earlier leader had no time to close it, or it comes from a backup.
            self._revise(entry, closed(spec, spec.reach(self._earlier_status(spec.source or ""))))
            self._extended.append((entry, spec))
        else:
            self._note_end(entry.summary)

    def _revise(self, entry: StretchEntry, spec: AvailabilitySpec) -> None:
        entry.spec, entry.summary = spec, StretchSummary.of(spec)
        self._note_end(entry.summary)
        self._queue(entry)

    def _note_end(self, summary: StretchSummary) -> None:
        for each in (summary.identity, summary.identity.whole_location):
            if summary.end:
                self.last_end[each] = max(summary.end, self.last_end.get(each, summary.end))
