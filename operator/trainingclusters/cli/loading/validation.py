"""Finds the sources and their Secrets among a user's manifests, and refuses what the API server would.

The models of the kinds, from which the CRDs are generated, do the checking. They are lenient by default, so
that they can open what a later release has stored. Here they are run as strictly as `kubectl apply` is. The
files can hold credentials, so no message quotes a value from them.
"""

import base64
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, ValidationError
from pydantic_core import ErrorDetails

from trainingclusters.api.kinds import ALL_KINDS, SOURCE
from trainingclusters.api.names import DNS_LABEL, LABEL_KEY, LABEL_VALUE, MAX_LABEL_PREFIX, OBJECT_NAME
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.loading.manifests import Manifest
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.errors import Fatal
from trainingclusters.model.base import API_VERSION, GROUP, Model, matches
from trainingclusters.wording import join_truncated

M = TypeVar("M", bound=Model)

_NAME = "must be a string of up to 63 lower-case letters, digits and hyphens"
_VALUE = "must be a string of up to 63 letters, digits, hyphens, dots and underscores"
_KEY = rf"(?![^/]{{{MAX_LABEL_PREFIX + 1}}}){LABEL_KEY}"

# Our words for pydantic's types of error.
_MESSAGES = {
    "extra_forbidden": "unknown field",
    "missing": "is required",
    "string_type": "must be a string, so put a number or a word such as true in quotes",
    "int_type": "must be a whole number without quotes",
    "bool_type": "must be true or false without quotes",
    "tuple_type": "must be a list",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
}


def _keys_match(pattern: str) -> AfterValidator:
    def check(mapping: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(pattern, key) for key in mapping):
            raise ValueError("keys must be written like team or example.com/team")
        return mapping

    return AfterValidator(check)


def _only_strings(value: object) -> object:
    """Puts the error on the whole mapping and names no key, as a typing error can put a secret in a key."""
    if not (isinstance(value, dict) and all(isinstance(each, str) for each in value.values())):
        raise ValueError("must be a mapping of strings")
    return value


class _Metadata(Model):
    name: Annotated[str, matches(f"(?!.{{64}}){OBJECT_NAME}", _NAME)]
    namespace: Annotated[str, matches(f"({DNS_LABEL})?", _NAME)] = ""
    labels: Annotated[
        dict[str, Annotated[str, matches(f"(?!.{{64}}){LABEL_VALUE}", _VALUE)]], _keys_match(_KEY)
    ] = {}
    annotations: Annotated[dict[str, str], _keys_match(f"(?ai:{_KEY})")] = {}
    # The output of `kubectl get` has these too. They are allowed, and not used.
    generate_name: Any = None
    owner_references: Any = None
    finalizers: Any = None
    uid: Any = None
    resource_version: Any = None
    generation: Any = None
    self_link: Any = None
    creation_timestamp: Any = None
    managed_fields: Any = None
    deletion_timestamp: Any = None
    deletion_grace_period_seconds: Any = None


class _SourceManifest(Model):
    api_version: Annotated[str, matches(re.escape(API_VERSION), f"must be {API_VERSION}")]
    kind: str
    metadata: _Metadata
    spec: SourceSpec
    status: Any = None


class _SecretManifest(Model):
    api_version: str
    kind: str
    metadata: Any
    type: Any = None
    immutable: Any = None
    data: Annotated[Any, AfterValidator(_only_strings)] = {}
    string_data: Annotated[Any, AfterValidator(_only_strings)] = {}


def local_sources(manifests: Sequence[Manifest]) -> list[LocalSource]:
    """Returns each source among the manifests, with its Secret if that is among them too."""
    kinds = [kind.name for kind in ALL_KINDS]
    found = []
    for manifest in manifests:
        ours = manifest["apiVersion"].lower().startswith(f"{GROUP}/")
        if ours and manifest["kind"] not in kinds:
            raise Fatal(
                f"{GROUP} has no kind {manifest['kind']}. It has {join_truncated(kinds)}, spelled exactly so."
            )
        if manifest["kind"] == SOURCE.name:
            found.append(_source(manifest, manifests))
    if not found:
        others = join_truncated(sorted({each["kind"] for each in manifests}))
        raise Fatal(
            f"There is no {SOURCE.name} in the files: found {f'only {others}' if others else 'nothing'}."
        )
    return found


def _source(manifest: Manifest, manifests: Sequence[Manifest]) -> LocalSource:
    try:
        source = _validate_strictly(_SourceManifest, manifest)
    except ValidationError as error:
        name = manifest["metadata"].get("name") or "without a name"
        raise Fatal(f"{SOURCE.name} {name} is not valid: {'; '.join(_problems(error))}") from None
    spec, namespace = source.spec, source.metadata.namespace or None
    secret = _secret(spec.secret_ref.name, namespace, manifests) if spec.secret_ref else None
    return LocalSource(name=source.metadata.name, namespace=namespace, spec=spec, secret=secret)


def _secret(name: str, namespace: str | None, manifests: Sequence[Manifest]) -> dict[str, bytes] | None:
    named = {
        str(each["metadata"].get("namespace") or ""): each
        for each in manifests
        if (each["apiVersion"], each["kind"], each["metadata"].get("name")) == ("v1", "Secret", name)
    }
    # An object without a namespace goes wherever kubectl's -n says, so it may match any namespace.
    secret = named.get(namespace or "") or named.get("")
    if secret is None and namespace is None and len(named) == 1:
        (secret,) = named.values()
    if secret is None:
        return None
    try:
        valid = _validate_strictly(_SecretManifest, secret)
    except ValidationError as error:
        raise Fatal(f"Secret {name} is not valid: {_problems(error)[0]}") from None
    decoded = {key: _decoded(name, key, value) for key, value in valid.data.items()}
    return decoded | {key: each.encode(errors="replace") for key, each in valid.string_data.items()}


def _decoded(secret: str, key: str, value: str) -> bytes:
    try:
        return base64.b64decode(re.sub("[\r\n]", "", value), validate=True)
    except ValueError:
        raise Fatal(
            f"Secret {secret} is not valid: data.{key}: not base64. Plain text goes under stringData."
        ) from None


def _validate_strictly(model: type[M], manifest: Manifest) -> M:
    # As JSON, because only there does strict mode take a list for a tuple, and a string for an enum.
    text = json.dumps(manifest, ensure_ascii=False).encode(errors="replace")
    return model.model_validate_json(text, strict=True, extra="forbid", by_alias=True, by_name=False)


def _problems(error: ValidationError) -> list[str]:
    """Returns each field at fault, and why."""
    errors = error.errors()
    # A list whose only item is invalid is also reported as too short, which would mislead.
    parents = {each["loc"][:-1] for each in errors}
    return sorted(
        {_problem(each) for each in errors if each["type"] != "too_short" or each["loc"] not in parents}
    )


def _problem(error: ErrorDetails) -> str:
    path, kind = error["loc"], error["type"]
    if (path[-1:], kind) in ((("int",), "int_type"), (("str",), "string_type")):
        # pydantic reports each alternative of `CountOrShare`, the only union in a spec, as a field.
        path, message = path[:-1], "must be a number, or a share such as 90%"
    elif kind == "enum":
        message = "must be one of " + ", ".join(re.findall("'(.*?)'", error["ctx"]["expected"]))
    else:
        message = _MESSAGES.get(kind) or error["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, path))}: {message}"
