"""The operator, mirroring the Nodes of a real API server."""

import json

from tests.e2e.cli.plugin import Plugin
from tests.e2e.kubernetes.remote import PODS
from tests.e2e.site import eventually
from tests.programs import example
from tests.providers.kubernetes.objects import P5, node, pod, resource_slice
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT, NODE, SOURCE
from trainingclusters.sandbox import manifests

NAME = "gpu-prod"
SHORT = "aks-nodepool1-11506138-vmss00001l"
PEERS = [f"aks-nodepool1-11506138-vmss00000{n}" for n in range(4)]


def mirror(site, remote, *flags, **spec):
    site.start(
        f"--allow-endpoint={site.namespace}={remote.plane.url}", "--max-requests-per-second=100", *flags
    )
    site.secret(NAME, remote.secret())
    (source,) = example("kubernetes/source.yaml")
    source["spec"] |= {"endpoint": remote.plane.url, "interval": "1s"} | spec
    site.apply(source)


def incidents(site):
    specs = (each["spec"] for each in site.all(INCIDENT).values())
    return {
        each["nodeName"]: (each["type"], each.get("outcome", "Open")) for each in specs if "nodeName" in each
    }


def polls(site, number):
    def made():
        return sum(each.value for each in site.samples("provider_requests_total", operation="nodes.list"))

    target = made() + number
    eventually(lambda: made() >= target)


def test_real_nodes(own_site, remote, kubernetes_data):
    site = own_site
    for name in ("aks-nd40rs-5-nodes.json", "aks-nd40rs-7-of-8-gpus.json", "gke-v100-4-nodes.json"):
        recorded = json.loads((kubernetes_data / name).read_text())
        remote.add(*recorded.get("items", [recorded]))
    mirror(site, remote)
    found = site.reason(NAME, "Running")
    assert {
        each["name"]: each.get("detail")
        for each in found.status["nodesStatus"]
        if each["health"] != "Healthy"
    } == {SHORT: "It offers 7 of its 8 accelerators"}
    assert found.status["summary"]["accelerators"] == "48/56"
    assert {each["id"]: each["acceleratorModel"] for each in found.status["pools"]} == {
        "nodepool1": "V100-32GB",
        "default-pool": "V100",
    }
    assert "detail" not in found.status

    eventually(lambda: incidents(site) == {SHORT: ("Failure", "Open")})
    remote.plane.kubectl("cordon", PEERS[0])
    remote.report(PEERS[1], ready=False)
    expected = {SHORT: ("Failure", "Open"), PEERS[0]: ("Maintenance", "Open"), PEERS[1]: ("Failure", "Open")}
    eventually(lambda: incidents(site) == expected, explain=lambda: incidents(site))
    found = site.reason(NAME, "InsufficientCapacity")
    listed = remote.plane.kubectl("get", "nodes", "--no-headers").stdout.splitlines()
    assert {(each["name"], each["providerState"]) for each in found.status["nodesStatus"]} < {
        tuple(line.split()[:2]) for line in listed
    }


def test_heartbeats_write_nothing_and_a_lost_right_deletes_nothing(own_site, remote):
    site = own_site
    remote.add(node("a"), node("b"), node("cpu", {}, gpus=None))
    mirror(site, remote, nodeObjects=True)
    site.reason(NAME, "Running")
    assert site.reason(NAME, "Succeeded", SOURCE).status["unavailable"] == []
    eventually(lambda: site.all(NODE).keys() == {f"{NAME}-a", f"{NAME}-b"})
    polls(site, 3)
    written = site.writes()
    for second in range(3):
        remote.report(
            "a", ready=True, lastHeartbeatTime=f"2026-01-01T00:00:0{second}Z", message=f"beat {second}"
        )
        polls(site, 1)
    assert site.writes() == written

    remote.plane.kubectl("delete", "clusterrolebinding", "trainingclusters-viewer-nodes")
    found = site.reason(NAME, "PermissionDenied", of="Synced")
    assert "may not list nodes" in found.condition("Synced")["message"]
    polls(site, 1)
    assert (len(site.all(NODE)), incidents(site)) == (2, {})
    assert remote.secret()["token"] not in site.all_output()


def test_only_a_desired_node_that_leaves_is_an_incident(own_site, remote, tmp_path):
    site, spare = own_site, P5 | {"eks.amazonaws.com/nodegroup": "spare"}
    remote.add(node("a"), node("b"), node("c", spare), node("d", spare))
    mirror(site, remote, desiredNodes={"train": 2})
    site.reason(NAME, "Running")
    eventually(lambda: site.all(AVAILABILITY))
    remote.plane.kubectl("delete", "nodes", "b", "d")
    site.reason(NAME, "InsufficientCapacity")
    eventually(lambda: incidents(site) == {"b": ("Missing", "Open")})
    remote.add(node("e"))
    eventually(lambda: incidents(site) == {"b": ("Missing", "Replaced")})

    remote.plane.kubectl("delete", "nodes", "c")
    polls(site, 2)
    remote.plane.kubectl("delete", "nodes", "a", "e")
    found = site.reason(NAME, "InsufficientCapacity")
    assert found.condition("Ready")["message"].endswith("The cluster has no node with accelerators.")
    plugin = Plugin(site, tmp_path)
    eventually(lambda: plugin.json("report")["clusters"][0].get("availabilityPercent", 100) < 100)


