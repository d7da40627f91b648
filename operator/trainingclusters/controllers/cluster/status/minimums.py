"""The minimums of `spec.readiness`, and how far some nodes go towards them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainingclusters.api.readiness import DEFAULT_SHARE, Readiness
from trainingclusters.controllers.cluster.status import rollups
from trainingclusters.controllers.cluster.status.scope import Scope
from trainingclusters.model.facts import Node, compute_pools
from trainingclusters.wording import count

Size = Callable[[Node], int | None]


@dataclass(frozen=True, slots=True)
class Minimum:
    needed: int
    unit: str = "node"
    size: Size = lambda _: 1
    """What one node adds. None if that is not known."""
    caps: Counter[str | None] | None = None
    """For a share: the most that each pool adds, so that extra nodes in one hide no loss in another."""
    origin: str = ""

    def reached(self, nodes: Sequence[Node], *, if_unknown: int = 0) -> int:
        by_pool: Counter[str | None] = Counter()
        for node in nodes:
            by_pool[node.pool] += if_unknown if (size := self.size(node)) is None else size
        return (by_pool if self.caps is None else by_pool & self.caps).total()

    def describe(self, nodes: Sequence[Node], scope: str) -> str:
        have = self.reached(nodes)
        ready = "is ready" if have == 1 else "are ready"
        if self.needed > max(have, 1):
            return f"{have} of the {self.needed} required {self.unit}s{scope} {ready}{self.origin}."
        return f"{count(have, self.unit)}{scope} {ready}. The minimum is {self.needed}{self.origin}."


def minimums_of(
    contract: Readiness, scope: Scope, members: Sequence[Node], *, broken: bool
) -> list[Minimum] | None:
    """All must hold. None if a share of the nodes is asked for, and their desired number is not known.

    `members` are the nodes in the scope, ready or not. `broken` says that one of them is out of service.
    """
    nodes, accelerators = contract.min_ready_nodes, contract.min_ready_accelerators
    desired = rollups.node_counts(scope.pools, None).desired
    if nodes is None and accelerators is None:
        if desired == 0:
            return [Minimum(int(broken))]
        return [
            _share_of_accelerators(DEFAULT_SHARE, scope, members, origin=f" ({DEFAULT_SHARE}, the default)")
        ]
    found = []
    if isinstance(nodes, str):
        if desired is None:
            return None
        found.append(_share(nodes, "node", _wanted(scope, members), lambda _: 1))
    elif nodes is not None:
        found.append(Minimum(nodes))
    if isinstance(accelerators, str):
        found.append(_share_of_accelerators(accelerators, scope, members))
    elif accelerators is not None:
        found.append(Minimum(accelerators, "accelerator", scope.accelerators_of()))
    return found


class _Wanted(NamedTuple):
    nodes: Counter[str | None]
    """By pool: the desired nodes or, where that is not known, those that exist."""
    unplaced: int
    """How many desired nodes the nodes that name no pool may stand for."""


def _wanted(scope: Scope, members: Sequence[Node]) -> _Wanted:
    existing = Counter(node.pool for node in members)
    if not (pools := compute_pools(scope.pools)):
        return _Wanted(existing, 0)
    desired = {pool.id: pool.node_counts.desired for pool in pools}
    nodes: Counter[str | None] = Counter(
        {id_: existing[id_] if n is None else n for id_, n in desired.items()}
    )
    if None in desired.values():
        nodes[None] = existing[None]
    return _Wanted(nodes, 0 if nodes[None] else min(existing[None], (nodes - existing).total()))


def _share_of_accelerators(share: str, scope: Scope, members: Sequence[Node], origin: str = "") -> Minimum:
    """Where there are none, or their number is not known, it is of the nodes that may have some."""
    wanted = _wanted(scope, members)
    per_node: dict[str | None, int | None] = {
        pool.id: scope.of_models.get(pool.id, pool.accelerator_count) for pool in scope.pools
    }
    may_have = Counter({pool: n for pool, n in (+wanted.nodes).items() if per_node.get(pool) != 0})
    if wanted.unplaced or not may_have or None in map(per_node.get, may_have):
        return _share(share, "node", wanted._replace(nodes=may_have or wanted.nodes), lambda _: 1, origin)
    in_all = Counter({pool: n * (per_node[pool] or 0) for pool, n in may_have.items()})
    return _share(share, "accelerator", _Wanted(in_all, 0), scope.accelerators_of(), origin)


def _share(share: str, unit: str, wanted: _Wanted, size: Size, origin: str = "") -> Minimum:
    total = wanted.nodes.total()
    needed = max(1, -(-total * int(share.removesuffix("%")) // 100))
    caps = wanted.nodes + Counter({None: wanted.unplaced}) if total else None
    return Minimum(needed, unit, size, caps, origin)
