"""Reads single values. TIR's types vary, and a value that cannot be read is None, never zero."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from trainingclusters.model.base import MAX_SIZE, to_second

ID = re.compile("0|[1-9][0-9]{0,18}")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?")


def fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def text(value: object) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    return str(value) if type(value) is int else None


def identifier(value: object) -> str | None:
    found = text(value)
    return found if found and ID.fullmatch(found) else None


def number(value: object) -> Decimal | None:
    if isinstance(value, str | int | float) and _NUMBER.fullmatch(written := str(value).strip()):
        return Decimal(written)
    return None


def size(value: object, rounded: Callable[[Decimal], int] = math.floor) -> int | None:
    """Reads a count or a size, rounded to a whole number.

    Returns None if it is negative or absurdly large.
    """
    found = number(value)
    return rounded(found) if found is not None and 0 <= found <= MAX_SIZE else None


def time(value: object) -> datetime | None:
    """Reads a time. One without a zone gives None, because TIR could mean UTC or Indian time."""
    if isinstance(value, str):
        with suppress(ValueError):
            if (found := datetime.fromisoformat(value)).tzinfo:
                return to_second(found)
    return None
