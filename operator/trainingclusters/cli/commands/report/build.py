"""Builds the document of `report` from the records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.incident import DRAINED, IncidentType, Outcome
from trainingclusters.cli.commands.report.document import METHOD, ClusterAccount, Gap, RepeatHost, Report
from trainingclusters.cli.commands.report.downtime import Downtime
from trainingclusters.cli.commands.report.intervals import Interval, subtract, total_seconds, union
from trainingclusters.cli.commands.report.ledger import UNEXPLAINED
from trainingclusters.cli.commands.report.prices import Prices
from trainingclusters.cli.commands.report.rows import cluster_rows, totals
from trainingclusters.cli.commands.report.timeline import Timeline, build_timeline
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.records import IncidentRecord, LoadedIncidents, Outage, group_into_outages
from trainingclusters.model.base import stamp, to_second
from trainingclusters.model.identity import Identity
from trainingclusters.wording import count, join_truncated

DEFAULT_WINDOW = timedelta(days=30)
_NO_PRICES: Prices = {}


def report_window(since: datetime | None, until: datetime | None, now: datetime) -> Interval:
    """Fills in the ends that were not given. A window never reaches past now."""
    end = min(until or now, now)
    return since or end - min(DEFAULT_WINDOW, end - datetime.min.replace(tzinfo=UTC)), end


def build_report(
    loaded: LoadedIncidents, *, since: datetime, until: datetime, prices: Prices = _NO_PRICES
) -> Report:
    window = to_second(min(since, loaded.now)), to_second(min(until, loaded.now))
    records = [*loaded.records, *loaded.implied]
    downtime = Downtime(records, loaded.stretches, window, to_second(loaded.now))
    inside = [
        each
        for each in group_into_outages(records, loaded.now)
        if any(downtime.touches(one.spec) for one in each.records)
    ]
    outages: dict[Identity, list[Outage]] = defaultdict(list)
    for outage in inside:
        outages[outage.cluster].append(outage)
    stretches: dict[Identity, list[AvailabilitySpec]] = defaultdict(list)
    for each in sorted(loaded.stretches, key=lambda each: each.spec.start_time):
        stretches[each.spec.identity].append(each.spec)
    namespaces = _clusters_to_report(loaded, downtime, window)
    timelines = {cluster: build_timeline(stretches[cluster], window) for cluster in namespaces}
    rows = [
        row
        for cluster, timeline in timelines.items()
        for row in cluster_rows(
            cluster,
            timeline,
            outages[cluster],
            downtime=downtime,
            window=window,
            prices=prices,
            latest_keys={
                step.key for each in stretches[cluster][-1:] for step in each.steps if step.has_accelerators
            },
        )
    ]
    rows.sort(key=lambda each: (-each.lost_accelerator_seconds, each.to_json()))
    return Report(
        since=window[0],
        until=window[1],
        scope=loaded.scope,
        method=METHOD,
        totals=tuple(totals(rows, prices)),
        clusters=tuple(rows),
        repeat_hosts=tuple(
            sorted(
                _repeat_hosts(inside, downtime), key=lambda each: (-each.failures, -each.drains, each.host)
            )
        ),
        unobserved=tuple(_gaps(records, downtime)),
        warnings=(
            *loaded.warnings,
            *_coverage_warnings(timelines, namespaces, downtime, window),
            *_row_warnings(rows, priced=bool(prices)),
            *_outage_warnings(inside),
        ),
    )


def _clusters_to_report(
    loaded: LoadedIncidents, downtime: Downtime, window: Interval
) -> dict[Identity, set[str]]:
    """Each cluster that has a record in the window, is still watched or was named, with its namespaces."""
    found: dict[Identity, set[str]] = defaultdict(set, {cluster: set() for cluster in loaded.named})
    for namespace, cluster in loaded.mirrored:
        found[cluster].add(namespace)
    for namespace, _, incident in loaded.records:
        if incident.cluster_id and downtime.touches(incident):
            found[incident.identity.whole_cluster].add(namespace)
    for namespace, _, stretch in loaded.stretches:
        if stretch.open or (stretch.start_time < window[1] and stretch.observed_until > window[0]):
            found[stretch.identity].add(namespace)
    return found


def _repeat_hosts(inside: Sequence[Outage], downtime: Downtime) -> Iterator[RepeatHost]:
    by_host: dict[str, list[Outage]] = defaultdict(list)
    for outage in inside:
        if (host := outage.first_known("host")) and any(
            one.spec.type == IncidentType.FAILURE for one in outage.records
        ):
            by_host[host].append(outage)
    for host, down in by_host.items():
        failed, drained = ([each for each in down if each.drained == wanted] for wanted in (False, True))
        # VMs that went down together are one failure of their host.
        failures, drains = ({each.first.start_time for each in some} for some in (failed, drained))
        if len(failures | drains) > 1:
            yield RepeatHost(
                host=host,
                failures=len(failures),
                last_failure_time=max(failures, default=None),
                drains=len(drains),
                drain_reasons=_distinct(drained, "detail"),
                lost_accelerator_seconds=sum(
                    (each.first_known("accelerators") or 0) * downtime.unplanned_seconds(each)
                    for each in down
                ),
                clusters=_distinct(down, "cluster_id"),
                nodes=_distinct(down, "node_name"),
                causes=tuple(each for each in _distinct(failed, "cause") if each != DRAINED),
            )


def _distinct(some: Sequence[Outage], field: str) -> tuple[str, ...]:
    return tuple(sorted({each.first_known(field) for each in some} - {None}))


def _gaps(records: Sequence[IncidentRecord], downtime: Downtime) -> Iterator[Gap]:
    by_location: dict[tuple[str, Identity], list[IncidentRecord]] = defaultdict(list)
    gaps = (each for each in records if each.spec.type == IncidentType.UNOBSERVED)
    for record in sorted(gaps, key=lambda each: each.spec.start_time):
        if downtime.touches(record.spec):
            by_location[record.namespace, record.spec.identity].append(record)
    for (namespace, subject), some in by_location.items():
        periods = union(downtime.clip(each.spec) for each in some)
        yield Gap(
            **subject._asdict(),
            namespace=namespace,
            periods=len(periods),
            seconds=total_seconds(periods),
            detail=some[-1].spec.detail,
        )


def _coverage_warnings(
    timelines: Mapping[Identity, Timeline],
    namespaces: Mapping[Identity, Collection[str]],
    downtime: Downtime,
    window: Interval,
) -> Iterator[DocumentWarning]:
    """Warns of unobserved time that no `Unobserved` incident explains, and of counts that are not known."""
    uncovered = []
    for cluster, timeline in timelines.items():
        gaps = (gap for each in namespaces[cluster] for gap in downtime.gaps_of(each, cluster))
        if any(subtract(window, union([*timeline.observed, *gaps]))):
            uncovered.append(cluster)
    if first := min((each.observed[0][0] for each in timelines.values() if each.observed), default=None):
        earliest = f" Nothing was observed before {stamp(first)}." if first > window[0] else ""
        message = (
            f"No record covers part of this time for {_ids(uncovered)}, so that part is unobserved and"
            f" availability is of the rest.{earliest}"
        )
    else:
        message = (
            "No record of availability covers this time, so all of it is unobserved. It may be before the"
            " first poll or longer ago than records are kept, or the nodes or their Health could not be read."
        )
    if uncovered or not timelines:
        yield DocumentWarning(reason="NotCovered", message=message)
    if unknown := [
        cluster
        for cluster, timeline in timelines.items()
        if any(span.step.desired is None for spans in timeline.spans.values() for span in spans)
    ]:
        message = (
            f"The desired accelerators of {_ids(unknown)} were not always known, and availability leaves that"
            " time out."
        )
        yield DocumentWarning(reason="DesiredUnknown", message=message)


def _row_warnings(rows: Sequence[ClusterAccount], *, priced: bool) -> Iterator[DocumentWarning]:
    if unexplained := [row for row in rows if any(each.cause == UNEXPLAINED for each in row.causes)]:
        message = (
            f"No incident explains some of the lost time of {_ids(unexplained)}. Its records may still be"
            " waiting to be stored, or may have been lost. The sums include that time, but the counts of"
            " outages do not."
        )
        yield DocumentWarning(reason="Unexplained", message=message)
    lacking = (row for row in rows if priced and row.lost_accelerator_seconds and row.lost_cost is None)
    if models := sorted({row.accelerator_model or "an unknown model" for row in lacking}):
        message = f"There is no --price for {join_truncated(models)}, so that lost time has no cost."
        yield DocumentWarning(reason="NoPrice", message=message)


def _ids(clusters: Iterable[Identity | ClusterAccount]) -> str:
    return join_truncated(sorted({each.cluster_id or "" for each in clusters}))


def _outage_warnings(inside: Sequence[Outage]) -> Iterator[DocumentWarning]:
    if number := sum(any(one.spec.outcome == Outcome.UNTRACKED for one in each.records) for each in inside):
        message = f"Watching stopped during {count(number, 'outage')}. Only the time watched counts."
        yield DocumentWarning(reason="Untracked", message=message)
    if number := sum(each.first_known("accelerators") is None for each in inside):
        message = (
            f"For {count(number, 'outage')}, the node's accelerators are not known, and so count as none."
        )
        yield DocumentWarning(reason="AcceleratorsUnknown", message=message)
