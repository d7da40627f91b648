"""Reads clusters without Kubernetes, for -f and for a provider's own flag such as --slurm.

It runs the operator's own code once: the poller reads each location of each source, discovery names the
cluster objects, and `decide_cluster` computes their statuses. The objects exist only in memory.
"""

import asyncio
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple, cast

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.names import UNNAMED, generated_name
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.documents import READ_FAILED, DocumentWarning
from trainingclusters.cli.loading import selectors
from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters, group_by_remote_cluster
from trainingclusters.cli.loading.credentials import LocalCredentials, explain_fault
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.cli.options import DirectReadOptions, Selection
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.controllers.cluster.status.enrichment import Details, join_nodes
from trainingclusters.controllers.source.children import cluster_manifest
from trainingclusters.model.base import Packed
from trainingclusters.model.facts import Detail, Node
from trainingclusters.model.faults import Fault
from trainingclusters.model.observation import Excluded, Observation
from trainingclusters.model.providers import PROVIDERS
from trainingclusters.polling.once import poll_once
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.http import Http
from trainingclusters.providers.protocol import Reader
from trainingclusters.wording import count, sentences


class _PolledCluster(NamedTuple):
    local: LocalSource
    location: str
    cluster_id: str
    observation: Observation


def read_clusters(
    selection: Selection, direct: DirectReadOptions, *, details: Collection[Detail]
) -> LoadedClusters:
    """Returns the selected clusters, with a warning for each read that failed."""
    sources = direct_sources(direct)
    results: list[LoadedClusters] = []  # asyncio.run would take the `repr` of a result, which is slow.

    async def poll() -> None:
        results.append(await poll_clusters(sources, selection, direct, details=details))

    asyncio.run(poll())
    return results[0]


def direct_sources(direct: DirectReadOptions) -> list[LocalSource]:
    """Returns the sources in the files and the flags. Call it only once, because a file may be a pipe."""
    return [*_sources_in_files(direct), *(_source_of_flag(*each) for each in direct.provider_flags)]


async def poll_clusters(
    sources: Sequence[LocalSource],
    selection: Selection,
    direct: DirectReadOptions,
    *,
    details: Collection[Detail],
) -> LoadedClusters:
    """Like `read_clusters`, for a command that reads the same sources again and again."""
    reader = _SourceReader(
        selection, LocalCredentials(sources, direct, selection.connection), details=details
    )
    found = list(reader.cluster_objects(sources, await reader.poll(sources)))
    # As in Kubernetes, the name of an object takes precedence over the ID of a remote cluster.
    found = [(cluster, polled) for cluster, polled in found if cluster.meta.name == selection.name] or found
    polled_as = {id(cluster): polled for cluster, polled in found}
    remotes = group_by_remote_cluster([cluster for cluster, _ in found])
    for remote in remotes:
        polled = polled_as[id(remote.cluster)]
        remote.source = polled.local
        remote.extra_nodes = _omitted_nodes(remote.cluster, reader.source(polled.local), polled.observation)
    name, selector = selection.name, selection.selector
    return LoadedClusters(
        remotes=remotes,
        scope=sentences(
            name and f"named {name}", selector and f"with the labels {selector}", "in these sources"
        ),
        now=datetime.now(UTC),
        warnings=tuple(sorted(reader.warnings, key=lambda each: each.message)),
        local_sources=sources,
    )


def _sources_in_files(direct: DirectReadOptions) -> list[LocalSource]:
    if not direct.filenames:
        return []

    from trainingclusters.cli.loading.manifests import read_manifests
    from trainingclusters.cli.loading.validation import local_sources

    return local_sources(read_manifests(direct.filenames))


def _source_of_flag(provider: str, value: str) -> LocalSource:
    # The spec is not validated, because the flag's value need not be a URL.
    details = tuple(PROVIDERS[provider].details)
    spec = cast(SourceSpec, SourceSpec.model_construct(provider=provider, endpoint=value, details=details))
    return LocalSource(name=provider.lower(), namespace=None, spec=spec, secret=None, from_flag=True)


