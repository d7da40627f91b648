"""`expire` by itself. tests/e2e/deploy/test_expiry.py runs it as the chart does."""

from tests.cli.samples import at
from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.commands import expire as command
from trainingclusters.cli.commands.expire.sweep import Sweep

LLM = "s-us-central1-llm"


def expire(plugin, *flags, **options):
    return plugin("expire", f"--namespace={plugin.site.namespace}", *flags, **options)


def test_a_write_that_an_operator_makes_meanwhile_is_not_undone(bench, monkeypatch):
    bench.put(validUntil=at(seconds=-1))
    write = Sweep._write

    async def overtaken(self, kind, body):
        bench.put()
        await write(self, kind, body)

    monkeypatch.setattr(Sweep, "_write", overtaken)
    assert expire(bench).stdout == "Expired 0 objects.\n"
    assert bench.site.all()["llm"].status["ready"]


def test_an_edit_that_renews_nothing_does_not_put_it_off(bench, monkeypatch):
    bench.put(validUntil=at(seconds=-1))
    write = Sweep._write

    async def overtaken(self, kind, body):
        bench.site.patch(CLUSTER, "llm", {"metadata": {"labels": {"a": "b"}}})
        await write(self, kind, body)

    monkeypatch.setattr(Sweep, "_write", overtaken)
    assert expire(bench).stdout == f"Expired 1 object: TrainingCluster {bench.site.namespace}/llm.\n"
    assert bench.site.all()["llm"].says("Ready") == ("Unknown", "Expired")


def test_one_refusal_is_reported_and_keeps_no_other_status_from_expiring(bench):
    for name in ("frozen", "llm"):
        bench.put(name, validUntil=at(seconds=-1))
    with bench.site.refusing_status(CLUSTER, "frozen"):
        result = expire(bench, code=1)
    assert "Cannot expire TrainingCluster" in result.stderr
    assert {name: each.status["ready"] for name, each in bench.site.all().items()} == {
        "frozen": True,
        "llm": False,
    }


def test_all_spares_an_operator_that_holds_the_lease_and_one_that_runs_mends_it(bench, monkeypatch):
    site = bench.site
    monkeypatch.setattr(command, "LEASE_WAIT_SECONDS", 1)
    site.start(
        "--leader-elect", f"--leader-election-namespace={site.namespace}", "--leader-election-id=lease"
    )
    site.sim.add_cluster("Vertex", "llm")
    site.source(interval="1h")
    version = site.reason(LLM, "Running").version
    assert (
        "still holds the Lease" in expire(bench, "--all", f"--wait-for-lease={site.namespace}/lease").stderr
    )
    assert site.get(LLM).version == version
    assert LLM in expire(bench, "--all").stdout
    eventually(lambda: site.get(LLM).status["ready"])
