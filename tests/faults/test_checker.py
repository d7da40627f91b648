import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.faults.checker import STALE_AFTER, Checker, Version
from tests.faults.convergence import differences
from tests.faults.timeline import Place, Timeline, Truth

PLACE = Place("s", "c")
UP = Truth(1, desired=2, nodes={"a": True, "b": True})
HALF = Truth(2, desired=2, nodes={"a": True, "b": False})
UPDATING = Truth(3, phase="updating", desired=2, nodes=UP.nodes)
SHRUNK = Truth(4, desired=1, nodes={"a": True})
GONE = Truth(5, exists=False)


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def cluster(at, truth=UP, *, ready=True, read=100, failing_since=None, contract=None, owned=True, **status):
    """A version stored at the time `at`, which shows `truth` as read at the time `read`."""
    decided = status.pop("decided", at)
    synced = {"status": "False" if failing_since else "True", "lastTransitionTime": stamp(failing_since or 1)}
    body = {
        "kind": "TrainingCluster",
        "metadata": {
            "name": "x",
            "uid": "u",
            "generation": 1,
            "creationTimestamp": stamp(90),
            "ownerReferences": [{}] if owned else [],
            "managedFields": [{"time": stamp(90)}, {"subresource": "status", "time": stamp(at)}],
        },
        "spec": {"sourceRef": {"name": "s"}, "clusterId": "c", "readiness": contract or {}},
        "status": {
            "observedGeneration": 1,
            "state": "Running",
            "conditions": [{"type": "Ready", "status": str(ready)}, {"type": "Synced", **synced}],
            "remote": {"labels": {"revision": f"rev-{truth.revision}"}},
            "lastSyncTime": stamp(read),
            "validUntil": stamp(decided + 2 * STALE_AFTER),
            **status,
        },
    }
    return Version(body, at + 0.5)


def expired(at, **more):
    return cluster(at, conditions=[{"type": "Ready", "status": "Unknown", "reason": "Expired"}], **more)


def not_found(at, **more):
    return cluster(at, ready=False, state="NotFound", **more)


def node(name, **status):
    body = cluster(101).body
    spec = body["spec"] | {"nodeName": name}
    return Version(
        body | {"kind": "TrainingNode", "spec": spec, "status": {"state": "Running", **status}}, 110
    )


def deleted(version):
    return Version(version.body, 110, deleted=True)


def judge(reads, *versions, stalls=(), by_user=(), **parts):
    """The rules that are broken."""
    timeline = Timeline()
    timeline.stalls += stalls
    for time, truth in reads.items():
        timeline.now[PLACE] = truth
        timeline.read(PLACE, time, **parts)
    checker = Checker(timeline)
    checker.deleted_by_user.update(by_user)
    for version in versions:
        checker.see(version)
    return [violation.rule for violation in checker.violations]


CASES = {
    "Ready on a fresh read": ({100: UP}, [cluster(101)], []),
    "Ready on no read": ({}, [cluster(101)], ["ready"]),
    "Ready on a read that came later": ({103: UP}, [cluster(101)], ["ready"]),
    "Ready on a stale read": ({100: UP}, [cluster(109)], ["ready"]),
    "Ready claiming a read that never was": ({100: UP}, [cluster(103, read=102)], ["ready"]),
    "Ready on an old revision": ({100: HALF}, [cluster(101, UP)], ["ready"]),
    "half is too few by default": ({100: HALF}, [cluster(101, HALF)], ["ready"]),
    "one node, where that is asked for": (
        {100: HALF},
        [cluster(101, HALF, contract={"minReadyNodes": 1})],
        [],
    ),
    "expired on time": ({100: UP}, [cluster(101), expired(108, decided=101)], []),
    "expired early": ({100: UP}, [cluster(101), expired(103, decided=101)], ["expiry"]),
    "expired over a newer status": ({100: UP}, [cluster(104), expired(108, decided=101)], ["expiry"]),
    "too small a share": ({100: HALF}, [cluster(101, HALF, contract={"minReadyNodes": "51%"})], ["ready"]),
    "too few GPUs": ({100: HALF}, [cluster(101, HALF, contract={"minReadyAccelerators": 9})], ["ready"]),
    "Ready in an update": ({100: UPDATING}, [cluster(101, UPDATING)], ["ready"]),
    "an allowed update": ({100: UPDATING}, [cluster(101, UPDATING, contract={"allowUpdating": True})], []),
    "Ready held": ({100: UP}, [cluster(100), cluster(103, failing_since=101)], []),
    "Ready held too long": ({100: UP}, [cluster(100), cluster(105, failing_since=101)], ["ready"]),
    "Ready rising blind": (
        {100: UP},
        [cluster(100, ready=False), cluster(102, failing_since=101)],
        ["ready"],
    ),
    "an older revision": ({}, [cluster(101, HALF, ready=False), cluster(102, UP, ready=False)], ["order"]),
    "an older time": ({}, [cluster(101, ready=False), cluster(102, read=99, ready=False)], ["order"]),
    "an older VM": ({}, [node("a", instanceId="8"), node("a", instanceId="7")], ["order"]),
    "back from the dead": ({100: GONE}, [not_found(101), cluster(102, ready=False)], ["order"]),
    "NotFound unconfirmed": ({100: UP}, [not_found(101)], ["absence"]),
    "NotFound from before a sighting": ({100: GONE}, [not_found(101, truth=Truth(6))], ["absence"]),
    "pruned": ({100: GONE, 103: GONE}, [deleted(not_found(101))], []),
    "pruned early": ({100: GONE, 101: GONE}, [deleted(not_found(101))], ["deletion"]),
    "pruned while there": ({100: UP, 103: UP}, [deleted(not_found(101))], ["deletion"]),
    "pruned though declared": ({100: GONE, 103: GONE}, [deleted(not_found(101, owned=False))], ["deletion"]),
    "a node that went": ({100: SHRUNK}, [deleted(node("b"))], []),
    "a node of a cluster that went": ({100: GONE}, [deleted(node("b"))], []),
    "a node that is there": ({100: SHRUNK}, [deleted(node("a"))], ["deletion"]),
    "a node that was missing before it came": ({80: SHRUNK, 100: UP}, [deleted(node("b"))], ["deletion"]),
}


