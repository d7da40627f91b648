"""Puts the operator together, and runs it until a signal or a fatal error."""

import asyncio
import functools
import gc
import logging
import signal
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from trainingclusters import network
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.controllers import watching
from trainingclusters.controllers.manager import Manager
from trainingclusters.controllers.records import storage
from trainingclusters.controllers.telemetry import probes
from trainingclusters.controllers.telemetry.metrics import Metrics
from trainingclusters.errors import Fatal
from trainingclusters.kube import startup
from trainingclusters.kube.cache import Cache
from trainingclusters.kube.client import Kube
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.kube.leaderelection import LeaderElector
from trainingclusters.kube.resync import resync, resync_periodically, resync_pods_periodically
from trainingclusters.kube.typed_client import TypedClient
from trainingclusters.kube.writer import Writer
from trainingclusters.model.endpoints import AllowedEndpoint
from trainingclusters.polling.credentials import Credentials, Secrets
from trainingclusters.providers import protocol
from trainingclusters.providers.http import Http

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    connection: ConnectionFlags
    namespaces: tuple[str, ...]
    endpoints: Mapping[str, str]
    ambient_identities: tuple[tuple[str, str], ...]
    allowed_endpoints: tuple[AllowedEndpoint, ...]
    requests_per_second: float
    http_address: tuple[str, int]
    leader_elect: bool
    lease_namespace: str | None
    lease_name: str
    incident_retention: timedelta
    release_jobs: bool


def _on_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Logs the errors that reach the event loop, except those of connections and of its own end."""
    # A connection that breaks is reported by the request that was using it.
    # uvloop also leaves the error of a TLS handshake in a future, if that request has been cancelled.
    handshake = isinstance(context.get("exception"), OSError) and not isinstance(
        context.get("future"), asyncio.Task
    )
    # When the loop ends, it closes kopf's nested generators in any order, and the outer one may then raise.
    if not {"transport", "asyncgen"} & context.keys() and not handshake:
        loop.default_exception_handler(context)


class Operator:
    def __init__(self, options: Options) -> None:
        self._options = options
        for endpoint in options.endpoints.values():
            network.proxy_for(endpoint.replace("{service}", "service"))  # A bad variable stops the start.
        self._kube, self._cache, self._metrics = Kube(options.connection), Cache(), Metrics()
        self._client = TypedClient(self._kube)
        self._http = Http(requests_per_second=options.requests_per_second, observer=self._metrics.on_request)
        load = functools.cache(partial(protocol.load, endpoints=options.endpoints, http=self._http))
        self._credentials = partial(
            Credentials,
            secrets=Secrets(self._kube),
            load=load,
            local_reader=partial(protocol.local_reader, http=self._http, connection=self._kube.flags),
            ambient=options.ambient_identities,
            allowed=options.allowed_endpoints,
        )
        self._stop = asyncio.Event()
        self._elector: LeaderElector | None = None
        self._manager: Manager | None = None
        self._ready = False

    async def run(self) -> None:
        self._claim_signals()
        asyncio.get_running_loop().set_exception_handler(_on_stray_error)
        server = probes.serve(
            *self._options.http_address,
            stuck=lambda: self._manager is not None and self._manager.stuck,
            ready=lambda: self._ready,
            metrics=lambda: self._metrics.render(self._cache, self._manager),
        )
        try:
            async with self._kube, aclosing(self._http), server, asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._work())
                await self._stop.wait()
                logger.info("Stopping.")
                if manager := self._manager:
                    await manager.stop()
                work.cancel()
        except* Fatal as group:
            error: BaseException = group
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from None

    def _claim_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def _work(self) -> None:
        """Checks the CRDs, fills the cache, and then leads or stands by."""
        kube, cache, options = self._kube, self._cache, self._options
        await startup.retrying(partial(startup.check, kube, options.namespaces))
        # The imported modules stay for good, so the garbage collector need not walk them again and again.
        gc.collect()
        gc.freeze()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                watching.watch(
                    kube,
                    cache,
                    lambda: self._manager,
                    options.namespaces,
                    pods=options.release_jobs,
                    on_start=self._claim_signals,
                )
            )
            # Acting on a half-filled cache would report sources as missing and create objects twice.
            await startup.retrying(partial(resync, kube, cache, options.namespaces))
            tasks.create_task(resync_periodically(kube, cache, options.namespaces))
            self._ready = True
            logger.info("Serving %s.", ", ".join(options.namespaces) or "all namespaces")
            if options.leader_elect:
                namespace = options.lease_namespace or kube.namespace
                self._elector = LeaderElector(self._client, namespace=namespace, name=options.lease_name)
                await self._elector.run(self._lead)
            else:
                await self._lead()

    async def _lead(self) -> None:
        """Polls and reconciles until cancelled. Each term as the leader starts afresh, from the cache."""
        leading = self._elector.leading if self._elector else lambda: True
        writer = Writer(
            self._client,
            leading=leading,
            on_write=self._metrics.on_write,
            on_drop=self._metrics.dropped_events.inc,
        )
        self._manager = Manager(
            cache=self._cache,
            writer=writer,
            credentials=self._credentials,
            on_error=self._metrics.on_error,
            incidents=storage.Options(
                kube=self._kube,
                namespaces=self._options.namespaces,
                retention=self._options.incident_retention,
            ),
        )
        async with asyncio.TaskGroup() as tasks:
            if self._options.release_jobs:
                tasks.create_task(self._follow_pods(self._manager))
            try:
                await self._manager.run()
            finally:
                # Before the group waits for its task: a watch event in that time would restart the pollers.
                self._manager = None

    async def _follow_pods(self, manager: Manager) -> None:
        """Lets pods be released once the cache has every claim and every release of the last leader."""
        kube, cache, namespaces = self._kube, self._cache, self._options.namespaces
        await startup.retrying(partial(resync, kube, cache, namespaces))
        await asyncio.gather(
            *(
                resync_pods_periodically(kube, cache, each, on_first=manager.groups.start)
                for each in namespaces or [EVERYWHERE]
            )
        )
