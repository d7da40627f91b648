from asyncio import sleep
from datetime import datetime, timedelta

import pytest

from tests.controllers.rig import START, failed, node, pool, snapshot
from trainingclusters import clock
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT, SOURCE
from trainingclusters.controllers.incident.decide import history
from trainingclusters.controllers.incident.store import IncidentStore
from trainingclusters.errors import KubeError
from trainingclusters.model.vm_events import Cause, VmEvent
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

MINUTES = 60


def show(controller, *down, **fields):
    nodes = [(failed if n in down else node)(n, topology={"host": f"h{n}"}) for n in range(4)]
    controller.provider.clusters["llm"] = snapshot(nodes, **fields)


def specs(controller):
    return [body["spec"] for body in controller.api.incidents.values()]


def records(controller):
    """The incidents, each with its start and end, in whole polls since the first."""

    def poll(stamp):
        return stamp and round((datetime.fromisoformat(stamp) - controller.began).total_seconds() / 30)

    return [
        (
            each["type"],
            each.get("nodeName"),
            poll(each["startTime"]),
            poll(each.get("endTime")),
            each.get("outcome"),
        )
        for each in specs(controller)
    ]


def incident_writes(controller):
    return [method for method, path in controller.api.writes if "incidents" in path]


def degraded(controller):
    return next(each for each in controller.status("s", SOURCE)["conditions"] if each["type"] == "Degraded")


async def test_one_outage_has_one_record_and_two_writes_through_two_sources_and_a_restart(controller):
    controller.api.create(manifests.source("slow", "Vertex", secretRef=None, details=[], interval="2m"))
    await controller.start()
    show(controller, 1)
    await sleep(10 * MINUTES)
    await controller.restart()
    show(controller)
    await sleep(1 * MINUTES)
    assert records(controller) == [("Failure", "n1", 1, None, None)], "the slow source still has it as down"
    await sleep(30 * MINUTES)
    assert records(controller) == [("Failure", "n1", 1, 24, "Recovered")]
    assert incident_writes(controller) == ["POST", "PATCH"]


async def test_a_node_that_vanishes_while_no_operator_runs_is_missing(controller):
    await controller.start()
    await controller.stop()
    controller.provider.clusters["llm"] = snapshot(3, desired=4)
    await controller.restart()
    assert records(controller) == [("Missing", "n3", 0, None, None)]


async def test_lost_access_closes_nothing_and_is_unobserved_from_the_last_read(controller):
    show(controller, 0)
    await controller.start()
    await sleep(1 * MINUTES)
    controller.provider.error = ProviderUnavailable("down")
    show(controller)
    await sleep(4.5 * MINUTES)
    assert len(records(controller)) == 1
    await sleep(1 * MINUTES)
    assert records(controller) == [("Failure", "n0", 0, None, None), ("Unobserved", None, 2, None, None)]
    assert (specs(controller)[1]["detail"], specs(controller)[1].get("clusterId")) == ("down", None)
    await controller.restart()
    assert [each["state"] for each in specs(controller)] == ["Open", "Open"]
    controller.provider.error = None
    await sleep(10 * MINUTES)
    failure, blind = records(controller)
    assert failure[3:] == blind[3:] == (14, "Recovered")


async def test_a_cluster_without_its_nodes_is_unobserved_by_name(controller):
    await controller.start()
    controller.provider.clusters["llm"] = snapshot(None, desired=4)
    await sleep(10 * MINUTES)
    show(controller)
    await sleep(1 * MINUTES)
    assert records(controller) == [("Unobserved", None, 0, 21, "Recovered")]
    assert specs(controller)[0]["clusterId"] == "llm"


@pytest.mark.parametrize(("minutes", "expected"), [(4, []), (8, [("Unobserved", None, 8, 24, "Recovered")])])
async def test_a_gap_between_stretches_is_an_incident_once_it_lasts_stale_after(
    controller, minutes, expected
):
    await controller.start()
    await sleep(4 * MINUTES)
    await controller.stop(clean=True)
    await sleep(minutes * MINUTES)
    await controller.restart()
    await sleep(10 * MINUTES)
    assert records(controller) == expected


@pytest.mark.parametrize(("minutes", "expected"), [(8, []), (20, [("Unobserved", None, 0, 40, "Recovered")])])
async def test_without_stretches_only_an_expired_status_proves_that_no_operator_ran(
    controller, minutes, expected
):
    controller.api.refusals[AVAILABILITY, "GET"] = KubeError(404, "not found")
    await controller.start()
    await controller.stop()
    await sleep(minutes * MINUTES)
    await controller.restart()
    await sleep(10 * MINUTES)
    assert records(controller) == expected


