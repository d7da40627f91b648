from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import DENIED, START, Rig, failed, node, pool, snapshot
from trainingclusters.model.facts import Detail, Orchestrator, Partition
from trainingclusters.model.faults import Fault, Reason

MIXED = snapshot(
    [
        node(0),
        node(1),
        node(2, health="Unknown"),
        failed(3),
        node(4, pool="cpu"),
        node(5, pool="in", role="Login"),
    ],
    pools=[pool(), pool("cpu", 1, accelerator_count=0), pool("in", 1, role="Login"), pool("burst", 0)],
)
UNKNOWN_MACHINE = snapshot(pools=[pool(accelerator_count=None)])


@pytest.mark.parametrize(
    ("seen", "readiness", "reason"),
    [
        (MIXED, {"minReadyNodes": 4}, "Running"),
        (MIXED, {"minReadyNodes": 5}, "InsufficientCapacity"),
        (MIXED, {"minReadyNodes": "80%"}, "Running"),
        (MIXED, {"minReadyNodes": "81%"}, "InsufficientCapacity"),
        (MIXED, {"minReadyAccelerators": 24}, "Running"),
        (MIXED, {"minReadyAccelerators": 25}, "InsufficientCapacity"),
        (MIXED, {"minReadyAccelerators": 8, "minReadyNodes": 5}, "InsufficientCapacity"),
        (MIXED, {"pool": "gpu", "minReadyNodes": "75%"}, "Running"),
        (MIXED, {"pool": "gpu", "minReadyNodes": 4}, "InsufficientCapacity"),
        (MIXED, {"pool": "gpu", "minReadyNodes": 3, "requireHealthy": True}, "InsufficientCapacity"),
        (MIXED, {"pool": "in"}, "PoolNotFound"),
        (MIXED, {"pool": "burst"}, "Running"),
        (MIXED, {"pool": "burst", "minReadyNodes": "1%"}, "InsufficientCapacity"),
        (MIXED, {"noMaintenanceWithin": "1h"}, "CapacityUnknown"),
        (snapshot(0), {}, "Running"),
        (snapshot(0, pools=[]), {}, "InsufficientCapacity"),
        (snapshot([node(0, role="Login")], desired=1), {}, "InsufficientCapacity"),
        (snapshot([node(0, state="Unknown")]), {}, "InsufficientCapacity"),
        (snapshot(pools=[pool(desired=None)]), {"minReadyNodes": "50%"}, "CapacityUnknown"),
        (snapshot(None, desired=0), {"minReadyAccelerators": 1}, "CapacityUnknown"),
        (UNKNOWN_MACHINE, {}, "Running"),
        (UNKNOWN_MACHINE, {"minReadyAccelerators": 1}, "CapacityUnknown"),
        (UNKNOWN_MACHINE, {"minReadyAccelerators": 1, "minReadyNodes": 9}, "InsufficientCapacity"),
        (snapshot(state="Updating"), {"allowUpdating": True}, "Running"),
        (snapshot(state="Updating"), {"allowUpdating": True, "minReadyNodes": 5}, "Updating"),
        (snapshot(state="Creating"), {"allowUpdating": True}, "Creating"),
    ],
)
def test_the_contract(seen, readiness, reason):
    assert Rig(readiness=readiness).see(seen).says()[1] == reason


@given(desired=st.integers(0, 40), ready=st.integers(0, 40), percent=st.integers(1, 100))
def test_a_share_is_rounded_up_and_is_at_least_one(desired, ready, percent):
    rig = Rig(readiness={"minReadyNodes": f"{percent}%"}).see(snapshot(ready, desired=desired))
    assert rig.status.ready == (ready >= 1 and ready * 100 >= desired * percent)


def test_stable_for_ends_with_a_read_and_not_with_the_clock_alone():
    rig = Rig(readiness={"stableFor": "1m"}).see()
    due = rig.now + timedelta(minutes=1)
    assert rig.result.requeue_at == due
    assert (rig.wait(60).says()[1], rig.result.read_since) == ("Stabilizing", due)
    assert (rig.fail().says()[1], rig.result.read_since) == ("Stabilizing", None)
    assert rig.see().says()[1] == "Running"


@pytest.mark.parametrize(
    ("interruption", "reason"),
    [
        (lambda rig: rig.restart(), "Running"),
        (lambda rig: rig.fail(), "Running"),
        (lambda rig: rig.see(snapshot([failed(0)])), "Stabilizing"),
        (lambda rig: rig.fail().wait(300), "Stabilizing"),
        (lambda rig: rig.edit(stableFor="50s"), "Stabilizing"),
    ],
)
def test_what_starts_stable_for_again(interruption, reason):
    rig = interruption(Rig(readiness={"stableFor": "1m"}).see().see(after=40))
    assert rig.see(after=30).says()[1] == reason


def vms(count=4, **maintenance):
    return {f"n{i}": {"instance_id": f"vm{i}", "maintenance": maintenance.get(f"n{i}")} for i in range(count)}


def all_clear_for(hours):
    return Rig(readiness={"minReadyNodes": 4, "noMaintenanceWithin": f"{hours}h"}, details=["Instances"])


