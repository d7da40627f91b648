import json

import pytest

from tests.e2e.site import eventually
from trainingclusters.api.kinds import SOURCE
from trainingclusters.sandbox import manifests

LLM = "s-us-central1-llm"


def test_a_missing_secret_is_named_and_creating_it_heals_the_objects(site):
    site.sim.add_cluster("Vertex", "llm")
    site.source(secretRef={"name": "late"}, interval="10m")
    site.declare("mine", "llm")
    assert "no Secret late" in site.reason("mine", "SecretNotFound").condition("Ready")["message"]
    assert site.reason("s", "SecretNotFound", SOURCE).status["observedGeneration"] == 1
    site.secret("late", site.sim.access.google_key())
    site.reason("mine", "Running")


def test_a_rotated_key_works_at_the_next_poll_and_neither_key_is_in_any_output(site):
    site.sim.add_cluster("Vertex", "llm")
    old = site.source()
    site.reason(LLM, "Running")
    new = site.sim.access.google_key("second")
    site.secret("s", new)
    site.polls(1, identity=new["client_email"])
    site.sim.access.revoke(old)
    site.polls()
    assert site.events("SyncFailed") == []

    site.sim.access.revoke(new)
    site.reason(LLM, "InvalidCredentials", of="Synced")
    for key in (old, new):
        assert key["private_key"].splitlines()[2] not in site.all_output()
        assert key["private_key_id"] not in site.all_output()


def test_replacing_a_rejected_key_does_not_wait_for_the_back_off(site):
    site.sim.access.revoke(revoked := site.sim.access.google_key())
    site.secret("key", revoked)
    site.source(secretRef={"name": "key"}, interval="10m")
    site.reason("s", "InvalidCredentials", SOURCE)
    site.secret("key", site.sim.access.google_key())
    site.reason("s", "Succeeded", SOURCE)


def test_a_key_saved_on_windows_works(site):
    manifest = manifests.secret("key", site.sim.access.google_key(), namespace=site.namespace)
    text = json.dumps(json.loads(manifest["stringData"]["key.json"]), indent=2)
    manifest["stringData"]["key.json"] = "\N{BYTE ORDER MARK}" + text.replace("\n", "\r\n") + "\r\n"
    site.apply(manifest)
    site.source(secretRef={"name": "key"})
    site.reason("s", "Succeeded", SOURCE)


@pytest.mark.parametrize(
    ("borrowed", "why"),
    [
        ({"secretRef": {"name": "theirs", "namespace": "x"}}, "unknown field"),
        ({"endpoint": "http://127.0.0.1"}, "endpoint is not used for Vertex"),
    ],
)
def test_a_tenant_cannot_name_another_namespace_or_an_endpoint(site, borrowed, why):
    result = site.kubectl(
        "apply",
        "-f-",
        input=json.dumps(manifests.source("s", "Vertex", namespace=site.namespace, **borrowed)),
        check=False,
    )
    assert why in result.stderr
    assert site.all(SOURCE) == {}


def test_a_tenant_gets_neither_the_operators_identity_nor_a_federation_config(site):
    site.source("ambient", secretRef=None)
    site.secret(
        "key", {"type": "external_account", "token_url": site.sim.google_endpoint.format(service="oauth2")}
    )
    site.source("federated", secretRef={"name": "key"})
    assert (
        "--ambient-identity"
        in site.reason("ambient", "InvalidCredentials", SOURCE).condition("Ready")["message"]
    )
    assert (
        "service_account"
        in site.reason("federated", "InvalidCredentials", SOURCE).condition("Ready")["message"]
    )
    assert site.sim.traffic.count() == 0


def test_nothing_that_one_credential_read_is_shown_to_another(site):
    site.sim.add_cluster("Vertex", "llm")
    key = site.source()
    site.reason(LLM, "Running")
    stranger = site.sim.access.google_key("stranger")
    site.secret("t", stranger | {"client_email": key["client_email"]})
    site.source("t", secretRef={"name": "t"})
    site.declare("peek", "llm", source="t")
    assert "remote" not in site.reason("peek", "InvalidCredentials").status


def test_the_operators_identity_serves_only_the_listed_project(own_site):
    site = own_site
    path = site.plane.directory / "ambient-key.json"
    path.write_text(json.dumps(site.sim.access.google_key()))
    try:
        site.source("allowed", secretRef=None)
        site.source("other", secretRef=None, project="other")
        site.start(f"--ambient-identity={site.namespace}=demo-project", "--ambient-identity=elsewhere=*")
        site.reason("allowed", "Succeeded", SOURCE)
        site.reason("other", "InvalidCredentials", SOURCE)
        eventually(lambda: site.sim.traffic.count(project="demo-project"))
        assert site.sim.traffic.count(project="other") == 0
    finally:
        path.unlink()
