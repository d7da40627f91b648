"""Reads the incident records from the API server, and finds out whether an operator is still writing them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from trainingclusters.api.incident import INCIDENTS_DETAIL, MAX_CLOSED, IncidentSpec, IncidentType
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, INCIDENT, SOURCE
from trainingclusters.api.names import THINNED_ANNOTATION
from trainingclusters.api.source import SourceSpec, SourceStatus
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.clusters import ClusterObject, RemoteCluster, aliases_of
from trainingclusters.cli.loading.records import IncidentRecord, LoadedIncidents
from trainingclusters.cli.loading.stored import list_if_allowed
from trainingclusters.cli.options import Selection
from trainingclusters.errors import Fatal, KubeError, Missing
from trainingclusters.kube.client import JsonObject, Kube
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.model.base import stamp
from trainingclusters.model.identity import Aliases, Identity
from trainingclusters.wording import count, join_truncated

NamespacedLocation = tuple[str, Identity]

_IDENTITY_FIELDS = ("provider", "project", "endpoint", "remote")


async def list_incidents(kube: Kube, selection: Selection, *, with_gaps: bool = False) -> LoadedIncidents:
    """Returns the selected records.

    The `Unobserved` record of a whole location lacks a cluster's labels, so a selector misses it. `with_gaps`
    adds those that concern the selected records.
    """
    namespace = EVERYWHERE if selection.all_namespaces else selection.namespace or kube.namespace
    now = datetime.now(UTC)
    warnings: list[DocumentWarning] = []
    records = await _list_records(kube, namespace, {"labelSelector": selection.selector or ""}, warnings)
    gaps = []
    if selection.selector and with_gaps:
        gaps = await _list_records(kube, namespace, {"fieldSelector": "spec.type=Unobserved"}, [])
    objects = await _list_cluster_identities(kube, namespace, now)
    aliases = _aliases(objects, [*records, *gaps])
    records, gaps = _with_canonical_identities(records, aliases), _with_canonical_identities(gaps, aliases)
    scope = f"namespace {namespace}" if namespace else "all namespaces"
    locations = None
    if selection.selector:
        scope = f"{scope}, labels {selection.selector}"
        locations = {each.spec.identity.whole_location for each in records}
        chosen = {each.spec.identity.whole_cluster for each in records} | locations
        have = {each[:2] for each in records}
        records += [
            each
            for each in gaps
            if each[:2] not in have and (each.spec.identity in chosen if have else not each.spec.cluster_id)
        ]
    if selection.name:
        clusters = _identities_named(selection.name, objects, records, aliases)
        scope, locations = f"{selection.name} in {scope}", {each.whole_location for each in clusters}
        chosen = clusters | locations
        records = [each for each in records if each.spec.identity.whole_cluster in chosen]
    sources = await _source_statuses(kube, namespace, aliases, warnings)
    implied = []
    if sources is not None:
        watched = {key: each for key, each in sources.items() if not locations or key[1] in locations}
        implied = list(_implied_gaps(watched, now))
        warnings += _unwatched_warnings(records, implied, watched)
    return LoadedIncidents(scope=scope, records=records, implied=implied, warnings=tuple(warnings), now=now)


async def _list_cluster_identities(kube: Kube, namespace: str, now: datetime) -> list[ClusterObject]:
    """Returns the TrainingClusters with only their identity, which tells what records belong together."""
    objects = []
    for body in await list_if_allowed(kube, CLUSTER.path(namespace)) or ():
        status = {key: value for key, value in body.get("status", {}).items() if key in _IDENTITY_FIELDS}
        with suppress(Fatal):
            objects.append(ClusterObject.from_wire({**body, "status": status}, now=now))
    return objects


def _aliases(objects: Sequence[ClusterObject], records: Sequence[IncidentRecord]) -> Aliases:
    aliases = aliases_of(objects)
    for each in records:
        aliases.learn(each.spec.identity, each.spec.project_number)
    return aliases


def _with_canonical_identities(records: Sequence[IncidentRecord], aliases: Aliases) -> list[IncidentRecord]:
    """Respells the records so that a project has one name, whether a source gave its ID or its number."""
    return [
        each._replace(spec=each.spec.with_identity(aliases.resolve(each.spec.identity))) for each in records
    ]


async def _list_records(
    kube: Kube, namespace: str, params: Mapping[str, str], warnings: list[DocumentWarning]
) -> list[IncidentRecord]:
    records, unreadable, thinned = [], [], set()
    try:
        async for body in kube.items(INCIDENT.path(namespace), params=params):
            metadata = body["metadata"]
            if THINNED_ANNOTATION in metadata.get("annotations", ()):
                thinned.add(metadata["namespace"])
            try:
                spec = IncidentSpec.model_validate(body.get("spec"))
                records.append(IncidentRecord(metadata["namespace"], metadata["name"], spec))
            except ValidationError:
                unreadable.append(metadata["name"])
    except KubeError as error:
        if error.status != 404:
            raise
        raise Missing(f"The cluster at {kube.server} has no TrainingIncident CRD. {CRD_FIX}") from None
    closed = Counter(each.namespace for each in records if not each.spec.is_open)
    if thinned := thinned | {name for name, number in closed.items() if number >= MAX_CLOSED}:
        message = (
            f"Namespace {join_truncated(sorted(thinned))} has reached the limit of {MAX_CLOSED:,} closed"
            " records, past which the shortest are deleted. Short outages may be missing."
        )
        warnings.append(DocumentWarning(reason="Thinned", message=message))
    if unreadable:
        names = join_truncated(unreadable)
        message = f"{count(len(unreadable), 'record')} cannot be read, and may have been edited: {names}."
        warnings.append(DocumentWarning(reason="Unreadable", message=message))
    return records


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
    name: str, objects: Sequence[ClusterObject], records: Sequence[IncidentRecord], aliases: Aliases
) -> set[Identity]:
    """Returns the remote clusters that objects of this name mirror, or else those with this ID."""
    clusters = {
        aliases.resolve(each.identity) for each in objects if each.meta.name == name and each.status.provider
    }
    clusters = clusters or {
        each.spec.identity.whole_cluster for each in records if each.spec.cluster_id == name
    }
    if not clusters:
        known = (
            join_truncated(sorted({each.spec.cluster_id for each in records if each.spec.cluster_id}))
            or "none"
        )
        raise Fatal(
            f"No TrainingCluster is named {name}, and no record has that cluster ID. They have: {known}."
        )
    return clusters


async def _source_statuses(
    kube: Kube, namespace: str, aliases: Aliases, warnings: list[DocumentWarning]
) -> dict[NamespacedLocation, list[SourceStatus]] | None:
    """Returns the statuses of each location's unsuspended sources, or None if sources cannot be listed."""
    if (bodies := await list_if_allowed(kube, SOURCE.path(namespace))) is None:
        message = "The sources cannot be listed, so it is not known whether records are still being kept."
        warnings.append(DocumentWarning(reason="SourcesUnknown", message=message))
        return None
    sources, unrecorded = defaultdict(list), None
    for body in bodies:
        with suppress(ValidationError):
            spec = SourceSpec.model_validate(body["spec"])
            status = SourceStatus.model_validate(body["status"])
            for location in () if spec.suspend else spec.polled_locations:
                key = body["metadata"]["namespace"], aliases.resolve(spec.identity(location))
                sources[key].append(status)
            for entry in (each for each in status.unavailable if each.detail == INCIDENTS_DETAIL):
                unrecorded = f"Source {body['metadata']['name']} says: {entry.message}"
    if unrecorded:
        warnings.append(DocumentWarning(reason="NotRecorded", message=unrecorded))
    return sources


def _implied_gaps(
    sources: Mapping[NamespacedLocation, Sequence[SourceStatus]], now: datetime
) -> Iterator[IncidentRecord]:
    for (namespace, location), statuses in sources.items():
        reads = [each.last_sync_time for each in statuses if each.last_sync_time]
        if reads and not any(each.valid_until and each.valid_until > now for each in statuses):
            spec = IncidentSpec(
                **location._asdict(),
                type=IncidentType.UNOBSERVED,
                state="Open",
                start_time=max(reads),
                detail="The source's status has expired: no operator is reading it.",
            )
            yield IncidentRecord(namespace, "", spec)


def _unwatched_warnings(
    records: Sequence[IncidentRecord],
    implied: Sequence[IncidentRecord],
    sources: Mapping[NamespacedLocation, Sequence[SourceStatus]],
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
    if not (records or sources):
        yield DocumentWarning(
            reason="NothingWatched", message="There is no record here, and no source to make one."
        )
