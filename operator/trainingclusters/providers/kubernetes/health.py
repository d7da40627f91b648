"""Decides the state and the health of one node."""

from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.model.facts import Health, Maintenance, NodeState
from trainingclusters.model.providers.kubernetes import AHEAD, UNDER_WAY
from trainingclusters.providers.kubernetes.expectations import Expected
from trainingclusters.providers.kubernetes.nodes import Reading, describe
from trainingclusters.providers.kubernetes.signs import Meaning
from trainingclusters.wording import count

PREPARATION = timedelta(minutes=30)
"""How long a new node may take to offer its accelerators. It is Ready long before its driver has loaded."""
RESTART = timedelta(minutes=10)
"""The same for a node that has turned Ready again, as after a reboot."""
UNSEEN = "No device plugin offers its accelerators, and ResourceSlices cannot be read"


class Verdict(NamedTuple):
    state: NodeState
    health: Health
    reasons: tuple[str, ...] = ()


def judge(node: Reading, expected: Expected, *, sees_slices: bool, now: datetime) -> Verdict:
    """The first rule that fits decides."""
    signs, offers_none = node.signs, node.offer.usable == 0
    if leaving := (*signs.get(Meaning.PREEMPTED, ()), *signs.get(Meaning.LEAVING, ())):
        return Verdict(NodeState.STOPPING, Health.UNKNOWN, leaving)
    planned = (*(["Cordoned"] if node.is_cordoned else []), *signs.get(Meaning.MAINTENANCE, ()))
    faults, stopped = list(signs.get(Meaning.FAULT, ())), signs.get(Meaning.SERVICE_DOWN, ())
    is_unseen = not (sees_slices or expected.peers_offer)
    status = node.ready.status if node.ready else "Unknown"
    # Health checks complain until the driver has loaded, so they count only once the GPUs have been found.
    may_be_starting = offers_none and not (faults and node.offer.capacity)
    if may_be_starting and (why := _why_starting(node, is_planned=bool(planned), now=now)):
        unseen = [UNSEEN] if is_unseen and status == "True" else []
        return Verdict(NodeState.PREPARING, Health.UNKNOWN, (why, *faults, *stopped, *unseen))

    down = () if status == "True" else (describe(node.ready) if node.ready else "It has no Ready condition",)
    # Maintenance stops services, unloads the driver and reboots the node, so none of those is a fault then.
    if not planned:
        faults += stopped
    if not (is_unseen or (offers_none and planned)) and (short := _shortfall(node, expected)):
        faults.insert(0, short)
    if faults or (down and not _went_down_in_maintenance(node)):
        state = {"True": NodeState.RUNNING, "False": NodeState.ERROR}.get(status, NodeState.UNKNOWN)
        return Verdict(state, Health.UNHEALTHY, (*down, *faults))
    if planned:
        return Verdict(NodeState.UPDATING, Health.UNKNOWN, (*planned, *down, *stopped))
    if is_unseen:
        return Verdict(NodeState.UNKNOWN, Health.UNKNOWN, (UNSEEN,))
    if suspect := signs.get(Meaning.SUSPECT):
        return Verdict(NodeState.RUNNING, Health.SUSPECT, tuple(suspect))
    return Verdict(NodeState.RUNNING, Health.HEALTHY)


def _shortfall(node: Reading, expected: Expected) -> str | None:
    usable, units = node.offer.usable, expected.units
    if not units:
        return "It offers no accelerator"
    unit = "GPU share" if expected.is_divided else "accelerator"
    return f"It offers {usable} of its {count(units, unit)}" if usable < units else None


def _why_starting(node: Reading, *, is_planned: bool, now: datetime) -> str | None:
    if node.created and now < node.created + PREPARATION:
        return "It is new, and offers no accelerator yet"
    since = node.ready.last_transition_time if node.ready and node.ready.status == "True" else None
    if since and now < since + RESTART and not is_planned:
        return "It has just turned Ready, and offers no accelerator yet"
    return None


def _went_down_in_maintenance(node: Reading) -> bool:
    """A node that was cordoned only after it went down has failed."""
    went_down = node.ready.last_transition_time if node.ready else None
    cordoned_first = node.is_cordoned and node.cordoned_at and went_down and node.cordoned_at < went_down
    return bool(cordoned_first or Meaning.MAINTENANCE in node.signs)


def maintenance_of(node: Reading, verdict: Verdict) -> Maintenance | None:
    """The maintenance that the platform has announced or begun. A cordon alone announces nothing."""
    # Platforms take a broken node out of service in the same way, and that must still count as a failure.
    if Meaning.MAINTENANCE in node.signs and verdict.health != Health.UNHEALTHY:
        return Maintenance(status=UNDER_WAY, window_start=node.maintenance_start)
    if Meaning.MAINTENANCE_AHEAD in node.signs:
        return Maintenance(status=AHEAD, window_start=node.maintenance_start)
    return None


def kubectl_status(node: Reading) -> str:
    """The node's STATUS in `kubectl get nodes`."""
    word = "Unknown" if node.ready is None else "Ready" if node.ready.status == "True" else "NotReady"
    return f"{word},SchedulingDisabled" if node.is_cordoned else word
