import pytest
import typer
import yaml

from tests.cli import samples
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.cli import completion
from trainingclusters.cli.app import build_app
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.processes import free_port

VIEWS = ["show", "nodes", "topology", "history"]


@pytest.mark.parametrize(
    "name", ["tc/llm", "TrainingCluster/llm", "trainingcluster.trainingclusters.dev/llm"]
)
def test_a_name_may_carry_its_kind(bench, name):
    bench.put()
    assert bench.json("show", name)["cluster"]["name"] == "llm"


@pytest.mark.parametrize(
    "args",
    [
        ["show", "../secrets/s"],
        ["show", "tcs/s"],
        ["show", "llm?watch=1"],
        ["show", "llm", "-n", "a/b"],
        ["wait", "llm", "--timeout", "5"],
        ["wait", "llm", "--timeout=-1s"],
        ["history", "llm", "--since", "2026-01-31T09:00"],
        ["report", "--since", "1h", "--until", "2h"],
        ["incidents", "../secrets/s"],
        ["history", "llm", "--since", "yesterday"],
        ["usage", "llm", "--window", "2h"],
        ["usage", "llm", "--window", "1h", "--since", "2h"],
        ["usage", "llm", "--since", "400d"],
        ["node", "../secrets", "n"],
        ["pick", "--accelerators", "0"],
    ],
)
def test_a_bad_argument_is_a_usage_error(bench, args):
    assert "Invalid value" in bench(*args, code=2).stderr


@pytest.mark.parametrize("command", [*VIEWS, "usage", "refresh"])
def test_a_missing_object_is_one_line(bench, command):
    assert f"no TrainingCluster absent in namespace {bench.site.namespace}" in bench.error(command, "absent")


def test_a_bad_kubeconfig_is_one_line(bench):
    bench.put()
    closed = bench.site.plane.write_kubeconfig("closed", url=f"https://127.0.0.1:{free_port()}")
    broken = bench.directory / "broken"
    broken.write_text("token: [hunter2")
    assert "Cannot reach the API server" in bench.error("show", "llm", "--kubeconfig", closed)
    assert "not found: /absent/config" in bench.error("show", "llm", "--kubeconfig", "/absent/config")
    assert "hunter2" not in bench.error("show", "llm", "--kubeconfig", broken)
    assert "elsewhere" in bench.error("show", "llm", "--context", "elsewhere")
    bench("--context", "sandbox", f"--kubeconfig={bench.kubeconfig}", "show", "llm", KUBECONFIG=str(closed))


def test_all_namespaces_finds_one_and_refuses_two(bench, client):
    name, here = bench.site.namespace, bench.site.namespace
    bench.put(name)
    assert (
        bench.json("show", name, "-A", KUBECONFIG=str(bench.site.plane.kubeconfig))["cluster"]["namespace"]
        == here
    )
    client.post(CLUSTER.path("default"), json=manifests.cluster(name, "s", "llm")).raise_for_status()
    try:
        assert f"in each of default, {here}. Choose one with -n" in bench.error("show", name, "-A")
    finally:
        client.delete(CLUSTER.path("default", name))


@pytest.mark.parametrize("command", VIEWS)
def test_every_view_says_why_a_status_is_in_doubt(bench, command):
    bench.put()
    assert bench(command, "llm").stderr == ""
    bench.put(
        validUntil=samples.at(minutes=-1),
        conditions=[samples.condition("Ready"), samples.condition("Synced", "False", "RateLimited")],
    )
    bench.site.patch(CLUSTER, "llm", {"spec": {"readiness": {"minReadyNodes": 1}}})
    expired, older, unsynced = bench(command, "llm").stderr.splitlines()
    assert expired.startswith("Warning: The status expired at")
    assert "generation 1 of the spec, which is now at 2" in older
    assert "RateLimited" in unsynced
    document = bench.json(command, "llm")
    assert [each["reason"] for each in document["warnings"]] == ["Expired", "OlderGeneration", "NotSynced"]
    assert (document["cluster"]["ready"], document["cluster"]["current"]) == (False, False)


def test_an_object_that_no_operator_has_seen(bench):
    bench.site.declare("new", "llm")
    assert "[status not yet observed]" in bench("show", "new").stdout
    assert "cannot be seen. No operator has seen" in bench.error("nodes", "new")


def test_a_status_edited_beyond_reading_is_one_line(bench):
    bench.put(nodeCounts={"ready": -1})
    assert "nodeCounts.ready" in bench.error("show", "llm")


