"""Passes the pollers' observations to the functions in `decide`, and their records to the stores.

A *diff* of a cluster follows each change in its observation, and opens and closes the outages of its nodes. A
*review* of a location follows each poll, or a deadline. It extends the stretches, and opens and closes gaps.
"""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from trainingclusters import clock
from trainingclusters.api.incident import IncidentSpec, Outcome
from trainingclusters.controllers.availability.store import StretchStore
from trainingclusters.controllers.incident.coverage import (
    Coverage,
    SourceView,
    WatchedCluster,
    WatchedLocation,
    polled_id,
)
from trainingclusters.controllers.incident.decide.gaps import decide_gap, gap_with_a_recovery
from trainingclusters.controllers.incident.decide.node_diff import NodeDiff, diff_nodes
from trainingclusters.controllers.incident.decide.outages import decide_outages, is_disputed
from trainingclusters.controllers.incident.fingerprints import assign_to_fingerprint
from trainingclusters.controllers.incident.metering import end_stretches, meter_reads
from trainingclusters.controllers.incident.store import IncidentStore
from trainingclusters.controllers.records.storage import RecordKey, Storage, flow
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import duration, latest
from trainingclusters.model.facts import Detail
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import Observation

# A diff waits this long, so that the cluster's own status is computed and written first.
YIELD_SECONDS = 0.25
RETRY_SECONDS = 1

_NOT_READ = "The operator was down or could not keep records, the source was suspended, or reads were slow."
_NO_NODES = "The provider's replies did not show the cluster's nodes."


