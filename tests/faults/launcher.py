"""Creates groups of gated pods, and adds to them, ends them and deletes them as their controllers would."""

import math
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import httpx

from tests.faults.pods import ENDPOINT, GROUP, RELEASED_TO, is_held
from tests.faults.remote import PLACES
from trainingclusters.api.kinds import POD
from trainingclusters.sandbox import manifests

PODS = POD.path("default")
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
CLUSTERS = [f"declared-{source}-{cluster_id}" for source, cluster_id in PLACES]
# Only on these does a claim end with its pods. The others would soon be claimed for the rest of the run.
WITH_ROOM = [name for name in CLUSTERS if "-tir-" in name]
TYPING_ERROR = "decalred"


@dataclass
class _Group:
    name: str
    template: dict
    due: float
    """When something next becomes of it."""
    created: int = 0


class Launcher:
    def __init__(self, client, checker):
        self._client, self._checker = client, checker
        self._groups = []

    def open(self):
        """One group of each sort. The third finds its cluster claimed, and the first outlasts each leader."""
        first, second, third, _ = WITH_ROOM
        self._submit([first], accelerators=8, lasts=math.inf)
        self._submit([first, second], accelerators=16, pods=2, other_gate=True)
        self._submit([first, third], accelerators=16, forged=first)
        self._submit([TYPING_ERROR, CLUSTERS[0]])

    def act(self, random):
        with suppress(httpx.HTTPError):  # The API server may be down.
            for group in self._groups:
                if group.due < time.monotonic():
                    self._tend(group, random)
            accelerators = random.choice([None, None, None, 4, 8, 8, 16, 24])
            clusters = random.sample(WITH_ROOM if accelerators else CLUSTERS, random.randint(1, 3))
            self._submit(
                [TYPING_ERROR, *clusters] if random.random() < 0.1 else clusters,
                accelerators=accelerators,
                pods=random.choice([1, 1, 2, 5]),
                forged=random.choice(clusters) if random.random() < 0.2 else None,
                other_gate=random.random() < 0.2,
                lasts=random.uniform(3, 20),
            )

    def _submit(self, clusters, *, accelerators=None, pods=1, forged=None, other_gate=False, lasts=10):
        name, pod = f"group-{len(self._groups):04}", manifests.pod("", *clusters, accelerators=accelerators)
        pod["metadata"]["labels"][GROUP] = name
        if forged:
            pod["metadata"]["annotations"] |= {RELEASED_TO: forged, ENDPOINT: "https://forged.invalid"}
        if other_gate:
            pod["spec"]["schedulingGates"].append({"name": "example.com/quota"})
        self._groups.append(group := _Group(name, pod, due=time.monotonic() + lasts))
        for _ in range(pods):
            self._add_pod(group)

    def _add_pod(self, group):
        pod, name = deepcopy(group.template), f"{group.name}-{group.created}"
        pod["metadata"]["name"] = name
        group.created += 1
        self._checker.submitted[name] = time.time()
        self._client.post(PODS, json=pod).raise_for_status()

    def _tend(self, group, random):
        """A released group grows, fails and is tried again, or ends. A held one may be given up."""
        selector = {"labelSelector": f"{GROUP}={group.name}"}
        pods = self._client.get(PODS, params=selector).raise_for_status().json()["items"]
        group.due = time.monotonic() + random.uniform(2, 10)
        fate = random.choice(["wait", "delete"] if any(map(is_held, pods)) else ["grow", "fail", "delete"])
        if fate == "delete" or group.name in self._checker.deleted_by_user:
            self._checker.deleted_by_user.add(group.name)
            self._client.delete(PODS, params=selector).raise_for_status()
            group.due = math.inf
        elif fate != "wait":
            for pod in pods if fate == "fail" else ():
                self._client.patch(
                    f"{PODS}/{pod['metadata']['name']}/status",
                    headers={"Content-Type": "application/merge-patch+json"},
                    json={"status": {"phase": "Failed"}},
                ).raise_for_status()
            self._add_pod(group)
