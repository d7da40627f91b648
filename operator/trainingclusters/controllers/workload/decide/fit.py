"""Says whether some accelerators fit into a cluster's room. Held pods, `held` and `pick --idle` all ask here.

Work fits on one node with so many free, or else on enough whole idle nodes of one model.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from trainingclusters.api.cluster import Claim, Room


class Lack(StrEnum):
    """Why work does not go to a cluster that is Ready. `held` prints the values."""

    NO_ROOM = "NoRoom"
    TOO_SMALL = "TooSmall"
    ROOM_UNSEEN = "RoomUnseen"
    BEHIND = "BehindOlderWork"
    TOO_MANY_CLAIMS = "TooManyClaims"

    @property
    def words(self) -> str:
        """They hold no count. A count would change with each job, and would tell of other namespaces."""
        return _WORDS[self]


_WORDS = {
    Lack.NO_ROOM: "too few are free",
    Lack.TOO_SMALL: "its ready, unreserved nodes have fewer of any one model",
    Lack.ROOM_UNSEEN: "it does not show which accelerators are free",
    Lack.BEHIND: "older work of this namespace goes first",
    Lack.TOO_MANY_CLAIMS: "it has reached the limit of claims",
}


class Fit(NamedTuple):
    model: str | None
    """The model of the accelerators that the work fits on, if that is known."""


class _Node(NamedTuple):
    free: int
    idle: bool
    most: int
    """The most that one job could have here. On a node that is not idle, that is less than the whole node."""


_Nodes = Counter[_Node]
_Choice = Callable[..., Any]


def fit(accelerators: int, room: Sequence[Room] | None, claims: Iterable[Claim]) -> Fit | Lack:
    """Takes the `claims` off the room, and returns the first model of which enough are left."""
    claims = sorted(claims, key=lambda each: -each.accelerators)
    for model in sorted({each.model for each in room or ()}, key=lambda each: (each is None, each)):
        claimed = [each.accelerators for each in claims if None in (model, each.model) or each.model == model]
        nodes = _free_nodes(each for each in room or () if each.model == model)
        # A scheduler may pack small jobs together or spread them out, so both must leave room.
        if all(_fits_after(accelerators, claimed, nodes.copy(), choose) for choose in (min, max)):
            return Fit(model)
    if room is None or any(each.free is None for each in room):
        return Lack.ROOM_UNSEEN
    return Lack.NO_ROOM if accelerators <= capacity(room) else Lack.TOO_SMALL


def capacity(room: Sequence[Room] | None) -> int:
    """The most accelerators that would fit, once the unreserved nodes were idle."""
    by_model: Counter[str | None] = Counter()
    for each in room or ():
        if each.free is not None and not each.reserved:
            by_model[each.model] += each.nodes * (each.accelerators or 0)
    return max(by_model.values(), default=0)


def most_that_fit(room: Sequence[Room] | None, claims: Sequence[Claim]) -> int:
    """The most accelerators for which `fit` succeeds."""
    enough, too_many = 0, capacity(room) + 1
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        fits = isinstance(fit(middle, room, claims), Fit)
        enough, too_many = (middle, too_many) if fits else (enough, middle)
    return enough


def _free_nodes(room: Iterable[Room]) -> _Nodes:
    nodes: _Nodes = Counter()
    for each in room:
        if each.free and each.accelerators and not each.reserved:
            idle = not each.busy and each.free == each.accelerators
            most = each.free if idle else min(each.free, each.accelerators - 1)
            nodes[_Node(each.free, idle, most)] += each.nodes
    return nodes


def _fits_after(accelerators: int, claimed: Iterable[int], nodes: _Nodes, choose: _Choice) -> bool:
    for each in claimed:
        _take(each, nodes, choose)
    return _take(accelerators, nodes, choose)


def _take(wanted: int, nodes: _Nodes, choose: _Choice) -> bool:
    """Takes accelerators out of `nodes`. If there are too few, it takes the idle nodes and returns False."""
    if fitting := [node for node, number in nodes.items() if number and node.most >= wanted]:
        node = choose(fitting)
        nodes[node] -= 1
        nodes[_Node(node.free - wanted, False, node.free - wanted)] += 1
        return True
    for node in sorted((each for each in nodes if each.idle), reverse=True):
        taken = min(nodes[node], max(0, -(-wanted // node.free)))
        nodes[node] -= taken
        wanted -= taken * node.free
    return wanted <= 0
