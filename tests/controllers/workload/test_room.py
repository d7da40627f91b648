"""Groups, fit, claims and order, through the real reconcilers. Each cluster has four nodes of eight."""

from asyncio import sleep

import pytest

from tests.controllers.rig import node, pool, snapshot
from trainingclusters.api.kinds import CLUSTER, POD
from trainingclusters.controllers.workload import claims
from trainingclusters.errors import AdmissionDenied, KubeError
from trainingclusters.model.facts import Remote
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

RELEASED_TO = "trainingclusters.dev/released-to"


def slurm(*free, **fields):
    """The free accelerators of each node show at once, as on Slurm."""
    nodes = [node(n, accelerators={"total": 8, "allocated": 8 - f, "free": f}) for n, f in enumerate(free)]
    return snapshot(nodes, **fields)


def lagging(idle):
    """Only whether a node is busy shows, and nothing says how late."""
    return snapshot(busy={f"n{n}": n >= idle for n in range(4)})


IDLE, FULL = slurm(8, 8, 8, 8), slurm(0, 0, 0, 0)


async def start(scene, a=IDLE, b=FULL, **options):
    scene.remote |= {"a": a, "b": b}
    await scene.start(**options)


async def test_of_five_launchers_one_goes_to_the_fallback_and_four_wait(scene):
    await start(scene, FULL, IDLE)
    for number in range(5):
        await scene.submit("a", "b", name=f"j{number}", accelerators=32, wait=0)
    await sleep(60)
    assert [scene.released(f"j{n}") for n in range(5)] == ["b", None, None, None, None]
    assert (scene.claims("a"), scene.claims("b")) == ([], [32])
    assert scene.messages("Released")[0].endswith(
        "room for 32 accelerators. Passed over a: too few are free."
    )
    assert scene.messages(of="j1")[-1].endswith("a: too few are free; b: too few are free.")
    assert scene.messages(of="j2")[-1].endswith("b: older work of this namespace goes first.")


async def test_the_claim_is_stored_before_the_gate_is_removed(scene):
    async def spy(method, path, **options):
        seen.append((method, scene.claims()))
        return await honest(method, path, **options)

    await start(scene)
    honest, scene.api.request, seen = scene.api.request, spy, []
    assert await scene.submit("a", accelerators=16) == "a"
    assert [claims for method, claims in seen if method == "PATCH"] == [[16]]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("remote", "ends", "minutes"), [(IDLE, False, 15), (IDLE, True, 3), (lagging(4), True, 15)], ids=range(3)
)
async def test_how_long_a_claim_counts(scene, remote, ends, minutes, restart):
    await start(scene, remote)
    assert await scene.submit("a", name="first", accelerators=32) == "a"
    await scene.submit("a", accelerators=8, wait=53)
    if restart:
        await scene.controller.stop()
    if ends:
        scene.delete("first")
    await (scene.controller.restart() if restart else sleep(5))
    await sleep(60 * (minutes - 1) - 10)
    assert scene.released() is None
    await sleep(15)
    assert (scene.released(), scene.claims()) == ("a", [8])


async def test_a_claim_that_has_ended_counts_until_a_read_could_show_its_job(scene):
    await start(scene, staleAfter="3h")
    await scene.submit("a", name="first", accelerators=32)
    await scene.submit("a", accelerators=32)
    scene.remote["a"] = FULL
    await sleep(20 * 60)
    assert (scene.released(), len(scene.provider.listings)) == (None, 3)


@pytest.mark.parametrize("project", ["demo-project", "123456789012"])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_claim_counts_in_another_namespace_and_tells_it_nothing(scene, project, restart):
    await start(scene, slurm(8, 8, 8, 8, remote=Remote(name="a", uid="one")))
    scene.api.create(
        manifests.source("t", "Vertex", namespace="other", secretRef=None, details=[], project=project)
    )
    scene.api.create(manifests.cluster("same", "t", "a", namespace="other"))
    assert await scene.submit("a", name="secret", accelerators=24) == "a"
    if restart:
        await scene.controller.restart()
    assert await scene.submit("same", namespace="other", accelerators=16, wait=10) is None
    assert await scene.submit("a", name="small", accelerators=8) == "a"
    assert scene.messages(of="job") == [
        "Waiting for a Ready cluster with room for 16 accelerators. same: too few are free."
    ]
    assert "claims" not in scene.api.objects[CLUSTER.path("other", "same")]["status"]


