"""Keeps the history within its limits."""

from collections.abc import Sequence
from datetime import datetime

from trainingclusters.controllers.cluster.status.size import HISTORY_BYTES, stored_size
from trainingclusters.model.facts import HistoryEntry, Origin

MAX_HISTORY = 50
CONFIGURATION_ROOM = 20

_CONFIGURATION = {"Recreated", "PoolAdded", "PoolRemoved", "PoolResized", "MachineTypeChanged", "PlanChanged"}


def _configures(entry: HistoryEntry) -> bool:
    return entry.origin == Origin.AUDIT or entry.action in _CONFIGURATION


def unbroken_since(entries: Sequence[HistoryEntry]) -> datetime | None:
    """The time since which no entry can have been dropped. None if the history is not full."""
    sizes = [stored_size(each) for each in entries]
    if len(entries) < MAX_HISTORY and sum(sizes) + 2 * max(sizes, default=0) < HISTORY_BYTES:
        return None
    reserved = [each for each in entries if _configures(each)][:CONFIGURATION_ROOM]
    return min(each.time for each in [each for each in entries if each not in reserved] or entries)


def merge(
    stored: Sequence[HistoryEntry], *, new: Sequence[HistoryEntry], reported: Sequence[HistoryEntry]
) -> tuple[HistoryEntry, ...]:
    """The provider repeats the `reported` entries with each read, so they are added only once."""

    def identity(entry: HistoryEntry) -> object:
        # An operation's entry is revised when it ends.
        return (entry.time, entry.action, entry.actor) if entry.origin == Origin.AUDIT else entry

    unseen = {identity(each): each for each in reported}
    kept = [unseen.pop(identity(each), each) for each in stored]
    entries = sorted([*reversed(new), *kept, *unseen.values()], key=lambda each: each.time, reverse=True)

    configuration = [index for index, each in enumerate(entries) if _configures(each)]
    by_claim = list(dict.fromkeys([*configuration[:CONFIGURATION_ROOM], *range(len(entries))]))
    chosen, size = [], 0
    for index in by_claim[:MAX_HISTORY]:
        if (size := size + stored_size(entries[index])) > HISTORY_BYTES:
            break
        chosen.append(index)
    return tuple(entries[index] for index in sorted(chosen))
