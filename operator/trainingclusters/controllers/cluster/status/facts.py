"""Builds the facts of a status, which are its fields other than the conditions, from a snapshot."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from trainingclusters.api.cluster import ClusterStatus, TopologyGroup
from trainingclusters.controllers.cluster.status import rollups, unready
from trainingclusters.controllers.cluster.status.enrichment import MAX_LISTED, Details, join_nodes, keep_worst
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


def build_facts(
    snapshot: Snapshot, *, details: Details, known: ClusterStatus, now: datetime, empty_list_unconfirmed: bool
) -> tuple[ClusterStatus, list[Node] | None]:
    """The facts, and all nodes, even those that the facts have no room for, or None if they are unseen.

    `known` supplies the last values of what cannot be read.
    """
    workloads = details.data.get(Detail.WORKLOADS)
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
        workloads=known.workloads
        if details.carried_over(Detail.WORKLOADS)
        else workloads and workloads.workloads,
        unavailable=(*snapshot.unavailable, *_unavailable(details, known)),
    )
    nodes = join_nodes(
        snapshot, details=details, known=known, now=now, empty_list_unconfirmed=empty_list_unconfirmed
    )
    compute = accelerators = None
    if nodes is None:
        facts = facts.replace(
            nodes_status=tuple(unready.remembered(known.nodes_status or ())) or None,
            nodes_omitted=known.nodes_omitted if unready.assumed_for_omitted(known) else None,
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
    """Adds the list of nodes, and the totals of topology, maintenance and usage."""

    def keeps_stored_totals(detail: Detail) -> bool:
        """Whether the detail is unread, and the stored status lists too few nodes to redo its totals."""
        return details.carried_over(detail) and bool(known.nodes_omitted)

    maintenance_seen = (
        snapshot.has_maintenance
        or Detail.INSTANCES in details.data
        or (details.carried_over(Detail.INSTANCES) and known.maintenance is not None)
    )
    maintenance = (
        rollups.maintenance(snapshot.pools, [*nodes, *snapshot.powered_down_samples])
        if maintenance_seen
        else None
    )
    topology = rollups.topology([node for node in nodes if node.computes], maintenance_seen=maintenance_seen)
    if keeps_stored_totals(Detail.INSTANCES) and maintenance_seen:
        topology = _with_stored(topology, known.topology, "maintenance_nodes") or known.topology
    if keeps_stored_totals(Detail.USAGE):
        topology = _with_stored(topology, known.topology, "usage") or topology
    # List no more nodes than before: without details more would fit, and a restart would cause a write.
    limit = len(known.nodes_status or ()) if any(map(keeps_stored_totals, details.wanted)) else 0
    listed = keep_worst(nodes, limit or MAX_LISTED)
    return facts.replace(
        nodes_status=listed,
        nodes_omitted=len(nodes) - len(listed),
        topology=topology,
        maintenance=known.maintenance if keeps_stored_totals(Detail.INSTANCES) else maintenance,
        usage=known.usage if keeps_stored_totals(Detail.USAGE) else rollups.usage(nodes),
    )


def _with_stored(groups: Topology, stored: Topology, field: str) -> Topology:
    """The groups, with one field copied from the stored ones. None unless both have the same groups."""
    keys = [[(each.block, each.subblock, each.slice) for each in side or ()] for side in (groups, stored)]
    if not groups or not stored or keys[0] != keys[1]:
        return None
    return tuple(new.replace(**{field: getattr(old, field)}) for new, old in zip(groups, stored, strict=True))


def _unavailable(details: Details, known: ClusterStatus) -> Iterator[Unavailable]:
    """The entries of `status.unavailable` for the details. One not read since the start keeps its own."""
    for detail in details.wanted:
        if details.pending(detail):
            yield from (entry for entry in known.unavailable if entry.detail == detail)
        elif fault := details.observations[detail].fault:
            yield Unavailable(detail=detail, reason=fault.reason, message=fault.message)
        if details.carried_over(detail):
            yield from (entry for entry in known.unavailable if entry.detail.startswith(f"{detail}/"))
        else:
            yield from details.data[detail].unavailable
