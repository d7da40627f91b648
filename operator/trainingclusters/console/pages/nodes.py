"""The Nodes page, of one cluster or of all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainingclusters.cli.commands.nodes import SORT_COLUMNS, FleetNodeList, NodeFilter, NodeList
from trainingclusters.cli.loading.nodes import ListedNode
from trainingclusters.cli.sorting import natural_key
from trainingclusters.console.pages.lists import Page, matches, one_of, paginate, sorted_by
from trainingclusters.model.facts import Health, Node, Placement

PAGE_SIZE = 200
_NO_PLACEMENT = Placement()


@dataclass(frozen=True)
class NodesPage:
    document: NodeList | FleetNodeList
    healths: Mapping[str, int]
    """How many nodes have each health, before any filter."""
    pools: Sequence[str]
    rows: Page[ListedNode]


def nodes_page(document: NodeList | FleetNodeList, query: Mapping[str, str]) -> NodesPage:
    """The document must have every node, so that the page can offer every choice."""
    nodes: Sequence[ListedNode] = document.items
    order = (Health.UNHEALTHY, Health.SUSPECT, Health.UNKNOWN, Health.HEALTHY)
    pools, counts = pools_of(nodes), Counter(each.health for each in nodes)
    pool, health = one_of("pool", query.get("pool"), pools), one_of("health", query.get("health"), order)
    wanted, search = NodeFilter([pool] if pool else (), [health] if health else ()), query.get("q", "")
    shown: Sequence[ListedNode] = [each for each in nodes if wanted.passes(each) and is_found(each, search)]
    sort = query.get("sort")
    shown = sorted_by(shown, sort, SORT_COLUMNS) if sort else sorted(shown, key=trouble_first)
    return NodesPage(
        document,
        {each: counts[each] for each in order if counts[each] or each == health},
        pools,
        paginate(shown, query.get("page"), size=PAGE_SIZE),
    )


def pools_of(nodes: Sequence[ListedNode]) -> list[str]:
    return sorted({each.pool for each in nodes if each.pool}, key=natural_key)


def is_found(node: ListedNode, search: str) -> bool:
    at = node.topology or _NO_PLACEMENT
    return not search or matches(
        search,
        *(node.name, getattr(node, "cluster", None), node.pool, node.state, node.detail, *node.partitions),
        *(node.internal_ip, node.external_ip, node.machine_type, node.zone),
        *(at.block, at.subblock, at.slice, at.host),
    )


def trouble_first(node: Node) -> tuple[bool, ...]:
    return (
        node.health != Health.UNHEALTHY,
        node.ready,
        node.health != Health.SUSPECT,
        node.maintenance is None,
        not node.recent_failures,
    )
