"""Puts the docstring under each field of a model into its JSON Schema.

pydantic's `use_attribute_docstrings` would parse the source at each import, which would take a fifth of a
command's time. This generator parses it only when the CRDs are generated.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from trainingclusters.model.base import Model


class Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        result, model = super().model_schema(schema), schema["cls"]
        for base in (each for each in model.__mro__ if issubclass(each, Model)):
            for name, text in _docstrings(base.__module__).get(base.__name__, {}).items():
                result["properties"][model.model_fields[name].alias or name].setdefault("description", text)
        return result


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """The docstrings under the fields of a module's classes, by class name and then by field name."""
    classes = (
        each
        for each in ast.parse(inspect.getsource(sys.modules[module])).body
        if isinstance(each, ast.ClassDef)
    )
    return {
        each.name: {
            ast.unparse(field.target): str(after.value.value)
            for field, after in pairwise(each.body)
            if isinstance(field, ast.AnnAssign)
            and isinstance(after, ast.Expr)
            and isinstance(after.value, ast.Constant)
        }
        for each in classes
    }
