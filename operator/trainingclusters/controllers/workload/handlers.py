"""Where the reconciling of a labelled Job starts: its watch event."""

from typing import Any

import kopf

from trainingclusters.api.job import Job
from trainingclusters.api.kinds import JOB
from trainingclusters.controllers.manager import Leader
from trainingclusters.kube.cache import Cache


def register(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader) -> None:
    @kopf.on.event(JOB.api_version, JOB.plural, registry=registry)
    async def on_watch_event(event: kopf.RawEvent, **_: Any) -> None:
        cache.jobs.apply(event)  # This calls on_change, unless the event is of the operator's own write.

    def on_change(job: Job) -> None:
        if manager := leader():
            manager.jobs.queue.add(job.meta.key)  # Runs JobReconciler.reconcile.

    cache.jobs.on_change = on_change
