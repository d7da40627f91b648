"""The operator's copy of the objects that it watches, with one store for each kind.

A store is fed by kopf's watch events, by the replies to the operator's own writes, and by `resync`. These can
arrive in any order, so the higher `resourceVersion` wins. Whenever an object comes, goes, or is changed by
someone else, the store calls its `on_change`, which the kind's `handlers.py` sets.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterRef
from trainingclusters.api.kinds import CLUSTER, NODE, POD, SOURCE, Kind, Resource, SpecT, StatusT
from trainingclusters.api.meta import Key, Meta, Source
from trainingclusters.api.names import WAIT_FOR_LABEL, generated_name, node_names
from trainingclusters.api.pod import Pod
from trainingclusters.kube.summary import StatusSummary, summarize
from trainingclusters.model.base import Packed, explain_spec, pack


class ClusterKey(NamedTuple):
    """One remote cluster, as seen through one source."""

    source: Key
    location: str
    cluster_id: str

    @property
    def object_key(self) -> Key:
        """The key of the object that the source generates for this cluster."""
        return self.source[0], generated_name(self.source[1], self.location, self.cluster_id)

    def node_keys(self, node: str) -> list[Key]:
        """The keys that the `TrainingNode` of one of its nodes may have, in order of preference."""
        namespace, source = self.source
        return [(namespace, name) for name in node_names(source, self.location, self.cluster_id, node)]


@dataclass(slots=True, kw_only=True, eq=False)
class Record(Generic[SpecT, StatusT]):
    """One source, cluster or node object. An object that is deleted and created again gets a new record."""

    meta: Meta
    spec: SpecT | None
    problem: str
    """Why `spec` is None."""
    status: Packed[StatusT]
    summary: StatusSummary
    read_requested_at: datetime
    """When this replica first saw this generation, or this request for a refresh."""
    written: datetime
    """When this replica last wrote the status, or else first saw the object."""
    minimums_lapsed: bool = False
    """The minimums were unmet in a status that has not been stored, so stableFor must start again."""
    settled_on: object = None
    """The fingerprint of the inputs for which the stored status was last found to be right. While they stay
    the same, a heartbeat need not compute the status. Any change to the status but a heartbeat clears it."""
    held_back: list[Mapping[str, Any]] | None = None
    """Watch events that arrive during a status write wait here. The write's own event can overtake its reply,
    and only the reply tells it from a change by someone else."""

    @property
    def key(self) -> Key:
        return self.meta.key

    @property
    def cluster(self) -> ClusterKey | None:
        """The remote cluster that the object mirrors. None for a source, and for an invalid spec."""
        if not isinstance(spec := self.spec, ClusterRef):
            return None
        return ClusterKey((self.meta.namespace, spec.source_ref.name), *spec.polled_as)

    @property
    def source(self) -> Key | None:
        return cluster.source if (cluster := self.cluster) else None

    def set_status(self, status: StatusT) -> None:
        self.status, self.summary, self.settled_on = pack(status), summarize(status), None


R = TypeVar("R", bound=Record[Any, Any] | Pod)


class BaseStore(ABC, Generic[R]):
    """Keeps the newest known version of each object of one kind."""

    label: str | None = None
    """If set, only objects with this label are listed and kept."""

    def __init__(self, kind: Resource) -> None:
        self.kind = kind
        self.records: dict[Key, R] = {}
        self.on_change: Callable[[R], None] = lambda record: None

    def holds(self, record: R) -> bool:
        """False for the record of an object that has been deleted since."""
        return self.records.get(record.meta.key) is record

    def apply(self, event: Mapping[str, Any]) -> None:
        """Takes in one event of a watch."""
        body = event["object"]
        if event["type"] == "DELETED":
            self.remove(_key(body), body["metadata"]["uid"])
        else:
            self.upsert(body)

    def upsert(self, body: Mapping[str, Any], *, newest: bool = False) -> None:
        """`newest` is for a body that was just read: it wins even if etcd was restored to lower versions."""
        if known := self.records.get(_key(body)):
            ahead = int(body["metadata"]["resourceVersion"]) - int(known.meta.resource_version)
            if ahead == 0 or (ahead < 0 and not newest):
                return  # The event of our own write, or a late one of an earlier object with this name.
        if self.label is None or self.label in body["metadata"].get("labels", ()):
            self.on_change(self._put(body, known, newest=newest))
        elif known:
            self.remove(known.meta.key, known.meta.uid)

    def remove(self, key: Key, uid: str) -> None:
        record = self.records.get(key)
        if record and record.meta.uid == uid:
            self._drop(record)
            self.on_change(record)

    def replay(self) -> None:
        """Reports every record as if it had just changed, the oldest first."""
        for record in sorted(self.records.values(), key=lambda each: each.meta.created):
            self.on_change(record)

    @abstractmethod
    def _put(self, body: Mapping[str, Any], known: R | None, *, newest: bool) -> R:
        """Parses a body into `records`, in place of the record that is `known` under its name."""

    def _drop(self, record: R) -> None:
        del self.records[record.meta.key]


def _key(body: Mapping[str, Any]) -> Key:
    return body["metadata"]["namespace"], body["metadata"]["name"]


class PodStore(BaseStore[Pod]):
    label = WAIT_FOR_LABEL

    def __init__(self) -> None:
        super().__init__(POD)
        self.groups: dict[Key, dict[str, Pod]] = {}
        """The pods by group, and then by name."""
        self.by_uid: dict[str, Pod] = {}

    def _put(self, body: Mapping[str, Any], known: Pod | None, *, newest: bool) -> Pod:
        pod = Pod.from_wire(body)
        if known and (known.group, known.meta.uid) != (pod.group, pod.meta.uid):
            self.remove(known.meta.key, known.meta.uid)
        self.records[pod.meta.key] = self.groups.setdefault(pod.group, {})[pod.meta.name] = pod
        self.by_uid[pod.meta.uid] = pod
        return pod

    def _drop(self, record: Pod) -> None:
        super()._drop(record)
        _remove(self.groups, record.group, record.meta.name)
        del self.by_uid[record.meta.uid]


class Store(BaseStore[Record[SpecT, StatusT]]):
    """The store of one of our own kinds. It indexes clusters and nodes by the remote cluster they mirror."""

    kind: Kind[SpecT, StatusT]

    def __init__(self, kind: Kind[SpecT, StatusT]) -> None:
        super().__init__(kind)
        # By source, location, cluster ID and the object's name.
        self._index: dict[Key, dict[str, dict[str, dict[str, Record[SpecT, StatusT]]]]] = {}

    def at(self, source: Key, location: str) -> Mapping[str, Mapping[str, Record[SpecT, StatusT]]]:
        """The records in one location of a source, by cluster ID and then by name."""
        return self._index.get(source, {}).get(location, {})

    def of_source(self, source: Key) -> Iterator[Record[SpecT, StatusT]]:
        for clusters in self._index.get(source, {}).values():
            for records in clusters.values():
                yield from records.values()

    def of_cluster(self, cluster: ClusterKey) -> Iterable[Record[SpecT, StatusT]]:
        return self.at(cluster.source, cluster.location).get(cluster.cluster_id, {}).values()

    def owned(self, cluster: ClusterKey, source: Source) -> list[Record[SpecT, StatusT]]:
        return [each for each in self.of_cluster(cluster) if each.meta.owner_uid == source.meta.uid]

    def upsert(self, body: Mapping[str, Any], *, newest: bool = False) -> None:
        record = self.records.get(_key(body))
        if record and record.held_back is not None and record.meta.uid == body["metadata"]["uid"]:
            record.held_back.append(body)
        else:
            super().upsert(body, newest=newest)

    def _put(
        self, body: Mapping[str, Any], known: Record[SpecT, StatusT] | None, *, newest: bool
    ) -> Record[SpecT, StatusT]:
        record, meta = known, Meta.from_wire(body["metadata"])
        if record and record.meta.uid != meta.uid:
            self.remove(record.key, record.meta.uid)
            record = None

        now = clock.now()
        status = self._status(body)
        if record is None:
            spec, problem = self._spec(body)
            record = Record(
                meta=meta,
                spec=spec,
                problem=problem,
                status=pack(status),
                summary=summarize(status),
                read_requested_at=now,
                written=now,
            )
        else:
            self._drop(record)
            if meta.generation != record.meta.generation or newest:
                record.spec, record.problem = self._spec(body)
            if (meta.generation, meta.requested_at) != (record.meta.generation, record.meta.requested_at):
                record.read_requested_at = now
            record.meta = meta
            record.set_status(status)
        self._link(record)
        return record

    def wrote(self, record: Record[SpecT, StatusT], resource_version: str) -> None:
        """Notes the reply to a status write, so that the write's watch event is not taken for a change."""
        record.meta, record.minimums_lapsed = replace(record.meta, resource_version=resource_version), False
        record.written = clock.now()

    def _spec(self, body: Mapping[str, Any]) -> tuple[SpecT | None, str]:
        try:
            return self.kind.spec.model_validate(body.get("spec")), ""
        except ValidationError as error:
            return None, explain_spec(error)

    def _status(self, body: Mapping[str, Any]) -> StatusT:
        try:
            return self.kind.status.model_validate(body.get("status") or {})
        except ValidationError:
            return self.kind.status()  # Someone has edited it. It is about to be replaced.

    def _link(self, record: Record[SpecT, StatusT]) -> None:
        self.records[record.key] = record
        if cluster := record.cluster:
            clusters = self._index.setdefault(cluster.source, {}).setdefault(cluster.location, {})
            clusters.setdefault(cluster.cluster_id, {})[record.meta.name] = record

    def _drop(self, record: Record[SpecT, StatusT]) -> None:
        super()._drop(record)
        if cluster := record.cluster:
            _remove(self._index, *cluster, record.meta.name)


def _remove(tree: dict[Any, Any], key: object, *rest: object) -> None:
    """Removes a leaf, and the branches that it leaves empty."""
    if rest:
        _remove(tree[key], *rest)
    if not rest or not tree[key]:
        del tree[key]


class Cache:
    def __init__(self) -> None:
        self.sources = Store(SOURCE)
        self.clusters = Store(CLUSTER)
        self.nodes = Store(NODE)
        self.stores: tuple[Store[Any, Any], ...] = (self.sources, self.clusters, self.nodes)
        self.pods = PodStore()
        """It is not among `stores`, because mirroring must go on where pods cannot be listed."""
        self.refused_namespaces: set[str] = set()
        """The namespaces that the operator is to serve, and in which it is not allowed to list."""
        self.listings = 0
        """How many pages of objects kopf has listed. It lists at the start, and after each gap in a watch."""

    def source(self, key: Key) -> Source | None:
        """None for a source that does not exist, is invalid or is being deleted."""
        record = self.sources.records.get(key)
        return (
            Source(record.meta, record.spec) if record and record.spec and not record.meta.deleting else None
        )
