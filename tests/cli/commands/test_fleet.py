"""The views over every cluster, from statuses written by hand."""

import csv
from functools import partial

import pytest
import typer
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.cli.samples import NOW, at, condition, draw, has_only_short_words, node, stored_cluster
from trainingclusters.api.incident import IncidentSpec
from trainingclusters.cli.commands import fleet, history, nodes
from trainingclusters.cli.commands import node as node_view
from trainingclusters.cli.commands.fleet import build_fleet
from trainingclusters.cli.commands.history import build_fleet_history
from trainingclusters.cli.commands.node import build_node_report
from trainingclusters.cli.commands.nodes import NodeFilter, build_fleet_node_list
from trainingclusters.cli.commands.pick import build_pick
from trainingclusters.cli.loading.clusters import LoadedClusters, group_by_remote_cluster
from trainingclusters.cli.loading.records import IncidentRecord
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.sorting import sort_items
from trainingclusters.errors import Fatal

EXPIRED = {"validUntil": at(minutes=-1)}
FAILING = {"conditions": [condition("Ready"), condition("Synced", "False", "RateLimited")]}
NOT_READY = {"conditions": [condition("Ready", "False", "Updating"), condition("Synced")]}


def pool(model="H100", ready=4, idle=None, **fields):
    counts = {"desired": 4, "total": 4, "ready": ready, "idle": idle}
    return {
        "id": model or "new",
        "acceleratorModel": model,
        "acceleratorCount": 8,
        "nodeCounts": counts,
    } | fields


def room(model, *free):
    return [{"model": model, "nodes": 1, "accelerators": 8, "free": each} for each in free]


def cluster(name, *pools, of=None, **changes):
    """An object of the remote cluster `of`."""
    pools = pools or [pool()]
    ready = [each["nodeCounts"]["ready"] for each in pools]
    counts = {"desired": 4 * len(pools)} | (
        {} if None in ready else {"total": 4 * len(pools), "ready": sum(ready)}
    )
    return stored_cluster(
        name=name, cluster_id=of or name, **{"pools": pools, "nodeCounts": counts} | changes
    )


def found(*clusters):
    return LoadedClusters(remotes=group_by_remote_cluster(clusters), scope="here", now=NOW)


def totals(*clusters):
    return {each.model: each.to_wire() for each in build_fleet(found(*clusters)).totals}


def pick(*clusters, accelerators=32, models=(), idle=False):
    return build_pick(found(*clusters), accelerators=accelerators, models=models, idle=idle)


def test_a_remote_cluster_counts_once_as_the_current_mirror_that_sees_the_most_wrong():
    unseen = cluster("new", of="llm", provider=None, project=None, observedGeneration=-1, conditions=[])
    mirrors = [
        cluster("blind", of="llm"),
        cluster("old", pool(ready=0), of="llm", **EXPIRED),
        cluster("sharp", pool(ready=3), of="llm", namespace="other"),
        unseen,
    ]
    report = build_fleet(found(*mirrors, cluster("elsewhere", of="llm", project="another", namespace="a")))
    assert [(each.name, len(each.objects)) for each in report.items] == [("elsewhere", 1), ("sharp", 4)]
    assert (report.totals[0].ready, report.totals[0].desired, report.warnings) == (56, 64, ())


@pytest.mark.parametrize("doubt", [EXPIRED, FAILING, {"generation": 2}])
def test_stale_data_is_marked_and_in_no_total(doubt):
    clusters = cluster("fresh"), cluster("stale", pool(idle=4), pool("B200"), **doubt)
    assert totals(*clusters) == {
        "B200": {"model": "B200", "clusters": 0, "uncountedClusters": 1, "idleUnknownClusters": 0},
        "H100": {"model": "H100", "clusters": 1, "uncountedClusters": 1, "idleUnknownClusters": 1}
        | {"desired": 32, "total": 32, "ready": 32},
    }
    report = build_fleet(found(*clusters))
    assert [each.message.split(":")[0] for each in report.warnings] == ["stale"]
    for document, view in (
        (report, fleet.render),
        (build_fleet_node_list(found(*clusters), NodeFilter()), nodes.render),
    ):
        for columns in (None, 80):
            rows = draw(document, view, columns=columns, headers=False).splitlines()
            assert {(row.split()[0], "STALE" in row) for row in rows} == {("fresh", False), ("stale", True)}


