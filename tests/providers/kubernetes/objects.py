"""Nodes, slices and pods for the tests, and the snapshot that they give."""

from datetime import UTC, datetime, timedelta

from trainingclusters.model.base import stamp
from trainingclusters.model.facts import Remote
from trainingclusters.providers.kubernetes import cluster, dra, nodes, wire
from trainingclusters.sandbox.nodes import gpu_node

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
TYPE, GKE_POOL = "node.kubernetes.io/instance-type", "cloud.google.com/gke-nodepool"
P5 = {TYPE: "p5.48xlarge", "eks.amazonaws.com/nodegroup": "train"}


def ago(minutes):
    return stamp(NOW - timedelta(minutes=minutes))


def node(
    name="n",
    labels=P5,
    *,
    age=600,
    ready_for=10,
    conditions=(),
    taints=(),
    cordoned=False,
    resources=None,
    usable=None,
    **more,
):
    """A condition is TYPE=STATUS, or TYPE=STATUS=REASON. A taint is its key, or the whole of it."""
    made = gpu_node(name, labels=labels, **more)
    made["metadata"]["creationTimestamp"] = ago(age)
    status = made["status"]
    for amounts in (status["capacity"], status["allocatable"]):
        amounts |= {key: str(value) for key, value in (resources or {}).items()}
    if usable is not None:
        status["allocatable"]["nvidia.com/gpu"] = str(usable)
    status["conditions"][0]["lastTransitionTime"] = ago(ready_for)
    status["conditions"] += [
        dict(zip(("type", "status", "reason"), each.split("="), strict=False)) for each in conditions
    ]
    taints = [{"key": each, "effect": "NoSchedule"} if isinstance(each, str) else each for each in taints]
    return made | {"spec": {"unschedulable": cordoned, "taints": taints}}


def resource_slice(name, gpus=8, *, generation=1, driver="gpu.nvidia.com", type_="gpu", taint=None):
    attributes = {"type": {"string": type_}, "productName": {"string": "NVIDIA H100 80GB HBM3"}}
    devices = [{"name": f"gpu-{n}", "attributes": attributes} for n in range(gpus)]
    if taint:
        devices[0]["taints"] = [{"key": "gpu.nvidia.com/xid", "effect": taint}]
    pool = {"name": name, "generation": generation, "resourceSliceCount": 1}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{name}-{generation}"},
        "spec": {"driver": driver, "nodeName": name, "pool": pool, "devices": devices},
    }


def container(name, gpus, **more):
    limits = {"nvidia.com/gpu": str(gpus)}
    return {"name": name, "image": "busybox", "resources": {"limits": limits, "requests": limits}, **more}


def pod(name, gpus, *, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace}
    spec = {"containers": [container("main", gpus)], "automountServiceAccountToken": False} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def snapshot(*items, slices=(), desired=None, **options):
    parsed = (dra.parse_slice(wire.ResourceSlice.model_validate(each)) for each in slices)
    devices = dra.devices_by_node(list(filter(None, parsed)))
    readings = [
        nodes.read(wire.Node.model_validate(each), devices.get(each["metadata"]["name"])) for each in items
    ]
    return cluster.snapshot(readings, remote=Remote(name="k"), desired=desired or {}, now=NOW, **options)
