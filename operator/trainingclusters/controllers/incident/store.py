"""The incidents of one namespace, with the latest of each node, cluster and location at hand."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.incident import MAX_CLOSED, IncidentSpec, Outcome
from trainingclusters.api.kinds import INCIDENT
from trainingclusters.api.names import incident_name
from trainingclusters.controllers.incident.decide.causes import CAUSE_LOOKUP_WINDOW
from trainingclusters.controllers.incident.decide.history import IncidentSummary
from trainingclusters.controllers.records.store import Entry, RecordStore
from trainingclusters.model.identity import Aliases, Identity


@dataclass(slots=True, eq=False)
class IncidentEntry(Entry[IncidentSpec, IncidentSummary]):
    previous_end: datetime | None = None
    """When the node's previous outage ended."""
    looked_up: datetime | None = None
    """When the last successful lookup of the cause began."""

    @property
    def order(self) -> tuple[datetime, int, str]:
        return self.summary.start, len(self.name), self.name


class IncidentStore(RecordStore[IncidentEntry]):
    kind, max_closed = INCIDENT, MAX_CLOSED
    not_recorded, open_selector = "Incidents are not recorded", "spec.state=Open"

    def __init__(self, to_write: Callable[[Identity], None], *, edited: Callable[[Identity], None]) -> None:
        """`edited` is called for an identity whose object differs from what this store had."""
        super().__init__(to_write)
        self._edited = edited
        self.aliases = Aliases()
        self._latest: dict[Identity, dict[Identity, dict[str | None, IncidentEntry]]] = {}

    def locations(self) -> list[Identity]:
        return list(self._latest)

    def at(self, location: Identity) -> Mapping[Identity, Mapping[str | None, IncidentEntry]]:
        """The latest entry of each identity in a location, by cluster and then by node name.

        The gap of a cluster, or of the location itself, is under the node name None.
        """
        return self._latest.get(location, {})

    def latest(self, identity: Identity) -> IncidentEntry | None:
        return self.at(identity.whole_location).get(identity.whole_cluster, {}).get(identity.node_name)

    def open_at(self, location: Identity) -> Iterator[IncidentSpec]:
        latest = (entry.spec for nodes in self.at(location).values() for entry in nodes.values())
        return (spec for spec in latest if spec and spec.is_open)

    def put(self, spec: IncidentSpec) -> None:
        """Revises the identity's latest record if this is the same incident, and otherwise adds one."""
        last = self.latest(spec.identity)
        if last and last.summary.start == spec.start_time and (last.summary.end is None or not spec.is_open):
            self._revise(last, spec)
            return
        spec = spec.replace(project_number=self.aliases.project_number(spec.identity))
        stem = incident_name(spec.identity, spec.start_time)
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in names if each not in self.entries and each not in self.unreadable)
        entry = self.entries[name] = IncidentEntry(
            name, IncidentSummary.of(spec), spec, previous_end=last.summary.end if last else None
        )
        self._latest_by_node(spec.identity)[spec.node_name] = entry
        self._revise(entry, spec)

    def _take_in(self, name: str, wire: object, *, uid: str, version: str) -> None:
        old = self.entries.get(name)
        try:
            spec = IncidentSpec.model_validate(wire)
        except ValidationError:
            spec = None
        if not (spec and (spec.is_open or spec.is_plausible(clock.now()))):
            self.unreadable.add(name)
            if old:
                self.forget(old)
                self._edited(old.summary.identity)
            return
        self.unreadable.discard(name)
        self.aliases.learn(spec.identity, spec.project_number)
        if (
            old
            and self._is_unsaved(old)
            and spec.is_open
            and spec.identity == old.summary.identity
            and old.spec
        ):
            # It is this same outage, from an earlier leader or from a request whose reply was lost.
            old.uid, old.version = uid, version
            self._revise(old, old.spec.replace(start_time=spec.start_time))
            return
        if old:
            self.forget(old)
            self._edited(old.summary.identity)
        entry = self.entries[name] = IncidentEntry(name, IncidentSummary.of(spec), spec, uid, version)
        earlier, later = self._index(entry)
        # Two are open, as after a restore from a backup. The end of the earlier one was not seen.
        if earlier and earlier.spec and earlier.spec.is_open:
            self._revise(earlier, earlier.spec.closed(earlier.spec.start_time, Outcome.UNTRACKED))
        for each in filter(None, (earlier, later)):
            self.trim(each)
        if spec.is_open:
            self._edited(spec.identity)

    def apply_aliases(self) -> None:
        """Moves each record that names its project by number to the project's ID, where that is known."""
        spelled = self.aliases.with_project_id
        if all(spelled(location) == location for location in self._latest):
            return
        for entry in sorted(self.entries.values(), key=lambda each: each.order):
            if (identity := spelled(entry.summary.identity)) != entry.summary.identity:
                self.move(entry, identity)

    def move(self, entry: IncidentEntry, identity: Identity) -> None:
        """Moves a record to another spelling of its identity."""
        unsaved = self._is_unsaved(entry)
        self._unindex(entry)
        entry.summary = entry.summary._replace(identity=identity)
        if entry.spec:
            entry.spec = entry.spec.with_identity(identity).replace(
                project_number=self.aliases.project_number(identity)
            )
            if unsaved or entry.spec.is_open:
                self._revise(entry, entry.spec)
        earlier, later = self._index(entry)
        if not (earlier and (ongoing := earlier.spec) and ongoing.is_open):
            return
        # One outage had a record under each name. Only the latest may be open, so that one continues it.
        self._revise(earlier, ongoing.closed(later.summary.end or later.summary.start, Outcome.UNTRACKED))
        if later.summary.end:
            self.put(ongoing.replace(start_time=later.summary.end, continued=True))
        elif later.spec:
            self._revise(later, later.spec.replace(continued=True))

    def forget(self, entry: IncidentEntry) -> None:
        self._unindex(entry)
        super().forget(entry)

    def _index(self, entry: IncidentEntry) -> tuple[IncidentEntry | None, IncidentEntry]:
        """Makes the entry its identity's latest, unless a later one is. Returns the earlier and the later."""
        slot, node = self._latest_by_node(entry.summary.identity), entry.summary.identity.node_name
        earlier, later = slot.get(node), entry
        if earlier and earlier.order > later.order:
            earlier, later = later, earlier
        slot[node] = later
        return earlier, later

    def _unindex(self, entry: IncidentEntry) -> None:
        self.saved(entry)
        if self.latest(identity := entry.summary.identity) is entry:
            clusters = self._latest[identity.whole_location]
            del clusters[identity.whole_cluster][identity.node_name]
            if not clusters[identity.whole_cluster]:
                del clusters[identity.whole_cluster]
            if not clusters:
                del self._latest[identity.whole_location]

    def trim(self, entry: IncidentEntry) -> None:
        """Frees the spec of a closed and saved record that can neither be continued nor get a cause."""
        if entry.spec and (end := entry.summary.end) and not self._is_unsaved(entry):
            matters = entry.spec.outcome == Outcome.UNTRACKED or clock.now() - end <= CAUSE_LOOKUP_WINDOW
            if not (matters and self.latest(entry.summary.identity) is entry):
                entry.spec = None

    def drop_spec(self, identity: Identity) -> None:
        """Frees the spec of the latest record, if closed and saved, so that no outage continues it."""
        if (entry := self.latest(identity)) and entry.summary.end and not self._is_unsaved(entry):
            entry.spec = None

    def _latest_by_node(self, identity: Identity) -> dict[str | None, IncidentEntry]:
        return self._latest.setdefault(identity.whole_location, {}).setdefault(identity.whole_cluster, {})

    def _revise(self, entry: IncidentEntry, spec: IncidentSpec) -> None:
        entry.spec, entry.summary = spec, IncidentSummary.of(spec)
        self._queue(entry)
