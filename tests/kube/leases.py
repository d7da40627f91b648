"""An API server with one Lease, without sockets, so that electors can be tested on a fake clock."""

import asyncio
import json
from types import SimpleNamespace

from trainingclusters.errors import KubeError


class FakeLeaseServer:
    """Stands in for an aiohttp session (`request`), and for the `Kube` that owns one (`call`)."""

    server = "https://api.invalid"

    def __init__(self):
        self.lease, self.hanging = None, False

    async def request(self, method, url, timeout, data=None, **_):
        if self.hanging:
            # We give aiohttp a ClientTimeout, and the library gives it a number.
            await asyncio.sleep(getattr(timeout, "total", timeout))
            raise TimeoutError
        if method != "GET":
            self.lease = json.loads(data)
        status, body = (201 if method == "POST" else 200, self.lease) if self.lease else (404, {"code": 404})

        async def read():
            return json.dumps(body).encode()

        return SimpleNamespace(status=status, reason="", headers={}, read=read)

    async def call(self, send, *, timeout):
        try:
            response = await send(self, timeout)
        except TimeoutError:
            raise KubeError(0, "no answer in time") from None
        if response.status == 404:
            raise KubeError(404, "not found")
        return json.loads(await response.read())
