"""The clusters that a command has loaded.

Several cluster objects, from different sources or namespaces, may mirror one remote cluster. They are
grouped, so that each remote cluster counts once.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from trainingclusters.api.cluster import Claim, ClusterSpec, ClusterStatus
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.api.meta import Meta
from trainingclusters.api.pod import Pod
from trainingclusters.cli.documents import ClusterSummary, Document, DocumentWarning
from trainingclusters.cli.loading.records import IncidentRecord
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.cli.sorting import natural_key
from trainingclusters.errors import Fatal, Missing
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import Node, NodeCounts
from trainingclusters.model.faults import Reason
from trainingclusters.model.identity import Aliases, Identity, identify
from trainingclusters.wording import join_truncated, sentences

D = TypeVar("D", bound=Document)


@dataclass(frozen=True, kw_only=True)
class ClusterObject:
    """A TrainingCluster as it was at the time `now`, and how far its status can be trusted."""

    meta: Meta
    spec: ClusterSpec
    status: ClusterStatus
    now: datetime

    @classmethod
    def from_wire(cls, document: Mapping[str, Any], *, now: datetime) -> Self:
        meta = Meta.from_wire(document["metadata"])
        try:
            spec = ClusterSpec.model_validate(document["spec"])
            status = ClusterStatus.model_validate(document.get("status", {}))
        except ValidationError as error:
            raise Fatal(
                f"TrainingCluster {meta.name} has a value at {'.'.join(map(str, error.errors()[0]['loc']))}"
                " that this release cannot read. It was edited by hand, or the plugin needs upgrading."
            ) from None
        return cls(meta=meta, spec=spec, status=status, now=now)

    @property
    def identity(self) -> Identity:
        """The remote cluster's identity. Its provider is empty until an operator has seen the object."""
        return identify(
            provider=self.status.provider or "",
            project=self.status.project,
            endpoint=self.status.endpoint,
            location=self.spec.location,
            cluster_id=self.spec.cluster_id,
            remote=self.status.remote,
        )

    @property
    def expired(self) -> bool:
        ready, until = self.status.condition("Ready"), self.status.valid_until
        return until is None or until <= self.now or (ready is not None and ready.reason == Reason.EXPIRED)

    @property
    def current(self) -> bool:
        """Whether the status is unexpired, Synced, and written for the present spec."""
        return not any(self.outdated_warnings())

    def condition_holds(self, type_: str) -> bool:
        """Whether a condition is True, for the present spec, in a status that has not expired."""
        condition, generation = self.status.condition(type_), self.meta.generation
        return (
            condition is not None
            and condition.status == "True"
            and condition.observed_generation in (None, generation)
            and self.status.observed_generation == generation
            and not self.expired
        )

    @property
    def why_not_ready(self) -> str | None:
        """One word for why `wait` would not pass, or None if it would."""
        if self.condition_holds("Ready"):
            return None
        outdated = (each.reason for each in self.outdated_warnings() if each.reason != "NotSynced")
        return next(outdated, ready.reason if (ready := self.status.condition("Ready")) else "NotObserved")

    def describe_condition(self, type_: str) -> str:
        condition = self.status.condition(type_)
        return f"{condition.reason}: {condition.message}" if condition else f"There is no {type_} condition."

    def outdated_warnings(self) -> Iterator[DocumentWarning]:
        """Yields each reason why the status may be out of date, the most serious first."""
        status = self.status
        if status.observed_generation == -1 and not status.conditions:
            message = "No operator has seen this object yet. Check that one is running for its namespace."
            yield DocumentWarning(reason="NotObserved", message=message)
            return
        if self.expired:
            until = status.valid_until
            when = "has no validUntil" if until is None else "has expired"
            when = f"expired at {stamp(until)}" if until and until <= self.now else when
            message = f"The status {when}: no operator is updating it. Trust nothing in it."
            yield DocumentWarning(reason="Expired", message=message)
        if status.observed_generation != self.meta.generation:
            message = (
                f"The status is for generation {status.observed_generation} of the spec,"
                f" which is now at {self.meta.generation}."
            )
            yield DocumentWarning(reason="OlderGeneration", message=message)
        synced = status.condition("Synced")
        if synced is None or synced.status != "True":
            last = f"last read at {stamp(status.last_sync_time)}" if status.last_sync_time else "never read"
            yield DocumentWarning(
                reason="NotSynced", message=f"Not synced, and {last}. {self.describe_condition('Synced')}"
            )

    def warnings(self, *details: str) -> tuple[DocumentWarning, ...]:
        """Returns why the status may be out of date, and which of `details` cannot be read."""
        return (*self.outdated_warnings(), *self._detail_warnings(details))

    def drain_warnings(self) -> tuple[DocumentWarning, ...]:
        """Warns if drains cannot be read, for a view in which a drained node would then look healthy."""
        condition = self.status.condition(HEALTH_OBSERVED)
        if condition is None or condition.reason != Reason.DRAINS_UNSEEN:
            return ()
        return (DocumentWarning(reason="DrainsUnseen", message=condition.message),)

    def _detail_warnings(self, details: Iterable[str]) -> Iterator[DocumentWarning]:
        for each in self.status.unavailable:
            if each.detail in details and each.reason != Reason.NOT_OFFERED:
                message = f"{each.detail} cannot be read, so what it adds is old or missing. {each.message}"
                yield DocumentWarning(reason="DetailUnavailable", message=message)

    def origin_fields(self) -> dict[str, object]:
        """Returns the fields of `Origin` for the items that come from this object."""
        return {"namespace": self.meta.namespace, "cluster": self.meta.name, "current": self.current}

    def summary(self) -> ClusterSummary:
        identity = self.identity
        return ClusterSummary(
            namespace=self.meta.namespace,
            name=self.meta.name,
            source=self.spec.source_ref.name,
            provider=self.status.provider,
            project=self.status.project,
            location=identity.location or None,
            cluster_id=identity.cluster_id,
            fingerprint=identity.fingerprint,
            current=self.current,
            ready=self.condition_holds("Ready"),
            last_sync_time=self.status.last_sync_time,
            valid_until=self.status.valid_until,
        )


