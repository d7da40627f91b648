"""The socket through which a command in another shell asks a running demo for one of its `actions`."""

import json
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainingclusters.sandbox.processes import SandboxError

SOCKET_VARIABLE = "TRAININGCLUSTERS_DEMO_SOCKET"
_REPLY_SECONDS = 300  # Requests wait until the story is over.


class Controls:
    """The demo's end of the socket. Only the user who runs the demo can reach it."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self.path: str = listener.getsockname()

    def answer(self, act: Callable[[str, str | None], str]) -> None:
        """Passes a waiting request, if there is one, to `act`, and replies with its result or its error."""
        with suppress(OSError, ValueError), self._listener.accept()[0] as client:
            client.settimeout(5)
            request = json.loads(client.recv(2**16))
            try:
                reply = {"done": act(request["action"], request["node"])}
            except SandboxError as error:
                reply = {"error": str(error)}
            client.sendall(json.dumps(reply).encode())


@contextmanager
def listening() -> Iterator[Controls]:
    # Avoid TMPDIR, because the path of a socket must be short.
    with (
        tempfile.TemporaryDirectory(prefix="demo-", dir="/tmp") as directory,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(str(Path(directory) / "socket"))
        listener.listen()
        listener.setblocking(False)
        yield Controls(listener)


def request(path: str, action: str, node: str | None) -> str:
    """Asks the demo that listens at `path` to act, and returns what it has done."""
    try:
        with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as replies:
            server.settimeout(_REPLY_SECONDS)
            server.connect(path)
            server.sendall(json.dumps({"action": action, "node": node}).encode())
            reply = json.load(replies)
    except (OSError, ValueError):
        raise SandboxError(
            "No demo answers. Start one, and paste its `source` line into this shell."
        ) from None
    if "error" in reply:
        raise SandboxError(reply["error"])
    return str(reply["done"])
