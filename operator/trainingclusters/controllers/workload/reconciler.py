"""Reconciles a group of labelled pods: gathers what is known of its clusters, decides, and patches the pods.

`GroupReconciler.reconcile` lists the steps.
"""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.cluster import Claim
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key
from trainingclusters.api.pod import Pod
from trainingclusters.controllers.common.reconciler import WORKERS, Context, Reconciler
from trainingclusters.controllers.workload.checks import ReadinessChecks
from trainingclusters.controllers.workload.claims import KEPT_AFTER_END, Claims
from trainingclusters.controllers.workload.decide import release as decide
from trainingclusters.controllers.workload.decide.fit import Lack
from trainingclusters.controllers.workload.decide.groups import Group, Place, group_of, held_groups
from trainingclusters.controllers.workload.decide.release import Candidate, Decision, Release, Wait
from trainingclusters.controllers.workload.events import Notice
from trainingclusters.errors import KubeError
from trainingclusters.kube.workqueue import WorkQueue

# The backoff after a failed release doubles up to this, as each attempt takes a new read and a status write.
MAX_BACKOFF = 30.0
# A timeout or a server error may be over by the next attempt, so a warning is posted only from this backoff.
WARN_AFTER_BACKOFF = 4.0
# How many of a group's pods are patched at a time.
PATCHES_IN_FLIGHT = 16


@dataclass(slots=True)
class _Tracked:
    """What the reconciler remembers of one group."""

    wait: Wait
    seen: dict[str, datetime] = field(default_factory=dict)
    """When each held pod was first seen, by its UID."""
    clusters: tuple[str, ...] = ()
    """The clusters that the group is registered with in `ReadinessChecks`."""
    backoff: float = 0
    retry_at: float = -math.inf
    in_doubt: Key | None = None
    """The pod whose patch got no clear answer, and so may have been released."""
    held: Notice | None = None
    """The last Held event, which a pod that comes later gets too."""
    sent: tuple[str, Notice, set[str]] | None = None
    """The cluster, the event and the pods' UIDs of the last release that was sent. The event is posted once
    a pod shows that release, because the reply to the patch may have been lost."""
    not_held: Notice | None = None


