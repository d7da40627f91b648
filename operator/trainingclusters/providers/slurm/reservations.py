"""What reservations mean for each node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from trainingclusters.model.facts import Maintenance
from trainingclusters.providers.slurm import wire
from trainingclusters.providers.slurm.hostlists import Expander


@dataclass(frozen=True, slots=True)
class NodeReservations:
    active: dict[str, set[str]] = field(default_factory=dict)
    """The state flags that follow from the active reservations of each node."""
    floating: set[str] = field(default_factory=set)
    """The nodes of reservations that are always the same time away, and so never begin."""
    maintenance: dict[str, Maintenance] = field(default_factory=dict)
    """Each node's current or next window."""

    def states(self, node: wire.Node) -> str:
        """The node's state and flags, as in `IDLE+DRAIN`, with those of reservations put right.

        Slurm sets them some seconds late. It also sets them for a floating one, under which jobs do start.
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
