import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from tests.providers.kubernetes.objects import GKE_POOL, NOW, P5, TYPE, ago, node, resource_slice, snapshot
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.providers.kubernetes import wire
from trainingclusters.providers.kubernetes.pods import Load

PRODUCT, REPLICAS = "nvidia.com/gpu.product", "nvidia.com/gpu.replicas"
H100 = {PRODUCT: "NVIDIA-H100-80GB-HBM3"}
FORBIDDEN = Fault(Reason.PERMISSION_DENIED, "No right.")


def verdicts(found):
    return {each.name: f"{each.state} {each.health}" for each in found.nodes}


def pools(found):
    return {each.id: (each.accelerator_model, each.accelerator_count) for each in found.pools}


def only(*args, **options):
    (found,) = snapshot(node(*args, **options)).nodes
    return found


@pytest.mark.parametrize(
    ("labels", "resources", "expected"),
    [
        (P5, {"nvidia.com/gpu": 8}, {"train": ("H100", 8)}),
        ({TYPE: "ml.p5en.48xlarge"}, {"nvidia.com/gpu": 8}, {"h200x8": ("H200", 8)}),
        ({TYPE: "Standard_ND96amsr_A100_v4"}, {"nvidia.com/gpu": 8}, {"a100-80gbx8": ("A100-80GB", 8)}),
        ({TYPE: "trn2.48xlarge"}, {"aws.amazon.com/neuron": 16}, {"trainium2x16": ("TRAINIUM2", 16)}),
        ({TYPE: "a3-ultragpu-8g", GKE_POOL: "a3"}, {"nvidia.com/gpu": 8}, {"a3": ("H200", 8)}),
        ({TYPE: "ct6e-standard-4t"}, {"google.com/tpu": 4}, {"tpu-v6ex4": ("TPU-v6e", 4)}),
        (
            {"cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice"},
            {"google.com/tpu": 4},
            {"tpu-v5ex4": ("TPU-v5e", 4)},
        ),
        ({"gpu.nvidia.com/class": "H100_NVLINK_80GB"}, {"nvidia.com/gpu": 8}, {"h100x8": ("H100", 8)}),
        (
            {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"},
            {"amd.com/gpu": 8},
            {"mi300xx8": ("MI300X", 8)},
        ),
        ({}, {"nvidia.com/gpu": 3}, {"gpux3": (None, 3)}),
        # Shared or sliced GPUs are not more GPUs.
        ({PRODUCT: "Tesla-T4-SHARED", REPLICAS: "4"}, {"nvidia.com/gpu": 8}, {"t4x2": ("T4", 2)}),
        ({PRODUCT: "Tesla-T4", REPLICAS: "4"}, {"nvidia.com/gpu.shared": 8}, {"t4x2": ("T4", 2)}),
        (
            {"cloud.google.com/gke-max-shared-clients-per-gpu": "3"},
            {"nvidia.com/gpu": 6},
            {"gpux2": (None, 2)},
        ),
        (P5, {"nvidia.com/gpu": 32}, {"train": ("H100", 8)}),
        (P5, {"nvidia.com/gpu": 6, "nvidia.com/mig-1g.10gb": 14}, {"train": ("H100", 8)}),
        (
            P5 | {PRODUCT: "H100-MIG-1g.10gb", "nvidia.com/gpu.count": "56"},
            {"nvidia.com/gpu": 56},
            {"train": ("H100", 8)},
        ),
        ({PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, {"nvidia.com/gpu": 56}, {"a100": ("A100", None)}),
    ],
)
def test_models_counts_and_pools(labels, resources, expected):
    found = snapshot(node(labels=labels, gpus=None, resources=resources))
    assert (pools(found), verdicts(found)) == (expected, {"n": "Running Healthy"})


@pytest.mark.parametrize(
    ("options", "detail"),
    [
        ({"gpus": 7}, "It offers 7 of its 8 accelerators"),
        ({"usable": 6}, "It offers 6 of its 8 accelerators"),
        ({"gpus": None}, "It offers 0 of its 8 accelerators"),
        ({"gpus": 7, "age": 1}, "It offers 7 of its 8 accelerators"),
        ({"gpus": 28}, "It offers 28 of its 32 GPU shares"),
        ({"gpus": 56, "labels": P5 | {REPLICAS: "8"}}, "It offers 56 of its 64 GPU shares"),
        ({"gpus": 7, "labels": {"nvidia.com/gpu.count": "8"}}, "It offers 7 of its 8 accelerators"),
        (
            {"gpus": 7, "labels": {"nebius.com/resource-preset": "8gpu-128vcpu"}},
            "It offers 7 of its 8 accelerators",
        ),
        ({"gpus": 0, "labels": {}}, "It offers no accelerator"),
        ({"gpus": None, "labels": {"nvidia.com/gpu.present": "true"}}, "It offers no accelerator"),
    ],
)
def test_a_node_without_all_its_accelerators_is_unhealthy(options, detail):
    found = only(**options)
    assert (found.health, found.ready, found.detail) == ("Unhealthy", False, detail)


def test_without_a_machine_type_the_peers_say_how_many_there_should_be():
    found = snapshot(
        node("whole", H100),
        node("short", H100 | {"nvidia.com/gpu.count": "7"}, gpus=7),
        node("smaller", H100, gpus=4, resources={"cpu": 64}),
        node("declared", H100 | {"trainingclusters.dev/accelerator-count": "2"}, gpus=2),
        node("other", {PRODUCT: "NVIDIA-L40S"}, gpus=1),
    )
    assert [each.name for each in found.nodes if not each.ready] == ["short"]
    assert pools(found).keys() == {"h100x8", "h100x4", "h100x2", "l40sx1"}


def test_a_node_whose_driver_never_loaded_is_known_by_its_pool():
    pool = {GKE_POOL: "lab", TYPE: "custom"}
    found = snapshot(
        node("whole", pool | H100),
        node("bare", pool, gpus=None),
        node("unlabelled", pool, gpus=7),
        node("cpu", {GKE_POOL: "system", TYPE: "custom"}, gpus=None),
        node("set-aside", P5 | {"trainingclusters.dev/accelerator-count": "0"}, gpus=None),
    )
    assert pools(found) == {"lab": ("H100", 8)}
    assert verdicts(found) == {
        "whole": "Running Healthy",
        "bare": "Running Unhealthy",
        "unlabelled": "Running Unhealthy",
    }


def test_a_pool_with_several_kinds_of_node_is_split():
    found = snapshot(node("a"), node("b", P5 | {TYPE: "g5.12xlarge"}, gpus=4))
    assert pools(found) == {"train-h100x8": ("H100", 8), "train-a10gx4": ("A10G", 4)}
    assert all(each.ready for each in found.nodes)


def cordon(minutes):
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": ago(minutes)}
    return {"cordoned": True, "taints": [taint]}


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"gpus": None, "age": 29}, "Preparing Unknown"),
        ({"gpus": None, "age": 1, "ready": False}, "Preparing Unknown"),
        ({"gpus": None, "age": 30}, "Running Unhealthy"),
        ({"ready": False}, "Error Unhealthy"),
        ({"ready": False, "age": 1}, "Error Unhealthy"),
        ({"cordoned": True}, "Updating Unknown"),
        ({"cordoned": True, "usable": 0}, "Updating Unknown"),
        ({"cordoned": True, "gpus": 7}, "Running Unhealthy"),
        ({"cordoned": True, "conditions": ["XidCriticalError=True"]}, "Running Unhealthy"),
        # It went down 10 minutes ago: in its maintenance, or before anyone cordoned it.
        ({"ready": False, **cordon(15)}, "Updating Unknown"),
        ({"ready": False, **cordon(5)}, "Error Unhealthy"),
        ({"ready": False, "cordoned": True}, "Error Unhealthy"),
        ({"taints": ["ToBeDeletedByClusterAutoscaler"], "ready": False}, "Stopping Unknown"),
        ({"taints": ["nvidia.com/gpu", "sku"]}, "Running Healthy"),
        ({"taints": ["amd-gpu-unhealthy"]}, "Running Unhealthy"),
        ({"taints": ["cloud.google.com/impending-node-termination"]}, "Updating Unknown"),
        (
            {"conditions": ["SysctlChanged=True", "AcceleratedHardwareReady=True", "GPUMissing=False"]},
            "Running Healthy",
        ),
        ({"conditions": ["AcceleratedHardwareReady=False=NvidiaXID79Error"]}, "Running Unhealthy"),
        ({"conditions": ["AcceleratedHardwareReady=Unknown"]}, "Running Suspect"),
        ({"conditions": ["FrequentKubeletRestart=True"]}, "Running Suspect"),
        ({"conditions": ["GpuNewWatch=True=GpuNewWatchIsNotHealthy"]}, "Running Unhealthy"),
        ({"conditions": ["GpuNewWatch=False=GpuNewWatchIsHealthy"]}, "Running Healthy"),
        ({"labels": P5 | {"node.coreweave.cloud/state": "production"}}, "Running Healthy"),
        ({"labels": P5 | {"node.coreweave.cloud/state": "production-reboot"}}, "Updating Unknown"),
        ({"labels": P5 | {"node.coreweave.cloud/state": "production-triage"}}, "Running Unhealthy"),
        ({"labels": P5 | {"sagemaker.amazonaws.com/node-health-status": "Schedulable"}}, "Running Healthy"),
        (
            {"labels": P5 | {"sagemaker.amazonaws.com/node-health-status": "UnschedulablePendingReboot"}},
            "Running Unhealthy",
        ),
        ({"labels": P5 | {"metricsexporter.amd.com.gpu.3.state": "unhealthy"}}, "Running Unhealthy"),
        (
            {
                "labels": P5
                | {
                    "backend.coreweave.cloud/speed.current": "2800G",
                    "backend.coreweave.cloud/speed.expected": "3200G",
                }
            },
            "Running Unhealthy",
        ),
    ],
)
def test_states_and_health(options, verdict):
    assert verdicts(snapshot(node(**options))) == {"n": verdict}


