"""The part of Monitoring's and Logging's filter language that is simulated: comparisons joined by AND."""

import json
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime

MAX_ONE_OF_VALUES = 100
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\w./-]+|=~|>=|!=|\S')
ORDERINGS = {">=": operator.ge, "<": operator.lt}


class Filter:
    """A parsed filter. Raises ValueError for one that is invalid, or that uses syntax not simulated."""

    def __init__(self, text: str) -> None:
        self.values: dict[str, list[str]] = {}  # what each field is compared with
        self.allowed: dict[str, set[str]] = {}  # for `=` and `one_of`, the only values that can match
        self._tests: list[tuple[str, Callable[[str], bool]]] = []
        self._tokens = deque(TOKEN.findall(text))
        while self._tokens:
            if self._tests:
                self._accept("AND")  # a space means the same
            self._parse_comparison()

    def matches(self, fields: Mapping[str, str]) -> bool:
        return all(test(fields.get(name, "")) for name, test in self._tests)

    def _parse_comparison(self) -> None:
        name = self._take()
        if not name[0].isalpha():
            raise ValueError(f"Expected a field in the filter, not {name!r}")
        comparison = self._take()
        function = next((each for each in ("one_of", "starts_with") if self._accept(each)), "")
        values = self._arguments() if function else [self._literal()]
        self.values.setdefault(name, []).extend(values)
        self._tests.append((name, _test(comparison, function, values)))
        if comparison == "=" and function != "starts_with":
            self.allowed[name] = set(values)

    def _arguments(self) -> list[str]:
        self._expect("(")
        values = [self._literal()]
        while self._accept(","):
            values.append(self._literal())
        self._expect(")")
        return values

    def _literal(self) -> str:
        token = self._take()
        # An escape that JSON lacks, such as the `\.` of a regular expression, stands for itself.
        escaped = re.sub(r"\\(.)", lambda m: m[0] if m[1] in '"\\' else "\\" + m[0], token)
        return str(json.loads(escaped)) if token.startswith('"') else token

    def _take(self) -> str:
        if not self._tokens:
            raise ValueError("The filter ends too early")
        return str(self._tokens.popleft())

    def _accept(self, token: str) -> bool:
        return bool(self._tokens and self._tokens[0] == token and self._take())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError(f"Expected {token!r} in the filter")


def _test(comparison: str, function: str, values: list[str]) -> Callable[[str], bool]:
    if function == "one_of" and len(values) > MAX_ONE_OF_VALUES:
        raise ValueError(f"one_of takes at most {MAX_ONE_OF_VALUES} values")
    if comparison == "=":
        if function == "starts_with":
            return lambda text: text.startswith(tuple(values))
        return frozenset(values).__contains__
    if comparison == "!=":
        return lambda text: text != values[0]
    if comparison == ":":
        return lambda text: values[0] in text
    if comparison == "=~":
        try:
            pattern = re.compile(values[0])
        except re.error as problem:
            raise ValueError(f"Invalid regular expression in the filter: {problem}") from problem
        return lambda text: bool(pattern.search(text))
    if comparison in ORDERINGS:  # simulated for timestamps only
        bound = parse_time(values[0])
        return lambda text: bool(text and ORDERINGS[comparison](parse_time(text), bound))
    raise ValueError(f"Could not parse the filter at {comparison!r}")


def parse_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if not time.tzinfo:
        raise ValueError(f"The time {text!r} has no offset")
    return time
