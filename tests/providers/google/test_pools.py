"""Clusters that Cluster Director's v1 cannot describe: those without Slurm, and pools reserved by block."""

import itertools

import pytest

from tests.controllers.rig import Rig, meta
from tests.providers.google.polling import by_name, detail_data, poll, snapshot
from trainingclusters.api.node import NodeStatus
from trainingclusters.controllers.node.decide import NodeSet
from trainingclusters.model.facts import Detail
from trainingclusters.providers.errors import InvalidResponse, ProviderUnavailable
from trainingclusters.sandbox.simulator.model import MARKER, Pool

DIRECTOR = "ClusterDirector"
ZONE = "us-central1-b"
RESERVATION = f"projects/demo-project/zones/{ZONE}/reservations/llm-gpu"
BLOCK = Pool("gpu", 2, consumption="Reservation", reserved_by="reservationBlock", zone=ZONE)
EXISTING = Pool("old", 2, consumption="Reservation", existing=True, zone="us-central1-c")
REFUSALS = pytest.mark.parametrize(
    ("status", "reason"), [(403, "PermissionDenied"), (404, "NotOffered"), (501, "NotOffered")]
)


@pytest.fixture
def reader(connect):
    return connect(DIRECTOR)


def add(sim, *pools, slurm=False):
    return sim.add_cluster(DIRECTOR, "llm", pools=pools, slurm=slurm, login_nodes=0)


def unavailable_parts(cluster):
    return [(each.detail, each.reason) for each in cluster.unavailable]


async def test_a_cluster_without_slurm_is_mirrored(sim, reader):
    add(sim, BLOCK, Pool("cpu", 1, "n2-standard-8"))
    found = await snapshot(reader)
    assert (found.orchestrator.type, found.slurm_state_missing, found.unavailable) == (
        "ComputeEngine",
        None,
        (),
    )
    assert [(p.id, p.zone, p.machine_type, p.node_counts.desired) for p in found.pools] == [
        ("cpu", "us-central1-a", "n2-standard-8", 1),
        ("gpu", ZONE, "a4-highgpu-8g", 2),
    ]
    assert [(node.pool, node.ready) for node in found.nodes] == [("cpu", True), ("gpu", True), ("gpu", True)]
    assert [store.mount for store in found.storage] == ["/home", "/scratch"]
    assert MARKER.encode() not in found.to_json()
    assert Rig(readiness={"minReadyAccelerators": 16}).see(found).says() == ("True", "Running")


@pytest.mark.parametrize("status", [200, 403])
async def test_its_details_are_read_in_each_nodes_zone(sim, reader, status):
    add(sim, BLOCK, EXISTING).suspect_node(3)
    sim.options.director_beta_status = status
    vms = (await detail_data(reader, Detail.INSTANCES)).nodes
    assert len({each.internal_ip for each in vms.values()}) == 4
    assert (await detail_data(reader, Detail.HEALTH)).nodes["llm-old-1"].suspicion
    assert (await detail_data(reader, Detail.USAGE)).nodes["llm-old-0"].usage.gpu_percent == 90


async def test_existing_vms_have_no_desired_size(sim, reader):
    add(sim, BLOCK, EXISTING)
    found = await snapshot(reader)
    assert by_name(found)["llm-old-0"].pool == "old"
    assert unavailable_parts(found) == [("Pools/Size", "NotOffered")]
    assert Rig(readiness={"minReadyNodes": "50%"}).see(found).says() == ("Unknown", "CapacityUnknown")
    assert Rig(readiness={"minReadyNodes": 4}).see(found).says() == ("True", "Running")


async def test_a_node_that_could_be_in_two_pools_is_in_neither(sim, reader):
    add(sim, EXISTING, Pool("older", 1, consumption="Reservation", existing=True, zone=EXISTING.zone))
    found = await snapshot(reader)
    assert {node.pool for node in found.nodes} == {None}
    assert ("Pools/Nodes", "NotOffered") in unavailable_parts(found)
    assert Rig(readiness={"pool": "old"}).see(found).says() == ("False", "InsufficientCapacity")


async def test_without_slurm_no_node_is_left_out_as_asleep(sim, reader):
    add(sim, EXISTING).set_node([0, 1], state="off")
    found = await snapshot(reader)
    assert [node.state for node in found.nodes] == ["Stopped", "Stopped"]
    assert Rig().see(found).says() == ("False", "InsufficientCapacity")


async def test_clusters_that_share_a_vm_both_get_its_details(sim, reader):
    vm = add(sim, BLOCK, slurm=True).node(0)
    sim.add_cluster(DIRECTOR, "other", slurm=False)
    node = {"name": "nodes/worker", "zone": ZONE, "computeEngineDetails": {"instance": f"i/{vm.name}"}}
    sim.fail("empty", path="/other/nodes", body={"nodes": [node]})
    found = await reader.detail(Detail.INSTANCES, await poll(reader))
    assert found["other"].unpack().nodes["worker"] == found["llm"].unpack().nodes[vm.name]


