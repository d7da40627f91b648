"""Reads Google's JSON: an absent field is its default, and one of the wrong type is `Malformed`."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from trainingclusters.providers.errors import InvalidResponse, ProviderError
from trainingclusters.providers.limits import check_length

Json = dict[str, Any]

_INTEGER = re.compile(r"[0-9]{1,18}")
_ZONE = re.compile(r"[a-z]+(-[a-z0-9]+){2,4}")


class Malformed(ValueError):
    """A field has the wrong form. The argument names it in our own text, and never quotes the reply."""


def bad_field(error: Exception) -> str:
    if isinstance(error, Malformed):
        return str(error)
    if isinstance(error, ValidationError) and (path := error.errors()[0]["loc"]):
        return to_camel(str(path[0]))
    return "structure"


@contextmanager
def parsing(subject: str) -> Iterator[None]:
    """Turns any exception into an `InvalidResponse` that names the field and quotes none of the reply."""
    try:
        yield
    except ProviderError:
        raise
    except Exception as error:
        raise InvalidResponse(
            f"{subject} could not be parsed: its {bad_field(error)} is not as Google documents it."
            " `trainingclusters check --shapes -f SOURCE.yaml` prints what a bug report needs."
        ) from None


def child(parent: Json, *path: str) -> Json:
    for key in path:
        value = parent.get(key)
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise Malformed(key)
        parent = value
    return parent


def array(parent: Json, key: str, of: type = object) -> list[Any]:
    value = parent.get(key)
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(each, of) for each in value):
        raise Malformed(key)
    check_length(value, key)
    return value


def children(parent: Json, key: str) -> list[Json]:
    return array(parent, key, dict)


def mapping(parent: Json, key: str, of: type) -> Json:
    value = child(parent, key)
    if not all(isinstance(each, of) for each in value.values()):
        raise Malformed(key)
    return value


def text(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    if value is None or isinstance(value, str):
        return value or None
    raise Malformed(key)


def basename(parent: Json, key: str) -> str | None:
    """The last segment of a name that may be bare, a resource path or a URL."""
    value = text(parent, key)
    return (value and value.rpartition("/")[2]) or None


def name(parent: Json, key: str) -> str:
    if (value := basename(parent, key)) is None:
        raise Malformed(key)
    return value


def zone(parent: Json) -> str | None:
    return checked_zone(basename(parent, "zone"))


def checked_zone(value: str | None) -> str | None:
    # A zone goes into the paths and filters of later requests.
    if value is not None and not _ZONE.fullmatch(value):
        raise Malformed("zone")
    return value


def count(parent: Json, key: str) -> int:
    """Reads an int32, which Google sends as a number, or an int64, which it sends as a string."""
    value = parent.get(key)
    if value is None:
        return 0
    if not _INTEGER.fullmatch(str(value)):
        raise Malformed(key)
    return int(value)


def vm_id(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    return str(value) if type(value) is int else text(parent, key)


def flag(parent: Json, key: str) -> bool:
    value = parent.get(key)
    if value is not None and not isinstance(value, bool):
        raise Malformed(key)
    return bool(value)


def time(parent: Json, key: str) -> datetime | None:
    if (value := text(parent, key)) is None:
        return None
    try:
        parsed = datetime.fromisoformat(value)
        if parsed.tzinfo is not None:
            return parsed.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise Malformed(key)


def pack_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """Compresses rows of plain values to about a twentieth of the memory."""
    return zlib.compress(json.dumps(list(rows)).encode(), 1)


def unpack_rows(packed: bytes) -> list[list[Any]]:
    rows: list[list[Any]] = json.loads(zlib.decompress(packed))
    return rows
