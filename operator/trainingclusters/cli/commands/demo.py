"""`trainingclusters demo`: the operator on a local control plane, with simulated providers and Slurm."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from trainingclusters.errors import Fatal

_SANDBOX_LIBRARIES = ("filelock", "platformdirs", "rattler", "trustme")


class _Stopped(BaseException):
    """A signal asked the demo to end."""


class _Signals:
    """Turns INT, TERM and HUP into an exception, but only where `check` is called.

    Raised anywhere else, it could fall between starting a process and recording its ID, or into the clean-up.
    """

    def __init__(self) -> None:
        self.received = 0
        self._interruptible = False
        signal.signal(signal.SIGINT, self._receive)
        signal.signal(signal.SIGTERM, self._receive)
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._receive)

    def check(self) -> None:
        if self.received:
            self._interruptible = False
            raise _Stopped

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Lets a signal raise at once, for long work that never calls `check`."""
        self._interruptible = True
        try:
            self.check()
            yield
        finally:
            self._interruptible = False

    def _receive(self, number: int, _: object) -> None:
        self.received = number
        if self._interruptible:
            self.check()


class Action(StrEnum):
    FAIL = "fail"
    DRAIN = "drain"
    MEND = "mend"
    STOP_OPERATOR = "stop-operator"
    START_OPERATOR = "start-operator"


def demo(
    action: Annotated[
        Action | None,
        typer.Argument(
            metavar="ACTION",
            help="Change the demo that is running: fail, drain, mend, stop-operator or start-operator.",
        ),
    ] = None,
    node: Annotated[
        str | None, typer.Argument(metavar="NODE", help="The node to fail, drain or mend.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after the story instead of staying up.")] = False,
) -> None:
    """Watch the operator follow simulated clusters and a real Slurm, on a local Kubernetes API server."""
    if action:
        _change_running_demo(action, node)
    else:
        _play(once=once)


def _change_running_demo(action: Action, node: str | None) -> None:
    if (node is None) != (action in (Action.STOP_OPERATOR, Action.START_OPERATOR)):
        raise typer.BadParameter(f"{action} {'takes none' if node else 'needs one'}", param_hint="NODE")

    from trainingclusters.sandbox.demo.controls import SOCKET_VARIABLE, request
    from trainingclusters.sandbox.processes import SandboxError

    try:
        typer.echo(request(os.environ.get(SOCKET_VARIABLE, ""), action, node))
    except SandboxError as error:
        raise Fatal(str(error)) from None


def _play(*, once: bool) -> None:
    signals = _Signals()

    from importlib.util import find_spec

    if not all(map(find_spec, _SANDBOX_LIBRARIES)):
        typer.echo("The demo needs the sandbox extra: pip install 'trainingclusters[sandbox]'", err=True)
        raise typer.Exit(1)

    from rich.console import Console

    from trainingclusters.sandbox.demo.display import Display
    from trainingclusters.sandbox.demo.environment import download_tools, start_environment
    from trainingclusters.sandbox.processes import SandboxError

    display = Display(
        Console(highlight=False, markup=False, emoji=False, soft_wrap=True), check_cancelled=signals.check
    )
    try:
        with signals.interruptible():
            why_no_slurm = download_tools()
        display.introduce(why_no_slurm=why_no_slurm)
        with start_environment(with_slurm=why_no_slurm is None, check_cancelled=signals.check) as environment:
            display.play(environment)
            if not once:
                display.watch(environment)
    except (_Stopped, SandboxError, OSError) as error:
        # Ctrl-C also ends a running kubectl, and after a hang-up nothing can be printed.
        if signals.received:
            raise typer.Exit(128 + signals.received) from None
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