@pytest.mark.parametrize("recovers", [False, True])
@pytest.mark.parametrize("slow", [{}, {"llm": 3}])
async def test_a_short_gap_is_on_record_if_an_outage_ended_in_it(controller, recovers, slow):
    controller.provider.slow = slow
    show(controller, 0)
    await controller.start()
    await sleep(1 * MINUTES)
    await controller.stop(clean=True)
    show(controller, *([] if recovers else [0]))
    await sleep(3 * MINUTES)
    await controller.restart()
    ended = [("Failure", "n0", 0, 8, "Recovered"), ("Unobserved", None, 2, 8, "Recovered")]
    assert records(controller) == (ended if recovers else [("Failure", "n0", 0, None, None)])


@pytest.mark.parametrize("seconds", [0.1, 2])
async def test_a_clean_stop_stores_every_record_that_is_waiting(controller, seconds):
    controller.provider.clusters["llm"] = snapshot(301)
    await controller.start()
    controller.api.latency = 0.05
    controller.provider.clusters["llm"] = snapshot(1, desired=301)
    await sleep(25 + seconds)
    assert len(records(controller)) < 300
    await controller.stop(clean=True)
    assert [each[0] for each in records(controller)] == ["Missing"] * 300
    (stretch,) = controller.api.stretches.values()
    assert [each["ready"] for each in stretch["spec"]["steps"]] == [2408, 8]


async def test_a_stop_does_not_wait_long_for_an_api_server_that_is_away(controller):
    await controller.start()
    controller.api.refusal, began = KubeError(0, "away"), clock.now()
    await controller.stop(clean=True)
    assert clock.now() - began < timedelta(seconds=4)


async def test_a_refused_create_stops_neither_closing_nor_pruning(controller):
    controller.retention = timedelta(minutes=10)
    show(controller, *range(4))
    await controller.start()
    controller.api.refusals[INCIDENT, "POST"] = KubeError(403, "exceeded quota")
    for down in ([2, 3], [0, 1, 2, 3], [0, 1]):
        show(controller, *down)
        await sleep(30)
    assert [each["state"] for each in specs(controller)] == ["Closed"] * 4
    assert "exceeded quota" in degraded(controller)["message"]
    await sleep(11 * MINUTES)
    assert specs(controller) == []
    controller.api.refusals.clear()
    await sleep(10)
    assert sorted(records(controller)) == [("Failure", "n0", 2, None, None), ("Failure", "n1", 2, None, None)]
    assert degraded(controller)["status"] == "False"


async def test_a_source_that_goes_leaves_it_untracked_and_the_next_continues_it(controller):
    show(controller, 0)
    await controller.start()
    await sleep(2 * MINUTES)
    controller.api.cache.sources.remove(("default", "s"), "1")
    del controller.api.objects[SOURCE.path("default", "s")]
    await sleep(20 * MINUTES)
    assert records(controller) == [("Failure", "n0", 0, 4, "Untracked")]
    controller.api.create(manifests.source("next", "Vertex", secretRef=None, details=[]))
    await sleep(10)
    assert [(each["state"], each.get("continued")) for each in specs(controller)] == [
        ("Closed", None),
        ("Open", True),
    ]
    assert controller.status("next-us-central1-llm")["nodesStatus"][0]["recentFailures"] == 1


async def test_an_untracked_end_is_the_last_read_even_of_an_earlier_leader(controller):
    show(controller, 0)
    await controller.start()
    await sleep(30 * MINUTES)
    controller.provider.error = ProviderUnavailable("down")
    await sleep(1 * MINUTES)
    await controller.restart()
    controller.api.cache.sources.remove(("default", "s"), "1")
    await sleep(5)
    assert records(controller) == [("Failure", "n0", 0, 60, "Untracked")]


async def test_an_outage_that_was_seen_to_be_over_is_not_continued(controller):
    sources = controller.api.cache.sources
    for name, down in (("s", [0]), ("second", []), ("third", [0])):
        show(controller, *down)
        made = controller.api.create(manifests.source(name, "Vertex", secretRef=None, details=[]))
        await (controller.restart() if name == "s" else sleep(5))
        sources.remove(("default", name), made["metadata"]["uid"])
        del controller.api.objects[SOURCE.path("default", name)]
        await sleep(5)
    assert [each.get("continued") for each in specs(controller)] == [None, None]


