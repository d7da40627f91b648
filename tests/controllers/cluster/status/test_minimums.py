from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import Rig, failed, node, pool, snapshot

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
        expected = by_nodes if by_accelerators is None else by_accelerators
        assert is_ready(pools, minReadyAccelerators=f"{share}%") == expected
        assert share != 75 or is_ready(pools) == expected


@given(POOLS, st.data())
def test_a_failure_never_makes_a_cluster_ready(pools, data):
    index = data.draw(st.integers(0, len(pools) - 1))
    each, desired, ready, broken = pools[index]
    worse = [*pools[:index], (each, desired, max(0, ready - 1), broken + 1), *pools[index + 1 :]]
    assert is_ready(pools) or not is_ready(worse)


def test_where_the_desired_number_is_unknown_the_default_is_a_share_of_what_exists():
    def verdict(*nodes):
        return Rig().see(snapshot(list(nodes), pools=[pool(desired=None)])).says()[1]

    assert verdict(node(0), node(1), node(2), failed(3)) == "Running"
    assert verdict(node(0), node(1), failed(2)) == "InsufficientCapacity"
    assert verdict() == "InsufficientCapacity"


def test_a_login_node_counts_as_down_only_if_that_is_known():
    def verdict(*logins):
        nodes = [node(0), *(node(n + 1, role="Login", pool=None, **each) for n, each in enumerate(logins))]
        return Rig().see(snapshot(nodes, desired=1)).says()[1]

    error, stopped = {"state": "Error", "health": "Unhealthy"}, {"state": "Stopped", "health": "Unknown"}
    assert verdict(error) == verdict(error, stopped) == "LoginUnavailable"
    assert verdict() == verdict(error, {}) == verdict({"state": "Unknown", "health": "Unknown"}) == "Running"