async def test_deleting_the_object_frees_nothing(scene):
    await start(scene)
    await scene.submit("a", name="first", accelerators=32)
    gone = scene.api.objects.pop(CLUSTER.path("default", "a"))
    scene.api.cache.clusters.apply({"type": "DELETED", "object": gone})
    scene.api.create(manifests.cluster("a", "s", "a"))
    assert (await scene.submit("a", accelerators=8, wait=10), scene.claims()) == (None, [32])


async def test_a_claim_stays_with_its_remote_cluster_when_the_objects_name_is_given_to_another(scene):
    await start(scene, IDLE, IDLE)
    await scene.submit("a", name="first", accelerators=32)
    gone = scene.api.objects.pop(CLUSTER.path("default", "a"))
    scene.api.cache.clusters.apply({"type": "DELETED", "object": gone})
    scene.api.create(manifests.cluster("a", "s", "b"))
    scene.api.create(manifests.cluster("renamed", "s", "a"))
    assert (await scene.submit("a", name="second", accelerators=8, wait=10), scene.claims()) == ("a", [8])
    assert await scene.submit("renamed", accelerators=8, wait=10) is None
    scene.end("first")
    await sleep(claims.AFTER_PODS.total_seconds() + 10)
    assert scene.released() == "renamed"


@pytest.mark.parametrize("through", ["a", "s-us-central1-a"])
async def test_large_work_is_not_starved_by_small_work(scene, through):
    await start(scene, slurm(8, 8, 0, 0), interval="30s", discovery={})
    await scene.submit("a", name="large", accelerators=24)
    assert await scene.submit(through, name="small", accelerators=8) is None
    assert await scene.submit(through, name="unsized") == through
    scene.remote["a"] = IDLE
    await sleep(31)
    assert (scene.released("large"), scene.released("small")) == ("a", through)


@pytest.mark.parametrize(("preferred", "fallback"), ["ab", "ba"])
@pytest.mark.parametrize(("older", "has_room"), [(2, True), (3, False)])
async def test_older_work_that_goes_at_once_sends_nobody_to_a_fallback_without_need(
    scene, preferred, fallback, older, has_room
):
    await start(scene, IDLE, IDLE)
    # It is seen first, but groups from the same second go by their names.
    await scene.submit(preferred, fallback, name="last", accelerators=16, wait=0)
    for number in range(older):
        await scene.submit(preferred, name=f"j{number}", accelerators=8, wait=0)
    await sleep(2)
    assert scene.released("last") == (preferred if has_room else fallback)


async def test_the_next_group_goes_when_the_oldest_is_deleted(scene):
    await start(scene, slurm(8, 8, 0, 0))
    await scene.submit("a", name="large", accelerators=24)
    await scene.submit("a", accelerators=8)
    scene.delete("large")
    await sleep(2)
    assert scene.released() == "a"


@pytest.mark.parametrize(
    ("clusters", "accelerators", "words"),
    [
        (["a"], 25, "fewer of any one model"),
        (["typo", "a"], 24, "no TrainingCluster typo"),
        (["a"], "lots", "is 'lots', and must be a whole number"),
    ],
)
async def test_work_that_could_never_go_blocks_nobody(scene, clusters, accelerators, words):
    await start(scene, slurm(8, 0, 0, 0, reserved=["n3"]))
    assert await scene.submit(*clusters, name="older", accelerators=accelerators) is None
    assert await scene.submit("a", accelerators=8) == "a"
    assert words in scene.messages(of="older")[-1]


