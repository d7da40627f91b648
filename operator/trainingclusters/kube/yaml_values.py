"""Reads and writes YAML with the meaning that it has to kubectl.

The parser is libyaml, of which kubectl's is a port, so the two accept the same syntax. PyYAML's loaders are
not used on top of it, because they disagree with kubectl about values: `1:30` is the number 90 to them,
`2026-01-31` a date, and `n` and `1e3` text. They also refuse an anchor that is defined twice, build a whole
file before anything can limit its size, and crash the process on one that is nested deeply enough.
"""

import base64
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

MAX_VALUES = 500_000
MAX_DEPTH = 200
TOO_MANY_VALUES = f"it has over {MAX_VALUES:,} values, which is the limit"

_TAG = "tag:yaml.org,2002:"
_WORDS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")


def load_all(content: bytes, *, unique_keys: bool = False) -> Iterator[Any]:
    """Yields each document, made of JSON's types. It raises `yaml.YAMLError`.

    An alias is the same object as its anchor, so a small document can be huge to a caller that walks it.
    """
    # Joining files with `cat` leaves the byte order mark of each at the start of a line.
    content = content.replace("\n\N{BYTE ORDER MARK}".encode(), b"\n")
    events = yaml.parse(content, yaml.CSafeLoader)
    builder = _Builder(events, unique_keys=unique_keys)
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            yield builder.build(next(events))


def explain(error: yaml.YAMLError, content: bytes) -> str:
    """Says where `content` is wrong and why. It may hold credentials, so none of it is quoted."""
    if not (isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark)):
        return "not text in UTF-8, or it holds a control character. Save it as UTF-8."
    # libyaml's own descriptions are fixed sentences, which do not name the usual causes.
    problem, line = error.problem, b"".join(content.splitlines()[mark.line : mark.line + 1])
    if re.match(b" *\t", line):
        problem = "indent with spaces, not tabs"
    elif line.startswith(b"```"):
        problem = "remove the ``` that was copied with it"
    elif "\N{NO-BREAK SPACE}".encode() in content:
        problem = f"{problem}. The file holds a no-break space: replace it with a plain one"
    return f"line {mark.line + 1}, column {mark.column + 1} cannot be read as YAML or JSON: {problem}."


def dump(value: object) -> str:
    """Returns YAML that means the same to kubectl and to PyYAML."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", data, style=None if _unquoted(data) is data else "'")


_Dumper.add_representer(str, _Dumper.represent_str)


class _Builder:
    """Turns the parser's events into values."""

    def __init__(self, events: Iterator[yaml.Event], *, unique_keys: bool) -> None:
        self._events, self._unique_keys = events, unique_keys
        self._anchors: dict[str | None, Any] = {}
        self._count = 0

    def build(self, event: Any, depth: int = 0) -> Any:
        """Returns the value that begins with this event, and consumes the rest of its events."""
        self._count += 1
        if self._count > MAX_VALUES:
            raise _error(TOO_MANY_VALUES, event)
        if depth > MAX_DEPTH:
            raise _error("it is nested too deeply", event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error("an alias has no anchor before it. Quote text that begins with *", event)
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build(each, depth + 1) for each in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        seen = set()
        for event in self._children():
            key, value = self.build(event, depth), self.build(next(self._events), depth)
            if isinstance(key, dict | list):
                raise _error("a key is not text. Fill in a template's {{ }}, or quote it", event)
            if key == "<<":
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _error("only a mapping can be merged with <<", event)
                    self._count += len(merged)
                    mapping |= merged
                continue
            name = key if isinstance(key, str) else str(key).lower()
            if self._unique_keys and name in seen:
                raise _error("a key is repeated. Remove it, or put --- between the objects", event)
            seen.add(name)
            mapping[name] = value
        return mapping


def _scalar(event: yaml.ScalarEvent) -> object:
    text, tag = event.value, (event.tag or "").removeprefix(_TAG)
    if not tag:
        return text if event.style else _unquoted(text)
    if tag in ("str", "timestamp"):
        return text
    if tag in ("null", "bool", "int", "float") and (value := _unquoted(text)) is not text:
        return value
    if tag == "binary":
        with suppress(ValueError):
            return base64.b64decode(text).decode(errors="replace")
    # kubectl drops a tag that it does not know, and with it the start of a password such as `!abc def`.
    raise _error("a value does not fit its tag. Quote text that begins with !", event)


def _unquoted(text: str) -> object:
    """Returns what a scalar without quotes stands for: null, a boolean, a number, or else the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = re.sub("(?<=[0-9])_(?=[0-9])", "", text) if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _DECIMAL.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
