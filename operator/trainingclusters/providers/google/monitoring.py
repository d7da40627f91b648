"""Reads Cloud Monitoring: the Health and Usage details, and usage charts."""

import asyncio
import json
import math
from array import array
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from trainingclusters.model.base import Packed, pack, stamp
from trainingclusters.model.facts import Pool
from trainingclusters.model.faults import Unavailable
from trainingclusters.model.observation import DetailData, NodeData, SlurmState
from trainingclusters.providers.errors import NotFound, ProviderError
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.client import Client, Params, rejecting_partial
from trainingclusters.providers.google.instances import Instances
from trainingclusters.providers.google.parse import charts, gauges, health, timeseries
from trainingclusters.providers.google.parse.charts import Chart
from trainingclusters.providers.google.parse.gauges import Gauge
from trainingclusters.providers.google.parse.health import Finding, Metric
from trainingclusters.providers.google.parse.nodes import split_name
from trainingclusters.providers.google.parse.targets import Hardware, Target, by_zone
from trainingclusters.providers.google.parse.timeseries import Point, TimeSeries, equals, one_of
from trainingclusters.providers.protocol import Series

# Some metrics are visible only nine minutes after they are sampled.
LOOK_BACK = timedelta(minutes=15)
AVERAGED_OVER = timedelta(minutes=5)
# When this share of a zone's VMs are nodes, query the whole zone in one call, not 100 nodes at a time.
WHOLE_ZONE_SHARE = 0.8
# A page is counted in points, not in series. Decoding one takes about 1 MiB for each thousand.
PAGE_POINTS = 4000

Clusters = Mapping[str, Sequence[Target]]


@dataclass(frozen=True)
class _Vms:
    """The clusters' nodes with their VM IDs filled in, as most metrics identify a node only by that ID."""

    clusters: Clusters
    whole_zones: frozenset[str]
    """The zones in which nearly every VM is a node, so that one filter on the zone can select them all."""

    def ids(self, hardware: Hardware | None) -> dict[str, set[str]]:
        """The IDs of the VMs that may have this hardware, by zone."""
        return {
            zone: {node.vm_id for node in nodes if node.vm_id and node.may_have(hardware)}
            for zone, nodes in by_zone(self.clusters).items()
        }

    def filters(self, ids: Mapping[str, set[str]]) -> list[str]:
        """Returns filter clauses that together select these VMs. Each clause takes a call of its own."""
        zones = {zone for zone in self.whole_zones if len(ids[zone]) > timeseries.MAX_ONE_OF}
        others = (vm_id for zone in ids.keys() - zones for vm_id in ids[zone])
        return [equals("resource.labels.zone", zone) for zone in sorted(zones)] + one_of(
            timeseries.INSTANCE_ID, others
        )

    async def detail_data(
        self,
        find: Callable[[str, Target], NodeData | None],
        *,
        extra: Mapping[str, dict[str, NodeData]] = {},
        unavailable: Sequence[Unavailable] = (),
    ) -> dict[str, Packed[DetailData]]:
        """Builds each cluster's detail from what `find` returns for its nodes, and from its `extra` nodes."""
        results = {}
        for cluster_id, nodes in self.clusters.items():
            found = {node.name: each for node in nodes if (each := find(cluster_id, node))}
            results[cluster_id] = pack(
                DetailData(nodes=extra.get(cluster_id, {}) | found, unavailable=tuple(unavailable))
            )
            await asyncio.sleep(0)
        return results


class _Sample(NamedTuple):
    time: datetime
    state: SlurmState

    def rank(self) -> tuple[object, ...]:
        """A change of state starts a new series, so the newest sample wins, and on a tie the worst."""
        state = self.state
        known_bad = not (state.usable or state.unrecognised)
        return (
            self.time,
            state.unhealthy,
            known_bad,
            not state.usable,
            state.busy,
            state.reserved,
            state.detail or "",
        )


_Samples = Mapping[str, Mapping[str, _Sample]]
"""By cluster ID, and then by node name."""


