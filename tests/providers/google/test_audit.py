"""The audit search over several reads. It keeps what it has found, and says when that is incomplete."""

import asyncio
import re
from datetime import datetime, timedelta

import pytest

from tests.controllers.rig import Rig
from tests.providers.google.polling import detail_data
from trainingclusters.model.facts import Detail
from trainingclusters.providers.errors import PermissionDenied, ProviderUnavailable
from trainingclusters.providers.google import audit
from trainingclusters.providers.http import Http

UNFINISHED = [("Audit/History", "ProviderUnavailable")]


@pytest.fixture
def cluster(sim):
    return sim.add_cluster("Vertex", "llm")


@pytest.fixture
def read(sim, connect, clock, cluster):
    """Gives a function that reads one interval later, and returns the actors and what is unavailable."""
    reader = connect()

    async def once(minutes=5):
        clock.advance(minutes=minutes)
        sim.traffic.clear()
        once.found = found = await detail_data(reader, Detail.AUDIT)
        return {each.actor for each in found.history}, [(g.detail, g.reason) for g in found.unavailable]

    return once


def fill(sim, cluster, operations):
    """Logs one operation a day, on a page each. Returns their actors, newest first."""
    sim.options.page_size = 2
    for day in range(operations):
        cluster.audit("update", actor=f"day{day}", age=timedelta(days=day, hours=2))
    return [f"day{day}" for day in range(operations)]


def queries(sim):
    return [each.body for each in sim.traffic.requests(service="logging")]


def bound(query, comparison):
    found = re.search(f'timestamp{comparison}"(.+?)"', query["filter"])
    return found and datetime.fromisoformat(found[1])


async def test_a_long_search_continues_and_new_entries_do_not_wait_for_it(sim, cluster, read):
    actors = fill(sim, cluster, 25)
    assert await read() == (set(actors[:20]), UNFINISHED)
    assert len(queries(sim)) == 20
    rig = Rig(details=["Audit"]).detail(Detail.AUDIT, **dict(read.found)).see()
    assert ([each.detail for each in rig.status.unavailable], rig.status.ready) == (["Audit/History"], True)
    cluster.audit("update", actor="new")
    assert await read() == ({"new", *actors}, [])
    assert len(queries(sim)) == 1 + 5


async def test_empty_pages_are_not_asked_for_again(sim, cluster, read):
    cluster.audit("create", actor="old", age=timedelta(days=20))
    sim.options.logging_empty_pages = 30
    assert await read() == (set(), UNFINISHED)
    sim.options.logging_empty_pages = 0
    assert await read() == ({"old"}, [])
    assert len(queries(sim)) == 1 + 11


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        (503, "ProviderUnavailable"),
        ("partial", "ProviderUnavailable"),
        ("cut", "ProviderUnavailable"),
        ("throttle", "RateLimited"),
        ("html", "InvalidResponse"),
    ],
)
async def test_a_failure_half_way_keeps_what_was_found(sim, cluster, read, how, reason):
    actors = fill(sim, cluster, 10)
    sim.fail(how, service="logging", page=7, times=1)
    assert await read() == (set(actors[:6]), [("Audit/History", reason)])
    assert await read() == (set(actors), [])
    assert len(queries(sim)) <= 1 + 5


async def test_with_its_token_expired_it_continues_from_the_last_entry(sim, cluster, read):
    actors = fill(sim, cluster, 25)
    await read()
    last = min(each.time for each in read.found.history)
    sim.fail(400, service="logging", page=21)
    assert await read() == (set(actors), [])
    assert bound(queries(sim)[2], "<") == last + timedelta(seconds=1)
    assert {each.outcome for each in read.found.history} == {"Succeeded"}


async def test_a_token_that_always_fails_is_given_up(sim, cluster, read):
    actors = fill(sim, cluster, 10)
    sim.fail(500, service="logging", page=8)
    for _ in range(audit.TOKEN_ATTEMPTS):
        assert await read() == (set(actors[:7]), UNFINISHED)
    assert await read() == (set(actors), [])


