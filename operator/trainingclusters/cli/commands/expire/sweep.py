"""Lists the sources and clusters, and writes an expired status to each that needs one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, SOURCE, Resource
from trainingclusters.controllers.common.expiry import expired
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import JsonObject, Kube

IN_FLIGHT = 16
ATTEMPTS = 3


@dataclass
class Sweep:
    """One pass over the objects. It goes on after a failure, so a broken namespace affects no other."""

    kube: Kube
    early: bool
    """Whether to expire the statuses that are still valid too."""
    expired: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    async def run(self, namespaces: Sequence[str]) -> None:
        semaphore = asyncio.Semaphore(IN_FLIGHT)
        async with asyncio.TaskGroup() as writes:
            for kind in (CLUSTER, SOURCE):  # Clusters come first, because jobs wait on their Ready.
                for namespace in namespaces or [EVERYWHERE]:
                    try:
                        async for body in self.kube.items(kind.path(namespace)):
                            if self._expired(body):
                                await semaphore.acquire()
                                writes.create_task(self._write(kind, body)).add_done_callback(
                                    lambda _: semaphore.release()
                                )
                    except KubeError as error:
                        if error.status != 404:  # Without the CRDs there is nothing to expire.
                            self.failures.append(f"Cannot list {kind.plural}: {error}")

    def _expired(self, body: JsonObject) -> JsonObject | None:
        return expired(body.get("status") or {}, now=clock.now(), early=self.early)

    async def _write(self, kind: Resource, body: JsonObject) -> None:
        """Writes the expired status. An object that has changed since the list is read and judged again."""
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
                    # Read it again with a list, so that the command's role needs no right to get.
                    only = {"fieldSelector": f"metadata.name={name}"}
                    bodies = [each async for each in self.kube.items(kind.path(namespace), params=only)]
                else:
                    self.expired.append(about)
                    return
        except KubeError as error:
            self.failures.append(f"Cannot expire {about}: {error}")
