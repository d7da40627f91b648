"""Clusters on which no job should start, under the settings of someone who has changed nothing."""

import os
import re
import subprocess

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from tests.programs import ROOT
from trainingclusters.api.kinds import POD, SOURCE
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.model import Pool
from trainingclusters.sandbox.tools import tool

LLM = "s-us-central1-llm"


@pytest.fixture
def plugin(site, tmp_path):
    return Plugin(site, tmp_path)


def test_a_vertex_cluster_that_is_half_drained(site):
    site.sim.add_cluster("Vertex", "llm", nodes=16).drain_node(range(8))
    site.source()
    found = site.reason(LLM, "InsufficientCapacity")
    assert (found.status["summary"]["nodes"], found.says("HealthObserved")) == ("8/16", ("True", "Observed"))


def test_without_the_right_to_read_health_ready_is_unknown_and_names_the_role(site):
    site.sim.access.deny("monitoring.timeSeries.list")
    site.sim.add_cluster("Vertex", "llm")
    site.source()
    found = site.until(LLM, lambda each: "roles/monitoring.viewer" in each.condition("Ready")["message"])
    assert (found.says("Ready"), found.status["ready"]) == (("Unknown", "CapacityUnknown"), False)


def test_one_node_of_64(site):
    site.sim.add_cluster("Vertex", "llm", nodes=64).fail_node(range(63))
    site.source()
    message = site.reason(LLM, "InsufficientCapacity").condition("Ready")["message"]
    assert message == "8 of the 384 required accelerators are ready (75%, the default)."


def test_dynamic_cpu_nodes_do_not_make_up_for_failed_gpu_nodes(site):
    pools = [Pool("gpu", 16), Pool("cpu", 0, "n2-standard-8", dynamic=15)]
    llm = site.sim.add_cluster("ClusterDirector", "llm", pools=pools)
    llm.fail_node(range(16))
    llm.set_node(range(16, 31), state="running")
    site.source("s", "ClusterDirector")
    site.declare("llm", "llm", minReadyNodes="90%")
    for name in ("llm", LLM):
        assert site.reason(name, "InsufficientCapacity").status["nodeCounts"]["ready"] == 15


def test_no_job_is_released_while_the_only_login_node_is_down(site):
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(llm.nodes[-1].name)
    site.source()
    site.reason(LLM, "LoginUnavailable")
    site.plane.apply(manifests.pod("launch", LLM, namespace=site.namespace))
    eventually(lambda: "LoginUnavailable" in str(site.events(name="launch")))
    assert "schedulingGates" in site.get("launch", POD)["spec"]
    llm.recover_node(llm.nodes[-1].name)
    eventually(lambda: "schedulingGates" not in site.get("launch", POD)["spec"])


@pytest.mark.parametrize("in_flight", [False, True])
def test_refresh_returns_only_once_health_has_been_read_anew(site, plugin, in_flight):
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source(interval="1h", detailsInterval="1h")
    site.reason(LLM, "Running")
    if in_flight:
        slow = site.sim.fail("delay", service="monitoring", path="slurm/node_state", delay=3, times=1)
        plugin("refresh", LLM, "--timeout=1ms", code=1)
        eventually(lambda: slow.hits)
    llm.drain_node([0, 1])
    plugin("refresh", LLM)
    assert site.get(LLM).says("Ready") == ("False", "InsufficientCapacity")


def test_refresh_says_when_health_could_not_be_read_anew(site, plugin):
    site.sim.add_cluster("Vertex", "llm")
    site.source(interval="1h", detailsInterval="1h")
    site.reason(LLM, "Running")
    site.sim.access.deny("monitoring.timeSeries.list")
    assert "could not read the Health" in plugin.error("refresh", LLM)


def test_unseen_drains_are_shown_as_such_during_an_update_too(site, plugin):
    site.sim.add_cluster("Vertex", "llm", phase="updating")
    site.source(details=["Instances"])
    site.reason(LLM, "Updating")
    report = plugin.json("fleet")
    assert report["items"][0].get("badNodes") is None
    assert [each["reason"] for each in report["warnings"]] == ["DrainsUnseen"]


def test_a_gpu_that_google_calls_unhealthy_is_not_ready_and_a_prediction_is_suspect(site):
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.suspect_node([0, 1], "infra")
    llm.suspect_node(2, "predicted")
    site.source(detailsInterval="1s")
    found = site.reason(LLM, "InsufficientCapacity")
    health = [found.node(f"llm-gpu-{each}")["health"] for each in range(4)]
    assert health == ["Unhealthy", "Unhealthy", "Suspect", "Healthy"]
    llm.recover_node([0, 1])
    site.reason(LLM, "Running")


