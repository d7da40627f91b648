import csv
import io
from collections import Counter
from datetime import timedelta

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.cli.commands.records import HOUR, at, record, report, step, stretch
from trainingclusters.api.source import SourceStatus
from trainingclusters.cli.commands.report import sheet, view
from trainingclusters.cli.commands.report.prices import check_models, parse_prices
from trainingclusters.cli.loading.stretches import with_reach
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_document


def causes(account):
    return {each.cause: each.accelerator_seconds / HOUR for each in account.causes}


def warnings(found):
    return [each.reason for each in found.warnings]


def printed(capsys, found, output=None):
    print_document(found, view.render, OutputOptions(output), names=list, csv_rows=sheet.csv_rows)
    return capsys.readouterr().out


def test_a_cluster_without_an_outage_has_a_row_with_100_percent(capsys):
    found = report(stretch(step(0)))
    (row,) = found.clusters
    assert (row.availability_percent, row.observed_seconds, row.unobserved_seconds) == (100, 100 * HOUR, 0)
    assert warnings(found) == [] and "All of this time was observed" in printed(capsys, found)


def test_a_time_before_the_install_is_all_unobserved(capsys):
    found = report(stretch(step(50), open=True), until=40, prices=["B200=1"])
    (row,) = found.clusters
    assert (row.availability_percent, row.desired_accelerator_seconds) == (None, None)
    assert (row.observed_seconds, row.unobserved_seconds, warnings(found)) == (0, 40 * HOUR, ["NotCovered"])
    assert ["llm", "B200", "-", "-", "-"] in [
        each.split()[:5] for each in printed(capsys, found).splitlines()
    ]
    assert warnings(report()) == ["NotCovered"]


def test_a_window_without_length_has_no_share(capsys):
    lines = printed(capsys, report(stretch(step(0)), since=50, until=50)).splitlines()
    assert lines[4].split() == ["B200", "-", "-", "0", "0", "-"]


def test_time_in_an_unobserved_incident_needs_no_further_warning():
    parts = stretch(step(0), until=40), stretch(step(50))
    assert warnings(report(*parts)) == ["NotCovered"]
    found = report(*parts, record(40, 50, None))
    assert (warnings(found), found.clusters[0].unobserved_seconds) == ([], 10 * HOUR)


def test_the_least_loss_never_rounds_to_100_percent(capsys):
    blip = step(1, 31), step(1) | {"time": at(1) + timedelta(seconds=1)}
    found = report(stretch(step(0), *blip))
    assert found.clusters[0].availability_percent == 99.9999 and "99.99%" in printed(capsys, found)


CAUSES = {
    "in error while a node is down too": (
        [
            stretch(step(0), step(10, 0, state="Error", cause="ClusterError"), step(12, 24), step(13)),
            record(11, 13),
        ],
        {"ClusterError": 64, "Failure": 8},
    ),
    "a pool gets part of its nodes": ([stretch(step(0, 16, present=16), step(2))], {"NotDelivered": 32}),
    "a pool grows slowly": (
        [stretch(step(0), step(1, desired=48), step(2, 48, desired=48, present=48))],
        {"NotDelivered": 16},
    ),
    "nodes vanish, and one record is lost": (
        [stretch(step(0), step(1, 16, present=16), step(2)), record(1, 2, type="Missing")],
        {"Missing": 8, "Unexplained": 8},
    ),
    "they vanished while nobody watched": (
        [stretch(step(0), until=1), stretch(step(2, 24, present=24), step(3))],
        {"Unexplained": 8},
    ),
    "they vanished after a single read": (
        [stretch(step(0), until=0), stretch(step(2, 24, present=24), step(3))],
        {"Unexplained": 8},
    ),
    "a partition is down": ([stretch(step(0, 16, partition_down=16), step(1))], {"PartitionDown": 16}),
    "a cause goes before the type": (
        [
            stretch(step(0, 8), step(1)),
            record(0, 1, cause="Drained"),
            record(0, 1, "n1", type="Preemption", cause="Preempted"),
            record(0, 1, "n2", type="Maintenance"),
        ],
        {"Drained": 8, "Preempted": 8, "Maintenance": 8},
    ),
    "a spare node fails": ([stretch(step(0)), record(0, 1)], {}),
    "an old incident names its model less exactly": (
        [stretch(step(0, 24, model="A100-80GB"), until=1), record(0, 1, accelerator_model="A100")],
        {"Failure": 8},
    ),
    "being created": (
        [stretch(step(0, 0, model=None, state="Creating", desired=0, present=0), step(50))],
        {},
    ),
}


