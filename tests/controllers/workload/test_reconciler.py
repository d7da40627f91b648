from asyncio import sleep
from datetime import timedelta

import pytest

from tests.controllers.rig import snapshot
from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER, POD
from trainingclusters.errors import AdmissionDenied, KubeError
from trainingclusters.model.base import pack, stamp
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

UP, CREATING = snapshot(), snapshot(state="Creating")
STATUS = CLUSTER.path("default", "a") + "/status"


async def test_a_pod_is_released_after_a_read_and_a_status_of_its_own(scene):
    await scene.start()
    seen = stamp(clock.now())
    assert await scene.submit("a", "b") == "a"
    writes = [each for each in scene.api.writes if "/b/" not in each[1]]
    assert writes == [("PUT", STATUS), ("PATCH", POD.path("default", "job"))]
    assert scene.controller.status("a")["lastSyncTime"] >= seen
    assert (scene.messages(), scene.messages("Released")) == (
        [],
        ["Released to TrainingCluster a, which is Ready."],
    )


@pytest.mark.parametrize("reason", ["Creating", "ProviderUnavailable"])
async def test_a_stored_ready_is_not_enough(scene, reason):
    await scene.start()
    if reason == "Creating":
        scene.remote["a"] = CREATING
    else:
        scene.provider.error = ProviderUnavailable("It is down.")
    assert await scene.submit("a", wait=600) is None
    assert scene.controller.status("a")["ready"] == (reason != "Creating")
    assert scene.messages() == [f"Waiting for a Ready cluster. a: {reason}."]
    assert len(scene.provider.listings) == 1
    scene.remote["a"], scene.provider.error = UP, None
    await sleep(3600)
    assert scene.released() == "a"


@pytest.mark.parametrize("news", ["drain", "refusal", None])
async def test_health_is_read_again_where_ready_rests_on_it(scene, news):
    def details(slurm):
        nodes = {f"n{n}": {"slurm": slurm} for n in range(4)}
        return lambda _, clusters: dict.fromkeys(clusters, pack(DetailData(nodes=nodes)))

    def refuse(*_):
        raise ProviderUnavailable("It is down.")

    scene.remote["a"], scene.provider.details = snapshot(slurm_state_missing="Add Health."), details({})
    await scene.start(details=["Health"], detailsInterval="1h")
    assert scene.controller.status("a")["ready"]
    scene.provider.details = {"drain": details({"unhealthy": True}), "refusal": refuse, None: details({})}[
        news
    ]
    assert await scene.submit("a") == (None if news else "a")
    assert len(scene.messages()) == bool(news)


async def test_a_waiting_pod_follows_the_status_that_turns_ready(scene):
    scene.remote["a"] = CREATING
    await scene.start(readiness={"stableFor": "5m"}, interval="30s")
    await scene.submit("a")
    scene.remote["a"] = UP
    while not scene.controller.status("a")["ready"]:
        assert scene.released() is None
        await sleep(0.1)
    await sleep(0.1)
    assert scene.released() == "a"
    assert [each.split()[-1] for each in scene.messages()] == ["Creating.", "Stabilizing."]


@pytest.mark.parametrize(("seconds", "chosen", "within"), [(1, "a", 2), (4, "a", 5), (50, "b", 6)])
async def test_a_slow_preferred_cluster_is_awaited_briefly(scene, seconds, chosen, within):
    await scene.start()
    scene.provider.slow["a"] = seconds
    assert await scene.submit("a", "b", wait=within) == chosen


async def test_of_two_that_turn_ready_together_the_preferred_one_wins(scene):
    scene.remote |= {"a": CREATING, "b": CREATING}
    scene.provider.slow["a"] = 1
    await scene.start(interval="30s")
    await scene.submit("a", "b")
    scene.remote |= {"a": UP, "b": UP}
    await sleep(35)
    assert scene.released() == "a"


async def test_a_preferred_cluster_of_another_source_is_read_before_a_fallback_is_taken(scene):
    scene.remote |= {"a": CREATING, "b": CREATING}
    await scene.start()
    scene.api.create(manifests.source("quick", "Vertex", secretRef=None, details=[], interval="10s"))
    await scene.submit("a", "quick-us-central1-b", wait=20)
    scene.remote |= {"a": UP, "b": UP}
    await sleep(12)
    assert scene.released() == "a"


async def test_a_typing_error_in_the_label_starts_nothing_on_a_fallback(scene):
    await scene.start()
    assert await scene.submit("typo", "b", wait=60) is None
    (event,) = [each for each in scene.api.posted.values() if each["reason"] == "Held"]
    assert (event["type"], scene.provider.listings) == ("Warning", [])
    assert "there is no TrainingCluster typo in this namespace" in event["message"]


async def test_a_fallback_that_matches_nothing_is_passed_over_and_a_name_may_come_later(scene):
    scene.remote["a"] = CREATING
    await scene.start()
    assert await scene.submit("A", "other/a", "B") == "b"
    assert "a: Creating; other/a: no such TrainingCluster" in scene.messages("Released")[0]
    assert await scene.submit("later", name="early") is None
    scene.api.create(manifests.cluster("later", "s", "b"))
    await sleep(3)
    assert scene.released("early") == "later"


@pytest.mark.parametrize("error", [AdmissionDenied("Frozen"), KubeError(500, "A webhook is down")])
async def test_a_check_that_cannot_be_stored_releases_nothing(scene, error):
    await scene.start()
    scene.api.failing[STATUS] = error
    assert await scene.submit("a", wait=120) is None
    assert len(scene.messages()) == 1
    assert await scene.submit("a", "b", name="second", wait=6) == "b"
    scene.api.failing.clear()
    await sleep(12)
    assert scene.released() == "a"
    scene.controller.errors.clear()


