"""The status of each `TrainingNode` of one cluster, and when it goes."""

from datetime import datetime

from trainingclusters.api.base import Packed
from trainingclusters.api.facts import Health, Node, Pool
from trainingclusters.api.meta import Meta
from trainingclusters.api.node import NodeStatus
from trainingclusters.api.observation import Absent, Excluded, Reading
from trainingclusters.api.source import SourceSpec
from trainingclusters.reconcile.judgement import corroborated
from trainingclusters.reconcile.nodes import Details, enrich


class Roster:
    """What one successful read says of a cluster's nodes."""

    def __init__(self, reading: Reading, source: SourceSpec) -> None:
        self._source = source
        self._sighting = sighting = reading.sighting
        self._snapshot = snapshot = sighting.open() if isinstance(sighting, Packed) else None
        self._details = Details.open(source.details, reading.details)
        self._pools: dict[str | None, Pool] = {pool.id: pool for pool in snapshot.pools} if snapshot else {}
        self._partitions = snapshot.orchestrator.partitions if snapshot and snapshot.orchestrator else ()
        self.nodes: dict[str, Node] = {node.name: node for node in snapshot.nodes or ()} if snapshot else {}

    def proves_gone(self, name: str, meta: Meta) -> bool:
        if isinstance(self._sighting, Absent):
            return corroborated(self._sighting, self._source, meta=meta, last_seen=self._sighting.last_seen)
        return self._snapshot is not None and self._snapshot.nodes is not None and name not in self.nodes

    def status(self, name: str, *, previous: NodeStatus, generation: int, now: datetime) -> NodeStatus:
        if self._snapshot is None or name not in self.nodes:
            return self._out_of_sight(name, previous=previous, generation=generation)
        before = previous if previous.name else None
        node = enrich(
            self.nodes[name], before=before, snapshot=self._snapshot, details=self._details, now=now
        )
        pool = self._pools.get(node.pool)
        return NodeStatus(
            **vars(node),
            observed_generation=generation,
            zone=pool.zone if pool else None,
            machine_type=pool.machine_type if pool else None,
            partitions=tuple(each.id for each in self._partitions if node.pool in each.pools),
        )

    def _out_of_sight(self, name: str, *, previous: NodeStatus, generation: int) -> NodeStatus:
        """The source is fresh, so the last values would pass for current. Only Unhealthy is remembered."""
        excluded = isinstance(self._sighting, Excluded)
        return NodeStatus(
            name=name,
            role=previous.role,
            pool=previous.pool,
            instance_id=previous.instance_id,
            observed_generation=generation,
            health=Health.UNHEALTHY if previous.health == Health.UNHEALTHY else Health.UNKNOWN,
            detail="The source no longer covers this node's cluster."
            if excluded
            else "The node cannot be seen.",
        )


def only_usage_differs(status: NodeStatus, previous: NodeStatus) -> bool:
    both = status.usage is not None and previous.usage is not None
    return both and status.but(usage=previous.usage) == previous
