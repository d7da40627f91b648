"""Decides which outages go on after a time in which no source watched them, such as a suspension.

Their records closed as `Untracked`. An outage that goes on gets a new record, which is `continued`.
"""

from collections.abc import Mapping
from datetime import datetime

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.incident import IncidentSpec, Outcome
from trainingclusters.model.facts import Health, Node, State
from trainingclusters.model.observation import Snapshot


def untracked(records: Mapping[str, IncidentSpec]) -> dict[str, IncidentSpec]:
    """The records that closed because nothing watched their nodes any more."""
    return {name: each for name, each in records.items() if each.end and each.outcome == Outcome.UNTRACKED}


class Continuation:
    """The untracked records of one cluster, as one read of one source finds them."""

    def __init__(
        self, records: Mapping[str, IncidentSpec], snapshot: Snapshot, known: ClusterStatus | None
    ) -> None:
        """`known` is the source's baseline, if it has one."""
        self.records = untracked(records)
        created = snapshot.remote.create_time
        settled = snapshot.state not in (State.CREATING, State.STOPPING)
        self._possible = {
            name: each
            for name, each in self.records.items()
            if settled and (created is None or created <= (each.end or created))
        }
        self.unseen = {
            name: each for name, each in self._possible.items() if not _read_since(each.end, known)
        }
        """Those for which this is the first read since they closed."""

    def of(self, node: Node, before: Node | None) -> IncidentSpec | None:
        """The record whose outage an unready node is still in. `before` is the node in the baseline."""
        if (last := self._possible.get(node.name)) is None:
            return None
        was_down = before is not None and not before.ready
        vms_known = bool(last.instance_id and node.instance_id)
        same_vm = last.instance_id == node.instance_id
        if node.name in self.unseen:
            # A record names the VM that went down. The baseline may have its successor, not yet ready.
            same_successor = was_down and before is not None and before.instance_id == node.instance_id
            return last if same_vm or same_successor or not vms_known else None
        return last if was_down and (same_vm if vms_known else node.health == Health.UNHEALTHY) else None


def _read_since(end: datetime | None, known: ClusterStatus | None) -> bool:
    """Whether a baseline is from a read after `end`. Only a stored status has a time, and may be older."""
    return known is not None and not (known.last_sync_time and end and known.last_sync_time <= end)


def continuing(last: IncidentSpec, seen: IncidentSpec) -> IncidentSpec:
    """The open record that goes on from `last`, with the start and the signals of what is now `seen`."""
    return last.with_identity(seen.identity).replace(
        state="Open",
        start_time=seen.start_time,
        end_time=None,
        outcome=None,
        continued=True,
        signals=seen.signals,
        detail=seen.detail or last.detail,
    )
