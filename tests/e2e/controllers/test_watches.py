import asyncio
from collections import Counter

from tests.e2e.site import eventually
from tests.proxy import Proxy
from trainingclusters.api.kinds import SOURCE
from trainingclusters.controllers import watching
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.client import Kube
from trainingclusters.kube.flags import ConnectionFlags


def test_a_silent_watch_is_noticed(own_site):
    site = own_site
    site.sim.add_cluster("Vertex", "llm")
    site.source(discovery={"enabled": False})
    site.source("doomed", project="other")
    with Proxy(site.plane) as proxy:
        site.start(kubeconfig=proxy.kubeconfig)
        site.reason("doomed", "Succeeded", SOURCE)
        assert site.samples("source_ready", source="doomed")
        proxy.silence()
        site.declare("mine", "llm")
        site.delete(SOURCE, "doomed")
        site.reason("mine", "Running", timeout=90)
        eventually(lambda: not site.samples("source_ready", source="doomed"))


async def test_a_watch_that_fails_leaves_no_other_running_twice(own_site, monkeypatch, caplog):
    watches, failing = Counter(), asyncio.Event()

    async def watch_until_cancelled(request, handler):
        if "watch" not in request.url.query:
            return await handler(request)
        plural = request.url.name
        watches[plural] += 1
        try:
            if plural == SOURCE.plural and not failing.is_set():
                await failing.wait()
                raise RuntimeError("The watch broke.")
            await asyncio.Future()
        finally:
            watches[plural] -= 1

    async with Kube(ConnectionFlags(kubeconfig=str(own_site.plane.kubeconfig))) as kube:
        new_session, starts = kube.new_session, []
        monkeypatch.setattr(kube, "new_session", lambda *others: new_session(*others, watch_until_cancelled))
        work = asyncio.create_task(
            watching.watch(kube, Cache(), [own_site.namespace], jobs=False, on_start=lambda: starts.append(1))
        )
        await asyncio.to_thread(eventually, lambda: watches.total() == 3)
        bystander = asyncio.create_task(asyncio.Event().wait())
        failing.set()
        await asyncio.to_thread(eventually, lambda: len(starts) == 2 and watches[SOURCE.plural])
        await asyncio.sleep(0.5)
        assert list(watches.values()) == [1, 1, 1]
        assert "A watch failed, and is being started again: RuntimeError" in caplog.text
        assert not bystander.done()
        for task in (work, bystander):
            task.cancel()
        await asyncio.wait([work, bystander])
        assert watches.total() == 0
