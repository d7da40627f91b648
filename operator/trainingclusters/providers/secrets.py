"""Reads credentials from a Secret, forgiving the usual slips of copying and pasting.

The plugin presents a --key-file as a Secret. So a message about a value does not say where the value is kept.
"""

import json
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from trainingclusters import network
from trainingclusters.providers.errors import InvalidCredentials

MAX_CHARACTERS = 8192
BEARER_PREFIX = r"bearer(\s+|$)"
REDACTED = "[redacted]"
"""Stands in for a credential that a provider has sent back."""


def read_value(
    secret: Mapping[str, bytes], key: str, *, prefix: str, if_missing: str, if_invalid: str
) -> str:
    """Returns a key's value, without surrounding white space or a `prefix`, such as Bearer, copied with it.

    `prefix` is a regular expression. `if_missing` and `if_invalid` are the advice in the error messages.
    """
    if key not in secret:
        raise InvalidCredentials(
            f"The Secret has no key {key}. {misspelling_hint(secret, key) or if_missing}"
        )
    # Replace bad bytes, because a `UnicodeDecodeError` would hold the secret value.
    text = secret[key].decode("utf-8-sig", errors="replace").strip()
    value = re.sub(f"^({prefix})", "", text, flags=re.IGNORECASE)
    if not value:
        problem = "is empty"
    elif len(value) > MAX_CHARACTERS:
        problem = f"is longer than {MAX_CHARACTERS} characters"
    elif not re.fullmatch("[!-~]+", value):
        problem = "holds a space, a line break or a character that is not printable ASCII"
    else:
        return value
    raise InvalidCredentials(f"The {key} {problem}. {if_invalid}, and save it as one line of UTF-8.")


def why_not_json_object(data: bytes) -> str:
    """Says what keeps a key from being a JSON object, and where, as in "is empty". It quotes none of it."""
    try:
        json.loads(data)
    except json.JSONDecodeError as error:
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if not (before or after):
            return "is empty"
        if before.endswith(",") and after.startswith(("}", "]")):
            line = before.count("\n") + 1
            return f"is not valid JSON: remove the comma after the last value, in line {line}"
        cause = "it is cut short" if not after else error.msg.lower().removesuffix(" at")
        return f"is not valid JSON at line {error.lineno}, column {error.colno}: {cause}"
    except (ValueError, RecursionError):
        return "is not JSON text"
    return "is not a JSON object"


def read_token(secret: Mapping[str, bytes], *, prefix: str, if_missing: str, if_invalid: str) -> str:
    """Returns the bearer token under the key `token`. The arguments are those of `read_value`."""
    token = read_value(secret, "token", prefix=prefix, if_missing=if_missing, if_invalid=if_invalid)
    if not re.fullmatch("[-A-Za-z0-9._~+/:]+=*", token := token.strip("\"'")):
        raise InvalidCredentials(f"The token has a character that no token has. {if_invalid}.")
    return token


def token_claims(token: str, *, user_claim: str) -> tuple[str | None, datetime | None]:
    """Returns the user and the expiry that a JSON Web Token claims. Only its issuer can verify them."""
    from google.auth import jwt  # It is slow to import, and reading as the user does not need it.

    user = expires = None
    with suppress(ValueError, TypeError, KeyError, OverflowError, OSError, RecursionError):
        claims = jwt.decode(token, verify=False)  # type: ignore[no-untyped-call]
        if isinstance(name := claims.get(user_claim), str) and re.fullmatch("[!-~]{1,253}", name):
            user = name
        expires = datetime.fromtimestamp(claims["exp"], UTC)
    return user, expires


def misspelling_hint(secret: Mapping[str, bytes], key: str) -> str | None:
    """Returns advice if the Secret has the key only in another letter case or with another separator."""
    pattern = re.sub("[_.]", "[-_.]?", key)
    near = sorted(each for each in secret if re.fullmatch(pattern, each, re.IGNORECASE))
    return f"Rename its key {near[0]} to {key}." if near and key not in secret else None


def tls_context(secret: Mapping[str, bytes]) -> ssl.SSLContext | None:
    """Returns a context that trusts only the Secret's `ca.crt`, or None if the Secret has none."""
    if hint := misspelling_hint(secret, "ca.crt"):
        raise InvalidCredentials(f"The Secret has no key ca.crt. {hint}")
    if not (pem := secret.get("ca.crt", b"").decode("ascii", errors="ignore").strip()):
        return None
    context = network.tls_context()
    try:
        context.load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise InvalidCredentials(
            "The Secret's ca.crt is not a PEM certificate, which begins with -----BEGIN CERTIFICATE-----."
        ) from None
    return context