def test_an_unknown_condition_is_shown_and_changes_no_verdict():
    found = snapshot(
        node(conditions=["NewTrouble=True=Why", "NewQuiet=False", "NewThingReady=False", "OtherReady=True"])
    )
    assert verdicts(found) == {"n": "Running Healthy"}
    assert found.nodes[0].detail == "Not judged: NewThingReady=False, NewTrouble=True (Why)"
    assert found.detail.endswith(": NewQuiet, NewThingReady, NewTrouble, OtherReady.")


def test_maintenance():
    ahead = P5 | {"cloud.google.com/scheduled-maintenance-time": str(int(NOW.timestamp()))}
    assert (only(labels=ahead).ready, only(labels=ahead).maintenance.window_start) == (True, NOW)
    assert only(conditions=["VMEventScheduled=True"]).maintenance.to_wire() == {"status": "PENDING"}
    begun = ahead | {"cloud.google.com/active-node-maintenance": "ONGOING"}
    rebooting = only(labels=begun, ready=False, usable=0)
    assert (rebooting.state, rebooting.maintenance.status) == ("Updating", "ONGOING")
    assert only(cordoned=True).maintenance is None


@pytest.mark.parametrize(
    ("labels", "place"),
    [
        (
            {f"cloud.google.com/gce-topology-{unit}": unit[0] for unit in ("block", "subblock", "host")},
            {"block": "b", "subblock": "s", "host": "h"},
        ),
        (
            {f"topology.k8s.aws/network-node-layer-{n}": f"nn-{n}" for n in (1, 2, 3)},
            {"block": "nn-2", "subblock": "nn-3"},
        ),
        (
            {"fabric.topograph.run/tier-0": "leaf", "fabric.topograph.run/tier-1": "spine"},
            {"block": "spine", "subblock": "leaf"},
        ),
        ({"nvidia.com/gpu.clique": "uuid.1", "backend.coreweave.cloud/fabric": ""}, {"block": "uuid.1"}),
    ],
)
def test_topology(labels, place):
    assert only(labels=P5 | labels).topology.to_wire() == place


