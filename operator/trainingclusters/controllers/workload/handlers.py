"""Where the reconciling of a group of labelled pods starts: the watch event of one of them."""

from typing import Any

import kopf

from trainingclusters.api.kinds import POD
from trainingclusters.api.pod import Pod
from trainingclusters.controllers.manager import Leader
from trainingclusters.kube.cache import Cache


def register(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader) -> None:
    @kopf.on.event(POD.api_version, POD.plural, registry=registry)
    async def on_watch_event(event: kopf.RawEvent, **_: Any) -> None:
        cache.pods.apply(event)  # This calls on_change, unless the event is of the operator's own write.

    def on_change(pod: Pod) -> None:
        if manager := leader():
            manager.groups.queue.add(pod.group)  # Runs GroupReconciler.reconcile.

    cache.pods.on_change = on_change
