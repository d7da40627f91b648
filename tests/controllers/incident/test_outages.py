import json
import math
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.incident.replay import Replay
from tests.controllers.rig import DENIED, START, failed, node, pool, snapshot
from trainingclusters.cli.commands.report.build import build_report
from trainingclusters.cli.loading.records import LoadedIncidents, StoredRecord
from trainingclusters.model.facts import Detail, NodeCounts, Pool, Remote, State

WELL = snapshot(3)
DRAINED, IDLE = {"slurm": {"unhealthy": True, "detail": "drained"}}, {"slurm": {}}
ELASTIC = [Pool(id="gpu", node_counts=NodeCounts(desired=2, max=6))]


def last(state="Running", health="Unknown", *, node_fields=None, **fields):
    """The cluster, with n2 in this state."""
    return snapshot([node(0), node(1), node(2, state=state, health=health, **node_fields or {})], **fields)


def in_state(cluster, state):
    return cluster.replace(state=State(state))


def slurm(*states):
    """Two static nodes and then dynamic ones, in these states. None is a node that is not listed."""
    nodes = [node(n, state=state).replace(name=f"a-{n}") for n, state in enumerate(states) if state]
    return snapshot(nodes, pools=ELASTIC, static_first=True)


UP, UNSIZED = "Running", [Pool(id="gpu")]
BROKEN, GONE = last("Error", "Unhealthy"), snapshot(2, desired=3)
NEW_VM = last(node_fields={"instance_id": "new"})
WINDOW = {"maintenance": {"window_start": START, "window_end": START + timedelta(hours=4)}}
TOMORROW = {"maintenance": {"window_start": START + timedelta(days=1)}}
STORIES = {
    "unhealthy at first sight": ([BROKEN], "Failure Open"),
    "never ready": ([last("Preparing"), last("Stopped")], None),
    "ready, and then not": ([WELL, last("Stopped"), WELL], "Failure Recovered"),
    "a repair": ([WELL, BROKEN, last("Stopping"), GONE, last("Preparing"), NEW_VM], "Failure Replaced"),
    "vanishes": ([WELL, GONE, GONE], "Missing Open"),
    "vanishes, and comes back": ([WELL, GONE, last("Preparing"), NEW_VM], "Missing Replaced"),
    "vanishes, and comes back broken": ([WELL, GONE, BROKEN], "Failure Open"),
    "a successor is on its way": (
        [WELL, snapshot([node(0), node(1), node(7, state="Preparing")])],
        "Missing Open",
    ),
    "a successor is ready": ([WELL, GONE, snapshot([node(0), node(1), node(7)])], "Missing Replaced"),
    "resized away while down": ([WELL, BROKEN, snapshot(2)], "Failure Removed"),
    "shrinks": ([WELL, snapshot(2)], None),
    "shrinks slowly": ([WELL, last(desired=2), last("Stopping", desired=2), snapshot(2)], None),
    "shrinks beside one that was never ready": (
        [
            snapshot([node(0, state="Preparing"), node(1), node(2)]),
            snapshot([node(0, state="Preparing"), node(1)]),
        ],
        None,
    ),
    "drained before it shrinks": ([WELL, last(health="Unhealthy", desired=2), snapshot(2)], None),
    "down in Slurm while it is made": ([snapshot(2), last("Preparing", "Unhealthy"), WELL], None),
    "resized away beside one that is stopping": (
        [snapshot([node(0), node(1), failed(2)]), snapshot([node(0), node(1, state="Stopping")], desired=1)],
        "Failure Removed",
    ),
    "stopped in a pool of no set size": (
        [last(pools=UNSIZED), last("Stopped", pools=UNSIZED)],
        "Failure Open",
    ),
    "gone from a pool of no set size": (
        [last("Error", "Unhealthy", pools=UNSIZED), snapshot(2, pools=UNSIZED)],
        "Failure Removed",
    ),
    "powered down by Slurm": (
        [last(pools=ELASTIC), last("Stopped", pools=ELASTIC, node_fields={"unready_signals": ["Slurm"]})],
        None,
    ),
    "stopped after a state that was tolerated": (
        [WELL, last("Preparing", node_fields={"unready_signals": ["Slurm"]}), last("Stopped")],
        "Failure Open",
    ),
    "grows": ([snapshot(2), GONE, last("Preparing"), WELL], None),
    "created": ([in_state(BROKEN, "Creating"), WELL], None),
    "deleted": ([WELL, in_state(last("Stopping"), "Stopping"), in_state(GONE, "Stopping")], None),
    "a dynamic node sleeps": (
        [last(pools=ELASTIC), last("Stopping", pools=ELASTIC), snapshot(2, pools=ELASTIC)],
        None,
    ),
    "a dynamic node is stopped": ([last(pools=ELASTIC), last("Stopped", pools=ELASTIC)], "Failure Open"),
    "sight is lost": (
        [WELL, snapshot(None, desired=3), snapshot([], desired=3, lists_no_nodes=True), WELL],
        None,
    ),
    "sight is lost while down": ([BROKEN, snapshot([], desired=3, lists_no_nodes=True)], "Failure Open"),
    "only the VM is seen": ([BROKEN, last(vms_only=True, node_source="VMs")], "Failure Open"),
    "a list of VMs lacks it": ([WELL, snapshot(2, desired=3, vms_only=True, node_source="VMs")], None),
    "updated": ([WELL, last("Updating"), last("Preparing"), WELL], "Maintenance Recovered"),
    "the cluster is updated": ([WELL, in_state(GONE, "Updating"), last("Preparing")], "Maintenance Open"),
    "an update breaks it": ([WELL, last("Updating"), BROKEN], "Failure Open"),
    "in its window": ([last(node_fields=WINDOW), last("Stopped")], "Maintenance Open"),
    "before its window": ([last(node_fields=TOMORROW), BROKEN], "Failure Open"),
    "recreated": (
        [BROKEN, snapshot(3, remote=Remote(name="llm", create_time=START + timedelta(1)))],
        "Failure Removed",
    ),
}


