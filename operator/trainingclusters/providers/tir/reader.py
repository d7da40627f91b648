"""Reads the private clusters in one TIR location."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainingclusters import clock
from trainingclusters.api.source import SourceSpec
from trainingclusters.model.base import Packed, clip, pack
from trainingclusters.model.facts import Detail
from trainingclusters.model.observation import DetailData, ListedCluster, Listing, Snapshot
from trainingclusters.model.providers.tir import TIR, TirOptions
from trainingclusters.providers.errors import InvalidResponse, NotFound, NotOffered, ProviderError
from trainingclusters.providers.http import Http
from trainingclusters.providers.memo import Memo
from trainingclusters.providers.protocol import Provider, Reader, Secret, Series, Snapshots
from trainingclusters.providers.tir import calls
from trainingclusters.providers.tir.client import Client, Page
from trainingclusters.providers.tir.clusters import Cluster, parse_direct, parse_listed
from trainingclusters.providers.tir.credentials import from_secret, secret_from_config
from trainingclusters.providers.tir.envelope import HOW_TO_REPORT
from trainingclusters.providers.tir.nodes import StateMap, by_name, parse_snapshot
from trainingclusters.providers.tir.series import find_series
from trainingclusters.providers.tir.workloads import Workloads

MAX_USAGE_NODES = 64

_INTERVALS = {
    timedelta(hours=1): "1h",
    timedelta(days=1): "1d",
    timedelta(days=7): "7d",
    timedelta(days=30): "1mn",
}


class TirReader(Reader):
    info = TIR

    def __init__(self, *, client: Client, options: TirOptions, identity: str) -> None:
        self._client = client
        self._identity = identity
        self._state_map = StateMap(options.node_states)
        self._workloads = Workloads(client, options.service_types)
        self._listed: Mapping[str, Cluster | None] = {}
        self._pages: Memo[int, Page[tuple[str | None, Cluster | None]]] = Memo()
        self._clusters: Memo[str, Cluster | None] = Memo()
        self._snapshots: Memo[str, Packed[Snapshot]] = Memo()

    async def identity(self) -> str:
        return self._identity

    async def list(self) -> Listing:
        try:
            items, complete = await self._client.pages(calls.CLUSTERS, parse_listed, self._pages)
        except ProviderError:
            # Forget the last listing, so that `read` never passes its old data off as fresh.
            self._listed = {}
            raise
        listed = self._listed = {cluster_id: cluster for cluster_id, cluster in items if cluster_id}
        self._clusters.retain(listed)
        self._snapshots.retain(listed)
        return Listing(
            entries={cluster_id: ListedCluster(labels={}, result=None) for cluster_id in listed},
            unnamed=len(items) - len(listed),
            fault=None if complete else InvalidResponse(calls.paging_mismatch_message(calls.CLUSTERS)).fault,
        )

    async def read(self, cluster_id: str) -> Packed[Snapshot] | None:
        listed = self._listed
        cluster = listed.get(cluster_id) or await self._get(cluster_id)
        if cluster is None:
            if cluster_id in listed:
                raise InvalidResponse(
                    f"TIR lists cluster {cluster_id} but does not return it. {HOW_TO_REPORT}"
                )
            return None
        return await self._client.get(
            calls.nodes(cluster_id),
            lambda envelope: pack(parse_snapshot(envelope, cluster, self._state_map)),
            self._snapshots,
            cluster_id,
            context=cluster.to_json(),
        )

    async def _get(self, cluster_id: str) -> Cluster | None:
        try:
            return await self._client.get(
                calls.cluster(cluster_id),
                lambda envelope: parse_direct(envelope, cluster_id),
                self._clusters,
                cluster_id,
            )
        except NotFound:
            return None

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        return await self._workloads.read(clusters.keys())

    async def usage(
        self, cluster_id: str, *, window: timedelta, node: str | None, until: datetime | None = None
    ) -> Sequence[Series]:
        now = clock.now()
        end = until or now
        # Allow a minute, because a start such as "30 days ago" was worked out when the command began.
        look_back = window + (now - end) - timedelta(minutes=1)
        if (interval := min((each for each in _INTERVALS if each >= look_back), default=None)) is None:
            raise NotOffered("TIR offers usage of the last 30 days only.")
        names = sorted(await self._client.get(calls.nodes(cluster_id), by_name, Memo(), None))
        if node is not None and node not in names:
            raise NotFound(f"TIR cluster {cluster_id} has no node of that name.")
        if node is None and len(names) > MAX_USAGE_NODES:
            raise NotOffered(
                f"TIR takes one request for each node, so usage is limited to {MAX_USAGE_NODES} nodes."
                " Choose one with --node."
            )
        found = []
        for name in names if node is None else [node]:
            call = calls.monitoring(cluster_id, name, _INTERVALS[interval])
            for series in await self._client.get(call, lambda reply: find_series(reply.data), Memo(), None):
                found.append(series if node else replace(series, name=f"{clip(name, 253)}: {series.name}"))
        return (
            found
            if interval == window and until is None
            else [_within(each, end - window, end) for each in found]
        )


def _within(series: Series, start: datetime, end: datetime) -> Series:
    """Cuts a series down to a window. TIR itself offers only fixed windows that end now."""
    points = [(time, value) for time, value in series.points if time]
    if len(points) < len(series.points):
        raise NotOffered("TIR's reply has no times that can be read, so only a whole --window can be shown.")
    return replace(series, points=[each for each in points if start <= each[0] <= end])


@dataclass(frozen=True)
class Tir:
    endpoint: str
    http: Http

    def secret_from(self, key_file: bytes | None) -> Secret:
        return secret_from_config(key_file)

    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        credentials = from_secret(secret or {})
        options = getattr(spec, "tir", None) or TirOptions()
        client = Client(
            http=self.http,
            endpoint=self.endpoint,
            credentials=credentials,
            location=location,
            active_iam=options.active_iam,
        )
        account = "its owner's account" if options.active_iam is None else f"account {options.active_iam}"
        identity = f"the TIR token with fingerprint {credentials.digest[:8]}, in {account}"
        return TirReader(client=client, options=options, identity=identity)


def create(endpoint: str, http: Http) -> Provider:
    return Tir(endpoint, http)
