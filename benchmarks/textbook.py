"""The operator that kopf's tutorial leads to: a timer, a GET and a status patch for each object.

It borrows our provider client and `reconcile`, so the two differ only in how they schedule and write.
"""

import asyncio
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import kopf

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.api.meta import Meta, Source
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.decide import decide_cluster
from trainingclusters.kube.client import Kube
from trainingclusters.model.base import GROUP, VERSION
from trainingclusters.model.observation import Observation
from trainingclusters.providers import protocol
from trainingclusters.providers.http import Http

IN_FLIGHT = 16


async def main(key_file: Path, interval: float) -> None:
    async with Kube() as kube:
        body = await kube.request("GET", SOURCE.path("default", "bench"))
        source = Source(Meta.from_wire(body["metadata"]), SourceSpec.model_validate(body["spec"]))
        endpoints = {"google": os.environ["TRAININGCLUSTERS_GOOGLE_ENDPOINT"]}
        # It has no request budget: with ours, it could not read more than 150 clusters in 30 s.
        provider = protocol.load("Vertex", endpoints=endpoints, http=Http(requests_per_second=10_000))
        secret = {"key.json": key_file.read_bytes()}
        reader = provider.reader(spec=source.spec, location=source.spec.polled_locations[0], secret=secret)
        turn, write_turn = asyncio.Semaphore(IN_FLIGHT), asyncio.Semaphore(IN_FLIGHT)

        async def limited(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            async with write_turn:
                return await send(request)

        @kopf.on.login()
        async def login(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(aiohttp_session=kube.new_session(limited), server=kube.server)

        @kopf.timer(GROUP, VERSION, CLUSTER.plural, interval=interval)
        async def poll(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
            spec = ClusterSpec.model_validate(body["spec"])
            async with turn:
                now = datetime.now(UTC)
                observation = Observation(
                    result=await reader.read(spec.cluster_id or ""), time=now, attempted=now
                )
            result = decide_cluster(
                meta=Meta.from_wire(body["metadata"]),
                spec=spec,
                # Without `validUntil` a status is always due, so each poll stores its `lastSyncTime`.
                previous=ClusterStatus.model_validate(body["status"]).replace(valid_until=None),
                source=source,
                observation=observation,
                read_requested_at=now,
                usage_due=now,
                now=now,
            )
            if result.status:
                patch.status.update(result.status.to_wire())

        options = kopf.OperatorSettings()
        options.posting.enabled = False
        await kopf.operator(settings=options, standalone=True, clusterwide=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), float(sys.argv[2])))
