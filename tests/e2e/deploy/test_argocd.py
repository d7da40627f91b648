"""Each row of the conditions table, as `reconcile` writes it and as the real `argocd` program judges it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.site import eventually
from tests.programs import argocd_health
from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.kinds import NODE, SOURCE
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.model.base import pack
from trainingclusters.model.facts import Node, NodeCounts, Pool, Remote, State
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.model.observation import Absent, Excluded, Observation, Snapshot
from trainingclusters.sandbox import manifests

HEALTHY = Node(name="a", pool="gpu", state="Running", health="Healthy")
FAILED = Node(name="b", pool="gpu", state="Error", health="Unhealthy")


def seen(state=State.RUNNING, nodes=(HEALTHY,)):
    pool = Pool(id="gpu", node_counts=NodeCounts(desired=1))
    return pack(Snapshot(state=state, remote=Remote(name="llm"), pools=(pool,), nodes=nodes))


def cluster(*answers, source=(), ago=timedelta(0), **readiness):
    """The object after one read for each answer, which is a sighting or the reason of a fault."""
    now = datetime.now(UTC) - ago
    manifest = manifests.cluster("llm", "s", "llm", **readiness)
    manifest["metadata"]["generation"] = 1
    meta = Meta(namespace="default", name="llm", uid="u", generation=1, resource_version="1", created=now)
    if source is not None:
        spec = manifests.source("s", "Vertex", details=[], **dict(source))["spec"]
        source = Source(meta, SourceSpec.model_validate(spec))
    status = ClusterStatus()
    for answer in answers:
        if isinstance(answer, Reason):
            observation = Observation(fault=Fault(answer, "It failed."), attempted=now)
        else:
            observation = Observation(result=answer, time=now, attempted=now)
        status = decide_cluster(
            meta=meta,
            spec=ClusterSpec.model_validate(manifest["spec"]),
            previous=status,
            source=source,
            observation=observation,
            read_requested_at=now,
            usage_due=now,
            now=now,
        ).status
    return manifest | {"status": status.to_wire()}


ROWS = [
    ("InvalidSpec", "Degraded", lambda: cluster(Excluded())),
    ("SourceNotFound", "Progressing", lambda: cluster(seen(), source=None)),
    ("Suspended", "Suspended", lambda: cluster(seen(), source={"suspend": True})),
    ("SecretNotFound", "Progressing", lambda: cluster(Reason.SECRET_NOT_FOUND)),
    ("PermissionDenied", "Degraded", lambda: cluster(Reason.PERMISSION_DENIED)),
    ("ApiDisabled", "Degraded", lambda: cluster(Reason.API_DISABLED)),
    ("InvalidCredentials", "Degraded", lambda: cluster(Reason.INVALID_CREDENTIALS)),
    ("ProviderUnavailable", "Degraded", lambda: cluster(Reason.PROVIDER_UNAVAILABLE)),
    ("RateLimited", "Degraded", lambda: cluster(Reason.RATE_LIMITED)),
    ("InvalidResponse", "Degraded", lambda: cluster(Reason.INVALID_RESPONSE)),
    ("LimitExceeded", "Degraded", lambda: cluster(Reason.LIMIT_EXCEEDED)),
    ("AwaitingCluster", "Progressing", lambda: cluster(Absent())),
    ("NotFound", "Degraded", lambda: cluster(seen(), Absent())),
    ("ClusterError", "Degraded", lambda: cluster(seen(State.ERROR))),
    ("Creating", "Progressing", lambda: cluster(seen(State.CREATING))),
    ("Updating", "Progressing", lambda: cluster(seen(State.UPDATING))),
    ("Stopping", "Progressing", lambda: cluster(seen(State.STOPPING))),
    ("UnknownState", "Degraded", lambda: cluster(seen(State.UNKNOWN))),
    ("CapacityUnknown", "Degraded", lambda: cluster(seen(nodes=None))),
    ("InsufficientCapacity", "Degraded", lambda: cluster(seen(), minReadyNodes=2)),
    ("PoolNotFound", "Degraded", lambda: cluster(seen(), pool="tpu")),
    ("Stabilizing", "Progressing", lambda: cluster(seen(), stableFor="5m")),
    ("Running", "Healthy", lambda: cluster(seen())),
    # Neither a bad node beyond the minimums nor one failed read takes Ready away.
    ("Running", "Healthy", lambda: cluster(seen(nodes=(HEALTHY, FAILED)))),
    ("Running", "Healthy", lambda: cluster(seen(), Reason.PROVIDER_UNAVAILABLE)),
]


@pytest.mark.parametrize(("reason", "verdict", "build"), ROWS, ids=[row[0] for row in ROWS])
def test_a_row_of_the_conditions_table(reason, verdict, build, tmp_path):
    manifest = build()
    (ready,) = (each for each in manifest["status"]["conditions"] if each["type"] == "Ready")
    assert ready["reason"] == reason
    assert argocd_health(manifest, tmp_path) == (verdict, ready["message"])


@pytest.mark.parametrize("generation", [1, 2])
def test_an_expired_status_is_degraded(generation, tmp_path):
    manifest = cluster(seen(), ago=timedelta(minutes=11))
    manifest["metadata"]["generation"] = generation
    assert manifest["status"]["ready"]
    verdict, message = argocd_health(manifest, tmp_path)
    assert verdict == "Degraded"
    assert "Is the operator running?" in message


def test_a_source_is_never_left_progressing_and_nodes_hold_nothing_up(site, tmp_path):
    site.source()
    empty = site.until("s", lambda tcs: tcs.says("Ready")[0] == "True", SOURCE)
    assert empty.status["clusterCounts"]["total"] == 0
    assert argocd_health(empty, tmp_path)[0] == "Healthy"

    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    site.edit(nodeObjects=True)
    site.until("s-us-central1-llm-gpu-0", lambda node: node.status["health"] == "Unhealthy", NODE)
    (node,) = eventually(lambda: site.all(NODE, fieldSelector="status.health=Unhealthy")).values()
    assert argocd_health(node, tmp_path) is None
    ready = site.until("s", lambda tcs: tcs.status["clusterCounts"]["ready"], SOURCE)
    assert argocd_health(ready, tmp_path)[0] == "Healthy"

    llm.set_phase("error", "No capacity")
    failing = site.reason("s", "ClustersFailing", SOURCE, of="Degraded")
    assert argocd_health(failing, tmp_path) == ("Degraded", "us-central1/llm is in error.")

    site.edit(suspend=True)
    assert argocd_health(site.reason("s", "Suspended", SOURCE, of="Synced"), tmp_path)[0] == "Suspended"