@pytest.mark.parametrize(("records", "expected"), CAUSES.values(), ids=CAUSES)
def test_each_accelerator_hour_that_lacked_has_one_cause(records, expected):
    found = report(*records)
    (row,) = found.clusters
    assert causes(row) == expected
    assert ("Unexplained" in warnings(found)) == ("Unexplained" in expected)


def test_lost_time_has_the_clusters_own_faults_and_unstored_outages_but_no_maintenance():
    steps = step(0, 0, cause="LoginUnavailable"), step(1, 16), step(2)
    (row,) = report(stretch(*steps), record(1, 2, type="Maintenance"), prices=["b200=2.5"]).clusters
    assert (row.lost_accelerator_seconds, row.planned_accelerator_seconds) == (40 * HOUR, 8 * HOUR)
    assert (row.lost_cost, row.availability_percent) == (100, 98.5)


@pytest.mark.parametrize(("type_", "hours"), [("Failure", (8, 0)), ("Maintenance", (0, 8))])
def test_an_outage_costs_nothing_once_its_cluster_is_being_deleted(type_, hours):
    deleting = step(1, 0, state="Stopping", desired=0, present=0)
    (row,) = report(stretch(step(0, 24), deleting), record(0, None, type=type_)).clusters
    assert (row.lost_accelerator_seconds / HOUR, row.planned_accelerator_seconds / HOUR) == hours


def test_an_outage_is_lost_once_if_its_pool_moves_to_another_reservation():
    moved = step(1, 0, reservation="a", desired=0, present=0), step(1, 24, reservation="b")
    found = report(stretch(step(0, 24, reservation="a"), *moved, until=2), record(0, 2, reservation="a"))
    assert found.totals[0].lost_accelerator_seconds == 16 * HOUR


def test_an_incident_that_no_stretch_covers_counts_in_full_without_a_percentage():
    (row,) = report(record(1, 3), prices=["B200=1"]).clusters
    assert (row.lost_accelerator_seconds, row.lost_cost, row.availability_percent) == (16 * HOUR, 16, None)
    (row,) = report(record(1, 3), stretch(step(2, 24), step(3))).clusters
    assert (row.lost_accelerator_seconds, causes(row)) == (16 * HOUR, {"Failure": 8})


def test_models_are_never_added_together():
    found = report(
        stretch(step(0, 24), step(0, 28, model="TPU-v6e"), until=1),
        stretch(step(0), until=1, cluster_id="other"),
        record(0, 1, type="Preemption", cause="Preempted"),
        record(0, 1, "t0", accelerators=4, accelerator_model="TPU-v6e"),
        prices=["B200=10"],
    )
    assert [
        (each.accelerator_model, each.availability_percent, causes(each), each.lost_cost)
        for each in found.totals
    ] == [
        ("B200", 87.5, {"Preempted": 8}, 80),
        ("TPU-v6e", 87.5, {"Failure": 4}, None),
    ]
    assert "NoPrice" in warnings(found)


def test_a_node_with_two_models_is_lost_in_both_rows():
    mixed = record(0, 1, accelerators=6, accelerator_model="A+B", accelerator_mix={"A": 2, "B": 4})
    rows = report(stretch(step(0, 30, model="A"), step(0, 28, model="B"), until=1), mixed).clusters
    assert {each.accelerator_model: causes(each) for each in rows} == {
        "A": {"Failure": 2},
        "B": {"Failure": 4},
    }


def test_without_desired_there_is_no_percentage_and_another_source_that_knows_it_counts():
    unknown = stretch(step(0, None, desired=None, present=None), namespace="b")
    found = report(unknown)
    assert (found.clusters[0].availability_percent, warnings(found)) == (None, ["DesiredUnknown"])
    assert report(unknown, stretch(step(0))).clusters[0].availability_percent == 100


hours = st.integers(0, 12)
drawn_stretch = st.tuples(
    st.dictionaries(hours, st.integers(0, 4), min_size=1, max_size=4), st.integers(0, 4)
)
drawn_outage = st.tuples(
    hours, hours, st.sampled_from(["n0", "n1"]), st.sampled_from(["Failure", "Maintenance"])
)


@given(
    st.lists(drawn_stretch, max_size=4),
    st.lists(drawn_outage, max_size=4),
    st.tuples(hours, hours).map(sorted),
)
def test_the_sums_are_what_counting_hour_by_hour_gives(stretches, outages, window):
    ready, records = {}, []
    for number, (changes, tail) in enumerate(stretches):
        steps = (step(hour, 8 * nodes) for hour, nodes in sorted(changes.items()))
        records.append(stretch(*steps, until=max(changes) + tail, namespace=str(number)))
        for hour in set(range(min(changes), max(changes) + tail)) & set(range(*window)):
            latest = 8 * changes[max(each for each in changes if each <= hour)]
            ready[hour] = min(latest, ready.get(hour, latest))
    records += [record(*sorted(times), node, type=type_) for *times, node, type_ in outages]
    rows = report(*records, since=window[0], until=window[1]).clusters
    assert len(rows) == 1 or not (rows or ready)
    for row in rows:
        assert (
            row.observed_seconds
            == HOUR * len(ready)
            == HOUR * (window[1] - window[0]) - row.unobserved_seconds
        )
        assert row.desired_accelerator_seconds == (32 * HOUR * len(ready) or None)
        assert (row.ready_accelerator_seconds or 0) == HOUR * sum(ready.values())
        assert sum(causes(row).values()) == sum(32 - each for each in ready.values())