class GroupReconciler(Reconciler):
    def __init__(self, context: Context, checks: ReadinessChecks, claims: Claims) -> None:
        super().__init__(context)
        self._pods, self._checks, self._claims = self._cache.pods, checks, claims
        self._tracked: dict[Key, _Tracked] = {}
        self._started: set[str] = set()
        self.queue = WorkQueue(self.reconcile, workers=WORKERS, flow=lambda key: (key[0], ""))
        self.queues = (self.queue,)

    def start(self, namespace: str) -> None:
        """Call this once the cache has all the pods of a namespace. Part of a group could be sent astray."""
        self._started.add(namespace)
        self._requeue_all(namespace)

    def restart(self) -> None:
        """Treats every group as if it were new, after the clock was set back."""
        for key, tracked in self._tracked.items():
            self._register(key, tracked, ())
            tracked.seen.clear()
        self._requeue_all(EVERYWHERE)

    def _requeue_all(self, namespace: str) -> None:
        oldest_first = [each.held[0].group for each in held_groups(self._pods.records.values())]
        for key in (*oldest_first, *self._pods.groups, *self._claims.groups()):
            if namespace in (EVERYWHERE, key[0]):
                self.queue.add(key)

    async def reconcile(self, key: Key) -> None:
        if self._started.isdisjoint((EVERYWHERE, key[0])):
            return
        await self._settle_doubt(key)
        self._context.check_clock()
        pods, now = list(self._pods.groups.get(key, {}).values()), clock.now()
        group, tracked = group_of(pods), self._tracked.setdefault(key, _Tracked(Wait(now)))
        self._report_ungated(tracked, pods, now)
        self._end_claims(key, pods, now)
        if group is None:
            self._finish(key, tracked, forget=not pods)
            return
        tracked.seen = {each.meta.uid: tracked.seen.get(each.meta.uid, now) for each in group.held}
        if (backoff := tracked.retry_at - clock.monotonic()) > 0:
            self.queue.add_after(key, backoff)
            return
        unused = self._claims.unused(key, tracked.seen)
        group = group.led_by({each.pod_uid for each in unused.values()})
        candidates = self._candidates(key, group, tracked, unused, now)
        decision = decide.decide_group(group, tracked.wait, candidates, now)
        if decision.claim and self._older_work_may_go(key, group, decision.claim[0]):
            self.queue.add_after(key, 0.05)
            return
        self._apply(key, group, tracked, decision)
        if decision.release:
            await self._release(key, group, tracked, decision.release, candidates)
        elif decision.stays_held and not tracked.backoff:  # A patch that failed may have landed after all.
            self._withdraw_claims(key, group)

    async def _settle_doubt(self, key: Key) -> None:
        """Before the next attempt, fetches the pod that may have been released, as the watch may lag."""
        if (tracked := self._tracked.get(key)) and tracked.in_doubt and tracked.retry_at <= clock.monotonic():
            await self._writer.refetch(self._pods, tracked.in_doubt)
            tracked.in_doubt = None

    def _report_ungated(self, tracked: _Tracked, pods: Sequence[Pod], now: datetime) -> None:
        """Posts the events of the pods that have just been released, and of those that were never held."""
        if tracked.sent:
            cluster, notice, uids = tracked.sent
            notice.post(self._writer, [p for p in pods if p.meta.uid in uids and p.released_to == cluster])
        warnings = [(pod, event) for pod in pods if (event := decide.not_held_event(pod, now))]
        if warnings:
            tracked.not_held = tracked.not_held or Notice(warnings[0][1])
            tracked.not_held.post(self._writer, [pod for pod, _ in warnings])

    def _end_claims(self, key: Key, pods: Collection[Pod], now: datetime) -> None:
        """This goes by gates and UIDs, because an edit can change a pod's annotations and its group."""

        def is_there(uid: str) -> bool:
            return (pod := self._pods.by_uid.get(uid)) is not None and not pod.has_ended

        if not any(each.other_gates is None and not each.has_ended for each in pods):
            for cluster in self._claims.pods_have_ended(key, is_there=is_there, now=now):
                self._checks.requeue_next_up(cluster)

    def _finish(self, key: Key, tracked: _Tracked, *, forget: bool) -> None:
        """Ends the wait of a group that has no held pod any more."""
        self._register(key, tracked, ())
        self._tracked[key] = _Tracked(Wait(tracked.wait.since), not_held=tracked.not_held)
        if forget:
            del self._tracked[key]

    def _register(
        self, key: Key, tracked: _Tracked, clusters: tuple[str, ...], place: Place | None = None
    ) -> None:
        """Sets the clusters that the group waits for. If they are new, no earlier read counts."""
        for name in clusters:
            self._checks.register(key, (key[0], name), place)
        for name in {*tracked.clusters} - {*clusters}:
            self._checks.unregister(key, (key[0], name))
        if not {*clusters} <= {*tracked.clusters}:
            tracked.wait = tracked.wait.restarted(clock.now())
        tracked.clusters = clusters

    def _candidates(
        self, key: Key, group: Group, tracked: _Tracked, unused: Mapping[Key, Claim], now: datetime
    ) -> list[Candidate]:
        """Registers the group with its clusters, and returns what is known of each."""
        clusters, place, first = () if group.problem else group.clusters, group.place, group.held[0].meta.uid
        preferred = self._cache.clusters.records.get((key[0], clusters[0])) if clusters else None
        if preferred is None or preferred.meta.deleting:
            clusters, place = clusters[:1], None  # It waits for that object alone, and blocks nobody.
        usable = {name: each for (_, name), each in unused.items() if decide.is_usable(each, group, now)}
        # A claim keeps the group's room for it, so the next group need not wait for the release.
        self._register(key, tracked, clusters, None if usable else place)
        if tracked.wait.since < tracked.seen[first]:
            tracked.wait = tracked.wait.restarted(tracked.seen[first])
        found = []
        for name in clusters:
            each = self._checks.candidate(cluster := (key[0], name))
            if each.exists and (claim := usable.get(name)):
                stored = claim in self._cache.clusters.records[cluster].summary.claims
                each = replace(each, own_claim=claim, own_claim_is_stored=stored)
            elif place and each.check and each.check.read and not each.check.reason:
                each = self._with_competitors(each, cluster, place, first, each.check.read)
            found.append(each)
        return found

    def _with_competitors(
        self, candidate: Candidate, cluster: Key, place: Place, first_pod: str, read: datetime
    ) -> Candidate:
        """Adds what other groups mean for this one: an older one that goes first, or else their claims."""
        if self._checks.ahead_of(place, cluster):
            return replace(candidate, obstacle=Lack.BEHIND)
        return replace(
            candidate,
            obstacle=Lack.TOO_MANY_CLAIMS if self._claims.is_full(cluster, clock.now()) else None,
            claims=[each for each in self._claims.against(cluster, read) if each.pod_uid != first_pod],
            stale_after=min(candidate.stale_after, KEPT_AFTER_END),
        )

    def _older_work_may_go(self, key: Key, group: Group, chosen: str) -> bool:
        """Whether a cluster is about to be passed over for an older group that has not had its turn yet.

        That group may go at once, and leave enough room for this one.
        """
        place, preferred = group.place, group.clusters[: group.clusters.index(chosen)]
        return place is not None and any(
            self.queue.is_queued(older)
            for name in preferred
            for older in self._checks.ahead_of(place, (key[0], name))
        )

    def _apply(self, key: Key, group: Group, tracked: _Tracked, decision: Decision) -> None:
        tracked.wait = decision.wait
        if decision.claim:
            name, claim = decision.claim
            self._claims.add(self._cache.clusters.records[key[0], name], claim)
            self._register(key, tracked, tracked.clusters)
        for name, since in decision.reads.items():
            self._checks.request(key, (key[0], name), since)
        if decision.event:
            tracked.held = Notice(decision.event)
        if tracked.held and (decision.event or decision.stays_held):
            tracked.held.post(self._writer, group.held)
        if decision.requeue_at:
            self.queue.add_after(key, clock.seconds_until(decision.requeue_at) + 0.01)

    def _withdraw_claims(self, key: Key, group: Group, *, but_on: str | None = None) -> None:
        """Ends the claims that were made for the group's first pod, and that it has not used."""
        for cluster, claim in self._claims.unused(key, {group.held[0].meta.uid}).items():
            if cluster[1] != but_on:
                self._claims.end(cluster, claim, claim.time)
                self._checks.requeue_next_up(cluster)

    async def _release(
        self, key: Key, group: Group, tracked: _Tracked, release: Release, candidates: Sequence[Candidate]
    ) -> None:
        """Patches the first pod, and only then the others.

        Two leaders thus cannot send parts of a group to different clusters: one of them fails at the first.
        """
        record = self._cache.clusters.records[key[0], release.cluster]
        assert record.cluster, "A cluster with an invalid spec is never Ready."
        remote, endpoint = record.summary.identity(*record.cluster[1:]), record.summary.endpoint
        first, *others = (each for each in group.held if tracked.seen[each.meta.uid] <= release.read)
        event = decide.released_event(group, release, candidates, tracked.wait.since)
        uids = {each.meta.uid for each in (first, *others)}
        tracked.sent = release.cluster, Notice(event, to_owners=group.follows is None), uids
        in_flight = asyncio.Semaphore(PATCHES_IN_FLIGHT)
        errors: list[KubeError] = []

        async def patch(pod: Pod) -> bool:
            async with in_flight:
                if errors:
                    return False
                try:
                    body = decide.release_patch(pod, release, remote, endpoint)
                    return await self._writer.patch_pod(self._pods, pod.meta, body)
                except KubeError as error:
                    errors.append(error)
                    return False

        if await patch(first):
            tracked.backoff, tracked.held, tracked.wait = 0, None, Wait(tracked.wait.since)
            self._withdraw_claims(key, group, but_on=release.cluster)
            await asyncio.gather(*map(patch, others))
        elif errors and errors[0].changed_nothing:
            self._withdraw_claims(key, group)
        elif errors:
            tracked.in_doubt = first.meta.key
        if errors:
            self._back_off(key, group, tracked, errors[0])
        else:
            self.queue.add_after(key, 0.05)

    def _back_off(self, key: Key, group: Group, tracked: _Tracked, error: KubeError) -> None:
        """The next attempt needs a new read. Until then the group blocks nobody."""
        self._register(key, tracked, ())
        tracked.backoff = MAX_BACKOFF if error.refused else min(2 * tracked.backoff or 1, MAX_BACKOFF)
        tracked.retry_at = clock.monotonic() + tracked.backoff
        self.queue.add_after(key, tracked.backoff)
        if tracked.backoff >= WARN_AFTER_BACKOFF:
            held = tuple(each for each in self._pods.groups.get(key, {}).values() if each.is_held)
            self._apply(
                key, replace(group, held=held), tracked, decide.release_failed(tracked.wait, str(error))
            )
