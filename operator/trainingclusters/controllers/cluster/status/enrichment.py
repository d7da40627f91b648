"""Merges the details into a snapshot's nodes, and chooses the nodes that a status has room to list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.source import SourceSpec
from trainingclusters.controllers.cluster.status import unready
from trainingclusters.model.base import duration, to_second
from trainingclusters.model.facts import Detail, Health, Node, Placement, State
from trainingclusters.model.observation import (
    DetailData,
    DetailObservation,
    NodeData,
    Observation,
    RecentFailures,
    Snapshot,
)

MAX_LISTED = 1000
"""The most nodes that `status.nodesStatus` holds."""
DETAILS_GRACE = timedelta(seconds=3)


def details_due(source: SourceSpec, observation: Observation) -> datetime | None:
    """Until when a first status waits for unread details, so that it usually takes one write, not two."""
    if observation.first_seen and any(each not in observation.details for each in source.polled_details):
        return observation.first_seen + DETAILS_GRACE
    return None


@dataclass(frozen=True, slots=True)
class Details:
    """The details that a source asks for, as far as they have been read."""

    wanted: Sequence[Detail]
    observations: Mapping[Detail, DetailObservation]
    data: Mapping[Detail, DetailData]
    """The last data of each wanted detail that has been read successfully."""
    recent_failures: RecentFailures | None

    @classmethod
    def unpack(cls, wanted: Sequence[Detail], observation: Observation) -> "Details":
        data = {
            detail: each.data.unpack()
            for detail, each in observation.details.items()
            if each.data and detail in wanted
        }
        return cls(wanted, observation.details, data, observation.recent_failures)

    def pending(self, detail: Detail) -> bool:
        """Whether the detail is wanted, and no read of it has ended yet, as just after a restart."""
        return detail in self.wanted and detail not in self.observations

    def failing(self, detail: Detail) -> bool:
        """Whether the latest read of the detail failed. It may still have data from an earlier one."""
        return detail in self.observations and self.observations[detail].fault is not None

    def carried_over(self, detail: Detail) -> bool:
        """Whether a wanted detail has no data, so that its values must be carried over from the status."""
        return detail in self.wanted and detail not in self.data

    def unlisted_nodes(self, snapshot: Snapshot) -> unready.UnlistedNodes:
        data = self.data.get(Detail.HEALTH, DetailData()).nodes
        return unready.UnlistedNodes(snapshot, data if Detail.HEALTH in self.wanted else None)

    def node_data(self, detail: Detail, name: str, instance_id: str | None) -> NodeData | None:
        """What a detail says about a node, unless that is about another VM than the node has."""
        data = self.data[detail].nodes.get(name) if detail in self.data else None
        return data if data and _same_vm(data.instance_id, instance_id) else None

    def has_slurm_state(self, node: Node) -> bool:
        data = self.node_data(Detail.HEALTH, node.name, node.instance_id)
        return data is not None and data.slurm is not None


def _same_vm(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def enrich(
    node: Node,
    *,
    before: Node | None,
    snapshot: Snapshot,
    details: Details,
    now: datetime,
    assumed: Node | None = None,
    by_partition: bool = True,
) -> Node:
    """One node with its details merged in, and its state and health decided.

    `before` is the node as it is stored, and supplies what cannot be read at present. If the status had no
    room for the node, `assumed` supplies the signals that it may have had. Without `by_partition`, the state
    of the node's partitions is ignored.
    """
    changes: dict[str, Any] = {}
    instance = details.node_data(Detail.INSTANCES, node.name, node.instance_id)
    vm = node.instance_id or (instance.instance_id if instance else None)
    # What is stored about another VM does not apply to this one.
    stored = before if before and _same_vm(before.instance_id, vm) else None
    # Keep the last VM's ID while the node has none, so that a replacement is noticed.
    if (vm := vm or (before.instance_id if before else None)) != node.instance_id:
        changes["instance_id"] = vm

    if instance_values := stored if details.carried_over(Detail.INSTANCES) else instance:
        changes["internal_ip"] = node.internal_ip or instance_values.internal_ip
        changes["external_ip"] = node.external_ip or instance_values.external_ip
        changes["topology"] = _merged(node.topology, instance_values.topology)
        changes["maintenance"] = instance_values.maintenance

    usage_data = details.node_data(Detail.USAGE, node.name, vm)
    if usage_values := stored if details.carried_over(Detail.USAGE) else usage_data:
        changes["usage"] = usage_values.usage

    failures = stored.recent_failures if stored else None
    if details.recent_failures:
        failures = details.recent_failures.of(node.name, changes.get("topology", node.topology))
    if failures:
        changes["recent_failures"] = failures

    health_data = details.node_data(Detail.HEALTH, node.name, vm)
    # If Health is failing and the nodes list has Slurm's state, the list is the more recent of the two.
    outdated = details.failing(Detail.HEALTH) and not snapshot.slurm_state_missing
    node = unready.with_signals(
        node,
        before=stored if before else assumed,
        snapshot=snapshot,
        slurm_state=health_data.slurm if health_data and not outdated else None,
        health_data=health_data,
        wants_health=Detail.HEALTH in details.wanted,
    )
    if by_partition:
        node = unready.with_partitions(node, snapshot.partitions_down)
    still_suspect = (
        details.carried_over(Detail.HEALTH) and stored is not None and stored.health == Health.SUSPECT
    )
    suspicion = stored.detail if stored and still_suspect else health_data.suspicion if health_data else None
    if (suspicion or still_suspect) and node.health != Health.UNHEALTHY:
        changes |= {"health": Health.SUSPECT, "detail": suspicion if node.ready else node.detail or suspicion}

    if node.last_transition_time is None and before:
        moved = (before.state, before.health) != (node.state, changes.get("health", node.health))
        if since := to_second(now) if moved else before.last_transition_time:
            changes["last_transition_time"] = since
    return node.replace(**changes) if changes else node


def join_nodes(
    snapshot: Snapshot,
    *,
    details: Details,
    known: ClusterStatus,
    now: datetime,
    empty_list_unconfirmed: bool,
    by_partition: bool = True,
) -> list[Node] | None:
    """Every node of the cluster, passed through `enrich`, or None if the nodes cannot be seen.

    Stored unready nodes that the snapshot may merely have failed to list are kept. A reply without any node
    is not believed if the cluster should have some or, with `empty_list_unconfirmed`, if it had unready ones.
    """
    stored = known.nodes_status or ()
    wrongly_empty = (
        snapshot.lists_no_nodes
        and not snapshot.vms_only
        and (
            _should_have_nodes(snapshot)
            or (empty_list_unconfirmed and any(node.computes and not node.ready for node in stored))
        )
    )
    if snapshot.nodes is None or wrongly_empty:
        return None
    by_name = {node.name: node for node in stored}
    # A list of VMs names each node after its VM, which may differ from its stored name. So match by ID too.
    by_vm = {node.instance_id: node for node in stored if node.instance_id and snapshot.vms_only}
    assumed = unready.assumed_for_omitted(known)
    nodes = [
        enrich(
            node,
            before=by_name.pop(node.name, None) or by_vm.get(node.instance_id or ""),
            assumed=assumed if node.computes else None,
            snapshot=snapshot,
            details=details,
            now=now,
            by_partition=by_partition,
        )
        for node in snapshot.nodes
    ]
    if snapshot.vms_only or snapshot.presumed_powered_down:
        unlisted = details.unlisted_nodes(snapshot)
        lacking = (
            node
            for node in by_name.values()
            if unlisted.still_reported(node) and not unlisted.has_vm_of(node)
        )
        without_vm = unlisted.down_without_vm()
        faulty = {node.name for node in without_vm if node.shows_fault}
        nodes += [
            node.replace(drain=None) if node.name in faulty else node
            for node in unready.remembered(filter(unlisted.may_hide, lacking))
        ]
        named = {node.name for node in nodes}
        nodes += [node for node in without_vm if node.name not in named]
    return nodes


def empty_list_trusted_at(
    snapshot: Snapshot, observation: Observation, source: SourceSpec
) -> datetime | None:
    """When a reply without any node may be believed, which is once it has lasted for `pruneAfter`.

    None if the reply has nodes, or has already lasted that long.
    """
    if not (snapshot.lists_no_nodes and observation.time):
        return None
    # However short pruneAfter is, it takes a second reply.
    wait = max(duration(source.discovery.prune_after), timedelta.resolution)
    due = (observation.unchanged_since or observation.time) + wait
    return due if observation.time < due else None


def _should_have_nodes(snapshot: Snapshot) -> bool:
    named = {node.pool for node in snapshot.nodes or ()}
    desired = any(pool.node_counts.desired != 0 and pool.id not in named for pool in snapshot.pools)
    return (desired or not snapshot.pools) and snapshot.state not in (State.CREATING, State.STOPPING)


def _merged(own: Placement | None, other: Placement | None) -> Placement | None:
    """The node's own placement, with its empty fields filled from the other."""
    return other.replace(**own.model_dump(exclude_none=True)) if own and other else own or other


class Rank(IntEnum):
    """The order in which nodes get a place in a status that cannot list them all. The lowest goes first."""

    LOGIN = 0
    UNHEALTHY = 1
    UNREADY = 2
    SUSPECT = 3
    MAINTENANCE = 4
    PLAIN = 5


def rank(node: Node) -> Rank:
    if not node.computes:
        return Rank.LOGIN
    if not node.ready:
        return Rank.UNHEALTHY if node.health == Health.UNHEALTHY else Rank.UNREADY
    if node.health == Health.SUSPECT:
        return Rank.SUSPECT
    return Rank.MAINTENANCE if node.maintenance else Rank.PLAIN


def keep_worst(nodes: Iterable[Node], limit: int) -> tuple[Node, ...]:
    """The first `limit` nodes by `rank`, sorted for the status: login nodes first, and then by name."""
    kept = sorted(nodes, key=lambda node: (rank(node), node.name))[:limit]
    return tuple(sorted(kept, key=lambda node: (node.computes, node.name)))
