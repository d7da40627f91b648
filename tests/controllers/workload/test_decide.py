from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import START
from trainingclusters.api.job import Hold, Job
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.workload.decide import (
    FALLBACK_TIMEOUT,
    Candidate,
    FirstReady,
    Wait,
    decide_job,
    not_held_event,
    release_patch,
)
from trainingclusters.model.identity import Identity
from trainingclusters.sandbox import manifests

QUEUE = {"kueue.x-k8s.io/queue-name": "q"}
GATES, FALLBACKS = "kueue.x-k8s.io/admission-gated-by", "trainingclusters.dev/fallbacks"
GATED, RELEASED = {GATES: "trainingclusters.dev/ready"}, {"trainingclusters.dev/released-to": "a"}


def job(*, labels=(), annotations=(), suspend=True, metadata=(), **status):
    body = manifests.job("j", "a") | {"status": status}
    body["spec"]["suspend"] = suspend
    body["metadata"]["labels"] |= labels
    body["metadata"] |= {
        "uid": "u",
        "generation": 1,
        "resourceVersion": "1",
        "annotations": dict(annotations),
    }
    body["metadata"] |= {"creationTimestamp": START.isoformat(), **dict(metadata)}
    return Job.from_wire(body)


@pytest.mark.parametrize(
    ("fields", "hold"),
    [
        ({}, Hold.HELD),
        ({"conditions": [{"type": "Suspended", "status": "True"}], "terminating": 0}, Hold.HELD),
        ({"suspend": False}, Hold.STARTED),
        ({"startTime": "2026-01-01T00:00:00Z"}, Hold.STARTED),
        ({"failed": 1}, Hold.STARTED),
        ({"conditions": [{"type": "Suspended", "status": "False"}]}, Hold.STARTED),
        ({"conditions": [{"type": "Complete", "status": "True"}]}, Hold.STARTED),
        ({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, Hold.OVER),
        ({"annotations": RELEASED, "suspend": False}, Hold.OVER),
        ({"annotations": RELEASED, "startTime": "2026-01-01T00:00:00Z"}, Hold.OVER),
        ({"annotations": RELEASED}, Hold.MARKED),
        ({"labels": QUEUE, "annotations": GATED}, Hold.HELD),
        ({"labels": QUEUE, "annotations": GATED, "suspend": False}, Hold.STARTED),
        ({"labels": QUEUE, "annotations": {GATES: "trainingclusters.dev/ready-not"}}, Hold.UNGATED),
        ({"labels": QUEUE, "annotations": RELEASED}, Hold.OVER),
    ],
)
def test_what_is_held(fields, hold):
    assert job(**fields).hold is hold
    assert bool(not_held_event(job(**fields), START)) == (hold not in (Hold.HELD, Hold.OVER))


def test_a_job_that_finished_long_ago_gets_no_warning():
    done = job(conditions=[{"type": "Complete", "status": "True"}])
    assert not_held_event(done, START + timedelta(hours=2)) is None


@pytest.mark.parametrize("text", ["b,c", "b, c", " B ,\r\n c,\n", "b c", "a, b, b, c"])
def test_fallbacks_as_people_type_them(text):
    assert job(annotations={FALLBACKS: text}).clusters == ("a", "b", "c")


@given(st.text())
def test_any_fallbacks_make_a_printable_event(text):
    held = job(annotations={FALLBACKS: text})
    candidates = [Candidate(name=name, exists=False) for name in held.clusters]
    assert decide_job(held, Wait(START), candidates, START).event.message.isprintable()


@pytest.mark.parametrize(("number", "refused"), [(16, False), (17, True)])
def test_the_limit_of_fallbacks(number, refused):
    held = job(annotations={FALLBACKS: ",".join(f"c{n}" for n in range(number))})
    ready = Candidate(name="a", check=ReadinessCheck(reason=None, read=START), current=True)
    decision = decide_job(held, Wait(START), [ready], START)
    assert "the limit is 16" in decision.event.message if refused else decision.release_to == "a"


@pytest.mark.parametrize(
    ("gates", "left"),
    [("trainingclusters.dev/ready", None), ("x.io/a, trainingclusters.dev/ready,x.io/b", "x.io/a,x.io/b")],
)
def test_in_a_queue_only_our_gate_goes(gates, left):
    patch = release_patch(
        job(labels=QUEUE, annotations={GATES: gates}), "a", Identity("TIR", None, "Delhi", "42"), None
    )
    assert patch["metadata"]["annotations"] == RELEASED | {GATES: left}
    assert "suspend" not in patch["spec"]


TIMES = st.integers(-20, 20).map(lambda seconds: START + timedelta(seconds=seconds))
CHECKS = st.builds(ReadinessCheck, reason=st.sampled_from([None, "Creating"]), read=st.none() | TIMES)
FACTS = st.fixed_dictionaries(
    {"check": st.none() | CHECKS, "current": st.booleans(), "stored_not_ready": st.booleans()}
) | st.just({"exists": False})


@given(st.lists(FACTS, max_size=4), st.none() | st.builds(FirstReady, TIMES, TIMES), st.integers(20, 60))
def test_a_release_is_to_the_first_cluster_with_a_fresh_ready_and_no_wait_is_forgotten(
    facts, first_ready, seconds
):
    now, stale_after = START + timedelta(seconds=seconds), timedelta(seconds=30)
    candidates = [Candidate(name=str(n), stale_after=stale_after, **each) for n, each in enumerate(facts)]
    decision = decide_job(job(), Wait(START, first_ready), candidates, now)
    ready = [
        each
        for each in candidates
        if each.current
        and each.check
        and not each.check.reason
        and (each.check.read or START - FALLBACK_TIMEOUT) >= START
    ]
    if decision.release_to:
        assert decision.release_to == ready[0].name
        assert now - ready[0].check.read <= stale_after
    elif ready:
        assert decision.reads
        assert now < decision.requeue_at <= now + FALLBACK_TIMEOUT
