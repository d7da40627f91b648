import asyncio
from asyncio import sleep
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.controllers.rig import failed, node, snapshot
from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE
from trainingclusters.api.names import REFRESH_ANNOTATION
from trainingclusters.controllers.cluster import reconciler
from trainingclusters.kube.summary import summarize
from trainingclusters.model.base import pack
from trainingclusters.model.observation import DetailData
from trainingclusters.polling import manager
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

MINUTES, READY = 60, ("True", "Running")


async def test_a_change_shows_within_one_interval(controller):
    await controller.start(nodeObjects=True, discovery={"template": {"readiness": {"minReadyNodes": 4}}})
    assert controller.ready() == READY
    assert controller.status("s", SOURCE)["clusterCounts"] == {"total": 1, "ready": 1}
    controller.provider.clusters["llm"] = snapshot([failed(0), node(1), node(2), node(3)])
    await sleep(30)
    assert controller.ready() == ("False", "InsufficientCapacity")
    assert controller.status("s-us-central1-n0", NODE)["health"] == "Unhealthy"
    assert controller.status("s", SOURCE)["clusterCounts"] == {"total": 1, "ready": 0}
    assert controller.api.events == ["Discovered", "NodeUnhealthy", "ReadyChanged"]


async def test_an_unchanged_hour_writes_only_heartbeats_and_a_restart_nothing(controller):
    await controller.start(nodeObjects=True)
    writes = controller.api.writes
    writes.clear()
    await controller.restart()
    assert writes == []
    await sleep(60 * MINUTES)
    paths = CLUSTER.path("default", "s-us-central1-llm"), SOURCE.path("default", "s")
    assert set(writes) == {("PUT", f"{path}/status") for path in paths}
    assert 2 * 12 <= len(writes) <= 2 * 16
    assert controller.api.events == ["Discovered"]


async def test_an_outage_ends_ready_after_stale_after_backs_off_and_deletes_nothing(controller):
    await controller.start(nodeObjects=True)
    before, provider = set(controller.api.objects), controller.provider
    provider.error, provider.clusters = ProviderUnavailable("down"), {}
    await sleep(5 * MINUTES)
    assert controller.ready() == READY
    await sleep(30)
    assert controller.ready() == ("Unknown", "ProviderUnavailable")
    await sleep(60 * MINUTES)
    assert set(controller.api.objects) == before
    assert all(240 <= later - earlier <= 300 for earlier, later in pairwise(provider.listings[-8:]))
    provider.error, provider.clusters = None, {"llm": snapshot()}
    await sleep(5 * MINUTES)
    assert controller.ready() == READY


async def test_a_cluster_that_has_gone_is_pruned_after_its_nodes_and_not_before_prune_after(controller):
    await controller.start(nodeObjects=True)
    controller.provider.clusters.clear()
    await sleep(10 * MINUTES)
    assert controller.ready() == ("False", "NotFound")
    await sleep(1 * MINUTES)
    deleted = [path.split("/")[-2] for method, path in controller.api.writes if method == "DELETE"]
    assert deleted == [NODE.plural] * 4 + [CLUSTER.plural]


async def test_one_failed_poll_starts_the_wait_for_pruning_again(controller):
    await controller.start()
    controller.provider.clusters.clear()
    await sleep(9 * MINUTES)
    controller.provider.error = ProviderUnavailable("down")
    await sleep(30)
    controller.provider.error = None
    await sleep(10 * MINUTES)
    assert controller.ready() == ("False", "NotFound")
    await sleep(2 * MINUTES)
    assert controller.status() is None


async def test_a_cluster_that_only_the_listing_lacks_is_never_pruned(controller):
    await controller.start()
    controller.provider.unlisted.add("llm")
    await sleep(30 * MINUTES)
    assert controller.ready() == READY


async def test_stable_for_starts_again_after_a_restart_that_interrupts_it(controller):
    await controller.start(discovery={"template": {"readiness": {"stableFor": "10m"}}})
    await sleep(5 * MINUTES)
    await controller.restart()
    await sleep(9.5 * MINUTES)
    assert controller.ready() == ("False", "Stabilizing")
    await sleep(35)
    assert controller.ready() == READY
    await controller.restart()
    await sleep(5)
    assert controller.ready() == READY


async def test_stable_for_starts_again_after_an_error_and_after_time_without_an_operator(controller):
    await controller.start(discovery={"template": {"readiness": {"stableFor": "9m"}}})
    controller.provider.clusters["llm"] = snapshot(state="Error")
    await sleep(8 * MINUTES)
    controller.provider.clusters["llm"] = snapshot()
    await sleep(2 * MINUTES)
    assert controller.ready() == ("False", "Stabilizing")
    await controller.stop()
    await sleep(9 * MINUTES)
    await controller.restart()
    await sleep(8.5 * MINUTES)
    assert controller.ready() == ("False", "Stabilizing")
    await sleep(1 * MINUTES)
    assert controller.ready() == READY


async def test_heartbeats_compute_nothing_and_keep_the_cache_as_it_is_stored(controller, monkeypatch):
    await controller.start()
    await sleep(5 * MINUTES)
    monkeypatch.setattr(reconciler, "decide_cluster", None)
    await sleep(60 * MINUTES)
    stored = CLUSTER.status.model_validate(controller.status())
    assert clock.now() - stored.last_sync_time < timedelta(minutes=6)
    assert stored.valid_until - clock.now() > timedelta(minutes=5)
    (record,) = controller.api.cache.clusters.records.values()
    assert (record.status, record.summary) == (pack(stored), summarize(stored))
    await controller.stop()  # After the test the loop's clock jumps to the real one, and the status lapses.


