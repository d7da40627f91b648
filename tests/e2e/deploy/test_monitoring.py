"""A real Prometheus scrapes a running operator, with the chart's rules and the dashboard's queries.

The tests share a healthy fleet. Each breaks clusters of its own, and looks only at their alerts.
A new alert needs an entry in docs/runbook.md, and a test marked with `@fires` that awaits its `summary`.
"""

import json
import re
import sys
import time
from functools import wraps
from itertools import accumulate
from signal import SIGCONT, SIGSTOP

import pytest

from tests.e2e.deploy.prometheus import Prometheus, rules_of
from tests.e2e.site import Site, eventually
from tests.programs import CHART, ROOT, render
from tests.support.simulator import Simulator
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port

DETAILED = {"details": ["Instances", "Health", "Usage"], "detailsInterval": "2s"}
TESTED_ALERTS = set()
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())


def fires(*names):
    """Marks a test as the one for these alerts, and fails it unless it sees each of them fire."""
    TESTED_ALERTS.update(names)

    def decorate(test):
        @wraps(test)
        def checked(*, prometheus, **fixtures):
            prometheus.fired.clear()
            test(prometheus=prometheus, **fixtures)
            assert prometheus.fired == set(names)

        return checked

    return decorate


def dashboard_queries(cluster=".*"):
    """With their variables filled in, as Grafana would."""
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    return [re.sub(r"\$__(rate_interval|range)", "1d", each.replace("$cluster", cluster)) for each in queries]


def availability_queries(cluster=".*"):
    return [query for query in dashboard_queries(cluster) if "ready_accelerator_seconds_total" in query]


@pytest.fixture(scope="module")
def fleet(plane, client):
    reply = client.post("/api/v1/namespaces", json={"metadata": {"generateName": "monitored-"}})
    with Simulator() as sim:
        site = Site(plane=plane, client=client, sim=sim, namespace=reply.json()["metadata"]["name"])
        sim.add_cluster("Vertex", "gpus").schedule_maintenance(0, in_hours=72)
        sim.add_cluster("Vertex", "tpus", machine_type="ct6e-standard-4t")
        sim.add_cluster("TIR", "1").set_node(0, allocated_gpus=8)
        site.source(**DETAILED)
        site.source("tir", "TIR")
        with site.start("--max-requests-per-second=1000", "--release-jobs"):
            yield site
        site.clear()


@pytest.fixture(scope="module")
def prometheus(fleet, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), fleet.operator.address) as server, server.http:
        for name in ("gpu_usage_ratio", "tpu_usage_ratio", "accelerators_allocated", "maintenance_nodes"):
            eventually(lambda name=name: server.values(f"trainingclusters_cluster_{name}"))
        eventually(lambda: server.values("trainingclusters_cluster_ready") == [1, 1, 1])
        server.alerts_while_healthy = server.alerts()
        yield server


def test_every_alert_has_a_test_that_sees_it_fire():
    assert {rule["alert"] for rule in rules_of(render(prometheusRule={"enabled": True}))} == TESTED_ALERTS


