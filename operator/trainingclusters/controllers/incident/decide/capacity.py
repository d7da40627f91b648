"""Tells a node that has gone missing from one that was removed by a resize, or powered down when idle."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from trainingclusters.controllers.cluster.status.unready import signals_of
from trainingclusters.model.facts import Health, Node, NodeState, Pool, Signal, compute_pools
from trainingclusters.model.observation import Snapshot


def only_slurm_reports(node: Node) -> bool:
    """Whether nothing but its Slurm state, from the nodes list or from `Health`, makes the node unready."""
    return signals_of(node) <= {Signal.SLURM, Signal.HEALTH}


class Pools:
    """The compute pools of one snapshot, with their desired sizes and the number of nodes listed in each."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._static_first, self._desired_from_nodes = snapshot.static_first, snapshot.desired_from_nodes
        self._marks_departures = snapshot.departing is not None
        self._powered_down = set(snapshot.powered_down)
        self._pools: dict[str | None, Pool] = {pool.id: pool for pool in compute_pools(snapshot.pools)}
        # The only pool also holds the nodes that name no pool.
        if len(self._pools) == 1:
            self._pools[None] = next(iter(self._pools.values()))
        self._listed = Counter(self.of(node).id for node in snapshot.nodes or () if node.computes)

    def of(self, node: Node) -> Pool:
        return self._pools.get(node.pool) or Pool(id=node.pool or "")

    def is_powered_down(self, node: Node) -> bool:
        return node.name in self._powered_down

    def is_dynamic(self, node: Node) -> bool | None:
        """Whether the node is a dynamic one, which the pool starts and stops on demand.

        None if the pool has both static and dynamic nodes, and their names do not tell which is which.
        """
        counts = self.of(node).node_counts
        if (counts.max or 0) <= (static := counts.desired or 0):
            return False
        if self._static_first and (number := re.search("-([0-9]{1,9})$", node.name)):
            return int(number[1]) >= static
        return None if static else True

    def is_scaling(self, node: Node) -> bool:
        """Whether the node is unready in a way that the pool growing or shrinking could explain."""
        if node.ready:
            return False
        pool = self.of(node)
        desired, most = pool.node_counts.desired, pool.node_counts.max
        if desired is not None and self._listed[pool.id] > max(desired, most or 0):
            # The pool is shrinking, and nodes are often drained before they are removed. Where the provider
            # marks such nodes, one that runs with a fault is not among them.
            has_fault = node.state == NodeState.RUNNING and node.health == Health.UNHEALTHY
            return not (has_fault and self._marks_departures)
        if node.health == Health.UNHEALTHY:
            return False
        if self.is_dynamic(node) is False:
            return node.state == NodeState.STOPPING
        powered_down = node.state == NodeState.STOPPED and only_slurm_reports(node)
        return powered_down or node.state in (NodeState.STOPPING, NodeState.PREPARING)

    def missing(
        self,
        *,
        recorded: Sequence[Node],
        leaving: Sequence[Node],
        nodes: Iterable[Node],
        before: Iterable[Node],
        down: Collection[str],
    ) -> set[str]:
        """The names of those nodes, among the scaling and vanished ones, that their pools still desire.

        The candidates are `recorded`, which have an open incident, and `leaving`, which would get one.
        `nodes` are those of this read and `before` those of the last. A replacement under another name fills
        a place in its pool once it is ready, or once it is in `down` and so has an incident itself.
        """
        if self._desired_from_nodes:
            return set()
        staying = (each for each in nodes if not self.is_scaling(each))
        filled_now = self._count_by_pool(
            each for each in staying if each.ready or each.name in down or self.is_dynamic(each) is None
        )
        gone = {each.name for each in (*recorded, *leaving)}
        filled_before = self._count_by_pool(
            each for each in before if each.name not in gone and each.state != NodeState.STOPPING
        )
        missing = set()
        # A pool that shrinks drops its highest numbers.
        for index, node in enumerate(
            [*recorded, *sorted(leaving, key=lambda each: (len(each.name), each.name))]
        ):
            pool = self.of(node)
            filled = (
                filled_now[pool.id]
                if index < len(recorded)
                else max(filled_now[pool.id], filled_before[pool.id])
            )
            if filled < (pool.node_counts.desired or 0) and not self.is_dynamic(node):
                filled_now[pool.id] += 1
                filled_before[pool.id] += 1
                missing.add(node.name)
        return missing

    def _count_by_pool(self, nodes: Iterable[Node]) -> Counter[str]:
        """Counts the nodes in each pool, without those that are known to be dynamic."""
        return Counter(self.of(node).id for node in nodes if not self.is_dynamic(node))
