from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import START
from trainingclusters.api.cluster import Claim, Room
from trainingclusters.controllers.workload.decide.fit import Fit, Lack, capacity, fit, most_that_fit


def room(*free, model="H100", size=8, **fields):
    return [Room(model=model, nodes=1, accelerators=size, free=each, **fields) for each in free]


def claims(*sizes, model="H100"):
    return [
        Claim(group="g", pod_uid="p", accelerators=n, model=model, time=START, until=START) for n in sizes
    ]


@pytest.mark.parametrize(
    ("nodes", "claimed", "most"),
    [
        (room(8, 8, 4), [], 16),
        (room(4, 4, 3), [], 4),
        (room(8, busy=True), [], 7),
        (room(8, 8, reserved=True), [], 0),
        (room(8) + room(7, size=7), [], 15),
        (room(8, 8) + room(8, model="A100"), [], 16),
        (room(8, 8, 8), claims(9), 8),
        (room(8, 8), claims(4, 4), 4),  # They may have gone to one node each.
        (room(8, 8), claims(3, 3, 5), 3),
        (room(8, 8, 4), claims(4, 16), 0),
        (room(8, 8), claims(64), 0),
        (room(8, 8), claims(8, model="A100"), 16),
        (room(8, 8), claims(8, model=None), 8),
        (room(8, None), [], 8),
    ],
)
def test_the_most_that_fit(nodes, claimed, most):
    assert most_that_fit(nodes, claimed) == most
    assert isinstance(fit(most + 1, nodes, claimed), Lack)


def test_why_work_does_not_fit():
    assert fit(16, room(8, 0), []) is Lack.NO_ROOM
    assert fit(17, room(8, 0) + room(8, model="A100") + room(0, reserved=True), []) is Lack.TOO_SMALL
    assert fit(16, room(8, None), []) is fit(1, None, []) is Lack.ROOM_UNSEEN
    assert fit(8, room(0, model="A100") + room(8), []) == Fit("H100")


@given(st.lists(st.integers(0, 8), min_size=1, max_size=3), st.lists(st.integers(1, 20), max_size=4))
def test_all_that_is_released_can_be_placed_at_once(free, wanted):
    """The judge tries every way to give each node to one large job, and each small job a node."""
    released = []
    for each in wanted:
        released += [each] * isinstance(fit(each, room(*free), claims(*released)), Fit)
    small, whole = (
        [each for each in released if each < 8],
        sum(-(-each // 8) for each in released if each >= 8),
    )
    assert whole <= free.count(8)
    left = sorted(free)[: len(free) - whole]
    assert any(
        all(
            sum(n for n, at in zip(small, nodes, strict=True) if at == i) <= most
            for i, most in enumerate(left)
        )
        for nodes in product(range(len(left)), repeat=len(small))
    )
    assert sum(released) <= capacity(room(*free))
