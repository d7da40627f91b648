"""Label selectors, for clusters that are read with -f and so have no API server to apply one."""

import re
from collections.abc import Callable, Mapping

import typer

from trainingclusters.api.names import LABEL_KEY, LABEL_VALUE

Labels = Mapping[str, str]

_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{LABEL_KEY})|(?P<key>{LABEL_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{LABEL_VALUE})|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)\s*"
)


def parse(text: str) -> Callable[[Labels], bool]:
    terms = [_term(each) for each in re.split(r",(?![^()]*\))", text)] if text.strip() else []
    return lambda labels: all(term(labels) for term in terms)


def _term(text: str) -> Callable[[Labels], bool]:
    if not (found := _TERM.fullmatch(text)):
        raise typer.BadParameter(f"{text!r} is not KEY, !KEY, KEY=A, KEY!=A or KEY in (A,B)", param_hint="-l")
    if not (operator := found["sign"] or found["word"]):
        return lambda labels: found["key"] in labels if found["key"] else found["absent"] not in labels
    values = {each.strip() for each in (found["value"] if found["sign"] else found["values"]).split(",")}
    return lambda labels: (labels.get(found["key"]) in values) == (operator in ("=", "==", "in"))
