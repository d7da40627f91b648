"""Parses Cluster Director's operations, and derives a cluster's state from them."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from trainingclusters.model.base import clip
from trainingclusters.model.facts import State
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json, Malformed

_TARGET = re.compile(r"(?:^|/)clusters/([^/]+)$")
_IN_FLIGHT = {"create": State.CREATING, "delete": State.STOPPING}
# Google does not list the verbs, so these are matched as substrings.
_VERBS = {"create": "create", "delete": "delete", "update": "update", "patch": "update"}
_CANCELLED = 1


class Operation(NamedTuple):
    """Operations sort by time. On a tie, the one that makes the cluster less ready sorts as the newer."""

    began: float = 0
    in_flight: bool = False
    failure: str = ""
    verb: str = ""
    ended: float = 0
    malformed: str = ""


def operations(page: Json) -> list[tuple[str, Operation]]:
    """Parses a page into cluster IDs and operations. A malformed operation fails only its own cluster."""
    found = []
    for item in fields.children(page, "operations"):
        metadata = fields.child(item, "metadata")
        if target := _TARGET.search(fields.text(metadata, "target") or ""):
            try:
                found.append((target[1], _operation(item, metadata)))
            except Malformed as error:
                found.append((target[1], Operation(malformed=f"operation's {error}")))
    return found


def _operation(item: Json, metadata: Json) -> Operation:
    began, ended = fields.time(metadata, "createTime"), fields.time(metadata, "endTime")
    began = began or ended
    in_flight, verb = not fields.flag(item, "done"), (fields.text(metadata, "verb") or "").lower()
    failure = ""
    if item.get("error") is not None:
        error = fields.child(item, "error")
        unexplained = "it was cancelled" if error.get("code") == _CANCELLED else "no reason was given"
        failure = clip(fields.text(error, "message") or unexplained, 400)
    return Operation(
        # Without a time, a running or failed operation sorts as the newest, and a success as the oldest.
        began=began.timestamp() if began else math.inf if in_flight or failure else 0,
        in_flight=in_flight,
        failure=failure,
        verb=next((meaning for word, meaning in _VERBS.items() if word in verb), ""),
        ended=ended.timestamp() if ended else 0,
    )


def with_state(cluster: Snapshot, history: Iterable[Operation]) -> Snapshot:
    """Sets the state from the operation in progress, or from the failures since the last success."""
    created = cluster.remote.create_time.timestamp() if cluster.remote.create_time else 0
    # What ended before this cluster was created was done to an earlier one of the same name.
    newest_first = sorted((each for each in history if not 0 < each.ended < created), reverse=True)
    if malformed := next((each.malformed for each in newest_first if each.malformed), None):
        raise Malformed(malformed)
    # The clusters and the operations are read at different moments, so either may show a change first.
    if cluster.reconciling or (newest_first and newest_first[0].in_flight):
        verb = next((each.verb for each in newest_first if each.in_flight), "")
        return cluster.replace(state=_IN_FLIGHT.get(verb, State.UPDATING), reconciling=True)
    # A VM can run while its node is broken, so only a node of known health may clear an Error.
    has_ready_node = not cluster.vms_only and any(
        node.computes and node.ready for node in cluster.nodes or ()
    )
    failed_update = unknown = None
    for operation in (each for each in newest_first if not each.in_flight):
        if not operation.failure:
            break
        if not operation.verb and not has_ready_node:  # It may have been the create.
            unknown = unknown or f"An operation of an unknown kind failed: {operation.failure}"
        elif operation.verb not in _IN_FLIGHT:
            failed_update = failed_update or f"The last update failed: {operation.failure}"
        elif not has_ready_node:
            return cluster.replace(
                state=State.ERROR, detail=f"The {operation.verb} failed: {operation.failure}"
            )
    if unknown:
        return cluster.replace(state=State.UNKNOWN, detail=unknown)
    return cluster.replace(state=State.RUNNING, failed_update=failed_update)