def test_node_objects_give_the_nodes_that_the_status_leaves_out(bench):
    # Real owners, or the garbage collector would take the objects away.
    for name in ("s", "other"):
        bench.site.source(name)
    uid = bench.site.get("s", SOURCE)["metadata"]["uid"]
    bench.put(sourceUID=uid, nodesStatus=[samples.node(0, health="Unhealthy")], nodesOmitted=2)
    result = bench("nodes", "llm")
    assert "2 of the 3 nodes are left out" in result.stderr
    assert '{"spec":{"nodeObjects":true}}' in result.stderr

    for index in (0, 1):
        bench.put_node(index, "s")
    bench.put_node(7, "s", cluster="vlm")
    bench.put_node(8, "other")
    assert "1 of the 3 nodes are left out" in (partial := bench("nodes", "llm").stderr)
    assert "not all written yet" in partial

    bench.put_node(2, "s")
    document = bench.json("nodes", "llm")
    assert (document["omitted"], document["warnings"]) == (0, [])
    found = [(each["name"], each["health"], each["zone"]) for each in document["items"]]
    assert found == [(f"gpu-{at}", "Healthy" if at else "Unhealthy", "us-central1-a") for at in range(3)]


def test_a_viewer_who_may_only_get_clusters(bench):
    site = bench.site
    site.kubectl("create", "serviceaccount", "viewer")
    site.kubectl("create", "role", "viewer", "--verb=get", "--resource=trainingclusters")
    site.kubectl(
        "create", "rolebinding", "viewer", "--role=viewer", f"--serviceaccount={site.namespace}:viewer"
    )
    viewer = {"KUBECONFIG": str(site.plane.kubeconfig_for(site.namespace, "viewer"))}
    bench.put(nodesOmitted=5)
    bench("wait", "llm", **viewer)
    assert "trainingnodes.trainingclusters.dev is forbidden" in bench("nodes", "llm", **viewer).stderr
    assert "cannot patch" in bench.error("refresh", "llm", **viewer)
    assert "cannot list" in bench.error("wait", "llm", "-A", "--timeout=1h", **viewer)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["show", "tc/l"], ["tc/llm", ":4"]),
        (["show", "llm", ""], [":4"]),
        (["show", "-n", "absent", ""], [":4"]),
        (["show", "--kubeconfig", "/absent/config", ""], [":4"]),
        (["--context", ""], ["sandbox", ":4"]),
        (["topology", "llm", "--by=g"], ["gpu", ":4"]),
        (["usage", "llm", "--window", ""], ["1h", "24h", "7d", "30d", ":4"]),
        (["check", "-f", ""], [":0"]),
        (["node", "llm", "gpu-1"], ["gpu-1", "gpu-10", "gpu-11", ":4"]),
        (["node", "llm/gpu-3"], ["llm/gpu-3", ":4"]),
        (["node", "gpu-3"], ["gpu-3", ":4"]),
        (["node", "tc/llm", "gpu-3"], ["gpu-3", ":4"]),
        (["node", "l"], ["llm", ":4"]),
        (["pick", "--model", ""], ["B200", ":4"]),
        (["nodes", "--sort-by", "he"], ["health", ":4"]),
        (["nodes", "-f", "source.yaml", ""], [":4"]),
    ],
)
def test_completion(bench, monkeypatch, words, expected):
    bench.put()
    monkeypatch.setenv("KUBECONFIG", str(bench.kubeconfig))
    assert completion.for_kubectl(typer.main.get_command(build_app(words[:-1])), words) == expected


def test_wait_reads_the_first_of_two_kubeconfigs(bench):
    def named(name, server):
        config = yaml.safe_load(bench.kubeconfig.read_text().replace("sandbox", name))
        config["clusters"][0]["cluster"]["server"] = server
        return str(bench.file(f"{name}.yaml", config))

    bench.put()
    well, gone = named("dev", bench.site.plane.url), named("prod", f"https://127.0.0.1:{free_port()}")
    bench("wait", "llm", KUBECONFIG=f"{well}:{gone}")
    assert "Cannot reach" in bench.error("wait", "llm", "--timeout=0", KUBECONFIG=f"{gone}:{well}")


def test_refresh_has_only_the_rights_of_whom_it_impersonates(bench):
    bench.put()
    bench.site.source()
    bench.site.kubectl("create", "role", "viewer", "--verb=get", "--resource=trainingclusters")
    bench.site.kubectl("create", "rolebinding", "viewer", "--role=viewer", "--group=viewers")
    config = yaml.safe_load(bench.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": "bob", "as-groups": ["viewers"]}
    as_bob = str(bench.file("bob.yaml", config))
    assert 'User "bob" cannot patch' in bench.error("refresh", "llm", KUBECONFIG=as_bob)
    assert 'User "eve" cannot get' in bench.error("--as", "eve", "show", "llm")
    assert "No such option: --profile" in bench("show", "llm", "--profile=cpu", code=2).stderr
