"""Waits for the operator's Lease without competing for it, as `trainingclusters expire` does.

It is apart from the elector so that the plugin need not import the `kubernetes` library.
"""

import asyncio
import math

from trainingclusters import clock
from trainingclusters.api.kinds import Resource
from trainingclusters.kube.client import Kube

LEASE = Resource(name="Lease", api_version="coordination.k8s.io/v1")

# A Lease that has not changed for this long has lapsed, unless it names a duration of its own.
LEASE_SECONDS = 15
# How often a Lease that someone else holds is read again.
RETRY_SECONDS = 1.0


async def wait_until_free(kube: Kube, namespace: str, name: str, *, seconds: float) -> bool:
    """Waits until the Lease is released or has lapsed. Returns False if it is still held after `seconds`."""
    deadline, version, lapses = clock.monotonic() + seconds, None, math.inf
    while (now := clock.monotonic()) < deadline:
        lease = await kube.get(LEASE.path(namespace, name))
        if not (lease and lease["spec"].get("holderIdentity")):
            return True
        if lease["metadata"]["resourceVersion"] != version:
            version = lease["metadata"]["resourceVersion"]
            lapses = clock.monotonic() + lease["spec"].get("leaseDurationSeconds", LEASE_SECONDS)
        if now >= lapses:
            return True
        await asyncio.sleep(RETRY_SECONDS)
    return False