@pytest.mark.parametrize("slurm", [True, False])
@pytest.mark.parametrize(
    ("reserved_by", "path"),
    [
        ("reservation", ""),
        ("reservationBlock", "/reservationBlocks/block-1"),
        ("reservationSubBlock", "/reservationBlocks/block-1/reservationSubBlocks/subblock-1"),
    ],
)
async def test_a_reserved_pool_has_its_reservation_and_zone(sim, reader, slurm, reserved_by, path):
    add(sim, Pool("gpu", 0, consumption="Reservation", reserved_by=reserved_by, zone=ZONE), slurm=slurm)
    found = await snapshot(reader)
    assert [(p.consumption, p.reservation, p.zone) for p in found.pools] == [
        ("Reservation", RESERVATION + path, ZONE)
    ]
    assert found.unavailable == ()
    assert sim.traffic.count(action="get_beta") == (not slurm or bool(path))


async def test_the_vms_of_a_block_are_found_when_the_nodes_list_is_refused(sim, reader):
    add(sim, BLOCK, slurm=True)
    sim.options.director_nodes_status = 403
    assert list(by_name(await snapshot(reader))) == ["llm-gpu-0", "llm-gpu-1"]


@REFUSALS
@pytest.mark.parametrize("slurm", [True, False])
async def test_a_refused_description_is_named_and_heals(sim, reader, slurm, status, reason):
    add(sim, BLOCK, slurm=slurm)
    before = await snapshot(reader)
    sim.options.director_beta_status = status
    found = await snapshot(reader)
    assert unavailable_parts(found) == [("Pools", reason)]
    assert [(pool.zone, pool.reservation) for pool in found.pools] == [(ZONE, None)] * slurm
    assert (found.remote, by_name(found).keys()) == (before.remote, by_name(before).keys())
    sim.options.director_beta_status = 200
    assert await snapshot(reader) == before


async def test_an_orchestrator_that_is_not_known_is_named(sim, reader):
    add(sim, BLOCK)
    sim.fail("empty", action="get_beta", body={"name": "clusters/llm", "orchestrator": {"other": {}}})
    sim.fail("empty", action="nodes", body={"nodes": [{"name": "nodes/a", "zone": "?", "state": "ACTIVE"}]})
    assert unavailable_parts(await snapshot(reader)) == [("Pools", "NotOffered"), ("Zones", "NotOffered")]


@pytest.mark.parametrize(("how", "error"), [(503, ProviderUnavailable), ("empty", InvalidResponse)])
async def test_a_failed_description_is_not_a_refusal(sim, reader, how, error):
    add(sim, BLOCK)
    sim.fail(how, action="get_beta")
    with pytest.raises(error):
        await poll(reader)


async def test_a_resize_shows_and_a_shuffle_does_not(sim, reader):
    cluster = add(sim, BLOCK, EXISTING, Pool("cpu", 1))
    first = await poll(reader)
    sim.options.shuffle = True
    assert await poll(reader) == first
    cluster.add_pool(Pool("more", 3))
    assert sum(pool.node_counts.desired or 0 for pool in (await snapshot(reader)).pools) == 6


READINESS_SPECS = [
    None,
    {"minReadyNodes": 2},
    {"minReadyNodes": "100%"},
    {"minReadyAccelerators": 16},
    {"pool": "gpu"},
    {"acceleratorModels": ["B200"]},
]


@pytest.mark.parametrize("broken", [[0], [0, 1]])
@pytest.mark.parametrize(("slurm", "pool"), [(True, BLOCK), (False, BLOCK), (False, EXISTING)])
async def test_lost_access_makes_nothing_ready_and_deletes_no_node(sim, reader, slurm, pool, broken):
    add(sim, pool, slurm=slurm).fail_node(broken)
    whole = await snapshot(reader)
    for beta, nodes in itertools.product([200, 403], repeat=2):
        sim.options.director_beta_status, sim.options.director_nodes_status = beta, nodes
        found = await snapshot(reader)
        if nodes == 403 and not slurm:
            assert found.nodes is None
        for readiness in READINESS_SPECS:
            rig = Rig(readiness=readiness).see(whole)
            was_ready = rig.status.ready
            assert was_ready or not rig.see(found).see(found).status.ready, (beta, nodes, readiness)
        node_set = NodeSet(rig.see(found).observation, rig.source.spec)
        for node in whole.nodes:
            assert not node_set.proves_gone(node.name, meta(node.name), NodeStatus(**node.to_wire()))
