"""Slurm is the judge. Each node is put into one state, and real jobs show whether we are right about it.

Each node has a partition of its own, so that a job which waits for one holds up no other.
"""

import asyncio
import time
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import count

import pytest

from tests.controllers.rig import Rig
from tests.e2e.site import eventually
from trainingclusters.providers.http import Http
from trainingclusters.providers.slurm import reader
from trainingclusters.sandbox.slurm.cluster import Nodes, Slurm

GPUS = 4
HOLD = "sbatch -p {0} -o /dev/null -t 30 --wrap 'sleep 600' -J hold "
NODE, PARTITION = "scontrol update nodename={0} ", "scontrol update partitionname={0} "
RESERVE = "scontrol create reservation reservationname={0} nodes={0} user=$USER duration=120 "

# By node: the jobs that it runs, and then what is done to it.
STATES = {
    "idle": [],
    "partly-used": [HOLD + "--gres=gpu:1"],
    "gpus-taken": [HOLD + f"--gres=gpu:{GPUS}"],
    "cores-taken": [HOLD + "--gres=gpu:1 -c 32"],
    "memory-taken": [HOLD + "--gres=gpu:1 --mem=0"],
    "exclusive": [HOLD + "--exclusive"],
    "shards": [HOLD + "--gres=shard:1"],
    "untyped": [HOLD + "--gres=gpu:3"],
    "two-models": [HOLD + "--gres=gpu:v100:1"],
    "completing": [HOLD + "--gres=gpu:1", "scancel -p {0}"],
    "awaited": [HOLD + f"--gres=gpu:{GPUS}"],
    "planned": [],
    "drained": [NODE + "state=drain reason=x"],
    "draining": [HOLD + "--gres=gpu:1", NODE + "state=drain reason=x"],
    "down": [NODE + "state=down reason=x"],
    "failed": [NODE + "state=fail reason=x"],
    "failing": [HOLD + "--gres=gpu:1", NODE + "state=fail reason=x"],
    "resumed": [NODE + "state=drain reason=x", NODE + "state=resume"],
    "killed": [],
    "reboot-later": [HOLD + "--gres=gpu:1", "scontrol reboot {0}"],
    "reboot-asap": [HOLD + "--gres=gpu:1", "scontrol reboot asap {0}"],
    "rebooting": ["scontrol reboot {0}"],
    "power-down-later": [HOLD + "--gres=gpu:1", NODE + "state=power_down"],
    "power-down-asap": [HOLD + "--gres=gpu:1", NODE + "state=power_down_asap reason=x"],
    "powering-down": [NODE + "state=power_down_force"],
    "reserved": [RESERVE + "start=now"],
    "reserved-later": [RESERVE + "start=now+2hours"],
    "reserved-floats": [RESERVE + "start=now+2hours flags=time_float"],
    "maintenance": [RESERVE + "start=now flags=maint"],
    "maintenance-later": [RESERVE + "start=now+2hours flags=maint"],
    "maintenance-floats": [RESERVE + "start=now+2hours flags=maint,time_float"],
    "partition-down": [PARTITION + "state=down"],
    "partition-drained": [PARTITION + "state=drain"],
    "partition-inactive": [PARTITION + "state=inactive"],
    "hidden": [PARTITION + "hidden=yes"],
    "hidden-and-down": [PARTITION + "hidden=yes state=down"],
    "other-partition-down": ["scontrol create partitionname=other nodes={0} state=down"],
    "no-partition": [PARTITION + "nodes="],
}
WITHOUT_SLURMD = {"asleep": "State=CLOUD", "powering-up": "State=CLOUD", "future": "State=FUTURE"}
GRES = {"shards": f"gpu:h100:{GPUS},shard:8", "untyped": f"gpu:{GPUS}", "two-models": "gpu:a100:2,gpu:v100:2"}
# When their jobs end, these go down. So it is while the jobs run that a new one shows them to be ready.
GOING_DOWN = ("reboot-later", "power-down-later")
NAMES = [*STATES, *WITHOUT_SLURMD]


