"""The simulated clusters, and the options that change how they are served."""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from threading import RLock
from typing import Any, Literal, get_args

from trainingclusters.sandbox.simulator.cluster import Cluster, Scope, SharedState
from trainingclusters.sandbox.simulator.model import Clock, Phase, Pool, Provider, Settings

PROJECT = "demo-project"
REGION = "us-central1"
TIR_LOCATION = "Delhi"
MAX_DELETED_CLUSTERS = 100


@dataclass(slots=True)
class Options:
    """Most options choose between behaviours that no vendor documents. Each applies from the next request."""

    page_size: int | None = None  # the most items on any page, whatever the caller asks for
    shuffle: bool = False  # clusters, pools and nodes come in a new order on each reply
    vertex_nodes: Literal["list", "get", "never"] = "list"  # which calls fill `nodesStatus`; "list" is both
    director_nodes_status: Literal[200, 403, 404, 501] = 200  # how the v1beta nodes list answers
    director_beta_status: Literal[200, 403, 404, 501] = 200  # how the v1beta get of a cluster answers
    director_lists_login_nodes: bool = True
    lingering_series: bool = False  # a node's healthy series stays in the window beside its newer, bad one
    logging_empty_pages: int = 0  # pages that hold only a token, before the entries


def project_number(project: str) -> str:
    return project if project.isdigit() else str(100_000_000_000 + zlib.crc32(project.encode()))


class World:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.lock = RLock()  # hold it to make several changes appear at once
        self.options = Options()
        self._shared = SharedState(self.lock, clock, itertools.count(101))
        self._clusters: dict[Scope, dict[str, Cluster]] = {}
        self._deleted: dict[tuple[Scope, str], Cluster] = {}
        self._projects = {project_number(PROJECT): PROJECT}

    def add_cluster(
        self,
        provider: Provider,
        cluster_id: str,
        *,
        project: str | None = None,
        location: str | None = None,
        nodes: int = 4,
        machine_type: str | None = None,
        pools: Sequence[Pool] | None = None,
        login_nodes: int = 1,
        phase: Phase = "running",
        **settings: Any,
    ) -> Cluster:
        """Add a cluster with one pool of `nodes`, or with `pools`. Other keywords are fields of `Settings`.

        TIR has numeric IDs, so any other `cluster_id` becomes the name: read the ID from the result.
        Its `project` is an `active_iam` value, and by default the caller's own account.
        """
        if provider not in get_args(Provider):
            raise ValueError(f"provider must be one of {get_args(Provider)}, not {provider!r}")
        tir = provider == "TIR"
        scope = Scope(
            provider, project or ("" if tir else PROJECT), location or (TIR_LOCATION if tir else REGION)
        )
        if pools is None:
            machine_type = machine_type or ("a3-highgpu-8g" if tir else "a4-highgpu-8g")
            pools = [
                Pool("tpu" if Pool(machine_type=machine_type).machine.tpu else "gpu", nodes, machine_type)
            ]
        if login_nodes and not tir:
            pools = [*pools, Pool("login", login_nodes, "n2-standard-8", login=True)]
        with self.lock:
            if tir and not cluster_id.isdigit():
                settings.setdefault("display_name", cluster_id)
                cluster_id = str(next(self._shared.serials))
            if self.find(scope, cluster_id):
                raise ValueError(f"{cluster_id} already exists in {scope}")
            created = self.clock()
            if earlier := self._deleted.get((scope, cluster_id)):
                # The creation time must differ from the deleted cluster's, even in whole seconds.
                created = max(created, earlier.created + timedelta(seconds=1))
            cluster = Cluster(
                self._shared,
                scope,
                cluster_id,
                pools=pools,
                phase=phase,
                settings=Settings(**settings),
                created=created,
            )
            self._clusters.setdefault(scope, {})[cluster_id] = cluster
            self._projects[project_number(scope.project)] = scope.project
            return cluster

    def remove_cluster(self, cluster: Cluster) -> None:
        """Delete a cluster. Its operations and audit entries outlive it."""
        with self.lock:
            if self.find(cluster.scope, cluster.id) is not cluster:
                raise ValueError(f"{cluster.id} has already been removed or recreated")
            del self._clusters[cluster.scope][cluster.id]
            cluster.finish_deletion()
            self._deleted[cluster.scope, cluster.id] = cluster
            if len(self._deleted) > MAX_DELETED_CLUSTERS:
                del self._deleted[next(iter(self._deleted))]

    def recreate_cluster(self, cluster: Cluster, phase: Phase = "running") -> Cluster:
        """Swap in a new cluster of the same name and shape, atomically: no request finds it missing."""
        with self.lock:
            self.remove_cluster(cluster)
            return self.add_cluster(
                cluster.provider,
                cluster.id,
                project=cluster.project,
                location=cluster.location,
                pools=list(cluster.pools.values()),
                login_nodes=0,
                phase=phase,
                **vars(cluster.settings),
            )

    def find(self, scope: Scope, cluster_id: str) -> Cluster | None:
        return self._clusters.get(scope, {}).get(cluster_id)

    def clusters_in(self, scope: Scope) -> list[Cluster]:
        with self.lock:
            return list(self._clusters.get(scope, {}).values())

    def clusters(self, project: str | None = None) -> list[Cluster]:
        with self.lock:
            scopes = [scope for scope in self._clusters if project in (None, scope.project)]
            return [cluster for scope in scopes for cluster in self.clusters_in(scope)]

    def deleted_clusters(self, project: str) -> list[Cluster]:
        with self.lock:
            return [cluster for cluster in self._deleted.values() if cluster.project == project]

    def project_id(self, id_or_number: str) -> str:
        return self._projects.get(id_or_number, id_or_number)