async def test_only_the_nodes_that_readiness_counts_have_room(scene):
    nodes = [
        node(n, pool=name, accelerators={"free": free}) for n, (name, free) in enumerate([("x", 8), ("y", 4)])
    ]
    pools = [pool("x", 1, accelerator_model="H100"), pool("y", 1, accelerator_model="A100")]
    await start(scene, snapshot(nodes, pools=pools), readiness={"pool": "y"})
    assert await scene.submit("a", name="fits", accelerators=4) == "a"
    assert scene.pod("fits")["metadata"]["annotations"]["trainingclusters.dev/accelerator-model"] == "A100"
    assert await scene.submit("a", accelerators=8) is None


async def test_a_cluster_whose_room_cannot_be_seen_is_passed_over(scene):
    await start(scene, snapshot(), IDLE)
    assert await scene.submit("a", "b", accelerators=8) == "b"
    assert "Passed over a: it does not show which accelerators are free" in scene.messages("Released")[0]


async def test_the_throttle_on_idle_counts_delays_no_release(scene):
    await start(scene, lagging(0), interval="30s", detailsInterval="1h")
    await scene.submit("a", accelerators=16, wait=60)
    scene.remote["a"] = lagging(2)
    await sleep(31)
    assert scene.released() == "a"


async def test_room_alone_is_written_no_more_often_than_idle_counts(scene):
    await start(scene, lagging(0), interval="30s", detailsInterval="1h", staleAfter="3h")
    for idle in (1, 4, 2):
        scene.remote["a"] = lagging(idle)
        await sleep(60)
    assert scene.api.writes == []


async def test_groups_that_wait_for_room_are_silent_while_nothing_changes(scene):
    await start(scene, FULL, staleAfter="3h")
    for number in range(100):
        await scene.submit("a", "b", name=f"j{number:03}", accelerators=8, wait=0.01)
    await sleep(10)
    before = len(scene.api.writes), len(scene.api.events), len(scene.provider.listings)
    await sleep(3000)
    assert (len(scene.api.writes), len(scene.api.events), len(scene.provider.listings)) == before
    scene.remote["a"] = IDLE
    await sleep(600)
    assert [n for n in range(100) if scene.released(f"j{n:03}")] == [0, 1, 2, 3]


async def test_past_the_limit_of_claims_work_waits(scene, monkeypatch):
    monkeypatch.setattr(claims, "MAX_CLAIMS", 2)
    await start(scene)
    assert [await scene.submit("a", name=f"j{n}", accelerators=1) for n in range(3)] == ["a", "a", None]
    assert "limit of claims" in scene.messages(of="j2")[0]


@pytest.mark.parametrize("gap", [0, 0.01, 0.03, 0.3])
async def test_a_group_claims_once_in_whatever_order_its_pods_come(scene, gap):
    await start(scene, IDLE, IDLE)
    for number in reversed(range(40)):
        await scene.submit("a", "b", name=f"p{number:02}", owner="train", accelerators=32, wait=gap)
    await sleep(3)
    assert {scene.released(f"p{n:02}") for n in range(40)} == {"a"}
    assert (scene.claims("a"), scene.claims("b"), len(scene.messages("Released", "train"))) == ([32], [], 1)


async def test_a_new_pod_follows_its_group_once_that_cluster_is_ready(scene):
    await start(scene, FULL, IDLE, interval="30s")
    assert await scene.submit("a", "b", name="p0", owner="train", accelerators=32) == "b"
    scene.remote |= {"a": IDLE, "b": snapshot(state="Updating")}
    assert await scene.submit("a", "b", name="p1", owner="train", accelerators=32, wait=3600) is None
    assert (
        scene.messages(of="train") == scene.messages(of="p1") == ["Waiting for a Ready cluster. b: Updating."]
    )
    scene.remote["b"] = FULL
    await sleep(31)
    assert (scene.released("p1"), scene.claims("b")) == ("b", [])


