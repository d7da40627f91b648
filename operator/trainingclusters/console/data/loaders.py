"""The two places that the console reads: the operator's objects, or the providers themselves.

Both call the commands' own loading code, and differ from a command only in sharing and repeating the reads.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.api.pod import Pod
from trainingclusters.cli.commands.held import HeldList, build_held
from trainingclusters.cli.commands.usage import UsageCharts, Window, read_usage
from trainingclusters.cli.loading import stored
from trainingclusters.cli.loading.clusters import LoadedClusters, RemoteCluster
from trainingclusters.cli.loading.incidents import list_incidents, list_node_incidents
from trainingclusters.cli.loading.records import IncidentRecord, LoadedIncidents
from trainingclusters.cli.loading.sources import LocalSource, longest_interval
from trainingclusters.cli.options import DirectReadOptions, Selection
from trainingclusters.cli.output.text import format_duration
from trainingclusters.console.data.readings import Loading, Reading, SharedReads
from trainingclusters.console.data.stale import as_of, with_unread
from trainingclusters.console.data.watching import CachingKube
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.model.base import duration
from trainingclusters.model.facts import Detail

STORED_SECONDS = 0.5
"""How long a result from the operator's objects is reused. They are in memory, so this only saves CPU."""
USAGE_SECONDS = 300
"""How long usage charts are reused. A provider may bill for each read."""


class NoRecords(Fatal):
    """Incidents and availability were asked for, and there is no operator that could have recorded them."""


class Loader(ABC):
    """Each method may raise what `SharedReads.get` does."""

    origin: str
    """Where the data comes from, for the head of each page."""

    def __init__(self, selection: Selection, direct: DirectReadOptions, *, interval: float) -> None:
        self.selection, self._direct, self._interval = selection, direct, interval
        self.reads = SharedReads()

    async def clusters(self) -> Reading[LoadedClusters]:
        reading = await self.reads.get("clusters", self._read_clusters, interval=self._interval)
        return replace(reading, value=as_of(reading.value, clock.now(), confirmed=not reading.problem))

    async def with_nodes(self, remote: RemoteCluster) -> RemoteCluster:
        """Returns the cluster with the nodes that its status has no room for."""
        return remote

    async def held(self, key: Key) -> HeldList | None:
        """Returns the work that waits for a cluster object, or None if that is not known."""
        return None

    async def node_incidents(self, remote: RemoteCluster, name: str) -> Sequence[IncidentRecord] | None:
        return None

    @abstractmethod
    async def records(self, key: Key | None) -> Reading[LoadedIncidents]:
        """Returns the incidents and availability of one cluster object, or of all that were selected."""

    async def usage(
        self, loaded: LoadedClusters, remote: RemoteCluster, window: Window, node: str | None
    ) -> Reading[UsageCharts]:
        async def read() -> UsageCharts:
            one = replace(loaded, remotes=[replace(remote, source=await self._source(remote))])
            return await read_usage(
                one, self._direct, window=duration(window), label=window, until=None, node=node
            )

        key = "usage", remote.cluster.identity, window, node
        return await self.reads.get(key, read, interval=USAGE_SECONDS)

    @abstractmethod
    async def _read_clusters(self) -> LoadedClusters: ...

    async def _source(self, remote: RemoteCluster) -> LocalSource | None:
        return remote.source


