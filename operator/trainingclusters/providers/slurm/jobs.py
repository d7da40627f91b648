"""The `Workloads` detail: the jobs that run or wait."""

from collections.abc import Iterable

from trainingclusters.model.base import MAX_SIZE
from trainingclusters.model.facts import BATCH_JOB, Workload
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.limits import first_jobs
from trainingclusters.providers.slurm import gres, wire

# Slurm also lists jobs for some minutes after they have ended.
_UNFINISHED = {"RUNNING", "PENDING", "SUSPENDED"}


def workloads(jobs: Iterable[wire.Job]) -> DetailData:
    unfinished = [each for each in jobs if _UNFINISHED.intersection(each.job_state)]
    unfinished.sort(key=lambda each: ("RUNNING" not in each.job_state, each.job_id))
    return first_jobs(map(_workload, unfinished), order="the oldest")


def _workload(job: wire.Job) -> Workload:
    is_pending = "PENDING" in job.job_state
    return Workload(
        kind=BATCH_JOB,
        name=job.name or None,
        id=f"{job.job_id}_[{job.array_task_string}]" if job.array_task_string else str(job.job_id),
        user=job.user_name or None,
        partition=job.partition or None,
        status="+".join(job.job_state),
        reason=job.state_reason if is_pending and job.state_reason not in ("", "None") else None,
        nodes=_size(job.node_count.value if job.node_count else None),
        accelerators=_size(_accelerators(job)),
    )


def _accelerators(job: wire.Job) -> int | None:
    """Counts the GPUs that a job has or, while it waits, asks for. Returns None if that cannot be told.

    `tres_alloc_str` is of no use, because it lists GPUs only where accounting is set up for them.
    """
    if job.gres_detail:
        return sum(map(gres.gpu_count, job.gres_detail))
    if total := gres.gpu_count(job.tres_per_job):
        return total
    for request, times in ((job.tres_per_node, job.node_count), (job.tres_per_task, job.tasks)):
        if each := gres.gpu_count(request):
            return each * times.value if times and times.value else None
    return None if gres.gpu_count(job.tres_per_socket) else 0


def _size(value: int | None) -> int | None:
    """Drops an absurd count. Any user can ask for a billion GPUs, and that must not fail the whole detail."""
    return value if value is not None and value <= MAX_SIZE else None