@pytest.mark.parametrize(("phase", "at_once", "later"), [("Succeeded", "a", "a"), ("Failed", None, "b")])
async def test_once_its_pods_have_ended_a_group_claims_anew(scene, phase, at_once, later):
    await start(scene, FULL, IDLE)
    await scene.submit("a", "b", name="p0", owner="train", accelerators=32)
    scene.end("p0", phase)
    scene.remote["a"] = IDLE
    assert await scene.submit("a", "b", name="p1", owner="train", accelerators=32) == at_once
    await sleep(125)
    assert (scene.released("p1"), scene.claims(later)) == (later, [32])


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("patched", [0, 1, 5])
async def test_a_takeover_in_the_middle_of_a_group_neither_splits_it_nor_forgets_its_claim(
    scene, patched, finished
):
    await start(scene, FULL, IDLE)
    for number in range(8):
        if number >= patched:
            scene.api.failing[POD.path("default", f"p{number}")] = KubeError(0, "The leader is about to die.")
        await scene.submit("a", "b", name=f"p{number}", owner="train", accelerators=16, wait=0)
    await sleep(0.9)
    await scene.controller.stop()
    assert (sum(bool(scene.released(f"p{n}")) for n in range(8)), scene.claims("b")) == (patched, [16])
    for number in range(patched if finished else 0):
        scene.end(f"p{number}")
    scene.api.failing.clear()
    scene.remote["a"] = IDLE
    await scene.controller.restart()
    assert {scene.released(f"p{n}") for n in range(8)} == {"b"}
    assert scene.claims("b") == [16] * (2 if patched and finished else 1)


async def test_a_refused_release_gives_its_claim_back(scene):
    await start(scene)
    scene.api.failing[POD.path("default", "refused")] = AdmissionDenied("No")
    await scene.submit("a", name="refused", accelerators=32)
    assert (await scene.submit("a", accelerators=32), scene.claims()) == ("a", [32])


async def test_a_claim_that_cannot_be_stored_releases_nothing(scene):
    async def refusing(method, path, *, body=None, **options):
        if "/a/" in path and body["status"].get("claims"):
            raise AdmissionDenied("No claims here")
        return await honest(method, path, body=body, **options)

    await start(scene, IDLE, IDLE)
    honest, scene.api.request = scene.api.request, refusing
    assert await scene.submit("a", "b", accelerators=8, wait=10) == "b"
    await sleep(20)
    assert scene.controller.status("a")["ready"]
    scene.controller.errors.clear()


@pytest.mark.parametrize(("other", "field"), [({"accelerators": 8}, "accelerators"), ({}, "fallbacks")])
async def test_pods_that_disagree_are_held_until_they_agree(scene, other, field):
    await start(scene)
    await scene.submit("a", "b", name="p0", owner="train", accelerators=16, wait=0)
    await scene.submit("a", *["b"] * bool(other), name="p1", owner="train", **{"accelerators": 16} | other)
    assert (scene.released("p0"), scene.released("p1")) == (None, None)
    assert f"disagree in trainingclusters.dev/{field}" in scene.messages(of="train")[-1]
    scene.delete("p1")
    await sleep(2)
    assert scene.released("p0") == "a"


async def test_a_forged_release_on_a_gated_pod_counts_for_nothing(scene):
    await start(scene, FULL, IDLE)
    forged = {RELEASED_TO: "a", "trainingclusters.dev/endpoint": "https://elsewhere.invalid"}
    await scene.submit("a", "b", name="p0", owner="train", accelerators=32, annotations=forged, wait=0)
    assert (
        await scene.submit("a", "b", name="p1", owner="train", accelerators=32) == scene.released("p0") == "b"
    )
    assert "trainingclusters.dev/endpoint" not in scene.pod("p0")["metadata"]["annotations"]


@pytest.mark.parametrize("finalizer", [False, True])
async def test_a_group_no_longer_blocks_through_a_fallback_that_is_deleted(scene, finalizer):
    await start(scene, slurm(8, 8, 0, 0), discovery={})
    await scene.submit("b", "a", name="large", accelerators=24)
    assert await scene.submit("s-us-central1-a", accelerators=8, wait=10) is None
    scene.delete_cluster("a", finalizer=finalizer)
    await sleep(2)
    assert scene.released() == "s-us-central1-a"


