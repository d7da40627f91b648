"""The chart, installed by Helm. No pod runs on a test's control plane, so these play the kubelet."""

import json
import sys
from contextlib import contextmanager

from tests.programs import CHART, documents, helm, only
from trainingclusters.model.base import GROUP
from trainingclusters.sandbox.operator import OperatorProcess, confined_env
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port

RELEASE, HOME = "trainingclusters", "ops"
VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")


def install(plane, chart=CHART, release=RELEASE, **values):
    options = (f"--namespace={HOME}", "--reset-values", "--output=json")
    result = helm("upgrade", "--install", release, chart, *options, plane=plane, values=values)
    return documents(json.loads(result.stdout)["manifest"])


class Pod(OperatorProcess):
    """The Deployment's container, with its ServiceAccount's token. Only the address to listen on differs."""

    def __init__(self, plane, sim, deployment):
        pod = deployment["spec"]["template"]["spec"]
        (self.container,) = pod["containers"]
        self.address = f"{LOOPBACK}:{free_port()}"
        args = [*self.container["args"], f"--http-address={self.address}"]
        env = {each["name"]: each["value"] for each in self.container.get("env", ())}
        env["KUBECONFIG"] = str(plane.kubeconfig_for(HOME, pod["serviceAccountName"]))
        Process.__init__(
            self,
            [sys.executable, "-m", "trainingclusters", *args],
            log=plane.directory / f"pod-{self.address}.log",
            env=confined_env(plane, sim) | env,
        )


@contextmanager
def running(site, objects):
    with Pod(site.plane, site.sim, only("Deployment", objects)) as site.operator:
        pod = site.operator
        pod.wait_ready()
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert pod.get(pod.container[probe]["httpGet"]["path"]).status_code == 200
        yield
        assert not site.writes(result="error")
        assert pod.stop() == 0
    messages = [json.loads(line)["message"] for line in pod.log.read_text().splitlines()]
    assert not [each for each in messages if "forbidden" in each.lower()]


def allowed(client, user, namespace, resource, name=""):
    """The verbs that the API server grants: the question of `kubectl auth can-i`, without a process each."""
    plural, _, subresource = resource.partition("/")
    group = GROUP if plural.startswith("training") else {"leases": "coordination.k8s.io"}.get(plural, "")
    about = {"group": group, "resource": plural, "subresource": subresource, "name": name}

    def may(verb):
        spec = {"user": user, "resourceAttributes": about | {"namespace": namespace, "verb": verb}}
        reply = client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", json={"spec": spec})
        return reply.raise_for_status().json()["status"]["allowed"]

    return set(filter(may, VERBS))
