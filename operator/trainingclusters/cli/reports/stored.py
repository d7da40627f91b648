"""A TrainingCluster as it was at one moment, and how far its status can be believed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pydantic import ValidationError

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta
from trainingclusters.cli.documents.base import Caveat, Subject
from trainingclusters.errors import Fatal
from trainingclusters.model.base import stamp
from trainingclusters.model.faults import Reason
from trainingclusters.model.identity import Aliases, Identity, identify


@dataclass(frozen=True, kw_only=True)
class StoredCluster:
    meta: Meta
    spec: ClusterSpec
    status: ClusterStatus
    now: datetime

    @classmethod
    def from_wire(cls, document: Mapping[str, Any], *, now: datetime) -> Self:
        meta = Meta.from_wire(document["metadata"])
        try:
            spec = ClusterSpec.model_validate(document["spec"])
            status = ClusterStatus.model_validate(document.get("status", {}))
        except ValidationError as error:
            raise Fatal(
                f"TrainingCluster {meta.name} has a value at {'.'.join(map(str, error.errors()[0]['loc']))}"
                " that this release cannot read. It was edited by hand, or the plugin needs upgrading."
            ) from None
        return cls(meta=meta, spec=spec, status=status, now=now)

    @property
    def identity(self) -> Identity:
        """As its source has it. The provider is empty until an operator has seen the object."""
        return identify(
            provider=self.status.provider or "",
            project=self.status.project,
            endpoint=self.status.endpoint,
            location=self.spec.location,
            cluster_id=self.spec.cluster_id,
            remote=self.status.remote,
        )

    @property
    def expired(self) -> bool:
        ready, until = self.status.condition("Ready"), self.status.valid_until
        return until is None or until <= self.now or (ready is not None and ready.reason == Reason.EXPIRED)

    @property
    def current(self) -> bool:
        return not any(self.stale_reasons())

    def holds(self, type_: str) -> bool:
        """Whether a condition is True, for the present spec, in a status that has not expired."""
        condition, generation = self.status.condition(type_), self.meta.generation
        return (
            condition is not None
            and condition.status == "True"
            and condition.observed_generation in (None, generation)
            and self.status.observed_generation == generation
            and not self.expired
        )

    def says(self, type_: str) -> str:
        condition = self.status.condition(type_)
        return f"{condition.reason}: {condition.message}" if condition else f"There is no {type_} condition."

    def stale_reasons(self) -> Iterator[Caveat]:
        """Each reason why the status may not be the truth, the most serious first."""
        status = self.status
        if status.observed_generation == -1 and not status.conditions:
            message = "No operator has seen this object yet. Check that one is running for its namespace."
            yield Caveat(reason="NotObserved", message=message)
            return
        if self.expired:
            until = status.valid_until
            when = "has no validUntil" if until is None else "has expired"
            when = f"expired at {stamp(until)}" if until and until <= self.now else when
            message = f"The status {when}: no operator is updating it. Trust nothing in it."
            yield Caveat(reason="Expired", message=message)
        if status.observed_generation != self.meta.generation:
            message = (
                f"The status is for generation {status.observed_generation} of the spec,"
                f" which is now at {self.meta.generation}."
            )
            yield Caveat(reason="OlderGeneration", message=message)
        synced = status.condition("Synced")
        if synced is None or synced.status != "True":
            last = f"last read at {stamp(status.last_sync_time)}" if status.last_sync_time else "never read"
            yield Caveat(reason="NotSynced", message=f"Not synced, and {last}. {self.says('Synced')}")

    def caveats(self, *details: str) -> tuple[Caveat, ...]:
        """Why the status may be stale, and which of the details that a view draws on cannot be read."""
        return (*self.stale_reasons(), *self._unread(details))

    def blind_spots(self) -> tuple[Caveat, ...]:
        """For a view that would otherwise pass a cluster with drained nodes as sound."""
        condition = self.status.condition(HEALTH_OBSERVED)
        if condition is None or condition.reason != Reason.DRAINS_UNSEEN:
            return ()
        return (Caveat(reason="DrainsUnseen", message=condition.message),)

    def _unread(self, details: Iterable[str]) -> Iterator[Caveat]:
        for each in self.status.unavailable:
            if each.detail in details and each.reason != Reason.NOT_OFFERED:
                message = f"{each.detail} cannot be read, so what it adds is old or missing. {each.message}"
                yield Caveat(reason="DetailUnavailable", message=message)

    def subject(self) -> Subject:
        identity = self.identity
        return Subject(
            namespace=self.meta.namespace,
            name=self.meta.name,
            source=self.spec.source_ref.name,
            provider=self.status.provider,
            project=self.status.project,
            location=identity.location or None,
            cluster_id=identity.cluster_id,
            fingerprint=identity.fingerprint,
            current=self.current,
            ready=self.holds("Ready"),
            last_sync_time=self.status.last_sync_time,
            valid_until=self.status.valid_until,
        )


def aliases_of(clusters: Iterable[StoredCluster]) -> Aliases:
    aliases = Aliases()
    for each in clusters:
        aliases.learn_from_read(each.identity, each.status.remote)
    return aliases
