"""Every write to Kubernetes but the Lease's. Each is conditional, so an outdated one fails."""

import asyncio
import logging
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import JOB, Resource, SpecT, StatusT
from trainingclusters.api.meta import Key, Meta
from trainingclusters.errors import KubeError, NotLeader
from trainingclusters.kube import startup
from trainingclusters.kube.cache import Record, Store
from trainingclusters.kube.client import METADATA, Document, Kube
from trainingclusters.kube.events import EventRecorder
from trainingclusters.kube.jobs import Jobs
from trainingclusters.kube.resync import refetch
from trainingclusters.model.base import API_VERSION, stamp

logger = logging.getLogger(__name__)

# Within the client's own timeout, so that a webhook that hangs does not pass for an unreachable API server.
SERVER_TIMEOUT = "25s"
CRD_CHECK_SECONDS = 10
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}

OnWrite = Callable[[str, str, str], None]
"""Told the kind, the verb and the result of each write."""


class Writer:
    def __init__(
        self, kube: Kube, *, leading: Callable[[], bool], on_write: OnWrite, on_drop: Callable[[], None]
    ) -> None:
        """`on_drop` is told of each event that is not posted."""
        self._kube, self._leading, self._on_write = kube, leading, on_write
        self._events = EventRecorder(partial(self.send, "Event", "POST"), on_drop=on_drop)
        self._crd_doubted, self._crd_checked = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Runs until cancelled, or raises `Fatal` if the CRDs turn out to lack our fields.

        A refusal only raises the doubt, as others can have a hand in its text. The published schema decides.
        """
        try:
            while True:
                await self._crd_doubted.wait()
                with suppress(KubeError):
                    await startup.check_fields(self._kube)
                self._crd_checked.set()
                await asyncio.sleep(CRD_CHECK_SECONDS)
                self._crd_doubted.clear()
                self._crd_checked.clear()
        finally:
            self._events.close()

    async def put_status(
        self, store: Store[SpecT, StatusT], record: Record[SpecT, StatusT], meta: Meta, status: StatusT
    ) -> bool:
        """`meta` is the version that the status was computed from. False means: compute it again."""
        return await self._put(store, record, meta, status, stored=partial(record.set_status, status))

    async def renew(
        self, store: Store[Any, Any], record: Record[Any, Any], *, last_sync: datetime, valid_until: datetime
    ) -> bool:
        """As `put_status`, for the stored status with two new times."""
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
        held_back: list[Mapping[str, Any]] = []
        record.held_back = held_back
        try:
            reply = await self.send(store.kind.name, "PUT", f"{store.kind.path(*record.key)}/status", body)
            store.wrote(record, reply["metadata"]["resourceVersion"])
            stored()
            return True
        except KubeError as error:
            if error.status not in (404, 409):
                raise
        finally:
            record.held_back = None
            for event in held_back if store.holds(record) else ():
                store.upsert(event)
        await self.refetch(store, record.key)
        return False

    async def create(self, store: Store[SpecT, StatusT], manifest: Mapping[str, Any]) -> bool:
        """False if the name is taken. Either way, the store then holds what has that name."""
        key = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        return await self._change(store, key, "POST", manifest, conflicts=(409,))

    async def adopt(self, store: Store[SpecT, StatusT], meta: Meta, owner: Mapping[str, Any]) -> bool:
        """False if the object has gone or has changed since `meta`."""
        body = {"metadata": _version(meta) | {"ownerReferences": [owner]}}
        return await self._change(store, meta.key, "PATCH", body)

    async def delete(self, store: Store[SpecT, StatusT], meta: Meta) -> bool:
        """False if the object has gone or has changed since `meta`."""
        return await self._change(store, meta.key, "DELETE", {"preconditions": _version(meta)})

    async def patch_job(self, jobs: Jobs, meta: Meta, patch: Mapping[str, Any]) -> bool:
        """False if the Job has gone or has changed since `meta`."""
        body = {**patch, "metadata": patch["metadata"] | _version(meta)}
        try:
            jobs.upsert(
                await self.send(JOB.name, "PATCH", JOB.path(*meta.key), body, accept="application/json")
            )
        except KubeError as error:
            if error.status not in (404, 409):
                raise
            await jobs.refetch(self._kube, meta.key)
            return False
        return True

    async def _change(
        self,
        store: Store[Any, Any],
        key: Key,
        method: str,
        body: Mapping[str, Any],
        *,
        conflicts: Container[int] = (404, 409),
    ) -> bool:
        path = store.kind.path(key[0]) if method == "POST" else store.kind.path(*key)
        try:
            reply = await self.send(store.kind.name, method, path, body, accept="application/json")
        except KubeError as error:
            if error.status not in conflicts:
                raise
            await self.refetch(store, key)
            return False
        if reply["kind"] == "Status":
            store.remove(key, body["preconditions"]["uid"])
        else:  # Also the reply to a deletion that someone's finalizer holds up.
            store.upsert(reply)
        return True

    async def refetch(self, store: Store[Any, Any], key: Key) -> None:
        await refetch(self._kube, store, key)

    def post(self, kind: Resource, meta: Meta, event: Event) -> None:
        self._events.record(kind, meta, event)

    async def send(
        self, kind: str, method: str, path: str, body: Mapping[str, object], *, accept: str = METADATA
    ) -> Document:
        if not self._leading():
            raise NotLeader("This replica does not hold the Lease.")
        try:
            # Strict, because an older CRD would drop fields in silence, and each poll would write them again.
            params = {"fieldValidation": "Strict", "timeout": SERVER_TIMEOUT}
            reply = await self._kube.request(method, path, body=body, params=params, accept=accept)
        except KubeError as error:
            self._on_write(kind, _VERBS[method], "conflict" if error.status in (404, 409) else "error")
            if error.status in (400, 422) and "unknown field" in str(error):
                self._crd_doubted.set()
                await self._crd_checked.wait()  # If the operator stops, that is to be its only error.
            raise
        self._on_write(kind, _VERBS[method], "success")
        logger.debug("%s %s", method, path)
        return reply


def _version(meta: Meta) -> dict[str, object]:
    return {"uid": meta.uid, "resourceVersion": meta.resource_version}
