"""Checks at start that the CRDs are installed and up to date, and that their objects may be listed."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from trainingclusters import clock
from trainingclusters.api import crds
from trainingclusters.api.kinds import EVERYWHERE, KINDS
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.kube.client import METADATA_LIST, Kube
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import API_VERSION, GROUP, VERSION

logger = logging.getLogger(__name__)

CRD_FIX = "Upgrade the chart, or run: trainingclusters crds | kubectl apply --server-side -f -"
# CRDs and roles that were installed a moment ago take a few seconds to be served.
SETTLING_SECONDS = 6


async def retrying(step: Callable[[], Awaitable[None]]) -> None:
    """Repeats `step` until it succeeds: through an outage of any length, but only briefly after a refusal."""
    # The deadline counts from the first refusal, and not from the first attempt. An API server that is
    # starting may hold a request for a long time, and then answer that it knows no CRD.
    deadline = math.inf
    while True:
        try:
            return await step()
        except KubeError as error:
            if not error.refused:
                warn_throttled(logger, f"Waiting for the API server. {error}", "outage")
                deadline = math.inf
                await asyncio.sleep(0.5)
                continue
            if clock.monotonic() > deadline:
                raise Fatal(
                    f"The API server refused the operator: {error}."
                    " Check its credentials and roles, or serve fewer namespaces with --namespace."
                ) from None
        except Fatal:
            if clock.monotonic() > deadline:
                raise
        deadline = min(deadline, clock.monotonic() + SETTLING_SECONDS)
        await asyncio.sleep(0.5)


async def _published_schemas(kube: Kube) -> dict[str, Any]:
    """Returns the OpenAPI schema of each of our kinds that is installed, by name.

    Any user may read these, whereas reading the CRDs themselves needs a cluster-wide right.
    """
    published = await kube.get(f"/openapi/v3/apis/{API_VERSION}") or {}
    schemas = published.get("components", {}).get("schemas", {})
    prefix = ".".join([*reversed(GROUP.split(".")), VERSION])
    return {kind.name: schemas[name] for kind in KINDS if (name := f"{prefix}.{kind.name}") in schemas}


def _check_fields(schemas: Mapping[str, Any]) -> None:
    for kind in KINDS:
        served = set(crds.field_paths(schemas[kind.name]))
        if missing := [path for path in crds.field_paths(crds.schema(kind)) if path not in served]:
            raise Fatal(f"The {kind.name} CRD is older than the operator: it lacks {missing[0]}. {CRD_FIX}")


async def check(kube: Kube, namespaces: Sequence[str]) -> None:
    """Raises `Fatal` for a missing or outdated CRD, and `KubeError` if no namespace can be listed."""
    schemas = await _published_schemas(kube)
    if absent := [kind.name for kind in KINDS if kind.name not in schemas]:
        raise Fatal(f"The CRDs are not installed: {', '.join(absent)}. {CRD_FIX}")
    _check_fields(schemas)
    *others, last = namespaces or [EVERYWHERE]
    for namespace in others:  # The operator starts if it can serve any one of its namespaces.
        with suppress(KubeError):
            return await _list_each_kind(kube, namespace)
    return await _list_each_kind(kube, last)


async def _list_each_kind(kube: Kube, namespace: str) -> None:
    for kind in KINDS:
        await kube.request("GET", kind.path(namespace), params={"limit": "1"}, accept=METADATA_LIST)
