"""Sums up the poller of one location, for the status of its source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainingclusters.model.facts import Detail
from trainingclusters.model.faults import Fault
from trainingclusters.model.observation import Observation
from trainingclusters.polling.state import ListState, ReadState
from trainingclusters.wording import cluster_path, count


@dataclass(frozen=True, slots=True, kw_only=True)
class LocationStatus:
    """What the poller of one location has to report."""

    listing: Observation = field(default_factory=Observation)
    problems: Sequence[str] = ()
    """Sentences. Each names a cluster that could not be read, or an object that could not be created."""
    detail_faults: Mapping[Detail, Fault] = field(default_factory=dict)
    settled: bool = False
    """Whether each cluster and detail has been tried. Until then, `problems` may be incomplete."""


def location_status(
    name: str,
    listed: ListState,
    states: Mapping[str, ReadState],
    faults: Mapping[Detail, Fault],
    *,
    details_pending: bool,
) -> LocationStatus:
    problems = [
        f"{cluster_path(name, cluster_id)} cannot be read: {state.observation.fault.message.rstrip('.')}"
        for cluster_id, state in states.items()
        if state.own_fault and state.observation.fault
    ]
    if listed.listing and listed.listing.unnamed:
        problems.append(f"{name} lists {count(listed.listing.unnamed, 'cluster')} without a usable name")
    tried = all(
        each.own_fault if each.observation.fault else each.observation.attempted for each in states.values()
    )
    settled = listed.listing is not None and tried and not details_pending
    return LocationStatus(
        listing=listed.observation, problems=problems, detail_faults=faults, settled=settled
    )
