"""Listens on loopback and serves the console, until it is interrupted."""

import asyncio
import errno
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from aiohttp import web

from trainingclusters.cli.commands.report.prices import Prices
from trainingclusters.cli.options import DirectReadOptions, Selection
from trainingclusters.console.data.loaders import Loader, open_loader
from trainingclusters.console.data.readings import once_loaded
from trainingclusters.console.guard import Guard
from trainingclusters.console.routes import add_routes
from trainingclusters.errors import Fatal, KubeError

LOOPBACK = "127.0.0.1"


async def serve(
    selection: Selection,
    direct: DirectReadOptions,
    *,
    port: int,
    interval: timedelta | None,
    prices: Prices,
    browser: bool,
    announce: Callable[[str], None],
) -> None:
    """Calls `announce` with the URL, once that can be opened. Port 0 stands for any that is free."""
    with _listen(port) as listener:
        async with open_loader(selection, direct, interval=interval) as loader:
            app, guard = web.Application(), Guard()
            guard.install(app)
            add_routes(app, guard.root, loader, prices)
            # An access log would hold the token.
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
                announce(f"{origin}{guard.root}/")
                if browser and _has_screen():
                    threading.Thread(
                        target=webbrowser.open, args=[origin + guard.ticket()], daemon=True
                    ).start()
                await _preload(loader)
                await asyncio.Event().wait()
            finally:
                await runner.cleanup()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        why = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise Fatal(f"Port {port} {why}. Choose another with --port, or leave that out.") from None


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


async def _preload(loader: Loader) -> None:
    """Starts the slow reads before a page needs them: the clusters, and the nodes of the large ones."""
    with suppress(Fatal, KubeError):  # The first page will say so.
        for remote in (await once_loaded(loader.clusters)).value.remotes:
            await loader.with_nodes(remote)
