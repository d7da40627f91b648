"""When replies are slow, incidents, stretches and the report must still agree on when each change came.

A poll begins every 30 s, and a read of `Health` every 300 s. Times are in seconds since the first.
"""

import itertools
import random
from asyncio import sleep
from datetime import timedelta

import pytest

from tests.controllers.availability.test_recording import show, specs
from tests.controllers.incident.replay import CLUSTER
from tests.controllers.rig import START
from trainingclusters import clock
from trainingclusters.api.availability import Counts
from trainingclusters.api.incident import IncidentSpec
from trainingclusters.cli.commands.report.build import build_report
from trainingclusters.cli.loading.records import LoadedIncidents, StoredRecord
from trainingclusters.controllers.availability.meter import Meter
from trainingclusters.model.base import pack
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import ProviderUnavailable

pytestmark = pytest.mark.looptime


def second(time):
    return time and (time - START).total_seconds()


async def at(time):
    await sleep(time - second(clock.now()))


def incidents(controller):
    return [IncidentSpec.model_validate(body["spec"]) for body in controller.api.incidents.values()]


def outages(controller):
    return [(second(each.start_time), second(each.end)) for each in incidents(controller) if each.node_name]


def steps(controller):
    return [second(step.time) for each in specs(controller) for step in each.steps[1:]]


async def account(controller):
    """Stops the controller. Gives the report's lost accelerator-seconds, and its causes."""
    await controller.stop(clean=True)
    records, stored = (
        [StoredRecord("default", str(n), each) for n, each in enumerate(some)]
        for some in (incidents(controller), specs(controller))
    )
    loaded = LoadedIncidents(scope="", records=records, stretches=stored, now=clock.now())
    (row,) = build_report(loaded, since=START, until=loaded.now).clusters
    return row.lost_accelerator_seconds, {each.cause: each.accelerator_seconds for each in row.causes}


def slow_health(controller):
    """Makes `Health` take 20 s. It reports the nodes in the set that is returned as down."""
    down = set()

    async def slowly(*_):
        await sleep(20)
        nodes = {f"n{n}": {"slurm": {"unhealthy": n in down}} for n in range(4)}
        return {"llm": pack(DetailData(nodes=nodes))}

    show(controller, slurm_state_missing="Add Health.")
    controller.provider.detail = slowly
    return down


@pytest.mark.parametrize(("seconds", "times"), [(0, (330, 630)), (20, (320, 620))])
async def test_a_change_is_dated_to_the_reply_that_shows_it(controller, seconds, times):
    controller.provider.slow = {"llm": seconds}
    await controller.start()
    for time, down in ((315, [1]), (615, [])):
        await at(time)
        show(controller, *down)
    await at(700)
    assert outages(controller) == [tuple(steps(controller))] == [times]
    (location,) = controller.manager.incidents.coverage.locations.values()
    (cluster,) = location.clusters.values()
    assert cluster.lost == {"Failure": pytest.approx(8 * 300, abs=1)}, "the metric"
    assert await account(controller) == (8 * 300, {"Failure": 8 * 300})


async def test_a_change_in_health_is_dated_to_its_reply(controller):
    down = slow_health(controller)
    await controller.start(details=["Health"])
    for time in (315, 615):
        await at(time)
        down ^= {0}
    await at(700)
    assert outages(controller) == [tuple(steps(controller))] == [(320, 620)]


async def test_a_stretch_starts_when_the_first_read_of_health_comes_back(controller):
    slow_health(controller).add(0)
    await controller.start(details=["Health"])
    await at(200)
    assert second(specs(controller)[0].start_time) == outages(controller)[0][0] == 20


def test_a_process_that_was_frozen_during_a_read_has_not_observed_that_time():
    stored = {}
    meter = Meter(CLUSTER, "s", lambda each: stored.update({second(each.start_time): each}))
    for ready, began, arrived in ((32, 0, 0), (24, 30, 200)):
        read, reply = (START + timedelta(seconds=each) for each in (began, arrived))
        meter.observe(
            (Counts(state="Running", desired=32, ready=ready),),
            read=read,
            changed_at=reply,
            first_arrived=reply,
            unbroken_since=START,
            interval=timedelta(seconds=30),
        )
    assert {start: second(each.observed_until) for start, each in stored.items()} == {0: 0, 200: 200}


@pytest.mark.parametrize("by_health", [False, True])
async def test_an_outage_that_ended_in_a_gap_does_not_last_into_the_slow_read_after_it(controller, by_health):
    if by_health:
        (down := slow_health(controller)).add(0)
    else:
        show(controller, 0)
        controller.provider.slow = {"llm": 20}
    await controller.start(details=["Health"] if by_health else [])
    await at(115)
    await controller.stop(clean=True)
    if by_health:
        down.clear()
    else:
        show(controller)
    await at(1200)
    await controller.restart()
    await at(1400)
    assert outages(controller) == [(20, 1200)]
    assert await account(controller) == (8 * 70, {"Failure": 8 * 70})


async def test_a_recovery_in_the_last_reply_before_a_gap_explains_the_time_up_to_it(controller):
    controller.provider.slow = {"llm": 20}
    await controller.start()
    for time, down in ((100, [1]), (315, [])):
        await at(time)
        show(controller, *down)
    await at(325)
    controller.provider.error = ProviderUnavailable("down")
    await at(900)
    assert await account(controller) == (8 * 210, {"Failure": 8 * 210})


async def test_a_listing_that_is_slow_to_fail_does_not_part_an_incident_from_its_step(controller):
    async def fail_slowly():
        del controller.provider.list
        await sleep(32)
        raise ProviderUnavailable("down")

    controller.provider.slow = {"llm": 10}
    await controller.start()
    await at(95)
    show(controller, 1)
    await at(290)
    controller.provider.list = fail_slowly
    await at(340)
    show(controller)
    await at(600)
    assert outages(controller) == [tuple(steps(controller))]


@pytest.mark.parametrize("seconds", [0.7, 20, 35, 45])
@pytest.mark.parametrize("seed", range(3))
async def test_however_nodes_flap_incidents_explain_exactly_what_was_lost(controller, seconds, seed):
    """Above 30 s, each poll begins before the last one's reply has arrived."""
    choose, reads, read = random.Random(seed), itertools.count(), controller.provider.read

    async def flapping(cluster_id):
        chance = 0.4 if 5 < next(reads) < 30 else 0
        show(controller, *(n for n in range(2) if choose.random() < chance))
        return await read(cluster_id)

    controller.provider.slow, controller.provider.read = {"llm": seconds}, flapping
    await controller.start()
    await at(1600)
    lost, causes = await account(controller)
    assert causes == {"Failure": lost}