@pytest.mark.parametrize(("reads", "versions", "broken"), CASES.values(), ids=CASES)
def test_the_rules(reads, versions, broken):
    assert judge(reads, *versions) == broken


@pytest.mark.parametrize("missing", ["has_cluster", "has_nodes"])
def test_ready_needs_a_read_of_the_cluster_and_of_its_nodes(missing):
    assert judge({100: UP}, cluster(101), **{missing: False}) == ["ready"]


def test_a_stall_excuses_only_a_write_that_was_decided_in_time():
    assert judge({100: UP}, cluster(120, decided=101)) == ["ready"]
    assert judge({100: UP}, cluster(120, decided=101), stalls=[(101.5, 120)]) == []
    assert judge({100: UP}, cluster(120), stalls=[(101.5, 120)]) == ["ready"]


@pytest.mark.parametrize(
    ("drained", "vms", "read_at", "broken"),
    [("", "ab", 100, []), ("b", "ab", 100, ["ready"]), ("", "a", 100, ["ready"]), ("", "ab", 94, ["ready"])],
)
def test_a_vertex_cluster_needs_a_recent_word_from_slurm(drained, vms, read_at, broken):
    place, timeline = Place("vertex", "c"), Timeline()
    truth = Truth(1, desired=2, up=frozenset("ab"), drained=frozenset(drained), vms=frozenset(vms))
    timeline.read(place, read_at, truth, has_cluster=False, has_nodes=False, part="slurm")
    timeline.read(place, 100, truth)
    version = cluster(101, contract={"minReadyNodes": 2})
    version.body["spec"]["sourceRef"]["name"] = "vertex"
    (checker := Checker(timeline)).see(version)
    assert [violation.rule for violation in checker.violations] == broken


@pytest.mark.parametrize(("vm", "broken"), [("1", ["signals"]), ("2", [])])
def test_only_a_new_vm_clears_a_node_while_the_nodes_list_is_lost(vm, broken):
    def seen_through(source, **node):
        nodes = [{"name": "a", **node}]
        return cluster(101, ready=False, nodeSource=source, nodeCounts={"total": 1}, nodesStatus=nodes)

    listed = seen_through("ClusterDirector", state="Unknown", instanceId="1")
    assert judge({}, listed, seen_through("ComputeEngine", state="Running", instanceId=vm)) == broken


@pytest.mark.parametrize(("reads", "broken"), [({100: UP}, ["deletion"]), ({100: UP, 102: UP}, [])])
def test_one_reply_without_nodes_deletes_none(reads, broken):
    assert judge(reads, deleted(node("a")), has_nodes=False, part="nodeless") == broken


def test_the_user_may_delete():
    assert judge({}, deleted(cluster(101)), by_user=["u"]) == []


@pytest.mark.parametrize(
    ("truth", "names", "now", "expected"),
    [
        (UP, "ab", 102, None),
        (UP, "ab", 200, "tended False"),
        (UP, "a", 102, "'b') is ready: None, not True"),
        (UP, "abc", 102, "'c') is ready: True, not None"),
        (HALF, "ab", 102, "revision 1, not 2"),
        (UPDATING, "ab", 102, "ready True, not False"),
        (GONE, "", 102, "is gone, but its object is not"),
    ],
)
def test_convergence(truth, names, now, expected):
    shown = cluster(101, nodesStatus=[{"name": name, "state": "Running"} for name in UP.nodes])
    found = list(differences([shown.body, *(node(name).body for name in names)], {PLACE: truth}, now))
    assert expected in "\n".join(found) if expected else not found


def test_a_cluster_without_an_object_has_not_converged():
    assert list(differences([], {PLACE: Truth(1)}, 0)) == [f"{PLACE} has no object"]


def test_the_checker_imports_nothing_of_the_operator():
    modules = "tests.faults.convergence, tests.faults.pods"
    program = f"import sys; sys.modules['trainingclusters'] = None; import {modules}"
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 0