def test_what_cannot_be_seen_is_never_zero():
    unseen = cluster("unseen", pool(ready=None), nodesStatus=None)
    clusters = found(
        unseen, cluster("a", pool(idle=1)), cluster("b", nodesStatus=[node(0, health="Unknown")])
    )
    assert [row.split()[:9] for row in draw(build_fleet(clusters), fleet.render).splitlines()[1:]] == [
        ["a", "H100", "Running", "4/4", "32/32", "8", "?", "0", "?"],
        ["b", "H100", "Running", "4/4", "32/32", "?", "?", "?", "?"],
        ["unseen", "H100", "Running", "?/4", "?/32", "?", "?", "?", "?"],
        [],
        ["MODEL", "CLUSTERS", "ACCELERATORS", "IDLE", "NOT", "COUNTED"],
        ["H100", "2", "64/64", "8+?", "1", "cluster,", "stale", "or", "unseen"],
    ]
    assert [each.reason for each in build_fleet_node_list(clusters, NodeFilter()).warnings] == ["NodesUnseen"]


def test_a_node_that_reports_fewer_accelerators_counts_as_it_reports():
    short = [node(0, pool="H100", accelerators={"total": 7})]
    assert totals(cluster("a", pool(), pool("B200"), nodesStatus=short))["H100"]["ready"] == 31


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 4), st.booleans()), max_size=6))
def test_the_total_is_the_sum_of_each_clusters_least_fresh_count(objects):
    clusters = [
        cluster(f"o{n}", pool(ready=ready), of=remote, **({} if fresh else EXPIRED))
        for n, (remote, ready, fresh) in enumerate(objects)
    ]
    least = [
        min(seen) for each in "abc" if (seen := [r for id_, r, fresh in objects if fresh and id_ == each])
    ]
    assert totals(*clusters).get("H100", {}).get("ready") == (8 * sum(least) if least else None)


def test_pick_passes_over_what_wait_would_not_pass():
    unfit = [
        cluster("a", **EXPIRED),
        cluster("b", generation=2),
        cluster("c", **NOT_READY),
        cluster("d", pool(ready=3)),
    ]
    with pytest.raises(
        Fatal, match=r"d has 24; c is not Ready \(Updating\); a .*\(Expired\); b .*\(OlderGeneration\)"
    ):
        pick(*unfit)
    assert pick(*unfit, cluster("f"), cluster("e", **FAILING)).cluster.name == "f"
    chosen = pick(*unfit, cluster("e", **FAILING))
    assert (chosen.cluster.name, [each.reason for each in chosen.warnings]) == ("e", ["NotSynced"])


def test_pick_counts_only_the_models_and_the_idle_nodes_that_are_asked_for():
    clusters = (
        cluster("a", pool(), pool("B200", ready=1)),
        cluster("b", pool("B200", idle=1), room=room("B200", 8, 0, 0, 0)),
        cluster("c", pool("B200", idle=4), room=room("B200", 8, 8, 8, 8)),
    )
    assert pick(*clusters, accelerators=40).cluster.name == "a"
    assert pick(*clusters, models=["b200"]).cluster.name == "b"
    assert pick(*clusters, idle=True).cluster.name == "c"
    assert [each.reason for each in pick(*clusters, models=["H10", "H100"]).warnings] == ["UnknownModel"]
    with pytest.raises(Fatal, match=r"model H10\. They have: B200, H100"):
        pick(*clusters, models=["H10"])


def test_pick_idle_asks_what_a_held_pod_would():
    def most(*clusters):
        with pytest.raises(Fatal) as refusal:
            pick(*clusters, accelerators=33, idle=True)
        return int(str(refusal.value).partition(" a has ")[2].split(";")[0].rstrip("."))

    claim = {"group": "g", "podUID": "p", "accelerators": 9, "time": at(), "until": at(minutes=5)}
    idle = cluster("a", pool(idle=4), room=room("H100", 8, 8, 8, 8))
    assert most(idle) == 32
    assert most(idle, cluster("b", pool(idle=4), of="a", claims=[claim])) == 16
    assert (
        most(cluster("a", pool(idle=4), pool("B200", idle=1), room=room("H100", 8, 8) + room("B200", 8)))
        == 16
    )
    counts = {"total": 32, "ready": 32, "free": 9}
    assert most(cluster("a", pool(idle=0), room=room("H100", 5, 4, 0, 0), acceleratorCounts=counts)) == 5


def test_pick_counts_only_the_nodes_that_readiness_counts():
    with pytest.raises(Fatal, match="a has 16"):
        pick(cluster("a", room=room("H100", 8, 0)))


def test_pick_does_not_believe_a_mirror_that_misses_a_drain():
    with pytest.raises(Fatal, match="blind has 16"):
        pick(cluster("blind", of="llm"), cluster("sharp", pool(ready=2), of="llm", **NOT_READY))


@pytest.mark.parametrize("state", ["NotFound", "Error", "Updating"])
def test_pick_does_not_believe_an_old_ready_of_a_cluster_that_a_sibling_has_seen_change(state):
    with pytest.raises(Fatal, match="old has 0"):
        pick(
            cluster("old", of="llm", **FAILING), cluster("new", of="llm", state=state, pools=[], **NOT_READY)
        )


