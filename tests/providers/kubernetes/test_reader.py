"""The reader, against replies that a real API server cannot be made to give at will."""

import base64
import json
from contextlib import aclosing
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme

from tests import servers
from tests.providers.kubernetes.objects import node, pod, resource_slice
from trainingclusters.api.source import SourceSpec
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.facts import Detail
from trainingclusters.providers import protocol
from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    PermissionDenied,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.http import Http

KINDS = {"nodes": "Node", "pods": "Pod", "resourceslices": "ResourceSlice", "resourceclaims": "ResourceClaim"}


def page(kind, *items, next_page=""):
    return 200, {"kind": f"{kind}List", "metadata": {"continue": next_page}, "items": items}


class Server:
    """Answers with the `replies` for a resource in turn, and then with its `items`."""

    def __init__(self, http):
        self.http, self.items, self.replies, self.queries = http, {"nodes": [node()]}, {}, []

    def answer(self, request):
        url = urlsplit(request.path)
        plural = url.path.rpartition("/")[2]
        self.queries.append((plural, parse_qs(url.query)))
        if replies := self.replies.get(plural):
            return replies.pop(0)
        return page(KINDS[plural], *self.items.get(plural, ()))

    def reader(self, secret=None, **spec):
        spec = SourceSpec(provider="Kubernetes", endpoint=f"http://{servers.LOOPBACK}:{self.port}", **spec)
        provider = protocol.load("Kubernetes", endpoints={}, http=self.http)
        return provider.reader(spec=spec, location="", secret=secret or {"token": b"good"})


@pytest.fixture
async def server():
    async with aclosing(Http(requests_per_second=1000)) as http:
        made = Server(http)
        with servers.recorder(answer=made.answer) as recorder:
            made.port, made.seen = recorder.port, recorder.seen
            yield made


async def names(reader):
    return [each.name for each in (await reader.read("")).unpack().nodes]


async def test_a_list_that_keeps_expiring_is_never_taken_as_complete(server):
    expired = 410, {"kind": "Status", "metadata": {"continue": "inconsistent"}}
    server.replies["nodes"] = [page("Node", node("first"), next_page="2"), expired] * 3
    with pytest.raises(ProviderUnavailable, match="expired 3 times"):
        await names(server.reader())
    assert ["inconsistent"] not in [query.get("continue") for _, query in server.queries]


@pytest.mark.parametrize("reply", [page("Node"), (429, {}, ("Retry-After", "0"))])
async def test_one_empty_or_throttled_list_is_asked_for_again(server, reply):
    server.replies["nodes"] = [reply]
    assert await names(server.reader()) == ["n"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((200, {}), InvalidResponse),
        (page("Pod"), InvalidResponse),
        (page("Node", node(), node()), InvalidResponse),
        ((404, {}), InvalidResponse),
        ((302, {}, ("Location", "/elsewhere")), InvalidResponse),
        ((401, {"message": "good"}), InvalidCredentials),
        ((403, {"message": "good"}), PermissionDenied),
        ((429, {}), RateLimited),
        ((503, {}), ProviderUnavailable),
    ],
)
async def test_a_bad_reply_is_a_fault_that_does_not_hold_the_token(server, reply, error):
    server.replies["nodes"] = [reply] * 3
    with pytest.raises(error) as raised:
        await names(server.reader())
    assert "good" not in str(raised.value)


async def test_endless_pages_end_at_the_limit(server, monkeypatch):
    monkeypatch.setattr("trainingclusters.providers.kubernetes.api.MAX_PAGES", 5)
    server.replies["nodes"] = [page("Node", next_page="again")] * 6
    with pytest.raises(InvalidResponse, match="more than 5 pages"):
        await names(server.reader())


@pytest.mark.parametrize("status", [403, 404])
async def test_slices_are_optional_until_nodes_depend_on_them(server, status):
    reader = server.reader()
    server.replies["resourceslices"] = [(status, {})]
    assert await names(reader) == ["n"]
    server.items = {"nodes": [node("dra", {}, gpus=None)], "resourceslices": [resource_slice("dra")]}
    assert await names(reader) == ["dra"]
    server.replies["resourceslices"] = [(status, {})]
    with pytest.raises((PermissionDenied, InvalidResponse), match="resourceslices"):
        await names(reader)


async def test_pods_are_listed_only_for_workloads(server):
    await names(server.reader())
    assert [plural for plural, _ in server.queries] == ["resourceslices", "nodes"]


async def test_workloads_group_pods_and_survive_an_absurd_request(server):
    owned = {"ownerReferences": [{"kind": "Job", "name": "train", "controller": True}]}
    workers = [pod(f"w{n}", 4, nodeName="n") | {"status": {"phase": "Running"}} for n in (1, 2)]
    for each in workers:
        each["metadata"] |= owned
    server.items["pods"] = [
        *workers,
        pod("greedy", "9E"),
        pod("web", 0, nodeName="n"),
        pod("far", 1, nodeName="x"),
    ]
    reader = server.reader(details=["Workloads"])
    (data,) = (await reader.detail(Detail.WORKLOADS, {"": await reader.read("")})).values()
    assert {each.id: (each.status, each.nodes, each.accelerators) for each in data.unpack().workloads} == {
        "Job/train": ("Running", 1, 8),
        "Pod/greedy": ("Pending", None, None),
    }


