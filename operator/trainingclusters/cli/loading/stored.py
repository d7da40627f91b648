"""Reads TrainingClusters, and what belongs to them, from the API server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import ValidationError

from trainingclusters.api import names
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, NODE, POD, SOURCE
from trainingclusters.api.meta import Meta
from trainingclusters.api.pod import Pod
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.documents import DocumentWarning
from trainingclusters.cli.loading.clusters import (
    ClusterObject,
    LoadedClusters,
    RemoteCluster,
    group_by_remote_cluster,
)
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.cli.options import Selection, Target
from trainingclusters.errors import Fatal, KubeError, Missing
from trainingclusters.kube.client import JsonObject, Kube
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.base import API_VERSION, explain_spec
from trainingclusters.model.facts import Node
from trainingclusters.wording import join_truncated, sentences

T = TypeVar("T")


def run_with_kube(connection: ConnectionFlags, action: Callable[[Kube], Awaitable[T]]) -> T:
    """Connects to the API server, and returns the result of `action`."""
    results: list[T] = []  # asyncio.run would take the `repr` of a result, which is slow for a large one.

    async def connected() -> None:
        async with Kube(connection) as kube:
            results.append(await action(kube))

    asyncio.run(connected())
    return results[0]


async def select_clusters(kube: Kube, selection: Selection) -> LoadedClusters:
    """Returns the selected objects. A name is that of an object, or else a remote cluster's ID."""
    name, selector = selection.name, selection.selector
    namespace = EVERYWHERE if selection.all_namespaces else selection.namespace or kube.namespace
    where = f"in namespace {namespace}" if namespace else "in any namespace"
    scope = sentences(name and f"with the ID {name}", selector and f"with the labels {selector}", where)
    missing = None
    if name and not selector:
        try:
            cluster = await get_cluster(
                kube, Target(name, selection.namespace, selection.all_namespaces, selection.connection)
            )
            return LoadedClusters(remotes=[RemoteCluster(objects=[cluster])], scope=scope, now=cluster.now)
        except Missing as error:
            missing = error
    try:
        bodies = [
            each
            async for each in kube.items(CLUSTER.path(namespace), params={"labelSelector": selector or ""})
        ]
    except KubeError as error:
        if missing and error.status in (403, 404):
            raise missing from None
        raise _not_served(kube) if error.status == 404 else error from None
    if name:
        named = [each for each in bodies if each["metadata"]["name"] == name]
        bodies = named or [each for each in bodies if _remote_id(each) == name]
    if missing and not bodies:
        raise missing
    clusters, warnings, now = [], [], datetime.now(UTC)
    for body in bodies:
        try:
            clusters.append(ClusterObject.from_wire(body, now=now))
        except Fatal as error:
            warnings.append(DocumentWarning(reason="Unreadable", message=str(error)))
    return LoadedClusters(
        remotes=group_by_remote_cluster(clusters), scope=scope, now=now, warnings=tuple(warnings)
    )


def _remote_id(body: JsonObject) -> object:
    return body["spec"].get("clusterId") or body.get("status", {}).get("remote", {}).get("name")


async def get_cluster(kube: Kube, target: Target) -> ClusterObject:
    namespace = target.namespace or kube.namespace
    if target.all_namespaces:
        document = await _find_in_any_namespace(kube, target.name)
    else:
        document = await kube.get(CLUSTER.path(namespace, target.name))
    if document:
        return ClusterObject.from_wire(document, now=datetime.now(UTC))
    if await kube.get(f"/apis/{API_VERSION}") is None:
        raise _not_served(kube)
    where = "any namespace" if target.all_namespaces else f"namespace {namespace}"
    raise Missing(f"There is no TrainingCluster {target.name} in {where}. List them with: kubectl get tc -A")


