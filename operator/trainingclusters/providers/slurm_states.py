"""Interprets Slurm's node states, as `sinfo` spells them (long or compact) and as the REST API lists them.

Google's providers and the Slurm provider all use this table. A state is a set of flags, counting the base
state as one. Each Slurm release adds flags, so a node is usable only if every flag is known to allow a job.
"""

import re
from functools import lru_cache

from trainingclusters.model.base import clip
from trainingclusters.model.facts import Drain, NodeState
from trainingclusters.model.observation import POWER_STATES, SlurmState

_BUSY = {"ALLOC", "ALLOCATED", "MIX", "MIXED", "COMP", "COMPLETING"}
_IN_RESERVATION = {"RESV", "RESERVED"}
# The node works, but is held for a reservation, for a waiting job, or for the job that has its whole block.
_RESERVED = {"PLND", "PLANNED", "BLOCK", "BLOCKED", *_IN_RESERVATION}
_USABLE = _BUSY | _RESERVED | {"IDLE"}
_ACCEPTING = {"IDLE", "MIX", "MIXED"}
# These change nothing about a usable node. A requested power-down or reboot waits for the node's jobs.
_HARMLESS = {
    *("CLOUD", "DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "RESUME", "RESM", "UNDRAIN"),
    *("POWER_DOWN", "POW_DN", "REBOOT_REQUESTED", "REBOOT_CANCELED", "CANCEL_REBOOT"),
}
_DRAINS = {"DRAIN", "DRAINED", "DRAINING", "DRNG", "POWER_DRAIN"}
_FAULTS = {"DOWN", "FAIL", "FAILING", "FAILG", "ERR", "ERROR", "INVAL", "INVALID", "INVALID_REG"}
_UNRESPONSIVE = {"NOT_RESPONDING", "NO_RESPOND"}
# Every idle node is in this state for a moment when the controller restarts or is reconfigured.
_UNREGISTERED = {"UNK", "UNKNOWN"}
# The first match wins. The order matters, because a node that powers up or reboots is also not responding.
_NOT_RUNNING = (
    (NodeState.PREPARING, {"POWERING_UP", "POWER_UP", "POW_UP"}),
    (NodeState.STOPPING, {"POWERING_DOWN"}),
    (NodeState.STOPPED, {"POWERED_DOWN"}),
    # `sinfo` shows `reboot` in place of the node's base state, which may be down.
    (NodeState.UPDATING, {"MAINT", "MAINTENANCE", "REBOOT_ISSUED", "REBOOT", "BOOT"}),
    (NodeState.UNKNOWN, {"FUTR", "FUTURE", "NPC", "PERFCTRS", *_UNREGISTERED, *_UNRESPONSIVE}),
)
_KNOWN = _USABLE.union(_HARMLESS, _DRAINS, _FAULTS, *(flags for _, flags in _NOT_RUNNING))
_SUFFIXES = {
    "*": "NOT_RESPONDING",
    "~": "POWERED_DOWN",
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "!": "POWER_DOWN",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "-": "PLANNED",
}


def _flags(raw: str) -> set[str]:
    """Splits a state into flags. `IDLE+DRAIN` has two, and so has `down*`: a suffix stands for a flag."""
    found: set[str] = set()
    for token in re.findall(r"[^\s+,]+", raw.upper()):
        flag = token.rstrip("".join(_SUFFIXES))
        found.update([flag or token], map(_SUFFIXES.__getitem__, token[len(flag) :]))
    return found


def _is_only_drained(flags: set[str], state: NodeState) -> bool:
    """Whether the node is drained, and has no fault that a reboot or a change of power does not explain."""
    faults = flags & (_FAULTS | _UNRESPONSIVE)
    # Slurm has a node as down from when it issues a reboot. A reboot that still waits explains nothing.
    if "REBOOT_ISSUED" in flags:
        faults -= {"DOWN", *_UNRESPONSIVE}
    if state in POWER_STATES:
        faults -= _UNRESPONSIVE
    return bool(flags & _DRAINS) and not faults


@lru_cache(maxsize=256)
def parse(raw: str, reason: str | None = None) -> SlurmState | None:
    """Interprets a node's state. Returns None if `raw` is empty."""
    if not (flags := _flags(raw)):
        return None
    # Slurm lists flags in any order, so sort them to keep the message stable.
    shown = clip("+".join(sorted(set(re.findall(r"[^\s+,]+", raw)))), 120)
    unhealthy = bool(flags & (_DRAINS | _FAULTS))
    # A fault such as DOWN says more than NOT_RESPONDING, so do not let the latter make the state Unknown.
    relevant = flags - _UNRESPONSIVE if unhealthy else flags
    state = next((state for state, matching in _NOT_RUNNING if relevant & matching), NodeState.RUNNING)
    if flags & _UNREGISTERED and flags <= _UNREGISTERED | _HARMLESS | _RESERVED:
        state = NodeState.PREPARING
    if unhealthy or state != NodeState.RUNNING:
        reason = reason if reason and reason.lower() != "none" else None
        detail = f"Slurm has it as {shown}" + (f": {reason}" if reason else "")
        drain = Drain(reason=reason) if _is_only_drained(flags, state) else None
        return SlurmState(state=state, unhealthy=unhealthy, detail=detail, drain=drain)
    busy = bool(flags & (_BUSY | _RESERVED))
    if flags & _USABLE and flags <= _KNOWN:
        return SlurmState(busy=busy, reserved=bool(flags & _IN_RESERVATION))
    detail = f"Slurm has it as {shown}, which this release does not know to be usable"
    return SlurmState(state=NodeState.UNKNOWN, busy=busy, unrecognised=True, detail=detail)


def accepts_jobs(raw: str) -> bool:
    """Whether a new job could start at once on what the node has left."""
    flags = _flags(raw)
    return bool(flags & _ACCEPTING) and flags <= _ACCEPTING | _HARMLESS


def usable_once_powered_up(raw: str) -> bool:
    """Whether the node is idle and has no fault, so that it could take a job once it is powered up."""
    return _flags(raw) <= (_USABLE - _BUSY) | _HARMLESS | _UNRESPONSIVE | {"POWERED_DOWN"}
