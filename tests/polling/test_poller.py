"""Races and hangs that a real provider cannot be made to produce on cue."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from tests.controllers.rig import snapshot, source
from trainingclusters import clock
from trainingclusters.controllers.telemetry import probes
from trainingclusters.model.base import pack
from trainingclusters.model.observation import Absent, ListedCluster, Listing
from trainingclusters.polling import attempts, poller
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox.processes import free_port

GOOD = pack(snapshot())
EMPTY, NEEDS_READ = Listing(entries={}), Listing(entries={"llm": ListedCluster(labels={}, result=None)})


class Script:
    """The credentials, the reader and the audience of one poller. The test answers each call."""

    def __init__(self):
        self.listings, self.reads, self.polls = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
        self.poller = poller.Poller(source=source(), location="us-central1", credentials=self, listener=self)
        self.poller.start()

    async def reader(self, location, *, since):
        return self

    async def list(self):
        if isinstance(answer := await self.listings.get(), Exception):
            raise answer
        return answer

    async def read(self, cluster_id):
        self.reads.put_nowait(answer := asyncio.Future())
        return await answer

    def existed_since(self, poller):
        return {"llm": clock.now()}

    def observation_changed(self, poller, cluster_id):
        pass

    def polled(self, poller):
        self.polls.put_nowait(None)

    async def poll(self, listing):
        self.listings.put_nowait(listing)
        self.poller.request(clock.now())
        await self.polls.get()

    async def answer(self, read, result):
        read.set_result(result)
        await asyncio.sleep(0.01)
        return self.poller.observation("llm")


@pytest.fixture
async def script(monkeypatch):
    monkeypatch.setattr(poller, "SHORTEST_GAP", 0)
    script = Script()
    await asyncio.sleep(0)
    yield script
    script.poller.close()


async def test_a_slow_read_does_not_hide_a_later_failure(script):
    await script.poll(NEEDS_READ)
    slow = await script.reads.get()
    await script.poll(ProviderUnavailable("down"))
    assert (await script.answer(slow, GOOD)).fault.message == "down"


async def test_a_slow_not_found_does_not_outweigh_a_later_listing(script):
    await script.poll(EMPTY)
    slow = await script.reads.get()
    await script.poll(NEEDS_READ)
    assert (await script.answer(slow, None)).result is None


async def test_a_listed_cluster_is_never_absent(script):
    await script.poll(EMPTY)
    assert (await script.answer(await script.reads.get(), None)).result.since is None
    await script.poll(NEEDS_READ)
    assert script.poller.observation("llm").result is None
    observation = await script.answer(await script.reads.get(), None)
    assert (observation.result, observation.fault.reason) == (None, "InvalidResponse")

    await script.poll(EMPTY)
    observation = await script.answer(await script.reads.get(), None)
    assert isinstance(observation.result, Absent)
    assert observation.result.since == observation.time


async def test_an_outage_passes_liveness_and_a_stuck_loop_fails_it(monkeypatch):
    monkeypatch.setattr(attempts, "READ_SECONDS", 0.01)
    script, port = Script(), free_port()

    async def ignores_its_time_limit():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async with (
        probes.serve("127.0.0.1", port, stuck=lambda: script.poller.stuck, ready=bool, metrics=None),
        httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        await script.polls.get()
        assert script.poller.observation("llm").fault.reason == "ProviderUnavailable"
        assert (await client.get("/healthz")).status_code == 200

        monkeypatch.setattr(poller, "STUCK_SECONDS", 0.05)
        script.list = ignores_its_time_limit
        script.poller.request(clock.now())
        async with asyncio.timeout(30):
            while (await client.get("/healthz")).status_code != 500:
                await asyncio.sleep(0.05)
    script.poller.close()


async def test_a_listing_fault_does_not_linger_on_a_cluster_that_was_backing_off(script):
    for _ in range(2):
        script.poller.request(clock.now(), "llm")
        await script.poll(NEEDS_READ)
        (await script.reads.get()).set_exception(ProviderUnavailable("this cluster"))
        await asyncio.sleep(0.01)
    await script.poll(ProviderUnavailable("the listing"))
    await script.poll(NEEDS_READ)
    assert not script.poller.status().settled
    assert (await script.answer(await script.reads.get(), GOOD)).fault is None


async def test_a_dropped_cluster_that_is_not_read_by_the_next_poll_is_failing(script):
    await script.poll(Listing(entries={"llm": ListedCluster(labels={}, result=GOOD)}))
    await script.poll(EMPTY)
    slow = await script.reads.get()
    assert script.poller.observation("llm").fault is None
    await script.poll(EMPTY)
    assert "no longer lists" in script.poller.observation("llm").fault.message
    observation = await script.answer(slow, None)
    assert (type(observation.result), observation.fault) == (Absent, None)


async def test_a_cluster_that_was_never_seen_is_read_once(script):
    script.existed_since = lambda _: {"llm": None}
    await script.poll(EMPTY)
    first = await script.answer(await script.reads.get(), None)
    await script.poll(EMPTY)
    await asyncio.sleep(0.01)
    assert script.reads.empty()
    assert script.poller.observation("llm").time > first.time
