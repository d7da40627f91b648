"""A TCP proxy in front of the API server, to break the network between it and one client."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from tests.support.controlplane import ControlPlane
from trainingclusters.sandbox.processes import LOOPBACK, free_port


@dataclass(eq=False)
class _Connection:
    ends: list[asyncio.StreamWriter] = field(default_factory=list)
    silent: bool = False

    def abort(self) -> None:
        for end in self.ends:
            end.transport.abort()

    async def pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(65536):
                if not self.silent:
                    sink.write(data)
                    await sink.drain()
        # A silent connection hides even that the other end has closed.
        if not self.silent:
            sink.close()


class Proxy:
    """Serves from a background thread while entered. Each fault is in force when its method returns."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.kubeconfig = control_plane.write_kubeconfig(f"kubeconfig-proxy-{self.port}", url=self.url)
        self._upstream_port = control_plane.port
        self._connections: set[_Connection] = set()
        self._server: asyncio.Server | None = None

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self.refuse(False)
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def silence(self) -> None:
        """Connections open now stay open but pass no more bytes. New ones work."""
        self._call(self._silence())

    def cut(self) -> None:
        """Close every open connection. New ones work."""
        self._call(self._cut())

    def refuse(self, refusing: bool) -> None:
        """Refuse new connections, or accept them again. Open ones are left alone."""
        self._call(self._refuse(refusing))

    def _call(self, action: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(action, self._loop).result()

    async def _silence(self) -> None:
        for connection in self._connections:
            connection.silent = True

    async def _cut(self) -> None:
        for connection in self._connections:
            connection.abort()

    async def _refuse(self, refusing: bool) -> None:
        if refusing and self._server:
            self._server.close()
            self._server = None
        elif not refusing and not self._server:
            self._server = await asyncio.start_server(self._serve, LOOPBACK, self.port)

    async def _shut_down(self) -> None:
        await self._refuse(True)
        # Repeated, because a connection accepted a moment ago may not be registered yet.
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await self._cut()
            await asyncio.wait(others, timeout=0.05)

    async def _serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        connection = _Connection([to_client])
        self._connections.add(connection)
        try:
            with suppress(OSError):
                from_server, to_server = await asyncio.open_connection(LOOPBACK, self._upstream_port)
                connection.ends.append(to_server)
                await asyncio.gather(
                    connection.pump(from_client, to_server), connection.pump(from_server, to_client)
                )
        finally:
            self._connections.remove(connection)
            for end in connection.ends:
                end.close()
