from collections import Counter

import pytest

from tests.sandbox.simulator import calls
from trainingclusters.sandbox.simulator.model import MARKER, Pool
from trainingclusters.sandbox.simulator.world import project_number


def vertex_status(google):
    return google.get(f"{calls.VERTEX}/llm").json()["clusterStatus"]


def director_nodes(google):
    return google.get(calls.NODES).json()["nodes"]


def test_a_vertex_cluster_follows_its_script(sim, google):
    def states():
        status = vertex_status(google)
        return status["state"], [node["nodeState"] for node in status["nodesStatus"]]

    llm = sim.add_cluster("Vertex", "llm", nodes=2, login_nodes=0, phase="creating")
    assert states() == ("PROVISIONING", ["PREPARING", "PREPARING"])
    llm.set_phase("running")
    llm.fail_node(1)
    assert states() == ("RUNNING", ["RUNNING", "ERROR"])
    before = vertex_status(google)["nodesStatus"][1]
    llm.replace_node("llm-gpu-1")
    after = vertex_status(google)["nodesStatus"][1]
    assert after["instanceName"] == before["instanceName"]
    assert after["instanceId"] != before["instanceId"]
    llm.resize(3, state="preparing")
    llm.remove_node(0)
    llm.set_node(0, raw_state="HIBERNATING")
    llm.update(raw_state="MIGRATING")
    assert states() == ("MIGRATING", ["HIBERNATING", "PREPARING"])
    llm.set_phase("error", "Out of stock")
    assert vertex_status(google)["error"]["message"] == "Out of stock"


@pytest.mark.parametrize(("mode", "filled"), [("list", [1, 1]), ("get", [0, 1]), ("never", [0, 0])])
def test_where_vertex_fills_in_nodes(sim, google, mode, filled):
    sim.add_cluster("Vertex", "llm")
    sim.options.vertex_nodes = mode
    assert [
        google.get(url).text.count("nodesStatus") for url in (calls.VERTEX, f"{calls.VERTEX}/llm")
    ] == filled


def test_vertex_names_hold_the_project_number_which_also_finds_them(sim, google):
    sim.add_cluster("Vertex", "llm")
    name = google.get(f"{calls.VERTEX}/llm").json()["name"]
    assert name.startswith(f"projects/{project_number('demo-project')}/")
    assert google.get(f"us-central1-aiplatform/v1beta1/{name}").json()["name"] == name


def test_a_missing_cluster_and_a_wrong_region_look_different(google):
    assert google.get(f"{calls.VERTEX}/llm").json()["error"]["status"] == "NOT_FOUND"
    mistyped = google.get(calls.VERTEX.replace("us-central1", "us-centarl1"))
    assert (mistyped.status_code, mistyped.headers["Content-Type"]) == (404, "text/html")
    assert google.get(calls.VERTEX.replace("us-central1", "us-east4", 1)).status_code == 400


@pytest.mark.parametrize(
    ("verb", "node_state"), [("create", "FAILED"), ("update", "ACTIVE"), ("delete", "FAILED")]
)
def test_a_failed_operation_is_the_newest_until_the_cluster_recovers(sim, google, verb, node_state):
    def newest():
        return max(
            google.get(calls.OPERATIONS).json()["operations"], key=lambda o: o["metadata"]["createTime"]
        )

    llm = sim.add_cluster("ClusterDirector", "llm")
    llm.fail_operation(verb, "No capacity")
    assert (newest()["metadata"]["verb"], newest()["error"]["message"]) == (verb, "No capacity")
    assert {node["state"] for node in director_nodes(google)} == {node_state}
    llm.set_phase("updating")
    assert "done" not in newest()
    llm.set_phase("running")
    assert "response" in newest()
    assert {node["state"] for node in director_nodes(google)} == {"ACTIVE"}


def test_dynamic_nodes_have_no_vm_until_they_start(sim, google):
    llm = sim.add_cluster("ClusterDirector", "llm", pools=[Pool(nodes=1, dynamic=2)], login_nodes=0)
    llm.recover_node(1)
    llm.drain_node(0, "Bad link")
    nodes = director_nodes(google)
    assert [node["state"] for node in nodes] == ["ACTIVE", "ACTIVE", "UNPROVISIONED"]
    assert "DRAIN" in nodes[0]["slurmDetails"]["states"]
    assert [vm["name"] for vm in google.get(calls.INSTANCES).json()["items"]] == ["llm-gpu-0", "llm-gpu-1"]


@pytest.mark.parametrize("status", [403, 404, 501])
def test_the_nodes_list_can_be_refused(sim, google, status):
    sim.add_cluster("ClusterDirector", "llm")
    sim.options.director_nodes_status = status
    assert google.get(calls.NODES).status_code == status


