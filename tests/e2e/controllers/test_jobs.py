"""Held work, with the chart's account and policies and Kubernetes' own Job controller. No pod ever runs."""

import json
import re
from itertools import count

import pytest

from tests.e2e.cli.plugin import Plugin
from tests.e2e.deploy import workloads
from tests.e2e.deploy.release import HOME, Pod, install
from tests.e2e.deploy.workloads import create
from tests.e2e.site import Site, eventually
from tests.programs import EXAMPLES, argocd_health, example, helm, only
from tests.support.controlplane import ControlPlane
from tests.support.simulator import Simulator
from tests.support.webhook import Webhook
from trainingclusters.api import names
from trainingclusters.api.kinds import ALL_KINDS, CLUSTER, POD
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.manifests import JOB
from trainingclusters.sandbox.processes import free_port

NAMESPACE = "research"
LAUNCHER = EXAMPLES / "jobs/launcher.yaml"
OUR_KINDS = ",".join(f"{kind.plural}{sub}" for kind in ALL_KINDS for sub in ("", "/status"))
# The operator remembers the claims on a remote cluster after its objects have gone, so no ID is used twice.
TIR_IDS = map(str, count(1))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("jobs"), controllers=False) as plane:
        for namespace in (HOME, NAMESPACE):
            plane.kubectl("create", "namespace", namespace)
        plane.deployment = only(
            "Deployment",
            install(
                plane,
                namespaces=[NAMESPACE],
                rbac={"secretNamespaces": [NAMESPACE]},
                jobRelease={"enabled": True},
                incidents={"retention": 0},
                maxRequestsPerSecond=100,
            ),
        )
        plane.install_crds(map(workloads.definition, workloads.FOREIGN_KINDS))
        plane.start_controllers()
        yield plane


@pytest.fixture(scope="module")
def client(plane):
    with plane.client() as client:
        yield client


@pytest.fixture(scope="module")
def operator(plane, client):
    unlabelled = manifests.pod("a", "llm", namespace=NAMESPACE)
    del unlabelled["metadata"]["labels"]
    eventually(lambda: "Nothing removes" in workloads.post(client, NAMESPACE, unlabelled, dryRun="All").text)
    port = free_port()
    with Pod(plane, Simulator(port=port), plane.deployment) as operator:
        operator.wait_ready()
        yield operator, port


@pytest.fixture
def site(plane, client, operator):
    operator, port = operator
    with Simulator(port=port) as sim:
        site = Site(plane=plane, client=client, sim=sim, namespace=NAMESPACE, operator=operator)
        yield site
        site.clear()
        eventually(lambda: not site.samples("source_ready") and not site.samples("jobs_held"))
        site.clear()
        assert not sim.traffic.mutations
        assert operator.running
        assert not re.search(
            r"Traceback|report this bug|cannot \w+ resource|release-only", operator.log.read_text()
        )


def vertex(site, phase="running", **source):
    """The clusters llm and llm-eu, of which only the first is in `phase`. The other is being created."""
    remote = [site.sim.add_cluster("Vertex", "llm", phase=phase)]
    remote.append(site.sim.add_cluster("Vertex", "eu", phase="creating"))
    site.source(**source)
    site.declare("llm", "llm")
    site.declare("llm-eu", "eu")
    return remote


def tir(site, **free):
    """Clusters of eight nodes with eight GPUs, by name and number of idle nodes."""
    site.source(provider="TIR")
    remote = []
    for name, idle in free.items():
        remote.append(site.sim.add_cluster("TIR", cluster_id := next(TIR_IDS), nodes=8))
        remote[-1].set_node(range(idle, 8), allocated_gpus=8)
        site.declare(name, cluster_id, location="Delhi")
    for name in free:
        site.reason(name, "Running")
    return remote


def pods(site, job):
    uid = site.get(job, JOB)["metadata"]["uid"]
    return list(site.all(POD, labelSelector=f"batch.kubernetes.io/controller-uid={uid}").values())