def test_a_preemption_is_recorded_and_a_right_lost_over_a_restart_is_no_failure(own_site, remote):
    site, dra = own_site, {"eks.amazonaws.com/nodegroup": "dra", "nvidia.com/gpu.present": "true"}
    remote.add(node("spot"), node("dra", dra, gpus=None))
    remote.post("/apis/resource.k8s.io/v1/resourceslices", resource_slice("dra"))
    mirror(site, remote, desiredNodes={"train": 1, "dra": 1})
    site.reason(NAME, "Running")
    eventually(lambda: site.all(AVAILABILITY))
    site.operator.stop()
    drop_slices = json.dumps([{"op": "remove", "path": "/rules/1"}])
    remote.plane.kubectl(
        "patch", "clusterrole", "trainingclusters-viewer-nodes", "--type=json", "-p", drop_slices
    )
    mirror(site, remote, desiredNodes={"train": 1, "dra": 1})
    site.until(NAME, lambda each: "ResourceSlices cannot be read" in each.node("dra").get("detail", ""))
    remote.plane.kubectl("taint", "node", "spot", "aws-node-termination-handler/spot-itn=1:NoSchedule")
    eventually(lambda: incidents(site) == {"spot": ("Preemption", "Open")}, explain=lambda: incidents(site))


def test_a_cluster_without_accelerators_is_not_ready(own_site, remote):
    remote.add(node("cpu", {}, gpus=None))
    mirror(own_site, remote)
    found = own_site.reason(NAME, "InsufficientCapacity")
    assert found.says("Ready")[0] == "False"
    assert "has no node with accelerators" in found.condition("Ready")["message"]


def test_held_work_waits_for_free_gpus_and_no_secret_of_a_pod_is_mirrored(own_site, remote):
    site, busy = own_site, pod("busy", 8, nodeName="a")
    busy["spec"]["containers"][0] |= {
        "args": ["only-in-the-pod"],
        "env": [{"name": "K", "value": "only-in-the-pod"}],
    }
    remote.add(node("a"))
    eventually(lambda: remote.client.post(PODS, json=busy).is_success)
    mirror(site, remote, "--release-jobs", details=["Workloads"], detailsInterval="1s")
    found = site.until(NAME, lambda each: each.status.get("ready"))
    assert (
        "may not list pods"
        in {each["detail"]: each["message"] for each in found.status["unavailable"]}["FreeAccelerators"]
    )

    remote.allow_workloads()
    found = site.until(
        NAME, lambda each: each.status.get("workloads") and "free" in each.status["acceleratorCounts"]
    )
    assert (found.status["workloads"][0]["id"], found.status["acceleratorCounts"]["free"]) == ("Pod/busy", 0)
    site.plane.apply(manifests.job("launcher", NAME, namespace=site.namespace, accelerators=8))
    eventually(lambda: any("too few are free" in each["message"] for each in site.events("Held", "launcher")))
    remote.patch(f"{PODS}/busy/status", {"status": {"phase": "Succeeded"}})
    eventually(lambda: site.events("Released", "launcher"))
    assert "only-in-the-pod" not in site.all_output()


def test_a_job_waits_for_its_own_cluster_to_be_whole(lone_site):
    site, (source, gate) = lone_site, example("kubernetes/local.yaml")
    site.plane.start_controllers()
    for each in (node("a"), node("b", gpus=7)):
        site.client.post("/api/v1/nodes", json=each).raise_for_status()
    source["spec"] |= {"desiredNodes": {"train": 2}, "interval": "1s"}
    site.apply(source)
    site.apply(gate)
    site.start("--allow-endpoint=other=local", "--allow-endpoint=*=https://local")
    assert (
        "--allow-endpoint default=local"
        in site.reason("whole", "EndpointNotAllowed").condition("Ready")["message"]
    )
    site.operator.stop(grace=0)

    site.start("--allow-endpoint=default=local", "--release-jobs")
    site.reason("whole", "InsufficientCapacity")
    site.plane.apply(manifests.job("train", "whole"))
    eventually(lambda: site.events("Held", "train"))
    site.kubectl(
        "patch",
        "node",
        "b",
        "--subresource=status",
        "--type=merge",
        "-p",
        json.dumps({"status": node()["status"]}),
    )
    eventually(lambda: site.events("Released", "train"))
