"""The heartbeat that skips the computation must write what `decide_cluster` would."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.controllers.rig import DOWN, START, Rig, failed, node, snapshot
from trainingclusters.controllers.cluster.heartbeat import fingerprint_inputs, plan_heartbeat
from trainingclusters.kube.summary import summarize
from trainingclusters.model.facts import Detail, Maintenance
from trainingclusters.model.observation import Absent, NodeData

SNAPSHOTS = [
    snapshot(),
    snapshot([failed(0), node(1)]),
    snapshot(slurm_state_missing="Add Health."),
    snapshot([], lists_no_nodes=True),
    snapshot(None),
    snapshot(state="Updating"),
    Absent(),
]
CONTRACTS = [
    None,
    {"minReadyNodes": 4},
    {"minReadyNodes": 0},
    {"stableFor": "7m"},
    {"requireHealthy": True},
    {"noMaintenanceWithin": "1h"},
]
DUE = Maintenance(window_start=START + timedelta(minutes=70))
NODES = [{}, *({f"n{n}": NodeData(maintenance=due) for n in range(4)} for due in (None, DUE))]

seconds = st.sampled_from([0.5, 30, 150, 290, 290, 290, 450, 599.5, 601])
again = st.tuples(st.just("again"), seconds)
steps = st.one_of(
    *[again.map(tuple) for _ in range(6)],
    st.tuples(st.just("wait"), seconds),
    st.tuples(st.just("fail"), seconds),
    st.tuples(st.just("see"), st.sampled_from(SNAPSHOTS)),
    st.tuples(st.sampled_from([Detail.INSTANCES, Detail.HEALTH]), st.sampled_from([*NODES, DOWN])),
)


def renewal(rig, stored):
    return plan_heartbeat(rig.meta, summarize(stored), rig.observation, rig.source.spec, rig.now)


@settings(max_examples=200)
@given(
    first=st.sampled_from(SNAPSHOTS),
    contract=st.sampled_from(CONTRACTS),
    details=st.sampled_from([[], ["Instances"], ["Instances", "Health"]]),
    story=st.lists(steps, min_size=8, max_size=20),
)
def test_a_renewal_is_what_computing_the_status_would_give(first, contract, details, story):
    rig, settled_on = Rig(readiness=contract, details=details), None
    for detail in details:
        rig.detail(Detail(detail), nodes=NODES[2])
    rig.see(first)
    for step, value in story:
        stored = rig.status
        if isinstance(step, Detail):
            (rig.detail(step, value) if value is DOWN else rig.detail(step, nodes=value)).run()
        elif step == "see":
            rig.observation = replace(rig.observation, unchanged_since=rig.now)
            rig.see(value)
        elif step == "again":
            rig.see(rig.observation.result, after=value)
        else:
            rig.wait(value) if step == "wait" else rig.fail(after=value)
        now_on = fingerprint_inputs(rig.source, rig.observation)
        if settled_on == now_on and (renewed := renewal(rig, stored)):
            event("renewed" if renewed.times else "not due")
            times = renewed.times
            status = times and stored.replace(last_sync_time=times.last_sync, valid_until=times.valid_until)
            assert rig.result == replace(rig.result, status=status, events=[], prune=False, read_since=None)
            # It looks again when any detail lapses, whether or not Ready rests on that one.
            assert rig.now < renewed.requeue_at <= rig.result.requeue_at
        else:
            settled_on = now_on if rig.result.settled else None


def test_an_unchanged_cluster_is_renewed():
    rig = Rig().see().see()
    stored = rig.status
    assert rig.result.settled
    assert renewal(rig.see(after=295), stored).times == (rig.now, rig.now + timedelta(minutes=10))


@pytest.mark.parametrize("seconds", [600, -40])
def test_nothing_is_renewed_once_the_facts_have_lapsed_or_the_clock_has_gone_back(seconds):
    rig = Rig().see()
    rig.now += timedelta(seconds=seconds)
    assert renewal(rig, rig.status) is None
