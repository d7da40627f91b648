"""What holds for both providers, against the simulator."""

import json

import pytest

from tests.providers.google.polling import by_name, poll, snapshot
from trainingclusters.api.source import SourceSpec
from trainingclusters.model.faults import Fault
from trainingclusters.providers import errors, limits, protocol
from trainingclusters.providers.google import client
from trainingclusters.providers.google.director import DirectorReader
from trainingclusters.providers.google.reader import GoogleProvider
from trainingclusters.providers.google.vertex import VertexReader
from trainingclusters.providers.http import Http, Reply
from trainingclusters.sandbox.simulator.model import MARKER, Pool
from trainingclusters.sandbox.simulator.server import SERVICES
from trainingclusters.sandbox.simulator.world import PROJECT, REGION

LIST_KEYS = {"Vertex": "modelDevelopmentClusters", "ClusterDirector": "clusters"}


async def failure(call):
    with pytest.raises(errors.ProviderError) as caught:
        await call
    return caught.value


def test_it_is_registered(sim, key, provider):
    loaded = protocol.load(provider, endpoints={"google": sim.google_endpoint}, http=Http())
    assert isinstance(loaded, GoogleProvider)
    spec = SourceSpec(provider=provider, project=PROJECT, locations=[REGION])
    reader = loaded.reader(spec=spec, location=REGION, secret={"key.json": json.dumps(key).encode()})
    assert type(reader) is {"Vertex": VertexReader, "ClusterDirector": DirectorReader}[provider]


async def test_a_cluster_is_mirrored_without_its_scripts(sim, connect, provider):
    sim.add_cluster(provider, "llm", pools=[Pool("gpu", 3, consumption="Reservation")]).fail_node(1, "Xid 79")
    reader = connect(provider)
    assert (await reader.list()).entries["llm"].labels == {"team": "research"}
    cluster = await snapshot(reader)
    assert (cluster.state, cluster.reconciling, cluster.node_source) == ("Running", False, provider)
    assert [(n.name, n.role, n.state, n.health, n.detail) for n in cluster.nodes] == [
        ("llm-gpu-0", "Compute", "Running", "Healthy", None),
        ("llm-gpu-1", "Compute", "Error", "Unhealthy", "Xid 79"),
        ("llm-gpu-2", "Compute", "Running", "Healthy", None),
        ("llm-login-001", "Login", "Running", "Healthy", None),
    ]
    gpu, login = cluster.pools
    assert (gpu.zone, gpu.machine_type, gpu.consumption) == ("us-central1-a", "a4-highgpu-8g", "Reservation")
    assert (gpu.accelerator_type, gpu.accelerator_count, gpu.node_counts.desired) == ("NVIDIA_B200", 8, 3)
    assert (login.role, login.accelerator_count) == ("Login", 0)
    assert cluster.orchestrator.default_partition == "gpu"
    assert ("Filestore", "/home") in {(store.kind, store.mount) for store in cluster.storage}
    assert MARKER.encode() not in cluster.to_json()


async def test_each_phase_has_its_state(sim, connect, provider):
    phases = ["creating", "running", "updating", "stopping", "error"]
    for phase in phases:
        sim.add_cluster(provider, phase, phase=phase)
    found = await poll(connect(provider))
    assert [found[phase].unpack().state for phase in phases] == [phase.capitalize() for phase in phases]


async def test_a_new_node_word_is_kept_and_is_not_ready(sim, connect, provider):
    sim.add_cluster(provider, "llm").set_node(0, raw_state="HIBERNATING")
    nodes = by_name(await snapshot(connect(provider)))
    assert (nodes["llm-gpu-0"].state, nodes["llm-gpu-0"].provider_state) == ("Unknown", "HIBERNATING")
    assert [node.ready for node in nodes.values()] == [False, True, True, True, True]


async def test_shuffled_pages_give_the_same_bytes(sim, connect, provider):
    for number in range(5):
        sim.add_cluster(provider, f"c{number}", pools=[Pool("a", 3), Pool("b", 2), Pool("c", 1)])
    reader = connect(provider)
    expected = await poll(reader)
    sim.options.shuffle, sim.options.page_size = True, 2
    for _ in range(3):
        assert await poll(reader) == expected
    assert len(expected) == 5


