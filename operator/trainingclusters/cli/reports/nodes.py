"""The document of `nodes`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.nodes import FleetNode, FleetNodeList, NodeList
from trainingclusters.cli.reports.inventory import NodeInventory, why_unseen
from trainingclusters.cli.reports.remotes import Found, origin
from trainingclusters.cli.sorting import natural
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import Health, Node
from trainingclusters.wording import count, join_truncated

NODE_DETAILS = ("Nodes", "Instances", "Health")


@dataclass(frozen=True)
class Filter:
    """A node must pass each kind that is given."""

    pools: Collection[str] = ()
    healths: Collection[str] = ()
    places: Collection[str] = ()

    def passes(self, node: Node) -> bool:
        return (
            (not self.pools or node.pool in self.pools)
            and (not self.healths or node.health in self.healths)
            and (not self.places or any(name in self.places for name in _places(node)))
        )


def nodes_report(inventory: NodeInventory, wanted: Filter) -> NodeList:
    _require_known(wanted, [inventory], "The cluster has")
    return NodeList(
        cluster=inventory.cluster.subject(),
        time=inventory.cluster.now,
        warnings=_caveats(inventory, wanted),
        omitted=inventory.omitted,
        items=tuple(filter(wanted.passes, inventory.nodes)),
    )


def fleet_nodes_report(found: Found, wanted: Filter) -> FleetNodeList:
    """A cluster whose nodes cannot be seen is a warning, so that it does not hide the others."""
    inventories, caveats = [], []
    for remote in found.remotes:
        try:
            inventories.append(inventory := remote.inventory())
            caveats.append((remote.cluster, _caveats(inventory, wanted)))
        except Fatal:
            message = f"Its nodes cannot be seen. {why_unseen(remote.cluster)}"
            caveats.append((remote.cluster, (Caveat(reason="NodesUnseen", message=message),)))
    if inventories:
        _require_known(wanted, inventories, "The clusters have")
    return FleetNodeList(
        time=found.now,
        warnings=found.warnings(caveats),
        clusters=tuple(each.cluster.subject() for each in found.remotes),
        omitted=sum(each.omitted for each in inventories),
        items=tuple(
            FleetNode.model_validate(vars(node) | source)
            for each in inventories
            for source in [origin(each.cluster)]
            for node in filter(wanted.passes, each.nodes)
        ),
    )


def _caveats(inventory: NodeInventory, wanted: Filter) -> tuple[Caveat, ...]:
    return (
        inventory.cluster.caveats(*NODE_DETAILS)
        + inventory.caveats
        + _unknown_health(inventory, wanted.healths)
        + (inventory.cluster.blind_spots() if wanted.healths else ())
    )


def _unknown_health(inventory: NodeInventory, healths: Collection[str]) -> tuple[Caveat, ...]:
    """Without this, a filter that matches nothing would pass for a clean bill of health."""
    compute = [node for node in inventory.nodes if node.computes]
    unknown = sum(node.health == Health.UNKNOWN for node in compute)
    if not healths or Health.UNKNOWN in healths or not unknown:
        return ()
    which = (
        "No node's health is known"
        if unknown == len(compute)
        else f"The health of {count(unknown, 'node')} is unknown"
    )
    message = f"{which}, so --health may miss some. --health Unknown lists them."
    return (Caveat(reason="HealthUnknown", message=message),)


def _places(node: Node) -> tuple[str | None, ...]:
    return (node.topology.block, node.topology.subblock, node.topology.slice) if node.topology else ()


def _require_known(wanted: Filter, inventories: Sequence[NodeInventory], whose: str) -> None:
    """Refuses an unknown name, so that a typing error does not look like a pool without bad nodes."""
    statuses = [each.cluster.status for each in inventories]
    nodes = [node for each in inventories for node in each.nodes]
    pools = chain((pool.id for each in statuses for pool in each.pools), (node.pool for node in nodes))
    groups = (group for each in statuses for group in each.topology or ())
    places = chain.from_iterable(chain(((g.block, g.subblock, g.slice) for g in groups), map(_places, nodes)))
    for noun, asked, known in (
        ("pool", wanted.pools, pools),
        ("block, sub-block or slice", wanted.places, places),
    ):
        names = {name for name in known if name} if asked else set()
        for name in (each for each in asked if each not in names):
            others = join_truncated(sorted(names, key=natural)) or "none that can be seen"
            raise Fatal(f"{whose} no {noun} {name}. There are: {others}.")
