"""The manifests of the objects that a source creates, and the test of whether it may adopt an orphan.

These objects inherit no label from the source or from the remote cluster.
"""

from collections.abc import Mapping
from typing import Any

from trainingclusters.api import names
from trainingclusters.api.cluster import ClusterRef, ClusterSpec
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.names import LocalRef
from trainingclusters.api.node import NodeSpec
from trainingclusters.api.source import Template
from trainingclusters.model.base import API_VERSION
from trainingclusters.model.facts import Node

# Helm and Argo CD mark their objects with these, but a discovery template may set them too.
_TRACKING_LABELS = (
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
)


def cluster_manifest(source: Source, location: str, cluster_id: str) -> dict[str, Any]:
    template = source.spec.discovery.template or Template()
    spec = ClusterSpec(
        source_ref=LocalRef(name=source.meta.name),
        location=location or None,
        cluster_id=cluster_id or None,
        readiness=template.readiness,
    )
    name = names.generated_name(source.meta.name, location, cluster_id)
    return _manifest(CLUSTER.name, name, source, spec, labels=template.labels or {})


def node_manifest(source: Source, location: str, cluster_id: str, node: Node, *, name: str) -> dict[str, Any]:
    """A new TrainingNode. Behind an endpoint, `cluster_id` is the name that the cluster gives itself."""
    spec = NodeSpec(
        source_ref=LocalRef(name=source.meta.name),
        location=location or None,
        cluster_id=cluster_id if location else names.label_value(cluster_id),
        node_name=node.name,
    )
    labels = {names.POOL_LABEL: names.label_value(node.pool)} if node.pool else {}
    return _manifest(NODE.name, name, source, spec, labels=labels)


def _own_labels(source: Source, spec: ClusterRef) -> dict[str, str]:
    labels = {names.SOURCE_LABEL: source.meta.name}
    if spec.location:
        labels[names.LOCATION_LABEL] = spec.location
    if isinstance(spec, NodeSpec):
        return labels | {names.CLUSTER_LABEL: names.label_value(spec.cluster_id or "")}
    return labels | {names.PROVIDER_LABEL: source.spec.provider}


def owner_reference(source: Source) -> dict[str, Any]:
    return {
        "apiVersion": API_VERSION,
        "kind": SOURCE.name,
        "name": source.meta.name,
        "uid": source.meta.uid,
        "controller": True,
    }


def is_adoptable(meta: Meta, spec: ClusterRef, source: Source) -> bool:
    """Whether the source created this object, which has lost its owner and is managed by nothing else."""
    labels = meta.orphan_labels
    if labels is None or meta.externally_managed or meta.deleting or source.spec.suspend:
        return False
    if isinstance(spec, NodeSpec):
        wanted = source.spec.node_objects
        named = meta.name in names.node_names(source.meta.name, *spec.polled_as, spec.node_name)
    else:
        wanted = source.spec.discovery.enabled
        named = meta.name == names.generated_name(source.meta.name, *spec.polled_as)
    template = (source.spec.discovery.template or Template()).labels or {}
    tracked = any(labels.get(key) not in (None, template.get(key)) for key in _TRACKING_LABELS)
    return wanted and named and _own_labels(source, spec).items() <= labels.items() and not tracked


def _manifest(
    kind: str, name: str, source: Source, spec: ClusterRef, *, labels: Mapping[str, str]
) -> dict[str, Any]:
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {
            "namespace": source.meta.namespace,
            "name": name,
            "labels": {**labels, **_own_labels(source, spec)},
            # Argo CD would otherwise refresh the source's application at each heartbeat of each child.
            "annotations": {"argocd.argoproj.io/ignore-resource-updates": "true"},
            "ownerReferences": [owner_reference(source)],
        },
        "spec": spec.to_wire(),
    }
