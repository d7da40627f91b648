"""Taking information away never turns Ready on. The replies go through the real parsers."""

from dataclasses import dataclass, replace

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.controllers.rig import DENIED, Rig, failed, node, pool, snapshot
from tests.slurm import MEASURED, Row
from trainingclusters.model.facts import Detail, NodeCounts, State
from trainingclusters.providers import slurm_states
from trainingclusters.providers.google.parse import director, nodes, vertex
from trainingclusters.providers.google.parse.compute import Vm

MACHINE = "a3-highgpu-8g"
# Each state of a Cluster Director node, with the nearest in Vertex, and that of its VM.
STATES = {
    "ACTIVE": ("RUNNING", "RUNNING"),
    "CREATING": ("PREPARING", "RUNNING"),
    "REPAIRING": ("UPDATING", "RUNNING"),
    "FAILED": ("ERROR", None),
    "SUSPENDED": ("ERROR", "TERMINATED"),
    "UNPROVISIONED": ("ERROR", None),
}


@dataclass(frozen=True)
class World:
    provider: str
    static: int
    nodes: list[tuple[str, Row]]

    def named(self):
        return [(f"llm-gpu-{index}", str(index + 1), *each) for index, each in enumerate(self.nodes)]

    def snapshot(self, freshness):
        return self._vertex(freshness) if self.provider == "Vertex" else self._director(freshness)

    def _vertex(self, freshness):
        listed = [
            {"instanceName": name, "instanceId": vm, "nodePoolId": "gpu", "nodeState": STATES[state][0]}
            for name, vm, state, _ in self.named()
        ]
        pool = {
            "id": "gpu",
            "machineSpec": {"machineType": MACHINE},
            "scalingSpec": {"minNodeCount": self.static, "maxNodeCount": 9},
        }
        return vertex.snapshot(
            {
                "name": "llm",
                "nodePools": [pool],
                "orchestratorSpec": {"slurmSpec": {}},
                "clusterStatus": {"state": "RUNNING", "nodesStatus": listed if freshness == "all" else []},
            }
        )

    def _director(self, freshness):
        node_set = {"id": "gpu", "staticNodeCount": self.static, "maxDynamicNodeCount": 9}
        outline = director.base_snapshot({"name": "llm", "orchestrator": {"slurm": {"nodeSets": [node_set]}}})
        items = [
            {
                "name": name,
                "state": state,
                "slurmDetails": {"states": list(row.flags) if freshness == "all" else []},
                "computeEngineDetails": {"machineType": MACHINE, "state": vm}
                if (vm := STATES[state][1])
                else {},
            }
            for name, _, state, row in self.named()
        ]
        rows = nodes.rows({"nodes": [] if freshness == "no nodes" else items})
        if freshness == "only VMs":
            vms = [(name, vm, STATES[state][1], MACHINE) for name, vm, state, _ in self.named()]
            rows = [nodes.vm_row(Vm(*vm)) for vm in vms if vm[2]]
        found = nodes.with_nodes("llm", outline, rows).replace(state=State.RUNNING)
        if freshness in ("only VMs", "not even VMs"):
            found = found.replace(vms_only=True, slurm_state_missing="Grant it.", busy={})
        return found.replace(nodes=None) if freshness == "not even VMs" else found

    def series(self, *, present):
        return {
            name: {"slurm": slurm_states.parse(row.long) if present else None}
            for name, _, _, row in self.named()
        }


GOOD = st.tuples(st.just("ACTIVE"), st.sampled_from([row for row in MEASURED if row.ready]))
ANY = st.tuples(st.sampled_from([*STATES, "ACTIVE", "ACTIVE"]), st.sampled_from(MEASURED))
WORLDS = st.builds(
    World,
    st.sampled_from(["Vertex", "ClusterDirector", "ClusterDirector"]),
    st.sampled_from([0, 0, 1, 3]),
    st.lists(GOOD | ANY, min_size=1, max_size=3),
)
CONTRACTS = st.fixed_dictionaries(
    {},
    optional={
        "minReadyNodes": st.sampled_from([2, "100%"]),
        "minReadyAccelerators": st.just(16),
        "requireHealthy": st.just(True),
        "acceleratorModels": st.just(["h100"]),
    },
)
SIGHTS = ["no nodes", "no Slurm", "only VMs", "not even VMs"]
LOSSES = [*SIGHTS, "Health refused", "no series", "restart", "outage", "ten minutes"]


