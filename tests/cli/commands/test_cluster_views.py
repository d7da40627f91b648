"""`show`, `nodes`, `topology` and `history`, drawn from statuses written by hand."""

import json
import shlex
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.cli.samples import NOW, at, condition, draw, has_only_short_words, node, stored_cluster
from trainingclusters.cli.commands import history, nodes, show
from trainingclusters.cli.commands.history import build_history
from trainingclusters.cli.commands.nodes import NodeFilter, build_node_list
from trainingclusters.cli.commands.show import build_overview
from trainingclusters.cli.commands.topology import legends
from trainingclusters.cli.commands.topology import view as topology
from trainingclusters.cli.commands.topology.document import build_topology
from trainingclusters.cli.loading.clusters import RemoteCluster
from trainingclusters.cli.loading.nodes import node_inventory
from trainingclusters.errors import Fatal

LOGIN = {"name": "login-1", "role": "Login", "pool": "login", "state": "Running", "externalIP": "203.0.113.1"}
GREEN = "\x1b[32m"
listing = nodes.render


def inventory(cluster):
    return node_inventory(RemoteCluster(objects=[cluster]))


def listed(found, pools=(), healths=(), places=()):
    return build_node_list(inventory(found), NodeFilter(pools, healths, places))


def placed(by="health", **changes):
    return build_topology(inventory(stored_cluster(**changes)), by=by)


def every_view(found):
    yield build_overview(found), show.render
    yield listed(found), listing
    yield build_history(found, since=None), history.render
    for view in (topology.render_grid, topology.render_table):
        yield build_topology(inventory(found), by="health"), view


def saying(text):
    return stored_cluster(
        conditions=[condition("Ready", "False", text, text), condition(text)],
        remote={"name": text, "labels": {text: text}},
        pools=[{"id": text, "zone": text, "machineType": text}],
        nodesStatus=[
            node(
                0,
                name=f"n{text}",
                pool=text,
                health="Unhealthy",
                detail=text,
                topology={"block": text, "subblock": text},
            ),
            LOGIN | {"name": f"l{text}", "pool": text},
        ],
        history=[{"time": at(), "action": text, "message": text, "actor": text}],
    )


def test_remote_text_is_neither_markup_nor_an_escape():
    for document, view in every_view(saying("[red]x[/]:smile:\x1b]0;t\x07\x9b2J\u202e\r\n")):
        shown = draw(document, view, styled=True)
        assert "[red]x[/]:smile:" in shown
        assert shown.replace("\n", "").isprintable()
        for output in ("json", "yaml"):
            assert draw(document, view, output=output, styled=True).replace("\n", "").isprintable()


@settings(max_examples=15)
@given(st.text("a 界[\x1b", min_size=1, max_size=30).filter(has_only_short_words), st.sampled_from([80, 160]))
def test_views_fit_the_terminal(text, columns):
    for document, view in every_view(saying(text)):
        lines = draw(document, view, columns=columns).splitlines()
        assert max(cell_len(line) for line in lines if "gcloud" not in line) <= columns


@pytest.mark.parametrize("variable", ["FORCE_COLOR", "TTY_COMPATIBLE"])
@pytest.mark.parametrize("value", ["1", "0", ""])
def test_a_variable_for_colour_changes_nothing_else(variable, value):
    for document, view in every_view(saying("Several words that need more room than a terminal has")):
        for columns in (None, 80):
            usual = draw(document, view, columns=columns)
            assert draw(document, view, columns=columns, **{variable: value}) == usual
    assert GREEN in draw(placed(), topology.render_grid, styled=True, TERM="xterm", FORCE_COLOR="1")


@pytest.mark.parametrize("length", [29, 40, 63])
def test_names_stay_whole_in_80_columns(length):
    name = "a3ultra-nodeset-".ljust(length, "0")
    bad = node(0, name=name, health="Unhealthy", detail="NVLink is down on GPU 6", externalIP="203.0.113.200")
    entry = {"time": at(), "action": "NodeUnhealthy", "message": f"{name} has failed."}
    found = stored_cluster(nodesStatus=[bad], history=[entry])
    for document, view in every_view(found):
        assert draw(document, view, columns=80).count(name) == draw(document, view).count(name)
    lines = draw(listed(found), listing, columns=80).splitlines()
    assert (max(map(len, lines)) <= 80) == (length < 63)


