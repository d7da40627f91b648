"""The accelerators that pods have taken on each node, and the `Workloads` detail."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from sys import intern
from typing import NamedTuple

from trainingclusters.model.base import MAX_SIZE
from trainingclusters.model.facts import BATCH_JOB, Workload
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.kubernetes import dra, platforms, wire
from trainingclusters.providers.limits import first_jobs

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
"""The pods that the scheduler counts. One that is being deleted keeps its accelerators until it has gone."""
_JOBSET_LABEL = "jobset.sigs.k8s.io/jobset-name"


class Pod(NamedTuple):
    node: str
    """The node that it is bound to, or that the scheduler is clearing for it. Empty if there is none."""
    requested: int = 0
    """The accelerators that it has asked of a device plugin."""
    work: "Work | None" = None
    """None for a pod that has no accelerator."""


class Work(NamedTuple):
    namespace: str
    kind: str
    name: str
    phase: str
    reason: str
    accelerators: int


def parse(
    pod: wire.Pod, *, claimed: Mapping[dra.PodName, int], match_labels: Mapping[str, str]
) -> Pod | None:
    """`claimed` has the GPUs that pods hold through DRA."""
    meta, node = pod.metadata, intern(pod.spec.node_name or pod.status.nominated_node_name)
    # A waiting pod is listed only if it is meant for the nodes that this source selects.
    if not (node or match_labels.items() <= pod.spec.node_selector.items()):
        return None
    requested = _requested(pod.spec)
    if not (accelerators := max(requested, claimed.get((meta.namespace, meta.name), 0))):
        return Pod(node)
    owners = ((each.kind, each.name) for each in meta.owner_references if each.controller)
    kind, name = next(owners, ("Pod", meta.name))
    if _JOBSET_LABEL in meta.labels:
        kind, name = "JobSet", meta.labels[_JOBSET_LABEL]
    reason = next((each.reason for each in pod.status.conditions if each.type == "PodScheduled"), "")
    return Pod(node, requested, Work(meta.namespace, kind, name, pod.status.phase, reason, accelerators))


def _requested(spec: wire.PodSpec) -> int:
    """As the scheduler counts: init containers run one at a time, and sidecars from their turn to the end."""
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for each in spec.init_containers:
        if each.restart_policy == "Always":
            sidecars += _requests(each)
        else:
            peak |= sidecars + _requests(each)
    running = sum(map(_requests, spec.containers), sidecars)
    return ((running | peak) + _accelerators(spec.overhead)).total()


def _requests(container: wire.Container) -> Counter[str]:
    """The API server has already copied any limit that has no request."""
    return _accelerators(container.resources.requests if container.resources else {})


def _accelerators(amounts: Mapping[str, str]) -> Counter[str]:
    kinds = platforms.ACCELERATORS, platforms.SLICES, platforms.OTHER_NAMES
    names = (name for name in amounts if "/" in name and any(each.fullmatch(name) for each in kinds))
    return Counter({name: wire.quantity(amounts[name]) for name in names})


class Load(NamedTuple):
    """By node name."""

    accelerators: Mapping[str, int]
    pods: Mapping[str, int]


def load_of(pods: Sequence[Pod], claimed: Mapping[str, int]) -> Load:
    """`claimed` has the GPUs of each node that are allocated through DRA."""
    taken = Counter(claimed)
    for pod in pods:
        taken[pod.node] += pod.requested
    return Load(taken, Counter(pod.node for pod in pods))


def workloads(pods: Iterable[Pod], nodes: Collection[str]) -> DetailData:
    """One workload for the pods of each controller that are in the same phase, on `nodes` or on none yet."""
    groups: dict[Work, list[tuple[str, int]]] = defaultdict(list)
    for node, _, work in pods:
        if work and (not node or node in nodes):
            groups[work._replace(accelerators=0)].append((node, work.accelerators))
    ordered = sorted(groups.items(), key=lambda item: (item[0].phase != "Running", item[0]))
    return first_jobs((_workload(*each) for each in ordered), order="by namespace and name")


def _workload(work: Work, members: Sequence[tuple[str, int]]) -> Workload:
    accelerators = sum(number for _, number in members)
    return Workload(
        kind=BATCH_JOB,
        name=work.name,
        id=f"{work.kind}/{work.name}",
        project=work.namespace,
        status=work.phase,
        reason=work.reason or None,
        nodes=len({node for node, _ in members if node}) or None,
        # Anyone can ask for a billion GPUs, and that must not fail the whole detail.
        accelerators=accelerators if accelerators <= MAX_SIZE else None,
    )
