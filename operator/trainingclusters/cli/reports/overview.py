"""The document of `show`, `refresh` and `wait`."""

from collections.abc import Iterable

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.job import Hold, Job
from trainingclusters.cli.documents.overview import HeldJob, Login, Overview
from trainingclusters.cli.reports.stored import StoredCluster
from trainingclusters.model.facts import Node
from trainingclusters.model.providers import PROVIDERS


def overview_report(cluster: StoredCluster, jobs: Iterable[Job] | None = None) -> Overview:
    status = cluster.status
    return Overview(
        cluster=cluster.subject(),
        time=cluster.now,
        warnings=cluster.caveats(),
        logins=tuple(
            Login(name=node.name, ssh=ssh(node, status))
            for node in status.nodes_status or ()
            if not node.computes
        ),
        held_jobs=None if jobs is None else _held(jobs, cluster.meta.name),
        spec=cluster.spec,
        status=status,
    )


def _held(jobs: Iterable[Job], name: str) -> tuple[HeldJob, ...]:
    return tuple(
        HeldJob(name=job.meta.name, created=job.meta.created, clusters=job.clusters, queued=job.queued)
        for job in sorted(jobs, key=lambda each: each.meta.created)
        if job.hold is Hold.HELD and name in job.clusters
    )


def ssh(node: Node, status: ClusterStatus) -> tuple[str, ...] | None:
    info = PROVIDERS.get(status.provider or "")
    zone = next((pool.zone for pool in status.pools if pool.id == node.pool), None)
    return info.ssh(node, status.project or "", zone) if info else None
