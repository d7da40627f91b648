"""After a restore or an orphaning delete, what discovery made has an owner again, and nothing else does."""

import json

from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, KINDS, NODE, SOURCE

LLM = "s-us-central1-llm"
SPEC = {"nodeObjects": True, "details": [], "discovery": {"pruneAfter": "1s"}}


def owners(site):
    found = {**site.all(CLUSTER), **site.all(NODE)}
    return {
        name: [each["uid"] for each in it["metadata"].get("ownerReferences", ())]
        for name, it in found.items()
    }


def backed_up(site):
    """Lets discovery run, takes everything away, and returns it as a backup without owners has it."""
    site.source(**SPEC)
    eventually(lambda: len(owners(site)) == 2)
    objects = [(kind, each) for kind in (CLUSTER, NODE) for each in site.all(kind).values()]
    site.delete(SOURCE, "s")
    eventually(lambda: not owners(site))
    kept = ("name", "labels", "annotations")
    return [
        (kind, each | {"metadata": {key: each["metadata"][key] for key in kept}}) for kind, each in objects
    ]


def restore(site, kind, body):
    site.client.post(kind.path(site.namespace), json=body).raise_for_status()


def test_a_restored_fleet_is_updated_and_pruned(site):
    llm = site.sim.add_cluster("Vertex", "llm", nodes=1, login_nodes=0)
    for kind, body in backed_up(site):
        restore(site, kind, body)
    uid = site.get(LLM)["metadata"]["uid"]
    site.source(**SPEC)
    owner = site.get("s", SOURCE)["metadata"]["uid"]
    eventually(lambda: list(owners(site).values()) == [[owner]] * 2)
    llm.fail_node(0)
    site.until(f"{LLM}-gpu-0", lambda tn: tn.status["health"] == "Unhealthy", NODE)
    assert site.get(LLM)["metadata"]["uid"] == uid
    site.sim.remove_cluster(llm)
    eventually(lambda: not owners(site))


def test_an_orphaning_delete_keeps_the_objects_for_the_next_source(site):
    site.sim.add_cluster("Vertex", "llm", nodes=8)
    site.source(**SPEC)
    eventually(lambda: len(owners(site)) == 10)
    site.kubectl("delete", "tcs", "s", "--cascade=orphan")
    assert list(owners(site).values()) == [[]] * 10
    site.source(**SPEC)
    owner = site.get("s", SOURCE)["metadata"]["uid"]
    eventually(lambda: list(owners(site).values()) == [[owner]] * 10)


def test_a_discovered_object_that_was_copied_into_git_is_never_adopted_or_pruned(site):
    llm = site.sim.add_cluster("Vertex", "llm", nodes=1, login_nodes=0)
    (_, body), (_, node) = backed_up(site)
    del body["status"]
    site.kubectl("apply", "-f-", input=json.dumps(body))
    restore(site, NODE, node)
    site.source(**SPEC)
    eventually(lambda: owners(site)[f"{LLM}-gpu-0"])
    site.reason(LLM, "Running")
    site.sim.remove_cluster(llm)
    site.reason(LLM, "NotFound")
    site.polls(4)
    assert owners(site) == {LLM: []}


def test_an_object_that_was_applied_over_outlives_its_source_once_it_has_no_owner(site):
    site.sim.add_cluster("Vertex", "llm", nodes=1, login_nodes=0)
    site.source(**SPEC)
    eventually(lambda: len(owners(site)) == 2)
    body = {key: site.get(LLM)[key] for key in ("apiVersion", "kind", "spec")}
    site.kubectl("apply", "-f-", input=json.dumps(body | {"metadata": {"name": LLM}}))
    patch = '{"metadata": {"ownerReferences": null}}'
    site.kubectl("patch", "trainingcluster", LLM, "--type=merge", "--patch", patch)
    site.polls(2)
    site.delete(SOURCE, "s")
    eventually(lambda: owners(site) == {LLM: []})


def test_without_the_right_to_adopt_the_source_names_the_right(own_site):
    site = own_site
    resources = ",".join(f"{kind.plural}{sub}" for kind in KINDS for sub in ("", "/status"))
    site.kubectl("create", "serviceaccount", "operator")
    site.grant("old", f"{resources},secrets,events", "get,list,watch,create,update,delete", "operator")
    site.grant("records", "trainingincidents,trainingavailabilities", "*", "operator")
    site.start(kubeconfig=site.plane.kubeconfig_for(site.namespace, "operator"))
    site.sim.add_cluster("Vertex", "llm", nodes=1, login_nodes=0)
    for kind, body in backed_up(site):
        restore(site, kind, body)
    site.source(**SPEC)
    site.until(
        "s",
        lambda tcs: 'cannot patch resource "trainingclusters"' in tcs.condition("Degraded")["message"],
        SOURCE,
    )
    site.reason(LLM, "Running")
    site.grant("new", resources, "patch", "operator")
    site.reason("s", "AsExpected", SOURCE, of="Degraded")
    assert all(owners(site).values())
