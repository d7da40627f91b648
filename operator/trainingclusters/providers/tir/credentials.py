"""Reads the two values of a TIR Secret, and redacts them from whatever TIR sends back."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote

from trainingclusters.providers import secrets
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.http import json_object

MAX_DEPTH = 32
_SHORT_LENGTH = 8


def _pattern(value: str) -> str:
    """Matches a credential. A short one must be a whole word, or a key `Not` would garble `NotReady`."""
    return rf"(?<!\w){re.escape(value)}(?!\w)" if len(value) < _SHORT_LENGTH else re.escape(value)


@dataclass(frozen=True, kw_only=True)
class Credentials:
    api_key: str = field(repr=False)
    auth_token: str = field(repr=False)

    @cached_property
    def digest(self) -> str:
        # Hash both values, so that knowing a tenant's key alone is not enough to spend its request budget.
        return hashlib.sha256(f"{self.api_key} {self.auth_token}".encode()).hexdigest()

    @cached_property
    def _secret_pattern(self) -> re.Pattern[str]:
        plain = (self.api_key, self.auth_token)
        forms = {*plain, *(quote(each, safe=safe) for each in plain for safe in ("", "/"))}
        # Longest first, in case one value begins with the other.
        return re.compile("|".join(map(_pattern, sorted(forms, key=len, reverse=True))), re.IGNORECASE)

    def redact(self, value: object, depth: int = MAX_DEPTH) -> object:
        """Removes the credentials and `created_by` from a JSON value, so that no parser can leak them."""
        if isinstance(value, str):
            return self._secret_pattern.sub(secrets.REDACTED, value)
        if depth == 0:
            return None
        if isinstance(value, list):
            return [self.redact(each, depth - 1) for each in value]
        if isinstance(value, dict):
            return {
                self.redact(key): self.redact(each, depth - 1)
                for key, each in value.items()
                if key != "created_by"
            }
        return value


def from_secret(secret: Mapping[str, bytes]) -> Credentials:
    return Credentials(api_key=_value(secret, "api_key"), auth_token=_value(secret, "auth_token"))


def _value(secret: Mapping[str, bytes], key: str) -> str:
    if_missing, if_invalid = "TIR needs both api_key and auth_token.", "Copy it again from the TIR console"
    return secrets.read_value(
        secret, key, prefix=secrets.BEARER_PREFIX, if_missing=if_missing, if_invalid=if_invalid
    )


def secret_from_config(content: bytes | None) -> dict[str, bytes]:
    expected = "the JSON config that TIR's console offers for an API token, with api_key and auth_token"
    if content is None:
        raise InvalidCredentials(f"TIR needs --key-file: {expected}.")
    if (config := json_object(content)) is None:
        raise InvalidCredentials(
            f"The key file {secrets.why_not_json_object(content)}. It must be {expected}."
        )
    values = {key: config.get(key) for key in ("api_key", "auth_token")}
    secret = {key: value.encode(errors="replace") for key, value in values.items() if isinstance(value, str)}
    if missing := [key for key in values if key not in secret]:
        raise InvalidCredentials(f"The key file has no {missing[0]} in quotes. It must be {expected}.")
    return secret
