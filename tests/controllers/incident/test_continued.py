"""An outage goes on through a time in which its source is suspended or gone."""

from asyncio import sleep
from datetime import timedelta

import pytest

from tests.controllers.rig import failed, node, snapshot
from trainingclusters import clock
from trainingclusters.api.kinds import SOURCE
from trainingclusters.model.facts import Remote
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

PATH = SOURCE.path("default", "s")
DRAINED = node(3, health="Unhealthy", drain={"reason": "why", "actor": "ann"})


def show(controller, *others, desired=4, **fields):
    """Three sound nodes, and these."""
    controller.provider.clusters["llm"] = snapshot([*map(node, range(3)), *others], desired=desired, **fields)


def records(controller, *fields):
    specs = (body["spec"] for body in controller.api.incidents.values())
    return [tuple(map(each.get, ("outcome", "continued", *fields))) for each in specs if "nodeName" in each]


def set_suspend(controller, suspend):
    api = controller.api
    old = api.objects[PATH]
    metadata = {"generation": old["metadata"]["generation"] + 1, "resourceVersion": next(api._versions)}
    api.objects[PATH] = old | {
        "metadata": old["metadata"] | metadata,
        "spec": old["spec"] | {"suspend": suspend},
    }
    api.cache.sources.upsert(api.objects[PATH])


async def pause(controller, how):
    if how == "suspend":
        set_suspend(controller, True)
    else:
        controller.api.cache.sources.remove(
            ("default", "s"), controller.api.objects.pop(PATH)["metadata"]["uid"]
        )
    await sleep(2)


async def resume(controller, how):
    if how == "suspend":
        set_suspend(controller, False)
    else:
        controller.api.create(manifests.source("s", "Vertex", secretRef=None, details=[]))
    await sleep(60)


async def lose_a_node(controller, *instead):
    await controller.start()
    show(controller, *instead)
    await sleep(60)


@pytest.fixture(params=["suspend", "delete"])
def how(request):
    return request.param


@pytest.mark.parametrize("restart", [False, True])
async def test_a_missing_node_stays_missing(controller, how, restart):
    await lose_a_node(controller)
    for _ in range(2):
        await pause(controller, how)
        if restart:
            await controller.restart()
        await resume(controller, how)
    show(controller, node(3, instance_id="new"))
    await sleep(60)
    same = ("Missing", "n3", "vm3", 8)
    assert records(controller, "type", "nodeName", "instanceId", "accelerators") == [
        ("Untracked", None, *same),
        ("Untracked", True, *same),
        ("Replaced", True, *same),
    ]


@pytest.mark.parametrize("vm", ["vm3", None])
@pytest.mark.parametrize("state", ["Stopped", "Stopping", "Preparing", "Updating", "Unknown"])
async def test_a_node_that_is_unready_for_any_reason_is_continued(controller, how, state, vm):
    show(controller, node(3, instance_id=vm))
    await lose_a_node(controller, failed(3, instance_id=vm))
    await pause(controller, how)
    show(controller, node(3, state=state, health="Unknown", instance_id=vm))
    await resume(controller, how)
    assert records(controller) == [("Untracked", None), (None, True)]


async def test_a_replacement_that_is_still_being_prepared_is_continued(controller):
    await lose_a_node(controller, failed(3))
    show(controller, node(3, state="Preparing", instance_id="new"))
    await sleep(60)
    await pause(controller, "suspend")
    await resume(controller, "suspend")
    assert records(controller, "instanceId") == [("Untracked", None, "vm3"), (None, True, "vm3")]


async def test_another_vm_that_has_failed_meanwhile_is_another_outage(controller, how):
    await lose_a_node(controller, failed(3))
    await pause(controller, how)
    show(controller, failed(3, instance_id="new"))
    await resume(controller, how)
    assert records(controller) == [("Untracked", None), (None, None)]


async def test_a_cluster_that_was_created_again_continues_nothing(controller, how):
    await lose_a_node(controller)
    await pause(controller, how)
    show(controller, remote=Remote(name="llm", create_time=clock.now() - timedelta(seconds=1)))
    await resume(controller, how)
    assert records(controller) == [("Untracked", None)]


@pytest.mark.parametrize("then", ["poll", "restart", "suspend", "delete", "suspend and restart"])
async def test_an_outage_whose_pool_was_seen_full_is_over(controller, how, then):
    await lose_a_node(controller)
    await pause(controller, how)
    show(controller, desired=3)
    await resume(controller, how)
    way = then.split()[0]
    if way in ("suspend", "delete"):
        await pause(controller, way)
    show(controller)  # The pool is to grow again, and has yet to.
    if "restart" in then:
        await controller.restart()
    await (resume(controller, way) if way in ("suspend", "delete") else sleep(60))
    assert records(controller) == [("Untracked", None)]


async def test_a_continued_drain_keeps_its_cause_and_actor_and_is_no_failure(controller, how):
    await lose_a_node(controller, DRAINED)
    await pause(controller, how)
    await resume(controller, how)
    assert records(controller, "cause", "actor") == [
        ("Untracked", None, "Drained", "ann"),
        (None, True, "Drained", "ann"),
    ]
    assert "recentFailures" not in controller.status()["nodesStatus"][3]
    show(controller, failed(3))
    await sleep(60)
    assert controller.status()["nodesStatus"][3]["recentFailures"] == 1


async def test_a_failure_that_was_drained_meanwhile_stays_a_failure(controller, how):
    await lose_a_node(controller, failed(3))
    await pause(controller, how)
    show(controller, DRAINED)
    await resume(controller, how)
    assert records(controller, "cause") == [("Untracked", None, None), (None, True, None)]
