"""The views over every cluster, and the same views with -f."""

import json
import os

import pytest

from tests.cli import samples
from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from trainingclusters.api.kinds import CLUSTER, INCIDENT
from trainingclusters.cli.loading import selectors
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.model import MARKER

NOWHERE = {"KUBECONFIG": "/absent/config"}
DETAILS = {"Vertex": ["Instances", "Health"], "ClusterDirector": ["Instances"], "TIR": []}


def source(provider, **spec):
    return manifests.source(provider.lower(), provider, **{"details": DETAILS[provider]} | spec)


def undated(value):
    if isinstance(value, dict):
        moving = (
            "time",
            "validUntil",
            "since",
            "namespace",
            "objects",
            "recentFailures",
            "incidents",
            "history",
        )
        return {
            key: undated(each)
            for key, each in value.items()
            if key not in moving and not key.endswith("Time")
        }
    return list(map(undated, value)) if isinstance(value, list) else value


def test_the_operator_and_a_file_give_the_same_views_of_all_three_providers(recording_site, tmp_path):
    plugin = Plugin(recording_site, tmp_path)
    sim, site, documents = plugin.sim, plugin.site, []
    for provider, id_ in zip(DETAILS, ("llm", "vlm", "42"), strict=True):
        sim.add_cluster(provider, id_, nodes=4).fail_node(1)
        key = site.source(provider.lower(), provider, details=DETAILS[provider])
        documents += [source(provider), manifests.secret(provider.lower(), key)]
    sim.clusters()[0].drain_node(2)
    site.declare("gate", "llm", "vertex", minReadyNodes="100%")
    eventually(lambda: len(site.all(INCIDENT)) == 4 and all(each.current for each in site.all().values()))
    site.until("clusterdirector-us-central1-vlm", lambda each: "maintenance" in each.status)
    path = plugin.file("all.yaml", *documents)

    listed = json.loads(plugin.kubectl("trainingclusters", "fleet", "-o", "json"))
    assert [
        (each["clusterId"], each["nodes"]["ready"], len(each["objects"])) for each in listed["items"]
    ] == [
        ("vlm", 3, 1),
        ("42", 3, 1),
        ("llm", 2, 2),
    ]
    for args in (["fleet"], ["nodes"], ["nodes", "42"], ["topology", "vlm"], ["node", "llm", "llm-gpu-2"]):
        direct = plugin.json(*args, "-f", path, **NOWHERE)
        assert undated(direct) == undated(plugin.json(*args)), args
        assert MARKER not in json.dumps(direct)
    assert "2 ready of 4" in plugin("show", "llm", "-f", path, **NOWHERE).stdout
    assert "GPU memory" in plugin("usage", "vlm", "-f", path, "--since=3h", "--until=2h", **NOWHERE).stdout

    bad = plugin("nodes", "--health=Unhealthy", "-oname", "--sort-by=name").stdout.split()
    assert bad[1:3] == ["vertex-us-central1-llm/llm-gpu-1", "vertex-us-central1-llm/llm-gpu-2"]
    assert (
        len(plugin.json("node", f"tc/{bad[1]}")["incidents"])
        == len(plugin.json("node", "vlm-gpu-1")["incidents"])
        == 1
    )
    name = plugin.kubectl("trainingclusters", "pick", "--accelerators=24", "--model=h100")
    assert name == "tir-delhi-42\n"
    assert "has 24" in plugin.error("pick", "--accelerators=25")
    anywhere = plugin("pick", "--accelerators=24", "--model=h100", "-A")
    assert (anywhere.stdout, anywhere.stderr) == (name, f"It is in namespace {site.namespace}.\n")
    names = plugin("fleet", "-o", "name", "-l", "trainingclusters.dev/provider=TIR").stdout
    assert names == plugin.kubectl("get", "tc", "-o", "name", "-l", "trainingclusters.dev/provider=TIR")
    assert (
        sorted(plugin("incidents", "-o", "name").stdout.split())
        == plugin.kubectl("get", "ti", "-o", "name").split()
    )


