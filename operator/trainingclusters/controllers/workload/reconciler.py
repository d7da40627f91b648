"""Reconciles a labelled Job: gathers its clusters' checks, calls `decide_job`, and patches it once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from trainingclusters import clock
from trainingclusters.api.conditions import Event
from trainingclusters.api.job import Hold, Job
from trainingclusters.api.kinds import JOB
from trainingclusters.api.meta import Key
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.workload import decide
from trainingclusters.controllers.workload.checks import ReadinessChecks
from trainingclusters.controllers.workload.decide import Candidate, Decision, Wait
from trainingclusters.errors import KubeError
from trainingclusters.kube.workqueue import WorkQueue

# The backoff after a failed release doubles up to this, as each attempt takes a new read and a status write.
MAX_BACKOFF = 30.0
# A timeout or a server error may be over by the next attempt, so a warning is posted only from this backoff.
WARN_AFTER_BACKOFF = 4.0


@dataclass(slots=True)
class _Tracked:
    """What the reconciler remembers of one Job."""

    uid: str
    wait: Wait
    clusters: tuple[str, ...] | None = None
    """The clusters that the Job is registered with in `ReadinessChecks`."""
    backoff: float = 0
    retry_at: float = -math.inf
    sent: tuple[str, Event] | None = None
    """The cluster and the event of the last release that was sent. The event is posted once the Job shows
    that release, because the reply to the patch may have been lost."""
    warned: bool = False


class JobReconciler(Reconciler):
    def __init__(self, context: Context, checks: ReadinessChecks) -> None:
        super().__init__(context)
        self._jobs, self._checks = self._cache.jobs, checks
        self._tracked: dict[Key, _Tracked] = {}
        self.queue = WorkQueue(self.reconcile, workers=WORKERS, flow=lambda key: (key[0], ""))
        self.queues = (self.queue,)

    def start(self) -> None:
        """Queues every Job as if it were new, oldest first: on gaining the Lease, or after a clock step."""
        for key, tracked in self._tracked.items():
            self._unregister(key, tracked)
        for job in sorted(self._jobs.records.values(), key=lambda each: each.meta.created):
            self.queue.add(job.meta.key)

    async def reconcile(self, key: Key) -> None:
        self._context.check_clock()
        job, tracked, now = self._jobs.records.get(key), self._tracked.get(key), clock.now()
        if tracked and (job is None or job.meta.uid != tracked.uid):
            self._unregister(key, self._tracked.pop(key))
        if job is None:
            return
        tracked = self._tracked.setdefault(key, _Tracked(job.meta.uid, Wait(now)))
        if job.hold is not Hold.HELD:
            self._unregister(key, tracked)
            if tracked.sent and tracked.sent[0] == job.released_to:
                self._writer.post(JOB, job.meta, tracked.sent[1])
                tracked.sent = None
            if not tracked.warned and (warning := decide.not_held_event(job, now)):
                tracked.warned = True
                self._writer.post(JOB, job.meta, warning)
            return
        if (backoff := tracked.retry_at - clock.monotonic()) > 0:
            self.queue.add_after(key, backoff)
            return

        if (clusters := () if job.too_many_fallbacks else job.clusters) != tracked.clusters:
            self._unregister(key, tracked)
            for name in clusters:
                self._checks.register(key, (key[0], name))
            tracked.clusters, tracked.wait = clusters, tracked.wait.restarted(now)
        candidates = [self._checks.candidate((key[0], name)) for name in clusters]
        decision = decide.decide_job(job, tracked.wait, candidates, now)
        self._apply(job, tracked, decision)
        if decision.release_to:
            await self._release(job, tracked, decision.release_to, candidates)

    def _unregister(self, key: Key, tracked: _Tracked) -> None:
        """Ends the Job's wait. If it is registered again, no read from before then counts."""
        for name in tracked.clusters or ():
            self._checks.unregister(key, (key[0], name))
        tracked.clusters = None

    def _apply(self, job: Job, tracked: _Tracked, decision: Decision) -> None:
        key, tracked.wait = job.meta.key, decision.wait
        for name, since in decision.reads.items():
            self._checks.request(key, (key[0], name), since)
        if decision.event:
            self._writer.post(JOB, job.meta, decision.event)
        if decision.requeue_at:
            self.queue.add_after(key, clock.seconds_until(decision.requeue_at) + 0.01)

    async def _release(self, job: Job, tracked: _Tracked, name: str, candidates: Sequence[Candidate]) -> None:
        key = job.meta.key
        record = self._cache.clusters.records[key[0], name]
        assert record.cluster, "A cluster with an invalid spec is never Ready."
        patch = decide.release_patch(
            job, name, record.summary.identity(*record.cluster[1:]), record.summary.endpoint
        )
        tracked.sent = name, decide.released_event(job, name, candidates, tracked.wait.since)
        try:
            if not await self._writer.patch_job(self._jobs, job.meta, patch):
                self.queue.add_after(key, 0.05)
        except KubeError as error:
            self._unregister(key, tracked)
            tracked.backoff = MAX_BACKOFF if error.refused else min(2 * tracked.backoff or 1, MAX_BACKOFF)
            tracked.retry_at = clock.monotonic() + tracked.backoff
            self.queue.add_after(key, tracked.backoff)
            if tracked.backoff >= WARN_AFTER_BACKOFF:
                self._apply(job, tracked, decide.release_failed(tracked.wait, str(error)))