@dataclass(kw_only=True)
class RemoteCluster:
    """One remote cluster, with the objects that mirror it."""

    objects: Sequence[ClusterObject]
    """The objects, with the one to show first."""
    # From Kubernetes, the other fields are filled in only if the command asks `load_clusters` for them.
    extra_nodes: Sequence[Node] = ()
    """Nodes from outside the status, which has room for only some of a large cluster's."""
    extra_nodes_error: str | None = None
    """Why the `extra_nodes` could not be listed."""
    source: LocalSource | None = None
    pods: Sequence[Pod] | None = None
    incidents: Sequence[IncidentRecord] | None = None

    @property
    def cluster(self) -> ClusterObject:
        """The object whose status is shown for this remote cluster."""
        return self.objects[0]

    def claims_against(self, cluster: ClusterObject) -> list[Claim]:
        """The claims in all the objects that the status of one of them may not show yet."""
        read = cluster.status.last_sync_time or cluster.now
        return [claim for each in self.objects for claim in each.status.claims or () if claim.until > read]

    def node(self, name: str) -> Node | None:
        every = (*(self.cluster.status.nodes_status or ()), *self.extra_nodes)
        return next((each for each in every if each.name == name), None)


@dataclass(frozen=True, kw_only=True)
class LoadedClusters:
    """The result of `load_clusters`, whether it asked Kubernetes or the providers."""

    remotes: Sequence[RemoteCluster]
    scope: str
    """Where the clusters were looked for, as words for a message, such as "in namespace ml"."""
    now: datetime
    warnings: tuple[DocumentWarning, ...] = ()
    """What went wrong in loading."""
    local_sources: Sequence[LocalSource] = ()
    """Every source of a direct read: those in the files of -f, and those of flags such as --slurm."""

    def require_any(self) -> None:
        if not self.remotes:
            raise Missing(sentences(*(each.message for each in (*self._none_found(), *self.warnings))))

    def _none_found(self) -> tuple[DocumentWarning, ...]:
        """Says that there is no cluster, unless something could not be read: there may be one in that."""
        if self.warnings:
            return ()
        return (DocumentWarning(reason="NoClusters", message=f"There is no cluster {self.scope}."),)

    def only(self) -> RemoteCluster:
        """Returns the one remote cluster. If there is none or there are several, it raises `Fatal`."""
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

    def add_warnings_to(self, document: D) -> D:
        """Returns the document with the warnings from loading before its own, and each only once."""
        return document.replace(warnings=tuple(dict.fromkeys((*self.warnings, *document.warnings))))

    def combined_warnings(
        self, of_each: Iterable[tuple[ClusterObject, Iterable[DocumentWarning]]]
    ) -> tuple[DocumentWarning, ...]:
        """Merges the warnings of the clusters. One that several have is given once, with their names."""
        if not self.remotes:
            return self._none_found()
        names = defaultdict(list)
        for cluster, warnings in of_each:
            for warning in warnings:
                # Each expired status names its own time, and a dead operator leaves a thousand.
                same = _EXPIRED_WARNING if warning.reason == "Expired" else warning
                names[same].append(cluster.meta.name)
        return tuple(
            each.replace(message=f"{join_truncated(names[each], most=5)}: {each.message}") for each in names
        )


