"""Builds the rows of one cluster, and the totals of each model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import median
from typing import Any

from trainingclusters.api.availability import CapacityKey
from trainingclusters.cli.commands.report.document import Account, CauseTime, ClusterAccount
from trainingclusters.cli.commands.report.downtime import Downtime
from trainingclusters.cli.commands.report.intervals import Interval, total_seconds
from trainingclusters.cli.commands.report.ledger import Cause, Down, Ledger, build_ledger
from trainingclusters.cli.commands.report.prices import Prices, cost
from trainingclusters.cli.commands.report.timeline import Timeline
from trainingclusters.cli.loading.records import Outage
from trainingclusters.model.facts import is_model
from trainingclusters.model.identity import Identity


def cluster_rows(
    cluster: Identity,
    timeline: Timeline,
    outages: Sequence[Outage],
    *,
    downtime: Downtime,
    window: Interval,
    prices: Prices,
    latest_keys: Collection[CapacityKey],
) -> Iterator[ClusterAccount]:
    """Yields a row for each model and reservation. If the window shows none, they are `latest_keys`."""
    # A key with nothing but zeros belongs to a cluster that was being created, or to a pool that has gone.
    counted = [
        key for key, spans in timeline.spans.items() if any(each.step.has_accelerators for each in spans)
    ]
    by_key: dict[CapacityKey, list[tuple[Outage, int]]] = {key: [] for key in counted}
    for outage in outages:
        for model, accelerators in outage.accelerators_by_model.items():
            key = _among(counted, CapacityKey(model, outage.first_known("reservation")))
            by_key.setdefault(key, []).append((outage, accelerators))
    observed = total_seconds(timeline.observed)
    for key in by_key or timeline.spans or latest_keys or [CapacityKey(None, None)]:
        of_row = [outage for outage, _ in by_key.get(key, ())]
        down = [
            Down(part, accelerators, Cause(spec.is_planned, spec.cause or spec.type))
            for outage, accelerators in by_key.get(key, ())
            for part, spec in downtime.parts(outage)
        ]
        ended = (each for each in of_row if not each.planned and each.last.end and each.last.end <= window[1])
        recoveries = [took for each in ended if (took := each.seconds_to_recover) is not None]
        yield ClusterAccount(
            **cluster._asdict(),
            **_sums(key.model, build_ledger(timeline.spans.get(key, ()), down), prices),
            reservation=key.reservation,
            outages=len(of_row),
            planned_outages=sum(each.planned for each in of_row),
            open=sum(each.last.is_open for each in of_row),
            lost_node_seconds=total_seconds(each.during for each in down if not each.cause.planned),
            median_recovery_seconds=round(median(recoveries)) if recoveries else None,
            observed_seconds=observed,
            unobserved_seconds=total_seconds([window]) - observed,
        )


def _among(counted: Collection[CapacityKey], key: CapacityKey) -> CapacityKey:
    """The counted key that an incident belongs to. An incident may say less, as A100 for A100-80GB.

    Accelerators in a row of their own would be lost twice: once there, and once as unexplained.
    """
    if key in counted or key.model is None:
        return key
    fitting = [
        each
        for each in counted
        if is_model(each.model, [key.model]) and key.reservation in (None, each.reservation)
    ]
    return fitting[0] if len(fitting) == 1 else key


def totals(rows: Sequence[ClusterAccount], prices: Prices) -> Iterator[Account]:
    """Yields the sums of each model. Accelerators of different models are never added together."""
    by_model: dict[str | None, list[ClusterAccount]] = defaultdict(list)
    for row in rows:
        if row.accelerator_model or row.desired_accelerator_seconds or row.lost_accelerator_seconds:
            by_model[row.accelerator_model].append(row)
    for model, some in sorted(by_model.items(), key=lambda item: (item[0] is None, item[0])):
        known = [
            each.desired_accelerator_seconds for each in some if each.desired_accelerator_seconds is not None
        ]
        causes: Counter[str] = Counter()
        for row in some:
            causes.update({each.cause: each.accelerator_seconds for each in row.causes})
        ledger = Ledger(
            desired=sum(known) if known else None,
            ready=sum(each.ready_accelerator_seconds or 0 for each in some),
            causes=causes,
            lost=sum(each.lost_accelerator_seconds for each in some),
            planned=sum(each.planned_accelerator_seconds for each in some),
        )
        yield Account(**_sums(model, ledger, prices), outages=sum(each.outages for each in some))


def _sums(model: str | None, ledger: Ledger, prices: Prices) -> dict[str, Any]:
    """The fields of an `Account` that come from a ledger."""
    causes = sorted(ledger.causes.items(), key=lambda item: (-item[1], item[0]))
    return {
        "accelerator_model": model,
        "availability_percent": 10**6 * ledger.ready // ledger.desired / 10**4 if ledger.desired else None,
        "desired_accelerator_seconds": ledger.desired,
        "ready_accelerator_seconds": None if ledger.desired is None else ledger.ready,
        "causes": tuple(CauseTime(cause=cause, accelerator_seconds=seconds) for cause, seconds in causes),
        "lost_accelerator_seconds": ledger.lost,
        "lost_cost": cost(prices, model, ledger.lost),
        "planned_accelerator_seconds": ledger.planned,
    }
