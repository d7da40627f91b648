"""Where the reconciling of a `TrainingCluster` starts: its watch event.

A poll with news of the remote cluster also queues the object: see `Manager.observation_changed`.
"""

from typing import Any

import kopf

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.controllers.manager import Leader
from trainingclusters.kube.cache import Cache, Record


def register(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader) -> None:
    @kopf.on.event(CLUSTER.api_version, CLUSTER.plural, registry=registry)
    async def on_watch_event(event: kopf.RawEvent, **_: Any) -> None:
        cache.clusters.apply(event)  # This calls on_change, unless the event is of the operator's own write.

    def on_change(cluster: Record[Any, Any]) -> None:
        if manager := leader():
            manager.checks.cluster_changed(cluster)
            manager.claims.cluster_changed(cluster)  # Second, as it forgets what a deleted object mirrored.
            manager.clusters.queue.add(cluster)  # Runs ClusterReconciler.reconcile.
            manager.discovery.recreate_if_deleted(cluster)
            manager.adoption.adopt_if_orphaned(cache.clusters, cluster)
            manager.sources.requeue(cluster.source)  # A source's status counts its clusters.

    cache.clusters.on_change = on_change
