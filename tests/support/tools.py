"""The sandbox's programs, and the pinned conda-forge builds of those that only the tests run."""

from pathlib import Path

from trainingclusters.sandbox import tools

PACKAGES = tools.PACKAGES | {
    "kube-scheduler": tools.PACKAGES["kube-apiserver"],
    "helm": ("kubernetes-helm", "4.2.0"),
    "argocd": ("argocd-cli", "3.4.3"),
    "prometheus": ("prometheus", "2.34.0"),
}
OLDEST_KUBERNETES = "1.31.4"
"""A build of the oldest release that the chart's kubeVersion admits."""


def tool(name: str) -> Path:
    return tools.tool(name, PACKAGES)
