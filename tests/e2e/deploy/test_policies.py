"""The chart's two admission policies, on the oldest and on the newest API server."""

import json

import pytest

from tests.e2e.deploy import workloads
from tests.e2e.deploy.release import HOME, RELEASE, install
from tests.e2e.deploy.workloads import (
    CRON_WORKFLOW,
    JOBSET,
    PYTORCH_JOB,
    RAY_CLUSTER,
    RAY_JOB,
    TRAIN_JOB,
    WIDGET,
    WORKFLOW,
    new,
)
from tests.e2e.site import eventually
from tests.programs import example
from tests.support.controlplane import ControlPlane
from tests.support.tools import OLDEST_KUBERNETES
from trainingclusters.api.kinds import POD, Resource
from trainingclusters.api.names import READY_GATE, RELEASED_TO_ANNOTATION, WAIT_FOR_LABEL
from trainingclusters.api.pod import Pod
from trainingclusters.controllers.workload.decide.release import Release, release_patch
from trainingclusters.model.identity import Identity
from trainingclusters.sandbox.manifests import JOB

CRON_JOB = Resource(name="CronJob", api_version="batch/v1")
DEPLOYMENT = Resource(name="Deployment", api_version="apps/v1")
SERVICE = Resource(name="Service", api_version="v1")

LABEL, GATE, OTHER_GATE = {WAIT_FOR_LABEL: "llm"}, {"name": READY_GATE}, {"name": "example.com/other"}
OPERATOR = f"system:serviceaccount:{HOME}:{RELEASE}"
SECOND_OPERATOR = f"system:serviceaccount:{HOME}:second"

ADD_GATE = f"its template: schedulingGates: [{{name: {READY_GATE}}}]"
ADD_LABEL = f"its template: labels: {{{WAIT_FOR_LABEL}: CLUSTER}}"
MOVE_LABEL = (
    f"to the pod template, and add the gate: metadata: {{labels: {{{WAIT_FOR_LABEL}: CLUSTER}}}},"
    f" spec: {{schedulingGates: [{{name: {READY_GATE}}}]}}"
)
UNSUSPEND = "Remove suspend: true, as the gate holds the pods"
UNGATE_KUEUE = "admission-gated-by, so this would never start. Take it out"


def template(labels=(), gates=(), restart="Never"):
    spec = {
        "restartPolicy": restart,
        "containers": [{"name": "a", "image": "a"}],
        "schedulingGates": list(gates),
    }
    return {"metadata": {"labels": {"app": "a"} | dict(labels)}, "spec": spec}


HELD, PLAIN = template(LABEL, [OTHER_GATE, GATE]), template()


def job(pod, suspend=False, **metadata):
    return new(JOB, {"template": pod, "suspend": suspend}, **metadata)


def cron_job(pod, suspend=False, **metadata):
    job = {"metadata": metadata, "spec": {"template": pod, "suspend": suspend}}
    return new(CRON_JOB, {"schedule": "0 2 * * *", "jobTemplate": job})


def jobset(pod, **metadata):
    jobs = [{"template": {"metadata": metadata, "spec": {"template": each}}} for each in (PLAIN, pod)]
    return new(JOBSET, {"replicatedJobs": jobs})


def deployment(pod):
    pod = pod | {"spec": pod["spec"] | {"restartPolicy": "Always"}}
    return new(DEPLOYMENT, {"selector": {"matchLabels": {"app": "a"}}, "template": pod})


def ray(head=PLAIN, worker=PLAIN):
    return {"headGroupSpec": {"template": head}, "workerGroupSpecs": [{"template": worker}]}


def owned_by(kind):
    return [{"apiVersion": kind.api_version, "kind": kind.name, "name": "a", "uid": "a", "controller": True}]


def on_top(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"labels": LABEL}}


def workflow(*templates, **spec):
    return on_top(new(WORKFLOW, {"templates": [{"container": {}}, *templates], **spec}))