async def test_each_selection_of_nodes_is_a_cluster_of_its_own(server):
    selections = [{}, {"b": "2", "a": "1"}, {"a": "1", "b": "2"}, {"a": "1"}]
    found = [(await server.reader(match_labels=each).read("")).unpack().remote.name for each in selections]
    assert found == ["127.0.0.1", "127.0.0.1/a=1,b=2", "127.0.0.1/a=1,b=2", "127.0.0.1/a=1"]


@pytest.mark.parametrize(
    ("context", "name"),
    [
        ("arn:aws:eks:us-east-1:1:cluster/prod", "prod"),
        ("gke_ml_us-east5_prod", "gke-ml-us-east5-prod"),
        ("default/api-prod:6443/kube:admin", "default-api-prod-6443-kube-admin"),
    ],
)
async def test_a_cluster_is_named_after_its_context_and_not_its_user(server, tmp_path, context, name):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://{servers.LOOPBACK}:{server.port}"}}],
        "contexts": [{"name": context, "context": {"cluster": "c"}}],
    }
    (path := tmp_path / "config").write_text(json.dumps(config))
    spec = SourceSpec(provider="Kubernetes", endpoint="local").replace(endpoint=context)
    reader = protocol.direct_reader(spec, http=server.http, connection=ConnectionFlags(kubeconfig=str(path)))
    assert (await reader.read("")).unpack().remote.name == name


async def test_a_kubeconfig_with_a_proxy_a_server_name_and_a_client_certificate(server, tmp_path):
    ca, path = trustme.CA(), tmp_path / "config"
    ca.cert_pem.write_to_path(tmp_path / "ca")
    ca.issue_cert("alice").private_key_and_cert_chain_pem.write_to_path(tmp_path / "alice")
    with servers.recorder(ca, "api.invalid", answer=server.answer) as secure, servers.proxy() as proxy:

        def reader(server_name):
            cluster = {
                "server": f"https://{servers.LOOPBACK}:{secure.port}",
                "certificate-authority": "ca",
                "proxy-url": f"http://{servers.LOOPBACK}:{proxy.port}",
                "tls-server-name": server_name,
            }
            config = {
                "clusters": [{"name": "c", "cluster": cluster}],
                "users": [{"name": "u", "user": {"client-certificate": "alice", "client-key": "alice"}}],
                "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            }
            path.write_text(json.dumps(config))
            flags = ConnectionFlags(kubeconfig=str(path), context="x")
            spec = SourceSpec(provider="Kubernetes", endpoint="local")
            return protocol.local_reader(spec, http=server.http, connection=flags)

        assert await names(reader("api.invalid")) == ["n"]
        assert proxy.seen
        assert secure.seen[0]["client"] == "alice"
        with pytest.raises(ProviderUnavailable, match="Hostname mismatch"):
            await names(reader("other.invalid"))


@pytest.mark.parametrize("labels", [{"a": "1,b!=2"}, {"!a": ""}, {"a in (b)": "c"}])
def test_a_label_cannot_change_the_meaning_of_the_selector(labels):
    with pytest.raises(ValueError, match="matchLabels must hold"):
        SourceSpec(provider="Kubernetes", endpoint="local", match_labels=labels)


@pytest.mark.parametrize("token", [b"good\n", b"\xef\xbb\xbfgood\r\n", b"Bearer good", b'"good"'])
async def test_a_token_as_people_save_it(server, token):
    await names(server.reader({"token": token, "namespace": b"viewer"}))
    assert server.seen[0]["headers"] == [("authorization", "Bearer good")]


KUBECONFIG = "apiVersion: v1\r\nclusters:\r\n- cluster: {server: x}\r\nkind: Config\r\n"


@pytest.mark.parametrize(
    ("secret", "message"),
    [
        ({"kubeconfig": KUBECONFIG.encode()}, "holds a kubeconfig.*run programs"),
        ({"token": KUBECONFIG.encode("utf-16")}, "holds a kubeconfig"),
        (
            {"token": b"good", "value": json.dumps({"kind": "Config", "clusters": []}).encode()},
            "holds a kubeconfig",
        ),
        ({"Token": b"good"}, "Rename its key Token"),
        ({"token": b"good", "ca_crt": b"x"}, "Rename its key ca_crt"),
        ({"token": base64.b64encode(b"eyJhbGciOi.x.y")}, "still in base64"),
    ],
)
async def test_a_wrong_secret_is_refused_with_the_reason(server, secret, message):
    with pytest.raises(InvalidCredentials, match=message):
        server.reader(secret)
