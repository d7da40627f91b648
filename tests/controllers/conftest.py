"""The real pollers, reconcilers, cache and writer on a fake clock, so that tests can use real durations.

The API server here only stores objects. What a real one does is tested in tests/e2e.
"""

import asyncio
import functools
import itertools
import json
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import kopf
import pytest
from pydantic_core import to_json

from tests.controllers.rig import START, snapshot
from tests.rules import check_conditions
from trainingclusters import clock
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, EVERYWHERE, INCIDENT, POD
from trainingclusters.controllers.manager import Manager
from trainingclusters.controllers.records.storage import Options
from trainingclusters.controllers.watching import register_handlers
from trainingclusters.errors import KubeError
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.typed_client import TypedClient
from trainingclusters.kube.writer import Writer
from trainingclusters.model.base import pack, stamp
from trainingclusters.model.observation import ListedCluster, Listing
from trainingclusters.polling.credentials import Credentials, Secrets
from trainingclusters.sandbox import manifests


def _merged(stored, patch):
    return {key: value for key, value in (stored | patch).items() if value is not None}


class FakeApiServer:
    server = "https://api.invalid"

    def __init__(self):
        self.cache, self.objects, self.events, self.writes = Cache(), {}, [], []
        self.reads, self.incidents, self.stretches = [], {}, {}
        # The error of every request for a record, or the errors by kind and method.
        self.refusal, self.refusals = None, {}
        self.stretch_writes = []  # Apart from `writes`, as each start has some.
        self.posted, self.failing = {}, {}  # Events by name, and errors by path.
        self.latency = 0  # Of a write, in seconds.
        self._versions, self._overtakes = map(str, itertools.count(1)), itertools.cycle([True, False])

    def create(self, manifest):
        stores = {each.kind: each for each in self.cache.stores} | {POD: self.cache.pods}
        kind, store = next(each for each in stores.items() if each[0].name == manifest["kind"])
        path = kind.path(manifest["metadata"]["namespace"], manifest["metadata"]["name"])
        version, now = next(self._versions), stamp(clock.now())
        metadata = {"uid": version, "resourceVersion": version, "generation": 1, "creationTimestamp": now}
        self.objects[path] = manifest | {"metadata": manifest["metadata"] | metadata}
        asyncio.get_running_loop().call_soon(store.upsert, self.objects[path])
        return self.objects[path]

    def change_pod(self, path, **parts):
        """As its owner or a kubelet would. Without `parts`, the pod is deleted."""
        stored = self.objects.pop(path)
        metadata = stored["metadata"] | parts.get("metadata", {}) | {"resourceVersion": next(self._versions)}
        changed = stored | parts | {"metadata": metadata}
        if parts:
            self.objects[path] = changed
        self.cache.pods.apply({"type": "MODIFIED" if parts else "DELETED", "object": changed})

    def _records(self, path):
        kinds = ((INCIDENT, self.incidents), (AVAILABILITY, self.stretches))
        return next((each for each in kinds if each[0].plural in path), None)

    async def get(self, path, **_):
        if found := self._records(path):
            return found[1].get(path.rpartition("/")[2])
        self.reads.append(path)
        return self.objects.get(path)

    async def items(self, path, *, params):
        for body in self._record_request("GET", path, None)["items"]:
            if "fieldSelector" not in params or body["spec"]["state"] == "Open":
                yield body

    def _record_request(self, method, path, body):
        (kind, records), name = self._records(path), path.rpartition("/")[2]
        if refusal := self.refusal or self.refusals.get((kind, method)):
            raise refusal
        if method == "GET":
            return {"metadata": {}, "items": list(records.values())}
        (self.writes if kind is INCIDENT else self.stretch_writes).append((method, f"{kind.plural}/{name}"))
        sent, version = body.get("preconditions") or body["metadata"], next(self._versions)
        stored = records.get(name := sent.get("name", name))
        if (stored and stored["metadata"]["resourceVersion"]) != sent.get("resourceVersion"):
            raise KubeError(409 if stored else 404, "conflict")
        if method == "DELETE":
            return records.pop(name)
        metadata = (stored or {"metadata": sent | {"uid": version}})["metadata"] | {
            "resourceVersion": version
        }
        records[name] = {
            "metadata": metadata,
            "spec": _merged(stored["spec"] if stored else {}, body["spec"]),
        }
        return records[name]

    async def call(self, send, *, timeout):
        """Takes what the `kubernetes` library would send over an aiohttp session to `request`."""

        async def request(method, url, data, **_):
            reply = await self.request(method, urlsplit(url).path, body=json.loads(data))
            return SimpleNamespace(status=200, reason="OK", reply=reply)

        return (await send(SimpleNamespace(request=request), timeout)).reply

    async def request(self, method, path, *, body=None, **_):
        body = json.loads(to_json(body, exclude_none=True))
        if self._records(path):
            if self.latency and method != "GET":
                await asyncio.sleep(self.latency)
            return self._record_request(method, path, body)
        if path.endswith("/events"):
            if self.posted.setdefault(body["metadata"]["name"], body) is not body:
                raise KubeError(409, "exists")
            return self.events.append(body["reason"])
        self.writes.append((method, path))
        if error := self.failing.get(path):
            raise error
        if self.latency:
            await asyncio.sleep(self.latency)
        if method == "POST":
            return self.create(body)
        path = path.removesuffix("/status")
        stored, sent = self.objects.get(path), body.get("preconditions") or body["metadata"]
        if not stored or stored["metadata"]["resourceVersion"] != sent["resourceVersion"]:
            raise KubeError(409, "conflict")
        if method == "DELETE":
            del self.objects[path]
            return {"kind": "Status"}
        metadata = stored["metadata"] | {"resourceVersion": next(self._versions)}
        if method == "PATCH":
            metadata["annotations"] = _merged(metadata["annotations"], body["metadata"]["annotations"])
            body["spec"] = _merged(stored["spec"], body["spec"])
        part = "spec" if method == "PATCH" else "status"
        written = self.objects[path] = stored | {"metadata": metadata, part: body[part]}
        if part == "status":
            await self.echo(path, written)
        return written

    async def echo(self, path, written):
        """Sends the watch event of a write. Every other one overtakes the reply, as real ones often do."""
        store = next(each for each in self.cache.stores if f"/{each.kind.plural}/" in path)
        asyncio.get_running_loop().call_soon(store.apply, {"type": "MODIFIED", "object": written})
        if next(self._overtakes):
            await asyncio.sleep(0)


