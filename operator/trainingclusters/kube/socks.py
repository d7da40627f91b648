"""Connections through a SOCKS proxy, such as `ssh -D` makes. It is imported only if one is configured."""

import ssl
from typing import Any, Self

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL


class SocksConnector(ProxyConnector):
    @classmethod
    def through(cls, proxy: str, tls: ssl.SSLContext) -> Self:
        url = URL(proxy)
        # As with kubectl, the proxy resolves the server's name (`rdns`).
        return cls(
            host=url.host or "",
            port=url.port or 1080,
            username=url.user,
            password=url.password,
            rdns=True,
            ssl=tls,
            limit=0,
        )

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        try:
            return await super().connect(*args, **kwargs)
        except (ProxyConnectionError, ProxyError, ProxyTimeoutError, OSError, EOFError) as error:
            # Callers, kopf among them, retry only aiohttp's own errors.
            raise aiohttp.ClientConnectionError(str(error)) from error
