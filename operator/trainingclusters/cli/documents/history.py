"""Of `history`."""

from trainingclusters.cli.documents.base import ClusterDocument, FleetDocument, Origin, Subject
from trainingclusters.model.facts import HistoryEntry


class History(ClusterDocument):
    kind: str = "History"
    items: tuple[HistoryEntry, ...]


class FleetHistoryEntry(Origin, HistoryEntry): ...


class FleetHistory(FleetDocument):
    kind: str = "History"
    clusters: tuple[Subject, ...]
    items: tuple[FleetHistoryEntry, ...]
