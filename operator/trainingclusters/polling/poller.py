"""Polls one location of one source, and keeps the latest observation of each of its remote clusters.

A poll lists the location. Where the listing does not give the whole of a cluster, or lacks one that has an
object, that cluster is then read on its own. This module does the calls and the waiting. `state` decides
what each result proves and what to read next, and `details` reads the source's `spec.details`.

The operator calls `Poller.start`, and is told of each change through a `PollListener`. A command that reads
a provider by itself goes through `once`.
"""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Protocol

from trainingclusters import clock
from trainingclusters.api.meta import Source
from trainingclusters.errors import KubeError
from trainingclusters.kube.workqueue import WorkQueue, spawn
from trainingclusters.logs import report_bug, warn_throttled
from trainingclusters.model.base import Packed, duration
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Listing, Observation, Snapshot
from trainingclusters.polling.attempts import STUCK_SECONDS, attempt
from trainingclusters.polling.details import DetailPoller
from trainingclusters.polling.state import (
    CredentialsChanged,
    ExistedSince,
    ListState,
    Polled,
    PollEvent,
    Read,
    ReadEnded,
    ReadState,
    Requested,
    advance,
    backoff,
)
from trainingclusters.polling.status import LocationStatus, location_status
from trainingclusters.providers.protocol import Reader

logger = logging.getLogger(__name__)

SECRET_RETRY_SECONDS = 5.0
# However many objects ask for a read, polls are at least so many seconds apart.
SHORTEST_GAP = 1.0
# Each kind of read has its own workers, so that a cluster that may have gone never waits behind the others.
# NOT_EXPECTED has few, so that objects for clusters that do not exist use little of the request budget.
WORKERS = {Read.PARTLY_LISTED: 8, Read.NEWLY_MISSING: 8, Read.NOT_EXPECTED: 2}


class Readers(Protocol):
    """Supplies the credentials of one source."""

    async def reader(self, location: str, *, since: datetime) -> Reader | Fault:
        """A reader with the credentials as they were at `since` or later, or why there is none."""


class PollListener(Protocol):
    def existed_since(self, poller: "Poller") -> ExistedSince:
        """The clusters to keep track of, beside those that the source discovers."""

    def observation_changed(self, poller: "Poller", cluster_id: str) -> None:
        """A read has brought news of a cluster, or has answered a `Poller.request`."""

    def polled(self, poller: "Poller") -> None:
        """A listing has ended, or has failed. Reads of single clusters may still follow."""


