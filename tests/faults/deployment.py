"""Two replicas behind a proxy, and what goes wrong with them and with the API server."""

import json
import math
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP

import httpx

from tests.faults.checker import STALE_AFTER, is_ready
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port

_LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/trainingclusters"
# What Kubernetes gives a pod between TERM and KILL.
GRACE_SECONDS = 30


@contextmanager
def _noted(spans):
    """Adds the start and the end of the block to `spans`."""
    spans.append(span := [time.time(), math.inf])
    try:
        yield
    finally:
        span[1] = time.time()


class Deployment:
    def __init__(self, *, plane, client, proxy, sim, timeline, pace, plant, flags=()):
        self._plane, self._client, self._proxy = plane, client, proxy
        self._timeline, self._pace, self._plant = timeline, pace, plant
        self._env = confined_env(plane, sim) | {
            "KUBECONFIG": str(proxy.kubeconfig),
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        self._flags, self._started, self._live = flags, [], []
        self.left_ready = []  # what was still Ready when no operator ran, and `expire` had

    def __enter__(self):
        self._start()
        self._start()
        return self

    def __exit__(self, *_):
        for replica in self._started:
            replica.stop(grace=0)

    def crashes(self):
        for replica in list(self._live):
            if not replica.running and replica in self._live:
                yield replica.log.name, f"exited by itself:\n{replica.tail()}"

    def logged_bugs(self):
        for replica in self._started:
            if "report this bug" in (log := replica.log.read_text()) or "Traceback" in log:
                yield replica.log.name, "holds an unexpected exception"

    def disrupt(self, name, *, random):
        with (
            nullcontext() if name == CLEAN_STOP else _noted(self._timeline.upsets),
            _noted(self._timeline.takeovers) if name in TAKEOVERS else nullcontext(),
        ):
            DISRUPTIONS[name](self, random)

    def stop_leader(self, _):
        leader = self._await_leader()
        self._live.remove(leader)
        self._start()
        leader.stop(grace=GRACE_SECONDS)
        self._pace.until(self._leader)

    def stop_standby(self):
        """So that nobody makes up for what the leader then leaves undone."""
        while not (leader := self._leader()):
            time.sleep(0.1)
        standbys, self._live = [each for each in self._live if each is not leader], [leader]
        for each in standbys:
            each.stop(grace=GRACE_SECONDS)

    def stop_all(self):
        stopping, self._live = self._live, []
        for each in stopping:
            each.stop(grace=GRACE_SECONDS)

    def report(self):
        command = [sys.executable, "-m", "trainingclusters", "report", "--all-namespaces", "--output=json"]
        printed = subprocess.run(command, env=self._env, stdout=subprocess.PIPE, check=True).stdout
        (self._plane.directory / "report.json").write_bytes(printed)
        return json.loads(printed)

    def kill_leader(self, _):
        leader = self._await_leader()
        self._live.remove(leader)
        leader.signal(SIGKILL)
        self._start()
        self._pace.until(self._leader)

    def kill_all(self, _):
        self._await_leader()
        dead, self._live = self._live, []
        for replica in dead:
            replica.signal(SIGKILL)
        try:
            self._pace.sleep(2 * STALE_AFTER + 1)
            self._pace.until(self.expire)
            stored = self._pace.until(self._sources_and_clusters)
            self.left_ready += [each["metadata"]["name"] for each in stored if is_ready(each["status"])]
        finally:
            self._start()
            self._start()
        self._pace.until(self._leader)

    def expire(self, *_):
        """As the chart's CronJob does, whether or not an operator runs. True if that went well."""
        command = [sys.executable, "-m", "trainingclusters", "expire"]
        return subprocess.run(command, env=self._env, capture_output=True).returncode == 0

    def _sources_and_clusters(self):
        with suppress(httpx.HTTPError):  # The API server may be down.
            replies = [self._client.get(kind.path("")).raise_for_status() for kind in (SOURCE, CLUSTER)]
            return [item for each in replies for item in each.json()["items"]]

    def freeze_leader(self, random):
        """Until its successor has had time to write."""
        leader = self._await_leader()
        with _noted(self._timeline.stalls):
            leader.signal(SIGSTOP)
            try:
                self._pace.until(lambda: self._leader() not in (None, leader))
                self._pace.sleep(random.uniform(1, 3))
            finally:
                leader.signal(SIGCONT)

    def restart_apiserver(self, random):
        self._plane.stop_apiserver()
        try:
            self._pace.sleep(random.uniform(0, 2))
        finally:
            with _noted(self._timeline.stalls):  # It accepts connections for seconds before it answers them.
                self._plane.start_apiserver()

    def break_watches(self, random):
        self._await_leader()
        self._proxy.refuse(True)
        self._proxy.cut()
        try:
            self._pace.sleep(random.uniform(1, 4))
        finally:
            self._proxy.refuse(False)

    def silence_watches(self, random):
        self._await_leader()
        self._proxy.silence()
        try:
            self._pace.sleep(random.uniform(1, 4))
        finally:
            self._proxy.cut()

    def _start(self):
        flags = [
            "--leader-elect",
            "--release-jobs",
            *self._flags,
            "--max-requests-per-second=100",
            f"--http-address={LOOPBACK}:{free_port()}",
        ]
        replica = Process(
            [sys.executable, "-m", "tests.faults.replica", self._plant, "run", *flags],
            log=self._plane.directory / f"replica-{len(self._started) + 1}.log",
            env=self._env,
        )
        self._started.append(replica)
        self._live.append(replica)

    def _await_leader(self):
        self._pace.until(lambda: all("Serving" in replica.log.read_text() for replica in self._live))
        return self._pace.until(self._leader)

    def _leader(self):
        try:
            holder = self._client.get(_LEASE).json().get("spec", {}).get("holderIdentity")
        except httpx.TransportError:
            return None
        return next((each for each in self._live if holder and holder in each.log.read_text()), None)


RESTART = "API server restart"
CLEAN_STOP = "stopped leader"
TAKEOVERS = {
    CLEAN_STOP: Deployment.stop_leader,
    "killed leader": Deployment.kill_leader,
    "dead operator": Deployment.kill_all,
    "frozen leader": Deployment.freeze_leader,
}
DISRUPTIONS = {
    **TAKEOVERS,
    RESTART: Deployment.restart_apiserver,
    "broken watches": Deployment.break_watches,
    "silent watches": Deployment.silence_watches,
}
