"""Describes every request that is sent to TIR."""

from dataclasses import dataclass

from trainingclusters.model.faults import Reason
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.tir import values


class InvalidClusterId(ProviderError):
    reason = Reason.INVALID_SPEC


@dataclass(frozen=True, kw_only=True)
class Call:
    operation: str
    path: tuple[str, ...]
    params: tuple[tuple[str, str], ...] = ()
    per_location: bool = True
    fields_to_check: str = "spec.locations and spec.tir.activeIam"
    """The spec fields that the error tells the user to check when TIR rejects the call."""


CLUSTERS = Call(operation="private-cluster.list", path=("private-cluster",))
PROJECTS = Call(
    operation="projects.list", path=("projects",), per_location=False, fields_to_check="spec.tir.activeIam"
)


def _cluster_path(cluster_id: str, *rest: str) -> tuple[str, ...]:
    # A non-numeric ID could hit another endpoint, whose answer would be mistaken for the cluster's.
    if not values.ID.fullmatch(cluster_id):
        raise InvalidClusterId(
            'spec.clusterId must be the numeric ID of the TIR cluster, such as "42", without leading zeros.'
            " It is not the cluster's name."
        )
    return (*CLUSTERS.path, cluster_id, *rest)


def cluster(cluster_id: str) -> Call:
    return Call(operation="private-cluster.get", path=_cluster_path(cluster_id))


def nodes(cluster_id: str) -> Call:
    return Call(operation="nodes-info.list", path=_cluster_path(cluster_id, "nodes-info"))


def monitoring(cluster_id: str, node: str, interval: str) -> Call:
    return Call(
        operation="nodes-info.get",
        path=_cluster_path(cluster_id, "nodes-info", node),
        params=(("interval", interval),),
    )


def services(cluster_id: str, service_type: str) -> Call:
    return Call(
        operation="deployed-resources.list",
        path=_cluster_path(cluster_id, "deployed_resources"),
        params=(("service_type", service_type),),
        fields_to_check=f"{service_type} in spec.tir.serviceTypes",
    )


def training_clusters(project_id: str) -> Call:
    return Call(
        operation="training-clusters.list",
        path=("distributed_jobs_v2", "cluster"),
        params=(("project_id", project_id),),
    )


def paging_mismatch_message(call: Call) -> str:
    return (
        f"TIR's pages for {call.operation} repeat, or do not add up to its total_count."
        " If the list changed while it was read, a later read should succeed."
    )
