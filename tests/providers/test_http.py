import asyncio
import gzip
import logging
import traceback
from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from trainingclusters.fairness import current_flow
from trainingclusters.providers import bodies
from trainingclusters.providers import http as module
from trainingclusters.providers.errors import InvalidResponse, ProviderUnavailable, RateLimited
from trainingclusters.providers.http import Http, Reply, Request


class Remote:
    """A server on loopback, which answers with `handle`, and a client for it."""

    def __init__(self):
        self.received, self.observed = [], []
        self.server = RawTestServer(self._serve)
        self.http = Http(requests_per_second=1000, observer=lambda _, reply, __: self.observed.append(reply))

    def answers(self, **response):
        self.handle = lambda _: asyncio.sleep(0, web.Response(**response))

    async def _serve(self, request):
        self.received.append((request.method, dict(request.query), request.cookies, await request.read()))
        return await self.handle(request)

    def send(self, budget="a", **more):
        url = str(self.server.make_url("/"))
        return self.http.send(Request(service="compute", operation="list", budget=budget, url=url, **more))


@pytest.fixture
async def remote():
    remote = Remote()
    await remote.server.start_server(access_log=None)
    yield remote
    await remote.http.aclose()
    await remote.server.close()


async def test_text_stays_text_and_only_a_query_is_posted(remote):
    remote.answers(status=418, text="tea")
    reply = await remote.send(params=[("filter", "a&b=c #d")])
    await remote.send(json_body={"a": 1})
    assert (reply.status, reply.body, remote.observed[0]) == (418, b"tea", reply)
    assert remote.received == [("GET", {"filter": "a&b=c #d"}, {}, b""), ("POST", {}, {}, b'{"a":1}')]


async def test_no_redirect_is_followed_and_no_cookie_is_kept(remote):
    remote.answers(status=302, headers={"Location": "/elsewhere", "Set-Cookie": "tenant=a"})
    assert [(await remote.send()).status for _ in range(2)] == [302, 302]
    assert [dict(cookies) for _, _, cookies, _ in remote.received] == [{}, {}]


@pytest.mark.parametrize("delay", ["60", "Fri, 31 Dec 2100 23:59:59 GMT"])
async def test_retry_after_pauses_that_budget_alone(remote, delay):
    remote.answers(status=429, headers={"Retry-After": delay})
    await remote.send("a")
    await remote.send("b")
    with pytest.raises(RateLimited):
        await remote.send("a")
    assert len(remote.received) == 2


@pytest.mark.parametrize("delay", ["soon", "-5", "Fri, 31 Dec 99999 23:59:59 GMT"])
async def test_an_unreadable_retry_after_is_ignored(remote, delay):
    remote.answers(status=503, headers={"Retry-After": delay})
    assert [(await remote.send()).status for _ in range(2)] == [503, 503]


async def test_the_size_limit_counts_inflated_bytes(remote, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_REPLY_BYTES", 2**20)
    remote.answers(body=gzip.compress(b" " * 2**20), headers={"Content-Encoding": "gzip"})
    assert len((await remote.send()).body) == 2**20
    remote.answers(body=gzip.compress(b" " * (2**20 + 1)), headers={"Content-Encoding": "gzip"})
    with pytest.raises(InvalidResponse, match="more than 1 MiB"):
        await remote.send()


async def test_a_second_layer_of_gzip_is_not_opened(remote):
    remote.answers(body=gzip.compress(gzip.compress(b"{}")), headers={"Content-Encoding": "gzip, GZIP"})
    with pytest.raises(InvalidResponse, match="the limit is one layer of gzip"):
        await remote.send()


async def test_a_small_reply_that_would_decode_to_gigabytes_is_refused(remote):
    remote.answers(
        body=gzip.compress(b"[%s{}]" % (b"{}," * 2 * 10**6), 1), headers={"Content-Encoding": "gzip"}
    )
    with pytest.raises(InvalidResponse, match="more than 288 MiB to decode"):
        await remote.send()


async def test_a_namespace_whose_requests_hang_holds_a_third_of_the_connections(remote):
    async def handle(request):
        await (asyncio.Future() if "hang" in request.query else asyncio.sleep(0))
        return web.Response()

    async def send(flow, **more):
        current_flow.set(flow)
        return await remote.send(flow, **more)

    remote.handle = handle
    hanging = [asyncio.create_task(send(("noisy", str(n)), params=[("hang", "")])) for n in range(300)]
    while len(remote.received) < 34:
        await asyncio.sleep(0.01)
    assert (await send(("quiet", "s"))).status == 200
    assert len(remote.received) == 34 + 1
    for task in hanging:
        task.cancel()


async def test_a_reply_that_trickles_is_cut_off(remote, monkeypatch):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.01)

    monkeypatch.setattr(module, "REQUEST_TIMEOUT", 0.1)
    remote.handle = trickle
    with pytest.raises(ProviderUnavailable, match="in time"):
        await remote.send()
    assert remote.observed == [None]


async def test_the_url_is_in_no_log_error_or_repr(remote, caplog):
    caplog.set_level(logging.DEBUG)
    params = [("apikey", "HUSH")]
    remote.answers(text="{}")
    reply = await remote.send(params=params, headers={"Authorization": "HUSH"})
    remote.answers(text="not gzip", headers={"Content-Encoding": "gzip"})
    with pytest.raises(ProviderUnavailable) as caught:
        await remote.send(params=params)
    assert "HUSH" not in caplog.text + repr(reply) + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("body", [b"", b"[]", b"<html>", b"\xff\xfe\xfd", b"[" * 100_000], ids=range(5))
def test_only_an_object_is_json(body):
    request = Request(service="compute", operation="list", budget=None, url="")
    with pytest.raises(InvalidResponse, match="compute answered list"):
        Reply(request=request, status=200, body=body).json()


async def test_a_request_can_be_given_longer_to_answer(remote, monkeypatch):
    monkeypatch.setattr(module, "READ_TIMEOUT", 0.01)
    remote.handle = lambda _: asyncio.sleep(0.2, web.Response())
    with pytest.raises(ProviderUnavailable, match="in time"):
        await remote.send()
    assert (await remote.send(read_timeout=30)).status == 200


async def test_a_cancellation_that_httpx_swallows_still_ends_the_task(remote, monkeypatch):
    async def swallow(self, request, reservation):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(10)
        return Reply(request=request, status=200, body=b"")

    monkeypatch.setattr(Http, "_fetch", swallow)
    task = asyncio.create_task(remote.send())
    await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
