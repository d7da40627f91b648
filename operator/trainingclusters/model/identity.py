"""The one identity of a remote cluster, whichever sources and objects it is seen through.

A source's spec says most of it. The rest takes a read: the name of the cluster behind an endpoint, the
other spelling of a project, and what tells two accounts apart where a provider has no projects.
"""

from typing import NamedTuple, Protocol

from trainingclusters.model.endpoints import location_of
from trainingclusters.model.providers import PROVIDERS


class Identity(NamedTuple):
    """A remote location, a cluster in it, or a node of that."""

    provider: str
    project: str | None
    location: str
    cluster_id: str | None = None
    node_name: str | None = None
    fingerprint: str | None = None

    @property
    def whole_location(self) -> "Identity":
        return Identity(self.provider, self.project, self.location)

    @property
    def whole_cluster(self) -> "Identity":
        return Identity(self.provider, self.project, self.location, self.cluster_id, None, self.fingerprint)


class RemoteName(Protocol):
    """The part of `status.remote` that an identity is made from."""

    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str | None: ...
    @property
    def fingerprint(self) -> str | None: ...


def identify(
    *,
    provider: str,
    project: str | None,
    endpoint: str | None,
    location: str | None,
    cluster_id: str | None = None,
    remote: RemoteName | None = None,
) -> Identity:
    """The identity as one source spells it. `Aliases.resolve` makes it the same for every source."""
    if endpoint:
        return Identity(provider, None, location_of(endpoint), remote.name if remote else None)
    fingerprint = remote.fingerprint if remote else None
    return Identity(provider, project or None, location or "", cluster_id or None, None, fingerprint)


class Aliases:
    """Learns which identities mean the same cluster, from reads and incidents, and picks one spelling.

    That spelling has the project's ID rather than its number, and has the cluster's fingerprint if only one
    is known for it.
    """

    def __init__(self) -> None:
        self.version = 0
        """A counter that grows whenever `resolve` may give another answer than before."""
        self._ids: dict[tuple[str, str], str] = {}
        self._numbers: dict[tuple[str, str | None], str] = {}
        self._fingerprints: dict[Identity, set[str]] = {}
        self._uids: dict[Identity, dict[str, str]] = {}

    def learn_from_read(self, cluster: Identity, remote: RemoteName | None) -> None:
        """Learns the other spelling of a cluster's project from the name and UID that the provider gave."""
        info = PROVIDERS.get(cluster.provider)
        self.learn(cluster, info.project_in(remote.name) if info and remote else None)
        if cluster.project and remote and remote.uid:
            # A provider that echoes the spelling of the request still gives the cluster one UID.
            by_project = self._uids.setdefault(cluster._replace(project=None), {})
            by_project[cluster.project] = remote.uid
            for project, uid in by_project.items():
                if uid == remote.uid:
                    self.learn(cluster, project)

    def learn(self, identity: Identity, same_project: str | None) -> None:
        """Notes the identity's fingerprint, and that `same_project` is another spelling of its project."""
        provider, project = identity.provider, identity.project
        if project and same_project and project.isdigit() != same_project.isdigit():
            id_, number = sorted((project, same_project), key=str.isdigit)
            if (provider, number) not in self._ids:
                self._ids[provider, number], self._numbers[provider, id_] = id_, number
                self.version += 1
        if identity.fingerprint:
            known = self._fingerprints.setdefault(_without_fingerprint(identity), set())
            self.version += identity.fingerprint not in known
            known.add(identity.fingerprint)

    def with_project_id(self, identity: Identity) -> Identity:
        """The identity with the project's ID in place of its number, if the ID is known.

        Unlike the fingerprint that `resolve` adds, no later read can overturn this, so it may be stored.
        """
        id_ = self._ids.get((identity.provider, identity.project or ""))
        return identity._replace(project=id_) if id_ else identity

    def resolve(self, identity: Identity) -> Identity:
        """The one spelling of an identity, as far as it is known so far."""
        identity = self.with_project_id(identity)
        if (
            identity.fingerprint is None
            and len(known := self._fingerprints.get(_without_fingerprint(identity), ())) == 1
        ):
            return identity._replace(fingerprint=next(iter(known)))
        return identity

    def has_fingerprints(self, cluster: Identity) -> bool:
        """Whether an identity without a fingerprint is that of one or more clusters that have one."""
        return cluster in self._fingerprints

    def project_number(self, identity: Identity) -> str | None:
        return self._numbers.get((identity.provider, identity.project))

    def forget(self, cluster: Identity) -> None:
        """Drops what is known of a cluster that nothing watches, so that memory does not grow for ever."""
        self._uids.pop(cluster._replace(project=None), None)
        known = self._fingerprints.get(_without_fingerprint(cluster), set())
        if known == {cluster.fingerprint}:
            del self._fingerprints[_without_fingerprint(cluster)]


def _without_fingerprint(identity: Identity) -> Identity:
    return Identity(*identity[:4])
