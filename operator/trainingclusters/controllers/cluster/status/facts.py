"""Turns a snapshot and its details into the facts of a status."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from trainingclusters.api.cluster import ClusterStatus, TopologyGroup
from trainingclusters.controllers.cluster.status import rollups, unready
from trainingclusters.controllers.cluster.status.enrichment import MAX_LISTED, Details, join, keep_worst
from trainingclusters.controllers.cluster.status.idle import with_idle
from trainingclusters.controllers.cluster.status.size import fit
from trainingclusters.model.facts import Detail, Node
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import Snapshot

Topology = tuple[TopologyGroup, ...] | None

_NO_NODES = Unavailable(
    detail="Nodes",
    reason=Reason.INVALID_RESPONSE,
    message="The provider's reply lists no node at all, though the cluster should have some.",
)


def observe(
    snapshot: Snapshot, *, details: Details, known: ClusterStatus, now: datetime, empty_list_unconfirmed: bool
) -> tuple[ClusterStatus, list[Node] | None]:
    """The facts, and every node. `known` supplies the last values of what cannot be read."""
    workloads = details.found.get(Detail.WORKLOADS)
    facts = ClusterStatus(
        state=snapshot.state,
        provider_state=snapshot.provider_state,
        detail=snapshot.detail,
        reconciling=snapshot.reconciling,
        remote=snapshot.remote,
        orchestrator=snapshot.orchestrator,
        network=snapshot.network,
        storage=snapshot.storage,
        node_source=snapshot.node_source,
        workloads=known.workloads if details.carried(Detail.WORKLOADS) else workloads and workloads.workloads,
        unavailable=(*snapshot.unavailable, *_unavailable(details, known)),
    )
    nodes = join(
        snapshot, details=details, known=known, now=now, empty_list_unconfirmed=empty_list_unconfirmed
    )
    compute = accelerators = None
    if nodes is None:
        facts = facts.replace(
            nodes_status=tuple(unready.remembered(known.nodes_status or ())) or None,
            nodes_omitted=known.nodes_omitted if unready.for_omitted(known) else None,
            unavailable=facts.unavailable if snapshot.nodes is None else (_NO_NODES, *facts.unavailable),
        )
    else:
        compute = [node for node in nodes if node.computes]
        accelerators = rollups.accelerator_counts(snapshot.pools, compute)
        facts = _with_nodes(facts, nodes, snapshot=snapshot, details=details, known=known)
    counts = rollups.node_counts(snapshot.pools, compute)
    facts = facts.replace(
        pools=rollups.with_counts(snapshot.pools, nodes),
        node_counts=counts,
        accelerator_counts=accelerators,
        summary=rollups.summary(snapshot.pools, counts, accelerators),
    )
    if compute is not None:
        facts = with_idle(facts, compute, snapshot=snapshot, details=details, known=known)
    return fit(facts), nodes


def _with_nodes(
    facts: ClusterStatus, nodes: Sequence[Node], *, snapshot: Snapshot, details: Details, known: ClusterStatus
) -> ClusterStatus:
    def lost(detail: Detail) -> bool:
        """Whether the detail is unread, and the status lists too few nodes to recompute its sums."""
        return details.carried(detail) and bool(known.nodes_omitted)

    maintenance_seen = (
        snapshot.has_maintenance
        or Detail.INSTANCES in details.found
        or (details.carried(Detail.INSTANCES) and known.maintenance is not None)
    )
    maintenance = (
        rollups.maintenance(snapshot.pools, [*nodes, *snapshot.powered_down_samples])
        if maintenance_seen
        else None
    )
    topology = rollups.topology([node for node in nodes if node.computes], maintenance_seen=maintenance_seen)
    if lost(Detail.INSTANCES) and maintenance_seen:
        topology = _with_stored(topology, known.topology, "maintenance_nodes") or known.topology
    if lost(Detail.USAGE):
        topology = _with_stored(topology, known.topology, "usage") or topology
    # List no more nodes than before: without details more would fit, and a restart would cause a write.
    limit = len(known.nodes_status or ()) if any(map(lost, details.wanted)) else 0
    listed = keep_worst(nodes, limit or MAX_LISTED)
    return facts.replace(
        nodes_status=listed,
        nodes_omitted=len(nodes) - len(listed),
        topology=topology,
        maintenance=known.maintenance if lost(Detail.INSTANCES) else maintenance,
        usage=known.usage if lost(Detail.USAGE) else rollups.usage(nodes),
    )


def _with_stored(groups: Topology, stored: Topology, field: str) -> Topology:
    """The groups, each with one field as it is stored. None unless they are the same groups."""
    places = [[(each.block, each.subblock, each.slice) for each in side or ()] for side in (groups, stored)]
    if not groups or not stored or places[0] != places[1]:
        return None
    return tuple(new.replace(**{field: getattr(old, field)}) for new, old in zip(groups, stored, strict=True))


def _unavailable(details: Details, known: ClusterStatus) -> Iterator[Unavailable]:
    """What has not been read since the operator started keeps its stored entries."""
    for detail in details.wanted:
        if details.pending(detail):
            yield from (entry for entry in known.unavailable if entry.detail == detail)
        elif fault := details.observations[detail].fault:
            yield Unavailable(detail=detail, reason=fault.reason, message=fault.message)
        if details.carried(detail):
            yield from (entry for entry in known.unavailable if entry.detail.startswith(f"{detail}/"))
        else:
            yield from details.found[detail].unavailable
