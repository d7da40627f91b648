import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from trainingclusters.api import crds
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT, KINDS, SOURCE
from trainingclusters.model.base import stamp
from trainingclusters.sandbox.simulator.model import MARKER, Pool


def only(site, **wanted):
    """Waits for the one record of a node to have these values."""

    def probe():
        specs = [each["spec"] for each in site.all(INCIDENT).values() if "nodeName" in each["spec"]]
        return specs[0] if len(specs) == 1 and wanted.items() <= specs[0].items() else None

    return eventually(probe, explain=lambda: site.all(INCIDENT))


@pytest.mark.parametrize("provider", ["Vertex", "ClusterDirector"])
def test_an_outage_from_its_cause_to_the_report(recording_site, tmp_path, provider):
    site = recording_site
    plugin, name = Plugin(site, tmp_path), "s-us-central1-llm"
    llm = site.sim.add_cluster(provider, "llm", pools=[Pool(consumption="Reservation")])
    vm = llm.node(1)
    site.source(provider=provider)
    site.source("second", provider)
    site.until(name, lambda found: "topology" in found.node(vm.name))
    assert not site.sim.traffic.count(action="zoneOperations")
    llm.add_vm_operation(2, "preempted")
    llm.add_vm_operation(1, "hostError")
    llm.fail_node(1, "=Xid 79")
    only(
        site,
        state="Open",
        cause="HostError",
        host=vm.placement.host,
        instanceId=vm.instance_id,
        accelerators=8,
    )
    site.until(name, lambda found: found.node(vm.name).get("recentFailures") == 1)
    for view in ("nodes", "topology"):
        text = plugin(view, name).stdout
        assert "=Xid 79" in text
        assert "28 days" not in text  # Its only failure is the present one.
    table = site.kubectl(
        "get",
        "ti",
        f"--field-selector=spec.host={vm.placement.host}",
        "-l",
        "trainingclusters.dev/cluster=llm",
    )
    assert table.stdout.splitlines()[1].split()[1:6] == ["Failure", "Open", "llm", vm.name, "HostError"]

    llm.replace_node(1)
    record = only(site, state="Closed", outcome="Replaced", host=vm.placement.host)
    for source in ("s", "second"):
        site.delete(SOURCE, source)
    (cost,) = plugin.json("report", "llm")["clusters"]
    assert (cost["outages"], cost["reservation"]) == (1, record["reservation"])
    # The other source may see the start, and the end, a poll apart from the one that the incident is from.
    assert (
        0
        < cost["medianRecoverySeconds"]
        <= cost["lostAcceleratorSeconds"] / 8
        <= cost["medianRecoverySeconds"] + 2
    )
    (row,) = csv.DictReader(io.StringIO(plugin.kubectl("trainingclusters", "incidents", "-o", "csv")))
    assert (row["nodeName"], row["detail"]) == (vm.name, "'=Xid 79")
    assert MARKER not in site.all_output()


def test_a_refused_search_for_the_cause_is_on_the_source(recording_site):
    site = recording_site
    site.sim.access.deny("compute.zoneOperations.list")
    site.sim.add_cluster("Vertex", "llm").fail_node(0)
    site.source()
    source = site.until("s", lambda found: found.status["unavailable"], SOURCE)
    (entry,) = source.status["unavailable"]
    assert entry["detail"] == "Instances/Causes"
    assert "compute.zoneOperations.list" in entry["message"]
    assert "cause" not in only(site, state="Open")


