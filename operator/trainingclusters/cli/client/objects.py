"""Reads TrainingClusters, and what belongs to them, from the API server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import ValidationError

from trainingclusters.api import names
from trainingclusters.api.job import Job
from trainingclusters.api.kinds import CLUSTER, EVERYWHERE, JOB, NODE, SOURCE
from trainingclusters.api.meta import Meta
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.options import Selection, Target
from trainingclusters.cli.reports.remotes import Found, Remote, distinct
from trainingclusters.cli.reports.stored import StoredCluster
from trainingclusters.errors import Fatal, KubeError, Missing
from trainingclusters.kube.client import Document, Kube
from trainingclusters.model.base import API_VERSION, explain_spec
from trainingclusters.model.facts import Node
from trainingclusters.wording import join_truncated, sentences

T = TypeVar("T")
W = TypeVar("W", Target, Selection)


def run(target: W, action: Callable[[Kube, W], Awaitable[T]]) -> T:
    results: list[T] = []  # asyncio.run would take the `repr` of a result, which is slow for a large one.

    async def connected() -> None:
        async with Kube(target.connection) as kube:
            results.append(await action(kube, target))

    asyncio.run(connected())
    return results[0]


async def find(kube: Kube, target: Target) -> StoredCluster:
    namespace = target.namespace or kube.namespace
    if target.everywhere:
        document = await _anywhere(kube, target.name)
    else:
        document = await kube.get(CLUSTER.path(namespace, target.name))
    if document:
        return StoredCluster.from_wire(document, now=datetime.now(UTC))
    if await kube.get(f"/apis/{API_VERSION}") is None:
        raise _not_served(kube)
    where = "any namespace" if target.everywhere else f"namespace {namespace}"
    raise Missing(f"There is no TrainingCluster {target.name} in {where}. List them with: kubectl get tc -A")


def _not_served(kube: Kube) -> Missing:
    return Missing(f"The cluster at {kube.server} does not serve {API_VERSION}. Install the operator there.")


async def _anywhere(kube: Kube, name: str) -> Document | None:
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


async def source_of(kube: Kube, cluster: StoredCluster) -> SourceSpec:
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


async def select(kube: Kube, selection: Selection) -> Found:
    """The object of that name if there is one, and otherwise every mirror of each cluster that fits."""
    name, selector = selection.name, selection.selector
    namespace = EVERYWHERE if selection.everywhere else selection.namespace or kube.namespace
    where = f"in namespace {namespace}" if namespace else "in any namespace"
    scope = sentences(name and f"with the ID {name}", selector and f"with the labels {selector}", where)
    missing = None
    if name and not selector:
        try:
            cluster = await find(
                kube, Target(name, selection.namespace, selection.everywhere, selection.connection)
            )
            return Found(remotes=[Remote(mirrors=[cluster])], scope=scope, now=cluster.now)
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
    clusters, caveats, now = [], [], datetime.now(UTC)
    for body in bodies:
        try:
            clusters.append(StoredCluster.from_wire(body, now=now))
        except Fatal as error:
            caveats.append(Caveat(reason="Unreadable", message=str(error)))
    return Found(remotes=distinct(clusters), scope=scope, now=now, caveats=tuple(caveats))


def _remote_id(body: Document) -> object:
    return body["spec"].get("clusterId") or body.get("status", {}).get("remote", {}).get("name")


async def jobs_of(kube: Kube, cluster: StoredCluster) -> list[Job] | None:
    """The labelled Jobs of its namespace. None without the right to list them."""
    bodies = await optional(kube, JOB.path(cluster.meta.namespace), labelSelector=names.WAIT_FOR_LABEL)
    return None if bodies is None else list(map(Job.from_wire, bodies))


async def optional(kube: Kube, path: str, **params: str) -> list[Document] | None:
    """None without the right to list them, or without their kind."""
    try:
        return [each async for each in kube.items(path, params=params)]
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        return None


async def add_nodes(kube: Kube, remote: Remote) -> None:
    """Those that the status has no room for."""
    try:
        if remote.cluster.status.nodes_omitted:
            remote.more_nodes = await _node_objects(kube, remote.cluster)
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        remote.refusal = f"The rest would come from TrainingNode objects: {error}"


async def _node_objects(kube: Kube, cluster: StoredCluster) -> list[Node]:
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
            # One without a readable status counts as left out.
            with suppress(ValidationError):
                nodes.append(Node.model_validate(each.get("status")))
    return nodes
