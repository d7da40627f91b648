"""The labels and resources by which platforms describe a node. In each list, the first that is there wins."""

import re
from collections.abc import Iterable, Mapping

from trainingclusters.model.base import GROUP
from trainingclusters.model.facts import Consumption

ACCELERATORS = re.compile(r"nvidia\.com/gpu(\.shared)?|amd\.com/gpu|google\.com/tpu|aws\.amazon\.com/neuron")
"""The resources that count accelerators, or equal shares of them."""
SLICES = re.compile(r"nvidia\.com/mig-.+|amd\.com/[a-z]px_nps[0-9]")
"""The resources that count slices of GPUs, of which each GPU may have a different number."""
OTHER_NAMES = re.compile(r"aws\.amazon\.com/neuron(core|device)")
"""Resources by which a pod can take the same accelerators that the node also offers under another name."""

MACHINE_TYPE = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
ZONE = ("topology.kubernetes.io/zone",)
NO_ZONE = "0"
"""What AKS writes there in a pool without zones."""
POOL = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "sagemaker.amazonaws.com/instance-group-name",
    "kubernetes.azure.com/agentpool",
    "compute.coreweave.com/node-pool",
    "nebius.com/node-group-id",
)
MODEL = (
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "gpu.nvidia.com/class",
    "nebius.com/gpu-name",
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
)
NOT_OF_THE_MODEL = re.compile(r"-MIG-.*|-SHARED$|-(pod)?slice$|-device$")
"""What a label adds to the model's name, to say how it is offered."""
MODEL_SPELLINGS = {"tpu-v5-lite": "tpu-v5e"}
HAS_ACCELERATORS = {
    "nvidia.com/gpu.present": "true",
    "kubernetes.azure.com/accelerator": "nvidia",
    "feature.node.kubernetes.io/amd-gpu": "true",
}
FOR_VIRTUAL_MACHINES = {("nvidia.com/gpu.workload.config", each) for each in ("vm-passthrough", "vm-vgpu")}
"""The labels of a node whose GPUs go to virtual machines, so that it rightly offers none to pods."""

OWN_COUNT = f"{GROUP}/accelerator-count"
"""An administrator's word on how many accelerators the node should have. It overrules all else."""
DECLARED_COUNT = (
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "cloud.google.com/gke-accelerator-count",
    "nebius.com/resource-preset",  # Such as 8gpu-128vcpu-1600gb.
    "nvsentinel.dgxc.nvidia.com/gpu.count.expected",
)
FOUND_COUNT = ("nvidia.com/gpu.count", "gpu.nvidia.com/count")
"""How many GPUs a program has found on the node. That falls when a GPU fails, so it is only a lower bound."""
REPLICAS = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
"""How many times the node offers each GPU."""
SLICED = {"nvidia.com/gpu.product": ".*-MIG-.*", "cloud.google.com/gke-gpu-partition-size": ".+"}
"""Patterns for the labels of a node that offers slices under the resource name of whole GPUs."""
SAME_FOR_PEERS = (
    "nvidia.com/gpu.machine",
    "nvidia.com/mig.config",
    "nvidia.com/device-plugin.config",
    "cloud.google.com/gke-gpu-partition-size",
)
"""Nodes that differ in one of these may rightly offer different numbers."""

TOPOLOGIES = (
    ("cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"),
    (*(f"topology.k8s.aws/network-node-layer-{n}" for n in (1, 2, 3, 4)), "topology.k8s.aws/ultraserver-id"),
    tuple(f"backend.coreweave.cloud/{unit}" for unit in ("fabric", "superpod", "leafgroup")),
    tuple(f"ib.coreweave.cloud/{unit}" for unit in ("fabric", "superpod", "leafgroup")),
    tuple(f"topology.nebius.com/{unit}" for unit in ("gpu-cluster-id", "tier-2", "tier-1")),
    tuple(f"fabric.topograph.run/tier-{n}" for n in (2, 1, 0)),
    ("nvidia.com/gpu.clique",),
)
"""The labels of each platform's network, from the widest unit to the one nearest the node."""
HOST = ("cloud.google.com/gce-topology-host",)
TPU_SLICE = ("cloud.google.com/gke-tpu-partition-4x4x4-id",)

CONSUMPTION = {
    ("cloud.google.com/gke-provisioning", "spot"): Consumption.SPOT,
    ("cloud.google.com/gke-spot", "true"): Consumption.SPOT,
    ("cloud.google.com/gke-preemptible", "true"): Consumption.SPOT,
    ("eks.amazonaws.com/capacityType", "SPOT"): Consumption.SPOT,
    ("eks.amazonaws.com/capacityType", "ON_DEMAND"): Consumption.ON_DEMAND,
    ("karpenter.sh/capacity-type", "spot"): Consumption.SPOT,
    ("karpenter.sh/capacity-type", "on-demand"): Consumption.ON_DEMAND,
    ("kubernetes.azure.com/scalesetpriority", "spot"): Consumption.SPOT,
}
INSTANCE_ID_ANNOTATION = ("container.googleapis.com/instance_id",)
INSTANCE_ID_IN_PROVIDER_ID = re.compile(r"aws://.*/(i-[0-9a-f]+)")
MAINTENANCE_START = ("cloud.google.com/scheduled-maintenance-time",)
"""In seconds since 1970."""

DRA_DRIVER = "gpu.nvidia.com"
"""The driver whose ResourceSlices list GPUs. Those of NVIDIA's other driver list network channels."""


def first(labels: Mapping[str, str], keys: Iterable[str]) -> str | None:
    return next(filter(None, map(labels.get, keys)), None)


def number(text: str | None) -> int | None:
    """The whole number that a label's value begins with."""
    return int(found[0]) if (found := re.match("[0-9]{1,10}(?![0-9])", text or "")) else None
