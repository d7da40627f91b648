"""Slurm through the Health detail, accelerator models, idle and missing nodes, and the clock."""

from datetime import timedelta

import pytest

from tests.controllers.rig import DENIED, Rig, failed, node, pool, snapshot
from trainingclusters.controllers.common.freshness import set_back
from trainingclusters.model.facts import Detail, NodeCounts
from trainingclusters.providers import slurm_states


def vertex(nodes=2, **fields):
    return snapshot(nodes, slurm_state_missing="Add Health.", **fields)


def series(*states):
    return {
        f"n{i}": {"instance_id": f"vm{i}", "slurm": slurm_states.parse(each)} for i, each in enumerate(states)
    }


def watched(*states, **readiness):
    rig = Rig(readiness={"minReadyNodes": "100%"} | readiness, details=["Health"])
    return rig.detail(Detail.HEALTH, nodes=series(*states))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda rig: rig.detail(Detail.HEALTH, DENIED), "InsufficientCapacity"),
        (lambda rig: rig.restart(), "InsufficientCapacity"),
        (lambda rig: rig.restart().detail(Detail.HEALTH, DENIED), "InsufficientCapacity"),
        (lambda rig: rig.restart().detail(Detail.HEALTH, nodes=series("idle", "")), "InsufficientCapacity"),
        (lambda rig: rig.detail(Detail.HEALTH, nodes=series("idle", "mixed")), "Running"),
        (lambda rig: rig.edit_source(details=[]), "Running"),
    ],
)
def test_what_clears_a_drain(step, reason):
    rig = watched("idle", "drained").see(vertex())
    assert [each.unready_signals for each in rig.status.nodes_status] == [None, ("Health",)]
    assert step(rig).see(vertex()).says()[1] == reason


def test_a_new_vm_is_cleared_and_counts_once_health_has_its_slurm_state():
    replaced = vertex([node(0), node(1, instance_id="new")])
    rig = watched("idle", "drained").see(vertex()).see(replaced)
    assert (rig.status.node_counts.ready, rig.says()[1]) == (2, "CapacityUnknown")
    found = series("idle", "idle")
    found["n1"]["instance_id"] = "new"
    assert rig.detail(Detail.HEALTH, nodes=found).see(replaced).status.ready


@pytest.mark.parametrize("state", ["drained", "idle~", "drained~", "maint", "novel"])
def test_a_restart_rewrites_nothing(state):
    rig = watched("idle", state, minReadyNodes=1).see(vertex())
    assert (rig.restart().see(vertex()).says()[1], rig.writes) == ("Running", 1)


@pytest.mark.parametrize("cluster", [vertex(), vertex(0)], ids=["static", "dynamic"])
def test_ready_rests_on_health_where_that_is_the_only_sight_of_slurm(cluster):
    rig = Rig(details=["Health"])
    assert rig.see(cluster).says() == ("Unknown", "CapacityUnknown")
    assert rig.detail(Detail.HEALTH, DENIED).see(cluster).says()[1] == "CapacityUnknown"
    assert "Health" in rig.message
    assert rig.detail(Detail.HEALTH, nodes=series("idle", "idle")).see(cluster).status.ready
    assert rig.detail(Detail.HEALTH, DENIED).see(cluster, after=590).status.ready
    assert rig.see(cluster, after=10).says()[1] == "CapacityUnknown"


def test_ready_rests_on_health_beside_a_nodes_list_too_as_only_that_shows_a_failed_accelerator():
    rig = Rig(details=["Health"]).detail(Detail.HEALTH, DENIED).see()
    assert rig.says() == ("Unknown", "CapacityUnknown")
    assert rig.says("HealthObserved") == ("False", "AcceleratorsUnseen")
    assert DENIED.message in rig.message


def test_health_observed_says_whether_drains_are_seen():
    rig = Rig().see(vertex())
    assert (rig.status.ready, rig.says("HealthObserved")) == (True, ("False", "DrainsUnseen"))
    assert rig.message.endswith("Drained nodes are not seen. Add Health.")
    assert rig.edit_source(details=["Health"]).see(vertex()).says()[1] == "CapacityUnknown"
    for states in (("", ""), ("idle", "")):
        rig.detail(Detail.HEALTH, nodes=series(*states)).see(vertex())
        assert (rig.says()[1], rig.says("HealthObserved")[1]) == ("CapacityUnknown", "DrainsUnseen")
        assert "has no Slurm state for n" in rig.message
    rig.detail(Detail.HEALTH, nodes=series("idle", "idle")).see(vertex())
    assert (rig.status.ready, rig.says("HealthObserved")) == (True, ("True", "Observed"))
    assert rig.fail().fail(after=301).says("HealthObserved") == ("Unknown", "NotObserved")


@pytest.mark.parametrize(
    ("found", "ready"),
    [
        ([], True),
        ([node(0, state="Preparing")], True),
        ([failed(0)], False),
        ([node(0, state="Stopped")], False),
        ([failed(0), node(1)], True),
        ([failed(0, role="Login"), node(1, role="Login")], True),
    ],
)
def test_a_cluster_that_desires_no_node_needs_one_once_one_is_broken(found, ready):
    dynamic = pool().replace(node_counts=NodeCounts(desired=0, max=4))
    assert Rig().see(snapshot(found, pools=[dynamic])).status.ready == ready


