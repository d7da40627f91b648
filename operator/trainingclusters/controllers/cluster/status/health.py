"""Decides the condition `HealthObserved`: whether drained nodes and failed accelerators would be seen."""

from collections.abc import Sequence

from trainingclusters.api.cluster import ClusterStatus
from trainingclusters.api.conditions import HEALTH_OBSERVED
from trainingclusters.controllers.cluster.status.enrichment import Details
from trainingclusters.controllers.common.conditions import NOT_OBSERVED, ConditionValue, stored_condition
from trainingclusters.model.facts import Detail, Node
from trainingclusters.model.faults import Reason
from trainingclusters.model.observation import Snapshot
from trainingclusters.model.providers.info import ProviderInfo
from trainingclusters.wording import join_truncated, sentences

_OBSERVED = ConditionValue("True", Reason.OBSERVED, "Drained nodes and failed accelerators are seen.")
_ADD_HEALTH = "Add Health to the source's spec.details."


def health_observed(
    snapshot: Snapshot,
    nodes: Sequence[Node] | None,
    details: Details,
    info: ProviderInfo,
    known: ClusterStatus,
) -> ConditionValue:
    if nodes is None:
        return NOT_OBSERVED
    if Detail.HEALTH in info.included_details:
        return ConditionValue("True", Reason.OBSERVED, f"{info.vendor} gives the state of each node.")
    if Detail.HEALTH not in info.details:
        message = info.not_offered.get(Detail.HEALTH, f"{info.vendor} reports only the state of each node.")
        return ConditionValue("False", Reason.NOT_OFFERED, message)
    if Detail.HEALTH not in details.wanted:
        return _not_observed(snapshot, snapshot.slurm_state_missing or _ADD_HEALTH)
    if details.pending(Detail.HEALTH):
        return stored_condition(known, HEALTH_OBSERVED) or NOT_OBSERVED
    if fault := details.observations[Detail.HEALTH].fault:
        return _not_observed(snapshot, f"The Health detail cannot be read. {fault.message}")
    ready = (node for node in nodes if node.computes and node.ready and snapshot.slurm_state_missing)
    if lacking := [node for node in ready if not details.has_slurm_state(node)]:
        return _not_observed(snapshot, no_slurm_state_message(lacking))
    return _OBSERVED


def _not_observed(snapshot: Snapshot, why: str) -> ConditionValue:
    if snapshot.slurm_state_missing:
        return ConditionValue("False", Reason.DRAINS_UNSEEN, sentences("Drained nodes are not seen.", why))
    message = sentences("A node whose accelerator has failed is not seen until it is drained.", why)
    return ConditionValue("False", Reason.ACCELERATORS_UNSEEN, message)


def no_slurm_state_message(nodes: Sequence[Node]) -> str:
    return (
        f"The Health detail has no Slurm state for {join_truncated([node.name for node in nodes], most=3)}."
        " That of a new node takes some minutes. An older cluster never reports it: to judge that without"
        " Slurm's state, take Health out of the source's spec.details."
    )
