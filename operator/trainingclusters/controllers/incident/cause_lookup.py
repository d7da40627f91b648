"""Asks the provider what has befallen the VMs of the incidents that lack a cause."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.meta import Key
from trainingclusters.controllers.incident.coverage import Coverage
from trainingclusters.controllers.incident.decide.causes import CAUSE_MARGIN, awaits_cause, with_cause
from trainingclusters.controllers.incident.storage import IncidentKey, Storage, flow
from trainingclusters.controllers.incident.store import Entry, IncidentStore
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.model.base import duration
from trainingclusters.model.facts import Detail
from trainingclusters.model.faults import Fault
from trainingclusters.model.vm_events import VmEvent
from trainingclusters.polling.attempts import attempt

# The wait before a first request, so that nodes which fail together share it.
GATHER_SECONDS = 1


class Causes:
    def __init__(self, coverage: Coverage, storage: Storage, *, changed: Callable[[Key], None]) -> None:
        """`changed` is told of a source whose fault has come or gone."""
        self._coverage, self._storage, self._changed = coverage, storage, changed
        self._faults: dict[IncidentKey, tuple[Key, Fault]] = {}
        self.queue = WorkQueue(self._ask, workers=2, flow=flow)

    def ask_soon(self, location: IncidentKey) -> None:
        self.queue.add_after(location, GATHER_SECONDS)

    def fault(self, source: Key) -> Fault | None:
        faults = (self._faults.get(place) for place in self._coverage.of_source(source))
        return next((each[1] for each in faults if each and each[0] == source), None)

    async def _ask(self, place: IncidentKey) -> None:
        ledger, watched, now = (
            self._storage.ledger(place[0]),
            self._coverage.locations.get(place),
            clock.now(),
        )
        pollers = [
            each
            for each in (watched.pollers.values() if watched else ())
            if Detail.INSTANCES in each.source.spec.polled_details
        ]
        by_zone: dict[str, list[Entry]] = defaultdict(list)
        for nodes in ledger.at(place[1]).values() if pollers else ():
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
                    self._explain(ledger, entries, result, now)
                    break
                if poller is pollers[-1]:
                    failed = poller.source.meta.key, result
        if failed != (before := self._faults.pop(place, None)):
            for source, _ in filter(None, (failed, before)):
                self._changed(source)
        if failed:
            self._faults[place] = failed
        if by_zone:  # Less often as the youngest grows older: many an outage never gets a cause.
            age = min(now - entry.brief.start for entries in by_zone.values() for entry in entries)
            wait = max(min(age, CAUSE_MARGIN) / 2, duration(pollers[0].source.spec.interval))
            self.queue.add_after(place, wait.total_seconds())

    def _explain(
        self, ledger: IncidentStore, entries: list[Entry], events: Sequence[VmEvent], looked_up: datetime
    ) -> None:
        by_vm: dict[str | None, list[VmEvent]] = defaultdict(list)
        for event in events:
            by_vm[event.instance_id].append(event)
            by_vm[event.vm].append(event)
        for entry in entries:
            entry.looked_up = looked_up
            if (spec := entry.spec) and ledger.latest(spec.identity) is entry:
                candidates = [
                    event for key in (spec.instance_id, spec.node_name) if key for event in by_vm[key]
                ]
                if (new := with_cause(spec, candidates, after=entry.previous_end)) != spec:
                    ledger.put(new)
