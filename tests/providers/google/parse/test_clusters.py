import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.google.parse.samples import DIRECTOR, VERTEX, WITHOUT_SLURM, damaged, shuffled
from trainingclusters.model.base import pack
from trainingclusters.model.faults import Fault
from trainingclusters.providers.google.collection import listed_cluster
from trainingclusters.providers.google.director import DirectorReader
from trainingclusters.providers.google.parse import director, machines, vertex
from trainingclusters.providers.google.vertex import VertexReader

BOTH = pytest.mark.parametrize(
    ("collection", "sample"),
    [
        (VertexReader.collection, VERTEX),
        (DirectorReader.collection, DIRECTOR),
        (DirectorReader.collection, WITHOUT_SLURM),
    ],
)


@BOTH
@given(data=st.data())
def test_damage_gives_a_fault_or_a_snapshot_that_opens(collection, sample, data):
    result = listed_cluster(collection, "llm", data.draw(damaged(sample))).result
    if isinstance(result, Fault):
        assert result.message.startswith("Cluster llm could not be parsed")
        assert result.message.isascii() and "MARKER" not in result.message
    elif result is not None:
        assert b"MARKER" not in result.unpack().to_json()


@BOTH
@given(random=st.randoms())
def test_order_does_not_matter(collection, sample, random):
    assert pack(collection.parse(shuffled(sample, random))) == pack(collection.parse(sample))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"labels": {"SECRET": 1}}, "labels"),
        ({"createTime": "SECRET"}, "createTime"),
        ({"nodePools": [{"id": "a", "zone": "SECRET?x"}]}, "zone"),
        ({"nodePools": [{"id": "a", "scalingSpec": {"minNodeCount": -1}}]}, "minNodeCount"),
        ({"nodePools": [{"id": "a", "scalingSpec": {"minNodeCount": True}}]}, "minNodeCount"),
        ({"nodePools": [{"id": "a", "machineSpec": {"acceleratorCount": 10**9}}]}, "acceleratorCount"),
        ({"clusterStatus": {"nodesStatus": [{"instanceName": ["SECRET"]}]}}, "instanceName"),
    ],
)
def test_a_fault_names_the_field_and_no_value(change, field):
    found = listed_cluster(VertexReader.collection, "llm", VERTEX | change)
    assert f"its {field} is not" in found.result.message
    assert "SECRET" not in found.result.message
    assert (found.labels is None) == (field == "labels")


def test_vertex():
    cluster = vertex.snapshot(VERTEX)
    assert (cluster.state, cluster.provider_state, cluster.detail) == ("Error", "ERROR", "Out of capacity")
    assert [
        (p.id, p.role, p.consumption, p.node_counts.desired, p.node_counts.max) for p in cluster.pools
    ] == [
        ("a4", "Compute", "Reservation", 2, 4),
        ("head", "Login", "OnDemand", 0, 0),
    ]
    assert cluster.nodes[0].to_wire() == {
        "name": "llm-a4-0",
        "role": "Compute",
        "pool": "a4",
        "state": "Running",
        "providerState": "RUNNING",
        "health": "Healthy",
        "lastTransitionTime": "2026-03-01T12:00:00Z",
        "instanceId": "7000000000000000001",
        "topology": {"block": "b", "subblock": "s", "host": "h"},
    }
    assert (cluster.nodes[1].role, cluster.nodes[1].health) == ("Login", "Unknown")
    assert cluster.orchestrator.default_partition == "z"


def test_a_vertex_node_without_a_vm_is_reported_and_hides_no_other():
    listed = [{"nodeState": "PREPARING"}, {"instanceName": "a", "nodeState": "RUNNING"}]
    cluster = vertex.snapshot(VERTEX | {"clusterStatus": {"nodesStatus": listed}})
    assert [node.name for node in cluster.nodes] == ["a"]
    assert [each.detail for each in cluster.unavailable] == ["Nodes"]


@pytest.mark.parametrize("states", [("RUNNING", "ERROR"), ("ERROR", "RUNNING")])
def test_a_vertex_node_listed_with_its_replacement_counts_once_as_the_worse(states):
    listed = [{"instanceName": "a", "nodeState": state} for state in states]
    (node,) = vertex.snapshot(VERTEX | {"clusterStatus": {"nodesStatus": listed}}).nodes
    assert node.state == "Error"


