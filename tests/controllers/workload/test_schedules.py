"""Random schedules of groups and faults. Each released group submits a job, and none may have to queue."""

import asyncio
import random
from asyncio import sleep

import pytest

from tests.controllers.workload.test_room import IDLE, slurm
from trainingclusters.api.kinds import CLUSTER, POD
from trainingclusters.errors import AdmissionDenied, KubeError
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

GROUPS = 10
# The objects of each namespace, with the remote cluster that each mirrors.
OBJECTS = {"default": {"a": "a", "b": "b", "twin": "a"}, "other": {"x": "a", "y": "b"}}


class World:
    def __init__(self, scene, seed):
        self.scene, self.api, self.random = scene, scene.api, random.Random(seed)
        self.free, self.updating = {"a": [8] * 4, "b": [8] * 4}, set()
        self.failure_rate = 0.15
        self._honest, self.api.request = self.api.request, self._request

    async def _request(self, method, path, **options):
        """Refuses some writes, and loses some replies. The watch tells of a patch up to 5 s late."""
        luck = self.random.random() / self.failure_rate if self.failure_rate else 1
        if luck < 0.4:
            raise AdmissionDenied("No") if luck < 0.1 else KubeError(500, "Not now")
        reply = await self._honest(method, path, **options)
        if method == "PATCH":
            asyncio.get_running_loop().call_later(self.random.uniform(0, 5), self._tell_of_pod, path)
        if luck < 1:
            raise KubeError(0, "No answer in time")
        return reply

    def _tell_of_pod(self, path):
        if pod := self.api.objects.get(path):
            self.api.cache.pods.upsert(pod)

    def _publish(self):
        for name, free in self.free.items():
            self.scene.remote[name] = slurm(*free, state="Updating" if name in self.updating else "Running")

    async def group(self, name):
        await sleep(self.random.uniform(0, 120))
        namespace = self.random.choice(list(OBJECTS))
        clusters = self.random.sample(list(OBJECTS[namespace]), self.random.randint(1, 2))
        wanted = self.random.choice([2, 4, 8, 8, 16, 24, 32])
        pods = [f"{name}-{number}" for number in self.random.sample(range(9), self.random.randint(1, 4))]
        for pod in pods:
            fields = {"namespace": namespace, "owner": name, "accelerators": wanted}
            await self.scene.submit(*clusters, name=pod, wait=self.random.choice([0, 0.1, 1]), **fields)
        while None in (places := {self.scene.released(pod, namespace) for pod in pods}):
            await sleep(2)
        assert len(places) == 1, f"{name} is split"
        await sleep(self.random.uniform(0, 150))
        free = self.free[OBJECTS[namespace][places.pop()]]
        share, needed = min(wanted, 8), -(-wanted // 8)
        fitting = sorted((n for n in range(4) if free[n] >= share), key=free.__getitem__)
        assert len(fitting) >= needed, f"{name} needs {wanted} of {free}"
        for node in fitting[:needed]:
            free[node] -= share
        self._publish()
        for pod in pods:
            ending = self.random.choice([{}, {"status": {"phase": "Succeeded"}}])
            self.api.change_pod(POD.path(namespace, pod), **ending)
        await sleep(self.random.uniform(0, 200))
        for node in fitting[:needed]:
            free[node] += share
        self._publish()

    async def faults(self):
        for _ in range(20):
            await sleep(self.random.uniform(0, 40))
            await self.random.choice([self._take_over, self._update, self._fail_reads, self._recreate])()
        self.failure_rate = 0

    async def _take_over(self):
        await self.scene.controller.stop()
        for path in [each for each in self.api.objects if "/pods/" in each]:
            self._tell_of_pod(path)  # A new leader lists the pods first.
        await self.scene.controller.restart()

    async def _update(self):
        self.updating = {self.random.choice("ab")}
        self._publish()
        await sleep(self.random.uniform(0, 40))
        self.updating = set()
        self._publish()

    async def _fail_reads(self):
        self.scene.provider.error = ProviderUnavailable("It is down.")
        await sleep(self.random.uniform(0, 20))
        self.scene.provider.error = None

    async def _recreate(self):
        """It lets no takeover come before the claims are stored again, as only this leader knows of them."""
        self.scene.delete_cluster("twin")
        await sleep(self.random.uniform(0, 5))
        self.api.create(manifests.cluster("twin", "s", "a"))
        while not self.api.objects[CLUSTER.path("default", "twin")].get("status", {}).get("ready"):
            await sleep(1)


@pytest.mark.parametrize("seed", range(3))
async def test_every_group_goes_whole_and_no_job_has_to_queue(scene, seed):
    scene.remote |= {"a": IDLE, "b": IDLE}
    await scene.start(interval="30s")
    source = {"secretRef": None, "details": [], "interval": "1m", "discovery": {"enabled": False}}
    scene.api.create(manifests.source("s", "Vertex", namespace="other", **source))
    scene.api.create(manifests.cluster("twin", "s", "a"))
    for name, remote in OBJECTS["other"].items():
        scene.api.create(manifests.cluster(name, "s", remote, namespace="other"))
    world = World(scene, seed)
    async with asyncio.timeout(3 * 3600), asyncio.TaskGroup() as tasks:
        for work in (world.faults(), *(world.group(f"g{number}") for number in range(GROUPS))):
            tasks.create_task(work)
    scene.controller.errors.clear()  # The failed writes. A bug is still found by its log line.
