import itertools
import json

import pytest

from tests.e2e.site import Stored, eventually
from trainingclusters.api.kinds import CLUSTER, KINDS, NODE, SOURCE

LLM = "s-us-central1-llm"


def writes_but_for_stretches(site):
    """A new operator starts a stretch for each cluster, because the time before it was not observed."""
    return sum(
        each.value
        for each in site.samples("kubernetes_writes_total")
        if (each.labels["kind"], each.labels["verb"]) != ("TrainingAvailability", "create")
    )


def test_errors_that_differ_only_in_a_request_id_cost_one_write_and_one_event(site):
    site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.until(LLM, lambda tc: tc.node("llm-gpu-0").get("internalIP"))
    site.polls(1)  # A write can be seen a moment before the operator has counted it.
    writes = site.writes(kind="TrainingCluster")
    outage = site.sim.outage("Vertex")
    eventually(lambda: outage.hits >= 4)
    assert site.writes(kind="TrainingCluster") == writes + 1
    assert [event["reason"] for event in site.events(name=LLM)] == ["SyncFailed"]
    times = [request.time for request in site.sim.traffic.requests(status=503)]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert all(gap >= least for gap, least in zip(gaps, (0.9, 1.5, 3.1), strict=False))


def test_an_unreachable_provider_gives_unknown_and_keeps_the_facts(site):
    site.sim.add_cluster("Vertex", "llm")
    site.source(staleAfter="2s")
    site.reason(LLM, "Running")
    with site.sim.outage("Vertex", "disconnect"):
        found = site.reason(LLM, "ProviderUnavailable")
        assert (found.says("Ready")[0], found.status["summary"]["nodes"]) == ("Unknown", "4/4")
        later = site.until(LLM, lambda tc: tc.status["validUntil"] > found.status["validUntil"])
        assert later.status["lastSyncTime"] == found.status["lastSyncTime"]
        assert site.operator.get("/healthz").status_code == 200
    site.reason(LLM, "Running")
    eventually(lambda: site.events("SyncRecovered", LLM))


def test_a_provider_that_hangs_goes_stale_by_the_clock_and_delays_no_other_source(site):
    site.sim.add_cluster("Vertex", "llm")
    other = site.sim.add_cluster("Vertex", "llm", project="other")
    site.source(staleAfter="2s")
    site.source("t", project="other")
    site.reason(LLM, "Running")
    with site.sim.fail("hang", project="demo-project", service="aiplatform") as hang:
        site.reason(LLM, "ProviderUnavailable")
        other.set_phase("updating")
        site.reason("t-us-central1-llm", "Updating")
        assert hang.hits == 1
    site.reason(LLM, "Running")


@pytest.mark.parametrize(
    ("arrange", "spec", "reason", "fix"),
    [
        (
            lambda access: access.deny("aiplatform.modelDevelopmentClusters.list"),
            {},
            "PermissionDenied",
            "roles/aiplatform.viewer",
        ),
        (lambda access: access.disable_api("aiplatform"), {}, "ApiDisabled", "gcloud services enable"),
        (lambda access: None, {"locations": ["us-centrall1"]}, "InvalidResponse", "us-centrall1 is"),
    ],
)
def test_a_fault_that_needs_a_person_names_its_fix(site, arrange, spec, reason, fix):
    arrange(site.sim.access)
    site.source(**spec)
    assert fix in site.reason("s", reason, SOURCE).condition("Ready")["message"]


def versions(site):
    return {(kind.name, name): found.version for kind in KINDS for name, found in site.all(kind).items()}


def test_unchanged_polls_shuffled_replies_and_a_restart_write_nothing(own_site):
    site, details = own_site, ["Instances", "Health", "Usage", "Audit", "Workloads"]
    site.sim.options.shuffle = True
    for provider in ("Vertex", "ClusterDirector", "TIR"):
        cluster = site.sim.add_cluster(provider, provider.lower()[:6], nodes=3)
        cluster.fail_node(0)
        if provider != "TIR":
            cluster.suspect_node(1)
            cluster.schedule_maintenance(2)
            cluster.audit("update")
        contract = {"template": {"readiness": {"minReadyNodes": 1}}}
        site.source(provider.lower(), provider, details=details, nodeObjects=True, discovery=contract)
    site.start("--max-requests-per-second=100")
    eventually(lambda: sum("health" in node.status for node in site.all(NODE).values()) == 11)
    eventually(lambda: sum("usage" in node.status for node in site.all(NODE).values()) >= 6)
    eventually(lambda: len(site.events("Discovered")) == 3)
    site.polls(4)
    before, writes, logged = versions(site), site.writes(), site.operator.log.read_text()
    site.polls(4)
    assert (site.writes(), site.operator.log.read_text()) == (writes, logged)

    site.operator.stop()
    site.start("--max-requests-per-second=100")
    site.polls(7)
    assert (writes_but_for_stretches(site), versions(site)) == (0, before)

    name = "vertex-us-central1-vertex"
    ready = site.get(name).condition("Ready")
    site.sim.fail(503, service="aiplatform", times=1)
    eventually(lambda: site.events("SyncRecovered", name))
    watch = {"watch": "true", "resourceVersion": before["TrainingCluster", name], "timeoutSeconds": 1}
    lines = site.client.get(
        CLUSTER.path(site.namespace), params=watch | {"fieldSelector": f"metadata.name={name}"}
    ).text
    since = [Stored(json.loads(line)["object"]) for line in lines.splitlines()]
    assert [each.says("Synced")[0] for each in since] == ["False", "True"]
    assert ([each.condition("Ready") for each in since], ready["status"]) == ([ready, ready], "True")


def test_a_restart_with_500_objects_keeps_to_the_budget_and_honours_retry_after(lone_site):
    site = lone_site
    site.sim.options.page_size = 50
    for index in range(500):
        site.sim.add_cluster("Vertex", f"c{index}", nodes=1, login_nodes=0)
    other = site.sim.add_cluster("Vertex", "llm", project="other")
    site.source(details=[])
    site.source("t", project="other", details=[])
    site.start()
    site.until("s", lambda tcs: tcs.status["clusterCounts"]["ready"] == 500, SOURCE, timeout=120)
    assert len(site.events("Discovered")) < 100

    site.operator.stop()
    site.sim.traffic.clear()
    site.start()
    site.polls(20, project="demo-project")
    assert writes_but_for_stretches(site) == 0
    requests = site.sim.traffic.requests(service="aiplatform", project="demo-project")
    assert {request.action for request in requests} == {"list"}
    # One window of slack, for requests that were slow to arrive.
    assert len(requests) <= 5 * (requests[-1].time - requests[0].time + 2)

    site.sim.fail(429, project="demo-project", retry_after=8, times=1)
    (throttled,) = eventually(lambda: site.sim.traffic.requests(status=429))
    other.set_phase("updating")
    site.reason("t-us-central1-llm", "Updating")
    later = eventually(
        lambda: [
            each for each in site.sim.traffic.requests(project="demo-project") if each.time > throttled.time
        ]
    )
    assert later[0].time - throttled.time >= 8
    assert site.get("s-us-central1-c0", CLUSTER).status["ready"] is True
