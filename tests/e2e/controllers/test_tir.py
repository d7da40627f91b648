import textwrap
from pathlib import Path

import yaml

from tests.e2e.site import eventually
from trainingclusters.api.kinds import NODE, SOURCE
from trainingclusters.sandbox.simulator.model import MARKER, Plan, Workload


def test_a_private_cluster_is_discovered_gated_and_shown_beside_googles(site):
    site.sim.add_cluster("Vertex", "llm")
    cluster = site.sim.add_cluster("TIR", "private", nodes=3, workloads=(Workload("slurm"),))
    cluster.set_node(0, allocated_gpus=8)
    cluster.set_node(2, raw_state="Occupied")
    name = f"tir-delhi-{cluster.id}"
    site.source()
    gate = {"template": {"readiness": {"minReadyAccelerators": 24}}}
    site.source("tir", "TIR", details=["Workloads", "Audit"], detailsInterval="1s", discovery=gate)

    message = site.reason(name, "InsufficientCapacity").condition("Ready")["message"]
    assert "Occupied" in message
    assert "spec.tir.nodeStates" in message
    site.edit("tir", tir={"nodeStates": {"occupied": {"state": "Running", "health": "Healthy"}}})
    site.kubectl("wait", f"tc/{name}", "--for=condition=Ready", "--timeout=40s")
    status = site.until(name, lambda tc: tc.status.get("workloads")).status
    assert {"total": 24, "ready": 24}.items() <= status["acceleratorCounts"].items()
    assert status["acceleratorCounts"]["allocated"] + status["acceleratorCounts"]["free"] == 24
    assert {each["detail"]: each["reason"] for each in status["unavailable"]} == {
        "Audit": "NotOffered",
        "Workloads/ProjectAllocations": "NotOffered",
    }
    site.reason("s-us-central1-llm", "Running")
    rows = [line.split()[1:7] for line in site.kubectl("get", "tc", "--no-headers").stdout.splitlines()]
    assert rows == [
        ["Vertex", "us-central1", "Running", "True", "4/4", "32/32"],
        ["TIR", "Delhi", "Running", "True", "3/3", "24/24"],
    ]

    cluster.resize(4)
    cluster.update(plan=Plan(committed_days=30), workloads=())
    expected = {"NodesAdded", "PoolResized", "PlanChanged", "WorkloadRemoved"}
    site.until(name, lambda tc: {entry["action"] for entry in tc.status["history"]} >= expected)


def test_pruning_needs_a_cluster_that_was_known_before(site):
    first, second = (site.sim.add_cluster("TIR", name, nodes=1) for name in ("first", "second"))
    site.source("tir", "TIR", details=[], nodeObjects=True, discovery={"pruneAfter": "0s"})
    eventually(lambda: sum("health" in node.status for node in site.all(NODE).values()) == 2)
    site.declare("awaited", "9999", source="tir", location="Delhi")
    site.polls(service="tir")
    site.sim.remove_cluster(first)
    eventually(lambda: site.get(f"tir-delhi-{first.id}") is None)

    with site.sim.lock:  # What a key for another account would see.
        site.sim.remove_cluster(second)
        stranger = site.sim.add_cluster("TIR", "9999", nodes=1)
    site.reason(f"tir-delhi-{second.id}", "NotFound")
    site.reason(f"tir-delhi-{stranger.id}", "Running")
    site.polls(4, service="tir")
    assert site.get(f"tir-delhi-{second.id}").says("Ready") == ("False", "NotFound")
    assert {node["spec"]["clusterId"]: node.status["state"] for node in site.all(NODE).values()} == {
        second.id: "Unknown",
        stranger.id: "Running",
    }


def test_neither_credential_nor_created_by_reaches_any_output_through_any_failure(site):
    """Each failure strikes an account of its own, so that they all run at once."""
    accounts = range(1, 80)
    key = site.sim.access.tir_key(accounts=accounts)
    site.secret("key", key)
    echo = f"?apikey={key['api_key']} Bearer {key['auth_token']} {MARKER}"
    body = {"code": 400, "data": {}, "errors": echo, "message": echo, "detail": echo}
    failures = [(how, {}) for how in ("html", "blank", "redirect", "disconnect", "cut", "hang", "throttle")]
    failures += [(status, {"body": body}) for status in (400, 401, 403, 404, 500)]
    failures += [(400, {"body": body, "inside_200": True}), (502, {"body": echo})]
    cases = [(how, rule | {"action": action}) for how, rule in failures for action in ("list", "nodes")]
    cases += [
        ("oversized", {"action": "list", "size": 65 * 2**20, "times": 1}),
        (500, {"body": body, "path": "/projects/"}),
    ]

    faults = []
    for account, (how, rule) in zip(accounts, cases, strict=False):
        site.sim.add_cluster("TIR", "c", project=str(account), nodes=1)
        faults.append(site.sim.fail(how, service="tir", project=str(account), **rule))
        spec = {
            "secretRef": {"name": "key"},
            "details": ["Workloads"],
            "nodeObjects": True,
            "interval": "10m",
        }
        site.source(f"s{account}", "TIR", tir={"activeIam": account}, **spec)
    eventually(lambda: all(fault.hits for fault in faults))

    def reported(source):
        trouble = source.says("Synced")[0] == "False" or source.says("Degraded")[0] == "True"
        return trouble or source.status.get("unavailable")

    eventually(lambda: all(map(reported, site.all(SOURCE).values())), timeout=60)
    site.sim.access.revoke(key)
    site.source("expired", "TIR", secretRef={"name": "key"})
    assert "Secret" in site.reason("expired", "InvalidCredentials", SOURCE).condition("Ready")["message"]
    output = site.all_output()
    assert "SyncFailed" in output
    assert not [secret for secret in (*key.values(), MARKER) if secret in output]


def test_the_manuals_first_source_works_for_a_guest(site):
    manual = (Path(__file__).parents[3] / "docs/tir.md").read_text()
    source = yaml.safe_load(textwrap.dedent(manual.split("```yaml\n")[1].split("```")[0]))
    cluster = site.sim.add_cluster("TIR", "42", project="123", nodes=3)
    for index, word in enumerate(("Free", "Allocated", "Occupied")):
        cluster.set_node(index, raw_state=word)
    site.secret("tir-viewer", site.sim.access.tir_key(accounts=[123]))
    site.apply(source)
    assert site.reason("e2e-delhi-42", "UnknownState").status["summary"]["nodes"] == "0/3"
    site.edit("e2e", tir={"nodeStates": yaml.safe_load(manual.split("`tir.nodeStates: ")[1].split("`")[0])})
    assert site.reason("e2e-delhi-42", "Running").status["summary"]["nodes"] == "3/3"
