"""Credential plugins, with real kubectl as the control."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import sys
import time

import pytest

from tests import servers
from tests.kube.home import KUBECTL, encoded
from trainingclusters.errors import KubeError
from trainingclusters.kube.client import Kube


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize("cluster_info", [True, False])
def test_a_plugin_is_asked_what_kubectl_asks(home, version, cluster_info):
    plugin = home.plugin({"token": "issued"}, version=version, provideClusterInfo=cluster_info)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    home.use(
        cluster={"extensions": [extension], "tls-server-name": "api.invalid"},
        user={"exec": plugin, "as": "bob"},
    )
    assert home.agreed() == ["Bearer issued", "bob"]
    control, ours = home.asked()
    assert ours == control


def test_a_plugin_can_issue_a_certificate(home):
    alice = home.ca.issue_cert("alice")
    pair = {
        "clientCertificateData": alice.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": alice.private_key_pem.bytes().decode(),
    }
    home.use(user={"exec": home.plugin(pair)})
    assert home.agreed() == ["alice"]


def test_a_credential_that_is_given_outright_wins(home):
    alice = home.ca.issue_cert("alice")
    user = {"exec": home.plugin({"token": "issued"})}
    home.use(user=user)
    assert home.agreed("--token=given") == ["Bearer given"]
    home.use(
        user=user
        | {
            "client-certificate-data": encoded(alice.cert_chain_pems[0]),
            "client-key-data": encoded(alice.private_key_pem),
        }
    )
    assert (home.agreed(), home.asked()) == (["alice"], [])


@pytest.mark.parametrize(
    ("status", "options", "named"),
    [
        ({"token": "hunter2"}, {"env": {"CODE": "7"}}, "login failed with exit code 7"),
        ({"token": "hunter2"}, {"says": "v1beta1"}, "exec.apiVersion"),
        ({"token": "hunter2"}, {"version": "v1alpha1"}, "exec.apiVersion"),
        ({"token": "hunter2"}, {"interactiveMode": "Always"}, "not a terminal"),
        (
            {"token": "hunter2"},
            {"command": "absent-plugin", "installHint": "Ask\nthe desk."},
            "Ask the desk.",
        ),
        ({"token": "hunter2"}, {"args": ["hunter2"]}, "printed no ExecCredential"),
        ({"token": "hunter2"}, {"args": [""]}, "printed no ExecCredential"),
        ({}, {}, "printed no ExecCredential"),
        (None, {}, "printed no ExecCredential"),
        ({"clientKeyData": "hunter2"}, {}, "printed no ExecCredential"),
    ],
)
def test_a_plugin_that_fails_sends_nothing(home, status, options, named):
    home.use(user={"exec": home.plugin(status, **options)})
    message = home.refused()
    assert named in message
    assert "hunter2" not in message


def test_a_sign_in_code_is_shown_and_a_terminal_is_passed_on(home):
    home.use(user={"exec": home.plugin({"token": "t"}, env={"SAY": "Enter code ABCD", "CODE": "1"})})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "trainingclusters", "wait", "llm"]
    done = subprocess.run(command, stdin=theirs, capture_output=True, text=True)
    for end in (ours, theirs):
        os.close(end)
    shown, error = done.stderr.splitlines()
    assert (done.returncode, shown, home.server.seen) == (1, "Enter code ABCD", [])
    assert error.startswith("error: The credential plugin login failed")
    assert home.asked()[0]["spec"] == {"interactive": True}


@pytest.mark.parametrize(
    ("expires", "runs"), [(None, 1), ("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 3)]
)
async def test_a_plugin_runs_again_only_when_its_credential_has_expired(home, expires, runs):
    home.use(user={"exec": home.plugin({"token": "t", "expirationTimestamp": expires})})
    async with Kube() as kube:
        for _ in range(2):
            await asyncio.gather(*(kube.request("GET", "/") for _ in range(4)))
    assert len(home.asked()) == runs


async def test_a_rejection_takes_up_new_credentials_but_never_another_context(home):
    home.server.answer = lambda request: (401 if request.headers["Authorization"] == "Bearer a" else 200, {})
    home.use()
    async with Kube() as kube:
        other = home.config("b")
        home.write(
            ".kube/config",
            other | {key: other[key] + home.config()[key] for key in ("contexts", "clusters", "users")},
        )
        with pytest.raises(KubeError, match="rejected the credentials of context a"):
            await kube.request("GET", "/")
        home.use(user={"token": "renewed"})
        await kube.request("GET", "/")
    assert {each["headers"][0][1] for each in home.server.seen} == {"Bearer a", "Bearer renewed"}


async def test_a_rejection_takes_up_a_new_client_certificate(home):
    def use(name):
        both = home.write("both.pem", home.ca.issue_cert(name).private_key_and_cert_chain_pem.bytes())
        home.use(user={"client-certificate": both, "client-key": both, "as": name})

    home.server.answer = lambda _: (401 if home.server.seen[-1]["client"] == "old" else 200, {})
    use("old")
    async with Kube() as kube:
        use("new")
        await kube.request("GET", "/")
    assert [each["client"] for each in home.server.seen] == ["old", "new"]


def id_token(lasts):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + lasts}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


def test_oidc_is_renewed_through_kubectl_where_there_is_one(home, monkeypatch):
    fresh = id_token(3600)
    with servers.recorder() as issuer:
        url = f"http://127.0.0.1:{issuer.port}"
        issuer.answer = lambda _: (200, {"token_endpoint": url, "access_token": "x", "id_token": fresh})
        config = {"idp-issuer-url": url, "client-id": "c", "refresh-token": "r", "id-token": id_token(-60)}
        home.use(user={"auth-provider": {"name": "oidc", "config": config}})
        monkeypatch.setenv("PATH", str(home.directory))
        assert "has expired" in home.ours()
        monkeypatch.setenv("PATH", str(KUBECTL.parent))
        assert home.ours()["headers"] == [("authorization", f"Bearer {fresh}")]
    assert home.agreed() == [f"Bearer {fresh}"]
