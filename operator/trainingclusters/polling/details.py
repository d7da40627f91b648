"""Reads the details of one location's clusters, such as `Health`, less often than the clusters themselves.

Each detail is read for all clusters together, once in each `detailsInterval`: that is a round. Between rounds
it is read early for the clusters that are pending: those that are new, that have changed in a way that
outdates the detail, or whose object has asked for a read.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.meta import Source
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import Packed, duration, pack
from trainingclusters.model.facts import Detail, NodeState, State, is_recreated
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import DetailData, DetailObservation, ReadResult, Snapshot
from trainingclusters.polling.attempts import attempt
from trainingclusters.providers.protocol import Reader

RETRY_SECONDS = 30.0
# The wait before a first read, so that clusters which appear together share it.
GATHER_SECONDS = 0.1


class DetailPoller:
    def __init__(
        self,
        source: Source,
        *,
        reader: Callable[[], Reader | None],
        snapshot: Callable[[str], Packed[Snapshot] | None],
        changed: Callable[[str], None],
    ) -> None:
        """`reader` and `snapshot` give the poller's current ones. `changed` is called with a cluster's ID."""
        self._key, self._spec = source.meta.key, (spec := source.spec)
        self._reader, self._snapshot, self._changed = reader, snapshot, changed
        self._interval = duration(spec.details_interval)
        details = spec.polled_details
        self._observations: dict[Detail, dict[str, DetailObservation]] = {each: {} for each in details}
        self._pending: dict[Detail, set[str]] = {each: set() for each in details}
        self._awaited: dict[tuple[Detail, str], datetime] = {}
        """By detail and cluster ID, the latest `since` of the requests that have not been answered."""
        self._next_round = dict.fromkeys(details, 0.0)
        self._paused_until = dict.fromkeys(details, 0.0)
        self.queue: WorkQueue[Detail] = WorkQueue(self._read, workers=len(Detail))

    def observations(self, cluster_id: str) -> Mapping[Detail, DetailObservation]:
        return {
            detail: known[cluster_id] for detail, known in self._observations.items() if cluster_id in known
        }

    def faults(self) -> dict[Detail, Fault]:
        """One fault for each detail that fails for any cluster. The same faults always give the same one."""
        faults = {
            detail: min((each.fault for each in known.values() if each.fault), key=str, default=None)
            for detail, known in self._observations.items()
        }
        return {detail: fault for detail, fault in faults.items() if fault}

    def attempted(self, cluster_id: str) -> bool:
        return all(cluster_id in known for known in self._observations.values())

    def cluster_was_read(self, cluster_id: str, before: ReadResult | None, after: ReadResult) -> None:
        """Marks as pending each detail that a new read of the cluster shows to be missing or outdated."""
        if not isinstance(after, Packed):
            self.forget(cluster_id)
            return
        if isinstance(before, Packed) and before != after and self._pending:
            old, new = before.unpack(), after.unpack()
            if is_recreated(old.remote, new.remote):
                self.forget(cluster_id)
            for detail, pending in self._pending.items():
                if is_outdated(detail, self._observations[detail].get(cluster_id), old, new):
                    pending.add(cluster_id)
        for detail, pending in self._pending.items():
            if cluster_id not in self._observations[detail]:
                pending.add(cluster_id)
            if cluster_id in pending:
                self._read_soon(detail)

    def refresh(self, since: datetime, cluster_id: str | None = None) -> None:
        """As `request`, for every detail of one cluster or of all."""
        for detail, known in self._observations.items():
            for each in list(known) if cluster_id is None else [cluster_id]:
                self.request(detail, each, since)

    def request(self, detail: Detail, cluster_id: str, since: datetime) -> None:
        """Asks for a read begun at `since` or later. `changed` is called even if it finds nothing new."""
        last = self._observations[detail].get(cluster_id)
        if last is None or last.attempted is None or last.attempted < since:
            self._awaited[detail, cluster_id] = max(since, self._awaited.get((detail, cluster_id), since))
            self._pending[detail].add(cluster_id)
            self._read_soon(detail)

    def forget(self, cluster_id: str) -> None:
        for detail, known in self._observations.items():
            known.pop(cluster_id, None)
            self._pending[detail].discard(cluster_id)
            self._awaited.pop((detail, cluster_id), None)

    def _read_soon(self, detail: Detail) -> None:
        self.queue.add_after(detail, max(GATHER_SECONDS, self._paused_until[detail] - clock.monotonic()))

    async def read_all(self) -> None:
        await asyncio.gather(*map(self._read, self._pending))

    async def _read(self, detail: Detail) -> None:
        """Reads one detail for its pending clusters, and schedules its next read."""
        pending, began = self._pending[detail], clock.monotonic()
        if began < self._paused_until[detail]:
            self._read_soon(detail)
            return
        if began >= self._next_round[detail]:
            self._next_round[detail] = began + self._interval.total_seconds()
            pending.update(self._observations[detail])
        clusters = {
            cluster_id: snapshot for cluster_id in pending if (snapshot := self._snapshot(cluster_id))
        }
        if clusters and (reader := self._reader()):
            when = clock.now()
            result = await attempt(self._key, reader.detail(detail, clusters))
            arrived = clock.now()
            for cluster_id, snapshot in clusters.items():
                found = result if isinstance(result, Fault) else result.get(cluster_id) or pack(DetailData())
                self._record(detail, cluster_id, found, read_for=snapshot, when=when, arrived=arrived)
            ended = clock.monotonic()
            # Pause for as long as the read took, so that clusters that appear one by one cannot keep it busy.
            self._paused_until[detail] = min(2 * ended - began, self._next_round[detail])
            if isinstance(result, Fault) and result.reason == Reason.PROVIDER_UNAVAILABLE:
                self._next_round[detail] = min(self._next_round[detail], ended + RETRY_SECONDS)
        self.queue.add_after(detail, self._next_round[detail] - clock.monotonic())

    def _record(
        self,
        detail: Detail,
        cluster_id: str,
        found: Packed[DetailData] | Fault,
        *,
        read_for: Packed[Snapshot],
        when: datetime,
        arrived: datetime,
    ) -> None:
        """Keeps a cluster's part of a read that began at `when`, when its snapshot was `read_for`."""
        if (current := self._snapshot(cluster_id)) is None:
            return
        known = self._observations[detail]
        old = known.get(cluster_id, DetailObservation())
        # A cluster that changed during the read may have VMs that the read was too early for.
        if current == read_for or not is_outdated(detail, old, read_for.unpack(), current.unpack()):
            self._pending[detail].discard(cluster_id)
        if isinstance(found, Fault):
            new = replace(old, fault=found, attempted=when, arrived=arrived)
        else:
            new = DetailObservation(data=found, time=when, attempted=when, arrived=arrived)
        known[cluster_id] = new
        was_stale = old.time is not None and clock.now() - old.time > self._spec.detail_lifetime
        changed = (new.data, new.fault) != (old.data, old.fault) or (was_stale and not new.fault)
        if since := self._awaited.pop((detail, cluster_id), None):
            self.request(detail, cluster_id, since)  # It is read again if it was asked for during this read.
        if changed or since:
            self._changed(cluster_id)


def is_outdated(detail: Detail, last: DetailObservation | None, old: Snapshot, new: Snapshot) -> bool:
    """Whether a detail that was read for `old` has to be read again, ahead of its turn, for `new`."""
    if detail is Detail.HEALTH and old.state != new.state == State.RUNNING:
        return True  # An update may have drained nodes.
    if detail is Detail.INSTANCES or (detail is Detail.HEALTH and new.slurm_state_missing):
        return bool(_running(new) - _running(old))
    # Reads of Health are billed. Where the cluster's own API gives Slurm's state, Health is read early only
    # for a node that has recovered there, and that Health last reported as unusable.
    recovered = new.busy.keys() - old.busy.keys()
    if detail is not Detail.HEALTH or not (last and last.data and recovered):
        return False
    found = last.data.unpack().nodes
    return any((slurm := found[name].slurm) and not slurm.usable for name in recovered & found.keys())


def _running(snapshot: Snapshot) -> set[tuple[str, str | None]]:
    return {(node.name, node.instance_id) for node in snapshot.nodes or () if node.state == NodeState.RUNNING}
