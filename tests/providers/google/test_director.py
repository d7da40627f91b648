import pytest

from tests.providers.google.polling import by_name, detail_data, poll, snapshot
from trainingclusters.model.facts import Detail
from trainingclusters.providers.errors import PermissionDenied, ProviderUnavailable, RateLimited
from trainingclusters.sandbox.simulator.model import Pool

DIRECTOR = "ClusterDirector"


@pytest.fixture
def reader(connect):
    return connect(DIRECTOR)


async def test_a_poll_costs_two_calls_and_one_for_each_cluster(sim, reader):
    for name in "abc":
        sim.add_cluster(DIRECTOR, name)
    await poll(reader)
    counts = [
        sim.traffic.count(action=action) for action in ("list", "operations", "nodes", "get", "instances")
    ]
    assert counts == [1, 1, 3, 0, 0]


@pytest.mark.parametrize(("times", "nodes"), [(1, 150), (None, 100)])
async def test_an_empty_last_page_is_believed_only_when_it_repeats(sim, reader, times, nodes):
    sim.add_cluster(DIRECTOR, "llm", nodes=150, login_nodes=0)
    sim.fail("empty", action="nodes", page=2, times=times)
    assert len((await snapshot(reader)).nodes) == nodes
    assert sim.traffic.count(action="nodes") == 4


async def test_failed_operations(sim, reader):
    cluster = sim.add_cluster(DIRECTOR, "llm")
    cluster.fail_operation("update", "No capacity")
    found = await snapshot(reader)
    assert (found.state, found.failed_update) == ("Running", "The last update failed: No capacity")
    cluster.fail_operation("delete", "In use")
    found = await snapshot(reader)
    assert (found.state, found.detail) == ("Error", "The delete failed: In use")
    sim.options.director_nodes_status = 403
    assert (await snapshot(reader)).state == "Error"
    sim.options.director_nodes_status = 200
    cluster.recover_node(0)
    assert (await snapshot(reader)).state == "Running"


async def test_without_operations_nothing_is_running(sim, reader):
    sim.add_cluster(DIRECTOR, "llm")
    await poll(reader)
    sim.access.deny("hypercomputecluster.operations.list")
    for call in (reader.list, lambda: reader.read("llm")):
        with pytest.raises(PermissionDenied, match=r"hypercomputecluster\.operations\.list"):
            await call()


async def test_incomplete_operations_fail_the_listing(sim, reader):
    sim.fail("partial", action="operations")
    with pytest.raises(ProviderUnavailable):
        await reader.list()


async def test_an_unlisted_cluster_is_judged_on_fresh_operations(sim, reader):
    await reader.list()
    sim.add_cluster(DIRECTOR, "llm", phase="error")
    assert (await reader.read("llm")).unpack().state == "Error"


async def test_dynamic_nodes_count_only_while_they_exist(sim, reader):
    cluster = sim.add_cluster(DIRECTOR, "llm", pools=[Pool("gpu", 2, dynamic=3)], login_nodes=0)
    cluster.set_node("llm-gpu-1", state="off")
    cluster.recover_node("llm-gpu-4")
    found = await snapshot(reader)
    states = [(node.name, node.state) for node in found.nodes]
    assert states == [("llm-gpu-0", "Running"), ("llm-gpu-1", "Stopped"), ("llm-gpu-4", "Running")]
    assert (found.pools[0].node_counts.desired, found.pools[0].node_counts.max) == (2, 5)


async def test_login_nodes_appear_when_the_nodes_list_lacks_them(sim, reader):
    sim.options.director_lists_login_nodes = False
    sim.add_cluster(DIRECTOR, "llm")
    login = by_name(await snapshot(reader))["llm-login-001"]
    assert (login.role, login.pool, login.state) == ("Login", "login", "Unknown")
    assert (await detail_data(reader, Detail.INSTANCES)).nodes["llm-login-001"].external_ip


