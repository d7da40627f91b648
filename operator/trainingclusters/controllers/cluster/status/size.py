"""Keeps an object under 700 KiB whatever a provider sends. The API server fails near 1.5 MiB."""

from collections.abc import Iterable

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.controllers.cluster.status.enrichment import keep_worst
from trainingclusters.model.base import Model
from trainingclusters.model.faults import Reason, Unavailable

# The facts and the history have separate budgets, so that a growing history never changes which facts fit.
FACTS_BYTES = 600 * 1024
HISTORY_BYTES = 48 * 1024
# A list of nodes above this size is cut before any other, because TrainingNode objects can replace it.
NODES_BYTES = 200 * 1024

_LISTS = ("nodes_status", "topology", "maintenance", "workloads", "pools", "storage", "unavailable")


def stored_size(value: Model) -> int:
    data = value.to_json()
    # The API server writes each of these characters as six.
    return len(data) + 5 * (data.count(b"<") + data.count(b">") + data.count(b"&"))


def fit(facts: ClusterStatus) -> ClusterStatus:
    """Cuts the facts to `FACTS_BYTES`: first nodes, then the topology's usage, then the largest list."""
    cut: set[str] = set()
    while (excess := stored_size(facts) - FACTS_BYTES) > 0:
        lists: dict[str, tuple[Model, ...]] = {name: getattr(facts, name) or () for name in _LISTS}
        lists["partitions"] = facts.orchestrator.partitions if facts.orchestrator else ()
        lists["usage"] = facts.usage.pools if facts.usage else ()
        sizes = {name: sum(map(stored_size, items)) for name, items in lists.items()}
        name = "nodes_status" if sizes["nodes_status"] > NODES_BYTES else max(sizes, key=sizes.__getitem__)
        if name != "nodes_status" and facts.topology and any(group.usage for group in facts.topology):
            facts = facts.replace(topology=tuple(group.replace(usage=None) for group in facts.topology))
            cut.add("topology usage")
            continue
        # At most half goes at once, so that the cuts are spread over the lists.
        keep = int(len(lists[name]) * max(0.5, 0.99 - excess / sizes[name]))
        facts = _shortened(facts, name, keep)
        cut.add(name)
    return facts.replace(unavailable=(*facts.unavailable, *_notes(cut - {"nodes_status"}))) if cut else facts


def _shortened(facts: ClusterStatus, name: str, keep: int) -> ClusterStatus:
    if name == "nodes_status" and facts.nodes_status:
        omitted = (facts.nodes_omitted or 0) + len(facts.nodes_status) - keep
        return facts.replace(nodes_status=keep_worst(facts.nodes_status, keep), nodes_omitted=omitted)
    if name == "partitions" and facts.orchestrator:
        return facts.replace(
            orchestrator=facts.orchestrator.replace(partitions=facts.orchestrator.partitions[:keep])
        )
    if name == "usage" and facts.usage:
        return facts.replace(usage=facts.usage.replace(pools=facts.usage.pools[:keep]))
    return facts.replace(**{name: getattr(facts, name)[:keep]})


def _notes(names: Iterable[str]) -> list[Unavailable]:
    return [
        Unavailable(
            detail=name.title().replace(" ", ""),
            reason=Reason.TOO_LARGE,
            message=f"The status holds only part of the {name}, to keep the object under 700 KiB.",
        )
        for name in sorted(names)
    ]