async def test_only_what_changed_is_decoded_and_parsed(sim, connect, provider, monkeypatch):
    changing = sim.add_cluster(provider, "a")
    sim.add_cluster(provider, "b")
    reader = connect(provider)
    first = await poll(reader)
    with monkeypatch.context() as patch:
        patch.setattr(Reply, "json", lambda _: pytest.fail("an unchanged page was decoded"))
        assert (await poll(reader))["a"] is first["a"]
    changing.fail_node(0)
    changing.update(description="changed")
    second = await poll(reader)
    assert second["b"] is first["b"]
    assert second["a"].unpack().nodes[0].health == "Unhealthy"


async def test_a_malformed_cluster_affects_no_other(sim, connect, provider):
    sim.add_cluster(provider, "good")
    sim.add_cluster(provider, "bad", malformed=True)
    reader = connect(provider)
    found = await poll(reader)
    assert found["good"].unpack().state == "Running"
    assert isinstance(found["bad"], Fault)
    assert found["bad"].message.startswith("Cluster bad could not be parsed: its ")
    assert (await failure(reader.read("bad"))).reason == "InvalidResponse"


@pytest.mark.parametrize(
    ("how", "rule", "reason", "words"),
    [
        (503, {}, "ProviderUnavailable", "server errors"),
        (429, {}, "RateLimited", "throttling"),
        (401, {}, "InvalidCredentials", "rejected a new access token"),
        (403, {}, "PermissionDenied", "Grant roles/"),
        (403, {"reason": "CONSUMER_INVALID"}, "PermissionDenied", "Check spec.project"),
        (403, {"reason": "BILLING_DISABLED"}, "PermissionDenied", "Billing is off"),
        (403, {"reason": "SERVICE_DISABLED"}, "ApiDisabled", "gcloud services enable"),
        (400, {}, "InvalidResponse", "us-central1 is a region"),
        (404, {"body": "<html>Not Found</html>"}, "InvalidResponse", "us-central1 is a region"),
        (404, {"body": {"error": {"code": 404}}}, "InvalidResponse", "does not serve"),
        (404, {"inside_200": True}, "InvalidResponse", "error under HTTP 200"),
        ("html", {}, "InvalidResponse", "JSON object"),
        ("blank", {}, "InvalidResponse", "JSON object"),
        ("redirect", {}, "InvalidResponse", "Redirects are not followed"),
        ("cut", {}, "ProviderUnavailable", "connection"),
    ],
)
async def test_a_fault_is_named_the_same_way_each_time_and_never_means_gone(
    sim, connect, provider, how, rule, reason, words
):
    sim.add_cluster(provider, "llm")
    sim.fail(how, service=SERVICES[provider], **rule)
    reader = connect(provider)
    first, second = await failure(reader.list()), await failure(reader.list())
    assert first.fault == second.fault
    assert (first.reason, words in str(first)) == (reason, True)
    assert (await failure(reader.read("llm"))).reason == reason
    assert not sim.traffic.requests(path="/redirected")


async def test_a_mistyped_region_is_named(connect):
    error = await failure(connect(location="us-centrall1").read("llm"))
    assert "us-centrall1 is a region" in str(error)
    assert "enrolled" in str(error)


async def test_only_not_found_to_a_get_means_gone(sim, connect, provider):
    cluster = sim.add_cluster(provider, "llm")
    reader = connect(provider)
    assert (await reader.read("llm")).unpack().state == "Running"
    for body in ({}, {"name": "projects/p/locations/l/clusters/other"}):
        with sim.fail("empty", action="get", body=body):
            assert "its name" in str(await failure(reader.read("llm")))
    with sim.fail(404, action="list"):
        assert (await failure(reader.list())).reason == "InvalidResponse"
    sim.remove_cluster(cluster)
    assert await reader.read("llm") is None


@pytest.mark.parametrize("cluster_id", ["..", "a/b", "a?b", "llm:callSlurmRestApi", ""])
async def test_an_id_cannot_reach_another_path(sim, connect, cluster_id):
    await failure(connect().read(cluster_id))
    assert sim.traffic.count() == 0


