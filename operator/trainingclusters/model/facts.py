"""What a provider can tell about a cluster, in the words that every provider shares.

The vocabularies are enums here and open strings in the schema, so that a later release can add a word.
"""

import re
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from trainingclusters.model.base import Count, LineText, Model, ShortText, Size, Time


class State(StrEnum):
    CREATING = "Creating"
    RUNNING = "Running"
    UPDATING = "Updating"
    STOPPING = "Stopping"
    ERROR = "Error"
    NOT_FOUND = "NotFound"
    UNKNOWN = "Unknown"


class NodeState(StrEnum):
    PREPARING = "Preparing"
    RUNNING = "Running"
    UPDATING = "Updating"
    STOPPING = "Stopping"
    STOPPED = "Stopped"
    ERROR = "Error"
    UNKNOWN = "Unknown"


class Health(StrEnum):
    HEALTHY = "Healthy"
    SUSPECT = "Suspect"
    UNHEALTHY = "Unhealthy"
    UNKNOWN = "Unknown"


class Signal(StrEnum):
    """What can report a node as not ready."""

    NODES = "Nodes"
    SLURM = "Slurm"
    VM = "VM"
    HEALTH = "Health"
    ACCELERATOR = "Accelerator"
    PARTITION = "Partition"


class Detail(StrEnum):
    """What a source may read beside the clusters themselves."""

    INSTANCES = "Instances"
    HEALTH = "Health"
    USAGE = "Usage"
    AUDIT = "Audit"
    WORKLOADS = "Workloads"


class Role(StrEnum):
    LOGIN = "Login"
    COMPUTE = "Compute"


class Consumption(StrEnum):
    RESERVATION = "Reservation"
    SPOT = "Spot"
    FLEX_START = "FlexStart"
    ON_DEMAND = "OnDemand"
    HOURLY = "Hourly"
    COMMITTED = "Committed"


class Origin(StrEnum):
    OBSERVED = "Observed"
    PROVIDER = "Provider"
    AUDIT = "Audit"


MAX_LABELS = 64


def _first_labels(labels: dict[str, str]) -> dict[str, str]:
    return dict(sorted(labels.items())[:MAX_LABELS])


class Remote(Model):
    name: LineText
    """The provider's own name for the cluster."""
    uid: ShortText | None = None
    """The provider's unique ID, where it has one."""
    fingerprint: ShortText | None = None
    """Tells the cluster from another account's with the same ID, for a provider that has no projects."""
    display_name: ShortText | None = None
    """The name shown in the provider's console."""
    description: LineText | None = None
    """The description given by the cluster's owner."""
    labels: Annotated[dict[ShortText, ShortText], AfterValidator(_first_labels)] | None = None
    """The labels on the remote cluster."""
    create_time: Time | None = None
    """When the remote cluster was created."""
    update_time: Time | None = None
    """When the remote cluster was last changed."""


class NodeCounts(Model):
    desired: Count | None = None
    """Nodes that should always exist."""
    max: Count | None = None
    """The desired nodes plus the most dynamic nodes."""
    total: Count | None = None
    """Nodes that exist. This and the counts below are absent when nodes cannot be seen."""
    ready: Count | None = None
    """Nodes that are Running and not Unhealthy."""
    unhealthy: Count | None = None
    """Nodes whose health is Unhealthy."""
    suspect: Count | None = None
    """Nodes whose health is Suspect."""
    idle: Count | None = None
    """Ready nodes with no job, where that can be seen. It is written once per detailsInterval at most."""

    @property
    def ratio(self) -> str:
        """The ready nodes out of the larger of desired and total, such as `7/8`, with `?` for unknown."""
        sizes = [size for size in (self.desired, self.total) if size is not None]
        return f"{'?' if self.ready is None else self.ready}/{max(sizes, default='?')}"


class Billing(Model):
    plan: ShortText | None = None
    """The name of the plan."""
    unit_price: ShortText | None = None
    """The plan's price for one node, as a decimal: by the hour, or for the whole term when committed."""
    currency: ShortText | None = None
    """The currency of the price."""
    committed_days: Size | None = None
    """The length of the commitment."""


class Pool(Model):
    id: ShortText
    """The name of the node pool or node set."""
    role: ShortText = Role.COMPUTE
    """Login or Compute."""
    zone: ShortText | None = None
    """The zone of the pool's nodes."""
    machine_type: ShortText | None = None
    """The machine type of the pool's nodes."""
    consumption: ShortText | None = None
    """Reservation, Spot, FlexStart, OnDemand, Hourly or Committed."""
    node_counts: NodeCounts = NodeCounts()
    """The pool's nodes."""
    accelerator_type: ShortText | None = None
    """The provider's own name for the GPU or TPU."""
    accelerator_model: ShortText | None = None
    """One short name for it across providers, such as H100, A100-80GB or TPU-v6e."""
    accelerator_count: Size | None = None
    """GPUs or TPU chips in one node. Absent when the machine type is not known."""
    accelerator_mix: dict[ShortText, Size] | None = None
    """Where each node has several models: how many of each. acceleratorModel then joins them with +."""
    accelerator_memory_gb: Size | None = Field(default=None, alias="acceleratorMemoryGB")
    """The memory of all of one node's accelerators, where given."""
    cpus: Size | None = None
    """CPUs in one node, where given."""
    memory_gb: Size | None = Field(default=None, alias="memoryGB")
    """Memory in one node, where given."""
    reservation: LineText | None = None
    """The reservation that the nodes draw on."""
    image: LineText | None = None
    """The boot image."""
    billing: Billing | None = None
    """The plan and its price, where given."""

    def by_model(self) -> list["Pool"]:
        """Splits a pool with several accelerator models into one pool for each. Others stay as they are."""
        return [
            self.replace(accelerator_model=model, accelerator_count=number, accelerator_mix=None)
            for model, number in (self.accelerator_mix or {}).items()
        ] or [self]


