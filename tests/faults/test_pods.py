from copy import deepcopy

import pytest

from tests.faults.checker import Checker, Version
from tests.faults.pods import CLAIM_SECONDS, GATE, GROUP, OURS, RELEASED_TO, PodChecker
from tests.faults.test_checker import PLACE, UP, cluster, stamp
from tests.faults.timeline import Timeline


def stored(name="x", *, at=101, until=100 + CLAIM_SECONDS, claims=(), **fields):
    """A cluster of two nodes. `claims` has the accelerators by the name of the pod."""
    listed = [
        {"podUID": uid, "accelerators": number, "time": stamp(100), "until": stamp(until)}
        for uid, number in dict(claims).items()
    ]
    version = cluster(at, claims=listed, nodeCounts={"ready": 2}, **fields)
    version.body["metadata"]["name"] = name
    return version


def held(name="p", *, wait_for="x", group=None, gates=(), **annotations):
    metadata = {
        "name": name,
        "uid": name,
        "creationTimestamp": stamp(99),
        "labels": {f"{OURS}wait-for": wait_for, GROUP: group or name},
        "annotations": {OURS + key: str(value) for key, value in ({"fallbacks": "y"} | annotations).items()},
    }
    spec = {"schedulingGates": [{"name": each} for each in (GATE, *gates)], "priority": 0}
    return Version({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}, 99)


def released(version, to="x", *, at=102, phase="Pending", **spec):
    body = deepcopy(version.body)
    body["metadata"]["annotations"] |= {RELEASED_TO: to, f"{OURS}cluster": PLACE.cluster_id}
    body["spec"] |= {"schedulingGates": body["spec"]["schedulingGates"][1:]} | spec
    return Version(body | {"status": {"phase": phase}}, at)


def judge(*versions, read=100):
    timeline = Timeline()
    timeline.read(PLACE, read, UP)
    pods = PodChecker(timeline, checker := Checker(timeline))
    pods.submitted = {"p": 99, "q": 99}
    for version in (stored("y"), stored(), *versions):
        (pods.see_cluster if "kind" in version.body else pods.see)(version)
    return [each.rule for each in checker.violations], list(pods.differences())


P, MATE, GATED, TYPO = held(), held("q", group="p"), held(gates=["other"]), held(wait_for="z")
FORGED = held(**{"released-to": "y", "endpoint": "https://forged.invalid"})
LARGE, SMALL = held(accelerators=16), held("q", accelerators=8)
PROMISED = [LARGE, stored(claims={"p": 16}), released(LARGE)]
BOTH = [SMALL, stored(claims={"p": 16, "q": 8}), released(SMALL)]
ENDED = released(LARGE, phase="Succeeded")

CASES = {
    "a release": ([P, released(P)], []),
    "to a fallback": ([P, released(P, "y")], []),
    "to a cluster that was not named": ([stored("z"), P, released(P, "z")], ["release"]),
    "a second release": ([P, released(P), released(P, "y")], ["release"]),
    "no longer Ready": ([stored(ready=False), P, released(P, at=110)], ["release"]),
    "Ready from before the pod": ([stored(read=98), P, released(P, at=110)], ["release"]),
    "past a typing error": ([TYPO, released(TYPO, "y")], ["release"]),
    "a forgery that stays": ([FORGED, released(FORGED)], ["release"]),
    "another gate that stays": ([GATED, released(GATED)], []),
    "another gate that goes": ([GATED, released(GATED, schedulingGates=[])], ["pod"]),
    "another field": ([P, released(P, priority=1)], ["pod"]),
    "a change after the release": ([P, released(P), released(P, priority=1)], ["pod"]),
    "an annotation without a release": ([P, FORGED], ["pod"]),
    "deleted": ([P, Version(P.body, 102, deleted=True)], ["pod"]),
    "a group together": ([P, MATE, released(P), released(MATE)], []),
    "a group apart": ([P, MATE, released(P), released(MATE, "y")], ["group"]),
    "a claim": (PROMISED, []),
    "no claim": ([LARGE, released(LARGE)], ["claim"]),
    "too small a claim": ([LARGE, stored(claims={"p": 8}), released(LARGE)], ["claim"]),
    "a claim that was withdrawn": ([*PROMISED[:2], stored(), released(LARGE)], ["claim"]),
    "a claim that is forgotten": ([*PROMISED, stored(at=103)], ["claim"]),
    "a claim that is cut short": ([*PROMISED, stored(claims={"p": 16}, until=200)], ["claim"]),
    "a claim that ends with its pod": ([*PROMISED, ENDED, stored(at=103)], []),
    "a claim that runs out": ([*PROMISED, stored(at=100 + CLAIM_SECONDS)], []),
    "promised twice": ([*PROMISED, *BOTH], ["room"]),
    "promised in turn": ([*PROMISED, ENDED, *BOTH], []),
}


@pytest.mark.parametrize(("versions", "broken"), CASES.values(), ids=CASES)
def test_the_rules(versions, broken):
    assert judge(*versions)[0] == broken


def test_a_release_needs_a_reply_of_the_provider_since_the_pod_was_submitted():
    assert judge(P, released(P), read=98)[0] == ["release"]


@pytest.mark.parametrize(
    ("versions", "converged"),
    [
        ([P], False),
        ([P, stored(ready=False), stored("y", ready=False)], True),
        ([TYPO], True),
        ([LARGE], False),
        ([held(accelerators=17)], True),
        ([*PROMISED, SMALL, stored("y", ready=False)], True),
        ([*PROMISED, ENDED], False),
    ],
)
def test_convergence(versions, converged):
    assert (not judge(*versions)[1]) is converged
