"""One remote cluster has one set of records, and two have two, whatever their sources call them."""

from asyncio import sleep
from datetime import timedelta

import pytest

from tests.controllers.conftest import FakeProvider
from tests.controllers.rig import START, failed, node, snapshot
from trainingclusters import clock
from trainingclusters.api.incident import IncidentSpec
from trainingclusters.api.kinds import NODE
from trainingclusters.cli.loading.records import IncidentRecord, group_into_outages, without_duplicates
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import Remote
from trainingclusters.providers.errors import ProviderUnavailable
from trainingclusters.sandbox import manifests

pytestmark = pytest.mark.looptime

IN_PROJECT_1 = Remote(name="projects/1/locations/us-central1/clusters/llm")


def cluster(remote, *down):
    return snapshot([(failed if n in down else node)(n) for n in range(2)], remote=remote)


def records(controller, *fields):
    """The incidents of nodes, or all incidents if their type is asked for."""
    specs = (body["spec"] for body in controller.api.incidents.values())
    wanted = (each for each in specs if "type" in fields or "nodeName" in each)
    return [tuple(each.get(name) for name in ("state", *fields)) for each in wanted]


def store(controller, name, *, days_ago=1, **fields):
    """An open record as the last release wrote it."""
    start = stamp(START - timedelta(days=days_ago))
    spec = {"type": "Failure", "state": "Open", "nodeName": "n0", "signals": ["Nodes"], "startTime": start}
    metadata = {"namespace": "default", "name": name, "uid": name, "resourceVersion": "0"}
    controller.api.incidents[name] = {"metadata": metadata, "spec": spec | fields}


def by_number(controller):
    controller.api.create(manifests.source("number", "Vertex", project="1", secretRef=None, details=[]))


async def test_a_project_by_id_and_by_number_has_one_record_through_a_restart(controller):
    controller.provider.clusters["llm"] = cluster(IN_PROJECT_1, 0)
    by_number(controller)
    await controller.restart()
    assert records(controller, "project") == [("Open", "1")]
    await controller.start()
    await sleep(60)
    assert records(controller, "project") == [("Open", "demo-project")]
    await controller.restart()
    controller.provider.clusters["llm"] = cluster(IN_PROJECT_1, 1)
    await sleep(60)
    assert records(controller, "nodeName", "outcome", "projectNumber") == [
        ("Closed", "n0", "Recovered", "1"),
        ("Open", "n1", None, "1"),
    ]
    for name in ("s", "number"):
        assert [
            each["recentFailures"] for each in controller.status(f"{name}-us-central1-llm")["nodesStatus"]
        ] == [1, 1]
    controller.provider.error = ProviderUnavailable("Down.")
    await sleep(600)
    assert records(controller, "type").count(("Open", "Unobserved")) == 1


async def test_stored_records_of_one_outage_under_both_spellings_become_one_outage(controller):
    where = {"provider": "Vertex", "location": "us-central1", "clusterId": "llm"}
    store(controller, "first", days_ago=2, project="1", **where)
    store(controller, "second", project="demo-project", **where)
    controller.provider.clusters["llm"] = cluster(IN_PROJECT_1, 0)
    by_number(controller)
    await controller.start()
    await sleep(60)
    handed_over = stamp(START - timedelta(days=1))
    assert records(controller, "endTime", "continued") == [
        ("Closed", handed_over, None),
        ("Open", None, True),
    ]


async def test_an_open_record_outlasts_a_later_closed_one_under_the_other_spelling(controller):
    where = {"provider": "Vertex", "location": "us-central1", "clusterId": "llm"}
    end = stamp(START - timedelta(hours=47))
    store(controller, "first", days_ago=3, project="1", **where)
    store(controller, "second", days_ago=2, project="demo-project", state="Closed", endTime=end, **where)
    controller.provider.clusters["llm"] = cluster(IN_PROJECT_1, 0)
    by_number(controller)
    await controller.start()
    await controller.restart()
    await sleep(60)
    (outage,) = group_into_outages(stored(controller), clock.now())
    shown = [each.spec for each in without_duplicates(outage.records, clock.now())]
    assert sorted((each.start_time, each.end) for each in shown) == [
        (START - timedelta(days=3), START - timedelta(hours=47)),
        (START - timedelta(hours=47), None),
    ]


async def test_a_past_outage_under_both_spellings_is_one_failure(controller):
    ended = {"state": "Closed", "endTime": stamp(START - timedelta(hours=20)), "outcome": "Recovered"}
    for project in ("1", "demo-project"):
        store(
            controller,
            project,
            provider="Vertex",
            project=project,
            location="us-central1",
            clusterId="llm",
            **ended,
        )
    controller.provider.clusters["llm"] = cluster(IN_PROJECT_1)
    by_number(controller)
    await controller.start()
    await sleep(60)
    assert controller.status()["nodesStatus"][0]["recentFailures"] == 1


