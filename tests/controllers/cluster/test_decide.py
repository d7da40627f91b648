from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import DENIED, DOWN, START, Rig, failed, meta, node, snapshot
from trainingclusters.model.facts import Remote
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Absent, Excluded


def without_source(rig):
    rig.source = None
    return rig.run()


TABLE = [
    (lambda: Rig(location="us-east4").run(), "False", "InvalidSpec", "Stalled", "False"),
    (lambda: Rig(matchLabels={"a": "b"}).see(Excluded()), "False", "InvalidSpec", "Stalled", "False"),
    (lambda: without_source(Rig().see()), "Unknown", "SourceNotFound", None, "False"),
    (lambda: Rig(suspend=True).run(), "Unknown", "Suspended", None, "False"),
    (lambda: Rig().fail(Fault(Reason.SECRET_NOT_FOUND, "m")), "Unknown", "SecretNotFound", None, "False"),
    (lambda: Rig().fail(DENIED), "False", "PermissionDenied", "Stalled", "False"),
    (lambda: Rig().fail(Fault(Reason.API_DISABLED, "m")), "False", "ApiDisabled", "Stalled", "False"),
    (
        lambda: Rig().fail(Fault(Reason.INVALID_CREDENTIALS, "m")),
        "False",
        "InvalidCredentials",
        "Stalled",
        "False",
    ),
    (lambda: Rig().fail(), "Unknown", "ProviderUnavailable", None, "False"),
    (lambda: Rig().fail(Fault(Reason.RATE_LIMITED, "m")), "Unknown", "RateLimited", None, "False"),
    (lambda: Rig().fail(Fault(Reason.INVALID_RESPONSE, "m")), "Unknown", "InvalidResponse", None, "False"),
    (lambda: Rig().see(Absent()), "False", "AwaitingCluster", "Reconciling", "True"),
    (lambda: Rig().see().see(Absent()), "False", "NotFound", "Stalled", "True"),
    (lambda: Rig(owned=True).see(Absent()), "False", "NotFound", "Stalled", "True"),
    (lambda: Rig().see(snapshot(state="Error")), "False", "ClusterError", "Stalled", "True"),
    (lambda: Rig().see(snapshot(state="Creating")), "False", "Creating", "Reconciling", "True"),
    (lambda: Rig().see(snapshot(state="Updating")), "False", "Updating", "Reconciling", "True"),
    (lambda: Rig().see(snapshot(state="Stopping")), "False", "Stopping", "Reconciling", "True"),
    (lambda: Rig().see(snapshot(state="Unknown")), "Unknown", "UnknownState", None, "True"),
    (lambda: Rig().see(snapshot(None, desired=4)), "Unknown", "CapacityUnknown", None, "True"),
    (lambda: Rig().see(snapshot([failed(0)])), "False", "InsufficientCapacity", None, "True"),
    (lambda: Rig(readiness={"pool": "x"}).see(), "False", "PoolNotFound", None, "True"),
    (lambda: Rig(readiness={"stableFor": "1m"}).see(), "False", "Stabilizing", "Reconciling", "True"),
    (lambda: Rig().see(), "True", "Running", None, "True"),
]


@pytest.mark.parametrize(("story", "ready", "reason", "flag", "synced"), TABLE, ids=[row[2] for row in TABLE])
def test_the_conditions_table(story, ready, reason, flag, synced):
    rig = story()
    assert rig.says() == (ready, reason)
    assert [name for name in ("Reconciling", "Stalled") if rig.says(name)] == ([flag] if flag else [])
    assert rig.says("Synced")[0] == synced
    assert rig.status.observed_generation == 1


@pytest.mark.parametrize(
    ("seen", "degraded"),
    [
        (snapshot(), ("False", "AsExpected")),
        (snapshot([*map(node, range(3)), failed(3)]), ("True", "NodesUnhealthy")),
        (
            snapshot([node(0), failed(1, role="Login"), node(2, role="Login")], desired=1),
            ("True", "NodesUnhealthy"),
        ),
        (snapshot(3, desired=4), ("True", "BelowDesired")),
        (snapshot(failed_update="No quota."), ("True", "UpdateFailed")),
        (snapshot(None, desired=0), ("Unknown", "NotObserved")),
    ],
)
def test_a_ready_cluster_can_be_degraded(seen, degraded):
    rig = Rig().see(seen)
    assert (rig.says(), rig.says("Degraded")) == (("True", "Running"), degraded)


