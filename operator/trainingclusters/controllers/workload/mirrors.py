"""Finds the cluster objects, in any namespace, that mirror the same remote cluster as a given one."""

from collections import defaultdict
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

    def note(self, record: Record[Any, Any]) -> None:
        if (cluster := record.cluster) is None or not record.summary.provider:
            return
        # The name of the cluster behind an endpoint adds nothing, and a status may lack it.
        identity = record.summary.identity(*cluster[1:])._replace(cluster_id=cluster.cluster_id)
        self._aliases.learn_from_read(identity, record.summary.remote)
        self._forget(record.key)
        self._identities[record.key] = identity
        self._alike[_fixed_part(identity)].add(record.key)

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

    def _forget(self, cluster: Key) -> None:
        if identity := self._identities.pop(cluster, None):
            self._alike[part := _fixed_part(identity)].remove(cluster)
            if not self._alike[part]:
                del self._alike[part]


def _fixed_part(identity: Identity) -> Identity:
    return identity._replace(project=None, fingerprint=None)
