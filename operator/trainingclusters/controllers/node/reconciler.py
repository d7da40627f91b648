"""Reconciles `TrainingNode` objects, on queues of their own so that no cluster's status waits for them.

A cluster can have 10,000 nodes, so its nodes are reconciled together, in two stages. `reconcile` compares the
poller's observation with all of the cluster's node objects, and plans a change for each that differs. A
second queue then writes the changes one by one, the failed nodes first. A newer observation discards the
changes that are still waiting.
"""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from trainingclusters import clock
from trainingclusters.api.kinds import NODE
from trainingclusters.api.meta import Key, Meta, Source
from trainingclusters.api.node import NodeSpec, NodeStatus
from trainingclusters.controllers.cluster.status.enrichment import details_due
from trainingclusters.controllers.common.reconciler import Context, Reconciler
from trainingclusters.controllers.node.decide import NodeSet, decide_node
from trainingclusters.controllers.source.children import is_adoptable, node_manifest
from trainingclusters.errors import KubeError, Reported
from trainingclusters.fairness import Flow
from trainingclusters.kube.cache import ClusterKey, Record
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import clip, duration, latest, pack
from trainingclusters.model.observation import Excluded, Observation
from trainingclusters.polling.poller import Poller
from trainingclusters.wording import cluster_path

logger = logging.getLogger(__name__)

WORKERS = 4
RETRY_SECONDS = 30
# After comparing so many nodes, a plan lets other tasks use the event loop.
NODES_PER_TURN = 200

_BLANK = pack(NodeStatus())

NodeRecord = Record[NodeSpec, NodeStatus]


@dataclass(frozen=True, slots=True)
class _Change:
    """A planned write of one node's object."""

    meta: Meta | None
    """The version of the object that this was planned against. None to create one."""
    status: NodeStatus | None
    """The status to write, or None to delete the object."""
    cluster_id: str = ""
    """For the spec of a new object."""


def _flow(cluster: ClusterKey) -> Flow:
    """Clusters take turns, so that a small one does not wait for thousands of its neighbour's nodes."""
    namespace, source = cluster.source
    return namespace, f"{source}/{cluster.location}/{cluster.cluster_id}"


