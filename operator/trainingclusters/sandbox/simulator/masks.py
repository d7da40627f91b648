"""Google's `fields` parameter, such as `items(id,networkInterfaces/networkIP),nextPageToken`."""

import re
from collections import deque
from typing import Any

Mask = dict[str, "Mask"]  # "*" keeps everything at its level

EVERYTHING: Mask = {"*": {}}


def parse(text: str) -> Mask:
    if not text:
        return EVERYTHING
    tokens = deque([*re.findall(r"\w+|\S", text), ""])
    mask: Mask = {}
    _selections(tokens, mask, closer="")
    return mask


def apply(mask: Mask, value: Any) -> Any:
    if "*" in mask:
        return value
    if isinstance(value, list):
        return [apply(mask, item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: apply(mask[key], item) for key, item in value.items() if key in mask}
    return {key: item for key, item in kept.items() if item != {}}


def _selections(tokens: deque[str], mask: Mask, *, closer: str) -> None:
    separator = ","
    while separator == ",":
        branch, separator = mask, "/"
        while separator == "/":
            name = tokens.popleft()
            if not re.fullmatch(r"\w+|\*", name):
                raise ValueError(f"Invalid field selection at {name!r}")
            branch, separator = branch.setdefault(name, {}), tokens.popleft()
        if separator == "(":
            _selections(tokens, branch, closer=")")
            separator = tokens.popleft()
        else:
            branch["*"] = {}
    if separator != closer:
        raise ValueError(f"Invalid field selection at {separator!r}")
