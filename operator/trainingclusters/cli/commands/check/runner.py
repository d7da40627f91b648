"""Makes each call that a source would, once, and goes on after a failure to find the next."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TypeVar

from trainingclusters import clock
from trainingclusters.api.cluster import ClusterStatus, Summary
from trainingclusters.api.names import generated_name
from trainingclusters.cli.commands.check.document import Check, DiscoveredCluster, SourceCheck, Step
from trainingclusters.cli.commands.check.shapes import ShapeRecorder
from trainingclusters.cli.loading.credentials import LocalCredentials, explain_fault
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.cli.options import DirectReadOptions
from trainingclusters.cli.sorting import natural_key
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.controllers.cluster.status.facts import build_facts
from trainingclusters.model.base import Packed
from trainingclusters.model.endpoints import LOCAL, Address
from trainingclusters.model.facts import Detail, State
from trainingclusters.model.faults import Fault, Reason, Unavailable
from trainingclusters.model.observation import DetailData, DetailObservation, Listing, Observation, Snapshot
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.http import Http, Reply, Request
from trainingclusters.providers.protocol import Reader
from trainingclusters.wording import count, join_truncated

T = TypeVar("T")

# Where there is no cluster to get, the provider's not-found answer shows that a get is allowed.
ABSENT_ID = "trainingclusters-check"
_FAIL_EVERY_CALL = (Reason.INVALID_CREDENTIALS, Reason.PROVIDER_UNAVAILABLE)


async def check_sources(
    sources: Sequence[LocalSource], options: DirectReadOptions, *, shapes: ShapeRecorder | None
) -> Check:
    credentials = LocalCredentials(sources, options)
    results = [await _SourceChecker(source, shapes).run(credentials) for source in sources]
    return Check(ok=all(each.ok for each in results), sources=tuple(results))


async def _attempt(call: Awaitable[T]) -> T | Fault:
    try:
        return await call
    except ProviderError as error:
        return error.fault


class _SourceChecker:
    """Checks one source. It makes one call at a time, so that each belongs to the step that is under way."""

    def __init__(self, source: LocalSource, shapes: ShapeRecorder | None) -> None:
        self._source, self._spec, self._shapes = source, source.spec, shapes
        self._calls: dict[str, None] = {}
        self._steps: list[Step] = []
        self._clusters: dict[tuple[str, str], DiscoveredCluster] = {}
        self._notes: list[str] = []

    async def run(self, credentials: LocalCredentials) -> SourceCheck:
        source, spec, identity = self._source, self._spec, None
        if source.secret is None:
            self._note_identity()
        async with aclosing(Http(observer=self._observe)) as http:
            origin = credentials.describe(source, http)
            try:
                reader = credentials.reader_factory(source, http)
                # This reader is kept to the end, so that all the others share its token.
                first = reader(location=spec.polled_locations[0])
                identity = await first.identity()
            except ProviderError as error:
                self._record("Credentials", None, Fault(error.reason, explain_fault(error.fault, spec)))
            else:
                for location in spec.polled_locations:
                    await self._check_location(location, partial(reader, location=location))
        self._note_outcome()
        return SourceCheck(
            name=source.name,
            provider=spec.provider,
            project=spec.project,
            credentials=origin,
            identity=identity,
            ok=not self._failed,
            steps=tuple(self._steps),
            clusters=tuple(self._clusters.values()),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    @property
    def _failed(self) -> bool:
        return any(step.result == "Failed" for step in self._steps)

    def _observe(self, request: Request, reply: Reply | None, _: float) -> None:
        self._calls[f"{request.service} {request.operation}"] = None
        if self._shapes and reply:
            self._shapes.add(reply)

    def _record(self, name: str, location: str | None, outcome: object) -> None:
        """Ends a step, which gets the calls made since the last. It has failed if `outcome` is a fault."""
        step = Step(name=name, location=location or None, result="OK", calls=tuple(self._calls))
        if isinstance(outcome, Fault | Unavailable):
            result = "NotOffered" if outcome.reason == Reason.NOT_OFFERED else "Failed"
            step = step.replace(result=result, reason=str(outcome.reason), message=outcome.message)
        elif not step.calls:
            step = step.replace(result="NotTried", message="There is no cluster or node to try it on.")
        self._calls = {}
        self._steps.append(step)

    def _record_unavailable(self, location: str, unavailable: Iterable[Unavailable]) -> None:
        for entry in dict.fromkeys(unavailable):
            self._record(entry.detail, location, entry)

    async def _check_location(self, location: str, new_reader: Callable[[], Reader]) -> None:
        reader = new_reader()
        listing = await _attempt(reader.list())
        self._record("List", location, listing if isinstance(listing, Fault) else listing.fault)
        if isinstance(listing, Fault) and listing.reason in _FAIL_EVERY_CALL:
            return
        snapshots = {} if isinstance(listing, Fault) else await self._read(reader, listing, location)

        # Try the direct get by which the operator confirms an absence. Only a new reader is sure to send one.
        if location:
            known = next(iter(snapshots), ABSENT_ID if self._spec.info.confirms_absence else None)
            self._record("Get", location, await _attempt(new_reader().read(known)) if known else None)
        found = {
            each: await self._check_detail(reader, each, snapshots, location)
            for each in self._spec.polled_details
        }
        for cluster_id, snapshot in snapshots.items():
            of_cluster = {
                detail: DetailObservation(data=data[cluster_id])
                for detail, data in found.items()
                if cluster_id in data
            }
            details = Details.unpack(list(found), Observation(details=of_cluster))
            key = location, cluster_id
            self._clusters[key] = _with_counts(self._clusters[key], snapshot.unpack(), details)

    async def _read(self, reader: Reader, listing: Listing, location: str) -> dict[str, Packed[Snapshot]]:
        snapshots, excluded = {}, 0
        faults: dict[Fault, list[str]] = defaultdict(list)
        unavailable: list[Unavailable] = []
        for cluster_id in sorted(listing.entries, key=natural_key):
            entry = listing.entries[cluster_id]
            if not self._spec.selects(entry.labels):
                excluded += 1
                continue
            result = entry.result or await _attempt(reader.read(cluster_id))
            if result is None:  # It was deleted after the listing.
                continue
            name = generated_name(self._source.name, location, cluster_id)
            found = DiscoveredCluster(
                name=name, location=location or None, cluster_id=cluster_id, state=State.UNKNOWN
            )
            if isinstance(result, Fault):
                faults[result].append(cluster_id)
            else:
                snapshots[cluster_id], snapshot = result, result.unpack()
                unavailable += snapshot.unavailable
                self._notes += filter(None, [snapshot.advice])
            self._clusters[location, cluster_id] = found
        for fault, ids in faults.items():
            self._record(
                "Read", location, Fault(fault.reason, f"For {join_truncated(ids, most=5)}: {fault.message}")
            )
        if self._calls:
            self._record("Read", location, None)
        self._record_unavailable(location, unavailable)
        if excluded:
            self._notes.append(f"matchLabels leaves out {count(excluded, 'cluster')} in {location or 'all'}.")
        if listing.unnamed:
            self._notes.append(f"{location} lists {count(listing.unnamed, 'cluster')} without a usable name.")
        return snapshots

    async def _check_detail(
        self, reader: Reader, detail: Detail, snapshots: Mapping[str, Packed[Snapshot]], location: str
    ) -> Mapping[str, Packed[DetailData]]:
        data = await _attempt(reader.detail(detail, snapshots))
        if detail is Detail.AUDIT and not self._calls:
            # One read of the log serves all of a project's locations.
            self._calls = dict.fromkeys(
                call for step in self._steps if step.name == detail for call in step.calls
            )
        self._record(str(detail), location, data)
        if isinstance(data, Fault):
            return {}
        unavailable = [entry for each in data.values() for entry in each.unpack().unavailable]
        # These are not failures: the operator would read the rest later, or has no room for it.
        unfinished = [g for g in unavailable if g.reason in (Reason.PROVIDER_UNAVAILABLE, Reason.TOO_LARGE)]
        self._notes += [entry.message for entry in unfinished]
        self._record_unavailable(location, (entry for entry in unavailable if entry not in unfinished))
        return data

    def _note_identity(self) -> None:
        spec, namespace = self._spec, self._source.namespace or "NAMESPACE"
        if spec.secret_ref:
            self._notes.append(
                f"The operator will use Secret {spec.secret_ref.name}, which is not in these files."
                " Its identity may have other permissions."
            )
        elif spec.endpoint == LOCAL:
            self._notes.append(
                "The operator will read the cluster that it runs in, as itself."
                f" It must run with --allow-endpoint {namespace}={LOCAL} (the chart value allowedEndpoints)."
            )
        elif spec.info.sign_in:
            self._notes.append(
                "Without a secretRef the operator will use its own identity, which may have other"
                f" permissions. It must run with --ambient-identity {namespace}={spec.project or '*'}"
                " (the chart value ambientIdentities)."
            )
        else:
            message = f"{spec.provider} needs spec.secretRef: the operator has no identity of its own there."
            self._record("Credentials", None, Fault(Reason.INVALID_CREDENTIALS, message))

    def _note_outcome(self) -> None:
        if address := Address.parse(self._spec.endpoint or ""):
            allowed = f"{self._source.namespace or 'NAMESPACE'}={address.origin}"
            self._notes.append(
                f"The operator must run with --allow-endpoint {allowed} (the chart value allowedEndpoints)."
            )
        if self._spec.suspend:
            self._notes.append("The source is suspended, so the operator will make none of these calls.")
        if not self._spec.discovery.enabled:
            self._notes.append("Discovery is off, so only the clusters that you declare will appear.")
        if not self._clusters and not self._failed:
            self._notes.append(
                "No cluster would appear. If you expect one, check the locations and the account."
            )


def _with_counts(found: DiscoveredCluster, snapshot: Snapshot, details: Details) -> DiscoveredCluster:
    """Adds the state and counts that the operator would show, which take the details into account."""
    facts, _ = build_facts(
        snapshot, details=details, known=ClusterStatus(), now=clock.now(), empty_list_unconfirmed=False
    )
    summary = facts.summary or Summary()
    return found.replace(
        cluster_id=found.cluster_id or snapshot.remote.name,
        display_name=snapshot.remote.display_name,
        state=str(snapshot.state),
        nodes=summary.nodes,
        accelerators=summary.accelerators,
    )
