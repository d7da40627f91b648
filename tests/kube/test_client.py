"""The client outlasts an API server that is busy, and one whose certificate authority is replaced."""

import asyncio

import pytest
import trustme

from tests import servers
from tests.kube.home import encoded
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import Kube


def refuse_at_first(home, status, retry_after, times):
    def answer(_):
        headers = [("Retry-After", retry_after)] if retry_after else []
        return (status, {"message": "Busy"}, *headers) if len(home.server.seen) <= times else (200, {})

    home.server.answer = answer


async def get(*, timeout=30):
    async with Kube() as kube:
        return await kube.request("GET", "/probe", timeout=timeout)


@pytest.mark.parametrize(
    ("status", "retry_after", "times", "requests"),
    [
        (429, "1", 1, 2),
        (503, "0", 10, 11),
        (429, "0", 11, 11),
        (429, None, 1, 1),
        (429, "soon", 1, 1),
        (403, "0", 1, 1),
    ],
)
def test_a_refusal_is_retried_when_kubectl_retries_it(home, status, retry_after, times, requests):
    home.use()
    refuse_at_first(home, status, retry_after, times)
    succeeds = requests > times
    assert (home.kubectl() is not None, len(home.server.seen)) == (succeeds, requests)
    home.server.seen.clear()
    if succeeds:
        assert asyncio.run(get()) == {}
    else:
        with pytest.raises(KubeError, match="Busy"):
            asyncio.run(get())
    assert len(home.server.seen) == requests


async def test_no_retry_is_waited_for_that_would_come_after_the_timeout(home):
    home.use()
    refuse_at_first(home, 429, "3600", 1)
    with pytest.raises(KubeError, match="Busy"):
        await get()


@pytest.mark.parametrize("setting", ["certificate-authority", "certificate-authority-data", "SSL_CERT_FILE"])
async def test_a_new_authority_replaces_the_old_in_every_session(home, monkeypatch, setting):
    def trust(ca):
        path = home.write("ca.crt", ca.cert_pem.bytes())
        if setting == "SSL_CERT_FILE":
            monkeypatch.setenv(setting, path)
        value = encoded(ca.cert_pem) if setting.endswith("data") else path
        home.use(cluster={"certificate-authority-data": None, setting: value})

    def serve(ca):
        ca.issue_cert(servers.LOOPBACK).configure_cert(home.server.tls)

    new = trustme.CA()
    trust(home.ca)
    async with Kube() as kube, kube.new_session() as watches:
        await kube.request("GET", "/")
        serve(new)
        with pytest.raises(KubeError, match="is not trusted: unable to get local issuer"):
            await kube.request("GET", "/")
        trust(new)
        assert (await watches.get(home.url)).status == 200
        await kube.request("POST", "/", body={})
        serve(home.ca)
        with pytest.raises(KubeError, match="is not trusted"):
            await kube.request("GET", "/")