class _SourceReader:
    """Polls each source once, and collects a warning for each read that fails."""

    def __init__(
        self, selection: Selection, credentials: LocalCredentials, *, details: Collection[Detail]
    ) -> None:
        self._selection, self._credentials, self._details = selection, credentials, details
        self._selects = selectors.parse(selection.selector or "")
        self.warnings: list[DocumentWarning] = []

    def cluster_objects(
        self, sources: Sequence[LocalSource], polls: Sequence[_PolledCluster]
    ) -> Iterator[tuple[ClusterObject, _PolledCluster]]:
        """Yields each selected object that discovery would create, and the poll that its status is from."""
        taken = {each.name for each in sources if not each.from_flag}
        for polled in polls:
            local, location, cluster_id, observation = polled
            # The cluster behind an endpoint has no ID until it has been read.
            result = observation.result
            own_id = cluster_id or (result.to_wire()["remote"]["name"] if isinstance(result, Packed) else "")
            if local.from_flag:
                name = _unused_name(generated_name(own_id, "", "").lstrip("-"), taken)
                local = replace(local, name=name)
            source = self.source(local)
            manifest = cluster_manifest(source, location, cluster_id)
            if self._wants(manifest, own_id):
                yield _cluster_object(source, manifest, observation), polled._replace(local=local)

    async def poll(self, sources: Sequence[LocalSource]) -> list[_PolledCluster]:
        async with aclosing(Http()) as http:
            return list(chain(*await asyncio.gather(*(self._read_source(each, http) for each in sources))))

    def _warn(self, what: str, fault: Fault, source: Source) -> None:
        message = f"Cannot read {what}. {fault.reason}: {explain_fault(fault, source.spec)}"
        self.warnings.append(DocumentWarning(reason=READ_FAILED, message=message))

    def source(self, local: LocalSource) -> Source:
        """Returns the source to poll. It is read even if it is suspended, and however long that takes."""
        details = tuple(each for each in local.spec.details if each in self._details)
        spec = local.spec.replace(suspend=False, stale_after="24h", details=details)
        return Source(_meta(local.namespace or self._selection.namespace or "default", local.name), spec)

    def _wants(self, manifest: Mapping[str, Any], cluster_id: str) -> bool:
        named = self._selection.name in (None, cluster_id, manifest["metadata"]["name"])
        return named and self._selects(manifest["metadata"]["labels"])

    async def _read_source(self, local: LocalSource, http: Http) -> list[_PolledCluster]:
        source = self.source(local)
        # A flag asks for no detail itself, so its reader is given only those that the command needs.
        asked = replace(local, spec=source.spec) if local.from_flag else local
        try:
            new_reader = self._credentials.reader_factory(asked, http)
            readers = {location: new_reader(location=location) for location in source.spec.polled_locations}
        except ProviderError as error:
            self._warn(f"{local.title} with {self._credentials.describe(local, http)}", error.fault, source)
            return []
        reads = (self._read_location(local, source, *each) for each in readers.items())
        return list(chain(*await asyncio.gather(*reads)))

    async def _read_location(
        self, local: LocalSource, source: Source, location: str, reader: Reader
    ) -> list[_PolledCluster]:
        def wants(cluster_id: str) -> bool:
            return cluster_id == UNNAMED or self._wants(
                cluster_manifest(source, location, cluster_id), cluster_id
            )

        poller = await poll_once(source, location, reader, wants=wants)
        where, listed = f"{location} of {local.title}" if location else local.title, poller.list_state
        if fault := listed.observation.fault:
            self._warn(where if listed.listing is None else f"all of {where}", fault, source)
        if listed.listing and (unnamed := listed.listing.unnamed):
            message = f"In {where}, {count(unnamed, 'cluster')} without a usable name cannot be shown."
            self.warnings.append(DocumentWarning(reason=READ_FAILED, message=message))
        seen = {id_: poller.observation(id_) for id_ in poller.states}
        for id_, observation in seen.items():
            if observation.fault:
                self._warn(f"cluster {id_} in {where}", observation.fault, source)
        return [
            _PolledCluster(local, location, id_, observation)
            for id_, observation in seen.items()
            if not isinstance(observation.result, Excluded)
        ]


def _unused_name(name: str, taken: set[str]) -> str:
    """Adds a number to a name that is taken: many sites call their cluster `cluster`."""
    candidates = (f"{name[:59]}-{number}" if number > 1 else name for number in itertools.count(1))
    taken.add(chosen := next(each for each in candidates if each not in taken))
    return chosen


def _meta(namespace: str, name: str, owner: Meta | None = None) -> Meta:
    created = datetime.now(UTC)
    return Meta(
        namespace=namespace,
        name=name,
        uid=name,
        generation=1,
        resource_version="",
        created=created,
        owner_uid=owner.uid if owner else None,
    )


def _cluster_object(source: Source, manifest: Mapping[str, Any], observation: Observation) -> ClusterObject:
    """Returns the object that the manifest would create, with its first status."""
    name, spec = manifest["metadata"]["name"], ClusterSpec.model_validate(manifest["spec"])
    meta, now = _meta(source.meta.namespace, name, source.meta), datetime.now(UTC)
    result = decide_cluster(
        meta=meta,
        spec=spec,
        previous=ClusterStatus(),
        source=source,
        observation=observation,
        read_requested_at=observation.attempted or now,
        usage_due=now,
        now=now,
    )
    assert result.status, "A first status waits only for a read or a detail, and each has been attempted."
    return ClusterObject(meta=meta, spec=spec, status=result.status, now=now)


def _omitted_nodes(cluster: ClusterObject, source: Source, observation: Observation) -> Sequence[Node]:
    """Returns all the nodes of the observation, if the status had no room for some of them."""
    if not (cluster.status.nodes_omitted and isinstance(observation.result, Packed)):
        return ()
    details = Details.unpack(source.spec.polled_details, observation)
    nodes = join_nodes(
        observation.result.unpack(),
        details=details,
        known=ClusterStatus(),
        now=cluster.now,
        empty_list_unconfirmed=False,
    )
    return nodes or ()
