"""The operator's copy of the objects, fed by watches and by the replies to its own writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, NamedTuple

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterRef
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE, Kind, SpecT, StatusT
from trainingclusters.api.meta import Key, Meta, Source
from trainingclusters.api.names import generated_name, node_names
from trainingclusters.kube.jobs import Jobs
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
        """Those that the object of one of its nodes may have, in order of preference."""
        namespace, source = self.source
        return [(namespace, name) for name in node_names(source, self.location, self.cluster_id, node)]


@dataclass(slots=True, kw_only=True, eq=False)
class Record(Generic[SpecT, StatusT]):
    """One object. Another UID under the same name is another record."""

    meta: Meta
    spec: SpecT | None
    problem: str
    """Why `spec` is None."""
    status: Packed[StatusT]
    summary: StatusSummary
    read_requested_at: datetime
    """When this replica first saw this generation, or this request for a refresh."""
    written: datetime
    """When it last wrote the status, or else first saw the object."""
    minimums_lapsed: bool = False
    """The minimums were unmet in a status that has not been stored, so stableFor must start again."""
    settled_on: object = None
    """What the status rests on, once it has been found right. Any change but a renewal clears this."""
    held_back: list[Mapping[str, Any]] | None = None
    """During a write: the watch events that have come meanwhile. Most are its echo."""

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


class Store(Generic[SpecT, StatusT]):
    def __init__(self, kind: Kind[SpecT, StatusT]) -> None:
        self.kind = kind
        self.records: dict[Key, Record[SpecT, StatusT]] = {}
        self.on_change: list[Callable[[Record[SpecT, StatusT]], None]] = []
        """Called when a record comes, goes, or is changed by someone else."""
        self._index: dict[Key, dict[str, dict[str, dict[str, Record[SpecT, StatusT]]]]] = {}

    def holds(self, record: Record[SpecT, StatusT]) -> bool:
        return self.records.get(record.key) is record

    def at(self, source: Key, location: str) -> Mapping[str, Mapping[str, Record[SpecT, StatusT]]]:
        """By cluster ID and name."""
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
        """A body known to be the `newest` wins even if a restored etcd has turned the versions back."""
        metadata = body["metadata"]
        record = self.records.get((metadata["namespace"], metadata["name"]))
        if record and record.held_back is not None and record.meta.uid == metadata["uid"]:
            record.held_back.append(body)
            return
        if record and record.meta.resource_version == metadata["resourceVersion"]:
            return
        meta = Meta.from_wire(metadata)
        if record and not newest and int(meta.resource_version) < int(record.meta.resource_version):
            return  # An echo of an earlier write, or a late event of an earlier object of this name.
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
            self._unlink(record)
            if meta.generation != record.meta.generation or newest:
                record.spec, record.problem = self._spec(body)
            if (meta.generation, meta.requested_at) != (record.meta.generation, record.meta.requested_at):
                record.read_requested_at = now
            record.meta = meta
            record.set_status(status)
        self._link(record)
        self._notify(record)

    def wrote(self, record: Record[SpecT, StatusT], resource_version: str) -> None:
        record.meta, record.minimums_lapsed = replace(record.meta, resource_version=resource_version), False
        record.written = clock.now()

    def remove(self, key: Key, uid: str) -> None:
        record = self.records.get(key)
        if record and record.meta.uid == uid:
            self._unlink(record)
            self._notify(record)

    def replay(self) -> None:
        """Reports every record as if it had just changed, the oldest first."""
        for record in sorted(self.records.values(), key=lambda each: each.meta.created):
            self._notify(record)

    def _notify(self, record: Record[SpecT, StatusT]) -> None:
        for callback in self.on_change:
            callback(record)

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

    def _unlink(self, record: Record[SpecT, StatusT]) -> None:
        del self.records[record.key]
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
        self.jobs = Jobs()
        self.refused_namespaces: set[str] = set()
        """Those that are to be served, and whose objects may not be listed."""

    def source(self, key: Key) -> Source | None:
        """None also for a source that is invalid or is being deleted."""
        record = self.sources.records.get(key)
        return (
            Source(record.meta, record.spec) if record and record.spec and not record.meta.deleting else None
        )
