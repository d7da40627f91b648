"""The providers that a source may name. Each has a descriptor here, and its client in `providers/`."""

from collections.abc import Callable

from trainingclusters.model.facts import Maintenance
from trainingclusters.model.providers import google, kubernetes, slurm, tir
from trainingclusters.model.providers.info import ProviderInfo

PROVIDERS = {
    "Vertex": google.VERTEX,
    "ClusterDirector": google.CLUSTER_DIRECTOR,
    "TIR": tir.TIR,
    "Slurm": slurm.SLURM,
    "Kubernetes": kubernetes.KUBERNETES,
}


def by_vendor(text: Callable[[ProviderInfo], str | None]) -> str:
    """Sentences for help and field descriptions, such as "For A: this. For B: that."."""
    texts = {each.vendor: text(each) for each in PROVIDERS.values()}
    return " ".join(f"For {vendor}: {words}." for vendor, words in texts.items() if words)


def is_under_way(maintenance: Maintenance) -> bool:
    """Whether the maintenance has begun, going by the providers' own words for that."""
    return any(maintenance.status in each.maintenance_under_way for each in PROVIDERS.values())
