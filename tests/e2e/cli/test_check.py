import pytest
import yaml

from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.model import MARKER, Workload

ALL = ["Instances", "Health", "Usage", "Audit"]


@pytest.fixture
def check(bench):
    bench.env["KUBECONFIG"] = "/absent/config"

    def run(provider="Vertex", *flags, code=0, key=None, **spec):
        key = key or (bench.sim.access.tir_key() if provider == "TIR" else bench.sim.access.google_key())
        path = bench.file("source.yaml", manifests.secret("s", key), manifests.source("s", provider, **spec))
        return bench.json("check", "-f", path, *flags, code=code)

    return run


def results(document):
    return {step["name"]: step.get("reason", step["result"]) for step in document["sources"][0]["steps"]}


def test_it_lists_the_clusters_that_would_appear(bench, check):
    bench.sim.add_cluster("Vertex", "llm").fail_node(0)
    bench.sim.add_cluster("Vertex", "other", labels={"team": "other"})
    document = check(matchLabels={"team": "research"})
    assert results(document) == {"List": "OK", "Get": "OK", "Instances": "OK", "Health": "OK"}
    (source,) = document["sources"]
    assert (source["identity"], source["credentials"]) == (
        "viewer@demo-project.iam.gserviceaccount.com",
        "Secret s",
    )
    assert source["clusters"] == [
        {
            "name": "s-us-central1-llm",
            "location": "us-central1",
            "clusterId": "llm",
            "state": "Running",
            "nodes": "3/4",
            "accelerators": "24/32",
        }
    ]
    assert source["notes"] == ["matchLabels leaves out 1 cluster in us-central1."]


def test_it_names_every_fault_with_its_fix_in_one_run(bench):
    bench.sim.add_cluster("ClusterDirector", "llm")
    bench.sim.access.deny("hypercomputecluster.nodes.list")
    bench.sim.access.deny("hypercomputecluster.clusters.get")
    bench.sim.access.deny("logging.logEntries.list")
    bench.sim.access.disable_api("monitoring")
    bench.file("own.json", bench.sim.access.google_key("me"))
    source = yaml.safe_dump(manifests.source("s", "ClusterDirector", details=ALL, secretRef=None))
    shown = bench("check", "-f", "-", input=source, code=1).stdout
    assert "Identity: me@demo-project.iam.gserviceaccount.com, from your own Google credentials" in shown
    assert [line.split()[2] for line in shown.splitlines() if "FAILED" in line] == [
        "Nodes",
        "Get",
        "Health",
        "Usage",
        "Audit",
    ]
    assert "gcloud services enable monitoring.googleapis.com" in shown
    assert "Grant roles/logging.viewer" in shown
    assert "--ambient-identity default=demo-project" in shown
    assert shown.endswith("5 steps failed.\n")


def test_what_was_not_called_is_not_ok(check):
    document = check(details=[*ALL, "Workloads"])
    untried = dict.fromkeys(["Instances", "Health", "Usage"], "NotTried")
    assert (
        results(document) == {"List": "OK", "Get": "OK", "Audit": "OK", "Workloads": "NotOffered"} | untried
    )


def test_a_refused_listing_mentions_enrolment(bench, check):
    bench.sim.access.deny("aiplatform.modelDevelopmentClusters.list")
    assert "enrolled" in check(code=1)["sources"][0]["steps"][0]["message"]


def test_a_malformed_cluster_fails_alone(bench, check):
    bench.sim.add_cluster("Vertex", "bad", malformed=True)
    bench.sim.add_cluster("Vertex", "good")
    document = check(code=1)
    assert results(document)["Read"] == "InvalidResponse"
    assert [each["state"] for each in document["sources"][0]["clusters"]] == ["Unknown", "Running"]


@pytest.mark.parametrize("provider", ["Vertex", "TIR"])
def test_a_revoked_key_is_reported_once(bench, check, provider):
    key = bench.sim.access.tir_key() if provider == "TIR" else bench.sim.access.google_key()
    bench.sim.access.revoke(key)
    assert results(check(provider, key=key, code=1)) == {"List": "InvalidCredentials"}


def test_a_key_file_stands_in_for_a_secret_but_not_for_a_secret_ref(bench):
    bench.sim.add_cluster("TIR", "llm")
    key = bench.file("config.json", bench.sim.access.tir_key())
    source = bench.file("source.yaml", manifests.source("s", "TIR"))
    assert "TIR needs --key-file" in bench("check", "-f", source, code=1).stdout
    assert "Secret s, which is not in these files" in bench("check", "-f", source, "--key-file", key).stdout
    bench.file("source.yaml", manifests.source("s", "TIR", secretRef=None))
    assert "TIR needs spec.secretRef" in bench("check", "-f", source, "--key-file", key, code=1).stdout


@pytest.mark.parametrize(
    ("provider", "details", "field"),
    [
        ("ClusterDirector", ["Instances", "Audit"], ".clusters[].computeResources.*."),
        ("TIR", ["Workloads"], ".data[].id"),
    ],
)
def test_shapes_hold_no_value(bench, check, provider, details, field):
    settings = {"labels": {"hushlabel": "hushvalue"}, "workloads": (Workload("hushjob", project="hushteam"),)}
    bench.sim.add_cluster(provider, "hushname", **settings).audit("update", actor="hush@example.com")
    bench.sim.access.deny("compute.instances.list")
    shown = str(check(provider, "--shapes", details=details, code=int(provider != "TIR")))
    assert field in shown
    assert ("PermissionDenied" in shown) == (provider != "TIR")
    for value in ("hush", MARKER, "demo-project", "us-central1", "Delhi", "viewer"):
        assert value not in shown