async def _find_in_any_namespace(kube: Kube, name: str) -> JsonObject | None:
    try:
        items = kube.items(CLUSTER.path(EVERYWHERE), params={"fieldSelector": f"metadata.name={name}"})
        found = [each async for each in items]
    except KubeError as error:
        if error.status == 404:
            return None
        raise
    if len(found) > 1:
        namespaces = join_truncated(sorted(each["metadata"]["namespace"] for each in found), most=20)
        raise Fatal(f"There is a TrainingCluster {name} in each of {namespaces}. Choose one with -n.")
    return found[0] if found else None


def _not_served(kube: Kube) -> Missing:
    return Missing(f"The cluster at {kube.server} does not serve {API_VERSION}. Install the operator there.")


async def get_source(kube: Kube, cluster: ClusterObject) -> SourceSpec:
    """Returns the spec of a cluster's source. It raises `Fatal` if that source cannot read the cluster."""
    name, namespace = cluster.spec.source_ref.name, cluster.meta.namespace
    if (document := await kube.get(SOURCE.path(namespace, name))) is None:
        raise Fatal(
            f"There is no TrainingClusterSource {name} in namespace {namespace},"
            f" so {cluster.meta.name} cannot be read. Create it."
        )
    try:
        source = SourceSpec.model_validate(document["spec"])
    except ValidationError as error:
        raise Fatal(f"TrainingClusterSource {name} is not valid: {explain_spec(error)}") from None
    if not source.endpoint and cluster.spec.location not in source.polled_locations:
        raise Fatal(f"Source {name} does not list {cluster.spec.location}. Add it to its spec.locations.")
    return source


async def get_source_for_direct_read(kube: Kube, cluster: ClusterObject) -> LocalSource:
    """Returns a cluster's source, to be read with the caller's credentials. Its Secret is never read."""
    name, spec = cluster.spec.source_ref.name, await get_source(kube, cluster)
    # Whoever can write a source could otherwise have the caller's credentials sent to them.
    if spec.endpoint:
        raise Fatal(
            f"Source {name} has an endpoint of its own, and the plugin follows only"
            " those in your own files. Give the source with -f."
        )
    return LocalSource(name=name, namespace=cluster.meta.namespace, spec=spec, secret=None)


async def list_pods(kube: Kube, namespace: str) -> list[Pod]:
    """Returns the pods that have the wait-for label."""
    bodies = kube.items(POD.path(namespace), params={"labelSelector": names.WAIT_FOR_LABEL})
    return [Pod.from_wire(each) async for each in bodies]


async def list_pods_if_allowed(kube: Kube, namespace: str) -> list[Pod] | None:
    try:
        return await list_pods(kube, namespace)
    except KubeError as error:
        if error.status != 403:
            raise
        return None


async def list_if_allowed(kube: Kube, path: str, **params: str) -> list[JsonObject] | None:
    """Lists objects. It returns None if the caller may not list them, or if their kind is not installed."""
    try:
        return [each async for each in kube.items(path, params=params)]
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        return None


async def add_extra_nodes(kube: Kube, remote: RemoteCluster) -> None:
    """Fills in the nodes that the status has no room for, from the TrainingNodes."""
    try:
        if remote.cluster.status.nodes_omitted:
            remote.extra_nodes = await _list_node_objects(kube, remote.cluster)
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        remote.extra_nodes_error = f"The rest would come from TrainingNode objects: {error}"


async def _list_node_objects(kube: Kube, cluster: ClusterObject) -> list[Node]:
    labels = {
        names.SOURCE_LABEL: cluster.spec.source_ref.name,
        names.LOCATION_LABEL: cluster.spec.location,
        names.CLUSTER_LABEL: cluster.spec.cluster_id,
    }
    selector = ",".join(f"{key}={names.label_value(value)}" for key, value in labels.items() if value)
    nodes = []
    async for each in kube.items(NODE.path(cluster.meta.namespace), params={"labelSelector": selector}):
        owner = Meta.from_wire(each["metadata"]).owner_uid
        # Anyone can set a label, and an earlier source of the same name may have left objects behind.
        if owner and owner == cluster.status.source_uid:
            # A node without a readable status counts as left out.
            with suppress(ValidationError):
                nodes.append(Node.model_validate(each.get("status")))
    return nodes
