import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import DENIED, START, Rig, failed, node, pool, snapshot
from trainingclusters.model.facts import Detail, Remote

EVERY_DETAIL = ["Instances", "Health", "Usage"]


def detailed(rig, count, *, gpu=50):
    window = {"window_start": START + timedelta(days=1), "type": "SCHEDULED"}
    instances = {
        f"n{i}": {
            "internal_ip": f"10.0.{i // 256}.{i % 256}",
            "topology": {"block": f"b{i // 100}", "subblock": f"s{i // 20}"},
            "maintenance": window if i == count - 1 else None,
        }
        for i in range(count)
    }
    usage = {
        f"n{i}": {"usage": {"gpu_percent": gpu + i % 2 * 10, "sample_time": rig.now}} for i in range(count)
    }
    rig.detail(Detail.INSTANCES, nodes=instances).detail(Detail.USAGE, nodes=usage)
    return rig.detail(
        Detail.HEALTH, nodes={"n0": {"suspicion": "predicted"}, "n1": {"suspicion": "predicted"}}
    )


def test_details_are_joined_and_rolled_up():
    status = (
        detailed(Rig(details=EVERY_DETAIL), 4).see(snapshot([node(0), failed(1), node(2), node(3)])).status
    )
    assert [each.health for each in status.nodes_status] == ["Suspect", "Unhealthy", "Healthy", "Healthy"]
    counts = {"total": 4, "ready": 3, "unhealthy": 1, "suspect": 1}
    usage = {"min": {"gpuPercent": 50}, "max": {"gpuPercent": 60}}
    assert status.to_wire()["topology"] == [
        {"block": "b0", "subblock": "s0", "nodeCounts": counts, "maintenanceNodes": 1, "usage": usage}
    ]
    assert status.to_wire()["maintenance"] == [
        {"windowStart": "2026-01-02T00:00:00Z", "type": "SCHEDULED", "nodes": 1, "accelerators": 8}
    ]
    assert (status.usage.gpu_percent, status.usage.cpu_percent, status.usage.pools[0].id) == (55, None, "gpu")
    assert (status.summary.nodes, status.summary.accelerators) == ("3/4", "24/32")


@pytest.mark.parametrize("count", [4, 1200])
def test_details_keep_their_last_values_across_a_restart_and_a_refusal(count):
    rig = detailed(Rig(details=EVERY_DETAIL), count).see(snapshot(count))
    before = rig.status
    assert rig.restart().see(snapshot(count)).writes == 1
    for detail in EVERY_DETAIL:
        rig.detail(detail, DENIED)
    after = rig.see(snapshot(count)).status
    assert [each.detail for each in after.unavailable] == EVERY_DETAIL
    assert (rig.says()[1], rig.says("HealthObserved")[1]) == ("CapacityUnknown", "AcceleratorsUnseen")
    aside = ("unavailable", "conditions", "ready", "minimums_met_since", "last_sync_time", "valid_until")
    assert after.replace(**{name: getattr(before, name) for name in aside}) == before
    assert rig.restart().see(snapshot(count)).writes == 2


def test_a_list_that_was_cut_for_size_is_not_rewritten_by_a_restart():
    seen = snapshot([node(index, detail="x" * 500) for index in range(1200)])
    rig = detailed(Rig(details=EVERY_DETAIL), 1200).see(seen)
    assert len(rig.status.nodes_status) < 1000
    assert detailed(rig.restart().see(seen), 1200).see(seen).writes == 1


def test_topology_counts_stay_exact_while_the_details_are_lost():
    def placed(make, index):
        return make(index, topology={"block": f"b{index // 100}", "subblock": f"s{index // 20}"})

    rig = detailed(Rig(details=EVERY_DETAIL), 1200).see(snapshot([placed(node, i) for i in range(1200)]))
    groups = (
        rig.restart()
        .see(snapshot([placed(failed if i == 999 else node, i) for i in range(1200)]))
        .status.topology
    )
    assert (
        sum(group.node_counts.unhealthy for group in groups)
        == sum(group.maintenance_nodes for group in groups)
        == 1
    )
    assert all(group.usage for group in groups)


def test_a_part_that_is_not_offered_stays_named_across_a_restart():
    part = {"detail": "Workloads/Part", "reason": "NotOffered", "message": "m"}
    rig = Rig(details=["Workloads"]).detail(Detail.WORKLOADS, workloads=[], unavailable=[part]).see()
    assert rig.restart().see().writes == 1


