"""The operator mirrors Google's own recorded replies, and not the simulator's idea of them."""

import json

from tests.e2e.site import eventually
from trainingclusters.api.kinds import SOURCE
from trainingclusters.sandbox.simulator.model import Pool

NAME = "s-us-central1-hccmax"


def test_a_recorded_cluster_director_cluster_from_create_to_delete(site, google_data):
    def recorded(name):
        return json.loads((google_data / f"captured/director.{name}.json").read_text())

    def serve(cluster, *operations):
        """No list was recorded, so each is put together from the recorded items."""
        bodies = {
            "list": {"clusters": [cluster]} if cluster else {},
            "operations": {"operations": [recorded(f"operation.{name}") for name in operations]},
        }
        with site.sim.lock:
            site.sim.clear_faults()
            for action, body in bodies.items():
                site.sim.fail("empty", service="hypercomputecluster", action=action, body=body)
            get = (
                {"how": "empty", "body": cluster} if cluster else {"how": 404, "body": recorded("error.404")}
            )
            site.sim.fail(service="hypercomputecluster", action="get", **get)

    # Nor was a nodes list, so the simulator serves the nodes that the recorded description asks for.
    from_description = {"nodes": 1, "machine_type": "n2-standard-4", "id": "nodeset1"}
    site.sim.add_cluster(
        "ClusterDirector", "hccmax", project="example-project", pools=[Pool(**from_description)]
    )
    cluster = recorded("cluster.get")

    serve(cluster, "create.started")
    site.source(provider="ClusterDirector", project="example-project", discovery={"pruneAfter": "1s"})
    site.reason(NAME, "Creating")

    serve(cluster, "create.done")
    status = site.reason(NAME, "Running").status
    assert [(pool["id"], pool["machineType"], pool["nodeCounts"]["ready"]) for pool in status["pools"]] == [
        ("login", "e2-standard-4", 1),
        ("nodeset1", "n2-standard-4", 1),
    ]
    assert (status["remote"]["labels"], status["remote"]["createTime"]) == (
        {"foo": "bar"},
        "2024-04-01T12:34:56Z",
    )
    assert status["orchestrator"]["partitions"] == [{"id": "partition1", "pools": ["nodeset1"]}]
    assert "echo hello" not in site.all_output()

    serve(cluster, "create.done", "update.started")
    site.reason(NAME, "Updating")
    serve(cluster, "create.done", "delete.started")
    site.reason(NAME, "Stopping")
    serve(None, "create.done", "delete.done")
    eventually(lambda: site.get(NAME) is None)
    eventually(lambda: site.events("Pruned"))
    assert site.get("s", SOURCE).says("Ready") == ("True", "Succeeded")