@pytest.mark.parametrize("seconds", [0, 6])
@pytest.mark.parametrize("error", [AdmissionDenied("Not today"), KubeError(500, "Not today")])
async def test_a_failed_release_is_told_once_and_tried_again_on_a_new_read(scene, error, seconds):
    await scene.start()
    scene.provider.slow["a"], scene.api.failing[POD.path("default", "job")] = seconds, error
    await scene.submit("a", wait=300)
    (messages,) = scene.messages()[bool(seconds) :]
    assert messages.endswith("does not take the release: Not today")
    assert 8 <= len(scene.provider.listings) <= 15
    scene.api.failing.clear()
    scene.remote["a"] = CREATING
    await sleep(60)
    assert scene.released() is None


async def test_held_pods_share_their_reads_and_are_silent_while_nothing_changes(scene):
    scene.remote["a"] = CREATING
    await scene.start(interval="30s")
    for number in range(200):
        await scene.submit("a", name=f"j{number:03}", wait=0.01)
    await sleep(5)
    assert len(scene.provider.listings) <= 4
    await scene.controller.restart()
    await sleep(1800)
    assert len(scene.messages()) == scene.api.events.count("Held") == 200
    assert len(scene.api.writes) <= 3 * 8, "only the heartbeats of a, b and their source"
    scene.api.writes.clear()
    scene.remote["a"] = UP
    await sleep(31)
    assert scene.api.writes.count(("PUT", STATUS)) == 1
    assert [path for method, path in scene.api.writes if method == "PATCH"] == [
        POD.path("default", f"j{number:03}") for number in range(200)
    ]


async def test_a_stream_of_pods_starves_none(scene):
    scene.provider.slow["a"] = 0.7
    await scene.start()
    for number in range(100):
        await scene.submit("a", name=f"j{number}", wait=0.1)
        assert number < 30 or scene.released(f"j{number - 30}")


async def test_a_pod_that_is_not_held_gets_one_warning_whatever_the_restarts(scene):
    await scene.start()
    pod = manifests.pod("job", "a")
    del pod["spec"]["schedulingGates"]
    scene.api.create(pod)
    await sleep(5)
    await scene.controller.restart()
    assert (scene.api.events, scene.api.writes) == (["NotHeld"], [])


async def test_a_clock_that_is_set_back_holds_no_pod_up(scene, monkeypatch):
    scene.remote["a"] = CREATING
    await scene.start(interval="30s")
    await scene.submit("a")
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() - timedelta(hours=2))
    scene.remote["a"] = UP
    await sleep(10)
    assert scene.released() == "a"


@pytest.mark.parametrize("gap", [0.005, 0.015, 0.03])
async def test_a_pod_that_comes_while_a_status_is_being_written_gets_its_own_read(scene, gap):
    await scene.start()
    await scene.submit("a", name="first", wait=gap)
    assert await scene.submit("a", wait=3) == "a"


async def test_a_cluster_that_goes_during_its_write_and_comes_back(scene):
    async def written_and_deleted(path, written):
        scene.api.echo = honest
        del scene.api.objects[path]
        for event in ("MODIFIED", "DELETED"):
            scene.api.cache.clusters.apply({"type": event, "object": written})

    await scene.start()
    honest, scene.api.echo = scene.api.echo, written_and_deleted
    await scene.submit("a", wait=0.01)
    await sleep(10)
    assert scene.released() is None
    scene.api.create(manifests.cluster("a", "s", "a"))
    await sleep(3)
    assert scene.released() == "a"


async def test_health_is_not_paid_for_while_the_state_alone_holds_a_job(scene):
    asked = []
    scene.remote["a"] = snapshot(state="Creating", slurm_state_missing="Add Health.")
    await scene.start(details=["Health"], detailsInterval="1h")
    scene.provider.details = lambda *_: asked.append(1) or {}
    await scene.submit("a", wait=10)
    assert (asked, scene.messages()) == ([], ["Waiting for a Ready cluster. a: Creating."])


async def test_a_release_whose_reply_is_lost_is_told_all_the_same(scene):
    async def lossy(method, path, **options):
        reply = await honest(method, path, **options)
        if method != "PATCH":
            return reply
        scene.api.cache.pods.upsert(reply)
        raise KubeError(0, "No answer in time")

    await scene.start()
    honest, scene.api.request = scene.api.request, lossy
    await scene.submit("a", wait=5)
    assert scene.api.events.count("Released") == 1


@pytest.mark.parametrize("error", [AdmissionDenied("Frozen"), KubeError(0, "No answer in time")])
@pytest.mark.parametrize("fails", [True, False])
async def test_a_read_from_before_statuses_were_refused_releases_nothing(scene, error, fails):
    await scene.start()
    scene.api.failing[STATUS] = error
    await scene.submit("a", wait=40)
    scene.remote["a"] = snapshot(state="Error") if fails else UP
    scene.api.failing.clear()
    await sleep(15)
    assert (scene.released(), len(scene.provider.listings)) == (None if fails else "a", 2)
    scene.controller.errors.clear()


async def test_the_reason_at_the_end_of_a_long_refusal_is_shown(scene):
    await scene.start()
    refusal = f'admission webhook "guard" denied the request: {"spec " * 190}: pods may not change'
    scene.api.failing[POD.path("default", "job")] = AdmissionDenied(refusal)
    await scene.submit("a")
    (message,) = scene.messages()
    assert '"guard"' in message and message.endswith("pods may not change")
