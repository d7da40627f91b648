"""Loads the incidents from the API server into the stores, writes their changes, and deletes old ones.

The kind is not watched, because its CRD may be missing and only the leader writes it. Changes by anyone else
show in a periodic check, or as a conflict. A *scope* is one namespace, or `EVERYWHERE`.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from trainingclusters import clock
from trainingclusters.api import names
from trainingclusters.api.incident import MAX_CLOSED, IncidentSpec
from trainingclusters.api.kinds import EVERYWHERE, INCIDENT
from trainingclusters.api.meta import Key
from trainingclusters.controllers.incident.decide.history import to_delete
from trainingclusters.controllers.incident.store import IncidentEntry, IncidentStore
from trainingclusters.errors import AdmissionDenied, KubeError, Reported
from trainingclusters.kube.client import METADATA_LIST, Kube
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.kube.writer import Writer
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import API_VERSION, clip
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.identity import Identity

logger = logging.getLogger(__name__)

WORKERS = 1
# After a write, the worker pauses for this many times as long, so that a busy API server serves statuses
# first.
PAUSE_FACTOR, MAX_PAUSE_SECONDS = 3, 2.0
CHECK_SECONDS = 30
RETRY_SECONDS = 5
RELOAD_SECONDS = 3600
# The page size is small, because a page's JSON takes more memory than all that is kept of it.
PAGE = "200"

_NO_CRD = f"Incidents are not recorded, as the TrainingIncident CRD is missing or too old. {CRD_FIX}"
_NO_PERMISSION = (
    "Incidents are not recorded. Grant the operator get, list, create, patch and delete on"
    f" {INCIDENT.plural}, as the chart of this release does, or set --incident-retention to 0"
)

IncidentKey = tuple[str, Identity]
"""A namespace, and the identity of a location, cluster or node."""


@dataclass(frozen=True, kw_only=True)
class Options:
    kube: Kube
    namespaces: Sequence[str]
    retention: timedelta


def flow(incident_key: IncidentKey) -> Key:
    return incident_key[0], f"{incident_key[1].location}/{incident_key[1].cluster_id}"


class Storage:
    def __init__(
        self,
        options: Options,
        writer: Writer,
        *,
        has_sources: Callable[[str], bool],
        on_loaded: Callable[[str], None],
        on_problem: Callable[[str], None],
        on_stored: Callable[[str], None],
        on_edited: Callable[[IncidentKey], None],
    ) -> None:
        """`on_loaded` and `on_problem` are called with a namespace, or with `EVERYWHERE`."""
        self._kube, self._retention, self._writer = options.kube, options.retention, writer
        self._scopes, self._has_sources = list(options.namespaces or [EVERYWHERE]), has_sources
        self.stores: dict[str, IncidentStore] = {}
        self._loaded_at: dict[str, float] = {}
        self._unreadable: dict[str, Fault] = {}
        self._refused_once: set[str] = set()
        self._unwritable: dict[str, tuple[Fault, float]] = {}
        """For each namespace whose writes are refused: the fault, and when to try again."""
        self._on_loaded, self._on_problem = on_loaded, on_problem
        self._on_stored, self._on_edited = on_stored, on_edited
        self._checks = WorkQueue(self._check, workers=1, flow=lambda scope: (scope, ""))
        self._writes = WorkQueue(self._write, workers=WORKERS, flow=flow)
        self._deletions = WorkQueue(self._delete, workers=1, flow=lambda key: (key[0], ""))
        self.queues = (self._checks, self._writes, self._deletions)

    def start(self) -> None:
        for scope in self._scopes:
            self._checks.add(scope)

    def is_loaded(self, namespace: str) -> bool:
        return EVERYWHERE in self._loaded_at or namespace in self._loaded_at

    def store(self, namespace: str) -> IncidentStore:
        if namespace not in self.stores:
            self.stores[namespace] = IncidentStore(
                to_write=lambda identity: self._writes.add((namespace, identity)),
                edited=lambda identity: self._on_edited((namespace, identity)),
            )
        return self.stores[namespace]

    def list_problem(self, namespace: str) -> Fault | None:
        return self._unreadable.get(EVERYWHERE) or self._unreadable.get(namespace)

    def problem(self, namespace: str) -> Fault | None:
        return self.list_problem(namespace) or self._unwritable.get(namespace, (None,))[0]

    def _within(self, scope: str) -> dict[str, IncidentStore]:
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
                self._loaded_at[scope] = clock.monotonic()
            else:
                await self._compare(scope, only_open=True)
        except KubeError as error:
            if not error.refused:
                raise
            # An API server that is starting refuses everyone briefly, so it takes two refusals.
            if scope in self._refused_once and self._unreadable.get(scope) != (problem := _explain(error)):
                self._unreadable[scope] = problem
                warn_throttled(logger, problem.message, INCIDENT.name)
                self._on_problem(scope)
            self._checks.add_after(scope, RETRY_SECONDS if scope in self._refused_once else 2)
            self._refused_once.add(scope)
            return
        self._refused_once.discard(scope)
        if self._unreadable.pop(scope, None):
            self._on_problem(scope)
        if first:
            self._on_loaded(scope)
        for namespace, store in self._within(scope).items():
            self._collect_garbage(namespace, store)
        self._checks.add_after(scope, min(CHECK_SECONDS, max(1, self._retention.total_seconds() / 2)))

    async def _differs(self, scope: str) -> bool:
        """Whether objects were created or deleted by others. Counting them takes one small request."""
        stores = self._within(scope).values()
        if any(each.unsaved for each in stores) and not self._unwritable:
            return False  # Our own writes are changing the count.
        page = await self._kube.request(
            "GET", INCIDENT.path(scope), params={"limit": "1"}, accept=METADATA_LIST
        )
        stored: int = len(page.get("items") or ()) + page["metadata"].get("remainingItemCount", 0)
        known = sum(1 for each in stores for entry in each.entries.values() if entry.version)
        return stored != known + sum(len(each.unreadable) for each in stores)

    async def _compare(self, scope: str, *, only_open: bool = False) -> None:
        """Lists the incidents into the stores, and deals with the known ones that the list lacks."""
        unlisted: dict[str, dict[str, str]] = defaultdict(dict)
        for namespace, store in self._within(scope).items():
            entries = (each for each in store.entries.values() if not (only_open and each.summary.end))
            unlisted[namespace] = {each.name: each.version for each in entries if each.version}
            if not only_open:
                store.unreadable.clear()
        params = {"limit": PAGE} | ({"fieldSelector": "spec.state=Open"} if only_open else {})
        async for body in self._kube.items(INCIDENT.path(scope), params=params):
            namespace = body["metadata"]["namespace"]
            unlisted[namespace].pop(body["metadata"]["name"], None)
            self.store(namespace).load(body)
        for namespace, versions in unlisted.items():
            store = self.store(namespace)
            for name, version in versions.items():
                if (entry := store.entries.get(name)) and entry.version == version:
                    if only_open:
                        await self._refetch(namespace, entry)
                    else:
                        store.on_deleted(entry)

    async def _refetch(self, namespace: str, entry: IncidentEntry) -> None:
        version, body = entry.version, await self._kube.get(INCIDENT.path(namespace, entry.name))
        store = self.store(namespace)
        if store.holds(entry) and entry.version == version:
            if body:
                store.load(body, newest=True)
            elif version:
                store.on_deleted(entry)

    def _collect_garbage(self, namespace: str, store: IncidentStore) -> None:
        """Queues the deletion of old incidents, and frees the specs that are not needed any more."""
        summaries = {name: entry.summary for name, entry in store.entries.items()}
        expired = to_delete(summaries, retention=self._retention, now=clock.now())
        # No write is left that could show that a refusal has ended, so assume that it has.
        if not (expired or store.unsaved):
            self._accepted(namespace)
        for name in expired:
            self._deletions.add((namespace, name, summaries[name].end))
        for entry in store.entries.values():
            store.trim(entry)
        self._on_stored(namespace)

    async def _write(self, incident_key: IncidentKey) -> None:
        """Writes an identity's oldest unsaved record, so that one is closed before the next is opened."""
        namespace, identity = incident_key
        store = self.store(namespace)
        if identity not in store.unsaved:
            return
        if wait := self._write_delay(namespace):
            self._writes.add_after(incident_key, wait)
            return
        entry = store.unsaved[identity][0]
        spec = entry.spec
        assert spec  # It is kept until it has been saved.
        began = clock.monotonic()
        try:
            if entry.version:
                patch = {"metadata": {"uid": entry.uid, "resourceVersion": entry.version}, "spec": spec}
                reply = await self._writer.patch_object(INCIDENT, (namespace, entry.name), patch)
            else:
                manifest = _manifest(namespace, entry.name, spec, thinned=len(store.entries) > MAX_CLOSED)
                reply = await self._writer.create_object(INCIDENT, manifest)
        except KubeError as error:
            if error.status == 409 or (error.status == 404 and entry.version):
                await self._refetch(namespace, entry)
                self._writes.add_after(incident_key, 0.1)
            elif error.refused and not self._has_sources(namespace):  # The namespace is being deleted.
                if store.holds(entry):
                    store.forget(entry)
                self._writes.add(incident_key)
            else:
                self._refused(namespace, error)
            return
        if store.holds(entry):
            entry.uid, entry.version = reply["metadata"]["uid"], reply["metadata"]["resourceVersion"]
            if entry.spec is spec:
                store.saved(entry)
        if identity in store.unsaved:
            self._writes.add(incident_key)
        self._accepted(namespace)
        await asyncio.sleep(min(PAUSE_FACTOR * (clock.monotonic() - began), MAX_PAUSE_SECONDS))

    async def _delete(self, key: tuple[str, str, datetime | None]) -> None:
        namespace, name, end = key
        store = self.store(namespace)
        if (entry := store.entries.get(name)) is None or entry.summary.end != end:
            return
        if entry.uid and entry.version:
            if self._write_delay(namespace):
                return  # The next check finds it again.
            try:
                await self._writer.delete_object(
                    INCIDENT, (namespace, name), uid=entry.uid, resource_version=entry.version
                )
            except KubeError as error:
                if error.status in (404, 409):
                    await self._refetch(namespace, entry)
                else:
                    self._refused(namespace, error)
                return
            self._accepted(namespace)
        if store.holds(entry):
            store.forget(entry)

    def _write_delay(self, namespace: str) -> float:
        """The seconds to wait before a write. After a refusal, one is let through every `RETRY_SECONDS`."""
        if namespace not in self._unwritable:
            return 0
        (problem, due), now = self._unwritable[namespace], clock.monotonic()
        if now >= due:
            self._unwritable[namespace] = problem, now + RETRY_SECONDS
        return max(0, due - now)

    def _refused(self, namespace: str, error: KubeError) -> None:
        if not error.refused:
            raise error
        if namespace not in self._unwritable:
            self._unwritable[namespace] = (problem := _explain(error)), clock.monotonic() + RETRY_SECONDS
            warn_throttled(logger, f"In namespace {namespace}: {problem.message}", INCIDENT.name)
            self._on_problem(namespace)
        raise Reported from error

    def _accepted(self, namespace: str) -> None:
        if self._unwritable.pop(namespace, None):
            self._on_problem(namespace)
        self._on_stored(namespace)


