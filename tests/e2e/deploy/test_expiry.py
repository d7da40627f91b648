"""With no operator, no gate passes: the chart's CronJob and its uninstall hook, under their own accounts."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.deploy.release import HOME, RELEASE, Pod, allowed, install
from tests.e2e.site import Site, eventually
from tests.programs import EXAMPLES, argocd_health, example, helm, only, refusal
from tests.support.controlplane import ControlPlane
from tests.support.simulator import Simulator
from tests.support.tools import tool
from trainingclusters.api.kinds import ALL_KINDS, CLUSTER, KINDS, SOURCE
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.processes import Process

EXPIRED = ("Unknown", "Expired")


@pytest.fixture
def site(tmp_path):
    with ControlPlane(tmp_path) as plane, plane.client() as client, Simulator() as sim:
        plane.kubectl("create", "namespace", HOME)
        yield Site(plane=plane, client=client, sim=sim, namespace=HOME)


def run_as_its_account(site, pod):
    (container,) = pod["containers"]
    kubeconfig = site.plane.kubeconfig_for(HOME, pod["serviceAccountName"])
    return subprocess.run(
        [sys.executable, "-m", "trainingclusters", *container["args"]],
        env=confined_env(site.plane, site.sim) | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
    )


def cron_pod(objects):
    return only("CronJob", objects)["spec"]["jobTemplate"]["spec"]["template"]["spec"]


def helm_gate(site, timeout):
    flags = ("--wait", "--set=source=s", f"--namespace={HOME}", f"--timeout={timeout}")
    return helm("upgrade", "--install", "llm", EXAMPLES / "helm", *flags, plane=site.plane, check=False)


def gates_that_pass(site):
    waited = site.kubectl("wait", "tc/llm", "--for=condition=Ready", "--timeout=1s", check=False)
    passed = {
        "kubectl": waited.returncode == 0,
        "helm": helm_gate(site, "3s").returncode == 0,
        "argocd": argocd_health(site.get("llm"), site.plane.directory)[0] == "Healthy",
        "policy": not refusal(site),
    }
    return {gate for gate, result in passed.items() if result}


def start(site, objects, **source):
    site.plane.kubectl("wait", "crd", "--all", "--for=condition=Established")
    site.plane.apply(*example("automation/admission-policy.yaml"))
    site.sim.add_cluster("Vertex", "llm")
    site.source(discovery={"enabled": False}, **source)
    assert helm_gate(site, "60s").returncode == 0, site.operator.tail()
    eventually(lambda: not refusal(site) and refusal(site, requires="other"))
    assert run_as_its_account(site, cron_pod(objects)).stdout == "Expired 0 objects.\n"


def test_every_gate_refuses_once_the_operator_is_dead_and_the_cron_job_has_run(site):
    objects = install(site.plane)
    with Pod(site.plane, site.sim, only("Deployment", objects)) as site.operator:
        start(site, objects, staleAfter="4s")
        site.operator.stop(grace=0)
    before = site.get("llm").status
    lapses = [site.get(*each).status["validUntil"] for each in (("llm",), ("s", SOURCE))]
    # Argo CD's check compares whole seconds.
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(max(lapses)) + timedelta(seconds=1))
    # The policy and Argo CD have a clock. The other two still pass, so it is the CronJob that closes them.
    assert "expired at" in refusal(site)
    assert gates_that_pass(site) == {"kubectl", "helm"}

    result = run_as_its_account(site, cron_pod(objects))
    assert (result.returncode, result.stdout.partition(":")[0]) == (0, "Expired 2 objects"), result.stderr
    assert gates_that_pass(site) == set()
    after = site.get("llm")
    assert (after.says("Ready"), site.get("s", SOURCE).says("Ready")) == (EXPIRED, EXPIRED)
    assert after.status == before | {"ready": False, "conditions": after.status["conditions"]}
    assert run_as_its_account(site, cron_pod(objects)).stdout == "Expired 0 objects.\n"

    with Pod(site.plane, site.sim, only("Deployment", objects)) as site.operator:
        site.reason("llm", "Running")
        site.reason("s", "Succeeded", SOURCE)


def test_an_uninstall_waits_for_the_operator_to_go_and_then_closes_every_gate(site, tmp_path):
    objects = install(site.plane)

    def hook_pods():
        selector = {"labelSelector": "app.kubernetes.io/component=uninstall"}
        return site.client.get(f"/api/v1/namespaces/{HOME}/pods", params=selector).json()["items"]

    with Pod(site.plane, site.sim, only("Deployment", objects)) as site.operator:
        start(site, objects)
        command = [tool("helm"), "uninstall", RELEASE, f"--namespace={HOME}"]
        with Process(command, log=tmp_path / "helm.log", env=site.plane.env) as uninstall:
            # The operator still runs, but has lost its rights. So it cannot release its Lease, which lapses.
            (pod,) = eventually(hook_pods, explain=uninstall.tail)
            result = run_as_its_account(site, pod["spec"])
            assert (result.returncode, result.stdout.partition(":")[0]) == (0, "Expired 2 objects"), result
            done = '--patch={"status": {"phase": "Succeeded"}}'
            site.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", done)
            assert uninstall.wait(60) == 0, uninstall.tail()
    assert gates_that_pass(site) == set()
    assert site.get("llm").says("Ready") == EXPIRED
    kinds = "cronjobs,jobs,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    assert not site.plane.kubectl("get", kinds, "-A", f"-l=app.kubernetes.io/instance={RELEASE}").stdout


def test_the_cron_job_has_the_least_that_works_and_needs_no_crds(site):
    site.plane.kubectl("create", "namespace", "team")
    pod = cron_pod(install(site.plane, namespaces=["team"], crds={"install": False}))
    account = f"system:serviceaccount:{HOME}:{pod['serviceAccountName']}"
    eventually(lambda: allowed(site.client, account, "team", CLUSTER.plural))
    resources = [
        *(each.plural for each in ALL_KINDS),
        *(f"{each.plural}/status" for each in KINDS),
        "secrets",
    ]
    granted = {
        (namespace, resource): verbs
        for namespace in ("team", HOME)
        for resource in resources
        if (verbs := allowed(site.client, account, namespace, resource))
    }
    assert granted == {
        **{("team", each.plural): {"list"} for each in (CLUSTER, SOURCE)},
        **{("team", f"{each.plural}/status"): {"update"} for each in (CLUSTER, SOURCE)},
    }
    result = run_as_its_account(site, pod)
    assert (result.returncode, result.stdout) == (0, "Expired 0 objects.\n")
