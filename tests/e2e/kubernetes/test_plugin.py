"""The views and the reader with no operator, against a real API server and the real scheduler."""

import json
import re
import shlex
from contextlib import aclosing

import pytest
import yaml

from tests.e2e.cli.plugin import Plugin
from tests.e2e.console.test_server import get
from tests.e2e.kubernetes.remote import PODS
from tests.e2e.site import eventually
from tests.providers.kubernetes.objects import P5, container, node, pod, resource_slice
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.providers.http import Http
from trainingclusters.providers.kubernetes import api, wire
from trainingclusters.providers.kubernetes.credentials import Kubeconfig
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.console import ConsoleProcess
from trainingclusters.sandbox.slurm.cluster import Slurm

DRA = "/apis/resource.k8s.io/v1"


@pytest.fixture
def plugin(own_site, remote, tmp_path):
    """Its kubeconfig has the remote cluster as a context that is not the current one."""
    made = Plugin(own_site, tmp_path)
    text = remote.plane.kubeconfig.read_text().replace("sandbox", "arn:aws:eks:us-east-1:1:cluster/prod")
    made.context, config = yaml.safe_load(text)["current-context"], tmp_path / "remote"
    config.write_text(text)
    made.env["KUBECONFIG"] += f":{config}"
    return made


def test_the_console_follows_a_context_and_claims_nothing_of_the_past(plugin, remote, tmp_path):
    remote.add(node("a"))
    flags = ("--kubernetes", plugin.context, "--interval=1s")
    with ConsoleProcess(*flags, env=plugin.env, directory=tmp_path) as console:
        prod = f"{console.url}clusters/default/prod"
        overview = get(prod).text
        assert 'good">Ready' in overview
        assert [each for each in ('title="Since', ">Changed<", "Valid until") if each in overview] == []
        assert get(f"{console.url}outages/report.csv").status_code == 404
        remote.add(node("b", gpus=7))
        eventually(lambda: "It offers 7 of its 8 accelerators" in get(f"{prod}/node?name=b").text)
        assert 'bad">Not ready' in get(console.url).text


def test_one_fleet_has_slurm_kubernetes_and_vertex(plugin, remote, needs_slurm):
    remote.add(node("a"), node("b", gpus=7))
    plugin.sim.add_cluster("Vertex", "llm", nodes=2)
    secret = manifests.secret("vertex", plugin.sim.access.google_key())
    vertex = plugin.file("vertex.yaml", secret, manifests.source("vertex", "Vertex"))
    with Slurm() as slurm:
        plugin.env |= slurm.env
        scontrol = shlex.quote(str(slurm.program("scontrol")))
        rows = plugin.json("fleet", "--slurm", scontrol, "--kubernetes", plugin.context, "-f", vertex)[
            "items"
        ]
    assert {each["provider"]: each["nodes"]["ready"] for each in rows} == {
        "Slurm": 6,
        "Kubernetes": 1,
        "Vertex": 2,
    }
    assert {each["name"]: each["badNodeNames"] for each in rows}["prod"] == ["b"]


def test_check_and_bad_input(plugin, remote):
    remote.add(node("a"), node("b", P5 | {"team": "ml"}))
    source = manifests.source("k", "Kubernetes", endpoint=remote.plane.url, matchLabels={"team": "ml"})
    checked = plugin(
        "check", "-f", plugin.file("k.yaml", source, manifests.secret("k", remote.secret()))
    ).stdout
    assert "system:serviceaccount:trainingclusters-viewer:viewer" in checked
    assert "1/1" in checked

    kubeconfig = manifests.secret("k", {"kubeconfig": remote.plane.kubeconfig.read_text()})
    assert (
        "holds a kubeconfig"
        in plugin("check", "-f", plugin.file("k.yaml", source, kubeconfig), code=1).stdout
    )
    assert "There is no context prod" in plugin("nodes", "--kubernetes=prod", code=1).stderr
    refused = plugin("nodes", "--kubernetes", plugin.context, "--as=nobody", code=1)
    assert "may not list nodes" in refused.stderr

    (key := plugin.directory / "token").write_text(remote.secret()["token"])
    both = plugin.file("both.yaml", source, manifests.source("s", "Slurm", endpoint=remote.plane.url))
    assert "so it is sent to neither" in plugin.error("fleet", "-f", both, "--key-file", key)


