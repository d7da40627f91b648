"""The one place where a source's credentials are resolved. Its Secret is always in its own namespace."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from trainingclusters import clock
from trainingclusters.api.meta import Key, Source
from trainingclusters.api.names import UNNAMED
from trainingclusters.api.source import SourceSpec
from trainingclusters.errors import KubeError
from trainingclusters.fairness import FairSemaphore
from trainingclusters.kube.client import Kube
from trainingclusters.model.endpoints import LOCAL, Address, AllowedEndpoint, is_allowed
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.protocol import Provider, Reader

# How many Secrets are read at once. They are shared fairly between sources.
SEATS = 24
READ_SECONDS = 10
# The limit for a read and the wait for its turn. Two of these and one read of the provider must fit into
# `STUCK_SECONDS`.
WAIT_SECONDS = 25


class Secrets:
    """Reads the Secrets of all sources."""

    def __init__(self, kube: Kube) -> None:
        self._kube, self._seats = kube, FairSemaphore(SEATS)

    async def read(self, source: Key, name: str) -> dict[str, str] | Fault:
        namespace = source[0]
        path = f"/api/v1/namespaces/{namespace}/secrets/{name}"
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._seats.seat(source):
                secret = await self._kube.get(path, timeout=READ_SECONDS)
        except TimeoutError:
            raise KubeError(0, f"Too many reads of Secrets are waiting in namespace {namespace}.") from None
        except KubeError as error:
            if error.status != 403:
                raise
            return Fault(
                Reason.PERMISSION_DENIED,
                f"The operator may not read Secret {name} in namespace {namespace}."
                f" Add {namespace} to the chart value rbac.secretNamespaces.",
            )
        if secret is None:
            message = (
                f"There is no Secret {name} in namespace {namespace}. Create it, or correct spec.secretRef."
            )
            return Fault(Reason.SECRET_NOT_FOUND, message)
        data: dict[str, str] = secret.get("data") or {}
        return data


class Credentials:
    """Keeps the readers of one source, one for each location, in step with its Secret."""

    def __init__(
        self,
        source: Source,
        *,
        secrets: Secrets,
        load: Callable[[str], Provider],
        local_reader: Callable[[SourceSpec], Reader],
        ambient: Collection[tuple[str, str]],
        allowed: Collection[AllowedEndpoint],
    ) -> None:
        """`ambient` holds the pairs of `--ambient-identity`: a namespace and a project, or `*` for either."""
        self._source, self._secrets, self._load, self._ambient = source, secrets, load, ambient
        self._allowed, self._local_reader = allowed, local_reader
        self._lock = asyncio.Lock()
        self._read_at: datetime | None = None
        self._digest = b""
        self._readers: Mapping[str, Reader] | Fault | KubeError = {}

    async def reader(self, location: str, *, since: datetime) -> Reader | Fault:
        """Gives the same reader for as long as the Secret is the same, or a fault if nothing may be sent.

        The locations share their reads of the Secret: it is read only if the last read began before `since`.
        """
        if fault := self._endpoint_fault():
            return fault
        async with self._lock:
            if self._read_at is None or self._read_at < since:
                began = clock.now()
                await self._refresh()
                self._read_at = began
        if isinstance(readers := self._readers, KubeError):
            raise KubeError(readers.status, str(readers))
        return readers if isinstance(readers, Fault) else readers[location]

    async def _refresh(self) -> None:
        key, spec = self._source.meta.key, self._source.spec
        if spec.endpoint == LOCAL:
            self._readers = self._readers or {UNNAMED: self._local_reader(spec)}
            return
        try:
            data = (
                await self._secrets.read(key, ref.name) if (ref := spec.secret_ref) else self._ambient_fault()
            )
        except KubeError as error:
            # While the API server is down, polling goes on with the Secret as it was last read.
            if not self._readers or isinstance(self._readers, KubeError):
                self._readers = error
            return
        if isinstance(data, Fault):
            self._digest, self._readers = b"", data
            return
        digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).digest()
        if digest != self._digest:
            secret = None if data is None else {name: base64.b64decode(value) for name, value in data.items()}
            try:
                reader = self._load(spec.provider).reader
                self._readers = {
                    each: reader(spec=spec, location=each, secret=secret) for each in spec.polled_locations
                }
            except ProviderError as error:
                self._readers = error.fault
            self._digest = digest

    def _endpoint_fault(self) -> Fault | None:
        """Keeps a tenant from aiming the operator at any address that it can reach."""
        namespace, endpoint = self._source.meta.namespace, self._source.spec.endpoint
        if endpoint is None or is_allowed(self._allowed, namespace, endpoint):
            return None
        origin = address.origin if (address := Address.parse(endpoint)) else endpoint
        return Fault(
            Reason.ENDPOINT_NOT_ALLOWED,
            f"Sources in namespace {namespace} may not read {origin}. An administrator can run the operator"
            f" with --allow-endpoint {namespace}={origin} (the chart value allowedEndpoints).",
        )

    def _ambient_fault(self) -> Fault | None:
        """Keeps a tenant from reading any project that the operator's own identity can."""
        namespace, spec = self._source.meta.namespace, self._source.spec
        if spec.info.sign_in is None:
            fix = f"Set spec.secretRef to a Secret that holds {spec.info.secret_keys}."
            return Fault(Reason.INVALID_CREDENTIALS, f"{spec.provider} needs credentials. {fix}")
        if any(ns in ("*", namespace) and project in ("*", spec.project) for ns, project in self._ambient):
            return None
        return Fault(
            Reason.INVALID_CREDENTIALS,
            "The source has no secretRef, and may not use the operator's own identity. Add spec.secretRef,"
            f" or run the operator with --ambient-identity {namespace}={spec.project or '*'}"
            " (the chart value ambientIdentities).",
        )
