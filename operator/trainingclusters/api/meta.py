"""The part of an object's metadata that the operator acts on."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.names import REFRESH_ANNOTATION
from trainingclusters.api.source import SourceSpec
from trainingclusters.model.base import GROUP

Key = tuple[str, str]
"""An object's namespace and name."""

# How kubectl apply, Helm, Flux and Argo CD mark the objects that they manage: the prefixes of their labels
# and annotations, and of their field managers' names.
_DEPLOY_TOOL_KEYS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "meta.helm.sh/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "argocd.argoproj.io/tracking-id",
)
_DEPLOY_TOOL_MANAGERS = ("kubectl-client-side-apply", "helm", "kustomize-controller", "argocd")


def _is_externally_managed(metadata: Mapping[str, Any]) -> bool:
    keys = (*metadata.get("labels", ()), *metadata.get("annotations", ()))
    # Only managers of the spec count: one that merely annotates, as for a refresh, does not own the object.
    authors = (each for each in metadata.get("managedFields", ()) if "f:spec" in each.get("fieldsV1", ()))
    return any(key.startswith(_DEPLOY_TOOL_KEYS) for key in keys) or any(
        each.get("operation") == "Apply" or each.get("manager", "").startswith(_DEPLOY_TOOL_MANAGERS)
        for each in authors
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Meta:
    namespace: str
    name: str
    uid: str
    generation: int
    resource_version: str
    created: datetime
    requested_at: str | None = None
    """The value of the refresh annotation. A new value forces a read."""
    owner_uid: str | None = None
    """The UID of the source that owns the object, if one does."""
    deleting: bool = False
    externally_managed: bool = False
    """Whether `kubectl apply`, Helm, Flux or Argo CD manages the object. If so, it is never adopted or
    pruned."""
    orphan_labels: Mapping[str, str] | None = None
    """The object's labels, kept only if it has no owner reference. They decide whether a source adopts it."""

    @property
    def key(self) -> Key:
        return self.namespace, self.name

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
            generation=metadata.get("generation", 0),  # Pods have one only since Kubernetes 1.33.
            resource_version=metadata["resourceVersion"],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            requested_at=metadata.get("annotations", {}).get(REFRESH_ANNOTATION),
            owner_uid=next(owners, None),
            deleting="deletionTimestamp" in metadata,
            externally_managed=_is_externally_managed(metadata),
            orphan_labels=None if metadata.get("ownerReferences") else metadata.get("labels"),
        )


@dataclass(frozen=True, slots=True)
class Source:
    """A valid TrainingClusterSource."""

    meta: Meta
    spec: SourceSpec