def test_the_real_scheduler_starts_exactly_what_is_called_free(plugin, remote):
    sidecar = container("sidecar", 1, restartPolicy="Always")
    loads = {
        "idle": [],
        "plain": [pod("a", 3), pod("b", 2)],
        "init": [pod("c", 1, initContainers=[container("first", 6), container("second", 2)])],
        "sidecar": [pod("d", 2, initContainers=[sidecar])],
        "after-sidecar": [pod("e", 1, initContainers=[sidecar, container("last", 4)])],
        "before-sidecar": [pod("f", 1, initContainers=[container("first", 4), sidecar])],
        "ended": [pod("ended", 8)],
        "leaving": [pod("leaving", 5)],
        "crowded": [pod("g", 0)],
        "cordoned": [],
    }
    for name, pods in loads.items():
        remote.add(
            node(name, cordoned=name == "cordoned", resources={"pods": 1} if name == "crowded" else None)
        )
        # The API server taints each new node, and the controller that would undo that does not run here.
        remote.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
        for each in pods:
            each["spec"]["nodeName"] = name
            eventually(lambda each=each: remote.client.post(PODS, json=each).is_success)
    remote.patch(f"{PODS}/ended/status", {"status": {"phase": "Failed"}})
    remote.client.delete(f"{PODS}/leaving").raise_for_status()
    source = plugin.file(
        "local.yaml",
        manifests.source("k", "Kubernetes", endpoint="local", secretRef=None, details=["Workloads"]),
    )
    items = plugin.json("nodes", "-f", source, "--context", plugin.context)["items"]
    free = {each["name"]: each["accelerators"]["free"] for each in items}
    assert len(set(free.values())) > 4

    def is_scheduled(name, gpus):
        remote.post(PODS, pod(probe := f"{name}-{gpus}", gpus, nodeSelector={"kubernetes.io/hostname": name}))
        (condition,) = eventually(
            lambda: remote.client.get(f"{PODS}/{probe}").json()["status"].get("conditions")
        )
        return condition["status"] == "True"

    remote.plane.start_scheduler()
    for name, number in free.items():
        assert not is_scheduled(name, number + 1), name
        assert number == 0 or is_scheduled(name, number), name


def test_a_claim_that_the_real_scheduler_allocates_takes_its_gpus(plugin, remote):
    remote.add(node("dra", {}, gpus=None))
    remote.patch("/api/v1/nodes/dra", {"spec": {"taints": None}})
    remote.post(f"{DRA}/resourceslices", resource_slice("dra"))
    remote.post(f"{DRA}/deviceclasses", {"metadata": {"name": "gpu"}, "spec": {}})
    requests = [{"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": 3}}]
    remote.post(
        f"{DRA}/namespaces/default/resourceclaims",
        {"metadata": {"name": "three"}, "spec": {"devices": {"requests": requests}}},
    )
    user = pod("user", 0, resourceClaims=[{"name": "gpus", "resourceClaimName": "three"}])
    eventually(lambda: remote.client.post(PODS, json=user).is_success)
    remote.plane.start_scheduler()
    eventually(lambda: remote.client.get(f"{PODS}/user").json()["spec"].get("nodeName"))
    shown = json.dumps(plugin.json("show", "--kubernetes", plugin.context))
    assert '"allocated": 3, "free": 5' in shown
    assert '"id": "Pod/user"' in shown
    assert re.search("Pod/user +default ", plugin("show", "--kubernetes", plugin.context).stdout)


def test_real_resource_slices(plugin, remote, kubernetes_data):
    remote.add(node("gpu-node-1", {}, gpus=None), node("gpu-node-2", {}, gpus=None))
    for each in yaml.safe_load((kubernetes_data / "dra-resourceslices-h100.yaml").read_text())["items"]:
        remote.post(f"{DRA}/resourceslices", each | {"metadata": {"name": each["metadata"]["name"]}})
    (row,) = plugin.json("fleet", "--kubernetes", plugin.context)["items"]
    assert (row["ready"], row["models"], row["accelerators"]["ready"]) == (True, ["H100"], 16)


async def test_a_list_that_really_expires_is_read_again(remote, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    remote.add(node("b"), node("c"), node("d"))
    statuses = []

    def name_of(item):
        if len(statuses) == 1 and item.metadata.name == "b":
            remote.add(node("a"), node("e"))
            remote.plane.forget_history()
        return item.metadata.name

    async with aclosing(Http(observer=lambda _, reply, __: statuses.append(reply.status))) as http:
        client = api.Api(http, Kubeconfig(ConnectionFlags(kubeconfig=str(remote.plane.kubeconfig))))
        assert await client.items(wire.Node, name_of, most=10) == list("abcde")
    assert statuses == [200, 410, 200, 200, 200]
