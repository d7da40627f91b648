"""Slurm judges the room that we find on it: a job that we let go must never have to queue."""

from dataclasses import dataclass

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import Site, eventually
from trainingclusters.api.kinds import POD
from trainingclusters.sandbox import manifests

GPUS_PER_NODE = 8
# The operator, with claims that outlast their pods by seconds and not by minutes.
PROGRAM = """
from datetime import timedelta
from unittest.mock import patch
from trainingclusters.cli.main import main
with patch("trainingclusters.controllers.workload.claims.AFTER_PODS", timedelta(seconds=1)):
    main()
"""


@dataclass(frozen=True)
class Launcher:
    """A Job whose pods would run `sbatch` once, and then end. No pod runs here, so the test does that."""

    site: Site
    name: str
    gpus: int
    pods: int = 1
    late: bool = False

    def create(self):
        job = manifests.job(self.name, "train", namespace=self.site.namespace, accelerators=self.gpus)
        job["spec"] |= {"parallelism": self.pods, "completions": self.pods}
        self.site.client.post(manifests.JOB.path(self.site.namespace), json=job).raise_for_status()

    def released_pods(self):
        pods = self.site.all(POD, labelSelector=f"job-name={self.name}")
        return [name for name, pod in pods.items() if not pod["spec"].get("schedulingGates")]

    def end(self):
        for name in eventually(lambda: len(names := self.released_pods()) == self.pods and names):
            self.site.patch(POD, name, {"status": {"phase": "Succeeded"}}, "/status")


def mirror(site, slurm):
    site.secret("lab", {"token": slurm.token()})
    site.source("lab", "Slurm", endpoint=slurm.url, secretRef={"name": "lab"}, discovery={"enabled": False})
    site.declare("train", source="lab", partition="train")
    site.reason("train", "Running")


def polls(site, number):
    """Waits until the two namespaces have read Slurm's nodes so many more times."""

    def made():
        return sum(each.value for each in site.samples("provider_requests_total", operation="nodes"))

    target = made() + number
    eventually(lambda: made() >= target)


def asking_for(gpus):
    nodes, rest = divmod(gpus, GPUS_PER_NODE)
    return f"--gres=gpu:{gpus}" if rest else f"--nodes={nodes} --exclusive --gres=gpu:{GPUS_PER_NODE}"


def why_queued(slurm, name, options):
    """Submits a job that runs until it is cancelled. Returns Slurm's reason for not starting it, or None."""
    slurm.run(f"sbatch -J {name} -o /dev/null -t 30 {options} --wrap 'sleep 600'")

    def verdict():
        state, reason = slurm.run(f"squeue -h -n {name} -o '%T %r'").split(maxsplit=1)
        return state if state == "RUNNING" else state == "PENDING" and reason != "None" and reason

    return None if (found := eventually(verdict)) == "RUNNING" else found


def cancel(slurm, name):
    slurm.run(f"scancel -n {name}")
    eventually(lambda: not slurm.run(f"squeue -h -n {name}"))


def test_no_job_of_a_released_group_has_to_queue_and_all_are_released(own_site, slurm):
    ours = own_site
    theirs = Site(plane=ours.plane, client=ours.client, sim=ours.sim, namespace=f"{ours.namespace}-other")
    ours.plane.kubectl("create", "namespace", theirs.namespace)
    flags = (f"--namespace={theirs.namespace}", f"--allow-endpoint=*={slurm.url}", "--release-jobs")
    theirs.operator = ours.start(*flags, "--max-requests-per-second=100", program=("-c", PROGRAM))
    for site in (ours, theirs):
        mirror(site, slurm)

    # They ask for 108 GPUs, and the partition has 32.
    held = [
        Launcher(ours, "a", 24, pods=3, late=True),
        Launcher(theirs, "b", 16, late=True),
        Launcher(ours, "c", 5, late=True),
        Launcher(theirs, "d", 6),
        Launcher(ours, "e", 3),
        Launcher(theirs, "f", 6, pods=2, late=True),
        Launcher(ours, "g", 32),
        Launcher(theirs, "h", 16),
    ]
    for each in held:
        each.create()
    running, most_at_once = [], 0
    while held:
        polls(ours, 2)
        if any(each.late and each.released_pods() for each in held):
            polls(ours, 4)  # Meanwhile its GPUs show as free, and could be promised again.
        released = [each for each in held if each.released_pods()]
        for each in sorted(released, key=lambda each: each.late):
            reason = why_queued(slurm, each.name, asking_for(each.gpus))
            assert not reason, f"{each.name} has to queue behind {running}: {reason}"
            held.remove(each)
            running.append(each.name)
            each.end()
        most_at_once = max(most_at_once, len(running))
        if not released and running:
            # No job ends while a released one is yet to be submitted, as that could hide a double promise.
            cancel(slurm, running.pop(0))
        elif not released:
            eventually(lambda: any(each.released_pods() for each in held), explain=ours.operator.tail)
    assert most_at_once > 1, "jobs have shared the cluster"
    theirs.clear()


def test_pick_offers_the_whole_nodes_that_slurm_would_give(own_site, slurm, tmp_path):
    site, plugin = own_site, Plugin(own_site, tmp_path)
    slurm.run("scontrol create reservation nodes=h100-1 user=trainingclusters start=now duration=120")
    assert not why_queued(slurm, "without-gpus", "--nodelist=h100-2")
    site.start(f"--allow-endpoint=*={slurm.url}")
    mirror(site, slurm)

    assert plugin("pick", "--idle", "--accelerators=16").stdout == "train\n"
    assert "train has 16" in plugin.error("pick", "--idle", "--accelerators=17")
    assert why_queued(slurm, "three-nodes", asking_for(24))
    cancel(slurm, "three-nodes")
    assert not why_queued(slurm, "two-nodes", asking_for(16))

    # What is left is on the node of the job without GPUs, which nobody can have whole.
    plugin("refresh", "train")
    eventually(lambda: "train has 7" in plugin.error("pick", "--idle", "--accelerators=17"))
    assert why_queued(slurm, "one-node", asking_for(8))
    cancel(slurm, "one-node")
    assert not why_queued(slurm, "part", asking_for(7))
