"""Which sources of a namespace watch each remote location, and what they last saw of its clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from trainingclusters import clock
from trainingclusters.api.availability import Counts
from trainingclusters.api.meta import Key
from trainingclusters.api.names import UNNAMED
from trainingclusters.controllers.availability.meter import Meter
from trainingclusters.controllers.incident.decide.node_diff import Baseline, NodeDiff
from trainingclusters.controllers.records.storage import RecordKey
from trainingclusters.kube.cache import Cache
from trainingclusters.model.facts import Detail
from trainingclusters.model.identity import Aliases, Identity, RemoteName
from trainingclusters.model.observation import Absent, Excluded, Observation
from trainingclusters.polling.poller import Poller


@dataclass(slots=True)
class SourceView:
    """What one source has seen of one cluster."""

    baseline: Baseline | None = None
    judged: object = None
    """The result of the read that the last diff judged. While reads return an equal one, the rest holds."""
    health: object = None
    """What the `Health` detail had given by then."""
    sees_nodes: bool = False
    counts: tuple[Counts, ...] | None = None
    unready_by_health: bool = False
    changed_at: datetime | None = None
    """When the reply arrived that brought the news for that diff. Within a stretch, its incidents start and
    end then too."""

    def update(self, observation: Observation, diff: NodeDiff) -> None:
        read = observation.details.get(Detail.HEALTH)
        health = read and (read.data, read.fault)
        if observation.result != self.judged:
            self.changed_at = observation.unchanged_since
        elif read and health != self.health:
            self.changed_at = read.arrived
        else:
            self.changed_at = observation.record_time
        self.baseline, self.sees_nodes, self.counts = diff.baseline, diff.sees_nodes, diff.counts
        self.judged, self.health, self.unready_by_health = observation.result, health, diff.unready_by_health

    @property
    def counts_need_health(self) -> bool:
        """Whether a new read of `Health` could change the counts, by a drain or by the end of one."""
        return any(
            each.ready != 0 or (self.unready_by_health and each.desired != 0 and not each.cause)
            for each in self.counts or ()
        )


@dataclass(slots=True)
class WatchedCluster:
    accounted_until: datetime
    """Up to this time, the nodes were either observed or the gap is in an `Unobserved` incident."""
    read: datetime | None = None
    """The `record_time` of the last read that showed the nodes."""
    stored_read: datetime | None = None
    """The `lastSyncTime` in the cluster's stored status when this replica began to lead."""
    views: dict[Key, SourceView] = field(default_factory=dict)
    meters: dict[Key, Meter] = field(default_factory=dict)
    missed: tuple[datetime, datetime] | None = None
    """The latest gap between two stretches, if it was too short for an `Unobserved` incident."""
    lost: dict[str, float] | None = None
    """The accelerator-seconds lost since this replica began to lead, by type of incident."""

    def has_open_stretch(self, source: Key) -> bool:
        return source in self.meters and self.meters[source].stretch is not None


@dataclass(slots=True)
class WatchedLocation:
    location: Identity
    aliases: Aliases
    pollers: dict[Key, Poller] = field(default_factory=dict)
    clusters: dict[Identity, WatchedCluster] = field(default_factory=dict)
    identities: dict[tuple[Key, str], Identity] = field(default_factory=dict)
    """The cluster that each source last found under each cluster ID."""
    accounted_until: datetime | None = None
    """The same as in `WatchedCluster`, for the listing. None if nothing is known of the past yet."""
    stored_read: datetime | None = None
    """The latest read that the stored statuses showed when this replica began to watch the location."""
    reviewed: bool = False
    """Whether `Tracking.review` has run. From then on, stored statuses are not consulted."""

    @property
    def stale_after(self) -> timedelta:
        return max(
            (each.source.spec.effective_stale_after for each in self.pollers.values()), default=timedelta()
        )

    def cluster(self, cluster: Identity) -> WatchedCluster:
        if cluster not in self.clusters:
            self.clusters[cluster] = WatchedCluster(clock.now())
        return self.clusters[cluster]

    def identity(self, source: Key, cluster_id: str) -> Identity | None:
        """The identity of a cluster that a source polls. Behind an endpoint it is None until a read."""
        known = self.identities.get((source, cluster_id)) or self.location._replace(cluster_id=cluster_id)
        return self.aliases.resolve(known) if known.cluster_id else None

    def tracked(self) -> set[Identity]:
        ids = ((key, cluster_id) for key, poller in self.pollers.items() for cluster_id in poller.states)
        return {cluster for each in ids if (cluster := self.identity(*each))}

    def covering(self, cluster: Identity) -> Iterator[tuple[Key, Poller, Observation]]:
        """The sources that track a cluster, or that may but whose listing is failing or still to come."""
        for key, poller in self.pollers.items():
            cluster_id = polled_id(poller, cluster)
            if (key, cluster_id) in self.identities and self.identity(key, cluster_id) != cluster:
                continue  # To this source, that ID is another cluster.
            if state := poller.states.get(cluster_id):
                result, seen_here = state.observation.result, (key, cluster_id) in self.identities
                # An account that lacks this ID, and was never seen to have it, may be another account.
                elsewhere = isinstance(result, Absent) and cluster.fingerprint and not seen_here
                if not (isinstance(result, Excluded) or elsewhere):
                    yield key, poller, state.observation
                continue
            listed, spec = poller.list_state.observation, poller.source.spec
            if listed.attempted is None or (listed.fault and (spec.discovery.enabled or spec.node_objects)):
                yield key, poller, Observation(fault=listed.fault)