WORKLOADS = {
    "Job": job,
    "CronJob": cron_job,
    "Deployment": deployment,
    "JobSet": jobset,
    "RayJob's head": lambda pod: new(RAY_JOB, {"rayClusterSpec": ray(head=pod)}),
    "RayJob's worker": lambda pod: new(RAY_JOB, {"rayClusterSpec": ray(worker=pod)}),
    "RayJob's submitter": lambda pod: new(RAY_JOB, {"submitterPodTemplate": pod}),
    "RayCluster": lambda pod: new(RAY_CLUSTER, ray(worker=pod)),
    "PyTorchJob": lambda pod: new(PYTORCH_JOB, {"pytorchReplicaSpecs": {"Master": {"template": pod}}}),
    "an unknown kind": lambda pod: new(WIDGET, {"template": pod}),
}
KUEUE = {"kueue.x-k8s.io/queue-name": "research"}
GATED_BY = "kueue.x-k8s.io/admission-gated-by"
REFUSED = {
    "a pod without the gate": (new(POD, template(gates=[OTHER_GATE])["spec"], labels=LABEL), ADD_GATE),
    "a pod without the label": (new(POD, HELD["spec"]), ADD_LABEL),
    "a suspended Job": (job(PLAIN, True, labels=LABEL), MOVE_LABEL),
    "a suspended Job of a CronJob": (
        job(PLAIN, True, labels=LABEL, ownerReferences=owned_by(CRON_JOB)),
        MOVE_LABEL,
    ),
    "a suspended Job with a gate": (job(HELD, True, labels=LABEL), UNSUSPEND),
    "a suspended Job with its template's labels": (job(HELD, True, **HELD["metadata"]), UNSUSPEND),
    "a CronJob of suspended Jobs": (cron_job(PLAIN, True, labels=LABEL), MOVE_LABEL),
    "a CronJob of suspended Jobs with a gate": (cron_job(HELD, True, labels=LABEL), UNSUSPEND),
    "a JobSet of labelled Jobs": (jobset(PLAIN, labels=LABEL), MOVE_LABEL),
    "Kueue's gate": (
        job(PLAIN, True, labels=LABEL | KUEUE, annotations={GATED_BY: READY_GATE}),
        UNGATE_KUEUE,
    ),
    "Kueue's gate among others": (
        cron_job(HELD, annotations={GATED_BY: f"a.io/b, {READY_GATE}"}),
        UNGATE_KUEUE,
    ),
    "a RayJob without templates": (on_top(new(RAY_JOB, {"clusterSelector": {}})), MOVE_LABEL),
    "a Workflow": (workflow({"steps": [[{"template": "a"}]]}), "podSpecPatch: 'schedulingGates:"),
    "a CronWorkflow": (on_top(new(CRON_WORKFLOW, {"workflowSpec": workflow()["spec"]})), "podSpecPatch"),
    "a TrainJob": (
        on_top(new(TRAIN_JOB, {"runtimeRef": {"name": "torch"}})),
        "podTemplateOverrides: metadata:",
    ),
}
ADMITTED = {
    "a held pod": new(POD, HELD["spec"], labels=LABEL),
    "a pod with another gate": new(POD, template(gates=[OTHER_GATE])["spec"]),
    "a suspended Job": job(PLAIN, True),
    "a held Job that someone will resume": job(HELD, True),
    "a held Job in a queue": job(
        HELD, True, labels=LABEL | KUEUE, annotations={GATED_BY: f"{READY_GATE}-not"}
    ),
    "a suspended JobSet's Job": job(HELD, True, labels=LABEL, ownerReferences=owned_by(JOBSET)),
    "a RayJob's cluster": new(RAY_CLUSTER, ray(), labels=LABEL, ownerReferences=owned_by(RAY_JOB)),
    "a Workflow with podMetadata": workflow(podMetadata={"labels": LABEL}),
    "a Workflow with a held step": workflow({"metadata": {"labels": LABEL}}),
    "a Workflow from a template": workflow(workflowTemplateRef={"name": "a"}),
    "a Workflow with a step from a template": workflow({"steps": [[{"templateRef": {}}]]}),
    "a Workflow with a task from a template": workflow({"dag": {"tasks": [{"templateRef": {}}]}}),
    "a Workflow that creates a resource": workflow({"resource": {}}),
    "a TrainJob": new(TRAIN_JOB, {"runtimeRef": {"name": "torch"}}),
    "a TrainJob with overrides": on_top(new(TRAIN_JOB, {"podTemplateOverrides": [HELD]})),
    "a ConfigMap": on_top({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}),
    "a ServiceAccount": on_top({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}}),
    "a Service": on_top(new(SERVICE, {"ports": [{"port": 80}]})),
    "a kind with a template of something else": on_top(new(WIDGET, {"template": {"spec": {"a": 1}}})),
    "a kind with fields of other shapes": on_top(new(WIDGET, {"template": "a", "replicatedJobs": 1})),
    "a kind whose spec is text": on_top(new(WIDGET, "a")),
}


def refusal(client, manifest, namespace="team"):
    reply = workloads.post(client, namespace, manifest, dryRun="All")
    return "" if reply.is_success else reply.json()["message"]


def patch_refusal(client, change, *, name="held", user=OPERATOR, namespace="team"):
    reply = client.patch(
        POD.path(namespace, name),
        params={"dryRun": "All"},
        headers={"Content-Type": "application/merge-patch+json", "Impersonate-User": user},
        content=json.dumps(change),
    )
    return "" if reply.is_success else reply.json()["message"]


