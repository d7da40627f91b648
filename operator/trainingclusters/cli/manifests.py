"""Finds the sources and their Secrets in a user's files, and refuses what the API server would.

The files can hold credentials, so no message quotes a value from them.
"""

import base64
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from trainingclusters.api.base import API_VERSION, GROUP, explain_spec
from trainingclusters.api.kinds import KINDS, SOURCE
from trainingclusters.api.names import LABEL_KEY, LABEL_VALUE, OBJECT_NAME
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.errors import Failure
from trainingclusters.reconcile.words import some

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000

Manifest = dict[str, Any]

_FIELDS = {"apiVersion", "kind", "metadata", "spec", "status"}
_METADATA = {
    *("name", "generateName", "namespace", "labels", "annotations", "ownerReferences", "finalizers"),
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
}
_PLAINER = {
    "Extra inputs are not permitted": "unknown field",
    "Input should be a valid string": "must be a string, so put a number or a word such as true in quotes",
}


@dataclass(frozen=True, kw_only=True)
class Declared:
    name: str
    namespace: str | None
    spec: SourceSpec
    secret: Mapping[str, bytes] | None = field(repr=False)
    """The data of the Secret that it names, if that is in the files."""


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


def read(filenames: Sequence[str]) -> list[Declared]:
    manifests = []
    for name in filenames:
        try:
            manifests += parse(_content(name))
        except Failure as error:
            raise Failure(f"{'standard input' if name == '-' else name}: {error}") from None
    return sources(manifests)


def _content(name: str) -> bytes:
    try:
        if name == "-":
            return sys.stdin.buffer.read(MAX_BYTES + 1)
        with Path(name).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Failure(f"{error.strerror}.") from None


def parse(content: bytes) -> list[Manifest]:
    if len(content) > MAX_BYTES:
        raise Failure(f"over {MAX_BYTES // 2**20} MiB, which is the limit.")
    try:
        counter = count()
        documents = [_plain(each, counter) for each in _documents(content)]
        return [
            manifest
            for number, each in enumerate(documents, start=1)
            if each is not None
            for manifest in _objects(each, f"document {number}")
        ]
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise Failure(f"{where} is not valid YAML or JSON: {_cause(str(error.problem), content)}.") from None
    except yaml.YAMLError:
        raise Failure("not text in UTF-8, or it holds a control character. Save it as UTF-8.") from None
    except (RecursionError, ValueError, KeyError):
        raise Failure("nested too deeply, or a value does not fit its YAML type.") from None


def _cause(problem: str, content: bytes) -> str:
    if r"'\t'" in problem:
        return "indent with spaces, not tabs"
    # The parser quotes a single character, the name of a <token>, or a word from the file.
    problem = re.sub(r""" (['"])(?!<)\S{2,}\1""", "", problem)
    pasted = "\N{NO-BREAK SPACE}".encode() in content
    return problem + (". The file holds a no-break space: replace it with a plain one" if pasted else "")


def _documents(content: bytes) -> list[object]:
    # As kubectl does: JSON may be indented with tabs, which YAML forbids.
    with suppress(ValueError):
        return [json.loads(content)]
    return list(yaml.load_all(content, _Loader))


def _plain(value: object, counter: Iterator[int]) -> Any:
    """As the API server would have it: aliases expanded, keys as strings, and null fields dropped."""
    if next(counter) > MAX_VALUES:
        raise Failure(f"over {MAX_VALUES:,} values once its aliases are expanded, which is the limit.")
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else json.dumps(key): _plain(each, counter)
            for key, each in value.items()
            if each is not None
        }
    return [_plain(each, counter) for each in value] if isinstance(value, list | tuple | set) else value


def _objects(document: object, where: str) -> Iterator[Manifest]:
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), str) for key in ("apiVersion", "kind")
    ):
        raise Failure(
            f"{where} is not a Kubernetes object: it needs apiVersion and kind, spelled exactly so."
        )
    if document["kind"].endswith("List") and isinstance(items := document.get("items", []), list):
        for number, item in enumerate(items, start=1):
            yield from _objects(item, f"item {number} of {where}")
    elif not isinstance(document.get("metadata", {}), dict):
        raise Failure(f"the metadata of {where} must be a mapping.")
    else:
        yield {"metadata": {}} | document