def test_colour_is_for_terminals_that_want_it_and_statuses_that_hold():
    assert GREEN in draw(placed(), topology.render_grid, columns=80, styled=True)
    assert GREEN not in draw(placed(), topology.render_grid, columns=80, styled=True, NO_COLOR="1")
    assert "\x1b" not in draw(placed(), topology.render_grid, styled=True)
    for document, view in every_view(stored_cluster(validUntil=at(seconds=-1))):
        assert GREEN not in draw(document, view, columns=80, styled=True)


def test_show_does_not_repeat_an_expired_ready():
    shown = draw(build_overview(stored_cluster(validUntil=at(minutes=-5))), show.render)
    assert shown.startswith("llm  Vertex · us-central1  [status EXPIRED]\n")
    assert "Ready         Unknown (it was True, but the status is out of date)" in shown


def test_show_does_not_take_unknown_for_zero():
    pools = [{"id": "gpu", "nodeCounts": {"desired": 4}}]
    shown = draw(
        build_overview(stored_cluster(nodesStatus=None, nodeCounts={"desired": 4}, pools=pools)),
        show.render,
    )
    for expected in (
        "cannot be seen, 4 desired",
        "Accelerators  unknown",
        "Maintenance   unknown",
        "gpu   ?/4",
    ):
        assert expected in shown


def test_the_ssh_line_is_one_quoted_command():
    name = "a'; rm -rf $HOME `x` " + "y" * 80
    logins = [LOGIN | {"name": name, "externalIP": None}, LOGIN | {"name": "--ssh-flag=-oProxyCommand=x"}]
    shown = draw(build_overview(stored_cluster(nodesStatus=logins)), show.render, columns=80)
    (command,) = (line for line in shown.splitlines() if "gcloud" in line)
    flags = ["--project=demo-project", "--zone=us-central1-b", "--tunnel-through-iap"]
    assert shlex.split(command) == ["gcloud", "compute", "ssh", name, *flags]


def test_nodes_in_a_pipe_have_every_column_and_one_line_each():
    bad = node(10, health="Suspect", detail="word " * 40 + "end", maintenance={"windowStart": at(hours=3)})
    header, *rows = draw(listed(stored_cluster(nodesStatus=[bad, node(2), LOGIN])), listing).splitlines()
    assert header.split() == list(nodes.COLUMNS)
    assert [row.split()[0] for row in rows] == ["login-1", "gpu-2", "gpu-10"]
    assert (
        " ".join(rows[1].split())
        == "gpu-2 gpu Running Healthy us-central1-a a4-highgpu-8g 10.0.0.2 - train b0-s0 -"
    )
    assert rows[2].endswith("end; maintenance in 3h")


def test_no_match_is_a_sentence_for_a_person_and_no_row_for_a_script():
    report = listed(stored_cluster(), healths=["Unhealthy"])
    assert draw(report, listing, columns=80) == "No node matches.\n"
    assert draw(report, listing).split() == list(nodes.COLUMNS)
    assert draw(report, listing, columns=80, headers=False) == ""


def test_nodes_on_a_narrow_terminal_go_under_their_pool():
    assert draw(listed(stored_cluster()), listing, columns=80).splitlines()[:2] == [
        "Pool gpu  us-central1-a · a4-highgpu-8g · partition train",
        "NAME    STATE    HEALTH   INTERNAL-IP  PLACE",
    ]


def test_filters_combine_and_a_typing_error_is_not_an_empty_answer():
    found = stored_cluster(
        nodesStatus=[LOGIN, *(node(n, health="Suspect" if n % 4 == 1 else "Healthy") for n in range(12))]
    )

    def names(**filters):
        return [each.name for each in listed(found, **filters).items]

    assert names(pools=["login"]) == ["login-1"]
    assert names(healths=["Suspect"], places=["b0"]) == ["gpu-1", "gpu-5"]
    assert names(healths=["Suspect", "Unhealthy"], places=["b0-s1", "b1"]) == ["gpu-5", "gpu-9"]
    with pytest.raises(Fatal, match=r"no pool gpus\. There are: gpu, login"):
        names(pools=["gpus"])
    with pytest.raises(Fatal, match="slice b9"):
        names(places=["b9"])


def test_nodes_that_cannot_be_seen_are_not_an_empty_list():
    with pytest.raises(Fatal, match=r"cannot be seen\. Grant it"):
        inventory(
            stored_cluster(
                nodesStatus=None, unavailable=[{"detail": "Nodes", "reason": "X", "message": "Grant it."}]
            )
        )


