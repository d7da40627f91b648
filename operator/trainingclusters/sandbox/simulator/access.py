"""Issues Google and TIR credentials, and authenticates the requests that use them."""

import functools
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from trainingclusters.sandbox.simulator import errors
from trainingclusters.sandbox.simulator.wire import ApiError, Backend, Call, encode
from trainingclusters.sandbox.simulator.world import PROJECT, World

AUDIENCE = "https://oauth2.googleapis.com/token"
GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
TOKEN_LIFETIME = timedelta(hours=1)


@functools.cache
def _key_pair(index: int) -> tuple[str, bytes]:
    """Generating an RSA key is slow, so all simulators in a process share their `index`th key."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private.decode(), key.public_key().public_bytes(
        pem, serialization.PublicFormat.SubjectPublicKeyInfo
    )


@dataclass(frozen=True)
class _Token:
    key_id: str
    expiry: datetime
    scopes: list[str]


@dataclass(frozen=True)
class _TirKey:
    name: str
    auth_token: str
    accounts: frozenset[str]


class Access:
    """Every Google credential may read every project."""

    def __init__(self, world: World, token_uri: Callable[[], str]) -> None:
        self._world = world
        self._token_uri = token_uri
        self._emails: dict[str, str] = {}
        self._public_keys: dict[str, bytes] = {}
        self._tokens: dict[str, _Token] = {}
        self._tir_keys: dict[str, _TirKey] = {}

    def google_key(self, name: str = "viewer") -> dict[str, str]:
        """Make the content of a key.json."""
        with self._world.lock:
            key_id = secrets.token_hex(20)
            private, self._public_keys[key_id] = _key_pair(len(self._emails))
            self._emails[key_id] = f"{name}@{PROJECT}.iam.gserviceaccount.com"
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": key_id,
            "private_key": private,
            "client_email": self._emails[key_id],
            "token_uri": self._token_uri(),
            "universe_domain": "googleapis.com",
        }

    def tir_key(self, name: str = "tir-viewer", *, accounts: Iterable[int] = ()) -> dict[str, str]:
        """Make the data of a TIR Secret, which may use `accounts` as `active_iam`."""
        key = {"api_key": f"key-{secrets.token_hex(16)}", "auth_token": f"token-{secrets.token_hex(24)}"}
        self._tir_keys[key["api_key"]] = _TirKey(name, key["auth_token"], frozenset(map(str, accounts)))
        return key

    def exchange(self, _: Backend, call: Call) -> bytes:
        """Trade a signed assertion for an access token."""
        if call.param("grant_type") != GRANT_TYPE:
            raise ApiError(errors.error(call, 400, "Invalid grant_type.", "unsupported_grant_type"))
        assertion = call.param("assertion")
        key_id = key_id_in(assertion)
        try:
            claims = jwt.decode(assertion, certs=self._public_keys[key_id], audience=AUDIENCE)  # type: ignore[no-untyped-call]
        except (KeyError, ValueError):
            claims = {}
        if not claims or claims.get("iss") != self._emails[key_id]:
            raise ApiError(errors.error(call, 400, "Invalid JWT Signature.", "invalid_grant"))
        if not claims.get("scope"):
            raise ApiError(errors.error(call, 400, "Invalid OAuth scope provided.", "invalid_scope"))
        token = f"ya29.{secrets.token_urlsafe(24)}"
        self._tokens[token] = _Token(key_id, self._world.clock() + TOKEN_LIFETIME, claims["scope"].split())
        return encode({"access_token": token, "expires_in": TOKEN_LIFETIME.seconds, "token_type": "Bearer"})

    def check(self, call: Call, permission: str) -> None:
        """Raise `ApiError` unless the caller is authenticated. Here that grants every `permission`."""
        if call.service == "tir":
            self._check_tir(call)
        elif call.service != "oauth2":
            self._check_google(call)

    def _check_google(self, call: Call) -> None:
        if not call.bearer:
            message = "Request is missing required authentication credential."
            raise ApiError(errors.error(call, 401, message, "CREDENTIALS_MISSING"))
        token = self._tokens.get(call.bearer)
        if not token or token.expiry <= self._world.clock():
            message = "Request had invalid authentication credentials."
            raise ApiError(errors.error(call, 401, message, "ACCESS_TOKEN_EXPIRED"))
        if SCOPE not in token.scopes:
            message = "Request had insufficient authentication scopes."
            raise ApiError(errors.error(call, 403, message, "ACCESS_TOKEN_SCOPE_INSUFFICIENT"))

    def _check_tir(self, call: Call) -> None:
        key = self._tir_keys.get(call.param("apikey"))
        if not key or key.auth_token != call.bearer:
            # Invented: whether an expired key gets 401 or 403 is undocumented.
            raise ApiError(errors.error(call, 401, "The token is invalid or has expired."))
        if call.project and call.project not in key.accounts:
            raise ApiError(errors.error(call, 403, "You do not have access to this account."))


def key_id_in(assertion: str) -> str:
    try:
        return str(jwt.decode_header(assertion).get("kid"))  # type: ignore[no-untyped-call]
    except ValueError:
        return ""
