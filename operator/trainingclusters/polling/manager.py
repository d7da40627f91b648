"""Keeps one poller running for each location of each source, and passes their news on to the reconcilers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Protocol

from trainingclusters.api.meta import Key, Source
from trainingclusters.kube.cache import Cache, ClusterKey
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


class Listener(Protocol):
    """Receives what the pollers find. It is the operator's `Manager`, which describes each call."""

    def pollers_replaced(self, source: Key) -> None: ...

    def observation_changed(self, cluster: ClusterKey) -> None: ...

    def polled(self, poller: Poller) -> None: ...


class PollerManager:
    def __init__(
        self, cache: Cache, credentials: Callable[[Source], Credentials], *, listener: Listener
    ) -> None:
        self._cache, self._credentials, self._listener = cache, credentials, listener
        self._running: dict[Key, tuple[Source, dict[str, Poller]]] = {}
        self._locations: Counter[str] = Counter()
        """How many locations are polled for each namespace."""
        self._refused: dict[str, dict[Key, Source]] = {}
        """By namespace, the sources that wait for room under `MAX_LOCATIONS`."""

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

    def follow(self, key: Key) -> None:
        """Starts, restarts or stops the pollers of a source, so that they fit its spec in the cache."""
        namespace, source = key[0], self._cache.source(key)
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
        for other in list(refused) if pollers else ():  # The closed pollers may have made room for others.
            if self._start(refused[other]):
                del refused[other]
                changed.append(other)
        if not refused:
            del self._refused[namespace]
        if not self._locations[namespace]:
            del self._locations[namespace]
        for each in changed:
            self._listener.pollers_replaced(each)

    def _start(self, source: Source) -> bool:
        """Starts a poller for each location. False if the namespace has no room for them."""
        namespace, locations = source.meta.namespace, source.spec.polled_locations
        if self._locations[namespace] + len(locations) > MAX_LOCATIONS:
            return False
        self._locations[namespace] += len(locations)
        create = partial(Poller, source=source, credentials=self._credentials(source), listener=self)
        pollers = {location: create(location=location) for location in locations}
        self._running[source.meta.key] = (source, pollers)
        for poller in pollers.values():
            poller.start()
        return True

    # The pollers call these: see `PollListener`.

    def existed_since(self, poller: Poller) -> ExistedSince:
        source = poller.source.meta
        existed: dict[str, datetime | None] = {}
        for store in (self._cache.nodes, self._cache.clusters):
            for cluster_id, records in store.at(source.key, poller.location).items():
                # If discovery created the object, the cluster was listed at that time.
                made = (each.meta.created for each in records.values() if each.meta.owner_uid == source.uid)
                seen = (each.summary.first_seen for each in records.values())
                existed[cluster_id] = earliest(existed.get(cluster_id), *made, *seen)
        return existed

    def observation_changed(self, poller: Poller, cluster_id: str) -> None:
        self._listener.observation_changed(ClusterKey(poller.source.meta.key, poller.location, cluster_id))

    def polled(self, poller: Poller) -> None:
        self._listener.polled(poller)


def _version(source: Source | None) -> tuple[str, int] | None:
    return (source.meta.uid, source.meta.generation) if source else None
