"""`trainingclusters nodes`: one row for each node, of one cluster or of all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.documents import (
    ClusterDocument,
    ClusterSummary,
    DocumentWarning,
    FleetDocument,
    Origin,
)
from trainingclusters.cli.flags import DirectReadFlags, SelectionFlags, output_flags
from trainingclusters.cli.loading.nodes import (
    NODE_DETAILS,
    ListedNode,
    NodeInventory,
    node_inventory,
    why_nodes_are_unknown,
)
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.tables import Row, fit_columns, table_of_rows
from trainingclusters.cli.output.text import format_due, format_failures, join_present, line, styled_state
from trainingclusters.cli.output.views import Block, Screen, origin_columns, with_origin
from trainingclusters.cli.sorting import natural_key, sort_columns, sort_items
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import Health, Node, Placement
from trainingclusters.wording import count, join_truncated

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import LoadedClusters


SORT_COLUMNS = sort_columns(
    "NAMESPACE CLUSTER NAME POOL STATE HEALTH ZONE MACHINE-TYPE=machineType INTERNAL-IP=internalIP"
    " EXTERNAL-IP=externalIP PARTITION=partitions REASON=detail"
) | {"PLACE": lambda item: _place_sort_key(item.get("topology", {}))}


def nodes(
    selection: SelectionFlags,
    direct: DirectReadFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS)],
    pool: Annotated[
        list[str] | None,
        typer.Option(
            "--pool", metavar="ID", autocompletion=completion.pools, help="Only this pool; repeatable."
        ),
    ] = None,
    health: Annotated[
        list[Health] | None,
        typer.Option(
            "--health",
            metavar="HEALTH",
            case_sensitive=False,
            help="Only Healthy, Suspect, Unhealthy or Unknown nodes; repeatable.",
        ),
    ] = None,
    block: Annotated[
        list[str] | None,
        typer.Option("--block", metavar="ID", help="Only this block, sub-block or slice; repeatable."),
    ] = None,
) -> None:
    """List the nodes of one cluster, or of all."""
    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection, direct, with_nodes=True)
    wanted = NodeFilter(pool or (), health or (), block or ())
    document = (
        build_node_list(node_inventory(loaded.only()), wanted)
        if selection.name
        else build_fleet_node_list(loaded, wanted)
    )
    document = document.replace(items=sort_items(document.items, output.sort_by, SORT_COLUMNS))
    view = partial(render, namespaces=selection.all_namespaces)
    print_document(loaded.add_warnings_to(document), view, output, names=names)


def _place_sort_key(topology: dict[str, str]) -> str | None:
    return topology.get("slice") or topology.get("subblock") or topology.get("block")


# The document.


class NodeList(ClusterDocument):
    kind: str = "NodeList"
    omitted: int
    """How many nodes exist and could not be listed, whether or not they match the filters."""
    items: tuple[ListedNode, ...]


class FleetNode(Origin, ListedNode): ...


class FleetNodeList(FleetDocument):
    kind: str = "NodeList"
    clusters: tuple[ClusterSummary, ...]
    omitted: int
    items: tuple[FleetNode, ...]


@dataclass(frozen=True)
class NodeFilter:
    """The values of --pool, --health and --block. A node must match one value of each flag that is given."""

    pools: Collection[str] = ()
    healths: Collection[str] = ()
    places: Collection[str] = ()

    def passes(self, node: Node) -> bool:
        return (
            (not self.pools or node.pool in self.pools)
            and (not self.healths or node.health in self.healths)
            and (not self.places or any(name in self.places for name in _places(node)))
        )


def build_node_list(inventory: NodeInventory, wanted: NodeFilter) -> NodeList:
    _require_known(wanted, [inventory], "The cluster has")
    return NodeList(
        cluster=inventory.cluster.summary(),
        time=inventory.cluster.now,
        warnings=_warnings(inventory, wanted),
        omitted=inventory.omitted,
        items=tuple(filter(wanted.passes, inventory.nodes)),
    )


def build_fleet_node_list(loaded: LoadedClusters, wanted: NodeFilter) -> FleetNodeList:
    """Lists the nodes of all clusters. One whose nodes are unknown gives a warning, and hides no other."""
    inventories, warnings = [], []
    for remote in loaded.remotes:
        try:
            inventories.append(inventory := node_inventory(remote))
            warnings.append((remote.cluster, _warnings(inventory, wanted)))
        except Fatal:
            message = f"Its nodes cannot be seen. {why_nodes_are_unknown(remote.cluster)}"
            warnings.append((remote.cluster, (DocumentWarning(reason="NodesUnseen", message=message),)))
    if inventories:
        _require_known(wanted, inventories, "The clusters have")
    return FleetNodeList(
        time=loaded.now,
        warnings=loaded.combined_warnings(warnings),
        clusters=tuple(each.cluster.summary() for each in loaded.remotes),
        omitted=sum(each.omitted for each in inventories),
        items=tuple(
            FleetNode.model_validate(vars(node) | origin)
            for each in inventories
            for origin in [each.cluster.origin_fields()]
            for node in filter(wanted.passes, each.nodes)
        ),
    )


def _warnings(inventory: NodeInventory, wanted: NodeFilter) -> tuple[DocumentWarning, ...]:
    return (
        inventory.cluster.warnings(*NODE_DETAILS)
        + inventory.warnings
        + _unknown_health(inventory, wanted.healths)
        + (inventory.cluster.drain_warnings() if wanted.healths else ())
    )


def _unknown_health(inventory: NodeInventory, healths: Collection[str]) -> tuple[DocumentWarning, ...]:
    """Warns of nodes whose health is unknown, or an empty result of --health would look like good news."""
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
    return (DocumentWarning(reason="HealthUnknown", message=message),)


def _places(node: Node) -> tuple[str | None, ...]:
    return (node.topology.block, node.topology.subblock, node.topology.slice) if node.topology else ()


def _require_known(wanted: NodeFilter, inventories: Sequence[NodeInventory], whose: str) -> None:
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
            others = join_truncated(sorted(names, key=natural_key)) or "none that can be seen"
            raise Fatal(f"{whose} no {noun} {name}. There are: {others}.")


# The table.


COLUMNS = (
    *("NAME", "POOL", "STATE", "HEALTH", "ZONE", "MACHINE-TYPE", "INTERNAL-IP", "EXTERNAL-IP"),
    *("PARTITION", "PLACE", "REASON"),
)
_POOL_COLUMNS = ("POOL", "ZONE", "MACHINE-TYPE", "PARTITION")
_ALWAYS_SHOWN = ("NAME", "STATE", "HEALTH")
_DROPPABLE = ("PARTITION", "MACHINE-TYPE", "ZONE", "EXTERNAL-IP", "POOL", "PLACE", "INTERNAL-IP")
_NO_PLACEMENT = Placement()


def names(document: NodeList | FleetNodeList) -> Iterator[str]:
    return (
        f"{each.cluster}/{each.name}" if isinstance(each, FleetNode) else each.name for each in document.items
    )


def render(
    document: NodeList | FleetNodeList, screen: Screen, *, namespaces: bool = False
) -> Iterator[Block]:
    """Draws one table or, if one cluster's table does not fit the terminal, a narrower one for each pool."""
    if not document.items and screen.wraps:
        if not screen.rows_only:
            yield line("No listed node matches." if document.omitted else "No node matches.")
        return
    rows = [_cells(node, document.time) for node in document.items]
    every = (*origin_columns(document, namespaces=namespaces), *COLUMNS)
    if not screen.wraps:
        # Print every column, so that a script can count on their positions.
        yield table_of_rows(every, rows, width=None)
    elif (
        isinstance(document, NodeList)
        and not screen.flat
        and not fit_columns(_nonempty_columns(COLUMNS, rows), rows, screen.width)[1]
    ):
        yield from _by_pool(document, rows, screen)
    else:
        columns, _ = fit_columns(_nonempty_columns(every, rows), rows, screen.width, droppable=_DROPPABLE)
        yield table_of_rows(columns, rows, width=screen.width)


