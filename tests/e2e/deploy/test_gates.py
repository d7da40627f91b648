"""Helm, kubectl, the admission policy and the other examples, against a running operator."""

import json
import re
import shlex
import sys
from contextlib import contextmanager
from itertools import product

import pytest

from tests.e2e.site import Site, eventually
from tests.programs import EXAMPLES, ROOT, argocd_health, documents, example, helm, refusal
from tests.support.controlplane import ControlPlane
from tests.support.tools import tool
from trainingclusters.api.kinds import CLUSTER, INCIDENT, NODE
from trainingclusters.api.names import REFRESH_ANNOTATION
from trainingclusters.model.base import API_VERSION, GROUP, duration
from trainingclusters.sandbox.processes import Process

HELM_GATE = ("upgrade", "--install", "llm", EXAMPLES / "helm", "--wait", "--set=source=s")


def helm_gate(site, *flags):
    return helm(*HELM_GATE, f"--namespace={site.namespace}", *flags, plane=site.plane, check=False)


def kubectl_wait(site, timeout):
    return site.kubectl("wait", "tc/llm", "--for=condition=Ready", f"--timeout={timeout}", check=False)


@contextmanager
def enforcing(site, policy, binding):
    """For this namespace alone, because the control plane is shared."""
    selector = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    binding["spec"].setdefault("matchResources", {})["namespaceSelector"] = selector
    site.plane.apply(policy, binding)
    try:
        yield
    finally:
        site.plane.kubectl(
            "delete", *(f"{each['kind']}/{each['metadata']['name']}" for each in (binding, policy))
        )


def test_helm_waits_passes_and_fails_fast(site, tmp_path):
    llm = site.sim.add_cluster("Vertex", "llm", phase="creating")
    site.source()
    command = [tool("helm"), *HELM_GATE, f"--namespace={site.namespace}", "--timeout=2m"]
    with Process(command, log=tmp_path / "helm.log", env=site.plane.env) as waiting:
        site.reason("llm", "Creating")
        site.polls(3)
        assert waiting.running, waiting.tail()
        llm.set_phase("running")
        assert waiting.wait(60) == 0, waiting.tail()

    llm.set_phase("error", "No capacity")
    failed = helm_gate(site, "--set=readiness.minReadyNodes=1", "--timeout=2m")
    assert failed.returncode != 0
    assert "Failed" in failed.stderr
    assert "deadline exceeded" not in failed.stderr


def test_the_helm_example_can_gate_a_source_that_has_one_cluster(site):
    """A Slurm or Kubernetes source has neither a location nor a cluster ID to name."""
    for none in ("", "null"):
        values = f"--set=location={none},clusterId={none}"
        helm(
            "upgrade", "--install", "lab", EXAMPLES / "helm", values, f"-n={site.namespace}", plane=site.plane
        )
        spec = site.kubectl("get", "tc/lab", "-o=jsonpath={.spec}").stdout
        assert [each for each in ("location", "clusterId") if each in spec] == []


def test_every_gate_waits_while_the_operator_is_down(own_site, tmp_path):
    site = own_site
    site.sim.add_cluster("Vertex", "llm")
    site.source()

    def assert_closed(*helm_flags):
        assert "deadline exceeded" in helm_gate(site, "--timeout=2s", *helm_flags).stderr
        assert "timed out" in kubectl_wait(site, "1s").stderr
        assert argocd_health(site.get("llm"), tmp_path)[0] == "Progressing"
        assert "has not yet seen the spec" in refusal(site)

    with enforcing(site, *example("automation/admission-policy.yaml")):
        eventually(lambda: "no params found" in refusal(site))
        assert_closed()
        assert "ready" not in site.get("llm").status

        operator = site.start()
        assert kubectl_wait(site, "60s").returncode == 0
        assert helm_gate(site, "--timeout=60s").returncode == 0
        assert argocd_health(site.get("llm"), tmp_path)[0] == "Healthy"
        eventually(lambda: not refusal(site))

        # The stored Ready=True answers the old minimum, and not this one.
        operator.stop()
        assert_closed("--set=readiness.minReadyNodes=1000")
        stale = site.get("llm")
        assert stale.status["ready"] is True
        assert not stale.current


