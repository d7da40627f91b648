"""The Fleet page: a row for each remote cluster, with trouble first."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from trainingclusters.cli.commands.fleet import SORT_COLUMNS, Fleet, FleetCluster, build_fleet, ready_status
from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters
from trainingclusters.console.pages.lists import Page, matches, one_of, paginate, sorted_by
from trainingclusters.console.pages.nodes import trouble_first
from trainingclusters.model.facts import Node

PAGE_SIZE = 1000


class Standing(Enum):
    """How a cluster is shown, the most urgent first. The value is its words and its style."""

    NOT_READY = "Not ready", "bad"
    STALE = "Stale", "warning"
    UNKNOWN = "Unknown", "warning"
    IMPAIRED = "Ready, with trouble", "warning"
    READY = "Ready", "good"

    def __init__(self, words: str, style: str) -> None:
        self.words, self.style, self.slug = words, style, self.name.lower().replace("_", "-")


class FleetRow(NamedTuple):
    item: FleetCluster
    cluster: ClusterObject
    standing: Standing
    worst: Node | None
    """One of its bad nodes, which the row names with its reason."""


@dataclass(frozen=True)
class FleetPage:
    document: Fleet
    counts: Mapping[Standing, int]
    """How many clusters have each standing, before any filter."""
    rows: Page[FleetRow]


def readiness(cluster: ClusterObject) -> Standing:
    """Ready exactly when `wait` would pass on a status that is current."""
    by_status = {"True": Standing.READY, "False": Standing.NOT_READY, "Unknown": Standing.UNKNOWN}
    return by_status[ready_status(cluster)] if cluster.current else Standing.STALE


def fleet_page(loaded: LoadedClusters, query: Mapping[str, str]) -> FleetPage:
    document = loaded.add_warnings_to(build_fleet(loaded))
    rows = {
        (item.namespace, item.name): _row(item, remote.cluster)
        for item, remote in zip(document.items, loaded.remotes, strict=True)
    }
    if sort := query.get("sort"):
        ordered = [rows[each.namespace, each.name] for each in sorted_by(document.items, sort, SORT_COLUMNS)]
    else:
        rank = {each: at for at, each in enumerate(Standing)}
        ordered = sorted(rows.values(), key=lambda each: (rank[each.standing], -(each.item.bad_nodes or 0)))
    show, search = one_of("show", query.get("show"), [each.slug for each in Standing]), query.get("q", "")
    shown = [each for each in ordered if show in (None, each.standing.slug) and _found(each.item, search)]
    counts = Counter(each.standing for each in ordered)
    return FleetPage(
        document,
        {each: counts[each] for each in Standing if counts[each] or each.slug == show},
        paginate(shown, query.get("page"), size=PAGE_SIZE),
    )


def _row(item: FleetCluster, cluster: ClusterObject) -> FleetRow:
    names = set(item.bad_node_names)
    bad = (each for each in cluster.status.nodes_status or () if each.name in names)
    return FleetRow(item, cluster, _standing(item, cluster), min(bad, key=trouble_first, default=None))


def _standing(item: FleetCluster, cluster: ClusterObject) -> Standing:
    standing = readiness(cluster)
    troubled = item.bad_nodes or cluster.condition_holds("Degraded") or not all(o.ready for o in item.objects)
    return Standing.IMPAIRED if standing is Standing.READY and troubled else standing


def _found(item: FleetCluster, search: str) -> bool:
    names = (each.name for each in item.objects)
    return matches(
        search, item.namespace, item.provider, item.location, item.cluster_id, *item.models, *names
    )