def is_model(model: str | None, wanted: Collection[str]) -> bool:
    """Whether an accelerator model is one of those wanted, in any letter case.

    A wanted name without a memory size, such as A100, also matches A100-80GB.
    """
    names = {(name := (model or "").casefold()), re.sub("-[0-9]+gb$", "", name)} - {""}
    return any(each.strip().casefold() in names for each in wanted)


def compute_pools(pools: Sequence[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool.role != Role.LOGIN]


def missing_nodes(pools: Sequence[Pool]) -> dict[str, int]:
    """How many desired nodes do not exist, for each compute pool that is known to be short of some."""
    counts = {pool.id: pool.node_counts for pool in compute_pools(pools)}
    return {
        id_: each.desired - each.total
        for id_, each in counts.items()
        if each.desired is not None and each.total is not None and each.total < each.desired
    }


class Partition(Model):
    id: ShortText
    """The name of the Slurm partition."""
    pools: tuple[ShortText, ...] = ()
    """The pools that have nodes in it."""
    state: ShortText | None = None
    """Slurm's own word, where the provider gives it: UP, DOWN, DRAIN or INACTIVE."""

    @property
    def is_up(self) -> bool:
        return self.state in (None, "UP")


class Orchestrator(Model):
    type: ShortText
    """Slurm, Kubernetes or ComputeEngine."""
    partitions: tuple[Partition, ...] = ()
    """The Slurm partitions."""
    default_partition: ShortText | None = None
    """The partition of a job that names none."""

    def partitions_of(self, node: "Node") -> tuple[str, ...]:
        if node.partitions is not None:
            return node.partitions
        return tuple(each.id for each in self.partitions if node.pool in each.pools)


class Network(Model):
    network: LineText | None = None
    """The VPC network."""
    subnetwork: LineText | None = None
    """The subnetwork."""


class SharedStorage(Model):
    kind: ShortText
    """Filestore, Lustre or Bucket."""
    name: LineText
    """The resource name of the store."""
    mount: LineText | None = None
    """Where the nodes mount it, where given."""


class Placement(Model):
    block: ShortText | None = None
    """The block."""
    subblock: ShortText | None = None
    """The sub-block within the block."""
    host: ShortText | None = None
    """The physical host."""
    slice: ShortText | None = None
    """The TPU slice. Derived by the operator: no API gives a slice ID."""


class Maintenance(Model):
    type: ShortText | None = None
    """The provider's own word for the kind of maintenance."""
    status: ShortText | None = None
    """The provider's own word for whether it is ahead or under way."""
    window_start: Time | None = None
    """When the window opens."""
    window_end: Time | None = None
    """When the window closes."""
    can_reschedule: bool | None = None
    """Whether the maintenance can be started early."""


class Figures(Model):
    cpu_percent: Count | None = None
    """CPU use."""
    memory_percent: Count | None = None
    """Memory use."""
    gpu_percent: Count | None = None
    """GPU use, averaged over a node's GPUs."""
    gpu_memory_percent: Count | None = None
    """GPU memory use."""
    tpu_percent: Count | None = None
    """TPU duty cycle, averaged over a node's chips."""
    power_watts: Count | None = None
    """Power drawn by all of a node's accelerators."""
    network_receive_bytes_per_second: Count | None = None
    """Network traffic into a node."""
    network_send_bytes_per_second: Count | None = None
    """Network traffic out of a node."""
    gpu_network_receive_bytes_per_second: Count | None = None
    """GPU network traffic into a node."""
    gpu_network_send_bytes_per_second: Count | None = None
    """GPU network traffic out of a node."""
    uptime_seconds: Count | None = None
    """Time since a node started."""


class Usage(Figures):
    sample_time: Time | None = None
    """The time of the newest sample."""


class Allocation(Model):
    total: Size | None = None
    """Accelerators in the node."""
    allocated: Size | None = None
    """Accelerators claimed by workloads. This is not utilisation."""
    free: Size | None = None
    """Accelerators that a new job could have now."""


class Drain(Model):
    reason: LineText | None = None
    """The reason that was given to Slurm."""
    actor: ShortText | None = None
    """Who gave it, where Slurm says so. Personal data."""


class Node(Model):
    name: ShortText
    """The node's name at the provider."""
    role: ShortText | None = None
    """Login or Compute."""
    pool: ShortText | None = None
    """The pool that the node belongs to."""
    partitions: tuple[ShortText, ...] | None = None
    """The Slurm partitions that hold the node. Absent where they are those that hold its pool."""
    state: ShortText = NodeState.UNKNOWN
    """Preparing, Running, Updating, Stopping, Stopped, Error or Unknown."""
    provider_state: ShortText | None = None
    """The provider's own word for the state."""
    health: ShortText = Health.UNKNOWN
    """Healthy, Suspect, Unhealthy or Unknown. Derived by the operator."""
    detail: LineText | None = None
    """Why the node is in this state, or why it is suspect."""
    unready_signals: tuple[ShortText, ...] | None = None
    """What last reported the node as not ready: Nodes (its state at the provider), Slurm (its Slurm state
    there), VM, Health (its Slurm state in that detail), Accelerator (the health of its GPUs or TPUs in that
    detail) or Partition (none of its partitions is up). A report stands while its signal cannot be read."""
    drain: Drain | None = None
    """Present while Slurm has the node as drained or draining, and no signal shows a fault."""
    last_transition_time: Time | None = None
    """When the provider says that the node last changed, or else when the operator saw it change."""
    instance_id: ShortText | None = None
    """The ID of the VM. It changes when the node is replaced."""
    internal_ip: ShortText | None = Field(default=None, alias="internalIP")
    """The internal address."""
    external_ip: ShortText | None = Field(default=None, alias="externalIP")
    """The external address."""
    accelerators: Allocation | None = None
    """The node's accelerators, where the provider reports them node by node."""
    topology: Placement | None = None
    """Where the node sits."""
    maintenance: Maintenance | None = None
    """The node's next or current maintenance."""
    usage: Usage | None = None
    """How busy the node is. A figure without data is absent, never zero."""
    recent_failures: Count | None = None
    """Failure incidents in the last 28 days, of the node's host or, where that is not known, of its name.
    Drains do not count. Absent for none. It is a warning, and does not affect readiness."""

    @property
    def ready(self) -> bool:
        """Whether the node is ready. `controllers/cluster/status/unready.py` decides its state and health."""
        return self.state == NodeState.RUNNING and self.health != Health.UNHEALTHY

    @property
    def shows_fault(self) -> bool:
        """Whether something is wrong with the node, beyond being drained or on its way up or down."""
        if self.drain:
            return False
        if self.health == Health.UNHEALTHY or self.state == NodeState.ERROR:
            return True
        signals = self.unready_signals or ()
        if self.state == NodeState.UNKNOWN:
            # Slurm has each node as not responding when its drain ends, and sets it down if that lasts.
            return not signals or not {*signals} <= {Signal.SLURM, Signal.HEALTH}
        # Slurm powers nodes down and reboots them on purpose. A VM that is stopped or in repair is a fault.
        if self.state == NodeState.STOPPED:
            return Signal.NODES in signals or Signal.VM in signals
        return self.state == NodeState.UPDATING and Signal.VM in signals

    @property
    def computes(self) -> bool:
        """Whether this is a compute node, which is any node but a login node."""
        return self.role != Role.LOGIN


BATCH_JOB = "Job"
"""The kind of a workload that a scheduler queues and runs."""


class Workload(Model):
    kind: ShortText
    """Job, TrainingCluster, or the service type that it was listed under."""
    name: ShortText | None = None
    """The workload's name."""
    id: ShortText | None = None
    """The workload's ID."""
    project: ShortText | None = None
    """The project that runs it."""
    user: ShortText | None = None
    """Who submitted it. Personal data."""
    partition: ShortText | None = None
    """The Slurm partition that it runs in, or those that it waits for."""
    status: ShortText | None = None
    """The provider's own word."""
    reason: ShortText | None = None
    """Why it waits, in the provider's own word."""
    nodes: Size | None = None
    """The nodes that it uses or waits for."""
    accelerators: Size | None = None
    """The accelerators that it uses or waits for, as the provider counts them."""


class HistoryEntry(Model):
    time: Time
    """When it happened, or when the operator saw it."""
    action: ShortText
    """What happened, in one word."""
    message: LineText
    """What happened, for people."""
    origin: ShortText = Origin.OBSERVED
    """Observed (by the operator), Provider (its own events) or Audit (its audit log)."""
    node: ShortText | None = None
    """The node concerned."""
    pool: ShortText | None = None
    """The pool concerned."""
    from_: ShortText | None = Field(default=None, alias="from")
    """The value before."""
    to: ShortText | None = None
    """The value after."""
    actor: ShortText | None = None
    """Who did it. Personal data."""
    client_ip: ShortText | None = Field(default=None, alias="clientIP")
    """From where, as logged; not always an address. Personal data."""
    outcome: ShortText | None = None
    """Started, Succeeded or Failed."""


def is_recreated(before: Remote | None, after: Remote) -> bool:
    """Whether the remote cluster has been deleted and created again under the same ID."""
    pairs = [(before.uid, after.uid), (before.create_time, after.create_time)] if before else []
    return any(old is not None and new is not None and old != new for old, new in pairs)
