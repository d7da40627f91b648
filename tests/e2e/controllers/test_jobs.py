"""Held Jobs, with Kubernetes' own Job controller. It creates pods, which never run."""

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from tests.programs import EXAMPLES, argocd_ignored, example
from trainingclusters.api.kinds import ALL_KINDS, CLUSTER
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.manifests import JOB

RELEASED_TO = "trainingclusters.dev/released-to"


def submit(site, job):
    job["metadata"]["namespace"] = site.namespace
    return site.client.post(JOB.path(site.namespace), json=job).raise_for_status().json()


def released(site, name):
    return site.get(name, JOB)["metadata"].get("annotations", {}).get(RELEASED_TO)


def pods(site, job):
    uid = site.get(job, JOB)["metadata"]["uid"]
    params = {"labelSelector": f"batch.kubernetes.io/controller-uid={uid}"}
    return site.client.get(f"/api/v1/namespaces/{site.namespace}/pods", params=params).json()["items"]


def told(site, name, reason, words=""):
    return eventually(
        lambda: [each for each in site.events(reason, name) if words in each["message"]],
        explain=lambda: f"{site.events()} {site.operator.tail()}",
    )


def seen_by_the_job_controller(site, name):
    eventually(lambda: site.get(name, JOB).says("Suspended")[0] == "True")


def test_the_example_has_no_pod_until_its_fallback_is_ready_and_then_one(site, tmp_path):
    site.sim.add_cluster("Vertex", "llm", phase="creating")
    fallback = site.sim.add_cluster("Vertex", "eu", phase="creating")
    site.source()
    site.declare("llm", "llm")
    site.declare("llm-eu", "eu")
    site.kubectl("apply", "-f", EXAMPLES / "jobs/launcher.yaml")
    told(site, "train", "Held", "llm: Creating; llm-eu: Creating")
    seen_by_the_job_controller(site, "train")
    assert pods(site, "train") == []
    assert "Waiting for a Ready cluster" in site.kubectl("describe", "job", "train").stdout
    assert [each.value for each in site.samples("jobs_held", wait_for="llm")] == [1]
    assert site.samples("jobs_longest_held_seconds", wait_for="llm")[0].value > 0
    plugin = Plugin(site, tmp_path)
    assert [each["name"] for each in plugin.json("show", "llm-eu")["heldJobs"]] == ["train"]
    assert "train" in plugin("show", "llm").stdout

    fallback.set_phase("running")
    (pod,) = eventually(lambda: pods(site, "train"))
    annotations, (container,) = pod["metadata"]["annotations"], pod["spec"]["containers"]
    paths = {each["name"]: each["valueFrom"]["fieldRef"]["fieldPath"] for each in container["env"]}
    assert {name: annotations[path.split("'")[1]] for name, path in paths.items()} == {
        "TRAINING_CLUSTER": "llm-eu",
        "PROVIDER": "Vertex",
        "PROJECT": fallback.project,
        "LOCATION": "us-central1",
        "CLUSTER_ID": "eu",
    }
    told(site, "train", "Released", "Passed over llm: Creating")
    assert not site.samples("jobs_held")

    # Argo CD would undo nothing, and the operator leaves alone what an apply has suspended again.
    ignored = argocd_ignored(site.get("train", JOB), example("jobs/argocd.yaml")[0], tmp_path)
    assert "suspend: false" in ignored
    site.kubectl("apply", "-f", EXAMPLES / "jobs/launcher.yaml")
    seen_by_the_job_controller(site, "train")
    site.polls(2)
    assert site.get("train", JOB)["spec"]["suspend"]
    assert len(site.events("Released")) == 1


def test_the_other_examples_start_at_once_at_any_interval(site):
    site.sim.add_cluster("Vertex", "llm")
    site.source(interval="1h")
    site.declare("llm", "llm")
    site.reason("llm", "Running")
    site.kubectl("apply", *(f"-f={EXAMPLES / 'jobs' / name}.yaml" for name in ("cronjob", "kueue", "flux")))
    site.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
    for name in ("tonight", "train-once"):
        eventually(lambda name=name: pods(site, name))
    told(site, "queued", "Released", "Kueue starts it")
    queued = site.get("queued", JOB)
    assert queued["spec"]["suspend"]
    assert "kueue.x-k8s.io/admission-gated-by" not in queued["metadata"]["annotations"]
    assert queued["spec"]["template"]["metadata"]["annotations"][RELEASED_TO] == "llm"


def test_a_status_that_is_refused_releases_nothing(site):
    site.sim.add_cluster("TIR", "42")
    site.source(provider="TIR", interval="1h")
    site.declare("tir", "42", location="Delhi")
    site.reason("tir", "Running")
    with site.refusing_status(CLUSTER, "tir"):
        submit(site, manifests.job("j", "tir"))
        told(site, "j", "Held", "tir: ReconcileFailed")
        assert (site.get("tir").status["ready"], released(site, "j")) == (True, None)
    (pod,) = eventually(lambda: pods(site, "j"))
    assert pod["metadata"]["annotations"] == {
        RELEASED_TO: "tir",
        "trainingclusters.dev/provider": "TIR",
        "trainingclusters.dev/location": "Delhi",
        "trainingclusters.dev/cluster": "42",
    }


def test_bad_input_is_told_and_never_changed(site):
    running, unlabelled = manifests.job("running", "llm"), manifests.job("unlabelled", "llm")
    running["spec"]["suspend"] = False
    unlabelled["metadata"]["labels"] = {}
    running["metadata"]["finalizers"] = ["kopf.zalando.org/KopfFinalizerMarker"]  # Another operator's.
    for job in (running, unlabelled, manifests.job("typo", "lmm"), manifests.job("empty", "")):
        submit(site, job)
    assert told(site, "typo", "Held", "lmm: no such TrainingCluster")[0]["type"] == "Warning"
    told(site, "empty", "Held", "is empty")
    eventually(lambda: pods(site, "running"))
    assert len(told(site, "running", "NotHeld", "spec.suspend: true")) == 1

    site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.declare("llm", "llm")
    site.kubectl("label", "job", "typo", "--overwrite", "trainingclusters.dev/wait-for=llm")
    eventually(lambda: released(site, "typo"))
    generations = {name: job["metadata"]["generation"] for name, job in site.all(JOB).items()}
    assert generations == {"running": 1, "unlabelled": 1, "empty": 1, "typo": 2}
    assert len(site.events("NotHeld")) == 1
    assert site.get("running", JOB)["metadata"]["finalizers"]
    site.patch(JOB, "running", {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("flag", ["--no-release-jobs", "--release-jobs"])
def test_without_the_rights_on_jobs_it_mirrors_and_only_the_flag_uses_them(own_site, flag):
    site = own_site
    site.kubectl("create", "serviceaccount", "operator")
    resources = ",".join(f"{kind.plural}{sub}" for kind in ALL_KINDS for sub in ("", "/status"))
    site.grant("mirror", f"{resources},secrets,events", "*", "operator")
    site.sim.add_cluster("Vertex", "llm")
    site.source()
    submit(site, manifests.job("j", "s-us-central1-llm"))
    operator = site.start(flag, kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator"))
    site.reason("s-us-central1-llm", "Running")
    if flag == "--no-release-jobs":
        assert "jobs" not in operator.log.read_text().lower()
        return
    eventually(lambda: "watch and patch on jobs" in operator.log.read_text())
    site.grant("jobs", "jobs", "get,list,watch,patch", "operator")
    eventually(lambda: released(site, "j"))
