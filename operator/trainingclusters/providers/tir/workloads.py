"""The Workloads detail: each project's training clusters, and each cluster's deployed services."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from trainingclusters.model.base import Packed, pack
from trainingclusters.model.facts import Workload
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.memo import Memo
from trainingclusters.providers.tir import calls, values
from trainingclusters.providers.tir.client import Client, Page
from trainingclusters.providers.tir.envelope import HOW_TO_REPORT, Envelope

MAX_PROJECTS = 1000

ClusterWorkload = tuple[str | None, Workload]
"""The ID of a private cluster, and a workload that runs on it."""

_ALLOCATIONS = Unavailable(
    detail="Workloads/ProjectAllocations",
    reason=Reason.NOT_OFFERED,
    message="TIR documents no API for the nodes allocated to each project. See the TIR console.",
)


def parse_projects(envelope: Envelope) -> dict[str, str]:
    """Returns the projects' names by ID."""
    projects = {}
    for item in map(values.fields, envelope.all_items()):
        if (project_id := values.identifier(item.get("project_id"))) is None:
            raise InvalidResponse(f"TIR listed a project without an ID. {HOW_TO_REPORT}")
        projects[project_id] = values.text(item.get("project_name")) or project_id
    if len(projects) > MAX_PROJECTS:
        raise InvalidResponse(
            f"TIR lists more than {MAX_PROJECTS} projects, which is the limit for Workloads."
        )
    return projects


def parse_training_cluster(item: object, *, project: str) -> ClusterWorkload:
    found = values.fields(item)
    return values.identifier(found.get("private_cloud_id")), Workload(
        kind="TrainingCluster",
        project=project,
        nodes=values.size(found.get("no_of_nodes")),
        accelerators=values.size(found.get("no_of_gpu")),
        **_common_fields(found),
    )


def parse_service(item: object, *, cluster_id: str, kind: str) -> ClusterWorkload:
    """Parses a deployed service. TIR does not document it, so only keys with obvious meanings are read."""
    found = values.fields(item)
    project = values.text(found.get("project_name")) or values.text(found.get("project_id"))
    return cluster_id, Workload(kind=kind, project=project, **_common_fields(found))


def _common_fields(item: dict[str, object]) -> dict[str, Any]:
    return {key: values.text(item.get(key)) for key in ("name", "id", "status")}


class Workloads:
    def __init__(self, client: Client, service_types: Sequence[str]) -> None:
        self._client = client
        self._service_types = tuple(dict.fromkeys(service_types))
        self._projects: Memo[None, dict[str, str]] = Memo()
        self._pages: dict[tuple[calls.Call, str], Memo[int, Page[ClusterWorkload]]] = {}

    async def read(self, cluster_ids: Collection[str]) -> dict[str, Packed[DetailData]]:
        if not cluster_ids:
            return {}
        projects = await self._client.get(calls.PROJECTS, parse_projects, self._projects, None)
        # The name is part of the key, so that a renamed project's pages are parsed again.
        lists: dict[tuple[calls.Call, str], Callable[[object], ClusterWorkload]] = {
            (calls.training_clusters(project_id), name): partial(parse_training_cluster, project=name)
            for project_id, name in projects.items()
        } | {
            (calls.services(cluster_id, kind), kind): partial(parse_service, cluster_id=cluster_id, kind=kind)
            for cluster_id in cluster_ids
            for kind in self._service_types
        }
        memos = self._pages = {key: self._pages.get(key) or Memo() for key in lists}

        found: dict[str, list[Workload]] = {cluster_id: [] for cluster_id in cluster_ids}
        for (call, name), parse in lists.items():
            listed, complete = await self._client.pages(call, parse, memos[call, name])
            if not complete:
                raise InvalidResponse(calls.paging_mismatch_message(call))
            for cluster_id, workload in listed:
                if cluster_id in found:
                    found[cluster_id].append(workload)
        return {
            cluster_id: pack(DetailData(workloads=tuple(workloads), unavailable=(_ALLOCATIONS,)))
            for cluster_id, workloads in found.items()
        }
