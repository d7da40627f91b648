"""The stretches that a running controller stores, on a fake clock with a poll every 30 s."""

from asyncio import sleep
from datetime import datetime, timedelta

import pytest

from tests.controllers.rig import START, failed, node, snapshot
from trainingclusters import clock
from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.kinds import AVAILABILITY, SOURCE
from trainingclusters.api.names import availability_name
from trainingclusters.api.source import SourceStatus
from trainingclusters.controllers.telemetry import incidents
from trainingclusters.errors import KubeError
from trainingclusters.model.base import pack
from trainingclusters.model.identity import Aliases
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

MINUTES = 60


def show(controller, *down, **fields):
    controller.provider.clusters["llm"] = snapshot(
        [(failed if n in down else node)(n) for n in range(4)], **fields
    )


def specs(controller):
    return [AvailabilitySpec.model_validate(body["spec"]) for body in controller.api.stretches.values()]


def poll(time):
    return round((time - START).total_seconds() / 30)


def stretches(controller):
    """For each, its first and last poll, or None while it is open; and the ready count from each step on."""
    return [
        (
            poll(each.start_time),
            None if each.open else poll(each.observed_until),
            {poll(step.time): step.ready for step in each.steps},
        )
        for each in specs(controller)
    ]


def source_status(controller):
    return SourceStatus.model_validate(controller.status("s", SOURCE))


async def test_it_is_written_on_a_change_once_an_hour_and_at_a_clean_stop(controller):
    await controller.start()
    for down in ([], [1], [1], []):
        show(controller, *down)
        await sleep(30)
    assert stretches(controller) == [(0, None, {0: 32, 2: 24, 4: 32})]
    assert len(controller.api.stretch_writes) == 3
    await sleep(150 * MINUTES)
    assert len(controller.api.stretch_writes) == 5
    await controller.stop(clean=True)
    assert stretches(controller) == [(0, 304, {0: 32, 2: 24, 4: 32})]


@pytest.mark.parametrize(
    ("missed", "expected"), [(1, [(0, None)]), (2, [(0, None)]), (3, [(0, 2), (6, None)])]
)
async def test_three_missed_polls_end_it_at_the_last_good_read(controller, missed, expected):
    await controller.start()
    await sleep(1 * MINUTES)
    controller.provider.clusters["llm"] = snapshot(None, desired=4)
    await sleep(30 * missed)
    show(controller)
    await sleep(5 * MINUTES)
    assert [each[:2] for each in stretches(controller)] == expected


async def test_it_ends_while_the_provider_is_still_down(controller):
    await controller.start()
    await sleep(1 * MINUTES)
    controller.provider.error = ProviderUnavailable("down")
    await sleep(3 * MINUTES)
    assert stretches(controller) == [(0, 2, {0: 32})]


async def test_it_starts_when_a_slow_first_read_comes_back(controller):
    controller.provider.slow = {"llm": 60}
    await controller.start()
    await sleep(10 * MINUTES)
    assert poll(specs(controller)[0].start_time) == 2


async def test_reads_that_are_slow_but_steady_make_one_stretch(controller):
    controller.provider.slow = {"llm": 150}
    await controller.start()
    await sleep(60 * MINUTES)
    *earlier, last = specs(controller)
    assert last.open and poll(last.start_time) <= 20 and len(earlier) <= 2


@pytest.mark.parametrize("blind", [snapshot(None, desired=4), snapshot(4, state="Unknown")])
async def test_one_good_read_between_two_blind_times_makes_neither_observed(controller, blind):
    await controller.start()
    await sleep(1 * MINUTES)
    for minutes in (10, 30):
        controller.provider.clusters["llm"] = blind
        await sleep(minutes * MINUTES)
        show(controller)
        await sleep(30)
    assert [each[:2] for each in stretches(controller)] == [(0, 2), (23, 23), (84, None)]


async def test_failed_polls_end_it_as_soon_after_a_slow_read_as_after_a_quick_one(controller):
    controller.provider.slow = {"llm": 150}
    await controller.start()
    await sleep(30 * MINUTES)
    controller.provider.slow, controller.provider.error = {}, ProviderUnavailable("down")
    await sleep(4 * MINUTES)
    assert not any(each.open for each in specs(controller))


async def test_a_record_that_was_edited_to_end_in_the_future_hides_no_gap(controller):
    await controller.start()
    await sleep(10 * MINUTES)
    await controller.stop(clean=True)
    (body,) = controller.api.stretches.values()
    controller.api.stretches["edited"] = {
        "metadata": body["metadata"] | {"name": "edited"},
        "spec": body["spec"] | {"observedUntil": "2999-01-01T00:00:00Z"},
    }
    await sleep(60 * MINUTES)
    await controller.restart()
    (gap,) = (each["spec"] for each in controller.api.incidents.values())
    times = [poll(datetime.fromisoformat(gap[each])) for each in ("startTime", "endTime")]
    assert (gap["type"], times) == ("Unobserved", [20, 140])


