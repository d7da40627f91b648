"""A Slurm controller, slurmrestd and a slurmd for each node, as child processes. Real jobs run on it.

Only the user who starts it can reach its MUNGE socket, and slurmrestd needs a token, so nobody else on the
machine can submit a job.
"""

import os
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from signal import Signals
from typing import Self

import httpx

from trainingclusters.sandbox.processes import LOOPBACK, Process, SandboxError, free_port, status_of
from trainingclusters.sandbox.slurm.programs import PLUGINS, programs

READER = "trainingclusters"
"""The unprivileged user whose token the operator reads with. It exists only for Slurm's programs."""
_READER_ID = 64123


@dataclass(frozen=True)
class Nodes:
    """A group of identical nodes."""

    names: Sequence[str]
    gres: str = ""
    """Their generic resources as in slurm.conf, such as `gpu:h100:8`. Each GPU is a link to /dev/null."""
    options: str = ""
    """More options for their lines in slurm.conf."""
    started: bool = True
    """Whether each gets a slurmd."""


NODES = (
    Nodes([f"h100-{n}" for n in range(1, 5)], "gpu:h100:8"),
    Nodes(["a100-1"], "gpu:a100:4"),
    Nodes(["cpu-1"]),
)
SETTINGS = """
PartitionName=train Nodes=h100-[1-4] Default=YES
PartitionName=debug Nodes=h100-4,a100-1,cpu-1
TopologyPlugin=topology/tree
"""
FILES = {
    "topology.conf": """
SwitchName=leaf1 Nodes=h100-[1-2]
SwitchName=leaf2 Nodes=h100-[3-4]
SwitchName=leaf3 Nodes=a100-1,cpu-1
SwitchName=spine Switches=leaf[1-3]
"""
}


