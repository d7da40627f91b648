"""Finds the cluster of an open incident that has no fingerprint. Several accounts may use one cluster ID."""

from trainingclusters.controllers.incident.coverage import WatchedLocation, polled_id
from trainingclusters.controllers.incident.store import IncidentStore
from trainingclusters.model.base import Packed
from trainingclusters.model.identity import Identity


def assign_to_fingerprint(store: IncidentStore, watched: WatchedLocation, cluster: Identity) -> bool:
    """Moves each such incident to a cluster that has its node down, or to the only cluster with that ID.

    `cluster` is the identity without a fingerprint. Returns False if there were open incidents and some
    source has yet to try its first read, so that the caller should not close them yet.
    """
    entries = store.at(watched.location).get(cluster, {})
    opened = {name: entry for name, entry in entries.items() if name and entry.summary.end is None}
    if not opened:
        return True
    down: dict[Identity, set[str]] = {}
    all_tried = all_answered = True
    for key, poller in watched.pollers.items():
        state = poller.states.get(cluster_id := polled_id(poller, cluster))
        seen = (state or poller.list_state).observation
        all_tried &= seen.attempted is not None
        all_answered &= seen.time is not None
        found = watched.identities.get((key, cluster_id))
        if state and found and found.fingerprint and isinstance(result := state.observation.result, Packed):
            nodes = result.unpack().nodes or ()
            down.setdefault(found, set()).update(node.name for node in nodes if not node.ready)
    for name, entry in opened.items():
        matches = [each for each, names in down.items() if name in names or (all_answered and len(down) == 1)]
        if matches:
            store.move(entry, matches[0]._replace(node_name=name))
    return all_tried