async def test_a_gap_that_was_edited_to_end_in_the_future_hides_no_later_one(controller):
    await controller.start()
    for _ in range(2):
        await sleep(10 * MINUTES)
        await controller.stop(clean=True)
        for body in controller.api.incidents.values():
            body["spec"]["endTime"] = "2999-01-01T00:00:00Z"
        await sleep(60 * MINUTES)
        await controller.restart()
    assert [each["spec"]["type"] for each in controller.api.incidents.values()] == ["Unobserved"] * 2


async def test_after_a_crash_it_reaches_to_the_last_stored_read_and_no_further(controller):
    await controller.start()
    await sleep(20 * MINUTES)
    await controller.stop()
    (left,), stored = specs(controller), source_status(controller)
    assert left.observed_until == START and 30 <= poll(stored.last_sync_time) <= 40
    await sleep(30 * MINUTES)
    assert left.reach(stored, now=clock.now()) == stored.last_sync_time
    await controller.restart()
    assert [each[:2] for each in stretches(controller)] == [(0, poll(stored.last_sync_time)), (100, None)]


@pytest.mark.parametrize("blind", [snapshot(None, desired=4), snapshot(4, state="Unknown"), "hanging"])
async def test_after_a_crash_it_reaches_no_further_than_the_first_poll_that_only_listed_its_cluster(
    controller, blind
):
    await controller.start()
    await sleep(10 * MINUTES)
    if blind == "hanging":
        controller.provider.slow = {"llm": 60 * MINUTES}
    else:
        controller.provider.clusters["llm"] = blind
    await sleep(60)
    before = source_status(controller)
    controller.api.create(manifests.cluster("absent", "s", "absent"))  # The source's status has to change.
    await sleep(30)
    await controller.stop()
    assert source_status(controller).valid_until > before.valid_until
    await controller.restart()
    assert stretches(controller)[0][:2] in [(0, 20), (0, 21)]


async def test_the_last_sync_time_goes_on_once_a_cluster_that_cannot_be_read_has_no_open_stretch(controller):
    await controller.start()
    controller.provider.clusters["llm"] = snapshot(None, desired=4)
    await sleep(20 * MINUTES)
    assert poll(source_status(controller).last_sync_time) >= 30


@pytest.mark.parametrize("fingerprint", [None, "of another cluster"])
async def test_after_a_crash_it_is_not_extended_if_a_later_one_has_begun(controller, fingerprint):
    await controller.start()
    await sleep(20 * MINUTES)
    await controller.stop()
    (body,), (left,), stored = controller.api.stretches.values(), specs(controller), source_status(controller)
    replaced = START + timedelta(minutes=5)
    steps = tuple(each.replace(time=replaced) for each in left.steps)
    new = left.replace(fingerprint=fingerprint, start_time=replaced, observed_until=replaced, steps=steps)
    name = availability_name(new.identity, new.source, replaced)
    controller.api.stretches[name] = {"metadata": body["metadata"] | {"name": name}, "spec": new.to_wire()}
    await controller.restart()
    assert [each[:2] for each in stretches(controller)][:2] == [(0, 0), (10, poll(stored.last_sync_time))]


async def test_a_leader_that_could_not_close_it_does_not_extend_it_for_the_next(controller):
    await controller.start()
    await sleep(20 * MINUTES)
    await controller.stop()
    stored = source_status(controller)
    await sleep(30 * MINUTES)
    controller.api.refusals[AVAILABILITY, "PATCH"] = KubeError(0, "no answer")
    await controller.restart()
    await controller.stop()
    assert source_status(controller).last_sync_time == stored.last_sync_time


async def test_it_ends_as_soon_as_its_cluster_has_gone(controller):
    await controller.start()
    await sleep(1 * MINUTES)
    del controller.provider.clusters["llm"]
    await sleep(1 * MINUTES)
    assert stretches(controller) == [(0, 2, {0: 32})]


async def test_an_open_record_from_a_backup_is_not_extended(controller):
    await controller.start()
    await sleep(20 * MINUTES)
    (body,) = controller.api.stretches.values()
    controller.api.stretches["old"] = body | {"metadata": body["metadata"] | {"name": "old"}}
    await sleep(1 * MINUTES)
    assert [each[:2] for each in stretches(controller)] == [(0, None), (0, 0)]


@pytest.mark.parametrize("status", [0, 403, 500])
async def test_while_a_change_cannot_be_stored_the_record_claims_no_later_time(controller, status):
    await controller.start()
    controller.api.refusals[AVAILABILITY, "PATCH"] = KubeError(status, "no")
    show(controller, 0)
    await sleep(10 * MINUTES)
    (stretch,) = specs(controller)
    assert stretch.reach(source_status(controller), now=clock.now()) == START
    controller.api.refusals.clear()
    await sleep(20)
    assert stretches(controller) == [(0, None, {0: 32, 1: 24})]
    assert poll(specs(controller)[0].reach(source_status(controller), now=clock.now())) == 21


