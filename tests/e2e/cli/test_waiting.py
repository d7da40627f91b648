import pytest

from tests.cli.samples import at, condition
from tests.proxy import Proxy
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.api.names import REFRESH_ANNOTATION
from trainingclusters.cli.loading import waiting

LLM = "s-us-central1-llm"
STALLED = [condition("Ready", "False", "NotFound"), condition("Stalled", reason="NotFound")]


def between_reads(monkeypatch, *actions):
    """Does one action before each of the command's reads of the object."""
    pending, get_cluster = list(actions), waiting.get_cluster

    async def scripted(kube, target):
        if pending:
            pending.pop(0)()
        return await get_cluster(kube, target)

    monkeypatch.setattr(waiting, "get_cluster", scripted)
    return pending


@pytest.mark.parametrize(
    ("status", "why"),
    [
        ({"validUntil": at(seconds=-1)}, "expired"),
        ({"validUntil": None}, "has no validUntil"),
        ({"observedGeneration": 0}, "generation 0"),
        ({"conditions": [condition("Ready", observedGeneration=0)]}, "Running"),
        ({"conditions": [condition("Ready", "Unknown", "Suspended")]}, "Suspended"),
        ({"conditions": []}, "no Ready condition"),
        ({"conditions": STALLED, "validUntil": at(seconds=-1)}, "expired"),
        ({"conditions": STALLED, "observedGeneration": 0}, "generation 0"),
    ],
)
def test_wait_believes_neither_ready_nor_stalled_of_an_old_status(bench, status, why):
    bench.put(**status)
    error = bench.error("wait", "llm", "--timeout=0")
    assert error.startswith("error: Timed out")
    assert why in error


def test_wait_fails_fast_on_stalled(bench):
    bench.put(conditions=STALLED)
    assert "llm is stalled. NotFound" in bench.error("wait", "llm", "--timeout=24h", code=3)


def test_wait_outlasts_a_missing_object_and_an_outage(bench, monkeypatch):
    with Proxy(bench.site.plane) as proxy:
        pending = between_reads(
            monkeypatch,
            lambda: None,
            lambda: bench.site.declare("llm", "llm"),
            lambda: (proxy.refuse(True), proxy.cut()),
            bench.put,
            lambda: proxy.refuse(False),
        )
        assert bench.json("wait", "llm", "-n", bench.site.namespace, "--kubeconfig", proxy.kubeconfig)[
            "cluster"
        ]["ready"]
    assert not pending


def test_refresh_returns_what_was_read_after_it_asked(plugin):
    llm = plugin.sim.add_cluster("Vertex", "llm", nodes=2)
    plugin.site.source(interval="1h")
    plugin("wait", LLM)
    llm.fail_node(0)
    assert "1/2 nodes" in plugin("refresh", LLM).stdout
    with plugin.sim.outage("Vertex"):
        assert f"could not read {LLM}. ProviderUnavailable" in plugin.error("refresh", LLM)


def test_refresh_says_at_once_that_nothing_will_answer(bench):
    bench.put()
    assert "no TrainingClusterSource s" in bench.error("refresh", "llm", "--timeout=24h")
    bench.site.source(suspend=True)
    assert "suspended" in bench.error("refresh", "llm", "--timeout=24h")
    bench.site.edit(suspend=False, locations=["us-east4"])
    assert "does not list us-central1" in bench.error("refresh", "llm", "--timeout=24h")
    assert "annotations" not in bench.site.all()["llm"]["metadata"]


def test_refresh_takes_a_later_request_for_an_answer_but_not_an_earlier_one(bench, monkeypatch):
    def request(token):
        bench.site.patch(CLUSTER, "llm", {"metadata": {"annotations": {REFRESH_ANNOTATION: token}}})
        bench.put(lastHandledReconcileAt=token)

    bench.site.source()
    bench.put()
    between_reads(monkeypatch, lambda: request("earlier"), lambda: request("earlier"))
    assert "Check that the operator is running" in bench.error("refresh", "llm", "--timeout=200ms")
    between_reads(monkeypatch, lambda: None, lambda: request("later"))
    assert "was read" in bench("refresh", "llm").stdout