def _by_pool(document: NodeList, rows: list[Row], screen: Screen) -> Iterator[Block]:
    """Draws a table for each pool, under a title with what its nodes have in common."""
    pools = defaultdict(list)
    for node, row in zip(document.items, rows, strict=True):
        partitions = f"partition {join_present(*node.partitions)}" if node.partitions else None
        pools[node.pool, join_present(node.zone, node.machine_type, partitions, separator=" · ")].append(row)
    for at, ((pool, shared), members) in enumerate(pools.items()):
        own = [name for name in _nonempty_columns(COLUMNS, members) if name not in _POOL_COLUMNS]
        if at:
            yield line()
        yield line((f"Pool {pool}" if pool else "No pool", "bold"), "  ", shared)
        columns, _ = fit_columns(own, members, screen.width, droppable=_DROPPABLE)
        yield table_of_rows(columns, members, width=screen.width)


def _nonempty_columns(columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    return [name for name in columns if name in _ALWAYS_SHOWN or any(row[name] for row in rows)]


def format_reason(node: ListedNode, now: datetime) -> str:
    unmapped = node.provider_state if node.state == "Unknown" else None
    return join_present(
        node.detail or (unmapped and f"The provider says {unmapped}"),
        f"maintenance {format_due(node.maintenance, now)}" if node.maintenance else None,
        format_failures(node),
        separator="; ",
    )


def _cells(node: ListedNode, now: datetime) -> Row:
    at = node.topology or _NO_PLACEMENT
    row: Row = {
        "NAME": node.name,
        "POOL": node.pool,
        "STATE": styled_state(node.state),
        "HEALTH": styled_state(node.health),
        "ZONE": node.zone,
        "MACHINE-TYPE": node.machine_type,
        "INTERNAL-IP": node.internal_ip,
        "EXTERNAL-IP": node.external_ip,
        "PARTITION": ",".join(node.partitions),
        "PLACE": at.slice or at.subblock or at.block,
        "REASON": format_reason(node, now),
    }
    return with_origin(row, node, mark="REASON")