def test_dra_counts_the_gpus_of_the_newest_generation():
    slices = [
        resource_slice("whole", taint="None"),
        resource_slice("whole", 2, driver="compute-domain.nvidia.com"),
        resource_slice("short", 7, generation=2),
        resource_slice("short"),
        resource_slice("tainted", taint="NoSchedule"),
        resource_slice("both"),
    ]
    nodes = [node(name, {}, gpus=None) for name in ("whole", "short", "tainted", "cpu")]
    found = snapshot(*nodes, node("both", {}), slices=slices)
    assert pools(found) == {"h100x8": ("H100", 8)}
    assert {each.name: each.detail for each in found.nodes} == {
        "whole": None,
        "both": None,
        "short": "It offers 7 of its 8 accelerators",
        "tainted": "It offers 7 of its 8 accelerators; Taint gpu.nvidia.com/xid on gpu-0",
    }


def test_without_the_right_to_slices_a_node_that_may_use_them_is_unknown_and_not_broken():
    found = snapshot(node(gpus=None), slices_fault=FORBIDDEN)
    assert verdicts(found) == {"n": "Unknown Unknown"}
    assert "ResourceSlices" in [each.detail for each in found.unavailable]
    found = snapshot(node(gpus=None), node("peer"), slices_fault=FORBIDDEN)
    assert verdicts(found) == {"n": "Running Unhealthy", "peer": "Running Healthy"}
    assert "ResourceSlices" not in [each.detail for each in found.unavailable]


