import pytest
from hypothesis import given

from tests.providers.google.parse.samples import DIRECTOR, damaged, node
from tests.slurm import MEASURED
from trainingclusters.model.base import pack
from trainingclusters.providers.google.parse import director, nodes
from trainingclusters.providers.google.parse.fields import Malformed

OUTLINE = director.base_snapshot(DIRECTOR)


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


def test_a_job_changes_nothing_but_who_is_busy():
    busy = node(
        flags=["ALLOCATED"], runningJobs=True, stateMessage="Running a job", updateTime="2026-03-01T12:00:00Z"
    )
    idle = cluster(node(acceptingJobs=True))
    assert (idle.busy, cluster(busy)) == ({"llm-gpu-0": False}, idle.replace(busy={"llm-gpu-0": True}))


ASLEEP = ["IDLE", "CLOUD", "POWERED_DOWN"]


@pytest.mark.parametrize(
    ("name", "state", "flags", "kept"),
    [
        ("llm-gpu-1", "UNPROVISIONED", ASLEEP, True),
        ("llm-gpu-2", "UNPROVISIONED", ASLEEP, False),
        ("llm-gpu-x", "UNPROVISIONED", ASLEEP, True),
        ("llm-burst-x", "UNPROVISIONED", ASLEEP, False),
        ("llm-burst-0", "UNPROVISIONED", [], False),
        ("llm-burst-0", "ACTIVE", ASLEEP, False),
        ("llm-burst-0", "SUSPENDED", ASLEEP, True),
        ("llm-burst-0", "FAILED", ASLEEP, True),
        ("llm-burst-0", "UNPROVISIONED", ["DOWN", "CLOUD", "POWERED_DOWN"], True),
        ("llm-burst-0", "UNPROVISIONED", [*ASLEEP, "DRAIN"], True),
        ("llm-burst-0", "UNPROVISIONED", [*ASLEEP, "NEW_WORD"], True),
        ("llm-burst-0", "UNPROVISIONED", ["IDLE", "POWERING_UP"], True),
    ],
)
def test_only_idle_powered_down_dynamic_nodes_are_left_out(name, state, flags, kept):
    assert bool(compute_nodes(node(name, state, flags))) == kept


@pytest.mark.parametrize("accepting", [True, False])
@pytest.mark.parametrize("row", MEASURED, ids=lambda row: row.listed)
def test_accepting_jobs_never_overrides_a_word_that_we_know(row, accepting):
    (found,) = compute_nodes(node(flags=row.flags, acceptingJobs=accepting))
    assert found.ready == row.ready


@pytest.mark.parametrize(("accepting", "state"), [(True, "Running"), (False, "Unknown")])
def test_a_word_that_we_do_not_know_is_shown_and_costs_no_other_node(accepting, state):
    odd, plain = compute_nodes(
        node(flags=["IDLE", "QUARANTINED"], acceptingJobs=accepting), node("llm-gpu-1")
    )
    assert (odd.state, plain.ready) == (state, True)
    assert "QUARANTINED" in odd.detail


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
    assert b"MARKER" not in pack(found).unpack().to_json()
