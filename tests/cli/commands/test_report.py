import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cli.commands.records import HOUR, at, record, report, step, stretch
from trainingclusters.cli.commands import incidents as incidents_view
from trainingclusters.cli.commands.incidents import build_incident_list
from trainingclusters.cli.commands.report import sheet
from trainingclusters.cli.commands.report import view as report_view
from trainingclusters.cli.loading.records import LoadedIncidents
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_document


def test_only_the_part_inside_the_window_counts():
    (cost,) = report(record(0, 12), record(18, None, "n1"), record(1, 2, "n2"), since=10, until=20).clusters
    assert (cost.outages, cost.open, cost.lost_accelerator_seconds) == (2, 1, 8 * 4 * HOUR)
    assert cost.median_recovery_seconds == 12 * HOUR


def test_an_outage_that_starts_at_the_edge_is_in_one_of_two_reports():
    assert [len(report(record(10, 11), since=n, until=n + 10).clusters) for n in (0, 10)] == [0, 1]


def test_maintenance_is_apart_and_each_reservation_has_its_row():
    rows = report(record(0, 1, reservation="r"), record(0, 2, "n1", type="Maintenance")).clusters
    assert [
        (each.reservation, each.lost_accelerator_seconds, each.planned_accelerator_seconds) for each in rows
    ] == [
        ("r", 8 * HOUR, 0),
        (None, 0, 16 * HOUR),
    ]


def test_two_namespaces_count_once_and_one_that_is_blind_takes_nothing_from_the_other():
    blind = record(0, None, None, namespace="c", cluster_id=None)
    found = report(record(1, 5), record(2, 6, namespace="b"), blind, stretch(step(0)))
    assert [(each.outages, each.lost_node_seconds, each.unobserved_seconds) for each in found.clusters] == [
        (1, 5 * HOUR, 0)
    ]
    assert [(each.namespace, each.seconds) for each in found.unobserved] == [("c", 100 * HOUR)]


def test_a_continued_outage_is_one_and_its_host_has_failed_once():
    found = report(
        record(0, 1, outcome="Untracked", host="h"), record(5, 7, continued=True, host="h"), stretch(step(0))
    )
    assert [(each.outages, each.lost_node_seconds) for each in found.clusters] == [(1, 3 * HOUR)]
    assert ([each.reason for each in found.warnings], found.repeat_hosts) == (["Untracked"], ())


def test_a_host_repeats_only_by_failing_at_another_time():
    together = [record(0, 1, node, host="shared") for node in ("n0", "n1")]
    twice = [record(2, 3, "n2", host="bad"), record(4, 6, "n3", host="bad", cause="HostError")]
    (host,) = report(*together, *twice, record(7, 8, host="shared", type="Maintenance")).repeat_hosts
    assert (host.host, host.failures, host.nodes, host.causes) == ("bad", 2, ("n2", "n3"), ("HostError",))


def test_drains_of_a_host_are_shown_apart_with_their_reasons(capsys):
    drains = [
        record(n, n + 1, host="h", cause="Drained", detail=why) for n, why in ((0, "debug"), (2, "nccl"))
    ]
    found = report(*drains, record(4, 5, host="h", cause="HostError"))
    (host,) = found.repeat_hosts
    assert (host.failures, host.causes, host.drains, host.drain_reasons) == (
        1,
        ("HostError",),
        2,
        ("debug", "nccl"),
    )
    print_document(found, report_view.render, OutputOptions(), names=list)
    text = capsys.readouterr().out
    assert "debug; nccl" in text and "failed more than once" not in text


spans = st.tuples(st.integers(0, 24), st.integers(0, 24)).map(sorted)
drawn = st.tuples(spans, st.sampled_from(["n0", "n1", None]), st.sampled_from("ab"))


@given(st.lists(drawn, max_size=10), spans)
def test_lost_time_is_what_counting_hour_by_hour_gives(items, window):
    hours = {(namespace, node, hour) for span, node, namespace in items for hour in range(*span)}
    lost = {
        (node, hour)
        for namespace, node, hour in hours
        if node and (namespace, None, hour) not in hours and hour in range(*window)
    }
    records = (record(*span, node, namespace=namespace) for span, node, namespace in items)
    found = report(*records, since=window[0], until=window[1])
    assert sum(each.lost_accelerator_seconds for each in found.clusters) == 8 * HOUR * len(lost)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t-2", "' -2"),
        ("a;+cmd", "a;'+cmd"),
        ('Xid "79", a-b\nnext', 'Xid "79", a-b next'),
        ("7000000000000000001", "'7000000000000000001"),
    ],
)
def test_a_providers_text_stays_text_in_a_spreadsheet(capsys, text, cell):
    found = LoadedIncidents(scope="", records=[record(0, 1, detail=text)], now=at(2))
    document = build_incident_list(found, since=None, until=None, nodes=(), hosts=())
    print_document(document, None, OutputOptions("csv"), names=list, csv_rows=incidents_view.csv_rows)
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["detail"], row["accelerators"]) == (cell, "8")


@pytest.mark.parametrize(
    ("text", "headers", "start"),
    [
        ("GPU 3 → 坏了", True, "\ufeffnamespace,"),
        ("GPU 3", True, "namespace,"),
        ("GPU 3 → 坏了", False, "a,"),
    ],
)
def test_a_sheet_tells_excel_that_it_is_utf8_where_that_matters(capsys, text, headers, start):
    found = LoadedIncidents(scope="", records=[record(0, 1, detail=text)], now=at(2))
    document = build_incident_list(found, since=None, until=None, nodes=(), hosts=())
    print_document(
        document, None, OutputOptions("csv", headers), names=list, csv_rows=incidents_view.csv_rows
    )
    shown = capsys.readouterr().out
    assert shown.startswith(start)
    assert text in shown


@pytest.mark.parametrize("output", [None, "json", "yaml", "csv"])
def test_every_form_states_its_window_its_method_and_what_it_could_not_see(capsys, output):
    found = report(record(1, 2), record(3, 4, None, detail="The key was rejected"), until=50)
    print_document(found, report_view.render, OutputOptions(output), names=list, csv_rows=sheet.csv_rows)
    text = " ".join(capsys.readouterr().out.split())
    for words in (
        "2026-01-01T00:00:00Z",
        "2026-01-03T02:00:00Z",
        "neither lost nor delivered",
        "key was rejected",
    ):
        assert words in text


def test_an_outage_that_two_namespaces_recorded_is_listed_once():
    short, long, later = record(2, 3), record(1, 4)._replace(namespace="other"), record(6, 7)
    found = LoadedIncidents(scope="", records=[short, long, later], now=at(9))
    items = build_incident_list(found, since=None, until=None, nodes=(), hosts=()).items
    assert [(each.namespace, each.start_time) for each in items] == [
        ("other", at(1)),
        (later.namespace, at(6)),
    ]
    placed = short._replace(spec=short.spec.replace(host="h1"))
    found = LoadedIncidents(scope="", records=[placed, long], now=at(9))
    assert len(build_incident_list(found, since=None, until=None, nodes=(), hosts=["h1"]).items) == 1