def test_the_admission_policy_can_require_the_label(site):
    site.declare("llm", "llm")
    policy, binding = example("automation/admission-policy.yaml")
    selector = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    del policy["spec"]["matchConstraints"]["objectSelector"]
    policy["spec"]["matchConstraints"]["namespaceSelector"] = selector
    with enforcing(site, policy, binding):
        eventually(lambda: "needs the label" in refusal(site, requires=None))


def test_without_the_crds_the_admission_policy_refuses_only_labelled_jobs(tmp_path):
    with ControlPlane(tmp_path, controllers=False) as plane, plane.client() as client:
        site = Site(plane=plane, client=client, sim=None, namespace="default")
        plane.apply(*example("automation/admission-policy.yaml"))
        eventually(lambda: "failed to find resource referenced by paramKind" in refusal(site))
        assert not refusal(site, requires=None)


def test_the_admission_policy_follows_the_cluster(site):
    llm = site.sim.add_cluster("Vertex", "llm", phase="creating")
    site.source()
    site.declare("llm", "llm", minReadyNodes=4)
    with enforcing(site, *example("automation/admission-policy.yaml")):
        eventually(lambda: "llm is not Ready: The cluster is creating." in refusal(site))
        assert not refusal(site, requires=None)
        llm.set_phase("running")
        eventually(lambda: not refusal(site))
        assert "No binding of this policy names TrainingCluster lml" in refusal(site, requires="lml")
        llm.fail_node(0)
        eventually(lambda: "is not Ready" in refusal(site))
        site.delete(CLUSTER, "llm")
        eventually(lambda: "no params found" in refusal(site))


@pytest.mark.parametrize(
    "path", [*sorted((EXAMPLES / "flux").iterdir()), EXAMPLES / "jobs/flux.yaml"], ids=lambda path: path.name
)
def test_a_waiting_flux_example_leaves_its_worker_free_most_of_the_time(path):
    specs = [each["spec"] for each in example(path)]
    (gate,) = (spec for spec in specs if spec.get("wait") or spec.get("healthChecks"))
    assert duration(gate["timeout"]) <= duration("30s")
    assert duration(gate["retryInterval"]) >= 4 * duration(gate["timeout"])


def test_the_flux_expressions_in_the_api_servers_cel(site):
    """A policy refuses a marked dry run, with the verdict that Flux would reach as its message."""
    (check,) = example("flux/strict.yaml")[0]["spec"]["healthCheckExprs"]
    verdict = "".join(f"({check[name]}) ? '{name}' : " for name in ("inProgress", "failed", "current"))
    message = f"[object.status].map(status, [object.metadata].map(metadata, {verdict}'inProgress')[0])[0]"
    policy, binding = example("automation/admission-policy.yaml")
    rule = {
        "apiGroups": [GROUP],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": [CLUSTER.plural],
    }
    policy["metadata"] = binding["metadata"] = {"name": "flux"}
    policy["spec"] = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!request.dryRun", "messageExpression": message}],
    }
    binding["spec"] = {"policyName": "flux", "validationActions": ["Deny"]}

    def flux_says(change=None):
        reply = site.client.patch(
            CLUSTER.path(site.namespace, "llm"),
            params={"dryRun": "All"},
            headers={"Content-Type": "application/merge-patch+json"},
            content=json.dumps(change or {}),
        )
        return reply.json().get("message", "").rpartition("denied request: ")[2]

    llm = site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.declare("llm", "llm")
    with enforcing(site, policy, binding):
        eventually(lambda: flux_says() == "current", explain=flux_says)
        assert flux_says({"spec": {"readiness": {"minReadyNodes": 2}}}) == "inProgress"
        llm.fail_node(0)
        assert site.reason("llm", "NodesUnhealthy", of="Degraded").status["ready"]
        assert flux_says() == "inProgress"
        llm.set_phase("error")
        site.reason("llm", "ClusterError")
        assert flux_says() == "failed"


