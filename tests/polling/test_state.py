from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.controllers.rig import DENIED, DOWN, START, snapshot, source
from trainingclusters.controllers.cluster.status.enrichment import empty_list_trusted_at
from trainingclusters.model.base import pack
from trainingclusters.model.facts import Remote
from trainingclusters.model.observation import Absent, Excluded, ListedCluster, Listing
from trainingclusters.polling.state import (
    CredentialsChanged,
    ListState,
    Polled,
    Read,
    ReadEnded,
    Requested,
    advance,
    backoff,
)

GOOD = pack(snapshot())
WHOLE = Listing(entries={"llm": ListedCluster(labels={}, result=GOOD)})
PARTIAL = Listing(entries={"llm": ListedCluster(labels={}, result=None)})
EMPTY, INCOMPLETE = Listing(entries={}), Listing(entries={}, fault=DOWN)


class Machine:
    """The cluster llm, whose object shows that it has existed. Each poll is 30 s after the last."""

    def __init__(self, **spec):
        self.location, self.state, self.now = ListState(source(**spec).spec), None, START

    def send(self, event):
        step = advance(self.state, event, cluster_id="llm", location=self.location, now=self.now)
        self.state = step.state
        return step

    def poll(self, result, *, existed=True):
        self.now += timedelta(seconds=30)
        self.location = replace(self.location, started=self.now).after(result).with_peers({"llm": START})
        return self.send(Polled(existed))

    def answer(self, result, began_in=None):
        return self.send(ReadEnded(result, began_in or self.location, jitter=0))


@pytest.mark.parametrize(
    ("listing", "existed", "read"),
    [
        (WHOLE, True, None),
        (PARTIAL, True, Read.PARTLY_LISTED),
        (EMPTY, True, Read.NEWLY_MISSING),
        (EMPTY, False, Read.NOT_EXPECTED),
        (INCOMPLETE, True, None),
        (DOWN, True, None),
    ],
)
def test_what_a_listing_leaves_to_be_read(listing, existed, read):
    assert Machine().poll(listing, existed=existed).read == read


def test_an_unchanged_poll_reconciles_nothing_unless_an_object_waits_for_it():
    machine = Machine()
    assert [machine.poll(WHOLE).notify for _ in range(2)] == [True, False]
    assert machine.send(Requested(machine.now + timedelta(seconds=1))).read == Read.LOCATION
    assert [machine.poll(WHOLE).notify for _ in range(2)] == [True, False]


@pytest.mark.parametrize("ends_it", [CredentialsChanged(), Requested(START)], ids=["new key", "refresh"])
def test_a_failing_cluster_backs_off_until_someone_acts(ends_it):
    machine, reads = Machine(), []
    for _ in range(9):
        reads.append(machine.poll(PARTIAL).read is not None)
        if reads[-1]:
            machine.answer(DENIED)
    assert reads == [True, True, True, False, False, True, False, False, False]
    machine.send(ends_it)
    assert machine.poll(PARTIAL).read == Read.PARTLY_LISTED


def test_labels_are_checked_again_on_the_cluster_itself():
    machine = Machine(matchLabels={"team": "a"})
    machine.poll(Listing(entries={"llm": ListedCluster(labels={"team": "a"}, result=None)}))
    moved = pack(snapshot(remote=Remote(name="llm", labels={"team": "b"})))
    assert machine.answer(moved).state.observation.result == Excluded()


def test_a_reply_without_nodes_has_lasted_only_since_it_came_however_long_its_poll_took():
    machine, nodeless = Machine(discovery={"pruneAfter": "1m"}), snapshot([], lists_no_nodes=True)

    def trusted():
        seen = machine.answer(pack(nodeless)).state.observation
        return empty_list_trusted_at(nodeless, seen, machine.location.spec) is None

    machine.poll(PARTIAL)
    machine.now += timedelta(minutes=5)
    assert not trusted()
    machine.poll(PARTIAL)
    assert not trusted()
    machine.poll(PARTIAL)
    assert trusted()


POLLS = st.tuples(st.just("poll"), st.sampled_from([WHOLE, PARTIAL, EMPTY, EMPTY, INCOMPLETE, DOWN]))
ANSWERS = st.tuples(st.just("answer"), st.sampled_from([None, None, GOOD, DENIED]))


@settings(max_examples=300)
@given(st.lists(POLLS | ANSWERS, max_size=20))
def test_an_absence_takes_a_complete_listing_and_a_direct_read_and_starts_again_after_doubt(steps):
    machine, reading, doubted = Machine(), None, START
    for kind, result in steps:
        before = machine.state.observation if machine.state else None
        if kind == "poll":
            step = machine.poll(result)
            reading = reading or (machine.location if step.read else None)
            proves = False
        elif reading:
            step, began_in, reading = machine.answer(result, reading), reading, None
            proves = result is None and began_in.listing == machine.location.listing == EMPTY
        else:
            continue
        seen = step.state.observation
        absent = isinstance(seen.result, Absent)
        if absent and not seen.fault and seen != before:
            assert proves
            assert (seen.result.since or START) >= doubted
        assert not (absent and machine.location.lists("llm"))
        assert not (before and before.attempted and seen.attempted and seen.attempted < before.attempted)
        if seen.fault or (seen.result and not absent):
            doubted = seen.attempted


@given(interval=st.floats(1, 86400), failures=st.integers(0, 10**6), jitter=st.floats(0, 1))
def test_back_off_doubles_from_the_interval_up_to_five_minutes(interval, failures, jitter):
    ideal = max(interval, min(300, interval * 2 ** min(max(failures - 1, 0), 20)))
    assert max(interval, 0.8 * ideal) <= backoff(interval, failures, jitter) <= ideal
