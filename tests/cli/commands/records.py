"""Records for the tests of `report` and `incidents`. Times are hours from `START`, and it is hour 100."""

from datetime import timedelta

from tests.controllers.rig import START
from trainingclusters.api.availability import AvailabilitySpec
from trainingclusters.api.incident import IncidentSpec
from trainingclusters.cli.commands.report.build import build_report
from trainingclusters.cli.commands.report.prices import parse_prices
from trainingclusters.cli.loading.records import LoadedIncidents, StoredRecord

HOUR = 3600
_CLUSTER = {"provider": "Vertex", "location": "us-central1", "cluster_id": "llm"}


def at(hour):
    return START + timedelta(hours=hour)


def record(start, end, node="n0", *, namespace="a", **fields):
    spec = {
        "type": "Failure" if node else "Unobserved",
        "state": "Open" if end is None else "Closed",
        "node_name": node,
        "accelerators": 8 if node else None,
        "accelerator_model": "B200" if node else None,
        "start_time": at(start),
        "end_time": None if end is None else at(end),
        "outcome": None if end is None else "Recovered",
    }
    return StoredRecord(namespace, "name", IncidentSpec(**_CLUSTER | spec | fields))


def step(hour, ready=32, **fields):
    counts = {"model": "B200", "state": "Running", "desired": 32, "present": 32, "ready": ready}
    return counts | fields | {"time": at(hour)}


def stretch(*steps, until=100, namespace="a", **fields):
    spec = _CLUSTER | {
        "source": "s",
        "start_time": steps[0]["time"],
        "observed_until": at(until),
        "steps": steps,
    }
    return StoredRecord(namespace, f"from-{steps[0]['time']}", AvailabilitySpec(**spec | fields))


def report(*records, since=0, until=100, prices=()):
    incidents, stretches = (
        [each for each in records if isinstance(each.spec, kind)] for kind in (IncidentSpec, AvailabilitySpec)
    )
    loaded = LoadedIncidents(scope="all", records=incidents, stretches=stretches, now=at(100))
    return build_report(loaded, since=at(since), until=at(until), prices=parse_prices(prices))
