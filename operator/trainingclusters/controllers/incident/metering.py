"""Gives the reads of one cluster to its meters, so that the same reads decide its stretches and its gaps."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.meta import Key
from trainingclusters.controllers.availability.decide.stretches import longest_gap
from trainingclusters.controllers.availability.meter import Meter
from trainingclusters.controllers.availability.store import StretchStore
from trainingclusters.controllers.incident.coverage import WatchedCluster, WatchedLocation, polled_id
from trainingclusters.model.base import duration
from trainingclusters.model.facts import Detail
from trainingclusters.model.identity import Aliases, Identity
from trainingclusters.model.observation import Absent, Observation
from trainingclusters.polling.poller import Poller


def meter_reads(
    store: StretchStore,
    watched: WatchedLocation,
    identity: Identity,
    covering: Sequence[tuple[Key, Poller, Observation]],
    now: datetime,
) -> None:
    """Takes each source's stretch up to its last good read, and ends those whose reads have stopped."""
    cluster = watched.cluster(identity)
    for key in cluster.meters.keys() - {key for key, _, _ in covering}:
        cluster.meters.pop(key).end()
    for key, poller, seen in covering:
        view, interval = cluster.views.get(key), duration(poller.source.spec.interval)
        judged, counted = view is not None and view.judged == seen.result, False
        if view and view.counts and seen.time and judged:
            if key not in cluster.meters:
                cluster.meters[key] = Meter(identity, key[1], partial(_put, store, watched.aliases))
            meter = cluster.meters[key]
            if _health_is_fresh(poller, identity, seen.time) or not view.counts_need_health:
                before, counted = meter.stretch, True
                meter.observe(
                    view.counts,
                    read=seen.time,
                    changed_at=view.changed_at or seen.time,
                    first_arrived=seen.unchanged_since or seen.time,
                    unbroken_since=seen.watched_since or seen.time,
                    interval=interval,
                )
                if meter.stretch and meter.stretch is not before and (end := store.last_end.get(identity)):
                    start = min(each.stretch.start_time for each in cluster.meters.values() if each.stretch)
                    if longest_gap(interval) < start - end <= watched.stale_after:
                        cluster.missed = end, start
        if key in cluster.meters:
            if seen.fault or (judged and not counted):
                cluster.meters[key].miss(interval)
            if isinstance(seen.result, Absent):
                cluster.meters[key].end()
            cluster.meters[key].end_if_overdue(now)


def end_stretches(cluster: WatchedCluster) -> None:
    for meter in cluster.meters.values():
        meter.end()


def _put(store: StretchStore, aliases: Aliases, stretch: AvailabilitySpec) -> None:
    store.put(stretch.replace(project_number=aliases.project_number(stretch.identity)))


def _health_is_fresh(poller: Poller, cluster: Identity, read: datetime) -> bool:
    """Whether `Health` has been read recently enough to decide Ready by, if the source asks for it."""
    spec = poller.source.spec
    if Detail.HEALTH not in spec.polled_details or Detail.HEALTH not in spec.info.details:
        return True
    health = poller.details.observations(polled_id(poller, cluster)).get(Detail.HEALTH)
    return health is not None and health.time is not None and read - health.time <= spec.detail_lifetime
