import pytest

from tests.site import eventually
from trainingclusters.api.kinds import SOURCE
from trainingclusters.sandbox.simulator.model import MARKER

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
    }
    assert found.status["acceleratorCounts"] == {"total": 32, "ready": 32}
    assert found.node("llm-login-001")["role"] == "Login"
    assert found.status["orchestrator"]["partitions"]
    assert found.status["network"]["network"]
    assert found.status["storage"]
    assert MARKER not in str(found)
    header, row = (line.split() for line in site.kubectl("get", "tc").stdout.splitlines())
    assert header == ["NAME", "PROVIDER", "LOCATION", "STATE", "READY", "NODES", "ACCELERATORS", "AGE"]
    assert row[:-1] == [LLM, provider, "us-central1", "Running", "True", "4/4", "32/32"]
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
