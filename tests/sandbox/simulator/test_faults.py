import gzip
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from google.auth.transport.requests import Request

from tests.sandbox.simulator import calls
from tests.support.simulator import Simulator


def test_each_error_has_its_own_request_id_and_the_rule_runs_out(sim, google):
    sim.fail(429, retry_after=7, times=2)
    first, second, third = (google.get(calls.VERTEX) for _ in range(3))
    assert [reply.status_code for reply in (first, second, third)] == [429, 429, 200]
    assert first.headers["Retry-After"] == "7"
    assert first.json()["error"]["message"] != second.json()["error"]["message"]


@pytest.mark.parametrize(
    ("rule", "statuses"),
    [
        ({}, [503, 503, 503]),
        ({"service": "hypercomputecluster"}, [200, 200, 503]),
        ({"action": "get"}, [200, 503, 200]),
        ({"path": "modelDev"}, [503, 503, 200]),
        ({"project": "other"}, [200, 200, 200]),
    ],
)
def test_a_rule_selects_requests(sim, google, rule, statuses):
    sim.add_cluster("Vertex", "llm")
    with sim.fail(**rule):
        urls = (calls.VERTEX, f"{calls.VERTEX}/llm", calls.DIRECTOR)
        assert [google.get(url).status_code for url in urls] == statuses
    assert google.get(calls.VERTEX).status_code == 200


def test_only_the_second_page_fails(sim, google):
    sim.add_cluster("Vertex", "a")
    sim.add_cluster("Vertex", "b")
    sim.fail(page=2)
    with pytest.raises(httpx.HTTPStatusError):
        list(calls.pages(google, calls.VERTEX, pageSize=1))
    assert [request.status for request in sim.traffic.requests(action="list")] == [200, 503]


def test_an_outage_spares_other_providers_and_no_fault_hits_tokens_unasked(sim, key, google, tir):
    sim.outage("TIR")
    assert [tir.get("private-cluster/").status_code, google.get(calls.VERTEX).status_code] == [503, 200]
    everything = sim.fail()
    calls.credentials(key).refresh(Request())
    assert everything.hits == 0
    sim.clear_faults()
    assert tir.get("private-cluster/").status_code == 200


@pytest.mark.parametrize(
    ("how", "rule", "url", "status", "text"),
    [
        ("html", {}, calls.DIRECTOR, 200, "^<!DOCTYPE html>"),
        ("empty", {}, calls.DIRECTOR, 200, "^{}$"),
        ("blank", {}, calls.DIRECTOR, 200, "^$"),
        ("redirect", {}, calls.DIRECTOR, 302, "^$"),
        ("unreachable", {}, calls.DIRECTOR, 200, '^{"unreachable"'),
        ("partial", {}, calls.DIRECTOR, 200, '^{"clusters".*"unreachable"'),
        ("partial", {}, calls.INSTANCES, 200, '^{"items".*PARTIAL_SUCCESS'),
        ("throttle", {}, calls.INSTANCES, 403, "rateLimitExceeded"),
        ("throttle", {}, calls.DIRECTOR, 429, "RATE_LIMIT_EXCEEDED"),
        (403, {"reason": "CONSUMER_INVALID"}, calls.DIRECTOR, 403, "CONSUMER_INVALID"),
        (200, {"body": {"clusters": 3}}, calls.DIRECTOR, 200, '^{"clusters":3}$'),
    ],
)
def test_wrong_answers(sim, google, how, rule, url, status, text):
    sim.add_cluster("ClusterDirector", "llm")
    sim.fail(how, **rule)
    reply = google.get(url)
    assert reply.status_code == status
    assert re.search(text, reply.text)


@pytest.mark.parametrize(
    ("how", "rule", "error"),
    [
        ("cut", {}, httpx.RemoteProtocolError),
        ("disconnect", {}, httpx.RemoteProtocolError),
        ("hang", {}, httpx.ReadTimeout),
        ("delay", {"delay": 60}, httpx.ReadTimeout),
    ],
)
def test_broken_connections_leave_the_server_working(sim, google, how, rule, error):
    sim.fail(how, times=1, **rule)
    with pytest.raises(error):
        google.get(calls.VERTEX, timeout=0.2 if error is httpx.ReadTimeout else 30)
    assert google.get(calls.VERTEX).status_code == 200


def test_clearing_a_hang_lets_the_client_go(sim, google):
    with ThreadPoolExecutor() as pool:
        with sim.fail("hang") as fault:
            pending = pool.submit(google.get, calls.VERTEX, timeout=30)
            while not fault.hits and not pending.done():
                time.sleep(0.01)
        assert isinstance(pending.exception(), httpx.RemoteProtocolError)


def test_an_oversized_reply_is_valid_json_of_unannounced_length(sim, google):
    sim.fail("oversized", size=3_000_000)
    reply = google.get(calls.VERTEX)
    assert (len(reply.content), reply.json()) == (3_000_000, {})
    assert "Content-Length" not in reply.headers


def test_a_mistyped_rule_is_an_error(sim):
    with pytest.raises(ValueError, match="HTTP status"):
        sim.fail("hnag")
    with pytest.raises(ValueError, match="service must be"):
        sim.fail(service="vertex")


def test_it_stops_with_a_request_hanging():
    with socket.socket() as client:
        with Simulator() as sim:
            fault = sim.fail("hang")
            client.connect(("127.0.0.1", sim.port))
            client.sendall(b"GET /tir/projects/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
            while not fault.hits:
                time.sleep(0.01)
        assert client.recv(1) == b""


def test_a_fault_sets_headers(sim, google):
    sim.fail("delay", body=gzip.compress(b'{"a": 1}'), headers={"Content-Encoding": "gzip"}, retry_after=3)
    reply = google.get(calls.VERTEX)
    assert (reply.json(), reply.headers["Retry-After"]) == ({"a": 1}, "3")
