"""Parses Admin Activity audit entries.

Their request bodies and error texts may hold scripts, so are skipped.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from trainingclusters.model.base import clip, stamp
from trainingclusters.model.facts import HistoryEntry, Origin
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json, Malformed

# Vertex logs its gets and lists as Admin Activity too, the operator's own among them.
_CHANGE = "(Create|Update|Delete)(ModelDevelopment)?Cluster$"
_CLUSTER = re.compile(r"/locations/([^/]+)/(?:modelDevelopmentClusters|clusters)/([^/]+)$")
# Records are kept for weeks, so cap the length of their strings.
_MAX_LENGTH = 253
_FAILURES = {
    1: "it was cancelled",
    3: "an argument was invalid",
    5: "something was not found",
    6: "it already exists",
    7: "permission was denied",
    8: "a quota or capacity ran out",
    9: "a precondition was not met",
}

ClusterRef = tuple[str, str]
"""A location and a cluster ID."""


class Record(NamedTuple):
    """One log entry, or the merged entries of one operation, which logs its `first` and its `last` step."""

    time: datetime
    operation: str
    first: bool
    last: bool
    verb: str
    code: int
    cluster: ClusterRef | None
    actor: str | None
    ip: str | None


def log_filter(*, project: str, service: str, since: datetime, until: datetime | None = None) -> str:
    """Builds the filter for changes to clusters.

    Both times are included, and rounded outwards to a second.
    """
    # A log's name holds the project's ID. If the source gives the project's number, match only the rest of
    # the name.
    log = "cloudaudit.googleapis.com%2Factivity"
    return " AND ".join(
        [
            f'logName:"{log}"' if project.isdigit() else f'logName="projects/{project}/logs/{log}"',
            f'protoPayload.serviceName="{service}.googleapis.com"',
            f'protoPayload.methodName=~"{_CHANGE}"',
            f'timestamp>="{stamp(since)}"',
            *([f'timestamp<"{stamp(until + timedelta(seconds=1))}"'] if until else []),
        ]
    )


def records(page: Json, *, service: str) -> list[Record]:
    """Parses a page's entries of `service`.

    Others are skipped: GKE and Dataproc have a `CreateCluster` too.
    """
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
    actor = fields.text(who, "principalEmail") or fields.text(who, "principalSubject")
    ip = fields.text(fields.child(payload, "requestMetadata"), "callerIp")
    return Record(
        time=time,
        operation=_digest(fields.text(operation, "id") or f"{time} {fields.text(entry, 'insertId')}"),
        first=not operation or fields.flag(operation, "first"),
        last=not operation or fields.flag(operation, "last"),
        verb=change[1],
        code=fields.count(fields.child(payload, "status"), "code"),
        cluster=(clip(cluster[1], _MAX_LENGTH), clip(cluster[2], _MAX_LENGTH)) if cluster else None,
        actor=actor and clip(actor, _MAX_LENGTH),
        ip=ip and clip(ip, _MAX_LENGTH),
    )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=12).hexdigest()


def merged(one: Record, other: Record) -> Record:
    """Merges two records of one operation. The time, action and actor are those of its start."""
    start = min(one, other, key=lambda record: (not record.first, record.time))
    return start._replace(
        last=one.last or other.last,
        code=max(one.code, other.code),
        cluster=start.cluster or one.cluster or other.cluster,
    )


class Operations:
    """The newest operations of each cluster. Records may come in any order, and more than once."""

    def __init__(self, *, per_cluster: int, total: int) -> None:
        self._per_cluster, self._total = per_cluster, total
        self._records: dict[str, Record] = {}
        self.overflow: datetime | None = None
        """The time of the newest operation that was dropped to keep within `total`."""

    def __len__(self) -> int:
        return len(self._records)

    def add(self, found: Iterable[Record]) -> None:
        for record in found:
            self._records[record.operation] = merged(self._records.get(record.operation, record), record)

    def trim(self, since: datetime) -> None:
        """Drops the operations from before `since`, and the oldest of those beyond the two limits."""
        kept: dict[str, Record] = {}
        started: Counter[ClusterRef | None] = Counter()
        if self.overflow and self.overflow < since:
            self.overflow = None
        for record in sorted(
            self._records.values(), key=lambda each: (each.time, each.operation), reverse=True
        ):
            if record.time < since or (record.cluster and started[record.cluster] >= self._per_cluster):
                continue
            if len(kept) >= self._total:
                self.overflow = max(record.time, self.overflow or record.time)
                break
            kept[record.operation] = record
            started[record.cluster] += record.first
        self._records = kept

    def by_cluster(self) -> dict[ClusterRef, list[Record]]:
        """Groups the operations.

        One whose first record is missing is left out, as its time would be wrong.
        """
        found = defaultdict(list)
        for record in self._records.values():
            if record.first and record.cluster:
                found[record.cluster].append(record)
        return found


def entry(operation: Record) -> HistoryEntry:
    if code := operation.code:
        outcome, ending = "Failed", f"failed: {_FAILURES.get(code, f'gRPC code {code}')}"
    elif operation.last:
        outcome, ending = "Succeeded", "succeeded"
    else:
        outcome, ending = "Started", "started"
    return HistoryEntry(
        time=operation.time,
        action=operation.verb,
        message=f"The {operation.verb.lower()} {ending}.",
        origin=Origin.AUDIT,
        actor=operation.actor,
        client_ip=operation.ip,
        outcome=outcome,
    )