@pytest.mark.parametrize(("reads", "expected"), STORIES.values(), ids=STORIES)
def test_what_opens_and_closes_a_record(reads, expected):
    replay = Replay()
    for each in reads:
        replay.see(each).see(each)
    assert replay.summary == ([("n2", *expected.split())] if expected else [])


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        ([("Preparing", UP), ("Preparing", UP, UP), ("Preparing", UP)], []),
        ([(UP, UP), (None, UP), (None, UP, UP), (None, UP)], [("a-0", "Missing", "Open")]),
        ([(UP, UP, UP), ("Stopping", UP, UP)], [("a-0", "Failure", "Open")]),
        (
            [(UP, UP, UP), (UP, UP, "Stopping"), (UP, UP, "Stopped"), (UP, UP)],
            [("a-2", "Failure", "Recovered")],
        ),
    ],
)
def test_a_dynamic_node_never_stands_in_for_a_static_one(reads, expected):
    replay = Replay()
    for states in reads:
        replay.see(slurm(*states))
    assert replay.summary == expected


def test_the_host_is_that_of_the_vm_that_failed():
    replay = Replay().see(last(node_fields={"topology": {"host": "old"}}))
    replay.see(last("Preparing", node_fields={"instance_id": "new", "topology": {"host": "new"}}))
    assert [(each.instance_id, each.host, each.accelerators) for each in replay.records] == [
        ("vm2", "old", 8)
    ]


def test_a_login_node_has_no_record():
    assert not Replay().see(snapshot([node(0), failed(1, role="Login")])).records


def test_a_drain_ends_only_when_health_says_so():
    cluster = snapshot(3, slurm_state_missing="Add Health.")
    replay = Replay(details=["Health"]).detail(Detail.HEALTH, n2=DRAINED).see(cluster)
    replay.detail(Detail.HEALTH).see(cluster).detail(Detail.HEALTH, DENIED).see(cluster)
    replay.baseline, replay.details = None, {}  # A restart.
    replay.see(cluster).detail(Detail.HEALTH, DENIED).see(cluster)
    assert replay.summary == [("n2", "Failure", "Open")]
    assert replay.detail(Detail.HEALTH, n2=IDLE).see(cluster).summary == [("n2", "Failure", "Recovered")]


@pytest.mark.parametrize("meanwhile", [{"fault": DENIED}, {"n2": DRAINED | {"instance_id": "vm2"}}])
@pytest.mark.parametrize(
    ("then", "outcome"), [({"n2": DRAINED}, "Open"), ({"n2": IDLE}, "Replaced"), ({}, "Replaced")]
)
def test_a_new_vm_ends_a_drain_only_once_health_has_been_read_for_it(meanwhile, then, outcome):
    old, new = (each.replace(slurm_state_missing="Add Health.") for each in (WELL, NEW_VM))
    replay = Replay(details=["Health"]).detail(Detail.HEALTH, n2=DRAINED).see(old)
    assert replay.detail(Detail.HEALTH, **meanwhile).see(new).see(new).summary == [("n2", "Failure", "Open")]
    assert replay.detail(Detail.HEALTH, **then).see(new).summary == [("n2", "Failure", outcome)]