def place(pod):
    """The cluster that a pod was released to, or None while it has the gate."""
    gated = {"name": names.READY_GATE} in pod["spec"].get("schedulingGates", ())
    return None if gated else pod["metadata"]["annotations"][names.RELEASED_TO_ANNOTATION]


def released(site, job):
    """Waits for the release of a Job's only pod, and returns that."""
    (pod,) = eventually(lambda: list(filter(place, pods(site, job))), explain=lambda: story(site))
    return pod


def story(site):
    events = [(each["involvedObject"]["name"], each["message"]) for each in site.events()]
    return f"{events} {site.operator.tail()}"


def told(site, name, reason, words="", kind="Job"):
    def found():
        events = site.events(reason, name)
        return [
            each for each in events if words in each["message"] and each["involvedObject"]["kind"] == kind
        ]

    return eventually(found, explain=lambda: story(site))[0]


def assert_held(site, job, words):
    """Waits for this Job, and not an earlier one of its name, to be told why it waits."""
    uid = site.get(job, JOB)["metadata"]["uid"]
    eventually(
        lambda: any(e["involvedObject"]["uid"] == uid and words in e["message"] for e in site.events("Held")),
        explain=lambda: story(site),
    )
    assert [place(each) for each in pods(site, job)] == [None]


def assert_left_alone(site, job, pod):
    """The Job was never changed, and still has the pod as it was."""
    site.polls(2)
    assert site.get(job, JOB)["metadata"]["generation"] == 1
    assert pods(site, job) == [pod]


def set_phase(site, pod, phase):
    site.patch(POD, pod["metadata"]["name"], {"status": {"phase": phase}}, "/status")


def test_the_launcher_waits_for_its_fallback_and_a_second_apply_changes_nothing(site):
    _, fallback = vertex(site, "creating")
    site.kubectl("apply", "-f", LAUNCHER)
    assert_held(site, "train", "llm: Creating; llm-eu: Creating")
    assert "Waiting for a Ready cluster" in site.kubectl("describe", "job", "train").stdout
    assert [each.value for each in site.samples("jobs_held", wait_for="llm")] == [1]
    assert site.samples("jobs_longest_held_seconds", wait_for="llm")[0].value > 0

    fallback.set_phase("running")
    pod = released(site, "train")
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
    told(site, pod["metadata"]["name"], "Released", kind="Pod")
    assert not site.samples("jobs_held")

    assert "unchanged" in site.kubectl("apply", "-f", LAUNCHER).stdout
    assert_left_alone(site, "train", pod)


def test_helm_upgrades_a_chart_whose_job_is_released(site):
    vertex(site)
    upgrade = ("upgrade", "--install", "train", EXAMPLES / "jobs/helm", f"--namespace={NAMESPACE}")
    helm(*upgrade, plane=site.plane)
    pod = released(site, "train-1")
    helm(*upgrade, plane=site.plane)
    helm(*upgrade, "--force-conflicts", plane=site.plane)
    assert_left_alone(site, "train-1", pod)
    helm(*upgrade, "--set=run=2", plane=site.plane)
    released(site, "train-2")


@pytest.mark.parametrize("again", ["copied", "replaced", "queued"])
def test_a_released_job_is_held_when_it_is_run_again(site, again):
    llm, _ = vertex(site)
    site.kubectl("apply", "-f", LAUNCHER)
    released(site, "train")
    llm.set_phase("error")
    if again == "replaced":  # What Argo CD does with Replace=true and Force=true.
        site.kubectl("replace", "--force", "-f", LAUNCHER)
        assert_held(site, "train", "llm: ClusterError")
        return
    copy = site.get("train", JOB)
    copy["metadata"] = {"name": "copy", "annotations": copy["metadata"]["annotations"]}
    del copy["spec"]["selector"]
    copy["spec"]["template"]["metadata"]["labels"] = {names.WAIT_FOR_LABEL: "llm"}
    if again == "queued":
        # Kueue gives a new Job its default queue, suspends it, and resumes it on admission.
        copy["metadata"]["labels"] = {names.WAIT_FOR_LABEL: "llm", "kueue.x-k8s.io/queue-name": "default"}
        copy["spec"]["suspend"] = True
    create(site, copy)
    site.patch(JOB, "copy", {"spec": {"suspend": False}})
    assert_held(site, "copy", "llm: ClusterError")


