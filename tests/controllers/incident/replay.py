"""Replays reads of one cluster on a fake clock, through the pure logic of incidents and availability."""

from datetime import timedelta

from tests.controllers.rig import START, source
from trainingclusters.controllers.availability.decide.stretches import extend_stretch, start_stretch
from trainingclusters.controllers.incident.decide.node_diff import diff_nodes
from trainingclusters.controllers.incident.decide.outages import decide_outages
from trainingclusters.model.base import pack
from trainingclusters.model.identity import Identity
from trainingclusters.model.observation import DetailData, DetailObservation, Observation

CLUSTER = Identity("Vertex", "p", "us-central1", "llm")


class Replay:
    def __init__(self, **spec):
        self.spec, self.now, self.health_is_read = (
            source(**spec).spec,
            START,
            "Health" in spec.get("details", ()),
        )
        self.baseline, self.details, self.latest, self.earlier = None, {}, {}, []
        self.stretches, self.counts = [], None

    def detail(self, detail, fault=None, **nodes):
        """Sets the data of a detail. It takes effect with the next read."""
        time = self.now + timedelta(seconds=30)
        self.details[detail] = DetailObservation(data=pack(DetailData(nodes=nodes)), time=time, fault=fault)
        return self

    def see(self, snapshot, *, at=None):
        self.now = at or self.now + timedelta(seconds=30)
        seen = Observation(result=pack(snapshot), time=self.now, details=dict(self.details))
        diff = diff_nodes(
            CLUSTER,
            self.spec,
            seen,
            baseline=self.baseline,
            records=self.latest,
            health_is_read=self.health_is_read,
            after_a_gap=False,
            now=self.now,
        )
        self.baseline = diff.baseline
        self.counts = diff.counts
        if diff.counts:
            last = (
                self.stretches.pop() if self.stretches else start_stretch(CLUSTER, "s", diff.counts, self.now)
            )
            self.stretches += extend_stretch(last, diff.counts, changed_at=self.now, read=self.now)
        for record in list(decide_outages(self.latest, [diff])):
            if record.is_open and (last := self.latest.get(record.node_name)) and not last.is_open:
                self.earlier.append(last)
            self.latest[record.node_name] = record
        return self

    @property
    def records(self):
        return [*self.earlier, *self.latest.values()]

    @property
    def summary(self):
        return [(each.node_name, each.type, each.outcome or "Open") for each in self.records]
