from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import START
from trainingclusters.api.pod import Pod
from trainingclusters.controllers.common.result import ReadinessCheck
from trainingclusters.controllers.workload.decide.groups import group_of, held_groups
from trainingclusters.controllers.workload.decide.release import (
    FALLBACK_TIMEOUT,
    Candidate,
    FirstReady,
    Release,
    Wait,
    decide_group,
    not_held_event,
    release_patch,
)
from trainingclusters.model.identity import Identity
from trainingclusters.sandbox import manifests

OURS, FALLBACKS = "trainingclusters.dev/ready", "trainingclusters.dev/fallbacks"
ACCELERATORS, RELEASED = "trainingclusters.dev/accelerators", {"trainingclusters.dev/released-to": "a"}


def pod(name="p", *, labels=(), annotations=(), gates=(OURS,), owner=None, phase="Pending", **metadata):
    body = manifests.pod(name, "a") | {"status": {"phase": phase}}
    body["spec"]["schedulingGates"] = [{"name": each} for each in gates]
    body["metadata"]["labels"] |= labels
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": owner, "controller": True}]
    body["metadata"] |= {
        "uid": name,
        "resourceVersion": "1",
        "creationTimestamp": START.isoformat(),
        "annotations": dict(annotations),
        "ownerReferences": owners if owner else [],
        **metadata,
    }
    return Pod.from_wire(body)


@pytest.mark.parametrize(
    ("fields", "held", "released_to", "warned"),
    [
        ({}, True, None, False),
        ({"gates": ["x.io/a", OURS]}, True, None, False),
        ({"annotations": RELEASED}, True, None, False),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, False, None, False),
        ({"phase": "Failed"}, False, None, False),
        ({"gates": ["x.io/a"], "annotations": RELEASED}, False, "a", False),
        ({"gates": []}, False, None, True),
        ({"gates": [f"{OURS}-not"]}, False, None, True),
    ],
)
def test_what_is_held(fields, held, released_to, warned):
    found = pod(**fields)
    assert (found.is_held, found.released_to, bool(not_held_event(found, START))) == (
        held,
        released_to,
        warned,
    )


def test_an_old_pod_gets_no_warning():
    assert not_held_event(pod(gates=[]), START + timedelta(hours=2)) is None


def test_what_makes_a_group():
    jobset, label = {"jobset.sigs.k8s.io/jobset-name": "set"}, {"trainingclusters.dev/group": "g"}
    pods = [
        *(pod(name) for name in ("a1", "a2")),
        *(pod(name, owner="job") for name in ("b1", "b2")),
        pod("c1", owner="job", labels={"trainingclusters.dev/wait-for": "other"}),
        pod("d1", owner="job", namespace="other"),
        *(pod(name, owner=name, labels=jobset) for name in ("e1", "e2")),
        pod("f1", owner="job", labels=label),
        pod("f2", labels=label | jobset),
    ]
    assert [
        (group.held[0].group_name[0], *(p.meta.name for p in group.held)) for group in held_groups(pods)
    ] == [
        *(("Pod", "a1"), ("Pod", "a2"), ("Job", "b1", "b2"), ("Job", "c1"), ("Job", "d1")),
        *(("JobSet", "e1", "e2"), ("Group", "f1", "f2")),
    ]


@pytest.mark.parametrize("text", ["b,c", "b, c", " B ,\r\n c,\n", "b c", "a, b, b, c"])
def test_fallbacks_as_people_type_them(text):
    assert pod(annotations={FALLBACKS: text}).request.clusters == ("a", "b", "c")


@pytest.mark.parametrize("text", ["64", " 64\r\n", "064"])
def test_accelerators_as_people_type_them(text):
    assert pod(annotations={ACCELERATORS: text}).request == (("a",), 64, None)


@pytest.mark.parametrize("text", ["", "0", "-8", "1.5", "8x", "1e3", "1_000", "6 4", "\u0668", "9" * 5000])
def test_accelerators_that_are_no_positive_number_hold_the_group(text):
    decision = decide_group(group_of([pod(annotations={ACCELERATORS: text})]), Wait(START), [], START)
    assert decision.event.warning and "must be a whole number from 1" in decision.event.message


@given(st.text(), st.none() | st.text())
def test_any_annotations_make_a_printable_event(fallbacks, accelerators):
    group = group_of(
        [pod(annotations={FALLBACKS: fallbacks} | ({ACCELERATORS: accelerators} if accelerators else {}))]
    )
    check = ReadinessCheck(reason="Creating", read=START)
    candidates = [
        Candidate(name=name, exists=name == "a", check=check, current=True) for name in group.clusters
    ]
    assert decide_group(group, Wait(START), candidates, START).event.message.isprintable()


@pytest.mark.parametrize(("number", "refused"), [(16, False), (17, True)])
def test_the_limit_of_fallbacks(number, refused):
    group = group_of([pod(annotations={FALLBACKS: ",".join(f"c{n}" for n in range(number))})])
    ready = Candidate(name="a", check=ReadinessCheck(reason=None, read=START), current=True)
    decision = decide_group(group, Wait(START), [ready], START)
    assert "the limit is 16" in decision.event.message if refused else decision.release.cluster == "a"


@pytest.mark.parametrize(("gates", "left"), [([OURS], None), (["x.io/a", OURS], [{"name": "x.io/a"}])])
def test_only_our_gate_goes(gates, left):
    patch = release_patch(
        pod(gates=gates), Release("a", None, START), Identity("TIR", None, "Delhi", "42"), None
    )
    assert patch["spec"] == {"schedulingGates": left}


TIMES = st.integers(-20, 20).map(lambda seconds: START + timedelta(seconds=seconds))
CHECKS = st.builds(ReadinessCheck, reason=st.sampled_from([None, "Creating"]), read=st.none() | TIMES)
FACTS = st.fixed_dictionaries(
    {"check": st.none() | CHECKS, "current": st.booleans(), "stored_not_ready": st.booleans()}
) | st.just({"exists": False})


@given(
    st.lists(FACTS, min_size=1, max_size=4),
    st.none() | st.builds(FirstReady, TIMES, TIMES),
    st.integers(20, 60),
)
def test_a_release_is_to_the_first_cluster_with_a_fresh_ready_and_no_wait_is_forgotten(
    facts, first_ready, seconds
):
    now, stale_after = START + timedelta(seconds=seconds), timedelta(seconds=30)
    candidates = [Candidate(name=str(n), stale_after=stale_after, **each) for n, each in enumerate(facts)]
    decision = decide_group(group_of([pod()]), Wait(START, first_ready), candidates, now)
    ready = [
        each
        for each in candidates
        if candidates[0].exists
        and each.current
        and each.check
        and not each.check.reason
        and (each.check.read or START - FALLBACK_TIMEOUT) >= START
    ]
    if decision.release:
        assert decision.release.cluster == ready[0].name
        assert now - ready[0].check.read <= stale_after
    elif ready:
        assert decision.reads
        assert now < decision.requeue_at <= now + FALLBACK_TIMEOUT