ROWS = {row.short: row for row in MEASURED}


@settings(max_examples=600)
@example(
    World("ClusterDirector", 0, [("ACTIVE", ROWS["maint"])]),
    {"minReadyNodes": 1},
    False,
    ["no nodes", "only VMs"],
)
@example(World("ClusterDirector", 0, [("ACTIVE", ROWS["idle~"])]), {"minReadyNodes": 1}, False, ["only VMs"])
@example(World("ClusterDirector", 0, [("UNPROVISIONED", ROWS["down~"])]), {}, False, ["no Slurm"])
@example(
    World("ClusterDirector", 0, [("UNPROVISIONED", ROWS["idle#"])]), {"minReadyNodes": 1}, False, ["only VMs"]
)
@given(WORLDS, CONTRACTS, st.booleans(), st.lists(st.sampled_from(LOSSES), min_size=1, max_size=5))
def test_taking_information_away_never_turns_ready_on(world, contract, health, losses):
    rig = Rig(readiness=contract, details=["Health"] if health else [])
    rig.detail(Detail.HEALTH, nodes=world.series(present=True)).see(world.snapshot("all"))
    at_first, freshness = rig.status, "all"
    for loss in losses:
        if loss in SIGHTS:
            freshness = loss
        elif loss == "Health refused":
            rig.detail(Detail.HEALTH, DENIED)
        elif loss == "no series":
            rig.detail(Detail.HEALTH, nodes=world.series(present=False))
        elif loss == "restart":
            rig.restart()
        if loss == "outage":
            rig.fail()
        else:
            rig.see(world.snapshot(freshness), after=600 if loss == "ten minutes" else 1)
        assert rig.status.ready <= at_first.ready, rig.message
        assert (rig.status.node_counts.ready or 0) <= at_first.node_counts.ready


def through_vms(*found, desired=2):
    """Without the signals of a nodes list."""
    vms = [each.replace(health="Unknown", unready_signals=None if each.ready else ("VM",)) for each in found]
    return snapshot(vms, desired=desired, vms_only=True)


def test_a_failed_node_without_a_vm_is_kept_until_its_pool_has_no_room_for_it():
    rig = Rig().see(snapshot([node(0), failed(1, instance_id=None)])).see(through_vms(node(0)))
    assert (rig.status.node_counts.total, rig.status.node_counts.unhealthy) == (2, 1)
    assert "NodesMissing" not in rig.reasons
    assert rig.see(through_vms(node(0), desired=1)).status.node_counts.total == 1


def test_what_only_a_vm_said_is_cleared_by_that_vm():
    rig = Rig(readiness={"minReadyNodes": 2}).see(through_vms(node(0), node(1, state="Stopped")))
    assert (rig.status.ready, rig.restart().see(through_vms(node(0), node(1))).status.ready) == (False, True)


def test_a_node_is_known_by_its_vm_where_that_has_another_name():
    rig = Rig().see(snapshot([failed(0)])).see(through_vms(node(7, instance_id="vm0"), desired=1))
    assert [(each.name, each.health) for each in rig.status.nodes_status] == [("n7", "Unhealthy")]


def test_more_unready_nodes_than_a_status_lists_are_not_forgotten():
    rig = Rig().see(snapshot([failed(index) for index in range(1010)]))
    rig.see(snapshot(None, desired=1010)).restart().see(through_vms(*map(node, range(1010)), desired=1010))
    assert rig.status.node_counts.ready == 0
    assert rig.see(snapshot(1010)).status.node_counts.ready == 1010


def test_a_node_stored_without_its_signals_is_remembered_too():
    rig = Rig().see(
        snapshot(
            [
                node(
                    0,
                    state="Unknown",
                    health="Unknown",
                    provider_state="ACTIVE",
                    detail="Slurm state NOT_RESPONDING",
                )
            ]
        )
    )
    rig.status = rig.status.replace(nodes_status=(rig.status.nodes_status[0].replace(unready_signals=None),))
    assert not rig.restart().see(through_vms(node(0), desired=1)).status.ready


