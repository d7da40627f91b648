"""Child processes that log to a file and never outlive their parent."""

import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from signal import Signals
from typing import Self

import httpx

LOOPBACK = "127.0.0.1"

# These are below the ephemeral range, so that no outgoing connection takes the port of a restarting server.
PORTS = range(20000, 32000)

# Asks Linux to kill the child when its parent dies, then execs the command.
# It is a separate program because preexec_fn can deadlock a parent that has threads.
_LAUNCHER = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
if os.getppid() != int(sys.argv[1]):
    sys.exit("the parent has already gone")
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    os.execvp(sys.argv[2], sys.argv[2:])
except OSError as error:
    sys.exit(f"cannot run {sys.argv[2]}: {error.strerror}")
"""

_reservations: list[socket.socket] = []


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message is meant for the user."""


def free_port() -> int:
    """A loopback TCP port that no other caller, in any process, gets while this process lives."""
    # Use SystemRandom, because test workers share a seed and would all try the same ports.
    for port in random.SystemRandom().sample(PORTS, min(200, len(PORTS))):
        # Holding the UDP port of the same number is a machine-wide lock that the kernel releases for us.
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((LOOPBACK, port))
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise SandboxError(f"Found no free port on {LOOPBACK} between {PORTS.start} and {PORTS.stop}.")


def status_of(request: Callable[[], httpx.Response]) -> int | None:
    """The status of the reply to `request`, or None if the server does not answer yet."""
    try:
        return request().status_code
    except httpx.TransportError:
        return None


class Process:
    """A child in a session of its own, so that Ctrl-C reaches only the parent, which stops it in order.

    It starts when constructed, and appends its output to `log`.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = Path(command[0]).name
        self.log, self._cwd = log, cwd
        self._exited = threading.Event()
        started: Future[subprocess.Popen[bytes]] = Future()
        threading.Thread(
            target=self._supervise, args=(command, env, started), name=self.name, daemon=True
        ).start()
        self._child = started.result()

    def _supervise(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None,
        started: Future[subprocess.Popen[bytes]],
    ) -> None:
        # PR_SET_PDEATHSIG fires when the *thread* that started the child ends, so this thread outlives it.
        try:
            with self.log.open("ab") as output:
                child = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), *command],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    cwd=self._cwd,
                    start_new_session=True,
                )
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(child)
        child.wait()
        self._exited.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return not self._exited.is_set()

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit code, or None if the child is still running after `timeout` seconds."""
        self._exited.wait(timeout)
        return self._child.returncode

    def wait_until(self, ready: Callable[[], bool], *, timeout: float = 120) -> None:
        """Poll `ready`, and fail with the end of the log if the child exits or time runs out."""
        deadline = time.monotonic() + timeout
        while not ready():
            if (code := self.wait(0.05)) is not None:
                raise self._error(f"exited with code {code}")
            if time.monotonic() > deadline:
                raise self._error(f"was not ready after {timeout:g} s")

    def signal(self, number: Signals) -> None:
        """Signal the child and whatever it started. Does nothing once it has exited."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def stop(self, *, grace: float = 10) -> int:
        """Send TERM, then KILL after `grace` seconds, and return the exit code."""
        self.signal(Signals.SIGTERM)
        try:
            self.wait(grace)
        finally:  # A second Ctrl-C cuts the grace short instead of leaving the child behind.
            self.signal(Signals.SIGKILL)
            self.wait()
        return self._child.returncode

    def tail(self, lines: int = 20) -> str:
        with self.log.open(encoding="utf-8", errors="replace") as log:
            return "".join(deque(log, maxlen=lines)).rstrip()

    def _error(self, what: str) -> SandboxError:
        return SandboxError(f"{self.name} {what}. The end of {self.log}:\n{self.tail()}")
