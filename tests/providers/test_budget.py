import asyncio
from types import SimpleNamespace

import pytest

from trainingclusters.providers import budget as module
from trainingclusters.providers.budget import MAX_PAUSE, Budget
from trainingclusters.providers.errors import RateLimited


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when the budget sleeps."""
    clock = SimpleNamespace(now=1024.0)

    async def sleep(seconds):
        clock.now += seconds
        await asyncio.sleep(0)

    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(module, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    return clock


async def waited(budget, clock, requests=1):
    start = clock.now

    async def one():
        await budget.wait("throttled")
        return clock.now - start

    return await asyncio.gather(*(one() for _ in range(requests)))


@pytest.mark.parametrize(("rate", "times"), [(2, [0, 0, 1, 1, 2]), (0.5, [0, 2, 4]), (2.5, [0, 0, 0.8, 0.8])])
async def test_requests_go_in_order_at_the_rate(clock, rate, times):
    assert await waited(Budget(rate), clock, len(times)) == pytest.approx(times)


async def test_a_short_pause_is_sat_out_and_is_not_shortened(clock):
    budget = Budget(5)
    budget.pause(3)
    budget.pause(1)
    assert await waited(budget, clock) == [3]


async def test_a_long_pause_is_reported_and_has_an_end(clock):
    budget = Budget(5)
    budget.pause(10**9)
    with pytest.raises(RateLimited, match="throttled"):
        await budget.wait("throttled")
    clock.now += MAX_PAUSE
    assert await waited(budget, clock) == [0]


async def test_it_is_idle_only_when_forgetting_it_would_change_nothing(clock):
    budget = Budget(1)
    await budget.wait("")
    assert not budget.idle
    clock.now += 2
    assert budget.idle
    budget.pause(1)
    assert not budget.idle


async def test_namespaces_that_share_a_budget_take_turns(clock):
    budget, order = Budget(1), []

    async def one(namespace):
        async with budget.acquire(namespace, "throttled"):
            order.append(namespace)

    await asyncio.gather(*(one("noisy") for _ in range(20)), one("quiet"))
    assert order.index("quiet") <= 2
