"""A real etcd, kube-apiserver and kube-controller-manager on loopback. No pod ever runs."""

import base64
import json
import os
import secrets
import shlex
import ssl
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx
import trustme
import yaml

from trainingclusters.sandbox.processes import LOOPBACK, Process, SandboxError, free_port, status_of
from trainingclusters.sandbox.tools import tool

ETCD_QUOTA_BYTES = 8 * 1024**3
# kube-controller-manager comes in the same package as kube-apiserver.
REQUIRED_TOOLS = ("etcd", "kube-apiserver", "kubectl")

Document = Mapping[str, Any]


class ControlPlane:
    """The servers run inside a `with` block. Their data, keys and logs are kept in `directory`."""

    def __init__(self, directory: Path, *, controllers: bool = True) -> None:
        self.directory = directory.absolute()
        self.kubeconfig = self.directory / "kubeconfig"
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._controllers = controllers
        self._etcd_url = f"https://{LOOPBACK}:{free_port()}"
        self._token = secrets.token_urlsafe()
        self._ca = trustme.CA()
        self._ca_file = self.directory / "ca.pem"
        self._key_and_cert = self.directory / "server.pem"
        self._processes: dict[str, Process] = {}

    def __enter__(self) -> Self:
        # Download everything first, so that no process is left waiting on a slow or failed download.
        for name in REQUIRED_TOOLS:
            self._program(name)
        self._write_credentials()
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._start_etcd()
            self.start_apiserver()
            if self._controllers:
                self.start_controllers()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:  # It stops them in reverse order of starting.
            for name in self._processes:
                stack.callback(self._stop, name)

    @property
    def env(self) -> dict[str, str]:
        """The environment in which a program sees this control plane and no other cluster."""
        # In-cluster settings and Helm's overrides would win over the kubeconfig.
        excluded = ("KUBERNETES_", "HELM_KUBE", "HELM_NAMESPACE")
        return {name: value for name, value in os.environ.items() if not name.startswith(excluded)} | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            "KUBERC": "off",
            "PATH": os.pathsep.join([str(tool("kubectl").parent), *os.get_exec_path()]),
        }

    def kubectl(
        self, *args: str | Path, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            [tool("kubectl"), *args], input=input or "", env=self.env, capture_output=True, encoding="utf-8"
        )
        if check and result.returncode != 0:
            raise SandboxError(f"kubectl {shlex.join(map(str, args))} failed:\n{result.stderr.strip()}")
        return result

    def apply(self, *documents: Document) -> None:
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": documents})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=manifest)

    def install_crds(self, documents: Iterable[Document]) -> None:
        """Apply CustomResourceDefinitions and wait until their kinds are served."""
        crds = list(documents)
        self.apply(*crds)
        with self.client() as client:
            for crd in crds:
                self._processes["kube-apiserver"].wait_until(partial(_discoverable, client, crd), timeout=30)
        # A running garbage collector looks for new kinds only every 30 s; a new one looks at once.
        if "kube-controller-manager" in self._processes:
            self.start_controllers()

    def client(self) -> httpx.Client:
        """A new admin client, for the caller to close."""
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._token}"},
            verify=ssl.create_default_context(cafile=self._ca_file),
            trust_env=False,
            timeout=60,
        )

    def write_kubeconfig(
        self, name: str, *, url: str | None = None, token: str | None = None, namespace: str = "default"
    ) -> Path:
        """Write a kubeconfig into the directory: by default the admin's, straight to the API server."""
        cluster = {
            "server": url or self.url,
            "certificate-authority-data": base64.b64encode(self._ca.cert_pem.bytes()).decode(),
        }
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token or self._token}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        return _write_private(self.directory / name, yaml.safe_dump(config).encode())

    def start_apiserver(self) -> None:
        """Start or restart the API server, always on the same port and data, and wait until it is ready."""
        apiserver = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--etcd-cafile={self._ca_file}",
            f"--etcd-certfile={self._key_and_cert}",
            f"--etcd-keyfile={self._key_and_cert}",
            f"--tls-cert-file={self._key_and_cert}",
            f"--tls-private-key-file={self._key_and_cert}",
            f"--secure-port={self.port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-key-file={self.directory / 'signing.pem'}",
            f"--service-account-signing-key-file={self.directory / 'signing.pem'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--profiling=false",
            # Store JSON, so that a test can read a pod's history in etcd.
            "--storage-media-type=application/json",
            # Streamed lists need progress notifications, which this etcd lacks.
            "--feature-gates=WatchList=false",
        )
        with self.client() as client:
            # The default namespace is created in the background, and /readyz does not wait for it.
            for path in ("/readyz", "/api/v1/namespaces/default"):
                apiserver.wait_until(partial(_responds, client, path))

    def start_controllers(self) -> None:
        """Start or restart the controller manager. Does not wait until it is ready."""
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation,job",
            "--secure-port=0",
            "--leader-elect=false",
            # The default of 20 requests a second would take minutes to collect a large fleet.
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        )

    def _start_etcd(self) -> None:
        peer_url = f"https://{LOOPBACK}:{free_port()}"
        # Other users of the machine can reach loopback, so etcd asks for a client certificate.
        tls = (
            f"cert-file={self._key_and_cert}",
            f"key-file={self._key_and_cert}",
            f"trusted-ca-file={self._ca_file}",
            "client-cert-auth",
        )
        etcd = self._start(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
            f"--quota-backend-bytes={ETCD_QUOTA_BYTES}",
            "--unsafe-no-fsync",
            # Short timings, because even a single member waits for an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--logger=zap",
        )
        context = ssl.create_default_context(cafile=self._ca_file)
        context.load_cert_chain(self._key_and_cert)
        with httpx.Client(base_url=self._etcd_url, verify=context, trust_env=False) as client:
            etcd.wait_until(partial(_responds, client, "/health"))

    def _write_credentials(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._ca.cert_pem.write_to_path(self._ca_file)
        _write_private(
            self._key_and_cert, self._ca.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.bytes()
        )
        _write_private(self.directory / "signing.pem", self._ca.issue_cert("signing").private_key_pem.bytes())
        _write_private(self.directory / "tokens.csv", f"{self._token},admin,admin,system:masters\n".encode())
        self.write_kubeconfig(self.kubeconfig.name)

    def _program(self, name: str) -> Path:
        return tool(name)

    def _start(self, name: str, *flags: str) -> Process:
        self._stop(name)
        # Pass only LD_LIBRARY_PATH: ETCD_*, proxy and in-cluster variables would reconfigure the servers.
        env = {variable: value for variable, value in os.environ.items() if variable == "LD_LIBRARY_PATH"}
        process = Process([self._program(name), *flags], log=self.directory / f"{name}.log", env=env)
        self._processes[name] = process
        return process

    def _stop(self, name: str) -> None:
        # Kill it at once: the API server would wait up to a minute for open watches, and nothing needs
        # saving.
        if process := self._processes.get(name):
            process.stop(grace=0)


def _write_private(path: Path, content: bytes) -> Path:
    path.touch(mode=0o600)
    path.chmod(0o600)
    path.write_bytes(content)
    return path


def _responds(client: httpx.Client, path: str) -> bool:
    return status_of(lambda: client.get(path, timeout=2)) == 200


def _discoverable(client: httpx.Client, crd: Document) -> bool:
    """Whether API discovery lists the kind. kubectl and controllers cannot use it until then."""
    spec = crd["spec"]
    replies = (client.get(f"/apis/{spec['group']}/{v['name']}") for v in spec["versions"] if v["served"])
    return all(
        reply.is_success
        and any(found["name"] == spec["names"]["plural"] for found in reply.json()["resources"])
        for reply in replies
    )
