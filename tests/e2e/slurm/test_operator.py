"""The operator, on a real API server and a real Slurm."""

import os
import pwd
import time

import httpx

from tests import servers
from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from tests.programs import example
from trainingclusters.api.kinds import CLUSTER, INCIDENT, NODE, POD, SOURCE
from trainingclusters.sandbox import manifests

PRIVATE = "only-in-the-script"


def mirror(site, slurm, *flags, **spec):
    """The examples, with this Slurm's address."""
    site.start(f"--allow-endpoint={site.namespace}={slurm.url}", "--max-requests-per-second=100", *flags)
    site.secret("lab", {"token": f"SLURM_JWT={slurm.token()}\n"})
    (source,), (gate,) = example("slurm/source.yaml"), example("slurm/cluster.yaml")
    source["spec"] |= {"endpoint": slurm.url, "interval": "1s"} | spec
    site.apply(source)
    site.apply(gate)
    return site.reason("train", "Running")


def incidents(site):
    specs = (each["spec"] for each in site.all(INCIDENT).values())
    return sorted((each.get("nodeName", ""), each["type"], each.get("outcome", "Open")) for each in specs)


def polls(site, number):
    def made():
        return sum(each.value for each in site.samples("provider_requests_total", operation="nodes"))

    target = made() + number
    eventually(lambda: made() >= target)


