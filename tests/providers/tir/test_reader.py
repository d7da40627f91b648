"""The reader against the simulator. Every reply, the simulator's or a test's own, is invented."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.providers.tir import invented
from tests.providers.tir.invented import success
from tests.support.simulator import Simulator
from trainingclusters.api.source import SourceSpec
from trainingclusters.model.facts import Detail
from trainingclusters.providers import bodies, limits
from trainingclusters.providers import http as transport
from trainingclusters.providers.errors import InvalidResponse, NotOffered, PermissionDenied, ProviderError
from trainingclusters.providers.protocol import load
from trainingclusters.providers.tir import client
from trainingclusters.sandbox.simulator.model import MARKER, Plan, Workload

HOUR = timedelta(hours=1)


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator
        assert not simulator.traffic.mutations


@pytest.fixture
def key(sim):
    return sim.access.tir_key(accounts=[77])


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def connect(sim, key, sent, caplog):
    caplog.set_level(logging.DEBUG)
    http = transport.Http(requests_per_second=10_000, observer=lambda request, *_: sent.append(request))
    provider = load("TIR", endpoints={"tir": sim.tir_endpoint}, http=http)

    def reader(**options):
        spec = SourceSpec(provider="TIR", locations=["Delhi"], tir=options)
        secret = {name: value.encode() for name, value in key.items()}
        return provider.reader(spec=spec, location="Delhi", secret=secret)

    yield reader
    await http.aclose()


@pytest.fixture
def assert_no_leak(key, sent, caplog):
    def check(*things):
        text = repr([things, caplog.text, sent, [request.budget for request in sent]])
        assert not [each for each in (*key.values(), MARKER) if each in text]

    return check


@pytest.fixture
def echo(key):
    return f"GET /?apikey={key['api_key']} with Bearer {key['auth_token']}"


def chain(error):
    return [error, vars(error), *chain(error.__cause__ or error.__context__)] if error else []


async def test_a_poll_takes_one_list_and_one_call_for_each_cluster(sim, connect, assert_no_leak):
    speech = sim.add_cluster("TIR", "42", nodes=3, plan=Plan("8xH100", 30, 900_000.5))
    speech.fail_node(1)
    sim.add_cluster("TIR", "43", location="Chennai")
    reader = connect()
    listing = await reader.list()
    assert (list(listing.entries), listing.fault, listing.unnamed) == (["42"], None, 0)
    found = (await reader.read("42")).unpack()
    assert found.state == "Running"
    assert [node.ready for node in found.nodes] == [True, False, True]
    assert (found.pools[0].consumption, found.pools[0].billing.unit_price) == ("Committed", "900000.5")
    assert [request.action for request in sim.traffic.requests()] == ["list", "nodes"]
    assert_no_leak(listing, found, await reader.identity(), vars(reader))


async def test_read_needs_no_listing(sim, connect):
    sim.add_cluster("TIR", "42", display_name="speech")
    assert (await connect().read("42")).unpack().remote.name == "speech"


async def test_an_unchanged_reply_is_not_parsed_again(sim, connect, monkeypatch):
    speech = sim.add_cluster("TIR", "42", workloads=(Workload("a"),))
    reader = connect()

    async def poll():
        await reader.list()
        found = await reader.read("42")
        return found, await reader.detail(Detail.WORKLOADS, {"42": found})

    first = await poll()
    with monkeypatch.context() as patch:
        patch.setattr(client, "unwrap", None)
        assert await poll() == first
    speech.update(plan=Plan("renamed"))
    assert (await poll())[0].unpack().pools[0].billing.plan == "renamed"


async def test_reads_may_overlap_a_listing_of_several_pages(sim, connect):
    ids = [sim.add_cluster("TIR", str(number)).id for number in range(1, 6)]
    sim.options.page_size = 2
    reader = connect()
    await reader.list()
    listing, *found = await asyncio.gather(reader.list(), *map(reader.read, ids))
    assert (list(listing.entries), listing.fault) == (ids, None)
    assert [each.unpack().remote.uid for each in found] == ids
    assert sim.traffic.count(action="list") == 6


@pytest.mark.parametrize(
    ("second_page", "ids"),
    [
        (success([invented.cluster(id=2)], total_count=3, total_page_number=2), ["1", "2"]),
        (success([], total_count=2, total_page_number=1), ["1", "2"]),
        (success([]), ["1", "2"]),
    ],
    ids=["repeated", "shrunk", "uncounted"],
)
async def test_a_listing_that_does_not_add_up_has_a_gap(sim, connect, second_page, ids):
    for cluster_id in "123":
        sim.add_cluster("TIR", cluster_id)
    sim.options.page_size = 2
    sim.fail(200, page=2, body=second_page)
    listing = await connect().list()
    assert list(listing.entries) == ids
    assert "total_count" in listing.fault.message


ONE, TWO = invented.cluster(id=1), invented.cluster(id=2)


@pytest.mark.parametrize(
    "pages",
    [
        [(200, success([ONE], total_page_number=2)), (200, success([TWO], total_page_number=2))],
        [(200, success([ONE])), (200, success([TWO])), (200, success([]))],
        [(200, success([ONE, TWO])), (200, success([ONE, TWO]))],
        [(200, success([ONE, TWO])), (404, {"detail": "Invalid page."})],
    ],
    ids=["page count", "empty page", "paging ignored", "no such page"],
)
async def test_a_listing_without_a_total_is_read_to_its_end(sim, connect, pages):
    for status, body in pages:
        sim.fail(status, times=1, body=body)
    listing = await connect().list()
    assert (list(listing.entries), listing.fault, sim.traffic.count()) == (["1", "2"], None, len(pages))


async def test_a_full_page_that_repeats_may_hide_more(sim, connect):
    sim.fail(200, body=success([{"id": number} for number in range(client.PAGE_SIZE)]))
    assert (await connect().list()).fault


@pytest.mark.parametrize("data", [None, {}])
async def test_empty_data_is_an_empty_list_only_with_a_total_of_zero(sim, connect, data):
    with sim.fail(200, body=success(data, total_count=0)):
        listing = await connect().list()
        assert (listing.entries, listing.fault) == ({}, None)
    with sim.fail(200, body=success(data)), pytest.raises(InvalidResponse, match="without a list"):
        await connect().list()


async def test_paging_is_bounded(sim, connect):
    with sim.fail(200, body=success([invented.cluster()], total_count=900, total_page_number=900)):
        assert (await connect().list()).fault
    endless = success([invented.cluster()], total_page_number=limits.MAX_PAGES + 1)
    with sim.fail(200, body=endless), pytest.raises(InvalidResponse, match="1000 pages"):
        await connect().list()
    assert sim.traffic.count() == 3


async def test_a_malformed_cluster_affects_no_other(sim, connect):
    sim.add_cluster("TIR", "1", malformed=True)
    sim.add_cluster("TIR", "2", nodes=5)
    items = [{"id": 1}, {"id": 2, "name": "cut short"}, {"id": 3}, None, None, {"id": "../projects"}]
    sim.fail(200, action="list", body=success(items, total_count=6, total_page_number=1))
    reader = connect()
    listing = await reader.list()
    assert (list(listing.entries), listing.unnamed, listing.fault) == (["1", "2", "3"], 3, None)
    assert (await reader.read("2")).unpack().pools[0].node_counts.desired == 5
    with pytest.raises(InvalidResponse, match="without its id or name"):
        await reader.read("1")
    with pytest.raises(InvalidResponse, match="lists cluster 3 but"):
        await reader.read("3")


async def test_a_failed_listing_is_not_completed_from_an_older_one(sim, connect):
    speech = sim.add_cluster("TIR", "42", nodes=2)
    reader = connect()
    await reader.list()
    speech.resize(4)
    with sim.fail(503), pytest.raises(ProviderError):
        await reader.list()
    assert (await reader.read("42")).unpack().pools[0].node_counts.desired == 4


@pytest.mark.parametrize(
    "rule",
    [{"how": 404}, {"how": 400}, {"how": 404, "inside_200": True}]
    + [{"how": 200, "body": success(data)} for data in (None, {}, [])],
    ids=str,
)
async def test_only_a_direct_get_can_say_that_a_cluster_is_gone(sim, connect, rule):
    sim.add_cluster("TIR", "42")
    with sim.fail(**rule, action="get"):
        assert await connect().read("42") is None
    if rule["how"] != 200:
        with sim.fail(**rule, action="nodes"), pytest.raises(InvalidResponse):
            await connect().read("42")


@pytest.mark.parametrize("cluster_id", ["speech", "042", "4.2", "", "42\n", "\u0664\u0662", "../projects"])
async def test_an_id_that_is_not_a_number_is_never_sent(sim, connect, cluster_id):
    reader = connect()
    for call in (reader.read(cluster_id), reader.usage(cluster_id, window=HOUR, node=None)):
        with pytest.raises(ProviderError, match="numeric ID"):
            await call
    assert sim.traffic.count() == 0


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        *(
            ({"how": status, "inside_200": inside}, reason)
            for status, reason in [
                (401, "InvalidCredentials"),
                (403, "PermissionDenied"),
                (409, "InvalidResponse"),
                (429, "RateLimited"),
                (503, "ProviderUnavailable"),
            ]
            for inside in (False, True)
        ),
        ({"how": 404, "body": "<html>Not found</html>"}, "InvalidResponse"),
        *(({"how": how}, "InvalidResponse") for how in ("html", "blank", "redirect")),
        ({"how": "oversized", "size": 200_000}, "InvalidResponse"),
        *(({"how": how}, "ProviderUnavailable") for how in ("hang", "disconnect", "cut")),
    ],
    ids=str,
)
async def test_every_call_through_every_failure(
    sim, connect, monkeypatch, echo, assert_no_leak, rule, reason
):
    monkeypatch.setattr(bodies, "MAX_REPLY_BYTES", 100_000)
    if rule["how"] == "hang":
        monkeypatch.setattr(transport, "REQUEST_TIMEOUT", 0.05)
    sim.add_cluster("TIR", "42")
    reader = connect()
    for call in (
        reader.list,
        lambda: reader.read("42"),
        lambda: reader.detail(Detail.WORKLOADS, {"42": None}),
        lambda: reader.usage("42", window=HOUR, node=None),
    ):
        faults = set()
        for attempt in range(2):
            words = f"{echo} by {MARKER}, attempt {attempt}"
            body = {"code": rule["how"], "errors": words, "message": words, "detail": words}
            scripted = {"body": body} | rule if isinstance(rule["how"], int) else rule
            with sim.fail(**scripted), pytest.raises(ProviderError) as caught:
                await call()
            assert chain(caught.value) == [caught.value, {}]
            assert_no_leak(caught.value)
            faults.add(caught.value.fault)
        assert [fault.reason for fault in faults] == [reason]


async def test_credentials_echoed_in_data_are_removed(sim, connect, echo, assert_no_leak):
    workloads = (Workload(echo, project=echo, status=echo), Workload(echo, service_type="notebook"))
    speech = sim.add_cluster("TIR", "42", display_name=echo, plan=Plan(echo), workloads=workloads)
    speech.set_node(0, raw_state=echo)
    sim.fail(200, action="monitoring", body=success({echo: 1, "created_by": {MARKER: 7}}))
    reader = connect(service_types=["notebook"])
    snapshot = await reader.read("42")
    detail_data = await reader.detail(Detail.WORKLOADS, {"42": snapshot})
    for result in (
        snapshot.unpack(),
        detail_data["42"].unpack(),
        await reader.usage("42", window=HOUR, node=None),
    ):
        assert "apikey=[redacted]" in repr(result)
        assert_no_leak(result)


async def test_an_expired_key_and_a_wrong_account_name_their_fix(sim, connect, key):
    sim.add_cluster("TIR", "42", project="77")
    assert list((await connect(active_iam=77).list()).entries) == ["42"]
    with pytest.raises(PermissionDenied, match=r"spec\.tir\.activeIam"):
        await connect(active_iam=78).list()
    sim.access.revoke(key)
    with pytest.raises(ProviderError, match=r"Create a new token.*in the Secret"):
        await connect().list()


async def test_workloads_take_one_call_for_each_project(sim, connect):
    lab = Workload("lab", service_type="notebook")
    sim.add_cluster("TIR", "1", workloads=(Workload("asr", "speech", 2, 16), lab))
    sim.add_cluster("TIR", "2")
    sim.add_cluster("TIR", "3", workloads=(Workload("unwanted", "vision"),))
    found = await connect(service_types=["notebook"]).detail(Detail.WORKLOADS, dict.fromkeys("12"))
    assert {
        cluster_id: [
            (w.kind, w.name, w.project, w.nodes, w.accelerators) for w in detail_data.unpack().workloads
        ]
        for cluster_id, detail_data in found.items()
    } == {"1": [("TrainingCluster", "asr", "speech", 2, 16), ("notebook", "lab", None, None, None)], "2": []}
    assert [(each.detail, each.reason) for each in found["2"].unpack().unavailable] == [
        ("Workloads/ProjectAllocations", "NotOffered")
    ]
    assert [sim.traffic.count(action=action) for action in ("projects", "training", "services")] == [1, 4, 2]
    assert "location" not in sim.traffic.requests(action="projects")[0].query


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"how": 403, "action": "training", "times": 1}, "refused training-clusters"),
        ({"how": 200, "action": "training", "body": success([], total_count=1)}, "total_count"),
        ({"how": 400, "action": "services"}, "notebook in spec.tir.serviceTypes"),
    ],
)
async def test_part_of_the_workloads_is_an_error(sim, connect, rule, cause):
    sim.add_cluster("TIR", "1", workloads=(Workload("asr"),))
    with sim.fail(**rule), pytest.raises(ProviderError, match=cause):
        await connect(service_types=["notebook"]).detail(Detail.WORKLOADS, {"1": None})


@pytest.mark.parametrize(
    ("detail", "words"),
    [
        (Detail.INSTANCES, "Remove Instances"),
        (Detail.HEALTH, "documents no API"),
        (Detail.AUDIT, "documents no API"),
        (Detail.USAGE, "trainingclusters usage"),
    ],
)
async def test_other_details_are_not_offered(sim, connect, detail, words):
    with pytest.raises(NotOffered, match=words):
        await connect().detail(detail, {"1": None})
    assert sim.traffic.count() == 0


async def test_usage_of_one_node_or_of_each(sim, connect):
    speech = sim.add_cluster("TIR", "42", nodes=2)
    speech.set_usage(1, gpu_percent=12)
    first, second = (node.name for node in speech.nodes)
    reader = connect()
    every = await reader.usage("42", window=HOUR, node=None)
    assert [(each.name, each.unit, each.points) for each in every] == [
        (f"{first}: invented_gpu_percent", None, [(None, 90)]),
        (f"{second}: invented_gpu_percent", None, [(None, 12)]),
    ]
    one = await reader.usage("42", window=timedelta(days=30), node=second)
    assert [(each.name, each.points) for each in one] == [("invented_gpu_percent", [(None, 12)])]
    assert sim.traffic.requests()[-1].query["interval"] == ["1mn"]


@pytest.mark.parametrize(
    ("window", "node", "cause"),
    [(HOUR, None, "64 nodes"), (HOUR, "typo", "no node"), (721 * HOUR, None, "30 days")],
)
async def test_usage_refuses_quickly(sim, connect, window, node, cause):
    sim.add_cluster("TIR", "42", nodes=65)
    with pytest.raises(ProviderError, match=cause):
        await connect().usage("42", window=window, node=node)
    assert sim.traffic.count(action="monitoring") == 0


@pytest.mark.parametrize(
    ("name", "segment"), [(".", "%2E"), ("..", "%2E%2E"), ("a/../b?c#d", "a%2F..%2Fb%3Fc%23d")]
)
async def test_a_node_name_stays_one_segment_of_the_path(sim, connect, sent, name, segment):
    sim.fail(200, times=1, body=success([invented.node(name)]))
    sim.fail(200, body=success({"a": 1}))
    await connect().usage("42", window=HOUR, node=name)
    assert sent[-1].url.endswith(f"/nodes-info/{segment}/")
    assert sim.traffic.requests()[-1].path == f"/private-cluster/42/nodes-info/{name}/"


async def test_a_past_window_is_cut_out_of_a_longer_one_if_its_points_have_times(sim, connect):
    (node,), now = sim.add_cluster("TIR", "42", nodes=1).nodes, datetime.now(UTC)
    read = partial(connect().usage, "42", window=HOUR, node=node.name, until=now - 2 * HOUR)
    with pytest.raises(ProviderError, match="no times"):
        await read()
    assert sim.traffic.requests()[-1].query["interval"] == ["1d"]
    points = [[int((now - hours * HOUR).timestamp()), hours] for hours in (3.5, 2.5, 1.5)]
    sim.fail(200, action="monitoring", body=success({"invented": points}))
    (series,) = await read()
    assert [value for _, value in series.points] == [2.5]
