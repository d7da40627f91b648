"""These tests stop the API server and change its CRDs, so they share a control plane with no others."""

import base64
import copy
import json
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml

from tests import servers
from tests.e2e.site import eventually
from tests.support.controlplane import ControlPlane
from trainingclusters.api import crds
from trainingclusters.api.kinds import SOURCE

LLM = "s-us-central1-llm"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), controllers=False) as plane:
        yield plane


@pytest.fixture(scope="module")
def client(plane):
    with plane.client() as client:
        yield client


def schema_of(definition):
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]


def last_words(operator):
    assert operator.wait(60) == 1
    (error,) = (line for line in operator.log.read_text().splitlines() if " ERROR " in line)
    assert "Traceback" not in operator.log.read_text()
    return error


def test_missing_and_outdated_crds_give_one_clear_error(own_site):
    site = own_site
    assert "The CRDs are not installed" in last_words(site.start(wait=False))

    printed = subprocess.check_output([sys.executable, "-m", "trainingclusters", "crds"], text=True)
    site.plane.kubectl("apply", "--server-side", "-f-", input=printed)
    llm = site.sim.add_cluster("Vertex", "llm")
    site.start()
    site.source()
    site.reason(LLM, "Running")
    old = copy.deepcopy(crds.definitions())
    del schema_of(old[1])["status"]["properties"]["summary"]
    site.plane.install_crds(old)
    eventually(lambda: "summary" not in site.get(LLM).status)
    llm.set_phase("updating")
    source = site.until("s", lambda found: found.says("Degraded")[0] == "True", SOURCE)
    assert 'unknown field "status.summary"' in source.condition("Degraded")["message"]
    assert site.operator.stop() == 0

    version = site.get(LLM).version
    error = last_words(site.start(wait=False))
    assert "The TrainingCluster CRD is older than the operator: it lacks status.summary" in error
    assert "trainingclusters crds | kubectl apply" in error
    assert site.get(LLM).version == version


def test_the_operator_outlives_the_api_server_and_distrusts_a_lax_crd(own_site):
    site = own_site
    lax = copy.deepcopy(crds.definitions())
    del schema_of(lax[0])["spec"]["x-kubernetes-validations"]
    site.plane.install_crds(lax)
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.source("odd", project="other", locations=["x/../y"])

    site.plane.stop_apiserver()
    operator = site.start("--leader-elect", "--log-format=json", wait=False)
    eventually(lambda: "Waiting for the API server" in operator.tail())
    assert (operator.get("/healthz").status_code, operator.get("/readyz").status_code) == (200, 503)
    site.plane.start_apiserver()
    site.reason(LLM, "Running")
    assert "regions" in site.reason("odd", "InvalidSpec", SOURCE).condition("Ready")["message"]
    assert site.sim.traffic.count(project="other") == 0

    site.plane.stop_apiserver()
    llm.set_phase("updating")
    eventually(lambda: "lost the Lease" in operator.tail())
    assert operator.get("/healthz").status_code == 200
    site.plane.start_apiserver()
    site.reason(LLM, "Updating")
    site.declare("new", "llm")
    site.reason("new", "Updating")
    assert operator.stop() == 0
    lines = [json.loads(line) for line in operator.log.read_text().splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    assert any(line.get("reason") == "StateChanged" for line in lines)


def test_an_exec_plugin_is_run_again_when_its_token_is_refused(own_site, tmp_path):
    site = own_site
    site.plane.install_crds(crds.definitions())
    config = yaml.safe_load(site.plane.kubeconfig.read_text())
    user = config["users"][0]
    # Every other token is a bad one.
    script = f"""
import json, pathlib
count = pathlib.Path({str(tmp_path / "count")!r})
with count.open("a") as file: file.write("x")
token = "expired" if count.stat().st_size % 2 else {user["user"]["token"]!r}
version = "client.authentication.k8s.io/v1"
print(json.dumps({{"apiVersion": version, "kind": "ExecCredential", "status": {{"token": token}}}}))
"""
    user["user"] = {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-c", script],
        }
    }
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    site.start(kubeconfig=kubeconfig)
    site.source()
    site.reason("s", "Succeeded", SOURCE, timeout=30)
    assert (tmp_path / "count").read_text() == "xx"


def test_a_proxy_that_fails_keeps_its_password_out_of_the_log(own_site, tmp_path):
    site = own_site
    site.plane.install_crds(crds.definitions())
    config = yaml.safe_load(site.plane.kubeconfig.read_text())
    with servers.proxy() as proxy:
        config["clusters"][0]["cluster"]["proxy-url"] = f"http://u:hunter2@127.0.0.1:{proxy.port}"
        (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        operator = site.start(kubeconfig=kubeconfig)
        site.source()
        site.reason("s", "Succeeded", SOURCE)
        proxy.status = 502
        for tunnel in list(proxy.tunnels):
            with suppress(OSError):
                tunnel.shutdown(socket.SHUT_RDWR)
        eventually(lambda: "the proxy answers HTTP 502" in operator.log.read_text())
        proxy.status = 200
        site.source("later")
        site.reason("later", "Succeeded", SOURCE)
    log = operator.log.read_text()
    assert "hunter2" not in log
    assert base64.b64encode(b"u:hunter2").decode() not in log


def test_a_crd_that_is_made_again_is_watched_again(own_site):
    site = own_site
    site.plane.install_crds(crds.definitions())
    site.sim.add_cluster("Vertex", "llm")
    operator = site.start()
    site.source(discovery={"enabled": False})
    site.declare("before", "llm")
    site.reason("before", "Running")
    site.kubectl("delete", "crd", "trainingclusters.trainingclusters.dev")
    eventually(lambda: "A CRD has gone" in operator.log.read_text())
    site.plane.install_crds(crds.definitions())
    site.declare("after", "llm")
    # Sooner than the listing that is made each minute would find it.
    site.reason("after", "Running", timeout=25)


def test_watches_and_writes_outlast_a_new_certificate_authority(lone_site):
    site = lone_site
    site.sim.add_cluster("Vertex", "llm")
    operator = site.start()
    site.plane.replace_authority()
    with site.plane.client() as site.client:
        site.source()
        site.reason(LLM, "Running")
    assert operator.running
