"""What the Secret of a Slurm source holds: `token`, and optionally `user` and `ca.crt`."""

import hashlib
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from trainingclusters.providers import secrets
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.protocol import Secret

RENEW = "Get a new one with `scontrol token`"

# `scontrol token` prints the token as a shell assignment.
_PREFIX = rf"(export\s+)?SLURM_JWT=|{secrets.BEARER_PREFIX}"


@dataclass(frozen=True, kw_only=True)
class Credentials:
    token: str = field(repr=False)
    user: str | None
    expires: datetime | None
    tls: ssl.SSLContext | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.token.encode()).hexdigest()

    @property
    def headers(self) -> dict[str, str]:
        return {"X-SLURM-USER-TOKEN": self.token} | ({"X-SLURM-USER-NAME": self.user} if self.user else {})


def from_secret(secret: Secret) -> Credentials:
    if_missing = "Put what `scontrol token` prints under that key."
    token = secrets.read_value(
        secret, "token", prefix=_PREFIX, if_missing=if_missing, if_invalid=RENEW
    ).strip("\"'")
    if not re.fullmatch("[-A-Za-z0-9._~+/]+=*", token):
        raise InvalidCredentials(f"The token has a character that no token has. {RENEW}.")
    for key in ("user", "ca.crt"):
        if hint := secrets.misspelling_hint(secret, key):
            raise InvalidCredentials(f"The Secret has no key {key}. {hint}")
    user, expires = _claims(token)
    if secret.get("user", b"").strip():
        user = secrets.read_value(
            secret, "user", prefix="", if_missing="", if_invalid="Give the name of the token's user"
        )
    return Credentials(token=token, user=user, expires=expires, tls=secrets.tls_context(secret))


def _claims(token: str) -> tuple[str | None, datetime | None]:
    """Returns the user and the expiry that the token claims. Only Slurm can verify them."""
    from google.auth import jwt  # It is slow to import, and `--slurm` does not need it.

    with suppress(ValueError, TypeError, KeyError, OverflowError, OSError, RecursionError):
        claims = jwt.decode(token, verify=False)  # type: ignore[no-untyped-call]
        user = claims.get("sun")
        is_name = isinstance(user, str) and re.fullmatch("[!-~]{1,253}", user)
        return user if is_name else None, datetime.fromtimestamp(claims["exp"], UTC)
    return None, None
