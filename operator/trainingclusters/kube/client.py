"""The connection to the API server, which the plugin, the operator, kopf and the typed client all share.

`Kube` owns the aiohttp session, adds the current credentials to each request, and turns every failure into
a `KubeError`. Its own `request`, `get` and `items` send and return plain JSON.
"""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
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
from trainingclusters.kube.nesting import flatten_managed_fields
from trainingclusters.model.base import clip_middle

with network.no_default_authorities():  # Loading them would be half of this import's time.
    import aiohttp

JsonObject = dict[str, Any]
"""A Kubernetes object or list, as decoded JSON."""

Send = Callable[[aiohttp.ClientSession, float], Awaitable[aiohttp.ClientResponse]]
"""Sends one request over the given session, with the given timeout in seconds."""

# The API server takes the name of the field manager from this.
USER_AGENT = "trainingclusters"
REQUEST_SECONDS = 30.0
# How often a request is sent again when the API server asks for that with Retry-After, as in kubectl.
RETRIES = 10

# These media types ask the API server for the metadata of objects alone.
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

# The API server puts one of these phrases before the message of a webhook or a policy that denies a request.
_DENIAL = re.compile(rb'admission webhook \\"[^"]*" denied the request|[Pp]olicy \'.{1,600} denied request')
# Webhooks and policies may add warnings of 4,096 characters in all, in one header or in one header each.
# Either can exceed aiohttp's default limits.
_HEADER_BYTES = 2**16
_HEADERS = 5000


class _CurrentTls(ssl.SSLContext):
    """A TLS context that hands each new connection to the context of the current credentials.

    A session keeps the context that it was made with, and a context can never drop a certificate authority.
    With this one, a session that outlives a rotation still gets the new authority and client certificate.
    """

    current: Callable[[], ssl.SSLContext]

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self.current().wrap_bio(*args, **kwargs)


