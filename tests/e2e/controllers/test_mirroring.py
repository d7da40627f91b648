import pytest

from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.sandbox.simulator.model import MARKER, Pool

LLM = "s-us-central1-llm"
GOOGLE = ["Vertex", "ClusterDirector"]


@pytest.mark.parametrize("provider", GOOGLE)
def test_a_cluster_is_discovered_and_followed_through_its_life(site, provider):
    llm = site.sim.add_cluster(provider, "llm", nodes=4, phase="creating")
    site.source(provider=provider, discovery={"pruneAfter": "1s"})
    assert site.reason(LLM, "Creating").says("Reconciling") == ("True", "Creating")

    llm.set_phase("running")
    found = site.until(LLM, lambda tc: tc.status["ready"] and tc.node("llm-gpu-0").get("internalIP"))
    assert found.status["nodeCounts"] == {
        "desired": 4,
        "max": 4,
        "total": 4,
        "ready": 4,
        "unhealthy": 0,
        "suspect": 0,
        "idle": 4 if provider == "ClusterDirector" else 0,
    }
    assert found.status["acceleratorCounts"] == {"desired": 32, "total": 32, "ready": 32}
    assert {pool.get("acceleratorModel") for pool in found.status["pools"]} == {"B200", None}
    assert found.node("llm-login-001")["role"] == "Login"
    assert found.status["orchestrator"]["partitions"]
    assert found.status["network"]["network"]
    assert found.status["storage"]
    assert MARKER not in str(found)
    header, row = (line.split() for line in site.kubectl("get", "tc").stdout.splitlines())
    assert header[:8] == ["NAME", "PROVIDER", "LOCATION", "STATE", "READY", "NODES", "ACCELERATORS", "AGE"]
    assert row[:7] == [LLM, provider, "us-central1", "Running", "True", "4/4", "32/32"]
    assert (header[8:], row[8]) == (["SYNCED", "LAST-READ"], "True")
    site.until("s", lambda tcs: tcs.status["clusterCounts"] == {"total": 1, "ready": 1}, SOURCE)

    llm.fail_node(1)
    assert site.reason(LLM, "NodesUnhealthy", of="Degraded").status["ready"] is True
    llm.replace_node(1)
    llm.recover_node(1)
    eventually(lambda: site.events("NodeReplaced") and site.events("NodeRecovered"))
    (unhealthy,) = site.events("NodeUnhealthy")
    assert unhealthy["metadata"]["annotations"] == {"trainingclusters.dev/node": "llm-gpu-1"}

    llm.set_phase("updating")
    assert site.reason(LLM, "Updating").status["reconciling"] is True
    site.sim.remove_cluster(llm)
    assert "nodesStatus" not in site.reason(LLM, "NotFound").status
    eventually(lambda: site.get(LLM) is None)
    eventually(lambda: [event["reason"] for event in site.events(name="s")] == ["Discovered", "Pruned"])


@pytest.mark.parametrize("nodes_come_with", ["list", "get"])
def test_mirrors_of_one_cluster_judge_for_themselves_and_share_its_reads(site, nodes_come_with):
    site.sim.options.vertex_nodes = nodes_come_with
    site.sim.add_cluster("Vertex", "llm", nodes=4).fail_node(0)
    site.sim.add_cluster("Vertex", "unwanted")
    site.declare("strict", "llm", minReadyNodes="100%")
    site.reason("strict", "SourceNotFound")
    site.source(discovery={"enabled": False})
    site.declare("lenient", "llm", minReadyAccelerators=24, stableFor="2s")
    site.declare("elsewhere", "llm", location="us-east4")
    assert (
        "3 of the 4 required nodes are ready"
        in site.reason("strict", "InsufficientCapacity").condition("Ready")["message"]
    )
    site.reason("lenient", "Running")
    assert "nodeCounts" not in site.reason("elsewhere", "InvalidSpec").status
    assert site.all().keys() == {"strict", "lenient", "elsewhere"}

    site.sim.traffic.clear()
    site.polls(3)
    gets = site.sim.traffic.requests(service="aiplatform", action="get")
    assert len(gets) <= (
        0 if nodes_come_with == "list" else site.sim.traffic.count(service="aiplatform", action="list") + 1
    )
    assert not [request for request in gets if "unwanted" in request.path]


def test_a_declared_cluster_is_awaited_and_outlives_its_remote(site):
    site.source(discovery={"enabled": False, "pruneAfter": "0s"})
    site.declare("mine", "llm")
    site.reason("mine", "AwaitingCluster")
    llm = site.sim.add_cluster("Vertex", "llm")
    site.reason("mine", "Running")
    llm = site.sim.recreate_cluster(llm)
    eventually(lambda: site.events("Recreated"))
    site.sim.remove_cluster(llm)
    site.reason("mine", "NotFound")
    site.polls(3)
    assert site.get("mine").says("Stalled") == ("True", "NotFound")


