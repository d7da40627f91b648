"""Availability from a simulated provider to the report, on a real API server."""

import json
import time
from datetime import datetime
from signal import Signals

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from trainingclusters.api import crds
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT, KINDS, SOURCE
from trainingclusters.sandbox.simulator.model import Pool
from trainingclusters.sandbox.simulator.world import project_number


def causes(plugin, *args):
    """The causes of each model, from a report whose sums are checked on the way."""
    totals = plugin.json("report", *args)["totals"]
    for each in totals:
        lacking = each.get("desiredAcceleratorSeconds", 0) - each.get("readyAcceleratorSeconds", 0)
        assert sum(one["acceleratorSeconds"] for one in each["causes"]) == lacking
    return {each["acceleratorModel"]: {one["cause"] for one in each["causes"]} for each in totals}


def reasons(plugin, *args):
    return [each["reason"] for each in plugin.json("report", *args)["warnings"]]


def latest_ready(site):
    return [each["spec"]["steps"][-1]["ready"] for each in site.all(AVAILABILITY).values()]


def let_pass(site, seconds):
    """Waits until a window of so many seconds, ending now, lies after every step that is stored."""
    steps = (each["spec"]["steps"][-1] for each in site.all(AVAILABILITY).values())
    last = max(datetime.fromisoformat(each["time"]).timestamp() for each in steps)
    eventually(lambda: time.time() >= last + seconds)


def test_from_a_healthy_cluster_through_each_of_its_own_faults(recording_site, tmp_path):
    site, plugin = recording_site, Plugin(recording_site, tmp_path)
    llm = site.sim.add_cluster("Vertex", "llm")
    tpu = site.sim.add_cluster("Vertex", "tpu", pools=[Pool(machine_type="ct6e-standard-4t")])
    site.source()
    eventually(
        lambda: [each.get("availabilityPercent") for each in plugin.json("report")["clusters"]] == [100, 100]
    )
    assert reasons(plugin) == ["NotCovered"] and plugin.json("incidents", "tpu")["items"] == []
    let_pass(site, 2)
    assert reasons(plugin, "llm", "--since=2s") == []
    table = site.kubectl("get", "ta", "--field-selector=spec.open=true,spec.clusterId=llm").stdout
    assert table.splitlines()[1].split()[1:5] == ["llm", "us-central1", "s", "true"]
    (row,) = plugin.json("report", "llm", "--since=2020-01", "--until=2020-01")["clusters"]
    assert (row["observedSeconds"], row["unobservedSeconds"]) == (0, 31 * 86400)

    llm.set_phase("error", "Quota")
    tpu.fail_node(0)
    eventually(lambda: causes(plugin) == {"B200": {"ClusterError"}, "TPU-v6e": {"Failure"}})
    llm.set_phase("running")
    llm.fail_node(next(each.name for each in llm.nodes if each not in llm.compute_nodes))
    eventually(lambda: causes(plugin, "llm") == {"B200": {"ClusterError", "LoginUnavailable"}})
    (row,) = plugin.json("report", "-l", "trainingclusters.dev/cluster=llm", "--price=b200=3600")["clusters"]
    assert row["lostCost"] == row["lostAcceleratorSeconds"] > 0
    assert "'H200'. They have: B200, TPU-v6e" in plugin("report", "llm", "--price=H200=1", code=2).stderr


@pytest.mark.parametrize("signal", [Signals.SIGTERM, Signals.SIGKILL], ids=lambda each: each.name)
def test_a_stop_just_after_300_nodes_vanish(lone_site, tmp_path, signal):
    site, plugin = lone_site, Plugin(lone_site, tmp_path)
    llm = site.sim.add_cluster("Vertex", "llm", nodes=301)
    site.source(details=[])
    operator = site.start("--leader-elect")
    eventually(lambda: latest_ready(site) == [2408])
    site.polls(2)
    llm.remove_node(range(300))
    site.reason("s-us-central1-llm", "InsufficientCapacity")
    operator.signal(signal)
    operator.wait(30)
    if signal == Signals.SIGTERM:
        assert len(site.all(INCIDENT, fieldSelector="spec.type=Missing")) == 300
        assert not site.all(AVAILABILITY, fieldSelector="spec.open=true")
    site.start()
    eventually(lambda: len(site.all(AVAILABILITY)) == 2)
    site.polls(4)
    let_pass(site, 2)
    (row,) = plugin.json("report", "--since=2s")["clusters"]
    assert row["lostAcceleratorSeconds"] == 2400 * row["observedSeconds"] == 8 * 300 * 2
    assert "NotDelivered" not in causes(plugin)["B200"]
    assert ("Unexplained" in reasons(plugin, "--since=2s")) == (row["outages"] < 300)


