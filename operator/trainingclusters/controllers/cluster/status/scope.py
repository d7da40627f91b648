"""Selects the nodes that `spec.readiness` counts, by its partition, pool and accelerator models."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from trainingclusters.api.readiness import Readiness
from trainingclusters.controllers.cluster.status import rollups
from trainingclusters.model.base import clip
from trainingclusters.model.facts import Node, Orchestrator, Pool, compute_pools, is_model
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Snapshot
from trainingclusters.wording import join_truncated, sentences


@dataclass(frozen=True, slots=True)
class Scope:
    pools: Sequence[Pool]
    phrase: str = ""
    """The scope in words for messages, such as " in pool gpu". It is empty for the whole cluster."""
    partition: str | None = None
    unknown_model_pools: frozenset[str | None] = frozenset()
    """The pools whose accelerator model is not known, if `spec.readiness` asks for a model."""
    matching_accelerators: Mapping[str | None, int] = field(default_factory=dict)
    """For each pool with several models, how many of a node's accelerators are of those asked for."""

    def members(self, nodes: Iterable[Node]) -> list[Node]:
        """The compute nodes in the scope, ready or not."""
        pools = {pool.id for pool in self.pools}
        return [
            node
            for node in nodes
            if node.computes
            and (not self.phrase or node.pool in pools)
            and (not self.partition or node.partitions is None or self.partition in node.partitions)
        ]

    def accelerators_of(self) -> Callable[[Node], int | None]:
        in_all = rollups.accelerators_of(self.pools)
        return lambda node: (
            self.matching_accelerators[node.pool] if node.pool in self.matching_accelerators else in_all(node)
        )


class Unschedulable(NamedTuple):
    """Why no job could run in the scope, whatever the state of its nodes."""

    reason: Reason
    message: str


def scope_of(readiness: Readiness, snapshot: Snapshot) -> Scope | Unschedulable:
    scope: Scope | Unschedulable = Scope(snapshot.pools)
    if readiness.partition is not None:
        scope = _in_partition(readiness.partition, snapshot)
    if isinstance(scope, Scope) and readiness.pool is not None:
        scope = _in_pool(readiness.pool, scope)
    if isinstance(scope, Scope) and readiness.accelerator_models is not None:
        scope = _with_models(readiness.accelerator_models, scope)
    if isinstance(scope, Scope) and not _can_be_scheduled(scope, snapshot):
        return Unschedulable(
            Reason.INSUFFICIENT_CAPACITY, f"No partition that is up has a node{scope.phrase}."
        )
    return scope


def _can_be_scheduled(scope: Scope, snapshot: Snapshot) -> bool:
    """Whether any pool in the scope is in a partition that is up.

    Powered-down nodes are not desired, so without this check a cluster that has only those would always be
    Ready.
    """
    if not (snapshot.orchestrator and snapshot.desired_from_nodes and snapshot.pools):
        return True
    served = {pool for each in snapshot.orchestrator.partitions if each.is_up for pool in each.pools}
    return any(pool.id in served for pool in scope.pools)


def _in_partition(name: str, snapshot: Snapshot) -> Scope | Unschedulable:
    partitions = {each.id: each for each in (snapshot.orchestrator or Orchestrator(type="")).partitions}
    if (partition := partitions.get(name)) is None:
        known = join_truncated(sorted(partitions)) or "none"
        message = f"spec.readiness.partition is {name}, but the partitions are: {known}."
        return Unschedulable(Reason.PARTITION_NOT_FOUND, message)
    if not partition.is_up:
        return Unschedulable(Reason.INSUFFICIENT_CAPACITY, f"Partition {name} is {partition.state}.")
    pools = [pool for pool in compute_pools(snapshot.pools) if pool.id in partition.pools]
    scope = Scope(pools, f" in partition {name}", partition=name)
    if not snapshot.desired_from_nodes:
        return scope
    # A partition may hold only part of a pool.
    powered_down = set(snapshot.powered_down)
    desired = Counter(
        node.pool for node in scope.members(snapshot.nodes or ()) if node.name not in powered_down
    )
    counted = [pool.replace(node_counts=pool.node_counts.replace(desired=desired[pool.id])) for pool in pools]
    return replace(scope, pools=counted)


def _in_pool(name: str, scope: Scope) -> Scope | Unschedulable:
    compute = compute_pools(scope.pools)
    if pools := [pool for pool in compute if pool.id == name]:
        return replace(scope, pools=pools, phrase=f" in pool {name}{scope.phrase}")
    known = join_truncated([pool.id for pool in compute]) or "none"
    message = f"spec.readiness.pool is {name}, but the compute pools{scope.phrase} are: {known}."
    return Unschedulable(Reason.POOL_NOT_FOUND, message)


def _with_models(models: Sequence[str], scope: Scope) -> Scope | Unschedulable:
    asked = join_truncated([clip(each.strip(), 63) for each in models], separator=" or ")
    compute = compute_pools(scope.pools)

    def fitting(pool: Pool) -> list[Pool]:
        return [each for each in pool.by_model() if is_model(each.accelerator_model, models)]

    # These stay in scope, so that a minimum such as 90% does not fall when a pool's model becomes unknown.
    unknown_model_pools = [
        pool for pool in compute if pool.accelerator_model is None and pool.accelerator_count != 0
    ]
    if matching := list(filter(fitting, compute)):
        return replace(
            scope,
            pools=[*matching, *unknown_model_pools],
            phrase=f"{scope.phrase} with {asked}",
            unknown_model_pools=frozenset(pool.id for pool in unknown_model_pools),
            matching_accelerators={
                pool.id: sum(each.accelerator_count or 0 for each in fitting(pool))
                for pool in matching
                if pool.accelerator_mix
            },
        )
    known = {each.accelerator_model for pool in compute for each in pool.by_model()}
    others = join_truncated(sorted(filter(None, known))) or "none"
    message = (
        f"spec.readiness.acceleratorModels asks for {asked}, but the models{scope.phrase} are: {others}."
    )
    if unknown_model_pools:
        return Unschedulable(
            Reason.CAPACITY_UNKNOWN,
            sentences(message, unknown_model_message(pool.id for pool in unknown_model_pools)),
        )
    return Unschedulable(Reason.INSUFFICIENT_CAPACITY, message)


def unknown_model_message(pools: Iterable[str | None]) -> str:
    return f"The accelerator model of pool {join_truncated(sorted(filter(None, pools)))} is not known."
