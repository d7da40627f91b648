import pytest
from hypothesis import given

from tests.providers.google.parse.samples import DIRECTOR, damaged, node
from trainingclusters.api.base import pack
from trainingclusters.providers.google.parse import director, nodes
from trainingclusters.providers.google.parse.fields import Malformed

OUTLINE = director.outline(DIRECTOR)


def cluster(*items):
    return nodes.with_nodes("llm", OUTLINE, nodes.rows({"nodes": list(items)}))


def compute_nodes(*items):
    return [each for each in cluster(*items).nodes if each.computes]


@pytest.mark.parametrize(
    ("word", "flags", "state", "health"),
    [
        ("ACTIVE", ["ALLOCATED", "CLOUD"], "Running", "Healthy"),
        ("ACTIVE", ["idle", "drain"], "Running", "Unhealthy"),
        ("ACTIVE", ["MIXED+DRAIN"], "Running", "Unhealthy"),
        ("ACTIVE", ["down*"], "Running", "Unhealthy"),
        ("ACTIVE", ["IDLE", "NOT_RESPONDING"], "Unknown", "Unknown"),
        ("ACTIVE", ["idle*"], "Unknown", "Unknown"),
        ("ACTIVE", ["idle~"], "Stopped", "Unknown"),
        ("ACTIVE", ["IDLE", "MAINTENANCE"], "Updating", "Unknown"),
        ("ACTIVE", ["NOT_RESPONDING", "POWERING_UP"], "Preparing", "Unknown"),
        ("ACTIVE", ["IDLE", "POWERING_UP"], "Preparing", "Unknown"),
        ("ACTIVE", ["IDLE", "POWERED_DOWN"], "Stopped", "Unknown"),
        ("CREATING", [], "Preparing", "Unknown"),
        ("REPAIRING", [], "Updating", "Unhealthy"),
        ("FAILED", [], "Error", "Unhealthy"),
        ("SUSPENDED", [], "Stopped", "Unknown"),
        ("DELETING", [], "Stopping", "Unknown"),
        (None, ["IDLE"], "Unknown", "Unknown"),
    ],
)
def test_states(word, flags, state, health):
    (found,) = compute_nodes(node(state=word, flags=flags))
    assert (found.state, found.health, found.provider_state) == (state, health, word)


@pytest.mark.parametrize(
    ("vm_state", "state", "detail"),
    [
        ("TERMINATED", "Stopped", "Its VM is TERMINATED"),
        ("repairing", "Updating", "Its VM is REPAIRING"),
        ("RUNNING", "Running", None),
        ("NEW_WORD", "Running", None),
    ],
)
def test_an_active_node_is_not_ready_while_its_vm_is_not_running(vm_state, state, detail):
    (found,) = compute_nodes(node(computeEngineDetails={"state": vm_state}))
    assert (found.state, found.detail, found.health == "Healthy") == (state, detail, state == "Running")


def test_a_login_node_is_no_compute_node_whatever_its_node_set():
    assert compute_nodes(node("llm-login-002", slurmDetails={"nodeset": "head"})) == []


@pytest.mark.parametrize("states", [("ACTIVE", "FAILED"), ("FAILED", "ACTIVE")])
def test_of_two_accounts_of_a_node_the_worse_counts(states):
    (found,) = compute_nodes(*(node(state=state) for state in states))
    assert found.health == "Unhealthy"


def test_a_job_changes_nothing():
    busy = node(
        flags=["ALLOCATED"], runningJobs=True, stateMessage="Running a job", updateTime="2026-03-01T12:00:00Z"
    )
    assert pack(cluster(busy)) == pack(cluster(node(acceptingJobs=True)))


@pytest.mark.parametrize(
    ("name", "state", "kept"),
    [
        ("llm-gpu-1", "SUSPENDED", True),
        ("llm-gpu-2", "SUSPENDED", False),
        ("llm-gpu-2", "FAILED", True),
        ("llm-gpu-x", "SUSPENDED", True),
        ("llm-burst-0", "UNPROVISIONED", False),
        ("llm-burst-x", "UNPROVISIONED", False),
    ],
)
def test_only_powered_down_dynamic_nodes_are_left_out(name, state, kept):
    assert bool(compute_nodes(node(name, state))) == kept


def test_a_repeated_node_counts_once():
    assert len(compute_nodes(node(), node())) == 1


def test_a_machine_in_no_node_set_is_not_ready():
    (found,) = compute_nodes({"name": "llm-controller", "state": "ACTIVE"})
    assert not found.ready


@pytest.mark.parametrize(("second", "count"), [("a4-highgpu-8g", 8), ("a4x-highgpu-4g", None)])
def test_a_reserved_pool_takes_the_machine_type_that_its_nodes_agree_on(second, count):
    pools = {pool.id: pool for pool in cluster(node(), node("llm-gpu-1", machine=second)).pools}
    assert (pools["gpu"].zone, pools["gpu"].accelerator_count) == ("us-central1-a", count)


@given(damaged(node(flags=["DRAIN"], stateMessage="why")))
def test_damage_is_malformed_or_gives_a_snapshot_that_opens(item):
    try:
        found = cluster(item)
    except Malformed:
        return
    assert b"MARKER" not in pack(found).open().to_json()