@pytest.fixture(scope="module", params=[OLDEST_KUBERNETES, None], ids=["oldest", "newest"])
def client(request, tmp_path_factory):
    """Two releases serve the namespaces team and second, and none serves other."""
    plane = ControlPlane(tmp_path_factory.mktemp("policies"), controllers=False, version=request.param)
    with plane, plane.client() as client:
        plane.install_crds(map(workloads.definition, workloads.FOREIGN_KINDS))
        for namespace in (HOME, "team", "second", "other"):
            client.post("/api/v1/namespaces", json={"metadata": {"name": namespace}}).raise_for_status()
            account = {"metadata": {"name": "default"}}
            client.post(f"/api/v1/namespaces/{namespace}/serviceaccounts", json=account).raise_for_status()
            metadata = {"annotations": {"a": "b"}, "finalizers": ["example.com/a"]}
            held = new(POD, HELD["spec"], name="held", labels=LABEL, **metadata)
            for pod in (held, new(POD, PLAIN["spec"], name="plain")):
                workloads.post(client, namespace, pod).raise_for_status()
        values = {"crds": {"install": False}, "jobRelease": {"enabled": True}}
        install(plane, namespaces=["team"], **values)
        install(plane, release="second", namespaces=["second"], serviceAccount={"name": "second"}, **values)
        for namespace, user in (("team", OPERATOR), ("second", SECOND_OPERATOR)):
            eventually(lambda n=namespace: ADD_LABEL in refusal(client, new(POD, HELD["spec"]), n))
            eventually(
                lambda n=namespace, u=user: "only to remove" in patch_refusal(client, {}, user=u, namespace=n)
            )
        plane.kubectl("create", "rolebinding", "a", "--clusterrole=cluster-admin", "--user=a", "-n", "team")
        yield client


@pytest.mark.parametrize("kind", WORKLOADS)
def test_a_template_needs_both_the_label_and_the_gate(client, kind):
    build = WORKLOADS[kind]
    assert ADD_GATE in refusal(client, build(template(LABEL)))
    assert ADD_LABEL in refusal(client, build(template(gates=[GATE])))
    assert MOVE_LABEL in refusal(client, on_top(build(PLAIN)))
    assert [refusal(client, each) for each in (build(PLAIN), build(HELD), on_top(build(HELD)))] == [""] * 3


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_hang_or_run_unheld_is_refused_with_the_fix(client, case):
    manifest, fix = REFUSED[case]
    assert fix in refusal(client, manifest)


@pytest.mark.parametrize("case", ADMITTED)
def test_what_is_right_or_unrelated_is_admitted(client, case):
    assert refusal(client, ADMITTED[case]) == ""


@pytest.mark.parametrize("name", ["launcher", "cronjob", "jobset", "rayjob", "workflow"])
def test_the_example_is_admitted_with_the_label_on_top_too(client, name):
    (manifest,) = example(f"jobs/{name}.yaml")
    assert (refusal(client, manifest), refusal(client, on_top(manifest))) == ("", "")


def test_the_labels_that_a_job_is_given_by_default_are_known_in_a_server_side_apply_too(client):
    reply = client.patch(
        JOB.path("team", "a"),
        params={"dryRun": "All", "fieldManager": "test"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        content=json.dumps(job(HELD, True)),
    )
    assert reply.status_code == 201, reply.text
    assert WAIT_FOR_LABEL in reply.json()["metadata"]["labels"]


def test_each_release_judges_only_its_own_namespaces(client):
    old = job(PLAIN, True, labels=LABEL)
    assert f"'{RELEASE}.{HOME}.held-work'" in refusal(client, old)
    assert f"'{RELEASE}-second.{HOME}.held-work'" in refusal(client, old, "second")
    assert refusal(client, old, "other") == ""


def the_release(client):
    """The operator's own patch, with every annotation set."""
    pod = Pod.from_wire(client.get(POD.path("team", "held")).json())
    remote = Identity("Vertex", "project", "location", "llm")
    patch = release_patch(pod, Release("llm", "H100", pod.meta.created), remote, "https://slurm.example.com")
    assert all(patch["metadata"]["annotations"].values())
    return patch


def test_the_operator_may_release_a_pod(client):
    assert patch_refusal(client, the_release(client)) == ""


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("spec", {"activeDeadlineSeconds": 1}, "a pod's spec"),
        ("spec", {"nodeSelector": {"a": "b"}}, "a pod's spec"),
        ("spec", {"schedulingGates": None}, "no other gate"),
        ("spec", {"schedulingGates": [OTHER_GATE, GATE]}, "only to remove the gate"),
        ("metadata", {"labels": {"a": "b"}}, "a pod's metadata"),
        ("metadata", {"finalizers": None}, "a pod's metadata"),
        ("metadata", {"ownerReferences": owned_by(JOB)}, "a pod's metadata"),
        ("metadata", {"annotations": {"a": "c"}}, "a pod's annotations"),
        ("metadata", {"annotations": {"a": None}}, "a pod's annotations"),
        ("metadata", {"annotations": {"trainingclusters.dev/accelerators": "1"}}, "a pod's annotations"),
    ],
)
def test_the_operator_may_change_nothing_else_and_others_may(client, part, change, words):
    patch = the_release(client)
    patch[part] |= change
    assert words in patch_refusal(client, patch)
    eventually(lambda: patch_refusal(client, patch, user="a") == "")


def test_the_operator_may_not_change_an_image(client):
    patch = the_release(client)
    (container,) = client.get(POD.path("team", "held")).json()["spec"]["containers"]
    patch["spec"]["containers"] = [container | {"image": "b"}]
    assert "a pod's spec" in patch_refusal(client, patch)


def test_the_operator_may_not_annotate_a_pod_that_is_not_held(client):
    change = {"metadata": {"annotations": {RELEASED_TO_ANNOTATION: "llm"}}}
    assert "only to remove the gate" in patch_refusal(client, change, name="plain")
