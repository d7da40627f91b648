"""Posts Kubernetes events in the background. Each is tried once, and none holds up a status write.

As in client-go, a token bucket limits how many events one object gets.
"""

import hashlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import Resource
from trainingclusters.api.meta import Meta
from trainingclusters.api.names import NODE_ANNOTATION
from trainingclusters.errors import KubeError, NotLeader
from trainingclusters.fairness import SOURCES_TO_FILL, Flow, Shares
from trainingclusters.kube.client import JsonObject
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import GROUP, clip, stamp

logger = logging.getLogger(__name__)

# An object may have BURST events of one reason at once, and then one every REFILL_SECONDS. Each reason has
# its own bucket, so that flapping nodes cannot crowd out a ReadyChanged.
BURST = 30
REFILL_SECONDS = 20.0
# An object gets an EventsDropped warning at most this often.
DROPPED_WARNING_SECONDS = 600.0
# One namespace may have this many events being posted, and this many waiting.
WORKERS = 2
MAX_WAITING = 10_000


@dataclass(frozen=True, slots=True, eq=False)
class _PendingEvent:
    kind: Resource
    meta: Meta
    event: Event
    time: datetime

    @property
    def flow(self) -> Flow:
        return self.meta.namespace, ""


class EventRecorder:
    def __init__(
        self, send: Callable[[str, JsonObject], Awaitable[object]], on_drop: Callable[[], None]
    ) -> None:
        """`send` posts a body to a path. `on_drop` is called for each event that is not posted."""
        self._send, self._on_drop = send, on_drop
        self._queue = WorkQueue(self._post, workers=WORKERS, flow=lambda each: each.flow)
        self._waiting = Shares(MAX_WAITING * SOURCES_TO_FILL)
        # Token buckets, by UID and reason. Each is kept as the time at which it will be full again.
        self._full_at: dict[tuple[str, str], float] = {}
        self._cleanup_size = 0

    def close(self) -> None:
        self._queue.close()

    def record(self, kind: Resource, meta: Meta, event: Event) -> None:
        """Logs and queues an event, unless the object has had too many of that reason."""
        if not self._take_token((meta.uid, event.reason), BURST, REFILL_SECONDS):
            self._on_drop()
            if not self._take_token((meta.uid, ""), 1, DROPPED_WARNING_SECONDS):
                return
            message = (
                f"Events of the reason {event.reason} are being dropped: the limit is {BURST} at once, and"
                f" then one every {REFILL_SECONDS:.0f} s. The status is still kept up to date."
            )
            event = Event("EventsDropped", message, warning=True)
        event = replace(event, message=clip(event.message, 1024))
        about = {"kind": kind.name, "object": f"{meta.namespace}/{meta.name}", "reason": event.reason}
        level = logging.WARNING if event.warning else logging.INFO
        logger.log(level, "%s %s: %s: %s", *about.values(), event.message, extra=about)
        waiting = _PendingEvent(kind, meta, event, clock.now())
        if self._waiting.admits(waiting.flow):
            self._waiting.take(waiting.flow)
            self._queue.add(waiting)
        else:
            self._on_drop()
            limit = f"the limit is {MAX_WAITING:,} waiting to be posted"
            warn_throttled(
                logger, f"Events are being dropped in namespace {meta.namespace}: {limit}.", "full"
            )

    def _take_token(self, bucket: tuple[str, str], burst: int, refill: float) -> bool:
        """Takes a token from a bucket. Returns False if the bucket is empty."""
        now = clock.monotonic()
        # Full buckets are forgotten each time that the number of buckets has doubled.
        if len(self._full_at) >= self._cleanup_size:
            self._full_at = {key: full for key, full in self._full_at.items() if full > now}
            self._cleanup_size = 2 * len(self._full_at) + 16
        full_at = max(self._full_at.get(bucket, now), now)
        if allowed := full_at - now < (burst - 1) * refill + 1e-3:
            self._full_at[bucket] = full_at + refill
        return allowed

    async def _post(self, waiting: _PendingEvent) -> None:
        self._waiting.release(waiting.flow)
        try:
            await self._send(f"/api/v1/namespaces/{waiting.meta.namespace}/events", _manifest(waiting))
        except (KubeError, NotLeader) as error:
            if isinstance(error, KubeError) and error.status == 409 and waiting.event.identity:
                return  # An event with an identity always has the same name, so it has been posted before.
            self._on_drop()
            warn_throttled(
                logger, f"An event was lost in namespace {waiting.meta.namespace}: {error}", "lost"
            )


def _manifest(waiting: _PendingEvent) -> JsonObject:
    meta, event, when = waiting.meta, waiting.event, stamp(waiting.time)
    suffix = f"{time.time_ns():x}"
    if event.identity:
        suffix = hashlib.sha256(f"{meta.uid}/{event.identity}".encode()).hexdigest()[:16]
    return {
        "metadata": {
            "namespace": meta.namespace,
            "name": f"{meta.name[:200].rstrip('-.')}.{suffix}",
            "annotations": {NODE_ANNOTATION: event.node} if event.node else {},
        },
        "involvedObject": {
            "apiVersion": waiting.kind.api_version,
            "kind": waiting.kind.name,
            "namespace": meta.namespace,
            "name": meta.name,
            "uid": meta.uid,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": "trainingclusters"},
        "reportingComponent": f"{GROUP}/operator",
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
