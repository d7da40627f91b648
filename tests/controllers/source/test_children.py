import pytest

from tests.controllers.rig import Rig, source
from trainingclusters.api.cluster import ClusterSpec
from trainingclusters.api.meta import Meta
from trainingclusters.controllers.source.children import cluster_manifest, is_adoptable
from trainingclusters.model.observation import Absent

SOURCE = source(discovery={"template": {"labels": {"app.kubernetes.io/instance": "from-the-template"}}})
MADE = cluster_manifest(SOURCE, "us-central1", "llm")
STORED = MADE["metadata"] | {
    "uid": "u",
    "generation": 1,
    "resourceVersion": "1",
    "creationTimestamp": "2026-01-01T00:00:00Z",
}


def labelled(labels):
    return {"labels": STORED["labels"] | labels}


def managed(manager, operation="Update", field="f:spec"):
    return {"managedFields": [{"manager": manager, "operation": operation, "fieldsV1": {field: {}}}]}


DECLARED = [
    {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
    {"annotations": {"meta.helm.sh/release-name": "x"}},
    {"annotations": {"argocd.argoproj.io/tracking-id": "x"}},
    labelled({"kustomize.toolkit.fluxcd.io/name": "x"}),
    labelled({"helm.toolkit.fluxcd.io/name": "x"}),
    managed("kubectl", "Apply"),
    managed("argocd-controller"),
    managed("helm"),
]


def adoptable(metadata, through=SOURCE):
    meta = Meta.from_wire(STORED | {"ownerReferences": []} | metadata)
    return is_adoptable(meta, ClusterSpec.model_validate(MADE["spec"]), through)


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        managed("velero-server"),
        managed("kubectl-edit"),
        managed("flux", "Apply", "f:metadata"),
        labelled({"a": "b"}),
    ],
)
def test_what_discovery_made_is_adopted(metadata):
    assert adoptable(metadata)


@pytest.mark.parametrize(
    "metadata",
    [
        *DECLARED,
        labelled({"app.kubernetes.io/instance": "an-application"}),
        labelled({"app.kubernetes.io/managed-by": "Helm"}),
        labelled({"trainingclusters.dev/provider": "ClusterDirector"}),
        {"labels": {}},
        {"name": "llm"},
        {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "uid": "other"}]},
        {"deletionTimestamp": "2026-01-01T00:00:00Z"},
    ],
)
def test_nothing_else_is(metadata):
    assert not adoptable(metadata)


@pytest.mark.parametrize("spec", [{"suspend": True}, {"discovery": {"enabled": False}}])
def test_a_source_that_discovers_nothing_adopts_nothing(spec):
    assert not adoptable(
        {},
        source(
            discovery=SOURCE.spec.discovery.to_wire() | spec.get("discovery", {}), suspend="suspend" in spec
        ),
    )


@pytest.mark.parametrize("metadata", [{}, *DECLARED])
def test_an_owned_object_that_is_applied_from_git_is_not_pruned(metadata):
    rig = Rig()
    rig.meta = Meta.from_wire(STORED | metadata)
    rig.see().see(Absent()).see(Absent(), after=300).see(Absent(), after=301)
    assert rig.result.prune == (not metadata)
