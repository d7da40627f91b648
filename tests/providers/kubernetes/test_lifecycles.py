"""What platforms do to their nodes, step by step, and the incidents and availability that come of it."""

import pytest

from tests.controllers.incident.replay import Replay
from tests.providers.kubernetes.objects import GKE_POOL, P5, TYPE, node, resource_slice, snapshot
from tests.providers.kubernetes.test_cluster import FORBIDDEN, H100, REPLICAS, cordon, only, pools, verdicts

PRESENT = {"nvidia.com/gpu.present": "true"}
DISCOVERED = H100 | {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.machine": "DGXH100"}
A3 = {TYPE: "a3-highgpu-8g", GKE_POOL: "train"}
TERMINATION = "cloud.google.com/impending-node-termination"
UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


def replay(*steps, labels=P5, desired=None):
    """Each step has the options of the node n, or is None if it has gone. Its peer stays whole."""
    made = Replay(details=[])
    for step in ({}, *steps):
        changing = [] if step is None else [node(**{"labels": labels} | step)]
        made.see(snapshot(node("peer", labels), *changing, desired=desired))
    return made


def just_ready(**options):
    return {"usable": 0, "ready_for": 2} | options


@pytest.mark.parametrize(
    "steps",
    [
        # The node is uncordoned as soon as it is Ready, minutes before its driver has loaded.
        [cordon(15), {"ready": False, **cordon(15)}, just_ready()],
        # Calico reports that it has stopped.
        [cordon(15), {"ready": False, "conditions": ["NetworkUnavailable=True=CalicoIsDown"], **cordon(15)}],
        [{"usable": 0, "labels": P5 | {"nvidia.com/gpu.deploy.device-plugin": "paused-for-driver-upgrade"}}],
        [{"usable": 0, "labels": P5 | {"nvidia.com/gpu.deploy.device-plugin": "paused-for-mig-change"}}],
        [
            {"labels": P5 | {UPGRADE: "cordon-required"}},
            {"usable": 0, "labels": P5 | {UPGRADE: "validation-required"}},
        ],
    ],
)
def test_planned_work_is_never_a_failure(steps):
    assert replay(*steps, {}).summary == [("n", "Maintenance", "Recovered")]


@pytest.mark.parametrize(
    "steps",
    [
        [just_ready()],
        [cordon(15), just_ready(), {"usable": 0}],
        [cordon(15), just_ready(conditions=["XidCriticalError=True"])],
        [cordon(15), just_ready(usable=7)],
        [cordon(15), {"usable": 0, "labels": P5 | {UPGRADE: "upgrade-failed"}, **cordon(15)}],
        [{"conditions": ["NetworkUnavailable=True"]}],
    ],
)
def test_an_unplanned_restart_or_one_that_goes_wrong_is_a_failure(steps):
    assert replay(*steps).summary == [("n", "Failure", "Open")]


def test_a_driver_upgrade_that_waits_its_turn_is_announced():
    waiting = only(labels=P5 | {UPGRADE: "upgrade-required"})
    assert (waiting.ready, waiting.maintenance and waiting.maintenance.status) == (True, "PENDING")
    assert only(labels=P5 | {UPGRADE: "upgrade-done"}).maintenance is None


@pytest.mark.parametrize(
    ("labels", "taint", "expected"),
    [
        (P5, "ToBeDeletedByClusterAutoscaler", ("Missing", None)),
        (P5, "karpenter.sh/disrupted", ("Missing", None)),
        (P5, "karpenter.sh/disruption", ("Missing", None)),
        (P5, "aws-node-termination-handler/asg-lifecycle-termination", ("Missing", None)),
        (P5, "aws-node-termination-handler/spot-itn", ("Preemption", "Preempted")),
        (A3 | {"cloud.google.com/gke-provisioning": "spot"}, TERMINATION, ("Preemption", "Preempted")),
        (A3 | {"cloud.google.com/gke-spot": "true"}, TERMINATION, ("Preemption", "Preempted")),
    ],
)
def test_a_node_that_is_taken_away_has_not_failed(labels, taint, expected):
    steps = {"taints": [taint]}, {"taints": [taint], "ready": False}, None
    found = replay(*steps, labels=labels, desired={"train": 2})
    assert [(each.type, each.cause) for each in found.records] == [expected]
    assert replay(*steps, labels=labels).records == []


def test_a_preemption_that_shows_late_is_still_one():
    steps = {"taints": ["karpenter.sh/disrupted"]}, {"taints": ["aws-node-termination-handler/spot-itn"]}
    assert replay(*steps, desired={"train": 2}).summary == [("n", "Preemption", "Open")]


def test_a_young_node_whose_gpus_have_failed_is_not_being_prepared():
    broken = only(age=10, usable=0, conditions=["XidCriticalError=True"])
    assert (broken.state, broken.health) == ("Running", "Unhealthy")
    waiting = only(age=10, gpus=None, conditions=["GPUMissing=True"])
    assert (waiting.state, waiting.detail) == (
        "Preparing",
        "It is new, and offers no accelerator yet; GPUMissing=True",
    )


@pytest.mark.parametrize(
    ("stays", "pool"),
    [
        (PRESENT, "h100x8"),
        (PRESENT | {"nvidia.com/mig.config": "all-disabled"}, "h100x8"),
        (
            {GKE_POOL: "train", TYPE: "custom", "cloud.google.com/gke-accelerator": "nvidia-h100-80gb"},
            "train",
        ),
    ],
)
@pytest.mark.parametrize("gpus", [None, 0, 7])
def test_a_node_keeps_its_pool_and_its_peers_while_nvidias_labels_are_gone(stays, pool, gpus):
    found = snapshot(node("peer", stays | DISCOVERED), node("n", stays, gpus=gpus))
    assert pools(found) == {pool: ("H100", 8)}
    assert found.nodes[0].detail == f"It offers {gpus or 0} of its 8 accelerators"


def test_a_working_node_is_not_taken_for_another_kind():
    shared = DISCOVERED | {REPLICAS: "4"}
    found = snapshot(node("shared", shared, gpus=32), node("whole", DISCOVERED), node("plain", {}, gpus=2))
    assert pools(found) == {"h100x8": ("H100", 8), "gpux2": (None, 2)}
    assert all(each.ready for each in found.nodes)


def test_reconfiguring_one_node_leaves_its_peers_ready():
    slices = {"nvidia.com/mig-1g.10gb": 56}
    # A kubelet keeps a resource in its capacity for five minutes after the device plugin has dropped it.
    found = snapshot(node("done", gpus=0, resources=slices), node("just", usable=0, resources=slices))
    assert verdicts(found)["done"] == "Running Healthy"
    shared = DISCOVERED | {"nvidia.com/device-plugin.config": "shared"}
    assert all(each.ready for each in snapshot(node("a", DISCOVERED), node("b", shared, gpus=32)).nodes)


def test_a_slice_does_not_hide_what_the_device_plugin_has_found():
    found = snapshot(node(usable=7), node("moved", gpus=0), slices=map(resource_slice, ("n", "moved")))
    assert verdicts(found) == {"n": "Running Unhealthy", "moved": "Running Healthy"}


def test_a_node_whose_gpus_are_for_virtual_machines_is_not_mirrored():
    labels = PRESENT | {"nvidia.com/gpu.workload.config": "vm-passthrough"}
    found = snapshot(node("vms", labels, gpus=None), node("label-has-no-effect", labels))
    assert verdicts(found) == {"label-has-no-effect": "Running Healthy"}


@pytest.mark.parametrize("age", [5, 600])
def test_losing_the_right_to_slices_is_neither_a_failure_nor_lost_time(age):
    made, dra = Replay(details=[]), node(gpus=None, age=age)
    made.see(snapshot(dra, slices=[resource_slice("n")], desired={"train": 1}))
    made.see(snapshot(dra, slices_fault=FORBIDDEN, desired={"train": 1}))
    assert made.records == []
    assert [each.ready for each in made.stretches[0].steps] == [8]
    made.see(snapshot(node(gpus=None, ready=False), slices_fault=FORBIDDEN))
    assert made.summary == [("n", "Failure", "Open")]


def test_a_fault_is_recorded_in_a_pool_that_has_a_spare():
    assert replay({"gpus": 7}, desired={"train": 1}).summary == [("n", "Failure", "Open")]
    assert replay(cordon(15), {"ready": False, **cordon(15)}, None, desired={"train": 1}).records == []
