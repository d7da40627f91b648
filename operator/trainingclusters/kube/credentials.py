"""Turns a connection's settings into the headers and the TLS context that authenticate its requests.

A token or certificate is kept until it expires or the API server rejects it. The next request then gets a
new one, from the kubeconfig, a file or a credential plugin.
"""

import asyncio
import base64
import os
import re
import ssl
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from trainingclusters import network
from trainingclusters.errors import Fatal
from trainingclusters.kube import credential_plugins
from trainingclusters.kube.connection import Connection
from trainingclusters.kube.credential_plugins import IssuedCredential
from trainingclusters.kube.flags import ConnectionFlags

# A token file is read again this often. The kubelet replaces a pod's token long before it expires.
TOKEN_FILE_SECONDS = 60


class Credentials:
    def __init__(self, connection: Connection, flags: ConnectionFlags) -> None:
        self.connection, self._flags = connection, flags
        # Read before the context does, so that a change in between is noticed later.
        self._authority = _authority(connection)
        self.tls = _tls_context(connection)
        self._impersonation = _impersonation_headers(connection)
        self._issued: IssuedCredential | None = None
        self._issuing: asyncio.Task[IssuedCredential] | None = None

    async def current(self) -> IssuedCredential:
        """Returns a valid credential or raises `Fatal`, so that nothing is sent under another identity."""
        issued = self._issued
        if issued is not None and (issued.expires is None or time.time() < issued.expires):
            return issued
        if self._issuing is None or self._issuing.done():
            self._issuing = asyncio.create_task(self._issue())
            # This marks a failure as seen, in case every request that waited for it has been cancelled.
            self._issuing.add_done_callback(lambda task: task.cancelled() or task.exception())
        # A person may be signing in, so the timeout of one request must not cancel the task.
        return await asyncio.shield(self._issuing)

    def reject(self, issued: IssuedCredential) -> None:
        """Discards a credential after a 401. However many requests report it, it is replaced only once."""
        if issued is self._issued:
            self._issued = None

    def differ_from(self, connection: Connection) -> bool:
        """Whether these settings have another user, or trust another certificate authority."""
        return connection.user != self.connection.user or _authority(connection) != self._authority

    def close(self) -> None:
        if self._issuing:
            self._issuing.cancel()

    def headers(self, issued: IssuedCredential) -> list[tuple[str, str]]:
        user = self.connection.user
        if issued.token:
            return [("Authorization", f"Bearer {issued.token}"), *self._impersonation]
        if user.username or user.password:
            pair = base64.b64encode(
                f"{user.username}:{user.password}".encode(errors="surrogateescape")
            ).decode()
            return [("Authorization", f"Basic {pair}"), *self._impersonation]
        return self._impersonation

    async def _issue(self) -> IssuedCredential:
        connection, user = self.connection, self.connection.user
        certificate = user.client_certificate_data or self._read(
            user.client_certificate, "client-certificate"
        )
        key = certificate and (user.client_key_data or self._read(user.client_key, "client-key"))
        token, expires = user.token.strip(), None
        if user.token_file:
            token, expires = self._token_from_file() or token, time.time() + TOKEN_FILE_SECONDS
        issued = IssuedCredential(token=token, certificate=certificate, key=key, expires=expires)
        # As in kubectl, a token, certificate or username in the settings wins over a plugin.
        if user.exec and not (token or certificate or user.username):
            issued = await credential_plugins.run_exec(user.exec, connection, prompts=self._flags.prompts)
        elif user.auth_provider and not token:
            found = await credential_plugins.run_auth_provider(connection, self._flags)
            issued = IssuedCredential(
                token=found.token, certificate=certificate, key=key, expires=found.expires
            )
        if not re.fullmatch("[ -~]*", issued.token):
            raise Fatal(f"The token of {connection.origin} has characters that no token has. Replace it.")
        if issued.certificate:
            self._load_client_certificate(issued)
        self._issued = issued
        return issued

    def _token_from_file(self) -> str:
        user = self.connection.user
        try:
            token = self._read(user.token_file, "tokenFile").decode("utf-8-sig", "replace").strip()
        except Fatal:
            if user.token:
                return ""
            raise
        if not (token or user.token):
            raise Fatal(f"{user.token_file}, the tokenFile of {self.connection.origin}, is empty.")
        return token

    def _read(self, path: str, field: str) -> bytes:
        try:
            return Path(path).read_bytes() if path else b""
        except OSError as error:
            raise Fatal(
                f"Cannot read {path}, the {field} of {self.connection.origin}: {error.strerror}."
            ) from None

    def _load_client_certificate(self, issued: IssuedCredential) -> None:
        """Makes new connections present this certificate. Python's `ssl` loads one only from a file."""
        try:
            with tempfile.TemporaryDirectory() as private:
                (certificate := Path(private, "client.crt")).write_bytes(issued.certificate)
                (key := Path(private, "client.key")).write_bytes(issued.key)
                self.tls.load_cert_chain(certificate, key, password="")
        except ssl.SSLError:
            raise Fatal(
                f"The client certificate and key of {self.connection.origin} must be a matching pair in PEM,"
                " and the key must have no password."
            ) from None
        except OSError as error:
            raise Fatal(
                f"A client certificate needs a temporary file: {error.strerror}. Set TMPDIR."
            ) from None


def _authority(connection: Connection) -> bytes:
    """Returns the PEM of the certificate authority that the settings name, as it is now."""
    cluster = connection.cluster
    path = cluster.certificate_authority or os.environ.get(network.CA_VARIABLE, "").strip()
    with suppress(OSError):  # `_tls_context` reports a file that it needs and cannot read.
        return cluster.certificate_authority_data or Path(path).read_bytes()
    return b""


def _tls_context(connection: Connection) -> ssl.SSLContext:
    """Returns a TLS context that trusts the cluster's certificate authority, or else the system's."""
    cluster, context = connection.cluster, network.tls_context()
    if cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif cluster.certificate_authority:
        network.trust_file(
            context, cluster.certificate_authority, f"certificate-authority in {connection.origin}"
        )
    elif cluster.certificate_authority_data:
        try:
            context.load_verify_locations(cadata=cluster.certificate_authority_data.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise Fatal(
                f"certificate-authority-data in {connection.origin} holds no PEM certificate."
            ) from None
    else:
        network.trust_environment(context)
    return context


def _impersonation_headers(connection: Connection) -> list[tuple[str, str]]:
    user = connection.user
    headers = [
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in user.as_user_extra.items()
            for value in values
        ),
    ]
    # The server would trim a blank name to nothing, and then impersonate nobody.
    if any(value and not (value.isprintable() and value.strip()) for _, value in headers):
        raise Fatal(f"A name to impersonate in {connection.origin} is blank, or has a control character.")
    return [(name, value) for name, value in headers if value]
