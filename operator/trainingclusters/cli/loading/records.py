"""The records that a command has loaded, and the outages that the incidents among them describe.

One outage of a node can have several records: one in each namespace that watches the cluster, and a new one
each time that watching resumes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.incident import DRAINED, IncidentSpec, Outcome
from trainingclusters.api.record import RecordSpec
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.model.identity import Identity

SpecT = TypeVar("SpecT", bound=RecordSpec)


class StoredRecord(NamedTuple, Generic[SpecT]):
    """A TrainingIncident or a TrainingAvailability."""

    namespace: str
    name: str
    spec: SpecT


IncidentRecord = StoredRecord[IncidentSpec]
StretchRecord = StoredRecord[AvailabilitySpec]


@dataclass(frozen=True, kw_only=True)
class LoadedIncidents:
    scope: str
    """Where the records were looked for, as words for a message, such as "namespace ml"."""
    records: Sequence[IncidentRecord]
    implied: Sequence[IncidentRecord] = ()
    """An `Unobserved` record for each location whose sources have expired, as no operator can write one."""
    stretches: Sequence[StretchRecord] = ()
    """The `observed_until` of each open one has been moved to where it reaches."""
    named: Collection[Identity] = ()
    """The remote clusters that the command's NAME stands for."""
    mirrored: Collection[tuple[str, Identity]] = ()
    """The remote clusters that are watched now, each with a namespace. They may have no record at all."""
    models: Collection[str] = ()
    """The accelerator models in the records, including those of the clusters that NAME leaves out."""
    warnings: tuple[DocumentWarning, ...] = ()
    now: datetime


@dataclass(frozen=True)
class Outage:
    """The records of one node that overlap, or continue one another, oldest first."""

    cluster: Identity
    records: Sequence[IncidentRecord]

    @property
    def first(self) -> IncidentSpec:
        return self.records[0].spec

    @cached_property
    def last(self) -> IncidentSpec:
        """The record that ends the outage, or that is still open."""
        return max(
            (each.spec for each in self.records), key=lambda each: (each.is_open, each.end or each.start_time)
        )

    @cached_property
    def planned(self) -> bool:
        return all(each.spec.is_planned for each in self.records)

    @property
    def drained(self) -> bool:
        return all(each.spec.cause == DRAINED for each in self.records)

    @property
    def accelerators_by_model(self) -> Mapping[str | None, int]:
        """The node's accelerators. Where their number is not known, it is 0."""
        mix: dict[str | None, int] | None = self.first_known("accelerator_mix")
        return mix or {self.first_known("accelerator_model"): self.first_known("accelerators") or 0}

    @property
    def seconds_to_recover(self) -> float | None:
        end, back = self.last.end, self.last.outcome in (Outcome.RECOVERED, Outcome.REPLACED)
        return (end - self.first.start_time).total_seconds() if end and back else None

    def first_known(self, field: str) -> Any:
        """Returns a field of the oldest record that has it."""
        return next(
            (value for each in self.records if (value := getattr(each.spec, field)) is not None), None
        )


def group_into_outages(records: Iterable[IncidentRecord], now: datetime) -> Iterator[Outage]:
    by_node: dict[Identity, list[IncidentRecord]] = defaultdict(list)
    for record in records:
        if record.spec.node_name:
            by_node[record.spec.identity].append(record)
    for node, of_node in by_node.items():
        of_node.sort(key=lambda each: (each.spec.start_time, each.spec.end or now))
        group: list[IncidentRecord] = []
        end, untracked = now, False
        for record in of_node:
            spec = record.spec
            overlaps = bool(group) and (spec.start_time < end or spec.start_time == group[0].spec.start_time)
            if group and not (overlaps or (spec.continued and untracked)):
                yield Outage(node.whole_cluster, group)
                group = []
            end = max(end, spec.end or now) if group else spec.end or now
            untracked = (untracked and bool(group)) or spec.outcome == Outcome.UNTRACKED
            group.append(record)
        yield Outage(node.whole_cluster, group)


def without_duplicates(records: Sequence[IncidentRecord], now: datetime) -> Iterator[IncidentRecord]:
    """Keeps one of the records that several namespaces, or spellings of a project, have of one outage."""
    yield from (each for each in records if not each.spec.node_name)  # Each namespace has its own gaps.
    for outage in group_into_outages(records, now):
        kept: list[IncidentRecord] = []
        # An open one comes first, and then the longest.
        for record in sorted(
            outage.records, key=lambda each: (not each.spec.is_open, -_length(each, now), each[:2])
        ):
            if not any(_overlap(record, each, now) for each in kept):
                kept.append(record)
        yield from kept


def _overlap(one: IncidentRecord, other: IncidentRecord, now: datetime) -> bool:
    """Whether two records cover the same time.

    If one starts just as the other ends, they do so only across namespaces. Within one, it continues the
    other.
    """
    start, end = (
        max(one.spec.start_time, other.spec.start_time),
        min(one.spec.end or now, other.spec.end or now),
    )
    return start < end or (start == end and one.namespace != other.namespace)


def _length(record: IncidentRecord, now: datetime) -> float:
    return ((record.spec.end or now) - record.spec.start_time).total_seconds()
