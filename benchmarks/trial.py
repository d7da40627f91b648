"""What every tenant case measures: the lag of a quiet namespace, the Lease, and the operator's footprint."""

import itertools
import json
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks import sources
from benchmarks.stage import LEASES, POD_GRACE_SECONDS, Stage, memory_mib, wait_for
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.kube.leaderelection import RENEW_DEADLINE
from trainingclusters.sandbox.operator import OperatorProcess

QUIET, NOISY = "quiet", "noisy"
LEAST_SECONDS, MOST_SECONDS = 30, 120
# How long after the last change a status or an event may still arrive.
GRACE_SECONDS = 45
# More changes than this to one cluster, if the operator saw them late and at once, would share one event.
CHANGES_PER_CLUSTER = 10
QUIET_CLUSTERS = MOST_SECONDS // CHANGES_PER_CLUSTER
SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Lag:
    slowest: float | None
    """Of the changes that showed."""
    missed: int
    changes: int


@dataclass
class Footprint:
    """The most that any operator of the case had at once."""

    memory: float = 0
    sockets: int = 0
    threads: int = 0

    def sample(self, operator: OperatorProcess) -> None:
        with suppress(OSError, StopIteration, psutil.Error):  # It has just exited.
            self.memory = max(self.memory, memory_mib(operator))
            process = psutil.Process(operator.pid)
            self.threads = max(self.threads, process.num_threads())
            if process.num_fds() > self.sockets:
                sockets = sum(map(Path.is_socket, Path(f"/proc/{operator.pid}/fd").iterdir()))
                self.sockets = max(self.sockets, sockets)


@dataclass(frozen=True, kw_only=True)
class Result:
    status: Lag
    event: Lag
    renewal_gap: float
    lease_kept: bool
    footprint: Footprint
    outcome: str
    """What became of the noisy tenant."""


class Trial:
    """Two namespaces, and an operator that has synced the quiet one. A case fills the noisy one."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.began = time.monotonic()
        """When the timing began."""
        self._footprint = Footprint()
        self._failed_at: dict[str, float] = {}
        self._status_lags: dict[str, float] = {}
        self._event_lags: dict[str, float] = {}
        self._synced: set[str] = set()
        self._renewals: dict[str, list[datetime]] = {}
        self._holder = ""
        self._ended: datetime | None = None

        stage.send_all("POST", (("/api/v1/namespaces", {"metadata": {"name": n}}) for n in (QUIET, NOISY)))
        self.noisy = sources.Conditions(stage, NOISY)
        stage.watch(CLUSTER.path(QUIET), self._cluster_changed)
        stage.watch(f"/api/v1/namespaces/{QUIET}/events", lambda _, text: self._note(text, self._event_lags))
        stage.watch(LEASES, self._lease_changed)
        quiet = sources.prepare(stage, QUIET, 1, interval="2s")
        self._clusters = [
            stage.sim.add_cluster("Vertex", f"c{index}", project=sources.projects(quiet)[0], nodes=16)
            for index in range(QUIET_CLUSTERS)
        ]
        sources.create(stage, quiet)
        self.start_operator()
        self.operator.wait_until(lambda: len(self._synced) == QUIET_CLUSTERS)

    def stop_operator(self) -> None:
        self._footprint.sample(self.operator)
        self.operator.stop(grace=POD_GRACE_SECONDS)

    def start_operator(self) -> None:
        """Returns as soon as it holds the Lease, or has failed to take it."""
        earlier = set(self._renewals)
        operator = self.operator = self.stage.operator("--leader-elect")

        def sample() -> None:
            while operator.wait(SAMPLE_SECONDS) is None:
                self._footprint.sample(operator)

        threading.Thread(target=sample, daemon=True).start()
        self.wait(lambda: set(self._renewals) - earlier)
        self._holder = next(iter(set(self._renewals) - earlier), "")

    def wait(self, done: Callable[[], object], *, seconds: float = MOST_SECONDS) -> None:
        """Gives up silently when the time is over or the operator has exited: the row will show it."""
        wait_for(lambda: done() or not self.operator.running, seconds=seconds)

    @contextmanager
    def timing(self, *, until: Callable[[], object] = lambda: True) -> Iterator[None]:
        """Fails quiet nodes from the start of the block, which starts the noise, until that work is done."""
        stop = threading.Event()
        changer = threading.Thread(target=self._fail_nodes, args=[stop], daemon=True)
        self.began = time.monotonic()
        changer.start()
        try:
            yield
            self.wait(
                lambda: until() and time.monotonic() > self.began + LEAST_SECONDS,
                seconds=self.began + MOST_SECONDS - time.monotonic(),
            )
        finally:
            stop.set()
            changer.join()
        self.wait(
            lambda: len(self._status_lags) == len(self._event_lags) == len(self._failed_at),
            seconds=GRACE_SECONDS,
        )
        self._ended = datetime.now(UTC)

    def _fail_nodes(self, stop: threading.Event) -> None:
        """About one a second. The steps are uneven, so that every phase of the poll is tried."""
        steps = random.Random(0)
        for number in range(QUIET_CLUSTERS * CHANGES_PER_CLUSTER):
            node, cluster = divmod(number, QUIET_CLUSTERS)
            self._failed_at[f"change-{number}"] = time.monotonic()
            self._clusters[cluster].fail_node(node, detail=f"change-{number}")
            if stop.wait(steps.uniform(0.6, 1.4)):
                return

    def _cluster_changed(self, name: str, text: str) -> None:
        if '"ready":true' in text:
            self._synced.add(name)
        self._note(text, self._status_lags)

    def _note(self, text: str, lags: dict[str, float]) -> None:
        for mark in re.findall(r"change-\d+", text):
            lags.setdefault(mark, time.monotonic() - self._failed_at[mark])

    def _lease_changed(self, _: str, text: str) -> None:
        spec = json.loads(text)["object"]["spec"]
        if holder := spec.get("holderIdentity"):
            self._renewals.setdefault(holder, []).append(datetime.fromisoformat(spec["renewTime"]))

    def result(self, outcome: str) -> Result:
        def lag(lags: dict[str, float]) -> Lag:
            changes = len(self._failed_at)
            return Lag(max(list(lags.values()), default=None), changes - len(lags), changes)

        self._footprint.sample(self.operator)
        # A renewal that is still overdue at the end is a gap too.
        times = sorted([*self._renewals.get(self._holder, ()), self._ended or datetime.now(UTC)])
        gap = max(((b - a).total_seconds() for a, b in itertools.pairwise(times)), default=0)
        if (code := self.operator.wait(0)) is not None:
            outcome = f"The operator exited with code {code}; {outcome}"
        # A renewal can be stored in time and still be too late, if the operator is slow to read the reply.
        gave_up = "lost the Lease" in self.operator.log.read_text(errors="replace")
        return Result(
            status=lag(self._status_lags),
            event=lag(self._event_lags),
            renewal_gap=gap,
            lease_kept=bool(self._holder) and code is None and gap < RENEW_DEADLINE and not gave_up,
            footprint=self._footprint,
            outcome=outcome,
        )
