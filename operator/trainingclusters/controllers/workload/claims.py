"""The accelerators that have been promised to released pods, on every remote cluster and in every namespace.

A claim counts from when it is made here. The cluster's reconciler then stores it in `status.claims`, where
the next leader finds it. It is never read from pods, which their owners can edit.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from trainingclusters import clock
from trainingclusters.api.cluster import Claim
from trainingclusters.api.meta import Key
from trainingclusters.controllers.workload.mirrors import Mirrors
from trainingclusters.kube.cache import ClusterKey, Record
from trainingclusters.model.base import to_second

MAX_CLAIMS = 1000
"""The most claims that one object's status holds. Further groups wait."""
AFTER_PODS = timedelta(minutes=2)
"""How long a claim outlasts its pods, where free accelerators show without delay."""
KEPT_AFTER_END = timedelta(hours=1)
"""A claim that has ended still counts against older reads, so it is kept in memory for this long."""


@dataclass(slots=True)
class _OfObject:
    remote: ClusterKey | None
    claims: dict[str, Claim] = field(default_factory=dict)
    """By the UID of their first pod."""


class Claims:
    def __init__(self, mirrors: Mirrors, *, requeue_cluster: Callable[[Key], None]) -> None:
        self._mirrors, self._requeue_cluster = mirrors, requeue_cluster
        self._by_object: dict[Key, _OfObject] = {}
        """An entry outlives its object, so that deleting an object frees nothing."""
        self._by_group: dict[Key, set[tuple[Key, str]]] = {}
        """The object and the first pod of each claim that has not been ended early."""
        mirrors.on_name_reused = self._move

    # For the groups' reconciler.

    def add(self, record: Record[Any, Any], claim: Claim) -> None:
        if self._claim(record.key, claim.pod_uid) != claim:
            self._put(record, claim)
            self._requeue_cluster(record.key)

    def unused(self, group: Key, held: Container[str]) -> dict[Key, Claim]:
        """By object, the claims of a group whose first pod is among the UIDs of its `held` ones."""
        listed = sorted(each for each in self._by_group.get(group, ()) if each[1] in held)
        return {cluster: self._by_object[cluster].claims[pod_uid] for cluster, pod_uid in listed}

    def against(self, cluster: Key, read: datetime) -> Iterator[Claim]:
        """The claims on an object's remote cluster that a read which began at `read` may not show yet."""
        for mirror in self._mirrors.of(cluster):
            if found := self._by_object.get(mirror):
                yield from (each for each in found.claims.values() if each.until > read)

    def is_full(self, cluster: Key, now: datetime) -> bool:
        claims = found.claims if (found := self._by_object.get(cluster)) else {}
        return len(claims) >= MAX_CLAIMS and sum(each.until > now for each in claims.values()) >= MAX_CLAIMS

    def groups(self) -> list[Key]:
        return list(self._by_group)

    def pods_have_ended(self, group: Key, *, is_there: Callable[[str], bool], now: datetime) -> set[Key]:
        """Brings the end of a group's claims forward, and returns their objects.

        It spares a claim whose first pod `is_there`: that pod is still held, or runs in another group.
        """
        changed = set()
        for cluster, pod_uid in [each for each in self._by_group.get(group, ()) if not is_there(each[1])]:
            if (claim := self._claim(cluster, pod_uid)) and claim.ends_with_pods:
                self.end(cluster, claim, to_second(now + AFTER_PODS))
                changed.add(cluster)
        return changed

    def end(self, cluster: Key, claim: Claim, until: datetime) -> None:
        self._unlist(cluster, claim)
        if until < claim.until:
            self._by_object[cluster].claims[claim.pod_uid] = claim.replace(until=until)
            self._requeue_cluster(cluster)

    # For the clusters' reconciler.

    def cluster_changed(self, record: Record[Any, Any]) -> None:
        """Takes in the stored claims that an earlier leader made."""
        now = clock.now()
        for claim in record.summary.claims:
            known = self._claim(record.key, claim.pod_uid)
            if claim.until > now and (known is None or known.time < claim.time):
                self._put(record, claim)
        if record.key not in self._by_object:
            self._mirrors.forget_if_deleted(record.key)

    def to_store(self, record: Record[Any, Any], read: datetime) -> tuple[Claim, ...]:
        """The claims for a status whose room is from `read`. The plugin takes them off that room."""
        found = self._by_object.get(record.key)
        if found is None or found.remote != record.cluster:
            return ()
        # A withdrawn claim ends at its own time. Past the limit, only claims that have ended are left out.
        counting = (each for each in found.claims.values() if each.until > max(read, each.time))
        kept = sorted(counting, key=lambda each: each.until)[-MAX_CLAIMS:]
        return tuple(sorted(kept, key=lambda each: (each.time, each.pod_uid)))

    def forget_old(self, now: datetime) -> None:
        for cluster, found in list(self._by_object.items()):
            for claim in [each for each in found.claims.values() if each.until + KEPT_AFTER_END < now]:
                self._drop(cluster, claim)

    def _claim(self, cluster: Key, pod_uid: str) -> Claim | None:
        return found.claims.get(pod_uid) if (found := self._by_object.get(cluster)) else None

    def _put(self, record: Record[Any, Any], claim: Claim) -> None:
        self._mirrors.note(record)
        if replaced := self._claim(record.key, claim.pod_uid):
            self._unlist(record.key, replaced)  # The pod may have been in another group then.
        found = self._by_object.setdefault(record.key, _OfObject(record.cluster))
        found.remote, found.claims[claim.pod_uid] = record.cluster, claim
        self._by_group.setdefault((record.key[0], claim.group), set()).add((record.key, claim.pod_uid))

    def _move(self, cluster: Key, former: Key) -> None:
        """Leaves a deleted object's claims with its remote cluster, when a new object takes its name."""
        if (found := self._by_object.pop(cluster, None)) is None:
            self._mirrors.forget_if_deleted(former)
            return
        self._by_object[former] = found
        for pod_uid, claim in found.claims.items():
            if (cluster, pod_uid) in (listed := self._by_group.get((cluster[0], claim.group), set())):
                listed.remove((cluster, pod_uid))
                listed.add((former, pod_uid))

    def _drop(self, cluster: Key, claim: Claim) -> None:
        self._unlist(cluster, claim)
        del (claims := self._by_object[cluster].claims)[claim.pod_uid]
        if not claims:
            del self._by_object[cluster]
            self._mirrors.forget_if_deleted(cluster)

    def _unlist(self, cluster: Key, claim: Claim) -> None:
        listed = self._by_group.get(group := (cluster[0], claim.group), set())
        listed.discard((cluster, claim.pod_uid))
        if not listed:
            self._by_group.pop(group, None)
