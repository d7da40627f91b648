"""One cluster on a fake clock. It stores what `decide_cluster` says to write, as the API server would."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.rules import check_conditions
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.model.base import duration, pack
from trainingclusters.model.facts import Node, NodeCounts, Pool, Remote
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import DetailData, DetailObservation, Observation, Snapshot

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
        self.now = self.read_requested_at = self.written = START
        self.source = source(**source_spec)
        self.meta = meta("llm", owner_uid="s-uid" if owned else None)
        self.spec = ClusterSpec(
            source_ref={"name": "s"}, location=location, cluster_id=location and "llm", readiness=readiness
        )
        self.status = ClusterStatus()
        self.observation = Observation()
        self.writes, self.events, self.minimums_lapsed = 0, [], False

    def see(self, result=None, *, after=1):
        self.now += timedelta(seconds=after)
        result = snapshot() if result is None else result
        result = pack(result) if isinstance(result, Snapshot) else result
        self.observation = replace(
            self.observation, result=result, time=self.now, attempted=self.now, fault=None
        )
        return self.run()

    def fail(self, fault=DOWN, *, after=1):
        self.now += timedelta(seconds=after)
        self.observation = replace(self.observation, fault=fault, attempted=self.now)
        return self.run()

    def detail(self, detail, fault=None, **data):
        """Sets the result or the fault of a detail's read. It takes effect with the next run."""
        if fault:
            new = replace(self.observation.details.get(detail, DetailObservation()), fault=fault)
        else:
            new = DetailObservation(data=pack(DetailData(**data)), time=self.now)
        self.observation = replace(self.observation, details={**self.observation.details, detail: new})
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.run()

    def restart(self):
        self.observation, self.read_requested_at, self.written = Observation(), self.now, self.now
        return self

    def edit(self, **readiness):
        self.now += timedelta(seconds=1)
        self.spec = ClusterSpec.model_validate(self.spec.to_wire() | {"readiness": readiness})
        self.meta, self.read_requested_at = replace(self.meta, generation=self.meta.generation + 1), self.now
        return self

    def edit_source(self, **changes):
        self.source = replace(
            self.source, spec=SourceSpec.model_validate(self.source.spec.to_wire() | changes)
        )
        return self.restart()

    def run(self):
        self.result = self._reconcile()
        if self.result.status:
            check_conditions(self.result.status.to_wire())
            self.status = ClusterStatus.model_validate(self.result.status.to_wire())
            self.writes, self.written, self.minimums_lapsed = self.writes + 1, self.now, False
            self.events += self.result.events
            assert self._reconcile().status is None, "a status that was just written must stand"
        assert self.result.requeue_at is None or self.result.requeue_at > self.now, "it would spin"
        return self

    def _reconcile(self):
        return decide_cluster(
            meta=self.meta,
            spec=self.spec,
            previous=self.status,
            source=self.source,
            observation=self.observation,
            read_requested_at=self.read_requested_at,
            usage_due=self.written + duration(self.source.spec.details_interval if self.source else "0s"),
            now=self.now,
            minimums_lapsed=self.minimums_lapsed,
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
