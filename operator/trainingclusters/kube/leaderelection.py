"""Elects one active replica through a Lease, by client-go's rules.

The leader stops writing RENEW_DEADLINE seconds after it *began* its last successful renewal. A standby takes
over only when it has seen no change in the Lease for LEASE_SECONDS, which is longer. Each replica measures
on its own monotonic clock, so their wall clocks need not agree.

The `kubernetes` library's elector is not used. It goes on leading while a renewal hangs, and it crashes when
the API server is down or the Lease does not exist yet. tests/kube/test_library_faults.py shows all three.
"""

import asyncio
import logging
import math
import socket
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from kubernetes.aio.client import V1Lease, V1LeaseSpec, V1ObjectMeta

from trainingclusters import clock
from trainingclusters.errors import KubeError
from trainingclusters.kube.lease import LEASE_SECONDS, RETRY_SECONDS
from trainingclusters.kube.typed_client import TypedClient
from trainingclusters.logs import warn_throttled

logger = logging.getLogger(__name__)

RENEW_DEADLINE = 10.0
RENEW_EVERY = 2.0
REQUEST_SECONDS = 4.0
RELEASE_SECONDS = 2.0


class LeaderElector:
    def __init__(self, client: TypedClient, *, namespace: str, name: str) -> None:
        self._client, self._key = client, (namespace, name)
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._leading_until = -math.inf
        # The last version of the Lease that another replica held, and when that version lapses.
        self._observed_version: str | None = None
        self._observed_until = -math.inf

    def leading(self) -> bool:
        return clock.monotonic() < self._leading_until

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, and releases the Lease when cancelled."""
        try:
            while True:
                await self._try_acquire_or_renew()
                if not self.leading():
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                logger.info("This replica, %s, is now the leader.", self._identity)
                async with asyncio.TaskGroup() as term:
                    work = term.create_task(lead())
                    await self._renew_until_lost()
                    work.cancel()
                logger.warning("This replica has lost the Lease, and stands by.")
        finally:
            await self._release()

    async def _renew_until_lost(self) -> None:
        """A missed deadline ends the term even if nobody has taken over.

        A process that was paused therefore starts afresh, and never writes what it read before the pause.
        """
        while self.leading():
            await asyncio.sleep(min(RENEW_EVERY, self._leading_until - clock.monotonic()))
            if (left := self._leading_until - clock.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self._try_acquire_or_renew()

    async def _try_acquire_or_renew(self) -> None:
        try:
            # If the Lease has been deleted, the last observation stands: its holder may not have noticed yet.
            if lease := await self._client.read_lease(self._key, timeout=REQUEST_SECONDS):
                self._observe(lease)
            if clock.monotonic() >= self._observed_until:
                began = clock.monotonic()
                await self._claim(lease)
                self._leading_until = began + RENEW_DEADLINE
        except KubeError as error:
            if error.status != 409:
                warn_throttled(logger, f"Cannot take or renew the Lease: {error}", error.status)

    def _observe(self, lease: V1Lease) -> None:
        """Notes whether another replica holds the Lease, and until when."""
        spec = lease.spec
        if not (spec and spec.holder_identity) or spec.holder_identity == self._identity:
            self._observed_until = -math.inf
            return
        self._leading_until = -math.inf
        if lease.metadata and lease.metadata.resource_version != self._observed_version:
            self._observed_version = lease.metadata.resource_version
            self._observed_until = clock.monotonic() + (spec.lease_duration_seconds or LEASE_SECONDS)

    async def _claim(self, lease: V1Lease | None) -> None:
        # The API server requires six decimals in these times, and the library writes none if all are zero.
        now = clock.now()
        now = now.replace(microsecond=now.microsecond or 1)
        spec = (lease and lease.spec) or V1LeaseSpec()
        if spec.holder_identity != self._identity:
            transitions = 0 if spec.lease_transitions is None else spec.lease_transitions + 1
            spec = V1LeaseSpec(
                holder_identity=self._identity, acquire_time=now, lease_transitions=transitions
            )
        spec.lease_duration_seconds, spec.renew_time = LEASE_SECONDS, now
        if lease:
            lease.spec = spec
            await self._client.replace_lease(self._key, lease, timeout=REQUEST_SECONDS)
        else:
            namespace, name = self._key
            lease = V1Lease(metadata=V1ObjectMeta(name=name), spec=spec)
            await self._client.create_lease(namespace, lease, timeout=REQUEST_SECONDS)

    async def _release(self) -> None:
        self._leading_until = -math.inf
        with suppress(KubeError):
            lease = await self._client.read_lease(self._key, timeout=RELEASE_SECONDS)
            if lease and lease.spec and lease.spec.holder_identity == self._identity:
                lease.spec.holder_identity = None
                await self._client.replace_lease(self._key, lease, timeout=RELEASE_SECONDS)
