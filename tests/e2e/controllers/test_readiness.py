"""Ready means that a job could run: the running operator, against inputs that tempt it to say otherwise."""

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from tests.slurm import MEASURED
from trainingclusters.api.kinds import NODE
from trainingclusters.sandbox.simulator.director import NODES_PERMISSION
from trainingclusters.sandbox.simulator.model import Pool, SlurmState

LLM = "s-us-central1-llm"
HEALTH = {"details": ["Health"], "detailsInterval": "1s"}


def is_ready(node):
    return node["state"] == "Running" and node["health"] != "Unhealthy"


def uids(site):
    return {name: node["metadata"]["uid"] for name, node in site.all(NODE).items()}


@pytest.mark.parametrize(
    ("provider", "spelling"),
    [("Vertex", "long"), ("Vertex", "short"), ("ClusterDirector", "flags"), ("ClusterDirector", "long")],
)
def test_each_measured_slurm_state(site, provider, spelling):
    llm = site.sim.add_cluster(provider, "llm", nodes=len(MEASURED), login_nodes=0)
    for index, row in enumerate(MEASURED):
        llm.set_node(
            index, slurm=SlurmState("" if spelling == "flags" else getattr(row, spelling), row.flags)
        )
    if (provider, spelling) == ("ClusterDirector", "long"):
        site.sim.access.deny(NODES_PERMISSION)
    site.source(provider=provider, nodeObjects=True, **{"details": []} if spelling == "flags" else HEALTH)

    expected = {f"llm-gpu-{index}": row.ready for index, row in enumerate(MEASURED)}
    status = site.reason(LLM, "InsufficientCapacity").status
    assert {node["name"]: is_ready(node) for node in status["nodesStatus"]} == expected
    assert (status["summary"]["nodes"], status["nodeCounts"]["idle"]) == ("6/23", 1)
    assert all("Slurm has it as" in node["detail"] for node in status["nodesStatus"] if not is_ready(node))
    eventually(
        lambda: (
            {n.status["name"]: is_ready(n.status) for n in site.all(NODE).values() if n.current} == expected
        )
    )


def test_half_of_a_vertex_cluster_is_drained(site, tmp_path):
    llm = site.sim.add_cluster("Vertex", "llm", nodes=16)
    site.source(**HEALTH, discovery={"template": {"readiness": {"minReadyNodes": "90%"}}})
    site.reason(LLM, "Running")
    llm.drain_node(range(8))
    assert site.reason(LLM, "InsufficientCapacity").status["summary"]["nodes"] == "8/16"
    assert "8 of the 15 required nodes are ready" in Plugin(site, tmp_path).error("wait", LLM, "--timeout=1s")
    eventually(lambda: len(site.events("NodeUnhealthy")) == 8 and site.events("ReadyChanged"))

    header, row = map(str.split, site.kubectl("get", "tc").stdout.splitlines())
    assert " ".join(header) == "NAME PROVIDER LOCATION STATE READY NODES ACCELERATORS AGE SYNCED LAST-READ"
    assert (row[4:7], row[8], row[9][-1]) == (["False", "8/16", "64/128"], "True", "s")
    assert site.kubectl("get", "tc", "-owide").stdout.split("\n")[0].split()[-3:] == ["MESSAGE", *header[-2:]]


@pytest.mark.parametrize(
    "node",
    [
        {"slurm": SlurmState("", ("DOWN", "CLOUD", "POWERED_DOWN")), "drain_reason": "Out of capacity"},
        {"raw_state": "SUSPENDED", "detail": "Out of capacity"},
    ],
    ids=["down", "suspended"],
)
def test_dynamic_nodes_that_cannot_come_up(site, node):
    llm = site.sim.add_cluster("ClusterDirector", "llm", pools=[Pool(nodes=0, dynamic=4)], login_nodes=0)
    site.source(provider="ClusterDirector")
    assert site.reason(LLM, "Running").status["nodesStatus"] == []
    llm.set_node(range(4), **node)
    found = site.reason(LLM, "InsufficientCapacity")
    assert [each["detail"] for each in found.status["nodesStatus"]] == ["Out of capacity"] * 4


def test_a_pool_that_desires_none_and_has_only_failed_nodes(site):
    llm = site.sim.add_cluster("Vertex", "llm", pools=[Pool(nodes=0, dynamic=4)], login_nodes=0)
    llm.fail_node(range(4))
    site.source()
    site.reason(LLM, "InsufficientCapacity")
    site.sim.options.vertex_nodes = "never"
    site.reason(LLM, "CapacityUnknown")


