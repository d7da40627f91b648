"""kopf against a server that has only empty lists. tests/e2e/controllers/test_watches.py uses a real one."""

import asyncio
from collections import Counter
from contextlib import suppress

from tests import servers
from trainingclusters.api.kinds import KINDS, SOURCE
from trainingclusters.controllers import watching
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.client import Kube
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.base import API_VERSION, GROUP, VERSION

RESOURCE = {"singularName": "", "namespaced": True, "verbs": ["list", "watch", "patch"]}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/api/v1": {"resources": [RESOURCE | {"name": "namespaces", "kind": "Namespace", "namespaced": False}]},
    "/apis": {
        "groups": [
            {"name": GROUP, "preferredVersion": {"version": VERSION}, "versions": [{"version": VERSION}]}
        ]
    },
    f"/apis/{API_VERSION}": {
        "resources": [RESOURCE | {"name": each.plural, "kind": each.name} for each in KINDS]
    },
}
EMPTY_LIST = {"metadata": {"resourceVersion": "1"}, "items": []}


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.02)


async def test_after_one_watch_fails_each_runs_once_and_our_own_tasks_go_on(monkeypatch, tmp_path, caplog):
    watches, watchers, failing, starts = Counter(), set(), asyncio.Event(), []

    async def count_watches(request, handler):
        if "watch" not in request.url.query:
            return await handler(request)
        plural = request.url.name
        watches[plural] += 1
        watchers.add(asyncio.current_task())
        try:
            if plural == SOURCE.plural and not failing.is_set():
                await failing.wait()
                raise RuntimeError("The watch broke.")
            await asyncio.Future()
        finally:
            watches[plural] -= 1

    (kubeconfig := tmp_path / "kubeconfig").touch()
    with servers.recorder(answer=lambda request: (200, DISCOVERY.get(request.path, EMPTY_LIST))) as server:
        kube = Kube(ConnectionFlags(kubeconfig=str(kubeconfig), server=f"{servers.LOOPBACK}:{server.port}"))
        new_session = kube.new_session
        monkeypatch.setattr(kube, "new_session", lambda *others: new_session(*others, count_watches))
        work = asyncio.create_task(
            watching.watch(kube, Cache(), lambda: None, ["ns"], pods=False, on_start=lambda: starts.append(1))
        )
        try:
            await until(lambda: watches.total() == 3)
            ours = asyncio.create_task(asyncio.Event().wait())
            failing.set()
            await until(lambda: len(starts) == 2 and watches[SOURCE.plural])
            await asyncio.sleep(0.3)
            assert list(watches.values()) == [1, 1, 1]
            assert "A watch failed, and is being started again: RuntimeError" in caplog.text
            assert ours.cancel()  # It was still running.
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work
            # A watcher that was left running would hang the closing of the event loop.
            leaked = [task for task in watchers if task.cancel()]
            await asyncio.gather(*leaked, return_exceptions=True)
        assert not leaked
