"""The metrics of the Health detail. Each reports its state in a label, not in its value."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from trainingclusters.model.observation import SlurmState
from trainingclusters.providers import slurm_states
from trainingclusters.providers.google.parse.targets import Hardware
from trainingclusters.providers.google.parse.timeseries import INSTANCE

SLURM_METRIC = "hypercomputecluster.googleapis.com/slurm/node_state"
ACCELERATOR_LABELS = ("gpu_id", "gpu_uuid", "accelerator_id")
_PREDICTIONS = {
    "DEGRADATION_PREDICTED": "Google predicts that it will degrade within 5 hours",
    "POSSIBLE_DEGRADATION_PREDICTED": "Google predicts that it may degrade within 5 hours",
}


class Finding(NamedTuple):
    """A problem that one series reports for a VM: a failure, or else a suspicion. No message means none."""

    failed: bool = False
    message: str = ""


class Metric(NamedTuple):
    type: str
    hardware: Hardware
    label: str
    healthy_value: str
    """The value of `label` on a healthy VM. Nearly every series has it, and those need not be fetched."""
    finding: Callable[[Mapping[str, str]], Finding]


def _prediction(labels: Mapping[str, str]) -> Finding:
    return Finding(message=_PREDICTIONS.get(labels.get("Value", "").upper(), ""))


def _infrastructure(labels: Mapping[str, str]) -> Finding:
    status = (labels.get("Value") or labels.get("health_status", "")).lower()
    if status not in ("unhealthy", "degraded"):
        return Finding()
    category = f" ({each})" if (each := labels.get("unhealthy_category")) else ""
    return Finding(status == "unhealthy", f"Google reports its infrastructure as {status}{category}")


def slurm_state(labels: Mapping[str, str]) -> SlurmState | None:
    # Google's metric reference and one of its guides name this label differently.
    return slurm_states.parse(labels.get("state") or labels.get("status", ""), labels.get("reason"))


METRICS = (
    Metric(f"{INSTANCE}gpu/infra_health", "gpu", "Value", "Healthy", _infrastructure),
    Metric(
        f"{INSTANCE}gpu/failure_prediction_status", "gpu", "Value", "NO_DEGRADATION_PREDICTED", _prediction
    ),
    Metric(f"{INSTANCE}tpu/infra_health", "tpu", "health_status", "HEALTHY", _infrastructure),
    Metric(
        f"{INSTANCE}tpu/failure_prediction_status", "tpu", "Value", "NO_DEGRADATION_PREDICTED", _prediction
    ),
)
