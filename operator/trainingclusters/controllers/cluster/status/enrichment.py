"""Joins a snapshot's nodes with the details, and chooses those that a status lists."""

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
DETAILS_GRACE = timedelta(seconds=3)


def details_due(source: SourceSpec, observation: Observation) -> datetime | None:
    """Until when a first status waits for the details, so that it usually takes one write and not two."""
    if observation.first_seen and any(each not in observation.details for each in source.polled_details):
        return observation.first_seen + DETAILS_GRACE
    return None


@dataclass(frozen=True, slots=True)
class Details:
    """The details that a source asks for, as far as they have been read."""

    wanted: Sequence[Detail]
    observations: Mapping[Detail, DetailObservation]
    found: Mapping[Detail, DetailData]
    recent_failures: RecentFailures | None

    @classmethod
    def unpack(cls, wanted: Sequence[Detail], observation: Observation) -> "Details":
        found = {
            detail: each.data.unpack()
            for detail, each in observation.details.items()
            if each.data and detail in wanted
        }
        return cls(wanted, observation.details, found, observation.recent_failures)

    def pending(self, detail: Detail) -> bool:
        return detail in self.wanted and detail not in self.observations

    def failing(self, detail: Detail) -> bool:
        return detail in self.observations and self.observations[detail].fault is not None

    def carried(self, detail: Detail) -> bool:
        """Whether a wanted detail has no data, so that its values must be carried over from the status."""
        return detail in self.wanted and detail not in self.found

    def listing_gaps(self, snapshot: Snapshot) -> unready.ListingGaps:
        found = self.found.get(Detail.HEALTH, DetailData()).nodes
        return unready.ListingGaps(snapshot, found if Detail.HEALTH in self.wanted else None)

    def about(self, detail: Detail, name: str, instance_id: str | None) -> NodeData | None:
        data = self.found[detail].nodes.get(name) if detail in self.found else None
        return data if data and _same_vm(data.instance_id, instance_id) else None

    def has_slurm_state(self, node: Node) -> bool:
        data = self.about(Detail.HEALTH, node.name, node.instance_id)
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
    """`before` is the node as it is stored, and supplies what cannot be read at present.

    `assumed` takes its place for a node that may have been unready, and did not fit into the status.
    Without `by_partition`, the node is judged on its own account, whatever the state of its partitions.
    """
    changes: dict[str, Any] = {}
    instance = details.about(Detail.INSTANCES, node.name, node.instance_id)
    vm = node.instance_id or (instance.instance_id if instance else None)
    same = before if before and _same_vm(before.instance_id, vm) else None
    # Keep the last VM's ID while the node has none, so that a replacement is noticed.
    if (vm := vm or (before.instance_id if before else None)) != node.instance_id:
        changes["instance_id"] = vm

    if placed := same if details.carried(Detail.INSTANCES) else instance:
        changes["internal_ip"] = node.internal_ip or placed.internal_ip
        changes["external_ip"] = node.external_ip or placed.external_ip
        changes["topology"] = _merged(node.topology, placed.topology)
        changes["maintenance"] = placed.maintenance

    if used := same if details.carried(Detail.USAGE) else details.about(Detail.USAGE, node.name, vm):
        changes["usage"] = used.usage

    failures = same.recent_failures if same else None
    if details.recent_failures:
        failures = details.recent_failures.of(node.name, changes.get("topology", node.topology))
    if failures:
        changes["recent_failures"] = failures

    checked = details.about(Detail.HEALTH, node.name, vm)
    # The last values of a failing detail must not outweigh a nodes list that is still read.
    outdated = details.failing(Detail.HEALTH) and not snapshot.slurm_state_missing
    node = unready.with_signals(
        node,
        before=same if before else assumed,
        snapshot=snapshot,
        metric=checked.slurm if checked and not outdated else None,
        checked=checked,
        wants_health=Detail.HEALTH in details.wanted,
    )
    if by_partition:
        node = unready.with_partitions(node, snapshot.partitions_down)
    still_suspect = details.carried(Detail.HEALTH) and same is not None and same.health == Health.SUSPECT
    suspicion = same.detail if same and still_suspect else checked.suspicion if checked else None
    if (suspicion or still_suspect) and node.health != Health.UNHEALTHY:
        changes |= {"health": Health.SUSPECT, "detail": suspicion if node.ready else node.detail or suspicion}

    if node.last_transition_time is None and before:
        moved = (before.state, before.health) != (node.state, changes.get("health", node.health))
        if since := to_second(now) if moved else before.last_transition_time:
            changes["last_transition_time"] = since
    return node.replace(**changes) if changes else node


def join(
    snapshot: Snapshot,
    *,
    details: Details,
    known: ClusterStatus,
    now: datetime,
    empty_list_unconfirmed: bool,
    by_partition: bool = True,
) -> list[Node] | None:
    """Every node of the cluster, with all that is known of it. None when they cannot be seen.

    With `empty_list_unconfirmed`, a reply without any node does not yet prove that unready ones have gone.
    """
    stored = known.nodes_status or ()
    lost = (
        snapshot.lists_no_nodes
        and not snapshot.vms_only
        and (
            _should_have_nodes(snapshot)
            or (empty_list_unconfirmed and any(node.computes and not node.ready for node in stored))
        )
    )
    if snapshot.nodes is None or lost:
        return None
    by_name = {node.name: node for node in stored}
    # A list of VMs names each node after its VM, which may differ from its stored name. So match by ID too.
    by_vm = {node.instance_id: node for node in stored if node.instance_id and snapshot.vms_only}
    assumed = unready.for_omitted(known)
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
        gaps = details.listing_gaps(snapshot)
        lacking = (
            node for node in by_name.values() if gaps.still_reported(node) and not gaps.has_vm_of(node)
        )
        nodes += unready.remembered(filter(gaps.may_hide, lacking))
        named = {node.name for node in nodes}
        nodes += [node for node in gaps.down_without_vm() if node.name not in named]
    return nodes


def empty_list_trusted_at(
    snapshot: Snapshot, observation: Observation, source: SourceSpec
) -> datetime | None:
    """When a reply without any node will have lasted for `pruneAfter`. None once it has, or with nodes."""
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


def _merged(own: Placement | None, found: Placement | None) -> Placement | None:
    return found.replace(**own.model_dump(exclude_none=True)) if own and found else own or found


class Rank(IntEnum):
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
    """At most `limit` of the nodes, login nodes first and then by name."""
    kept = sorted(nodes, key=lambda node: (rank(node), node.name))[:limit]
    return tuple(sorted(kept, key=lambda node: (node.computes, node.name)))
