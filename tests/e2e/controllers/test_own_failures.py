"""What goes wrong in the operator itself, or on its machine, must not pass for good news."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE

LLM = "s-us-central1-llm"

# The operator, with a fault that lasts while the file named by its first argument exists.
FAULTY = """
import pathlib, sys
from datetime import timedelta
from trainingclusters.cli.main import main
from trainingclusters import clock
from trainingclusters.controllers.cluster import reconciler

switch, real_now, real_reconcile = pathlib.Path(sys.argv.pop(1)), clock.now, reconciler.decide_cluster

def reconcile(**facts):
    if switch.exists() and facts["spec"].cluster_id == "llm":
        raise KeyError(facts["meta"].uid)
    return real_reconcile(**facts)

if switch.name == "clock":
    clock.now = lambda: real_now() - timedelta(hours=switch.exists())
else:
    reconciler.decide_cluster = reconcile
main()
"""


def degraded_by(site, text):
    site.until("s", lambda tcs: text in tcs.condition("Degraded")["message"], SOURCE)
    assert site.get("s", SOURCE).says("Degraded") == ("True", "ClustersFailing")
    assert [each.value for each in site.samples("source_failing_objects")] == [1]


def recovered(site):
    site.reason("s", "AsExpected", SOURCE, of="Degraded")
    assert [each.value for each in site.samples("source_failing_objects")] == [0]


@pytest.mark.parametrize(("kind", "name"), [(CLUSTER, LLM), (NODE, f"{LLM}-gpu-0")], ids=["cluster", "node"])
def test_a_refused_status_is_loud(own_site, kind, name):
    site = own_site
    site.start()
    llm = site.sim.add_cluster("Vertex", "llm", nodes=1)
    site.source(nodeObjects=True, details=[])
    site.until(name, lambda found: found.status["state"] == "Running", kind)
    with site.refusing_status(kind, name):
        llm.fail_node(0)
        degraded_by(site, f"{kind.name} {name} cannot be written")
        assert site.samples("reconcile_errors_total", kind=kind.name)[0].value
        eventually(lambda: site.samples("reconcile_errors_total", kind=kind.name)[0].value > 2)
        (logged,) = (line for line in site.operator.log.read_text().splitlines() if " ERROR " in line)
        assert f"{kind.name} {site.namespace}/{name}" in logged
    recovered(site)
    site.reason(LLM, "InsufficientCapacity")


def test_a_status_that_is_refused_for_its_content_gives_way_to_a_smaller_one(own_site):
    site = own_site
    site.start()
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source()
    site.reason(LLM, "Running")
    with site.refusing_status(CLUSTER, LLM, unless="!has(object.status.nodesStatus)"):
        llm.set_phase("error")
        assert site.reason(LLM, "ReconcileFailed").status["ready"] is False
        degraded_by(site, f"TrainingCluster {LLM} cannot be written")
    site.reason(LLM, "ClusterError")


def test_a_reconcile_that_raises_is_loud_and_withdraws_the_verdict(own_site, tmp_path):
    site, bug = own_site, tmp_path / "bug"
    operator = site.start(program=["-c", FAULTY, str(bug)])
    site.started.remove(operator)  # The fixture would hold the planted bug against it.
    with operator:
        llm = site.sim.add_cluster("Vertex", "llm")
        site.sim.add_cluster("Vertex", "other")
        site.source()
        site.reason(LLM, "Running")
        bug.touch()
        llm.fail_node(0)
        degraded_by(site, f"TrainingCluster {LLM} cannot be reconciled: KeyError")
        assert site.get(LLM).says("Ready") == ("Unknown", "ReconcileFailed")
        site.reason("s-us-central1-other", "Running")
        assert f"{site.namespace}/{LLM} cannot be reconciled" in operator.log.read_text()
        bug.unlink()
        site.reason(LLM, "Running")
        recovered(site)


def test_a_clock_that_is_set_back_neither_stretches_an_outage_nor_causes_one(own_site, tmp_path):
    site, set_back = own_site, tmp_path / "clock"
    site.start(program=["-c", FAULTY, str(set_back)])
    site.sim.add_cluster("Vertex", "llm")
    site.sim.add_cluster("ClusterDirector", "well")
    site.source(staleAfter="8s")
    site.source("d", "ClusterDirector")
    site.reason(LLM, "Running")
    site.reason("d-us-central1-well", "Running")
    with site.sim.outage("Vertex"):
        site.reason(LLM, "ProviderUnavailable", of="Synced")
        set_back.touch()
        stale = site.reason(LLM, "ProviderUnavailable")
    began, ended = (
        datetime.fromisoformat(stale.condition(each)["lastTransitionTime"]) for each in ("Synced", "Ready")
    )
    assert ended - began >= timedelta(seconds=8)
    assert datetime.fromisoformat(stale.status["validUntil"]) < datetime.now(UTC) - timedelta(minutes=55)
    site.reason(LLM, "Running")
    assert site.events("ReadyChanged", "d-us-central1-well") == []
