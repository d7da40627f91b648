"""The Kubernetes cluster that a test mirrors."""

import base64
import json

from tests.e2e.site import eventually
from tests.programs import ROOT

EXAMPLES = ROOT / "examples/kubernetes"
PODS = "/api/v1/namespaces/default/pods"
_MERGE = {"Content-Type": "application/merge-patch+json"}


class Remote:
    def __init__(self, plane, client):
        self.plane, self.client = plane, client
        plane.kubectl("apply", "-f", EXAMPLES / "remote-account.yaml")

    def secret(self):
        """The data that Kubernetes has put into the example's Secret."""
        path = "/api/v1/namespaces/trainingclusters-viewer/secrets/viewer"
        data = eventually(lambda: self.client.get(path).json().get("data"))
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def allow_workloads(self):
        self.plane.kubectl("apply", "-f", EXAMPLES / "remote-workloads.yaml")

    def add(self, *nodes):
        for node in nodes:
            metadata = {key: node["metadata"].get(key) for key in ("name", "labels", "annotations")}
            self.post("/api/v1/nodes", node | {"metadata": metadata})

    def post(self, path, body):
        reply = self.client.post(path, json=body)
        assert reply.is_success, reply.text

    def patch(self, path, change):
        reply = self.client.patch(path, headers=_MERGE, content=json.dumps(change))
        assert reply.is_success, reply.text

    def report(self, name, *, ready, **more):
        """Writes a node's Ready condition, as its kubelet would."""
        condition = {"type": "Ready", "status": str(ready), "reason": "Kubelet", **more}
        self.patch(f"/api/v1/nodes/{name}/status", {"status": {"conditions": [condition]}})

    def clear(self):
        self.plane.kubectl("delete", "--ignore-not-found", "-f", EXAMPLES / "remote-workloads.yaml")
        for path in ("/api/v1/nodes", PODS, "/apis/resource.k8s.io/v1/resourceslices"):
            self.client.delete(path, params={"gracePeriodSeconds": 0}).raise_for_status()