def test_every_alert_has_the_releases_namespace_and_links_to_its_entry_in_the_runbook():
    entries = re.findall(r"^## (\w+)\n\n(\w+), after (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M)
    rules = rules_of(
        render(namespace="123", prometheusRule={"enabled": True, "runbookURL": "https://a.example/r"})
    )
    assert {
        (rule["alert"], rule["labels"]["severity"], rule["for"], rule["annotations"]["runbook_url"])
        for rule in rules
    } == {
        (name, level.lower(), delay, f"https://a.example/r#{name.lower()}") for name, level, delay in entries
    }
    assert [rule["alert"] for rule in rules if rule["labels"].get("namespace") != "123"] == []


def test_a_healthy_fleet_raises_no_alert(prometheus):
    assert prometheus.alerts_while_healthy == []


def test_the_figures_are_the_providers(prometheus):
    expected = {
        "nodes": [4],
        "nodes_desired": [4],
        "nodes_unhealthy": [0],
        "accelerators_ready": [32],
        "accelerators_allocated": [],
        "maintenance_nodes": [1],
        "gpu_usage_ratio": [0.9],
        "tpu_usage_ratio": [],
        "node_power_watts": [4800],
        "node_transmit_bytes_per_second": [1_000_000],
    }
    query = 'trainingclusters_cluster_%s{cluster_id="gpus"}'
    assert {name: prometheus.values(query % name) for name in expected} == expected


@fires("TrainingClusterError", "TrainingNodesUnhealthy", "TrainingNodesSuspect")
def test_two_mirrors_page_once_and_series_go_with_their_objects(fleet, prometheus):
    broken = fleet.sim.add_cluster("Vertex", "broken", location="us-east4", phase="error")
    broken.fail_node([0, 1])
    broken.suspect_node(2)
    # Only one of the two knows where the nodes are.
    for name, details in (("rich", DETAILED), ("plain", {"details": []})):
        fleet.source(name, locations=["us-east4"], **details)
    bad = 'trainingclusters_node_bad{cluster_id="broken"%s}'
    eventually(
        lambda: prometheus.values('trainingclusters_cluster_nodes_unhealthy{cluster_id="broken"} == 2')[1:]
    )
    eventually(lambda: len(prometheus.values(bad % ', pool="gpu", block!="", subblock!=""')) == 3)
    assert len(prometheus.values(bad % "")) == 3
    for alert, text in {
        "TrainingClusterError": "is in error.",
        "TrainingNodesUnhealthy": "has 2 unhealthy node(s).",
        "TrainingNodesSuspect": "has 1 suspect node(s).",
    }.items():
        assert prometheus.summary(alert, cluster_id="broken") == f"Vertex cluster broken in us-east4 {text}"

    for name in ("rich", "plain"):
        fleet.delete(SOURCE, name)
    eventually(lambda: not prometheus.values('count({cluster_id="broken", __name__=~"training.*"})'))
    assert not prometheus.values('count({source=~"rich|plain", __name__=~"training.*"})')


@fires("TrainingClusterMaintenance", "TrainingClusterAcceleratorsIdle")
def test_maintenance_and_idle_accelerators(fleet, prometheus):
    fleet.sim.add_cluster("Vertex", "due").schedule_maintenance([0, 1], in_hours=3)
    fleet.sim.add_cluster("Vertex", "idle-gpus").set_usage(gpu_percent=1)
    fleet.sim.add_cluster("Vertex", "idle-tpus", machine_type="ct6e-standard-4t").set_usage(tpu_percent=0)
    fleet.sim.add_cluster("Vertex", "unmeasured").set_usage(gpu_percent=None)
    fleet.sim.add_cluster("TIR", "2")
    assert "announced for 2 node(s)" in prometheus.summary("TrainingClusterMaintenance")
    for name, count in {"idle-gpus": 32, "idle-tpus": 16, "2": 32}.items():
        summary = prometheus.summary("TrainingClusterAcceleratorsIdle", cluster_id=name)
        assert f"is idle, with {count} ready accelerators" in summary
    eventually(lambda: prometheus.values('trainingclusters_cluster_cpu_usage_ratio{cluster_id="unmeasured"}'))
    assert not prometheus.alerts(cluster_id="unmeasured")


@fires("TrainingNodesMissing")
def test_missing_nodes_page_except_during_an_update(fleet, prometheus):
    fleet.sim.add_cluster("Vertex", "short", nodes=8).remove_node(range(1, 8))
    fleet.sim.add_cluster("Vertex", "growing", phase="updating").remove_node(0)
    assert "is missing 7 of its desired nodes" in prometheus.summary(
        "TrainingNodesMissing", cluster_id="short"
    )
    eventually(
        lambda: prometheus.values('trainingclusters_cluster_nodes_missing{cluster_id="growing"}') == [1]
    )
    assert not prometheus.alerts(alertname="TrainingNodesMissing", cluster_id="growing")


def fail_twice(fleet, name):
    cluster = fleet.sim.add_cluster("Vertex", name)
    fleet.until(f"s-us-central1-{name}", lambda found: "topology" in found.node(f"{name}-gpu-0"))
    for change, count in ((cluster.fail_node, 1), (cluster.recover_node, 0), (cluster.fail_node, 1)):
        change(0)
        eventually(lambda count=count: len(fleet.samples("incidents_open", cluster_id=name)) == count)
    return cluster.node(0).placement.host


@fires("TrainingHostFailedAgain")
def test_a_host_that_fails_again(fleet, prometheus):
    host = fail_twice(fleet, "lemon")
    summary = prometheus.summary("TrainingHostFailedAgain")
    assert summary == f"Host {host} has failed 2 times in 28 days."
    eventually(
        lambda: prometheus.values('trainingclusters_lost_accelerator_seconds_total{cluster_id="lemon"} > 8')
    )


@fires("TrainingClustersReconcileFailing")
def test_a_refused_status_pages(fleet, prometheus):
    frozen = fleet.sim.add_cluster("Vertex", "frozen")
    fleet.reason("s-us-central1-frozen", "Running")
    with fleet.refusing_status(CLUSTER, "s-us-central1-frozen"):
        frozen.set_phase("updating")
        summary = prometheus.summary("TrainingClustersReconcileFailing", namespace="ops")
    assert summary == f"The operator cannot update 1 object(s) of source {fleet.namespace}/s."


@fires("TrainingClustersStatusExpired")
def test_a_status_that_cannot_be_renewed_pages_and_is_not_reported_as_ready(fleet, prometheus):
    stuck, name = fleet.sim.add_cluster("Vertex", "stuck", project="stuck"), "stuck-us-central1-stuck"
    fleet.source("stuck", project="stuck", staleAfter="3s")
    fleet.reason(name, "Running")
    with fleet.refusing_status(CLUSTER, name):
        stuck.set_phase("error")
        summary = prometheus.summary("TrainingClustersStatusExpired", source="stuck")
        values = [fleet.samples(f"cluster_{each}", name=name)[0].value for each in ("ready", "stale")]
    assert summary == f"1 cluster(s) of source {fleet.namespace}/stuck are past their validUntil."
    assert values == [0, 1]
    fleet.delete(SOURCE, "stuck")


@fires("TrainingClusterNotReady")
def test_only_a_declared_cluster_pages_for_not_being_ready(fleet, prometheus):
    fleet.sim.add_cluster("Vertex", "half").fail_node([0, 1])
    fleet.declare("wanted", "half")
    fleet.reason("s-us-central1-half", "InsufficientCapacity")
    summary = prometheus.summary("TrainingClusterNotReady", name="wanted")
    assert summary == f"TrainingCluster {fleet.namespace}/wanted is not Ready."
    assert not prometheus.alerts(name="s-us-central1-half")
    fleet.delete(CLUSTER, "wanted")


@fires("TrainingWorkHeld")
def test_work_that_has_waited_long_pages_once_for_its_cluster(fleet, prometheus):
    fleet.plane.apply(
        *(manifests.job(name, "lmm", namespace=fleet.namespace) for name in ("first", "second"))
    )
    eventually(lambda: prometheus.values('trainingclusters_jobs_held{wait_for="lmm"}') == [2])
    summary = prometheus.summary("TrainingWorkHeld")
    assert re.fullmatch(rf"Work in {fleet.namespace} has waited for lmm for \d.*s\.", summary)
    defaults = {rule["alert"]: rule["expr"] for rule in rules_of(render(prometheusRule={"enabled": True}))}
    assert not prometheus.values(defaults["TrainingWorkHeld"])
    fleet.kubectl("delete", "jobs", "--all")
    eventually(lambda: not fleet.samples("jobs_longest_held_seconds"))


TESTED_ALERTS.add("TrainingClustersNamespaceRefused")  # Its test has a Prometheus of its own.


def test_a_namespace_that_refuses_pages(own_site, tmp_path):
    site = own_site
    site.kubectl("create", "serviceaccount", "operator")
    site.grant(
        "operator", "trainingclusters,trainingclustersources,trainingnodes", "get,list,watch", "operator"
    )
    operator = site.start(
        "--namespace=gone", kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator")
    )
    with Prometheus(tmp_path, operator.address) as prometheus, prometheus.http:
        summary = prometheus.summary("TrainingClustersNamespaceRefused")
    assert summary == "The operator cannot serve namespace gone."
    assert prometheus.fired == {"TrainingClustersNamespaceRefused"}


def test_usage_that_cannot_be_read_has_no_series(fleet):
    fleet.sim.add_cluster("Vertex", "dark", project="dark")
    fleet.source("dark", project="dark", **DETAILED)
    eventually(lambda: fleet.samples("cluster_gpu_usage_ratio", source="dark"))
    fleet.sim.access.deny("monitoring.timeSeries.list", project="dark")
    eventually(lambda: not fleet.samples("cluster_gpu_usage_ratio", source="dark"))
    assert fleet.get("dark-us-central1-dark").status["usage"]["gpuPercent"] == 90
    assert fleet.samples("cluster_nodes_ready", source="dark")
    fleet.delete(SOURCE, "dark")


@fires("TrainingClusterSourceStale", "TrainingClusterStale")
def test_stale_data_pages_once_for_its_cause_and_not_when_suspended(fleet, prometheus):
    quick = {"staleAfter": "3s", "details": []}
    for name in ("unreachable", "paused"):
        fleet.sim.add_cluster("Vertex", name, project=name)
        fleet.source(name, project=name, **quick)
    fleet.source("keyless", secretRef={"name": "absent"})
    fleet.sim.fail(503, project="half", path="europe-west4")
    fleet.source("half", project="half", locations=["us-central1", "europe-west4"])
    fleet.declare("orphan", "orphan", source="absent")
    for name in ("unreachable", "paused"):
        eventually(lambda name=name: prometheus.values(f'trainingclusters_cluster_nodes{{source="{name}"}}'))
    # A suspended source's age is that of its stored status, which may follow its clusters'.
    fleet.until("paused", lambda source: source.status.get("lastSyncTime"), SOURCE)

    fleet.sim.fail(503, project="unreachable")
    fleet.edit("paused", suspend=True)
    for name in ("unreachable", "paused"):
        for kind in ("source", "cluster"):
            query = f'trainingclusters_{kind}_data_age_seconds{{source="{name}"}} > 3.5'
            eventually(lambda query=query: prometheus.values(query))
        assert not prometheus.values(f'trainingclusters_cluster_nodes{{source="{name}"}}')
    alerts = {
        (each["labels"]["alertname"], each["labels"]["source"])
        for each in prometheus.alerts(resource_namespace=fleet.namespace)
        if each["labels"].get("source") in ("unreachable", "paused", "keyless", "half", "absent")
    }
    assert alerts == {
        ("TrainingClusterSourceStale", "unreachable"),
        ("TrainingClusterSourceStale", "keyless"),
        ("TrainingClusterSourceStale", "half"),
        ("TrainingClusterStale", "absent"),
    }
    assert f"{fleet.namespace}/half has no" in prometheus.summary("TrainingClusterSourceStale", source="half")
    assert "Cluster orphan of source" in prometheus.summary("TrainingClusterStale", source="absent")
    fleet.delete(CLUSTER, "orphan")


@pytest.fixture(scope="module")
def troubled(fleet, prometheus):
    """Something for the series that a healthy fleet lacks."""
    fleet.sim.add_cluster("Vertex", "troubled", phase="error").fail_node(0)
    fleet.edit("tir", details=["Audit"])
    fail_twice(fleet, "again")
    for name in ('node_bad{cluster_id="troubled"}', 'source_detail_unavailable{source="tir"}'):
        eventually(lambda name=name: prometheus.values(f"trainingclusters_{name}"))


@pytest.mark.usefixtures("troubled")
def test_every_dashboard_query_returns_data(prometheus):
    assert len(dashboard_queries()) > 20
    for query in dashboard_queries():
        eventually(lambda query=query: prometheus.values(f"({query}) >= 0"), explain=query.strip)
    series, label = re.fullmatch(
        r"label_values\((\w+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"]
    ).groups()
    assert "gpus" in prometheus.get(f"label/{label}/values", **{"match[]": series})