def lose_the_next_reply(scene, then=None):
    """The next patch lands, and neither a reply nor the watch says so. Later ones fail with `then`."""

    async def lossy(method, path, **options):
        if method == "PATCH" and lost and then:
            raise then
        reply = await honest(method, path, **options)
        if method == "PATCH" and not lost:
            lost.append(path)
            raise KubeError(0, "No answer in time")
        return reply

    honest, scene.api.request, lost = scene.api.request, lossy, []


async def test_a_lost_reply_does_not_split_a_group(scene):
    await start(scene, IDLE, IDLE)
    lose_the_next_reply(scene)
    assert await scene.submit("a", "b", name="p1", owner="train", wait=0.3) == "a"
    scene.remote["a"] = snapshot(state="Updating")
    assert await scene.submit("a", "b", name="p0", owner="train", wait=10) is None


async def test_a_refusal_after_a_lost_reply_does_not_give_the_claim_back(scene):
    await start(scene)
    lose_the_next_reply(scene, then=AdmissionDenied("No"))
    assert await scene.submit("a", accelerators=32, wait=10) == "a"
    assert scene.claims() == [32]


@pytest.mark.parametrize(
    "edit",
    [
        {"annotations": {}},
        {"labels": {"trainingclusters.dev/wait-for": "a", "trainingclusters.dev/group": "renamed"}},
        {"ownerReferences": []},
    ],
    ids=["annotations", "group", "orphaned"],
)
async def test_editing_a_released_pod_does_not_end_its_claim(scene, edit):
    await start(scene)
    await scene.submit("a", name="first", owner="train", accelerators=32)
    scene.api.change_pod(POD.path("default", "first"), metadata=edit)
    assert await scene.submit("a", accelerators=8, wait=14 * 60) is None
    await sleep(65)
    assert scene.released() == "a"


@pytest.mark.parametrize("failed", ["p0", "p1"])
async def test_a_replacement_is_bound_whichever_pod_of_a_release_has_failed(scene, failed):
    await start(scene, FULL, IDLE)
    for name in ("p0", "p1"):
        await scene.submit("a", "b", name=name, owner="train", accelerators=8, wait=0)
    await sleep(2)
    for name in ("p0", "p1"):
        scene.end(name, "Failed" if name == failed else "Succeeded")
    scene.remote["a"] = IDLE
    assert await scene.submit("a", "b", name="p2", owner="train", accelerators=8) == "b"


async def test_a_claim_stays_with_its_remote_cluster_when_the_name_is_used_for_another(scene):
    await start(scene, IDLE, IDLE, discovery={})
    await scene.submit("a", name="first", accelerators=32)
    scene.delete_cluster("a")
    scene.api.create(manifests.cluster("a", "s", "b"))
    elsewhere = await scene.submit("a", name="elsewhere", accelerators=8, wait=10)
    assert await scene.submit("s-us-central1-a", accelerators=8, wait=10) is None
    assert (elsewhere, scene.claims()) == ("a", [8])
    scene.end("first")
    await sleep(125)
    assert scene.released() == "s-us-central1-a"


@pytest.mark.parametrize(("interval", "after_20_minutes"), [("30s", []), ("1h", [32])])
async def test_the_status_shows_a_claim_until_a_read_after_its_end(scene, interval, after_20_minutes):
    """`held` and `pick --idle` judge by it, and the stored room must never lack both claim and job."""
    await start(scene, interval=interval, staleAfter="6h")
    await scene.submit("a", accelerators=32, wait=20 * 60)
    assert scene.claims() == after_20_minutes
    scene.controller.manager.clusters.requeue_of_source(("default", "s"))
    await sleep(1)
    assert scene.claims() == after_20_minutes
    await sleep(61 * 60 * len(after_20_minutes))
    assert scene.claims() == []


async def test_a_webhook_that_is_down_keeps_no_room_from_other_work(scene):
    await start(scene)
    down = KubeError(500, 'Internal error occurred: failed calling webhook "sidecars.example.com": EOF')
    scene.api.failing[POD.path("default", "stuck")] = down
    await scene.submit("a", name="stuck", accelerators=32)
    assert (await scene.submit("a", accelerators=32, wait=60), scene.claims()) == ("a", [32])