class FakeProvider:
    """Its own reader. `error` is raised by every call."""

    def __init__(self):
        self.clusters, self.unlisted, self.error, self.listings = {"llm": snapshot()}, set(), None, []
        self.slow = {}  # The clusters that need a read of their own, with the seconds that it takes.
        self.events, self.asked, self.details = [], 0, lambda *_: {}

    async def vm_events(self, zone):
        self.asked += 1
        return self.events

    async def detail(self, detail, clusters):
        return self.details(detail, clusters)

    def reader(self, **_):
        return self

    async def list(self):
        self.listings.append(clock.monotonic())
        if self.error:
            raise self.error
        listed = self.clusters.keys() - self.unlisted
        results = {each: None if each in self.slow else pack(self.clusters[each]) for each in listed}
        return Listing(
            entries={each: ListedCluster(labels={}, result=result) for each, result in results.items()}
        )

    async def read(self, cluster_id):
        await asyncio.sleep(self.slow.get(cluster_id, 0))
        if self.error:
            raise self.error
        return pack(self.clusters[cluster_id]) if cluster_id in self.clusters else None


class Controller:
    def __init__(self):
        self.api, self.provider, self.errors, self._task = FakeApiServer(), FakeProvider(), [], None
        self.retention, self.manager = timedelta(days=90), None
        register_handlers(kopf.OperatorRegistry(), self.api.cache, lambda: self.manager, pods=True)

    async def start(self, **spec):
        """With one source, whose durations are the defaults unless given."""
        self.began = clock.now()
        self.api.create(manifests.source("s", "Vertex", secretRef=None, **{"details": []} | spec))
        await self.restart()

    async def restart(self):
        await self.stop()
        api = self.api
        self.writer = Writer(
            TypedClient(api), leading=lambda: True, on_write=lambda *_: None, on_drop=lambda: None
        )
        self.manager = Manager(
            cache=api.cache,
            writer=self.writer,
            credentials=partial(
                Credentials,
                local_reader=None,
                secrets=Secrets(api),
                load=lambda _: self.provider,
                allowed=(),
                ambient=[("*", "*")],
            ),
            on_error=self.errors.append,
            incidents=Options(kube=api, namespaces=(), retention=self.retention),
        )
        self._task = asyncio.create_task(self.manager.run())
        await asyncio.sleep(0)
        self.manager.groups.start(EVERYWHERE)
        await asyncio.sleep(5)

    async def stop(self, *, clean=False):
        """As a crash or a lost Lease does, or with `clean` as SIGTERM does."""
        if self._task:
            if clean:
                await self.manager.stop()
            self.manager = None
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    def status(self, name="s-us-central1-llm", kind=CLUSTER):
        """None if there is no such object."""
        return self.api.objects.get(kind.path("default", name), {}).get("status")

    def ready(self):
        check_conditions(status := self.status())
        return next(
            (each["status"], each["reason"]) for each in status["conditions"] if each["type"] == "Ready"
        )


@pytest.fixture
async def controller(monkeypatch, caplog):
    loop, calls = asyncio.get_running_loop(), itertools.count()
    origin = functools.cache(loop.time)  # Taken in the test: only there is the loop's time the fake one.
    # Like a real clock it moves with each look: a wait for less than the loop's resolution would never end.
    monkeypatch.setattr(clock, "monotonic", lambda: -origin() + loop.time() + next(calls) * 1e-8)
    monkeypatch.setattr(clock, "now", lambda: START + timedelta(seconds=clock.monotonic()))
    controller = Controller()
    yield controller
    await controller.stop()
    assert controller.errors == []
    assert not [each for each in caplog.get_records("call") if "report this bug" in each.getMessage()]
