from tests.e2e.site import Site, eventually
from trainingclusters.api.kinds import KINDS

LLM = "s-us-central1-llm"
RESOURCES = ",".join(
    [*(f"{kind.plural}{sub}" for kind in KINDS for sub in ("", "/status")), "secrets", "events"]
)


def test_a_namespace_that_is_gone_or_has_lost_its_role_stops_no_other(own_site):
    site = own_site
    other = Site(plane=site.plane, client=site.client, sim=site.sim, namespace=f"{site.namespace}-b")
    site.kubectl("create", "namespace", other.namespace)
    site.kubectl("create", "serviceaccount", "operator")
    account = f"{site.namespace}:operator"
    site.grant("operator", RESOURCES, "*", account)
    site.sim.add_cluster("Vertex", "llm")
    for each in (site, other):
        each.source()

    kubeconfig = site.plane.kubeconfig_for(site.namespace, "operator")
    operator = site.start(f"--namespace={other.namespace}", "--namespace=gone", kubeconfig=kubeconfig)
    site.reason(LLM, "Running")

    def refused():
        return {each.labels["resource_namespace"] for each in site.samples("namespace_refused")}

    assert refused() == {other.namespace, "gone"}
    assert operator.log.read_text().count(f"Namespace {other.namespace} is not served") == 1

    other.grant("operator", RESOURCES, "*", account)
    other.reason(LLM, "Running")
    eventually(lambda: refused() == {"gone"})
    other.clear()
