"""Objects written by hand, with markup in every text that a provider or a user chooses."""

from tests.cli.samples import at, condition, node, status
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, INCIDENT
from trainingclusters.model.base import API_VERSION

MARKUP = """=</title></svg>"'><img src=x class=injected>&amp;{{7*7}}/../?#é"""
REASON = f"{MARKUP} is why"
BAD_NODE = node(
    3,
    name=MARKUP,
    pool=MARKUP,
    state="Error",
    health="Unhealthy",
    detail=REASON,
    topology={"block": MARKUP, "subblock": MARKUP, "host": MARKUP},
)
NODES = [
    BAD_NODE,
    node(4, health="Suspect", maintenance={"windowStart": at(hours=3)}),
    node(5, state="Preparing", health="Unknown"),
    *(node(index, usage={"gpuPercent": index * 4}) for index in range(6, 24)),
    {"name": "login-1", "role": "Login", "pool": "login", "state": "Running"},
]
_REMOTE = {"provider": "Vertex", "project": "demo-project", "location": "us-central1", "clusterId": "llm"}


def put(site, name, **changes):
    counts = {"desired": 21, "total": 21, "ready": 19, "unhealthy": 1, "suspect": 1, "idle": 2}
    usual = {
        "remote": {"name": name, "displayName": MARKUP},
        "nodesStatus": NODES,
        "nodeCounts": counts,
        "pools": [{"id": "gpu", "acceleratorModel": "B200", "acceleratorCount": 8, "nodeCounts": counts}],
        "maintenance": [{"windowStart": at(hours=3), "nodes": 1}],
        "storage": [{"kind": "Lustre", "name": MARKUP, "mount": "/scratch"}],
        "workloads": [{"kind": "Job", "id": "7", "name": MARKUP, "user": MARKUP, "status": "RUNNING"}],
        "history": [
            {"time": at(minutes=-n), "action": "NodeUnhealthy", "message": REASON} for n in range(12)
        ],
    }
    site.declare(name, name)
    site.patch(CLUSTER, name, {"status": status(**usual | changes)}, "/status")


def put_fleet(site):
    put(site, "llm")
    put(site, "down", conditions=[condition("Ready", "False", "Error", REASON), condition("Synced")])
    put(site, "old", validUntil=at(minutes=-1))
    failure = {
        "type": "Failure",
        "nodeName": MARKUP,
        "host": MARKUP,
        "detail": REASON,
        "cause": "Drained",
        "actor": MARKUP,
        "accelerators": 8,
        "acceleratorModel": "B200",
    }
    ended = {"state": "Closed", "outcome": "Recovered", "endTime": at(hours=-40)}
    _record(site, INCIDENT, "first", **failure, **ended, startTime=at(hours=-50))
    _record(site, INCIDENT, "second", **failure, state="Open", startTime=at(hours=-2))
    steps = [
        {"time": at(hours=-hours), "model": "B200", "state": "Running", "desired": 168, "ready": ready}
        for hours, ready in ((100, 168), (50, 160), (40, 168), (2, 160))
    ]
    _record(site, AVAILABILITY, "stretch", startTime=at(hours=-100), observedUntil=at(), steps=steps)


def _record(site, kind, name, **spec):
    site.apply(
        {"apiVersion": API_VERSION, "kind": kind.name, "metadata": {"name": name}, "spec": _REMOTE | spec}
    )
