import httpx
import pytest

from tests.proxy import Proxy
from tests.support.controlplane import ControlPlane

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), controllers=False) as plane:
        yield plane


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy


@pytest.fixture
def client(plane, proxy):
    with plane.client() as client:
        client.base_url = proxy.url
        yield client


@pytest.fixture
def watch(client):
    """An open watch through the proxy, which has already delivered one event."""
    name = create(client)
    query = {"watch": "true", "fieldSelector": f"metadata.name={name}"}
    with client.stream("GET", CONFIGMAPS, params=query, timeout=2) as reply:
        events = reply.iter_lines()
        assert name in next(events)
        yield name, events


def create(client):
    return client.post(CONFIGMAPS, json={"metadata": {"generateName": "c-"}}).json()["metadata"]["name"]


def test_a_silenced_watch_stays_open_and_hears_nothing(proxy, client, watch):
    name, events = watch
    proxy.silence()
    assert client.delete(f"{CONFIGMAPS}/{name}").is_success
    with pytest.raises(httpx.ReadTimeout):
        next(events)


def test_a_cut_ends_the_watch(proxy, client, watch):
    _, events = watch
    proxy.cut()
    with pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
        next(events)
    assert client.get(CONFIGMAPS).is_success


def test_refusing_stops_only_new_connections(plane, proxy, watch):
    name, events = watch
    delete = ("--kubeconfig", proxy.kubeconfig, "delete", "configmap", name)
    proxy.refuse(True)
    assert "refused" in plane.kubectl(*delete, check=False).stderr
    proxy.refuse(False)
    plane.kubectl(*delete)
    assert "DELETED" in next(events)


def test_leaving_closes_silent_connections(plane):
    with plane.client() as client:
        with Proxy(plane) as proxy:
            reply = client.send(client.build_request("GET", f"{proxy.url}{CONFIGMAPS}?watch=1"), stream=True)
            proxy.silence()
        with pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
            reply.read()