MIXED = snapshot(
    [*map(node, range(2)), *(node(index, pool="small") for index in range(2, 62))],
    pools=[
        pool(desired=2, accelerator_model="H100"),
        pool("small", 60, accelerator_model="L4", accelerator_count=1),
        pool("cpu", 0, accelerator_count=0),
    ],
)


@pytest.mark.parametrize(
    ("contract", "reason", "said"),
    [
        ({"minReadyAccelerators": 64}, "Running", "76 accelerators"),
        ({"minReadyAccelerators": 64, "acceleratorModels": ["H100"]}, "InsufficientCapacity", "16 of the 64"),
        (
            {"minReadyAccelerators": 16, "acceleratorModels": ["h100 ", "B200"]},
            "Running",
            "with h100 or B200",
        ),
        ({"minReadyNodes": "100%", "acceleratorModels": ["l4"]}, "Running", "The minimum is 60."),
        ({"minReadyNodes": 0, "acceleratorModels": ["B200"]}, "InsufficientCapacity", "are: H100, L4."),
        ({"pool": "small", "acceleratorModels": ["H100"]}, "InsufficientCapacity", "pool small are: L4."),
    ],
)
def test_accelerator_models(contract, reason, said):
    rig = Rig(readiness=contract).see(MIXED)
    assert rig.says()[1] == reason
    assert said in rig.message


def test_a_pool_of_an_unknown_model_might_be_the_one_asked_for():
    rig = Rig(readiness={"acceleratorModels": ["H100"]}).see(snapshot(pools=[pool(accelerator_count=None)]))
    assert rig.says()[1] == "CapacityUnknown"


def test_missing_nodes_show_once_and_not_during_an_update():
    rig = (
        Rig(readiness={"minReadyNodes": 1})
        .see(snapshot(8))
        .see(snapshot(1, desired=8))
        .see(snapshot(1, desired=8))
    )
    assert (rig.status.summary.accelerators, rig.status.accelerator_counts.desired) == ("8/64", 64)
    assert [(each.reason, each.warning) for each in rig.events] == [("NodesMissing", True)]
    assert rig.events[0].message == "Pool gpu is missing 7 of its 8 desired nodes."
    assert rig.see(snapshot(1, desired=9, state="Updating")).reasons.count("NodesMissing") == 1
    assert rig.see(snapshot(1, desired=9)).reasons.count("NodesMissing") == 2


def test_a_node_that_turns_suspect_gives_one_event():
    rig = Rig(details=["Health"]).detail(Detail.HEALTH).see()
    rig.detail(Detail.HEALTH, nodes={"n1": {"suspicion": "It may degrade"}}).see().see()
    assert [(each.reason, each.node, each.warning) for each in rig.events] == [("NodeSuspect", "n1", True)]


def test_idle_nodes_are_written_as_usage_is():
    def with_jobs(*busy, **fields):
        return snapshot(busy={f"n{index}": index in busy for index in range(4)}, **fields)

    rig = Rig(detailsInterval="1m").see(with_jobs(0))
    assert (rig.status.node_counts.idle, rig.status.pools[0].node_counts.idle) == (3, 3)
    assert (rig.see(with_jobs(0, 1, 2, 3)).writes, rig.result.requeue_at) == (
        1,
        rig.written + timedelta(minutes=1),
    )
    assert rig.wait(59).status.node_counts.idle == 0
    assert rig.see(with_jobs(nodes=[failed(0), node(1)])).status.node_counts.idle == 1


def test_idle_nodes_are_counted_only_where_every_ready_node_tells():
    assert watched("idle", "allocated").see(vertex()).status.node_counts.idle == 1
    assert watched("idle", "").see(vertex()).status.node_counts.idle is None
    assert Rig().see().status.node_counts == NodeCounts(
        desired=4, max=4, total=4, ready=4, unhealthy=0, suspect=0
    )
    claimed = [node(index, accelerators={"allocated": index}) for index in range(3)]
    assert Rig().see(snapshot(claimed)).status.node_counts.idle == 1


HOUR = timedelta(hours=1)


def test_times_from_a_clock_that_was_ahead_keep_nothing_fresh():
    rig = Rig().see().fail()
    rig.now -= HOUR
    assert rig.restart().fail().says() == ("Unknown", "ProviderUnavailable")
    assert rig.status.valid_until == rig.now + timedelta(minutes=10)
    assert rig.see().status.ready


@pytest.mark.parametrize("step", [timedelta(seconds=10), HOUR])
def test_a_status_that_is_set_back_with_the_clock_turns_stale_on_time(step):
    rig = Rig().see().fail().fail(after=100)
    rig.now, rig.status = rig.now - step, set_back(rig.status, step)
    assert rig.restart().fail(after=199).status.ready
    assert rig.wait(1).says() == ("Unknown", "ProviderUnavailable")