def test_a_maintenance_window_comes_near_by_the_clock():
    opens = START + timedelta(hours=1, seconds=100)
    rig = all_clear_for(1).detail(Detail.INSTANCES, nodes=vms(n0={"window_start": opens})).see()
    assert (rig.says()[1], rig.says("MaintenanceScheduled")) == ("Running", ("True", "Scheduled"))
    assert rig.result.requeue_at == START + timedelta(seconds=100)
    assert rig.wait(99).says()[1] == "InsufficientCapacity"


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (vms(), "Running"),
        (vms(n0={"status": "PENDING"}), "InsufficientCapacity"),
        (vms(n0={"status": "ONGOING", "window_start": START + timedelta(days=9)}), "InsufficientCapacity"),
        (vms(3), "CapacityUnknown"),
        (vms() | {"n0": {"instance_id": "an earlier VM"}}, "CapacityUnknown"),
    ],
)
def test_a_node_is_clear_of_maintenance_only_if_its_vm_was_seen(found, reason):
    assert all_clear_for(1).detail(Detail.INSTANCES, nodes=found).see().says()[1] == reason


def test_the_last_values_of_a_failing_detail_do_not_vouch_for_ever():
    rig = all_clear_for(1).detail(Detail.INSTANCES, nodes=vms()).see().detail(Detail.INSTANCES, DENIED)
    assert rig.see(after=500).says()[1] == "Running"
    assert (rig.see(after=100).says()[1], rig.says("Synced")[0]) == ("CapacityUnknown", "True")


def test_a_detail_that_is_not_read_yet_keeps_ready_but_never_grants_it():
    assert all_clear_for(1).see().says()[1] == "CapacityUnknown"
    rig = all_clear_for(1).detail(Detail.INSTANCES, nodes=vms()).see()
    assert (rig.restart().see().says()[1], rig.writes) == ("Running", 1)


@pytest.mark.parametrize(
    ("source", "fault", "reason"),
    [
        ({}, DENIED, "CapacityUnknown"),
        (
            {"provider": "TIR", "project": None, "locations": ["Delhi"]},
            Fault(Reason.NOT_OFFERED, "m"),
            "Running",
        ),
    ],
)
def test_require_healthy_needs_the_health_detail_where_it_is_asked_for(source, fault, reason):
    location = source.get("locations", ["us-central1"])[0]
    rig = Rig(readiness={"requireHealthy": True}, details=["Health"], location=location, **source)
    rig.detail(Detail.HEALTH, fault)
    assert rig.see().says()[1] == reason


def test_a_node_last_seen_unhealthy_stays_so_until_it_is_replaced():
    def through_vms(instance_id):
        return snapshot([node(0, health="Unknown", instance_id=instance_id)], vms_only=True)

    rig = Rig().see(snapshot([failed(0, instance_id=None)]))
    assert rig.see(through_vms("old")).says()[1] == "InsufficientCapacity"
    assert rig.see(snapshot(None, desired=1)).says()[1] == "CapacityUnknown"
    assert rig.restart().see(through_vms("old")).says()[1] == "InsufficientCapacity"
    assert rig.see(through_vms("new")).says()[1] == "Running"


def test_stored_details_neither_grant_ready_nor_vouch_for_a_new_vm():
    def restarted(state):
        return all_clear_for(1).detail(Detail.INSTANCES, nodes=vms()).see(snapshot(state=state)).restart()

    assert restarted("Updating").see().says()[1] == "CapacityUnknown"
    replaced = snapshot([node(0, instance_id="new"), *map(node, (1, 2, 3))])
    assert restarted("Running").see(replaced).says()[1] == "CapacityUnknown"


def test_a_status_of_unknown_capacity_is_not_rewritten_by_a_restart():
    rig = all_clear_for(1).detail(Detail.INSTANCES, DENIED).see().restart().see()
    assert rig.detail(Detail.INSTANCES, DENIED).see().writes == 1


def test_a_stored_ready_ends_when_maintenance_comes_near():
    opens = START + timedelta(hours=1, seconds=100)
    rig = all_clear_for(1).detail(Detail.INSTANCES, nodes=vms(n0={"window_start": opens})).see()
    assert rig.edit_source(suspend=True).run().result.requeue_at == START + timedelta(seconds=100)
    assert (rig.wait(98).says()[1], rig.wait(1).says()[1]) == ("Running", "CapacityUnknown")


def test_a_dip_that_could_not_be_written_starts_stable_for_again():
    rig = Rig(readiness={"stableFor": "1m"}).see().see(after=60)
    rig.minimums_lapsed = True
    assert (rig.says()[1], rig.see().says()[1]) == ("Running", "Stabilizing")


@pytest.mark.parametrize(
    ("readiness", "reason"),
    [
        ({"partition": "small", "minReadyNodes": "100%"}, "Running"),
        ({"partition": "small", "minReadyNodes": 2}, "InsufficientCapacity"),
        ({"partition": "all", "minReadyNodes": "80%"}, "Running"),
        ({"partition": "all", "minReadyNodes": "81%"}, "InsufficientCapacity"),
        ({"partition": "none"}, "PartitionNotFound"),
    ],
)
def test_a_partition_that_is_made_of_whole_pools(readiness, reason):
    partitions = [Partition(id="small", pools=["cpu"]), Partition(id="all", pools=["cpu", "gpu"])]
    seen = MIXED.replace(orchestrator=Orchestrator(type="Slurm", partitions=partitions))
    assert Rig(readiness=readiness).see(seen).says()[1] == reason
