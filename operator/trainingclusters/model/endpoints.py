"""The `endpoint` of a source, and the administrator's list of those that a namespace may use."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

LOCAL = "local"
"""The endpoint that stands for the Kubernetes cluster in which the operator runs."""

_LABEL = "[A-Za-z0-9_][-A-Za-z0-9_]*"
_HOST = rf"{_LABEL}(\.{_LABEL})*\.?|\[[0-9A-Fa-f:]+\]"
_PORT = "[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]"
# Far narrower than what a URL may be, so that no parser can find another host in it than we do.
URL = rf"(?i:https?)://({_HOST})(:({_PORT}))?(/[A-Za-z0-9_~][-A-Za-z0-9_.~]*)*/?"
URL_MESSAGE = (
    "must be an http or https URL such as https://scheduler.example.com:6820, without a user name or a query"
)
_PARTS = re.compile(r"(\w+)://(\[.*\]|[^:/]+)(?::([0-9]+))?(.*?)/?")


class Address(NamedTuple):
    """The parts of a URL, normalised: the scheme and host in lower case, and the port always given."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> Self | None:
        if not (re.fullmatch(URL, url) and (parts := _PARTS.fullmatch(url))):
            return None
        scheme = parts[1].lower()
        return cls(scheme, parts[2].lower(), int(parts[3] or (443 if scheme == "https" else 80)), parts[4])

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


def location_of(endpoint: str) -> str:
    """The host, port and path of an endpoint, which serve as the location of the cluster behind it."""
    address = Address.parse(endpoint)
    return f"{address.host}:{address.port}{address.path}" if address else endpoint


class AllowedEndpoint(NamedTuple):
    """One value of `--allow-endpoint`."""

    namespace: str
    address: Address | None
    """None for `LOCAL`."""
    subdomains: bool
    """Whether the value began with `*.`, which allows the host's subdomains but not the host itself."""

    @classmethod
    def parse(cls, namespace: str, url: str) -> Self | None:
        if url == LOCAL:
            return cls(namespace, None, subdomains=False)
        address = Address.parse(url.replace("://*.", "://", 1))
        if address is None or address.path:
            return None
        subdomains = "://*." in url
        is_name = re.search(r"(^|\.)[a-z][^.]*\.?$", address.host)
        return cls(namespace, address, subdomains) if is_name or not subdomains else None

    def allows(self, namespace: str, endpoint: str) -> bool:
        own, address = self.address, Address.parse(endpoint)
        if self.namespace not in ("*", namespace):
            return False
        if own is None or address is None:
            return own is None and endpoint == LOCAL
        host_fits = address.host.endswith(f".{own.host}") if self.subdomains else address.host == own.host
        return host_fits and (address.scheme, address.port) == (own.scheme, own.port)


def is_allowed(allowed: Iterable[AllowedEndpoint], namespace: str, endpoint: str) -> bool:
    return any(each.allows(namespace, endpoint) for each in allowed)