class Court:
    def __init__(self, slurm):
        self.slurm, self._numbers = slurm, count()
        self.spec = {"provider": "Slurm", "project": None, "locations": None, "endpoint": slurm.url}

    def run(self, command, **options):
        owner = (self.slurm.directory / "passwd").read_text().partition(":")[0]
        return self.slurm.run(command.replace("$USER", owner), **options)

    def flags(self, node):
        return self.run(f"scontrol --future show node {node}").partition("State=")[2].split()[0]

    def ours(self):
        """The nodes in the status that the operator would write, read with an ordinary user's token."""
        rig = Rig(location=None, **self.spec)

        async def read():
            async with aclosing(Http(requests_per_second=100)) as http:
                secret = {"token": self.slurm.token().encode()}
                return (
                    await reader.create(None, http)
                    .reader(spec=rig.source.spec, location="", secret=secret)
                    .read("")
                )

        rig.now = datetime.now(UTC)
        return {node.name: node for node in rig.see(asyncio.run(read())).status.nodes_status}

    def starts(self, requests, *, meanwhile=lambda: None):
        """The nodes on which a job with these options does start. Its script is what says so."""
        label = f"probe{next(self._numbers)}"
        for node, options in requests.items():
            script = f"touch {label}.{node}"
            self.run(
                f"sbatch -p {node} -J {label} -o /dev/null -t 60 {options} --wrap '{script}'", check=False
            )
        meanwhile()

        def settled():
            # Two rounds of the backfill scheduler, and of the main one, change nothing.
            before = self.run(f"squeue --all -h -n {label} -o '%i %T'")
            time.sleep(5)
            return "RUNNING" not in before and before == self.run(f"squeue --all -h -n {label} -o '%i %T'")

        eventually(settled, timeout=90)
        self.run(f"scancel -n {label}")
        return {each.suffix[1:] for each in self.slurm.directory.glob(f"{label}.*")}


@pytest.fixture(scope="module")
def court(needs_slurm, tmp_path_factory):
    lingers = (folder := tmp_path_factory.mktemp("judge")) / "completing"
    lingers.touch()
    (epilog := folder / "epilog").write_text(
        f'#!/bin/sh\nwhile [ -e "{folder}/$SLURMD_NODENAME" ]; do sleep 0.2; done\n'
    )
    epilog.chmod(0o700)
    nodes = [
        *(Nodes([name], GRES.get(name, f"gpu:h100:{GPUS}")) for name in STATES),
        *(Nodes([name], f"gpu:h100:{GPUS}", state, started=False) for name, state in WITHOUT_SLURMD.items()),
    ]
    settings = [
        *(f"PartitionName={name} Nodes={name}" for name in NAMES),
        "PartitionName=both Nodes=awaited,planned PriorityTier=2",
        *("SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=86400"),
        *("SuspendTimeout=900", "ResumeTimeout=900", f"Epilog={epilog}"),
    ]
    with Slurm(nodes, "\n".join(settings), {}) as slurm:
        court = Court(slurm)
        court.let_complete = lambda: lingers.unlink(missing_ok=True)
        slurm.kill_node("killed")
        holds = [
            each.format(name) for name, steps in STATES.items() for each in steps if each.startswith("sbatch")
        ]
        for command in holds:
            court.run(command)
        eventually(lambda: court.run("squeue -h -t running").count("hold") == len(holds))
        for name, steps in STATES.items():
            for command in (each for each in steps if not each.startswith("sbatch")):
                court.run(command.format(name))
        court.run(NODE.format("powering-up") + "state=power_up")
        court.run(f"sbatch -p both -N 2 -J hold -o /dev/null -t 30 --gres=gpu:{GPUS} --wrap true")
        for name, flag in {
            "killed": "NOT_RESPONDING",
            "planned": "PLANNED",
            "completing": "COMPLETING",
            "rebooting": "REBOOT_ISSUED",
            "powering-up": "POWERING_UP",
            "powering-down": "POWERING_DOWN",
        }.items():
            eventually(
                lambda name=name, flag=flag: flag in court.flags(name),
                timeout=90,
                explain=lambda name=name: name,
            )
        # A resumed node counts as not responding until it has answered a ping.
        eventually(lambda: court.flags("resumed") == "IDLE")
        court.said = court.ours()
        yield court
        court.let_complete()


def free(court):
    return {name: court.said[name].accelerators.free if name in court.said else 0 for name in NAMES}


def test_no_job_gets_more_gpus_than_we_call_free(court):
    assert court.starts({name: f"--gres=gpu:{number + 1}" for name, number in free(court).items()}) == set()


def test_a_job_gets_all_the_gpus_that_we_call_free(court):
    offered = {name: number for name, number in free(court).items() if number}
    assert court.starts({name: f"--gres=gpu:{number}" for name, number in offered.items()}) == offered.keys()
    assert len(set(offered.values())) > 2, "whole and partly used nodes were tried"


def test_a_node_is_ready_exactly_if_a_job_runs_there_once_others_have_ended(court):
    def end_the_others():
        court.let_complete()
        court.run("scancel -p both")
        for name in (each for each in STATES if each not in GOING_DOWN):
            court.run(f"scancel -n hold -p {name}")
        eventually(lambda: not court.run("squeue --all -h -t completing"))

    requests = dict.fromkeys(NAMES, "--gres=gpu:1") | {"reserved": "--gres=gpu:1 --reservation=reserved"}
    ready = {name for name, node in court.said.items() if node.ready}
    assert court.starts(requests, meanwhile=end_the_others) == ready
    assert 15 < len(ready) < len(NAMES) - 15, "both verdicts were tried"
