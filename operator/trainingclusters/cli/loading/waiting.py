"""Waits until a cluster is Ready, or until the operator has read it again.

Both poll the object. Unlike a watch, that needs only the right to get it, and cannot miss a change by
silently losing its connection.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.api.names import REFRESH_ANNOTATION
from trainingclusters.api.readiness import Readiness
from trainingclusters.cli.loading.clusters import ClusterObject
from trainingclusters.cli.loading.stored import get_cluster, get_source
from trainingclusters.cli.options import Target
from trainingclusters.errors import Fatal, KubeError, Missing, Stalled
from trainingclusters.kube.client import Kube
from trainingclusters.model.facts import Detail
from trainingclusters.model.faults import Reason

POLL_SECONDS = 1.0
# The bounds on one request's time, whatever --timeout is. The upper one ends a wait on a dead connection.
MIN_REQUEST_SECONDS, MAX_REQUEST_SECONDS = 3.0, 15.0


async def _poll(
    attempt: Callable[[], Awaitable[ClusterObject | str]],
    *,
    limit: timedelta,
    goal: str,
    progress: Callable[[str], None] = lambda _: None,
) -> ClusterObject:
    """Calls `attempt` until it returns a cluster. Until then, it returns the reason why it cannot."""
    clock = asyncio.get_running_loop().time
    deadline, why = clock() + limit.total_seconds(), None
    while True:
        try:
            found = await asyncio.wait_for(
                attempt(), min(max(deadline - clock(), MIN_REQUEST_SECONDS), MAX_REQUEST_SECONDS)
            )
        except TimeoutError:
            found = "The API server does not answer."
        except KubeError as error:
            # An API server that is starting refuses everyone for a moment, so only a first refusal is final.
            if why is None and 400 <= error.status < 500 and error.status != 429:
                raise
            found = str(error)
        if isinstance(found, ClusterObject):
            return found
        if clock() >= deadline:
            raise Fatal(f"Timed out waiting for {goal}. {found}")
        if found != why:
            progress(why := found)
        await asyncio.sleep(min(POLL_SECONDS, deadline - clock()))


async def wait_until_ready(
    kube: Kube, target: Target, *, limit: timedelta, progress: Callable[[str], None]
) -> ClusterObject:
    async def attempt() -> ClusterObject | str:
        try:
            cluster = await get_cluster(kube, target)
        except Missing as error:
            return str(error)
        if cluster.condition_holds("Stalled"):
            raise Stalled(f"{target.name} is stalled. {cluster.describe_condition('Stalled')}")
        if cluster.condition_holds("Ready"):
            return cluster
        outdated = (each.message for each in cluster.outdated_warnings() if each.reason != "NotSynced")
        return next(outdated, cluster.describe_condition("Ready"))

    return await _poll(attempt, limit=limit, goal=f"{target.name} to be ready", progress=progress)


async def request_refresh(kube: Kube, target: Target, *, limit: timedelta) -> ClusterObject:
    """Asks the operator, by an annotation, to read the cluster now. Returns the cluster once it has."""
    before = await get_cluster(kube, target)
    await _require_polling(kube, before)
    target = replace(target, namespace=before.meta.namespace, all_namespaces=False)
    token = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    patch = {"metadata": {"annotations": {REFRESH_ANNOTATION: token}}}
    await kube.request("PATCH", CLUSTER.path(before.meta.namespace, target.name), body=patch)
    earlier = (None, before.meta.requested_at, before.status.last_handled_reconcile_at)

    async def attempt() -> ClusterObject | str:
        cluster = await get_cluster(kube, target)
        handled = cluster.status.last_handled_reconcile_at
        # Someone else's request may have replaced ours. It came later, so its read answers ours too.
        if handled == token or (handled == cluster.meta.requested_at and handled not in earlier):
            return cluster
        await _require_polling(kube, cluster)
        return next(
            (each.message for each in cluster.outdated_warnings()), "Check that the operator is running."
        )

    cluster = await _poll(attempt, limit=limit, goal=f"the operator to read {target.name}")
    synced = cluster.status.condition("Synced")
    if synced is None or synced.status != "True":
        raise Fatal(f"The operator could not read {target.name}. {cluster.describe_condition('Synced')}")
    readiness = cluster.spec.readiness or Readiness()
    needed = (Detail.HEALTH, *([Detail.INSTANCES] if readiness.no_maintenance_within else ()))
    for each in cluster.status.unavailable:
        if each.detail in needed and each.reason != Reason.NOT_OFFERED:
            raise Fatal(f"The operator could not read the {each.detail} of {target.name}. {each.message}")
    return cluster


async def _require_polling(kube: Kube, cluster: ClusterObject) -> None:
    """Raises `Fatal` if no operator will read the cluster, so that the command need not time out."""
    try:
        suspended = (await get_source(kube, cluster)).suspend
    except KubeError as error:
        if error.status != 403:
            raise
        # The caller has no right to get the source, but the cluster's status says the same a little later.
        synced = cluster.status.condition("Synced")
        if synced and synced.reason in (Reason.SUSPENDED, Reason.SOURCE_NOT_FOUND):
            raise Fatal(f"{cluster.meta.name} will not be read. {synced.message}") from None
        return
    if suspended:
        raise Fatal(
            f"Source {cluster.spec.source_ref.name} is suspended, so {cluster.meta.name} will not be read."
            " Set its spec.suspend to false."
        )
