from contextlib import nullcontext

import pytest
from pydantic import ValidationError

from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.sandbox import manifests


def vertex(**spec):
    return manifests.source("s", "Vertex", **spec)


def slurm(endpoint="https://slurm.example.com:6820", **spec):
    return manifests.source("s", "Slurm", endpoint=endpoint, **spec)


def declared(cluster_id="llm", **fields):
    return manifests.cluster("c", "s", cluster_id, **fields)


INVALID = [
    (vertex(locations=["us-central1-a"]), "a zone such as us-central1-a is not a region"),
    (vertex(locations=["US-CENTRAL1"]), "lower case"),
    (vertex(locations=["evil.example/#"]), "regions"),
    (vertex(locations=[]), "at least 1"),
    (vertex(project=None), "project is required"),
    (vertex(project="p/../q"), "must be a project ID"),
    (vertex(project="p\n"), "must be a project ID"),
    (vertex(interval="500ms"), "from 1s to 24h"),
    (vertex(interval="1d"), "written like 30s"),
    (vertex(interval="30"), "written like 30s"),
    (vertex(interval="1m", staleAfter="90s"), "at least twice the interval"),
    (vertex(staleAfter="59s"), "at least twice the interval"),
    (vertex(details=["usage"]), "Usage"),
    (vertex(secretRef={"name": "../../other/secrets/x"}), "same namespace"),
    (vertex(tir={}), "only to the provider TIR"),
    (vertex(discovery={"template": {"labels": {"a": "b c"}}}), "label value"),
    (vertex(discovery={"template": {"labels": {"a b": "c"}}}), "label key"),
    (manifests.source("s", "vertex"), "Vertex"),
    (manifests.source("s", "TIR", locations=["delhi"]), "Delhi or Chennai"),
    (manifests.source("s", "TIR", project="p"), "project is not used"),
    (vertex(locations=None), "locations is required"),
    (vertex(endpoint="https://example.com"), "endpoint is not used"),
    (slurm(None), "endpoint is required"),
    (slurm(locations=["us-central1"]), "locations is not used"),
    (slurm(project="p"), "project is not used for Slurm"),
    (slurm("local", secretRef=None), "endpoint: local is only for the provider Kubernetes"),
    (manifests.source("s", "Kubernetes", endpoint="local"), "and takes no secretRef"),
    (slurm(desiredNodes={"train": 1}), "desiredNodes applies only to the provider Kubernetes"),
    (slurm("slurm.example.com:6820"), "http or https URL"),
    (slurm("https://slurm.example.com@evil.example"), "without a user name"),
    (slurm("https://slurm.example.com/slurm/v0.0.42/reconfigure?"), "or a query"),
    (slurm("https://slurm.example.com/a/../b"), "https URL"),
    (slurm("https://slurm.example.com:65536"), "URL such as"),
    (declared(location="us-central1-a"), "is not a region"),
    (declared("projects/p/locations/l/clusters/llm"), "not its full resource name"),
    (declared(".."), "own ID"),
    (declared(minReadyNodes="16"), "without quotes"),
    (declared(minReadyNodes="101%"), "1% to 100%"),
    (declared(minReadyNodes=-1), "number without quotes"),
    (declared(stableFor="5 minutes"), "written like 30s"),
]


def try_to_create(client, manifest):
    kind = SOURCE if manifest["kind"] == SOURCE.name else CLUSTER
    return client.post(
        kind.path("default"), json=manifest, params={"dryRun": "All", "fieldValidation": "Strict"}
    )


@pytest.mark.parametrize(("manifest", "cause"), INVALID, ids=[cause for _, cause in INVALID])
def test_the_api_server_and_the_models_refuse_the_same_specs(client, manifest, cause):
    reply = try_to_create(client, manifest)
    assert reply.status_code == 422
    assert cause in reply.json()["message"]
    with pytest.raises(ValidationError, match=cause):
        (SOURCE if manifest["kind"] == SOURCE.name else CLUSTER).spec.model_validate(manifest["spec"])


@pytest.mark.parametrize(
    "manifest",
    [
        vertex(),
        vertex(
            project="123456789012", interval="1m30s", staleAfter="3m", locations=["northamerica-northeast1"]
        ),
        vertex(
            project="example.com:legacy",
            discovery={"pruneAfter": "0s", "template": {"labels": {"a.b/c": ""}}},
        ),
        manifests.source("s", "TIR", tir={"nodeStates": {"Free": {"state": "Running"}}}),
        declared("163", location="Delhi", minReadyNodes="90%", stableFor="1.5h"),
    ],
)
def test_they_accept_the_same_specs_with_the_same_defaults(client, manifest):
    created = try_to_create(client, manifest).raise_for_status().json()
    model = (SOURCE if manifest["kind"] == SOURCE.name else CLUSTER).spec
    assert created["spec"] == model.model_validate(manifest["spec"]).to_wire()


@pytest.mark.parametrize(
    ("key", "legal"),
    [
        *((key, True) for key in ("a", "A_b.c-9", "a.b/C", "a" * 63, f"{'p' * 253}/{'a' * 63}")),
        *((key, False) for key in ("", "/a", "a/", "a/b/c", "A/b", "a..b/c", "-a", "a_", "a\n", "\xe9")),
        *((key, False) for key in ("a" * 64, f"p/{'a' * 64}", f"{'p' * 254}/a")),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_templates_label_keys_are_those_that_kubernetes_allows(client, key, legal):
    labelled, source = declared(), vertex(discovery={"template": {"labels": {key: "v"}}})
    labelled["metadata"]["labels"] = {key: "v"}
    assert try_to_create(client, labelled).is_success == legal
    assert try_to_create(client, source).is_success == legal
    with nullcontext() if legal else pytest.raises(ValidationError, match="label key"):
        SOURCE.spec.model_validate(source["spec"])


def test_a_source_name_must_fit_a_label(client):
    assert "at most 63 characters" in try_to_create(client, manifests.source("s" * 64, "Vertex")).text


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (SOURCE, {"provider": "ClusterDirector"}),
        (SOURCE, {"project": "other"}),
        (SOURCE, {"project": None}),
        (CLUSTER, {"sourceRef": {"name": "other"}}),
        (CLUSTER, {"location": "us-east4"}),
        (CLUSTER, {"clusterId": "other"}),
    ],
)
def test_identity_is_immutable(own_site, kind, change):
    own_site.source("x", secretRef=None)
    own_site.declare("x", "llm")
    assert own_site.get("x", kind).status == {"observedGeneration": -1}
    with pytest.raises(AssertionError, match=f"{next(iter(change))} is immutable"):
        own_site.patch(kind, "x", {"spec": change})
