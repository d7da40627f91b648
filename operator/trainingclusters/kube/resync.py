"""Checks the cache against the API server, because a watch never tells of a deletion during a gap.

After a gap, kopf lists the objects again, and passes on only those that exist. So a resync follows each of
its listings. One also runs every few minutes, to notice a restored etcd or a role that was taken away.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from trainingclusters import clock
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key, Meta
from trainingclusters.errors import KubeError
from trainingclusters.kube.cache import BaseStore, Cache
from trainingclusters.kube.client import METADATA_LIST, Kube
from trainingclusters.logs import warn_throttled

logger = logging.getLogger(__name__)

RESYNC_SECONDS = 300
RETRY_SECONDS = 5
# An object that a listing shows is left to the watch, and is fetched only if that stalls for this long.
WATCH_WAIT_SECONDS = 3


async def refetch(kube: Kube, store: BaseStore[Any], key: Key) -> None:
    """Reads one object from the API server into its store."""
    record = store.records.get(key)
    meta = record.meta if record else None
    body = await kube.get(store.kind.path(*key))
    if record is None or meta is None:
        if body:
            store.upsert(body)
    elif body is None:
        store.remove(key, meta.uid)
    elif store.holds(record) or body["metadata"]["uid"] != meta.uid:
        # A watch event that came during the request may be newer than the reply.
        store.upsert(body, newest=store.holds(record) and record.meta is meta)


async def resync(kube: Kube, cache: Cache, namespaces: Sequence[str]) -> None:
    """Returns once the cache holds every object that existed at the call, and none that had gone.

    A namespace that refuses is noted in the cache, and holds up no other.
    """
    served = list(namespaces or [EVERYWHERE])
    for store in cache.stores:
        held = {key: record.meta for key, record in store.records.items()}
        listed: dict[Key, str] = {}
        for namespace in list(served):
            try:
                listed |= await _versions(kube, store, namespace)
            except KubeError as error:
                if error.status != 403 or namespace == EVERYWHERE:
                    raise
                served.remove(namespace)
                _refused(cache, namespace, error)
        held = {key: meta for key, meta in held.items() if not namespaces or key[0] in served}
        await _apply_listing(kube, store, held, listed)
    for namespace in cache.refused_namespaces & set(served):
        cache.refused_namespaces.remove(namespace)
        logger.info("Namespace %s is served again.", namespace)


async def _versions(kube: Kube, store: BaseStore[Any], namespace: str) -> dict[Key, str]:
    params = {"labelSelector": store.label} if store.label else {}
    items = kube.items(store.kind.path(namespace), params=params, accept=METADATA_LIST)
    metas = (item["metadata"] async for item in items)
    return {(each["namespace"], each["name"]): each["resourceVersion"] async for each in metas}


async def _apply_listing(
    kube: Kube, store: BaseStore[Any], held: dict[Key, Meta], listed: dict[Key, str]
) -> None:
    """`held` is what the store had before the listing began, and `listed` the listing's versions."""
    for key, meta in held.items():
        if key not in listed and (record := store.records.get(key)) and record.meta is meta:
            store.remove(key, meta.uid)
        elif key not in listed or int(listed[key]) < int(meta.resource_version):
            # It has changed during the listing, or etcd has been restored from a backup.
            await refetch(kube, store, key)
    await _catch_up(kube, store, listed)


def _refused(cache: Cache, namespace: str, error: KubeError) -> None:
    if namespace not in cache.refused_namespaces:
        cache.refused_namespaces.add(namespace)
        logger.error(
            "Namespace %s is not served: %s. It has gone, or has lost the operator's Role."
            " Upgrade the chart to grant that again, or take the namespace off the list.",
            namespace,
            error,
        )
        return
    # Drop its objects only at the second refusal, because a starting API server refuses everyone briefly.
    for store in cache.stores:
        for key, record in list(store.records.items()):
            if key[0] == namespace:
                store.remove(key, record.meta.uid)


async def _catch_up(kube: Kube, store: BaseStore[Any], versions: dict[Key, str]) -> None:
    """Returns once the store has each object in at least the given version."""
    idle = 0.0
    while versions and idle < WATCH_WAIT_SECONDS:
        behind = {
            key: version
            for key, version in versions.items()
            if key not in store.records or int(store.records[key].meta.resource_version) < int(version)
        }
        idle = idle + 0.05 if len(behind) == len(versions) else 0
        if versions := behind:
            await asyncio.sleep(0.05)
    for key in versions:
        await refetch(kube, store, key)


class _LastResync(NamedTuple):
    """When a resync began, and how many listings kopf had made by then."""

    time: float
    listings: int

    @classmethod
    def now(cls, cache: Cache) -> Self:
        return cls(clock.monotonic(), cache.listings)

    def is_outdated(self, cache: Cache) -> bool:
        return cache.listings != self.listings or clock.monotonic() >= self.time + RESYNC_SECONDS


async def resync_periodically(kube: Kube, cache: Cache, namespaces: Sequence[str]) -> None:
    """Follows a first `resync`. A namespace that has refused is tried often, to serve it again soon."""
    last = _LastResync.now(cache)
    while True:
        await asyncio.sleep(RETRY_SECONDS)
        try:
            if last.is_outdated(cache):
                began = _LastResync.now(cache)
                await resync(kube, cache, namespaces)
                last = began
            elif cache.refused_namespaces:
                await resync(kube, cache, sorted(cache.refused_namespaces))
        except KubeError as error:
            warn_throttled(logger, f"Cannot list the objects: {error}", error.status)


async def resync_pods_periodically(
    kube: Kube, cache: Cache, namespace: str, *, on_first: Callable[[str], None]
) -> None:
    """Calls `on_first` with the namespace, once the cache has all its labelled pods.

    This also reports a missing right, which the watch would only retry in silence.
    """
    pods, last = cache.pods, None
    while True:
        began = _LastResync.now(cache)
        held = {key: pod.meta for key, pod in pods.records.items() if namespace in (EVERYWHERE, key[0])}
        try:
            await _apply_listing(kube, pods, held, await _versions(kube, pods, namespace))
        except KubeError as error:
            fix = "Grant the operator get, list, watch and patch on pods, as jobRelease.enabled does."
            advice = f" {fix}" if error.status == 403 else ""
            warn_throttled(
                logger, f"Cannot list the pods to release: {error}.{advice}", ("pods", error.status)
            )
        else:
            if last is None:
                on_first(namespace)
            last = began
        await asyncio.sleep(RETRY_SECONDS)
        while last and not last.is_outdated(cache):
            await asyncio.sleep(RETRY_SECONDS)