class StoredLoader(Loader):
    def __init__(self, kube: CachingKube, selection: Selection, direct: DirectReadOptions) -> None:
        super().__init__(selection, direct, interval=STORED_SECONDS)
        self._kube = kube
        namespace = selection.namespace or kube.namespace
        where = "All namespaces" if selection.all_namespaces else f"Namespace {namespace}"
        self.origin = (
            f"{where}{f', labels {selection.selector},' if selection.selector else ''} at {kube.server}"
        )

    async def with_nodes(self, remote: RemoteCluster) -> RemoteCluster:
        async def read() -> RemoteCluster:
            await stored.add_extra_nodes(self._kube, filled := replace(remote))
            return filled

        if not remote.cluster.status.nodes_omitted:
            return remote
        try:
            reading = await self.reads.get(("nodes", remote.cluster.meta.key), read, interval=STORED_SECONDS)
        except Loading:  # The status has the worst nodes, which are worth showing at once.
            return replace(remote, extra_nodes_error="The rest are being read.")
        except KubeError as error:
            return replace(remote, extra_nodes_error=str(error))
        if reading.problem and remote.cluster.current:  # Or old nodes would pass for current ones.
            return replace(remote, extra_nodes_error=reading.problem)
        return replace(reading.value, objects=remote.objects)

    async def held(self, key: Key) -> HeldList | None:
        async def read() -> HeldList | None:
            pods: Sequence[Pod] | None = await stored.list_pods_if_allowed(self._kube, key[0])
            if not pods:
                return None if pods is None else HeldList(time=clock.now(), items=())
            # A group may also wait for a cluster that the selector leaves out.
            every = await stored.select_clusters(self._kube, replace(self.selection, selector=None))
            return build_held(every, pods, {key})

        return (await self.reads.get(("held", key), read, interval=STORED_SECONDS)).value

    async def node_incidents(self, remote: RemoteCluster, name: str) -> Sequence[IncidentRecord] | None:
        key = "incidents", remote.cluster.meta.key, name
        reading = await self.reads.get(
            key, lambda: list_node_incidents(self._kube, remote, name), interval=STORED_SECONDS
        )
        return reading.value

    async def records(self, key: Key | None) -> Reading[LoadedIncidents]:
        selection = self.selection
        if key:
            selection = replace(selection, namespace=key[0], name=key[1], selector=None, all_namespaces=False)
        return await self.reads.get(
            ("records", key),
            lambda: list_incidents(self._kube, selection, for_report=True),
            interval=STORED_SECONDS,
        )

    async def _read_clusters(self) -> LoadedClusters:
        return await stored.select_clusters(self._kube, self.selection)

    async def _source(self, remote: RemoteCluster) -> LocalSource:
        return await stored.get_source_for_direct_read(self._kube, remote.cluster)


class DirectLoader(Loader):
    def __init__(
        self, selection: Selection, direct: DirectReadOptions, *, interval: timedelta | None
    ) -> None:
        # Imported only here, because it brings in the pollers and an HTTP client.
        from trainingclusters.cli.loading.direct import direct_sources, poll_clusters

        self._sources, self._poll = direct_sources(direct), poll_clusters
        seconds = (interval or longest_interval(self._sources)).total_seconds()
        super().__init__(selection, direct, interval=seconds)
        self._previous: LoadedClusters | None = None
        self.origin = f"Read directly, every {format_duration(seconds)}"

    async def records(self, key: Key | None) -> Reading[LoadedIncidents]:
        raise NoRecords(
            "Only the operator records outages, and this console reads the providers directly."
            " Install the operator, and then start the console without naming a source."
        )

    async def _read_clusters(self) -> LoadedClusters:
        loaded = await self._poll(self._sources, self.selection, self._direct, details=list(Detail))
        self._previous = with_unread(loaded, self._previous)
        return self._previous


@asynccontextmanager
async def open_loader(
    selection: Selection, direct: DirectReadOptions, *, interval: timedelta | None
) -> AsyncIterator[Loader]:
    """Raises `Fatal` if the kubeconfig or a file cannot be used. `interval` is that of direct reads."""
    async with AsyncExitStack() as stack:
        loader: Loader
        if direct.given:
            loader = DirectLoader(selection, direct, interval=interval)
        else:
            await stack.enter_async_context(kube := CachingKube(selection.connection))
            loader = StoredLoader(kube, selection, direct)
        stack.callback(loader.reads.cancel)
        yield loader
