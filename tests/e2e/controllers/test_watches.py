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


def test_a_deletion_during_a_gap_in_the_watch_is_noticed_at_once(lone_site):
    site = lone_site
    site.source("doomed")
    with Proxy(site.plane) as proxy:
        site.start(kubeconfig=proxy.kubeconfig)
        site.reason("doomed", "Succeeded", SOURCE)
        assert site.samples("source_ready", source="doomed")
        proxy.refuse(True)
        proxy.cut()
        site.delete(SOURCE, "doomed")
        site.plane.forget_history()
        proxy.refuse(False)
        eventually(lambda: not site.samples("source_ready", source="doomed"))