def test_argo_cd_calls_a_job_progressing_until_it_is_complete(site, tmp_path):
    def health():
        return argocd_health(site.get("train", JOB), tmp_path)[0]

    (application,) = example("jobs/argocd.yaml")
    assert "ignoreDifferences" not in application["spec"]
    llm, _ = vertex(site, "creating")
    site.kubectl("apply", "-f", LAUNCHER)
    assert_held(site, "train", "llm: Creating")
    assert health() == "Progressing"
    llm.set_phase("running")
    pod = released(site, "train")
    set_phase(site, pod, "Running")
    eventually(lambda: site.get("train", JOB).status.get("active"))
    assert health() == "Progressing"
    set_phase(site, pod, "Succeeded")
    eventually(lambda: site.get("train", JOB).says("Complete")[0] == "True")
    assert health() == "Healthy"


def test_flux_may_apply_and_check_a_job_at_each_interval(site):
    """Flux applies on the server, and its check of a Job passes only on the condition Complete."""

    def reconcile():
        site.kubectl("apply", "--server-side", "--force-conflicts", "--field-manager=flux", "-f", LAUNCHER)
        return site.get("train", JOB).says("Complete")[0] == "True"

    (kustomization,), (job,) = example("jobs/flux.yaml"), example("jobs/launcher.yaml")
    assert kustomization["spec"]["wait"]
    assert "annotations" not in job["metadata"]  # With ssa: IfNotPresent, Flux would skip the check.
    llm, _ = vertex(site, "creating")
    assert not reconcile()
    assert_held(site, "train", "llm: Creating")
    assert not reconcile()
    llm.set_phase("running")
    pod = released(site, "train")
    assert not reconcile()
    assert_left_alone(site, "train", pod)
    set_phase(site, pod, "Succeeded")
    eventually(reconcile)


def run_train_job(site):
    (runtime,) = example("jobs/jobset.yaml")
    template = runtime["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    override = {
        "targetJobs": [{"name": "trial"}],
        "metadata": template.pop("metadata"),
        "spec": {"schedulingGates": template["spec"].pop("schedulingGates")},
    }
    spec = {"runtimeRef": {"name": "sweep"}, "podTemplateOverrides": [override]}
    workloads.run_train_job(site, workloads.new(workloads.TRAIN_JOB, spec, name="tuning"), runtime)


@pytest.mark.parametrize(
    ("run", "kind", "name", "number"),
    [
        (lambda site: workloads.run_jobset(site, *example("jobs/jobset.yaml")), "JobSet", "sweep", 2),
        (run_train_job, "JobSet", "tuning", 2),
        (lambda site: workloads.run_ray_job(site, *example("jobs/rayjob.yaml")), "RayCluster", "tune", 3),
        (
            lambda site: workloads.run_workflow(site, *example("jobs/workflow.yaml")),
            "Workflow",
            "pipeline",
            1,
        ),
    ],
    ids=["JobSet", "TrainJob", "RayJob", "Workflow"],
)
def test_another_kind_is_held_and_released_as_one_group(site, tmp_path, run, kind, name, number):
    def places():
        return [place(each) for each in site.all(POD, labelSelector=names.WAIT_FOR_LABEL).values()]

    (llm,) = tir(site, llm=2)
    llm.set_phase("error")
    run(site)
    told(site, name, "Held", "llm: ClusterError", kind)
    eventually(lambda: places() == [None] * number)
    (group,) = Plugin(site, tmp_path).json("held")["items"]
    assert (group["kind"], group["name"], len(group["pods"])) == (kind, name, number)
    llm.set_phase("running")
    eventually(lambda: places() == ["llm"] * number, explain=lambda: story(site))
    told(site, name, "Released", "llm", kind)
    site.kubectl("delete", ",".join(each.plural for each in workloads.FOREIGN_KINDS), "--all")


