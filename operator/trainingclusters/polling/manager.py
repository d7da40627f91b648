"""Keeps one poller running for each location of each source, and passes their news on to the reconcilers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from trainingclusters.api.meta import Key, Source
from trainingclusters.kube.cache import Cache, ClusterKey, Record
from trainingclusters.model.base import earliest
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.polling.credentials import Credentials
from trainingclusters.polling.poller import Poller
from trainingclusters.polling.state import ExistedSince

# A poller takes about 15 KiB, whether or not its location has clusters.
MAX_LOCATIONS = 10_000
OVER_LIMIT = Fault(
    Reason.LIMIT_EXCEEDED,
    f"The source is not read: with it, the sources of this namespace would have more than {MAX_LOCATIONS:,}"
    " locations, which is the limit. Remove locations, or suspend or delete a source.",
)


class PollerManager:
    def __init__(self, cache: Cache, credentials: Callable[[Source], Credentials]) -> None:
        self._cache, self._credentials = cache, credentials
        self._running: dict[Key, tuple[Source, dict[str, Poller]]] = {}
        self._locations: Counter[str] = Counter()
        self._refused: dict[str, dict[Key, Source]] = {}
        """By namespace, the sources that wait for room under `MAX_LOCATIONS`."""
        self.on_source_change: list[Callable[[Key], None]] = []
        """Called when a source comes, goes or has a new spec. Nothing that was read before then survives."""
        self.on_observation: list[Callable[[ClusterKey], None]] = []
        self.on_poll: list[Callable[[Poller], None]] = []
        cache.sources.on_change.append(self._follow)

    def __iter__(self) -> Iterator[Poller]:
        return (poller for _, pollers in self._running.values() for poller in pollers.values())

    def of_source(self, key: Key) -> Mapping[str, Poller]:
        return self._running[key][1] if key in self._running else {}

    def of_cluster(self, cluster: ClusterKey) -> Poller | None:
        return self.of_source(cluster.source).get(cluster.location)

    def refusal(self, key: Key) -> Fault | None:
        """Why a source that should be polled has no pollers."""
        return OVER_LIMIT if key in self._refused.get(key[0], ()) else None

    def close(self) -> None:
        for poller in self:
            poller.close()
        for each in (self._running, self._locations, self._refused):
            each.clear()

    def _follow(self, record: Record[Any, Any]) -> None:
        key, namespace, source = record.key, record.meta.namespace, self._cache.source(record.key)
        before, pollers = self._running.get(key, (None, {}))
        if _version(before) == _version(source):
            return
        for poller in pollers.values():
            poller.close()
        self._locations[namespace] -= len(pollers)
        self._running.pop(key, None)
        refused = self._refused.setdefault(namespace, {})
        refused.pop(key, None)
        if source:
            self._running[key] = (source, {})
            if not (source.spec.suspend or self._start(source)):
                refused[key] = source
        changed = [key]
        for other in list(refused) if pollers else ():
            if self._start(refused[other]):
                del refused[other]
                changed.append(other)
        if not refused:
            del self._refused[namespace]
        if not self._locations[namespace]:
            del self._locations[namespace]
        for each in changed:
            for callback in self.on_source_change:
                callback(each)

    def _start(self, source: Source) -> bool:
        """False if its namespace has no room for its locations."""
        namespace, locations = source.meta.namespace, source.spec.polled_locations
        if self._locations[namespace] + len(locations) > MAX_LOCATIONS:
            return False
        self._locations[namespace] += len(locations)
        start = partial(Poller, source=source, credentials=self._credentials(source), listener=self)
        self._running[source.meta.key] = (source, {each: start(location=each) for each in locations})
        return True

    def existed_since(self, poller: Poller) -> ExistedSince:
        source = poller.source.meta
        existed: dict[str, datetime | None] = {}
        for store in (self._cache.nodes, self._cache.clusters):
            for cluster_id, records in store.at(source.key, poller.location).items():
                # An object that the source made shows that the cluster was listed at the time.
                made = (each.meta.created for each in records.values() if each.meta.owner_uid == source.uid)
                seen = (each.summary.first_seen for each in records.values())
                existed[cluster_id] = earliest(existed.get(cluster_id), *made, *seen)
        return existed

    def observation_changed(self, poller: Poller, cluster_id: str) -> None:
        for callback in self.on_observation:
            callback(ClusterKey(poller.source.meta.key, poller.location, cluster_id))

    def polled(self, poller: Poller) -> None:
        for callback in self.on_poll:
            callback(poller)


def _version(source: Source | None) -> tuple[str, int] | None:
    return (source.meta.uid, source.meta.generation) if source else None
