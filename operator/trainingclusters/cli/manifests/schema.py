"""Validates a user's objects as the API server would, against the CRD's own schema.

The files can hold credentials, so no message quotes a value from them, as the library's messages do.
"""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft7Validator, ValidationError

from trainingclusters.api import crds
from trainingclusters.api.kinds import SOURCE
from trainingclusters.api.names import DNS_LABEL, LABEL_KEY, LABEL_VALUE, MAX_LABEL_PREFIX, OBJECT_NAME
from trainingclusters.model.base import API_VERSION


def _text(pattern: str, message: str) -> crds.Schema:
    return {"type": "string", "pattern": rf"(?s)^{pattern}\Z", "message": message}


def _fields(*unchecked: str, **checked: crds.Schema) -> crds.Schema:
    return {"type": "object", "properties": {name: {} for name in unchecked} | checked}


_NAME = "must be a string of up to 63 lower-case letters, digits and hyphens"
_KEY = rf"(?![^/]{{{MAX_LABEL_PREFIX + 1}}}){LABEL_KEY}"
_KEYS = "keys must be written like team or example.com/team"
_VALUE = "must be a string of up to 63 letters, digits, hyphens, dots and underscores"
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
# A CRD leaves these fields to the API server.
_METADATA = _fields(
    *("generateName", "ownerReferences", "finalizers", "uid", "resourceVersion", "generation", "selfLink"),
    *("creationTimestamp", "managedFields", "deletionTimestamp", "deletionGracePeriodSeconds"),
    name=_text(f"(?!.{{64}}){OBJECT_NAME}", _NAME),
    namespace=_text(f"({DNS_LABEL})?", _NAME),
    annotations=_STRINGS | {"propertyNames": _text(f"(?ai:{_KEY})", _KEYS)},
    labels={
        "type": "object",
        "propertyNames": _text(_KEY, _KEYS),
        "additionalProperties": _text(f"(?!.{{64}}){LABEL_VALUE}", _VALUE),
    },
) | {"required": ["name"]}

SOURCE_SCHEMA = crds.schema(SOURCE)
SOURCE_SCHEMA["properties"] |= {"apiVersion": {"enum": [API_VERSION]}, "metadata": _METADATA, "status": {}}
# anyOf puts the error on the whole mapping, so that no key is named: a typing error can put a value in one.
_SECRET_DATA = {"anyOf": [_STRINGS], "message": "must be a mapping of strings"}
SECRET_SCHEMA = _fields(
    "apiVersion", "kind", "metadata", "type", "immutable", data=_SECRET_DATA, stringData=_SECRET_DATA
)

_TYPES = {
    "string": "a string, so put a number or a word such as true in quotes",
    "integer": "a whole number without quotes",
    "boolean": "true or false without quotes",
    "array": "a list",
    "object": "a mapping",
}


def problems(document: object, schema: crds.Schema) -> list[str]:
    """Each field at fault, and why. Bounds and CEL rules are left to the models, which generate them."""
    errors = Draft7Validator(_strict(schema)).iter_errors(document)
    return sorted({f"{'.'.join(map(str, path))}: {why}" for each in errors for path, why in _explain(each)})


def _strict(node: Any) -> Any:
    """Puts kubectl's strict field validation, and Kubernetes' extensions, into plain JSON Schema."""
    if not isinstance(node, dict):
        return node
    node = {key: _strict(each) for key, each in node.items()}
    if "properties" in node:
        node["additionalProperties"] = False
    if node.get("x-kubernetes-list-type") == "set":
        node["uniqueItems"] = True
    if node.get("x-kubernetes-int-or-string"):
        node |= {"type": ["integer", "string"], "message": "must be a number, or a share such as 90%"}
    return node


def _explain(error: ValidationError) -> Iterator[tuple[tuple[object, ...], str]]:
    path, keyword, wanted, schema = tuple(error.path), error.validator, error.validator_value, error.schema
    if keyword == "additionalProperties":
        yield from (((*path, key), "unknown field") for key in error.instance.keys() - schema["properties"])
    elif keyword == "required":
        yield from (((*path, key), "is required") for key in wanted if key not in error.instance)
    elif "message" in schema:
        yield path, schema["message"]
    elif keyword == "enum":
        yield path, f"must be {'one of ' if wanted[1:] else ''}{', '.join(wanted)}"
    elif keyword == "type":
        yield path, f"must be {_TYPES[wanted]}"
    elif keyword == "uniqueItems":
        yield path, "has a value twice"
