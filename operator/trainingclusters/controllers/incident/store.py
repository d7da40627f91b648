"""The leader's account of the incidents. A decision enters it at once, and `storage` writes it afterwards."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.incident import IncidentSpec, Outcome
from trainingclusters.api.names import incident_name
from trainingclusters.controllers.incident.decide.causes import CAUSE_LOOKUP_WINDOW
from trainingclusters.controllers.incident.decide.history import IncidentSummary
from trainingclusters.model.identity import Aliases, Identity


@dataclass(slots=True, eq=False)
class Entry:
    name: str
    brief: IncidentSummary
    spec: IncidentSpec | None
    """Dropped once it no longer matters, as it takes five times the memory of the rest."""
    uid: str | None = None
    version: str | None = None
    """None until the object exists."""
    previous_end: datetime | None = None
    """Of the node's outage before this one."""
    looked_up: datetime | None = None
    """When the provider last answered about its cause."""

    @property
    def order(self) -> tuple[datetime, int, str]:
        return self.brief.start, len(self.name), self.name


class IncidentStore:
    """Of one namespace."""

    def __init__(self, *, to_write: Callable[[Identity], None], edited: Callable[[Identity], None]) -> None:
        """`edited` is told where a record has turned out to be other than this ledger had it."""
        self._to_write, self._edited = to_write, edited
        self.entries: dict[str, Entry] = {}
        self.unreadable: set[str] = set()
        """Names of records that someone has spoilt. They are left alone."""
        self.unsaved: dict[Identity, list[Entry]] = {}
        self.aliases = Aliases()
        self._latest: dict[Identity, dict[Identity, dict[str | None, Entry]]] = {}

    def holds(self, entry: Entry) -> bool:
        return self.entries.get(entry.name) is entry

    def locations(self) -> list[Identity]:
        return list(self._latest)

    def at(self, location: Identity) -> Mapping[Identity, Mapping[str | None, Entry]]:
        """The latest record of each identity, by cluster and node name. The location's own is among them."""
        return self._latest.get(location, {})

    def latest(self, identity: Identity) -> Entry | None:
        return self.at(identity.whole_location).get(identity.whole_cluster, {}).get(identity.node_name)

    def open_at(self, location: Identity) -> Iterator[IncidentSpec]:
        latest = (entry.spec for nodes in self.at(location).values() for entry in nodes.values())
        return (spec for spec in latest if spec and spec.is_open)

    def put(self, spec: IncidentSpec) -> None:
        """Revises the identity's latest record, or else adds one."""
        last = self.latest(spec.identity)
        if last and last.brief.start == spec.start_time and (last.brief.end is None or not spec.is_open):
            self._revise(last, spec)
            return
        spec = spec.replace(project_number=self.aliases.project_number(spec.identity))
        stem = incident_name(spec.identity, spec.start_time)
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in names if each not in self.entries and each not in self.unreadable)
        entry = self.entries[name] = Entry(
            name, IncidentSummary.of(spec), spec, previous_end=last.brief.end if last else None
        )
        self._slot(spec.identity)[spec.node_name] = entry
        self._revise(entry, spec)

    def saved(self, entry: Entry) -> None:
        if self._is_unsaved(entry):
            (waiting := self.unsaved[entry.brief.identity]).remove(entry)
            if not waiting:
                del self.unsaved[entry.brief.identity]

    def see(self, body: Mapping[str, Any], *, newest: bool = False) -> None:
        """Takes in a stored record. One known to be the `newest` wins even after etcd has been restored."""
        name, uid, version = (body["metadata"][key] for key in ("name", "uid", "resourceVersion"))
        old = self.entries.get(name)
        if old and old.version and int(version) <= int(old.version) and not newest:
            return
        try:
            spec = IncidentSpec.model_validate(body.get("spec"))
        except ValidationError:
            self.unreadable.add(name)
            if old:
                self.forget(old)
                self._edited(old.brief.identity)
            return
        self.unreadable.discard(name)
        self.aliases.learn(spec.identity, spec.project_number)
        if (
            old
            and self._is_unsaved(old)
            and spec.is_open
            and spec.identity == old.brief.identity
            and old.spec
        ):
            # It is this same outage, from an earlier leader or from a request whose reply was lost.
            old.uid, old.version = uid, version
            self._revise(old, old.spec.replace(start_time=spec.start_time))
            return
        if old:
            self.forget(old)
            self._edited(old.brief.identity)
        entry = self.entries[name] = Entry(name, IncidentSummary.of(spec), spec, uid, version)
        earlier, later = self._file(entry)
        if earlier and earlier.spec and earlier.spec.is_open:  # As after a restore. Its end was not seen.
            self._revise(earlier, earlier.spec.closed(earlier.spec.start_time, Outcome.UNTRACKED))
        for each in filter(None, (earlier, later)):
            self.trim(each)
        if spec.is_open:
            self._edited(spec.identity)

    def respell(self) -> None:
        """Files each record under the spelling of its identity that `aliases` now gives."""
        spelled = self.aliases.with_project_id
        if all(spelled(location) == location for location in self._latest):
            return
        for entry in sorted(self.entries.values(), key=lambda each: each.order):
            if (identity := spelled(entry.brief.identity)) != entry.brief.identity:
                self.move(entry, identity)

    def move(self, entry: Entry, identity: Identity) -> None:
        """Files a record under another name for its identity."""
        unsaved = self._is_unsaved(entry)
        self._unfile(entry)
        entry.brief = entry.brief._replace(identity=identity)
        if entry.spec:
            entry.spec = entry.spec.with_identity(identity).replace(
                project_number=self.aliases.project_number(identity)
            )
            if unsaved or entry.spec.is_open:
                self._revise(entry, entry.spec)
        earlier, later = self._file(entry)
        if not (earlier and (going_on := earlier.spec) and going_on.is_open):
            return
        # One outage had a record under each name. Only the latest may be open, so that one continues it.
        self._revise(earlier, going_on.closed(later.brief.end or later.brief.start, Outcome.UNTRACKED))
        if later.brief.end:
            self.put(going_on.replace(start_time=later.brief.end, continued=True))
        elif later.spec:
            self._revise(later, later.spec.replace(continued=True))

    def lost(self, entry: Entry) -> None:
        """Someone has deleted its object. That of an outage which goes on is written again."""
        if entry.spec and entry.spec.is_open:
            entry.uid = entry.version = None
            self._revise(entry, entry.spec)
        else:
            self.forget(entry)

    def forget(self, entry: Entry) -> None:
        self._unfile(entry)
        del self.entries[entry.name]

    def _file(self, entry: Entry) -> tuple[Entry | None, Entry]:
        """Gives the earlier and the later of this record and its identity's latest. The later is kept."""
        slot, node = self._slot(entry.brief.identity), entry.brief.identity.node_name
        earlier, later = slot.get(node), entry
        if earlier and earlier.order > later.order:
            earlier, later = later, earlier
        slot[node] = later
        return earlier, later

    def _unfile(self, entry: Entry) -> None:
        self.saved(entry)
        if self.latest(identity := entry.brief.identity) is entry:
            clusters = self._latest[identity.whole_location]
            del clusters[identity.whole_cluster][identity.node_name]
            if not clusters[identity.whole_cluster]:
                del clusters[identity.whole_cluster]
            if not clusters:
                del self._latest[identity.whole_location]

    def trim(self, entry: Entry) -> None:
        if entry.spec and (end := entry.brief.end) and not self._is_unsaved(entry):
            matters = entry.spec.outcome == Outcome.UNTRACKED or clock.now() - end <= CAUSE_LOOKUP_WINDOW
            if not (matters and self.latest(entry.brief.identity) is entry):
                entry.spec = None

    def release(self, identity: Identity) -> None:
        """Stops weighing the identity's last record, if that is closed and saved."""
        if (entry := self.latest(identity)) and entry.brief.end and not self._is_unsaved(entry):
            entry.spec = None

    def _is_unsaved(self, entry: Entry) -> bool:
        return entry in self.unsaved.get(entry.brief.identity, ())

    def _slot(self, identity: Identity) -> dict[str | None, Entry]:
        return self._latest.setdefault(identity.whole_location, {}).setdefault(identity.whole_cluster, {})

    def _revise(self, entry: Entry, spec: IncidentSpec) -> None:
        entry.spec, entry.brief = spec, IncidentSummary.of(spec)
        if not self._is_unsaved(entry):
            self.unsaved.setdefault(entry.brief.identity, []).append(entry)
        self._to_write(entry.brief.identity)
