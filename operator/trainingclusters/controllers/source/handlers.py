"""Where the reconciling of a `TrainingClusterSource` starts: its watch event."""

from typing import Any

import kopf

from trainingclusters.api.kinds import SOURCE
from trainingclusters.controllers.manager import Leader
from trainingclusters.kube.cache import Cache, Record


def register(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader) -> None:
    @kopf.on.event(SOURCE.api_version, SOURCE.plural, registry=registry)
    async def on_watch_event(event: kopf.RawEvent, **_: Any) -> None:
        cache.sources.apply(event)  # This calls on_change, unless the event is of the operator's own write.

    def on_change(source: Record[Any, Any]) -> None:
        if manager := leader():
            manager.pollers.follow(source.key)  # Starts, restarts or stops the source's pollers.
            manager.sources.queue.add(source)  # Runs SourceReconciler.reconcile.

    cache.sources.on_change = on_change
