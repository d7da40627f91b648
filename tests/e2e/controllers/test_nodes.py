import pytest

from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE
from trainingclusters.sandbox.simulator.model import MARKER

LLM = "s-us-central1-llm"
DETAILS = ["Instances", "Health", "Usage", "Audit"]


def with_status(site, count, **options):
    def probe():
        nodes = site.all(NODE)
        return len(nodes) == count and all(node.current for node in nodes.values()) and nodes

    return eventually(probe, **options)


def test_a_node_object_follows_its_node(recording_site):
    site = recording_site
    llm = site.sim.add_cluster("Vertex", "llm", nodes=3)
    site.source(nodeObjects=True)
    site.declare("second-mirror", "llm")
    with_status(site, 4)
    node = site.until(f"{LLM}-gpu-0", lambda tn: "internalIP" in tn.status, NODE)
    assert node["metadata"]["labels"] == {
        "trainingclusters.dev/source": "s",
        "trainingclusters.dev/location": "us-central1",
        "trainingclusters.dev/cluster": "llm",
        "trainingclusters.dev/pool": "gpu",
    }
    entry = site.until(LLM, lambda tc: "internalIP" in tc.node("llm-gpu-0")).node("llm-gpu-0")
    more = {
        "observedGeneration": 1,
        "zone": "us-central1-a",
        "machineType": "a4-highgpu-8g",
        "partitions": ["gpu"],
    }
    assert node.status == entry | more

    site.polls()
    writes = site.writes(kind="TrainingNode")
    llm.fail_node(1)
    site.until(f"{LLM}-gpu-1", lambda tn: tn.status.get("recentFailures") == 1, NODE)
    found = site.kubectl("get", "tn", "--field-selector=status.health=Unhealthy", "-oname").stdout
    assert found.split() == [f"trainingnode.trainingclusters.dev/{LLM}-gpu-1"]
    site.polls()
    assert site.writes(kind="TrainingNode") == writes + 2  # The failure, and then its count.

    with site.sim.outage("Vertex"):
        llm.remove_node(2)
        site.reason(LLM, "ProviderUnavailable", of="Synced")
        site.polls(1)
        assert len(site.all(NODE)) == 4
    with_status(site, 3)
    site.delete(NODE, f"{LLM}-gpu-0")
    with_status(site, 3)

    site.edit(matchLabels={"team": "other"})
    eventually(lambda: {node.status["state"] for node in site.all(NODE).values()} == {"Unknown"})
    assert len(site.all(NODE)) == 3
    site.edit(nodeObjects=False)
    eventually(lambda: not site.all(NODE))


def test_the_nodes_of_a_cluster_that_is_gone_go_with_it(site):
    llm = site.sim.add_cluster("ClusterDirector", "llm", nodes=2)
    site.source(provider="ClusterDirector", nodeObjects=True, discovery={"enabled": False})
    with_status(site, 3)
    site.sim.remove_cluster(llm)
    eventually(lambda: not site.all(NODE))


@pytest.mark.parametrize("provider", ["Vertex", "ClusterDirector"])
def test_a_refused_detail_keeps_its_last_values_and_leaves_the_rest_working(site, provider):
    llm = site.sim.add_cluster(provider, "llm")
    llm.suspect_node(0)
    llm.schedule_maintenance(1, in_hours=2)
    llm.audit("update", actor="admin@example.com")
    site.source(provider=provider, details=DETAILS, detailsInterval="1s")
    site.declare("picky", "llm", minReadyNodes=3, requireHealthy=True, noMaintenanceWithin="3h")
    site.until(
        LLM, lambda tc: tc.status["history"] and "usage" in tc.status and tc.status["nodeCounts"]["suspect"]
    )
    assert "leaves out 2 nodes" in site.reason("picky", "InsufficientCapacity").condition("Ready")["message"]

    for permission in ("compute.instances.list", "monitoring.timeSeries.list", "logging.logEntries.list"):
        site.sim.access.deny(permission)
    llm.fail_node(3)
    found = site.until(
        LLM, lambda tc: len(tc.status["unavailable"]) == 4 and tc.status["nodeCounts"]["unhealthy"]
    )
    assert all("roles/" in each["message"] for each in found.status["unavailable"])
    assert (found.says("Synced")[0], found.says("MaintenanceScheduled")[0]) == ("True", "True")
    assert {"internalIP", "usage", "topology"} <= found.node("llm-gpu-0").keys()
    assert found.node("llm-gpu-0")["health"] == "Suspect"
    assert "admin@example.com" in [entry.get("actor") for entry in found.status["history"]]
    assert site.get("picky").status["ready"] is False
    site.until("s", lambda tcs: [each["detail"] for each in tcs.status["unavailable"]] == DETAILS, SOURCE)


@pytest.mark.timeout(600)
def test_2400_nodes_with_every_detail(lone_site):
    site = lone_site
    site.start("--max-requests-per-second=100")
    llm = site.sim.add_cluster("Vertex", "llm", nodes=2400)
    llm.fail_node(range(2390, 2400))
    llm.suspect_node(range(2370, 2390))
    llm.schedule_maintenance(range(1000, 2200))
    site.source(details=DETAILS, nodeObjects=True, interval="5s")
    status = site.until(
        LLM,
        lambda tc: "usage" in tc.status and tc.status["nodeCounts"]["suspect"] and "maintenance" in tc.status,
        timeout=90,
    ).status
    assert status["nodeCounts"] == {
        "desired": 2400,
        "max": 2400,
        "total": 2400,
        "ready": 2390,
        "unhealthy": 10,
        "suspect": 20,
        "idle": 0,
    }
    for count in ("total", "ready", "unhealthy", "suspect"):
        assert sum(group["nodeCounts"][count] for group in status["topology"]) == status["nodeCounts"][count]
    assert sum(group["maintenanceNodes"] for group in status["topology"]) == 1200
    assert [(window["nodes"], window["accelerators"]) for window in status["maintenance"]] == [(1200, 9600)]
    assert len(status["nodesStatus"]) + status["nodesOmitted"] == 2401
    stored = site.client.get(CLUSTER.path(site.namespace, LLM)).content
    assert len(stored) < 700 * 1024
    assert MARKER.encode() not in stored

    # The status moves on while the node objects are still being created.
    llm.set_phase("updating")
    site.reason(LLM, "Updating")
    assert site.writes(kind="TrainingNode", verb="update") < 2401
    eventually(lambda: site.writes(kind="TrainingNode", verb="update") >= 2401, timeout=400)
    nodes = with_status(site, 2401)
    assert {node.status["name"] for node in nodes.values()} == {node.name for node in llm.nodes}
    assert len(site.all(NODE, fieldSelector="status.health=Unhealthy")) == 10


def test_nodes_turn_unknown_when_only_their_cluster_cannot_be_read(site):
    site.sim.add_cluster("ClusterDirector", "llm", nodes=1, login_nodes=0)
    site.source(provider="ClusterDirector", nodeObjects=True, staleAfter="2s")
    site.until(f"{LLM}-gpu-0", lambda tn: tn.status["health"] == "Healthy", NODE)
    with site.sim.fail(503, action="nodes"):
        site.until(f"{LLM}-gpu-0", lambda tn: tn.status["health"] == "Unknown", NODE)
        assert site.get("s", SOURCE).says("Synced")[0] == "True"
    site.until(f"{LLM}-gpu-0", lambda tn: tn.status["health"] == "Healthy", NODE)
