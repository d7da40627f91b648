from datetime import UTC, datetime, timedelta
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import failed, node, pool, snapshot
from trainingclusters.api.availability import AvailabilitySpec, Counts
from trainingclusters.controllers.availability.decide import stretches
from trainingclusters.controllers.availability.decide.counts import count_accelerators
from trainingclusters.model.facts import NodeCounts, Orchestrator, Partition, Pool
from trainingclusters.model.identity import Identity

H100 = pool(accelerator_model="H100")
LOGIN = Pool(id="login", role="Login", node_counts=NodeCounts(desired=1))
PARTITIONS = Orchestrator(type="Slurm", partitions=[Partition(id="up"), Partition(id="down", state="DOWN")])


def nodes(number, start=0, **fields):
    return [node(n, **fields) for n in range(start, start + number)]


READS = {
    "all is well": (snapshot(4), [{"desired": 32, "present": 32, "ready": 32}]),
    "one has failed": (snapshot([*nodes(3), failed(3)]), [{"desired": 32, "present": 32, "ready": 24}]),
    "short, and one is being made": (
        snapshot([*nodes(2), node(2, state="Preparing")], desired=4),
        [{"desired": 32, "present": 16, "ready": 16}],
    ),
    "extra nodes of one pool hide no loss in another": (
        snapshot([*nodes(3, pool="a"), failed(3, pool="b")], pools=[pool("a", 1), pool("b", 1)]),
        [{"desired": 16, "present": 32, "ready": 8}],
    ),
    "in error while its nodes run": (
        snapshot(4, state="Error"),
        [{"desired": 32, "present": 32, "ready": 0, "cause": "ClusterError"}],
    ),
    "in error, with its nodes unseen": (
        snapshot(None, desired=4, state="Error"),
        [{"desired": 32, "ready": 0, "cause": "ClusterError"}],
    ),
    "no login node": (
        snapshot([*nodes(4), failed(9, role="Login", pool="login")], pools=[pool(), LOGIN]),
        [{"desired": 32, "present": 32, "ready": 0, "cause": "LoginUnavailable"}],
    ),
    "a partition is down": (
        snapshot(
            [*nodes(2, partitions=["up"]), node(2, partitions=["down"]), failed(3, partitions=["down"])],
            orchestrator=PARTITIONS,
        ),
        [{"desired": 32, "present": 32, "ready": 16, "partitionDown": 8}],
    ),
    "being created": (snapshot(1, desired=4, state="Creating"), [{"desired": 0, "present": 0, "ready": 0}]),
    "being deleted": (
        snapshot(None, desired=4, state="Stopping"),
        [{"desired": 0, "present": 0, "ready": 0}],
    ),
    "models and reservations are apart, and CPUs are left out": (
        snapshot(
            [*nodes(4), node(4, pool="r"), node(5, pool="cpu")],
            pools=[
                H100,
                pool("r", 2, accelerator_model="H100", reservation="x"),
                pool("cpu", accelerator_count=0),
            ],
        ),
        [
            {"model": "H100", "desired": 32, "present": 32, "ready": 32},
            {"model": "H100", "reservation": "x", "desired": 16, "present": 8, "ready": 8},
        ],
    ),
    "a node with two models": (
        snapshot(
            [node(0), failed(1)],
            pools=[pool(desired=2, accelerator_count=6, accelerator_mix={"A": 2, "B": 4})],
        ),
        [
            {"model": "A", "desired": 4, "present": 4, "ready": 2},
            {"model": "B", "desired": 8, "present": 8, "ready": 4},
        ],
    ),
    "nodes that name no pool": (
        snapshot(nodes(3, pool=None), pools=[pool("a", 2), pool("b", 2)]),
        [{"desired": 32, "present": 24, "ready": 24}],
    ),
    "no accelerators": (
        snapshot(4, pools=[pool(accelerator_count=0)]),
        [{"desired": 0, "present": 0, "ready": 0}],
    ),
    "desired is not known": (snapshot(4, pools=[pool(desired=None)]), [{"present": 32, "ready": 32}]),
    "the machine type is not known": (snapshot(4, pools=[pool(accelerator_count=None)]), [{}]),
    "the nodes are unseen": (snapshot(None, desired=4), None),
    "the state is not known": (snapshot(4, state="Unknown"), None),
}


@pytest.mark.parametrize(("read", "expected"), READS.values(), ids=READS)
def test_what_a_read_counts(read, expected):
    counts = count_accelerators(read, read.nodes)
    assert (counts and [each.to_wire() for each in counts]) == (
        expected and [each | {"state": read.state} for each in expected]
    )


readings = st.dictionaries(st.sampled_from("AB"), st.integers(0, 2), min_size=1)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 3600, 40 * 86400]), readings), min_size=2, max_size=12))
def test_the_stretches_follow_one_another_within_their_months_and_hold_every_reading(reads):
    time, expected, done = datetime(2026, 12, 31, 23, 59, 58, tzinfo=UTC), {}, []
    stretch = None
    with patch.object(stretches, "MAX_STEPS", 4):
        for seconds, reading in reads:
            time += timedelta(seconds=seconds)
            counts = [
                Counts(model=m, state="Running", desired=2, present=2, ready=n) for m, n in reading.items()
            ]
            expected[time] = reading
            if stretch is None:
                stretch = stretches.start_stretch(Identity("p", None, "l", "c"), "s", counts, time)
            *ended, stretch = stretches.extend_stretch(stretch, counts, changed_at=time, read=time)
            done += ended
    every = [AvailabilitySpec.model_validate(each.to_wire()) for each in (*done, stretch)]
    assert (every[0].start_time, every[-1].observed_until) == (min(expected), time)
    assert all(one.observed_until == other.start_time and not one.open for one, other in pairwise(every))
    for each in every:
        last_second = max(each.start_time, each.observed_until - timedelta(seconds=1))
        assert f"{each.start_time:%Y%m}" == f"{last_second:%Y%m}"
        assert len(each.steps) <= 4 + 2
    for at, reading in expected.items():
        holder = [each for each in every if each.start_time <= at][-1]
        latest = {step.model: step for step in holder.steps if step.time <= at}
        assert {model: step.ready for model, step in latest.items() if step.desired} == reading
