"""Opens, revises and closes the records of a cluster's nodes, by what all of its sources show."""

from collections.abc import Iterator, Mapping, Sequence

from trainingclusters.api.incident import IncidentSpec, IncidentType, Outcome
from trainingclusters.controllers.incident.decide.node_diff import NodeDiff

_OF_THE_VM = ("instance_id", "block", "subblock", "host")
_OF_THE_NODE = ("pool", "zone", "machine_type", "reservation", "accelerators", "accelerator_model", "detail")


def decide_outages(records: Mapping[str, IncidentSpec], sights: Sequence[NodeDiff]) -> Iterator[IncidentSpec]:
    """The records that are new or have changed. `sights` are those of the fresh sources."""
    for name in sorted({*records, *(name for sight in sights for name in sight.down)}):
        record = records.get(name)
        down = [sight.down[name] for sight in sights if name in sight.down]
        over = [sight.over[name] for sight in sights if name in sight.over]
        if down:
            new = record if record and record.is_open else min(down, key=lambda each: each.start_time)
            new = _revised(new, down)
        elif record and over:
            new = record.closed(*min(over))
        elif record and record.outcome == Outcome.RECOVERED and record.instance_id:
            vms = {sight.late_vms[name] for sight in sights if name in sight.late_vms}
            new = record.replace(outcome=Outcome.REPLACED) if vms - {record.instance_id} else record
        else:
            continue
        if new != record:
            yield new


def is_disputed(sights: Sequence[NodeDiff]) -> bool:
    """If so, an outage ends when the source that still shows it turns stale, which is no news."""
    return any(one.down.keys() & other.over.keys() for one in sights for other in sights)


def _revised(record: IncidentSpec, down: Sequence[IncidentSpec]) -> IncidentSpec:
    """What is known stays as it was first seen. Gaps are filled, and a lesser type gives way to Failure."""
    for seen in down:
        same_vm = record.instance_id in (None, seen.instance_id)
        names = (*_OF_THE_NODE, *(_OF_THE_VM if same_vm else ()))
        record = record.replace(
            **{name: getattr(seen, name) for name in names if getattr(record, name) is None}
        )
        if seen.type == IncidentType.FAILURE and record.type != IncidentType.PREEMPTION:
            record = record.replace(type=IncidentType.FAILURE)
    signals = tuple(sorted({signal for seen in down for signal in seen.signals or ()}))
    return record.replace(signals=signals or record.signals)
