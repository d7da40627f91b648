"""What an end-to-end test works with: a namespace on a real API server, a simulator and an operator."""

import json
import time
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.rules import check_conditions
from trainingclusters.api.kinds import ALL_KINDS, CLUSTER, POD, SOURCE
from trainingclusters.model.base import GROUP
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.manifests import JOB
from trainingclusters.sandbox.operator import OperatorProcess

# Generous, because tests share their cores. Only a failing test waits this long.
TIMEOUT = 40


def eventually(probe, *, timeout=TIMEOUT, explain=lambda: ""):
    """The first truthy result of `probe`."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"Still not so after {timeout} s. {explain()}"
        time.sleep(0.1)
    return result


class Stored(dict):
    """An object as the API server holds it."""

    @property
    def status(self):
        return self["status"]

    @property
    def version(self):
        return self["metadata"]["resourceVersion"]

    @property
    def current(self):
        return self.status["observedGeneration"] == self["metadata"]["generation"]

    def condition(self, type_):
        return next((each for each in self.status.get("conditions", ()) if each["type"] == type_), {})

    def says(self, type_):
        return self.condition(type_).get("status"), self.condition(type_).get("reason")

    def node(self, name):
        return next((each for each in self.status.get("nodesStatus", ()) if each["name"] == name), {})


class Site:
    def __init__(self, *, plane, client, sim, namespace, operator=None):
        self.plane, self.client, self.sim, self.namespace = plane, client, sim, namespace
        self.operator = operator
        self.started = []

    def start(self, *flags, wait=True, **options):
        """An operator for this namespace alone, which the fixture stops."""
        flags = (f"--namespace={self.namespace}", "--log-level=debug", *flags)
        self.operator = OperatorProcess(self.plane, self.sim, *flags, **options)
        self.started.append(self.operator)
        if wait:
            self.operator.wait_ready()
        return self.operator

    # Changing things.

    def apply(self, manifest):
        name = manifest["metadata"]["name"]
        paths = {kind.name: kind.path(self.namespace, name) for kind in ALL_KINDS}
        path = paths.get(manifest["kind"], f"/api/v1/namespaces/{self.namespace}/secrets/{name}")
        reply = self.client.patch(
            path,
            params={"fieldManager": "test", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
            content=json.dumps(manifest),
        )
        assert reply.is_success, reply.text

    def secret(self, name, key):
        self.apply(manifests.secret(name, key, namespace=self.namespace))

    def source(self, name="s", provider="Vertex", **spec):
        """A source that polls each second. Unless `secretRef` is given, with a new key, which is returned."""
        key = None
        if "secretRef" not in spec:
            key = self.sim.access.tir_key() if provider == "TIR" else self.sim.access.google_key()
            self.secret(name, key)
        self.apply(manifests.source(name, provider, namespace=self.namespace, **{"interval": "1s"} | spec))
        return key

    def declare(self, name, cluster_id=None, source="s", **fields):
        self.apply(manifests.cluster(name, source, cluster_id, namespace=self.namespace, **fields))

    def patch(self, kind, name, change, subresource=""):
        reply = self.client.patch(
            kind.path(self.namespace, name) + subresource,
            headers={"Content-Type": "application/merge-patch+json"},
            content=json.dumps(change),
        )
        assert reply.is_success, reply.text

    def edit(self, name="s", **spec):
        self.patch(SOURCE, name, {"spec": spec})

    def delete(self, kind, name):
        self.client.delete(kind.path(self.namespace, name)).raise_for_status()

    def clear(self):
        # The work goes first, or it would get events about the clusters that go. Jobs go before their pods.
        for kind in (JOB, POD):
            background = {"propagationPolicy": "Background"}
            self.client.delete(kind.path(self.namespace), params=background).raise_for_status()
        eventually(lambda: not self.all(POD), explain=lambda: list(self.all(POD)))
        core = [f"/api/v1/namespaces/{self.namespace}/{plural}" for plural in ("secrets", "events")]
        for path in [kind.path(self.namespace) for kind in ALL_KINDS] + core:
            self.client.delete(path).raise_for_status()

    @contextmanager
    def refusing_status(self, kind, name, unless="false"):
        """An admission policy denies each write of this object's status, `unless` an expression holds."""
        group, metadata = "admissionregistration.k8s.io/v1", {"name": self.namespace}
        rule = {
            "apiGroups": [GROUP],
            "apiVersions": ["*"],
            "operations": ["UPDATE"],
            "resources": [f"{kind.plural}/status"],
        }
        allowed = f"request.namespace != '{self.namespace}' || request.name != '{name}' || {unless}"
        specs = {
            "validatingadmissionpolicies": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": allowed, "message": "Frozen for the test"}],
            },
            "validatingadmissionpolicybindings": {
                "policyName": self.namespace,
                "validationActions": ["Deny"],
            },
        }
        for plural, spec in specs.items():
            self.client.post(
                f"/apis/{group}/{plural}", json={"metadata": metadata, "spec": spec}
            ).raise_for_status()
        try:
            path = f"{kind.path(self.namespace, name)}/status"
            merge = {"Content-Type": "application/merge-patch+json"}
            eventually(
                lambda: (
                    "Frozen"
                    in self.client.patch(path, params={"dryRun": "All"}, headers=merge, content="{}").text
                )
            )
            yield
        finally:
            for plural in reversed(specs):
                self.client.delete(f"/apis/{group}/{plural}/{self.namespace}").raise_for_status()

    def grant(self, name, resources, verbs, account):
        """A Role for a ServiceAccount, which is of this namespace unless it is given as NAMESPACE:NAME."""
        account = account if ":" in account else f"{self.namespace}:{account}"
        self.kubectl("create", "role", name, f"--verb={verbs}", f"--resource={resources}")
        self.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={account}")

    def kubectl(self, *args, **options):
        return self.plane.kubectl(f"--namespace={self.namespace}", *args, **options)

    # Looking.

    def get(self, name, kind=CLUSTER):
        """None if there is no such object. Every status that a test sees must keep the condition rules."""
        reply = self.client.get(kind.path(self.namespace, name))
        if reply.status_code == 404:
            return None
        found = Stored(reply.raise_for_status().json())
        if kind in (CLUSTER, SOURCE) and found.status["observedGeneration"] != -1:
            check_conditions(found.status)
        return found

    def all(self, kind=CLUSTER, **params):
        items = self.client.get(kind.path(self.namespace), params=params).raise_for_status().json()["items"]
        return {item["metadata"]["name"]: Stored(item) for item in items}

    def until(self, name, holds, kind=CLUSTER, **options):
        def probe():
            found = self.get(name, kind)
            return found if found and found.current and holds(found) else None

        def explain():
            log = self.operator.tail() if self.operator else ""
            return f"{json.dumps(self.get(name, kind))[:6000]}\n{log}"

        return eventually(probe, explain=explain, **options)

    def reason(self, name, reason, kind=CLUSTER, *, of="Ready", **options):
        """Waits for a condition to have this reason."""
        return self.until(name, lambda found: found.says(of)[1] == reason, kind, **options)

    def events(self, reason=None, name=None):
        items = self.client.get(f"/api/v1/namespaces/{self.namespace}/events").json()["items"]
        return [
            item
            for item in items
            if reason in (None, item["reason"]) and name in (None, item["involvedObject"]["name"])
        ]

    def polls(self, number=2, **wanted):
        """Waits for so many more listings to reach the simulator."""
        wanted = {"action": "list", "service": "aiplatform"} | wanted
        target = self.sim.traffic.count(**wanted) + number
        eventually(lambda: self.sim.traffic.count(**wanted) >= target, timeout=TIMEOUT + 2 * number)

    def samples(self, name, /, operator=None, **labels):
        text = (operator or self.operator).get("/metrics").text
        return [
            sample
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"trainingclusters_{name}" and labels.items() <= sample.labels.items()
        ]

    def all_output(self):
        """Everything that the operator has shown to anyone."""
        objects = [self.all(kind) for kind in ALL_KINDS]
        return json.dumps(
            [objects, self.events(), self.operator.get("/metrics").text, self.operator.log.read_text()]
        )

    def writes(self, operator=None, **labels):
        """How many writes the operator has attempted."""
        return sum(sample.value for sample in self.samples("kubernetes_writes_total", operator, **labels))
