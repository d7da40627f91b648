import asyncio
from datetime import timedelta

import pytest

from tests.providers.google.polling import detail_data, poll
from trainingclusters.model.facts import Detail
from trainingclusters.providers.errors import (
    InvalidResponse,
    NotFound,
    NotOffered,
    PermissionDenied,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.google.parse.health import SLURM_METRIC
from trainingclusters.providers.google.parse.timeseries import AGENT, INSTANCE
from trainingclusters.sandbox.simulator.metrics import METRICS
from trainingclusters.sandbox.simulator.model import MARKER, Pool
from trainingclusters.sandbox.simulator.world import PROJECT, project_number

TPU = "ct6e-standard-4t"
NEEDS = {
    Detail.INSTANCES: ("compute", "compute.instances.list"),
    Detail.HEALTH: ("monitoring", "monitoring.timeSeries.list"),
    Detail.USAGE: ("monitoring", "monitoring.timeSeries.list"),
    Detail.AUDIT: ("logging", "logging.logEntries.list"),
}


def filters(sim):
    return [request.query["filter"][0] for request in sim.traffic.requests(service="monitoring")]


async def test_instances(sim, connect, provider):
    cluster = sim.add_cluster(provider, "llm", pools=[Pool("gpu", 2), Pool("tpu", 5, TPU)])
    sim.add_cluster(provider, "other")
    window = cluster.schedule_maintenance("llm-gpu-1")
    reader = connect(provider)
    clusters = await poll(reader)
    cluster.remove_node("llm-gpu-0")
    nodes = (await reader.detail(Detail.INSTANCES, clusters))["llm"].unpack().nodes
    assert set(nodes) == {node.name for node in cluster.nodes}
    vm, found = cluster.node("llm-gpu-1"), nodes["llm-gpu-1"]
    assert (found.instance_id, found.internal_ip, found.external_ip) == (vm.instance_id, vm.internal_ip, None)
    assert found.topology.to_wire() == {
        "block": "llm-gpu-b0",
        "subblock": "llm-gpu-b0-s0",
        "host": vm.placement.host,
    }
    assert (found.maintenance.window_start, found.maintenance.can_reschedule) == (window.start, True)
    assert [nodes[f"llm-tpu-{n}"].topology.slice for n in (3, 4)] == ["llm-tpu-slice-0", "llm-tpu-slice-1"]
    (request,) = sim.traffic.requests(service="compute")
    assert "metadata" not in request.query["fields"][0]


def unusable(nodes):
    return {name: node.slurm.detail for name, node in nodes.items() if node.slurm and not node.slurm.usable}


@pytest.mark.parametrize("compute", [True, False])
async def test_health(sim, connect, provider, compute):
    if not compute:
        sim.access.deny("compute.instances.list")
    sim.options.lingering_series = True
    cluster = sim.add_cluster(provider, "llm", pools=[Pool("gpu", 4), Pool("tpu", 2, TPU)])
    sim.add_cluster(provider, "llm", location="europe-west4").drain_node(3)
    cluster.suspect_node(0, "predicted")
    cluster.suspect_node([1, "llm-tpu-0"], "infra")
    cluster.drain_node(2, "NCCL test failed")
    nodes = (await detail_data(connect(provider), Detail.HEALTH)).nodes
    assert {name: node.suspicion for name, node in nodes.items() if node.suspicion} == {
        "llm-gpu-0": "Google predicts that it will degrade within 5 hours",
        "llm-tpu-0": "Google reports its infrastructure as degraded",
    }
    assert {name: node.failure for name, node in nodes.items() if node.failure} == {
        "llm-gpu-1": "Google reports its infrastructure as unhealthy (GPU)"
    }
    assert unusable(nodes) == {"llm-gpu-2": "Slurm has it as drained: NCCL test failed"}
    assert nodes["llm-gpu-0"].instance_id == cluster.node(0).instance_id


async def test_usage(sim, connect, provider):
    cluster = sim.add_cluster(provider, "llm", pools=[Pool("gpu", 2), Pool("tpu", 1, TPU)])
    cluster.set_usage(1, cpu_percent=12.6, memory_percent=0, gpu_percent=None)
    nodes = (await detail_data(connect(provider), Detail.USAGE)).nodes
    common = {
        "cpuPercent": 40,
        "memoryPercent": 55,
        "networkReceiveBytesPerSecond": 2_000_000,
        "networkSendBytesPerSecond": 1_000_000,
        "uptimeSeconds": 86_400,
        "sampleTime": "2026-03-01T12:00:00Z",
    }
    assert nodes["llm-login-001"].usage.to_wire() == common
    assert nodes["llm-tpu-0"].usage.to_wire() == common | {"tpuPercent": 85, "powerWatts": 2400}
    assert nodes["llm-gpu-0"].usage.to_wire() == common | {
        "gpuPercent": 90,
        "gpuMemoryPercent": 75,
        "powerWatts": 4800,
        "gpuNetworkReceiveBytesPerSecond": 50_000_000,
        "gpuNetworkSendBytesPerSecond": 40_000_000,
    }
    quiet = nodes["llm-gpu-1"].usage
    assert (quiet.cpu_percent, quiet.memory_percent, quiet.gpu_percent) == (13, 0, None)


async def test_a_metric_that_was_never_written_is_no_data(sim, connect):
    sim.add_cluster("Vertex", "llm")
    sim.fail(404, service="monitoring", path="agent.googleapis.com")
    usage = (await detail_data(connect(), Detail.USAGE)).nodes["llm-gpu-0"].usage
    assert (usage.memory_percent, usage.gpu_memory_percent, usage.gpu_percent) == (None, None, 90)


@pytest.mark.parametrize(("strangers", "calls", "clause"), [(0, 1, "zone"), (60, 2, "instance_id")])
async def test_a_zone_is_read_whole_only_when_it_is_nearly_all_nodes(sim, connect, strangers, calls, clause):
    sim.add_cluster("Vertex", "llm", nodes=120, machine_type="n2-standard-8")
    sim.add_cluster("ClusterDirector", "other", nodes=strangers)
    assert len((await detail_data(connect(), Detail.USAGE)).nodes) == 121
    cpu = [each for each in filters(sim) if "cpu/utilization" in each]
    assert [f"resource.labels.{clause} =" in each for each in cpu] == [True] * calls
    assert not [each for each in filters(sim) if "/gpu/" in each or "/tpu/" in each]


@pytest.mark.parametrize("detail", NEEDS)
async def test_unchanged_findings_are_equal_bytes_with_no_scripts(sim, connect, clock, detail):
    cluster = sim.add_cluster("ClusterDirector", "llm")
    cluster.suspect_node([0, 2])
    cluster.audit("update")
    cluster.audit("update", error=MARKER)
    reader = connect("ClusterDirector", details_interval="1s")
    clusters = await poll(reader)
    first = await reader.detail(detail, clusters)
    sim.options.shuffle, sim.options.page_size = True, 2
    clock.advance(seconds=10)
    assert await reader.detail(detail, clusters) == first
    assert first["llm"].unpack().nodes or first["llm"].unpack().history
    assert MARKER.encode() not in first["llm"].unpack().to_json()


@pytest.mark.parametrize("detail", NEEDS)
async def test_anything_less_than_a_whole_answer_raises(sim, connect, clock, detail):
    sim.add_cluster("Vertex", "llm")
    reader, (service, permission) = connect(), NEEDS[detail]
    clusters = await poll(reader)
    for how, error in [
        ("partial", ProviderUnavailable),
        ("throttle", RateLimited),
        ("html", InvalidResponse),
    ]:
        with sim.fail(how, service=service), pytest.raises(error):
            await reader.detail(detail, clusters)
        clock.advance(seconds=3)
    sim.access.deny(permission)
    with pytest.raises(PermissionDenied, match=f"{permission}.*roles/{service}.viewer"):
        await reader.detail(detail, clusters)


@pytest.mark.parametrize("code", ["NO_RESULTS_ON_PAGE", "LIST_OVERHEAD_QUOTA_EXCEED"])
async def test_a_warning_that_loses_no_vm_is_no_failure(sim, connect, code):
    sim.add_cluster("Vertex", "llm")
    sim.fail("empty", service="compute", body={"items": [{"name": "llm-gpu-0"}], "warning": {"code": code}})
    assert list((await detail_data(connect(), Detail.INSTANCES)).nodes) == ["llm-gpu-0"]


def series(metric, vm, value, /, *, second=0, zone="us-central1-a", **labels):
    return {
        "metric": {"type": metric, "labels": labels},
        "resource": {"labels": {"instance_id": vm.instance_id, "zone": zone}},
        "points": [
            {"interval": {"endTime": f"2026-03-01T11:59:{second:02}Z"}, "value": {"doubleValue": value}}
        ],
    }


async def test_good_news_of_something_else_hides_no_warning(sim, connect):
    a, b, c, d = sim.add_cluster("Vertex", "llm").nodes[:4]
    infra = f"{INSTANCE}gpu/infra_health"
    found = [
        series(infra, a, 1, Value="Unhealthy"),
        series(infra, a, 0, second=1, Value="Healthy"),
        series(infra, b, 1, Value="Unhealthy", gpu_id="0"),
        series(infra, b, 1, Value="Unhealthy", gpu_id="1"),
        series(infra, b, 1, second=1, Value="Healthy", gpu_id="2"),
        series(SLURM_METRIC, c, 1, cluster_id="llm", node=c.name, status="drained"),
        series(SLURM_METRIC, d, 1, cluster_id="llm", node=d.name, state="down", zone="europe-west4-a"),
    ]
    sim.fail("empty", service="monitoring", body={"timeSeries": found})
    nodes = (await detail_data(connect(), Detail.HEALTH)).nodes
    assert {name: node.failure for name, node in nodes.items() if node.failure} == {
        a.name: "Google reports its infrastructure as unhealthy",
        b.name: "Google reports its infrastructure as unhealthy",
    }
    assert unusable(nodes) == {c.name: "Slurm has it as drained"}


@pytest.mark.parametrize(
    ("states", "usable"),
    [
        ([("drained", 1, 1), ("idle", 2, 1)], True),
        ([("drained", 2, 1), ("idle", 1, 1)], False),
        ([("down*", 2, 1), ("idle", 2, 1)], False),
        ([("idle", 2, 1), ("idle~", 2, 1)], False),
        ([("drained", 2, 0), ("idle", 2, 1)], True),
    ],
)
async def test_the_newest_slurm_series_wins_and_then_the_worst(sim, connect, states, usable):
    node = sim.add_cluster("Vertex", "llm").node(0)
    found = [
        series(SLURM_METRIC, node, value, second=second, cluster_id="llm", node=node.name, state=state)
        for state, second, value in states
    ]
    sim.fail("empty", service="monitoring", body={"timeSeries": found})
    assert (await detail_data(connect(), Detail.HEALTH)).nodes[node.name].slurm.usable == usable


async def test_health_has_the_nodes_that_a_list_of_vms_lacks(sim, connect):
    node = sim.add_cluster("ClusterDirector", "llm", pools=[Pool(nodes=0, dynamic=2)], login_nodes=0).node(0)
    sim.options.director_nodes_status = 403
    down = series(SLURM_METRIC, node, 1, cluster_id="llm", node=node.name, state="down~")
    sim.fail("empty", service="monitoring", body={"timeSeries": [down]})
    (found,) = (await detail_data(connect("ClusterDirector"), Detail.HEALTH)).nodes.values()
    assert (found.pool, found.slurm.unhealthy) == ("gpu", True)


async def test_health_answers_only_for_nodes_that_ran_or_have_data(sim, connect):
    sim.add_cluster("Vertex", "llm", nodes=2, login_nodes=0).set_node(1, state="preparing")
    sim.fail("empty", service="monitoring")
    assert list((await detail_data(connect(), Detail.HEALTH)).nodes) == ["llm-gpu-0"]


async def test_series_that_come_unfiltered_and_unreduced_give_the_same_figures(sim, connect):
    vm = sim.add_cluster("Vertex", "llm").node(0)
    found = [
        series(f"{AGENT}memory/percent_used", vm, 30, state="used"),
        series(f"{AGENT}memory/percent_used", vm, 70, state="free"),
        *(series(f"{AGENT}gpu/utilization", vm, 20 * n, second=n, gpu_number=str(n)) for n in (1, 2)),
        *(series(f"{INSTANCE}gpu/power_consumption", vm, 500, gpu_id=str(n)) for n in (1, 2)),
        series(f"{INSTANCE}network/sent_bytes_count", vm, 6000) | {"metricKind": "DELTA"},
    ]
    (count,) = found[-1]["points"]
    count["interval"]["startTime"], count["value"] = "2026-03-01T11:58:00Z", {"int64Value": "6000"}
    sim.fail("empty", service="monitoring", body={"timeSeries": found})
    assert (await detail_data(connect(), Detail.USAGE)).nodes[vm.name].usage.to_wire() == {
        "memoryPercent": 30,
        "gpuPercent": 30,
        "powerWatts": 1000,
        "networkSendBytesPerSecond": 100,
        "sampleTime": "2026-03-01T11:59:02Z",
    }


async def test_a_namesake_in_another_service_is_not_history(sim, connect):
    sim.add_cluster("ClusterDirector", "llm")
    payload = {
        "serviceName": "container.googleapis.com",
        "methodName": "ClusterManager.DeleteCluster",
        "resourceName": "projects/p/locations/us-central1/clusters/llm",
    }
    entry = {"timestamp": "2026-03-01T11:00:00Z", "protoPayload": payload}
    sim.fail("empty", service="logging", body={"entries": [entry]})
    assert (await detail_data(connect("ClusterDirector"), Detail.AUDIT)).history == ()


async def test_workloads_are_not_offered(connect):
    with pytest.raises(NotOffered):
        await connect().detail(Detail.WORKLOADS, {})


@pytest.mark.parametrize("project", [PROJECT, project_number(PROJECT)])
async def test_audit_is_one_query_for_all_locations(sim, connect, provider, clock, project):
    regions = ("us-central1", "europe-west4")
    for region in regions:
        sim.add_cluster(provider, "llm", location=region).audit("update", actor=f"{region}@example.com")
    sim.options.logging_empty_pages = 1
    readers = [connect(provider, location=region, project=project) for region in regions]
    found = await asyncio.gather(*(detail_data(reader, Detail.AUDIT) for reader in readers * 3))
    for region, each in zip(regions * 3, found, strict=True):
        (entry,) = each.history
        assert (entry.action, entry.actor, entry.outcome) == ("Update", f"{region}@example.com", "Succeeded")
        assert (entry.origin, entry.client_ip) == ("Audit", "198.51.100.7")
    assert sim.traffic.count(service="logging") == 2
    clock.advance(minutes=5)
    await detail_data(readers[0], Detail.AUDIT)
    assert sim.traffic.count(service="logging") == 4


@pytest.mark.parametrize("failing", [False, True])
async def test_audit_leaves_most_of_the_quota(sim, connect, clock, failing):
    if failing:
        sim.fail(503, service="logging")
    reader = connect(details_interval="1s")
    for _ in range(60):
        await asyncio.gather(reader.detail(Detail.AUDIT, {}), return_exceptions=True)
        clock.advance(seconds=1)
    assert sim.traffic.count(service="logging") == 20


async def test_audit_is_not_shared_across_credentials(sim, connect):
    sim.add_cluster("Vertex", "llm").audit("create")
    allowed, outsider = connect(), sim.access.google_key("outsider")
    sim.access.deny("logging.logEntries.list", email=outsider["client_email"])
    assert (await detail_data(allowed, Detail.AUDIT)).history
    with pytest.raises(PermissionDenied):
        await detail_data(connect(key=outsider), Detail.AUDIT)


@pytest.mark.parametrize(("hours", "points"), [(1, 60), (24, 144), (7 * 24, 149), (30 * 24, 150)])
async def test_charts_of_a_cluster(sim, connect, hours, points):
    cluster = sim.add_cluster("Vertex", "llm", nodes=3)
    cluster.set_usage(0, uptime_seconds=None)
    cluster.set_usage(1, uptime_seconds=100)
    cluster.set_usage(2, uptime_seconds=300)
    charts = await connect().usage("llm", window=timedelta(hours=hours), node=None)
    assert {len(each.points) for each in charts} == {points}
    assert charts[0].points == sorted(charts[0].points)
    assert next(each for each in charts if each.name == "Uptime").points[-1][1] == 200


async def test_the_scale_of_each_chart(sim, connect):
    sim.add_cluster("Vertex", "llm", nodes=2).set_usage(ecc_errors_per_minute=0.5)
    charts = await connect().usage("llm", window=timedelta(hours=1), node=None)
    assert {f"{each.name} {each.unit}": each.points[-1][1] for each in charts} == pytest.approx(
        {
            "CPU %": 40,
            "Memory %": 55,
            "Network in B/s": 2e6,
            "Network out B/s": 1e6,
            "GPU %": 90,
            "Power W": 8 * 600,
            "Uptime s": 86_400,
            "GPU memory %": 75,
            "GPU network in B/s": 5e7,
            "GPU network out B/s": 4e7,
            "DCGM engine %": 90,
            "DCGM SM %": 72,
            "DCGM tensor pipe %": 45,
            "DCGM hottest GPU °C": 75,
            "DCGM ECC errors /h": 8 * 30,
        }
    )


async def test_dcgm_stands_in_for_metrics_that_are_not_there(sim, connect, monkeypatch):
    for name in (f"{INSTANCE}gpu/power_consumption", f"{AGENT}gpu/memory/bytes_used"):
        monkeypatch.delitem(METRICS, name)
    sim.add_cluster("Vertex", "llm", nodes=1)
    charts = await connect().usage("llm", window=timedelta(hours=1), node=None)
    last = {each.name: each.points[-1][1] for each in charts}
    assert (last["Power"], last["GPU memory"]) == pytest.approx((8 * 600, 75))


async def test_the_hour_of_an_outage_has_the_data_of_the_vm_that_was_replaced(sim, connect, provider):
    cluster, hour = sim.add_cluster(provider, "llm"), timedelta(hours=1)
    cluster.set_usage(1, gpu_percent=7)
    cluster.replaced_earlier(1, ago=2 * hour)
    until = cluster.created - 3 * hour
    charts = await connect(provider).usage("llm", window=hour, node="llm-gpu-1", until=until)
    assert {(each.points[-1][0], len(each.points)) for each in charts} == {(until, 60)}
    assert next(each for each in charts if each.name == "GPU").points[-1][1] == 7


async def test_charts_of_one_node(sim, connect, provider):
    sim.add_cluster(provider, "llm", machine_type=TPU).set_usage(1, tpu_percent=10)
    reader, hour = connect(provider), timedelta(hours=1)
    charts = {
        each.name: each.points[-1][1] for each in await reader.usage("llm", window=hour, node="llm-tpu-1")
    }
    assert (charts["TPU"], charts["CPU"], "GPU" in charts) == (10, pytest.approx(40), False)
    with pytest.raises(NotFound, match="has no node typo"):
        await reader.usage("llm", window=hour, node="typo")
    with pytest.raises(NotFound, match="no cluster typo"):
        await reader.usage("typo", window=hour, node=None)