class NodeReconciler(Reconciler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._store = self._cache.nodes
        self._changes: dict[ClusterKey, dict[str, _Change]] = {}
        self._problems: dict[ClusterKey, str] = {}
        self._plans = WorkQueue(self.reconcile, workers=2, flow=lambda cluster: cluster.source)
        self._writes = WorkQueue(self._apply, workers=WORKERS, flow=lambda key: _flow(key[0]))
        self.queues = (self._plans, self._writes)

    def problems(self, poller: Poller) -> list[str]:
        """Why node objects are missing in a location, for the source's Degraded condition."""
        return [
            f"{cluster_path(*cluster[1:])} lacks a TrainingNode: {why}"
            for cluster, why in self._problems.items()
            if (cluster.source, cluster.location) == (poller.source.meta.key, poller.location)
        ]

    def requeue_nodes_of(self, cluster: ClusterKey) -> None:
        if (poller := self._pollers.of_cluster(cluster)) and poller.source.spec.node_objects:
            self._plan_again(cluster)

    def requeue_of_source(self, source: Key) -> None:
        for cluster in filter(None, dict.fromkeys(each.cluster for each in self._store.of_source(source))):
            self._plan_again(cluster)

    def _plan_again(self, cluster: ClusterKey) -> None:
        self._changes.pop(cluster, None)  # What was planned earlier may no longer be true.
        self._plans.add(cluster)

    def node_changed(self, record: NodeRecord) -> None:
        if record.spec and (cluster := record.cluster):
            change = self._changes.get(cluster, {}).get(record.spec.node_name)
            held = self._store.holds(record)
            created = change and change.meta is None and held and record.status == _BLANK
            deleted = change and change.status is None and not held
            if not (created or deleted):  # A planned create or delete needs no new plan.
                self._plans.add_after(cluster, 1)

    async def reconcile(self, cluster: ClusterKey) -> None:
        """Plans the changes to all of a cluster's nodes at once, and queues a write for each."""
        namespace, prefix = cluster.object_key
        with self._failures.tracking(NODE, (namespace, f"{prefix}-*"), source=cluster.source):
            await self._plan(cluster)

    async def _plan(self, cluster: ClusterKey) -> None:
        source, poller = self._cache.source(cluster.source), self._pollers.of_cluster(cluster)
        if not (
            poller and poller.source.spec.node_objects and poller.list_state.discovers(cluster.cluster_id)
        ):
            self._problems.pop(cluster, None)
        if source is None or source.spec.suspend:
            return
        owned = {each.spec.node_name: each for each in self._store.owned(cluster, source) if each.spec}
        if not source.spec.node_objects:
            self._schedule(cluster, {name: _Change(record.meta, None) for name, record in owned.items()})
            return
        if (observation := self._observation(cluster, poller, first=not owned)) is None:
            return
        nodes = NodeSet(observation, source.spec, last_seen=self._last_seen(cluster, source))
        if owned and (due := nodes.empty_list_trusted_at):
            self._plans.add_after(cluster, max(1, clock.seconds_until(due)))
        waiting = self._changes.setdefault(cluster, {})
        changes = await self._compare(cluster, source, nodes, owned)
        if self._changes.get(cluster) is waiting:
            self._schedule(cluster, changes)
        else:  # `_plan_again` was called during the comparison, so these changes are already outdated.
            self._plans.add(cluster)

    def _last_seen(self, cluster: ClusterKey, source: Source) -> datetime | None:
        """The latest time at which a `TrainingCluster` shows the cluster to have existed."""
        created = (each.meta.created for each in self._cache.clusters.owned(cluster, source))
        seen = (each.summary.last_seen for each in self._cache.clusters.of_cluster(cluster))
        return latest(*created, *seen)

    def _observation(self, cluster: ClusterKey, poller: Poller | None, *, first: bool) -> Observation | None:
        """The observation to plan from, or None to leave the objects as they are for now.

        `first` says that the cluster has no node object yet. Those are created once the details are read.
        """
        if poller is None:
            return Observation(result=None if self._pollers.refusal(cluster.source) else Excluded())
        seen, spec = poller.observation(cluster.cluster_id), poller.source.spec
        if (state := poller.states.get(cluster.cluster_id)) and state.own_fault:
            # The source's own status will not turn stale for this, so the nodes must say that they are.
            due, seen = (seen.time or poller.started_at) + spec.effective_stale_after, Observation()
        elif seen.result is None or seen.fault:
            return None
        else:
            due = (details_due(spec, seen) if first else None) or clock.now()
        if clock.now() < due:
            self._plans.add_after(cluster, clock.seconds_until(due))
            return None
        return self._with_recent_failures(seen, poller, cluster.cluster_id)

    async def _compare(
        self, cluster: ClusterKey, source: Source, nodes: NodeSet, owned: dict[str, NodeRecord]
    ) -> dict[str, _Change]:
        """The changes that bring the objects in line with the remote nodes, by node name."""
        changes, taken, now, interval = {}, [], clock.now(), duration(source.spec.details_interval)
        # A list of VMs may give a node another name. Its new object then starts from the old one's status.
        unlisted = (owned[name].status.unpack() for name in owned.keys() - nodes.nodes if nodes.named_by_vms)
        by_vm = {each.instance_id: each for each in unlisted if each.instance_id}
        for index, name in enumerate(nodes.nodes | owned):
            if index % NODES_PER_TURN == 0:
                await asyncio.sleep(0)
            if record := owned.get(name):
                meta, previous, usage_due = record.meta, record.status.unpack(), record.written + interval
            elif other := self._store.records.get(self._key_for(cluster, name)):
                if not (other.spec and is_adoptable(other.meta, other.spec, source)):
                    taken.append(other.meta.name)
                continue
            else:
                meta, usage_due = None, now
                previous = by_vm.get(nodes.nodes[name].instance_id or "", NodeStatus())
            result = decide_node(name, nodes, meta=meta, previous=previous, usage_due=usage_due, now=now)
            if result.status or result.prune:
                changes[name] = _Change(meta, result.status, cluster.cluster_id or nodes.cluster_name)
            elif result.requeue_at:
                # Plans are spaced, as each node is due at another time and a plan compares them all.
                soonest = interval.total_seconds() / 4
                self._plans.add_after(cluster, max(clock.seconds_until(result.requeue_at), soonest))
        if taken:
            self._problems[cluster] = f"the name {taken[0]} is taken by an object that is not this node's"
            self._plans.add_after(cluster, min(RETRY_SECONDS, duration(source.spec.interval).total_seconds()))
        elif all(change.meta for change in changes.values()):
            self._problems.pop(cluster, None)
        return changes

    def _key_for(self, cluster: ClusterKey, name: str) -> Key:
        """Node names repeat between clusters, so another node's object may have the usual name."""
        usual, unique = cluster.node_keys(name)
        other = self._store.records.get(usual)
        is_anothers = other and other.spec and (other.cluster, other.spec.node_name) != (cluster, name)
        return unique if is_anothers or unique in self._store.records else usual

    def _schedule(self, cluster: ClusterKey, changes: dict[str, _Change]) -> None:
        self._changes.pop(cluster, None)
        if changes:
            self._changes[cluster] = changes
        for name, change in changes.items():
            # A node that has failed is not kept waiting by thousands of others being created or measured.
            self._writes.add((cluster, name), urgent=change.status is not None and not change.status.ready)

    async def _apply(self, key: tuple[ClusterKey, str]) -> None:
        with self._failures.tracking(NODE, self._key_for(*key), source=key[0].source):
            await self._apply_change(*key)

    async def _apply_change(self, cluster: ClusterKey, name: str) -> None:
        changes = self._changes.get(cluster, {})
        source = self._cache.source(cluster.source)
        if (change := changes.get(name)) is None:
            return
        done = source is None or source.spec.suspend or await self._send(cluster, source, name, change)
        # A plan that was made during the write compared its nodes with what the write has now replaced.
        if not done or self._changes.get(cluster) is not changes:
            self._plans.add_after(cluster, 1)
        changes.pop(name, None)
        if not changes and self._changes.get(cluster) is changes:
            del self._changes[cluster]
            if cluster in self._problems:
                self._plans.add_after(cluster, 1)

    async def _send(self, cluster: ClusterKey, source: Source, name: str, change: _Change) -> bool:
        """False if the object is not as the plan assumed, so that a new plan is needed."""
        meta, status = change.meta, change.status
        if status is None:
            return meta is None or await self._writer.delete(self._store, meta)
        key = meta.key if meta else self._key_for(cluster, name)
        if meta is None:
            manifest = node_manifest(source, cluster.location, change.cluster_id, status, name=key[1])
            if key in self._store.records or not await self._create(cluster, manifest):
                return False
        if (record := self._store.records.get(key)) is None:
            return False
        return await self._writer.put_status(self._store, record, meta or record.meta, status)

    async def _create(self, cluster: ClusterKey, manifest: dict[str, Any]) -> bool:
        try:
            return await self._writer.create(self._store, manifest)
        except KubeError as error:
            if not error.refused:
                raise
            # A quota or a policy would refuse the others too, so they all wait.
            self._problems.setdefault(cluster, clip(str(error), 240))
            changes = self._changes.get(cluster, {})
            for name in [name for name, change in changes.items() if change.meta is None]:
                del changes[name]
            self._plans.add_after(cluster, RETRY_SECONDS)
            name = "{namespace}/{name}".format(**manifest["metadata"])
            warn_throttled(logger, f"TrainingNode {name} was refused: {error}", 0)
            raise Reported from error
