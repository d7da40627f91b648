"""`/healthz`, `/readyz` and `/metrics`, served from the event loop so that a blocked loop fails liveness."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from trainingclusters.errors import Fatal


@asynccontextmanager
async def serve(
    host: str,
    port: int,
    *,
    stuck: Callable[[], bool],
    ready: Callable[[], bool],
    metrics: Callable[[], Iterable[bytes]],
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(status=500, text="polling is stuck\n") if stuck() else web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(status=503, text="starting\n")

    async def scrape(request: web.Request) -> web.StreamResponse:
        """Streamed, so that a large fleet's text is never all in memory, and polls do not wait for it."""
        pieces, response = metrics(), web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in pieces if request.method == "GET" else ():
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise Fatal(f"Cannot listen on {host}:{port}: {error.strerror}. Set --http-address.") from None
        yield
    finally:
        await runner.cleanup()