def test_of_five_launchers_one_gets_the_free_fallback_and_four_wait(site, tmp_path):
    full, _ = tir(site, full=0, spare=8)
    jobs = [f"run-{number}" for number in range(5)]
    for name in jobs:
        create(site, manifests.job(name, "full", "spare", accelerators=64))
        eventually(lambda name=name: pods(site, name))
    assert place(released(site, "run-0")) == "spare"
    for name in jobs[1:]:
        assert_held(site, name, "with room for 64 accelerators")
    assert [each["accelerators"] for each in site.get("spare").status["claims"]] == [64]
    assert [each.value for each in site.samples("jobs_held", wait_for="full")] == [4]

    plugin = Plugin(site, tmp_path)
    items = plugin.json("held")["items"]
    assert [(each["name"], each["position"]) for each in items] == list(
        zip(jobs[1:], range(1, 5), strict=True)
    )
    assert [(each["reason"], each["free"]) for each in items[0]["clusters"]] == [("NoRoom", 0)] * 2
    header, first, *rest = (line.split(maxsplit=6) for line in plugin("held").stdout.splitlines())
    assert header == ["NAME", "PODS", "ACCELERATORS", "POSITION", "AGE", "CLUSTERS", "LACKING"]
    assert first[:4] == ["job/run-1", "1", "64", "1"]
    assert first[5:] == ["full,spare", "full: 0 of 64 are free; spare: 0 of 64 are free"]
    assert len(rest) == 3
    assert [each["name"] for each in plugin.json("show", "spare")["heldJobs"]] == jobs[1:]
    assert "job/run-4" in plugin("show", "full").stdout

    full.set_node(range(8), allocated_gpus=0)
    assert place(released(site, "run-1")) == "full"
    site.polls(2, service="tir")
    assert [place(pod) for name in jobs[2:] for pod in pods(site, name)] == [None] * 3


def test_held_selects_by_cluster_and_namespace_and_needs_the_right_to_list_pods(site, own_site, tmp_path):
    vertex(site, "creating")
    create(site, manifests.job("first", "llm"))
    create(site, manifests.job("second", "llm-eu"))
    create(own_site, manifests.job("elsewhere", "llm"))
    assert_held(site, "first", "llm: Creating")
    assert_held(site, "second", "llm-eu: Creating")
    eventually(lambda: pods(own_site, "elsewhere"))
    plugin = Plugin(site, tmp_path)

    def listed(*args):
        return {each["name"] for each in plugin.json("held", *args)["items"]}

    assert listed() == {"first", "second"}
    assert listed("llm-eu") == {"second"}
    assert listed("-A") == {"first", "second", "elsewhere"}
    assert re.search(
        rf"{own_site.namespace} +job/elsewhere .* no TrainingCluster llm", plugin("held", "-A").stdout
    )

    site.kubectl("create", "serviceaccount", "viewer")
    site.grant("viewer", OUR_KINDS, "get,list", "viewer")
    viewer = {"KUBECONFIG": str(site.plane.kubeconfig_for(NAMESPACE, "viewer"))}
    assert "pods" in plugin.error("held", **viewer)
    assert "heldJobs" not in plugin.json("show", "llm-eu", **viewer)


def test_bad_input_is_held_with_a_warning_although_a_cluster_is_ready(site):
    tir(site, llm=8)
    forged = manifests.job("forged", "lmm", "llm")
    forged["spec"]["template"]["metadata"]["annotations"][names.RELEASED_TO_ANNOTATION] = "llm"
    cases = {
        "there is no TrainingCluster lmm": manifests.job("typo", "lmm", "llm"),
        "no TrainingCluster lmm": forged,
        "is empty": manifests.job("empty", "", "llm"),
        "is '-8', and must be a whole number": manifests.job("negative", "llm", accelerators=-8),
    }
    for job in (*cases.values(), manifests.job("right", "llm", accelerators=64)):
        create(site, job)
    released(site, "right")
    for words, job in cases.items():
        assert_held(site, job["metadata"]["name"], words)
        assert told(site, job["metadata"]["name"], "Held", words)["type"] == "Warning"
    (pod,) = pods(site, "typo")
    site.kubectl("label", "pod", pod["metadata"]["name"], "--overwrite", f"{names.WAIT_FOR_LABEL}=llm")
    released(site, "typo")


