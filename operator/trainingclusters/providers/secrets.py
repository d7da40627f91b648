"""Reads a value from a Secret as people really save it."""

import re
import ssl
from collections.abc import Mapping

from trainingclusters import network
from trainingclusters.providers.errors import InvalidCredentials

MAX_CHARACTERS = 8192
BEARER_PREFIX = r"bearer(\s+|$)"
REDACTED = "[redacted]"
"""Stands in for a credential that a provider has sent back."""


def read_value(
    secret: Mapping[str, bytes], key: str, *, prefix: str, if_missing: str, if_invalid: str
) -> str:
    """The value without white space around it, or a `prefix` such as Bearer that was copied along with it.

    `if_missing` is the advice for a missing key, and `if_invalid` for a bad value.
    """
    if key not in secret:
        raise InvalidCredentials(
            f"The Secret has no key {key}. {misspelling_hint(secret, key) or if_missing}"
        )
    # "replace", because a decoding error would carry the value.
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
    raise InvalidCredentials(f"The Secret's {key} {problem}. {if_invalid}, and save it as one line of UTF-8.")


def misspelling_hint(secret: Mapping[str, bytes], key: str) -> str | None:
    """What to do, if the Secret has the key only in another letter case or with another separator."""
    pattern = re.sub("[_.]", "[-_.]?", key)
    near = sorted(each for each in secret if re.fullmatch(pattern, each, re.IGNORECASE))
    return f"Rename its key {near[0]} to {key}." if near and key not in secret else None


def tls_context(secret: Mapping[str, bytes]) -> ssl.SSLContext | None:
    """A context that trusts only the certificates in the key `ca.crt`. None if it has none."""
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