def _explain(error: KubeError) -> Fault:
    if not isinstance(error, AdmissionDenied):
        if error.status == 404 or "unknown field" in str(error):
            return Fault(Reason.RECONCILE_FAILED, _NO_CRD)
        if error.status == 403 and f'resource "{INCIDENT.plural}"' in str(error):
            return Fault(Reason.PERMISSION_DENIED, _NO_PERMISSION)
    why = clip(str(error), 240).rstrip(".")
    return Fault(Reason.RECONCILE_FAILED, f"A TrainingIncident cannot be written: {why}")


def _manifest(namespace: str, name: str, spec: IncidentSpec, *, thinned: bool) -> dict[str, Any]:
    labels = {
        names.PROVIDER_LABEL: spec.provider,
        names.LOCATION_LABEL: spec.location,
        names.CLUSTER_LABEL: spec.cluster_id,
    }
    metadata = {
        "namespace": namespace,
        "name": name,
        "labels": {key: names.label_value(value) for key, value in labels.items() if value},
        # So that a report can tell that short records may be missing, even after the count has fallen.
        "annotations": {names.THINNED_ANNOTATION: "true"} if thinned else {},
    }
    return {"apiVersion": API_VERSION, "kind": INCIDENT.name, "metadata": metadata, "spec": spec}