def test_a_cluster_that_fails_while_its_status_is_refused_releases_nothing(site, tmp_path):
    llm, _ = vertex(site, interval="1h")
    site.reason("llm", "Running")
    with site.refusing_status(CLUSTER, "llm"):
        create(site, manifests.job("j", "llm"))
        assert_held(site, "j", "llm: ReconcileFailed")
        assert site.get("llm").status["ready"]
        llm.set_phase("error")
    assert_held(site, "j", "llm: ClusterError")
    llm.set_phase("running")
    Plugin(site, tmp_path)("refresh", "llm")
    released(site, "j")


def test_the_reason_at_the_end_of_a_webhooks_long_refusal_is_shown(site):
    reason = "the team has no budget"
    message = f"The pod {json.dumps(manifests.pod('a', 'llm')) * 20} is denied: {reason}"
    response = {"allowed": False, "status": {"code": 400, "message": message}}
    vertex(site)
    with Webhook(site.plane, NAMESPACE, lambda _: response, resources=["pods"], operations=["UPDATE"]):
        create(site, manifests.job("j", "llm"))
        assert_held(site, "j", reason)
        assert told(site, "j", "Held", reason)["type"] == "Warning"
        eventually(lambda: reason in site.operator.log.read_text())


def test_a_run_of_the_cron_job_starts_at_once_at_any_interval(site):
    """The alert for a run that is held for long has its test with the other alerts."""
    (cron_job,) = example("jobs/cronjob.yaml")
    assert 0 < cron_job["spec"]["startingDeadlineSeconds"] < 24 * 3600
    vertex(site, interval="1h")
    site.reason("llm", "Running")
    create(site, cron_job)
    site.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
    assert place(released(site, "tonight")) == "llm"


def test_a_release_keeps_another_gate_and_another_operators_finalizer(site):
    vertex(site)
    pod = manifests.pod("a", "llm")
    pod["spec"]["schedulingGates"].append(other := {"name": "example.com/other"})
    pod["metadata"]["finalizers"] = finalizers = ["kopf.zalando.org/KopfFinalizerMarker"]
    create(site, pod)
    told(site, "a", "Released", kind="Pod")
    stored = site.get("a", POD)
    site.patch(POD, "a", {"metadata": {"finalizers": None}})
    assert (stored["spec"]["schedulingGates"], stored["metadata"]["finalizers"]) == ([other], finalizers)


def test_without_the_policies_a_pod_that_lacks_the_gate_gets_a_warning(own_site):
    job = manifests.job("j", "llm")
    del job["spec"]["template"]["spec"]["schedulingGates"]
    own_site.start("--release-jobs")
    create(own_site, job)
    assert told(own_site, "j", "NotHeld", "schedulingGates: [{name:")["type"] == "Warning"


@pytest.mark.parametrize("flag", ["--no-release-jobs", "--release-jobs"])
def test_without_the_rights_on_pods_it_mirrors_and_only_the_flag_uses_them(own_site, flag):
    site = own_site
    site.kubectl("create", "serviceaccount", "operator")
    site.grant("mirror", f"{OUR_KINDS},secrets,events", "*", "operator")
    site.sim.add_cluster("Vertex", "llm")
    site.source()
    create(site, manifests.job("j", "s-us-central1-llm"))
    operator = site.start(flag, kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator"))
    site.reason("s-us-central1-llm", "Running")
    if flag == "--no-release-jobs":
        assert "pods" not in operator.log.read_text().lower()
        return
    eventually(lambda: "watch and patch on pods" in operator.log.read_text())
    site.grant("pods", "pods", "get,list,watch,patch", "operator")
    released(site, "j")
