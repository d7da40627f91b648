"""Reads the records that a command selects, and finds out whether an operator is still writing them."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from trainingclusters.api.availability import AVAILABILITY_DETAIL
from trainingclusters.api.incident import INCIDENTS_DETAIL, MAX_CLOSED, IncidentSpec, IncidentType
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, INCIDENT, SOURCE
from trainingclusters.api.meta import Key
from trainingclusters.api.source import SourceSpec, SourceStatus
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.clusters import ClusterObject, RemoteCluster, aliases_of
from trainingclusters.cli.loading.listing import list_records
from trainingclusters.cli.loading.records import (
    IncidentRecord,
    LoadedIncidents,
    SpecT,
    StoredRecord,
    StretchRecord,
)
from trainingclusters.cli.loading.stored import list_if_allowed
from trainingclusters.cli.loading.stretches import list_stretches, with_reach
from trainingclusters.cli.options import Selection
from trainingclusters.errors import Fatal, KubeError, Missing
from trainingclusters.kube.client import JsonObject, Kube
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import State
from trainingclusters.model.identity import Aliases, Identity
from trainingclusters.wording import count, join_truncated

NamespacedLocation = tuple[str, Identity]
Sources = Mapping[Key, tuple[SourceSpec, SourceStatus]]

_IDENTITY_FIELDS = ("provider", "project", "endpoint", "remote", "state")


async def list_incidents(kube: Kube, selection: Selection, *, for_report: bool = False) -> LoadedIncidents:
    """Returns the selected incidents.

    `for_report` adds the stretches. It also adds the `Unobserved` records of whole locations that concern the
    selected records, which lack a cluster's labels and so are missed by a selector.
    """
    namespace = EVERYWHERE if selection.all_namespaces else selection.namespace or kube.namespace
    now = datetime.now(UTC)
    gaps: list[IncidentRecord] = []
    stretches: list[StretchRecord] = []
    listing = _list_incidents(kube, namespace, {"labelSelector": selection.selector or ""}, now)
    if for_report:
        # Side by side, one kind's page is parsed while the API server prepares the other's.
        (records, warnings), (stretches, more) = await asyncio.gather(
            listing, list_stretches(kube, namespace, selection.selector, now)
        )
        warnings += more
        if selection.selector:
            gaps, _ = await _list_incidents(kube, namespace, {"fieldSelector": "spec.type=Unobserved"}, now)
    else:
        records, warnings = await listing
    objects = await _list_cluster_identities(kube, namespace, now)
    aliases = _aliases(objects, [*records, *gaps, *stretches])
    records, gaps = _with_canonical_identities(records, aliases), _with_canonical_identities(gaps, aliases)
    stretches = _with_canonical_identities(stretches, aliases)
    models = _models(records, stretches)
    recorded = {each.spec.identity.whole_cluster for some in (records, stretches) for each in some}
    scope = f"namespace {namespace}" if namespace else "all namespaces"
    locations, named = None, set()
    if selection.selector:
        scope, locations = f"{scope}, labels {selection.selector}", {each.whole_location for each in recorded}
        chosen, have = recorded | locations, {each[:2] for each in records}
        records += [
            each
            for each in gaps
            if each[:2] not in have and (each.spec.identity in chosen if chosen else not each.spec.cluster_id)
        ]
    if selection.name:
        named = _identities_named(selection.name, objects, recorded, aliases)
        scope, locations = f"{selection.name} in {scope}", {each.whole_location for each in named}
        chosen = named | locations
        records = [each for each in records if each.spec.identity.whole_cluster in chosen]
        stretches = [each for each in stretches if each.spec.identity in named]
    sources = await _list_sources(kube, namespace, warnings)
    stretches = with_reach(stretches, {key: status for key, (_, status) in (sources or {}).items()}, now)
    implied, mirrored = [], set()
    if sources is not None:
        by_location = _by_location(sources, aliases)
        watched = {key: each for key, each in by_location.items() if not locations or key[1] in locations}
        implied = list(_implied_gaps(watched, stretches, now))
        if not (selection.selector or selection.name):  # A selector is about the labels of records.
            mirrored = _mirrored(objects, watched, aliases)
        warnings += _unwatched_warnings(records, implied, watched, has_stretches=bool(stretches))
    return LoadedIncidents(
        scope=scope,
        records=records,
        implied=implied,
        stretches=stretches,
        named=named,
        mirrored=mirrored,
        models=models,
        warnings=tuple(warnings),
        now=now,
    )


def _models(incidents: Sequence[IncidentRecord], stretches: Sequence[StretchRecord]) -> set[str]:
    found = {step.model for each in stretches for step in each.spec.steps}
    for _, _, spec in incidents:
        found.update(spec.accelerator_mix or [spec.accelerator_model])
    return set(filter(None, found))


async def _list_cluster_identities(kube: Kube, namespace: str, now: datetime) -> list[ClusterObject]:
    """Returns the TrainingClusters with only their state and identity, which tells what belongs together."""
    objects = []
    for body in await list_if_allowed(kube, CLUSTER.path(namespace)) or ():
        status = {key: value for key, value in body.get("status", {}).items() if key in _IDENTITY_FIELDS}
        with suppress(Fatal):
            objects.append(ClusterObject.from_wire({**body, "status": status}, now=now))
    return objects


def _mirrored(
    objects: Sequence[ClusterObject], locations: Collection[NamespacedLocation], aliases: Aliases
) -> set[tuple[str, Identity]]:
    """Returns the remote clusters that exist in the watched `locations`, each with a namespace."""
    existing = (each for each in objects if each.status.remote and each.status.state != State.NOT_FOUND)
    found = ((each.meta.namespace, aliases.resolve(each.identity)) for each in existing)
    return {(namespace, each) for namespace, each in found if (namespace, each.whole_location) in locations}


def _aliases(objects: Sequence[ClusterObject], records: Sequence[StoredRecord[Any]]) -> Aliases:
    aliases = aliases_of(objects)
    for each in records:
        aliases.learn(each.spec.identity, each.spec.project_number)
    return aliases


def _with_canonical_identities(
    records: Sequence[StoredRecord[SpecT]], aliases: Aliases
) -> list[StoredRecord[SpecT]]:
    """Respells the records so that a project has one name, whether a source gave its ID or its number."""
    return [
        each._replace(spec=each.spec.with_identity(aliases.resolve(each.spec.identity))) for each in records
    ]


async def _list_incidents(
    kube: Kube, namespace: str, params: Mapping[str, str], now: datetime
) -> tuple[list[IncidentRecord], list[DocumentWarning]]:
    try:
        return await list_records(
            kube,
            INCIDENT,
            namespace,
            params,
            max_closed=MAX_CLOSED,
            if_thinned="Short outages may be missing.",
            now=now,
        )
    except KubeError as error:
        if error.status != 404:
            raise
        raise Missing(f"The cluster at {kube.server} has no TrainingIncident CRD. {CRD_FIX}") from None


async def list_node_incidents(kube: Kube, remote: RemoteCluster, name: str) -> list[IncidentRecord] | None:
    """Returns the records of a node and of its host, or None if they cannot be listed."""
    cluster, node = remote.cluster, remote.node(name)
    host = node.topology.host if node and node.topology else None
    path = INCIDENT.path(cluster.meta.namespace)
    records: dict[str, JsonObject] = {}
    for field, value in {"nodeName": name, "host": host}.items():
        if value:
            selector = f"spec.{field}=" + re.sub(r"([\\,=])", r"\\\1", value)
            bodies = await list_if_allowed(kube, path, fieldSelector=selector)
            if bodies is None:
                return None
            records |= {each["metadata"]["name"]: each["spec"] for each in bodies}
    found = []
    for record, body in records.items():
        with suppress(ValidationError):
            found.append(IncidentRecord(cluster.meta.namespace, record, IncidentSpec.model_validate(body)))
    aliases = _aliases([cluster], found)
    own = aliases.resolve(cluster.identity._replace(node_name=name))
    return [
        each
        for each in _with_canonical_identities(found, aliases)
        if each.spec.identity == own or (host and each.spec.host == host)
    ]


def _identities_named(
    name: str, objects: Sequence[ClusterObject], recorded: Collection[Identity], aliases: Aliases
) -> set[Identity]:
    """Returns the remote clusters that objects of this name mirror, or else those with this ID."""
    mirrored = [(each.meta.name, aliases.resolve(each.identity)) for each in objects if each.status.provider]
    known = {each for each in (*recorded, *(cluster for _, cluster in mirrored)) if each.cluster_id}
    clusters = {cluster for each, cluster in mirrored if each == name}
    if not (clusters := clusters or {each for each in known if each.cluster_id == name}):
        ids = join_truncated(sorted({each.cluster_id or "" for each in known})) or "none"
        raise Fatal(f"No TrainingCluster or record has the name or the cluster ID {name}. They have: {ids}.")
    return clusters


async def _list_sources(kube: Kube, namespace: str, warnings: list[DocumentWarning]) -> Sources | None:
    """Returns None if the sources cannot be listed."""
    if (bodies := await list_if_allowed(kube, SOURCE.path(namespace))) is None:
        message = "The sources cannot be listed, so it is not known whether records are still being kept."
        warnings.append(DocumentWarning(reason="SourcesUnknown", message=message))
        return None
    sources, unrecorded = {}, {}
    for body in bodies:
        key = body["metadata"]["namespace"], body["metadata"]["name"]
        with suppress(ValidationError):
            status = SourceStatus.model_validate(body["status"])
            sources[key] = SourceSpec.model_validate(body["spec"]), status
            for entry in status.unavailable:
                if entry.detail in (INCIDENTS_DETAIL, AVAILABILITY_DETAIL):
                    unrecorded[entry.detail] = f"Source {key[1]} says: {entry.message}"
    warnings += (
        DocumentWarning(reason="NotRecorded", message=each) for each in dict.fromkeys(unrecorded.values())
    )
    return sources


def _by_location(sources: Sources, aliases: Aliases) -> dict[NamespacedLocation, list[SourceStatus]]:
    """Returns the statuses of each location's unsuspended sources."""
    statuses = defaultdict(list)
    for (namespace, _), (spec, status) in sources.items():
        for location in () if spec.suspend else spec.polled_locations:
            statuses[namespace, aliases.resolve(spec.identity(location))].append(status)
    return statuses


