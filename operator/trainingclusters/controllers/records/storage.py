"""Loads one kind of record from the API server into its stores, writes their changes, and deletes old ones.

The kind is not watched, because its CRD may be missing and only the leader writes it. Changes by anyone else
show in a periodic check, or as a conflict. A *scope* is one namespace, or `EVERYWHERE`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from trainingclusters import clock
from trainingclusters.api import names
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key
from trainingclusters.api.record import RecordSpec
from trainingclusters.controllers.records.decide import to_delete
from trainingclusters.controllers.records.problems import RETRY_SECONDS, Problems, Verb
from trainingclusters.controllers.records.store import Entry, RecordStore
from trainingclusters.errors import KubeError, Reported
from trainingclusters.kube.client import METADATA_LIST, Kube
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.kube.writer import Writer
from trainingclusters.model.base import API_VERSION
from trainingclusters.model.identity import Identity

# Few beside the workers for statuses, so that a busy API server serves those first.
WORKERS = 4
CHECK_SECONDS = 30
RELOAD_SECONDS = 3600
# `flush` gives up once no write has succeeded for this long, as when the API server is down.
FLUSH_PATIENCE_SECONDS = 3
# The page size is small, because a page's JSON takes more memory than all that is kept of it.
PAGE = "200"

RecordKey = tuple[str, Identity]
"""A namespace, and the identity of a location, cluster or node."""

StoreT = TypeVar("StoreT", bound=RecordStore[Any])


@dataclass(frozen=True, kw_only=True)
class Options:
    kube: Kube
    namespaces: Sequence[str]
    retention: timedelta


def flow(key: RecordKey) -> Key:
    return key[0], f"{key[1].location}/{key[1].cluster_id}"


class Storage(Generic[StoreT]):
    def __init__(
        self,
        store_type: type[StoreT],
        options: Options,
        writer: Writer,
        *,
        new_store: Callable[[str, Callable[[Identity], None]], StoreT],
        has_sources: Callable[[str], bool],
        on_state: Callable[[str], None],
        on_stored: Callable[[str], None] = lambda namespace: None,
    ) -> None:
        """`new_store` makes the store of a namespace, given the function that queues its writes.

        `on_state` is called with a scope that has been loaded, or whose problems have changed. `on_stored` is
        called with a namespace once all its waiting records are stored, and at each check.
        """
        self._kind, self._open_selector, self._new_store = (
            store_type.kind,
            store_type.open_selector,
            new_store,
        )
        self._kube, self._retention, self._writer = options.kube, options.retention, writer
        self._scopes, self._has_sources = list(options.namespaces or [EVERYWHERE]), has_sources
        self.stores: dict[str, StoreT] = {}
        self.problems = Problems(store_type, changed=on_state)
        self._loaded_at: dict[str, float] = {}
        self._written_at = 0.0
        self._behind: set[RecordKey] = set()
        """Those with a change that is overdue: an earlier leader left it, or its last write failed without
        being refused, as while the API server restarts."""
        self._on_state, self._on_stored = on_state, on_stored
        self._checks = WorkQueue(self._check, workers=1, flow=lambda scope: (scope, ""))
        self._writes = WorkQueue(self._write, workers=WORKERS, flow=lambda key: (key[0], key[1].location))
        self._deletions = WorkQueue(self._delete, workers=1, flow=lambda key: (key[0], ""))
        self.queues = (self._checks, self._writes, self._deletions)

    def start(self) -> None:
        for scope in self._scopes:
            self._checks.add(scope)

    async def flush(self) -> None:
        """Returns once the waiting records are stored, or their writes have ceased to succeed."""
        self._written_at = clock.monotonic()
        while clock.monotonic() < self._written_at + FLUSH_PATIENCE_SECONDS and any(
            store.unsaved and self.is_loaded(namespace) for namespace, store in self.stores.items()
        ):
            await asyncio.sleep(0.02)

    def is_catching_up(self, namespace: str) -> bool:
        """Whether the records are unread or a change is overdue, and `problems` does not say so."""
        behind = not self.is_loaded(namespace) or any(key[0] == namespace for key in self._behind)
        return behind and not self.problems.of(namespace)

    def is_loaded(self, namespace: str) -> bool:
        return EVERYWHERE in self._loaded_at or namespace in self._loaded_at

    def store(self, namespace: str) -> StoreT:
        if namespace not in self.stores:
            self.stores[namespace] = self._new_store(
                namespace, lambda identity: self._writes.add((namespace, identity))
            )
        return self.stores[namespace]

    def _within(self, scope: str) -> dict[str, StoreT]:
        return {
            namespace: each for namespace, each in self.stores.items() if scope in (EVERYWHERE, namespace)
        }

    async def _check(self, scope: str) -> None:
        """Brings the stores of a scope in line with the API server, and schedules the next check."""
        first = scope not in self._loaded_at
        try:
            if (
                first
                or clock.monotonic() > self._loaded_at[scope] + RELOAD_SECONDS
                or await self._differs(scope)
            ):
                await self._compare(scope)
                for namespace, store in self._within(scope).items():
                    store.loaded()
                    self._behind.update((namespace, each) for each in store.unsaved if first)
                self._loaded_at[scope] = clock.monotonic()
            elif self._open_selector:
                await self._compare(scope, open_selector=self._open_selector)
        except KubeError as error:
            if not self.problems.failed(scope, "list", error):
                raise
            self._checks.add_after(scope, RETRY_SECONDS if self.problems.of_listing(scope) else 2)
            return
        self.problems.succeeded(scope, "list")
        if first:
            self._on_state(scope)
        for namespace, store in self._within(scope).items():
            for identity in store.unsaved if first else ():
                self._writes.add((namespace, identity))
            self._collect_garbage(namespace, store)
        self._checks.add_after(scope, min(CHECK_SECONDS, max(1, self._retention.total_seconds() / 2)))

    async def _differs(self, scope: str) -> bool:
        """Whether objects were created or deleted by others. Counting them takes one small request."""
        stores = self._within(scope)
        if any(store.unsaved and not self.problems.of(namespace) for namespace, store in stores.items()):
            return False  # Our own writes are changing the count.
        page = await self._kube.request(
            "GET", self._kind.path(scope), params={"limit": "1"}, accept=METADATA_LIST
        )
        stored: int = len(page.get("items") or ()) + page["metadata"].get("remainingItemCount", 0)
        known = sum(1 for each in stores.values() for entry in each.entries.values() if entry.version)
        return stored != known + sum(len(each.unreadable) for each in stores.values())

    async def _compare(self, scope: str, *, open_selector: str | None = None) -> None:
        """Lists all the records, or the open ones, and deals with the known ones that the list lacks."""
        unlisted: dict[str, dict[str, str]] = defaultdict(dict)
        for namespace, store in self._within(scope).items():
            entries = (each for each in store.entries.values() if not (open_selector and each.summary.end))
            unlisted[namespace] = {each.name: each.version for each in entries if each.version}
            if not open_selector:
                store.unreadable.clear()
        params = {"limit": PAGE} | ({"fieldSelector": open_selector} if open_selector else {})
        async for body in self._kube.items(self._kind.path(scope), params=params):
            namespace = body["metadata"]["namespace"]
            unlisted[namespace].pop(body["metadata"]["name"], None)
            self.store(namespace).load(body)
        for namespace, versions in unlisted.items():
            store = self.store(namespace)
            for name, version in versions.items():
                if (entry := store.entries.get(name)) and entry.version == version:
                    if open_selector:
                        await self._refetch(namespace, entry)
                    else:
                        store.on_deleted(entry)

    async def _refetch(self, namespace: str, entry: Entry[Any, Any]) -> None:
        version, body = entry.version, await self._kube.get(self._kind.path(namespace, entry.name))
        store = self.store(namespace)
        if store.holds(entry) and entry.version == version:
            if body:
                store.load(body, newest=True)
            elif version:
                store.on_deleted(entry)

    def _collect_garbage(self, namespace: str, store: StoreT) -> None:
        """Queues the deletion of old records, and frees the specs that are not needed any more."""
        summaries = {name: entry.summary for name, entry in store.entries.items()}
        expired = to_delete(summaries, retention=self._retention, most=store.max_closed, now=clock.now())
        store.is_thinned = sum(each.end is not None for each in summaries.values()) >= store.max_closed
        # Where no request is left that could show that a refusal has ended, assume that it has.
        waiting = {_verb(entry) for entries in store.unsaved.values() for entry in entries}
        self.problems.keep_only(namespace, waiting | ({"delete"} if expired else set()))
        for name in expired:
            self._deletions.add((namespace, name, summaries[name].end))
        for entry in store.entries.values():
            store.trim(entry)
        self._on_stored(namespace)

    async def _write(self, key: RecordKey) -> None:
        """Writes one unsaved record of an identity.

        Those that exist go first, so that one is closed before the next is opened, and so that a refusal to
        create holds up no other write.
        """
        namespace, identity = key
        store = self.store(namespace)
        if identity not in store.unsaved or not self.is_loaded(namespace):
            self._behind.discard(key)
            return
        entry = min(store.unsaved[identity], key=lambda each: each.version is None)
        spec, verb = entry.spec, _verb(entry)
        if wait := self.problems.delay(namespace, verb):
            self._writes.add_after(key, wait)
            return
        try:
            if entry.version:
                patch = {
                    "metadata": {"uid": entry.uid, "resourceVersion": entry.version},
                    "spec": _whole(spec),
                }
                reply = await self._writer.patch_object(self._kind, (namespace, entry.name), patch)
            else:
                reply = await self._writer.create_object(self._kind, _manifest(namespace, entry, store))
        except KubeError as error:
            self._behind.discard(key)
            if error.status == 409 or (error.status == 404 and entry.version):
                await self._refetch(namespace, entry)
                self._writes.add_after(key, 0.1)
            elif error.refused and not self._has_sources(namespace):  # The namespace is being deleted.
                if store.holds(entry):
                    store.forget(entry)
                self._writes.add(key)
            elif self.problems.failed(namespace, verb, error):
                raise Reported from error
            else:
                self._behind.add(key)
                raise
            return
        self._behind.discard(key)
        self._written_at = clock.monotonic()
        if store.holds(entry):
            entry.uid, entry.version = reply["metadata"]["uid"], reply["metadata"]["resourceVersion"]
            if entry.spec is spec:
                store.saved(entry)
        if identity in store.unsaved:
            self._writes.add(key)
        self.problems.succeeded(namespace, verb)
        if not store.unsaved:
            self._on_stored(namespace)

    async def _delete(self, key: tuple[str, str, datetime | None]) -> None:
        namespace, name, end = key
        store = self.store(namespace)
        if (entry := store.entries.get(name)) is None or entry.summary.end != end:
            return
        if entry.uid and entry.version:
            if self.problems.delay(namespace, "delete"):
                return  # The next check finds it again.
            try:
                await self._writer.delete_object(
                    self._kind, (namespace, name), uid=entry.uid, resource_version=entry.version
                )
            except KubeError as error:
                if error.status in (404, 409):
                    await self._refetch(namespace, entry)
                elif not self.problems.failed(namespace, "delete", error):
                    raise
                return
            self.problems.succeeded(namespace, "delete")
        if store.holds(entry):
            store.forget(entry)


def _verb(entry: Entry[Any, Any]) -> Verb:
    return "patch" if entry.version else "create"


def _whole(spec: RecordSpec) -> dict[str, object]:
    """The spec as a merge patch that also removes each field which has become absent."""
    return {field.alias or name: None for name, field in type(spec).model_fields.items()} | spec.to_wire()


def _manifest(namespace: str, entry: Entry[Any, Any], store: RecordStore[Any]) -> dict[str, Any]:
    identity = entry.summary.identity
    labels = {
        names.PROVIDER_LABEL: identity.provider,
        names.LOCATION_LABEL: identity.location,
        names.CLUSTER_LABEL: identity.cluster_id,
    }
    metadata = {
        "namespace": namespace,
        "name": entry.name,
        "labels": {key: names.label_value(value) for key, value in labels.items() if value},
        # So that a report can tell that short records may be missing, even after the count has fallen.
        "annotations": {names.THINNED_ANNOTATION: "true"} if store.is_thinned else {},
    }
    return {"apiVersion": API_VERSION, "kind": store.kind.name, "metadata": metadata, "spec": entry.spec}
