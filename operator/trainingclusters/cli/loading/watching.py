"""Loads the clusters again and again, for --watch.

It lists them each time. A watch of the API server would not do, because a status also changes by expiring,
which makes no event.
"""

import asyncio
from collections.abc import Callable, Collection
from typing import NoReturn

from trainingclusters.cli.loading import stored
from trainingclusters.cli.loading.clusters import LoadedClusters
from trainingclusters.cli.loading.sources import longest_interval
from trainingclusters.cli.options import DirectReadOptions, Selection
from trainingclusters.errors import KubeError, Missing
from trainingclusters.kube.client import Kube
from trainingclusters.model.facts import Detail

LIST_SECONDS = 5.0


def watch_clusters(
    selection: Selection,
    direct: DirectReadOptions,
    *,
    details: Collection[Detail],
    on_load: Callable[[LoadedClusters], None],
    on_failure: Callable[[str], None],
) -> None:
    """Runs until it is interrupted. If the first list fails, that is raised. Later failures are outlasted."""

    async def from_kubernetes(kube: Kube) -> NoReturn:
        on_load(await stored.select_clusters(kube, selection))
        while True:
            await asyncio.sleep(LIST_SECONDS)
            try:
                on_load(await stored.select_clusters(kube, selection))
            except (KubeError, Missing) as error:
                on_failure(str(error))

    async def from_providers() -> NoReturn:
        from trainingclusters.cli.loading.direct import direct_sources, poll_clusters

        sources = direct_sources(direct)
        while True:
            on_load(await poll_clusters(sources, selection, direct, details=details))
            await asyncio.sleep(longest_interval(sources).total_seconds())

    if direct.given:
        asyncio.run(from_providers())
    else:
        stored.run_with_kube(selection.connection, from_kubernetes)