class Monitoring:
    """Runs the queries of one read. Their time windows all end at `until`, which is by default `now`."""

    def __init__(
        self, client: Client, instances: Instances, *, now: datetime, until: datetime | None = None
    ) -> None:
        self._client = client
        self._instances = instances
        self._now = now.replace(second=0, microsecond=0)
        self._end = min(self._now, until or now)

    async def health(
        self, clusters: Clusters, *, pools_by_prefix: Mapping[str, Mapping[str, Pool]], needs_slurm: bool
    ) -> dict[str, Packed[DetailData]]:
        """Reads the Health detail: Google's findings about each VM, and Slurm's state of each node.

        `pools_by_prefix` has an entry for each cluster whose nodes came from a list of VMs. It places the
        nodes that Slurm has but that list lacks.

        `needs_slurm` says that some cluster has no other source of Slurm's states. A failure to read them
        then fails the whole detail.
        """
        vms = await self._resolve_ids(clusters)
        by_vm: dict[str | None, list[Finding]] = defaultdict(list)
        for metric in health.METRICS:
            for vm_id, finding in await self._findings(vms, metric):
                by_vm[vm_id].append(finding)
        states: _Samples = {}
        unavailable = []
        try:
            states = await self._slurm(
                key for key, nodes in clusters.items() if nodes or key in pools_by_prefix
            )
        except ProviderError as error:
            if needs_slurm:
                raise
            unavailable.append(Unavailable(detail="Health/Slurm", reason=error.reason, message=str(error)))

        def find(cluster_id: str, node: Target) -> NodeData | None:
            sample, findings = states.get(cluster_id, {}).get(node.name), by_vm.get(node.vm_id, ())
            state = sample.state if sample else None
            if not (state or findings or node.running):
                return None  # It is not running, so a lack of series means nothing.
            failure, suspicion = (
                "; ".join(each.message for each in findings if each.failed == failed) or None
                for failed in (True, False)
            )
            return NodeData(instance_id=node.vm_id, slurm=state, suspicion=suspicion, failure=failure)

        without_vm: dict[str, dict[str, NodeData]] = defaultdict(dict)
        for cluster_id, pools in pools_by_prefix.items():
            for name, sample in states.get(cluster_id, {}).items():
                if pool := pools.get(split_name(name)[0]):
                    without_vm[cluster_id][name] = NodeData(slurm=sample.state, pool=pool.id)
        return await vms.detail_data(find, extra=without_vm, unavailable=unavailable)

    async def _findings(self, vms: _Vms, metric: Metric) -> list[tuple[str, Finding]]:
        """Reads one health metric, and returns each finding with its VM's ID.

        Each series costs money and time. So one query finds the VMs with a series that is not healthy, and a
        second reads all the series of only those VMs.
        """
        ids = vms.ids(metric.hardware)
        not_healthy = [f"metric.labels.{metric.label} != {json.dumps(metric.healthy_value)}"]
        flagged = {each.vm_id async for each in self._list(metric.type, vms.filters(ids), where=not_healthy)}
        flagged &= set().union(*ids.values())
        return await _newest_findings(
            self._list(metric.type, one_of(timeseries.INSTANCE_ID, flagged)), metric
        )

    async def _slurm(self, cluster_ids: Iterable[str]) -> _Samples:
        # Select by cluster and not by VM: a series names its node in a label, whichever VM reported it.
        region = f"{self._client.location}-"
        here = f'resource.labels.zone = starts_with("{region}")'
        stream = self._list(
            health.SLURM_METRIC, one_of("metric.labels.cluster_id", cluster_ids), where=[here]
        )
        return await _slurm_states(each async for each in stream if (each.zone or region).startswith(region))

    async def usage(self, clusters: Clusters) -> dict[str, Packed[DetailData]]:
        vms = await self._resolve_ids(clusters)
        # Keep an array of doubles for each node, because a dictionary would take several times the memory.
        rows: dict[str | None, array[float]] = defaultdict(
            lambda: array("d", [math.nan] * len(gauges.COLUMNS))
        )
        for column, field in enumerate(gauges.COLUMNS[:-1]):
            newest: dict[str, Point] = {}
            async for vm_id, points in self._points(
                vms, field, among=gauges.GAUGES, window=LOOK_BACK, period=AVERAGED_OVER
            ):
                newest[vm_id] = max(points[-1], newest.get(vm_id, points[-1]))
            for vm_id, point in newest.items():
                row = rows[vm_id]
                row[column] = point.value
                if math.isnan(row[-1]) or row[-1] < point.time.timestamp():
                    row[-1] = point.time.timestamp()

        def find(_: str, node: Target) -> NodeData | None:
            if node.vm_id not in rows:
                return None
            usage = gauges.usage(dict(zip(gauges.COLUMNS, rows[node.vm_id], strict=True)))
            return NodeData(instance_id=node.vm_id, usage=usage)

        return await vms.detail_data(find)

    async def charts(self, nodes: Sequence[Target], window: timedelta) -> list[Series]:
        """Reads the usage charts of these nodes. Each point is the mean of the VMs that have data for it."""
        current = await self._resolve_ids({"": nodes})
        former = [each async for each in self._former_vms(current.clusters[""], window)]
        vms = _Vms({**current.clusters, "former": former}, current.whole_zones)
        found = []
        for chart in charts.CHARTS:
            sums: dict[datetime, float] = defaultdict(float)
            counts: dict[datetime, int] = defaultdict(int)
            async for time, value in self._samples(vms, chart, window):
                sums[time] += value
                counts[time] += 1
            if means := [(time, sums[time] / counts[time]) for time in sorted(sums)]:
                found.append(Series(name=chart.name, unit=chart.unit, points=means))
        return found

    async def _samples(self, vms: _Vms, chart: Chart, window: timedelta) -> AsyncIterator[Point]:
        read = partial(self._points, vms, among=charts.GAUGES, window=window, period=charts.period(window))
        totals: dict[str, dict[datetime, float]] = defaultdict(dict)
        if chart.percent_of:
            async for vm_id, points in read(chart.percent_of):
                totals[vm_id].update(points)
        async for vm_id, points in read(chart.field):
            for time, value in points:
                if not chart.percent_of:
                    yield Point(time, value)
                elif total := totals[vm_id].get(time):
                    yield Point(time, 100 * value / total)

    async def _former_vms(self, nodes: Sequence[Target], window: timedelta) -> AsyncIterator[Target]:
        """Yields the VMs that the nodes had earlier in the window, before they were replaced.

        Only those VMs have the data from the time of an outage.
        """
        known, groups = {node.vm_id for node in nodes}, defaultdict(list)
        for node in nodes:
            groups[node.zone, node.hardware].append(node)
        for (zone, _), alike in groups.items():
            async for series in self._list(
                gauges.UPTIME.metric,
                one_of("metric.labels.instance_name", (node.vm for node in alike) if zone else ()),
                where=[equals("resource.labels.zone", zone or "")],
                window=window,
                aggregation=gauges.UPTIME.aggregation(charts.period(window)),
            ):
                if series.vm_id not in known:
                    yield alike[0]._replace(vm_id=series.vm_id)

    async def _points(
        self, vms: _Vms, field: str, *, among: Sequence[Gauge], window: timedelta, period: timedelta
    ) -> AsyncIterator[tuple[str, list[Point]]]:
        """Yields VM IDs, each with its points for `field`, from the first gauge that has data for that VM.

        A VM can come twice, because a page can end in the middle of a series.
        """
        answered: set[str] = set()
        for gauge in (each for each in among if each.field == field):
            ids = {zone: here - answered for zone, here in vms.ids(gauge.hardware).items()}
            wanted = set().union(*ids.values())
            unreduced = defaultdict(list)
            async for series in self._list(
                gauge.metric,
                vms.filters(ids),
                where=gauge.where,
                window=window,
                delay=gauge.delay,
                aggregation=gauge.aggregation(period),
            ):
                if series.vm_id in wanted and gauge.selects(series):
                    answered.add(series.vm_id)
                    if series.labels:  # A series that Google has reduced has no labels.
                        unreduced[series.vm_id].append(series)
                    else:
                        scaled = [Point(time, value * gauge.scale) for time, value in series.points]
                        yield series.vm_id, scaled
            for vm_id, parts in unreduced.items():
                yield vm_id, gauges.reduced(gauge, parts)

    async def _resolve_ids(self, clusters: Clusters) -> _Vms:
        """Looks up the missing VM IDs, and finds the zones that can be queried whole."""
        ids: dict[str | None, dict[str, str | None]] = defaultdict(dict)
        whole_zones = set()
        for zone, nodes in by_zone(clusters).items():
            unknown = {node.vm for node in nodes if node.vm_id is None}
            if not unknown and len(nodes) <= timeseries.MAX_ONE_OF:
                continue
            try:
                size = 0
                async for vm in self._instances.vms(zone):
                    size += 1
                    if vm.name in unknown:
                        ids[zone][vm.name] = vm.id
                if len(nodes) >= WHOLE_ZONE_SHARE * size:
                    whole_zones.add(zone)
            except ProviderError:
                # Compute Engine gives the IDs for free, but access to it is optional. Fall back on
                # Monitoring, which bills for them.
                ids[zone].update(await self._ids_by_name(zone, unknown))
        resolved = {
            cluster_id: [
                node if node.vm_id else node._replace(vm_id=ids[node.zone].get(node.vm)) for node in nodes
            ]
            for cluster_id, nodes in clusters.items()
        }
        return _Vms(resolved, frozenset(whole_zones))

    async def _ids_by_name(self, zone: str, names: set[str]) -> dict[str, str]:
        newest: dict[str, tuple[datetime, str]] = {}
        filters = one_of("metric.labels.instance_name", names)
        async for series in self._list(
            gauges.UPTIME.metric, filters, where=[equals("resource.labels.zone", zone)]
        ):
            # A replaced node has had two VMs under one name, so take the newer.
            name, seen = series.labels.get("instance_name", ""), (series.points[-1].time, series.vm_id)
            newest[name] = max(seen, newest.get(name, seen))
        return {name: vm_id for name, (_, vm_id) in newest.items()}

    async def _list(
        self,
        metric: str,
        filters: Iterable[str],
        *,
        where: Sequence[str] = (),
        window: timedelta = LOOK_BACK,
        delay: timedelta = timedelta(0),
        aggregation: Params = (),
    ) -> AsyncIterator[TimeSeries]:
        """Yields a metric's series, with one query for each of `filters`.

        Without an `aggregation`, callers need only the labels and the newest point, so the points between the
        two ends are not parsed.
        """
        end = min(self._end, self._now - delay)
        # Not found means that nothing in the project has ever written this metric.
        with suppress(NotFound):
            for clause in filters:
                params = [
                    ("filter", " AND ".join([equals("metric.type", metric), clause, *where])),
                    ("interval.startTime", stamp(end - window)),
                    ("interval.endTime", stamp(end)),
                    ("pageSize", str(PAGE_POINTS)),
                    *aggregation,
                ]
                async for page in self._client.pages(
                    calls.TIME_SERIES,
                    f"v3/projects/{self._client.project}/timeSeries",
                    rejecting_partial(
                        calls.TIME_SERIES, partial(timeseries.parse, ends_only=not aggregation)
                    ),
                    params=params,
                ):
                    for series in page:
                        if series.metric in (None, metric):
                            yield series


