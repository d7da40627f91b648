"""`nodes`: one table where it fits, or else one for each pool, under what its nodes have in common."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import RenderableType

from trainingclusters.cli.documents.nodes import FleetNode, FleetNodeList, ListedNode, NodeList
from trainingclusters.cli.views.origins import origin_columns, with_origin
from trainingclusters.cli.views.tables import Row, fitting, of_rows
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import due, failures, joined, line, toned
from trainingclusters.model.facts import Placement

ALL = (
    *("NAME", "POOL", "STATE", "HEALTH", "ZONE", "MACHINE-TYPE", "INTERNAL-IP", "EXTERNAL-IP"),
    *("PARTITION", "PLACE", "REASON"),
)
_SHARED = ("POOL", "ZONE", "MACHINE-TYPE", "PARTITION")
_ALWAYS = ("NAME", "STATE", "HEALTH")
_SPARE = ("PARTITION", "MACHINE-TYPE", "ZONE", "EXTERNAL-IP", "POOL", "PLACE", "INTERNAL-IP")
_NOWHERE = Placement()


def names(report: NodeList | FleetNodeList) -> Iterator[str]:
    return (
        f"{each.cluster}/{each.name}" if isinstance(each, FleetNode) else each.name for each in report.items
    )


def render(
    report: NodeList | FleetNodeList, screen: Screen, *, namespaces: bool = False
) -> Iterator[RenderableType]:
    if not report.items and screen.wraps:
        if not screen.only_rows:
            yield line("No listed node matches." if report.omitted else "No node matches.")
        return
    rows = [_cells(node, report.time) for node in report.items]
    every = (*origin_columns(report, namespaces=namespaces), *ALL)
    if not screen.wraps:
        # Every column, always, so that a script can count on their positions.
        yield of_rows(every, rows, width=None)
    elif (
        isinstance(report, NodeList)
        and not screen.flat
        and not fitting(_filled(ALL, rows), rows, screen.width)[1]
    ):
        yield from _by_pool(report, rows, screen)
    else:
        columns, _ = fitting(_filled(every, rows), rows, screen.width, spare=_SPARE)
        yield of_rows(columns, rows, width=screen.width)


def _by_pool(report: NodeList, rows: list[Row], screen: Screen) -> Iterator[RenderableType]:
    pools = defaultdict(list)
    for node, row in zip(report.items, rows, strict=True):
        partitions = f"partition {joined(*node.partitions)}" if node.partitions else None
        pools[node.pool, joined(node.zone, node.machine_type, partitions, separator=" · ")].append(row)
    for at, ((pool, shared), members) in enumerate(pools.items()):
        own = [name for name in _filled(ALL, members) if name not in _SHARED]
        if at:
            yield line()
        yield line((f"Pool {pool}" if pool else "No pool", "bold"), "  ", shared)
        yield of_rows(fitting(own, members, screen.width, spare=["PLACE"])[0], members, width=screen.width)


def _filled(columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    return [name for name in columns if name in _ALWAYS or any(row[name] for row in rows)]


def reason(node: ListedNode, now: datetime) -> str:
    unmapped = node.provider_state if node.state == "Unknown" else None
    return joined(
        node.detail or (unmapped and f"The provider says {unmapped}"),
        f"maintenance {due(node.maintenance, now)}" if node.maintenance else None,
        failures(node),
        separator="; ",
    )


def _cells(node: ListedNode, now: datetime) -> Row:
    at = node.topology or _NOWHERE
    values = (
        *(node.name, node.pool, toned(node.state), toned(node.health), node.zone, node.machine_type),
        *(node.internal_ip, node.external_ip, ",".join(node.partitions), at.slice or at.subblock or at.block),
        reason(node, now),
    )
    return with_origin(dict(zip(ALL, values, strict=True)), node, mark="REASON")
