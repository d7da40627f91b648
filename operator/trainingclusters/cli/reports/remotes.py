"""Remote clusters, each once, however many objects mirror it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from trainingclusters.api.job import Job
from trainingclusters.cli.documents.base import Caveat, Origin
from trainingclusters.cli.manifests.declared import Declared
from trainingclusters.cli.reports.accounting import Record
from trainingclusters.cli.reports.inventory import NodeInventory, assemble
from trainingclusters.cli.reports.stored import StoredCluster, aliases_of
from trainingclusters.cli.sorting import natural
from trainingclusters.errors import Fatal, Missing
from trainingclusters.model.facts import Node, NodeCounts
from trainingclusters.wording import join_truncated, sentences

READ_FAILED = "ReadFailed"


@dataclass(kw_only=True)
class Remote:
    mirrors: Sequence[StoredCluster]
    """The one that speaks for the cluster comes first."""
    # The rest is filled in only for a command that needs it.
    more_nodes: Sequence[Node] = ()
    refusal: str | None = None
    """Why there are no `more_nodes`."""
    source: Declared | None = None
    jobs: Sequence[Job] | None = None
    incidents: Sequence[Record] | None = None

    @property
    def cluster(self) -> StoredCluster:
        return self.mirrors[0]

    def node(self, name: str) -> Node | None:
        every = (*(self.cluster.status.nodes_status or ()), *self.more_nodes)
        return next((each for each in every if each.name == name), None)

    def inventory(self) -> NodeInventory:
        return assemble(self.cluster, self.more_nodes, refusal=self.refusal)


@dataclass(frozen=True, kw_only=True)
class Found:
    remotes: Sequence[Remote]
    scope: str
    """Where they were looked for, such as "in namespace ml"."""
    now: datetime
    caveats: tuple[Caveat, ...] = ()
    declared: Sequence[Declared] = ()
    """Every source in the files of -f."""

    def require_any(self) -> None:
        if not self.remotes:
            raise Missing(
                sentences(f"There is no cluster {self.scope}.", *(each.message for each in self.caveats))
            )

    def only(self) -> Remote:
        self.require_any()
        if len(self.remotes) > 1:
            clusters = [each.cluster for each in self.remotes]
            apart = len({each.meta.namespace for each in clusters}) > 1
            names = [
                f"{each.meta.name} -n {each.meta.namespace}" if apart else each.meta.name for each in clusters
            ]
            raise Fatal(
                f"There are {len(names)} clusters {self.scope}. Name one: {join_truncated(names, most=20)}."
            )
        return self.remotes[0]

    def warnings(self, of_each: Iterable[tuple[StoredCluster, Iterable[Caveat]]]) -> tuple[Caveat, ...]:
        """Its own, and then each cluster's. One that many have is given once, with their names."""
        names = defaultdict(list)
        for cluster, caveats in of_each:
            for caveat in caveats:
                # Each expired status names its own time, and a dead operator leaves a thousand.
                same = _EXPIRED if caveat.reason == "Expired" else caveat
                names[same].append(cluster.meta.name)
        named = (
            each.replace(message=f"{join_truncated(names[each], most=5)}: {each.message}") for each in names
        )
        nothing = (
            ()
            if self.remotes
            else (Caveat(reason="NoClusters", message=f"There is no cluster {self.scope}."),)
        )
        return (*self.caveats, *nothing, *named)


_EXPIRED = Caveat(reason="Expired", message="The status has expired: no operator is updating it.")


def origin(cluster: StoredCluster) -> dict[str, object]:
    return vars(Origin(namespace=cluster.meta.namespace, cluster=cluster.meta.name, current=cluster.current))


def distinct(clusters: Sequence[StoredCluster]) -> list[Remote]:
    """In the order of their namespaces and names."""
    groups: dict[Hashable, list[StoredCluster]] = defaultdict(list)
    for each, identity in zip(clusters, _identities(clusters), strict=True):
        groups[identity].append(each)
    remotes = (
        Remote(mirrors=sorted(each, key=lambda one: tuple(_standing(one)))) for each in groups.values()
    )
    return sorted(remotes, key=lambda each: (each.cluster.meta.namespace, natural(each.cluster.meta.name)))


def _identities(clusters: Sequence[StoredCluster]) -> Iterator[Hashable]:
    """An object that has not been read lacks part of its identity, which others of its source may have."""
    aliases = aliases_of(clusters)
    read = {(_source(each), each.spec.polled_as): each.identity for each in clusters if each.status.remote}
    accounts = {_source(each): each.identity for each in clusters if each.status.provider}
    for each in clusters:
        identity = each.identity if each.status.remote else read.get((_source(each), each.spec.polled_as))
        if identity is None and (account := accounts.get(_source(each))):
            identity = each.identity._replace(provider=account.provider, project=account.project)
        yield aliases.resolve(identity) if identity else (_source(each), each.spec.polled_as)


def _source(cluster: StoredCluster) -> tuple[str, str]:
    return cluster.meta.namespace, cluster.spec.source_ref.name


def _standing(cluster: StoredCluster) -> Iterator[object]:
    """A sort key. Of the current mirrors the one that sees the most wrong wins: it reads the most signals."""
    status, counts = cluster.status, cluster.status.node_counts or NodeCounts()
    yield not cluster.current
    yield -status.last_sync_time.timestamp() if status.last_sync_time and not cluster.current else 0
    yield counts.ready is None
    yield counts.ready or 0
    yield -(counts.unhealthy or 0) - (counts.suspect or 0)
    yield (counts.idle, status.usage, status.maintenance).count(None)
    yield cluster.meta.owner_uid is None  # A discovered object's name tells more than a gate's.
    yield cluster.meta.key
