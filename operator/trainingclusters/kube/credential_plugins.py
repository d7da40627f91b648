"""Gets a credential from the `exec` plugin or `auth-provider` of a kubeconfig's user, as kubectl does."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from trainingclusters.errors import Fatal
from trainingclusters.kube import yaml_values
from trainingclusters.kube.connection import Connection, resolve
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.kube.kubeconfig import Cluster, Exec

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1")
# The auth-providers that kubectl has dropped, and the exec plugin that replaces each.
_REPLACEMENTS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}
# An id-token counts as expired this much earlier, so that it cannot expire on its way to the server.
OIDC_MARGIN_SECONDS = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IssuedCredential:
    """A bearer token, a client certificate with its key, or both."""

    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float | None = None
    """When it must be replaced, in Unix time. If None, it is used until the API server rejects it."""


class _ExecCredentialStatus(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    token: str | None = Field(default=None, repr=False)
    client_certificate_data: str | None = None
    client_key_data: str | None = Field(default=None, repr=False)
    expiration_timestamp: AwareDatetime | None = None


async def run_exec(plugin: Exec, connection: Connection, *, prompts: bool) -> IssuedCredential:
    """Runs an exec plugin. With `prompts`, the user sees its standard error, such as a sign-in code."""
    name, origin = Path(plugin.command).name, connection.origin
    if not plugin.command:
        raise Fatal(f"exec.command is missing in {origin}.")
    if plugin.api_version not in _VERSIONS:
        raise Fatal(f"exec.apiVersion in {origin} must be {' or '.join(_VERSIONS)}. Update the kubeconfig.")
    interactive = (
        prompts and plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    )
    if plugin.interactive_mode == "Always" and not interactive:
        raise Fatal(f"exec.interactiveMode is Always in {origin}, and standard input is not a terminal.")

    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(connection.cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each.name: each.value for each in plugin.env}
    try:
        code, output = await _run(
            [shutil.which(plugin.command) or plugin.command, *plugin.args],
            env=env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stderr=None if prompts else subprocess.DEVNULL,
        )
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "its arguments cannot be passed"
        hint = " ".join(plugin.install_hint.split()) or "Install it, or correct exec.command."
        raise Fatal(
            f"Cannot run {plugin.command}, the credential plugin of {origin}: {why}. {hint}"
        ) from None
    if code != 0:
        raise Fatal(f"The credential plugin {name} failed with exit code {code}. Its own message is above.")
    if (issued := _parse_exec_credential(output, plugin.api_version)) is None:
        raise Fatal(
            f"The credential plugin {name} printed no ExecCredential of {plugin.api_version} with a token,"
            f" or a certificate and its key. Check exec.apiVersion and exec.args in {origin}."
        )
    return issued


async def _run(command: Sequence[str], **options: Any) -> tuple[int | None, bytes]:
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, **options)
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        raise
    return process.returncode, output


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    """Returns the `spec.cluster` of an ExecCredential, for a plugin that sets `provideClusterInfo`."""
    authority = cluster.certificate_authority_data
    if cluster.certificate_authority:
        with suppress(OSError):  # An unreadable file is reported when the connection is made.
            authority = Path(cluster.certificate_authority).read_bytes()
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == f"{_GROUP}/exec"), None)
    return {key: value for key, value in fields.items() if value} | {"config": config}


def _parse_exec_credential(output: bytes, api_version: str) -> IssuedCredential | None:
    """Returns None unless the output is an ExecCredential of that version, with a complete credential."""
    with suppress(yaml.YAMLError, ValueError, KeyError, TypeError):
        document: Any = next(yaml_values.load_all(output), {})
        status = _ExecCredentialStatus.model_validate(document["status"])
        certificate, key = status.client_certificate_data or "", status.client_key_data or ""
        complete = bool(certificate) == bool(key) and (status.token or certificate)
        if complete and (document["apiVersion"], document["kind"]) == (api_version, "ExecCredential"):
            expires = status.expiration_timestamp
            return IssuedCredential(
                token=status.token or "",
                certificate=certificate.encode(),
                key=key.encode(),
                expires=expires.timestamp() if expires else None,
            )
    return None


async def run_auth_provider(connection: Connection, flags: ConnectionFlags) -> IssuedCredential:
    """Returns the id-token of `oidc`, the only auth-provider that kubectl still has.

    Renewing the token rewrites the kubeconfig, so that is left to kubectl, by having it make one request.
    """
    name = connection.user.auth_provider.name if connection.user.auth_provider else ""
    if name != "oidc":
        replacement = _REPLACEMENTS.get(name, "an exec plugin")
        raise Fatal(
            f"The auth-provider {name} in {connection.origin} is gone from kubectl too. Use {replacement}."
        )
    flags = replace(flags, context=connection.context)
    if issued := _unexpired_id_token(resolve(flags)):
        return issued
    if kubectl := shutil.which("kubectl"):
        chosen = {each: getattr(flags, each) for each in ("kubeconfig", "context", "cluster", "user")}
        options = [f"--{flag}={value}" for flag, value in chosen.items() if value]
        await _run([kubectl, *options, "get", "--raw=/version"], stdin=subprocess.DEVNULL)
        if issued := _unexpired_id_token(resolve(flags)):
            return issued
    raise Fatal(
        f"The id-token of the auth-provider oidc in {connection.origin} has expired, and kubectl has not"
        " renewed it. Sign in again, or use an exec plugin such as kubelogin."
    )


def _unexpired_id_token(connection: Connection) -> IssuedCredential | None:
    provider = connection.user.auth_provider
    token = provider.config.get("id-token", "") if provider else ""
    with suppress(IndexError, ValueError, KeyError, TypeError):
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
        if time.time() < expires - OIDC_MARGIN_SECONDS:
            return IssuedCredential(token=token, expires=expires - OIDC_MARGIN_SECONDS)
    return None
