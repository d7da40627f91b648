"""Decides the status of a `TrainingNode`, and whether to delete it."""

from datetime import datetime

from trainingclusters.api.meta import Meta
from trainingclusters.api.node import NodeStatus
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.status import unready
from trainingclusters.controllers.cluster.status.enrichment import Details, empty_list_trusted_at, enrich
from trainingclusters.controllers.cluster.status.evaluation import absence_is_proven
from trainingclusters.controllers.common.result import Result
from trainingclusters.model.base import Packed, latest
from trainingclusters.model.facts import Health, Node, Pool
from trainingclusters.model.observation import Absent, Excluded, Observation


class NodeSet:
    """What one successful read says of a cluster's nodes."""

    def __init__(
        self, observation: Observation, source: SourceSpec, *, last_seen: datetime | None = None
    ) -> None:
        """`last_seen` is when a `TrainingCluster` last saw the cluster. It survives a restart."""
        self._source, self._last_seen = source, last_seen
        self._result = result = observation.result
        self._snapshot = snapshot = result.unpack() if isinstance(result, Packed) else None
        self._details = Details.unpack(source.polled_details, observation)
        self._pools: dict[str | None, Pool] = {pool.id: pool for pool in snapshot.pools} if snapshot else {}
        self._unlisted_nodes = self._details.unlisted_nodes(snapshot) if snapshot else None
        self.empty_list_trusted_at = (
            empty_list_trusted_at(snapshot, observation, source) if snapshot else None
        )
        self.cluster_name = snapshot.remote.name if snapshot else ""
        self.named_by_vms = snapshot is not None and snapshot.vms_only
        self.nodes: dict[str, Node] = {node.name: node for node in snapshot.nodes or ()} if snapshot else {}

    def proves_gone(self, name: str, meta: Meta, previous: NodeStatus) -> bool:
        """Whether the read proves that the node has gone, and does not merely fail to show it."""
        if isinstance(self._result, Absent):
            last_seen = latest(self._result.last_seen, self._last_seen)
            return absence_is_proven(self._result, self._source, meta=meta, last_seen=last_seen)
        listed = self._snapshot is not None and self._snapshot.nodes is not None
        if not listed or name in self.nodes or self.empty_list_trusted_at:
            return False
        unlisted_nodes = self._unlisted_nodes
        return not (
            unlisted_nodes and (unlisted_nodes.may_hide(previous) or unlisted_nodes.has_vm_of(previous))
        )

    def status(self, name: str, *, previous: NodeStatus, generation: int, now: datetime) -> NodeStatus:
        if self._snapshot is None or name not in self.nodes:
            return self._unseen_status(name, previous=previous, generation=generation)
        before = previous if previous.name else None
        node = enrich(
            self.nodes[name], before=before, snapshot=self._snapshot, details=self._details, now=now
        )
        pool, orchestrator = self._pools.get(node.pool), self._snapshot.orchestrator
        return NodeStatus(
            **vars(node) | {"partitions": orchestrator.partitions_of(node) if orchestrator else ()},
            observed_generation=generation,
            zone=pool.zone if pool else None,
            machine_type=pool.machine_type if pool else None,
        )

    def _unseen_status(self, name: str, *, previous: NodeStatus, generation: int) -> NodeStatus:
        """The status of a node that the read lacks.

        It keeps why the node was unready, and drops the other values, which would pass for current.
        """
        signals = tuple(sorted(unready.signals_of(previous)))
        why = "The node cannot be seen."
        if isinstance(self._result, Excluded):
            why = "The source no longer covers this node's cluster."
        return NodeStatus(
            name=name,
            role=previous.role,
            pool=previous.pool,
            instance_id=previous.instance_id,
            observed_generation=generation,
            health=Health.UNHEALTHY if previous.health == Health.UNHEALTHY else Health.UNKNOWN,
            unready_signals=signals,
            drain=previous.drain,
            detail=(previous.detail if signals else None) or why,
        )


def decide_node(
    name: str, nodes: NodeSet, *, meta: Meta | None, previous: NodeStatus, usage_due: datetime, now: datetime
) -> Result[NodeStatus]:
    """Computes a node's status, and whether to write it or to delete the object.

    `meta` is None for a node that has no object yet. A change in usage alone is not written before
    `usage_due`.
    """
    if meta and name not in nodes.nodes and nodes.proves_gone(name, meta, previous):
        return Result(prune=not meta.deleting)
    status = nodes.status(name, previous=previous, generation=meta.generation if meta else 1, now=now)
    if meta and status.to_json() == previous.to_json():
        return Result()
    measured = status.usage is not None and previous.usage is not None
    if now < usage_due and measured and status.replace(usage=previous.usage) == previous:
        return Result(requeue_at=usage_due)
    return Result(status=status)