class Poller:
    def __init__(
        self, *, source: Source, location: str, credentials: Readers, listener: PollListener
    ) -> None:
        self.source, self.location, self.started_at = source, location, clock.now()
        self.list_state = ListState(source.spec)
        self.states: dict[str, ReadState] = {}
        """For each cluster that is tracked, by its ID."""
        self._credentials, self._listener = credentials, listener
        self.reader: Reader | None = None
        """The provider's client, or None while the credentials are unusable."""
        self._wake = asyncio.Event()
        self._stuck_at = clock.monotonic() + STUCK_SECONDS
        self._requested_at = self.started_at
        self._reads: dict[Read, WorkQueue[str]] = {}  # Made when needed: most locations have no cluster.
        self.details = DetailPoller(
            source,
            reader=lambda: self.reader,
            snapshot=self.snapshot,
            changed=lambda cluster_id: listener.observation_changed(self, cluster_id),
        )
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Polls at the source's interval, until `close`."""
        self._task = spawn(self._run())

    async def poll_once(self) -> None:
        """Returns once the location has been listed, and each cluster and each detail has been read once."""
        self.details.queue.close()  # They are read below, for all clusters together.
        try:
            await self._poll()
            for queue in self._reads.values():
                await queue.join()
            await self.details.read_all()
        finally:
            self.close()

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        for queue in self._queues:
            queue.close()

    @property
    def _queues(self) -> tuple[WorkQueue[Any], ...]:
        return (*self._reads.values(), self.details.queue)

    @property
    def stuck(self) -> bool:
        longest = max(queue.longest_running for queue in self._queues)
        ended = self._task is not None and self._task.done()
        return ended or clock.monotonic() > self._stuck_at or longest > STUCK_SECONDS

    def observation(self, cluster_id: str) -> Observation:
        """The latest that is known of a cluster, with its details."""
        if (state := self.states.get(cluster_id)) is None:
            return Observation()
        return replace(state.observation, details=self.details.observations(cluster_id))

    def status(self) -> LocationStatus:
        pending = any(self.snapshot(each) and not self.details.attempted(each) for each in self.states)
        faults = self.details.faults()
        return location_status(self.location, self.list_state, self.states, faults, details_pending=pending)

    def request(self, since: datetime, cluster_id: str | None = None) -> None:
        """Asks for a read of one cluster, or else for a listing, that begins at `since` or later.

        The listener is told of that read even if it finds nothing new.
        """
        self._requested_at = max(self._requested_at, min(since, clock.now()))
        if cluster_id is not None:
            self._advance(cluster_id, Requested(since))
        elif not self.list_state.polled_since(since):
            self._wake.set()

    def _advance(self, cluster_id: str, event: PollEvent) -> None:
        """Gives an event to a cluster's state machine, and carries out what that decides."""
        before = self.states.get(cluster_id)
        step = advance(before, event, cluster_id=cluster_id, location=self.list_state, now=clock.now())
        self.states[cluster_id] = step.state
        old, new = before.observation if before else Observation(), step.state.observation
        if new is not old and new.result and not new.fault:
            self.details.cluster_was_read(cluster_id, old.result, new.result)
        if step.read is Read.LOCATION:
            self._wake.set()
        elif step.read:
            if step.read not in self._reads:
                self._reads[step.read] = WorkQueue(self._read, workers=WORKERS[step.read])
            self._reads[step.read].add(cluster_id, urgent=step.state.awaited)
        if step.notify:
            self._listener.observation_changed(self, cluster_id)

    async def _run(self) -> None:
        interval, failures = duration(self.source.spec.interval).total_seconds(), 0
        while True:
            started = clock.monotonic()
            self._stuck_at = started + STUCK_SECONDS
            self._wake.clear()
            try:
                await self._poll()
                took = clock.monotonic() - started
                failures = failures + 1 if self.reader and self.list_state.listing is None else 0
                if failures:
                    delay = took + backoff(interval, failures, random.random())
                elif self.reader is None:
                    delay = min(interval, SECRET_RETRY_SECONDS)
                else:  # A slow listing starts early, so that no page is much more than an interval old.
                    delay = interval - min(took, interval / 10)
                self._stuck_at = clock.monotonic() + delay + STUCK_SECONDS
                await self._sleep(until=started + delay)
            except KubeError as error:
                warn_throttled(logger, f"Cannot read a Secret: {error}", error.status)
            except Exception as error:
                report_bug(logger, error)
                await asyncio.sleep(interval)
            await asyncio.sleep(started + SHORTEST_GAP - clock.monotonic())

    async def _poll(self) -> None:
        """Lists the location, and gives the result to the state machine of each cluster."""
        self.list_state = replace(self.list_state, started=clock.now())
        reader = await self._current_reader()
        for cluster_id in self.states if reader is not self.reader else ():
            self._advance(cluster_id, CredentialsChanged())
        self.reader = None if isinstance(reader, Fault) else reader
        result: Listing | Fault = (
            reader if isinstance(reader, Fault) else await attempt(self.source.meta.key, reader.list())
        )

        self.list_state = self.list_state.after(result)
        existed = self._listener.existed_since(self)
        self.list_state = self.list_state.with_peers(existed)
        tracked = self.list_state.tracked(existed, self.states)
        for cluster_id in self.states.keys() - tracked:
            del self.states[cluster_id]
            self.details.forget(cluster_id)
            self._listener.observation_changed(self, cluster_id)
        for cluster_id in tracked:
            self._advance(cluster_id, Polled(existed=existed.get(cluster_id) is not None))
        self._listener.polled(self)

    async def _current_reader(self) -> Reader | Fault:
        """The locations of a source share one read of its Secret in each round of polls."""
        period = duration(self.source.spec.interval)
        if self.reader is None or self.list_state.observation.fault:
            period = min(period, timedelta(seconds=SECRET_RETRY_SECONDS))
        # Less than a whole period, because a poll may start a tenth of a period early.
        since = max(self._requested_at, clock.now() - 0.8 * period)
        return await self._credentials.reader(self.location, since=since)

    async def _read(self, cluster_id: str) -> None:
        """Reads one cluster on its own, unless a later listing has made that needless."""
        listed = self.list_state
        if self.reader and cluster_id in self.states and listed.needs_read(cluster_id):
            result = await attempt(self.source.meta.key, self.reader.read(cluster_id))
            if cluster_id in self.states:
                self._advance(cluster_id, ReadEnded(result, listed, random.random()))

    async def _sleep(self, *, until: float) -> None:
        """Waits for the next poll. It ends early on a `request`, and when a rejected key is replaced."""
        fault = self.list_state.observation.fault
        rejected = self.reader and fault and fault.reason == Reason.INVALID_CREDENTIALS
        while (left := until - clock.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, SECRET_RETRY_SECONDS) if rejected else left):
                    await self._wake.wait()
                    return
            if rejected and await self._current_reader() is not self.reader:
                return

    def snapshot(self, cluster_id: str) -> Packed[Snapshot] | None:
        """The cluster as last read, or None if the latest attempt failed or did not find it."""
        seen = state.observation if (state := self.states.get(cluster_id)) else Observation()
        return seen.result if isinstance(seen.result, Packed) and not seen.fault else None
