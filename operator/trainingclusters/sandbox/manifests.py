"""Builds the Kubernetes objects that point the operator at the simulator."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from trainingclusters.api.kinds import CLUSTER, SOURCE, Resource
from trainingclusters.api.names import (
    ACCELERATORS_ANNOTATION,
    FALLBACKS_ANNOTATION,
    READY_GATE,
    WAIT_FOR_LABEL,
)
from trainingclusters.model.base import API_VERSION
from trainingclusters.sandbox.simulator.world import PROJECT, REGION, TIR_LOCATION

Document = dict[str, Any]

JOB = Resource(name="Job", api_version="batch/v1")


def secret(name: str, key: Mapping[str, str], *, namespace: str = "default") -> Document:
    """A Secret that holds the result of `Access.google_key` or `Access.tir_key`, or a `token`."""
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "stringData": {"key.json": json.dumps(key)} if "type" in key else dict(key),
    }


def source(name: str, provider: str, *, namespace: str = "default", **spec: Any) -> Document:
    """A source for the simulator's default project and location, using the Secret that is also called `name`.

    `spec` overrides fields, and a value of None removes one.
    """
    scopes: dict[str, Document] = {"TIR": {"locations": [TIR_LOCATION]}, "Slurm": {}, "Kubernetes": {}}
    scope = scopes.get(provider, {"project": PROJECT, "locations": [REGION]})
    return _object(
        SOURCE.name, name, namespace, {"provider": provider, "secretRef": {"name": name}} | scope | spec
    )


def cluster(
    name: str,
    source: str,
    cluster_id: str | None = None,
    *,
    namespace: str = "default",
    location: str = REGION,
    **readiness: Any,
) -> Document:
    """A declared TrainingCluster. Other keywords are fields of `spec.readiness`."""
    spec = {"sourceRef": {"name": source}, "location": cluster_id and location, "clusterId": cluster_id}
    return _object(CLUSTER.name, name, namespace, spec | {"readiness": readiness or None})


def pod(
    name: str, cluster: str, *fallbacks: str, namespace: str = "default", accelerators: object = None
) -> Document:
    """A held pod."""
    metadata = {"name": name, "namespace": namespace}
    template = _pod_template(cluster, fallbacks, accelerators)
    return {"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata | template["metadata"]}


def job(
    name: str, cluster: str, *fallbacks: str, namespace: str = "default", accelerators: object = None
) -> Document:
    """A Job whose pods are held."""
    return {
        "apiVersion": JOB.api_version,
        "kind": JOB.name,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": _pod_template(cluster, fallbacks, accelerators)},
    }


def _pod_template(cluster: str, fallbacks: Sequence[str], accelerators: object) -> Document:
    annotations = {FALLBACKS_ANNOTATION: ", ".join(fallbacks)} if fallbacks else {}
    if accelerators is not None:
        annotations[ACCELERATORS_ANNOTATION] = str(accelerators)
    spec = {
        "restartPolicy": "Never",
        "schedulingGates": [{"name": READY_GATE}],
        "containers": [{"name": "submit", "image": "busybox"}],
    }
    return {"metadata": {"labels": {WAIT_FOR_LABEL: cluster}, "annotations": annotations}, "spec": spec}


def _object(kind: str, name: str, namespace: str, spec: Mapping[str, Any]) -> Document:
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {field: value for field, value in spec.items() if value is not None},
    }
