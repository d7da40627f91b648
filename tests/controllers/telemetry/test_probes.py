import asyncio

from aiohttp.test_utils import unused_port

from trainingclusters.controllers.telemetry.probes import serve


async def test_a_head_of_the_metrics_has_no_body():
    port, replies = unused_port(), {}
    async with serve("127.0.0.1", port, stuck=bool, ready=bool, metrics=lambda: [b"a_metric 1\n"]):
        for method in (b"GET", b"HEAD"):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(method + b" /metrics HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
            replies[method] = await reader.read()
            writer.close()
    assert b"a_metric" in replies[b"GET"]
    assert replies[b"HEAD"].startswith(b"HTTP/1.1 200")
    assert b"a_metric" not in replies[b"HEAD"]
