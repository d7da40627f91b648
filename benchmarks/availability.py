"""What the records of availability cost: in a year's report, in idle writes, and at a clean stop."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from benchmarks.incidents import stored_record
from benchmarks.stage import NAMESPACE, POD_GRACE_SECONDS, Row, Stage, against, new_stage
from trainingclusters.api.availability import REWRITE_AFTER
from trainingclusters.api.kinds import AVAILABILITY, INCIDENT
from trainingclusters.api.source import DEFAULT_STALE_AFTER, SourceSpec
from trainingclusters.model.base import API_VERSION, duration, stamp
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.simulator.world import PROJECT, REGION

YEAR = timedelta(days=365)
CLUSTERS, OUTAGES_EACH, DESIRED = 100, 100, 1024
# A year has at least one stretch for each month, and each restart of the operator adds one.
STRETCHES_EACH = 24
STOPPED_CLUSTERS = 1000
SPEED_UP = 30
"""How many times shorter every timer is while idle writes are counted. The default interval becomes 1 s."""

REPORT_TARGET, IDLE_TARGET, STOP_TARGET = 5, 10, 20

_Span = tuple[datetime, datetime]


def _outages(start: datetime, chance: random.Random) -> list[_Span]:
    """Those of one cluster in a year. Each lasts up to 20 hours, and some overlap."""
    starts = (start + timedelta(seconds=chance.randrange(364 * 86_400)) for _ in range(OUTAGES_EACH))
    return [(each, each + timedelta(seconds=chance.randint(60, 72_000))) for each in starts]


def _stretch(cluster: str, span: _Span, outages: list[_Span]) -> dict[str, Any]:
    start, end = span
    changes = {start, *(each for outage in outages for each in outage if start < each < end)}
    steps = [
        {
            "time": stamp(each),
            "model": "B200",
            "state": "Running",
            "desired": DESIRED,
            "present": DESIRED,
            "ready": DESIRED - 8 * sum(down <= each < up for down, up in outages),
        }
        for each in sorted(changes)
    ]
    spec = {
        "provider": "Vertex",
        "project": PROJECT,
        "location": REGION,
        "clusterId": cluster,
        "source": "bench",
        "startTime": stamp(start),
        "observedUntil": stamp(end),
        "steps": steps,
    }
    metadata = {"name": f"{cluster}-{start:%Y%m%d%H%M%S}"}
    return {"apiVersion": API_VERSION, "kind": AVAILABILITY.name, "metadata": metadata, "spec": spec}


def _store_year(stage: Stage, start: datetime) -> int:
    """Stores stretches and the incidents that match them. Returns the lost accelerator-seconds."""
    chance, lost = random.Random(0), 0
    spans = list(pairwise(start + YEAR * index / STRETCHES_EACH for index in range(STRETCHES_EACH + 1)))
    for cluster in (f"c{number}" for number in range(CLUSTERS)):
        outages = _outages(start, chance)
        lost += sum(8 * int((up - down).total_seconds()) for down, up in outages)
        incidents = (stored_record(cluster, node, *each, chance) for node, each in enumerate(outages))
        stretches = (_stretch(cluster, each, outages) for each in spans)
        stage.send_all("POST", ((INCIDENT.path(NAMESPACE), each) for each in incidents))
        stage.send_all("POST", ((AVAILABILITY.path(NAMESPACE), each) for each in stretches))
    return lost


def year() -> Iterator[Row]:
    with new_stage() as stage:
        start = datetime.now(UTC).replace(microsecond=0) - YEAR
        lost = _store_year(stage, start)
        command = [sys.executable, "-m", "trainingclusters", "report", f"--since={stamp(start)}"]
        what = f"{CLUSTERS} clusters, each with {STRETCHES_EACH} stretches and {OUTAGES_EACH} incidents"
        for form, flags in (("as a table", []), ("as JSON", ["-o", "json"])):
            began = time.monotonic()
            done = subprocess.run(
                [*command, *flags], env=confined_env(stage.plane, stage.sim), capture_output=True, check=True
            )
            took = time.monotonic() - began
            yield f"`report` for a year of {what}, {form}, by the clock, s", against(took, REPORT_TARGET)
        began = time.monotonic()
        for kind in (INCIDENT, AVAILABILITY):
            stage.client.get(kind.path(NAMESPACE), timeout=60).raise_for_status()
        yield "What the API server alone takes to list those records, s", f"{time.monotonic() - began:.1f}"
        rows = json.loads(done.stdout)["clusters"]
        causes = [each for row in rows for each in row["causes"] if each["cause"] == "HostError"]
        if sum(each["acceleratorSeconds"] for each in causes) != lost:
            raise RuntimeError("The report does not match every stretch with its incidents.")


def _add_fleet(stage: Stage, clusters: int, **spec: Any) -> None:
    for number in range(clusters):
        stage.sim.add_cluster("Vertex", f"c{number}", nodes=16)
    source = manifests.source("bench", "Vertex", **spec)
    stage.plane.apply(manifests.secret("bench", stage.sim.access.google_key()), source)


def idle() -> Iterator[Row]:
    """A real operator idles for two hours of a faster clock: each of its default periods is shortened."""
    defaults = SourceSpec.model_validate({"provider": "Vertex", "project": PROJECT, "locations": [REGION]})
    periods = {
        "interval": duration(defaults.interval),
        "detailsInterval": duration(defaults.details_interval),
        "staleAfter": DEFAULT_STALE_AFTER,
    }
    program = (
        f"from trainingclusters.api import availability; availability.REWRITE_AFTER /= {SPEED_UP}\n"
        "from trainingclusters.cli.main import main; main()"
    )
    with new_stage() as stage:
        _add_fleet(
            stage,
            CLUSTERS,
            **{name: f"{each.total_seconds() / SPEED_UP:.0f}s" for name, each in periods.items()},
        )
        stage.operator(f"--max-requests-per-second={5 * SPEED_UP}", program=("-c", program))
        stage.await_count(AVAILABILITY, CLUSTERS)
        time.sleep(10)  # The window then starts and ends clear of the writes that are a whole hour later.
        before = stage.writes(), stage.writes(AVAILABILITY)
        time.sleep(2 * REWRITE_AFTER.total_seconds() / SPEED_UP)
        total, added = stage.writes() - before[0], stage.writes(AVAILABILITY) - before[1]
        if not added:
            raise RuntimeError("No stretch was written again, so its timer was not shortened.")
        yield (
            f"Idle writes in two hours of {CLUSTERS} clusters, with timers {SPEED_UP} times shorter:"
            " stretches / others",
            f"{added:,.0f} / {total - added:,.0f}",
        )
        yield "What the stretches add to the others, %", against(100 * added / (total - added), IDLE_TARGET)


def stop() -> Iterator[Row]:
    with new_stage() as stage:
        _add_fleet(stage, STOPPED_CLUSTERS)
        operator = stage.operator("--leader-elect")
        stage.await_count(AVAILABILITY, STOPPED_CLUSTERS)
        began = time.monotonic()
        code = operator.stop(grace=POD_GRACE_SECONDS)
        took = time.monotonic() - began
        left = sum("open" in each["spec"] for each in stage.objects(AVAILABILITY))
        if code or left:
            raise RuntimeError(
                f"After {took:.1f} s the exit code was {code}, and {left} stretches were open."
            )
        yield (
            f"A clean stop that closes the stretches of {STOPPED_CLUSTERS:,} clusters, s",
            against(took, STOP_TARGET),
        )


CASES = {"availability report": year, "availability idle": idle, "availability stop": stop}
