"""Opens, revises and closes the incidents of a cluster's nodes, by combining the diffs of its sources."""

from collections.abc import Iterator, Mapping, Sequence

from trainingclusters.api.incident import DRAINED, IncidentSpec, IncidentType, Outcome
from trainingclusters.controllers.incident.decide.causes import without_drain
from trainingclusters.controllers.incident.decide.node_diff import NodeDiff

_VM_FIELDS = ("instance_id", "block", "subblock", "host")
_NODE_FIELDS = ("pool", "zone", "machine_type", "reservation", "accelerators", "accelerator_model", "detail")


def decide_outages(records: Mapping[str, IncidentSpec], diffs: Sequence[NodeDiff]) -> Iterator[IncidentSpec]:
    """Yields the records that are new or have changed. `diffs` has one for each source that is not stale.

    A node is down as long as any source says so.
    """
    for name in sorted({*records, *(name for diff in diffs for name in diff.down)}):
        record = records.get(name)
        down = [diff.down[name] for diff in diffs if name in diff.down]
        ended = [diff.ended[name] for diff in diffs if name in diff.ended]
        if down:
            new = record if record and record.is_open else min(down, key=lambda each: each.start_time)
            faults = [diff.down[name] for diff in diffs if name in diff.faulty]
            new = _revised(_with_drain_decided(new, down, faults), down)
        elif record and ended:
            new = record.closed(*min(ended))
        elif record and record.outcome == Outcome.RECOVERED and record.instance_id:
            vms = {diff.ready_vms[name] for diff in diffs if name in diff.ready_vms}
            new = record.replace(outcome=Outcome.REPLACED) if vms - {record.instance_id} else record
        else:
            continue
        if new != record:
            yield new


def is_disputed(diffs: Sequence[NodeDiff]) -> bool:
    """Whether one source has a node as down while another shows that its outage has ended.

    The outage then ends when the first source turns stale. No read announces that, so the caller must retry.
    """
    return any(one.down.keys() & other.ended.keys() for one in diffs for other in diffs)


def _with_drain_decided(
    record: IncidentSpec, down: Sequence[IncidentSpec], faults: Sequence[IncidentSpec]
) -> IncidentSpec:
    """A drain lasts until any source shows a fault. A failure that is then drained stays a failure."""
    if faults and record.cause == DRAINED:
        return without_drain(record).replace(detail=faults[0].detail or record.detail)
    # Maintenance yields to the type Failure when the node is left drained, although nothing has failed.
    if not faults and record.type == IncidentType.MAINTENANCE and record.cause is None:
        for seen in down:
            if seen.type == IncidentType.FAILURE and seen.cause == DRAINED:
                return record.replace(cause=DRAINED, actor=seen.actor, detail=seen.detail)
    return record


def _revised(record: IncidentSpec, down: Sequence[IncidentSpec]) -> IncidentSpec:
    """Fills the record's empty fields and renews its signals. Other types yield to Failure or Preemption."""
    for seen in down:
        same_vm = record.instance_id in (None, seen.instance_id)
        names = (*_NODE_FIELDS, *(_VM_FIELDS if same_vm else ()))
        record = record.replace(
            **{name: getattr(seen, name) for name in names if getattr(record, name) is None}
        )
        if seen.type == IncidentType.FAILURE and record.type != IncidentType.PREEMPTION:
            record = record.replace(type=IncidentType.FAILURE)
        elif seen.type == IncidentType.PREEMPTION and record.type != IncidentType.FAILURE:
            record = record.replace(type=seen.type, cause=seen.cause)
    signals = tuple(sorted({signal for seen in down for signal in seen.signals or ()}))
    return record.replace(signals=signals or record.signals)