def test_nothing_is_written_before_the_first_read():
    rig = Rig().wait(3600)
    assert (rig.writes, rig.result.read_since) == (0, START)


def test_ready_holds_for_stale_after_and_then_keeps_only_the_facts():
    rig = Rig().see().fail()
    assert (rig.says(), rig.says("Synced")) == (("True", "Running"), ("False", "ProviderUnavailable"))
    assert rig.fail(after=299).says() == ("True", "Running")
    assert rig.result.requeue_at == rig.now + timedelta(seconds=1)
    assert rig.wait(1).says() == ("Unknown", "ProviderUnavailable")
    rig.fail(DENIED, after=3 * 86400)
    assert rig.says() == ("False", "PermissionDenied")
    assert (rig.status.node_counts.ready, rig.status.last_sync_time) == (4, START + timedelta(seconds=1))
    assert rig.status.minimums_met_since is None
    assert rig.see().says() == ("True", "Running")
    assert rig.reasons == ["SyncFailed", "ReadyChanged", "ReadyChanged", "SyncRecovered", "ReadyChanged"]


def test_fifty_failures_cost_one_write_and_one_event():
    rig = Rig().see()
    for _ in range(50):
        rig.fail()
    assert (rig.writes, rig.reasons) == (2, ["SyncFailed"])


def test_a_restart_does_not_start_the_staleness_clock_again():
    rig = Rig().see().fail().wait(290).restart().fail(after=1)
    assert rig.says() == ("True", "Running")
    assert rig.wait(9).says() == ("Unknown", "ProviderUnavailable")


@pytest.mark.parametrize("restart", [False, True])
def test_reads_that_never_finish_turn_the_facts_stale(restart):
    rig = Rig().see()
    if restart:
        rig.restart()
    assert rig.wait(599).says() == ("True", "Running")
    assert rig.wait(1).says() == ("Unknown", "ProviderUnavailable")


def test_bad_news_that_was_read_just_before_an_outage_still_counts():
    rig = Rig().see()
    written = rig.status
    rig.see(snapshot(state="Error"))
    rig.status = written  # as if that write had not got through
    assert rig.fail().says() == ("False", "ClusterError")


def test_a_new_generation_counts_as_never_read():
    rig = Rig().see().edit(minReadyNodes=2).run()
    assert (rig.status.observed_generation, rig.result.read_since) == (1, rig.now)
    assert rig.fail().says() == ("Unknown", "ProviderUnavailable")
    assert rig.fail().says() == ("Unknown", "ProviderUnavailable")
    assert Rig().see().edit(minReadyNodes=2).wait(5).says() == ("Unknown", "ProviderUnavailable")


def test_suspension_holds_ready_until_stale_and_keeps_the_heartbeat():
    rig = Rig().see().edit_source(suspend=True).run()
    assert (rig.says(), rig.says("Synced")) == (("True", "Running"), ("False", "Suspended"))
    assert rig.wait(300).says() == ("Unknown", "Suspended")
    assert rig.wait(3000).status.valid_until == rig.now + timedelta(minutes=10)
    assert rig.edit_source(suspend=False).run().says() == ("Unknown", "Suspended")
    assert rig.see().says() == ("True", "Running")
    assert rig.reasons == ["ReadyChanged", "ReadyChanged"]


def test_facts_from_an_earlier_source_of_the_same_name_are_discarded():
    rig = Rig().see()
    rig.source = replace(rig.source, meta=meta("s", uid="another"))
    rig.restart().fail()
    assert (rig.says(), rig.status.remote, rig.status.node_counts) == (
        ("Unknown", "ProviderUnavailable"),
        None,
        None,
    )
    assert rig.see(Absent()).says() == ("False", "AwaitingCluster")


