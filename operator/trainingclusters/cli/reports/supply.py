"""A cluster's accelerators, by model."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.cli.documents.fleet import Accelerators
from trainingclusters.controllers.cluster.status.rollups import accelerators_of, exact_sum
from trainingclusters.model.facts import Pool, compute_pools


def total(parts: Iterable[Accelerators]) -> Accelerators:
    """A figure is absent if that of any part is."""
    parts = list(parts)
    return Accelerators(
        **{name: exact_sum(getattr(each, name) for each in parts) for name in Accelerators.model_fields}
    )


def by_model(status: ClusterStatus) -> dict[str | None, Accelerators]:
    """None stands for an unknown model. A pool without accelerators is left out."""
    pools = [pool for pool in compute_pools(status.pools) if pool.accelerator_count != 0]
    shortfalls, parts = _shortfalls(status), defaultdict(list)
    for pool in pools:
        for part in pool.by_model():
            parts[part.accelerator_model].append(_of_pool(part, shortfalls))
    models = {model: total(each) for model, each in parts.items()}
    if len(models) == 1 and (counts := status.accelerator_counts):  # These take in nodes that name no pool.
        ((model, found),) = models.items()
        idle = None if found.idle is None else min(found.idle, counts.ready)
        return {
            model: Accelerators(desired=counts.desired, total=counts.total, ready=counts.ready, idle=idle)
        }
    return models


def _shortfalls(status: ClusterStatus) -> Counter[tuple[str | None, bool]]:
    """By pool and readiness: how many fewer accelerators the nodes report than their machine type has."""
    sizes, reported = (
        {pool.id: pool.accelerator_count or 0 for pool in status.pools},
        accelerators_of(status.pools),
    )
    found: Counter[tuple[str | None, bool]] = Counter()
    for node in status.nodes_status or ():
        if node.accelerators and node.pool in sizes:
            found[node.pool, node.ready] += sizes[node.pool] - (reported(node) or 0)
    return found


def _of_pool(pool: Pool, shortfalls: Counter[tuple[str | None, bool]]) -> Accelerators:
    def on(nodes: int | None, less: int = 0) -> int | None:
        if nodes == 0:
            return 0
        each = pool.accelerator_count
        return None if nodes is None or each is None else max(0, nodes * each - less)

    counts, short = pool.node_counts, shortfalls[pool.id, True]
    return Accelerators(
        desired=on(counts.desired),
        total=on(counts.total, short + shortfalls[pool.id, False]),
        ready=on(counts.ready, short),
        idle=0
        if counts.ready == 0
        else on(counts.idle, max(0, short)),  # Any of the short nodes may be idle.
    )
