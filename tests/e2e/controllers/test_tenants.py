"""What admission or an object's metadata does in one namespace is that namespace's alone."""

from tests.e2e.site import eventually
from tests.support.webhook import Webhook
from trainingclusters.api.kinds import CLUSTER, SOURCE

# Each of these is also how the API server tells of a fault of the installation, or of a race.
DENIALS = {
    "old-crd": (400, 'strict decoding error: unknown field "status.nodesStatus"'),
    "login": (401, "Unauthorized"),
    "gone": (404, "the server could not find the requested resource"),
    "race": (409, "the object has been modified"),
    "invalid": (422, 'unknown field "spec.clusterId"\x1b[2J\n' + "x" * 100_000),
}
WARNINGS = [f"{number:x}" for number in range(1300)]


def test_nothing_that_a_webhook_says_is_taken_for_more_than_a_refusal(site):
    def review(request):
        name = request["name"].removeprefix("s-us-central1-")
        if name not in DENIALS:
            return {"allowed": True, "warnings": WARNINGS}
        return {"allowed": False, "status": dict(zip(("code", "message"), DENIALS[name], strict=True))}

    for name in (*DENIALS, "warned"):
        site.sim.add_cluster("Vertex", name)
    resources = [CLUSTER.plural, f"{CLUSTER.plural}/status"]
    with Webhook(site.plane, site.namespace, review, resources=resources):
        site.source()
        site.reason("s-us-central1-warned", "Running")
        source = site.until("s", lambda found: found.says("Degraded")[0] == "True", SOURCE)
        assert "denied the request" in source.condition("Degraded")["message"]
        assert source.says("Ready") == ("True", "Succeeded")
        assert list(site.all()) == ["s-us-central1-warned"]
    for name in DENIALS:
        site.reason(f"s-us-central1-{name}", "Running")


def test_managed_fields_nested_thousands_deep_stop_neither_a_watch_nor_a_start(own_site):
    site, fields = own_site, '{"f:a":' * 3000 + "{}" + "}" * 3000
    entry = '"manager":"m","operation":"Update","apiVersion":"trainingclusters.dev/v1alpha1"'

    def deepen(name):
        reply = site.client.patch(
            SOURCE.path(site.namespace, name),
            headers={"Content-Type": "application/merge-patch+json"},
            content=f'{{"metadata":{{"managedFields":[{{{entry},"fieldsType":"FieldsV1","fieldsV1":{fields}}}]}}}}',
        )
        assert reply.text.count('"f:a"') == 3000

    site.source("listed")
    site.source("watched")
    deepen("listed")
    site.start()
    deepen("watched")
    site.source("after")
    eventually(lambda: [each.value for each in site.samples("source_ready")] == [1, 1, 1])
    assert "RecursionError" not in site.operator.log.read_text()
