"""The client that answers lists from memory, against a real API server."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from tests.e2e.site import TIMEOUT
from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.console.data import watching
from trainingclusters.console.data.watching import CachingKube
from trainingclusters.errors import KubeError
from trainingclusters.kube.flags import ConnectionFlags


class Client(CachingKube):
    """Counts the requests other than watches."""

    requests = 0

    def __init__(self, site, kubeconfig=None):
        super().__init__(ConnectionFlags(kubeconfig=str(kubeconfig or site.plane.kubeconfig)))
        self._path = CLUSTER.path(site.namespace)

    async def request(self, *args, **options):
        self.requests += 1
        return await super().request(*args, **options)

    async def names(self, **params):
        return {each["metadata"]["name"] async for each in self.items(self._path, params=params)}

    async def until(self, names, **params):
        async with asyncio.timeout(TIMEOUT):
            while True:
                with suppress(KubeError):
                    if await self.names(**params) == names:
                        return
                await asyncio.sleep(0.02)


async def test_changes_arrive_without_another_list_also_after_a_watch_has_ended(own_site, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 1)
    own_site.declare("a", "llm")
    async with Client(own_site) as client:
        assert await client.names() == {"a"}
        requests = client.requests
        own_site.declare("b", "vlm")
        await client.until({"a", "b"})
        assert await client.names(fieldSelector=r"spec.clusterId=v\lm") == {"b"}
        await asyncio.sleep(1.2)
        own_site.delete(CLUSTER, "a")
        await client.until({"b"})
        assert client.requests == requests


async def test_an_object_that_loses_its_label_leaves_the_list(own_site):
    own_site.declare("a", "llm")
    async with Client(own_site) as client:
        assert await client.names(labelSelector="!hidden") == {"a"}
        own_site.patch(CLUSTER, "a", {"metadata": {"labels": {"hidden": "yes"}}})
        await client.until(set(), labelSelector="!hidden")


async def test_a_user_who_may_not_watch_gets_polling(own_site, monkeypatch):
    monkeypatch.setattr(watching, "RETRY_SECONDS", 0.05)
    own_site.kubectl("create", "serviceaccount", "viewer")
    async with Client(own_site, own_site.plane.kubeconfig_for(own_site.namespace, "viewer")) as client:
        with pytest.raises(KubeError, match="forbidden"):
            await client.names()
        own_site.grant("viewer", CLUSTER.plural, "list", "viewer")
        await client.until(set())
        own_site.declare("a", "llm")
        await client.until({"a"})


async def test_a_list_that_has_not_been_confirmed_for_a_while_is_not_served(own_site, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 1)
    async with Client(own_site) as client:
        assert await client.names() == set()
        later = clock.now() + timedelta(seconds=watching.SILENCE_SECONDS + 1)
        monkeypatch.setattr(clock, "now", lambda: later)
        with pytest.raises(KubeError, match="does not answer"):
            await client.names()
        await client.until(set())  # The end of the watch confirms it.
