"""The metrics of held Jobs, grouped by namespace and by the cluster in the Job's `wait-for` label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from trainingclusters.api.job import Hold, Job
from trainingclusters.controllers.telemetry.series import family


def exposition(jobs: Iterable[Job], now: datetime) -> Iterator[bytes]:
    created = defaultdict(list)
    for job in jobs:
        if job.hold is Hold.HELD:
            created[job.meta.namespace, job.clusters[0] if job.clusters else ""].append(job.meta.created)
    groups = [({"resource_namespace": key[0], "wait_for": key[1]}, times) for key, times in created.items()]
    yield family(
        "jobs_held",
        "Jobs that wait for a Ready cluster, by the cluster that they prefer.",
        ((labels, len(times)) for labels, times in groups),
    )
    yield family(
        "jobs_longest_held_seconds",
        "The age of the oldest of them.",
        ((labels, max(0, (now - min(times)).total_seconds())) for labels, times in groups),
    )
