"""The metrics of held groups of pods, by namespace and by the cluster in their `wait-for` label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from trainingclusters.api.pod import Pod
from trainingclusters.controllers.telemetry.series import family
from trainingclusters.controllers.workload.decide.groups import held_groups


def exposition(pods: Iterable[Pod], now: datetime) -> Iterator[bytes]:
    created = defaultdict(list)
    for group in held_groups(pods):
        first = group.held[0]
        created[first.meta.namespace, next(iter(first.request.clusters), "")].append(first.meta.created)
    groups = [({"resource_namespace": key[0], "wait_for": key[1]}, times) for key, times in created.items()]
    yield family(
        "jobs_held",
        "Groups of pods that wait for a cluster, by the cluster that they prefer.",
        ((labels, len(times)) for labels, times in groups),
    )
    yield family(
        "jobs_longest_held_seconds",
        "The age of the oldest of them.",
        ((labels, max(0, (now - min(times)).total_seconds())) for labels, times in groups),
    )