def test_a_cluster_whose_drains_are_unseen_does_not_pass_as_sound():
    unseen = condition("HealthObserved", "False", "DrainsUnseen")
    blind = cluster("llm", conditions=[condition("Ready"), condition("Synced"), unseen])
    report, bad = (
        build_fleet(found(blind)),
        build_fleet_node_list(found(blind), NodeFilter(healths=["Unhealthy"])),
    )
    assert report.items[0].bad_nodes is None
    assert [[one.reason for one in each.warnings] for each in (report, bad, pick(blind))] == [
        ["DrainsUnseen"]
    ] * 3


def test_a_project_by_id_and_by_number_is_one_and_two_accounts_without_projects_are_two():
    remote = {"name": "projects/1/locations/l/clusters/llm", "createTime": at()}
    spelled = [cluster(ns, of="llm", namespace=ns, project=ns, remote=remote) for ns in ("demo", "1")]
    assert totals(*spelled)["H100"]["ready"] == 32
    made = [{"name": "x", "fingerprint": each} for each in "abb"]
    guests = [
        cluster(f"t{n}", of="42", provider="TIR", project=None, remote=each) for n, each in enumerate(made)
    ]
    assert totals(*guests)["H100"]["clusters"] == 2


def test_a_cluster_that_was_never_read_is_missed_in_the_totals():
    assert totals(cluster("a"), cluster("b", pools=[], **FAILING))[None]["uncountedClusters"] == 1


def test_a_stale_cluster_without_accelerators_adds_no_total():
    cpu = pool() | {"acceleratorModel": None, "acceleratorCount": 0}
    assert list(totals(cluster("a"), cluster("b", cpu, **FAILING))) == ["H100"]


def test_history_has_each_change_once():
    def changed(name, *minutes, **fields):
        return cluster(
            name, history=[{"time": at(minutes=-n), "action": "A", "message": "m"} for n in minutes], **fields
        )

    report = build_fleet_history(
        found(changed("gate", 1, of="a"), changed("a", 1, 5), changed("b", 3)), since=None
    )
    assert [each.cluster for each in report.items] == ["a", "b", "a"]


def test_a_node_with_its_incidents_and_its_nearest_bad_neighbours():
    bad = {"state": "Error", "health": "Unhealthy", "lastTransitionTime": at(minutes=-1)}
    members = [node(n, **bad) if n in (0, 5, 6, 9) else node(n) for n in range(12)]
    (remote,) = found(cluster("llm", nodesStatus=members)).remotes
    spec = {"type": "Failure", "state": "Open", "provider": "Vertex", "location": "l", "clusterId": "llm"}
    remote.incidents = [
        IncidentRecord("ml", "r", IncidentSpec(**spec, nodeName="gpu-5", startTime=at(hours=-1)))
    ]
    report = build_node_report(remote, "gpu-5")
    assert (report.neighbourhood, [each.name for each in report.bad_neighbours]) == (
        "block b0",
        ["gpu-6", "gpu-0"],
    )
    assert report.to_wire()["since"] == at(hours=-1)
    with pytest.raises(Fatal, match=r"lists no node gpu5\. It has gpu-0"):
        build_node_report(remote, "gpu5")


def every_view(text):
    odd = node(0, name=f"n{text}", health="Suspect", detail=text, topology={"block": text, "host": text})
    entry = {"time": at(), "action": text, "message": text, "node": odd["name"]}
    clusters = found(
        cluster("llm", pool(f"m{text}"), nodesStatus=[odd, odd | {"name": "other"}], history=[entry])
    )
    yield build_fleet(clusters), partial(fleet.render, namespaces=True)
    yield build_fleet_node_list(clusters, NodeFilter()), nodes.render
    yield build_fleet_history(clusters, since=None), history.render
    yield (
        build_node_report(clusters.remotes[0], clusters.remotes[0].cluster.status.nodes_status[0].name),
        node_view.render,
    )


@settings(max_examples=15)
@given(
    st.text("a 界[/\x1b\n", min_size=1, max_size=40).filter(has_only_short_words), st.sampled_from([80, 160])
)
def test_views_fit_the_terminal_and_remote_text_stays_text(text, columns):
    for document, view in every_view(text):
        lines = draw(document, view, columns=columns).splitlines()
        assert max(cell_len(line) for line in lines if "gcloud" not in line) <= columns
        assert all(map(str.isprintable, draw(document, view, styled=True).splitlines()))


@pytest.mark.parametrize("key", ["use", "USE", ".usePercent", "{.usePercent}", ".status.usePercent"])
def test_sort_by_takes_a_column_or_a_path_and_compares_numbers(key):
    clusters = [
        cluster(name, usage=use and {"gpuPercent": use})
        for name, use in zip("abc", (100, None, 9), strict=True)
    ]
    assert [
        each.name for each in sort_items(build_fleet(found(*clusters)).items, key, fleet.SORT_COLUMNS)
    ] == [
        "b",
        "c",
        "a",
    ]


