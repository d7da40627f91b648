"""One simulated cluster, and the changes that a test or the demo can make to it."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from threading import RLock
from typing import Any, NamedTuple, TypeVar, cast

from trainingclusters.sandbox.simulator.model import (
    AuditRecord,
    Clock,
    Event,
    HealthSignal,
    Maintenance,
    Node,
    NodeState,
    Operation,
    Phase,
    Placement,
    Pool,
    Provider,
    Settings,
    Verb,
    VmOperation,
)

T = TypeVar("T")

# A node's name, its position among the compute nodes, or several of either.
NodeRefs = int | str | Iterable[int | str]

VERBS: dict[Phase, Verb] = {"creating": "create", "updating": "update", "stopping": "delete"}
HEALTHY: dict[str, Any] = {
    "state": "running",
    "raw_state": "",
    "detail": "",
    "drain_reason": "",
    "slurm": None,
    "signal": None,
}


class Scope(NamedTuple):
    """What one list request covers. Cluster IDs are unique within it."""

    provider: Provider
    project: str
    location: str


@dataclass(frozen=True)
class SharedState:
    """What all the clusters of a world have in common."""

    lock: RLock
    clock: Clock
    serials: Iterator[int]


class Cluster:
    """Read the attributes freely, but change them only through the methods, which drop cached replies."""

    def __init__(
        self,
        shared: SharedState,
        scope: Scope,
        cluster_id: str,
        *,
        pools: Sequence[Pool],
        phase: Phase,
        settings: Settings,
        created: datetime,
    ) -> None:
        self._shared = shared
        self._cache: dict[Hashable, object] = {}
        self._nodes: dict[str, Node] = {}
        self._failed_by_phase: list[str] = []
        self.scope = scope
        self.provider, self.project, self.location = scope
        self.id = cluster_id
        self.serial = next(shared.serials)
        self.settings = settings
        self.created = self.updated = self._latest = created
        self.phase: Phase = "creating"
        self.pools: dict[str, Pool] = {}
        self.operations = deque([Operation("create", created)], maxlen=20)
        self.events: deque[Event] = deque(maxlen=100)
        self.vm_operations: deque[VmOperation] = deque(maxlen=2000)
        self.former_vms: dict[str, tuple[Node, datetime]] = {}
        self.audit_records: deque[AuditRecord] = deque(maxlen=1000)
        for pool in pools:
            self.add_pool(pool, state="preparing" if phase == "creating" else "running")
        if phase not in ("creating", "error"):
            self.set_phase("running")
        self.set_phase(phase, settings.detail)
        self.settings = settings

    @property
    def nodes(self) -> list[Node]:
        """Every node, with the login nodes and those that are powered down."""
        with self._shared.lock:
            return list(self._nodes.values())

    @property
    def compute_nodes(self) -> list[Node]:
        return self.cached("compute", lambda: [node for node in self.nodes if not node.pool.login])

    def node(self, which: int | str) -> Node:
        return self.compute_nodes[which] if isinstance(which, int) else self._nodes[which]

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Remember something derived from this cluster until it next changes."""
        with self._shared.lock:
            if key not in self._cache:
                self._cache[key] = build()
            return cast(T, self._cache[key])

    def update(self, **settings: Any) -> None:
        """Change any field of `Settings`."""
        with self._changing() as now:
            self.settings = replace(self.settings, **settings)
            self.updated = now

    def set_phase(self, phase: Phase, detail: str = "") -> None:
        """Move to a phase. The end of "creating" brings the nodes up.

        Only Vertex has an "error" state. For the others, the nodes fail until the phase changes again.
        """
        with self._changing() as now:
            if phase != self.phase:
                self._record_operations(phase, detail, now)
                self.recover_node([name for name in self._failed_by_phase if name in self._nodes])
                self._failed_by_phase = []
                if phase == "error" and self.provider != "Vertex":
                    self._failed_by_phase = [
                        n.name for n in self.nodes if n.state in ("running", "preparing")
                    ]
                    self.fail_node(self._failed_by_phase, detail)
                elif self.phase == "creating":
                    self.set_node([n.name for n in self.nodes if n.state == "preparing"], state="running")
            self.phase = phase
            self.update(detail=detail, raw_state="")

    def finish_deletion(self) -> None:
        """Complete the delete operation.

        The phase stays "stopping", because a later page of an earlier listing may still show the cluster.
        """
        if self.phase != "stopping":  # Avoid `set_phase`, which would start or recover nodes.
            with self._changing() as now:
                self._record_operations("stopping", "", now)
        with self._changing() as now:
            self._record_operations("running", "", now)
            self.phase = "stopping"
            self.update(detail="", raw_state="")

    def fail_operation(self, verb: Verb, message: str = "Quota exceeded") -> None:
        """Fail a Cluster Director operation. Only after a failed update is the cluster still running."""
        with self._changing():
            self.set_phase(next(phase for phase in VERBS if VERBS[phase] == verb))
            self.set_phase("running" if verb == "update" else "error", message)
            self.operations[-1] = replace(self.operations[-1], error=message)

    def set_node(self, which: NodeRefs, **fields: Any) -> None:
        """Change any field of `Node`, such as `state`, `raw_state` or `allocated_gpus`."""
        with self._changing() as now:
            if fields.keys() & {"state", "raw_state", "detail"}:
                fields.setdefault("updated", now)
            for node in self._select(which):
                self._nodes[node.name] = replace(node, **fields)

    def fail_node(self, which: NodeRefs, detail: str = "GPU Xid 79: fallen off the bus") -> None:
        self.set_node(which, state="failed", detail=detail)

    def drain_node(self, which: NodeRefs, reason: str = "GPU health check failed") -> None:
        """Drain in Slurm. Cluster Director's nodes list shows it; for Vertex only Monitoring does."""
        self.set_node(which, drain_reason=reason)

    def suspect_node(self, which: NodeRefs, signal: HealthSignal = "predicted") -> None:
        """Raise a warning that only Monitoring shows."""
        self.set_node(which, signal=signal)

    def recover_node(self, which: NodeRefs) -> None:
        """Make a node run, whether it was failed, drained, suspect, preparing or powered down."""
        self.set_node(which, **HEALTHY)

    def replace_node(self, which: NodeRefs) -> None:
        """Put a new VM under the same name."""
        with self._changing() as now:
            for node in self._select(which):
                self._create_node(node.pool, node.index, "running", now)

    def replaced_earlier(self, which: int | str, ago: timedelta) -> None:
        """Like `replace_node`, but as if it happened `ago`. Monitoring has the old VM's data until then."""
        with self._changing() as now:
            old = self.node(which)
            self.former_vms[old.name] = old, now - ago
            self.replace_node(which)

    def remove_node(self, which: NodeRefs) -> None:
        """Remove a node without changing its pool's desired size."""
        with self._changing():
            for node in self._select(which):
                del self._nodes[node.name]

    def add_pool(self, pool: Pool, state: NodeState = "running") -> None:
        with self._changing():
            self.pools[pool.id] = replace(pool, nodes=0, zone=pool.zone or f"{self.location}-a")
            self.resize(pool.nodes, pool=pool.id, state=state)

    def resize(self, nodes: int, *, pool: str = "", state: NodeState = "running") -> None:
        """Set the desired size of a pool (by default the first), adding and removing nodes to match."""
        with self._changing() as now:
            old = self.pools[pool or next(iter(self.pools))]
            new = self.pools[old.id] = replace(old, nodes=nodes)
            present = {node.index: node for node in self.nodes if node.pool.id == new.id}
            self.remove_node([n.name for n in present.values() if n.index >= nodes + new.dynamic])
            for index in range(nodes + new.dynamic):
                if index not in present or (index < nodes and present[index].state == "off"):
                    self._create_node(new, index, state if index < nodes else "off", now)
            self.updated = now

    def set_usage(self, which: NodeRefs | None = None, **values: float | None) -> None:
        """Change fields of `Usage`, by default on every node."""
        with self._changing():
            for node in self.nodes if which is None else self._select(which):
                self._nodes[node.name] = replace(node, usage=replace(node.usage, **values))

    def schedule_maintenance(self, which: NodeRefs, *, in_hours: float = 24) -> Maintenance:
        """Give the nodes one maintenance window of four hours."""
        start = self._shared.clock().replace(microsecond=0) + timedelta(hours=in_hours)
        window = Maintenance(start, start + timedelta(hours=4))
        self.set_node(which, maintenance=window)
        return window

    def add_event(self, event_type: str, message: str) -> None:
        """Add one of Vertex's `clusterEvents`, such as VM_REBOOT."""
        with self._changing() as now:
            self.events.append(Event(now, event_type, message))

    def add_vm_operation(self, which: NodeRefs, type_: str = "hostError", message: str = "") -> None:
        """Add an operation of the zone on each node's present VM. The nodes themselves do not change."""
        with self._changing() as now:
            for node in self._select(which):
                self.vm_operations.append(VmOperation(next(self._shared.serials), now, type_, node, message))

    def audit(
        self, verb: Verb, *, actor: str = "admin@example.com", error: str = "", age: timedelta = timedelta(0)
    ) -> None:
        """Write a change to the audit log, with a timestamp that is `age` in the past."""
        with self._changing() as now:
            self.audit_records.append(AuditRecord(next(self._shared.serials), now - age, verb, actor, error))

    @contextmanager
    def _changing(self) -> Iterator[datetime]:
        """Hold the lock for a change, give its time, and drop the cached replies afterwards."""
        with self._shared.lock:
            # Strictly increasing even on a frozen clock, since readers order operations by time.
            self._latest = max(self._shared.clock(), self._latest + timedelta(microseconds=1))
            try:
                yield self._latest
            finally:
                self._cache.clear()

    def _select(self, which: NodeRefs) -> list[Node]:
        return [self.node(one) for one in ([which] if isinstance(which, int | str) else which)]

    def _record_operations(self, phase: Phase, detail: str, now: datetime) -> None:
        if self.operations[-1].ended and phase not in VERBS:
            self.operations.append(Operation("create" if phase == "error" else "update", now))
        if not self.operations[-1].ended:
            error = (detail or "Internal error") if phase == "error" else ""
            self.operations[-1] = replace(self.operations[-1], ended=now, error=error)
        if phase in VERBS:
            self.operations.append(Operation(VERBS[phase], now))

    def _create_node(self, pool: Pool, index: int, state: NodeState, now: datetime) -> None:
        serial = next(self._shared.serials)
        if self.provider == "TIR":
            name = f"e2e_node_{self.id}_{pool.id}_{index}"
        else:
            name = f"{self.id}-login-{index + 1:03}" if pool.login else f"{self.id}-{pool.id}-{index}"
        placement = _placement(f"{self.id}-{pool.id}", pool, index, serial)
        self._nodes[name] = Node(name, pool, index, serial, placement, now, now, state)


def _placement(prefix: str, pool: Pool, index: int, serial: int) -> Placement | None:
    if not pool.machine.count:
        return None
    block, subblock = divmod(index // pool.nodes_per_subblock, pool.subblocks_per_block)
    tpu_slice = ""
    if pool.machine.tpu:
        hosts = max(1, math.prod(map(int, pool.tpu_topology.split("x"))) // pool.machine.count)
        tpu_slice = f"{prefix}-slice-{index // hosts}"
    return Placement(f"{prefix}-b{block}", f"{prefix}-b{block}-s{subblock}", f"host-{serial:x}", tpu_slice)
