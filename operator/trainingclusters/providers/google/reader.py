"""What Vertex and Cluster Director share: credentials, the details and usage charts."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from weakref import WeakValueDictionary

from trainingclusters.api.source import SourceSpec
from trainingclusters.clock import now
from trainingclusters.model.base import Packed, clip, duration
from trainingclusters.model.facts import Detail, Pool
from trainingclusters.model.observation import DetailData
from trainingclusters.model.providers import google
from trainingclusters.model.vm_events import VmEvent
from trainingclusters.providers.errors import NotFound, NotOffered
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.audit import AuditLog
from trainingclusters.providers.google.client import Client, rejecting_partial
from trainingclusters.providers.google.collection import Collection, CollectionClient
from trainingclusters.providers.google.credentials import CredentialCache
from trainingclusters.providers.google.instances import Instances
from trainingclusters.providers.google.monitoring import Monitoring
from trainingclusters.providers.google.parse import fields, keys, vm_events
from trainingclusters.providers.google.parse.nodes import pools_by_prefix
from trainingclusters.providers.google.parse.targets import VmRef, targets
from trainingclusters.providers.http import Http
from trainingclusters.providers.protocol import Reader, Secret, Series, Snapshots

MAX_EVENT_PAGES = 100

Clock = Callable[[], datetime]


class GoogleReader(Reader):
    info = google.VERTEX  # Cluster Director offers the same details.
    collection: Collection

    def __init__(
        self, client: Client, *, audit_log: AuditLog, details_interval: timedelta, clock: Clock
    ) -> None:
        self._client = client
        self._audit_log = audit_log
        self._details_interval = details_interval
        self._clock = clock
        self._clusters = CollectionClient(client, self.collection)
        self._instances = Instances(client)

    def _vm_refs(self, cluster_id: str) -> Mapping[str, VmRef]:
        return {}

    async def identity(self) -> str:
        return await self._client.credential.identity()

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        if detail == Detail.AUDIT:
            # Half the interval, so that a location's next read never gets the cached result of its last.
            return await self._audit_log.read(
                self._client, clusters, clock=self._clock, max_age=self._details_interval / 2
            )
        monitoring = Monitoring(self._client, self._instances, now=self._clock())
        fallback_pools: dict[str, dict[str, Pool]] = {}
        nodes, needs_slurm = {}, False
        for cluster_id, cluster in clusters.items():
            nodes[cluster_id] = targets(snapshot := cluster.unpack(), self._vm_refs(cluster_id))
            needs_slurm |= snapshot.slurm_state_missing is not None
            if snapshot.vms_only:
                fallback_pools[cluster_id] = pools_by_prefix(cluster_id, snapshot)
            await asyncio.sleep(0)
        if detail == Detail.HEALTH:
            return await monitoring.health(nodes, pools_by_prefix=fallback_pools, needs_slurm=needs_slurm)
        return await (monitoring.usage if detail == Detail.USAGE else self._instances.detail_data)(nodes)

    async def vm_events(self, zone: str) -> Sequence[VmEvent]:
        # Check the zone: it comes from an incident, which users can edit, and becomes part of a URL.
        with fields.parsing("An incident"):
            fields.checked_zone(zone)
        pages = self._client.pages(
            calls.ZONE_OPERATIONS,
            f"compute/v1/projects/{self._client.project}/zones/{zone}/operations",
            rejecting_partial(calls.ZONE_OPERATIONS, lambda page: list(vm_events.vm_events(page))),
            params=[("maxResults", "500"), ("filter", vm_events.FILTER), ("fields", vm_events.MASK)],
            limit=MAX_EVENT_PAGES,
        )
        return [event async for page in pages for event in page]

    async def usage(
        self, cluster_id: str, *, window: timedelta, node: str | None, until: datetime | None = None
    ) -> Sequence[Series]:
        if (packed := await self.read(cluster_id)) is None:
            raise NotFound(f"There is no cluster {cluster_id} in {self._client.parent}.")
        cluster = packed.unpack()
        if cluster.nodes is None:
            raise NotOffered(" ".join(each.message for each in cluster.unavailable))
        nodes = targets(cluster, self._vm_refs(cluster_id))
        chosen = [each for each in nodes if (each.computes if node is None else each.name == node)]
        if node is not None and not chosen:
            raise NotFound(
                f"Cluster {cluster_id} has no node {clip(node, 100)}."
                " `kubectl trainingclusters nodes` lists those that it has."
            )
        monitoring = Monitoring(self._client, self._instances, now=self._clock(), until=until)
        return await monitoring.charts(chosen, window)


class GoogleProvider:
    def __init__(self, kind: type[GoogleReader], endpoint: str, http: Http, clock: Clock = now) -> None:
        self._kind, self._endpoint, self._http, self._clock = kind, endpoint, http, clock
        self._credentials = CredentialCache(endpoint)
        self._audit_logs: WeakValueDictionary[tuple[str, str], AuditLog] = WeakValueDictionary()

    def secret_from(self, key_file: bytes | None) -> Secret | None:
        return None if key_file is None else {keys.KEY: key_file}

    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        assert spec.project is not None  # The spec's validator requires it for Google.
        credential = self._credentials.credential(secret)
        client = Client(
            http=self._http,
            endpoint=self._endpoint,
            credential=credential,
            project=spec.project,
            location=location,
        )
        audit_log = self._audit_logs.setdefault(
            (credential.digest, spec.project), AuditLog(self._kind.collection.list_call.service)
        )
        interval = duration(spec.details_interval)
        return self._kind(client, audit_log=audit_log, details_interval=interval, clock=self._clock)
