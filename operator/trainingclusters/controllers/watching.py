"""Runs kopf, which watches the objects and calls the handlers, and keeps it running through any outage.

kopf sends its requests over a session of `Kube`'s, so it has the same credentials and proxy as the rest of
the operator. If one of its watches fails all the same, kopf is stopped and started again.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, cast
from weakref import WeakSet

import aiohttp
import kopf

from trainingclusters.api.kinds import POD
from trainingclusters.api.names import WAIT_FOR_LABEL
from trainingclusters.controllers.cluster import handlers as cluster_handlers
from trainingclusters.controllers.manager import Leader
from trainingclusters.controllers.node import handlers as node_handlers
from trainingclusters.controllers.source import handlers as source_handlers
from trainingclusters.controllers.workload import handlers as workload_handlers
from trainingclusters.errors import KubeError
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.client import Kube
from trainingclusters.kube.nesting import FlattenedContent
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import API_VERSION, GROUP

logger = logging.getLogger(__name__)


async def watch(
    kube: Kube,
    cache: Cache,
    leader: Leader,
    namespaces: Sequence[str],
    *,
    pods: bool,
    on_start: Callable[[], None],
) -> None:
    """Feeds the cache until cancelled.

    kopf installs its own signal handlers each time it starts, so `on_start` is then called to restore ours.
    """
    while True:
        requesters = _RequestingTasks()
        tasks = await kopf.spawn_tasks(
            registry=_registry(kube, cache, leader, requesters, pods=pods),
            settings=_settings(),
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
        )
        on_start()
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await requesters.stop_with(tasks)
        # This avoids `repr`, which for some of aiohttp's errors shows the request's credentials.
        errors = [
            f"{type(task.exception()).__name__}: {task.exception()}" for task in done if not task.cancelled()
        ]
        warn_throttled(logger, f"A watch failed, and is being started again: {', '.join(errors)}", "watch")
        await asyncio.sleep(1)


class _RequestingTasks:
    """An aiohttp middleware that notes which tasks send kopf's requests, so that they can be stopped.

    When one watch fails, kopf leaves the others running, and they are not among the tasks that it returns.
    `kopf.run_tasks` would stop them, but by cancelling every task that is newer than kopf, ours too.
    """

    def __init__(self) -> None:
        self._tasks: WeakSet[asyncio.Task[Any]] = WeakSet()

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if task := asyncio.current_task():
            self._tasks.add(task)
        return await handler(request)

    async def stop_with(self, roots: Collection[asyncio.Task[Any]]) -> None:
        """Cancels the noted tasks and kopf's root tasks, and waits until all have ended."""
        tasks = {*roots, *self._tasks}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _retry_as_outage(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Turns missing credentials, a proxy's refusal and a deleted CRD into a connection error.

    kopf retries a connection error. After the others it would give that watch up.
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


async def _count_listings(
    cache: Cache, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Tells `resync` when objects may have been deleted unseen. Only kopf's listings have a `limit`."""
    response = await handler(request)
    cache.listings += response.ok and "limit" in request.url.query
    return response


async def _flatten_replies(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Keeps an object with deeply nested `managedFields` from breaking kopf's JSON decoder."""
    response = await handler(request)
    response.content = cast(aiohttp.StreamReader, FlattenedContent(response.content))
    return response


def _registry(
    kube: Kube, cache: Cache, leader: Leader, requesters: _RequestingTasks, *, pods: bool
) -> kopf.OperatorRegistry:
    registry, pauses = kopf.OperatorRegistry(), itertools.chain([0], itertools.repeat(1))

    @kopf.on.login(registry=registry, backoff=1)
    async def login(**_: Any) -> kopf.AiohttpSession:
        # kopf logs in again after each 401, with no pause of its own.
        await asyncio.sleep(next(pauses))
        session = kube.new_session(
            requesters, partial(_count_listings, cache), _flatten_replies, _retry_as_outage
        )
        return kopf.AiohttpSession(aiohttp_session=session, server=kube.server)

    register_handlers(registry, cache, leader, pods=pods)
    return registry


def register_handlers(registry: kopf.OperatorRegistry, cache: Cache, leader: Leader, *, pods: bool) -> None:
    """They use only `on.event`, because kopf's other handlers add a finalizer or an annotation to objects."""
    source_handlers.register(registry, cache, leader)
    cluster_handlers.register(registry, cache, leader)
    node_handlers.register(registry, cache, leader)
    if pods:
        workload_handlers.register(registry, cache, leader)


class _NoDiffs(kopf.DiffBaseStorage):
    """A diff-base storage that keeps nothing.

    With the default one, kopf copies each object several times to compute a diff that `on.event` never uses.
    """

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # kopf removes its finalizer from any object whose handlers need none. Under the default name, it would
    # remove the finalizers of other kopf operators.
    settings.persistence.finalizer = f"{GROUP}/never-added"
    settings.persistence.diffbase_storage = _NoDiffs()
    # Scanning would need the right to watch CRDs and namespaces. The CRDs are checked at start instead.
    settings.scanning.disabled = True
    # Small pages and short-lived workers more than halve the memory of a large fleet.
    settings.watching.chunk_size = 100
    settings.queueing.idle_timeout = 0.1
    settings.queueing.exit_timeout = 0.1
    settings.watching.label_selectors[POD.api_version, POD.plural] = WAIT_FOR_LABEL
    settings.watching.reconnect_backoff = 0.5
    # Outlive an API server outage of any length.
    settings.networking.error_backoffs = itertools.repeat(1)
    settings.networking.connect_timeout = 10
    # kopf would otherwise kill the process ten minutes after a watch was restarted.
    settings.process.ultimate_exiting_timeout = None
    return settings
