"""From Slurm's replies to a status. In tests/e2e/slurm, real jobs check what we make of the states."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.incident.replay import Replay
from tests.controllers.rig import START, Rig
from tests.providers.slurm.replies import SPEC, node, number, reservation, snapshot
from trainingclusters.cli.commands.fleet import accelerators_by_model
from trainingclusters.providers.slurm import cluster, reservations, topology, wire
from trainingclusters.providers.slurm.hostlists import Expander

ASLEEP = "IDLE+CLOUD+POWERED_DOWN"


def rig(seen, **readiness):
    return Rig(location=None, readiness=readiness, details=["Instances"], **SPEC).see(seen)


def recorded(folder, version, nodes_version=None):
    def read(kind, version):
        return wire.decode(kind, (folder / f"{version}-{kind.resource}.json").read_bytes())

    nodes = read(wire.Nodes, nodes_version or version)
    now = wire.Number(set=True, number=1798556161).time
    reserved = reservations.by_node(read(wire.Reservations, version).items, nodes, Expander(), now)
    return rig(cluster.snapshot(nodes, read(wire.Partitions, version).items, reserved, {})).status


@pytest.mark.parametrize("version", ["v0.0.40", "v0.0.42"])
def test_the_recording_of_24_11(slurm_data, version):
    status = recorded(slurm_data / "24.11", "v0.0.42", version)
    nodes = {each.name: each for each in status.nodes_status}
    assert {name for name, each in nodes.items() if not each.ready} == {"h100-4", "cpu-2", "a100-1"}
    assert [nodes[f"h100-{n}"].accelerators.free for n in range(1, 9)] == [0, 5, 0, 0, 8, 8, 0, 8]
    assert nodes["h100-4"].detail == "ECC errors on GPU 3"
    assert status.accelerator_counts.to_wire() == {
        "desired": 68,
        "total": 68,
        "ready": 56,
        "allocated": 12,
        "free": 29,
    }
    assert [(each.nodes, each.accelerators) for each in status.maintenance] == [(2, 16)]
    assert {each.id: each.node_counts.idle for each in status.pools} == {"a100x4": 0, "cpu": 1, "h100x8": 3}


def test_the_recording_of_25_11(slurm_data):
    status = recorded(slurm_data / "25.11", "v0.0.44")
    assert status.remote.name == "hpc"
    assert {each.id: (each.accelerator_model, each.node_counts.ratio) for each in status.pools} == {
        "cpu": (None, "2/4"),
        "h100x4": ("H100", "2/2"),
        "gpux4": (None, "2/2"),
    }


@pytest.mark.parametrize(
    ("gres", "features", "pool", "model", "gpus"),
    [
        ("gpu:nvidia_h100_80gb_hbm3:8(S:0-1)", [], "h100x8", "H100", 8),
        ("gpu:h100:4(S:0,2),gpu:h100:4(S:1,3),shard:h100:64(S:0-3),mps:800", [], "h100x8", "H100", 8),
        ("gpu:4", ["ib", "rack-a10"], "gpux4", None, 4),
        ("gpu:4", ["ib", "GPU_A100"], "a100x4", "A100", 4),
        ("gpu:4", ["a100", "h100"], "gpux4", None, 4),
        ("gpu:h100:8", ["a100"], "h100x8", "H100", 8),
        ("gpu:v100:no_consume:2,nic:4", [], "v100x2", "V100", 2),
        ("gpu:a100:3,gpu:1g.10gb:7", [], "a100x3", "A100", 3),
        ("gpu:nvidia_a100_3g.20gb:2", [], "mig", None, 0),
        ("bandwidth:lustre:no_consume:4G", ["h100"], "cpu", None, 0),
    ],
)
def test_a_pool_is_the_nodes_of_one_model_and_count(gres, features, pool, model, gpus):
    (found,) = snapshot(node("n", gres=gres, features=features)).pools
    assert (found.id, found.accelerator_model, found.accelerator_count) == (pool, model, gpus)


@pytest.mark.parametrize(
    ("fields", "free"),
    [
        ({"gres_used": "gpu:h100:3(IDX:0,2,5)"}, 5),
        ({"gres_used": "gpu:(null):3(IDX:0-2)"}, 5),
        ({"gres_used": "gpu:h100:1(IDX:0),mps:h100:50(IDX:1)"}, 0),
        ({"gres_used": "gpu:h100:1(IDX:0)", "owner": "someone"}, 0),
        ({"gres_used": ""}, None),
    ],
)
def test_what_is_free_on_a_partly_used_node(fields, free):
    assert (
        rig(snapshot(node("n", "MIXED", **fields), node("c", gres=""))).status.accelerator_counts.free == free
    )


def test_a_node_with_several_models_counts_towards_each():
    seen = snapshot(node("both", gres="gpu:a100:2,gpu:v100:4"), node("one", gres="gpu:a100:8"))
    assert {model: each.ready for model, each in accelerators_by_model(rig(seen).status).items()} == {
        "A100": 10,
        "V100": 4,
    }
    for models, most in (["v100"], 4), (["A100"], 10), (["A100", "V100"], 14):
        assert rig(seen, acceleratorModels=models, minReadyAccelerators=most).status.ready
        assert not rig(seen, acceleratorModels=models, minReadyAccelerators=most + 1).status.ready


def test_desired_nodes_are_those_configured_less_future_and_sleeping_ones():
    states = ["IDLE", "FUTURE", ASLEEP, f"{ASLEEP}+DRAIN", "DOWN+CLOUD+POWERED_DOWN", "IDLE+POWERING_DOWN"]
    counts = rig(snapshot(*(node(f"n{n}", each) for n, each in enumerate(states)))).status.node_counts
    assert (counts.desired, counts.max, counts.ready, counts.unhealthy) == (3, 5, 1, 2)


PARTITIONED = snapshot(
    node("a", partitions=["train"]),
    node("b", partitions=["train", "old"]),
    node("c", "IDLE+DRAIN", partitions=["debug"]),
    node("d", partitions=["debug", "secret"]),
    node("e", ASLEEP, partitions=["train"]),
    node("f", ASLEEP, "gpu:l4:1", partitions=["old"]),
    partitions=["train", "debug", "empty"],
    down=["old"],
)


@pytest.mark.parametrize(
    ("readiness", "reason", "words"),
    [
        ({"partition": "train", "minReadyNodes": "100%"}, "Running", "2 nodes in partition train"),
        ({"partition": "train", "minReadyAccelerators": 17}, "InsufficientCapacity", "16 of the 17"),
        ({"partition": "debug", "minReadyNodes": "50%"}, "Running", "1 node in partition debug"),
        ({"partition": "debug", "minReadyNodes": "51%"}, "InsufficientCapacity", "1 of the 2"),
        ({"partition": "secret"}, "Running", "8 accelerators in partition secret"),
        ({"partition": "old", "minReadyNodes": 0}, "InsufficientCapacity", "Partition old is DOWN"),
        ({"partition": "empty"}, "InsufficientCapacity", "has a node in partition empty"),
        ({"partition": "Train"}, "PartitionNotFound", "debug, empty, old, secret, train"),
        ({"partition": "train", "pool": "l4x1"}, "PoolNotFound", "in partition train are: h100x8"),
        ({"pool": "l4x1"}, "InsufficientCapacity", "No partition that is up"),
    ],
)
def test_readiness_for_one_partition(readiness, reason, words):
    found = rig(PARTITIONED, **readiness)
    assert found.says()[1] == reason
    assert words in found.message


def test_a_sleeping_cluster_is_ready_only_while_a_partition_could_wake_it():
    assert rig(snapshot(node("n", ASLEEP))).status.ready
    assert not rig(snapshot(node("n", ASLEEP), partitions=(), down=["train"])).status.ready
    assert not rig(snapshot(node("n", ASLEEP, partitions=[]), partitions=())).status.ready
    assert rig(snapshot()).says() == ("Unknown", "CapacityUnknown")


def test_a_reservation_counts_before_slurm_has_flagged_its_nodes():
    reserved = [
        reservation("n[1-2]"),
        reservation("n2", "MAINT"),
        reservation("n3", "MAINT", start=-60, end=0),
    ]
    status = rig(snapshot(*(node(f"n{n}") for n in (1, 2, 3)), reserved=reserved)).status
    assert [(each.ready, each.accelerators.free) for each in status.nodes_status] == [
        (True, 0),
        (False, 0),
        (True, 8),
    ]
    assert status.node_counts.idle == 1


def test_a_maintenance_reservation_ends_ready_when_it_comes_near_with_no_change_in_slurm():
    reserved = [
        reservation("n", "MAINT", start=9000, end=9999),
        reservation("n", "MAINT", start=3660, end=7200),
    ]
    seen = snapshot(node("n"), reserved=reserved)
    found = rig(seen, noMaintenanceWithin="1h").see(seen)
    assert (found.says(), found.says("MaintenanceScheduled")[0]) == (("True", "Running"), "True")
    assert (found.result.requeue_at, found.result.settled) == (START + timedelta(seconds=60), False)
    assert found.wait(58).says() == ("False", "InsufficientCapacity")
    assert [each.detail for each in found.status.unavailable] == ["Topology"]


def test_maintenance_on_powered_down_nodes_is_announced_and_counts_against_them():
    def judged(due, **readiness):
        nodes = [node("a", ASLEEP), node("b", ASLEEP), node("c", ASLEEP, partitions=["debug"])]
        reserved = [reservation(due, "MAINT", start=300)]
        return rig(snapshot(*nodes, partitions=["train", "debug"], reserved=reserved), **readiness)

    readiness = {"partition": "train", "noMaintenanceWithin": "24h"}
    assert judged("a,b", **readiness).message.endswith("in partition train has maintenance within 24h.")
    assert (judged("a,b", **readiness).status.ready, judged("a,c", **readiness).status.ready) == (False, True)
    assert (judged("a,b,c").status.ready, judged("a,b,c").status.maintenance[0].nodes) == (True, 3)


def test_a_reason_that_outlives_its_fault_is_not_shown():
    nodes = snapshot(node("a", reason="ECC"), node("b", "IDLE+MAINTENANCE", reason="ECC")).nodes
    assert [each.detail for each in nodes] == [None, "Slurm has it as IDLE+MAINTENANCE"]


def outages(*reads):
    replay = Replay(**SPEC)
    for each in reads:
        replay.see(each if not isinstance(each, str) else snapshot(node("n", each), node("other")))
    return replay.summary


def test_which_changes_are_outages():
    def in_down_partition(state):
        return snapshot(node("n", state), node("other"), partitions=(), down=["train"])

    recovered, waking = [("n", "Failure", "Recovered")], "IDLE+CLOUD+POWERING_UP+NOT_RESPONDING"
    assert outages("IDLE", "IDLE+DRAIN", "MIXED") == recovered
    assert outages("IDLE", "IDLE+NOT_RESPONDING", "DOWN+NOT_RESPONDING", "IDLE") == recovered
    assert outages("IDLE", "DOWN+CLOUD+POWERED_DOWN", ASLEEP) == recovered
    assert outages("IDLE", in_down_partition("IDLE+DRAIN"), in_down_partition("IDLE")) == recovered
    assert outages("IDLE", "IDLE+MAINTENANCE+RESERVED") == [("n", "Maintenance", "Open")]
    assert outages("IDLE", "DOWN", snapshot(node("other"))) == [("n", "Failure", "Removed")]
    assert outages("IDLE", in_down_partition("IDLE"), "IDLE") == []
    assert outages("IDLE", "UNKNOWN", "UNKNOWN", "IDLE") == []
    assert outages("IDLE", "UNKNOWN", "UNKNOWN+NOT_RESPONDING", "UNKNOWN", "IDLE") == recovered
    assert outages("IDLE", "IDLE+POWERING_DOWN", ASLEEP, waking, "IDLE+RESERVED", "IDLE+PLANNED") == []
    assert outages("IDLE", snapshot(node("n", ASLEEP), node("other"), node("new", waking))) == []


def test_a_nodes_reason_is_its_detail_and_dates_it():
    (found,) = snapshot(
        node("n", "IDLE+DRAIN", reason="Xid\x1b 79", reason_changed_at=number(1767225600))
    ).nodes
    assert (found.detail, found.provider_state, found.last_transition_time) == (
        "Xid  79",
        "IDLE+DRAIN",
        START,
    )


def test_topology_from_a_nodes_field_and_from_scontrol():
    def place(found):
        return found and (found.block, found.subblock)

    fields = ["", "default:b1", "default:core:spine:leaf2,other:b"]
    assert [place(topology.from_node_field(each)) for each in fields] == [
        None,
        ("b1", None),
        ("spine", "leaf2"),
    ]
    listing = """
        SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=n[1-2]
        SwitchName=alone Level=0 LinkSpeed=1 Nodes=n3
        SwitchName=spine Level=1 LinkSpeed=1 Nodes=n[1-2] Switches=leaf[1-2]
        BlockName=b1 BlockIndex=0 Nodes=n4 BlockSize=1
        AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[4-5] BlockSize=2
    """
    assert {name: place(each) for name, each in topology.from_scontrol(listing, Expander()).items()} == {
        **dict.fromkeys(("n1", "n2"), ("spine", "leaf1")),
        "n3": ("alone", None),
        "n4": ("b1", None),
    }


WORDS = st.sampled_from(["DRAIN", "RESERVED", "CLOUD", "POWERED_DOWN", "COMPLETING", "NEW_WORD", "PLANNED"])
GRES = st.lists(st.sampled_from([*"(),:=/", "gpu", "shard", "h100", "8", "3", "1K", "1g.5gb", "é"])).map(
    "".join
)
NODES = st.lists(
    st.tuples(st.sampled_from(["IDLE", "MIXED", "ALLOCATED", "DOWN"]), st.lists(WORDS), GRES, GRES),
    max_size=4,
)


@given(NODES, st.randoms())
def test_any_nodes_give_sound_counts_whatever_their_order(shapes, random):
    def nodes(order):
        return [
            node(f"n{n}", "+".join([base, *order(flags)]), "gpu:2," + gres[:14], gres_used=used)
            for n, (base, flags, gres, used) in order(list(enumerate(shapes)))
        ]

    seen = snapshot(*nodes(list))
    assert seen == snapshot(*nodes(lambda items: random.sample(items, len(items))))
    for each in seen.nodes:
        assert 0 <= (each.accelerators.free or 0) <= each.accelerators.total * each.ready
        assert not (each.ready and "NEW_WORD" in each.provider_state)


@pytest.mark.parametrize(
    ("state", "reason", "drain"),
    [
        ("MIXED+DRAIN", "debugging", {"reason": "debugging", "actor": "root"}),
        ("IDLE+DRAIN", "", {}),
        ("DOWN+DRAIN", "debugging", None),
        ("IDLE", "kept from an earlier drain", None),
    ],
)
def test_only_a_drain_with_a_reason_has_an_actor(state, reason, drain):
    (found,) = rig(snapshot(node("n", state, reason=reason, reason_set_by_user="root"))).status.nodes_status
    assert found.to_wire().get("drain") == drain
