import pytest
from hypothesis import given

from tests.providers.tir.invented import JSON, cluster, damaged, envelope, success
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir.clusters import Cluster, parse_cluster, parse_direct, parse_listed

SKU = cluster()["sku_details"]


def test_a_whole_cluster():
    parsed = parse_cluster(cluster()).to_wire()
    assert len(parsed["remote"].pop("fingerprint")) == 8
    assert parsed == {
        "remote": {
            "name": "speech",
            "uid": "42",
            "displayName": "speech",
            "createTime": "2026-03-01T08:15:30Z",
            "updateTime": "2026-03-02T09:00:00Z",
        },
        "pool": {
            "id": "default",
            "role": "Compute",
            "machineType": "8xH100",
            "consumption": "Hourly",
            "nodeCounts": {"desired": 2, "max": 2},
            "acceleratorType": "H100",
            "acceleratorModel": "H100",
            "acceleratorCount": 8,
            "acceleratorMemoryGB": 640,
            "cpus": 200,
            "memoryGB": 1500,
            "billing": {"plan": "8xH100", "unitPrice": "1200", "currency": "INR"},
        },
    }


def test_a_commitment():
    plan = {"sku_type": "committed", "committed_days": "90", "unit_price": "2500000.50"}
    pool = parse_cluster(cluster(plan=plan)).pool
    assert pool.consumption == "Committed"
    assert (pool.billing.committed_days, pool.billing.unit_price) == (90, "2500000.5")


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("8", 8),
        (8.0, 8),
        (7.5, 7),
        (0, 0),
        (None, None),
        (True, None),
        (-1, None),
        ("n/a", None),
        (1e20, None),
    ],
)
def test_figures(sent, read):
    assert parse_cluster(cluster(specs={"gpu": sent})).pool.accelerator_count == read


def test_what_is_not_reported_is_absent():
    bare = parse_cluster({"id": "42", "name": "speech", "created_at": "2026-03-01T08:15:30"})
    assert bare.pool.to_wire() == {"id": "default", "role": "Compute", "nodeCounts": {}}
    assert bare.remote.create_time is None
    assert parse_cluster(cluster(specs={"gpu_memory": 0})).pool.accelerator_memory_gb is None


@pytest.mark.parametrize("data", [cluster(id=43), cluster(name=None), [cluster()], "gone", 0, False])
def test_a_direct_get_that_returns_something_else_is_not_absence(data):
    with pytest.raises(InvalidResponse):
        parse_direct(envelope(success(data)), "42")


@given(JSON | damaged(cluster()), damaged(SKU["specs"]), damaged(SKU["plan"]))
def test_any_item_parses_to_something_that_can_be_stored(item, specs, plan):
    for each in (item, cluster(specs=specs, plan=plan)):
        cluster_id, parsed = parse_listed(each)
        if parsed:
            assert parsed.remote.uid == cluster_id
            assert Cluster.model_validate_json(parsed.to_json()) == parsed
