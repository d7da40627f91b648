"""Admin Activity audit entries. Their request bodies and error texts can hold scripts, and are not read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from trainingclusters.api.base import stamp
from trainingclusters.api.facts import HistoryEntry, Origin
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json, Malformed

# Vertex logs its gets and lists as Admin Activity too, the operator's own among them.
_CHANGE = "(Create|Update|Delete)(ModelDevelopment)?Cluster$"
_CLUSTER = re.compile(r"/locations/([^/]+)/(?:modelDevelopmentClusters|clusters)/([^/]+)$")
_FAILURES = {
    1: "it was cancelled",
    3: "an argument was invalid",
    5: "something was not found",
    6: "it already exists",
    7: "permission was denied",
    8: "a quota or capacity ran out",
    9: "a precondition was not met",
}

Place = tuple[str, str]
"""A location and a cluster ID."""


class Record(NamedTuple):
    time: datetime
    operation: str
    first: bool
    last: bool
    verb: str
    code: int
    place: Place | None
    actor: str | None
    ip: str | None


def selector(*, project: str, service: str, since: datetime) -> str:
    # A log's name holds the project's ID, which a source that gives the number does not know.
    log = "cloudaudit.googleapis.com%2Factivity"
    return " AND ".join(
        [
            f'logName:"{log}"' if project.isdigit() else f'logName="projects/{project}/logs/{log}"',
            f'protoPayload.serviceName="{service}.googleapis.com"',
            f'protoPayload.methodName=~"{_CHANGE}"',
            f'timestamp>="{stamp(since)}"',
        ]
    )


def records(page: Json, *, service: str) -> list[Record]:
    """GKE and Dataproc have a `CreateCluster` too."""
    ours = (
        entry
        for entry in fields.children(page, "entries")
        if fields.child(entry, "protoPayload").get("serviceName") in (None, f"{service}.googleapis.com")
    )
    return [record for record in map(_record, ours) if record]


def _record(entry: Json) -> Record | None:
    payload, operation = fields.child(entry, "protoPayload"), fields.child(entry, "operation")
    if not (change := re.search(_CHANGE, fields.text(payload, "methodName") or "")):
        return None
    if (time := fields.time(entry, "timestamp")) is None:
        raise Malformed("timestamp")
    who = fields.child(payload, "authenticationInfo")
    # A create may name only its parent, and the cluster in its response.
    names = (fields.text(payload, "resourceName"), fields.text(fields.child(payload, "response"), "name"))
    cluster = next(filter(None, (_CLUSTER.search(name) for name in names if name)), None)
    return Record(
        time=time,
        operation=fields.text(operation, "id") or f"{time} {fields.text(entry, 'insertId')}",
        first=not operation or fields.flag(operation, "first"),
        last=not operation or fields.flag(operation, "last"),
        verb=change[1],
        code=fields.count(fields.child(payload, "status"), "code"),
        place=(cluster[1], cluster[2]) if cluster else None,
        actor=fields.text(who, "principalEmail") or fields.text(who, "principalSubject"),
        ip=fields.text(fields.child(payload, "requestMetadata"), "callerIp"),
    )


def histories(found: Iterable[Record]) -> dict[Place, list[HistoryEntry]]:
    """One entry for each operation. Its time, action and actor are those of its start, and so never change.

    An operation whose start is out of sight is left out, or it would come back under another time.
    """
    operations = defaultdict(list)
    for record in found:
        operations[record.operation].append(record)
    entries = defaultdict(list)
    for steps in operations.values():
        start = next((step for step in steps if step.first), None)
        place = next((step.place for step in steps if step.place), None)
        if start and place:
            entries[place].append(_entry(start, steps))
    return entries


def _entry(start: Record, steps: list[Record]) -> HistoryEntry:
    if code := max(step.code for step in steps):
        outcome, ending = "Failed", f"failed: {_FAILURES.get(code, f'gRPC code {code}')}"
    elif any(step.last for step in steps):
        outcome, ending = "Succeeded", "succeeded"
    else:
        outcome, ending = "Started", "started"
    return HistoryEntry(
        time=start.time,
        action=start.verb,
        message=f"The {start.verb.lower()} {ending}.",
        origin=Origin.AUDIT,
        actor=start.actor,
        client_ip=start.ip,
        outcome=outcome,
    )
