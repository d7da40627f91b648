"""The sandbox's control plane, with what only the tests ask of it."""

from pathlib import Path

import trustme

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

    def _program(self, name: str) -> Path:
        if self._version and name in _SERVERS:
            package, _ = tools.PACKAGES[name]
            return tools.tool(name, {name: (package, self._version)})
        return super()._program(name)