def test_a_director_cluster_without_the_slurm_metric_keeps_the_rest_of_health(site):
    site.sim.fail(400, service="monitoring", path="slurm/node_state")
    site.sim.add_cluster("ClusterDirector", "llm").suspect_node(0, "infra")
    site.source("s", "ClusterDirector")
    found = site.reason(LLM, "Running")
    assert found.node("llm-gpu-0")["health"] == "Unhealthy"
    assert [each["detail"] for each in found.status["unavailable"]] == ["Health/Slurm"]


def test_tir_does_not_say_that_no_node_is_unhealthy(site):
    site.sim.add_cluster("TIR", "7")
    site.source("s", "TIR")
    site.declare("llm", "7", location="Delhi")
    found = site.reason("llm", "NotOffered", of="HealthObserved")
    assert found.says("Degraded") == ("Unknown", "NotObserved")
    assert not {each["detail"] for each in found.status.get("unavailable", ())} & {"Instances", "Health"}


def test_history_stays_while_a_location_is_out_of_the_source(site):
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.declare("llm", "llm")
    site.reason("llm", "Running")
    llm.fail_node(0)
    history = site.until("llm", lambda each: "NodeUnhealthy" in str(each.status.get("history"))).status[
        "history"
    ]
    site.edit(locations=["us-east4"])
    site.reason("llm", "InvalidSpec")
    site.edit(locations=["us-central1"])
    assert all(each in site.reason("llm", "Running").status["history"] for each in history)


def test_a100_selects_both_sizes_of_memory_and_a100_80gb_one(site):
    pools = [Pool("small", 3, "a2-highgpu-8g"), Pool("large", 1, "a2-ultragpu-8g")]
    site.sim.add_cluster("Vertex", "llm", pools=pools)
    site.source()
    site.declare("any", "llm", acceleratorModels=["A100"], minReadyAccelerators=32)
    site.declare("large", "llm", acceleratorModels=["a100-80gb"], minReadyAccelerators=32)
    site.reason("any", "Running")
    assert (
        site.reason("large", "InsufficientCapacity").condition("Ready")["message"].startswith("8 of the 32")
    )


def test_the_changelogs_command_gives_stored_sources_the_new_details(own_site):
    site = own_site
    given = {"old": ["Instances"], "chosen": ["Instances", "Usage"], "none": []}
    for name, details in given.items():
        site.source(name, details=details)
    (command,) = re.findall(
        r"^```sh\n(kubectl get tcs .*?)^```", (ROOT / "CHANGELOG.md").read_text(), re.M | re.S
    )
    env = site.plane.env | {"PATH": f"{tool('kubectl').parent}:{os.environ['PATH']}"}
    # Other tests share this control plane.
    subprocess.run(command.replace(" -A ", f" -n {site.namespace} "), shell=True, env=env, check=True)
    stored = {name: each["spec"]["details"] for name, each in site.all(SOURCE).items()}
    assert stored == given | {"old": ["Instances", "Health"]}


@pytest.mark.parametrize("drained", [True, False])
def test_stable_for_is_confirmed_by_a_new_read_of_health(site, drained):
    cluster = site.sim.add_cluster("Vertex", "llm")
    site.source(discovery={"enabled": False})
    site.declare("llm", "llm", stableFor="4s")
    site.reason("llm", "Stabilizing")
    cluster.drain_node(range(4 * drained))
    after = site.until("llm", lambda tc: tc.says("Ready")[1] != "Stabilizing")
    assert after.says("Ready")[1] == ("InsufficientCapacity" if drained else "Running")


def test_ready_does_not_rise_while_health_cannot_be_read(site):
    cluster = site.sim.add_cluster("Vertex", "llm", phase="updating")
    site.source(discovery={"enabled": False}, detailsInterval="1s")
    site.declare("llm", "llm")
    site.until("llm", lambda tc: tc.says("HealthObserved") == ("True", "Observed"))
    site.sim.access.deny("monitoring.timeSeries.list")
    site.until("llm", lambda tc: tc.says("HealthObserved")[0] == "False")
    cluster.set_phase("running")
    after = site.until("llm", lambda tc: tc.says("Ready")[1] != "Updating")
    assert after.says("Ready") == ("Unknown", "CapacityUnknown")


def test_health_is_read_again_when_an_update_ends(site):
    cluster = site.sim.add_cluster("Vertex", "llm", phase="updating")
    site.source(discovery={"enabled": False})
    site.declare("llm", "llm")
    site.until("llm", lambda tc: tc.says("HealthObserved") == ("True", "Observed"))
    cluster.drain_node(range(4))
    cluster.set_phase("running")
    site.reason("llm", "InsufficientCapacity")
