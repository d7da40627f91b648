"""Clusters that the console read earlier and cannot read now. They stay, but are never Ready."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from trainingclusters.cli.documents import READ_FAILED, DocumentWarning
from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters, RemoteCluster

UNCONFIRMED = DocumentWarning(
    reason="Unconfirmed", message="It cannot be read now, so this is what was last seen."
)


@dataclass(frozen=True, kw_only=True)
class _UnconfirmedCluster(ClusterObject):
    @property
    def expired(self) -> bool:
        return True

    def outdated_warnings(self) -> Iterator[DocumentWarning]:
        yield UNCONFIRMED


def as_of(loaded: LoadedClusters, now: datetime, *, confirmed: bool) -> LoadedClusters:
    """Returns the clusters as they are to be judged at `now`, which is later than they were read."""
    return replace(loaded, now=now, remotes=[_remote_as_of(each, now, confirmed) for each in loaded.remotes])


def with_unread(loaded: LoadedClusters, previous: LoadedClusters | None) -> LoadedClusters:
    """Adds the previous clusters that a direct read lacks, if a part of it failed: they may still exist."""
    if previous is None or all(each.reason != READ_FAILED for each in loaded.warnings):
        return loaded
    found = {key for each in loaded.remotes for key in (each.cluster.identity, each.cluster.meta.key)}
    unread = [
        _remote_as_of(each, loaded.now, confirmed=False)
        for each in previous.remotes
        if found.isdisjoint([each.cluster.meta.key, each.cluster.identity])
    ]
    return replace(loaded, remotes=[*loaded.remotes, *unread])


def _remote_as_of(remote: RemoteCluster, now: datetime, confirmed: bool) -> RemoteCluster:
    objects = [
        replace(each, now=now)
        if confirmed
        else _UnconfirmedCluster(meta=each.meta, spec=each.spec, status=each.status, now=now)
        for each in remote.objects
    ]
    return replace(remote, objects=objects)
