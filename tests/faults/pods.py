"""Judges each stored version of the gated pods, and their claims. It shares no code with the operator."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.faults.checker import (
    ACCELERATORS_PER_NODE,
    LATENCY,
    STALE_AFTER,
    Violation,
    condition,
    is_ready,
    place_of,
    seconds,
)

OURS = "trainingclusters.dev/"
GATE, GROUP, RELEASED_TO = f"{OURS}ready", f"{OURS}group", f"{OURS}released-to"
ENDPOINT = f"{OURS}endpoint"
TOLD = {RELEASED_TO, ENDPOINT} | {
    OURS + each for each in ("provider", "project", "location", "cluster", "accelerator-model")
}
CLAIM_SECONDS = 15 * 60
# The API server keeps these up to date.
_BOOKKEEPING = ("generation", "managedFields", "resourceVersion")


def gates(pod):
    return [each["name"] for each in pod["spec"].get("schedulingGates", ())]


def is_held(pod):
    return GATE in gates(pod)


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def _annotations(pod):
    return pod["metadata"].get("annotations", {})


def _clusters_of(pod):
    fallbacks = _annotations(pod).get(f"{OURS}fallbacks", "").replace(",", " ").split()
    return [pod["metadata"]["labels"][f"{OURS}wait-for"], *fallbacks]


def _wanted(pod):
    return int(_annotations(pod).get(f"{OURS}accelerators", 0))


def _claims(cluster):
    return {each["podUID"]: each for each in cluster.get("status", {}).get("claims", ())}


def _fixed_part(pod, *, releasing):
    """All that must stay as it is. The user may end any pod, and a release has its gate and annotations."""
    metadata = {name: value for name, value in pod["metadata"].items() if name not in _BOOKKEEPING}
    if not releasing:
        return metadata, pod["spec"], pod["status"] | {"phase": None}
    kept = {name: value for name, value in _annotations(pod).items() if name not in TOLD}
    others = [each for each in gates(pod) if each != GATE]
    return metadata | {"annotations": kept}, pod["spec"] | {"schedulingGates": others}, pod["status"]


class Promise(NamedTuple):
    """The accelerators of a group whose released pods have not all ended."""

    pod_uid: str
    accelerators: int
    claimed: float
    released: float


@dataclass
class Group:
    pods: dict = field(default_factory=dict)  # by name
    cluster: str | None = None
    promise: Promise | None = None
    # Once the user deletes its pods one by one, the operator can no longer tell where the group went.
    abandoned: bool = False

    @property
    def is_running(self):
        return any(not (is_held(each) or has_ended(each)) for each in self.pods.values())


class PodChecker:
    """Adds its findings and counts to those of `checker`, which judges whether each Ready was honest."""

    def __init__(self, timeline, checker):
        self._timeline, self._checker = timeline, checker
        self.submitted = {}  # by name: when the user began to create the pod
        self.deleted_by_user = set()  # the names of groups
        self._groups = defaultdict(Group)
        self._group_of = {}  # by the UID of a pod
        self._clusters = defaultdict(list)  # by name: every version

    def see_cluster(self, version):
        name, claims = version.body["metadata"]["name"], _claims(version.body)
        self._clusters[name].append(version)
        for group in self._promised(name, version.seen):
            promise, until = group.promise, claims.get(group.promise.pod_uid, {}).get("until")
            self._checker.checked["claim kept across a takeover"] += any(
                promise.released < start and end < version.seen for start, end in self._timeline.takeovers
            )
            if seconds(until) < promise.claimed + CLAIM_SECONDS:
                why = f"has lost or cut short the claim of {sorted(group.pods)}, which have not all ended"
                self._checker.violations.append(Violation("claim", name, why))

    def see(self, version):
        pod, metadata = version.body, version.body["metadata"]
        name, label = metadata["name"], metadata["labels"][GROUP]
        group = self._group_of[metadata["uid"]] = self._groups[label]
        before, found = group.pods.get(name), []
        if version.deleted or "deletionTimestamp" in metadata:
            found += [] if label in self.deleted_by_user else [("pod", "was deleted")]
            group.pods.pop(name, None)
            group.abandoned = True
        else:
            if before:
                found += self._change(version, before, group)
            else:
                self._checker.checked["pod with a typing error"] += not self._clusters[_clusters_of(pod)[0]]
            group.pods[name] = pod
        if not group.is_running:
            group.promise = None
        self._checker.violations += [Violation(rule, f"Pod {name}", why) for rule, why in found]

    def _change(self, version, before, group):
        pod = version.body
        releasing = is_held(before) and not is_held(pod)
        if not is_held(before) and _annotations(pod).get(RELEASED_TO) != _annotations(before)[RELEASED_TO]:
            yield "release", "was released a second time"
        elif _fixed_part(pod, releasing=releasing) != _fixed_part(before, releasing=releasing):
            yield "pod", "was changed in more than the gate and the annotations of its release"
        elif releasing:
            yield from self._release(version, before, group)

    def _release(self, version, before, group):
        pod, checked = version.body, self._checker.checked
        chosen, names = _annotations(pod).get(RELEASED_TO), _clusters_of(before)
        if not self._clusters[names[0]] or chosen not in names:
            yield "release", f"was released to {chosen}, though it waits for {names}"
            return
        submitted = self.submitted[pod["metadata"]["name"]]
        checked["pod released"] += 1
        checked["pod released to a fallback"] += chosen != names[0]
        checked["pod released after a wait"] += version.seen - submitted > LATENCY
        checked["pod released after another of its group"] += group.cluster is not None
        checked["pod released with another gate"] += bool(gates(pod))
        checked["pod released in spite of a forgery"] += RELEASED_TO in _annotations(before)
        ready = [each.body for each in self._recent(chosen, version.seen) if _vouches(each, pod)]
        if not ready:
            yield "release", f"went to {chosen}, which had no stored Ready from a read since its creation"
        elif not self._timeline.reads(place := place_of(ready[0]), submitted, version.seen):
            yield "release", f"went to {chosen}, which the provider had not been asked about since"
        elif _annotations(pod).get(f"{OURS}cluster") != place.cluster_id or ENDPOINT in _annotations(pod):
            yield "release", f"went to {chosen}, but was told {_annotations(pod)}"
        elif not group.abandoned:
            if group.cluster not in (None, chosen):
                yield "group", f"went to {chosen}, but its group to {group.cluster}"
            group.cluster = chosen
            if _wanted(pod) and not group.is_running:
                yield from self._promise(version, group, place)

    def _promise(self, version, group, place):
        """Judges the release of the first pod of a group that needs room."""
        uid, wanted, now = version.body["metadata"]["uid"], _wanted(version.body), version.seen
        # Only the patch of a leader that was held up may outlive its claim.
        stalled = any(end + LATENCY >= now for _, end in self._timeline.stalls)
        latest = self._clusters[group.cluster][-1]
        stored = (_claims(each.body) for each in (self._recent(group.cluster, now) if stalled else [latest]))
        claim = next((each[uid] for each in stored if uid in each), None)
        if claim is None or claim["accelerators"] != wanted:
            yield "claim", f"went to {group.cluster}, which had no stored claim of {wanted} for it"
            return
        claimed = seconds(claim["time"])
        promised = sum(each.promise.accelerators for each in self._promised(group.cluster, now))
        reads = self._timeline.reads(place, claimed - STALE_AFTER, now)
        nodes = max((sum(each.truth.nodes.values()) for each in reads if each.has_nodes), default=0)
        self._checker.checked["claim stored before a release"] += 1
        self._checker.checked["release beside another promise"] += bool(promised)
        if promised + wanted > nodes * ACCELERATORS_PER_NODE:
            yield "room", f"got {wanted} accelerators on {nodes} ready nodes, with {promised} promised before"
        if uid in _claims(latest.body):
            group.promise = Promise(uid, wanted, claimed, now)

    def _promised(self, cluster, now):
        """The groups whose accelerators on a cluster nobody else may be given."""
        return [
            each
            for each in self._groups.values()
            if each.promise
            and each.cluster == cluster
            and now < each.promise.claimed + CLAIM_SECONDS - STALE_AFTER
        ]

    def _recent(self, name, seen):
        """The version that is stored, and those that a patch on its way may have outlived."""
        since = seen - LATENCY
        since = min([since, *(start - LATENCY for start, end in self._timeline.stalls if end >= since)])
        for version in reversed(self._clusters[name]):
            yield version
            if version.seen < since:
                return

    def differences(self):
        stored = {name: all_[-1].body for name, all_ in self._clusters.items() if all_}
        for label, group in self._groups.items():
            pod = next(filter(is_held, group.pods.values()), None)
            if pod is None or group.abandoned or _clusters_of(pod)[0] not in stored:
                continue
            wanted = 0 if group.is_running else _wanted(pod)
            for name in [group.cluster] if group.cluster else _clusters_of(pod):
                if _surely_takes(stored[name], wanted):
                    yield f"{label} is still held, though {name} is Ready and has room"
        for name, cluster in stored.items():
            for uid in _claims(cluster):
                if all(map(has_ended, self._group_of[uid].pods.values())):
                    yield f"{name} still has a claim whose pods have ended"


def _surely_takes(cluster, wanted):
    """Whether work of this size, or else older work, must be released to the cluster."""
    status = cluster["status"]
    if not (wanted and is_ready(status)):
        return is_ready(status)
    return not _claims(cluster) and wanted <= status["nodeCounts"]["ready"] * ACCELERATORS_PER_NODE


def _vouches(version, pod):
    status = version.body.get("status", {})
    return (
        not version.deleted
        and is_ready(status)
        and condition(status, "Synced").get("status") == "True"
        and status["observedGeneration"] == version.body["metadata"]["generation"]
        and seconds(status["lastSyncTime"]) >= seconds(pod["metadata"]["creationTimestamp"])
    )