def test_a_cluster_that_stops_matching_loses_its_facts_even_in_an_outage():
    rig = Rig().see().edit_source(matchLabels={"team": "a"}).fail()
    assert (rig.says(), rig.status.remote, rig.status.nodes_status) == (("False", "InvalidSpec"), None, None)
    assert rig.fail(after=1000).says() == ("False", "InvalidSpec")


def test_an_older_observation_never_replaces_a_newer_one():
    rig = Rig().see()
    older = rig.observation
    rig.see(snapshot(state="Error"), after=10)
    rig.observation = older
    assert rig.wait(6).says() == ("False", "ClusterError")
    assert rig.result.read_since is not None


@pytest.mark.parametrize("field", ["last_sync_time", "valid_until"])
def test_a_time_edited_into_the_future_is_put_right(field):
    rig = Rig().see()
    honest = rig.status
    rig.status = honest.replace(**{field: START + timedelta(days=365)})
    assert rig.run().status == honest


def test_a_refresh_is_acknowledged_only_by_a_later_read():
    rig = Rig().see().wait(5)
    rig.meta, rig.read_requested_at = replace(rig.meta, requested_at="now"), rig.now
    assert (rig.run().status.last_handled_reconcile_at, rig.result.read_since) == (None, rig.now)
    assert (rig.fail().status.last_handled_reconcile_at, rig.result.read_since) == ("now", None)


@given(uid=st.uuids().map(str))
def test_unchanged_polls_write_only_the_heartbeat(uid):
    rig = Rig()
    rig.meta = replace(rig.meta, uid=uid)
    transition = rig.see().status.condition("Ready").last_transition_time
    assert timedelta(minutes=3) <= rig.result.requeue_at - rig.now < timedelta(minutes=5)
    assert rig.see(after=170).restart().run().see().writes == 1
    assert rig.see(after=125).writes == 2
    assert (rig.status.last_sync_time, rig.status.valid_until) == (rig.now, rig.now + timedelta(minutes=10))
    assert (rig.status.condition("Ready").last_transition_time, rig.events) == (transition, [])


def test_a_new_cluster_under_an_old_name_inherits_nothing():
    rig = Rig(readiness={"stableFor": "10s"}).see().see(after=10)
    assert rig.says() == ("True", "Running")
    rig.events.clear()
    rig.see(snapshot([node(0, instance_id="new")], remote=Remote(name="llm", create_time=rig.now)))
    assert (rig.says(), rig.reasons) == (("False", "Stabilizing"), ["Recreated", "ReadyChanged"])


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["good", "bad", "gone", "fail", "wait", "restart", "edit"]), st.integers(1, 400)
    ),
    max_size=25,
)


@given(steps=STEPS)
def test_ready_and_pruning_are_always_justified(steps):
    rig = Rig(owned=True, discovery={"pruneAfter": "5m"})
    good_at = gone_since = None
    for step, seconds in steps:
        was_ready = rig.status.ready
        match step:
            case "good":
                good_at = rig.see(after=seconds).now
            case "bad" | "gone":
                rig.see(Absent() if step == "gone" else snapshot([failed(0)]), after=seconds)
                good_at = None
            case "fail":
                rig.fail(DOWN, after=seconds)
            case "wait":
                rig.wait(seconds)
            case "restart":
                rig.restart().wait(5 + seconds)
            case "edit":
                good_at = None
                rig.edit().wait(5)
        if step in ("good", "bad", "fail", "gone"):
            gone_since = (gone_since or rig.now) if step == "gone" else None
        if rig.status.ready:
            assert rig.now - good_at < timedelta(minutes=10)
            assert was_ready or step == "good"
        if rig.result.prune:
            assert rig.observation.time - gone_since >= timedelta(minutes=5)


def test_after_a_leader_whose_clock_was_ahead_it_asks_for_a_read_that_will_count():
    rig = Rig().see()
    ahead = rig.now + timedelta(seconds=3)
    rig.status = rig.status.replace(last_sync_time=ahead)
    assert rig.restart().see(snapshot(state="Error")).result.read_since == ahead
    assert rig.see(snapshot(state="Error"), after=2).says() == ("False", "ClusterError")
