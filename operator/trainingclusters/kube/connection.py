"""Works out which API server to reach, and as whom.

As in kubectl, the settings come from the kubeconfig, or from the pod's service account if the kubeconfig
names no server. Command-line flags override either.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from trainingclusters import network
from trainingclusters.errors import Fatal
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.kube.kubeconfig import Cluster, Context, Kubeconfig, User

T = TypeVar("T")

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, kw_only=True)
class Connection:
    """The settings for one API server, with the flags applied."""

    context: str
    cluster: Cluster
    user: User
    namespace: str
    proxy: str | None
    origin: str
    """Where these settings came from, as error messages name it."""


def resolve(flags: ConnectionFlags) -> Connection:
    """Raises `Fatal` if the settings are missing or contradict each other."""
    config = Kubeconfig(flags.kubeconfig)
    name = flags.context or config.current_context
    context = _look_up(config.contexts, "context", name, config) or Context()
    cluster = _look_up(config.clusters, "cluster", flags.cluster or context.cluster, config) or Cluster()
    # A missing user is an error here. kubectl would go on without it, and so act as somebody else.
    user = _look_up(config.users, "user", flags.user or context.user, config) or User()
    origin = f"context {name} of {config}" if name else "the flags"
    in_pod = _in_pod()
    if not (cluster.server or flags.server):
        if name or flags.user or flags.cluster:
            raise Fatal(f"There is no server in {origin}. Give its cluster one, or pass --server.")
        if not in_pod:
            raise Fatal(
                f"No current-context is set in {config}. Run: kubectl config use-context NAME"
                if config.paths
                else "There is no kubeconfig at ~/.kube/config. Set KUBECONFIG, or pass --kubeconfig."
            )
        cluster, user, origin = *_pod_settings(), "the pod's service account"

    cluster, user = _override_cluster(flags, cluster), _override_user(flags, user)
    _validate(cluster, user, origin)
    cluster = cluster.replace(server=_server_url(cluster, origin))
    if cluster.proxy_url:
        proxy: str | None = network.checked_proxy(cluster.proxy_url, f"proxy-url in {origin}")
    else:
        proxy = network.proxy_for(cluster.server, like_kubectl=True)
    if cluster.tls_server_name and proxy and proxy.startswith("socks"):
        raise Fatal(
            f"tls-server-name in {origin} does not work through a SOCKS proxy. Put that name in server, or"
            " use an HTTP proxy."
        )
    if cluster.server.startswith("http:"):
        # Like kubectl, send no credentials unencrypted. Such a server is usually `kubectl proxy`, which adds
        # its own. Only impersonation is kept.
        user = User().replace(
            **{field: getattr(user, field) for field in vars(user) if field.startswith("as_")}
        )
    namespace = context.namespace or (_pod_namespace() if in_pod else "") or "default"
    return Connection(
        context=name, cluster=cluster, user=user, namespace=namespace, proxy=proxy, origin=origin
    )


def _look_up(entries: Mapping[str, T], noun: str, name: str, config: Kubeconfig) -> T | None:
    if name and name not in entries:
        others = ", ".join(sorted(entries)[:10]) or "none"
        raise Fatal(f"There is no {noun} {name} in {config}. It has: {others}.")
    return entries.get(name)


def _in_pod() -> bool:
    has_address = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(has_address) and (SERVICE_ACCOUNT / "token").is_file()


def _pod_settings() -> tuple[Cluster, User]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster().replace(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return cluster, User().replace(token_file=str(SERVICE_ACCOUNT / "token"))


def _pod_namespace() -> str:
    with suppress(OSError):
        return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return ""


def _override_cluster(flags: ConnectionFlags, cluster: Cluster) -> Cluster:
    if flags.server or flags.tls_server_name:
        cluster = cluster.replace(
            server=flags.server or cluster.server, tls_server_name=flags.tls_server_name or ""
        )
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        cluster = cluster.replace(
            certificate_authority=flags.certificate_authority or "",
            certificate_authority_data=b"",
            insecure_skip_tls_verify=flags.insecure_skip_tls_verify,
        )
    return cluster


def _override_user(flags: ConnectionFlags, user: User) -> User:
    extra: dict[str, tuple[str, ...]] = {}
    for key, value in flags.as_user_extra:
        extra[key] = (*extra.get(key, ()), value)
    given = {
        "client_certificate": flags.client_certificate,
        "client_key": flags.client_key,
        "token": flags.token,
        "username": flags.username,
        "password": flags.password,
        "as_user": flags.as_user,
        "as_uid": flags.as_uid,
        "as_groups": flags.as_group,
        "as_user_extra": extra and user.as_user_extra | extra,
    }
    return user.replace(
        **{field: value for field, value in given.items() if value},
        client_certificate_data=b"" if flags.client_certificate else user.client_certificate_data,
        client_key_data=b"" if flags.client_key else user.client_key_data,
        token_file="" if flags.token else user.token_file,
    )


def _validate(cluster: Cluster, user: User, origin: str) -> None:
    """Raises `Fatal` for settings that contradict each other, or that cannot be put into a request."""
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    basic = user.username or user.password
    for one, other, both in (
        (
            "certificate-authority",
            "its -data",
            cluster.certificate_authority and cluster.certificate_authority_data,
        ),
        (
            "insecure-skip-tls-verify",
            "a certificate-authority",
            cluster.insecure_skip_tls_verify and authority,
        ),
        ("client-certificate", "its -data", user.client_certificate and user.client_certificate_data),
        ("client-key", "its -data", user.client_key and user.client_key_data),
        ("a token", "a username or password", (user.token or user.token_file) and basic),
        ("exec", "auth-provider", user.exec and user.auth_provider),
    ):
        if both:
            raise Fatal(f"Both {one} and {other} are set in {origin}. Keep one.")
    if not re.fullmatch(r"([\w:-]{1,63}\.)*[\w:-]{0,63}", cluster.tls_server_name, re.ASCII):
        raise Fatal(f"tls-server-name in {origin} must be a host's name or address.")
    paths = (cluster.certificate_authority, user.client_certificate, user.client_key, user.token_file)
    if any("\0" in path for path in paths):
        raise Fatal(f"A path in {origin} has a NUL character. Correct it.")
    if user.token.isspace():
        raise Fatal(f"The token of {origin} is blank. Replace it.")
    if (user.client_certificate or user.client_certificate_data) and not (
        user.client_key or user.client_key_data
    ):
        raise Fatal(f"A client-certificate is set in {origin}, without its client-key. Add that.")
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        raise Fatal(
            f"A group, UID or extra to impersonate is set in {origin}, without a user. Add as, or --as."
        )


def _server_url(cluster: Cluster, origin: str) -> str:
    server = cluster.server if "://" in cluster.server else f"http://{cluster.server}"
    with suppress(ValueError):
        parts = urlsplit(server)
        is_bare = "@" not in parts.netloc and not re.search(r"[\s?#]", server)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_bare:
            return parts.geturl().rstrip("/")
    raise Fatal(f"The server in {origin} must be a URL such as https://HOST:PORT, without a user or a query.")
