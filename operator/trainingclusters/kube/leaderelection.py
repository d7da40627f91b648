"""One active replica, through a Lease.

The leader stops writing RENEW_DEADLINE after it last *began* a successful renewal. Others take over only
when they have watched the Lease stand still for LEASE_SECONDS. Each measures on its own monotonic clock.
"""

import asyncio
import logging
import math
import socket
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from trainingclusters import clock
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import Document, Kube
from trainingclusters.logs import warn_throttled

logger = logging.getLogger(__name__)

LEASE_SECONDS = 15
RENEW_DEADLINE = 10.0
RENEW_EVERY = 2.0
LOOK_EVERY = 1.0
REQUEST_SECONDS = 4.0


def _leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


async def is_given_up(kube: Kube, namespace: str, name: str, *, seconds: float) -> bool:
    """Waits for so long until a Lease is released, or has stood still for as long as a standby would wait."""
    deadline, version, lapses = clock.monotonic() + seconds, None, math.inf
    while (now := clock.monotonic()) < deadline:
        lease = await kube.get(f"{_leases(namespace)}/{name}")
        if not (lease and lease["spec"].get("holderIdentity")):
            return True
        if lease["metadata"]["resourceVersion"] != version:
            version = lease["metadata"]["resourceVersion"]
            lapses = clock.monotonic() + lease["spec"].get("leaseDurationSeconds", LEASE_SECONDS)
        if now >= lapses:
            return True
        await asyncio.sleep(LOOK_EVERY)
    return False


class LeaderElector:
    def __init__(self, kube: Kube, *, namespace: str, name: str) -> None:
        self._kube, self._name = kube, name
        self._collection = _leases(namespace)
        self._path = f"{self._collection}/{name}"
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._until = -math.inf
        self._rival_version: str | None = None
        self._rival_until = -math.inf

    def leading(self) -> bool:
        return clock.monotonic() < self._until

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, and gives the Lease up when cancelled."""
        try:
            while True:
                await self._campaign()
                if not self.leading():
                    await asyncio.sleep(LOOK_EVERY)
                    continue
                logger.info("This replica, %s, is now the leader.", self._identity)
                async with asyncio.TaskGroup() as term:
                    work = term.create_task(lead())
                    await self._hold()
                    work.cancel()
                logger.warning("This replica has lost the Lease, and stands by.")
        finally:
            await self._release()

    async def _hold(self) -> None:
        """Renews until a deadline is missed, so that a paused process never writes what it read before."""
        while self.leading():
            await asyncio.sleep(min(RENEW_EVERY, self._until - clock.monotonic()))
            if (left := self._until - clock.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self._campaign()

    async def _campaign(self) -> None:
        try:
            lease = await self._kube.get(self._path, timeout=REQUEST_SECONDS)
            spec = lease["spec"] if lease else {}
            holder = spec.get("holderIdentity")
            if lease and holder and holder != self._identity:
                self._until = -math.inf
                if (version := lease["metadata"]["resourceVersion"]) != self._rival_version:
                    self._rival_version = version
                    self._rival_until = clock.monotonic() + spec.get("leaseDurationSeconds", LEASE_SECONDS)
            elif lease:
                self._rival_until = -math.inf
            # A Lease that was deleted is waited out too: its holder has not noticed yet.
            if clock.monotonic() >= self._rival_until:
                began = clock.monotonic()
                await self._claim(lease)
                self._until = began + RENEW_DEADLINE
        except KubeError as error:
            if error.status != 409:
                warn_throttled(logger, f"Cannot take or renew the Lease: {error}", error.status)

    async def _claim(self, lease: Document | None) -> None:
        stamp = clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease["spec"] if lease else {}
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": stamp,
        }
        body = (lease or {"metadata": {"name": self._name}}) | {"spec": spec}
        method, path = ("PUT", self._path) if lease else ("POST", self._collection)
        await self._kube.request(method, path, body=body, timeout=REQUEST_SECONDS)

    async def _release(self) -> None:
        self._until = -math.inf
        with suppress(KubeError):
            lease = await self._kube.get(self._path, timeout=2)
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                del lease["spec"]["holderIdentity"]
                await self._kube.request("PUT", self._path, body=lease, timeout=2)
