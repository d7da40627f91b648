import asyncio
import gc
import socket
import ssl
from contextlib import suppress

import pytest
import uvloop

from trainingclusters.controllers.operator import _on_stray_error


async def abandon_handshakes():
    """Gives up a TLS connection at each of its first steps, while the server hangs up."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for steps in range(1, 10):
            sock = socket.create_connection(server.getsockname())
            server.accept()[0].close()
            task = asyncio.create_task(asyncio.open_connection(sock=sock, ssl=context, server_hostname="a"))
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            with suppress(asyncio.CancelledError, OSError):
                await task
    await asyncio.sleep(0.05)


async def drop_a_bug():
    asyncio.get_running_loop().create_future().set_exception(KeyError("a bug"))


@pytest.mark.parametrize(
    ("handler", "work", "logged"),
    [
        (None, abandon_handshakes, True),
        (_on_stray_error, abandon_handshakes, False),
        (_on_stray_error, drop_a_bug, True),
    ],
)
def test_only_a_bug_is_logged_as_a_stray_error(caplog, handler, work, logged):
    async def main():
        asyncio.get_running_loop().set_exception_handler(handler)
        await work()
        gc.collect()

    uvloop.run(main())
    assert ("never retrieved" in caplog.text) == logged
