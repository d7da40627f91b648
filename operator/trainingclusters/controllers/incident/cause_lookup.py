"""Looks up the causes of incidents that lack one, in the provider's log of VM events."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.controllers.incident.coverage import Coverage
from trainingclusters.controllers.incident.decide.causes import CAUSE_MARGIN, awaits_cause, with_cause
from trainingclusters.controllers.incident.store import IncidentEntry, IncidentStore
from trainingclusters.controllers.records.storage import RecordKey, Storage, flow
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import duration
from trainingclusters.model.facts import Detail
from trainingclusters.model.faults import Fault
from trainingclusters.model.vm_events import VmEvent
from trainingclusters.polling.attempts import attempt

# The wait before a first request, so that nodes which fail together share it.
BATCH_SECONDS = 1


class CauseLookup:
    def __init__(
        self, coverage: Coverage, storage: Storage[IncidentStore], *, changed: Callable[[Key], None]
    ) -> None:
        """`changed` is called with a source whose lookups have begun or ceased to fail."""
        self._coverage, self._storage, self._changed = coverage, storage, changed
        self._faults: dict[RecordKey, tuple[Key, Fault]] = {}
        self.queue = WorkQueue(self._look_up, workers=2, flow=flow)

    def look_up_soon(self, location: RecordKey) -> None:
        self.queue.add_after(location, BATCH_SECONDS)

    def fault(self, source: Key) -> Fault | None:
        faults = (self._faults.get(location) for location in self._coverage.of_source(source))
        return next((each[1] for each in faults if each and each[0] == source), None)

    async def _look_up(self, location: RecordKey) -> None:
        store, watched, now = (
            self._storage.store(location[0]),
            self._coverage.locations.get(location),
            clock.now(),
        )
        pollers = [
            each
            for each in (watched.pollers.values() if watched else ())
            if Detail.INSTANCES in each.source.spec.polled_details
        ]
        by_zone: dict[str, list[IncidentEntry]] = defaultdict(list)
        for nodes in store.at(location[1]).values() if pollers else ():
            for entry in nodes.values():
                if (
                    entry.spec
                    and entry.spec.zone
                    and awaits_cause(entry.spec, looked_up=entry.looked_up, now=now)
                ):
                    by_zone[entry.spec.zone].append(entry)
        failed = None
        for zone, entries in by_zone.items():
            for poller in pollers:
                if (reader := poller.reader) is None:
                    continue
                result = await attempt(poller.source.meta.key, reader.vm_events(zone))
                if not isinstance(result, Fault):
                    self._set_causes(store, entries, result, now)
                    break
                if poller is pollers[-1]:
                    failed = poller.source.meta.key, result
        if failed != (before := self._faults.pop(location, None)):
            for source, _ in filter(None, (failed, before)):
                self._changed(source)
        if failed:
            self._faults[location] = failed
        # Look again less often as the newest incident ages, since many outages never get a cause.
        if by_zone:
            age = min(now - entry.summary.start for entries in by_zone.values() for entry in entries)
            wait = max(min(age, CAUSE_MARGIN) / 2, duration(pollers[0].source.spec.interval))
            self.queue.add_after(location, wait.total_seconds())

    def _set_causes(
        self,
        store: IncidentStore,
        entries: list[IncidentEntry],
        events: Sequence[VmEvent],
        looked_up: datetime,
    ) -> None:
        by_vm: dict[str | None, list[VmEvent]] = defaultdict(list)
        for event in events:
            by_vm[event.instance_id].append(event)
            by_vm[event.vm].append(event)
        for entry in entries:
            entry.looked_up = looked_up
            if (spec := entry.spec) and store.latest(spec.identity) is entry:
                candidates = [
                    event for key in (spec.instance_id, spec.node_name) if key for event in by_vm[key]
                ]
                if (new := with_cause(spec, candidates, after=entry.previous_end)) != spec:
                    store.put(new)
