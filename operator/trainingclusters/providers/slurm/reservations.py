"""Works out how Slurm's reservations affect each node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from trainingclusters.model.facts import Maintenance
from trainingclusters.providers.slurm import wire
from trainingclusters.providers.slurm.hostlists import Expander


@dataclass(frozen=True, slots=True)
class NodeReservations:
    active: dict[str, set[str]] = field(default_factory=dict)
    """The state flags that each node's active reservations imply."""
    floating: set[str] = field(default_factory=set)
    """The nodes of TIME_FLOAT reservations, whose start stays a fixed time ahead and so never comes."""
    maintenance: dict[str, Maintenance] = field(default_factory=dict)
    """Each node's current or next maintenance window."""

    def states(self, node: wire.Node) -> str:
        """Returns the node's state, such as `IDLE+DRAIN`, with RESERVED and MAINTENANCE corrected.

        Slurm sets those two flags some seconds after a reservation begins. It also sets them for a floating
        reservation, although jobs still start on its nodes.
        """
        flags = {*node.state[1:]} - ({"RESERVED", "MAINTENANCE"} if node.name in self.floating else set())
        return "+".join([*node.state[:1], *sorted(flags.union(self.active.get(node.name, ())))])


def by_node(
    reservations: Iterable[wire.Reservation], nodes: wire.Nodes, hostlists: Expander, now: datetime
) -> NodeReservations:
    found, listed = NodeReservations(), {node.name for node in nodes.items}
    for each in sorted(reservations, key=lambda each: (each.start_time.number, -each.end_time.number)):
        start, end = each.start_time.time, each.end_time.time
        is_active = start is None or start <= now
        is_maintenance, floats = "MAINT" in each.flags, "TIME_FLOAT" in each.flags
        if (end and end <= now) or not (is_active or is_maintenance or floats):
            continue
        window = Maintenance(type="MAINT", window_start=start, window_end=end)
        for name in listed.intersection(hostlists.expand(each.node_list)):
            if is_active:
                found.active.setdefault(name, set()).update(["RESERVED", *["MAINTENANCE"] * is_maintenance])
            if floats:
                found.floating.add(name)
            elif is_maintenance:
                found.maintenance.setdefault(name, window)
    return found