@pytest.mark.parametrize("status", [{}, {"state": "PAUSED"}])
def test_an_unknown_vertex_state_is_not_running(status):
    cluster = vertex.snapshot(
        {"name": "llm", "clusterStatus": status, "orchestratorSpec": {"kubernetesSpec": {}}}
    )
    assert (cluster.state, cluster.provider_state, cluster.reconciling) == (
        "Unknown",
        status.get("state"),
        None,
    )
    assert cluster.orchestrator.type == "Kubernetes"


def test_the_sample_in_googles_guide(google_data):
    cluster = director.base_snapshot(
        json.loads((google_data / "doc-samples/hypercomputecluster.v1.cluster.json").read_text())
    )
    assert cluster.remote.to_wire()["createTime"] == "2025-10-08T12:53:48Z"
    assert [(p.id, p.role, p.zone, p.machine_type, p.node_counts.desired) for p in cluster.pools] == [
        ("login", "Login", "us-central1-a", "n2-standard-2", 2),
        ("nodeset1", "Compute", "us-central1-a", "n2-standard-2", 4),
    ]
    assert cluster.network.network == "projects/example-project/global/networks/cluster000-net"
    assert [(store.kind, store.name[-13:], store.mount) for store in cluster.storage] == [
        ("Filestore", "cluster000fs1", "/home")
    ]
    assert [node.name for node in cluster.nodes] == ["cluster000-login-001"]
    assert cluster.orchestrator.to_wire()["partitions"] == [{"id": "part1", "pools": ["nodeset1"]}]


def test_the_pools_of_a_cluster_without_slurm():
    cluster = director.base_snapshot(WITHOUT_SLURM)
    assert [(p.id, p.zone, p.consumption, p.node_counts.desired) for p in cluster.pools] == [
        ("gpu", "us-central1-b", "Reservation", 2),
        ("gpu.existing", "us-central1-b", "Reservation", None),
        ("wide", None, None, None),
    ]
    assert (cluster.orchestrator.type, cluster.storage[0].mount) == ("ComputeEngine", "/data")
    assert director.missing_part(cluster) is None


@pytest.mark.parametrize(
    ("group", "zone", "has_vm", "pool"),
    [
        ("made", "us-central1-b", True, "gpu"),
        ("wide", "us-central1-c", True, "wide"),
        (None, "us-central1-b", True, "gpu.existing"),
        ("another", "us-central1-b", True, "gpu.existing"),
        ("made", "us-central1-c", True, None),  # A group of the same name in another zone.
        (None, "us-central1-c", True, None),
        (None, "us-central1-b", False, None),  # Without a VM it could be in any of them.
        (None, "us-central1-c", False, "wide"),
    ],
)
def test_a_node_gets_a_pool_only_if_it_can_be_in_no_other(group, zone, has_vm, pool):
    pools, groups = director.base_snapshot(WITHOUT_SLURM).pools, director.instance_groups(WITHOUT_SLURM)
    assert director.pool_of(pools, groups, group=group, zone=zone, has_vm=has_vm) == pool


@pytest.mark.parametrize(
    ("machine_type", "model", "count"),
    [
        ("a2-megagpu-16g", "NVIDIA_TESLA_A100", 16),
        ("a3-highgpu-2g", "NVIDIA_H100_80GB", 2),
        ("a3-ultragpu-8g-nolssd", "NVIDIA_H200_141GB", 8),
        ("a4x-highgpu-4g", "NVIDIA_GB200", 4),
        ("a4x-maxgpu-4g-metal", "NVIDIA_GB300", 4),
        ("g2-standard-24", "NVIDIA_L4", 2),
        ("g2-standard-32", "NVIDIA_L4", 1),
        ("g4-standard-384", "NVIDIA_RTX_PRO_6000", 8),
        ("g4-standard-24", "NVIDIA_RTX_PRO_6000", None),
        ("ct5lp-hightpu-8t", "TPU_V5E", 8),
        ("tpu7x-standard-4t", "TPU_7X", 4),
        ("h4d-highmem-192", None, 0),
        ("n2-standard-8", None, 0),
        ("n1-standard-8", None, None),
        ("a9-highgpu-8g", None, None),
        (None, None, None),
    ],
)
def test_accelerators(machine_type, model, count):
    assert machines.accelerators(machine_type) == (model, count)
