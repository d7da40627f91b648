"""The sandbox's control plane, with what only the tests ask of it."""

import ssl
from pathlib import Path

import httpx
import trustme

from tests.support.tools import tool
from trainingclusters.sandbox import controlplane, tools

_SERVERS = ("kube-apiserver", "kube-controller-manager")


class ControlPlane(controlplane.ControlPlane):
    """`version` overrides the pinned Kubernetes version of the servers, but not of kubectl."""

    def __init__(self, directory: Path, *, controllers: bool = True, version: str | None = None) -> None:
        super().__init__(directory, controllers=controllers)
        self._version = version

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig that acts as an existing ServiceAccount for a day."""
        token = self.kubectl(
            "create", "token", f"--namespace={namespace}", "--duration=24h", service_account
        ).stdout.strip()
        return self.write_kubeconfig(
            f"kubeconfig_{namespace}_{service_account}", token=token, namespace=namespace
        )

    def stop_apiserver(self) -> None:
        """End the API server as a crash would. etcd keeps the data."""
        self._stop("kube-apiserver")

    def replace_authority(self) -> None:
        """Restart the servers under a new certificate authority, which the admin's kubeconfig then names."""
        self.stop_apiserver()
        self._ca = trustme.CA()
        self._write_credentials()
        self._start_etcd()
        self.start_apiserver()

    def start_scheduler(self) -> None:
        """The real scheduler binds pods to Nodes, though no kubelet then runs them."""
        self._start(
            "kube-scheduler", f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        )

    def start_token_controller(self) -> None:
        """Fills in each Secret that asks for the token of a ServiceAccount, as every real cluster does."""
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=serviceaccount,serviceaccount-token",
            f"--service-account-private-key-file={self.directory / 'signing.pem'}",
            f"--root-ca-file={self._ca_file}",
            "--secure-port=0",
            "--leader-elect=false",
        )

    def forget_history(self) -> None:
        """Compacts etcd, and restarts the API server to empty its cache, so that unfinished lists expire."""
        context = ssl.create_default_context(cafile=self._ca_file)
        context.load_cert_chain(self._key_and_cert)
        with httpx.Client(base_url=self._etcd_url, verify=context, trust_env=False) as etcd:
            revision = etcd.post("/v3/kv/range", json={"key": "AA=="}).json()["header"]["revision"]
            etcd.post("/v3/kv/compaction", json={"revision": revision, "physical": True}).raise_for_status()
        self.start_apiserver()

    def _program(self, name: str) -> Path:
        if self._version and name in _SERVERS:
            package, _ = tools.PACKAGES[name]
            return tools.tool(name, {name: (package, self._version)})
        return tool(name) if name == "kube-scheduler" else super()._program(name)