async def test_an_incomplete_listing_has_a_gap_or_fails(sim, connect, provider):
    for name in "abc":
        sim.add_cluster(provider, name)
    reader = connect(provider)
    with sim.fail("partial", action="list"):
        listing = await reader.list()
        assert (set(listing.entries), listing.fault.reason) == (set("abc"), "ProviderUnavailable")
    sim.options.page_size = 2
    with sim.fail(503, action="list", page=2):
        await failure(reader.list())
    assert (await reader.list()).fault is None


async def test_strange_lists(sim, connect, provider):
    reader, key = connect(provider), LIST_KEYS[provider]
    for body in ({key: {}}, {key: "none"}, {"nextPageToken": 7}, '{"nextPageToken": "\\ud800"}'):
        with sim.fail("empty", action="list", body=body):
            assert (await failure(reader.list())).reason == "InvalidResponse"
    with sim.fail("empty", action="list", body={"nextPageToken": "again"}):
        assert "circle" in str(await failure(reader.list()))
    items = [{"name": "x/llm"}, 7, {"name": "x/not valid"}, {"name": "x/llm"}]
    with sim.fail("empty", action="list", body={key: items}):
        listing = await reader.list()
        assert (list(listing.entries), listing.unnamed) == (["llm"], 2)


async def test_pages_are_bounded(sim, connect, monkeypatch):
    monkeypatch.setitem(client.Client.pages.__kwdefaults__, "limit", 2)
    sim.options.page_size = 1
    for name in "abc":
        sim.add_cluster("Vertex", name)
    assert "more than 2 pages" in str(await failure(connect().list()))


async def test_vertex_gets_only_what_its_list_leaves_out(sim, connect):
    sim.add_cluster("Vertex", "llm").add_event("VM_REBOOT", "Rebooted llm-gpu-0")
    reader = connect()
    listed = await snapshot(reader)
    assert sim.traffic.count(action="get") == 0
    assert [(event.action, event.origin) for event in listed.events] == [("VM_REBOOT", "Provider")]
    sim.options.vertex_nodes = "get"
    assert await snapshot(reader) == listed
    assert sim.traffic.count(action="get") == 1
    sim.options.vertex_nodes = "never"
    assert (await snapshot(reader)).nodes == ()


async def test_the_recorded_empty_list(sim, connect, google_data):
    sim.fail("empty", body=json.loads((google_data / "captured/aiplatform.list.empty.json").read_text()))
    assert await connect().list() == protocol.Listing(entries={})


async def test_the_cluster_apis_are_asked_for_pages_of_100(sim, connect, provider):
    sim.add_cluster(provider, "llm", nodes=150)
    assert len((await snapshot(connect(provider))).nodes) == 151
    lists = [each for each in sim.traffic.requests() if each.service != "oauth2"]
    expected = ["list"] if provider == "Vertex" else ["list", "operations", "nodes", "nodes"]
    assert [(each.action, *each.query["pageSize"]) for each in lists] == [(each, "100") for each in expected]


async def test_a_vertex_cluster_that_is_only_shuffled_is_not_parsed_again(sim, connect):
    sim.add_cluster("Vertex", "llm", nodes=16)
    reader, sim.options.shuffle = connect(), True
    first, second = [(await reader.list()).entries["llm"] for _ in range(2)]
    assert second is first


async def test_a_cluster_with_too_many_nodes_fails_alone(sim, connect, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITEMS", 10)
    sim.add_cluster("Vertex", "large", nodes=11)
    sim.add_cluster("Vertex", "small", nodes=4)
    entries = (await connect().list()).entries
    assert "nodesStatus has more than 10 items, which is the limit" in entries["large"].result.message
    assert entries["small"].result.unpack().state == "Running"


async def test_the_pages_of_a_list_are_added_up(sim, connect, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LIST_BYTES", 20_000)
    sim.options.page_size = 1
    for index in range(20):
        sim.add_cluster("Vertex", f"c{index}")
    with pytest.raises(errors.InvalidResponse, match="the limit for all the pages of a list"):
        await connect().list()