async def test_a_token_lost_before_any_entry_shortens_the_query(sim, cluster, read, clock):
    cluster.audit("create", actor="old", age=timedelta(days=29))
    sim.options.logging_empty_pages = 30
    await read()
    sim.options.logging_empty_pages = 0
    sim.fail(400, service="logging", page=21)
    assert await read() == ({"old"}, [])
    assert [(bound(each, "<") - bound(each, ">=")).days for each in queries(sim)[2:]] == [15, 15]


async def test_pages_in_a_circle_end_the_read(sim, read):
    sim.fail("empty", service="logging", body={"nextPageToken": "again"})
    assert await read() == (set(), [("Audit/History", "InvalidResponse")])
    assert len(queries(sim)) == 2


async def test_later_reads_ask_for_what_is_new_and_find_late_entries(sim, cluster, read, clock):
    actors = fill(sim, cluster, 3)
    await read()
    searched = clock.now
    cluster.audit("update", actor="late", age=timedelta(minutes=50))
    for _ in range(2):
        assert await read() == ({"late", *actors}, [])
        assert [bound(each, ">=") for each in queries(sim)] == [searched - audit.OVERLAP]
        assert len(read.found.history) == 4
        searched = clock.now


async def test_an_outage_leaves_no_hole(sim, cluster, read):
    await read()
    cluster.audit("update", actor="meanwhile")
    with sim.fail(503, service="logging"):
        for _ in range(3):
            with pytest.raises(ProviderUnavailable):
                await read(minutes=120)
    assert await read() == ({"meanwhile"}, [])


async def test_a_burst_of_new_entries_is_unfinished_too(sim, cluster, read):
    await read()
    sim.options.page_size = 2
    for number in range(25):
        cluster.audit("update", actor=str(number))
    assert (await read(minutes=120))[1] == UNFINISHED
    cluster.audit("update", actor="after")
    actors, gaps = await read()
    assert (len(actors), gaps) == (26, [])


async def test_a_lost_permission_is_a_fault_whatever_is_kept(sim, cluster, read):
    fill(sim, cluster, 25)
    await read()
    sim.access.deny("logging.logEntries.list")
    with pytest.raises(PermissionDenied):
        await read()


async def test_slow_pages_get_a_minute_each_and_end_the_read_early(sim, cluster, read, clock, monkeypatch):
    actors, exchange = fill(sim, cluster, 4), Http.exchange

    def slow(http, request):
        if request.service == "logging":
            assert request.read_timeout == 60
            clock.advance(seconds=45)
        return exchange(http, request)

    monkeypatch.setattr(Http, "exchange", slow)
    assert await read() == (set(actors[:3]), UNFINISHED)
    assert await read() == (set(actors), [])


async def test_a_cancelled_read_keeps_its_pages(sim, cluster, read, monkeypatch):
    actors, exchange = fill(sim, cluster, 10), Http.exchange

    def interrupted(http, request):
        if len(queries(sim)) == 6:
            raise asyncio.CancelledError
        return exchange(http, request)

    with monkeypatch.context() as patch:
        patch.setattr(Http, "exchange", interrupted)
        with pytest.raises(asyncio.CancelledError):
            await read()
    assert await read(minutes=0) == (set(actors[:6]), UNFINISHED)
    assert await read() == (set(actors), [])


async def test_an_endless_search_leaves_most_of_the_quota(sim, connect, clock):
    sim.options.logging_empty_pages, sim.options.page_size = 1000, 1
    reader = connect(details_interval="1s")
    for _ in range(180):
        await reader.detail(Detail.AUDIT, {})
        clock.advance(seconds=1)
    assert sim.traffic.count(service="logging") == 60


@pytest.fixture
def room_for_five(monkeypatch):
    monkeypatch.setattr(audit, "MAX_OPERATIONS", 5)


async def test_past_its_room_the_search_stops_and_says_so(room_for_five, sim, cluster, read):
    actors = fill(sim, cluster, 15)
    assert await read() == (set(actors[:5]), [("Audit/History", "TooLarge")])
    assert len(queries(sim)) == 6
    assert await read(minutes=31 * 24 * 60) == (set(), [])


async def test_a_clock_that_is_set_back_hides_nothing(cluster, read):
    await read(minutes=24 * 60)
    cluster.audit("update", actor="earlier", age=timedelta(hours=30))
    assert await read(minutes=-24 * 60) == ({"earlier"}, [])
