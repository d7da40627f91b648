"""Checks the registry against the API server, because a watch never tells of a deletion during a gap."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Meta
from trainingclusters.controller.errors import KubeError
from trainingclusters.controller.kube import METADATA_LIST, Kube
from trainingclusters.controller.logs import warn_seldom
from trainingclusters.controller.registry import Key, Registry, Table

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 60
# The watches get this long without progress to deliver what a listing has shown, before it is fetched.
PATIENCE_SECONDS = 3


async def refetch(kube: Kube, table: Table[Any, Any], key: Key) -> None:
    record = table.records.get(key)
    meta = record.meta if record else None
    body = await kube.get(table.kind.path(*key))
    if record is None or meta is None:
        if body:
            table.absorb(body)
    elif body is None:
        table.evict(key, meta.uid)
    elif table.holds(record) or body["metadata"]["uid"] != meta.uid:
        # A watch event that came during the request may be newer than the reply.
        table.absorb(body, newest=table.holds(record) and record.meta is meta)


async def sweep(kube: Kube, registry: Registry, namespaces: Sequence[str]) -> None:
    """Returns once the registry holds every object that existed at the call, and none that had gone."""
    for table in registry.tables:
        held = {key: record.meta for key, record in table.records.items()}
        listed = {}
        for namespace in namespaces or [EVERYWHERE]:
            async for item in kube.items(table.kind.path(namespace), accept=METADATA_LIST):
                meta = Meta.from_wire(item["metadata"])
                listed[meta.namespace, meta.name] = meta.resource_version
        for key, meta in held.items():
            if key not in listed:
                table.evict(key, meta.uid)
            elif int(listed[key]) < int(meta.resource_version):  # etcd has been restored from a backup.
                await refetch(kube, table, key)
        await _catch_up(kube, table, listed)


async def _catch_up(kube: Kube, table: Table[Any, Any], versions: dict[Key, str]) -> None:
    idle = 0.0
    while versions and idle < PATIENCE_SECONDS:
        behind = {
            key: version
            for key, version in versions.items()
            if key not in table.records or int(table.records[key].meta.resource_version) < int(version)
        }
        idle = idle + 0.05 if len(behind) == len(versions) else 0
        if versions := behind:
            await asyncio.sleep(0.05)
    for key in versions:
        await refetch(kube, table, key)


async def keep_sweeping(kube: Kube, registry: Registry, namespaces: Sequence[str]) -> None:
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        try:
            await sweep(kube, registry, namespaces)
        except KubeError as error:
            warn_seldom(logger, f"Cannot list the objects: {error}", error.status)
