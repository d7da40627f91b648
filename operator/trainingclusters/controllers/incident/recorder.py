"""The incident controller's entry point: the manager reports polls to it, and reconcilers get counts."""

from collections.abc import Callable, Iterator
from typing import Any

from trainingclusters import clock
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key
from trainingclusters.controllers.incident.cause_lookup import CauseLookup
from trainingclusters.controllers.incident.coverage import Coverage
from trainingclusters.controllers.incident.decide.history import FailureCounts, count_failures
from trainingclusters.controllers.incident.storage import IncidentKey, Options, Storage
from trainingclusters.controllers.incident.tracking import Tracking
from trainingclusters.kube.cache import Cache, ClusterKey
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.kube.writer import Writer
from trainingclusters.model.faults import Fault
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import RecentFailures
from trainingclusters.polling.manager import PollerManager
from trainingclusters.polling.poller import Poller

# Failures are counted this long after a record is stored, so that many at once change a status once.
RECOUNT_SECONDS = 1

_NONE = FailureCounts()


class Recorder:
    """Records the incidents of all namespaces. With a retention of 0 it does nothing at all."""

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
            options,
            writer,
            has_sources=lambda each: any(self._sources(each)),
            on_loaded=self._loaded,
            on_problem=self._problem_changed,
            on_stored=lambda namespace: self._counts.add_after(namespace, RECOUNT_SECONDS),
            on_edited=self._edited,
        )
        self.coverage = Coverage(cache, lambda namespace: self.storage.store(namespace).aliases)
        self._causes = CauseLookup(self.coverage, self.storage, changed=requeue_source)
        self._tracking = Tracking(self.coverage, self.storage, on_record=self._causes.look_up_soon)
        self.failure_counts: dict[str, FailureCounts] = {}
        self._aliases_applied: dict[str, int] = {}
        self._counts: WorkQueue[str] = WorkQueue(
            self._count, workers=1, flow=lambda namespace: (namespace, "")
        )
        self.queues: tuple[WorkQueue[Any], ...] = (
            *self.storage.queues,
            *self._tracking.queues,
            self._causes.queue,
            self._counts,
        )

    def start(self) -> None:
        if self._enabled:
            self.storage.start()

    def polled(self, poller: Poller) -> None:
        if self._enabled:
            self._tracking.review(self.coverage.location_key(poller))

    def causes_fault(self, source: Key) -> Fault | None:
        return self._causes.fault(source)

    def recent_failures(self, poller: Poller, cluster_id: str) -> RecentFailures | None:
        """The failure counts for a cluster's nodes, or None while the incidents are being loaded."""
        namespace = poller.source.meta.namespace
        if self._enabled and not (self.storage.is_loaded(namespace) or self.storage.list_problem(namespace)):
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

    def _revisit(self, location: IncidentKey) -> None:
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

    def _edited(self, key: IncidentKey) -> None:
        """Looks again at a node, cluster or location whose incident someone else has changed."""
        namespace, identity = key
        store = self.storage.store(namespace)
        if self.storage.is_loaded(namespace):
            self._apply_aliases(namespace)
            if store.aliases.with_project_id(identity) != identity:  # As after a restore from an old backup.
                store.apply_aliases()
        identity = store.aliases.resolve(identity)
        self._tracking.review_soon((namespace, identity.whole_location))
        if identity.node_name:
            self._tracking.diff_soon((namespace, identity.whole_cluster))

    def _loaded(self, scope: str) -> None:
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

    def _problem_changed(self, scope: str) -> None:
        for key in self._sources(scope):
            self._requeue_source(key)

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