async def test_a_heartbeat_renews_neither_someones_edit_nor_a_read_that_hangs(controller):
    await controller.start(discovery={"template": {"readiness": {"minReadyNodes": 5}}})
    await sleep(10 * MINUTES)
    api, path = controller.api, CLUSTER.path("default", "s-us-central1-llm")
    metadata = api.objects[path]["metadata"] | {"resourceVersion": next(api._versions)}
    api.objects[path] |= {"metadata": metadata, "status": controller.status() | {"ready": True}}
    api.cache.clusters.upsert(api.objects[path])
    await sleep(1)
    assert controller.status()["ready"] is False

    await sleep(10 * MINUTES)
    controller.provider.list = asyncio.Future
    await sleep(10 * MINUTES)
    assert controller.ready() == ("Unknown", "ProviderUnavailable")


async def test_a_secret_is_read_once_for_all_the_locations_of_a_source(controller):
    path = "/api/v1/namespaces/default/secrets/s"
    controller.api.objects[path], controller.provider.clusters = {"data": {}}, {}
    controller.api.create(manifests.source("s", "Vertex", details=[], locations=regions(64)))
    await controller.restart()
    assert (len(controller.provider.listings), controller.api.reads) == (64, [path])
    await sleep(5 * MINUTES)
    assert (len(controller.provider.listings), len(controller.api.reads)) == (11 * 64, 11)


async def test_a_source_past_the_limit_of_locations_is_refused_until_there_is_room(controller, monkeypatch):
    monkeypatch.setattr(manager, "MAX_LOCATIONS", 3)
    await controller.start(locations=regions(2))
    api = controller.api
    api.create(manifests.source("late", "Vertex", secretRef=None, details=[], locations=regions(2)))
    api.create(manifests.cluster("declared", "late", "llm", location="us-central1"))
    await sleep(1)
    for status in (controller.status("late", SOURCE), controller.status("declared")):
        ready = status["conditions"][0]
        assert (ready["status"], ready["reason"]) == ("Unknown", "LimitExceeded")
        assert "more than 10,000 locations" in ready["message"]
    assert controller.ready() == READY
    api.cache.sources.remove(("default", "s"), "1")
    await sleep(5)
    assert controller.status("declared")["ready"]


async def test_the_nodes_of_a_source_past_the_limit_are_unseen_and_kept(controller, monkeypatch):
    await controller.start(nodeObjects=True)
    monkeypatch.setattr(manager, "MAX_LOCATIONS", 0)
    await controller.restart()
    await sleep(30 * MINUTES)
    status = controller.status("s-us-central1-n0", NODE)
    assert (status["health"], status["detail"]) == ("Unknown", "The node cannot be seen.")


async def test_a_small_cluster_s_nodes_do_not_wait_for_a_large_one_s(controller):
    controller.provider.clusters = {
        "large": snapshot([node(index) for index in range(200)]),
        "small": snapshot([node(1000)]),
    }
    request = controller.api.request

    async def slowly(*args, **more):
        await sleep(0.2)
        return await request(*args, **more)

    controller.api.request = slowly
    await controller.start(nodeObjects=True)
    assert controller.status("s-us-central1-n1000", NODE)
    assert not controller.status("s-us-central1-n199", NODE)


def regions(count):
    return [f"us-central{number + 1}" for number in range(count)]


@pytest.mark.parametrize("by_someone_else", [False, True])
async def test_a_watch_event_that_overtakes_a_writes_reply_counts_only_if_it_is_not_of_that_write(
    controller, monkeypatch, by_someone_else
):
    await controller.start()
    api, changes = controller.api, []
    store = api.cache.clusters
    (record,) = store.records.values()
    await controller.stop()
    store.on_change = lambda each: changes.append(each.meta.requested_at)

    async def overtake(path, written):
        store.upsert(written)
        if by_someone_else:
            version = str(int(written["metadata"]["resourceVersion"]) + 1)
            edit = {"resourceVersion": version, "annotations": {REFRESH_ANNOTATION: "now"}}
            store.upsert(written | {"metadata": written["metadata"] | edit})

    monkeypatch.setattr(api, "echo", overtake)
    assert await controller.writer.put_status(store, record, record.meta, record.status.unpack())
    assert changes == ["now"] * by_someone_else
    assert int(record.meta.resource_version) == by_someone_else + int(
        api.objects[CLUSTER.path(*record.key)]["metadata"]["resourceVersion"]
    )


async def test_a_gap_in_the_reads_restarts_stable_for_though_the_status_was_settled(controller):
    async def slow():
        controller.provider.list = quick
        await sleep(7 * MINUTES)
        return await quick()

    await controller.start(discovery={"template": {"readiness": {"stableFor": "2m"}}})
    await sleep(20 * MINUTES)
    assert controller.ready() == ("True", "Running")
    quick, controller.provider.list = controller.provider.list, slow
    await sleep(8 * MINUTES)
    assert controller.ready() == ("False", "Stabilizing")


async def test_ready_returns_when_a_read_of_health_that_hung_brings_nothing_new(controller):
    nodes, honest = {f"n{n}": {"slurm": {}} for n in range(4)}, controller.provider.detail

    async def hanging(*asked):
        controller.provider.detail = honest
        await sleep(500)
        return await honest(*asked)

    controller.provider.details = lambda _, clusters: dict.fromkeys(clusters, pack(DetailData(nodes=nodes)))
    await controller.start(details=["Health"], detailsInterval="1m")
    assert controller.ready() == ("True", "Running")
    controller.provider.detail = hanging
    await sleep(520)
    assert controller.ready() == ("Unknown", "CapacityUnknown")
    await sleep(60)
    assert controller.ready() == ("True", "Running")
