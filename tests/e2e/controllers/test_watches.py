from tests.e2e.site import eventually
from tests.proxy import Proxy
from trainingclusters.api.kinds import SOURCE


def test_a_silent_watch_is_noticed(own_site):
    site = own_site
    site.sim.add_cluster("Vertex", "llm")
    site.source(discovery={"enabled": False})
    site.source("doomed", project="other")
    with Proxy(site.plane) as proxy:
        site.start(kubeconfig=proxy.kubeconfig)
        site.reason("doomed", "Succeeded", SOURCE)
        assert site.samples("source_ready", source="doomed")
        proxy.silence()
        site.declare("mine", "llm")
        site.delete(SOURCE, "doomed")
        site.reason("mine", "Running", timeout=90)
        eventually(lambda: not site.samples("source_ready", source="doomed"))
