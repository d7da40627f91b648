import pytest

from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, SOURCE

LLM = "s-us-central1-llm"


def uids(site):
    return {name: found["metadata"]["uid"] for name, found in site.all().items()}


def test_a_discovered_object_has_our_labels_and_the_template_and_nothing_else(site):
    tracking = {"app.kubernetes.io/instance": "platform"}
    site.source(discovery={"template": {"labels": {"team": "a"}, "readiness": {"minReadyNodes": "50%"}}})
    site.patch(
        SOURCE,
        "s",
        {"metadata": {"labels": tracking, "annotations": {"argocd.argoproj.io/tracking-id": "x"}}},
    )
    site.sim.add_cluster("Vertex", "llm", labels=tracking)
    found = site.reason(LLM, "Running")
    assert found["metadata"]["labels"] == {
        "team": "a",
        "trainingclusters.dev/source": "s",
        "trainingclusters.dev/provider": "Vertex",
        "trainingclusters.dev/location": "us-central1",
    }
    assert found["metadata"]["annotations"] == {"argocd.argoproj.io/ignore-resource-updates": "true"}
    assert "finalizers" not in found["metadata"]

    site.edit(discovery={"template": {"readiness": {"minReadyNodes": 99}}})
    site.polls()
    assert site.get(LLM)["spec"]["readiness"] == {"minReadyNodes": "50%"}
    site.delete(CLUSTER, LLM)
    site.reason(LLM, "InsufficientCapacity")
    site.delete(SOURCE, "s")
    eventually(lambda: not site.all())


def test_narrowing_a_source_prunes_nothing(site):
    site.sim.add_cluster("Vertex", "llm")
    gone = site.sim.add_cluster("Vertex", "gone", labels={"team": "a"})
    site.sim.add_cluster("Vertex", "east", location="us-east4")
    site.source(locations=["us-central1", "us-east4"], discovery={"pruneAfter": "0s"})
    before = eventually(lambda: len(found := uids(site)) == 3 and found)

    site.edit(locations=["us-central1"], matchLabels={"team": "a"})
    site.sim.add_cluster("Vertex", "foreign")
    site.reason("s-us-east4-east", "InvalidSpec")
    assert "remote" not in site.reason(LLM, "InvalidSpec").status
    site.edit(discovery={"enabled": False})
    site.reason("s", "Succeeded", SOURCE)
    site.sim.remove_cluster(gone)
    site.reason("s-us-central1-gone", "NotFound")
    site.polls(3)
    assert uids(site) == before


BAD_LISTINGS = {
    "503": (503, {}),
    "403": (403, {}),
    "html": ("html", {}),
    "second page": (500, {"page": 2}),
    "empty": ("empty", {"action": "list"}),
    "empty everywhere": ("empty", {}),
    "html 404": (404, {"body": "<html>Not Found</html>"}),
    "unreachable": ("unreachable", {"action": "list"}),
}


def test_no_bad_listing_deletes_anything(site):
    """Each fault strikes a project of its own, so that they all run at once."""
    site.sim.options.page_size = 1
    cases = [
        (provider, *fault) for provider in ("Vertex", "ClusterDirector") for fault in BAD_LISTINGS.values()
    ]
    site.secret("key", site.sim.access.google_key())
    for index, (provider, _, _) in enumerate(cases):
        for name in ("one", "two"):
            site.sim.add_cluster(provider, name, project=f"p{index}", nodes=1)
        spec = {"secretRef": {"name": "key"}, "discovery": {"pruneAfter": "0s"}, "details": []}
        site.source(f"s{index}", provider, project=f"p{index}", **spec)
    eventually(lambda: sum(each.status.get("ready", 0) for each in site.all().values()) == 2 * len(cases))
    before = uids(site)

    faults = [site.sim.fail(how, project=f"p{index}", **rule) for index, (_, how, rule) in enumerate(cases)]
    eventually(lambda: all(fault.hits >= 4 for fault in faults))
    assert uids(site) == before
    assert {each.status["state"] for each in site.all().values()} == {"Running"}


@pytest.mark.parametrize("provider", ["Vertex", "ClusterDirector"])
def test_a_malformed_cluster_affects_no_other(site, provider):
    clusters = {name: site.sim.add_cluster(provider, name) for name in ("llm", "odd", "third")}
    clusters["odd"].update(malformed=True)
    site.source(provider=provider)
    site.reason("s-us-central1-odd", "InvalidResponse")
    source = site.reason("s", "ClustersFailing", SOURCE, of="Degraded")
    assert "us-central1/odd cannot be read" in source.condition("Degraded")["message"]
    assert source.says("Ready") == ("True", "Succeeded")
    clusters["llm"].set_phase("updating")
    site.reason(LLM, "Updating")
    site.reason("s-us-central1-third", "Running")
    clusters["odd"].update(malformed=False)
    site.reason("s", "AsExpected", SOURCE, of="Degraded")


def test_a_name_that_is_taken_is_reported_and_left_alone(site):
    site.sim.add_cluster("Vertex", "llm")
    site.declare(LLM, "another")
    site.source()
    degraded = site.reason("s", "ClustersFailing", SOURCE, of="Degraded").condition("Degraded")
    assert f"TrainingCluster {LLM} mirrors something else" in degraded["message"]
    site.delete(CLUSTER, LLM)
    site.reason(LLM, "Running")
    site.reason("s", "AsExpected", SOURCE, of="Degraded")


def test_a_namespace_can_go_after_the_operator_has(own_site):
    own_site.sim.add_cluster("Vertex", "llm")
    own_site.source(nodeObjects=True)
    own_site.start()
    own_site.reason(LLM, "Running")
    assert own_site.operator.stop() == 0
    own_site.kubectl("delete", "namespace", own_site.namespace, "--timeout=90s")
    assert own_site.client.get(f"/api/v1/namespaces/{own_site.namespace}").status_code == 404
