"""The documents of `incidents` and `report`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from trainingclusters.api.incident import IncidentType, Outcome
from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.incidents import (
    ClusterCost,
    Gap,
    IncidentList,
    ListedIncident,
    RepeatHost,
    Report,
)
from trainingclusters.cli.reports.accounting import (
    Account,
    Outage,
    Record,
    outages,
    seconds,
    union,
    without_doubles,
)
from trainingclusters.model.base import to_second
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


@dataclass(frozen=True, kw_only=True)
class Records:
    """What was found in the API server."""

    scope: str
    records: Sequence[Record]
    implied: Sequence[Record] = ()
    """An `Unobserved` for each location whose sources have expired, as no operator is there to write one."""
    caveats: tuple[Caveat, ...] = ()
    now: datetime


def incident_list(
    found: Records,
    *,
    since: datetime | None,
    until: datetime | None,
    nodes: Collection[str],
    hosts: Collection[str],
) -> IncidentList:
    wanted = [
        record
        for record in found.records
        if (since is None or record.spec.end is None or record.spec.end >= since)
        and (until is None or record.spec.start_time <= until)
        and (not nodes or record.spec.node_name in nodes)
        and (not hosts or record.spec.host in hosts)
    ]
    records = sorted(without_doubles(wanted, found.now), key=lambda each: (each.spec.start_time, each[:2]))
    items = (
        ListedIncident.model_construct(**vars(spec), namespace=ns, name=name) for ns, name, spec in records
    )
    return IncidentList(time=found.now, warnings=found.caveats, items=tuple(items))


def cost_report(found: Records, *, since: datetime, until: datetime) -> Report:
    window = to_second(min(since, found.now)), to_second(min(until, found.now))
    records = [*found.records, *found.implied]
    account = Account(records, window, to_second(found.now))
    inside = [
        each for each in outages(records, found.now) if any(account.touches(one.spec) for one in each.records)
    ]
    rows: dict[tuple[Identity, str | None], list[Outage]] = defaultdict(list)
    for outage in inside:
        rows[outage.cluster, outage.known("reservation")].append(outage)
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
        scope=found.scope,
        method=METHOD,
        clusters=tuple(sorted(costs, key=lambda each: (-each.lost_accelerator_seconds, each.to_json()))),
        repeat_hosts=tuple(
            sorted(_repeat_hosts(inside, account), key=lambda each: (-each.failures, each.host))
        ),
        unobserved=gaps,
        warnings=(*found.caveats, *_caveats(inside)),
    )


def _cost(
    cluster: Identity,
    reservation: str | None,
    of_row: Sequence[Outage],
    account: Account,
    *,
    until: datetime,
    namespaces: Collection[str],
) -> ClusterCost:
    times = [(outage.known("accelerators") or 0, *account.down(outage)) for outage in of_row]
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


def _repeat_hosts(inside: Sequence[Outage], account: Account) -> Iterator[RepeatHost]:
    by_host: dict[str, list[Outage]] = defaultdict(list)
    for outage in inside:
        if (host := outage.known("host")) and any(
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
                    (each.known("accelerators") or 0) * account.down(each)[0] for each in failed
                ),
                clusters=_distinct(failed, "cluster_id"),
                nodes=_distinct(failed, "node_name"),
                causes=_distinct(failed, "cause"),
            )


def _distinct(some: Sequence[Outage], field: str) -> tuple[str, ...]:
    return tuple(sorted({each.known(field) for each in some} - {None}))


def _gaps(records: Sequence[Record], account: Account) -> Iterator[Gap]:
    blind: dict[tuple[str, Identity], list[Record]] = defaultdict(list)
    gaps = (each for each in records if each.spec.type == IncidentType.UNOBSERVED)
    for record in sorted(gaps, key=lambda each: each.spec.start_time):
        if account.touches(record.spec):
            blind[record.namespace, record.spec.identity].append(record)
    for (namespace, subject), some in blind.items():
        periods = union(account.inside(each.spec) for each in some)
        yield Gap(
            **subject._asdict(),
            namespace=namespace,
            periods=len(periods),
            seconds=seconds(periods),
            detail=some[-1].spec.detail,
        )


def _caveats(inside: Sequence[Outage]) -> Iterator[Caveat]:
    if number := sum(any(one.spec.outcome == Outcome.UNTRACKED for one in each.records) for each in inside):
        message = f"Watching stopped during {count(number, 'outage')}. Only the time watched counts."
        yield Caveat(reason="Untracked", message=message)
    if number := sum(each.known("accelerators") is None for each in inside):
        message = (
            f"For {count(number, 'outage')}, the node's accelerators are not known, and so count as none."
        )
        yield Caveat(reason="AcceleratorsUnknown", message=message)