def test_either_reading_of_slurm_clears_what_both_had_reported():
    drained = snapshot([node(0, health="Unhealthy", unready_signals=("Slurm",))])
    said = {"n0": {"slurm": slurm_states.parse("drained")}}

    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes=said).see(drained)
    rig.detail(Detail.HEALTH, DENIED).see(snapshot(1, busy={"n0": False}))
    assert (rig.status.nodes_status[0].ready, rig.says()) == (True, ("Unknown", "CapacityUnknown"))

    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes=said).see(drained)
    rig.detail(Detail.HEALTH, nodes={"n0": {"slurm": slurm_states.parse("idle")}})
    assert rig.see(through_vms(node(0), desired=1)).status.ready


def test_a_series_from_before_a_drain_does_not_clear_it():
    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes={"n0": {"slurm": slurm_states.parse("idle")}})
    rig.see(snapshot([node(0, health="Unhealthy", unready_signals=("Slurm",))]))
    assert not rig.see(through_vms(node(0), desired=1)).status.ready


def test_losing_a_machine_type_does_not_lower_a_share():
    known = snapshot([node(0), failed(1, pool="b")]).pools[0].replace(accelerator_model="H100")
    lost = known.replace(id="b", accelerator_model=None, accelerator_count=None)
    rig = Rig(readiness={"minReadyNodes": "100%", "acceleratorModels": ["H100"]})
    assert not rig.see(snapshot([node(0), node(1)], pools=[known, lost])).status.ready


def test_a_stored_ready_stands_in_for_health_only_so_long():
    seen = snapshot(1, slurm_state_missing="Add Health.")
    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes={"n0": {"slurm": {}}}).see(seen).restart()
    rig.observation = replace(rig.observation, first_seen=rig.now)
    assert (rig.see(seen).says()[1], rig.writes) == ("Running", 1)
    assert rig.see(seen, after=300).says()[1] == "CapacityUnknown"


DYNAMIC = (pool().replace(node_counts=NodeCounts(desired=0, max=4)),)


def only_vms(*found):
    return through_vms(*found).replace(
        pools=DYNAMIC, slurm_state_missing="Grant it.", lists_no_nodes=not found
    )


def test_health_shows_a_down_node_that_has_no_vm_until_slurm_lets_go_of_it():
    def says(state):
        return {"n0": {"slurm": slurm_states.parse(state), "pool": "gpu"}}

    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes=says("down~")).see(only_vms())
    assert (rig.says()[1], rig.status.node_counts.unhealthy) == ("InsufficientCapacity", 1)
    assert rig.restart().detail(Detail.HEALTH).see(only_vms()).says()[1] == "InsufficientCapacity"
    assert rig.detail(Detail.HEALTH, nodes=says("idle~")).see(only_vms()).status.ready


def test_a_dynamic_node_that_was_powering_down_is_not_missed():
    leaving = node(0, state="Stopping", health="Unknown", unready_signals=("Slurm",))
    rig = Rig().see(snapshot([leaving], pools=DYNAMIC)).see(only_vms())
    assert (rig.status.ready, rig.status.nodes_status) == (True, ())


def test_a_cluster_that_scales_to_zero_after_a_failure_is_believed_after_prune_after():
    empty = snapshot([], pools=DYNAMIC, lists_no_nodes=True)
    rig = Rig().see(snapshot([failed(0)], pools=DYNAMIC)).see(empty)
    rig.observation = replace(rig.observation, unchanged_since=rig.now)
    assert rig.see(empty, after=599).says()[1] == "CapacityUnknown"
    assert rig.wait(1).result.read_since == rig.now
    assert rig.see(empty).status.ready


def test_a_lagging_metric_does_not_power_down_a_node_that_the_list_has_at_work():
    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes={"n0": {"slurm": slurm_states.parse("idle~")}})
    assert rig.see(snapshot(1, busy={"n0": True})).status.ready


def test_failed_nodes_without_names_are_failed_nodes():
    found = vertex.snapshot(
        {
            "name": "llm",
            "nodePools": [{"id": "gpu", "scalingSpec": {"maxNodeCount": 4}}],
            "clusterStatus": {"state": "RUNNING", "nodesStatus": [{"nodeState": "ERROR"}] * 4},
        }
    )
    assert Rig().see(found).says()[1] == "InsufficientCapacity"
