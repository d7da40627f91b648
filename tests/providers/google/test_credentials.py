import asyncio
import gc
import gzip
import json
import weakref

import pytest
from google.auth import compute_engine, iam, identity_pool
from google.auth.compute_engine import _metadata
from google.oauth2.credentials import Credentials as UserCredentials

from tests import servers
from trainingclusters.providers.errors import (
    ApiDisabled,
    InvalidCredentials,
    InvalidResponse,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.google import credentials
from trainingclusters.providers.google.credentials import CredentialCache


def secret(key, encoding="utf-8", ending=""):
    return {"key.json": (json.dumps(key, indent=2) + ending).replace("\n", ending or "\n").encode(encoding)}


async def test_readers_share_one_token_and_replace_it_once(sim, connect, key):
    readers = [connect(location=region) for region in ("us-central1", "europe-west4")] * 4
    assert await readers[0].identity() == key["client_email"]
    assert sim.traffic.count() == 0
    for refreshes in (1, 2):
        await asyncio.gather(*(reader.list() for reader in readers))
        assert sim.traffic.count(service="oauth2") == refreshes
        sim.access.expire_tokens()


async def test_a_key_cannot_choose_where_its_token_goes(sim, connect, key):
    elsewhere = sim.google_endpoint.format(service="elsewhere")
    await connect(key=key | {"token_uri": elsewhere, "universe_domain": "example.test"}).list()
    assert [request.service for request in sim.traffic.requests()] == ["oauth2", "aiplatform"]


async def test_a_borrowed_address_gets_no_borrowed_token(sim, connect, key):
    owner = connect()
    await owner.list()
    forged = key | {"private_key": sim.access.google_key("other")["private_key"]}
    with pytest.raises(InvalidCredentials, match="Google refused the key"):
        await connect(key=forged).list()


async def test_a_revoked_key_is_named_and_its_successor_works(sim, connect, key):
    reader = connect()
    await reader.list()
    sim.access.revoke(key)
    with pytest.raises(InvalidCredentials, match=r"refused the key: .* Replace it"):
        await reader.list()
    assert (await connect(key=sim.access.google_key()).list()).entries == {}


@pytest.mark.parametrize(
    ("how", "error"),
    [
        (503, ProviderUnavailable),
        (429, RateLimited),
        ("redirect", ProviderUnavailable),
        ("disconnect", ProviderUnavailable),
        ("html", InvalidResponse),
        ("empty", InvalidResponse),
    ],
)
async def test_a_failing_token_server_is_not_blamed_on_the_key(sim, connect, how, error):
    reader = connect()
    with sim.fail(how, service="oauth2"), pytest.raises(error):
        await reader.list()
    assert sim.traffic.count() == 1
    assert (await reader.list()).entries == {}


async def test_a_token_reply_is_not_inflated_past_its_limit(sim, connect):
    body, headers = gzip.compress(b" " * 2**24, 1), {"Content-Encoding": "gzip"}
    with (
        sim.fail("delay", service="oauth2", body=body, headers=headers),
        pytest.raises(InvalidResponse, match="more than 1 MiB"),
    ):
        await connect().list()


async def test_a_hanging_refresh_holds_up_no_other_credential(sim, connect, monkeypatch):
    stuck, other = connect(), connect(key=sim.access.google_key("other"))
    with sim.fail("hang", service="oauth2", times=1) as hang:
        with monkeypatch.context() as patch:
            patch.setattr(credentials, "REFRESH_TIMEOUT", 0.05)
            results = await asyncio.gather(*(stuck.list() for _ in range(50)), return_exceptions=True)
        assert {type(result) for result in results} == {ProviderUnavailable}
        while not hang.hits:
            await asyncio.sleep(0.01)
        assert (await other.list()).entries == {}
        assert sim.traffic.count(service="oauth2") == 2


def test_a_key_is_loaded_once_however_it_was_saved_and_then_let_go(key):
    keyring = CredentialCache("http://127.0.0.1:1")
    forms = [("utf-8", ""), ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
    found = {keyring.credential(secret(key, *form)) for form in forms}
    assert len(found) == 1
    held = weakref.ref(found.pop())
    gc.collect()
    assert held() is None


async def test_a_bad_private_key_is_not_quoted(key):
    cut = key["private_key"][:300]
    with pytest.raises(InvalidCredentials, match="not a PEM private key") as caught:
        await CredentialCache("http://127.0.0.1:1").credential(secret(key | {"private_key": cut})).headers()
    assert cut[40:60] not in str(caught.value)
    assert caught.value.__context__ is None


async def test_the_ambient_identity_is_looked_for_until_it_is_found(sim, connect, key, tmp_path, monkeypatch):
    path = tmp_path / "key.json"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    reader = connect(key=None)
    with pytest.raises(InvalidCredentials, match="No ambient Google identity"):
        await reader.list()
    assert sim.traffic.count() == 0
    path.write_text(json.dumps(key))
    assert (await reader.list()).entries == {}
    assert await reader.identity() == key["client_email"]


def federation(directory, url, **more):
    (directory / "token").write_text("a pod's token")
    return {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{url}/sts",
        "credential_source": {"file": str(directory / "token")},
    } | more


@pytest.mark.parametrize(
    ("case", "fix"),
    [
        ("unbound", "roles/iam.workloadIdentityUser"),
        ("federation", "attribute mapping"),
        ("no token", "credential_source"),
        ("impersonation", "may not impersonate"),
        ("login", "gcloud auth application-default login"),
    ],
)
async def test_each_way_that_an_ambient_identity_fails_names_its_fix(
    connect, tmp_path, monkeypatch, case, fix
):
    """google-auth's own classes raise the errors, against a server on loopback."""

    def answer(request):
        if case == "impersonation" and request.path == "/sts":
            return 200, {"access_token": "federated", "expires_in": 3600}
        return (
            (403, "Forbidden") if case in ("unbound", "impersonation") else (400, {"error": "invalid_grant"})
        )

    with servers.recorder(answer=answer) as server:
        url = f"http://127.0.0.1:{server.port}"
        monkeypatch.setattr(_metadata, "_GCE_METADATA_HOST", f"127.0.0.1:{server.port}")
        monkeypatch.setenv("GCE_METADATA_MTLS_MODE", "none")
        monkeypatch.setattr(iam, "_build_iam_endpoint", lambda *_, **__: f"{url}/iam")
        changes = {
            "no token": {"credential_source": {"file": str(tmp_path / "absent")}},
            "impersonation": {
                "service_account_impersonation_url": f"{url}/serviceAccounts/a@b.c:generateAccessToken"
            },
        }
        if case == "unbound":
            found = compute_engine.Credentials()
        elif case == "login":
            found = UserCredentials(None, refresh_token="r", client_id="c", client_secret="s", token_uri=url)
        else:
            found = identity_pool.Credentials.from_info(
                federation(tmp_path, url, **changes.get(case, {})), scopes=["s"]
            )
        monkeypatch.setattr(credentials, "_ambient", lambda _: found)
        with pytest.raises(InvalidCredentials, match=fix):
            await connect(key=None).list()


async def test_a_federation_file_is_loaded_without_a_request(connect, tmp_path, monkeypatch):
    """google-auth would look its project up, with a session of its own. Without a token, nothing is sent."""
    absent = {"file": str(tmp_path / "absent")}
    file = federation(tmp_path, "https://sts.googleapis.com", credential_source=absent)
    (path := tmp_path / "federation.json").write_text(json.dumps(file))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    with pytest.raises(InvalidCredentials, match="credential_source"):
        await connect(key=None).list()


async def test_a_login_without_a_quota_project_is_not_sent_to_gclouds_own(sim, connect):
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": "SERVICE_DISABLED",
        "metadata": {"consumer": "projects/764086051850", "service": "aiplatform.googleapis.com"},
    }
    sim.fail(403, body={"error": {"code": 403, "details": [info]}})
    with pytest.raises(ApiDisabled, match=r"set-quota-project demo-project$"):
        await connect().list()