_EXPIRED_WARNING = DocumentWarning(
    reason="Expired", message="The status has expired: no operator is updating it."
)


def group_by_remote_cluster(clusters: Sequence[ClusterObject]) -> list[RemoteCluster]:
    """Groups the objects by the remote cluster that they mirror, sorted by namespace and name."""
    groups: dict[Hashable, list[ClusterObject]] = defaultdict(list)
    for each, identity in zip(clusters, _identities(clusters), strict=True):
        groups[identity].append(each)
    remotes = (
        RemoteCluster(objects=sorted(each, key=lambda one: tuple(_precedence(one))))
        for each in groups.values()
    )
    return sorted(
        remotes, key=lambda each: (each.cluster.meta.namespace, natural_key(each.cluster.meta.name))
    )


def _identities(clusters: Sequence[ClusterObject]) -> Iterator[Hashable]:
    """Yields a key for each object, which is equal for the objects that mirror one remote cluster.

    An object that has not been read lacks part of its identity, and borrows it from others of its source.
    """
    aliases = aliases_of(clusters)
    read = {
        (_source_key(each), each.spec.polled_as): each.identity for each in clusters if each.status.remote
    }
    accounts = {_source_key(each): each.identity for each in clusters if each.status.provider}
    for each in clusters:
        identity = each.identity if each.status.remote else read.get((_source_key(each), each.spec.polled_as))
        if identity is None and (account := accounts.get(_source_key(each))):
            identity = each.identity._replace(provider=account.provider, project=account.project)
        yield aliases.resolve(identity) if identity else (_source_key(each), each.spec.polled_as)


def _source_key(cluster: ClusterObject) -> tuple[str, str]:
    return cluster.meta.namespace, cluster.spec.source_ref.name


def _precedence(cluster: ClusterObject) -> Iterator[object]:
    """Yields the sort key that decides which of a remote cluster's objects is shown.

    Current ones come first. Of those, the one that reports the most wrong wins, as it reads the most signals.
    """
    status, counts = cluster.status, cluster.status.node_counts or NodeCounts()
    yield not cluster.current
    yield -status.last_sync_time.timestamp() if status.last_sync_time and not cluster.current else 0
    yield counts.ready is None
    yield counts.ready or 0
    yield -(counts.unhealthy or 0) - (counts.suspect or 0)
    yield (counts.idle, status.usage, status.maintenance).count(None)
    yield cluster.meta.owner_uid is None  # A discovered object's name tells more than a hand-made one's.
    yield cluster.meta.key


def aliases_of(clusters: Iterable[ClusterObject]) -> Aliases:
    aliases = Aliases()
    for each in clusters:
        aliases.learn_from_read(each.identity, each.status.remote)
    return aliases