def polled_id(poller: Poller, cluster: Identity) -> str:
    """The ID under which the poller has the cluster."""
    return UNNAMED if poller.source.spec.endpoint else cluster.cluster_id or ""


class Coverage:
    def __init__(self, cache: Cache, aliases: Callable[[str], Aliases]) -> None:
        """`aliases` gives the `Aliases` of a namespace."""
        self._cache, self._aliases = cache, aliases
        self.locations: dict[RecordKey, WatchedLocation] = {}
        self._of_source: dict[Key, dict[str, RecordKey]] = {}

    def of_source(self, source: Key) -> list[RecordKey]:
        return list(self._of_source.get(source, {}).values())

    def cluster_of(self, poller: Poller, cluster_id: str) -> Identity | None:
        watched = self._watching(poller)
        return watched.identity(poller.source.meta.key, cluster_id) if watched else None

    def location_key(self, poller: Poller) -> RecordKey:
        namespace = poller.source.meta.namespace
        return namespace, self._aliases(namespace).resolve(poller.source.spec.identity(poller.location))

    def _watching(self, poller: Poller) -> WatchedLocation | None:
        location = self._of_source.get(poller.source.meta.key, {}).get(poller.location)
        return self.locations[location] if location else None

    def follow(self, source: Key, pollers: list[Poller]) -> None:
        """Replaces a source's old pollers with its new ones."""
        for poller in pollers:
            for cluster_id, records in self._cache.clusters.at(source, poller.location).items():
                for remote in filter(None, (each.summary.remote for each in records.values())):
                    self._learn(poller, cluster_id, remote)
        locations = {self.location_key(poller): poller for poller in pollers}
        for location in self._of_source.pop(source, {}).values():
            if location not in locations:
                del (watched := self.locations[location]).pollers[source]
                watched.identities = {
                    key: each for key, each in watched.identities.items() if key[0] != source
                }
                for cluster in watched.clusters.values():
                    cluster.views.pop(source, None)
        if not locations:
            return
        self._of_source[source] = {poller.location: location for location, poller in locations.items()}
        record = self._cache.sources.records[source]
        valid_until = record.status.unpack().valid_until
        for location, poller in locations.items():
            watched = self.locations.setdefault(
                location, WatchedLocation(location[1], self._aliases(location[0]))
            )
            watched.pollers[source] = poller
            if valid_until and not watched.reviewed:
                self._restore_from_statuses(
                    watched, poller, valid_until, record.summary.last_sync or record.meta.created
                )
            for cluster_id in poller.states:
                self.identify(poller, cluster_id)

    def identify(self, poller: Poller, cluster_id: str) -> None:
        """Notes which cluster a poller's latest read has found under an ID."""
        if (watched := self._watching(poller)) is None:
            return
        key = poller.source.meta.key, cluster_id
        if cluster_id not in poller.states:
            watched.identities.pop(key, None)
        elif snapshot := poller.snapshot(cluster_id):
            found = watched.identities[key] = self._learn(poller, cluster_id, snapshot.unpack().remote)
            # Keep what this source saw of the cluster before its fingerprint was known.
            if found.fingerprint and (earlier := watched.clusters.get(found._replace(fingerprint=None))):
                views = {source: view for source, view in earlier.views.items() if source == key[0]}
                watched.clusters.setdefault(found, replace(earlier, views=views, meters={}, lost=None))

    def _learn(self, poller: Poller, cluster_id: str, remote: RemoteName | None) -> Identity:
        cluster = poller.source.spec.identity(poller.location, cluster_id, remote)
        self._aliases(poller.source.meta.namespace).learn_from_read(cluster, remote)
        return cluster

    def _restore_from_statuses(
        self, watched: WatchedLocation, poller: Poller, valid_until: datetime, read: datetime
    ) -> None:
        """Takes the baselines and the times of the last reads from the statuses that an earlier leader
        stored.

        This must happen before the first read replaces those statuses.
        """
        source = poller.source.meta
        for cluster_id, records in self._cache.clusters.at(source.key, poller.location).items():
            for record in records.values():
                if not (record.summary.last_sync and record.summary.last_sync >= source.created):
                    continue
                read = max(read, record.summary.last_sync)
                if remote := record.summary.remote:
                    watched.identities[source.key, cluster_id] = self._learn(poller, cluster_id, remote)
                if identity := watched.identity(source.key, cluster_id):
                    cluster = watched.cluster(identity)
                    cluster.views[source.key], cluster.stored_read = (
                        SourceView(record.status),
                        record.summary.last_sync,
                    )
        watched.stored_read = max(read, watched.stored_read or read)
        # lastSyncTime lags by design, so only a status that has expired proves that nobody was reading.
        seen = read if valid_until < clock.now() else clock.now()
        watched.accounted_until = max(seen, watched.accounted_until or seen)
