"""The bounds here follow from the Lease's timing, and not from speed."""

import time
from signal import Signals

from tests.e2e.site import eventually

LLM = "s-us-central1-llm"


def holder(site):
    reply = site.client.get(
        f"/apis/coordination.k8s.io/v1/namespaces/{site.namespace}/leases/trainingclusters"
    )
    return reply.json().get("spec", {}).get("holderIdentity")


def takeover(site, action):
    """The seconds from `action` until another replica holds the Lease."""
    before, started = holder(site), time.monotonic()
    action()
    eventually(lambda: holder(site) not in (before, None))
    return time.monotonic() - started


def test_one_writer_through_a_freeze_a_clean_stop_and_a_crash(own_site):
    site = own_site
    flags = ("--leader-elect", f"--leader-election-namespace={site.namespace}")
    llm = site.sim.add_cluster("Vertex", "llm")
    site.source(details=[])
    first = site.start(*flags)
    site.reason(LLM, "Running")
    second = site.start(*flags)
    assert [site.samples("leader", each)[0].value for each in (first, second)] == [1, 0]
    assert site.samples("cluster_ready", second) == []

    # The leader is frozen with a reply in flight, which is out of date when it thaws.
    llm.set_phase("updating")
    site.reason(LLM, "Updating")
    eventually(lambda: len(site.events("StateChanged")) == 1)
    with site.sim.lock:
        llm.set_phase("running")
        slow = site.sim.fail("delay", service="aiplatform", delay=2, times=1)
    eventually(lambda: slow.hits)
    writes = site.writes(first)
    assert site.writes(second) == 0
    llm.set_phase("error")
    assert takeover(site, lambda: first.signal(Signals.SIGSTOP)) < 20
    version = site.reason(LLM, "ClusterError").version
    first.signal(Signals.SIGCONT)
    eventually(lambda: site.samples("leader", first)[0].value == 0)
    site.polls()
    assert (site.writes(first), site.get(LLM).version) == (writes, version)

    # Too soon for the Lease to have expired, so it was given up. `make bench` has the exact time.
    assert takeover(site, lambda: second.signal(Signals.SIGTERM)) < 12
    assert second.wait(30) == 0
    llm.set_phase("running")
    site.reason(LLM, "Running")

    site.start(*flags)
    assert takeover(site, lambda: first.signal(Signals.SIGKILL)) < 20
    llm.set_phase("stopping")
    site.reason(LLM, "Stopping")