def _implied_gaps(
    sources: Mapping[NamespacedLocation, Sequence[SourceStatus]],
    stretches: Sequence[StretchRecord],
    now: datetime,
) -> Iterator[IncidentRecord]:
    """A source does not store every read, so a stretch that a clean stop closed may show a later one."""
    ends: dict[NamespacedLocation, list[datetime]] = defaultdict(list)
    for namespace, _, stretch in stretches:
        ends[namespace, stretch.identity.whole_location].append(min(stretch.observed_until, now))
    for (namespace, location), statuses in sources.items():
        reads = [each.last_sync_time for each in statuses if each.last_sync_time]
        if reads and not any(each.valid_until and each.valid_until > now for each in statuses):
            spec = IncidentSpec(
                **location._asdict(),
                type=IncidentType.UNOBSERVED,
                state="Open",
                start_time=max(reads + ends[namespace, location]),
                detail="The source's status has expired: no operator is reading it.",
            )
            yield IncidentRecord(namespace, "", spec)


def _unwatched_warnings(
    records: Sequence[IncidentRecord],
    implied: Sequence[IncidentRecord],
    sources: Mapping[NamespacedLocation, Sequence[SourceStatus]],
    *,
    has_stretches: bool,
) -> Iterator[DocumentWarning]:
    if implied:
        last = stamp(max(each.spec.start_time for each in implied))
        where = join_truncated(sorted({each.spec.location for each in implied}))
        message = f"No operator has read {where} since {last}. Nothing later is on record, or counts as lost."
        yield DocumentWarning(reason="Expired", message=message)
    watched = {key for key, statuses in sources.items() if any(each.valid_until for each in statuses)}
    locations = ((each.namespace, each.spec.identity.whole_location) for each in records if each.spec.is_open)
    if number := sum(key not in watched for key in locations):
        message = f"No source is watching {count(number, 'open incident')}. Each counts up to now."
        yield DocumentWarning(reason="Unwatched", message=message)
    if not (records or has_stretches or sources):
        yield DocumentWarning(
            reason="NothingWatched", message="There is no record here, and no source to make one."
        )
