"""A real Slurm under faults. The truth is whether a job starts: no rule here says which states allow one."""

import itertools
import math
import time
from dataclasses import dataclass

from tests.e2e.site import eventually
from tests.faults.checker import STALE_AFTER, Violation, is_ready, seconds
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.slurm.cluster import READER, Nodes, Slurm

NAMESPACE = "slurm"
NODES = ["n1", "n2", "n3", "n4"]
PARTITIONS = {"all": NODES, "half": NODES[:2]}
# How long a job is given to start.
FALLBACK_TIMEOUT = 6

# By object: its contract, and the jobs of which Ready promises that one starts, as a partition and nodes.
CONTRACTS = {
    "lab": (None, [("all", 3)]),
    "whole": ({"minReadyNodes": "100%"}, [("all", 4)]),
    "half": ({"partition": "half", "minReadyAccelerators": "100%"}, [("half", 2)]),
    "eight": ({"minReadyAccelerators": 8}, [("all", 1), ("half", 1)]),
}

_NODE, _PARTITION = "scontrol update nodename={node} ", "scontrol update partitionname={partition} "
_RESUME = _NODE + "state=resume"
# Each with the command that causes it, and the one that mends it.
_COMMANDS = {
    "drained node": (_NODE + "state=drain reason=fault", _RESUME),
    "down node": (_NODE + "state=down reason=fault", _RESUME),
    "failed node": (_NODE + "state=fail reason=fault", _RESUME),
    "maintenance": (
        f"scontrol create reservation reservationname={{node}} nodes={{node}} user={READER}"
        " start=now duration=600 flags=maint",
        "scontrol delete reservation={node}",
    ),
    "closed partition": (_PARTITION + "state={state}", _PARTITION + "state=up"),
}
KILLED, RESTARTED = "killed slurmd", "stopped slurmctld"
FAULTS = (*_COMMANDS, KILLED, RESTARTED)
CHECKS = ("Ready where a real job starts", "not Ready where none does")


@dataclass
class Epoch:
    """From when a change began until the next one had ended, as either state may be read in between."""

    start: float
    end: float = math.inf
    largest_job: dict | None = None  # in nodes, by partition

    def keeps_promise_of(self, name):
        return any(self.largest_job[partition] >= nodes for partition, nodes in CONTRACTS[name][1])


class Scheduler(Slurm):
    def __init__(self):
        lines = (f"PartitionName={name} Nodes={','.join(nodes)}" for name, nodes in PARTITIONS.items())
        super().__init__([Nodes(NODES, "gpu:h100:8")], "\n".join(lines), {})
        self.epochs, self._numbers = [], itertools.count()
        self._mends, self._dead = {}, set()  # by node or partition; nodes

    def initial_objects(self):
        self._change()
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
        yield manifests.secret("lab", {"token": self.token()}, namespace=NAMESPACE)
        timing = {"interval": "1s", "staleAfter": f"{STALE_AFTER}s"}
        yield manifests.source("lab", "Slurm", namespace=NAMESPACE, endpoint=self.url, **timing)
        for name, (contract, _) in CONTRACTS.items():
            if contract:
                yield manifests.cluster(name, "lab", namespace=NAMESPACE, **contract)

    def inflict(self, name, *, random):
        """A fault stays until a later turn mends it, so that several overlap."""
        target = random.choice(list(PARTITIONS) if name == "closed partition" else NODES)
        mended = [each for each in sorted(self._mends) if random.random() < 0.6 or each == target]
        if mended:
            self._change(*map(self._mends.pop, mended))
        if name == RESTARTED:
            self._change(lambda: self._restart(random.uniform(0, 3 * STALE_AFTER)))
        elif name == KILLED:
            self._mends[target] = lambda: self._revive(target)
            self._change(lambda: self._kill(target))
        else:
            state = random.choice(["down", "drain", "inactive"])
            cause, mend = (
                each.format(node=target, partition=target, state=state) for each in _COMMANDS[name]
            )
            # A restart of the controller may have mended it already.
            self._mends[target] = lambda: self.run(mend, check=False)
            self._change(lambda: self.run(cause))

    def _change(self, *steps):
        self.epochs.append(epoch := Epoch(time.time()))
        for step in steps:
            step()
        # Until its next ping, Slurm would give a job to a dead node, and none to one that is back.
        eventually(lambda: self._unanswering() == self._dead, timeout=90, explain=self._unanswering)
        for earlier in self.epochs[-2:-1]:
            earlier.end = time.time()
        epoch.largest_job = {name: self._largest_job(name) for name in PARTITIONS}

    def _unanswering(self):
        states = dict(
            line.split() for line in self.run("sinfo -h -a -N -O nodelist,statecomplete:99").splitlines()
        )
        return {node for node, state in states.items() if "not_responding" in state or "unknown" in state}

    def _kill(self, node):
        self._dead.add(node)
        self.kill_node(node)

    def _revive(self, node):
        self._dead.remove(node)
        self.start_node(node)
        self.run(_RESUME.format(node=node), check=False)

    def _restart(self, pause):
        self.stop_controller()
        time.sleep(pause)
        self.start_controller()

    def _largest_job(self, partition):
        sizes = range(1, len(PARTITIONS[partition]) + 1)
        return len(list(itertools.takewhile(lambda nodes: self._starts(partition, nodes), sizes)))

    def _starts(self, partition, nodes):
        mark = self.directory / f"job-{next(self._numbers)}"
        job = f"-p {partition} -N {nodes} --gres=gpu:8 -t 1 -o /dev/null --wrap 'touch {mark}'"
        deadline = time.monotonic() + FALLBACK_TIMEOUT * bool(self.run(f"sbatch {job}", check=False))
        while not mark.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        self.cancel_jobs()
        return mark.exists()


class SchedulerChecker:
    """Adds its findings and counts to those of `checker`."""

    def __init__(self, epochs, checker):
        self._epochs, self._checker = epochs, checker
        self._waiting, self._latest = [], {}

    def see(self, version):
        if version.body["kind"] == "TrainingCluster":
            self._waiting.append(version)
            self._latest[version.body["metadata"]["name"]] = version.body.get("status", {})
        # A version is judged once jobs have been tried in every state that it may show.
        unknown_from = min(
            (each.start for each in self._epochs if each.largest_job is None), default=math.inf
        )
        while self._waiting and self._waiting[0].seen < unknown_from:
            self._judge(self._waiting.pop(0))

    def _judge(self, version):
        name, status = version.body["metadata"]["name"], version.body.get("status", {})
        if version.deleted:
            return self._checker.violations.append(Violation("deletion", name, "was deleted"))
        if not is_ready(status):
            now = [each for each in self._epochs if each.start <= version.seen][-1]
            self._checker.checked[CHECKS[1]] += not now.keeps_promise_of(name)
            return None
        since = max(seconds(status["lastSyncTime"]), self._checker.written(version.body) - 2 * STALE_AFTER)
        epochs = [each for each in self._epochs if each.start <= version.seen and since <= each.end]
        self._checker.checked[CHECKS[0]] += 1
        if not any(each.keeps_promise_of(name) for each in epochs):
            why = f"is Ready at {version.seen:.0f}, but the largest jobs that started were {epochs}"
            self._checker.violations.append(Violation("real job", name, why))
        return None

    def differences(self):
        if self._waiting:
            yield f"{len(self._waiting)} versions have yet to be judged"
        for name in CONTRACTS:
            ready, starts = is_ready(self._latest.get(name, {})), self._epochs[-1].keeps_promise_of(name)
            if ready != starts:
                yield f"{name} is Ready: {ready}, though its job starts: {starts}"
