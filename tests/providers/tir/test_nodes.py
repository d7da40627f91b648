from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.tir.invented import JSON, cluster, damaged, envelope, node, success
from trainingclusters.model.base import pack
from trainingclusters.model.providers.tir import TirOptions
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir.clusters import parse_cluster
from trainingclusters.providers.tir.nodes import StateMap, parse_snapshot


def snapshot(nodes, node_states=None):
    state_map = StateMap(TirOptions(node_states=node_states or {}).node_states)
    return parse_snapshot(envelope(success(nodes)), parse_cluster(cluster()), state_map)


def with_words(*words):
    return [node(f"node_{index}", word) for index, word in enumerate(words)]


@pytest.mark.parametrize(
    ("word", "node_states", "state", "health"),
    [
        ("Ready", {}, "Running", "Unknown"),
        ("HEALTHY", {}, "Running", "Healthy"),
        ("NOT_READY", {}, "Error", "Unhealthy"),
        ("Provisioning", {}, "Preparing", "Unknown"),
        ("Occupied", {"OCCUPIED": {"state": "Running"}}, "Running", "Unknown"),
        ("Ready", {"ready": {"state": "Stopped", "health": "Suspect"}}, "Stopped", "Suspect"),
        ("UP", {"UP": {"state": "Stopped"}, "up": {"state": "Running"}}, "Stopped", "Unknown"),
        (2, {"2": {"state": "Running", "health": "Healthy"}}, "Running", "Healthy"),
    ],
)
def test_mapped_words(word, node_states, state, health):
    found = snapshot(with_words(word), node_states)
    assert [(each.state, each.health, each.provider_state) for each in found.nodes] == [
        (state, health, str(word))
    ]
    assert found.advice is None


@pytest.mark.parametrize("word", ["Free", "Allocated", "Occupied", "Ready,SchedulingDisabled"])
def test_an_unmapped_word_is_not_ready_and_is_named(word):
    found = snapshot(with_words(word, "Ready"))
    assert [(each.provider_state, each.ready) for each in found.nodes] == [(word, False), ("Ready", True)]
    assert f'"{word}"' in found.advice
    assert "spec.tir.nodeStates" in found.advice


def test_the_field_is_named_however_many_and_long_the_words():
    advice = snapshot(with_words(None, *(f"{index}" * 300 for index in range(9)))).advice
    assert "and 4 more" in advice
    assert "spec.tir.nodeStates" in advice
    assert advice.endswith("gives no status are not counted as ready.")


@pytest.mark.parametrize(
    ("words", "state"),
    [
        ((), "Unknown"),
        (("Ready", "Failed"), "Running"),
        (("Unhealthy", "Failed"), "Error"),
        (("Failed", "Free"), "Unknown"),
        (("Provisioning",), "Unknown"),
        (("Limping",), "Error"),
    ],
)
def test_cluster_state(words, state):
    assert (
        snapshot(with_words(*words), {"Limping": {"state": "Running", "health": "Unhealthy"}}).state == state
    )


def test_only_reported_figures_are_kept():
    nodes = snapshot([node("a"), {"name": "b", "allocated_gpu": "0.5"}, {"name": "c"}]).nodes
    assert [each.to_wire().get("accelerators") for each in nodes] == [
        {"total": 8, "allocated": 3, "free": 5},
        {"allocated": 1},
        None,
    ]
    assert {(each.role, each.pool) for each in nodes} == {("Compute", "default")}


@pytest.mark.parametrize(
    "nodes", [None, {}, [None], [node(name="")], [node(), node()], [node("n" * 300 + end) for end in "ab"]]
)
def test_nodes_that_cannot_be_counted_are_refused(nodes):
    with pytest.raises(InvalidResponse):
        snapshot(nodes)


@given(JSON | st.lists(damaged(node()), max_size=3))
def test_any_list_is_refused_or_kept_whole_in_any_order(nodes):
    with suppress(InvalidResponse):
        found = snapshot(nodes)
        assert len(found.nodes) == len(nodes)
        assert pack(found) == pack(snapshot(nodes[::-1]))
