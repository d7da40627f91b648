"""What the Secret of a Slurm source holds: `token`, and optionally `user` and `ca.crt`."""

import hashlib
import ssl
from dataclasses import dataclass, field
from datetime import datetime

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
    token = secrets.read_token(secret, prefix=_PREFIX, if_missing=if_missing, if_invalid=RENEW)
    if hint := secrets.misspelling_hint(secret, "user"):
        raise InvalidCredentials(f"The Secret has no key user. {hint}")
    user, expires = secrets.token_claims(token, user_claim="sun")
    if secret.get("user", b"").strip():
        user = secrets.read_value(
            secret, "user", prefix="", if_missing="", if_invalid="Give the name of the token's user"
        )
    return Credentials(token=token, user=user, expires=expires, tls=secrets.tls_context(secret))
