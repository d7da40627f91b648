"""Judges each stored version of each object by the timeline. It shares no code with the operator."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from tests.faults.timeline import Place

INTERVAL = 1
STALE_AFTER = 3
PRUNE_AFTER = 2
DETAILS_INTERVAL = 2
ACCELERATORS_PER_NODE = 8
# How long a busy API server may take over a write.
LATENCY = 5

CHECKS = (
    "Ready",
    "Ready rising",
    "Ready held while reads fail",
    "Ready lost to staleness",
    "Ready beside a drained node",
    "node unready while unseen",
    "Expired",
    "newer observation",
    "NotFound",
    "cluster deleted",
    "node deleted",
    "incident opened",
    "incident recovered",
    "failure that needs a record",
    "Unobserved",
    "pod released",
    "pod released to a fallback",
    "pod released after a wait",
    "pod released after another of its group",
    "pod released with another gate",
    "pod released in spite of a forgery",
    "pod with a typing error",
    "claim stored before a release",
    "claim kept across a takeover",
    "release beside another promise",
)
# These are made once the last operator has stopped.
LAST_CHECKS = (
    "record waiting at a clean stop",
    "second observed",
    "second without faults",
    "sum of accelerator-seconds",
    "causes that add up",
)


@dataclass(frozen=True)
class Version:
    body: dict
    seen: float  # no earlier than it was stored
    deleted: bool = False


@dataclass(frozen=True)
class Violation:
    rule: str
    name: str
    why: str

    def __str__(self):
        return f"{self.rule}: {self.name} {self.why}"


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0


def place_of(body):
    return Place(body["spec"]["sourceRef"]["name"], body["spec"]["clusterId"])


def condition(status, type_):
    return next((each for each in status.get("conditions", ()) if each["type"] == type_), {})


def is_ready(status):
    return bool(status.get("ready")) or condition(status, "Ready").get("status") == "True"


def node_ready(node):
    return node.get("state") == "Running" and node.get("health") != "Unhealthy"


def revision(status):
    """TIR has no labels, so there the name carries it."""
    remote = status.get("remote", {})
    tag = remote.get("labels", {}).get("revision") or remote.get("displayName", "rev-0")
    return int(tag.removeprefix("rev-"))


def phase_allows(truth, contract):
    return truth.phase == "running" or (truth.phase == "updating" and contract.get("allowUpdating", False))


def nodes_suffice(ready, contract, desired):
    nodes = contract.get("minReadyNodes", 1 if "minReadyAccelerators" in contract else "75%")
    if isinstance(nodes, str):
        nodes = math.ceil(desired * int(nodes.removesuffix("%")) / 100)
    return ready >= nodes and ready * ACCELERATORS_PER_NODE >= contract.get("minReadyAccelerators", 0)


class Checker:
    def __init__(self, timeline):
        self.objects = {}  # by kind and name
        self.checked = Counter()
        self.violations = []
        self.deleted_by_user = set()  # UIDs
        self._timeline = timeline
        self._contracts = {}  # by UID and generation
        self._unready = {}  # by UID: the VM of each node that the nodes list last had as unready

    def see(self, version):
        body = version.body
        kind, meta, status = body["kind"], body["metadata"], body.get("status", {})
        before = self.objects.pop((kind, meta["name"]), {}).get("status", {})
        found = []
        if version.deleted:
            found += () if meta["uid"] in self.deleted_by_user else self._deletion(version)
        else:
            self.objects[kind, meta["name"]] = body
            self._contracts[meta["uid"], meta["generation"]] = body["spec"].get("readiness", {})
        if not version.deleted and status != before:
            found += [*self._order(status, before), *self._expiry(version, before)]
            if kind == "TrainingCluster":
                found += [*self._readiness(version, before), *self._absence(version, before)]
                found += self._cleared_without_signal(version, before)
        self.violations += [Violation(rule, f"{kind} {meta['name']}", why) for rule, why in found]

    def _order(self, status, before):
        marks = {
            "revision": revision,
            "lastSyncTime": lambda each: seconds(each.get("lastSyncTime")),
            "instanceId": lambda each: int(each.get("instanceId", 0)),  # of a node; replacements count up
        }
        for name, mark in marks.items():
            if 0 < mark(status) < mark(before):
                yield "order", f"went back from {name} {mark(before)} to {mark(status)}"
        self.checked["newer observation"] += 0 < revision(before) < revision(status)
        returned = before.get("state") == "NotFound" and status.get("state") not in (None, "NotFound")
        if returned and revision(status) == revision(before):
            yield "order", f"was NotFound, and is back at revision {revision(status)} from before that"

    def _expiry(self, version, before):
        status = version.body.get("status", {})
        if condition(status, "Ready").get("reason") == "Expired":
            self.checked["Expired"] += 1
            if not version.seen >= seconds(status["validUntil"]) == seconds(before.get("validUntil")):
                yield "expiry", "was expired before its validUntil, or in place of a newer status"

    def _readiness(self, version, before):
        body, status = version.body, version.body["status"]
        synced = condition(status, "Synced")
        failing = synced.get("status") != "True"
        if not is_ready(status):
            self.checked["Ready lost to staleness"] += is_ready(before) and failing
            return
        rising, written = not is_ready(before), self.written(body)
        self.checked.update(
            {"Ready": 1, "Ready rising": int(rising), "Ready held while reads fail": int(failing)}
        )
        if failing and rising:
            yield "ready", "turned Ready while its reads were failing"
        elif failing and written > seconds(synced["lastTransitionTime"]) + STALE_AFTER:
            yield "ready", f"is still Ready, though reads have failed since {synced['lastTransitionTime']}"

        since = max(
            written - 2 * STALE_AFTER,
            seconds(status.get("lastSyncTime")),
            seconds(before.get("lastSyncTime")),
        )
        reads = [r for r in self._timeline.reads(place_of(body), since, version.seen) if r.truth.exists]
        contract = self._contracts[body["metadata"]["uid"], status["observedGeneration"]]
        # Two providers give a cluster and its nodes in separate replies, so each part needs its own read.
        shown = next((r.truth for r in reads if r.has_cluster and r.truth.revision == revision(status)), None)
        if shown is None:
            yield "ready", f"is Ready, but no reply gave revision {revision(status)} since {since:.0f}"
        elif not any(phase_allows(r.truth, contract) for r in reads if r.has_cluster or r.has_nodes):
            yield "ready", f"is Ready, but was {shown.phase} in its fresh reads"
        elif not any(
            nodes_suffice(n, contract, shown.desired) for n in self._ready_counts(version, reads, rising)
        ):
            yield (
                "ready",
                f"is Ready, but no fresh read had the nodes for {contract or 'the default minimum'}",
            )
        else:
            self.checked["Ready beside a drained node"] += bool(shown.drained)

    def _ready_counts(self, version, reads, rising):
        """Each number of ready nodes that the fresh reads could add up to."""
        place = place_of(version.body)
        if version.body["status"].get("nodeSource") == "ComputeEngine":
            running = [r.truth.vms for r in reads if r.part == "vms"]
        elif place.source == "vertex":
            running = [r.truth.up for r in reads if r.has_nodes]
        else:
            return [sum(r.truth.nodes.values()) for r in reads if r.has_nodes]
        return [len(each & usable) for each in running for usable in self._usable(version, rising=rising)]

    def _usable(self, version, *, rising=False):
        """The nodes that Slurm would use, by each recent reply of Monitoring, which knows running VMs."""
        # A new leader may keep a verdict until it has read that.
        since = self.written(version.body) - DETAILS_INTERVAL - STALE_AFTER * (1 if rising else 4)
        reads = self._timeline.reads(place_of(version.body), since, version.seen)
        return {r.truth.vms - r.truth.drained for r in reads if r.part == "slurm"}

    def _cleared_without_signal(self, version, before):
        """Compute Engine knows nothing against a node, so only a new VM or a word from Slurm clears one."""
        body = version.body
        uid, status = body["metadata"]["uid"], body["status"]
        nodes = status.get("nodesStatus", ())
        same_cluster = status.get("remote", {}).get("uid") == before.get("remote", {}).get("uid")
        if status.get("nodeSource") == "ClusterDirector" and "total" in status["nodeCounts"]:
            self._unready[uid] = {
                node["name"]: node.get("instanceId") for node in nodes if not node_ready(node)
            }
        elif not same_cluster or status.get("state") == "NotFound":
            self._unready.pop(uid, None)
        elif status.get("nodeSource") == "ComputeEngine":
            earlier, self._unready[uid] = self._unready.get(uid, {}), {}
            for node in nodes:
                if node["name"] in earlier and earlier[node["name"]] in (None, node.get("instanceId")):
                    if node_ready(node) and any(node["name"] in each for each in self._usable(version)):
                        continue
                    self._unready[uid][node["name"]] = node.get("instanceId")
                    self.checked["node unready while unseen"] += 1
                    if node_ready(node):
                        yield "signals", f"has {node['name']} as ready, though nothing has cleared it"

    def written(self, body):
        """When the status says that it was decided, as far as the API server's clock bears that out."""
        decided = seconds(body["status"]["validUntil"]) - 2 * STALE_AFTER
        managers = body["metadata"]["managedFields"]
        stored = max(seconds(each["time"]) for each in managers if each.get("subresource") == "status")
        stalled = any(start - 1 <= stored <= end + LATENCY for start, end in self._timeline.stalls)
        return decided if stalled else max(decided, stored - LATENCY)

    def _absence(self, version, before):
        if version.body["status"].get("state") == "NotFound" and before.get("state") != "NotFound":
            self.checked["NotFound"] += 1
            if not self._confirmations(version):
                yield "absence", "is NotFound, but no direct get has said so since it was last seen"

    def _deletion(self, version):
        body = version.body
        if not body["metadata"].get("ownerReferences"):
            yield "deletion", "was deleted, though it was declared"
        elif body["kind"] == "TrainingNode":
            self.checked["node deleted"] += 1
            name = body["spec"]["nodeName"]
            reads = self._lifetime(version)
            nodeless = [r.time for r in reads if r.part == "nodeless"]
            # The time runs from the start of a poll, which comes a little before its reply.
            lasted = nodeless and nodeless[-1] - nodeless[0] >= PRUNE_AFTER / 2
            if not (
                lasted or any((r.has_nodes or r.part == "vms") and name not in r.truth.nodes for r in reads)
            ):
                yield "deletion", "was deleted, though every read had the node"
        else:
            self.checked["cluster deleted"] += 1
            times = self._confirmations(version)
            if not times or times[-1] - times[0] < PRUNE_AFTER:
                yield "deletion", "was deleted without not-found answers that are pruneAfter apart"

    def _confirmations(self, version):
        last = revision(version.body.get("status", {}))
        return [r.time for r in self._lifetime(version) if not r.truth.exists and r.truth.revision > last]

    def _lifetime(self, version):
        created = seconds(version.body["metadata"]["creationTimestamp"])
        return self._timeline.reads(place_of(version.body), created - LATENCY, version.seen)
