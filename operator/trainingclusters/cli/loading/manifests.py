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

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000

Manifest = dict[str, Any]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # Two manifests without --- between them would otherwise be read as the second alone.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    problem = "a key is repeated. Remove it, or put --- between the objects"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Kubernetes has only JSON's types: to kubectl a date is a string, and so is a lone equals sign.
for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_manifests(filenames: Sequence[str]) -> list[Manifest]:
    manifests = []
    for name in filenames:
        try:
            manifests += parse_manifests(_content(name))
        except Fatal as error:
            raise Fatal(f"{'standard input' if name == '-' else name}: {error}") from None
    return manifests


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
        documents = [_as_json(each, counter) for each in _documents(content)]
        return [
            manifest
            for number, each in enumerate(documents, start=1)
            if each is not None
            for manifest in _objects(each, f"document {number}")
        ]
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise Fatal(
            f"{where} is not valid YAML or JSON: {_explain_yaml_error(str(error.problem), content)}."
        ) from None
    except yaml.YAMLError:
        raise Fatal("not text in UTF-8, or it holds a control character. Save it as UTF-8.") from None
    except (RecursionError, ValueError, KeyError):
        raise Fatal("nested too deeply, or a value does not fit its YAML type.") from None


def _explain_yaml_error(problem: str, content: bytes) -> str:
    if r"'\t'" in problem:
        return "indent with spaces, not tabs"
    # The parser may quote one character, a <token>, or a word from the file. A word must not be shown.
    problem = re.sub(r""" (['"])(?!<)\S{2,}\1""", "", problem)
    pasted = "\N{NO-BREAK SPACE}".encode() in content
    return problem + (". The file holds a no-break space: replace it with a plain one" if pasted else "")


def _documents(content: bytes) -> list[object]:
    # Try JSON first, as kubectl does: it may be indented with tabs, which YAML forbids.
    with suppress(ValueError):
        return [json.loads(content)]
    return list(yaml.load_all(content, _Loader))


def _as_json(value: object, counter: Iterator[int]) -> Any:
    """Returns the value as kubectl would send it: aliases expanded, string keys, no nulls, 1.0 as 1."""
    if next(counter) > MAX_VALUES:
        raise Fatal(f"over {MAX_VALUES:,} values once its aliases are expanded, which is the limit.")
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else json.dumps(key): _as_json(each, counter)
            for key, each in value.items()
            if each is not None
        }
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return [_as_json(each, counter) for each in value] if isinstance(value, list | tuple | set) else value


def _objects(document: object, where: str) -> Iterator[Manifest]:
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), str) for key in ("apiVersion", "kind")
    ):
        raise Fatal(f"{where} is not a Kubernetes object: it needs apiVersion and kind, spelled exactly so.")
    if document["kind"].endswith("List") and isinstance(items := document.get("items", []), list):
        for number, item in enumerate(items, start=1):
            yield from _objects(item, f"item {number} of {where}")
    elif not isinstance(document.get("metadata", {}), dict):
        raise Fatal(f"the metadata of {where} must be a mapping.")
    else:
        yield {"metadata": {}} | document
