"""Gets and caches Google's access tokens. google-auth blocks, so each refresh runs in a thread.

All the readers with the same key share one `Credential`, and so one token and at most one refresh at a time.
"""

import asyncio
import hashlib
import json
import logging
import re
import threading
import warnings
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any
from weakref import WeakValueDictionary

import google.auth
from google.auth import crypt
from google.auth.credentials import with_scopes_if_required
from google.auth.transport.requests import Request
from google.oauth2 import service_account

from trainingclusters.fairness import FairSemaphore, current_flow
from trainingclusters.providers.budget import Budget
from trainingclusters.providers.errors import InvalidCredentials, ProviderError, ProviderUnavailable
from trainingclusters.providers.google import tokens
from trainingclusters.providers.google.calls import base_url
from trainingclusters.providers.google.keycheck import KeyChecker
from trainingclusters.providers.google.parse import keys
from trainingclusters.providers.http import throttled_message

# Cluster Director takes no narrower scope, so it is IAM that makes the identity read-only.
SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
REFRESH_TIMEOUT = 30.0
REFRESHES_PER_SECOND = 5
# The most token refreshes at once. Each takes a thread and a connection.
MAX_IN_FLIGHT = 24

_checker = KeyChecker()


class Credential:
    """One identity and its current access token. Without a key, it is the process's ambient identity."""

    def __init__(
        self, *, digest: str, token_url: str, key: Mapping[str, str] | None, seats: FairSemaphore
    ) -> None:
        self.digest = digest
        self._token_url, self._key, self._seats = token_url, key, seats
        self._google: Any = None
        self._headers: Mapping[str, str] | None = None
        self._refresh: Future[Mapping[str, str] | ProviderError] | None = None
        self._budget = Budget(REFRESHES_PER_SECOND)

    async def identity(self) -> str:
        if self._key:
            await asyncio.to_thread(_signer, self._key, self._token_url)  # This raises if the key is bad.
            return self._key["client_email"]
        await self.headers()
        return str(getattr(self._google, "service_account_email", None) or "application default credentials")

    async def headers(self, *, rejected: Mapping[str, str] | None = None) -> Mapping[str, str]:
        """Returns the headers that authenticate a request, refreshing the token if need be.

        `rejected` is an earlier result that Google answered with a 401. However many requests report it, it
        is replaced only once.
        """
        if rejected is self._headers:
            self._headers = None
        if self._headers is not None and self._google.valid:
            return self._headers
        refresh = self._refresh if self._refresh and not self._refresh.done() else await self._start_refresh()
        try:
            result = await asyncio.wait_for(asyncio.wrap_future(refresh), REFRESH_TIMEOUT)
        except TimeoutError:
            raise ProviderUnavailable(tokens.UNREACHABLE) from None
        if isinstance(result, ProviderError):
            # Rate-limited, so that a revoked key is not tried for each cluster as fast as Google refuses.
            await self._budget.wait(throttled_message("oauth2"))
            raise result.copy()
        return result

    async def _start_refresh(self) -> Future[Mapping[str, str] | ProviderError]:
        """Waits for a seat and starts a refresh, or returns one that another task has started meanwhile."""
        flow, last = current_flow.get(), self._refresh
        await self._seats.acquire(flow)
        if self._refresh and self._refresh is not last:
            self._seats.release(flow)
            return self._refresh
        refresh: Future[Mapping[str, str] | ProviderError] = Future()
        self._headers, self._refresh = None, refresh
        # A running future cannot be cancelled, so one waiter's cancellation does not reach the others.
        refresh.set_running_or_notify_cancel()
        asyncio.wrap_future(refresh).add_done_callback(lambda _: self._seats.release(flow))
        # Use a daemon thread, because a pool's thread that hangs at a token server would delay the exit.
        threading.Thread(target=lambda: refresh.set_result(self._fetch()), daemon=True).start()
        return refresh

    def _fetch(self) -> Mapping[str, str] | ProviderError:
        headers: dict[str, str] = {}
        try:
            with tokens.TokenSession() as session:
                if self._google is None:
                    self._google = (
                        _signer(self._key, self._token_url) if self._key else _ambient(self._token_url)
                    )
                self._google.refresh(Request(session))
            self._google.apply(headers)
            if not re.fullmatch("[!-~]+", self._google.token):
                raise ValueError("not a token")
        except Exception as error:
            return tokens.refresh_error(error, self._google, ambient=self._key is None)
        self._headers = headers
        return headers


def _signer(key: Mapping[str, str], token_url: str) -> Any:
    try:
        private_key = _checker.load(key["private_key"].encode(errors="replace"))
    except OSError:
        raise ProviderUnavailable(
            "The process that checks the key's private_key did not answer. If this lasts, check"
            " the limits on the operator's memory and processes."
        ) from None
    if private_key is None:
        raise InvalidCredentials(
            f"The key's private_key is not a PEM private key: it may have been cut or had its"
            f" line breaks changed. {keys.NEW_KEY}"
        )
    signer: Any = crypt.RSASigner
    account: Any = service_account.Credentials
    return account(
        signer(private_key, key.get("private_key_id")), key["client_email"], token_url, scopes=SCOPES
    )


def _ambient(token_url: str) -> Any:
    # Silence the warning about a login without a quota project. That often works, and where it does not, our
    # error names the fix.
    warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials")
    # Silence the warning that there is no default project: each source names its own.
    logging.getLogger("google.auth._default").setLevel(logging.ERROR)
    # Add the scopes afterwards. Given them, `default` would look up a federation's project with a request
    # that bypasses our proxy and CA settings.
    scoped: Any = with_scopes_if_required
    found = scoped(google.auth.default()[0], SCOPES)
    return found.with_token_uri(token_url) if isinstance(found, service_account.Credentials) else found


class CredentialCache:
    """Holds one `Credential` for each distinct key, for as long as a reader uses it."""

    def __init__(self, endpoint: str) -> None:
        self._token_url = f"{base_url(endpoint, 'oauth2')}/token"
        self._known: WeakValueDictionary[str, Credential] = WeakValueDictionary()
        self._seats = FairSemaphore(MAX_IN_FLIGHT)

    def credential(self, secret: Mapping[str, bytes] | None) -> Credential:
        key = None if secret is None else keys.service_account(secret)
        # Keyed by the whole key, because anyone can write another's e-mail address into a Secret.
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        if (known := self._known.get(digest)) is None:
            known = self._known[digest] = Credential(
                digest=digest, token_url=self._token_url, key=key, seats=self._seats
            )
        return known
