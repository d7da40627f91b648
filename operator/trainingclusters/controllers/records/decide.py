"""Chooses the records to delete."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Protocol

from trainingclusters.model.identity import Identity


class Summary(Protocol):
    """The few fields that the operator keeps in memory for every record, however old."""

    @property
    def identity(self) -> Identity: ...
    @property
    def start(self) -> datetime: ...
    @property
    def end(self) -> datetime | None:
        """None while the record is open."""


def to_delete(records: Mapping[str, Summary], *, retention: timedelta, most: int, now: datetime) -> list[str]:
    """The names of the closed records that are past retention, and of the shortest beyond `most`."""
    closed = [(name, each.start, end) for name, each in records.items() if (end := each.end)]
    expired = [name for name, _, end in closed if now - end > retention]
    if (excess := len(closed) - len(expired) - most) <= 0:
        return expired
    kept = sorted((end - start, end, name) for name, start, end in closed if now - end <= retention)
    return expired + [name for _, _, name in kept[:excess]]