@pytest.mark.parametrize(
    "args",
    [
        ["fleet"],
        ["nodes"],
        ["nodes", "llm"],
        ["history"],
        ["incidents"],
        ["report"],
        ["topology", "llm", "--table"],
    ],
    ids=" ".join,
)
def test_every_table_has_kubectls_habits(bench, args):
    bench.put(history=[{"time": samples.at(), "action": "A", "message": "m"}])
    spec = {"type": "Failure", "state": "Open", "provider": "Vertex", "location": "l", "clusterId": "llm"}
    record = manifests.cluster("r", "s", "llm", namespace=bench.site.namespace) | {"kind": INCIDENT.name}
    bench.site.apply(record | {"spec": spec | {"nodeName": "n", "startTime": samples.at(hours=-1)}})
    whole, rows = (bench(*args, "-o", "wide", *more).stdout.splitlines() for more in ([], ["--no-headers"]))
    assert 0 < len(rows) < len(whole)
    assert not any(row.split()[0].isupper() and row.split()[0].isalpha() for row in rows)
    assert bench(*args, "-o", "name").stdout
    assert "The columns are" in bench(*args, "--sort-by=.typo", code=2).stderr


def test_an_id_stands_for_a_name_only_in_views_and_only_if_it_fits_one_cluster(bench):
    for name in ("one", "two"):
        bench.put(name)
    assert bench.json("show", "llm")["cluster"]["name"] == "one"
    assert "no TrainingCluster llm" in bench.error("wait", "llm", "--timeout=0")
    bench.site.declare("far", "llm", location="europe-west4")
    assert "2 clusters with the ID llm" in (error := bench.error("nodes", "llm"))
    assert error.endswith("Name one: far, one.")
    bench.site.kubectl("label", "tc", "two", "team=a")
    assert bench.json("show", "-l", "team=a")["cluster"]["name"] == "two"
    assert "name a cluster" in bench("show", code=2).stderr


def test_one_status_that_cannot_be_read_hides_no_other(bench):
    bench.put("spoilt", nodeCounts={"ready": -1})
    bench.put("sound")
    document = bench.json("fleet")
    assert ([each["name"] for each in document["items"]], document["warnings"][0]["reason"]) == (
        ["sound"],
        "Unreadable",
    )


def test_selectors_for_files_choose_what_the_api_server_does(bench):
    labels = {"a": {}, "b": {"team": "x"}, "c": {"team": "y", "a.io/b": ""}}
    for name, each in labels.items():
        bench.site.declare(name, "llm")
        bench.site.patch(CLUSTER, name, {"metadata": {"labels": each}})
    for text in (
        "team",
        "!team",
        "team=x",
        "team == x",
        "team!=x",
        "team in (x, y),!a.io/b",
        "team notin (y)",
        "a.io/b=",
    ):
        assert [name for name in labels if selectors.parse(text)(labels[name])] == list(
            bench.site.all(labelSelector=text)
        )


def test_a_location_that_fails_is_named_and_the_others_are_shown(bench):
    bench.sim.add_cluster("Vertex", "llm")
    bench.sim.add_cluster("TIR", "42")
    bench.file("own.json", bench.sim.access.google_key())
    path = bench.file("s.yaml", source("Vertex", locations=["us-central1", "europe-west4"]), source("TIR"))
    args = ("-f", path, "--key-file", bench.file("tir.json", bench.sim.access.tir_key()))
    assert len(bench.json("fleet", *args, **NOWHERE)["items"]) == 2
    assert bench.json("usage", "llm", *args, **NOWHERE)["series"]
    pipe, feed = os.pipe()
    with os.fdopen(pipe):
        with os.fdopen(feed, "w") as stream:
            json.dump(bench.sim.access.tir_key(), stream)
        piped = ("-f", path, "--key-file", f"/dev/fd/{pipe}")
        assert bench.json("usage", "tir-delhi-42", *piped, **NOWHERE)["series"]
    bench.sim.fail(503, path="europe-west4")
    for command, shown in ((["fleet"], "tir-delhi-42"), (["show", "llm"], "4 ready of 4")):
        result = bench(*command, *args, code=1, **NOWHERE)
        assert shown in result.stdout
        assert "Cannot read europe-west4 of source vertex. ProviderUnavailable" in result.stderr
    assert "europe-west4" in bench.error("show", "typo", *args, **NOWHERE)
    assert "TIR needs --key-file" in bench("nodes", "-f", path, code=1, **NOWHERE).stderr


def test_a_file_lists_every_node_and_keeps_to_its_labels(bench):
    bench.sim.add_cluster("ClusterDirector", "big", nodes=1010, login_nodes=0, labels={"team": "a"})
    bench.sim.add_cluster("ClusterDirector", "other")
    bench.file("own.json", bench.sim.access.google_key())
    manifest = json.dumps(source("ClusterDirector", details=[], matchLabels={"team": "a"}))
    document = bench.json("nodes", "-f", "-", input=manifest, **NOWHERE)
    assert (len(document["items"]), document["omitted"], document["warnings"]) == (1010, 0, [])
