"""CustomResourceDefinitions, generated from the models."""

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema

from trainingclusters.api.descriptions import Described
from trainingclusters.api.kinds import ALL_KINDS, Kind
from trainingclusters.model.base import GROUP, VERSION, Model

Schema = dict[str, Any]


def definitions() -> list[Schema]:
    return [definition(kind) for kind in ALL_KINDS]


def to_yaml(document: Schema) -> str:
    return yaml.safe_dump(document, sort_keys=False, explicit_start=True, width=110)


def definition(kind: Kind[Any, Any]) -> Schema:
    columns = [
        {"name": each.name, "type": each.type, "jsonPath": each.path} | ({"priority": 1} if each.wide else {})
        for each in kind.columns
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": [kind.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    **({} if kind.status is Model else {"subresources": {"status": {}}}),
                    "additionalPrinterColumns": columns,
                    "selectableFields": [{"jsonPath": path} for path in kind.selectable],
                    "schema": {"openAPIV3Schema": schema(kind, Described)},
                }
            ],
        },
    }


def schema(kind: Kind[Any, Any], generator: type[GenerateJsonSchema] = GenerateJsonSchema) -> Schema:
    """The OpenAPI schema of a kind. It has the fields' docstrings only with the generator `Described`."""
    root: Schema = {
        "type": "object",
        "description": kind.description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": {"description": "What to mirror."} | _schema_of(kind.spec, generator, is_spec=True),
            # Without this default, Flux and Helm take an object that no operator has seen for a ready one.
            "status": {"description": "What was last seen.", "default": {"observedGeneration": -1}}
            | _schema_of(kind.status, generator, is_spec=False),
        },
    }
    if kind.status is Model:
        del root["properties"]["status"]
        root["properties"]["spec"]["description"] = "The whole record, as a backup may keep no status."
    if limit := kind.max_name_length:
        message = f"the name must have at most {limit} characters, because it becomes a label value"
        root["x-kubernetes-validations"] = [
            {"rule": f"size(self.metadata.name) <= {limit}", "message": message}
        ]
    return root


def field_paths(node: Schema, prefix: str = "") -> Iterator[str]:
    """The dotted path of every field in a schema, such as `spec.sourceRef.name`."""
    for name, child in node.get("properties", {}).items():
        yield f"{prefix}{name}"
        yield from field_paths(child.get("items", child), f"{prefix}{name}.")


def _schema_of(model: type[Model], generator: type[GenerateJsonSchema], *, is_spec: bool) -> Schema:
    source = model.model_json_schema(schema_generator=generator)
    named = source.pop("$defs", {})

    def structural(node: Schema) -> Schema:
        """Makes a structural schema, as Kubernetes requires: without references or null alternatives."""
        node = dict(node)
        if options := node.pop("anyOf", None):
            (only,) = (each for each in options if each != {"type": "null"})
            return structural(only | node)
        if reference := node.pop("$ref", None):
            return structural(named[reference.rpartition("/")[2]] | node)
        node.pop("title", None)
        default = node.pop("default", None)
        if is_spec and default is not None:
            # An empty object is enough: the API server then applies the defaults of its fields.
            node["default"] = {} if "properties" in node else default
        if not is_spec:
            node.pop("minimum", None)
            node.pop("maximum", None)
        if "description" in node:
            node["description"] = " ".join(node["description"].split())
        if "properties" in node:
            node["properties"] = {name: structural(each) for name, each in node["properties"].items()}
        for key in ("items", "additionalProperties"):
            if key in node:
                node[key] = structural(node[key])
        return dict(sorted(node.items(), key=lambda item: (item[0] == "properties", item[0])))

    return structural(source)
