"""Reads the proxy and the certificate authorities from the environment, in one way for every connection.

httpx, requests and aiohttp each read these variables differently, and none of them fully supports address
ranges in NO_PROXY.
"""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address, ip_network
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from trainingclusters.errors import Fatal

CA_VARIABLE = "SSL_CERT_FILE"
_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(url: str, *, like_kubectl: bool = False) -> str | None:
    """Returns the proxy through which to reach a URL, or None to reach it directly.

    It follows curl's rules, or kubectl's, which prefers upper-case variables, ignores ALL_PROXY, and never
    uses a proxy for loopback.
    """
    target = urlsplit(url)
    host, port = (target.hostname or "").rstrip("."), target.port or (443 if target.scheme == "https" else 80)

    def variable(*stems: str) -> tuple[str, str]:
        """Returns the name and value of the first STEM_proxy variable that is set."""
        cases = (str.upper, str.lower) if like_kubectl else (str.lower, str.upper)
        names = (case(f"{stem}_proxy") for stem in stems for case in cases)
        return next(
            ((name, value) for name in names if (value := os.environ.get(name, "").strip())), ("", "")
        )

    name, proxy = variable(target.scheme) if like_kubectl else variable(target.scheme, "all")
    direct = re.split(r"[\s,]+", variable("no")[1].lower())
    if like_kubectl:
        direct += ["localhost", "127.0.0.0/8", "::1"]
    if not proxy or any(
        _matches_no_proxy(entry, host, port, like_kubectl=like_kubectl) for entry in direct if entry
    ):
        return None
    return checked_proxy(proxy, name)


def _matches_no_proxy(entry: str, host: str, port: int, *, like_kubectl: bool) -> bool:
    """Whether one entry of NO_PROXY matches this host and port."""
    if found := re.fullmatch(r"\[(.*)\](?::([0-9]+))?|([^:]*):([0-9]+)", entry):
        entry, entry_port = found[1] or found[3] or "", found[2] or found[4]
        if entry_port not in (None, str(port)):
            return False
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    domain = entry.removeprefix("*").strip(".")
    # To kubectl, a leading dot means the subdomains alone.
    itself = host == domain and not (like_kubectl and entry.startswith((".", "*.")))
    return entry == "*" or itself or host.endswith(f".{domain}")


def checked_proxy(text: str, origin: str) -> str:
    """Validates a proxy's URL and returns it with a scheme. It may hold a password, so no error quotes it."""
    scheme, separator, rest = text.partition("://")
    scheme, rest = (scheme.lower(), rest) if separator else ("http", text)
    url = f"{'socks5' if scheme == 'socks' else scheme}://{rest}"
    with suppress(ValueError):
        parts = urlsplit(url)
        well_formed = not re.search(r"\s", url) and ":" not in unquote(parts.username or "")
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and well_formed:
            return url
    raise Fatal(f"{origin} is not the URL of an http, https or socks5 proxy. Correct it, or take it away.")


def for_latin1_client(proxy: str) -> str:
    """Re-encodes a proxy's user and password so that aiohttp and requests, which use Latin-1, send UTF-8."""
    parts = urlsplit(proxy)
    login, at, address = parts.netloc.rpartition("@")
    login = quote(unquote_to_bytes(os.fsencode(login)).decode("latin-1"), safe=":")
    return f"{parts.scheme}://{login}{at}{address}"


def tls_context() -> ssl.SSLContext:
    """Returns a client context that verifies certificates as Go does, and trusts no authority yet.

    Python 3.13's default context refuses the many private CAs that lack key identifiers.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def trust_environment(context: ssl.SSLContext) -> ssl.SSLContext:
    """Adds the system's authorities, and those in SSL_CERT_FILE or else Mozilla's."""
    import certifi

    path = os.environ.get(CA_VARIABLE, "").strip()
    trust_file(context, path or certifi.where(), CA_VARIABLE)
    context.load_default_certs()
    return context


@contextmanager
def no_default_authorities() -> Iterator[None]:
    """Keeps the system's authorities out of the default TLS contexts that are made inside the block.

    aiohttp and `kubernetes` make such contexts. We always pass our own, so filling theirs would only waste
    time and memory.
    """
    before = os.environ.get(CA_VARIABLE)
    os.environ[CA_VARIABLE] = os.devnull
    try:
        yield
    finally:
        del os.environ[CA_VARIABLE]
        os.environ.update({} if before is None else {CA_VARIABLE: before})


def trust_file(context: ssl.SSLContext, path: str, origin: str) -> None:
    """Adds the authorities in a PEM file. `origin` is the setting that named the file."""
    try:
        context.load_verify_locations(path)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Fatal(f"Cannot use {path}, which {origin} names: {why}. Correct it, or take it away.") from None


def certificate_fault(error: BaseException | None) -> str | None:
    """Returns OpenSSL's reason if this error was caused by a certificate that could not be verified."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, ssl.SSLCertVerificationError):
            # aiohttp's own error is of this class too, and only the one that it wraps has the reason.
            reason = getattr(error, "verify_message", None) or certificate_fault(error.__cause__)
            return (reason or "it is not valid").rstrip(".")
        seen.add(id(error))
        wrapped = next((each for each in error.args if isinstance(each, BaseException)), None)
        error = error.__cause__ or wrapped or error.__context__
    return None