async def test_recent_failures_count_the_host_survive_a_restart_and_lapse(controller, monkeypatch):
    monkeypatch.setattr(history, "RECENT_WINDOW", timedelta(hours=1))
    await controller.start(nodeObjects=True)
    for down in ([], [2], [], [2], []):
        show(controller, *down)
        await sleep(30)
    assert [each.get("recentFailures") for each in controller.status()["nodesStatus"]] == [
        None,
        None,
        2,
        None,
    ]
    assert controller.ready() == ("True", "Running")
    controller.api.writes.clear()
    await controller.restart()
    assert controller.api.writes == []
    controller.provider.clusters["llm"] = snapshot(
        [node(n, topology={"host": f"h{n + 1}"}) for n in range(4)]
    )
    await sleep(30)
    assert [each.get("recentFailures") for each in controller.status()["nodesStatus"]] == [
        None,
        2,
        None,
        None,
    ]
    await sleep(61 * MINUTES)
    assert "recentFailures" not in str(controller.api.objects)


async def test_a_cause_is_asked_for_only_while_one_is_lacking(controller):
    provider, pools = controller.provider, [pool(zone="us-central1-a")]
    show(controller, pools=pools)
    await controller.start(details=["Instances"])
    await sleep(5 * MINUTES)
    assert provider.asked == 0
    provider.events = [VmEvent(START - timedelta(days=2), Cause.HOST_ERROR, "vm1", "n1", "Long ago")]
    show(controller, 1, pools=pools)
    await sleep(1 * MINUTES)
    assert provider.asked and "cause" not in specs(controller)[0]
    provider.events.append(VmEvent(clock.now(), Cause.PREEMPTED, "vm1", "n1", "Taken back"))
    await sleep(2 * MINUTES)
    (record,), asked = specs(controller), provider.asked
    assert (record["type"], record["cause"], record["detail"]) == ("Preemption", "Preempted", "Taken back")
    await sleep(60 * MINUTES)
    assert provider.asked == asked


async def test_an_outage_while_the_api_server_is_away_keeps_its_times(controller):
    await controller.start()
    controller.api.refusal = KubeError(503, "away")
    for down in ([0], [], [0]):
        show(controller, *down)
        await sleep(30)
    controller.api.refusal = None
    await sleep(15)
    assert records(controller) == [("Failure", "n0", 1, 2, "Recovered"), ("Failure", "n0", 3, None, None)]


async def test_an_open_record_that_is_deleted_or_spoilt_stops_nothing(controller):
    show(controller, 0, 1)
    await controller.start()
    deleted, spoilt = controller.api.incidents
    del controller.api.incidents[deleted]
    body = controller.api.incidents[spoilt]
    body["metadata"] = body["metadata"] | {"resourceVersion": next(controller.api._versions)}
    body["spec"] = body["spec"] | {"startTime": "0001-01-01T00:00:00+23:00"}
    await sleep(1 * MINUTES)
    show(controller)
    await sleep(1 * MINUTES)
    assert controller.api.incidents.pop(spoilt) is body
    assert sorted(each[1:] for each in records(controller)) == [
        ("n0", 0, 3, "Recovered"),
        ("n1", 0, 3, "Recovered"),
    ]


async def test_a_refusal_is_on_the_source_until_it_ends(controller):
    controller.api.refusal = KubeError(404, "not found")
    show(controller, 0)
    await controller.start()
    assert "trainingclusters crds" in degraded(controller)["message"]
    assert controller.ready() == ("True", "Running")
    controller.api.refusal = None
    await sleep(10)
    assert degraded(controller)["status"] == "False"
    assert records(controller) == [("Failure", "n0", 0, None, None)]


async def test_closed_records_expire_and_open_ones_do_not(controller):
    controller.retention = timedelta(minutes=10)
    show(controller, 0, 1)
    await controller.start()
    show(controller, 1)
    await sleep(10 * MINUTES)
    assert len(records(controller)) == 2
    await sleep(2 * MINUTES)
    assert records(controller) == [("Failure", "n1", 0, None, None)]


async def test_past_the_limit_the_shortest_go(controller, monkeypatch):
    monkeypatch.setattr(IncidentStore, "max_closed", 2)
    await controller.start()
    for down in ([0, 1], [0, 1], [0], [2], [], []):
        show(controller, *down)
        await sleep(30)
    assert [each[1] for each in records(controller)] == ["n0", "n1"]


async def test_a_retention_of_zero_writes_and_deletes_nothing(controller):
    show(controller, 0)
    await controller.start()
    controller.retention = timedelta()
    await controller.restart()
    show(controller, 1)
    await sleep(10 * MINUTES)
    assert incident_writes(controller) == ["POST"]