def test_the_argo_workflows_account_may_read_the_cluster_and_report_results(own_site):
    site = own_site
    (workflow,) = example("automation/argo-workflow.yaml")
    user = f"system:serviceaccount:{site.namespace}:{workflow['spec']['serviceAccountName']}"
    site.declare("llm", "llm")
    site.kubectl("apply", f"--filename={EXAMPLES}/automation/argo-workflow-rbac.yaml")

    def may(verb):
        about = {"group": "argoproj.io", "resource": "workflowtaskresults", "namespace": site.namespace}
        spec = {"user": user, "resourceAttributes": about | {"verb": verb}}
        reply = site.client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", json={"spec": spec})
        return reply.json()["status"]["allowed"]

    eventually(lambda: may("create") and may("patch"))
    (wait,) = (each for each in workflow["spec"]["templates"] if each["name"] == "wait")
    manifest = wait["resource"]["manifest"].replace("{{workflow.parameters.cluster}}", "llm")
    site.kubectl(wait["resource"]["action"], "--filename=-", f"--as={user}", input=manifest)


def test_the_argo_workflow_passes_on_its_own_spec_or_a_later_one(own_site):
    """Argo reads a condition as a label selector over the object's fields, so the API server can judge it."""
    site, started_at = own_site, 2
    (workflow,) = example("automation/argo-workflow.yaml")
    templates = {each["name"]: each for each in workflow["spec"]["templates"]}
    (output,) = templates["generation"]["outputs"]["parameters"]
    less = int(output["valueFrom"]["jqFilter"].removeprefix(".metadata.generation - "))
    condition = templates["wait"]["resource"]["successCondition"].replace(
        f"{{{{inputs.parameters.{output['name']}}}}}", str(started_at - less)
    )
    path = f"/api/v1/namespaces/{site.namespace}/configmaps"
    for ready, observed in product(("true", "false"), "123"):
        labels = {"status.ready": ready, "status.observedGeneration": observed}
        site.client.post(path, json={"metadata": {"name": f"{ready}-{observed}", "labels": labels}})
    passing = site.client.get(path, params={"labelSelector": condition}).raise_for_status().json()["items"]
    assert [each["metadata"]["name"] for each in passing] == ["true-2", "true-3"]


def test_the_watcher_runs_its_command_for_new_failures_only(recording_site, tmp_path):
    site = recording_site
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.reason("s-us-central1-llm", "Running")
    llm.fail_node(0)

    def incidents(state, count):
        eventually(lambda: len(site.all(INCIDENT, fieldSelector=f"spec.state={state}")) == count)

    incidents("Open", 1)
    llm.recover_node(0)
    incidents("Closed", 1)
    site.declare("second-mirror", "llm")
    script = EXAMPLES / "automation/watch_unhealthy.py"
    command = [
        sys.executable,
        script,
        site.namespace,
        "sh",
        "-c",
        'echo "$CLUSTER $NODE $STATE ${CAUSE+set}"',
    ]
    state = tmp_path / "state"
    env = site.plane.env | {"STATE_FILE": str(state)}
    with Process(command, log=tmp_path / "first.log", env=env) as watcher:
        watcher.wait_until(lambda: "Watching" in watcher.tail())
        llm.fail_node(2)
        watcher.wait_until(lambda: "llm-gpu-2" in state.read_text(), timeout=40)
        assert watcher.tail().splitlines()[1:] == ["llm llm-gpu-2 Open set"]
    llm.fail_node(1)
    incidents("Open", 2)
    llm.recover_node([1, 2])
    incidents("Closed", 3)
    with Process(command, log=tmp_path / "second.log", env=env) as watcher:
        watcher.wait_until(lambda: "llm-gpu-1" in watcher.tail(), timeout=40)
        llm.fail_node(3)
        watcher.wait_until(lambda: "llm-gpu-3" in watcher.tail(), timeout=40)
        assert watcher.tail().splitlines()[1:] == ["llm llm-gpu-1 Closed set", "llm llm-gpu-3 Open set"]


