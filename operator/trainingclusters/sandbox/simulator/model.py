"""The provider-neutral parts of a simulated cluster. Each service's module renders them its own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Clock = Callable[[], datetime]
Provider = Literal["Vertex", "ClusterDirector", "TIR"]
Phase = Literal["creating", "running", "updating", "stopping", "error"]
NodeState = Literal["preparing", "running", "updating", "stopping", "failed", "off"]
HealthSignal = Literal["predicted", "infra"]
Verb = Literal["create", "update", "delete"]

# A canary in scripts, VM metadata, request bodies and personal data. The operator must never output it.
MARKER = "NEVER-MIRROR-7f3a9c"
SCRIPT = f"#!/bin/bash\nexport TOKEN={MARKER}\n"


@dataclass(frozen=True)
class Machine:
    accelerator: str = ""
    count: int = 0
    memory_gb: int = 0  # of one accelerator
    tpu: bool = False

    @property
    def gpus(self) -> int:
        return 0 if self.tpu else self.count

    @property
    def tpus(self) -> int:
        return self.count if self.tpu else 0


MACHINES = {
    "a4-highgpu-8g": Machine("NVIDIA_B200", 8, 180),
    "a3-megagpu-8g": Machine("NVIDIA_H100_MEGA_80GB", 8, 80),
    "a3-highgpu-8g": Machine("NVIDIA_H100_80GB", 8, 80),
    "g4-standard-48": Machine("NVIDIA_RTX_PRO_6000", 1, 96),
    "ct6e-standard-4t": Machine("TPU_V6E", 4, 32, tpu=True),
}


@dataclass(frozen=True)
class Pool:
    id: str = "gpu"
    nodes: int = 4  # desired
    machine_type: str = "a4-highgpu-8g"  # one that is not in MACHINES has no accelerators
    dynamic: int = 0  # further nodes, which start powered down
    consumption: Literal["OnDemand", "Reservation", "Spot", "FlexStart"] = "OnDemand"
    reserved_by: Literal["reservation", "reservationBlock", "reservationSubBlock"] = "reservation"
    existing: bool = False  # Cluster Director without Slurm: existing VMs, not a group that it creates
    zone: str = ""  # by default, zone "a" of the cluster's region
    nodes_per_subblock: int = 4
    subblocks_per_block: int = 2
    tpu_topology: str = "4x4"  # the chips of one slice; it applies to TPU machine types only
    login: bool = False

    @property
    def machine(self) -> Machine:
        return MACHINES.get(self.machine_type, Machine())


@dataclass(frozen=True)
class Usage:
    """What a node is doing, in everyday units. None means that the metric has no data."""

    cpu_percent: float | None = 40
    memory_percent: float | None = 55
    gpu_percent: float | None = 90
    gpu_memory_percent: float | None = 75
    tpu_percent: float | None = 85
    accelerator_watts: float | None = 600  # of each accelerator
    received_bytes_per_second: float | None = 2_000_000
    sent_bytes_per_second: float | None = 1_000_000
    gpu_received_bytes_per_second: float | None = 50_000_000  # of the whole node
    gpu_sent_bytes_per_second: float | None = 40_000_000
    uptime_seconds: float | None = 86_400
    ecc_errors_per_minute: float | None = 0  # of each GPU


@dataclass(frozen=True)
class Maintenance:
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Placement:
    block: str
    subblock: str
    host: str
    slice: str = ""


@dataclass(frozen=True)
class SlurmState:
    """A Slurm node state in both of its formats. Leave one empty for an API that does not report it."""

    sinfo: str  # as `sinfo` has it, for Monitoring
    flags: tuple[str, ...]  # as the REST API has them, for Cluster Director's nodes list
    accepting: bool = False


# Compared by identity, so that each version of a node is a cheap cache key.
@dataclass(frozen=True, slots=True, eq=False)
class Node:
    name: str
    pool: Pool
    index: int
    serial: int  # unique in the world, and new for each replacement
    placement: Placement | None
    created: datetime
    updated: datetime
    state: NodeState = "running"
    raw_state: str = ""  # a raw state string, sent in place of the provider's name for `state`
    detail: str = ""
    drain_reason: str = ""
    slurm: SlurmState | None = None  # sent in place of the Slurm state that follows from the fields above
    signal: HealthSignal | None = None
    maintenance: Maintenance | None = None
    usage: Usage = Usage()
    allocated_gpus: int = 0

    @property
    def instance_id(self) -> str:
        # The ID is above 2**53, so that a reader which takes it for a float gets it wrong.
        return str(7_000_000_000_000_000_000 + self.serial)

    @property
    def internal_ip(self) -> str:
        return "10." + ".".join(map(str, (self.serial % 2**24).to_bytes(3)))

    @property
    def external_ip(self) -> str:
        return f"203.0.113.{self.serial % 254 + 1}" if self.pool.login else ""


@dataclass(frozen=True)
class Plan:
    """TIR billing."""

    name: str = ""  # by default, named after the GPUs
    committed_days: int = 0  # 0 is hourly
    price: float = 2400.5


@dataclass(frozen=True)
class Workload:
    """Something that runs on a TIR cluster: a training cluster, or with `service_type` a deployed service."""

    name: str
    project: str = "research"
    nodes: int = 1
    gpus: int = 8
    status: str = "Running"
    service_type: str = ""


@dataclass(frozen=True)
class Settings:
    """What `add_cluster` and `Cluster.update` take by keyword."""

    display_name: str = ""
    description: str = ""
    labels: Mapping[str, str] = field(default_factory=lambda: {"team": "research"})
    detail: str = ""
    raw_state: str = ""  # Vertex: a raw state string, sent in place of its name for the phase
    malformed: bool = False  # replies keep the name or ID, but other fields have the wrong type
    slurm: bool = True  # without it, Vertex runs Kubernetes, and Cluster Director plain instance groups
    plan: Plan = Plan()
    workloads: tuple[Workload, ...] = ()


@dataclass(frozen=True)
class Operation:
    verb: Verb
    started: datetime
    ended: datetime | None = None
    error: str = ""


@dataclass(frozen=True)
class Event:
    time: datetime
    type: str
    message: str


@dataclass(frozen=True)
class VmOperation:
    serial: int
    time: datetime
    type: str  # such as "hostError"
    node: Node
    message: str


@dataclass(frozen=True)
class AuditRecord:
    serial: int
    time: datetime
    verb: Verb
    actor: str
    error: str
