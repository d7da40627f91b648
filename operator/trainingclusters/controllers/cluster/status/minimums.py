"""Turns the counts and shares in `spec.readiness` into minimums, and measures nodes against them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from trainingclusters.api.readiness import DEFAULT_SHARE, Readiness
from trainingclusters.controllers.cluster.status import rollups
from trainingclusters.controllers.cluster.status.scope import Scope
from trainingclusters.controllers.cluster.status.unready import is_broken
from trainingclusters.model.facts import Node, compute_pools
from trainingclusters.wording import count

Size = Callable[[Node], int | None]


@dataclass(frozen=True, slots=True)
class Minimum:
    """A number of nodes or accelerators that must be ready."""

    needed: int
    unit: str = "node"
    size: Size = lambda _: 1
    """Gives what one node adds towards the minimum, or None if that is not known."""
    caps: Counter[str | None] | None = None
    """For a share: the most that each pool adds, so that extra nodes in one hide no loss in another."""
    note: str = ""
    """Words for the message that say where the number comes from."""

    def reached(self, nodes: Sequence[Node], *, if_unknown: int = 0) -> int:
        """How much the nodes add up to. One whose size is not known adds `if_unknown`."""
        by_pool: Counter[str | None] = Counter()
        for node in nodes:
            by_pool[node.pool] += if_unknown if (size := self.size(node)) is None else size
        return (by_pool if self.caps is None else by_pool & self.caps).total()

    def describe(self, nodes: Sequence[Node], scope: str) -> str:
        have = self.reached(nodes)
        ready = "is ready" if have == 1 else "are ready"
        if self.needed > max(have, 1):
            return f"{have} of the {self.needed} required {self.unit}s{scope} {ready}{self.note}."
        return f"{count(have, self.unit)}{scope} {ready}. The minimum is {self.needed}{self.note}."


def minimums_of(
    readiness: Readiness, scope: Scope, members: Sequence[Node], *, broken: bool
) -> list[Minimum] | None:
    """The minimums, which must all be met. None if one is a share of an unknown number of desired nodes.

    `members` are the nodes in the scope, ready or not. `broken` says that one of them is out of service.
    """
    nodes, accelerators = readiness.min_ready_nodes, readiness.min_ready_accelerators
    desired = rollups.node_counts(scope.pools, None).desired
    if nodes is None and accelerators is None:
        if desired == 0:
            return [Minimum(int(broken)), *_dynamic_pool_minimums(DEFAULT_SHARE, scope, members)]
        return _share_of_accelerators(DEFAULT_SHARE, scope, members, note=f" ({DEFAULT_SHARE}, the default)")
    found = []
    if isinstance(nodes, str):
        if desired is None:
            return None
        found.append(_share(nodes, "node", _desired(scope, members), lambda _: 1))
    elif nodes is not None:
        found.append(Minimum(nodes))
    if isinstance(accelerators, str):
        found += _share_of_accelerators(accelerators, scope, members)
    elif accelerators is not None:
        found.append(Minimum(accelerators, "accelerator", scope.accelerators_of()))
    return found


class _Desired(NamedTuple):
    nodes: Counter[str | None]
    """The desired nodes of each pool or, where that is not known, the number that exist."""
    unplaced: int
    """How many of the desired nodes may be among those that name no pool."""


def _desired(scope: Scope, members: Sequence[Node]) -> _Desired:
    existing = Counter(node.pool for node in members)
    if not (pools := compute_pools(scope.pools)):
        return _Desired(existing, 0)
    desired = {pool.id: pool.node_counts.desired for pool in pools}
    nodes: Counter[str | None] = Counter(
        {id_: existing[id_] if n is None else n for id_, n in desired.items()}
    )
    if None in desired.values():
        nodes[None] = existing[None]
    return _Desired(nodes, 0 if nodes[None] else min(existing[None], (nodes - existing).total()))


def _share_of_accelerators(
    share: str, scope: Scope, members: Sequence[Node], note: str = ""
) -> list[Minimum]:
    """The minimums that stand for a share of the desired accelerators.

    Pools whose number of accelerators is not known must have that share of their nodes. They are judged apart
    from the others, because they may have no accelerator at all. A cluster that desires no accelerator must
    have that share of its nodes.
    """
    wanted = _desired(scope, members)
    per_node: dict[str | None, int | None] = {
        pool.id: scope.matching_accelerators.get(pool.id, pool.accelerator_count) for pool in scope.pools
    }
    known = Counter({pool: n for pool, n in (+wanted.nodes).items() if per_node.get(pool)})
    unknown = Counter({pool: n for pool, n in (+wanted.nodes).items() if per_node.get(pool) is None})

    def of_nodes(pools: Counter[str | None], note: str) -> Minimum:
        return _share(share, "node", wanted._replace(nodes=pools), lambda _: 1, note)

    if not known:
        return [of_nodes(unknown or wanted.nodes, note), *_dynamic_pool_minimums(share, scope, members)]
    if wanted.unplaced:
        first = of_nodes(known, note)
    else:
        accelerators = Counter({pool: n * (per_node[pool] or 0) for pool, n in known.items()})
        first = _share(share, "accelerator", _Desired(accelerators, 0), scope.accelerators_of(), note)
    return (
        [first, of_nodes(unknown, ", of the pools whose accelerators are not known")] if unknown else [first]
    )


def _dynamic_pool_minimums(share: str, scope: Scope, members: Sequence[Node]) -> list[Minimum]:
    """The minimum for a cluster whose accelerators are all on dynamic nodes, none of which is desired.

    Nothing is needed of such pools until one of their nodes is broken. Then one node must be ready, and the
    nodes that are not broken must be enough for the share of the pools' greatest size.
    """
    existing = Counter(node.pool for node in members)
    sizes: Counter[str | None] = Counter(
        {
            pool.id: max(pool.node_counts.max or 0, existing[pool.id])
            for pool in compute_pools(scope.pools)
            if pool.node_counts.desired == 0 and pool.accelerator_count != 0
        }
    )
    if not (broken := sum(is_broken(node) for node in members if node.pool in sizes)):
        return []
    whole = _share(share, "node", _Desired(sizes, 0), lambda _: 1, ", of the dynamic pools with accelerators")
    return [replace(whole, needed=1) if sizes.total() - broken >= whole.needed else whole]


def _share(share: str, unit: str, wanted: _Desired, size: Size, note: str = "") -> Minimum:
    """The minimum for a share such as 75%, rounded up and at least one."""
    total = wanted.nodes.total()
    needed = max(1, -(-total * int(share.removesuffix("%")) // 100))
    caps = wanted.nodes + Counter({None: wanted.unplaced}) if total else None
    return Minimum(needed, unit, size, caps, note)