def test_a_drain_a_dead_node_and_a_down_partition_each_turn_ready_off(own_site, slurm, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    mirror(site, slurm, "--release-jobs", nodeObjects=True)
    assert site.reason("lab", "Running").status["unavailable"][0]["detail"] == "Topology"
    assert site.kubectl("get", "trainingclusters", "lab").stdout.splitlines()[1].split()[:6] == [
        *("lab", "Slurm", "Running", "True", "6/6", "36/36")
    ]
    assert site.reason("lab", "Succeeded", SOURCE).status["unavailable"] == []
    site.until("lab-h100-4", lambda found: found.status.get("partitions") == ["debug", "train"], NODE)
    assert len(site.all(NODE, labelSelector="trainingclusters.dev/cluster=lab")) == 6
    polls(site, 3)
    written = site.writes()
    polls(site, 4)
    assert site.writes() == written

    slurm.run("scontrol update nodename=h100-1 state=drain reason='ECC errors'")
    assert site.reason("train", "InsufficientCapacity").node("h100-1")["detail"] == "ECC errors"
    eventually(lambda: incidents(site) == [("h100-1", "Failure", "Open")])
    (bad,) = site.samples("node_bad")
    where = {"provider": "Slurm", "remote_location": slurm.url.removeprefix("http://"), "cluster_id": "lab"}
    assert where.items() <= bad.labels.items()
    assert site.samples("incidents_open", **where)
    assert plugin.json("node", "h100-1")["incidents"][0]["detail"] == "ECC errors"
    site.plane.apply(manifests.job("launcher", "train", namespace=site.namespace))
    eventually(lambda: site.events("Held", "launcher"))
    slurm.run("scontrol update nodename=h100-1 state=resume")
    eventually(lambda: site.events("Released", "launcher"))
    (pod,) = site.all(POD).values()
    told = pod["metadata"]["annotations"]
    assert (told["trainingclusters.dev/endpoint"], told["trainingclusters.dev/cluster"]) == (slurm.url, "lab")

    slurm.run("scontrol update partitionname=train state=down")
    assert "train is DOWN" in site.reason("train", "InsufficientCapacity").condition("Ready")["message"]
    site.until("lab", lambda found: found.status["summary"]["nodes"] == "3/6")
    polls(site, 2)
    slurm.run("scontrol update partitionname=train state=up")
    site.reason("train", "Running")

    slurm.kill_node("h100-2")
    site.reason("train", "InsufficientCapacity")
    eventually(lambda: ("h100-2", "Failure", "Open") in incidents(site))
    slurm.start_node("h100-2")
    site.reason("train", "Running")
    closed = [("h100-1", "Failure", "Recovered"), ("h100-2", "Failure", "Recovered")]
    eventually(lambda: incidents(site) == closed, explain=lambda: incidents(site))

    (row,) = plugin.json("fleet")["items"]
    assert (row["name"], len(row["objects"]), row["clusterId"]) == ("lab", 2, "lab")
    rows = {each["acceleratorModel"]: each for each in plugin.json("report", "train")["clusters"]}
    causes = {each["cause"]: each["acceleratorSeconds"] for each in rows["H100"]["causes"]}
    assert (rows["H100"]["outages"], causes.keys()) == (2, {"Drained", "Failure", "PartitionDown"})
    assert causes["Drained"] + causes["Failure"] == 8 * rows["H100"]["lostNodeSeconds"]
    assert sum(causes.values()) == rows["H100"]["lostAcceleratorSeconds"]
    assert plugin("pick", "--accelerators=32", "--model=h100", "--idle").stdout == "lab\n"
    assert "follows only those in your own files" in plugin.error("usage", "lab")


def test_a_drain_is_no_failure_and_a_dead_node_is_no_drain(own_site, slurm, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    mirror(site, slurm)
    for number, reason in enumerate(("debugging", "again")):
        slurm.run(f"scontrol update nodename=h100-1 state=drain reason={reason}")
        eventually(lambda: ("h100-1", "Failure", "Open") in incidents(site))
        slurm.run("scontrol update nodename=h100-1 state=resume")
        over = [("h100-1", "Failure", "Recovered")] * (number + 1)
        eventually(lambda over=over: incidents(site) == over)
    slurm.kill_node("h100-2")
    found = site.until("lab", lambda found: found.node("h100-2").get("recentFailures") == 1)
    assert "recentFailures" not in found.node("h100-1")

    def listed(*flags):
        items = plugin.json("incidents", *flags)["items"]
        return [(each["nodeName"], each.get("cause"), each.get("actor")) for each in items]

    drain = ("h100-1", "Drained", pwd.getpwuid(os.getuid()).pw_name)
    assert listed("--type=failure", "--type=MISSING") == [drain, drain, ("h100-2", None, None)]
    assert listed("--cause=drained") == [drain, drain]
    assert listed("--type=Maintenance") == []
    assert f"by {drain[2]}: debugging" in plugin("incidents").stdout

    slurm.run("scontrol update nodename=h100-3 state=drain reason=suspect")
    eventually(lambda: ("h100-3", *drain[1:]) in listed())
    slurm.kill_node("h100-3")
    eventually(lambda: ("h100-3", None, None) in listed(), explain=listed)
    site.until("lab", lambda found: found.node("h100-3").get("recentFailures") == 1)


def test_jobs_a_rotated_token_and_a_controller_that_is_down(own_site, slurm):
    site = own_site
    slurm.run(f"sbatch -J pretrain -N 2 --gres=gpu:3 -o /dev/null --wrap 'sleep 600 # {PRIVATE}'")
    slurm.run("sbatch -J next -H -n 4 --gpus-per-task=2 -o /dev/null --wrap true")
    eventually(lambda: slurm.run("squeue -h -t running"))
    mirror(site, slurm, details=["Workloads"], nodeObjects=True, staleAfter="3s")
    status = site.until("lab", lambda found: found.status.get("workloads")).status
    shown = ("name", "partition", "status", "nodes", "accelerators", "reason")
    assert [tuple(map(each.get, shown)) for each in status["workloads"]] == [
        ("next", "train", "PENDING", 1, 8, "JobHeldUser"),
        ("pretrain", "train", "RUNNING", 2, 6, None),
    ]
    assert (status["acceleratorCounts"]["free"], status["nodeCounts"]["idle"]) == (30, 4)

    expired, good = slurm.token(seconds=1), slurm.token()
    time.sleep(2)
    for token, words in ((good[:-4], "does not accept"), (expired, "expired at")):
        site.secret("lab", {"token": token})
        found = site.until("train", lambda found, words=words: words in found.condition("Ready")["message"])
        assert found.says("Stalled") == ("True", "InvalidCredentials")
    site.secret("lab", {"token": good, "user": "trainingclusters\n"})
    site.reason("train", "Running")
    assert not [each for each in (PRIVATE, expired, good[:-4]) if each in site.all_output()]

    slurm.cancel_jobs()
    site.edit("lab", discovery={"pruneAfter": "0s"})
    objects = eventually(lambda: len(nodes := site.all(NODE)) == 6 and nodes.keys() | site.all().keys())
    slurm.stop_controller()
    site.until("train", lambda found: "slurmctld" in found.condition("Ready")["message"])
    assert site.get("train").says("Ready") == ("Unknown", "ProviderUnavailable")
    assert site.all(NODE).keys() | site.all().keys() == objects
    assert "Traceback" not in site.operator.log.read_text()


def test_the_token_of_the_docs_reads_but_can_neither_submit_nor_drain(slurm):
    job = {
        "script": "#!/bin/sh\ntrue",
        "current_working_directory": "/",
        "environment": ["A=b"],
        "hold": True,
    }

    def accepted(token, method, path, body=None):
        url, headers = f"{slurm.url}/slurm/v0.0.42/{path}", {"X-SLURM-USER-TOKEN": token}
        reply = httpx.request(method, url, json=body, headers=headers, trust_env=False)
        return reply.is_success and not reply.json()["errors"]

    calls = [
        ("POST", "job/submit", {"job": job}),
        ("POST", "node/h100-1", {"state": ["DRAIN"], "reason": "x"}),
    ]
    assert accepted(slurm.token(), "GET", "nodes")
    assert [accepted(slurm.token(), *each) for each in calls] == [False, False]
    assert (slurm.run("squeue -h"), slurm.run("sinfo -h -R")) == ("", "")
    control = slurm.run("scontrol token").partition("=")[2]
    assert [accepted(control, *each) for each in calls] == [True, True]


def test_an_endpoint_that_is_not_allowed_gets_no_request(own_site):
    site = own_site
    with servers.recorder() as server:
        url = f"http://127.0.0.1:{server.port}"
        site.start(f"--allow-endpoint=elsewhere={url}", f"--allow-endpoint=*=https://127.0.0.1:{server.port}")
        site.secret("lab", {"token": "t"})
        site.source("lab", "Slurm", endpoint=url, secretRef={"name": "lab"})
        site.declare("gate", source="lab")
        for name, kind in (("lab", SOURCE), ("gate", CLUSTER)):
            found = site.reason(name, "EndpointNotAllowed", kind, of="Stalled")
            assert f"--allow-endpoint {site.namespace}={url}" in found.condition("Ready")["message"]
        assert server.seen == []
    moved = site.kubectl(
        "patch", "tcs/lab", "--type=merge", '-p={"spec":{"endpoint":"http://a"}}', check=False
    )
    assert "endpoint is immutable" in moved.stderr
    site.declare("with-id", "llm", source="lab")
    assert "without location" in site.reason("with-id", "InvalidSpec").condition("Ready")["message"]
    site.source()
    site.declare("without-id")
    assert "with location" in site.reason("without-id", "InvalidSpec").condition("Ready")["message"]
