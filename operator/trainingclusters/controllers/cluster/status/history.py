"""Keeps `status.history` within its limits of entries and bytes."""

from collections.abc import Sequence
from datetime import datetime

from trainingclusters.controllers.cluster.status.size import HISTORY_BYTES, stored_size
from trainingclusters.model.facts import HistoryEntry, Origin

MAX_HISTORY = 50
CONFIGURATION_ROOM = 20
"""This many changes of configuration are kept ahead of newer entries, so that nodes cannot crowd them out."""

_CONFIGURATION = {"Recreated", "PoolAdded", "PoolRemoved", "PoolResized", "MachineTypeChanged", "PlanChanged"}


def _is_configuration_change(entry: HistoryEntry) -> bool:
    return entry.origin == Origin.AUDIT or entry.action in _CONFIGURATION


def unbroken_since(entries: Sequence[HistoryEntry]) -> datetime | None:
    """The time since which the history is complete, or None if it is not full and so has dropped nothing."""
    sizes = [stored_size(each) for each in entries]
    if len(entries) < MAX_HISTORY and sum(sizes) + 2 * max(sizes, default=0) < HISTORY_BYTES:
        return None
    reserved = [each for each in entries if _is_configuration_change(each)][:CONFIGURATION_ROOM]
    return min(each.time for each in [each for each in entries if each not in reserved] or entries)


def merge(
    stored: Sequence[HistoryEntry], *, new: Sequence[HistoryEntry], reported: Sequence[HistoryEntry]
) -> tuple[HistoryEntry, ...]:
    """Adds the operator's `new` entries and the provider's `reported` ones, and drops what does not fit.

    The provider repeats its entries with each read, so each of those is added only once.
    """

    def identity(entry: HistoryEntry) -> object:
        # An operation's entry is revised when it ends.
        return (entry.time, entry.action, entry.actor) if entry.origin == Origin.AUDIT else entry

    not_stored = {identity(each): each for each in reported}
    kept = [not_stored.pop(identity(each), each) for each in stored]
    entries = sorted([*reversed(new), *kept, *not_stored.values()], key=lambda each: each.time, reverse=True)

    configuration = [index for index, each in enumerate(entries) if _is_configuration_change(each)]
    by_priority = list(dict.fromkeys([*configuration[:CONFIGURATION_ROOM], *range(len(entries))]))
    chosen, size = [], 0
    for index in by_priority[:MAX_HISTORY]:
        if (size := size + stored_size(entries[index])) > HISTORY_BYTES:
            break
        chosen.append(index)
    return tuple(entries[index] for index in sorted(chosen))