class Slurm:
    """Slurm runs inside a `with` block. `settings` are added to slurm.conf, and `files` are put beside it."""

    def __init__(
        self,
        nodes: Sequence[Nodes] = NODES,
        settings: str = SETTINGS,
        files: Mapping[str, str] = FILES,
        *,
        name: str = "lab",
    ) -> None:
        self._nodes, self._settings, self._files, self.name = nodes, settings, files, name
        self._prefix, self._port = programs(), free_port()
        self.url = f"http://{LOOPBACK}:{self._port}"
        self._processes: dict[str, Process] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Avoid TMPDIR: the path of a socket must be short, and slurm.conf cannot hold every character.
            self.directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp"))
            )
            stack.callback(self._stop_all)
            self._write_configuration()
            self._start_munge()
            self.start_controller()
            started = [name for group in self._nodes if group.started for name in group.names]
            for name in started:
                self.start_node(name)
            self._start_rest_api()
            for name in started:
                self.wait_for_node(name)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def env(self) -> dict[str, str]:
        """The variables with which Slurm's programs see this cluster and no other."""
        return {
            "SLURM_CONF": str(self.directory / "slurm.conf"),
            "NSS_WRAPPER_HOSTNAME": "localhost",
            **{
                f"NSS_WRAPPER_{each.upper()}": str(self.directory / each)
                for each in ("hosts", "passwd", "group")
            },
        }

    def program(self, name: str) -> Path:
        return self._prefix / "bin" / name

    def run(self, command: str, *, check: bool = True) -> str:
        """Runs one of Slurm's commands, such as `scontrol show nodes`, and returns its output."""
        name, *arguments = shlex.split(command)
        done = subprocess.run(
            [self.program(name), *arguments],
            env=self.env | {"PATH": os.defpath},
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if check and done.returncode:
            raise SandboxError(f"{command} failed:\n{done.stderr.strip()}")
        return done.stdout.strip()

    def token(self, *, seconds: int = 86400) -> str:
        return self.run(f"scontrol token username={READER} lifespan={seconds}").partition("=")[2]

    def start_controller(self) -> None:
        controller = self._start("slurmctld", "slurmctld", "-D")
        controller.wait_until(lambda: "is UP" in self.run("scontrol ping", check=False))

    def stop_controller(self) -> None:
        self._processes.pop("slurmctld").stop()

    def start_node(self, name: str) -> None:
        self._start(name, "slurmd", "-D", "-N", name, "-d", str(self.program("slurmstepd")))

    def kill_node(self, name: str) -> None:
        """Kills a node's slurmd, as a crash would. The controller notices at its next ping."""
        node = self._processes.pop(name)
        node.signal(Signals.SIGKILL)
        node.wait()

    def wait_for_node(self, name: str) -> None:
        self._processes[name].wait_until(
            lambda: "SlurmdStartTime=None" not in self.run(f"scontrol show node {name}")
        )

    def cancel_jobs(self) -> None:
        """Cancels every job, and waits until they have ended."""
        self.run("scancel --me")
        self._processes["slurmctld"].wait_until(lambda: not self.run("squeue --all --noheader"), timeout=20)

    def _start(self, label: str, program: str, *arguments: str, **env: str) -> Process:
        self._processes[label] = Process(
            [self.program(program), *arguments],
            log=self.directory / f"{label}.log",
            env=self.env | {"PATH": os.defpath} | env,
            cwd=self.directory,  # Or a daemon that crashes would dump its core in the user's directory.
        )
        return self._processes[label]

    def _start_munge(self) -> None:
        files = (f"--{each}-file={self.directory}/munge.{each}" for each in ("key", "pid", "seed"))
        # Without --force, munged refuses a directory that other users cannot enter.
        munge = self._start("munged", "munged", "-F", "--force", f"--socket={self.directory}/munge", *files)
        munge.wait_until((self.directory / "munge.pid").exists)

    def _start_rest_api(self) -> None:
        # slurmrestd refuses to run as root or as the controller's user, so uid_wrapper tells it that it is
        # `READER`.
        ids = {f"UID_WRAPPER_INITIAL_{who}{what}ID": str(_READER_ID) for who in "RES" for what in "UG"}
        server = self._start(
            "slurmrestd",
            *("slurmrestd", "-a", "rest_auth/jwt", "-s", "slurmctld", f"{LOOPBACK}:{self._port}"),
            SLURM_JWT="daemon",
            SLURMRESTD_SECURITY="disable_unshare_sysv,disable_unshare_files",
            UID_WRAPPER="1",
            UID_WRAPPER_INITIAL_GROUPS_COUNT="0",
            **ids,
        )
        # This is plain HTTP, so `verify=False` only avoids loading the CA certificates on each call.
        get = partial(httpx.get, self.url, trust_env=False, verify=False)
        server.wait_until(lambda: status_of(get) is not None)

    def _stop_all(self) -> None:
        # A job's slurmstepd leaves its slurmd's process group, so it is ended through Slurm.
        if "slurmctld" in self._processes and self._processes["slurmctld"].running:
            with suppress(SandboxError):
                self.cancel_jobs()
        for name in reversed(self._processes):
            # The controller gets time to end its own child.
            self._processes[name].stop(grace=10 if name == "slurmctld" else 0)

    def _write_configuration(self) -> None:
        directory, user, group = self.directory, os.getuid(), os.getgid()
        owner = "root" if user == 0 else "operator"
        # The nodes without a slurmd share a port that nothing listens on.
        nodes = [f"NodeName=DEFAULT Port={free_port()}"]
        gres: list[str] = []
        for shape in self._nodes:
            options = f"NodeAddr={LOOPBACK} {shape.options}" + (f" Gres={shape.gres}" if shape.gres else "")
            for name in shape.names:
                where = f"NodeHostname=localhost Port={free_port()}" if shape.started else ""
                nodes.append(f"NodeName={name} {where} {options}")
                gres += self._devices(name, shape.gres) if shape.started else ()
        settings = _BASE.format(
            name=self.name, port=free_port(), owner=owner, directory=directory, plugins=self._prefix / PLUGINS
        )
        files = {
            "slurm.conf": "\n".join([settings, *nodes, self._settings]),
            "gres.conf": "\n".join(gres),
            "cgroup.conf": "CgroupPlugin=disabled",
            "hosts": f"{LOOPBACK} localhost",
            "passwd": f"{owner}:x:{user}:{group}::/:/bin/sh\n"
            f"{READER}:x:{_READER_ID}:{_READER_ID}::/:/bin/false",
            "group": f"{owner}:x:{group}:\n{READER}:x:{_READER_ID}:",
            **{key: secrets.token_hex(32) for key in ("jwt.key", "munge.key")},
            **self._files,
        }
        for name, text in files.items():
            (directory / name).touch(mode=0o600)
            (directory / name).write_text(f"{text}\n", "utf-8")
        (directory / "state").mkdir()

    def _devices(self, node: str, gres: str) -> list[str]:
        """The lines of gres.conf for a node's GPUs."""
        lines: list[str] = []
        for kind, *model, number in (each.split(":") for each in gres.split(",") if each):
            for _ in range(int(number) if kind == "gpu" else 0):
                if not (device := self.directory / f"gpu{len(lines)}").exists():
                    device.symlink_to(os.devnull)
                lines.append(
                    " ".join(
                        [f"NodeName={node} Name=gpu", *(f"Type={each}" for each in model), f"File={device}"]
                    )
                )
        return lines


_BASE = """
ClusterName={name}
SlurmctldHost=localhost
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={owner}
SlurmdUser={owner}
AuthInfo=socket={directory}/munge
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key={directory}/jwt.key
PluginDir="{plugins}"
StateSaveLocation={directory}/state
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n.pid
SlurmdSpoolDir={directory}/spool-%n
SlurmdParameters=config_overrides
SlurmdTimeout=24
ReturnToService=1
MailProg=/bin/true
RebootProgram=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
GresTypes=gpu,shard
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=512000
"""
