"""kopf's handlers, one for each kind. Each hands its object to the cache, which queues it for its reconciler.

Only `on.event` is used, because kopf's other handlers add a finalizer or an annotation to the objects.
A replica that stands by has no reconcilers, and so only keeps its cache warm.
"""

from typing import Any

import kopf

from trainingclusters.api.kinds import CLUSTER, JOB, NODE, SOURCE
from trainingclusters.kube.cache import Cache, Store
from trainingclusters.kube.jobs import Jobs
from trainingclusters.model.base import GROUP, VERSION


def register(registry: kopf.OperatorRegistry, cache: Cache) -> None:
    @kopf.on.event(GROUP, VERSION, SOURCE.plural, registry=registry)
    async def on_source(event: kopf.RawEvent, **_: Any) -> None:
        _apply(event, cache.sources)  # Next: SourceReconciler, in reconcilers/source.py.

    @kopf.on.event(GROUP, VERSION, CLUSTER.plural, registry=registry)
    async def on_cluster(event: kopf.RawEvent, **_: Any) -> None:
        _apply(event, cache.clusters)  # Next: ClusterReconciler, in reconcilers/cluster.py.

    @kopf.on.event(GROUP, VERSION, NODE.plural, registry=registry)
    async def on_node(event: kopf.RawEvent, **_: Any) -> None:
        _apply(event, cache.nodes)  # Next: NodeReconciler, in reconcilers/node.py.


def register_jobs(registry: kopf.OperatorRegistry, cache: Cache) -> None:
    @kopf.on.event(JOB.api_version, JOB.plural, registry=registry)
    async def on_job(event: kopf.RawEvent, **_: Any) -> None:
        _apply(event, cache.jobs)  # Next: JobReconciler, in reconcilers/job.py.


def _apply(event: kopf.RawEvent, store: Store[Any, Any] | Jobs) -> None:
    body: Any = event["object"]
    if event["type"] == "DELETED":
        store.remove((body["metadata"]["namespace"], body["metadata"]["name"]), body["metadata"]["uid"])
    else:
        store.upsert(body)
