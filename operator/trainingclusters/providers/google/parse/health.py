"""The metrics of the Health detail. Each reports its state in a label, not in its value."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from trainingclusters.api.observation import SlurmState
from trainingclusters.providers import slurm_states
from trainingclusters.providers.google.parse.targets import Hardware
from trainingclusters.providers.google.parse.timeseries import INSTANCE

SLURM_METRIC = "hypercomputecluster.googleapis.com/slurm/node_state"
ACCELERATOR_LABELS = ("gpu_id", "gpu_uuid", "accelerator_id")
_PREDICTIONS = {
    "DEGRADATION_PREDICTED": "Google predicts that it will degrade within 5 hours",
    "POSSIBLE_DEGRADATION_PREDICTED": "Google predicts that it may degrade within 5 hours",
}


class Metric(NamedTuple):
    type: str
    hardware: Hardware
    suspicion: Callable[[Mapping[str, str]], str]
    """Takes a series' labels, and returns why the node is suspect, or an empty string."""


def _prediction(labels: Mapping[str, str]) -> str:
    return _PREDICTIONS.get(labels.get("Value", "").upper(), "")


def _infrastructure(labels: Mapping[str, str]) -> str:
    status = (labels.get("Value") or labels.get("health_status", "")).lower()
    if status not in ("unhealthy", "degraded"):
        return ""
    category = labels.get("unhealthy_category")
    return f"Google reports its infrastructure as {status}" + (f" ({category})" if category else "")


def slurm_state(labels: Mapping[str, str]) -> SlurmState | None:
    # Google's metric reference and one of its guides name this label differently.
    return slurm_states.read(labels.get("state") or labels.get("status", ""), labels.get("reason"))


METRICS = (
    Metric(f"{INSTANCE}gpu/infra_health", "gpu", _infrastructure),
    Metric(f"{INSTANCE}gpu/failure_prediction_status", "gpu", _prediction),
    Metric(f"{INSTANCE}tpu/infra_health", "tpu", _infrastructure),
    Metric(f"{INSTANCE}tpu/failure_prediction_status", "tpu", _prediction),
)