@pytest.mark.parametrize(("another_reads_it", "outcome"), [(True, "Open"), (False, "Untracked")])
def test_a_source_without_health_cannot_show_that_a_drain_is_over(another_reads_it, outcome):
    replay = Replay(details=["Health"]).detail(Detail.HEALTH, n2=DRAINED).see(WELL)
    replay.spec, replay.details, replay.health_is_read = Replay().spec, {}, another_reads_it
    assert replay.see(WELL).summary == [("n2", "Failure", outcome)]


def test_a_new_vm_that_only_a_later_detail_shows_is_a_replacement():
    bare = {"node_fields": {"instance_id": None}}
    replay = Replay(details=["Instances"]).detail(Detail.INSTANCES, n2={"instance_id": "old"})
    replay.see(last(**bare)).see(last("Error", "Unhealthy", **bare)).see(last(**bare))
    replay.detail(Detail.INSTANCES, n2={"instance_id": "new"}).see(last(**bare))
    assert replay.summary == [("n2", "Failure", "Replaced")]


@given(st.lists(st.tuples(*[st.sampled_from(["up", "up", "failed", "gone"])] * 3), max_size=12))
def test_the_records_cover_exactly_the_reads_in_which_a_node_was_down(reads):
    replay, down = Replay().see(snapshot(4)), set()
    for states in reads:
        nodes = [(node if state == "up" else failed)(n) for n, state in enumerate(states) if state != "gone"]
        replay.see(snapshot([*nodes, node(3)], desired=4))
        down |= {(f"n{n}", replay.now) for n, state in enumerate(states) if state != "up"}
    step = timedelta(seconds=30)
    covered = [
        (each.node_name, each.start_time + step * n)
        for each in replay.records
        for n in range(((each.end or replay.now + step) - each.start_time) // step)
    ]
    assert sorted(covered) == sorted(down)
    assert len(replay.records) == sum((name, time - step) not in down for name, time in down)


def test_a_year_of_real_faults_at_a_poll_of_30_seconds(fault_trace):
    """Only the polls that follow a change are replayed, as an unchanged one is never looked at."""
    events = json.loads(fault_trace.read_text())
    by_poll = defaultdict(list)
    for event in events:
        by_poll[math.ceil(event["event_time"] * 86400 / 30)].append(event)
    ids = sorted({event["node_id"] for event in events}, key=str)
    faults, replay, nodes = Counter(), Replay(), [(node(n), failed(n)) for n in range(len(ids))]
    replay.see(snapshot(len(ids)), at=START - timedelta(seconds=30))
    for poll, some in sorted(by_poll.items()):
        for event in some:
            faults[event["node_id"]] += 1 if event["event_type"] == "fault_start" else -1
        read = [each[faults[id_] > 0] for id_, each in zip(ids, nodes, strict=True)]
        replay.see(snapshot(read, pools=[pool(desired=len(ids))]), at=START + timedelta(seconds=30 * poll))
    records, stretches = (
        [StoredRecord("ns", "", each) for each in some] for some in (replay.records, replay.stretches)
    )
    found = LoadedIncidents(scope="", records=records, stretches=stretches, now=replay.now)
    (cost,) = build_report(found, since=START, until=replay.now).clusters
    assert cost.outages == pytest.approx(567, abs=2)
    assert cost.lost_node_seconds / 86400 == pytest.approx(3231.3, abs=0.1)
    assert cost.lost_accelerator_seconds == 8 * cost.lost_node_seconds

    # The same figure straight from the trace's own times, without polls, records or any code of the product.
    faults, node_days_down = Counter(), 0
    for event, following in pairwise(events):
        faults[event["node_id"]] += 1 if event["event_type"] == "fault_start" else -1
        node_days_down += len(+faults) * (following["event_time"] - event["event_time"])
    availability = 100 * (1 - node_days_down / (len(ids) * events[-1]["event_time"]))
    assert cost.availability_percent == pytest.approx(availability, abs=0.001)
    assert [each.cause for each in cost.causes] == ["Failure"] and cost.unobserved_seconds == 0


def test_a_node_with_two_models_is_recorded_with_both():
    mixed = snapshot(
        [failed(0)], pools=[pool(desired=1, accelerator_count=6, accelerator_mix={"A": 2, "B": 4})]
    )
    assert [each.accelerator_mix for each in Replay().see(mixed).records] == [{"A": 2, "B": 4}]
