"""One object on a fake clock. It stores what `reconcile` tells it to write, as the API server would."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.rules import check_conditions
from trainingclusters.api.base import duration, pack
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.conditions import Fault, Reason
from trainingclusters.api.facts import Node, NodeCounts, Pool, Remote
from trainingclusters.api.meta import Meta
from trainingclusters.api.observation import DetailReading, Findings, Reading, Snapshot
from trainingclusters.api.source import SourceSpec
from trainingclusters.reconcile.cluster import reconcile_cluster
from trainingclusters.reconcile.outcome import Source

START = datetime(2026, 1, 1, tzinfo=UTC)
DOWN = Fault(Reason.PROVIDER_UNAVAILABLE, "The provider is down.")
DENIED = Fault(Reason.PERMISSION_DENIED, "Grant a role.")


def meta(name, **fields):
    defaults = {"uid": f"{name}-uid", "generation": 1, "resource_version": "1", "created": START}
    return Meta(namespace="ns", name=name, **defaults | fields)


def source(**spec):
    defaults = {"provider": "Vertex", "project": "p", "locations": ["us-central1"], "details": []}
    return Source(meta("s"), SourceSpec.model_validate(defaults | spec))


def node(index, **fields):
    defaults = {
        "role": "Compute",
        "pool": "gpu",
        "state": "Running",
        "health": "Healthy",
        "instance_id": f"vm{index}",
    }
    return Node(name=f"n{index}", **defaults | fields)


def failed(index, **fields):
    return node(index, **{"state": "Error", "health": "Unhealthy"} | fields)


def pool(id="gpu", desired=4, **fields):
    return Pool(
        id=id, node_counts=NodeCounts(desired=desired, max=desired), **{"accelerator_count": 8} | fields
    )


def snapshot(nodes=4, *, desired=None, **fields):
    if isinstance(nodes, int):
        nodes = [node(index) for index in range(nodes)]
    desired = len(nodes or ()) if desired is None else desired
    defaults = {
        "state": "Running",
        "remote": Remote(name="llm", create_time=START),
        "pools": [pool(desired=desired)],
    }
    return Snapshot(nodes=nodes, **defaults | fields)


class Rig:
    def __init__(self, *, owned=False, readiness=None, location="us-central1", **source_spec):
        self.now = self.asked = self.written = START
        self.source = source(**source_spec)
        self.meta = meta("llm", owner_uid="s-uid" if owned else None)
        self.spec = ClusterSpec(
            source_ref={"name": "s"}, location=location, cluster_id="llm", readiness=readiness
        )
        self.status = ClusterStatus()
        self.reading = Reading()
        self.writes, self.events, self.dipped = 0, [], False

    def see(self, sighting=None, *, after=1):
        self.now += timedelta(seconds=after)
        sighting = snapshot() if sighting is None else sighting
        sighting = pack(sighting) if isinstance(sighting, Snapshot) else sighting
        self.reading = replace(self.reading, sighting=sighting, time=self.now, attempted=self.now, fault=None)
        return self.run()

    def fail(self, fault=DOWN, *, after=1):
        self.now += timedelta(seconds=after)
        self.reading = replace(self.reading, fault=fault, attempted=self.now)
        return self.run()

    def detail(self, detail, fault=None, **findings):
        """Takes effect with the next run."""
        if fault:
            new = replace(self.reading.details.get(detail, DetailReading()), fault=fault)
        else:
            new = DetailReading(findings=pack(Findings(**findings)), time=self.now)
        self.reading = replace(self.reading, details={**self.reading.details, detail: new})
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.run()

    def restart(self):
        self.reading, self.asked, self.written = Reading(), self.now, self.now
        return self

    def edit(self, **readiness):
        self.now += timedelta(seconds=1)
        self.spec = ClusterSpec.model_validate(self.spec.to_wire() | {"readiness": readiness})
        self.meta, self.asked = replace(self.meta, generation=self.meta.generation + 1), self.now
        return self

    def edit_source(self, **changes):
        self.source = replace(
            self.source, spec=SourceSpec.model_validate(self.source.spec.to_wire() | changes)
        )
        return self.restart()

    def run(self):
        self.outcome = self._reconcile()
        if self.outcome.status:
            check_conditions(self.outcome.status.to_wire())
            self.status = ClusterStatus.model_validate(self.outcome.status.to_wire())
            self.writes, self.written, self.dipped = self.writes + 1, self.now, False
            self.events += self.outcome.events
            assert self._reconcile().status is None, "a status that was just written must stand"
        assert self.outcome.wake_at is None or self.outcome.wake_at > self.now, "it would spin"
        return self

    def _reconcile(self):
        return reconcile_cluster(
            meta=self.meta,
            spec=self.spec,
            previous=self.status,
            source=self.source,
            reading=self.reading,
            asked=self.asked,
            usage_due=self.written + duration(self.source.spec.details_interval if self.source else "0s"),
            now=self.now,
            dipped=self.dipped,
        )

    def says(self, type_="Ready"):
        condition = self.status.condition(type_)
        return (condition.status, condition.reason) if condition else None

    @property
    def message(self):
        return self.status.condition("Ready").message

    @property
    def reasons(self):
        return [event.reason for event in self.events]
