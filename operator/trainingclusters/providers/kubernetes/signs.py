"""What each platform's conditions, labels and taints say about a node's health and maintenance.

Only what is listed here counts. A condition cannot be judged by its status alone, as some are good when True
and others bad, and most taints only set nodes aside for certain work.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Meaning(Enum):
    FAULT = auto()
    SERVICE_DOWN = auto()
    """A service of the node has stopped. That is a fault, except in maintenance, which stops services."""
    SUSPECT = auto()
    """It is worth a look, but jobs still run."""
    MAINTENANCE = auto()
    """The node has been taken out of service on purpose."""
    MAINTENANCE_AHEAD = auto()
    LEAVING = auto()
    """The node is being removed on purpose."""
    PREEMPTED = auto()
    """The cloud is taking the node back."""
    HARMLESS = auto()


class Sign(NamedTuple):
    meaning: Meaning
    key: str
    """A pattern for the type of a condition, or for the key of a label or a taint."""
    value: str = "True"
    """A pattern for the status or the value that has this meaning."""
    reason: str = ".*"
    """A pattern for a condition's reason."""


def _each(meaning: Meaning, keys: str, value: str = "True") -> tuple[Sign, ...]:
    return tuple(Sign(meaning, re.escape(key), value) for key in keys.split())


_ANY = ".*"

CONDITIONS = (
    # Kubernetes. Ready is judged apart.
    *_each(Meaning.FAULT, "MemoryPressure DiskPressure PIDPressure"),
    Sign(Meaning.SERVICE_DOWN, "NetworkUnavailable"),
    # node-problem-detector
    *_each(Meaning.FAULT, "KernelDeadlock ReadonlyFilesystem ReadOnlyRootFileSystem XfsShutdown"),
    *_each(Meaning.FAULT, "CperHardwareErrorFatal DiskBadBlock CorruptDockerOverlay2"),
    *_each(Meaning.SERVICE_DOWN, "KubeletUnhealthy ContainerRuntimeUnhealthy"),
    Sign(Meaning.SUSPECT, "Frequent(Kubelet|Containerd|Docker)Restart|FrequentUnregisterNetDevice"),
    # GKE
    Sign(Meaning.FAULT, "XidCriticalError"),
    Sign(Meaning.HARMLESS, "SysctlChanged|Deprecated.*", _ANY),
    # EKS
    Sign(Meaning.FAULT, "(AcceleratedHardware|Kernel|Networking|Storage)Ready", "False"),
    Sign(Meaning.SERVICE_DOWN, "ContainerRuntimeReady", "False"),
    # AKS
    *_each(Meaning.FAULT, "GPUMissing GPUECCError XIDError XIDErrors NVLinkDown NVLinkStatusInactive"),
    *_each(Meaning.FAULT, "IBLinkFlapping FilesystemCorruptionProblem"),
    *_each(Meaning.SERVICE_DOWN, "UnhealthyNvidiaDevicePlugin UnhealthyNvidiaDCGMServices"),
    *_each(Meaning.SERVICE_DOWN, "KubeletProblem ContainerRuntimeProblem"),
    Sign(Meaning.SUSPECT, "GPUClockThrottling"),
    Sign(Meaning.MAINTENANCE_AHEAD, "VMEventScheduled"),
    # CoreWeave
    *_each(Meaning.FAULT, "NeedsTriage GPUWantsReset GPUFallenOffBus"),
    Sign(Meaning.MAINTENANCE_AHEAD, "PendingPhaseState"),
    Sign(Meaning.HARMLESS, "CWActive", _ANY),
    # Nebius
    *_each(Meaning.FAULT, "NebiusGPUError HardwareIssuesSuspected SoperatorChecksNodeDegraded"),
    *_each(Meaning.MAINTENANCE, "SlurmNodeDrain SlurmNodeReboot SoperatorChecksNodeMaintenance"),
    Sign(Meaning.MAINTENANCE_AHEAD, "NebiusMaintenanceScheduled"),
    # AMD's operator
    Sign(Meaning.FAULT, "AMDGPUProblem"),
    # NVSentinel has a condition for each of its checks, and they are known by their reasons.
    Sign(Meaning.MAINTENANCE_AHEAD, "CSPMaintenance"),
    Sign(Meaning.FAULT, _ANY, reason=".+Is(Not)?Healthy"),
)

