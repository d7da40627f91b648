import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import Rig, failed, node, pool, snapshot
from trainingclusters.model.facts import NodeCounts

# For each pool: the accelerators of a node, and its desired, ready and failed nodes.
POOLS = st.lists(
    st.tuples(st.sampled_from([0, 1, 8]), st.integers(0, 5), st.integers(0, 7), st.integers(0, 3)),
    min_size=1,
    max_size=3,
)
SHARES = st.sampled_from([1, 50, 75, 90, 100])


def cluster(pools):
    nodes = []
    for number, (_, _, ready, broken) in enumerate(pools):
        for make in [node] * ready + [failed] * broken:
            nodes.append(make(len(nodes), pool=f"p{number}"))
    shapes = [pool(f"p{n}", desired, accelerator_count=each) for n, (each, desired, _, _) in enumerate(pools)]
    return snapshot(nodes, pools=shapes)


def is_ready(pools, **contract):
    return Rig(readiness=contract or None).see(cluster(pools)).status.ready


@given(POOLS, SHARES)
def test_a_share_is_met_only_if_that_much_of_what_is_desired_is_there(pools, share):
    def met(weights):
        have = sum(
            weight * min(desired, ready)
            for weight, (_, desired, ready, _) in zip(weights, pools, strict=True)
        )
        want = sum(weight * desired for weight, (_, desired, _, _) in zip(weights, pools, strict=True))
        return 100 * have >= share * want if want else None

    by_nodes, by_accelerators = met([1] * len(pools)), met([each[0] for each in pools])
    if by_nodes is not None:
        assert is_ready(pools, minReadyNodes=f"{share}%") == by_nodes
        dynamic = [(ready, broken) for each, desired, ready, broken in pools if each and not desired]
        sound, broken = sum(each[0] for each in dynamic), sum(each[1] for each in dynamic)
        by_dynamic = 100 * sound >= share * (sound + broken)
        expected = by_nodes and by_dynamic if by_accelerators is None else by_accelerators
        assert is_ready(pools, minReadyAccelerators=f"{share}%") == expected
        assert share != 75 or is_ready(pools) == expected


@given(POOLS, st.data())
def test_a_failure_never_makes_a_cluster_ready(pools, data):
    index = data.draw(st.integers(0, len(pools) - 1))
    each, desired, ready, broken = pools[index]
    worse = [*pools[:index], (each, desired, max(0, ready - 1), broken + 1), *pools[index + 1 :]]
    assert is_ready(pools) or not is_ready(worse)


def test_where_the_desired_number_is_unknown_the_default_is_a_share_of_what_exists():
    def ready_reason(*nodes):
        return Rig().see(snapshot(list(nodes), pools=[pool(desired=None)])).says()[1]

    assert ready_reason(node(0), node(1), node(2), failed(3)) == "Running"
    assert ready_reason(node(0), node(1), failed(2)) == "InsufficientCapacity"
    assert ready_reason() == "InsufficientCapacity"


def test_a_pool_of_an_unknown_machine_type_cannot_make_up_for_failed_accelerators():
    assert is_ready([(8, 4, 3, 1), (None, 12, 9, 3)])
    assert not is_ready([(8, 4, 0, 4), (None, 12, 12, 0)])
    assert not is_ready([(8, 12, 12, 0), (None, 4, 0, 4)])


@pytest.mark.parametrize("readiness", [None, {"minReadyAccelerators": "75%"}])
@pytest.mark.parametrize("static_cpu_nodes", [0, 1])
@pytest.mark.parametrize(
    ("ready", "broken", "expected"),
    [(0, 0, True), (1, 16, True), (0, 1, False), (1, 17, False), (0, 64, False)],
)
def test_a_dynamic_pool_of_accelerators_counts_once_it_has_broken_nodes(
    readiness, static_cpu_nodes, ready, broken, expected
):
    gpu = pool().replace(node_counts=NodeCounts(desired=0, max=64))
    nodes = [make(index) for index, make in enumerate([node] * ready + [failed] * broken)]
    seen = snapshot(
        [*nodes, node(99, pool="cpu")], pools=[gpu, pool("cpu", static_cpu_nodes, accelerator_count=0)]
    )
    assert Rig(readiness=readiness).see(seen).status.ready == expected


def test_a_cluster_whose_login_node_has_vanished_is_not_ready():
    pools = [pool(desired=1), pool("login", 1, role="Login", accelerator_count=0)]
    assert Rig().see(snapshot([node(0)], pools=pools)).says()[1] == "LoginUnavailable"
    assert Rig().see(snapshot([node(0), node(1, role="Login", pool="login")], pools=pools)).status.ready


def test_a_login_node_counts_as_down_only_if_that_is_known():
    def ready_reason(*logins):
        nodes = [node(0), *(node(n + 1, role="Login", pool=None, **each) for n, each in enumerate(logins))]
        return Rig().see(snapshot(nodes, desired=1)).says()[1]

    error, stopped = {"state": "Error", "health": "Unhealthy"}, {"state": "Stopped", "health": "Unknown"}
    assert ready_reason(error) == ready_reason(error, stopped) == "LoginUnavailable"
    assert (
        ready_reason()
        == ready_reason(error, {})
        == ready_reason({"state": "Unknown", "health": "Unknown"})
        == "Running"
    )
