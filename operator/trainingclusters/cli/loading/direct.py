"""Reads clusters without Kubernetes: polls each source once, and computes statuses as the operator would."""

import asyncio
import itertools
from collections.abc import Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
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
from trainingclusters.cli.loading.sources import DeclaredSource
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


@dataclass(frozen=True)
class _Sighting:
    declared: DeclaredSource
    source: Source
    observation: Observation
    cluster: ClusterObject


def read_clusters(
    selection: Selection, direct: DirectReadOptions, *, details: Collection[Detail]
) -> LoadedClusters:
    sources = [*_in_files(direct), *(_of_flag(*each) for each in direct.provider_flags)]
    survey = _Survey(selection, LocalCredentials(sources, direct), details=details)
    name, sightings = selection.name, survey.run(sources)
    sightings = [each for each in sightings if each.cluster.meta.name == name] or sightings
    by_cluster = {id(each.cluster): each for each in sightings}
    remotes = group_by_remote_cluster([each.cluster for each in sightings])
    for remote in remotes:
        sighting = by_cluster[id(remote.cluster)]
        remote.source, remote.extra_nodes = sighting.declared, _omitted_nodes(sighting)
    scope = sentences(
        name and f"named {name}", selection.selector and f"with the labels {selection.selector}"
    )
    warnings = tuple(sorted(survey.warnings, key=lambda each: each.message))
    return LoadedClusters(
        remotes=remotes,
        scope=sentences(scope, "in these sources"),
        now=datetime.now(UTC),
        warnings=warnings,
        declared=sources,
    )


def _in_files(direct: DirectReadOptions) -> list[DeclaredSource]:
    if not direct.filenames:
        return []

    from trainingclusters.cli.loading.manifests import read_manifests
    from trainingclusters.cli.loading.validation import declared_sources

    return declared_sources(read_manifests(direct.filenames))


def _of_flag(provider: str, value: str) -> DeclaredSource:
    # Not validated, as the value need not be a URL.
    details = tuple(PROVIDERS[provider].details)
    spec = cast(SourceSpec, SourceSpec.model_construct(provider=provider, endpoint=value, details=details))
    return DeclaredSource(name=provider.lower(), namespace=None, spec=spec, secret=None, direct=True)


class _Read(NamedTuple):
    declared: DeclaredSource
    location: str
    cluster_id: str
    observation: Observation


class _Survey:
    def __init__(
        self, selection: Selection, credentials: LocalCredentials, *, details: Collection[Detail]
    ) -> None:
        self._selection, self._credentials, self._details = selection, credentials, details
        self._selects = selectors.parse(selection.selector or "")
        self.warnings: list[DocumentWarning] = []

    def run(self, sources: Sequence[DeclaredSource]) -> list[_Sighting]:
        reads: list[_Read] = []  # asyncio.run would take the `repr` of a result, which is slow.

        async def read_all() -> None:
            async with aclosing(Http()) as http:
                reads.extend(
                    chain(*await asyncio.gather(*(self._read_source(each, http) for each in sources)))
                )

        asyncio.run(read_all())
        sightings, taken = [], {each.name for each in sources if not each.direct}
        for found, location, cluster_id, observation in reads:
            # The cluster behind an endpoint has no ID until it has been read.
            result = observation.result
            own_id = cluster_id or (result.to_wire()["remote"]["name"] if isinstance(result, Packed) else "")
            if found.direct:
                found = replace(found, name=_unused(generated_name(own_id, "", "").lstrip("-"), taken))
            source = self._source(found)
            manifest = cluster_manifest(source, location, cluster_id)
            if self._wants(manifest, own_id):
                name, spec = manifest["metadata"]["name"], ClusterSpec.model_validate(manifest["spec"])
                sightings.append(
                    _Sighting(found, source, observation, _judged(source, name, spec, observation))
                )
        return sightings

    def _failed(self, what: str, fault: Fault, source: Source) -> None:
        message = f"Cannot read {what}. {fault.reason}: {explain_fault(fault, source.spec)}"
        self.warnings.append(DocumentWarning(reason=READ_FAILED, message=message))

    def _source(self, found: DeclaredSource) -> Source:
        # To name a file is to ask for a read, even of a suspended source, and however long it takes.
        details = tuple(each for each in found.spec.details if each in self._details)
        spec = found.spec.replace(suspend=False, stale_after="24h", details=details)
        return Source(_meta(found.namespace or self._selection.namespace or "default", found.name), spec)

    def _wants(self, manifest: Mapping[str, Any], cluster_id: str) -> bool:
        named = self._selection.name in (None, cluster_id, manifest["metadata"]["name"])
        return named and self._selects(manifest["metadata"]["labels"])

    async def _read_source(self, found: DeclaredSource, http: Http) -> list[_Read]:
        source = self._source(found)
        try:
            new_reader = self._credentials.reader_factory(found, http)
            readers = {location: new_reader(location=location) for location in source.spec.polled_locations}
        except ProviderError as error:
            self._failed(found.title, error.fault, source)
            return []
        reads = (self._read_location(found, source, *each) for each in readers.items())
        return list(chain(*await asyncio.gather(*reads)))

    async def _read_location(
        self, found: DeclaredSource, source: Source, location: str, reader: Reader
    ) -> list[_Read]:
        def wants(cluster_id: str) -> bool:
            return cluster_id == UNNAMED or self._wants(
                cluster_manifest(source, location, cluster_id), cluster_id
            )

        poller = await poll_once(source, location, reader, wants=wants)
        where, listed = f"{location} of {found.title}" if location else found.title, poller.list_state
        if fault := listed.observation.fault:
            self._failed(where if listed.listing is None else f"all of {where}", fault, source)
        if listed.listing and (unnamed := listed.listing.unnamed):
            message = f"In {where}, {count(unnamed, 'cluster')} without a usable name cannot be shown."
            self.warnings.append(DocumentWarning(reason=READ_FAILED, message=message))
        seen = {id_: poller.observation(id_) for id_ in poller.states}
        for id_, observation in seen.items():
            if observation.fault:
                self._failed(f"cluster {id_} in {where}", observation.fault, source)
        return [
            _Read(found, location, id_, observation)
            for id_, observation in seen.items()
            if not isinstance(observation.result, Excluded)
        ]


def _unused(name: str, taken: set[str]) -> str:
    """Many a site calls its cluster `cluster`."""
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


def _judged(source: Source, name: str, spec: ClusterSpec, observation: Observation) -> ClusterObject:
    """The object that discovery would make, with its first status."""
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


def _omitted_nodes(sighting: _Sighting) -> Sequence[Node]:
    cluster, observation = sighting.cluster, sighting.observation
    if not (cluster.status.nodes_omitted and isinstance(observation.result, Packed)):
        return ()
    details = Details.unpack(sighting.source.spec.polled_details, observation)
    nodes = join_nodes(
        observation.result.unpack(),
        details=details,
        known=ClusterStatus(),
        now=cluster.now,
        empty_list_unconfirmed=False,
    )
    return nodes or ()
