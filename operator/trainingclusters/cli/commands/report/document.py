"""The document of `report`, and how it is built from the incident records."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from statistics import median

from trainingclusters.api.incident import IncidentType, Outcome
from trainingclusters.cli.commands.report.accounting import TimeAccount, total_seconds, union
from trainingclusters.cli.documents import Document, DocumentWarning
from trainingclusters.cli.loading.records import IncidentRecord, LoadedIncidents, Outage, group_into_outages
from trainingclusters.model.base import Model, Time, to_second
from trainingclusters.model.identity import Identity
from trainingclusters.wording import count

METHOD = (
    "The provider's API is polled. An outage runs from the first read that shows a compute node down to the"
    " first that shows it ready, so both ends are up to one poll late, and a shorter outage may be missed.",
    "Lost time is the time inside the window in which a node was down, times its accelerators. Maintenance is"
    " shown apart. Time in which nothing could be read is neither lost nor delivered.",
    "The median time to recover is of the whole length of the unplanned outages that ended in the window with"
    " the node back or replaced.",
    "Nothing is known of a time in which no source watched a cluster, of a signal that the source does not"
    " read, or of an outage that ended longer ago than records are kept (by default 90 days).",
)


class ClusterLocation(Model):
    provider: str
    project: str | None
    location: str
    cluster_id: str | None
    fingerprint: str | None = None


class ClusterCost(ClusterLocation):
    """The cost of the outages of one cluster's nodes in one reservation, or in none."""

    reservation: str | None
    outages: int
    planned_outages: int
    """How many of the `outages` were maintenance."""
    open: int
    lost_accelerator_seconds: int
    planned_accelerator_seconds: int
    """The time in maintenance, which is not part of `lost_accelerator_seconds`."""
    lost_node_seconds: int
    median_recovery_seconds: int | None
    unobserved_seconds: int


class RepeatHost(Model):
    """A physical host that failed more than once."""

    host: str
    failures: int
    last_failure_time: Time
    lost_accelerator_seconds: int
    clusters: tuple[str, ...]
    nodes: tuple[str, ...]
    causes: tuple[str, ...]


class Gap(ClusterLocation):
    """The time in which one namespace could not observe a location or a cluster."""

    namespace: str
    periods: int
    seconds: int
    detail: str | None
    """Why the latest of the periods was unobserved."""


class Report(Document):
    kind: str = "Report"
    since: Time
    until: Time
    scope: str
    method: tuple[str, ...]
    clusters: tuple[ClusterCost, ...]
    repeat_hosts: tuple[RepeatHost, ...]
    unobserved: tuple[Gap, ...]


def build_report(loaded: LoadedIncidents, *, since: datetime, until: datetime) -> Report:
    window = to_second(min(since, loaded.now)), to_second(min(until, loaded.now))
    records = [*loaded.records, *loaded.implied]
    account = TimeAccount(records, window, to_second(loaded.now))
    inside = [
        each
        for each in group_into_outages(records, loaded.now)
        if any(account.touches(one.spec) for one in each.records)
    ]
    rows: dict[tuple[Identity, str | None], list[Outage]] = defaultdict(list)
    for outage in inside:
        rows[outage.cluster, outage.first_known("reservation")].append(outage)
    gaps = tuple(_gaps(records, account))
    with_rows = {cluster for cluster, _ in rows}
    namespaces: dict[Identity, set[str]] = defaultdict(set)
    for namespace, _, spec in records:
        if spec.cluster_id and account.touches(spec):
            namespaces[cluster := spec.identity.whole_cluster].add(namespace)
            if cluster not in with_rows:
                rows[cluster, None] = []
    costs = (
        _cost(*key, each, account, until=window[1], namespaces=namespaces[key[0]])
        for key, each in rows.items()
    )
    return Report(
        since=window[0],
        until=window[1],
        scope=loaded.scope,
        method=METHOD,
        clusters=tuple(sorted(costs, key=lambda each: (-each.lost_accelerator_seconds, each.to_json()))),
        repeat_hosts=tuple(
            sorted(_repeat_hosts(inside, account), key=lambda each: (-each.failures, each.host))
        ),
        unobserved=gaps,
        warnings=(*loaded.warnings, *_warnings(inside)),
    )