async def _slurm_states(stream: AsyncIterator[TimeSeries]) -> _Samples:
    """Returns Slurm's current state of each node."""
    found: dict[str, dict[str, _Sample]] = defaultdict(dict)
    async for series in stream:
        newest = series.points[-1]
        # A state that has ended may still be written, with the value 0.
        if newest.value and (state := health.slurm_state(series.labels)):
            nodes, name = found[series.labels.get("cluster_id", "")], series.labels.get("node", "")
            sample = _Sample(newest.time, state)
            if name not in nodes or nodes[name].rank() < sample.rank():
                nodes[name] = sample
    return found


async def _newest_findings(stream: AsyncIterator[TimeSeries], metric: Metric) -> list[tuple[str, Finding]]:
    """Returns the current findings, each with its VM's ID.

    A change of state starts a new series, so the newest series wins, and on a tie the worst.
    """
    newest: dict[tuple[str, object], tuple[datetime, Finding]] = {}
    async for series in stream:
        # A state that has ended may still be written, with the value 0.
        if (point := series.points[-1]).value:
            # Keyed by accelerator too, so that a healthy GPU does not hide a faulty one in the same VM.
            key = series.vm_id, tuple(map(series.labels.get, health.ACCELERATOR_LABELS))
            seen = point.time, metric.finding(series.labels)
            newest[key] = max(seen, newest.get(key, seen))
    return sorted({(vm_id, finding) for (vm_id, _), (_, finding) in newest.items() if finding.message})