@pytest.mark.parametrize(
    "fields",
    [
        {"observed_until": at(-1)},
        {"start_time": at(-1)},
        {"steps": [step(0), step(5), step(3)]},
        {"steps": [step(0, 33)]},
        {"steps": [step(0, None)]},
        {"steps": [step(0, -1)]},
        {"steps": []},
    ],
)
def test_a_record_that_contradicts_itself_is_refused(fields):
    with pytest.raises(ValidationError):
        stretch(step(0), **fields)


def source(*, read, valid_until, synced="True", **fields):
    condition = {"type": "Synced", "status": synced, "reason": "", "message": "", "lastTransitionTime": at(0)}
    return SourceStatus(
        conditions=[condition], last_sync_time=at(read), valid_until=at(valid_until), **fields
    )


@pytest.mark.parametrize(
    ("written", "status", "end"),
    [
        (99, source(read=99.5, valid_until=101), 100),
        (99, source(read=99.5, valid_until=99.75), 99.5),
        (99, source(read=99.5, valid_until=101, synced="False"), 99.5),
        (99, source(read=98, valid_until=98.5), 99),
        (99, None, 99),
        (50, source(read=99.5, valid_until=101), 51.25),
    ],
)
def test_an_open_stretch_reaches_as_far_as_its_source_shows(written, status, end):
    left_open, latest = (
        stretch(step(0), until=written - 1, open=True),
        stretch(step(written), until=written, open=True),
    )
    reached = with_reach([latest, left_open], {("a", "s"): status}, at(100))
    assert [each.spec.observed_until for each in reached] == [at(written - 1), at(end)]


@pytest.mark.parametrize(
    "text", ["H100", "=1", "H100=", "H100=-1", "H100=$2", "H100=2,50", "H100=nan", "H100=1e9"]
)
def test_a_price_that_is_no_plain_number_is_named(text):
    with pytest.raises(typer.BadParameter, match=r"H100=2\.50"):
        parse_prices([text])


def test_a_price_must_be_one_and_have_a_model():
    with pytest.raises(typer.BadParameter, match="two prices"):
        parse_prices(["H100=1", "h100=2"])
    with pytest.raises(typer.BadParameter, match=r"'H10'.*A100-80GB, H100"):
        check_models(parse_prices(["a100=1", "H10=2"]), {"H100", "A100-80GB"})


def test_the_more_exact_price_counts():
    both = stretch(step(0, 31, model="A100"), step(0, 31, model="A100-80GB"), until=1)
    assert [each.lost_cost for each in report(both, prices=["a100-80gb = 3", "A100=.5"]).totals] == [0.5, 3]


def test_the_text_leads_with_availability_lost_hours_and_their_cost(capsys):
    found = report(stretch(step(0, 24), step(10), until=50), record(0, 10), prices=["B200=25"])
    assert [each.split() for each in printed(capsys, found).splitlines()[3:5]] == [
        ["MODEL", "AVAILABILITY", "LOST-HOURS", "COST", "OUTAGES", "PLANNED-HOURS", "OBSERVED"],
        ["B200", "95.00%", "80.00", "2,000.00", "1", "0", "50.00%"],
    ]


def test_each_column_of_the_csv_can_be_summed(capsys):
    found = report(stretch(step(0, 16), step(10)), record(0, 10))
    sums = Counter()
    for row in csv.DictReader(io.StringIO(printed(capsys, found, "csv"))):
        sums.update({name: int(row[name] or 0) for name in ("lostAcceleratorSeconds", "acceleratorSeconds")})
    assert set(sums.values()) == {160 * HOUR}


def test_the_causes_of_two_clusters_with_one_id_are_told_apart(capsys):
    east, west = (stretch(step(0, 16, partition_down=16), location=each) for each in ("east", "west"))
    assert "WHERE" not in printed(capsys, report(east))
    lines = [each for each in printed(capsys, report(east, west)).splitlines() if "PartitionDown" in each]
    assert sorted(("east" in each, "west" in each) for each in lines) == [(False, True), (True, False)]
