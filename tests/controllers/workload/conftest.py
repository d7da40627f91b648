from asyncio import sleep

import pytest

from tests.controllers.rig import snapshot
from trainingclusters import clock
from trainingclusters.api.kinds import CLUSTER, POD
from trainingclusters.model.base import stamp
from trainingclusters.sandbox import manifests


class Scene:
    """The clusters a and b, which are polled once an hour unless a test says otherwise."""

    def __init__(self, controller):
        self.controller, self.api, self.provider = controller, controller.api, controller.provider
        self.api.latency = 0.02
        self.remote = self.provider.clusters = {"a": snapshot(), "b": snapshot()}

    async def start(self, readiness=(), **spec):
        await self.controller.start(**{"interval": "1h", "discovery": {"enabled": False}} | spec)
        for name in self.remote:
            self.api.create(manifests.cluster(name, "s", name, **dict(readiness)))
        await sleep(10)
        self.api.writes.clear()
        self.provider.listings.clear()

    async def submit(self, *clusters, name="job", wait=2, owner=None, labels=(), annotations=(), **fields):
        """Creates a held pod, which is of the Job `owner` if that is given."""
        pod = manifests.pod(name, *clusters, **fields)
        pod["metadata"]["labels"] |= labels
        pod["metadata"]["annotations"] |= annotations
        if owner:
            job = {"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": f"{owner}-uid"}
            pod["metadata"]["ownerReferences"] = [job | {"controller": True}]
        self.api.create(pod)
        await sleep(wait)
        return self.released(name, fields.get("namespace", "default"))

    def pod(self, name="job", namespace="default"):
        return self.api.objects[POD.path(namespace, name)]

    def released(self, name="job", namespace="default"):
        pod = self.pod(name, namespace)
        gated = "schedulingGates" in pod["spec"]
        return None if gated else pod["metadata"]["annotations"]["trainingclusters.dev/released-to"]

    def end(self, name, phase="Succeeded"):
        self.api.change_pod(POD.path("default", name), status={"phase": phase})

    def delete(self, name):
        self.api.change_pod(POD.path("default", name))

    def delete_cluster(self, name, *, finalizer=False):
        gone = self.api.objects.pop(CLUSTER.path("default", name))
        if finalizer:
            self.api.create(gone | {"metadata": gone["metadata"] | {"deletionTimestamp": stamp(clock.now())}})
            self.api.objects[CLUSTER.path("default", name)]["metadata"]["uid"] = gone["metadata"]["uid"]
        else:
            self.api.cache.clusters.apply({"type": "DELETED", "object": gone})

    def claims(self, cluster="a"):
        return [each["accelerators"] for each in self.controller.status(cluster).get("claims", ())]

    def messages(self, reason="Held", of=None):
        return [
            each["message"]
            for each in self.api.posted.values()
            if each["reason"] == reason and of in (None, each["involvedObject"]["name"])
        ]


@pytest.fixture
def scene(controller):
    return Scene(controller)
