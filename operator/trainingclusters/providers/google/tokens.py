"""The HTTP session that google-auth fetches tokens with, and our messages for its errors.

google-auth's own messages are never shown, because they can quote a key.
"""

import io
import os
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from google.auth import compute_engine, exceptions, external_account, impersonated_credentials
from google.oauth2 import service_account
from requests.adapters import HTTPAdapter

from trainingclusters import network
from trainingclusters.errors import Fatal
from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    NoIdentity,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.google.parse import keys
from trainingclusters.providers.http import throttled_message, unreachable_message

READ_TIMEOUT = 10.0
MAX_REPLY_BYTES = 2**20
UNREACHABLE = (
    "No access token could be fetched from oauth2."
    " If this lasts, check DNS, proxies and network policy for the operator."
)
_METADATA_HOSTS = ("metadata.google.internal", "169.254.169.254")
_NOT_BOUND = (
    "The metadata server gives this workload no Google identity. On GKE, the service account in the"
    " annotation iam.gke.io/gcp-service-account must exist, and must grant roles/iam.workloadIdentityUser to"
    " the operator's ServiceAccount. On a VM, attach a service account."
)
_FEDERATION_REFUSED = (
    "Google refused the federation token. Check the audience in GOOGLE_APPLICATION_CREDENTIALS, and the"
    " issuer, attribute mapping and condition of the workload identity provider."
)
_IMPERSONATION = "Grant it roles/iam.workloadIdentityUser or roles/iam.serviceAccountTokenCreator there."


class _Adapter(HTTPAdapter):
    """Trusts the same CAs as our other connections."""

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        context = network.trust_environment(network.tls_context())
        if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):
            network.trust_file(context, bundle, "REQUESTS_CA_BUNDLE")
        return host, {**options, "ssl_context": context}

    def cert_verify(self, *_: Any) -> None:
        """Does nothing, as the inherited method would add requests' own CA bundle to the context."""


def _read_within_limit(response: requests.Response, **_: Any) -> None:
    """Reads a body of at most `MAX_REPLY_BYTES`. requests itself would read and inflate one of any size."""
    try:
        with response.raw as stream:
            body = stream.read(MAX_REPLY_BYTES + 1, decode_content=True)
    except urllib3.exceptions.HTTPError:
        raise ProviderUnavailable(UNREACHABLE) from None
    if len(body) > MAX_REPLY_BYTES:
        raise InvalidResponse(
            f"oauth2 answered with more than {MAX_REPLY_BYTES // 2**20} MiB, which is the limit for a token."
        )
    response.raw = io.BytesIO(body)


class TokenSession(requests.Session):
    """A session that has a short timeout and follows no redirect. Retrying is left to the next poll."""

    def __init__(self) -> None:
        super().__init__()
        self.trust_env = False
        self.mount("https://", _Adapter())
        self.hooks["response"].append(_read_within_limit)

    def request(self, method: Any, url: Any, *args: Any, **kwargs: Any) -> requests.Response:
        local = (*_METADATA_HOSTS, os.environ.get("GCE_METADATA_HOST"))
        proxy = None if urlsplit(url).netloc in local else network.proxy_for(url)
        if proxy and proxy.startswith("http"):
            proxy = network.for_latin1_client(proxy)
        # socks5h makes the proxy resolve the host name, as it does for our other connections.
        proxies = {"all": proxy.replace("socks5:", "socks5h:", 1)} if proxy else {}
        kwargs.update(timeout=READ_TIMEOUT, allow_redirects=False, proxies=proxies)
        try:
            response = super().request(method, url, *args, **kwargs)
        except requests.ConnectionError as error:
            raise ProviderUnavailable(unreachable_message("oauth2", url, error)) from None
        if response.status_code == 429:
            raise RateLimited(throttled_message("oauth2"))
        if response.status_code >= 500 or response.status_code == 408 or response.is_redirect:
            raise ProviderUnavailable(UNREACHABLE)
        return response


def refresh_error(error: Exception, credentials: object, *, ambient: bool) -> ProviderError:
    """Maps google-auth's exception to an error that says why `credentials` could not be refreshed."""
    if isinstance(error, ProviderError):
        return error.copy()
    if isinstance(error, Fatal):
        return ProviderUnavailable(str(error))
    if isinstance(error, exceptions.DefaultCredentialsError):
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            return NoIdentity(
                "No ambient Google identity was found: the file in GOOGLE_APPLICATION_CREDENTIALS is missing,"
                " or holds no Google credentials. Correct it, or give the source a secretRef."
            )
        return NoIdentity(
            "No ambient Google identity was found. Set up Workload Identity or"
            " GOOGLE_APPLICATION_CREDENTIALS, or give the source a secretRef."
        )
    for each in (error, error.__cause__):
        if isinstance(each, exceptions.TransportError):
            # The metadata server's refusal comes as a transport error that holds the response.
            refused = any(getattr(part, "status", None) in (400, 403, 404) for part in each.args)
            unbound = refused and isinstance(credentials, compute_engine.Credentials)
            return InvalidCredentials(_NOT_BOUND) if unbound else ProviderUnavailable(UNREACHABLE)
    if isinstance(error, exceptions.OAuthError):
        return InvalidCredentials(_FEDERATION_REFUSED)
    if not isinstance(error, exceptions.RefreshError) or not (ambient or _is_oauth(error)):
        return InvalidResponse(
            "oauth2 answered with something other than a token."
            " Check for a proxy between the operator and Google."
        )
    return InvalidCredentials(_refusal_message(error, credentials, ambient=ambient))


def _refusal_message(error: Exception, credentials: object, *, ambient: bool) -> str:
    federated = isinstance(credentials, external_account.Credentials)
    if federated or isinstance(credentials, impersonated_credentials.Credentials):
        if "impersonated" in str(error):
            return f"The ambient identity may not impersonate its Google service account. {_IMPERSONATION}"
        if federated:
            return "The federation token cannot be read. Check credential_source in the federation file."
    if not isinstance(credentials, service_account.Credentials):
        return (
            "Google refused the login, which has probably expired. Run: gcloud auth application-default login"
        )
    why = "the key or its service account is deleted or disabled, or this machine's clock is wrong"
    if ambient:
        return f"Google refused the key in GOOGLE_APPLICATION_CREDENTIALS: {why}. Replace it."
    return f"Google refused the key: {why}. Replace it. {keys.NEW_KEY}"


def _is_oauth(error: Exception) -> bool:
    """Whether the refusal is Google's own, rather than an error page from a proxy."""
    return any(isinstance(each, dict) and "error" in each for each in error.args)
