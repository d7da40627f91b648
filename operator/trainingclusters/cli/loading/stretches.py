"""Reads the `TrainingAvailability` records, and works out how far the open ones reach."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from trainingclusters.api.availability import MAX_CLOSED_STRETCHES
from trainingclusters.api.kinds import AVAILABILITY
from trainingclusters.api.meta import Key
from trainingclusters.api.source import SourceStatus
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.listing import list_records
from trainingclusters.cli.loading.records import StretchRecord
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import Kube
from trainingclusters.kube.startup import CRD_FIX

_WHY_UNLISTED = {
    403: f"You may not list {AVAILABILITY.plural}, so availability is not known.",
    404: f"The {AVAILABILITY.name} CRD is not installed, so availability is not known. {CRD_FIX}",
}


async def list_stretches(
    kube: Kube, namespace: str, selector: str | None, now: datetime
) -> tuple[list[StretchRecord], list[DocumentWarning]]:
    try:
        return await list_records(
            kube,
            AVAILABILITY,
            namespace,
            {"labelSelector": selector or ""},
            max_closed=MAX_CLOSED_STRETCHES,
            if_thinned="Their time is unobserved.",
            now=now,
        )
    except KubeError as error:
        if error.status not in _WHY_UNLISTED:
            raise
        return [], [DocumentWarning(reason="AvailabilityUnknown", message=_WHY_UNLISTED[error.status])]


def with_reach(
    stretches: Sequence[StretchRecord], sources: Mapping[Key, SourceStatus], now: datetime
) -> list[StretchRecord]:
    """Moves the end of each open stretch to where its source shows it to reach.

    That source says nothing of a stretch that a later one has followed, even if nobody has closed it yet.
    """
    by_start = sorted(stretches, key=lambda each: each.spec.start_time)
    latest = {(each.namespace, each.spec.source, each.spec.identity): each.name for each in by_start}
    reached = []
    for record in by_start:
        namespace, name, spec = record
        if spec.open and spec.source and latest[namespace, spec.source, spec.identity] == name:
            end = spec.reach(sources.get((namespace, spec.source)), now=now)
            spec = spec.replace(observed_until=end)
        reached.append(record._replace(spec=spec))
    return reached