def test_a_detail_that_is_turned_off_is_taken_away():
    rig = detailed(Rig(details=EVERY_DETAIL), 4).see().edit_source(details=[]).see()
    assert (rig.status.usage, rig.status.maintenance, rig.says("MaintenanceScheduled")) == (None, None, None)
    assert rig.status.node_counts.suspect == 0


def test_usage_alone_is_written_once_per_details_interval_and_rides_on_other_writes():
    rig = detailed(Rig(details=EVERY_DETAIL, detailsInterval="1m"), 4).see()
    assert detailed(rig, 4, gpu=70).see(after=30).writes == 1
    assert rig.result.requeue_at == rig.now + timedelta(seconds=30)
    assert rig.wait(30).status.usage.gpu_percent == 75
    assert detailed(rig, 4, gpu=10).see(snapshot(state="Updating")).status.usage.gpu_percent == 15


def test_unknown_is_absent_and_not_zero():
    status = Rig().see(snapshot(None, desired=4)).status.to_wire()
    assert (status["nodeCounts"], status["summary"]["nodes"]) == ({"desired": 4, "max": 4}, "?/4")
    assert (
        not {"acceleratorCounts", "nodesStatus", "nodesOmitted", "maintenance", "workloads"} & status.keys()
    )
    assert Rig().see(snapshot(pools=[pool(accelerator_count=None)])).status.accelerator_counts is None


def test_the_list_keeps_the_most_telling_nodes_and_the_counts_stay_exact():
    telling = [
        node(9001, role="Login"),
        failed(9002),
        node(9003, state="Preparing"),
        node(9004, health="Suspect"),
    ]
    status = Rig().see(snapshot([*map(node, range(1100)), *telling])).status
    assert (len(status.nodes_status), status.nodes_omitted, status.node_counts.total) == (1000, 104, 1103)
    assert {each.name for each in telling} <= {each.name for each in status.nodes_status}


@pytest.mark.parametrize("letter", ["x", "<", "\N{ROCKET}"])
def test_the_object_stays_small_whatever_is_sent(letter):
    def text(index):
        return f"{index:05}{letter * 600}"

    many = range(1100)
    seen = snapshot(
        [failed(i, detail=text(i), pool=text(i), topology={"block": text(i)}) for i in many],
        detail=letter * 10**6,
        remote=Remote(name=text(0), labels={text(i): text(i) for i in many}),
        pools=[pool(text(i), 1, image=text(i)) for i in many],
        storage=[{"kind": "Bucket", "name": text(i)} for i in many],
        orchestrator={"type": "Slurm", "partitions": [{"id": text(i), "pools": [text(i)]} for i in many]},
        events=[
            {"time": START, "action": text(i), "message": text(i), "origin": "Provider"} for i in range(100)
        ],
    )
    rig = Rig().see(seen).see(seen)
    as_stored = json.dumps(rig.status.to_wire(), ensure_ascii=False, separators=(",", ":")).replace(
        "<", "\\u003c"
    )
    assert len(as_stored.encode()) < 690 * 1024
    assert (rig.status.node_counts.unhealthy, rig.status.node_counts.desired, rig.writes) == (1100, 1100, 1)
    assert len(rig.status.nodes_status) + rig.status.nodes_omitted == 1100
    assert "TooLarge" in {each.reason for each in rig.status.unavailable}


NODES = st.lists(
    st.fixed_dictionaries(
        {
            "role": st.sampled_from(["Login", "Compute"]),
            "state": st.sampled_from(["Running", "Preparing", "Unknown"]),
            "health": st.sampled_from(["Healthy", "Unhealthy", "Unknown"]),
            "pool": st.sampled_from(["gpu", "other"]),
            "topology": st.sampled_from([None, {"block": "a"}, {"block": "b", "slice": "x"}]),
        }
    ),
    max_size=12,
).map(lambda drawn: [node(index, **fields) for index, fields in enumerate(drawn)])


@given(nodes=NODES, random=st.randoms())
def test_roll_ups_add_up_and_ignore_order(nodes, random):
    pools = [pool(), pool("other")]
    rig = Rig().see(snapshot(nodes, pools=pools))
    compute = [each for each in nodes if each.role == "Compute"]
    ready = [each for each in compute if each.state == "Running" and each.health != "Unhealthy"]
    assert (rig.status.node_counts.total, rig.status.node_counts.ready) == (len(compute), len(ready))
    assert rig.status.accelerator_counts.ready == 8 * len(ready)
    if rig.status.topology:
        assert sum(group.node_counts.ready for group in rig.status.topology) == len(ready)
    assert rig.see(snapshot(random.sample(nodes, len(nodes)), pools=pools[::-1])).writes == 1
