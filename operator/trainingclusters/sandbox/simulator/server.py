"""The simulator of Google's and TIR's APIs. It serves HTTP from its own thread, and any other can script it.

    with Simulator() as sim:
        key = sim.access.google_key()                   # a key.json; tir_key() for TIR
        llm = sim.add_cluster("Vertex", "llm", nodes=16)  # in demo-project, us-central1
        ...                                             # point a client at sim.google_endpoint

        llm.fail_node(3)                                # by position or name, one or several
        llm.replace_node(3)
        llm.set_phase("updating", "Resizing the pool")
        with sim.outage("Vertex"):
            ...

`world` adds and removes clusters, `cluster` changes one, and `access` issues credentials. `gateway` routes
each request to the module of its service, such as `vertex` or `tir`, which renders the clusters as that API
would. None of this shares code with the providers' parsers, so that each is a check on the other.
"""

import asyncio
import socket
import threading
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from typing import Self

from aiohttp import web

from trainingclusters.sandbox.simulator.access import Access
from trainingclusters.sandbox.simulator.gateway import Gateway
from trainingclusters.sandbox.simulator.model import Clock, Provider
from trainingclusters.sandbox.simulator.wire import Backend, Call, Reply
from trainingclusters.sandbox.simulator.world import World

SERVICES: dict[Provider, str] = {
    "Vertex": "aiplatform",
    "ClusterDirector": "hypercomputecluster",
    "TIR": "tir",
}
MAX_URL_LENGTH = 16 * 1024


class Simulator(World):
    access_type = Access

    def __init__(self, *, port: int = 0, clock: Clock = lambda: datetime.now(UTC)) -> None:
        super().__init__(clock)
        self.port = port
        self.access = self.access_type(self, lambda: self.google_endpoint.format(service="oauth2") + "/token")
        self._gateway = Gateway(Backend(self), self.access)

    @property
    def google_endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}/{{service}}"

    @property
    def tir_endpoint(self) -> str:
        return self.google_endpoint.format(service="tir")

    def outage(self, provider: Provider) -> AbstractContextManager[object]:
        """Answer every request to a provider's cluster API with a 503, to the end of a `with` block."""
        self._gateway.unavailable.add(SERVICES[provider])
        outage = ExitStack()
        outage.callback(self._gateway.unavailable.discard, SERVICES[provider])
        return outage

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._stop = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[listener], name="simulator", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        # No access log: it would print TIR's key into the output that tests search for leaks.
        server = web.Server(
            self._handle, access_log=None, handler_cancellation=True, max_line_size=MAX_URL_LENGTH
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await self._stop.wait()
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        query, body = request.rel_url.raw_query_string, await request.read()
        call = self._gateway.parse(request.method, request.path, query, request.headers, body)
        return await self._respond(request, call)

    async def _respond(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        return response(self._gateway.serve(call))


def response(reply: Reply) -> web.Response:
    return web.Response(
        body=reply.body, status=reply.status, content_type=reply.content_type, headers=reply.headers
    )