def test_new_objects_edits_and_refreshes_do_not_wait_for_a_long_interval(site):
    site.source(interval="10m", discovery={"enabled": False})
    site.reason("s", "Succeeded", SOURCE)
    llm = site.sim.add_cluster("Vertex", "llm")
    site.declare("mine", "llm")
    site.until("mine", lambda tc: tc.status["ready"] and tc.node("llm-gpu-0").get("internalIP"))

    llm.fail_node(0)
    site.declare("mine", "llm", minReadyNodes=4)
    site.reason("mine", "InsufficientCapacity")
    llm.recover_node(0)
    site.declare("mine", "llm", minReadyNodes=4, stableFor="2s")
    site.reason("mine", "Running")

    for kind, name, phase in ((CLUSTER, "mine", "updating"), (SOURCE, "s", "stopping")):
        llm.set_phase(phase)
        site.patch(kind, name, {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": phase}}})
        site.until(name, lambda found, phase=phase: found.status.get("lastHandledReconcileAt") == phase, kind)
        site.reason("mine", phase.capitalize())


def test_an_edited_status_is_put_right(site):
    site.sim.add_cluster("Vertex", "llm", phase="error")
    site.source(interval="10m")
    site.reason(LLM, "ClusterError")
    for edit in ({"state": "Running", "nodeCounts": {"ready": -5}}, {"state": "Running", "conditions": None}):
        site.patch(CLUSTER, LLM, {"status": edit}, "/status")
        eventually(lambda: site.all()[LLM].status["state"] == "Error")
        site.reason(LLM, "ClusterError")


def test_suspension_stops_the_reads_but_not_the_heartbeat(site):
    site.sim.add_cluster("Vertex", "llm")
    site.source(staleAfter="3s")
    site.reason(LLM, "Running")
    site.edit(suspend=True)
    valid_until = site.reason(LLM, "Suspended").status["validUntil"]
    site.reason("s", "Suspended", SOURCE)
    site.sim.traffic.clear()
    assert (
        site.until(LLM, lambda tc: tc.status["validUntil"] > valid_until).status["nodeCounts"]["ready"] == 4
    )
    assert site.sim.traffic.count() == 0
    site.edit(suspend=False)
    site.reason(LLM, "Running")


@pytest.mark.parametrize("provider", GOOGLE)
def test_a_node_state_that_nobody_has_seen_is_kept_and_not_counted(site, provider):
    site.sim.add_cluster(provider, "llm").set_node(0, raw_state="HIBERNATING")
    site.source(provider=provider)
    found = site.reason(LLM, "Running")
    assert {"state": "Unknown", "providerState": "HIBERNATING"}.items() <= found.node("llm-gpu-0").items()
    assert (found.status["summary"]["nodes"], found.node("llm-gpu-1")["state"]) == ("3/4", "Running")


def test_twenty_thousand_nodes_and_a_megabyte_of_detail(site):
    llm = site.sim.add_cluster("Vertex", "llm", pools=[Pool("gpu", 20_000, nodes_per_subblock=18)])
    llm.fail_node([19_998, 19_999], detail="x" * 10**6)
    llm.update(detail="y" * 10**6)
    site.source(interval="10m", details=[])
    found = site.reason(LLM, "Running")
    assert (found.status["summary"]["nodes"], found.status["nodesOmitted"]) == ("19998/20000", 19_001)
    assert found.node("llm-gpu-19999")["health"] == "Unhealthy"
    assert len(site.client.get(CLUSTER.path(site.namespace, LLM)).content) < 700 * 1024


def test_kubectl_selects_and_explains(site):
    site.sim.add_cluster("Vertex", "llm")
    site.sim.add_cluster("Vertex", "bad", phase="error")
    site.source()
    site.reason(LLM, "Running")
    site.reason("s-us-central1-bad", "ClusterError")
    selector = "status.state=Error,spec.sourceRef.name=s,spec.location=us-central1"
    wide = site.kubectl("get", "tc", "--field-selector", selector, "-o", "wide", "--no-headers").stdout
    assert [line.split()[0] for line in wide.splitlines()] == ["s-us-central1-bad"]
    assert "a4-highgpu-8g" in wide
    assert "The provider reports an error." in wide
    assert "rounded up" in site.kubectl("explain", "tc.spec.readiness.minReadyNodes").stdout
    degraded = site.reason("s", "ClustersFailing", SOURCE, of="Degraded").condition("Degraded")
    assert degraded["message"] == "us-central1/bad is in error."
