"""Parses the service account key in a tenant's Secret, or in a --key-file. No message quotes any of it."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress

from trainingclusters.model.base import clip
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.http import json_object
from trainingclusters.providers.secrets import why_not_json_object

KEY = "key.json"
MAX_KEY_BYTES = 64 * 2**10
# This fits a 4096-bit key. The time to check a key grows as the cube of its size.
MAX_PEM_CHARACTERS = 3500
NEW_KEY = "Create one with: gcloud iam service-accounts keys create key.json --iam-account EMAIL"
_OTHER_TYPES = ("authorized_user", "external_account", "impersonated_service_account")


def service_account(secret: Mapping[str, bytes]) -> dict[str, str]:
    """Returns the fields that sign a request.

    The others are dropped, because `token_uri` or `universe_domain` would let a tenant redirect requests.
    """
    if KEY not in secret:
        found = clip(", ".join(sorted(secret)), 120) or "no keys"
        raise InvalidCredentials(
            f"The Secret needs the key {KEY}, spelled exactly so, and has {found}."
            f" Create it with --from-file={KEY}=PATH."
        )
    if len(secret[KEY]) > MAX_KEY_BYTES:
        raise InvalidCredentials(
            f"The key is over {MAX_KEY_BYTES // 2**10} KiB, which no real one is. {NEW_KEY}"
        )
    key = json_object(secret[KEY])
    if key is None:
        raise InvalidCredentials(_why_not_json(secret[KEY]))
    if key.get("type") != "service_account":
        found = f"the type {key['type']}" if key.get("type") in _OTHER_TYPES else "another type or none"
        raise InvalidCredentials(
            f"The key must have the type service_account, and has {found}."
            " Other identities work only as the operator's own, through --ambient-identity."
        )
    for field in ("client_email", "private_key"):
        if not isinstance(key.get(field), str) or not key[field]:
            raise InvalidCredentials(f"The key has no {field}. {NEW_KEY}")
    if len(str(key["private_key"])) > MAX_PEM_CHARACTERS:
        raise InvalidCredentials(f"The key's private_key is over the limit of 4096 bits. {NEW_KEY}")
    if not re.fullmatch(r"[!-?A-~]{1,128}@[-.A-Za-z0-9]{1,200}", str(key["client_email"])):
        raise InvalidCredentials(f"The key's client_email is not an e-mail address. {NEW_KEY}")
    signing = ("client_email", "private_key", "private_key_id")
    return {field: value for field in signing if isinstance(value := key.get(field), str)}


def _why_not_json(data: bytes) -> str:
    with suppress(ValueError):
        if json_object(base64.b64decode(data)):
            return (
                "The key is still in base64. Give the file as it is: in a Secret, put it under stringData,"
                " or encode it once under data."
            )
    return f"The key {why_not_json_object(data)}. It must be the file as Google gave it. {NEW_KEY}"
