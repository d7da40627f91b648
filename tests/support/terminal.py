"""Runs a program on a real terminal, for which the plugin lays out its tables differently."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress


def run_on_terminal(command: Sequence[str], *, env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    """Like `subprocess.run`. The output and the errors are both in `stdout`, as a person would see them."""
    ours, theirs = os.openpty()
    chunks = []
    with subprocess.Popen(command, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # This is how Linux reports that the program has closed the terminal.
            while chunk := os.read(ours, 2**16):
                chunks.append(chunk)
    os.close(ours)
    return subprocess.CompletedProcess(command, process.returncode, b"".join(chunks).replace(b"\r\n", b"\n"))