def test_a_record_that_was_edited_into_nonsense_is_skipped(own_site, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    site.sim.add_cluster("Vertex", "llm")
    site.source()
    with site.start():
        eventually(lambda: site.all(AVAILABILITY))
        site.polls(3)
    ((name, stored),) = site.all(AVAILABILITY).items()
    assert plugin.json("report", "llm")["clusters"][0]["observedSeconds"] > 0
    for nonsense in (
        {"observedUntil": "2999-01-01T00:00:00Z"},
        {"steps": [stored["spec"]["steps"][0] | {"ready": 99}]},
    ):
        site.patch(AVAILABILITY, name, {"spec": stored["spec"] | nonsense})
        found = plugin.json("report", "llm")
        assert found["clusters"][0]["observedSeconds"] == 0
        assert f"edited: ta/{name}" in found["warnings"][0]["message"]


def test_an_incident_that_was_edited_to_end_in_the_future_is_skipped(recording_site, tmp_path):
    site, plugin = recording_site, Plugin(recording_site, tmp_path)
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    site.source()
    eventually(lambda: site.all(INCIDENT))
    llm.recover_node(0)
    (name,) = eventually(lambda: site.all(INCIDENT, fieldSelector="spec.state=Closed"))
    eventually(lambda: latest_ready(site) == [32])
    site.patch(INCIDENT, name, {"spec": {"endTime": "2999-01-01T00:00:00Z"}})
    site.polls(4)
    found = plugin.json("report", "--since=1s")
    assert found["clusters"][0]["lostAcceleratorSeconds"] == 0
    assert f"edited: ti/{name}" in found["warnings"][0]["message"]


def test_a_watched_cluster_that_has_no_record_is_unobserved(recording_site, tmp_path):
    site, plugin = recording_site, Plugin(recording_site, tmp_path)
    site.sim.add_cluster("Vertex", "llm")
    site.sim.add_cluster("Vertex", "odd", location="europe-west4")
    site.sim.fail(403, service="monitoring")
    site.source(details=[])
    site.source("blind", locations=["europe-west4"])
    site.reason("blind-europe-west4-odd", "Succeeded", of="Synced")
    eventually(lambda: site.all(AVAILABILITY))
    site.polls(10)  # Each of the two sources then has been polled for longer than the window.
    found = plugin.json("report", "--since=2s")
    assert {each["clusterId"]: each["unobservedSeconds"] for each in found["clusters"]} == {
        "llm": 0,
        "odd": 2,
    }
    (warning,) = found["warnings"]
    assert warning["reason"] == "NotCovered" and "for odd," in warning["message"]
    assert reasons(plugin, "llm", "--since=2s") == []
    assert reasons(plugin, "-l", "trainingclusters.dev/cluster=llm", "--since=2s") == []


def test_a_project_that_is_named_by_id_and_by_number_counts_once(recording_site, tmp_path):
    site, plugin = recording_site, Plugin(recording_site, tmp_path)
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    site.source()
    site.source("by-number", project=project_number(llm.project))
    eventually(lambda: latest_ready(site) == [24, 24] and site.all(INCIDENT))
    site.polls(4)
    let_pass(site, 2)
    (row,) = plugin.json("report", "--since=2s")["clusters"]
    assert (row["desiredAcceleratorSeconds"], row["lostAcceleratorSeconds"], row["outages"]) == (64, 16, 1)


def test_without_the_crd_or_the_rights_the_rest_goes_on_and_the_source_says_what_to_do(lone_site, tmp_path):
    site, plugin = lone_site, Plugin(lone_site, tmp_path)

    def says(words):
        site.until("s", lambda found: words in found.condition("Degraded").get("message", ""), SOURCE)

    site.kubectl("create", "serviceaccount", "operator")
    resources = ",".join(f"{kind.plural}{sub}" for kind in KINDS for sub in ("", "/status"))
    site.grant("old", f"{resources},{INCIDENT.plural},secrets,events", "*", "operator")
    site.sim.add_cluster("Vertex", "llm").fail_node(0)
    site.source()
    site.start(kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator"))
    site.reason("s-us-central1-llm", "Running")
    says("Grant the operator get, list, create, patch and delete on trainingavailabilities")
    eventually(lambda: site.all(INCIDENT))
    assert "NotRecorded" in reasons(plugin)

    site.kubectl("delete", "crd", f"{AVAILABILITY.plural}.trainingclusters.dev")
    rule = {"apiGroups": ["trainingclusters.dev"], "resources": [AVAILABILITY.plural], "verbs": ["*"]}
    site.kubectl(
        "patch",
        "role",
        "old",
        "--type=json",
        "-p",
        json.dumps([{"op": "add", "path": "/rules/-", "value": rule}]),
    )
    says("trainingclusters crds | kubectl apply")
    assert "AvailabilityUnknown" in reasons(plugin)
    site.plane.install_crds(crds.definitions())
    eventually(lambda: latest_ready(site) == [24])
    assert not site.reason("s", "AsExpected", SOURCE, of="Degraded").status.get("unavailable")


def test_a_full_quota_stops_no_record_from_closing(recording_site):
    site = recording_site
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    site.source()
    eventually(lambda: site.all(INCIDENT))
    count = f"count/{INCIDENT.plural}.trainingclusters.dev"
    site.kubectl("create", "quota", "full", f"--hard={count}=1")
    full = {"status": {"hard": {count: "1"}, "used": {count: "1"}}}
    site.kubectl("patch", "quota", "full", "--subresource=status", "--type=merge", "-p", json.dumps(full))
    site.polls(2)
    llm.fail_node([1, 2])
    site.until("s", lambda found: "exceeded quota" in found.condition("Degraded").get("message", ""), SOURCE)
    llm.recover_node(0)
    eventually(lambda: site.all(INCIDENT, fieldSelector="spec.state=Closed") and latest_ready(site) == [16])
    site.kubectl("delete", "quota", "full")
    eventually(lambda: len(site.all(INCIDENT, fieldSelector="spec.state=Open")) == 2)