def stored(controller):
    bodies = controller.api.incidents.items()
    return [
        IncidentRecord("default", name, IncidentSpec.model_validate(body["spec"])) for name, body in bodies
    ]


def accounts(controller, **clusters):
    """Creates TIR sources that each have a provider of their own, with a cluster 42."""
    providers = {}
    for number, (name, each) in enumerate(clusters.items()):
        providers[number] = FakeProvider()
        providers[number].clusters = {"42": each}
        controller.api.objects[f"/api/v1/namespaces/default/secrets/{name}"] = {"data": {}}
        controller.api.create(manifests.source(name, "TIR", details=[], tir={"activeIam": number}))
    controller.provider.reader = lambda *, spec, **_: providers[spec.tir.active_iam]
    return list(providers.values())


async def test_two_accounts_with_one_cluster_id_have_records_of_their_own(controller):
    ours, theirs = (Remote(name="x", uid="42", fingerprint=each) for each in "ab")
    first, second = accounts(controller, one=cluster(ours, 0), two=cluster(theirs, 0))
    await controller.restart()
    assert sorted(records(controller, "fingerprint")) == [("Open", "a"), ("Open", "b")]
    first.error, second.clusters["42"] = ProviderUnavailable("Down."), cluster(theirs)
    await sleep(600)
    await controller.restart()
    assert sorted(records(controller, "fingerprint", "type")) == [
        ("Closed", "b", "Failure"),
        ("Open", "a", "Failure"),
        ("Open", "a", "Unobserved"),
    ]


async def test_a_stored_record_without_a_fingerprint_goes_on(controller):
    store(controller, "old", provider="TIR", location="Delhi", clusterId="42")
    remote = Remote(name="x", uid="42", fingerprint="a")
    (provider,) = accounts(controller, one=cluster(remote, 0))
    await controller.restart()
    assert records(controller, "fingerprint") == [("Open", "a")]
    provider.clusters["42"] = cluster(remote)
    await sleep(60)
    assert records(controller, "outcome") == [("Closed", "Recovered")]


@pytest.mark.parametrize("down_in", "ab")
@pytest.mark.parametrize("slow", [0, 2])
async def test_a_stored_record_goes_to_the_account_whose_node_is_down(controller, down_in, slow):
    def clusters(*, fingerprints):
        for each in "ab":
            remote = Remote(name="x", uid="42", fingerprint=each if fingerprints else None)
            yield cluster(remote, *[0] * (each == down_in))

    providers = accounts(controller, **dict(zip(("one", "two"), clusters(fingerprints=False), strict=True)))
    await controller.restart()
    await sleep(600)
    await controller.stop()
    ((_, began),) = records(controller, "startTime")
    for provider, each in zip(providers, clusters(fingerprints=True), strict=True):
        provider.clusters["42"] = each
    providers[1].slow = {"42": slow} if slow else {}
    await controller.restart()
    await sleep(120)
    assert records(controller, "type", "fingerprint", "startTime") == [("Open", "Failure", down_in, began)]


async def test_an_account_that_lacks_a_declared_id_says_nothing_of_another_accounts_cluster(controller):
    remote = Remote(name="x", uid="42", fingerprint="a")
    one, two = accounts(controller, one=cluster(remote, 0), two=cluster(remote))
    two.clusters = {}
    controller.api.create(manifests.cluster("gate", "two", "42", location="Delhi"))
    await controller.restart()
    await sleep(60)
    one.error = ProviderUnavailable("Down.")
    await sleep(900)
    assert records(controller, "type", "fingerprint") == [
        ("Open", "Failure", "a"),
        ("Open", "Unobserved", "a"),
    ]


async def test_two_nodes_of_one_name_each_keep_an_object(controller):
    controller.provider.clusters = {"a": cluster(IN_PROJECT_1), "b": cluster(IN_PROJECT_1, 0)}
    await controller.start(nodeObjects=True)

    def objects():
        bodies = (each for each in controller.api.objects.values() if each["kind"] == NODE.name)
        return {
            each["metadata"]["name"]: (each["spec"]["clusterId"], each["status"]["health"]) for each in bodies
        }

    before = objects()
    assert sorted(before.values()) == [
        ("a", "Healthy"),
        ("a", "Healthy"),
        ("b", "Healthy"),
        ("b", "Unhealthy"),
    ]
    assert {"s-us-central1-n0", "s-us-central1-n1"} < before.keys()
    await controller.restart()
    await sleep(60)
    assert objects() == before