def test_sort_by_refuses_what_no_item_has_and_knows_every_column():
    items = build_fleet_node_list(found(cluster("llm")), NodeFilter()).items
    with pytest.raises(typer.BadParameter, match="The columns are"):
        sort_items(items, ".helth", nodes.SORT_COLUMNS)
    assert set(nodes.COLUMNS) <= nodes.SORT_COLUMNS.keys()
    for columns in (None, 80):
        header = draw(build_fleet(found(cluster("llm"))), fleet.render, columns=columns).splitlines()[0]
        assert set(header.split()) <= fleet.SORT_COLUMNS.keys()
    assert [each.name for each in sort_items(reversed(items), "name", nodes.SORT_COLUMNS)][-3:] == [
        "gpu-9",
        "gpu-10",
        "gpu-11",
    ]


@pytest.mark.parametrize(
    ("changes", "ready"),
    [
        ({}, "True"),
        (FAILING, "True"),
        (NOT_READY, "False"),
        (EXPIRED, "Unknown"),
        (NOT_READY | EXPIRED, "Unknown"),
        (NOT_READY | {"generation": 2}, "Unknown"),
        ({"conditions": [condition("Ready", "Unknown", "Stale"), condition("Synced")]}, "Unknown"),
    ],
)
def test_ready_tells_broken_from_unseen_and_comes_last_in_a_pipe(changes, ready):
    document = build_fleet(found(cluster("vertex-us-central1-pretraining", **changes)))
    for columns in (80, None):
        header, row, *_ = map(str.split, draw(document, fleet.render, columns=columns).splitlines())
        place = header.index("STATE") + 1 if columns else -1
        assert (header[place], row[place]) == ("READY", ready)


def test_the_csv_has_plain_numbers_and_leaves_what_is_unknown_empty():
    bad = [node(index, health="Unhealthy") for index in range(2)]
    header, row = fleet.csv_rows(
        build_fleet(found(cluster("a", pool(ready=2), nodesStatus=bad, **NOT_READY)))
    )
    expected = {
        "readyStatus": "False",
        "readyReason": "Updating",
        "accelerators.ready": 16,
        "accelerators.desired": 32,
        "accelerators.idle": None,
        "badNodeNames": "gpu-0 gpu-1",
    }
    assert expected.items() <= dict(zip(header, row, strict=True)).items()


def watched(capsys, output, *fleets, complete=True):
    printer = fleet.ChangePrinter(fleet.render, OutputOptions(output))
    for clusters in fleets:
        printer.show(build_fleet(found(*clusters)), complete=complete)
    return capsys.readouterr()


@pytest.mark.parametrize(("complete", "last"), [(True, "Removed"), (False, "Unknown")])
def test_watch_prints_a_row_only_for_a_change(capsys, complete, last):
    a, b, heartbeat = cluster("a"), cluster("b"), cluster("a", lastSyncTime=at(), validUntil=at(hours=3))
    fleets = ([a, b], [heartbeat, b], [a, cluster("b", **EXPIRED)], [a, cluster("b", **EXPIRED)], [a], [a])
    shown, warnings = watched(capsys, None, *fleets, complete=complete)
    assert [(row[0], row[2], row[-1]) for row in map(str.split, shown.splitlines())] == [
        ("NAME", "STATE", "READY"),
        ("a", "Running", "True"),
        ("b", "Running", "True"),
        ("b", "Running", "Unknown"),
        ("b", last, "Unknown"),
    ]
    assert warnings.count("has expired") == 1
    sheet = csv.DictReader(watched(capsys, "csv", *fleets).out.splitlines())
    assert [row["name"] for row in sheet] == ["a", "b", "b", "b"]
    assert [len(each["items"]) for each in yaml.safe_load_all(watched(capsys, "yaml", *fleets).out)] == [
        2,
        2,
        1,
    ]


def test_watch_does_not_call_a_cluster_removed_when_another_of_its_objects_names_it(capsys):
    shown, _ = watched(capsys, "name", [cluster("a"), cluster("b", of="a")], [cluster("b", of="a")])
    assert [each.rpartition("/")[2] for each in shown.split()] == ["a", "b"]


def test_watch_warns_once_of_an_outage_and_shows_that_it_is_over(capsys):
    printer, document = (
        fleet.ChangePrinter(fleet.render, OutputOptions("name")),
        build_fleet(found(cluster("a"))),
    )
    printer.show(document, complete=True)
    for _ in range(2):
        printer.show_failure("It is down.")
    printer.show(document, complete=True)
    shown, warnings = capsys.readouterr()
    assert (len(shown.split()), warnings.count("It is down.")) == (2, 1)