def sources(manifests: Sequence[Manifest]) -> list[Declared]:
    kinds = [kind.name for kind in KINDS]
    found = []
    for manifest in manifests:
        ours = manifest["apiVersion"].lower().startswith(f"{GROUP}/")
        if ours and manifest["kind"] not in kinds:
            raise Failure(
                f"{GROUP} has no kind {manifest['kind']}. It has {some(kinds)}, spelled exactly so."
            )
        if manifest["kind"] == SOURCE.name:
            found.append(_source(manifest, manifests))
    if not found:
        others = some(sorted({each["kind"] for each in manifests}))
        raise Failure(
            f"There is no {SOURCE.name} to check: found {f'only {others}' if others else 'nothing'}."
        )
    return found


def _source(manifest: Manifest, manifests: Sequence[Manifest]) -> Declared:
    name, namespace = manifest["metadata"].get("name"), manifest["metadata"].get("namespace") or None
    problems = list(_envelope_problems(manifest))
    try:
        spec = SourceSpec.model_validate_json(
            json.dumps(manifest.get("spec", {})), strict=True, extra="forbid", by_name=False
        )
        problems += _spec_problems(spec)
    except ValidationError as error:
        problems.append(re.sub("|".join(_PLAINER), lambda found: _PLAINER[found[0]], explain_spec(error)))
    if problems:
        raise Failure(f"{SOURCE.name} {name or 'without a name'} is not valid: {'; '.join(problems)}")
    secret = _secret(spec.secret_ref.name, namespace, manifests) if spec.secret_ref else None
    return Declared(name=name, namespace=namespace, spec=spec, secret=secret)


def _envelope_problems(manifest: Manifest) -> Iterator[str]:
    metadata = manifest["metadata"]
    if manifest["apiVersion"] != API_VERSION:
        yield f"apiVersion: must be {API_VERSION}"
    yield from (f"{key}: unknown field" for key in sorted(manifest.keys() - _FIELDS))
    yield from (f"metadata.{key}: unknown field" for key in sorted(metadata.keys() - _METADATA))
    for key, value in (("name", metadata.get("name")), ("namespace", metadata.get("namespace") or "default")):
        if not isinstance(value, str) or len(value) > 63 or not re.fullmatch(OBJECT_NAME, value):
            yield f"metadata.{key}: must be a string of up to 63 lower-case letters, digits and hyphens"
    for key in ("labels", "annotations"):
        values = metadata.get(key, {})
        if not isinstance(values, dict) or not all(isinstance(each, str) for each in values.values()):
            yield f"metadata.{key}: must be a mapping of strings"
        elif not all(re.fullmatch(LABEL_KEY, each if key == "labels" else each.lower()) for each in values):
            yield f"metadata.{key}: keys must be written like team or example.com/team"
        elif key == "labels" and not all(
            len(v) <= 63 and re.fullmatch(LABEL_VALUE, v) for v in values.values()
        ):
            yield "metadata.labels: values must be up to 63 letters, digits, hyphens, dots and underscores"


def _spec_problems(spec: SourceSpec) -> Iterator[str]:
    """The rules that the CRD has and the model leaves to it."""
    sets = {
        "locations": spec.locations,
        "details": spec.details,
        "tir.serviceTypes": spec.tir.service_types if spec.tir else (),
    }
    yield from (
        f"spec.{name}: has a value twice" for name, each in sets.items() if len(set(each)) < len(each)
    )


def _secret(name: str, namespace: str | None, manifests: Sequence[Manifest]) -> dict[str, bytes] | None:
    named = {
        str(each["metadata"].get("namespace") or ""): each
        for each in manifests
        if (each["apiVersion"], each["kind"], each["metadata"].get("name")) == ("v1", "Secret", name)
    }
    # An object without a namespace goes wherever kubectl's -n says, which may be where the other is.
    secret = named.get(namespace or "") or named.get("")
    if secret is None and namespace is None and len(named) == 1:
        (secret,) = named.values()
    if secret is None:
        return None
    if unknown := sorted(
        secret.keys() - {"apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"}
    ):
        raise Failure(f"Secret {name} is not valid: {unknown[0]}: unknown field")
    data = {}
    for section in ("data", "stringData"):
        values = secret.get(section, {})
        if not isinstance(values, dict) or not all(isinstance(each, str) for each in values.values()):
            raise Failure(f"Secret {name} is not valid: {section}: must be a mapping of strings")
        for key, value in values.items():
            data[key] = (
                value.encode(errors="replace") if section == "stringData" else _decoded(name, key, value)
            )
    return data


def _decoded(secret: str, key: str, value: str) -> bytes:
    try:
        return base64.b64decode(re.sub("[\r\n]", "", value), validate=True)
    except ValueError:
        raise Failure(
            f"Secret {secret} is not valid: data.{key}: not base64. Plain text goes under stringData."
        ) from None
