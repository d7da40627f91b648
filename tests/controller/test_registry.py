import itertools

import pytest

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.controller.registry import Table
from trainingclusters.controller.sweep import refetch
from trainingclusters.sandbox import manifests

KEY = ("default", "c")


def body(uid, version, cluster_id="llm"):
    manifest = manifests.cluster("c", "s", cluster_id)
    more = {
        "uid": uid,
        "resourceVersion": str(version),
        "generation": 1,
        "creationTimestamp": "2026-01-01T00:00:00Z",
    }
    return manifest | {"metadata": manifest["metadata"] | more}


EVENTS = {
    "old changed": lambda table: table.absorb(body("old", 9)),
    "old deleted": lambda table: table.evict(KEY, "old"),
    "new added": lambda table: table.absorb(body("new", 11, "other")),
    "new changed": lambda table: table.absorb(body("new", 12, "other")),
}


@pytest.mark.parametrize("order", list(itertools.permutations(EVENTS)), ids=", ".join)
def test_events_of_two_objects_with_one_name_may_come_in_any_order(order):
    table = Table(CLUSTER)
    table.absorb(body("old", 8))
    for name in order:
        EVENTS[name](table)
    assert (table.records[KEY].meta.uid, table.records[KEY].meta.resource_version) == ("new", "12")
    assert list(table.at(("default", "s"), "us-central1")) == ["other"]


def test_a_direct_read_wins_after_etcd_was_restored():
    table = Table(CLUSTER)
    table.absorb(body("uid", 100))
    table.absorb(body("uid", 5), newest=True)
    assert table.records[KEY].meta.resource_version == "5"


@pytest.mark.parametrize(("meanwhile", "version"), [("new changed", "12"), ("deleted", None)])
async def test_a_slow_reply_does_not_undo_a_watch_event(meanwhile, version):
    table = Table(CLUSTER)
    EVENTS["new added"](table)

    class SlowKube:
        async def get(self, path):
            EVENTS.get(meanwhile, lambda table: table.evict(KEY, "new"))(table)
            return body("new", 11, "other")

    await refetch(SlowKube(), table, KEY)
    assert (table.records[KEY].meta.resource_version if table.records else None) == version