LABELS = (
    # GKE
    Sign(Meaning.MAINTENANCE, r"cloud\.google\.com/active-node-maintenance", "ONGOING"),
    Sign(Meaning.MAINTENANCE_AHEAD, r"cloud\.google\.com/scheduled-maintenance-time", ".+"),
    Sign(Meaning.MAINTENANCE_AHEAD, r"cloud\.google\.com/perform-maintenance", "true"),
    # SageMaker HyperPod. A plain Unschedulable also covers a health check that is still running.
    Sign(Meaning.FAULT, r"sagemaker\.amazonaws\.com/node-health-status", "UnschedulablePending.*"),
    Sign(Meaning.MAINTENANCE, r"sagemaker\.amazonaws\.com/node-health-status", "(?!Schedulable$).+"),
    Sign(Meaning.FAULT, r"sagemaker\.amazonaws\.com/deep-health-check-status", "Failed"),
    # CoreWeave
    Sign(Meaning.FAULT, r"node\.coreweave\.cloud/state", ".*(triage|fail)"),
    Sign(Meaning.MAINTENANCE, r"node\.coreweave\.cloud/state", "(?!production$).+"),
    Sign(Meaning.MAINTENANCE_AHEAD, r"node\.coreweave\.cloud/pending-state", "(?!production$).+"),
    # NVIDIA's GPU operator. To change the driver or MIG it stops the device plugin, even with no cordon.
    Sign(Meaning.FAULT, r"nvidia\.com/gpu-driver-upgrade-state", "upgrade-failed"),
    Sign(Meaning.MAINTENANCE_AHEAD, r"nvidia\.com/gpu-driver-upgrade-state", "upgrade-required"),
    Sign(Meaning.MAINTENANCE, r"nvidia\.com/gpu-driver-upgrade-state", ".+-required"),
    Sign(Meaning.MAINTENANCE, r"nvidia\.com/gpu\.deploy\.device-plugin", ".*paused-for-.+"),
    # NVSentinel, and AMD's operator
    Sign(Meaning.FAULT, r"dgxc\.nvidia\.com/nvsentinel-state", "(?!remediation-succeeded$).+"),
    Sign(Meaning.FAULT, r"metricsexporter\.amd\.com\.gpu\.[0-9]+\.state", "unhealthy"),
)

TAINTS = (
    # The taints not-ready and unreachable are not here: they only repeat the condition Ready.
    *_each(Meaning.FAULT, "node.kubernetes.io/out-of-service amd-gpu-unhealthy", _ANY),
    *_each(
        Meaning.LEAVING, "ToBeDeletedByClusterAutoscaler karpenter.sh/disrupted karpenter.sh/disruption", _ANY
    ),
    Sign(
        Meaning.LEAVING,
        "aws-node-termination-handler/(asg-lifecycle-termination|rebalance-recommendation)",
        _ANY,
    ),
    Sign(Meaning.PREEMPTED, "aws-node-termination-handler/spot-itn", _ANY),
    Sign(Meaning.MAINTENANCE, "aws-node-termination-handler/scheduled-maintenance", _ANY),
    Sign(
        Meaning.MAINTENANCE,
        r"cloud\.google\.com/(impending-node-termination|maintenance-window-started)",
        _ANY,
    ),
    Sign(Meaning.MAINTENANCE, r"sagemaker\.amazonaws\.com/node-health-status|amd-dcm", _ANY),
)
SPOT_TAINTS = _each(Meaning.PREEMPTED, "cloud.google.com/impending-node-termination", _ANY)
"""The taints that mean something else on a spot node."""

AT_LEAST = {"backend.coreweave.cloud/speed.current": "backend.coreweave.cloud/speed.expected"}
"""Pairs of labels. It is a fault if the number in the first is below that in the second."""


@lru_cache(maxsize=1024)
def of_condition(type_: str, status: str, reason: str) -> Meaning | None:
    """None if no platform that we know has such a condition."""
    known = [
        s for s in CONDITIONS if re.fullmatch(s.key, type_) and re.fullmatch(s.reason, reason, re.DOTALL)
    ]
    if not known:
        return None
    # Whatever checks for that fault has stopped, so the node is not known to be free of it.
    unchecked = status == "Unknown" and known[0].meaning in (Meaning.FAULT, Meaning.SERVICE_DOWN)
    return Meaning.SUSPECT if unchecked else _meaning(known, status)


def of_label(key: str, value: str) -> Meaning:
    return _meaning(known, value) if (known := _about_label(key)) else Meaning.HARMLESS


@lru_cache(maxsize=1024)
def _about_label(key: str) -> list[Sign]:
    return [each for each in LABELS if re.fullmatch(each.key, key)]


@lru_cache(maxsize=256)
def of_taint(key: str, value: str, *, is_spot: bool) -> Meaning:
    known = (*SPOT_TAINTS, *TAINTS) if is_spot else TAINTS
    return _meaning([each for each in known if re.fullmatch(each.key, key)], value)


def _meaning(signs: list[Sign], value: str) -> Meaning:
    return next((each.meaning for each in signs if re.fullmatch(each.value, value)), Meaning.HARMLESS)
