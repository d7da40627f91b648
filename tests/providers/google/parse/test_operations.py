from itertools import permutations

import pytest

from tests.providers.google.parse.samples import DIRECTOR
from trainingclusters.providers.google.parse import director, operations
from trainingclusters.providers.google.parse.fields import Malformed


def operation(verb, outcome, time):
    metadata = {"target": DIRECTOR["name"], "verb": verb, "createTime": time}
    if outcome == "running":
        return {"metadata": metadata}
    error = {"error": {"code": 8, "message": "no quota"}} if outcome == "failed" else {}
    return {"metadata": metadata | {"endTime": time}, "done": True, **error}


def with_operations(items, reconciling=False):
    history = [each for _, each in operations.operations({"operations": list(items)})]
    return operations.with_state(director.base_snapshot(DIRECTOR | {"reconciling": reconciling}), history)


@pytest.mark.parametrize(
    ("story", "reconciling", "state", "degraded"),
    [
        ([], False, "Running", False),
        ([], True, "Updating", False),
        (["create running"], True, "Creating", False),
        (["create running"], False, "Creating", False),
        (["create done", "delete running"], True, "Stopping", False),
        (["create done", "repair running"], True, "Updating", False),
        (["create running", "update failed"], True, "Creating", False),
        (["create failed"], False, "Error", False),
        (["CREATE failed", "update failed"], False, "Error", False),
        (["create failed", "update done"], False, "Running", False),
        (["CreateCluster failed"], False, "Error", False),
        (["CreateCluster running"], True, "Creating", False),
        (["patch failed"], False, "Running", True),
        (["provision failed"], False, "Unknown", False),
        (["create failed", "provision failed"], False, "Error", False),
        (["create done", "delete failed"], False, "Error", False),
        (["create done", "update failed"], False, "Running", True),
        (["update failed", "update done"], False, "Running", False),
    ],
)
def test_state(story, reconciling, state, degraded):
    # As text, these two times sort the wrong way round.
    times = ["2026-03-02T00:00:00Z", "2026-03-02T00:00:00.500Z"]
    items = [operation(*step.split(), time) for step, time in zip(story, times, strict=False)]
    for order in permutations(items):
        found = with_operations(order, reconciling)
        assert (found.state, found.failed_update is not None) == (state, degraded)


def test_what_was_done_to_an_earlier_cluster_of_the_name_is_ignored():
    assert with_operations([operation("create", "failed", "2026-02-01T00:00:00Z")]).state == "Running"


@pytest.mark.parametrize(
    ("undated", "dated", "state"),
    [("done", "done", "Running"), ("done", "failed", "Error"), ("failed", "done", "Error")],
)
def test_an_operation_without_times_is_placed_where_it_helps_least(undated, dated, state):
    items = [operation("create", undated, None), operation("create", dated, "2026-03-02T00:00:00Z")]
    assert with_operations(items).state == state


def test_a_malformed_operation_is_held_against_its_own_cluster_only():
    bad = operation("create", "failed", "yesterday")
    with pytest.raises(Malformed, match="operation's createTime"):
        with_operations([bad, operation("update", "done", "2026-03-02T00:00:00Z")])
    assert [key for key, _ in operations.operations({"operations": [bad, {}]})] == ["llm"]
