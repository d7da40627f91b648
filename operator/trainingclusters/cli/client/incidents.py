"""Reads the incident records from the API server, and finds out whether anyone is still keeping them."""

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
from trainingclusters.cli.client.objects import optional
from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.options import Selection
from trainingclusters.cli.reports.accounting import Record
from trainingclusters.cli.reports.incidents import Records
from trainingclusters.cli.reports.stored import StoredCluster, aliases_of
from trainingclusters.errors import Fatal, KubeError, Missing
from trainingclusters.kube.client import Document, Kube
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.model.base import stamp
from trainingclusters.model.identity import Aliases, Identity
from trainingclusters.wording import count, join_truncated

Place = tuple[str, Identity]

_IDENTIFYING = ("provider", "project", "endpoint", "remote")


async def read(kube: Kube, selection: Selection, *, with_gaps: bool = False) -> Records:
    """`with_gaps` keeps the `Unobserved` records of the chosen locations, though a selector lacks them."""
    namespace, now = (
        EVERYWHERE if selection.everywhere else selection.namespace or kube.namespace,
        datetime.now(UTC),
    )
    caveats: list[Caveat] = []
    records = await _list(kube, namespace, {"labelSelector": selection.selector or ""}, caveats)
    gaps = []
    if selection.selector and with_gaps:
        gaps = await _list(kube, namespace, {"fieldSelector": "spec.type=Unobserved"}, [])
    mirrors = await _mirrors(kube, namespace, now)
    aliases = _aliases(mirrors, [*records, *gaps])
    records, gaps = _respelled(records, aliases), _respelled(gaps, aliases)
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
        clusters = _named(selection.name, mirrors, records, aliases)
        scope, locations = f"{selection.name} in {scope}", {each.whole_location for each in clusters}
        chosen = clusters | locations
        records = [each for each in records if each.spec.identity.whole_cluster in chosen]
    sources = await _sources(kube, namespace, aliases, caveats)
    implied = []
    if sources is not None:
        watched = {place: each for place, each in sources.items() if not locations or place[1] in locations}
        implied = list(_expired(watched, now))
        caveats += _unattended(records, implied, watched)
    return Records(scope=scope, records=records, implied=implied, caveats=tuple(caveats), now=now)


async def _mirrors(kube: Kube, namespace: str, now: datetime) -> list[StoredCluster]:
    """The TrainingClusters, as far as they can be read. They tell which records are of one cluster."""
    mirrors = []
    for body in await optional(kube, CLUSTER.path(namespace)) or ():
        status = {key: value for key, value in body.get("status", {}).items() if key in _IDENTIFYING}
        with suppress(Fatal):
            mirrors.append(StoredCluster.from_wire({**body, "status": status}, now=now))
    return mirrors


def _aliases(mirrors: Sequence[StoredCluster], records: Sequence[Record]) -> Aliases:
    aliases = aliases_of(mirrors)
    for each in records:
        aliases.learn(each.spec.identity, each.spec.project_number)
    return aliases


def _respelled(records: Sequence[Record], aliases: Aliases) -> list[Record]:
    return [
        each._replace(spec=each.spec.with_identity(aliases.resolve(each.spec.identity))) for each in records
    ]


async def _list(kube: Kube, namespace: str, params: Mapping[str, str], caveats: list[Caveat]) -> list[Record]:
    records, spoilt, thinned = [], [], set()
    try:
        async for body in kube.items(INCIDENT.path(namespace), params=params):
            metadata = body["metadata"]
            if THINNED_ANNOTATION in metadata.get("annotations", ()):
                thinned.add(metadata["namespace"])
            try:
                spec = IncidentSpec.model_validate(body.get("spec"))
                records.append(Record(metadata["namespace"], metadata["name"], spec))
            except ValidationError:
                spoilt.append(metadata["name"])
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
        caveats.append(Caveat(reason="Thinned", message=message))
    if spoilt:
        names = join_truncated(spoilt)
        message = f"{count(len(spoilt), 'record')} cannot be read, and may have been edited: {names}."
        caveats.append(Caveat(reason="Unreadable", message=message))
    return records


async def of_node(kube: Kube, cluster: StoredCluster, name: str, host: str | None) -> list[Record] | None:
    """The records of a node and of its host. None if they cannot be listed."""
    records: dict[str, Document] = {}
    for field, value in {"nodeName": name, "host": host}.items():
        if value:
            selector = f"spec.{field}=" + re.sub(r"([\\,=])", r"\\\1", value)
            if (
                bodies := await optional(kube, INCIDENT.path(cluster.meta.namespace), fieldSelector=selector)
            ) is None:
                return None
            records |= {each["metadata"]["name"]: each["spec"] for each in bodies}
    found = []
    for record, body in records.items():
        with suppress(ValidationError):
            found.append(Record(cluster.meta.namespace, record, IncidentSpec.model_validate(body)))
    aliases = _aliases([cluster], found)
    own = aliases.resolve(cluster.identity._replace(node_name=name))
    return [
        each
        for each in _respelled(found, aliases)
        if each.spec.identity == own or (host and each.spec.host == host)
    ]


def _named(
    name: str, mirrors: Sequence[StoredCluster], records: Sequence[Record], aliases: Aliases
) -> set[Identity]:
    """The remote cluster that an object of this name mirrors, or else those that have it as their ID."""
    clusters = {
        aliases.resolve(each.identity) for each in mirrors if each.meta.name == name and each.status.provider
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


async def _sources(
    kube: Kube, namespace: str, aliases: Aliases, caveats: list[Caveat]
) -> dict[Place, list[SourceStatus]] | None:
    """The statuses of the unsuspended sources of each location."""
    if (bodies := await optional(kube, SOURCE.path(namespace))) is None:
        message = "The sources cannot be listed, so it is not known whether records are still being kept."
        caveats.append(Caveat(reason="SourcesUnknown", message=message))
        return None
    sources, unrecorded = defaultdict(list), None
    for body in bodies:
        with suppress(ValidationError):
            spec, status = (
                SourceSpec.model_validate(body["spec"]),
                SourceStatus.model_validate(body["status"]),
            )
            for location in () if spec.suspend else spec.polled_locations:
                sources[body["metadata"]["namespace"], aliases.resolve(spec.identity(location))].append(
                    status
                )
            for entry in (each for each in status.unavailable if each.detail == INCIDENTS_DETAIL):
                unrecorded = f"Source {body['metadata']['name']} says: {entry.message}"
    if unrecorded:
        caveats.append(Caveat(reason="NotRecorded", message=unrecorded))
    return sources


def _expired(sources: Mapping[Place, Sequence[SourceStatus]], now: datetime) -> Iterator[Record]:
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
            yield Record(namespace, "", spec)


def _unattended(
    records: Sequence[Record], implied: Sequence[Record], sources: Mapping[Place, Sequence[SourceStatus]]
) -> Iterator[Caveat]:
    if implied:
        last = stamp(max(each.spec.start_time for each in implied))
        where = join_truncated(sorted({each.spec.location for each in implied}))
        message = f"No operator has read {where} since {last}. Nothing later is on record, or counts as lost."
        yield Caveat(reason="Expired", message=message)
    tended = {place for place, statuses in sources.items() if any(each.valid_until for each in statuses)}
    places = ((each.namespace, each.spec.identity.whole_location) for each in records if each.spec.is_open)
    if number := sum(place not in tended for place in places):
        message = f"No source is watching {count(number, 'open incident')}. Each counts up to now."
        yield Caveat(reason="Unwatched", message=message)
    if not (records or sources):
        yield Caveat(reason="NothingWatched", message="There is no record here, and no source to make one.")