def test_losing_the_nodes_list_raises_no_verdict_and_deletes_no_node(own_site):
    site = own_site
    site.start()
    llm = site.sim.add_cluster("ClusterDirector", "llm", nodes=2)
    llm.set_node(1, slurm=SlurmState("idle*", ("IDLE", "NOT_RESPONDING")))
    site.sim.add_cluster("ClusterDirector", "vlm", nodes=2).set_node(1, state="off", raw_state="FAILED")
    site.source(provider="ClusterDirector", nodeObjects=True, details=["Instances"])
    site.declare("all", "llm", minReadyNodes="100%")
    site.until("all", lambda tc: "instanceId" in tc.node("llm-gpu-1"))
    site.until("s-us-central1-vlm-gpu-1", lambda tn: tn.status["health"] == "Unhealthy", NODE)
    before = eventually(lambda: len(found := uids(site)) == 6 and found)

    site.sim.access.deny(NODES_PERMISSION)
    site.until("all", lambda tc: tc.status["nodeSource"] == "ComputeEngine")
    site.operator.stop()
    site.start()
    site.polls(3, service="hypercomputecluster")
    found = site.get("all")
    assert (found.says("Ready")[1], site.events("ReadyChanged", "all")) == ("InsufficientCapacity", [])
    assert NODES_PERMISSION in found.condition("Ready")["message"]
    assert uids(site) == before
    assert not is_ready(site.get(f"{LLM}-gpu-1", NODE).status)
    assert site.get("s-us-central1-vlm-gpu-1", NODE).status["health"] == "Unhealthy"
    assert site.get("s-us-central1-vlm").status["nodeCounts"]["unhealthy"] == 1

    llm.replace_node(1)
    site.reason("all", "Running")


def test_replies_without_nodes_delete_none_until_they_have_lasted(site):
    site.sim.add_cluster("Vertex", "llm", nodes=2)
    site.source(nodeObjects=True)
    before = eventually(lambda: len(found := uids(site)) == 3 and found)

    def states():
        return {node.status.get("state") for node in site.all(NODE).values()}

    for sight, state, reason in (("never", "Unknown", "CapacityUnknown"), ("list", "Running", "Running")):
        site.sim.options.vertex_nodes = sight
        eventually(lambda state=state: states() == {state})
        site.reason(LLM, reason)
        assert uids(site) == before

    site.edit(discovery={"pruneAfter": "2s"})
    site.sim.options.vertex_nodes = "never"
    eventually(lambda: not site.all(NODE))


def test_a_deleted_cluster_does_not_wait_behind_objects_that_name_none(lone_site):
    site = lone_site
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source(interval="3s", details=[])
    for number in range(300):
        site.declare(f"typo-{number}", f"typo-{number}")
    site.start()
    site.reason(LLM, "Running")
    with site.sim.lock:
        site.sim.remove_cluster(llm)
        site.sim.traffic.clear()
    site.reason(LLM, "NotFound")
    requests = [each.path.rpartition("/")[2] for each in site.sim.traffic.requests(service="aiplatform")]
    assert requests[: requests.index("llm")].count("modelDevelopmentClusters") == 1
    assert len(requests) < 100


def test_seven_of_eight_nodes_vanish(site, tmp_path):
    llm = site.sim.add_cluster("Vertex", "llm", nodes=8)
    site.source()
    site.reason(LLM, "Running")
    llm.remove_node(range(1, 8))
    site.until(LLM, lambda tc: tc.status["summary"]["accelerators"] == "8/64")
    (event,) = eventually(lambda: site.events("NodesMissing"))
    assert (event["type"], event["message"]) == ("Warning", "Pool gpu is missing 7 of its 8 desired nodes.")
    assert "□ □ □ □ □ □ □" in Plugin(site, tmp_path)("topology", LLM).stdout


def test_a_contract_names_its_accelerator_model(site):
    site.sim.add_cluster(
        "Vertex", "llm", pools=[Pool("big", 2, "a3-megagpu-8g"), Pool("small", 60, "g4-standard-48")]
    )
    site.source()
    site.declare("any", "llm", minReadyAccelerators=64)
    site.declare("h100", "llm", minReadyAccelerators=64, acceleratorModels=["h100"])
    site.reason("any", "Running")
    assert "16 of the 64" in site.reason("h100", "InsufficientCapacity").condition("Ready")["message"]


def test_the_nodes_of_a_tir_cluster_that_went_during_a_takeover_go_with_it(own_site):
    site = own_site
    site.start()
    first = site.sim.add_cluster("TIR", "1", nodes=2)
    site.source(provider="TIR", nodeObjects=True, staleAfter="2s", discovery={"pruneAfter": "1s"})
    eventually(lambda: len(site.all(NODE)) == 2)
    # The cluster that corroborates the absence is younger than the node objects.
    site.polls(3, service="tir")
    site.sim.add_cluster("TIR", "2", nodes=1)
    since = site.reason("s-delhi-2", "Running")["metadata"]["creationTimestamp"]
    site.until("s-delhi-1", lambda tc: tc.status["lastSyncTime"] > since)
    site.operator.stop()
    site.sim.remove_cluster(first)
    site.start()
    eventually(lambda: list(site.all()) == ["s-delhi-2"])
    assert [node["spec"]["clusterId"] for node in site.all(NODE).values()] == ["2"]