async def test_without_its_crd_incidents_go_on_and_nothing_is_lost_once_it_is_there(controller):
    controller.api.refusals[AVAILABILITY, "GET"] = KubeError(404, "not found")
    await controller.start()
    show(controller, 0)
    await sleep(1 * MINUTES)
    (entry,) = source_status(controller).unavailable
    assert entry.detail == "Availability" and "trainingclusters crds" in entry.message
    assert (controller.ready(), len(controller.api.incidents)) == (("True", "Running"), 1)
    controller.api.refusals.clear()
    await sleep(10)
    assert (stretches(controller), source_status(controller).unavailable) == ([(0, None, {0: 32, 1: 24})], ())


@pytest.mark.parametrize("spoil", [dict.clear, lambda spec: spec.update(steps=[])])
async def test_the_open_record_is_written_again_after_an_edit_or_a_deletion(controller, spoil):
    await controller.start()
    (body,) = controller.api.stretches.values()
    body["metadata"] = body["metadata"] | {"resourceVersion": next(controller.api._versions)}
    spoil(controller.api.stretches if spoil is dict.clear else body["spec"])
    show(controller, 0)
    await sleep(1 * MINUTES)
    assert stretches(controller) == [(0, None, {0: 32, 1: 24})]


async def test_each_source_has_its_own_and_it_ends_with_the_source(controller):
    controller.api.create(manifests.source("second", "Vertex", secretRef=None, details=[]))
    await controller.start()
    await sleep(1 * MINUTES)
    controller.api.cache.sources.remove(("default", "second"), "1")
    del controller.api.objects[SOURCE.path("default", "second")]
    await sleep(5)
    assert {each.source: (each.open, poll(each.observed_until)) for each in specs(controller)} == {
        "s": (True, 0),
        "second": (None, 2),
    }


async def test_a_drain_counts_from_its_read_and_stale_health_is_not_observed(controller):
    def health(*drained):
        nodes = {f"n{n}": {"slurm": {"unhealthy": n in drained}} for n in range(4)}
        return lambda *_: {"llm": pack(DetailData(nodes=nodes))}

    def denied(*_):
        raise ProviderUnavailable("down")

    show(controller, slurm_state_missing="Add Health.")
    controller.provider.details = health()
    await controller.start(details=["Health"])
    controller.provider.details = health(0)
    await sleep(6 * MINUTES)
    controller.provider.details = denied
    await sleep(30 * MINUTES)
    assert stretches(controller) == [(0, 30, {0: 32, 10: 24})]
    (incident,) = controller.api.incidents.values()
    assert datetime.fromisoformat(incident["spec"]["startTime"]) == specs(controller)[0].steps[1].time


@pytest.mark.parametrize(("failed_nodes", "last_poll"), [([0, 1, 2], 20), ([0, 1, 2, 3], None)])
async def test_with_stale_health_nothing_ready_is_observed_only_if_no_recovery_could_hide(
    controller, failed_nodes, last_poll
):
    def denied(*_):
        raise ProviderUnavailable("down")

    nodes = {f"n{n}": {"slurm": {"unhealthy": True}} for n in range(4)}
    show(controller, *failed_nodes, slurm_state_missing="Add Health.")
    controller.provider.details = lambda *_: {"llm": pack(DetailData(nodes=nodes))}
    await controller.start(details=["Health"])
    controller.provider.details = denied
    await sleep(30 * MINUTES)
    assert stretches(controller) == [(0, last_poll, {0: 0})]


async def test_closed_stretches_are_deleted_after_the_retention(controller):
    controller.retention = timedelta(minutes=10)
    await controller.start()
    await controller.restart()
    await sleep(9 * MINUTES)
    assert len(stretches(controller)) == 2
    await sleep(2 * MINUTES)
    assert [each.open for each in specs(controller)] == [True]


async def test_the_counters_grow_over_observed_time_alone(controller):
    await controller.start()
    for down in ([], [0], [0], []):
        show(controller, *down)
        await sleep(30)
    controller.provider.error = ProviderUnavailable("down")
    await sleep(10 * MINUTES)
    controller.provider.error = None
    controller.manager.pollers.of_source(("default", "s"))["us-central1"].request(clock.now())
    await sleep(5)
    lines = b"".join(incidents.exposition(controller.manager.incidents, Aliases())).decode().splitlines()
    values = {line.partition("{")[0]: float(line.split()[-1]) for line in lines if 'source="s"' in line}
    assert values == {
        "trainingclusters_desired_accelerator_seconds_total": 32 * 120,
        "trainingclusters_ready_accelerator_seconds_total": 32 * 120 - 8 * 60,
    }
