"""Starts and stops the demo's processes, and writes the files that point a user's shell at them."""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import yaml

from trainingclusters.api import crds
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.console import ConsoleProcess
from trainingclusters.sandbox.controlplane import REQUIRED_TOOLS, ControlPlane
from trainingclusters.sandbox.debian import Unsupported
from trainingclusters.sandbox.demo.controls import SOCKET_VARIABLE, Controls, listening
from trainingclusters.sandbox.demo.story import LAB, sources
from trainingclusters.sandbox.operator import OperatorProcess, confined_env
from trainingclusters.sandbox.processes import LOOPBACK, SandboxError
from trainingclusters.sandbox.simulator.server import Simulator
from trainingclusters.sandbox.slurm.cluster import Slurm
from trainingclusters.sandbox.slurm.programs import CLIENTS, programs
from trainingclusters.sandbox.tools import InstallError, tool

_EXPORTED = ("KUBECONFIG", "KUBECACHEDIR", "GOOGLE_APPLICATION_CREDENTIALS", "TRAININGCLUSTERS_")
_PRICES = (
    "--price=B200=5",
    "--price=H200=3.50",
    "--price=H100=2.50",
    "--price=A100=1.50",
    "--price=TPU-v6e=2",
)  # These are made up.


@dataclass
class Environment:
    plane: ControlPlane
    sim: Simulator
    operator: OperatorProcess
    env_file: Path
    slurm: Slurm | None
    console: ConsoleProcess
    controls: Controls
    new_operator: Callable[[], OperatorProcess]
    operator_wanted: bool = True
    """False while the user has the operator stopped."""

    def stop_operator(self) -> None:
        self.operator_wanted = False
        self.operator.stop()

    def start_operator(self) -> None:
        if not self.operator_wanted:
            self.operator, self.operator_wanted = self.new_operator(), True
            self.operator.wait_ready()

    def plugin(self, *args: str) -> str:
        """Runs a command of the plugin, and returns its output."""
        command, env = [sys.executable, "-m", "trainingclusters", *args], confined_env(self.plane, self.sim)
        done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            raise SandboxError(done.stderr)
        return done.stdout


def download_tools() -> str | None:
    """Downloads the programs. If the demo has to do without Slurm, returns the reason."""
    for name in REQUIRED_TOOLS:
        tool(name)
    try:
        programs()
    except (Unsupported, InstallError) as why:
        return str(why)
    return None


@contextmanager
def start_environment(*, with_slurm: bool, check_cancelled: Callable[[], None]) -> Iterator[Environment]:
    """Starts the sandbox, an operator and a console. `check_cancelled` may raise to abandon that."""
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="trainingclusters-demo-"))
        sim = stack.enter_context(Simulator())
        plane = stack.enter_context(ControlPlane(Path(directory), controllers=False))
        check_cancelled()
        plane.install_crds(crds.definitions())
        check_cancelled()
        plane.start_controllers()
        slurm = stack.enter_context(Slurm()) if with_slurm else None
        allowed = [f"--allow-endpoint=default={slurm.url}"] if slurm else []

        def new_operator() -> OperatorProcess:
            process = OperatorProcess(
                plane, sim, "--release-jobs", "--allow-endpoint=default=local", *allowed
            )
            stack.callback(process.stop, grace=0)
            return process

        operator, controls = new_operator(), stack.enter_context(listening())
        google, tir = sim.access.google_key(), sim.access.tir_key()
        plane.apply(manifests.secret("google", google), manifests.secret("tir", tir))
        if slurm:
            plane.apply(manifests.secret(LAB, {"token": slurm.token()}))
        env_file = _write_shell_files(plane, sim, slurm, controls, google_key=google, tir_key=tir)
        console = ConsoleProcess(*_PRICES, env=confined_env(plane, sim), directory=plane.directory)
        stack.callback(console.stop, grace=0)
        check_cancelled()
        operator.wait_ready()
        yield Environment(plane, sim, operator, env_file, slurm, console, controls, new_operator)


def _write_shell_files(
    plane: ControlPlane,
    sim: Simulator,
    slurm: Slurm | None,
    controls: Controls,
    *,
    google_key: Mapping[str, str],
    tir_key: Mapping[str, str],
) -> Path:
    directory = plane.directory
    env = {name: value for name, value in confined_env(plane, sim).items() if name.startswith(_EXPORTED)}
    env[SOCKET_VARIABLE] = controls.path
    Path(env["GOOGLE_APPLICATION_CREDENTIALS"]).write_text(json.dumps(google_key), "utf-8")
    (directory / "tir.json").write_text(json.dumps(tir_key), "utf-8")
    for source in sources():
        (directory / f"{source['metadata']['name']}.yaml").write_text(yaml.safe_dump(source), "utf-8")

    # Link the programs into a new directory, so that the virtualenv's Python stays off the user's PATH.
    links = directory / "bin"
    links.mkdir()
    (links / "kubectl").symlink_to(tool("kubectl"))
    if slurm:
        env |= slurm.env
        for name in CLIENTS:
            (links / name).symlink_to(slurm.program(name))
    installed = distribution("trainingclusters")
    for file in installed.files or ():
        if file.name in installed.entry_points.names:
            (links / file.name).symlink_to(Path(file.locate()).resolve())

    lines = [
        *(f"export {name}={shlex.quote(value)}" for name, value in (env | {"DEMO": str(directory)}).items()),
        f'export PATH={shlex.quote(str(links))}:"$PATH"',
        f'export no_proxy="{LOOPBACK},${{no_proxy:-${{NO_PROXY:-}}}}"',
    ]
    env_file = directory / "env"
    env_file.write_text("\n".join(lines) + "\n", "utf-8")
    return env_file