def test_records_come_back_whole_from_a_backup_without_status(own_site, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    tir = site.sim.add_cluster("TIR", "7")
    tir.fail_node([0, 1])
    site.source(provider="TIR")
    with site.start():
        eventually(lambda: len(site.all(INCIDENT)) == 2)
        tir.recover_node(0)
        eventually(lambda: site.all(INCIDENT, fieldSelector="spec.state=Closed"))
    before = plugin.json("incidents")["items"]
    backup = json.loads(site.kubectl("get", "ti", "-o", "json").stdout)
    for item in backup["items"]:
        item.pop("status", None)
        item["metadata"] = {key: item["metadata"][key] for key in ("name", "labels")}
    site.kubectl("delete", "ti", "--all")
    site.kubectl("create", "-f", str(plugin.file("backup.json", backup)))
    assert plugin.json("incidents")["items"] == before

    site.start()
    tir.recover_node(1)
    eventually(lambda: not site.all(INCIDENT, fieldSelector="spec.state=Open"))
    # A slow restart also leaves an Unobserved record, because the outage ended while nothing was watching.
    after = plugin.json("incidents", "--type=Failure")["items"]
    assert [(each["name"], each["startTime"]) for each in after] == [
        (each["name"], each["startTime"]) for each in before
    ]


def test_a_report_ends_at_the_last_read_of_a_dead_operator(own_site, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    site.sim.add_cluster("Vertex", "llm").fail_node(0)
    site.source(staleAfter="2s")
    with site.start():
        only(site, state="Open")
        site.reason("s", "Succeeded", SOURCE)
    # A read that finds no change is not stored in the source, so the stretch may end later than that says.
    earlier = json.dumps({"status": {"lastSyncTime": stamp(datetime.now(UTC) - timedelta(minutes=1))}})
    site.kubectl("patch", "tcs/s", "--subresource=status", "--type=merge", "--patch", earlier)
    first = eventually(lambda: "Expired" in str((found := plugin.json("report"))["warnings"]) and found)
    later = eventually(
        lambda: (
            (found := plugin.json("report", "-l", "trainingclusters.dev/cluster=llm"))["until"]
            > first["until"]
            and found
        )
    )
    assert [each["reason"] for each in later["warnings"]] == ["Expired", "NotCovered"]
    last_read = max(each["spec"]["observedUntil"] for each in site.all(AVAILABILITY).values())
    assert f"since {last_read}." in later["warnings"][0]["message"]
    (was,), (now,) = first["clusters"], later["clusters"]
    assert now["lostAcceleratorSeconds"] == was["lostAcceleratorSeconds"]
    assert now["observedSeconds"] == was["observedSeconds"]
    assert later["unobserved"][0]["seconds"] > first["unobserved"][0]["seconds"]
    assert "They have: llm" in plugin.error("report", "lmm")


def test_without_the_crd_or_the_rights_it_mirrors_and_says_what_to_install(lone_site, tmp_path):
    site = lone_site

    def says(words):
        site.until("s", lambda found: words in found.condition("Degraded").get("message", ""), SOURCE)

    site.kubectl("delete", "crd", f"{INCIDENT.plural}.trainingclusters.dev")
    assert "no TrainingIncident CRD" in Plugin(site, tmp_path).error("report")
    site.kubectl("create", "serviceaccount", "operator")
    resources = ",".join(f"{kind.plural}{sub}" for kind in KINDS for sub in ("", "/status"))
    site.grant("old", f"{resources},{AVAILABILITY.plural},secrets,events", "*", "operator")
    site.sim.add_cluster("Vertex", "llm").fail_node(0)
    site.source()
    site.start(kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator"))
    site.reason("s-us-central1-llm", "Running")
    says("Grant the operator get, list, create, patch and delete on trainingincidents")

    rule = {"apiGroups": ["trainingclusters.dev"], "resources": [INCIDENT.plural], "verbs": ["get", "list"]}
    site.kubectl(
        "patch",
        "role",
        "old",
        "--type=json",
        "-p",
        json.dumps([{"op": "add", "path": "/rules/-", "value": rule}]),
    )
    says("trainingclusters crds | kubectl apply")
    site.plane.install_crds(crds.definitions())
    says("Grant the operator")
    assert "NotRecorded" in [each["reason"] for each in Plugin(site, tmp_path).json("report")["warnings"]]
    site.grant("new", INCIDENT.plural, "create,patch,delete", "operator")
    only(site, state="Open")
    assert not site.reason("s", "AsExpected", SOURCE, of="Degraded").status.get("unavailable")
