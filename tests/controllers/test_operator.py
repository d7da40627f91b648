import asyncio
import gc
import socket
import ssl
from contextlib import suppress
from datetime import timedelta

import kopf
import pytest
import uvloop

from trainingclusters.controllers import operator
from trainingclusters.controllers.operator import Operator, Options, _on_stray_error
from trainingclusters.controllers.watching import register_handlers
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.sandbox import manifests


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


@pytest.mark.looptime
async def test_a_watch_event_at_the_end_of_a_term_starts_no_poller_on_the_standby(controller, monkeypatch):
    api, provider = controller.api, controller.provider
    api.flags = ConnectionFlags()
    monkeypatch.setattr(operator, "Kube", lambda _: api)
    monkeypatch.setattr(operator, "Cache", lambda: api.cache)
    monkeypatch.setattr(operator.protocol, "load", lambda *_, **__: provider)
    monkeypatch.setattr(Operator, "_follow_pods", lambda *_: asyncio.Event().wait())
    replica = Operator(
        Options(
            connection=api.flags,
            namespaces=(),
            endpoints={},
            ambient_identities=(("*", "*"),),
            allowed_endpoints=(),
            requests_per_second=5,
            http_address=("127.0.0.1", 0),
            leader_elect=False,
            lease_namespace=None,
            lease_name="",
            incident_retention=timedelta(),
            release_jobs=True,
        )
    )
    register_handlers(kopf.OperatorRegistry(), api.cache, lambda: replica._manager, pods=True)
    api.create(manifests.source("s", "Vertex", secretRef=None, details=[]))
    term = asyncio.create_task(replica._lead())
    await asyncio.sleep(45)
    polls = len(provider.listings)
    term.cancel()
    while not term.done():
        await asyncio.sleep(0)
        api.cache.sources.replay()
    await asyncio.sleep(300)
    assert len(provider.listings) == polls >= 2
