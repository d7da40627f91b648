"""The two ways in to an API server: a token in a source's Secret, and a kubeconfig of whoever runs us."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from ssl import SSLContext
from typing import Protocol

import httpx

from trainingclusters import clock
from trainingclusters.errors import Fatal
from trainingclusters.kube import credentials as kube_credentials
from trainingclusters.kube.connection import resolve
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.base import stamp
from trainingclusters.providers import secrets
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.http import Route
from trainingclusters.providers.protocol import Secret

_WHICH_TOKEN = "Use the token of a ServiceAccount of that cluster"
_KUBECONFIG = re.compile(rb"""(^|[{,])\s*["']?(clusters|current-context)["']?\s*:""", re.MULTILINE)
# Every JSON Web Token begins with eyJ, and this is that in base64.
_STILL_ENCODED = "ZXlK"


@dataclass(frozen=True, kw_only=True)
class Access:
    """All that one request needs to reach the API server, and to be let in."""

    server: str
    headers: Mapping[str, str] = field(repr=False)
    tls: SSLContext | None
    route: Route | None = None
    identity: str
    """Whose credential this is, for people to read."""
    if_rejected: str
    """The message for a 401."""


class Credentials(Protocol):
    async def access(self) -> Access: ...

    def forget(self) -> None:
        """Is called after a request has failed, in case the credential has changed since."""


class Token:
    """The `token` and the optional `ca.crt` of a Secret, as Kubernetes writes them for a ServiceAccount."""

    def __init__(self, server: str, secret: Secret) -> None:
        # Without NUL bytes, the UTF-16 that PowerShell writes can be searched too.
        if any(_KUBECONFIG.search(value.replace(b"\0", b"")) for value in secret.values()):
            raise InvalidCredentials(
                "The Secret holds a kubeconfig, which is refused because one can run programs and read files."
                f" {_WHICH_TOKEN}, under the key token, and put its CA under ca.crt."
            )
        token = secrets.read_token(
            secret, prefix=secrets.BEARER_PREFIX, if_missing=f"{_WHICH_TOKEN}.", if_invalid=_WHICH_TOKEN
        )
        if token.startswith(_STILL_ENCODED):
            raise InvalidCredentials("The token is still in base64. Decode it: base64 --decode")
        subject, self._expires = secrets.token_claims(token, user_claim="sub")
        whose = subject or f"the token with fingerprint {hashlib.sha256(token.encode()).hexdigest()[:8]}"
        self._access = Access(
            server=server.rstrip("/"),
            headers={"Authorization": f"Bearer {token}"},
            tls=secrets.tls_context(secret),
            identity=whose + (f", until {stamp(self._expires)}" if self._expires else ""),
            if_rejected=f"The API server does not accept the token. {_WHICH_TOKEN}.",
        )

    async def access(self) -> Access:
        if self._expires and self._expires <= clock.now():
            expired = f"The token expired at {stamp(self._expires)}. Put a new one into the Secret."
            return replace(self._access, if_rejected=expired)
        return self._access

    def forget(self) -> None:
        """Does nothing: a Secret that changes gets a new reader."""


class Kubeconfig:
    """Whatever kubectl would use with these flags. In a pod, that is its ServiceAccount."""

    def __init__(self, flags: ConnectionFlags) -> None:
        self._flags = flags
        self._credentials: kube_credentials.Credentials | None = None

    async def access(self) -> Access:
        try:
            if self._credentials is None:
                self._credentials = kube_credentials.Credentials(resolve(self._flags), self._flags)
            credentials, connection = self._credentials, self._credentials.connection
            # `kubectl config use-context` must not move a reader to another cluster.
            self._flags = replace(self._flags, context=connection.context)
            headers = credentials.headers(await credentials.current())
        except Fatal as error:
            raise InvalidCredentials(str(error)) from None
        return Access(
            server=connection.cluster.server,
            headers=httpx.Headers(headers, encoding="utf-8"),
            tls=credentials.tls,
            route=Route(connection.proxy, connection.cluster.tls_server_name, connection.origin),
            identity=connection.origin,
            if_rejected=f"The API server does not accept the credentials of {connection.origin}.",
        )

    def forget(self) -> None:
        self._credentials = None
