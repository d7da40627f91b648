"""The pure arrangement of the pages: order, filters and geometry."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cli.samples import NOW, at, condition, node, stored_cluster
from trainingclusters.cli.commands.nodes import NodeFilter, build_node_list
from trainingclusters.cli.commands.topology.document import build_topology
from trainingclusters.cli.commands.usage import UsageCharts
from trainingclusters.cli.documents import READ_FAILED, DocumentWarning
from trainingclusters.cli.loading.clusters import LoadedClusters, RemoteCluster, group_by_remote_cluster
from trainingclusters.cli.loading.nodes import node_inventory
from trainingclusters.console.data.stale import as_of, with_unread
from trainingclusters.console.pages.fleet import fleet_page
from trainingclusters.console.pages.lists import BadQuery, paginate
from trainingclusters.console.pages.nodes import nodes_page
from trainingclusters.console.pages.topology import topology_page
from trainingclusters.console.pages.usage import HEIGHT, WIDTH, line_charts

SYNCED = condition("Synced")
NODES = [
    *map(node, range(12)),
    node(12, health="Suspect", pool="spare"),
    node(13, state="Error", health="Unhealthy", detail="Xid 79"),
]


def cluster(name, **changes):
    return stored_cluster(name=name, **{"cluster_id": name} | changes)


def loaded(*clusters, warnings=()):
    return LoadedClusters(remotes=group_by_remote_cluster(clusters), scope="here", now=NOW, warnings=warnings)


def standings(clusters, **query):
    return [(row.item.name, row.standing.slug) for row in fleet_page(clusters, query).rows.items]


def inventory(**changes):
    return node_inventory(RemoteCluster(objects=[cluster("a", **{"nodesStatus": NODES} | changes)]))


FLEET = loaded(
    cluster("a"),
    cluster("b", nodesStatus=NODES, nodeCounts={"total": 14, "unhealthy": 1, "suspect": 1}),
    cluster("c", conditions=[condition("Ready", "Unknown"), SYNCED]),
    cluster("d", validUntil=at(seconds=-1)),
    cluster("e", conditions=[condition("Ready"), condition("Synced", "False")]),
    cluster("f", conditions=[condition("Ready", "False"), SYNCED]),
)


def test_the_fleet_puts_trouble_first_and_never_calls_a_stale_cluster_ready():
    assert standings(FLEET) == [
        *(("f", "not-ready"), ("d", "stale"), ("e", "stale")),
        *(("c", "unknown"), ("b", "impaired"), ("a", "ready")),
    ]
    assert fleet_page(FLEET, {"show": "impaired"}).rows.items[0].worst.name == "gpu-13"


def test_the_fleet_is_filtered_searched_and_sorted():
    assert [name for name, _ in standings(FLEET, show="stale", sort="-name")] == ["e", "d"]
    assert len(standings(FLEET, q="VERTEX b200")) == 6
    assert standings(FLEET, q="vertex h100") == []


def test_a_gate_that_is_not_ready_is_trouble_for_its_remote_cluster():
    gate = cluster("gate", cluster_id="a", conditions=[condition("Ready", "False"), SYNCED])
    assert standings(loaded(cluster("a"), gate)) == [("a", "impaired")]


@pytest.mark.parametrize("query", [{"show": "green"}, {"sort": "colour"}, {"page": "-1"}, {"page": "²"}])
def test_an_unknown_choice_is_refused_so_that_it_cannot_pass_for_good_news(query):
    with pytest.raises(BadQuery, match="It takes"):
        fleet_page(FLEET, query)


def test_clusters_that_cannot_be_confirmed_are_stale_and_in_no_total():
    page = fleet_page(as_of(FLEET, NOW, confirmed=False), {})
    assert {(row.standing.slug, row.item.ready) for row in page.rows.items} == {("stale", False)}
    assert [each.clusters for each in page.document.totals] == [0]


def test_a_cluster_outlasts_a_failed_direct_read_but_not_one_that_succeeds_without_it():
    before, failed = loaded(cluster("a"), cluster("b")), (DocumentWarning(reason=READ_FAILED, message=""),)
    kept = with_unread(loaded(cluster("a"), warnings=failed), before)
    assert standings(as_of(kept, NOW, confirmed=True)) == [("b", "stale"), ("a", "ready")]
    assert standings(with_unread(loaded(cluster("a")), kept)) == [("a", "ready")]


@pytest.mark.parametrize(
    ("query", "first", "total"),
    [
        ({}, [13, 12, 0], 14),
        ({"q": "xid"}, [13], 1),
        ({"q": "b0-s1"}, [4, 5, 6], 4),
        ({"health": "Suspect"}, [12], 1),
        ({"pool": "gpu", "sort": "-name"}, [13, 11, 10], 13),
    ],
)
def test_nodes_are_listed_with_trouble_first_unless_the_url_says_otherwise(query, first, total):
    rows = nodes_page(build_node_list(inventory(), NodeFilter()), query).rows
    assert ([each.name for each in rows.items[:3]], rows.total) == ([f"gpu-{n}" for n in first], total)


@given(st.lists(st.integers(), max_size=30), st.integers(1, 8))
def test_the_pages_of_a_list_hold_each_item_once(items, size):
    last = paginate(items, "999", size=size)
    pages = [paginate(items, str(number + 1), size=size) for number in range(last.number)]
    assert [each for page in pages for each in page.items] == items
    assert last.items or not items


def test_a_filter_keeps_the_neighbours_of_a_cell_in_their_places():
    page = topology_page(build_topology(inventory(), by="health"), {"show": "unhealthy"})
    ((title, ready, total, rows),) = page.tiles
    assert (title, ready, total) == ("Block b1", 5, 6)
    assert [[cell.chosen for cell in cells] for _, cells in rows] == [[False] * 4, [False, True]]
    assert [number for _, number in page.legend] == [1, 1, 0, 12, 0]
    assert [(cell.label, cell.remark) for cell in page.notable] == [("X", "Xid 79")]


@pytest.mark.parametrize(("total", "drawn"), [(20, True), (10**15, False)])
def test_nodes_that_the_status_leaves_out_are_counted_and_drawn_up_to_a_limit(total, drawn):
    groups = [{"block": "b9", "nodeCounts": {"total": total}}]
    page = topology_page(build_topology(inventory(topology=groups), by="health"), {})
    assert (page.legend[-1][0].meaning, page.legend[-1][1]) == ("not listed", total)
    assert (page.cell_size is not None) == drawn


@given(st.dictionaries(st.integers(-60, 0), st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_a_usage_chart_stays_inside_its_picture(values):
    (chart,) = usage_charts(values)
    corners = [corner for line in chart.lines for corner in line]
    assert corners
    assert all(0 <= x <= WIDTH and 0 <= y <= HEIGHT for x, y in corners)


def test_a_usage_chart_breaks_where_there_is_no_data():
    (chart,) = usage_charts(dict.fromkeys([*range(-60, -40), *range(-20, 1)], 50))
    assert [{y for _, y in line} for line in chart.lines] == [{HEIGHT // 2}] * 2


def usage_charts(by_minute):
    points = [{"time": at(minutes=minute), "value": value} for minute, value in sorted(by_minute.items())]
    times = {"time": NOW, "since": at(hours=-1), "until": NOW, "window": "1h"}
    series = [{"name": "GPU", "unit": "%", "points": points}]
    return line_charts(
        UsageCharts(cluster=cluster("a").summary(), identity="", node=None, series=series, **times)
    )