class Tracking:
    def __init__(
        self,
        coverage: Coverage,
        incidents: Storage[IncidentStore],
        stretches: Storage[StretchStore],
        *,
        is_started: Callable[[str], bool],
        on_record: Callable[[RecordKey], None],
    ) -> None:
        """`is_started` tells whether the stored records of a namespace are known.

        `on_record` is called with the location of each node's record that is new or has changed.
        """
        self._locations, self._incidents, self._stretches = coverage.locations, incidents, stretches
        self._is_started, self._on_record = is_started, on_record
        self._diffs = WorkQueue(self._diff_in_turn, workers=1, flow=flow)
        self._awaiting_diff: set[RecordKey] = set()
        self._deadlines = WorkQueue(self._at_deadline, workers=1, flow=flow)
        self.queues = (self._diffs, self._deadlines)

    def stop(self) -> None:
        """Judges every read that has come in, and ends the stretches at their last ones."""
        for queue in self.queues:
            queue.close()
        for cluster in list(self._awaiting_diff):
            self._diff_cluster(cluster)
        for location, watched in list(self._locations.items()):
            self.review(location)
            for each in watched.clusters.values():
                end_stretches(each)

    def diff_soon(self, cluster: RecordKey) -> None:
        self._awaiting_diff.add(cluster)
        self._diffs.add_after(cluster, YIELD_SECONDS)

    def review_soon(self, location: RecordKey) -> None:
        self._deadlines.add(location)

    async def _at_deadline(self, location: RecordKey) -> None:
        self.review(location)

    def review(self, record_key: RecordKey) -> None:
        """Accounts for the time since a location's last review: as observed, as a gap, or as unwatched."""
        namespace, location = record_key
        store, now = self._incidents.store(namespace), clock.now()
        watched = self._locations.get(record_key) or WatchedLocation(location, store.aliases)
        if not watched.pollers:
            self._locations.pop(record_key, None)
        if not self._is_started(namespace):
            return
        opened = list(store.open_at(location))
        # No stored status tells of the last read, as after a restore from a backup.
        if watched.accounted_until is None:
            watched.accounted_until = max((each.start_time for each in opened), default=now)
        # The stretches tell when the reads stopped, where statuses can only tell that they have expired.
        end, stored = self._stretches.store(namespace).last_end.get(location), watched.stored_read
        if not watched.reviewed and end and stored and stored - end <= 2 * watched.stale_after:
            watched.accounted_until = max(end, stored)
        watched.reviewed = True
        listings = [poller.list_state.observation for poller in watched.pollers.values()]
        if listings:
            read = latest(*(each.time for each in listings))
            why = _first_fault_message(listings) or _NOT_READ
            watched.accounted_until = _record_gap(
                store, location, watched.accounted_until, read, watched.stale_after, why
            )
        elif (location_gap := store.latest(location)) and location_gap.spec and location_gap.spec.is_open:
            store.put(location_gap.spec.closed(now, Outcome.UNTRACKED))
        for cluster in {
            *watched.clusters,
            *watched.tracked(),
            *(each.identity.whole_cluster for each in opened),
        }:
            if cluster.cluster_id is not None:
                self._review_cluster(namespace, watched, cluster)
        if listings:
            times = {watched.accounted_until, *(each.accounted_until for each in watched.clusters.values())}
            if waits := [
                wait for each in times if (wait := watched.stale_after - (now - each)) >= timedelta()
            ]:
                self._deadlines.add_after(record_key, min(waits).total_seconds() + 0.05)

    def _review_cluster(self, namespace: str, watched: WatchedLocation, identity: Identity) -> None:
        """Records a cluster's stretches and gaps, or closes its records if no source watches it."""
        store = self._incidents.store(namespace)
        location, covering, now = watched.location, list(watched.covering(identity)), clock.now()
        if watched.aliases.has_fingerprints(identity) and not assign_to_fingerprint(store, watched, identity):
            return
        entries = store.at(location).get(identity, {}).values()
        opened = [entry.spec for entry in entries if entry.spec and entry.spec.is_open]
        if not covering:
            gone = watched.clusters.pop(identity, None) or WatchedCluster(now)
            end_stretches(gone)
            store.aliases.forget(identity)
            # An Unobserved record starts at the last read, which may have been an earlier leader's.
            gaps = (store.latest(location), store.latest(identity))
            read = gone.read or latest(gone.stored_read, *(each.summary.start for each in gaps if each))
            for each in opened:
                store.put(
                    each.closed((read or each.start_time) if each.node_name else now, Outcome.UNTRACKED)
                )
            return
        meter_reads(self._stretches.store(namespace), watched, identity, covering, now)
        cluster, stale_after = watched.cluster(identity), watched.stale_after
        shown = (
            seen.record_time
            for key, _, seen in covering
            if (view := cluster.views.get(key)) and view.sees_nodes and view.judged == seen.result
        )
        before, cluster.read = cluster.read, latest(cluster.read, *shown)
        if opened and before and cluster.read and cluster.read - before <= stale_after:
            _add_lost(cluster, opened, since=before, until=cluster.read)
        # This is the usual case: the nodes are seen, and the cluster has no incident.
        if cluster.read and not entries and now - cluster.accounted_until <= stale_after:
            cluster.accounted_until = min(now, max(cluster.accounted_until, cluster.read))
            return
        # A gap of the whole location covers its clusters too.
        if location_gap := store.latest(location):
            cluster.accounted_until = max(cluster.accounted_until, location_gap.summary.end or now)
        observations = [seen for _, _, seen in covering]
        why = _first_fault_message(observations) or (
            _NO_NODES if any(each.result for each in observations) else _NOT_READ
        )
        cluster.accounted_until = _record_gap(
            store, identity, cluster.accounted_until, cluster.read, stale_after, why
        )

    async def _diff_in_turn(self, cluster: RecordKey) -> None:
        self._diff_cluster(cluster)

    def _diff_cluster(self, record_key: RecordKey) -> None:
        self._awaiting_diff.discard(record_key)
        namespace, identity = record_key
        location = identity.whole_location
        watched = self._locations.get((namespace, location))
        if watched is None or not self._is_started(namespace):
            return
        if not watched.reviewed:
            self.review((namespace, location))
        store, now = self._incidents.store(namespace), clock.now()
        if identity.fingerprint:
            assign_to_fingerprint(store, watched, identity._replace(fingerprint=None))
        entries = store.at(location).get(identity, {}).items()
        records = {name: entry.spec for name, entry in entries if name and entry.spec}
        covering = list(watched.covering(identity))
        health_is_read = any(Detail.HEALTH in poller.source.spec.polled_details for _, poller, _ in covering)
        diffs: list[NodeDiff] = []
        for key, poller, seen in covering:
            spec = poller.source.spec
            if seen.result is None or seen.time is None or now - seen.time > spec.effective_stale_after:
                continue
            view = watched.cluster(identity).views.setdefault(key, SourceView())
            observation = poller.observation(polled_id(poller, identity))
            diff = diff_nodes(
                identity,
                spec,
                observation,
                baseline=view.baseline,
                records=records,
                health_is_read=health_is_read,
                after_a_gap=not watched.cluster(identity).has_open_stretch(key),
                now=now,
            )
            view.update(observation, diff)
            diffs.append(diff)
        self._review_cluster(namespace, watched, identity)
        decided = list(decide_outages(records, diffs))
        for record in decided:
            store.put(record)
            self._on_record((namespace, location))
        if (cluster := watched.clusters.get(identity)) and cluster.missed:
            interval = max(duration(poller.source.spec.interval) for _, poller, _ in covering)
            if gap := gap_with_a_recovery(identity, cluster.missed, decided, interval=interval):
                store.put(gap)
        for name in {name for diff in diffs for name in diff.ready_again}:
            store.drop_spec(identity._replace(node_name=name))
        if (retry := any(each.retry for each in diffs)) or is_disputed(diffs):
            shortest = min(duration(poller.source.spec.interval).total_seconds() for _, poller, _ in covering)
            self._diffs.add_after(record_key, max(RETRY_SECONDS, shortest / 10) if retry else shortest)


def _first_fault_message(observations: Iterable[Observation]) -> str | None:
    return next((each.fault.message for each in observations if each.fault), None)


def _record_gap(
    store: IncidentStore,
    identity: Identity,
    accounted_until: datetime,
    read: datetime | None,
    stale_after: timedelta,
    why: str,
) -> datetime:
    """Opens or closes the identity's `Unobserved` incident. Returns the new `accounted_until`."""
    last, now = store.latest(identity), clock.now()
    until = min(now, max(accounted_until, (last and last.summary.end) or accounted_until))
    record = last.spec if last and last.summary.end is None else None
    if new := decide_gap(
        identity, record, accounted_until=until, last_read=read, stale_after=stale_after, why=why, now=now
    ):
        store.put(new)
    return max(until, read or until)


def _add_lost(
    cluster: WatchedCluster, opened: Iterable[IncidentSpec], *, since: datetime, until: datetime
) -> None:
    lost = cluster.lost = cluster.lost or {}
    for each in opened:
        if each.accelerators:
            seconds = max(0, (until - max(since, each.start_time)).total_seconds())
            lost[each.type] = lost.get(each.type, 0) + each.accelerators * seconds
