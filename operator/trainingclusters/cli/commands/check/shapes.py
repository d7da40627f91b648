"""Records the keys and types of a provider's replies, without their values, for a public bug report.

A key can be data too: a label, the ID of a resource, or a credential that the provider echoes. Such a key is
shown as `*`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version

from trainingclusters.cli.commands.check.document import Check, FailedStep, Shape, ShapeList
from trainingclusters.providers.http import Reply

ANY = "*"
MAX_DEPTH = 16

# A field's name is words with at most one short number, as in ipv4. IDs, addresses and tokens are not.
_FIELD_NAME = re.compile(r"(?=.{1,48}\Z)@?[A-Za-z_]+([0-9]{1,3}[A-Za-z_]+|(?<!_)[0-9])?")
# The names of the maps whose keys a user or a provider chooses.
_MAP = re.compile(
    r"(labels?|annotations|tags|resources|metadata|map|env|variables|_?by_?[a-z]+"
    r"|selector|attributes|options|parameters|capacity|allocatable|limits|requests)\Z",
    re.I,
)
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}

JsonPath = tuple[str | None, ...]
"""The keys that lead to a value. None stands for the items of an array."""


class ShapeRecorder:
    def __init__(self) -> None:
        self._replies: dict[tuple[str, int], dict[JsonPath, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._names: set[str] = set()
        self._credentials: set[str] = set()

    def add(self, reply: Reply) -> None:
        request = reply.request
        sent = [value for key, value in request.params if key == "apikey"]
        sent += [
            value.split()[-1] for key, value in request.headers.items() if key.lower() == "authorization"
        ]
        self._credentials.update(each.lower() for each in sent)
        fields = self._replies[f"{request.service} {request.operation}", reply.status]
        try:
            document = json.loads(reply.body)
        except (ValueError, RecursionError):
            fields[()].add("not JSON" if reply.body else "empty")
            return
        for path, value in _walk(document, ()):
            fields[path].add(_TYPES.get(type(value), "null"))
            if isinstance(value, str) and path and re.search("(name|id)s?$", str(path[-1]), re.I):
                self._names.add(value.rpartition("/")[2])

    def build_document(self, check: Check) -> ShapeList:
        replies = []
        for (call, status), fields in sorted(self._replies.items()):
            merged: dict[str, set[str]] = defaultdict(set)
            for path, types in fields.items():
                merged["".join(map(self._segment, path)) or "."] |= types
            # Leave out objects and arrays whose own fields are shown.
            parents = {re.sub(r"(\.[^.\[]+|\[\])\Z", "", path) or "." for path in merged if path != "."}
            shown = {
                path: tuple(sorted(types))
                for path, types in sorted(merged.items())
                if path not in parents or types not in ({"object"}, {"array"})
            }
            replies.append(Shape(call=call, http_status=status, fields=shown))
        failures = (
            FailedStep(provider=source.provider, step=step.name, reason=step.reason)
            for source in check.sources
            for step in source.steps
            if step.result == "Failed"
        )
        return ShapeList(
            version=version("trainingclusters"),
            failures=tuple(dict.fromkeys(failures)),
            replies=tuple(replies),
        )

    def _segment(self, key: str | None) -> str:
        if key is None:
            return "[]"
        lower = key.lower()
        secret = any(each in lower or (len(lower) >= 8 and lower in each) for each in self._credentials)
        # A key that occurs elsewhere as a name or an ID is data, and is hidden.
        return f".{ANY if secret or key in self._names else key}"


def _walk(value: object, path: JsonPath, field: str = "") -> Iterator[tuple[JsonPath, object]]:
    """`field` is the key that holds the value, which `path` may hide."""
    yield path, value
    if len(path) >= MAX_DEPTH:
        return
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, (*path, None))
    elif isinstance(value, dict):
        named = {key for key in value if _FIELD_NAME.fullmatch(key)}
        # An object with @type is a message, whatever field holds it.
        is_map = bool(_MAP.search(field)) and "@type" not in value
        if is_map or 2 * len(named) <= len(value):
            named = set()
        for key, item in value.items():
            yield from _walk(item, (*path, key if key in named else ANY), key)
