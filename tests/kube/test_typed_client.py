"""What the `kubernetes` library sends for us, and that its requests are treated like any other."""

import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import pytest

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.errors import AdmissionDenied, KubeError
from trainingclusters.kube.client import METADATA, Kube
from trainingclusters.kube.typed_client import TypedClient


async def create(kube):
    return await TypedClient(kube).create(CLUSTER, {"metadata": {"namespace": "ns"}}, accept=METADATA)


async def test_a_write_has_our_identity_strict_validation_and_a_server_timeout(home):
    home.use(cluster={"server": f"{home.url}/prefix"}, user={"token": "admin", "as": "viewer"})
    home.server.answer = lambda request: (201, {"url": request.path, "headers": dict(request.headers)})
    async with Kube() as kube:
        sent = await create(kube)
    url = urlsplit(sent["url"])
    assert url.path == f"/prefix{CLUSTER.path('ns')}"
    assert dict(parse_qsl(url.query)) == {"fieldValidation": "Strict", "timeout": "25s"}
    expected = {
        "Authorization": "Bearer admin",
        "Impersonate-User": "viewer",
        "User-Agent": "trainingclusters",
        "Accept": METADATA,
    }
    assert expected.items() <= sent["headers"].items()


async def test_a_write_is_sent_again_with_new_credentials_after_a_401(home):
    home.use(user={"token": "old"})
    home.server.answer = lambda request: (
        201 if request.headers["Authorization"] == "Bearer new" else 401,
        {},
    )
    async with Kube() as kube:
        home.use(user={"token": "new"})
        await create(kube)
    assert len(home.server.seen) == 2


@pytest.mark.parametrize(
    ("status", "body", "error", "message"),
    [
        (409, {"message": "it exists"}, KubeError, "it exists"),
        (401, {"message": 'admission webhook "a" denied the request: no'}, AdmissionDenied, "request: no"),
        (502, "Bad Gateway", KubeError, f"answered {CLUSTER.path('ns')} with HTTP 502, not JSON."),
    ],
)
async def test_a_failed_write_raises_our_own_error(home, status, body, error, message):
    home.use(cluster={"server": f"{home.url}/prefix"})
    home.server.answer = lambda _: (status, body)
    async with Kube() as kube:
        with pytest.raises(error, match=message):
            await create(kube)
    assert len(home.server.seen) == 1


def test_the_operator_imports_only_the_parts_of_the_library_that_it_uses():
    script = "import sys, trainingclusters.controllers.operator; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    def under(package):
        return {each.rpartition(".")[2] for each in modules if each.startswith(f"kubernetes.{package}.")}

    assert under("aio.client.api") == {"custom_objects_api", "coordination_v1_api"}
    assert under("client.api") == set()
    # kopf imports these three whenever the library is installed.
    assert under("client.models") == {"v1_object_meta", "v1_owner_reference", "v1_managed_fields_entry"}


def test_no_module_of_the_plugin_imports_the_library():
    script = """if True:
        import importlib, pkgutil, sys
        from trainingclusters import cli
        for module in pkgutil.walk_packages(cli.__path__, "trainingclusters.cli."):
            importlib.import_module(module.name)
        import trainingclusters.kube.client, trainingclusters.kube.lease
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "trainingclusters.cli.commands.expire" in modules
    assert "kubernetes" not in modules
