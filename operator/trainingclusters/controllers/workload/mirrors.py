"""Finds the cluster objects, in any namespace, that mirror the same remote cluster as a given one."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from trainingclusters.api.meta import Key
from trainingclusters.kube.cache import Record, Store
from trainingclusters.model.identity import Aliases, Identity


class Mirrors:
    """It knows only the objects that it is told of: those that held pods wait for, and those with claims."""

    def __init__(self, clusters: Store[Any, Any]) -> None:
        self._clusters, self._aliases = clusters, Aliases()
        self._identities: dict[Key, Identity] = {}
        self._alike: dict[Identity, set[Key]] = defaultdict(set)
        """The objects, by the part of their identity that has only one spelling."""
        self._serials = itertools.count()
        self.on_name_reused: Callable[[Key, Key], None] = lambda cluster, former: None
        """Is called when an object's name has come to stand for another remote cluster. The second key is one
        that no object can have, under which the former object lives on until `forget_if_deleted`."""

    def note(self, record: Record[Any, Any]) -> None:
        if (cluster := record.cluster) is None or not record.summary.provider:
            return
        # The name of the cluster behind an endpoint adds nothing, and a status may lack it.
        identity = record.summary.identity(*cluster[1:])._replace(cluster_id=cluster.cluster_id)
        self._aliases.learn_from_read(identity, record.summary.remote)
        before = self._identities.get(record.key)
        self._remember(record.key, identity)
        if before and self._place(before) != self._place(identity):
            self._remember(former := (record.key[0], f"{record.key[1]}/{next(self._serials)}"), before)
            self.on_name_reused(record.key, former)

    def forget_if_deleted(self, cluster: Key) -> None:
        if cluster not in self._clusters.records:
            self._forget(cluster)

    def of(self, cluster: Key) -> list[Key]:
        """The object itself, and the others that mirror its remote cluster."""
        if (identity := self._identities.get(cluster)) is None:
            return [cluster]
        resolve = self._aliases.resolve
        alike = self._alike[_fixed_part(identity)]
        return [each for each in alike if resolve(self._identities[each]) == resolve(identity)]

    def _place(self, identity: Identity) -> Identity:
        """Without the fingerprint, which a status may lack for a while."""
        return self._aliases.with_project_id(identity)._replace(fingerprint=None)

    def _remember(self, cluster: Key, identity: Identity) -> None:
        self._forget(cluster)
        self._identities[cluster] = identity
        self._alike[_fixed_part(identity)].add(cluster)

    def _forget(self, cluster: Key) -> None:
        if identity := self._identities.pop(cluster, None):
            self._alike[part := _fixed_part(identity)].remove(cluster)
            if not self._alike[part]:
                del self._alike[part]


def _fixed_part(identity: Identity) -> Identity:
    return identity._replace(project=None, fingerprint=None)
