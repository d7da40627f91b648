"""The part of an object's metadata that the operator acts on."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from trainingclusters.api.base import GROUP
from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.names import REFRESH_ANNOTATION


@dataclass(frozen=True, slots=True, kw_only=True)
class Meta:
    namespace: str
    name: str
    uid: str
    generation: int
    resource_version: str
    created: datetime
    requested_at: str | None = None
    """The value of the annotation that forces a read."""
    owner_uid: str | None = None
    """The source that created the object, if one did."""
    deleting: bool = False

    @classmethod
    def from_wire(cls, metadata: Mapping[str, Any]) -> Self:
        owners = (
            owner["uid"]
            for owner in metadata.get("ownerReferences", ())
            if owner.get("controller")
            and owner["kind"] == SOURCE.name
            and owner["apiVersion"].startswith(f"{GROUP}/")
        )
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            resource_version=metadata["resourceVersion"],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            requested_at=metadata.get("annotations", {}).get(REFRESH_ANNOTATION),
            owner_uid=next(owners, None),
            deleting="deletionTimestamp" in metadata,
        )