class Kube:
    """A client for one API server. Use it in `async with`."""

    def __init__(self, flags: ConnectionFlags | None = None) -> None:
        flags = flags or ConnectionFlags()
        self._connection = connection = resolve(flags)
        # `kubectl config use-context` must not move a command that is already running.
        self.flags = replace(flags, context=connection.context)
        self._credentials = Credentials(connection, self.flags)
        self._tls = _CurrentTls(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.current = lambda: self._credentials.tls
        self._session: aiohttp.ClientSession | None = None
        self.server = connection.cluster.server
        self.namespace = connection.namespace
        """The default namespace: that of the kubeconfig's context, or else of the pod."""

    async def __aenter__(self) -> "Kube":
        await self._credentials.current()
        self._session = self.new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._credentials.close()
        if self._session:
            await self._session.close()

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Returns a session that adds the current credentials. Without any, a request raises `KubeError`."""
        proxy, tls = self._connection.proxy, self._tls
        if proxy and proxy.startswith("socks"):
            from trainingclusters.kube.socks import SocksConnector

            connector: aiohttp.TCPConnector = SocksConnector.through(proxy, tls)
            proxy = None
        else:
            connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        return aiohttp.ClientSession(
            connector=connector,
            middlewares=[*middlewares, self._follow_rotation, self._authenticate],
            headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
            proxy=proxy and network.for_latin1_client(proxy),
            max_field_size=_HEADER_BYTES,
            max_line_size=_HEADER_BYTES,
            max_headers=_HEADERS,
        )

    async def _follow_rotation(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """If the server's certificate is not trusted, tries again with the authority now on disk."""
        credentials = self._credentials
        try:
            return await handler(request)
        except aiohttp.ClientError as error:
            if not network.certificate_fault(error):
                raise
            self._reload_credentials()
            if credentials is self._credentials:
                raise
        return await handler(request)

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
        except Fatal as error:  # The credentials worked at the start, so this failure may be temporary.
            raise KubeError(401, str(error)) from None
        headers = credentials.headers(issued)
        for name, _ in headers:  # They are already set if aiohttp is retrying after a closed connection.
            request.headers.popall(name, None)
        request.headers.extend(headers)
        request.server_hostname = self._connection.cluster.tls_server_name or None
        response = await handler(request)
        rejected = response.status == 401 and _is_unauthorized(response, await response.read())
        if rejected and credentials is self._credentials:
            credentials.reject(issued)
            self._reload_credentials()
        return response

    def _reload_credentials(self) -> None:
        """Reads the settings again, and takes up a new user or authority if the server is the same."""
        with suppress(Fatal):  # The file may be in the middle of a rewrite.
            fresh = resolve(self.flags)
            if fresh.cluster.server == self.server and self._credentials.differ_from(fresh):
                self._credentials = Credentials(fresh, self.flags)

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Mapping[str, object] | None = None,
        params: Mapping[str, str] | None = None,
        accept: str = "application/json",
        timeout: float = REQUEST_SECONDS,
        retries: int = RETRIES,
    ) -> JsonObject:
        """Sends one request. The body of a PATCH is a JSON merge patch."""
        data = None if body is None else to_json(body, exclude_none=True)
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"

        def send(session: aiohttp.ClientSession, seconds: float) -> Awaitable[aiohttp.ClientResponse]:
            return session.request(
                method,
                self.server + path,
                data=data,
                params=params,
                headers={"Accept": accept, "Content-Type": media_type},
                timeout=aiohttp.ClientTimeout(total=seconds),
            )

        return await self.call(send, timeout=timeout, retries=retries)

    async def call(self, send: Send, *, timeout: float, retries: int = 0) -> JsonObject:
        """Makes a request with `send`, and returns the decoded reply or raises `KubeError`.

        After a 401 it is sent once more, with new credentials. It is also sent up to `retries` more times if
        the server asks for that and the timeout allows it. --request-timeout overrides `timeout`.
        """
        clock = asyncio.get_running_loop().time
        seconds = self.flags.request_timeout or timeout
        deadline = clock() + seconds
        response, content = await self._authorized_exchange(send, seconds)
        for _ in range(retries):
            pause = _retry_after(response)
            if pause is None or (seconds := deadline - clock() - pause) <= 0:
                break
            await asyncio.sleep(pause)
            response, content = await self._authorized_exchange(send, seconds)
        if _is_unauthorized(response, content):
            raise KubeError(
                401, f"The API server rejected the credentials of {self._connection.origin}: Unauthorized"
            )
        status = response.status
        with suppress(ValueError):
            if isinstance(document := json.loads(flatten_managed_fields(content)), dict):
                if status < 300:
                    return document
                message = clip_middle(str(document.get("message", f"HTTP {status}")), 1000)
                raise AdmissionDenied(message) if _DENIAL.search(content) else KubeError(status, message)
        path = response.url.path.removeprefix(URL(self.server).path.rstrip("/"))
        raise KubeError(
            status if status >= 300 else 0, f"The API server answered {path} with HTTP {status}, not JSON."
        )

    async def get(
        self, path: str, *, accept: str = "application/json", timeout: float = REQUEST_SECONDS
    ) -> JsonObject | None:
        """Returns None if there is no such object."""
        try:
            return await self.request("GET", path, accept=accept, timeout=timeout)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def items(
        self, path: str, *, params: Mapping[str, str] | None = None, accept: str = "application/json"
    ) -> AsyncIterator[JsonObject]:
        """Yields the objects of a list, which is fetched page by page."""
        query = {"limit": "500", **(params or {})}
        while True:
            page = await self.request("GET", path, params=query, accept=accept)
            for item in page.get("items") or ():
                yield item
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def _authorized_exchange(self, send: Send, seconds: float) -> tuple[aiohttp.ClientResponse, bytes]:
        session = self._session
        response, content = await self._exchange(send, seconds)
        if _is_unauthorized(response, content):
            await self._reconnect(session)
            return await self._exchange(send, seconds)
        return response, content

    async def _exchange(self, send: Send, seconds: float) -> tuple[aiohttp.ClientResponse, bytes]:
        if self._session is None:
            raise RuntimeError("Kube is used outside its `async with`.")
        try:
            async with await send(self._session, seconds) as response:
                return response, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise KubeError(0, self._explain_unreachable(error)) from None

    def _explain_unreachable(self, error: Exception) -> str:
        connection = self._connection
        if fault := network.certificate_fault(error):
            return (
                f"The certificate of the API server at {self.server} is not trusted: {fault}."
                f" Check certificate-authority and tls-server-name in {connection.origin}."
            )
        # A proxy's URL may hold a password, which is cut out.
        why = re.sub("//[^/ ]*@", "//", str(error)) or "no answer in time"
        if connection.proxy is None:
            return f"Cannot reach the API server at {self.server}: {why}"
        setting = "proxy-url" if connection.cluster.proxy_url else "HTTPS_PROXY and NO_PROXY"
        return f"Cannot reach the API server at {self.server} through a proxy: {why}. Check {setting}."

    async def _reconnect(self, rejected: aiohttp.ClientSession | None) -> None:
        """Replaces the session, because an open connection keeps its old client certificate."""
        if rejected is not None and rejected is self._session:
            self._session = self.new_session()
            await rejected.close()


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    """Returns the seconds after which a server that is busy, or is starting, wants the request again."""
    value = response.headers.get("Retry-After", "")
    is_temporary = response.status == 429 or response.status >= 500
    return int(value) if is_temporary and re.fullmatch("[0-9]{1,9}", value) else None


def _is_unauthorized(response: aiohttp.ClientResponse, content: bytes) -> bool:
    """Whether the credentials were rejected. A webhook may choose the status 401 for a denial too."""
    return response.status == 401 and not _DENIAL.search(content)
