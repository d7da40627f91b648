"""`expire`: lists sources and clusters, and writes the statuses that `reconcile.expiry` gives."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, SOURCE, Resource
from trainingclusters.controllers.common.expiry import expired
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import Document, Kube

IN_FLIGHT = 16
ATTEMPTS = 3


@dataclass
class Sweep:
    """One failure stops nothing else, so that a broken namespace leaves no other with a stale Ready."""

    kube: Kube
    early: bool
    expired: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    async def run(self, namespaces: Sequence[str]) -> None:
        seats = asyncio.Semaphore(IN_FLIGHT)
        async with asyncio.TaskGroup() as writes:
            for kind in (CLUSTER, SOURCE):  # Gates look at clusters.
                for namespace in namespaces or [EVERYWHERE]:
                    try:
                        async for body in self.kube.items(kind.path(namespace)):
                            if self._expired(body):
                                await seats.acquire()
                                writes.create_task(self._write(kind, body)).add_done_callback(
                                    lambda _: seats.release()
                                )
                    except KubeError as error:
                        if error.status != 404:  # Without the CRDs there is nothing to expire.
                            self.failures.append(f"Cannot list {kind.plural}: {error}")

    def _expired(self, body: Document) -> Document | None:
        return expired(body.get("status") or {}, now=clock.now(), early=self.early)

    async def _write(self, kind: Resource, body: Document) -> None:
        """The write holds the version that was listed, so it fails if an operator has written since."""
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        about, bodies = f"{kind.name} {namespace}/{name}", [body]
        try:
            for attempt in range(1, ATTEMPTS + 1):
                if not (bodies and (status := self._expired(bodies[0]))):
                    return
                try:
                    path = f"{kind.path(namespace, name)}/status"
                    await self.kube.request("PUT", path, body=bodies[0] | {"status": status})
                except KubeError as error:
                    if error.status not in (404, 409) or attempt == ATTEMPTS:
                        raise
                    # By a list, which is the one right to read that this needs.
                    only = {"fieldSelector": f"metadata.name={name}"}
                    bodies = [each async for each in self.kube.items(kind.path(namespace), params=only)]
                else:
                    self.expired.append(about)
                    return
        except KubeError as error:
            self.failures.append(f"Cannot expire {about}: {error}")
