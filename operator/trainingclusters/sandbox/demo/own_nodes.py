"""The made-up GPU Nodes of the demo's own API server, which the operator mirrors as `endpoint: local`."""

import json

from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.nodes import gpu_node

POOL = "train"
NAMES = [f"h200-{number}" for number in range(1, 9)]


def create(plane: ControlPlane) -> None:
    """They have the labels that EKS would give them."""
    labels = {
        "node.kubernetes.io/instance-type": "p5en.48xlarge",
        "eks.amazonaws.com/nodegroup": POOL,
        "topology.k8s.aws/network-node-layer-2": "nn-spine",
    }
    nodes = [
        gpu_node(name, labels=labels | {"topology.k8s.aws/network-node-layer-3": f"nn-leaf{index // 4}"})
        for index, name in enumerate(NAMES)
    ]
    plane.kubectl(
        "create", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes})
    )


def change(plane: ControlPlane, name: str, action: str) -> None:
    """To fail is to lose one GPU, which Kubernetes itself does not notice. To drain is to cordon."""
    if action != "fail":
        plane.kubectl("cordon" if action == "drain" else "uncordon", name)
    if action != "drain":
        status = gpu_node(name, labels={}, gpus=7 if action == "fail" else 8)["status"]
        plane.kubectl(
            "patch", "node", name, "--subresource=status", "--patch", json.dumps({"status": status})
        )
