"""Requests to the API server, as plain JSON. The typed client costs more to import and to call."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import to_json
from yarl import URL

from trainingclusters import network
from trainingclusters.errors import AdmissionDenied, Fatal, KubeError
from trainingclusters.kube.connection import resolve
from trainingclusters.kube.credentials import Credentials
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.kube.nesting import flattened
from trainingclusters.model.base import clip

with network.no_default_authorities():  # That is half of the time that the import takes.
    import aiohttp

Document = dict[str, Any]

METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

# The API server puts one of these before whatever a webhook or a policy has to say.
_DENIAL = re.compile(rb'admission webhook \\"[^"]*" denied the request|[Pp]olicy \'.{1,600} denied request')
# Webhooks and policies may add warnings of 4,096 characters in all: in one header, or each in its own.
_HEADER_BYTES = 2**16
_HEADERS = 5000


class Kube:
    def __init__(self, flags: ConnectionFlags | None = None) -> None:
        flags = flags or ConnectionFlags()
        self._connection = connection = resolve(flags)
        # `kubectl config use-context` must not move a command that is already running.
        self._flags = replace(flags, context=connection.context)
        self._credentials = Credentials(connection, self._flags)
        self._session: aiohttp.ClientSession | None = None
        self.server = connection.cluster.server
        self.namespace = connection.namespace
        """That of the kubeconfig's context, or of the pod."""

    async def __aenter__(self) -> "Kube":
        await self._credentials.current()
        self._session = self.new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._credentials.close()
        if self._session:
            await self._session.close()

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Its requests carry the current credentials, or raise `KubeError` and are not sent."""
        proxy, tls = self._connection.proxy, self._credentials.tls
        if proxy and proxy.startswith("socks"):
            from trainingclusters.kube.socks import SocksConnector

            connector: aiohttp.TCPConnector = SocksConnector.through(proxy, tls)
            proxy = None
        else:
            connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        return aiohttp.ClientSession(
            connector=connector,
            middlewares=[*middlewares, self._authenticate],
            # The API server takes the name of the field manager from this.
            headers={"User-Agent": "trainingclusters", "Accept-Encoding": "identity"},
            proxy=proxy and network.for_latin1_client(proxy),
            max_field_size=_HEADER_BYTES,
            max_line_size=_HEADER_BYTES,
            max_headers=_HEADERS,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.origin() != URL(self.server).origin():
            raise KubeError(
                0, f"{self.server} redirects to another server, which is sent nothing. Name that one."
            )
        credentials = self._credentials
        try:
            issued = await credentials.current()
        except Fatal as error:  # Credentials were had at the start, so this failure may be temporary.
            raise KubeError(401, str(error)) from None
        headers = credentials.headers(issued)
        for name, _ in headers:  # aiohttp sends a request again if its connection had gone stale.
            request.headers.popall(name, None)
        request.headers.extend(headers)
        request.server_hostname = self._connection.cluster.tls_server_name or None
        response = await handler(request)
        rejected = response.status == 401 and not _DENIAL.search(await response.read())
        if rejected and credentials is self._credentials:
            credentials.reject(issued)
            self._reload()
        return response

    def _reload(self) -> None:
        """Takes up credentials that have been replaced in the kubeconfig, for the same server alone."""
        with suppress(Fatal):  # The file may be in the middle of a rewrite.
            fresh = resolve(self._flags)
            if fresh.user != self._credentials.connection.user and fresh.cluster.server == self.server:
                self._credentials = Credentials(fresh, self._flags)

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Mapping[str, object] | None = None,
        params: Mapping[str, str] | None = None,
        accept: str = "application/json",
        timeout: float = 30,
    ) -> Document:
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        options: dict[str, Any] = {
            "data": None if body is None else to_json(body, exclude_none=True),
            "params": params,
            "headers": {"Accept": accept, "Content-Type": media_type},
            "timeout": aiohttp.ClientTimeout(total=self._flags.request_timeout or timeout),
        }
        session = self._session
        status, content = await self._send(method, path, options)
        if status == 401 and not _DENIAL.search(content):
            await self._reconnect(session)
            status, content = await self._send(method, path, options)
        denied = status >= 300 and _DENIAL.search(content)
        if status == 401 and not denied:
            raise KubeError(
                401, f"The API server rejected the credentials of {self._connection.origin}: Unauthorized"
            )
        with suppress(ValueError):
            if isinstance(document := json.loads(flattened(content)), dict):
                if status < 300:
                    return document
                message = clip(str(document.get("message", f"HTTP {status}")), 1000)
                raise AdmissionDenied(message) if denied else KubeError(status, message)
        raise KubeError(
            status if status >= 300 else 0, f"The API server answered {path} with HTTP {status}, not JSON."
        )

    async def get(
        self, path: str, *, accept: str = "application/json", timeout: float = 30
    ) -> Document | None:
        try:
            return await self.request("GET", path, accept=accept, timeout=timeout)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def items(
        self, path: str, *, params: Mapping[str, str] | None = None, accept: str = "application/json"
    ) -> AsyncIterator[Document]:
        query = {"limit": "500", **(params or {})}
        while True:
            page = await self.request("GET", path, params=query, accept=accept)
            for item in page.get("items") or ():
                yield item
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def _send(self, method: str, path: str, options: Mapping[str, Any]) -> tuple[int, bytes]:
        if self._session is None:
            raise RuntimeError("Kube is used outside its `async with`.")
        try:
            async with self._session.request(method, self.server + path, **options) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise KubeError(0, self._unreachable(error)) from None

    def _unreachable(self, error: Exception) -> str:
        connection = self._connection
        if fault := network.certificate_fault(error):
            return (
                f"The certificate of the API server at {self.server} is not trusted: {fault}."
                f" Check certificate-authority and tls-server-name in {connection.origin}."
            )
        why = (
            re.sub("//[^/ ]*@", "//", str(error)) or "no answer in time"
        )  # A proxy's URL may hold a password.
        if connection.proxy is None:
            return f"Cannot reach the API server at {self.server}: {why}"
        setting = "proxy-url" if connection.cluster.proxy_url else "HTTPS_PROXY and NO_PROXY"
        return f"Cannot reach the API server at {self.server} through a proxy: {why}. Check {setting}."

    async def _reconnect(self, rejected: aiohttp.ClientSession | None) -> None:
        """Opens new connections, because each keeps the client certificate that it was opened with."""
        if rejected is not None and rejected is self._session:
            self._session = self.new_session()
            await rejected.close()
