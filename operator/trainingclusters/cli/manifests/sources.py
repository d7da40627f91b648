"""Finds the sources and their Secrets among a user's objects, and refuses what the API server would.

The files can hold credentials, so no message quotes a value from them.
"""

import base64
import re
from collections.abc import Sequence

from pydantic import ValidationError

from trainingclusters.api.kinds import ALL_KINDS, SOURCE
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.manifests import schema
from trainingclusters.cli.manifests.declared import Declared
from trainingclusters.cli.manifests.files import Manifest
from trainingclusters.errors import Fatal
from trainingclusters.model.base import GROUP, explain_spec
from trainingclusters.wording import join_truncated


def declared(manifests: Sequence[Manifest]) -> list[Declared]:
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


def _source(manifest: Manifest, manifests: Sequence[Manifest]) -> Declared:
    name, namespace = manifest["metadata"].get("name"), manifest["metadata"].get("namespace") or None
    invalid = f"{SOURCE.name} {name or 'without a name'} is not valid"
    if problems := schema.problems(manifest, schema.SOURCE_SCHEMA):
        raise Fatal(f"{invalid}: {'; '.join(problems)}")
    try:
        spec = SourceSpec.model_validate(manifest["spec"])
    except ValidationError as error:
        raise Fatal(f"{invalid}: {explain_spec(error)}") from None
    secret = _secret(spec.secret_ref.name, namespace, manifests) if spec.secret_ref else None
    return Declared(name=name, namespace=namespace, spec=spec, secret=secret)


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
    if problems := schema.problems(secret, schema.SECRET_SCHEMA):
        raise Fatal(f"Secret {name} is not valid: {problems[0]}")
    encoded = {key: _decoded(name, key, value) for key, value in secret.get("data", {}).items()}
    return encoded | {
        key: each.encode(errors="replace") for key, each in secret.get("stringData", {}).items()
    }


def _decoded(secret: str, key: str, value: str) -> bytes:
    try:
        return base64.b64decode(re.sub("[\r\n]", "", value), validate=True)
    except ValueError:
        raise Fatal(
            f"Secret {secret} is not valid: data.{key}: not base64. Plain text goes under stringData."
        ) from None
