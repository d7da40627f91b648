import asyncio
from datetime import timedelta

import pytest

from tests.cli.samples import NOW
from trainingclusters import clock
from trainingclusters.console.data import readings
from trainingclusters.console.data.readings import Loading, SharedReads
from trainingclusters.errors import KubeError


class Provider:
    """Counts its reads, on a clock that the test moves."""

    def __init__(self):
        self.reads, self.seconds, self.error = 0, 0, None
        self.answers = asyncio.Event()
        self.answers.set()
        self._shared = SharedReads()

    async def _read(self):
        self.reads += 1
        await self.answers.wait()
        if self.error:
            raise self.error
        return self.reads

    async def get(self, key="key"):
        reading = await self._shared.get(key, self._read, interval=60)
        return reading.value, reading.problem


@pytest.fixture
async def provider(monkeypatch):
    provider = Provider()
    monkeypatch.setattr(clock, "monotonic", lambda: provider.seconds)
    monkeypatch.setattr(clock, "now", lambda: NOW + timedelta(seconds=provider.seconds))
    monkeypatch.setattr(readings, "WAIT_SECONDS", 0.01)
    return provider


async def test_ten_tabs_share_one_read_in_each_interval(provider):
    for provider.seconds, reads in [(0, 1), (59, 1), (60, 2), (3600, 3)]:
        assert await asyncio.gather(*(provider.get() for _ in range(10))) == [(reads, None)] * 10


async def test_a_failure_keeps_the_last_result_until_a_read_succeeds(provider):
    await provider.get()
    provider.seconds, provider.error = 60, KubeError(0, "Gone.")
    assert await provider.get() == (1, "Gone.")
    provider.seconds, provider.error = 60 + readings.RETRY_SECONDS, None
    assert await provider.get() == (3, None)


async def test_without_a_result_a_slow_read_is_loading_and_a_failed_one_raises(provider):
    provider.answers.clear()
    with pytest.raises(Loading):
        await provider.get()
    provider.error = KubeError(0, "Gone.")
    provider.answers.set()
    for _ in range(2):
        with pytest.raises(KubeError):
            await provider.get()
    assert provider.reads == 1


async def test_a_read_that_hangs_makes_the_last_result_stale(provider):
    await provider.get()
    provider.answers.clear()
    provider.seconds = 60 + readings.GRACE_SECONDS
    assert await provider.get() == (1, None)
    provider.seconds += 1
    assert await provider.get() == (1, "A new read is under way.")
    assert provider.reads == 2


async def test_a_bug_is_not_hidden_behind_the_last_result(provider):
    await provider.get()
    provider.seconds, provider.error = 60, ZeroDivisionError()
    with pytest.raises(ZeroDivisionError):
        await provider.get()


async def test_the_result_that_was_asked_for_longest_ago_is_dropped(provider):
    for key in range(readings.MAX_READS + 1):
        await provider.get("kept")
        await provider.get(key)
    assert (await provider.get("kept"))[0] == 1
    assert (await provider.get(0))[0] == provider.reads > readings.MAX_READS + 2
