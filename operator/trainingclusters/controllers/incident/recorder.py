"""Where incidents and availability start: the manager reports polls to it, and reconcilers get counts."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from trainingclusters import clock
from trainingclusters.api.availability import AVAILABILITY_DETAIL
from trainingclusters.api.incident import INCIDENTS_DETAIL
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key
from trainingclusters.api.source import SourceStatus
from trainingclusters.controllers.availability.store import StretchStore
from trainingclusters.controllers.incident.cause_lookup import CauseLookup
from trainingclusters.controllers.incident.coverage import Coverage
from trainingclusters.controllers.incident.decide.history import FailureCounts, count_failures
from trainingclusters.controllers.incident.store import IncidentStore
from trainingclusters.controllers.incident.tracking import Tracking
from trainingclusters.controllers.records.storage import Options, RecordKey, Storage
from trainingclusters.kube.cache import Cache, ClusterKey
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.kube.writer import Writer
from trainingclusters.model.base import Packed, earliest
from trainingclusters.model.faults import Fault
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import RecentFailures
from trainingclusters.polling.manager import PollerManager
from trainingclusters.polling.poller import Poller

# Failures are counted this long after a record is stored, so that many at once change a status once.
RECOUNT_SECONDS = 1
# The most that a stop waits for records to be stored. Kubernetes gives a pod 30 s by default.
FLUSH_SECONDS = 20

_NONE = FailureCounts()


class Recorder:
    """Keeps the records of all namespaces. With a retention of 0 it does nothing at all."""

    def __init__(
        self,
        options: Options,
        *,
        cache: Cache,
        writer: Writer,
        pollers: PollerManager,
        requeue_source: Callable[[Key], None],
        failure_counts_changed: Callable[[ClusterKey], None],
    ) -> None:
        self._cache, self._pollers, self._requeue_source = cache, pollers, requeue_source
        self._enabled = bool(options.retention)
        self._failure_counts_changed = failure_counts_changed
        self.storage = Storage(
            IncidentStore,
            options,
            writer,
            new_store=lambda namespace, to_write: IncidentStore(
                to_write, edited=lambda identity: self._edited((namespace, identity))
            ),
            has_sources=lambda each: any(self._sources(each)),
            on_state=self._storage_changed,
            on_stored=lambda namespace: self._counts.add_after(namespace, RECOUNT_SECONDS),
        )
        self._stretches = Storage(
            StretchStore,
            options,
            writer,
            new_store=lambda namespace, to_write: StretchStore(
                to_write, earlier_status=lambda source: self._earlier_status((namespace, source))
            ),
            has_sources=lambda each: any(self._sources(each)),
            on_state=self._storage_changed,
        )
        self._started: set[str] = set()
        """The namespaces, or `EVERYWHERE`, whose stored records are known."""
        self._earlier_statuses: dict[Key, Packed[SourceStatus]] = {}
        self.coverage = Coverage(cache, lambda namespace: self.storage.store(namespace).aliases)
        self._causes = CauseLookup(self.coverage, self.storage, changed=requeue_source)
        self._tracking = Tracking(
            self.coverage,
            self.storage,
            self._stretches,
            is_started=self._is_started,
            on_record=self._causes.look_up_soon,
        )
        self.failure_counts: dict[str, FailureCounts] = {}
        self._aliases_applied: dict[str, int] = {}
        self._counts: WorkQueue[str] = WorkQueue(
            self._count, workers=1, flow=lambda namespace: (namespace, "")
        )
        self.queues: tuple[WorkQueue[Any], ...] = (
            *self.storage.queues,
            *self._stretches.queues,
            *self._tracking.queues,
            self._causes.queue,
            self._counts,
        )

    def start(self) -> None:
        if self._enabled:
            self._earlier_statuses = {key: each.status for key, each in self._cache.sources.records.items()}
            self.storage.start()
            self._stretches.start()

    async def stop(self) -> None:
        """Stores all that has been read, as far as the API server allows. No later read is recorded."""
        if self._enabled:
            self._enabled = False
            self._tracking.stop()
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await asyncio.gather(self._stretches.flush(), self.storage.flush())

    def faults(self, namespace: str) -> dict[str, Fault]:
        """Why records cannot be kept, by the `detail` under which the namespace's sources say so."""
        incidents, stretches = self.storage.problems, self._stretches.problems
        # No read is judged until the incidents are known, so availability needs them too.
        waiting = None if self._is_started(namespace) else incidents.of_listing(namespace)
        found = {
            INCIDENTS_DETAIL: incidents.of(namespace),
            AVAILABILITY_DETAIL: stretches.of(namespace) or waiting,
        }
        return {detail: fault for detail, fault in found.items() if fault}

    def stretches_are_behind(self, namespace: str) -> bool:
        """Whether a change to a stretch has yet to be stored, though `faults` names no cause."""
        return self._enabled and self._stretches.is_catching_up(namespace)

    def stretches_interrupted_at(self, source: Key, now: datetime) -> datetime | None:
        """The earliest last good read among the source's open stretches that have missed a poll."""
        locations = filter(None, map(self.coverage.locations.get, self.coverage.of_source(source)))
        meters = (each.meters.get(source) for watched in locations for each in watched.clusters.values())
        return earliest(*(each.interrupted_at(now) for each in meters if each))

    def _is_started(self, namespace: str) -> bool:
        return EVERYWHERE in self._started or namespace in self._started

    def _earlier_status(self, source: Key) -> SourceStatus | None:
        """A source's status as the last leader left it. It says nothing of a record that turns up later."""
        status = None if self._stretches.is_loaded(source[0]) else self._earlier_statuses.get(source)
        return status.unpack() if status else None

    def polled(self, poller: Poller) -> None:
        if self._enabled:
            self._tracking.review(self.coverage.location_key(poller))

    def causes_fault(self, source: Key) -> Fault | None:
        return self._causes.fault(source)

    def recent_failures(self, poller: Poller, cluster_id: str) -> RecentFailures | None:
        """The failure counts for a cluster's nodes, or None while the incidents are being loaded."""
        namespace = poller.source.meta.namespace
        if self._enabled and not (self._is_started(namespace) or self.storage.problems.of_listing(namespace)):
            return None
        return self.failure_counts.get(namespace, _NONE).of(self.coverage.cluster_of(poller, cluster_id))

    def _sources(self, scope: str) -> Iterator[Key]:
        return (key for key in self._cache.sources.records if scope in (EVERYWHERE, key[0]))

    def source_changed(self, source: Key) -> None:
        if not self._enabled:
            return
        # Review first, while the old pollers can still tell when they last read.
        for location in self.coverage.of_source(source):
            self._tracking.review(location)
        self._follow(source)
        self._apply_aliases(source[0])

    def _follow(self, source: Key) -> None:
        before = self.coverage.of_source(source)
        self.coverage.follow(source, list(self._pollers.of_source(source).values()))
        for location in {*before, *self.coverage.of_source(source)}:
            self._revisit(location)

    def _apply_aliases(self, namespace: str) -> None:
        """Once two spellings are known to be the same, moves the records and the sources to one of them."""
        store = self.storage.store(namespace)
        if self._aliases_applied.get(namespace, 0) == store.aliases.version:
            return
        self._aliases_applied[namespace] = store.aliases.version
        store.apply_aliases()
        for location, watched in list(self.coverage.locations.items()):
            if location[0] == namespace and store.aliases.resolve(location[1]) != location[1]:
                for source in list(watched.pollers):
                    self._follow(source)
        self._counts.add_after(namespace, RECOUNT_SECONDS)

    def _revisit(self, location: RecordKey) -> None:
        self._tracking.review_soon(location)
        watched = self.coverage.locations.get(location)
        for cluster in watched.tracked() if watched else ():
            self._tracking.diff_soon((location[0], cluster))

    def observation_changed(self, cluster: ClusterKey) -> None:
        if self._enabled and (poller := self._pollers.of_cluster(cluster)):
            namespace = poller.source.meta.namespace
            self.coverage.identify(poller, cluster.cluster_id)
            self._apply_aliases(namespace)
            if identity := self.coverage.cluster_of(poller, cluster.cluster_id):
                self._tracking.diff_soon((namespace, identity))

    def _edited(self, key: RecordKey) -> None:
        """Looks again at a node, cluster or location whose incident someone else has changed."""
        namespace, identity = key
        store = self.storage.store(namespace)
        if self._is_started(namespace):
            self._apply_aliases(namespace)
            if store.aliases.with_project_id(identity) != identity:  # As after a restore from an old backup.
                store.apply_aliases()
        identity = store.aliases.resolve(identity)
        self._tracking.review_soon((namespace, identity.whole_location))
        if identity.node_name:
            self._tracking.diff_soon((namespace, identity.whole_cluster))

    def _storage_changed(self, scope: str) -> None:
        for key in self._sources(scope):
            self._requeue_source(key)
        stretches_tried = self._stretches.is_loaded(scope) or self._stretches.problems.of_listing(scope)
        if self.storage.is_loaded(scope) and stretches_tried and not self._is_started(scope):
            self._started.add(scope)
            self._begin_tracking(scope)

    def _begin_tracking(self, scope: str) -> None:
        for namespace, store in self.storage.stores.items():
            store.apply_aliases()
            self._apply_aliases(namespace)
        recorded = {(name, each) for name, store in self.storage.stores.items() for each in store.locations()}
        for location in recorded | self.coverage.locations.keys():
            if scope in (EVERYWHERE, location[0]):
                self._revisit(location)
                if location in recorded:
                    self._causes.look_up_soon(location)
        for namespace in {key[0] for key in self._sources(scope)} | {location[0] for location in recorded}:
            if scope in (EVERYWHERE, namespace):
                self._recount(namespace, first=True)

    async def _count(self, namespace: str) -> None:
        self._recount(namespace)

    def _recount(self, namespace: str, *, first: bool = False) -> None:
        """Counts a namespace's recent failures again, and reports each cluster whose counts may differ."""
        store = self.storage.store(namespace)
        entries, resolve = store.entries.values(), store.aliases.resolve
        old = self.failure_counts.get(namespace, _NONE)
        summaries = (
            each.summary._replace(identity=resolve(each.summary.identity)) for each in entries if each.version
        )
        new = self.failure_counts[namespace] = count_failures(summaries, clock.now())
        if new == old and not first:
            return
        hosts = {host for host, _ in old.by_host.items() ^ new.by_host.items()}
        changed: set[Identity] = {
            each.summary.identity.whole_cluster for each in entries if each.summary.host in hosts
        }
        changed |= {
            each for each in {*old.by_node, *new.by_node} if old.by_node.get(each) != new.by_node.get(each)
        }
        # A host may have moved to a cluster that no incident names. So when a host's count falls, every
        # cluster that shows a count is reported.
        everywhere = first or bool(old.by_host - new.by_host)
        for source in self._sources(namespace):
            for poller in self._pollers.of_source(source).values():
                for cluster_id in poller.states:
                    key = ClusterKey(source, poller.location, cluster_id)
                    mirrors = self._cache.clusters.of_cluster(key) if everywhere else ()
                    shown = any(each.summary.has_recent_failures for each in mirrors)
                    if shown or self.coverage.cluster_of(poller, cluster_id) in changed:
                        self._failure_counts_changed(key)