def test_a_recreated_cluster_differs_even_within_one_second(sim, google):
    old = sim.add_cluster("ClusterDirector", "llm", nodes=2)
    before = google.get(f"{calls.DIRECTOR}/llm").json()
    sim.recreate_cluster(old)
    after = google.get(f"{calls.DIRECTOR}/llm").json()
    assert after["uid"] != before["uid"]
    assert after["createTime"][:19] > before["createTime"][:19]
    assert after["orchestrator"] == before["orchestrator"]
    with pytest.raises(ValueError, match="already been removed"):
        sim.remove_cluster(old)


@pytest.mark.parametrize("phase", ["creating", "running", "stopping", "error"])
def test_a_later_page_shows_a_removed_cluster_as_stopping(sim, google, phase):
    sim.add_cluster("Vertex", "first")
    gone = sim.add_cluster("Vertex", "gone", phase=phase)
    token = google.get(calls.VERTEX, params={"pageSize": 1}).json()["nextPageToken"]
    sim.remove_cluster(gone)
    page = google.get(calls.VERTEX, params={"pageSize": 1, "pageToken": token}).json()
    assert [each["clusterStatus"]["state"] for each in page["modelDevelopmentClusters"]] == ["STOPPING"]


def test_nodes_fill_blocks_and_slices(sim, google):
    sim.add_cluster("ClusterDirector", "llm", nodes=10, machine_type="ct6e-standard-4t", login_nodes=0)
    places = [
        vm["resourceStatus"]["physicalHostTopology"] for vm in google.get(calls.INSTANCES).json()["items"]
    ]
    assert list(Counter(place["block"] for place in places).values()) == [8, 2]
    assert list(Counter(place["subblock"] for place in places).values()) == [4, 4, 2]
    groups = Counter(node["computeEngineDetails"]["instanceGroupManager"] for node in director_nodes(google))
    assert list(groups.values()) == [4, 4, 2]


def test_compute_honours_the_mask(sim, google):
    llm = sim.add_cluster("Vertex", "llm", nodes=2, login_nodes=0)
    window = llm.schedule_maintenance(0)
    assert window.start.isoformat() == "2026-03-02T12:00:00+00:00"
    fields = "items(name,resourceStatus/upcomingMaintenance(windowStartTime))"
    reply = google.get(calls.INSTANCES, params={"fields": fields}).json()
    maintenance = {"upcomingMaintenance": {"windowStartTime": "2026-03-02T05:00:00.000-07:00"}}
    assert reply == {"items": [{"name": "llm-gpu-0", "resourceStatus": maintenance}, {"name": "llm-gpu-1"}]}
    llm.resize(3)
    assert len(list(calls.pages(google, calls.INSTANCES, maxResults=1, fields="items/id,nextPageToken"))) == 3
    assert len(list(calls.pages(google, calls.INSTANCES, maxResults=1, fields="items/id"))) == 1


@pytest.mark.parametrize(
    "params",
    [
        {"fields": "items(id"},
        {"filter": "name eq ("},
        {"maxResults": 501},
        {"maxResults": "x"},
        {"pageToken": "x"},
    ],
)
def test_compute_rejects_bad_arguments(google, params):
    assert google.get(calls.INSTANCES, params=params).json()["error"]["errors"][0]["reason"] == "invalid"


def test_the_marker_is_on_the_wire(sim, google, tir):
    for provider in ("Vertex", "ClusterDirector", "TIR"):
        sim.add_cluster(provider, "llm").audit("create")
    replies = [google.get(url) for url in (calls.VERTEX, calls.DIRECTOR, calls.INSTANCES)]
    assert all(
        MARKER in reply.text for reply in [*replies, calls.entries(google), tir.get("private-cluster/")]
    )


def test_an_unchanged_listing_is_the_same_to_the_byte(sim, google):
    for number in range(3):
        sim.add_cluster("Vertex", f"c{number}")
    sim.options.page_size = 2
    assert google.get(calls.VERTEX).content == google.get(calls.VERTEX).content


@pytest.mark.parametrize(("provider", "url"), [("Vertex", calls.VERTEX), ("ClusterDirector", calls.DIRECTOR)])
def test_shuffling_changes_the_order_and_nothing_else(sim, google, provider, url):
    def unordered(value):
        if isinstance(value, dict):
            return {key: unordered(value[key]) for key in sorted(value)}
        return sorted(map(unordered, value), key=repr) if isinstance(value, list) else value

    def read():
        return [c for page in calls.pages(google, url) for c in next(iter(page.values()))]

    for number in range(7):
        sim.add_cluster(provider, f"c{number}", pools=[Pool("a"), Pool("b"), Pool("c")])
    plain = read()
    sim.options.shuffle, sim.options.page_size = True, 3
    first, second = read(), read()
    assert [c["name"] for c in first] != [c["name"] for c in second]
    assert sorted(first, key=lambda c: c["name"]) != sorted(second, key=lambda c: c["name"])
    assert unordered(first) == unordered(second) == unordered(plain)
