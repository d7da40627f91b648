"""The part of a labelled pod that says whether it is held, what it waits for, and which group it is in."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from trainingclusters.api import names
from trainingclusters.api.meta import Key, Meta
from trainingclusters.model.base import clip

MAX_FALLBACKS = 16
MAX_ACCELERATORS = 1_000_000

_JOBSET_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
_JOBSET_UID_LABEL = "jobset.sigs.k8s.io/jobset-uid"
_JOBSET_API_VERSION = "jobset.x-k8s.io/v1alpha2"


class Request(NamedTuple):
    """What a pod waits for."""

    clusters: tuple[str, ...]
    """The names in the label and in the fallbacks, in order of preference. They need not be valid names."""
    accelerators: int | None
    problem: str | None = None
    """Why the pod cannot be released as it is written."""


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    meta: Meta
    request: Request
    group: Key
    """The namespace, and a hash of what the pods of one group have in common."""
    group_name: tuple[str, str]
    """The kind and the name by which people know the group, such as those of its Job."""
    owners: tuple[Owner, ...]
    """The pod's controller and its JobSet, as far as it has them."""
    other_gates: tuple[str, ...] | None
    """The pod's scheduling gates without ours, or None if it does not have ours."""
    released_to: str | None
    """The cluster that the pod went to. The annotation counts for nothing while the pod has our gate."""
    released_model: str | None
    phase: str

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_held(self) -> bool:
        return self.other_gates is not None and not (self.meta.deleting or self.has_ended)

    @classmethod
    def from_wire(cls, body: Mapping[str, Any]) -> Self:
        metadata = body["metadata"]
        labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
        # An object's name is in lower case, so no other spelling can mean another object.
        wait_for = labels.get(names.WAIT_FOR_LABEL, "").lower()
        request, owners = _request(wait_for, annotations), _owners(metadata)
        kind, name, uid = _group_of(metadata, owners)
        gates = [each["name"] for each in body["spec"].get("schedulingGates", ())]
        gated, released_to = names.READY_GATE in gates, annotations.get(names.RELEASED_TO_ANNOTATION)
        digest = hashlib.sha256(repr((wait_for, kind, name, uid)).encode()).hexdigest()
        return cls(
            meta=Meta.from_wire({**metadata, "labels": {}}),  # Labels would only take up memory.
            request=request,
            group=(metadata["namespace"], digest[:16]),
            group_name=(kind, name),
            owners=owners,
            other_gates=tuple(each for each in gates if each != names.READY_GATE) if gated else None,
            released_to=released_to if not gated and released_to in request.clusters else None,
            released_model=clip(annotations.get(names.MODEL_ANNOTATION, ""), 253) or None,
            phase=body.get("status", {}).get("phase", "Pending"),
        )


def _request(wait_for: str, annotations: Mapping[str, str]) -> Request:
    listed = re.findall(r"[^\s,]+", annotations.get(names.FALLBACKS_ANNOTATION, "").lower())
    fallbacks = [each for each in dict.fromkeys(listed) if each != wait_for]
    clusters = tuple(dict.fromkeys(clip(each, 253) for each in (wait_for, *fallbacks[:MAX_FALLBACKS])))
    if not wait_for:
        return Request((), None, f"the label {names.WAIT_FOR_LABEL} is empty")
    if len(fallbacks) > MAX_FALLBACKS:
        return Request(clusters, None, f"the limit is {MAX_FALLBACKS} names in {names.FALLBACKS_ANNOTATION}")
    if (text := annotations.get(names.ACCELERATORS_ANNOTATION)) is None:
        return Request(clusters, None)
    if re.fullmatch("[0-9]{1,20}", text.strip()) and 0 < int(text.strip()) <= MAX_ACCELERATORS:
        return Request(clusters, int(text.strip()))
    problem = (
        f"{names.ACCELERATORS_ANNOTATION} is {clip(text, 40)!r}, and must be a whole number from 1 to"
        f" {MAX_ACCELERATORS}"
    )
    return Request(clusters, None, problem)


def _owners(metadata: Mapping[str, Any]) -> tuple[Owner, ...]:
    labels = metadata.get("labels", {})
    found = [
        Owner(*(clip(each[field], 253) for field in ("apiVersion", "kind", "name", "uid")))
        for each in metadata.get("ownerReferences", ())
        if each.get("controller")
    ]
    if name := labels.get(_JOBSET_NAME_LABEL):
        # An older JobSet controller does not give the UID.
        found.append(Owner(_JOBSET_API_VERSION, "JobSet", name, labels.get(_JOBSET_UID_LABEL, "")))
    return tuple(found)


def _group_of(metadata: Mapping[str, Any], owners: tuple[Owner, ...]) -> tuple[str, str, str]:
    """The kind, name and UID of what holds a group together: our label, or else the outermost owner."""
    if label := metadata.get("labels", {}).get(names.GROUP_LABEL):
        return "Group", label, ""
    return owners[-1][1:] if owners else ("Pod", metadata["name"], metadata["uid"])