def test_a_detail_that_cannot_be_read_is_a_warning():
    unavailable = [{"detail": "Health", "reason": "PermissionDenied", "message": "Grant it."}]
    assert [each.reason for each in listed(stored_cluster(unavailable=unavailable)).warnings] == [
        "DetailUnavailable"
    ]


def test_the_grid_reads_without_colour():
    odd = {
        1: {"health": "Unhealthy", "detail": "Xid 79"},
        4: {"health": "Suspect", "detail": "Predicted"},
        5: {"health": "Unknown"},
        8: {"state": "Preparing", "health": "Unknown"},
    }
    members = [LOGIN, *(node(n, **odd.get(n, {})) for n in range(12)), node(12, topology=None)]
    assert draw(placed(nodesStatus=members), topology.render_grid) == (
        "llm  Vertex · us-central1 · 13 compute nodes by health\n"
        "\n"
        "Block b0 7/8 ready         Block b1 3/4 ready         No known block 1/1 ready\n"
        "b0-s0 ■ X ■ ■              b1-s0 ~ ■ ■ ■              ■\n"
        "b0-s1 ! ? ■ ■\n"
        "\n"
        "X unhealthy (1)   ! suspect (1)   ~ not running (1)   ■ healthy (9)\n"
        "? unknown (1)\n"
        "\n"
        "   NODE   PLACE  WHY\n"
        "X  gpu-1  b0-s0  Xid 79\n"
        "!  gpu-4  b0-s1  Predicted\n"
        "~  gpu-8  b1-s0  Preparing\n"
    )
    rows = [line.split() for line in draw(placed(nodesStatus=members), topology.render_table).splitlines()]
    assert rows[1:3] == [["b0", "b0-s0", "3/4", "1", "0", "?"], ["b0", "b0-s1", "4/4", "?", "1", "?"]]


def test_usage_by_slice_tells_idle_from_unmeasured():
    usages = [{"tpuPercent": 0}, {"tpuPercent": 50}, {"tpuPercent": 100}, {"cpuPercent": 5}]
    members = [node(n, usage=usage, topology={"slice": "s0"}) for n, usage in enumerate(usages)]
    assert "Slice s0 4/4 ready\n▁ ▄ ▇ ?\n" in draw(placed("tpu", nodesStatus=members), topology.render_grid)
    assert draw(placed("tpu", nodesStatus=members), topology.render_table).split()[-3:] == [
        "0%",
        "50%",
        "100%",
    ]
    assert "needs Usage in the spec.details" in placed("gpu").warnings[0].message


def test_maintenance_that_cannot_be_seen_is_not_none_due():
    windows = [{"status": "ONGOING"}, {"windowStart": at(hours=2)}, {"windowStart": at(days=3)}, None]
    members = [node(n, maintenance=window) for n, window in enumerate(windows)] + [node(4, internalIP=None)]
    assert "b0-s0 ! M m ■\nb0-s1 ?\n" in draw(
        placed("maintenance", nodesStatus=members, maintenance=[]), topology.render_grid
    )
    assert "b0-s1 ? ? ? ?\n" in draw(blind := placed("maintenance"), topology.render_grid)
    assert [each.reason for each in blind.warnings] == ["NoData"]


@pytest.mark.parametrize("columns", [80, 160])
def test_2400_nodes_each_get_a_cell_though_the_status_lists_1000(columns):
    groups = [
        node(n * 48, per_subblock=48)["topology"] | {"nodeCounts": {"total": 48, "ready": 48}}
        for n in range(50)
    ]
    members = [node(n, per_subblock=48) for n in range(1000)]
    report = placed(nodesStatus=members, nodesOmitted=1400, topology=groups)
    _, *grid, _, legend = (
        draw(report, topology.render_grid, columns=columns).replace("\n· not", " not").splitlines()
    )
    assert (str(grid).count("■"), str(grid).count("·")) == (1000, 1400)
    assert all(f"{group['subblock']} " in str(grid) for group in groups)
    assert max(map(len, grid)) <= columns
    assert "not listed (1,400)" in legend


