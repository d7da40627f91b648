"""What must hold before the operator starts: current CRDs, and the right to list their objects."""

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
    """Waits out an API server outage of any length, but a refusal only briefly."""
    # Counted from the first refusal: a starting API server may hold a request, and then know no CRD yet.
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


async def _published(kube: Kube) -> dict[str, Any]:
    """The schema of each kind that is installed. Unlike the CRDs, it needs no cluster-wide right to read."""
    published = await kube.get(f"/openapi/v3/apis/{API_VERSION}") or {}
    schemas = published.get("components", {}).get("schemas", {})
    prefix = ".".join([*reversed(GROUP.split(".")), VERSION])
    return {kind.name: schemas[name] for kind in KINDS if (name := f"{prefix}.{kind.name}") in schemas}


def _check_fields(schemas: Mapping[str, Any]) -> None:
    for kind in (each for each in KINDS if each.name in schemas):
        served = set(crds.field_paths(schemas[kind.name]))
        if missing := [path for path in crds.field_paths(crds.schema(kind)) if path not in served]:
            raise Fatal(f"The {kind.name} CRD is older than the operator: it lacks {missing[0]}. {CRD_FIX}")


async def check(kube: Kube, namespaces: Sequence[str]) -> None:
    schemas = await _published(kube)
    if absent := [kind.name for kind in KINDS if kind.name not in schemas]:
        raise Fatal(f"The CRDs are not installed: {', '.join(absent)}. {CRD_FIX}")
    _check_fields(schemas)
    *others, last = namespaces or [EVERYWHERE]
    for namespace in others:  # One that can be served is enough to start with.
        with suppress(KubeError):
            return await _list_each_kind(kube, namespace)
    return await _list_each_kind(kube, last)


async def _list_each_kind(kube: Kube, namespace: str) -> None:
    for kind in KINDS:
        await kube.request("GET", kind.path(namespace), params={"limit": "1"}, accept=METADATA_LIST)
