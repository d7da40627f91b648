import pytest
import typer

from trainingclusters.api.incident import IncidentSpec
from trainingclusters.cli import completion
from trainingclusters.cli.app import build_app
from trainingclusters.cli.commands.incidents import build_incident_list, csv_rows
from trainingclusters.cli.loading.records import IncidentRecord, LoadedIncidents
from trainingclusters.cli.options import parse_time, parse_window


def record(node, start="2024-11-10T00:00:00Z", end=None, **fields):
    spec = {"type": "Failure", "provider": "Slurm", "location": "l", "cluster_id": "c", "node_name": node}
    times = {"state": "Closed" if end else "Open", "start_time": start, "end_time": end}
    return IncidentRecord("ns", node, IncidentSpec(**spec | times | fields))


def document(*records, since=None, until=None, **filters):
    loaded = LoadedIncidents(scope="", records=records, now=parse_time("2025-01", ""))
    start, end = parse_window(since, until)
    return build_incident_list(loaded, since=start, until=end, nodes=(), hosts=(), **filters)


def listed(*records, **flags):
    return {each.node_name for each in document(*records, **flags).items}


@pytest.mark.parametrize(("since", "until"), [("2024-11", "2024-11"), ("2024-11-01", "2024-11-30")])
def test_a_month_has_its_last_day_and_nothing_of_its_neighbours(since, until):
    records = [
        record("over", "2024-10-31T00:00:00Z", "2024-11-01T00:00:00Z"),
        record("instant", "2024-11-01T00:00:00Z", "2024-11-01T00:00:00Z"),
        record("last", "2024-11-30T23:59:59Z"),
        record("next", "2024-12-01T00:00:00Z"),
    ]
    assert listed(*records, since=since, until=until) == {"instant", "last"}


def test_type_and_cause_must_both_match():
    records = [record("a"), record("b", cause="Drained"), record("c", type="Maintenance", cause="Drained")]
    assert listed(*records, causes={"Drained", "HostError"}) == {"b", "c"}
    assert listed(*records, types={"Failure"}) == {"a", "b"}
    assert listed(*records, types={"Failure"}, causes={"Drained"}) == {"b"}


def test_the_actor_is_the_last_column():
    rows = csv_rows(document(record("a", cause="Drained", actor="ann")))
    assert [list(row)[-1] for row in rows] == ["actor", "ann"]


@pytest.mark.parametrize(
    ("flag", "typed", "offered"),
    [("--type", "M", ["Maintenance", "Missing"]), ("--cause", "dr", ["drained"]), ("--cause", "x", [])],
)
def test_types_and_causes_are_completed(flag, typed, offered):
    group = typer.main.get_command(build_app(["incidents"]))
    assert completion.for_kubectl(group, ["incidents", flag, typed])[:-1] == offered
