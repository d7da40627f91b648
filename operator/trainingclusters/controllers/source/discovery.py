"""Creates a `TrainingCluster` for each remote cluster that has none under its generated name."""

from collections.abc import Iterator
from typing import Any

from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.meta import Key
from trainingclusters.controllers.common.reconciler import Context, Reconciler
from trainingclusters.controllers.source.children import cluster_manifest
from trainingclusters.errors import KubeError
from trainingclusters.kube.cache import ClusterKey, Record
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import clip
from trainingclusters.polling.poller import Poller
from trainingclusters.wording import cluster_path, join_truncated

WORKERS = 8
MAX_SINGLE_EVENTS = 10


class Discovery(Reconciler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._store = self._cache.clusters
        self._refused: dict[ClusterKey, str] = {}
        self._created: dict[Key, list[str]] = {}
        self._creations = WorkQueue(self._create, workers=WORKERS, flow=lambda c: c.source, longest_retry=60)
        self._announcements = WorkQueue(self._announce, workers=1)
        self.queues = (self._creations, self._announcements)

    def progress(self, poller: Poller) -> tuple[list[str], bool]:
        """Why clusters have no object, and whether creating one has been tried for all of them."""
        missing = list(self._missing(poller))
        problems = [f"{cluster_path(*each[1:])} has no object: {why}" for each, why in missing if why]
        return problems, len(problems) == len(missing)

    def create_missing(self, poller: Poller) -> None:
        for cluster, why in self._missing(poller):
            if why is None:
                self._creations.add(cluster)

    def recreate_if_deleted(self, record: Record[Any, Any]) -> None:
        if not self._store.holds(record) and (cluster := record.cluster):
            # If it was deleted along with its source, the pause lets the watch tell us so.
            self._creations.add_after(cluster, 1)

    def _missing(self, poller: Poller) -> Iterator[tuple[ClusterKey, str | None]]:
        """Each remote cluster that lacks its object, and why. The reason is None before the first attempt."""
        source = poller.source
        for cluster_id in poller.list_state.discoverable() if source.spec.discovery.enabled else ():
            cluster = ClusterKey(source.meta.key, poller.location, cluster_id)
            if (record := self._store.records.get(cluster.object_key)) is None:
                yield cluster, self._refused.get(cluster)
            elif record.cluster != cluster:
                yield cluster, f"TrainingCluster {record.meta.name} mirrors something else"

    async def _create(self, cluster: ClusterKey) -> None:
        poller, cluster_id = self._pollers.of_cluster(cluster), cluster.cluster_id
        wanted = poller and poller.source.spec.discovery.enabled and poller.list_state.discovers(cluster_id)
        if poller and wanted and cluster.object_key not in self._store.records:
            manifest = cluster_manifest(poller.source, cluster.location, cluster_id)
            try:
                if await self._writer.create(self._store, manifest):
                    self._created.setdefault(cluster.source, []).append(manifest["metadata"]["name"])
                    self._announcements.add_after(cluster.source, 1)
            except KubeError as error:
                if error.refused:
                    self._refused[cluster] = clip(str(error), 240)
                raise
        self._refused.pop(cluster, None)

    async def _announce(self, key: Key) -> None:
        """Posts the source's Discovered events: one for each new object, or one for all if they are many."""
        names = sorted(self._created.pop(key, ()))
        messages = [f"Created TrainingCluster {name}." for name in names]
        if len(names) > MAX_SINGLE_EVENTS:
            messages = [f"Created {len(names)} TrainingClusters: {join_truncated(names, most=5)}."]
        if source := self._cache.source(key):
            for message in messages:
                self._writer.post(SOURCE, source.meta, Event("Discovered", message))
