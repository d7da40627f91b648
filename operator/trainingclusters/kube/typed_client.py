"""The operator's typed calls, made with the official `kubernetes` library: writes, and the Lease.

The library builds each request and sends it over `Kube`'s aiohttp session, which supplies the credentials,
the proxy and TLS. Each call uses the library's `..._without_preload_content` variant, so that `Kube.call`
gets the raw response, and decodes it and reports errors as it does for any other request.

Only the operator may import this module, because the library would slow the start of every plugin command.
Events, pods and Secrets do not go through it, because importing `CoreV1Api` takes over 20 MiB.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
from kubernetes.aio.client import (
    ApiClient,
    Configuration,
    CoordinationV1Api,
    CustomObjectsApi,
    V1DeleteOptions,
    V1Lease,
    V1Preconditions,
)
from kubernetes.aio.client.rest import RESTResponse
from pydantic_core import to_json

from trainingclusters import network
from trainingclusters.api.kinds import Resource
from trainingclusters.api.meta import Key
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import REQUEST_SECONDS, USER_AGENT, JsonObject, Kube

# Otherwise the API server silently drops a field that the CRD lacks, and each poll would write it again.
FIELD_VALIDATION = "Strict"
# Shorter than the client's timeout, so that a webhook that hangs is not mistaken for an unreachable server.
SERVER_TIMEOUT = "25s"


class _ApiClient(ApiClient):
    """Sends the library's requests over our session, and has pydantic encode their bodies.

    The library would copy a status and then encode it with `json`, which takes several times as long.
    """

    session: aiohttp.ClientSession

    def sanitize_for_serialization(self, obj: object) -> Any:
        if isinstance(obj, dict):
            return obj
        return super().sanitize_for_serialization(obj)  # type: ignore[no-untyped-call]

    async def call_api(
        self,
        method: str,
        url: str,
        header_params: Any = None,
        body: Any = None,
        post_params: Any = None,
        _request_timeout: Any = None,
        _preload_content: bool = False,
    ) -> RESTResponse:
        response = await self.session.request(
            method=method,
            url=url,
            params={"timeout": SERVER_TIMEOUT},  # The generated methods have no argument for it.
            headers={"Content-Type": "application/json"} | header_params,
            data=None if body is None else to_json(body, exclude_none=True),
            timeout=aiohttp.ClientTimeout(total=_request_timeout),
        )
        return RESTResponse(response)


class TypedClient:
    """`accept` is the media type of the reply: the whole object, or only its metadata."""

    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        with network.no_default_authorities():  # The library makes a TLS context, which is never used.
            self._client = _ApiClient(Configuration(host=kube.server))
        self._client.user_agent = USER_AGENT
        self._objects = CustomObjectsApi(self._client)
        self._leases = CoordinationV1Api(self._client)

    async def create(self, kind: Resource, manifest: Mapping[str, Any], *, accept: str) -> JsonObject:
        return await self._call(
            self._objects.create_namespaced_custom_object_without_preload_content,
            **_collection(kind, manifest["metadata"]["namespace"]),
            body=manifest,
            field_validation=FIELD_VALIDATION,
            accept=accept,
        )

    async def replace_status(
        self, kind: Resource, key: Key, body: Mapping[str, Any], *, accept: str
    ) -> JsonObject:
        return await self._call(
            self._objects.replace_namespaced_custom_object_status_without_preload_content,
            **_object(kind, key),
            body=body,
            field_validation=FIELD_VALIDATION,
            accept=accept,
        )

    async def patch(self, kind: Resource, key: Key, patch: Mapping[str, Any], *, accept: str) -> JsonObject:
        """Applies a JSON merge patch."""
        return await self._call(
            self._objects.patch_namespaced_custom_object_without_preload_content,
            **_object(kind, key),
            body=patch,
            field_validation=FIELD_VALIDATION,
            accept=accept,
        )

    async def delete(self, kind: Resource, key: Key, *, uid: str, resource_version: str) -> JsonObject:
        return await self._call(
            self._objects.delete_namespaced_custom_object_without_preload_content,
            **_object(kind, key),
            body=V1DeleteOptions(preconditions=V1Preconditions(uid=uid, resource_version=resource_version)),
        )

    async def read_lease(self, key: Key, *, timeout: float) -> V1Lease | None:
        """Returns None if the Lease does not exist."""
        namespace, name = key
        read = self._leases.read_namespaced_lease_without_preload_content
        try:
            return V1Lease.from_dict(await self._call(read, namespace=namespace, name=name, timeout=timeout))
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def create_lease(self, namespace: str, lease: V1Lease, *, timeout: float) -> None:
        create = self._leases.create_namespaced_lease_without_preload_content
        await self._call(create, namespace=namespace, body=lease, timeout=timeout)

    async def replace_lease(self, key: Key, lease: V1Lease, *, timeout: float) -> None:
        namespace, name = key
        replace = self._leases.replace_namespaced_lease_without_preload_content
        await self._call(replace, namespace=namespace, name=name, body=lease, timeout=timeout)

    async def _call(
        self,
        operation: Callable[..., Awaitable[aiohttp.ClientResponse]],
        *,
        accept: str = "application/json",
        timeout: float = REQUEST_SECONDS,
        **arguments: Any,
    ) -> JsonObject:
        def send(session: aiohttp.ClientSession, seconds: float) -> Awaitable[aiohttp.ClientResponse]:
            self._client.session = session  # `Kube` replaces its session after a 401.
            return operation(**arguments, _headers={"Accept": accept}, _request_timeout=seconds)

        return await self.kube.call(send, timeout=timeout)


def _collection(kind: Resource, namespace: str) -> dict[str, Any]:
    group, version = kind.api_version.split("/")
    return {"group": group, "version": version, "plural": kind.plural, "namespace": namespace}


def _object(kind: Resource, key: Key) -> dict[str, Any]:
    namespace, name = key
    return _collection(kind, namespace) | {"name": name}