def test_the_watcher_refuses_several_kubeconfigs(plane, tmp_path):
    command = [sys.executable, EXAMPLES / "automation/watch_unhealthy.py", "default", "true"]
    env = plane.env | {"KUBECONFIG": f"{plane.kubeconfig}:{plane.write_kubeconfig('second')}"}
    with Process(command, log=tmp_path / "watcher.log", env=env) as watcher:
        assert watcher.wait(40) == 1
        assert watcher.tail().startswith("KUBECONFIG lists several files.")


def test_the_documented_feed_tells_a_failure_from_a_recovery(site, tmp_path):
    page = (ROOT / "docs/automation.md").read_text()
    (documented,) = re.findall(r"^```sh\n(kubectl get trainingnodes .*?)^```", page, re.M | re.S)
    command = [tool("kubectl"), *shlex.split(documented.replace("\\\n", ""))[1:], "-n", site.namespace]
    node = "s-us-central1-llm-gpu-%d"
    llm = site.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    site.source(nodeObjects=True)
    site.until(node % 0, lambda found: found.status["health"] == "Unhealthy", NODE)
    with Process(command, log=tmp_path / "feed.log", env=site.plane.env) as feed:
        expected = []

        def then(word, index):
            expected.append(f"{word} {node % index}")
            eventually(
                lambda: [line for line in feed.tail().splitlines() if "MODIFIED" not in line] == expected,
                explain=feed.tail,
            )

        then("ADDED", 0)
        llm.recover_node(0)
        then("DELETED", 0)
        llm.fail_node(2)
        then("ADDED", 2)
        llm.remove_node(2)
        then("DELETED", 2)


def test_the_quickstart_leads_to_a_job(own_site, request):
    site = own_site
    # A key file stands in for Workload Identity: either is found as the application's default credentials.
    ambient = site.plane.directory / "ambient-key.json"
    ambient.write_text(json.dumps(site.sim.access.google_key()))
    request.addfinalizer(ambient.unlink)
    site.start(f"--ambient-identity={site.namespace}=my-project", "--release-jobs")
    llm = site.sim.add_cluster("Vertex", "llm", project="my-project", phase="creating")
    (files,) = re.findall(r"^kubectl -n research apply (.*)", (ROOT / "README.md").read_text(), re.M)
    site.kubectl("apply", *(ROOT / word if "/" in word else word for word in files.split()))
    eventually(lambda: [each for each in site.events("Held", "train") if "llm: Creating" in each["message"]])
    llm.set_phase("running")
    site.patch(CLUSTER, "llm", {"metadata": {"annotations": {REFRESH_ANNOTATION: "now"}}})
    assert kubectl_wait(site, "60s").returncode == 0
    eventually(lambda: site.events("Released", "train"))
    site.kubectl("delete", "job", "train")
    site.kubectl("create", "--dry-run=server", f"--filename={EXAMPLES}/quickstart/job.yaml")
    (check,) = example("flux/discovered.yaml")[0]["spec"]["healthChecks"]
    assert site.reason(check["name"], "Running")["kind"] == check["kind"]


def _our_manifests():
    texts = {path: [path.read_text()] for path in EXAMPLES.rglob("*.yaml") if "templates" not in path.parts}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        blocks = re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.M | re.S)
        texts[page] = [block for block in blocks if f"apiVersion: {API_VERSION}" in block]
    return [
        pytest.param(each, id=f"{path.relative_to(ROOT)}:{each['kind']}")
        for path in sorted(texts)
        for text in texts[path]
        for each in documents(text)
        if isinstance(each, dict) and each.get("apiVersion") == API_VERSION and "spec" in each
    ]


@pytest.mark.parametrize("manifest", _our_manifests())
def test_the_api_server_accepts_the_example(manifest, client):
    manifest["metadata"].pop("namespace", None)
    path = f"/apis/{API_VERSION}/namespaces/default/{manifest['kind'].lower()}s"
    reply = client.post(path, params={"dryRun": "All", "fieldValidation": "Strict"}, json=manifest)
    assert reply.status_code == 201, reply.text
