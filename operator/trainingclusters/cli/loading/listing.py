"""Lists the records of one kind. Those that make no sense are skipped, with a warning."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from trainingclusters.api.kinds import Kind
from trainingclusters.api.names import THINNED_ANNOTATION
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.records import SpecT, StoredRecord
from trainingclusters.kube.client import Kube
from trainingclusters.wording import count, join_truncated


async def list_records(
    kube: Kube,
    kind: Kind[SpecT, Any],
    namespace: str,
    params: Mapping[str, str],
    *,
    max_closed: int,
    if_thinned: str,
    now: datetime,
) -> tuple[list[StoredRecord[SpecT]], list[DocumentWarning]]:
    """`if_thinned` says what it means for the user that records were deleted at the limit, `max_closed`."""
    records, unreadable, thinned, warnings = [], [], set(), []
    async for body in kube.items(kind.path(namespace), params=params):
        metadata = body["metadata"]
        if THINNED_ANNOTATION in metadata.get("annotations", ()):
            thinned.add(metadata["namespace"])
        try:
            spec = kind.spec.model_validate(body.get("spec"))
        except ValidationError:
            spec = None
        if spec and spec.is_plausible(now):
            records.append(StoredRecord(metadata["namespace"], metadata["name"], spec))
        else:
            unreadable.append(f"{kind.short_name}/{metadata['name']}")
    closed = Counter(each.namespace for each in records if not each.spec.is_open)
    if thinned := thinned | {name for name, number in closed.items() if number >= max_closed}:
        message = (
            f"Namespace {join_truncated(sorted(thinned))} has reached the limit of {max_closed:,} closed"
            f" {kind.name} records, past which the shortest are deleted. {if_thinned}"
        )
        warnings.append(DocumentWarning(reason="Thinned", message=message))
    if unreadable:
        names = join_truncated(unreadable)
        message = f"{count(len(unreadable), 'record')} cannot be read, and may have been edited: {names}."
        warnings.append(DocumentWarning(reason="Unreadable", message=message))
    return records, warnings
