"""The HTTP client through which every request to a provider is sent.

A request first waits for its rate limit (`budget`). It then waits for a seat, that is, for one of the
`MAX_IN_FLIGHT` requests to its service, which `fairness` shares out between the sources. Its reply is
received within the memory limits of `bodies`. A reply of any status is returned for the provider to
interpret, and a failed connection raises `ProviderUnavailable`.
"""

import asyncio
import json
import logging
import ssl
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http.cookiejar import DefaultCookiePolicy
from typing import Any, NamedTuple

import httpx
from socksio import SOCKSError
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from trainingclusters import network
from trainingclusters.errors import Fatal
from trainingclusters.fairness import FairSemaphore, current_flow
from trainingclusters.providers import bodies
from trainingclusters.providers.budget import Budget
from trainingclusters.providers.errors import InvalidResponse, ProviderUnavailable

# The most requests, and so connections, for each service. A service that hangs therefore holds up no other.
MAX_IN_FLIGHT = 100
IDLE_CONNECTIONS = 20
READ_TIMEOUT = 15.0
"""The seconds for which a server may send nothing."""
REQUEST_TIMEOUT = 60.0
"""The seconds that a whole request may take."""


def json_object(data: bytes) -> dict[str, Any] | None:
    """Decodes `data`, or returns None if it is not a JSON object."""
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(data), dict):
            return document
    return None


class Route(NamedTuple):
    """How a kubeconfig says that its server is reached. The environment's proxy is not used beside it."""

    proxy: str | None
    server_name: str
    """The name that the server's certificate must have, if that is not the host of the URL."""
    origin: str
    """Where these settings came from, for messages."""

    def extensions(self) -> dict[str, Any]:
        """The httpx extensions that make a request check the certificate against `server_name`."""
        if not (self.proxy and self.server_name):
            return {"sni_hostname": self.server_name}

        # httpcore ignores sni_hostname in a proxy's tunnel, but hands the handshake's arguments to a trace.
        async def set_server_name(event: str, arguments: dict[str, Any]) -> None:
            if event == "proxy.start_tls.started":
                arguments["server_hostname"] = self.server_name

        return {"trace": set_server_name}

    def unreachable_message(self, error: BaseException) -> str:
        fault = network.certificate_fault(error)
        why = f"its certificate is not trusted: {fault}" if fault else "the connection failed"
        how = " through its proxy" if self.proxy else ""
        return f"Cannot reach the API server of {self.origin}{how}: {why}."