def test_availability_is_that_of_the_source_that_sees_a_drain(fleet, prometheus):
    fleet.sim.add_cluster("Vertex", "drained", project="drained").drain_node(0)
    for name, details in (("sighted", DETAILED), ("blind", {"details": []})):
        fleet.source(name, project="drained", **details)
    desired = 'increase(trainingclusters_desired_accelerator_seconds_total{cluster_id="drained"}[1d]) > 100'
    eventually(lambda: len(prometheus.values(desired)) == 2)
    assert [prometheus.values(query) for query in availability_queries("drained")] == [
        [pytest.approx(0.75)]
    ] * 2
    for name in ("sighted", "blind"):
        fleet.delete(SOURCE, name)


def counter(*rates, start=0):
    """Its value at each minute, if it grows at each of the rates for ten minutes."""
    return list(accumulate((rate for rate in rates for _ in range(10)), initial=start))


# Each case has the labels and the desired and ready counters of its series, and the availability by model.
COUNTERS = {
    "two sources": (
        [('source="a"', counter(8, 8), counter(8, 8)), ('source="b"', counter(8, 8), counter(4, 4))],
        {None: 0.5},
    ),
    "two namespaces": (
        [
            ('resource_namespace="a"', counter(8, 8), counter(6, 6)),
            ('resource_namespace="b"', counter(8, 8), counter(8, 8)),
        ],
        {None: 0.75},
    ),
    "two models": (
        [('model="B200"', counter(8, 8), counter(8, 8)), ('model="H100"', counter(80, 80), counter(20, 20))],
        {"B200": 1, "H100": 0.25},
    ),
    "a restart": (
        [('pod="a"', counter(8, start=800) + counter(8)[1:], counter(8, start=800) + counter(4)[1:])],
        {None: 0.75},
    ),
    "a new leader": (
        [
            ('pod="a"', counter(8), counter(8)),
            ('pod="b"', [None] * 10 + counter(8), [None] * 10 + counter(4)),
        ],
        {None: 0.75},
    ),
    "nothing ready": ([('source="a"', counter(8, 8), counter(0, 0))], {None: 0}),
    "half unobserved": ([('source="a"', counter(8, 0), counter(4, 0))], {None: 0.5}),
    "a source that observes nothing": (
        [
            ('source="a"', counter(0, 0, start=8), counter(0, 0, start=8)),
            ('source="b"', counter(8, 8), counter(6, 6)),
        ],
        {None: 0.75},
    ),
    "unobserved": ([('source="a"', counter(0, 0, start=8), counter(0, 0, start=8))], {}),
    "no series": ([], {}),
}


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A Prometheus that holds the last 20 minutes of `COUNTERS`, with a cluster for each case."""
    directory, began = tmp_path_factory.mktemp("counted"), int(time.time()) - 20 * 60
    lines = [
        f'trainingclusters_{name}_accelerator_seconds_total{{cluster_id="{case}",{labels}}}'
        f" {value} {(began + 60 * minute) * 1000}\n"
        for case, (series, _) in COUNTERS.items()
        for labels, *counters in series
        for name, values in zip(("desired", "ready"), counters, strict=True)
        for minute, value in enumerate(values)
        if value is not None
    ]
    (directory / "metrics").write_text("".join(lines))
    port = free_port()
    serve = [sys.executable, "-m", "http.server", f"--bind={LOOPBACK}", f"--directory={directory}", str(port)]
    with (
        Process(serve, log=directory / "target.log"),
        Prometheus(directory, f"{LOOPBACK}:{port}") as server,
        server.http,
    ):
        eventually(lambda: server.values("up") == [1])
        yield server


@pytest.mark.parametrize("case", COUNTERS)
def test_the_availability_queries(counted, case):
    (documented,) = re.findall(r"```promql\n(min by .*?)```", (ROOT / "docs/monitoring.md").read_text(), re.S)
    queries = [documented, *availability_queries()]
    assert len(queries) == 3
    for query in queries:
        found = [
            (each["metric"].get("model"), float(each["value"][1]))
            for each in counted.get("query", query=query)["result"]
            if each["metric"]["cluster_id"] == case
        ]
        assert sorted(found) == [
            (model, pytest.approx(ratio, abs=0.01)) for model, ratio in COUNTERS[case][1].items()
        ]


@pytest.mark.usefixtures("troubled")
def test_no_label_clashes_with_the_targets(prometheus):
    assert not [name for name in prometheus.get("labels") if name.startswith("exported_")]


def test_the_manual_lists_exactly_the_metrics(fleet):
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/monitoring.md").read_text(), re.M)
    listed = set(re.findall(r"`(\w+)`", " ".join(rows)))
    exported = re.findall(r"^# TYPE trainingclusters_(\w+)", fleet.operator.get("/metrics").text, re.M)
    assert listed == set(exported)


@pytest.mark.usefixtures("troubled")
@fires("TrainingClustersOperatorDown", "TrainingClusterError")
def test_a_silent_operator_is_reported_and_the_other_alerts_outlast_a_handover(fleet, prometheus):
    error = {"alertname": "TrainingClusterError", "cluster_id": "troubled"}
    prometheus.summary("TrainingClusterError", cluster_id="troubled")
    (before,) = prometheus.alerts(**error)
    fleet.operator.signal(SIGSTOP)
    try:
        summary = prometheus.summary("TrainingClustersOperatorDown", namespace="ops")
        assert summary == "No replica of ops/trainingclusters is leading."
        assert prometheus.alerts(**error) == [before]
    finally:
        fleet.operator.signal(SIGCONT)
    eventually(lambda: not prometheus.alerts(alertname="TrainingClustersOperatorDown"))


def test_a_standby_reports_no_objects(own_site):
    site = own_site
    lease = {"metadata": {"name": "held"}, "spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}}
    site.client.post(
        f"/apis/coordination.k8s.io/v1/namespaces/{site.namespace}/leases", json=lease
    ).raise_for_status()
    site.source()
    site.start("--leader-elect", f"--leader-election-namespace={site.namespace}", "--leader-election-id=held")
    assert [each.value for each in site.samples("leader")] == [0]
    assert not site.samples("source_ready")
