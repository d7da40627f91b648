"""The Cluster page: the documents of `show` and `history`, with the cluster's row of `fleet`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainingclusters.api.conditions import Condition
from trainingclusters.cli.commands import show
from trainingclusters.cli.commands.fleet import FleetCluster, build_fleet
from trainingclusters.cli.commands.history import History, build_history
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters, RemoteCluster
from trainingclusters.cli.loading.nodes import NODE_DETAILS
from trainingclusters.cli.output.text import Span, StyledText
from trainingclusters.cli.sorting import natural_key
from trainingclusters.console.pages.nodes import trouble_first
from trainingclusters.model.facts import Health, Node, Pool, Workload

Facts = Sequence[tuple[str, StyledText]]


@dataclass(frozen=True)
class ClusterPage:
    overview: show.Overview
    figures: FleetCluster
    history: History
    warnings: Sequence[DocumentWarning]
    others: Sequence[ClusterObject]
    """The other objects that mirror the same remote cluster."""
    conditions: Sequence[tuple[Condition, Span]]
    status_facts: Facts
    identity_facts: Facts
    pools: Sequence[tuple[Pool, str]]
    windows: Sequence[Sequence[StyledText]]
    troubled: Sequence[Node]
    workloads: Sequence[Workload] | None


def cluster_page(loaded: LoadedClusters, remote: RemoteCluster) -> ClusterPage:
    cluster, status = remote.cluster, remote.cluster.status
    overview = loaded.add_warnings_to(show.build_overview(cluster))
    history = build_history(cluster, since=None)
    troubled = (each for each in status.nodes_status or () if not each.ready or each.health == Health.SUSPECT)
    return ClusterPage(
        overview=overview,
        figures=build_fleet(replace(loaded, remotes=[remote])).items[0],
        history=history,
        warnings=list(
            dict.fromkeys([*overview.warnings, *cluster.warnings(*NODE_DETAILS), *cluster.drain_warnings()])
        ),
        others=remote.objects[1:],
        conditions=[(each, show.condition_status(each)) for each in status.conditions],
        status_facts=show.status_facts(overview),
        identity_facts=show.identity_facts(overview),
        pools=[(each, show.pool_details(each)) for each in status.pools],
        windows=[show.window_cells(each, cluster.now) for each in status.maintenance or ()],
        troubled=sorted(troubled, key=lambda each: (trouble_first(each), natural_key(each.name))),
        workloads=None
        if status.workloads is None
        else sorted(status.workloads, key=lambda each: (each.reason is not None, natural_key(each.id))),
    )
