"""Makes every write of the operator except the Lease's, and keeps the cache in step with the replies.

Only the leader writes. Each change to an existing object names the UID and resourceVersion that it was
computed from, so the API server refuses it if the object has changed since. The object is then fetched
again, and the method returns False so that its caller can decide anew.
"""

import logging
from collections.abc import Awaitable, Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import POD, Resource, SpecT, StatusT
from trainingclusters.api.meta import Key, Meta
from trainingclusters.errors import KubeError, NotLeader
from trainingclusters.kube.cache import BaseStore, PodStore, Record, Store
from trainingclusters.kube.client import METADATA, JsonObject
from trainingclusters.kube.events import EventRecorder
from trainingclusters.kube.resync import refetch
from trainingclusters.kube.typed_client import FIELD_VALIDATION, SERVER_TIMEOUT, TypedClient
from trainingclusters.model.base import API_VERSION, stamp

logger = logging.getLogger(__name__)

WHOLE_OBJECT = "application/json"
# The HTTP statuses that mean that an object has gone, or has changed since it was read.
CONFLICTS = (404, 409)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}

OnWrite = Callable[[str, str, str], None]
"""Is called with the kind, the verb and the result of each write."""


class Writer:
    def __init__(
        self,
        client: TypedClient,
        *,
        leading: Callable[[], bool],
        on_write: OnWrite,
        on_drop: Callable[[], None],
    ) -> None:
        """`on_drop` is called for each event that is not posted."""
        self._kube, self._client = client.kube, client
        self._leading, self._on_write = leading, on_write
        self._events = EventRecorder(self._create_event, on_drop=on_drop)

    def close(self) -> None:
        self._events.close()

    async def put_status(
        self, store: Store[SpecT, StatusT], record: Record[SpecT, StatusT], meta: Meta, status: StatusT
    ) -> bool:
        """Replaces the status. Returns False if the object has gone or has changed since `meta`."""
        return await self._put(store, record, meta, status, stored=partial(record.set_status, status))

    async def renew(
        self, store: Store[Any, Any], record: Record[Any, Any], *, last_sync: datetime, valid_until: datetime
    ) -> bool:
        """Writes a heartbeat: the stored status with two new times. It returns what `put_status` does."""
        times = {"lastSyncTime": stamp(last_sync), "validUntil": stamp(valid_until)}
        status = record.status.to_wire() | times
        packed = record.status.with_wire(status)
        seen = replace(record.summary, last_sync=last_sync, last_seen=last_sync, valid_until=valid_until)

        def stored() -> None:
            record.status, record.summary = packed, seen

        return await self._put(store, record, record.meta, status, stored=stored)

    async def _put(
        self,
        store: Store[Any, Any],
        record: Record[Any, Any],
        meta: Meta,
        status: object,
        *,
        stored: Callable[[], None],
    ) -> bool:
        body = {
            "apiVersion": API_VERSION,
            "kind": store.kind.name,
            "metadata": {"name": meta.name} | _version(meta),
            "status": status,
        }
        # Watch events wait until the reply has come, as only then can this write's own event be recognised.
        held_back: list[Mapping[str, Any]] = []
        record.held_back = held_back
        try:
            with self._writing(store.kind.name, "PUT", f"{store.kind.path(*record.key)}/status"):
                reply = await self._client.replace_status(store.kind, record.key, body, accept=METADATA)
            store.wrote(record, reply["metadata"]["resourceVersion"])
            stored()
            return True
        except KubeError as error:
            if error.status not in CONFLICTS:
                raise
        finally:
            record.held_back = None
            for event in held_back if store.holds(record) else ():
                store.upsert(event)
        await self.refetch(store, record.key)
        return False

    async def create(self, store: Store[SpecT, StatusT], manifest: Mapping[str, Any]) -> bool:
        """Returns False if the name is taken. Either way, the store then holds the object of that name."""
        key = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        write = self.create_object(store.kind, manifest, accept=WHOLE_OBJECT)
        return await self._store_reply(store, key, write, conflicts=(409,)) is not None

    async def adopt(self, store: Store[SpecT, StatusT], meta: Meta, owner: Mapping[str, Any]) -> bool:
        """Sets the object's owner. Returns False if the object has gone or has changed since `meta`."""
        patch = {"metadata": _version(meta) | {"ownerReferences": [owner]}}
        write = self.patch_object(store.kind, meta.key, patch, accept=WHOLE_OBJECT)
        return await self._store_reply(store, meta.key, write) is not None

    async def delete(self, store: Store[SpecT, StatusT], meta: Meta) -> bool:
        """Returns False if the object has gone or has changed since `meta`."""
        write = self.delete_object(store.kind, meta.key, uid=meta.uid, resource_version=meta.resource_version)
        reply = await self._store_reply(store, meta.key, write)
        # While someone's finalizer holds the deletion up, the reply is the object and not a Status.
        if reply and reply["kind"] == "Status":
            store.remove(meta.key, meta.uid)
        return reply is not None

    async def patch_pod(self, pods: PodStore, meta: Meta, patch: Mapping[str, Any]) -> bool:
        """Returns False if the pod has gone or has changed since `meta`."""
        body = {**patch, "metadata": patch["metadata"] | _version(meta)}
        write = self._write_core(POD.name, "PATCH", POD.path(*meta.key), body, accept=WHOLE_OBJECT)
        return await self._store_reply(pods, meta.key, write) is not None

    async def _store_reply(
        self,
        store: BaseStore[Any],
        key: Key,
        write: Awaitable[JsonObject],
        *,
        conflicts: Container[int] = CONFLICTS,
    ) -> JsonObject | None:
        """Stores the object that a write returns. After a conflict, fetches it and returns None."""
        try:
            reply = await write
        except KubeError as error:
            if error.status not in conflicts:
                raise
            await self.refetch(store, key)
            return None
        if reply["kind"] != "Status":
            store.upsert(reply)
        return reply

    async def refetch(self, store: BaseStore[Any], key: Key) -> None:
        await refetch(self._kube, store, key)

    def post(self, kind: Resource, meta: Meta, event: Event) -> None:
        self._events.record(kind, meta, event)

    # The next three leave the cache alone, and raise `KubeError` on a conflict too.

    async def create_object(
        self, kind: Resource, manifest: Mapping[str, Any], *, accept: str = METADATA
    ) -> JsonObject:
        with self._writing(kind.name, "POST", kind.path(manifest["metadata"]["namespace"])):
            return await self._client.create(kind, manifest, accept=accept)

    async def patch_object(
        self, kind: Resource, key: Key, patch: Mapping[str, Any], *, accept: str = METADATA
    ) -> JsonObject:
        with self._writing(kind.name, "PATCH", kind.path(*key)):
            return await self._client.patch(kind, key, patch, accept=accept)

    async def delete_object(self, kind: Resource, key: Key, *, uid: str, resource_version: str) -> JsonObject:
        with self._writing(kind.name, "DELETE", kind.path(*key)):
            return await self._client.delete(kind, key, uid=uid, resource_version=resource_version)

    async def _create_event(self, path: str, manifest: JsonObject) -> None:
        await self._write_core("Event", "POST", path, manifest, accept=METADATA)

    async def _write_core(
        self, kind: str, method: str, path: str, body: JsonObject, *, accept: str
    ) -> JsonObject:
        """Writes an object of the core group, which `TypedClient` does not serve."""
        params = {"fieldValidation": FIELD_VALIDATION, "timeout": SERVER_TIMEOUT}
        with self._writing(kind, method, path):
            # No retries here, because after a pause this replica may no longer lead.
            return await self._kube.request(method, path, body=body, params=params, accept=accept, retries=0)

    @contextmanager
    def _writing(self, kind: str, method: str, path: str) -> Iterator[None]:
        """Surrounds one write: refuses it unless this replica leads, and reports its result."""
        if not self._leading():
            raise NotLeader("This replica does not hold the Lease.")
        try:
            yield
        except KubeError as error:
            self._on_write(kind, _VERBS[method], "conflict" if error.status in CONFLICTS else "error")
            raise
        self._on_write(kind, _VERBS[method], "success")
        logger.debug("%s %s", method, path)


def _version(meta: Meta) -> dict[str, object]:
    return {"uid": meta.uid, "resourceVersion": meta.resource_version}
