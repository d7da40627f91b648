"""The operator as a child process that can reach only the sandbox."""

import sys
from collections.abc import Sequence
from pathlib import Path

import httpx

from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port, status_of
from trainingclusters.sandbox.simulator.server import Simulator


def confined_env(plane: ControlPlane, simulator: Simulator) -> dict[str, str]:
    """An environment that points trainingclusters at the sandbox, with no real credential or proxy."""
    excluded = ("TRAININGCLUSTERS_", "GOOGLE_", "CLOUDSDK_", "GCE_")
    kept = {
        name: value
        for name, value in plane.env.items()
        if not name.startswith(excluded) and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "TRAININGCLUSTERS_GOOGLE_ENDPOINT": simulator.google_endpoint,
        "TRAININGCLUSTERS_TIR_ENDPOINT": simulator.tir_endpoint,
        # While this is set, google-auth looks nowhere else, and so never at a metadata server.
        "GOOGLE_APPLICATION_CREDENTIALS": str(plane.directory / "ambient-key.json"),
        # The Kubernetes client copies certificates there, and cannot remove them when it is killed.
        "TMPDIR": str(plane.directory),
    }


class OperatorProcess(Process):
    """Runs `trainingclusters run` with `flags`. It starts when constructed."""

    def __init__(
        self,
        plane: ControlPlane,
        simulator: Simulator,
        *flags: str,
        kubeconfig: Path | None = None,
        program: Sequence[str] = ("-m", "trainingclusters"),
    ) -> None:
        self.address = f"{LOOPBACK}:{free_port()}"
        super().__init__(
            [sys.executable, *program, "run", *flags, f"--http-address={self.address}"],
            log=plane.directory / f"operator-{self.address.rpartition(':')[2]}.log",
            env=confined_env(plane, simulator) | {"KUBECONFIG": str(kubeconfig or plane.kubeconfig)},
        )
        self.name = "The operator"

    def get(self, path: str) -> httpx.Response:
        # This is plain HTTP, so `verify=False` only avoids loading the CA certificates on each call.
        return httpx.get(f"http://{self.address}{path}", trust_env=False, verify=False, timeout=30)

    def wait_ready(self) -> None:
        self.wait_until(lambda: status_of(lambda: self.get("/readyz")) == 200)