def _cost(
    cluster: Identity,
    reservation: str | None,
    of_row: Sequence[Outage],
    account: TimeAccount,
    *,
    until: datetime,
    namespaces: Collection[str],
) -> ClusterCost:
    times = [(outage.first_known("accelerators") or 0, *account.downtime(outage)) for outage in of_row]
    ended = (each for each in of_row if not each.planned and each.last.end and each.last.end <= until)
    recoveries = [took for each in ended if (took := each.seconds_to_recover) is not None]
    return ClusterCost(
        **cluster._asdict(),
        reservation=reservation,
        outages=len(of_row),
        planned_outages=sum(each.planned for each in of_row),
        open=sum(each.last.is_open for each in of_row),
        lost_accelerator_seconds=sum(accelerators * lost for accelerators, lost, _ in times),
        planned_accelerator_seconds=sum(accelerators * planned for accelerators, _, planned in times),
        lost_node_seconds=sum(lost for _, lost, _ in times),
        median_recovery_seconds=round(median(recoveries)) if recoveries else None,
        unobserved_seconds=account.unobserved(cluster, namespaces),
    )


def _repeat_hosts(inside: Sequence[Outage], account: TimeAccount) -> Iterator[RepeatHost]:
    by_host: dict[str, list[Outage]] = defaultdict(list)
    for outage in inside:
        if (host := outage.first_known("host")) and any(
            one.spec.type == IncidentType.FAILURE for one in outage.records
        ):
            by_host[host].append(outage)
    for host, failed in by_host.items():
        # VMs that went down together are one failure of their host.
        if len(starts := {each.first.start_time for each in failed}) > 1:
            yield RepeatHost(
                host=host,
                failures=len(starts),
                last_failure_time=max(starts),
                lost_accelerator_seconds=sum(
                    (each.first_known("accelerators") or 0) * account.downtime(each)[0] for each in failed
                ),
                clusters=_distinct(failed, "cluster_id"),
                nodes=_distinct(failed, "node_name"),
                causes=_distinct(failed, "cause"),
            )


def _distinct(some: Sequence[Outage], field: str) -> tuple[str, ...]:
    return tuple(sorted({each.first_known(field) for each in some} - {None}))


def _gaps(records: Sequence[IncidentRecord], account: TimeAccount) -> Iterator[Gap]:
    by_location: dict[tuple[str, Identity], list[IncidentRecord]] = defaultdict(list)
    gaps = (each for each in records if each.spec.type == IncidentType.UNOBSERVED)
    for record in sorted(gaps, key=lambda each: each.spec.start_time):
        if account.touches(record.spec):
            by_location[record.namespace, record.spec.identity].append(record)
    for (namespace, subject), some in by_location.items():
        periods = union(account.clip(each.spec) for each in some)
        yield Gap(
            **subject._asdict(),
            namespace=namespace,
            periods=len(periods),
            seconds=total_seconds(periods),
            detail=some[-1].spec.detail,
        )


def _warnings(inside: Sequence[Outage]) -> Iterator[DocumentWarning]:
    if number := sum(any(one.spec.outcome == Outcome.UNTRACKED for one in each.records) for each in inside):
        message = f"Watching stopped during {count(number, 'outage')}. Only the time watched counts."
        yield DocumentWarning(reason="Untracked", message=message)
    if number := sum(each.first_known("accelerators") is None for each in inside):
        message = (
            f"For {count(number, 'outage')}, the node's accelerators are not known, and so count as none."
        )
        yield DocumentWarning(reason="AcceleratorsUnknown", message=message)
