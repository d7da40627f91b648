"""Runs kopf for the one thing that is asked of it: to watch, through any outage."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

import aiohttp
import kopf

from trainingclusters.api.kinds import JOB
from trainingclusters.api.names import WAIT_FOR_LABEL
from trainingclusters.controllers import handlers
from trainingclusters.errors import KubeError
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.client import Kube
from trainingclusters.kube.nesting import FlattenedContent
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import API_VERSION, GROUP

logger = logging.getLogger(__name__)


async def watch(
    kube: Kube, cache: Cache, namespaces: Sequence[str], *, jobs: bool, on_start: Callable[[], None]
) -> None:
    """Feeds the cache until cancelled. `on_start` can take back the signals that kopf claims."""
    while True:
        tasks = await kopf.spawn_tasks(
            registry=_registry(kube, cache, jobs=jobs),
            settings=_settings(),
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
        )
        on_start()
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await _stop(tasks)
        # The `repr` of one of aiohttp's errors holds the request's credentials.
        errors = [
            f"{type(task.exception()).__name__}: {task.exception()}" for task in done if not task.cancelled()
        ]
        warn_throttled(logger, f"A watch failed, and is being started again: {', '.join(errors)}", "watch")
        await asyncio.sleep(1)


async def _stop(roots: Collection[asyncio.Task[Any]]) -> None:
    """kopf's own way of stopping would cancel every newer task of the process, ours too."""
    watchers = [task for task in asyncio.all_tasks() if task.get_name().startswith("watcher for ")]
    for task in (*roots, *watchers):
        task.cancel()
    await asyncio.gather(*roots, *watchers, return_exceptions=True)


async def _as_outage(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Has kopf wait for credentials that cannot be had, and for a CRD that has been deleted.

    On either, it would otherwise give that one watch up for good.
    """
    try:
        response = await handler(request)
    except KubeError as error:
        warn_throttled(logger, f"Cannot watch: {error}", error.status)
        raise aiohttp.ClientConnectionError from None
    except aiohttp.ClientResponseError as error:  # It holds the proxy's password, and kopf would log it.
        warn_throttled(logger, f"Cannot watch: the proxy answers HTTP {error.status}.", "proxy")
        raise aiohttp.ClientConnectionError from None
    if response.status == 404 and f"/apis/{API_VERSION}" in request.url.path:
        response.release()
        warn_throttled(logger, f"A CRD has gone, and is watched again once it is back. {CRD_FIX}", 404)
        raise aiohttp.ClientConnectionError
    return response


async def _flatten(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    response = await handler(request)
    response.content = cast(aiohttp.StreamReader, FlattenedContent(response.content))
    return response


def _registry(kube: Kube, cache: Cache, *, jobs: bool) -> kopf.OperatorRegistry:
    registry, pauses = kopf.OperatorRegistry(), itertools.chain([0], itertools.repeat(1))

    @kopf.on.login(registry=registry, backoff=1)
    async def login(**_: Any) -> kopf.AiohttpSession:
        await asyncio.sleep(next(pauses))  # kopf logs in again at each 401, however many there are.
        session = kube.new_session(_flatten, _as_outage)
        return kopf.AiohttpSession(aiohttp_session=session, server=kube.server)

    handlers.register(registry, cache)
    if jobs:
        handlers.register_jobs(registry, cache)
    return registry


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf copies each object several times over to compute a diff, which `on.event` never looks at."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # kopf removes its finalizer wherever no handler needs it, and the default one is every kopf operator's.
    settings.persistence.finalizer = f"{GROUP}/never-added"
    settings.persistence.diffbase_storage = _NoDiffs()
    # Scanning would need the right to watch CRDs and namespaces. The CRDs are checked at start instead.
    settings.scanning.disabled = True
    # Small pages and short-lived workers more than halve the memory of a large fleet.
    settings.watching.chunk_size = 100
    settings.queueing.idle_timeout = 0.1
    settings.queueing.exit_timeout = 0.1
    settings.watching.label_selectors[JOB.api_version, JOB.plural] = WAIT_FOR_LABEL
    settings.watching.reconnect_backoff = 0.5
    # Outlive an API server outage of any length.
    settings.networking.error_backoffs = itertools.repeat(1)
    settings.networking.connect_timeout = 10
    # kopf would otherwise kill the process ten minutes after a watch was restarted.
    settings.process.ultimate_exiting_timeout = None
    return settings