@pytest.mark.parametrize(
    ("status", "reason"), [(403, "PermissionDenied"), (404, "NotOffered"), (501, "NotOffered")]
)
async def test_a_refused_nodes_list_falls_back_cheaply_and_heals(sim, reader, status, reason):
    for name in ("llm", "llm2", "b", "c"):
        sim.add_cluster(DIRECTOR, name, pools=[Pool("gpu", 2, consumption="Reservation")])
    sim.options.director_nodes_status = status
    for _ in range(2):
        sim.traffic.clear()
        found = await snapshot(reader)
        assert [sim.traffic.count(action=action) for action in ("nodes", "instances")] == [1, 1]
    assert [(node.name, node.role, node.state, node.health) for node in found.nodes] == [
        ("llm-gpu-0", "Compute", "Running", "Unknown"),
        ("llm-gpu-1", "Compute", "Running", "Unknown"),
        ("llm-login-001", "Login", "Running", "Unknown"),
    ]
    assert (found.vms_only, found.node_source, found.pools[0].accelerator_count) == (
        True,
        "ComputeEngine",
        8,
    )
    assert [(each.detail, each.reason) for each in found.unavailable] == [("Nodes", reason)]
    sim.options.director_nodes_status = 200
    healed = [each.unpack() for each in (await poll(reader)).values()]
    assert {(each.vms_only, each.unavailable, each.node_source) for each in healed} == {(False, (), DIRECTOR)}


async def test_one_refused_cluster_does_not_hide_the_nodes_of_the_others(sim, reader):
    for name in "abc":
        sim.add_cluster(DIRECTOR, name)
    await poll(reader)
    sim.fail(403, path="/a/nodes")
    for _ in range(2):
        assert [each.unpack().vms_only for each in (await poll(reader)).values()] == [True, False, False]


async def test_with_compute_refused_too_nodes_are_unseen(sim, reader):
    for name in ("llm", "b"):
        sim.add_cluster(DIRECTOR, name)
    sim.options.director_nodes_status = 403
    sim.access.deny("compute.instances.list")
    found = await snapshot(reader)
    assert found.nodes is None
    assert "hypercomputecluster.nodes.list" in found.unavailable[0].message
    assert "roles/compute.viewer" in found.unavailable[0].message
    assert sim.traffic.count(action="instances") == 1


@pytest.mark.parametrize(
    ("how", "error"),
    [(503, ProviderUnavailable), ("throttle", RateLimited), ("partial", ProviderUnavailable)],
)
@pytest.mark.parametrize("action", ["nodes", "instances"])
async def test_a_failure_is_not_a_refusal(sim, reader, action, how, error):
    sim.add_cluster(DIRECTOR, "llm")
    sim.options.director_nodes_status = 200 if action == "nodes" else 403
    sim.fail(how, action=action)
    with pytest.raises(error):
        await poll(reader)
    assert sim.traffic.count(action="instances") == (action == "instances")


async def test_a_cluster_deleted_after_the_listing_is_gone_and_no_refusal(sim, reader):
    doomed = sim.add_cluster(DIRECTOR, "doomed")
    sim.add_cluster(DIRECTOR, "llm")
    await reader.list()
    sim.remove_cluster(doomed)
    assert await reader.read("doomed") is None
    assert not (await reader.read("llm")).unpack().vms_only


async def test_a_cluster_deleted_before_its_vms_are_listed_is_gone_and_has_not_lost_them(sim, reader):
    sim.options.director_nodes_status = 403
    doomed = sim.add_cluster(DIRECTOR, "doomed")
    await poll(reader)
    await reader.list()
    sim.remove_cluster(doomed)
    sim.fail(403, action="nodes")
    assert await reader.read("doomed") is None


async def test_a_cluster_that_has_no_vms_is_checked_to_exist_only_once(sim, reader):
    sim.options.director_nodes_status = 403
    sim.add_cluster(DIRECTOR, "llm", nodes=0, login_nodes=0)
    for _ in range(3):
        assert (await snapshot(reader)).nodes == ()
    assert sim.traffic.count(action="get") == 1


async def test_no_cluster_is_given_the_vms_of_another(sim, reader):
    sim.options.director_nodes_status = 403
    sim.add_cluster(DIRECTOR, "a", pools=[Pool("b-c", 1), Pool("b", 1)], login_nodes=0).remove_node("a-b-c-0")
    sim.add_cluster(DIRECTOR, "a-b", pools=[Pool("c", 2), Pool("d", 1)], login_nodes=0)
    found = await poll(reader)
    assert list(by_name(found["a"].unpack())) == ["a-b-0"]
    assert list(by_name(found["a-b"].unpack())) == ["a-b-d-0"]


async def test_a_vm_is_found_when_it_is_not_named_as_its_node(sim, reader):
    vm = sim.add_cluster(DIRECTOR, "llm").node(2)
    node = {"name": "nodes/worker", "computeEngineDetails": {"instance": f"instances/{vm.name}"}}
    sim.fail("empty", action="nodes", body={"nodes": [node]})
    assert (await detail_data(reader, Detail.INSTANCES)).nodes["worker"].instance_id == vm.instance_id
