"""Shows why the `kubernetes` library's kubeconfig loader and elector are not used.

Each test asserts a fault of the library. If one fails after an upgrade, our own code may be able to go.
"""

import asyncio
import os
import socket

import aiohttp
import pytest
from kubernetes.aio.client import ApiClient, Configuration, VersionApi
from kubernetes.aio.config import load_kube_config
from kubernetes.aio.leaderelection.electionconfig import Config
from kubernetes.aio.leaderelection.leaderelection import LeaderElection
from kubernetes.aio.leaderelection.resourcelock.leaselock import LeaseLock
from pydantic import ValidationError

from tests import servers
from tests.kube.leases import FakeLeaseServer
from trainingclusters.kube.leaderelection import RENEW_DEADLINE, RENEW_EVERY
from trainingclusters.kube.lease import LEASE_SECONDS


def identity_sent_by_library(home, *files):
    """The values of the authentication and impersonation headers that reach the server."""

    async def request():
        configuration = Configuration()
        await load_kube_config(os.pathsep.join(files), client_configuration=configuration)
        async with ApiClient(configuration) as client:
            (await VersionApi(client).get_code_without_preload_content()).release()

    asyncio.run(request())
    return [value for _, value in home.server.seen[-1]["headers"]]


def test_its_loader_takes_the_current_context_from_the_last_file(home, monkeypatch):
    files = [home.write(name, home.config(name)) for name in ("first", "last")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert home.agreed() == ["Bearer first"]
    assert identity_sent_by_library(home, *files) == ["Bearer last"]


def test_its_loader_ignores_impersonation(home):
    file = home.write(".kube/config", home.config(user={"token": "admin", "as": "viewer"}))
    assert home.agreed() == ["Bearer admin", "viewer"]
    assert identity_sent_by_library(home, file) == ["Bearer admin"]


def test_its_loader_goes_on_anonymously_when_a_credential_plugin_fails(home):
    plugin = home.plugin({}, env={"CODE": "1"}, command=str(home.directory / ".kube/bin/login"))
    file = home.write(".kube/config", home.config(user={"exec": plugin}))
    assert "exit code 1" in home.refused()
    assert identity_sent_by_library(home, file) == []


def library_elector(client, lead):
    lock = LeaseLock("lease", "default", "me", client)
    return LeaderElection(Config(lock, LEASE_SECONDS, RENEW_DEADLINE, RENEW_EVERY, lead, None))


async def test_its_elector_crashes_when_the_api_server_is_down(home):
    with socket.socket() as closed:
        closed.bind((servers.LOOPBACK, 0))  # It never listens, so connections are refused.
        host = f"http://{servers.LOOPBACK}:{closed.getsockname()[1]}"
        async with ApiClient(Configuration(host=host)) as client:
            with pytest.raises(aiohttp.ClientConnectorError):
                await library_elector(client, asyncio.Event().wait).run()


def library_client(server):
    client = ApiClient(Configuration(host=server.server))
    client.rest_client.pool_manager = server
    return client


async def test_its_elector_crashes_when_the_lease_does_not_exist_yet():
    with pytest.raises(ValidationError, match="create_namespaced_lease"):
        await library_elector(library_client(FakeLeaseServer()), asyncio.Event().wait).run()


@pytest.mark.looptime
async def test_its_elector_goes_on_leading_while_a_renewal_hangs():
    server, terms = FakeLeaseServer(), []
    server.lease = {"metadata": {"name": "lease"}, "spec": {}}

    async def lead():
        terms.append(asyncio.current_task())
        await asyncio.Future()

    election = asyncio.create_task(library_elector(library_client(server), lead).run())
    await asyncio.sleep(5)
    server.hanging = True
    await asyncio.sleep(4 * LEASE_SECONDS)  # A standby would have taken over long ago.
    (term,) = terms
    assert not term.done()
    for task in (election, term):
        task.cancel()