def test_history_since_and_who():
    entries = [
        {"time": at(hours=-1), "action": "Update", "message": "Done.", "actor": "ops@example.com"},
        {"time": at(days=-2), "action": "Create", "message": "Done."},
    ]
    report = build_history(stored_cluster(history=entries), since=NOW - timedelta(days=1))
    assert [each.action for each in report.items] == ["Update"]
    assert "Done. (ops@example.com)" in draw(report, history.render, columns=80)
    assert build_history(stored_cluster(history=entries * 25), since=None).warnings[0].reason == "HistoryFull"


def test_old_configuration_entries_do_not_hide_that_newer_changes_were_dropped():
    flaps = [{"time": at(hours=-1), "action": "NodeUnhealthy", "message": str(i)} for i in range(49)]
    full = stored_cluster(history=[*flaps, {"time": at(days=-20), "action": "PoolAdded", "message": "m"}])
    assert build_history(full, since=NOW - timedelta(days=1)).warnings[0].reason == "HistoryFull"
    assert build_history(full, since=NOW - timedelta(minutes=30)).warnings == ()


@pytest.mark.parametrize("by", ["health", "maintenance", "cpu", "gpu", "tpu"])
def test_no_mark_has_a_green_of_its_own_that_would_outlast_an_expired_status(by):
    assert not [mark for mark in legends.legend(by) if "green" in mark.style]


def test_the_documents_keep_their_fields():
    common = {"apiVersion", "kind", "warnings", "cluster", "time"}
    documents = [
        json.loads(draw(document, view, output="json")) for document, view in every_view(stored_cluster())
    ]
    assert {each["kind"]: each.keys() - common for each in documents if each.keys() > common} == {
        "Overview": {"logins", "spec", "status"},
        "NodeList": {"omitted", "items"},
        "History": {"items"},
        "Topology": {"by", "maintenanceSeen", "omitted", "groups"},
    }
    assert documents[0]["cluster"] == {
        "namespace": "ml",
        "name": "llm",
        "source": "s",
        "provider": "Vertex",
        "project": "demo-project",
        "location": "us-central1",
        "clusterId": "llm",
        "current": True,
        "ready": True,
        "lastSyncTime": at(minutes=-1),
        "validUntil": at(hours=2),
    }


def test_missing_nodes_are_empty_cells():
    pools = [{"id": "gpu", "nodeCounts": {"desired": 8, "total": 1, "ready": 1}}]
    for place in ({}, {"block": "b1"}):
        groups = [place | {"nodeCounts": {"total": 1, "ready": 1}}] if place else None
        report = placed(
            pools=pools, nodesStatus=[node(0, pool="gpu", topology=place or None)], topology=groups
        )
        assert sum(group.missing for group in report.groups) == 7
        drawn = draw(report, topology.render_grid)
        assert "1 of 8 compute nodes" in drawn
        assert "□ □ □ □ □ □ □\n" in drawn.replace("  ", "\n")
        assert "□ missing (7)" in drawn


@pytest.mark.parametrize(
    ("healths", "asked", "warning"),
    [
        (["Unknown", "Unknown"], ["Unhealthy"], "No node's health is known"),
        (["Unknown", "Healthy"], ["Unhealthy"], "The health of 1 node is unknown"),
        (["Healthy", "Healthy"], ["Unhealthy"], None),
        (["Unknown", "Unknown"], ["Unhealthy", "Unknown"], None),
        (["Unknown", "Unknown"], [], None),
    ],
)
def test_a_health_filter_says_what_it_cannot_see(healths, asked, warning):
    found = stored_cluster(nodesStatus=[node(index, health=health) for index, health in enumerate(healths)])
    said = [each.message.partition(",")[0] for each in listed(found, healths=asked).warnings]
    assert said == ([warning] if warning else [])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"recentFailures": 1}, "it failed once in 28 days"),
        ({"recentFailures": 1, "topology": {"host": "h"}}, "its host failed once in 28 days"),
        ({"recentFailures": 1, "health": "Unhealthy", "drain": {}}, "it failed once in 28 days"),
        ({"recentFailures": 1, "state": "Error", "health": "Unhealthy"}, None),
        ({"recentFailures": 2, "state": "Error", "health": "Unhealthy"}, "it failed 2 times in 28 days"),
    ],
)
def test_the_present_failure_does_not_pass_for_an_earlier_one(fields, words):
    listed = inventory(stored_cluster(nodesStatus=[node(0, **fields)]))
    for text in (
        draw(build_node_list(listed, NodeFilter()), listing),
        draw(build_topology(listed, by="health"), topology.render_grid),
    ):
        assert words in text if words else "28 days" not in text
