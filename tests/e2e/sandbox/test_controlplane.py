import shutil
import ssl
import time
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.controlplane import ControlPlane
from trainingclusters.sandbox import controlplane
from trainingclusters.sandbox.processes import SandboxError
from trainingclusters.sandbox.tools import tool

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}
WIDGETS = "/apis/example.com/v1/namespaces/default/widgets"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    directory = tmp_path_factory.mktemp("control plane")
    with ControlPlane(directory) as plane:
        assert len(servers(directory)) == 3
        yield plane
    assert servers(directory) == []


def servers(directory):
    return [child for child in psutil.Process().children() if str(directory) in " ".join(child.cmdline())]


def manifest(kind, name, api_version="v1", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


def test_everything_is_on_loopback_and_asks_for_credentials(plane):
    sockets = [s for server in servers(plane.directory) for s in server.net_connections()]
    listening = [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening] == ["127.0.0.1"] * 3
    assert plane.kubeconfig.stat().st_mode & 0o777 == 0o600

    trust = ssl.create_default_context(cafile=plane.directory / "ca.pem")
    with httpx.Client(verify=trust, trust_env=False) as anonymous:
        assert anonymous.get(f"{plane.url}/api/v1/secrets").status_code == 403
        for port in {address.port for address in listening} - {plane.port}:
            with pytest.raises(httpx.TransportError):
                anonymous.get(f"https://127.0.0.1:{port}/version")


def test_the_environment_knows_no_other_cluster(plane, monkeypatch, tmp_path):
    kubectl = tool("kubectl")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "other"))
    assert "KUBERNETES_SERVICE_HOST" not in plane.env
    assert shutil.which("kubectl", path=plane.env["PATH"]) == str(kubectl)
    assert "kube-system" in plane.kubectl("get", "namespaces").stdout
    assert (plane.directory / "kubectl-cache").is_dir()


def test_a_kubectl_failure_shows_why(plane):
    with pytest.raises(SandboxError, match='configmaps "absent" not found'):
        plane.kubectl("get", "configmap", "absent")


def test_a_service_account_has_only_its_own_rights(plane):
    plane.apply(manifest("Namespace", "team"), manifest("ServiceAccount", "reader", namespace="team"))
    kubeconfig = plane.kubeconfig_for("team", "reader")
    refusal = plane.kubectl("--kubeconfig", kubeconfig, "get", "secrets", check=False).stderr
    assert '"system:serviceaccount:team:reader" cannot list' in refusal


def test_a_new_kind_is_garbage_collected_before_the_next_discovery(plane):
    plane.install_crds([CRD])
    with plane.client() as client:
        owner = client.post(WIDGETS, json=manifest("Widget", "owner", "example.com/v1")).json()
        reference = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "owner"}
        owners = [reference | {"uid": owner["metadata"]["uid"]}]
        child = manifest("Widget", "child", "example.com/v1", ownerReferences=owners)
        client.post(WIDGETS, json=child).raise_for_status()
        client.delete(f"{WIDGETS}/owner").raise_for_status()
        deadline = time.monotonic() + 25
        while client.get(f"{WIDGETS}/child").status_code != 404:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_data_survives_an_api_server_restart(plane):
    plane.apply(manifest("ConfigMap", "kept"))
    with plane.client() as client:
        plane.stop_apiserver()
        with pytest.raises(httpx.ConnectError):
            client.get("/readyz")
        plane.start_apiserver()
        assert client.get("/api/v1/namespaces/default/configmaps/kept").status_code == 200


def test_a_failed_start_leaves_nothing_running(tmp_path, monkeypatch):
    broken = {"kube-apiserver": Path(shutil.which("false"))}
    monkeypatch.setattr(controlplane, "tool", lambda name, **more: broken.get(name) or tool(name, **more))
    with pytest.raises(SandboxError, match="exited with code 1"), ControlPlane(tmp_path):
        pass
    assert servers(tmp_path) == []