@dataclass(frozen=True, kw_only=True)
class Request:
    service: str
    """The API's name in messages and metrics, such as `compute`.

    It holds no region or other variable part.
    """
    operation: str
    """The method's name in messages and metrics, such as `instances.list`."""
    budget: Hashable = field(repr=False)
    """Stands for the credential, project and location.

    Requests share a rate limit if they have this and the service in common.
    """
    url: str = field(repr=False)
    params: Sequence[tuple[str, str]] = field(default=(), repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    json_body: Mapping[str, Any] | None = field(default=None, repr=False)
    """The body of a read that the provider takes as a POST. A request without one is a GET."""
    read_timeout: float | None = None
    """Overrides `READ_TIMEOUT`, for a service that is slow to start answering."""
    allows_secret_ca: bool = False
    """Whether the source's Secret may hold a `ca.crt`. It selects the advice for an untrusted certificate."""
    tls: ssl.SSLContext | None = field(default=None, repr=False)
    """The context that trusts the Secret's `ca.crt`, to use in place of the environment's CAs."""
    route: Route | None = field(default=None, repr=False)

    @property
    def answered(self) -> str:
        """The start of a message about the reply, such as "compute answered instances.list"."""
        return f"{self.service} answered {self.operation}"


@dataclass(frozen=True, kw_only=True)
class Reply:
    request: Request
    status: int
    body: bytes = field(repr=False)

    def json(self) -> dict[str, Any]:
        if (document := json_object(self.body)) is not None:
            return document
        raise InvalidResponse(
            f"{self.request.answered} with something other than a JSON object."
            " Check for a proxy between the operator and the provider."
        )


Observer = Callable[[Request, Reply | None, float], None]
"""A function that is called with each request, its reply if one came, and the seconds that it took."""


def throttled_message(service: str) -> str:
    return (
        f"{service} is throttling requests. If this lasts, raise the quota or spec.interval,"
        " or lower --max-requests-per-second."
    )


def unreachable_message(
    service: str, url: str, error: BaseException, *, allows_secret_ca: bool = False
) -> str:
    if fault := network.certificate_fault(error):
        untrusted = f"The certificate of {service} is not trusted: {fault}. If a private CA signs it,"
        if allows_secret_ca:
            return f"{untrusted} put that CA into the key ca.crt of the source's Secret."
        fix = f"name that CA in {network.CA_VARIABLE} (the chart value caBundle)."
        return f"{untrusted} as behind a proxy that inspects TLS, {fix}"
    if network.proxy_for(url):
        how, check = " through the proxy", "HTTPS_PROXY, ALL_PROXY and NO_PROXY"
    else:
        how, check = "", "DNS, proxies and network policy for the operator"
    return f"The connection to {service}{how} failed. If this lasts, check {check}."


class Http:
    def __init__(self, *, requests_per_second: float = 5, observer: Observer | None = None) -> None:
        # These libraries log URLs, and a TIR URL holds the API key.
        for name in ("httpx", "httpcore"):
            logging.getLogger(name).setLevel(logging.WARNING)
        self._requests_per_second = requests_per_second
        self._observer = observer
        self._budgets: dict[Hashable, Budget] = {}
        self._sweep_at = 0
        self._seats: dict[str, FairSemaphore] = defaultdict(lambda: FairSemaphore(MAX_IN_FLIGHT))
        self._memory = bodies.ReplyMemory()
        self._tls = network.trust_environment(network.tls_context())
        self._clients: dict[tuple[str, str | None], httpx.AsyncClient] = {}

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    @asynccontextmanager
    async def _client(self, request: Request) -> AsyncIterator[httpx.AsyncClient]:
        """Gives the service's own client, because httpx scans all of a client's connections for each request.

        A request with its own CA gets a new client, so that no other tenant's request reuses a connection
        which only that CA vouches for.
        """
        proxy = request.route.proxy if request.route else network.proxy_for(request.url)
        if request.tls:
            async with self._new_client(proxy, request.tls) as client:
                yield client
            return
        if (key := (request.service, proxy)) not in self._clients:
            self._clients[key] = self._new_client(proxy, self._tls)
        yield self._clients[key]

    def _new_client(self, proxy: str | None, tls: ssl.SSLContext) -> httpx.AsyncClient:
        secured = proxy is not None and proxy.startswith("https:")
        client = httpx.AsyncClient(
            trust_env=False,
            proxy=proxy and httpx.Proxy(proxy, ssl_context=self._tls if secured else None),
            verify=tls,
            timeout=READ_TIMEOUT,
            follow_redirects=False,
            headers={"User-Agent": "trainingclusters", "Accept-Encoding": "gzip"},
            # The seats already limit connections. A limit in httpx would serve requests in order of arrival,
            # and not fairly.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=IDLE_CONNECTIONS),
        )
        # One client serves every tenant, so it must carry nothing from one request to the next.
        client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        return client

    async def send(self, request: Request) -> Reply:
        """Returns the reply, whatever its status.

        Its memory stops counting against the limits on return, so parse it and drop it before the next
        `await`.
        """
        async with self.exchange(request) as reply:
            return reply

    @asynccontextmanager
    async def exchange(self, request: Request) -> AsyncIterator[Reply]:
        """Like `send`, but the reply's memory counts until the block ends, so the block may `await`."""
        flow, seats = current_flow.get(), self._seats[request.service]
        async with self._budget(request).acquire(flow[0], throttled_message(request.service)):
            await seats.acquire(flow)
        with self._memory.reservation(flow) as reservation:
            try:
                reply = await self._fetch_and_observe(request, reservation)
            finally:
                seats.release(flow)
            yield reply

    async def _fetch_and_observe(self, request: Request, reservation: bodies.Reservation) -> Reply:
        started, reply = time.monotonic(), None
        try:
            reply = await self._fetch(request, reservation)
            return reply
        except (TimeoutError, httpx.TimeoutException):
            problem = f"{request.service} did not answer in time."
        except Fatal as error:
            problem = str(error)
        except (httpx.HTTPError, httpx.InvalidURL, SOCKSError, zlib.error) as error:
            if request.route:
                problem = request.route.unreachable_message(error)
            else:
                problem = unreachable_message(
                    request.service, request.url, error, allows_secret_ca=request.allows_secret_ca
                )
        finally:
            if self._observer:
                self._observer(request, reply, time.monotonic() - started)
            # httpx can swallow a cancellation that arrives as it connects. A closed poller would go on.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
        # Raised outside `except`, so it is not chained to httpx's error, which holds the URL and headers.
        raise ProviderUnavailable(problem)

    async def _fetch(self, request: Request, reservation: bodies.Reservation) -> Reply:
        async with (
            asyncio.timeout(REQUEST_TIMEOUT) as deadline,
            self._client(request) as client,
            client.stream(
                "GET" if request.json_body is None else "POST",
                request.url,
                params=tuple(request.params),
                headers=request.headers,
                json=request.json_body,
                timeout=request.read_timeout or httpx.USE_CLIENT_DEFAULT,
                extensions=request.route.extensions() if request.route else None,
            ) as response,
        ):
            if response.is_error and (delay := response.headers.get("Retry-After")):
                with suppress(InvalidHeader, ValueError, OverflowError):
                    self._budget(request).pause(Retry().parse_retry_after(delay))
            body = await bodies.receive(response, reservation, deadline, subject=request.answered)
            return Reply(request=request, status=response.status_code, body=body)

    def _budget(self, request: Request) -> Budget:
        key = (request.service, request.budget)
        if key not in self._budgets:
            # Drop idle budgets only when their number has doubled, or adding thousands would take seconds.
            if len(self._budgets) >= self._sweep_at:
                self._budgets = {each: budget for each, budget in self._budgets.items() if not budget.idle}
                self._sweep_at = 2 * len(self._budgets) + 16
            self._budgets[key] = Budget(self._requests_per_second)
        return self._budgets[key]
