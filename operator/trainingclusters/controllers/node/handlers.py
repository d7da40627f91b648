"""Where the reconciling of a `TrainingNode` starts: its watch event.

A poll with news of the remote cluster also queues its nodes: see `Manager.observation_changed`.
"""

from typing import Any

import kopf

from trainingclusters.api.kinds import NODE
from trainingclusters.controllers.manager import Leader
from trainingclusters.kube.cache import Cache, Record


def register(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader) -> None:
    @kopf.on.event(NODE.api_version, NODE.plural, registry=registry)
    async def on_watch_event(event: kopf.RawEvent, **_: Any) -> None:
        cache.nodes.apply(event)  # This calls on_change, unless the event is of the operator's own write.

    def on_change(node: Record[Any, Any]) -> None:
        if manager := leader():
            manager.nodes.node_changed(node)  # Runs NodeReconciler.reconcile for all nodes of its cluster.
            manager.adoption.adopt_if_orphaned(cache.nodes, node)

    cache.nodes.on_change = on_change
