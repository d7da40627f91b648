"""Tells a desired node that has gone from one that a resize, or an idle pool, has let go."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from trainingclusters.controllers.cluster.status.unready import signals_of
from trainingclusters.model.facts import Health, Node, NodeState, Pool, Signal, compute_pools
from trainingclusters.model.observation import Snapshot


def only_slurm_says(node: Node) -> bool:
    return signals_of(node) <= {Signal.SLURM, Signal.HEALTH}


class Pools:
    def __init__(self, snapshot: Snapshot) -> None:
        self._numbered, self._never_short = snapshot.static_first, snapshot.desired_from_nodes
        self._asleep = set(snapshot.powered_down)
        self._pools: dict[str | None, Pool] = {pool.id: pool for pool in compute_pools(snapshot.pools)}
        if len(self._pools) == 1:  # It also holds the nodes that name no pool.
            self._pools[None] = next(iter(self._pools.values()))
        self._listed = Counter(self.of(node).id for node in snapshot.nodes or () if node.computes)

    def of(self, node: Node) -> Pool:
        return self._pools.get(node.pool) or Pool(id=node.pool or "")

    def is_asleep(self, node: Node) -> bool:
        return node.name in self._asleep

    def is_dynamic(self, node: Node) -> bool | None:
        """None in a pool that grows and shrinks, where any of the nodes may be the one that goes."""
        counts = self.of(node).node_counts
        if (counts.max or 0) <= (static := counts.desired or 0):
            return False
        if self._numbered and (number := re.search("-([0-9]{1,9})$", node.name)):
            return int(number[1]) >= static
        return None if static else True

    def is_passing(self, node: Node) -> bool:
        """Whether its state may be no more than the pool changing size."""
        if node.ready:
            return False
        pool = self.of(node)
        desired, most = pool.node_counts.desired, pool.node_counts.max
        if desired is not None and self._listed[pool.id] > max(desired, most or 0):
            return True  # Those that are to go are often drained first.
        if node.health == Health.UNHEALTHY:
            return False
        if self.is_dynamic(node) is False:
            return node.state == NodeState.STOPPING
        asleep = node.state == NodeState.STOPPED and only_slurm_says(node)
        return asleep or node.state in (NodeState.STOPPING, NodeState.PREPARING)

    def missed(
        self,
        *,
        recorded: Sequence[Node],
        leaving: Sequence[Node],
        nodes: Iterable[Node],
        before: Iterable[Node],
        down: Collection[str],
    ) -> set[str]:
        """Of the nodes that are passing or gone, those that their pools are short of.

        The `recorded` have an open incident, and the `leaving` would get one. A successor under another
        name fills a place once it is ready, or is `down` on its own account.
        """
        if self._never_short:
            return set()
        staying = (each for each in nodes if not self.is_passing(each))
        there = self._tally(
            each for each in staying if each.ready or each.name in down or self.is_dynamic(each) is None
        )
        gone = {each.name for each in (*recorded, *leaving)}
        had = self._tally(
            each for each in before if each.name not in gone and each.state != NodeState.STOPPING
        )
        missed = set()
        # A pool that shrinks drops its highest numbers.
        for at, node in enumerate(
            [*recorded, *sorted(leaving, key=lambda each: (len(each.name), each.name))]
        ):
            pool = self.of(node)
            filled = there[pool.id] if at < len(recorded) else max(there[pool.id], had[pool.id])
            if filled < (pool.node_counts.desired or 0) and not self.is_dynamic(node):
                there[pool.id] += 1
                had[pool.id] += 1
                missed.add(node.name)
        return missed

    def _tally(self, nodes: Iterable[Node]) -> Counter[str]:
        return Counter(self.of(node).id for node in nodes if not self.is_dynamic(node))
