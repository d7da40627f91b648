"""A new control plane and simulator for one case, and the means to watch what happens on them."""

import json
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.simulator import Simulator
from trainingclusters.api import crds
from trainingclusters.api.kinds import ALL_KINDS, Kind
from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.operator import OperatorProcess, confined_env
from trainingclusters.sandbox.processes import Process

Row = tuple[str, str]
"""A figure's name, and its value."""

NAMESPACE = "default"
POD_GRACE_SECONDS = 30
"""What Kubernetes gives a pod between TERM and KILL."""
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
_METADATA = re.compile(
    r'"name":"([^"]+)",(?:"generateName":"[^"]*",)?"namespace":.*?"resourceVersion":"(\d+)"'
)


class Stage:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.plane = stack.enter_context(ControlPlane(self.directory, controllers=False))
        self.plane.install_crds(crds.definitions())
        self.sim = stack.enter_context(Simulator())
        self.client = stack.enter_context(self.plane.client())

    def operator(self, *flags: str, program: Sequence[str] = ("-m", "trainingclusters")) -> OperatorProcess:
        process = OperatorProcess(self.plane, self.sim, *flags, program=program)
        self._stack.callback(process.stop, grace=0)
        return process

    def program(self, module: str, *args: str) -> Process:
        log = self.directory / f"{module}.log"
        command = [sys.executable, "-m", f"benchmarks.{module}", *args]
        process = Process(command, log=log, env=confined_env(self.plane, self.sim))
        self._stack.callback(process.stop, grace=0)
        return process

    def send_all(self, method: str, requests: Iterable[tuple[str, dict[str, Any]]]) -> None:
        headers = {
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"
        }

        def send(request: tuple[str, dict[str, Any]]) -> None:
            self.client.request(
                method, request[0], content=json.dumps(request[1]), headers=headers
            ).raise_for_status()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, requests))

    def objects(self, kind: Kind[Any, Any]) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = self.client.get(kind.path(NAMESPACE)).json()["items"]
        return items

    def count(self, path: str) -> int:
        page = self.client.get(path, params={"limit": 1}).raise_for_status().json()
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    def await_count(self, kind: Kind[Any, Any], number: int, *, seconds: float = 600) -> None:
        """Asks only twice a second, as each answer takes the shared cores some time."""
        if not wait_for(lambda: self.count(kind.path(NAMESPACE)) >= number, seconds=seconds, pause=0.5):
            raise RuntimeError(f"{number:,} {kind.plural} were not stored in {seconds:.0f} s.")

    def watch(self, path: str, on_change: Callable[[str, str], None]) -> None:
        """Calls back with each new version's name and text. Parsing them would slow the shared cores."""
        version = self.client.get(path, params={"limit": 1}).json()["metadata"]["resourceVersion"]

        def follow(version: str) -> None:
            with suppress(httpx.TransportError), self.plane.client() as client:  # It ends with the stage.
                while True:
                    params = {"watch": "true", "resourceVersion": version}
                    with client.stream("GET", path, params=params, timeout=None) as reply:
                        for line in reply.iter_lines():
                            found = _METADATA.search(line)
                            if not found:
                                raise RuntimeError(f"The watch failed: {line[:300]}")
                            version = found[2]
                            on_change(found[1], line)

        threading.Thread(target=follow, args=[version], daemon=True).start()

    def writes(self, *kinds: Kind[Any, Any]) -> float:
        """Writes to these kinds, or by default to all of ours and to events."""
        plurals = {kind.plural for kind in kinds} or {"events", *(kind.plural for kind in ALL_KINDS)}
        return self.requests(
            lambda labels: (
                labels["verb"] in ("POST", "PUT", "PATCH", "APPLY", "DELETE")
                and labels["resource"] in plurals
            )
        )

    def requests(self, wanted: Callable[[dict[str, str]], bool]) -> float:
        """The API server's own count of the requests whose metric labels are `wanted`."""
        lines = self.client.get("/metrics").text.splitlines()
        text = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if wanted(sample.labels)
        )


@contextmanager
def new_stage() -> Iterator[Stage]:
    with ExitStack() as stack:
        yield Stage(stack)


def wait_for(done: Callable[[], object], *, seconds: float, pause: float = 0.02) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def against(value: float, most: float, *, digits: int = 1) -> str:
    """A figure beside its target."""
    return f"{value:.{digits}f} (target: at most {most:g}, {'met' if value <= most else 'missed'})"


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def memory_mib(process: Process, *, peak: bool = True) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return (
        next(int(line.split()[1]) for line in lines if line.startswith("VmHWM" if peak else "VmRSS")) / 1024
    )
