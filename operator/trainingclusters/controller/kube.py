"""Requests to the API server, as plain JSON. The typed client costs more to import and to call."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from pydantic_core import to_json

from trainingclusters.api.base import clip
from trainingclusters.controller.errors import Fatal, KubeError

Document = dict[str, Any]

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Kube:
    def __init__(self, *, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._logging_in = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None
        self.server = ""
        self.namespace = "default"
        """That of the pod, or of the kubeconfig's context."""

    async def __aenter__(self) -> "Kube":
        self._session = await self.login()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._session:
            await self._session.close()

    async def login(self, *, connections: int = 0) -> aiohttp.ClientSession:
        """A new session, with the credentials read afresh: an exec plugin is run again."""
        settings = Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not (self._kubeconfig or self._context):
                config.load_incluster_config(client_configuration=settings)
                self.namespace = _POD_NAMESPACE.read_text().strip()
            else:
                loader = await config.load_kube_config(
                    self._kubeconfig, self._context, client_configuration=settings, persist_config=False
                )
                self.namespace = loader.current_context["context"].get("namespace") or "default"
            tls = RESTClientObject(settings).ssl_context
        except yaml.YAMLError:
            # The parser's message quotes the file, which holds credentials.
            raise Fatal("The kubeconfig is not valid YAML.") from None
        except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
            raise Fatal(f"Cannot load a Kubernetes configuration: {error} Check KUBECONFIG.") from None
        self.server = settings.host.rstrip("/")

        async def authenticate(
            request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if token := await settings.get_api_key_with_prefix("BearerToken"):
                request.headers["Authorization"] = token.strip()
            request.server_hostname = settings.tls_server_name
            return await handler(request)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=connections),
            middlewares=[authenticate],
            # The API server takes the name of the field manager from this.
            headers={"User-Agent": "trainingclusters", "Accept-Encoding": "identity"},
            proxy=settings.proxy,
            # Honouring the proxy variables costs two thread hops for each request, so only if one is set.
            trust_env="https" in getproxies(),
        )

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
            "timeout": aiohttp.ClientTimeout(total=timeout),
        }
        session = self._session
        status, content = await self._send(method, path, options)
        if status == 401:
            await self._renew(session)
            status, content = await self._send(method, path, options)
        with suppress(ValueError):
            if isinstance(document := json.loads(content), dict):
                if status < 300:
                    return document
                raise KubeError(status, clip(str(document.get("message", f"HTTP {status}")), 1000))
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
            why = str(error) or "no answer in time"
            raise KubeError(0, f"Cannot reach the API server at {self.server}: {why}") from None

    async def _renew(self, rejected: aiohttp.ClientSession | None) -> None:
        async with self._logging_in:
            if rejected is not None and rejected is self._session:
                try:
                    self._session = await self.login()
                except Fatal as error:  # It was good once, so it may only be in the middle of a rewrite.
                    raise KubeError(401, str(error)) from None
                await rejected.close()
