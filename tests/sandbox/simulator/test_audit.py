from datetime import timedelta

from tests.sandbox.simulator.calls import entries


def test_entries_are_filtered_ordered_and_outlive_their_cluster(sim, clock, google):
    llm = sim.add_cluster("ClusterDirector", "llm")
    llm.audit("create")
    clock.now += timedelta(minutes=10)
    llm.audit("update", error="Quota exceeded")
    llm.audit("delete")
    sim.remove_cluster(llm)
    sim.add_cluster("Vertex", "other").audit("create")
    wanted = r'protoPayload.methodName=~"\.(Create|Update|Delete)Cluster$" timestamp>="2026-03-01T12:05:00Z"'
    found = entries(google, filter=wanted, orderBy="timestamp desc").json()["entries"]
    assert [(e["protoPayload"]["methodName"].rpartition(".")[2], e["severity"]) for e in found] == [
        ("DeleteCluster", "NOTICE"),
        ("DeleteCluster", "NOTICE"),
        ("UpdateCluster", "ERROR"),
    ]


def test_an_empty_page_can_carry_a_token(sim, google):
    sim.add_cluster("Vertex", "llm").audit("create")
    sim.options.logging_empty_pages = 1
    first = entries(google).json()
    assert list(first) == ["nextPageToken"]
    assert entries(google, pageToken=first["nextPageToken"], filter="severity=ERROR").status_code == 400
    assert len(entries(google, pageToken=first["nextPageToken"]).json()["entries"]) == 2


def test_the_quota_is_sixty_calls_a_minute_in_each_project(clock, google):
    assert [entries(google).status_code for _ in range(61)] == [200] * 60 + [429]
    assert entries(google, resourceNames=["projects/other"]).status_code == 200
    clock.now += timedelta(minutes=1)
    assert entries(google).status_code == 200
