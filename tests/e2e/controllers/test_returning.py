def test_an_absence_from_before_an_outage_is_not_told_of_a_cluster_that_is_listed_again(site):
    # The declared object keeps the poller's memory of the absence alive.
    site.source(provider="ClusterDirector")
    site.declare("declared", "llm")
    site.reason("declared", "AwaitingCluster")
    with site.sim.fail(503, action="nodes"):
        with site.sim.outage("ClusterDirector"):
            site.reason("declared", "ProviderUnavailable", of="Synced")
            site.sim.add_cluster("ClusterDirector", "llm")
        discovered = site.reason("s-us-central1-llm", "ProviderUnavailable")
        assert discovered.status.get("state") != "NotFound"
    site.reason("s-us-central1-llm", "Running")
    site.reason("declared", "Running")
