"""Reads Kubernetes objects from a user's files, as kubectl would.

The files can hold credentials, so no message quotes a value from them.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from trainingclusters.errors import Fatal
from trainingclusters.kube import yaml_values

MAX_BYTES = 4 * 2**20
SUFFIXES = (".json", ".yaml", ".yml")

Manifest = dict[str, Any]


def read_manifests(filenames: Sequence[str]) -> list[Manifest]:
    """Reads the values of -f. Each is a file, a directory, `-`, or several of them with commas between."""
    manifests = []
    for name in (file for value in filenames for each in value.split(",") for file in _files(each)):
        try:
            manifests += parse_manifests(_content(name))
        except Fatal as error:
            raise Fatal(f"{'standard input' if name == '-' else name}: {error}") from None
    return manifests


def _files(name: str) -> list[str]:
    """Returns the manifests in a directory, or else the name itself."""
    if not name:
        raise Fatal("-f was given an empty name. If that came from a variable, set it.")
    if re.match("https?://", name):
        raise Fatal("-f takes no URL, because a source decides where your credentials are sent. Download it.")
    try:
        if name == "-" or not Path(name).is_dir():
            return [name]
        found = sorted(
            str(each) for each in Path(name).iterdir() if each.suffix in SUFFIXES and each.is_file()
        )
    except OSError as error:
        raise Fatal(f"{name}: {error.strerror}.") from None
    if not found:
        raise Fatal(f"{name}: no file in this directory ends in {', '.join(SUFFIXES)}.")
    return found


def _content(name: str) -> bytes:
    try:
        if name == "-":
            return sys.stdin.buffer.read(MAX_BYTES + 1)
        with Path(name).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Fatal(f"{error.strerror}.") from None


def parse_manifests(content: bytes) -> list[Manifest]:
    if len(content) > MAX_BYTES:
        raise Fatal(f"over {MAX_BYTES // 2**20} MiB, which is the limit.")
    try:
        counter = count()
        documents = [_as_sent(each, counter) for each in _documents(content)]
        return [
            manifest
            for number, each in enumerate(documents, start=1)
            if each is not None
            for manifest in _objects(each, f"document {number}")
        ]
    except yaml.YAMLError as error:
        raise Fatal(yaml_values.explain(error, content)) from None
    except RecursionError:
        raise Fatal("it is nested too deeply.") from None


def _documents(content: bytes) -> list[object]:
    # Try JSON first, as kubectl does. Unlike YAML, it needs no --- between objects.
    with suppress(ValueError):
        return list(_json_values(content.decode(json.detect_encoding(content))))
    # Two manifests without --- between them would be read as the second alone, if a key could be repeated.
    return list(yaml_values.load_all(content, unique_keys=True))


def _json_values(text: str) -> Iterator[object]:
    """Yields the values that follow each other in the text, as `jq` prints them."""
    decoder, not_space, at = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := not_space.search(text, at):
        value, at = decoder.raw_decode(text, start.start())
        yield value


def _as_sent(value: object, counter: Iterator[int]) -> Any:
    """Returns the value as kubectl would send it: with its aliases expanded, no nulls, and 1.0 as 1."""
    if next(counter) > yaml_values.MAX_VALUES:
        raise Fatal(f"{yaml_values.TOO_MANY_VALUES}. What an alias repeats counts each time.")
    if isinstance(value, dict):
        return {key: _as_sent(each, counter) for key, each in value.items() if each is not None}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return [_as_sent(each, counter) for each in value] if isinstance(value, list) else value


def _objects(document: object, where: str) -> Iterator[Manifest]:
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), str) for key in ("apiVersion", "kind")
    ):
        raise Fatal(f"{where} is not a Kubernetes object: it needs apiVersion and kind, spelled exactly so.")
    if document["kind"].endswith("List") and isinstance(items := document.get("items", []), list):
        # The API server leaves the kind out of the items of a list such as SecretList.
        implied = {
            "apiVersion": document["apiVersion"],
            "kind": document["kind"].removesuffix("List") or None,
        }
        for number, item in enumerate(items, start=1):
            yield from _objects(
                implied | item if isinstance(item, dict) else item, f"item {number} of {where}"
            )
    elif not isinstance(document.get("metadata", {}), dict):
        raise Fatal(f"the metadata of {where} must be a mapping.")
    else:
        yield {"metadata": {}} | document
