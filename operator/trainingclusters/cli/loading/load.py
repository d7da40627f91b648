"""Loads the clusters that a command is about, from Kubernetes or straight from their providers."""

from collections.abc import Collection

import typer

from trainingclusters.cli.loading import stored
from trainingclusters.cli.loading.clusters import LoadedClusters
from trainingclusters.cli.options import DirectReadOptions, Selection
from trainingclusters.kube.client import Kube
from trainingclusters.model.facts import Detail

# A busy scheduler's list of jobs is larger than all else, and only `show` prints it.
USUAL_DETAILS = frozenset(Detail) - {Detail.WORKLOADS}


def load_clusters(
    selection: Selection,
    direct: DirectReadOptions | None = None,
    *,
    single: bool = False,
    details: Collection[Detail] = USUAL_DETAILS,
    with_nodes: bool = False,
    with_pods: bool = False,
    with_source: bool = False,
    with_incidents_of: str | None = None,
) -> LoadedClusters:
    """Returns the selected clusters. With `single`, or if one is named, exactly one must match.

    A direct read asks the provider only for `details`, and always gives every node and the source. From
    Kubernetes each `with_` argument fills in a field of `RemoteCluster`, at the cost of further requests.
    `with_incidents_of` is the name of a node.
    """
    is_direct = direct is not None and direct.given
    if single and not (selection.name or selection.selector or is_direct):
        raise typer.BadParameter("name a cluster. `fleet` lists them", param_hint="NAME")

    def checked(loaded: LoadedClusters) -> LoadedClusters:
        if single or selection.name:
            loaded.only()
        return loaded

    if direct and is_direct:
        from trainingclusters.cli.loading.direct import read_clusters

        return checked(read_clusters(selection, direct, details=details))

    async def from_kubernetes(kube: Kube) -> LoadedClusters:
        loaded = checked(await stored.select_clusters(kube, selection))
        for remote in loaded.remotes:
            if with_nodes:
                await stored.add_extra_nodes(kube, remote)
            if with_pods:
                remote.pods = await stored.list_pods_if_allowed(kube, remote.cluster.meta.namespace)
            if with_source:
                remote.source = await stored.get_source_for_direct_read(kube, remote.cluster)
            # A cluster that is named may have incidents of a node that it has since lost.
            if with_incidents_of and (selection.name or remote.node(with_incidents_of)):
                from trainingclusters.cli.loading.incidents import list_node_incidents

                remote.incidents = await list_node_incidents(kube, remote, with_incidents_of)
        return loaded

    return stored.run_with_kube(selection.connection, from_kubernetes)
