"""Builds Nodes with GPUs, as a kubelet and a device plugin would report them. No machine is behind them."""

from collections.abc import Mapping
from typing import Any


def gpu_node(
    name: str, *, labels: Mapping[str, str], gpus: int | None = 8, ready: bool = True
) -> dict[str, Any]:
    """A Node that can be created with its status. With `gpus=None`, no device plugin has started on it."""
    resources = {"cpu": "192", "memory": "2000Gi", "pods": "110"}
    if gpus is not None:
        resources["nvidia.com/gpu"] = str(gpus)
    reason = "KubeletReady" if ready else "KubeletNotReady"
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}},
        "spec": {},
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [{"type": "Ready", "status": str(ready), "reason": reason}],
        },
    }
