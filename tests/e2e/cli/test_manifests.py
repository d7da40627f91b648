import pytest
import yaml

from trainingclusters.api.kinds import SOURCE
from trainingclusters.cli.loading.manifests import parse_manifests
from trainingclusters.cli.loading.validation import local_sources
from trainingclusters.errors import Fatal
from trainingclusters.sandbox.manifests import source


def read(content):
    return local_sources(parse_manifests(content.encode()))


def test_a_file_that_cannot_be_read_is_one_line(bench):
    assert bench.error("check", "-f", "absent.yaml") == "error: absent.yaml: No such file or directory."
    assert "no file in this directory ends in" in bench.error("check", "-f", bench.directory)
    assert "standard input: line 1" in bench.error("check", "-f", "-", input="a: b: c")


def google(**spec):
    return source("s", "Vertex", **spec)


@pytest.mark.parametrize(
    ("manifest", "valid"),
    [
        (google(), True),
        (google(project="123456", details=[], interval="1h30m"), True),
        (
            google(discovery={"template": {"readiness": {"minReadyNodes": "90%"}, "labels": {"a.b/c": ""}}}),
            True,
        ),
        (google() | {"status": {"observedGeneration": 1}}, True),
        (source("s", "TIR", tir={"activeIam": 1, "nodeStates": {"x": {"state": "Running"}}}), True),
        (google(project=123456), False),
        (google(project=None), False),
        (google(suspend="true"), False),
        (google(interval=30), False),
        (google(interval="1m", staleAfter="90s"), False),
        (google(locations="us-central1"), False),
        (google(locations=["us-central1-a"]), False),
        (google(locations=["us-central1"] * 2), False),
        (google(details=["Audit"] * 2), False),
        (google(details=["audit"]), False),
        (google(matchLabels={"a": 1}), False),
        (google(discovery={"prune_after": "1m"}), False),
        (google(discovery={"template": {"labels": {"a b": "c"}}}), False),
        (google(discovery={"template": {"readiness": {"minReadyNodes": "16"}}}), False),
        (google(secretRef={"name": "s", "namespace": "other"}), False),
        (source("s", "TIR", tir={"activeIam": "1"}), False),
        (source("s", "vertex"), False),
        (source("S", "Vertex"), False),
        (source("s" * 64, "Vertex"), False),
        (google() | {"interval": "1m"}, False),
        (google() | {"apiVersion": "trainingclusters.dev/v1"}, False),
        (google() | {"metadata": {"name": "s", "label": {}}}, False),
        (google() | {"metadata": {"name": "s", "labels": {"a": 1}}}, False),
        (google() | {"metadata": {"name": "s", "labels": {"a": "b c"}}}, False),
        (google() | {"metadata": {"name": "s", "annotations": {"a b": "c"}}}, False),
    ],
)
def test_it_accepts_what_the_api_server_accepts(client, manifest, valid):
    reply = client.post(
        SOURCE.path("default"), params={"dryRun": "All", "fieldValidation": "Strict"}, json=manifest
    )
    assert reply.is_success == valid, reply.text
    if valid:
        assert read(yaml.safe_dump(manifest))[0].name == "s"
    else:
        with pytest.raises(Fatal, match="is not valid"):
            read(yaml.safe_dump(manifest))