def test_only_whole_gpus_of_a_ready_node_with_room_for_a_pod_are_free():
    nodes = [
        node("part"),
        node("cordoned", cordoned=True),
        node("crowded"),
        node("shared", P5 | {REPLICAS: "2"}, gpus=16),
    ]
    found = snapshot(*nodes, load=Load({"part": 3}, {"crowded": 110}))
    assert {each.name: each.accelerators.free for each in found.nodes} == {
        "part": 5,
        "cordoned": 0,
        "crowded": 0,
        "shared": 0,
    }
    assert found.reserved == ("shared",)
    unseen = snapshot(node(), load=FORBIDDEN)
    assert (unseen.nodes[0].ready, unseen.nodes[0].accelerators.free) == (True, None)
    assert "FreeAccelerators" in [each.detail for each in unseen.unavailable]


def test_a_desired_pool_stays_when_its_nodes_have_gone():
    before = snapshot(node(), desired={"train": 2})
    after = snapshot(node("other", H100), desired={"train": 2}, earlier_pools=before.pools)
    assert pools(after) == {"train": ("H100", 8), "h100x8": ("H100", 8)}
    assert {each.id: each.node_counts.desired for each in after.pools} == {"train": 2, "h100x8": None}
    assert after.advice.endswith("have no node: train. The others are: h100x8.")


words = st.sampled_from(
    ["", "0", "1", "8", "56", "true", "9" * 10, "9" * 40, "H100-MIG-1g", "p5.48xlarge", "é"]
)
keys = st.sampled_from(
    [TYPE, GKE_POOL, PRODUCT, REPLICAS, "nvidia.com/gpu.count", "trainingclusters.dev/accelerator-count",
     "cloud.google.com/scheduled-maintenance-time", "karpenter.k8s.aws/instance-gpu-count"]
)  # fmt: skip
amounts = st.dictionaries(
    st.sampled_from(["nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "cpu", "memory"]), words
)
any_nodes = st.lists(st.tuples(st.dictionaries(keys, words), amounts), max_size=5).map(
    lambda found: [
        node(f"n{n}", labels, gpus=None, resources=resources) for n, (labels, resources) in enumerate(found)
    ]
)


@given(any_nodes)
def test_any_labels_give_a_snapshot_whatever_the_order_and_a_ready_node_offers_all_that_is_counted(nodes):
    found = snapshot(*nodes)
    assert found == snapshot(*reversed(nodes))
    offered = {
        each["metadata"]["name"]: sum(
            wire.quantity(n) for key, n in each["status"]["allocatable"].items() if "/" in key
        )
        for each in nodes
    }
    sizes = {pool.id: pool.accelerator_count for pool in found.pools}
    for each in filter(lambda each: each.ready, found.nodes):
        assert offered[each.name] >= (sizes[each.pool] or 1)


@given(st.from_regex(r"[0-9]{1,6}(\.[0-9]{1,3})?(m|k|M|G|Ki|Mi|Gi|Ti|e3|)", fullmatch=True))
def test_a_quantity_is_read_as_the_kubernetes_library_reads_it(text):
    assert wire.quantity(text) == int(parse_quantity(text))
