"""The values of kubectl's connection flags, in a module that is quick to import."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, repr=False)
class ConnectionFlags:
    """Each flag that is set overrides the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    server: str | None = None
    tls_server_name: str | None = None
    certificate_authority: str | None = None
    insecure_skip_tls_verify: bool = False
    client_certificate: str | None = None
    client_key: str | None = None
    token: str | None = None
    username: str | None = None
    password: str | None = None
    as_user: str | None = None
    as_uid: str | None = None
    as_group: tuple[str, ...] = ()
    as_user_extra: tuple[tuple[str, str], ...] = ()
    request_timeout: float | None = None
    """The timeout of each request, in seconds."""
    disable_compression: bool = False
    """This flag has no effect, because replies are never compressed."""
    cache_dir: str | None = None
    """This flag has no effect, because nothing is cached on disk."""
    prompts: bool = True
    """Whether a credential plugin may use the terminal."""
