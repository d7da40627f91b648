"""The leader's in-memory copy of one kind of record in one namespace, with what is yet to be written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from trainingclusters.api.kinds import Kind
from trainingclusters.api.record import RecordSpec
from trainingclusters.controllers.records.decide import Summary
from trainingclusters.model.identity import Identity

SpecT = TypeVar("SpecT", bound=RecordSpec)
SummaryT = TypeVar("SummaryT", bound=Summary)


@dataclass(slots=True, eq=False)
class Entry(Generic[SpecT, SummaryT]):
    name: str
    summary: SummaryT
    spec: SpecT | None
    """The whole record. It is dropped once it cannot change, as it takes far more memory than the rest."""
    uid: str | None = None
    version: str | None = None
    """The object's resourceVersion, or None until the object exists."""


EntryT = TypeVar("EntryT", bound=Entry[Any, Any])


class RecordStore(ABC, Generic[EntryT]):
    kind: ClassVar[Kind[Any, Any]]
    max_closed: ClassVar[int]
    not_recorded: ClassVar[str]
    """The words with which a message begins when this kind cannot be stored."""
    open_selector: ClassVar[str | None] = None
    """The field selector for the open records, if someone else's edit of one has to be noticed soon."""

    def __init__(self, to_write: Callable[[Identity], None]) -> None:
        """`to_write` is called for an identity with an unsaved record."""
        self._to_write = to_write
        self.entries: dict[str, EntryT] = {}
        self.unreadable: set[str] = set()
        """The names of objects whose spec is invalid. They are left alone."""
        self.unsaved: dict[Identity, list[EntryT]] = {}
        self.is_thinned = False
        """Whether the closed records had reached `max_closed` when they were last counted."""

    def load(self, body: Mapping[str, Any], *, newest: bool = False) -> None:
        """Takes in an object from the API server, unless a later version of it is known.

        With `newest` it is taken whatever its version, which may have gone back after a restore of etcd.
        """
        name, uid, version = (body["metadata"][key] for key in ("name", "uid", "resourceVersion"))
        old = self.entries.get(name)
        if newest or not (old and old.version and int(version) <= int(old.version)):
            self._take_in(name, body.get("spec"), uid=uid, version=version)

    @abstractmethod
    def _take_in(self, name: str, wire: object, *, uid: str, version: str) -> None:
        """Handles an object that is new to the store, or that has changed."""

    @abstractmethod
    def trim(self, entry: EntryT) -> None:
        """Frees the entry's spec, if it is not needed any more."""

    def loaded(self) -> None:
        """Is called once a whole list of the objects has been taken in."""

    def holds(self, entry: EntryT) -> bool:
        return self.entries.get(entry.name) is entry

    def saved(self, entry: EntryT) -> None:
        if self._is_unsaved(entry):
            (waiting := self.unsaved[entry.summary.identity]).remove(entry)
            if not waiting:
                del self.unsaved[entry.summary.identity]

    def on_deleted(self, entry: EntryT) -> None:
        """Handles an object that someone else has deleted. An open record is written again."""
        if entry.spec and entry.summary.end is None:
            entry.uid = entry.version = None
            self._queue(entry)
        else:
            self.forget(entry)

    def forget(self, entry: EntryT) -> None:
        self.saved(entry)
        del self.entries[entry.name]

    def _is_unsaved(self, entry: EntryT) -> bool:
        return entry in self.unsaved.get(entry.summary.identity, ())

    def _queue(self, entry: EntryT) -> None:
        if not self._is_unsaved(entry):
            self.unsaved.setdefault(entry.summary.identity, []).append(entry)
        self._to_write(entry.summary.identity)
