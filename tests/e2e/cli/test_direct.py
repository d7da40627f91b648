import json
import re

import pytest

from trainingclusters.sandbox import manifests


def declare(bench, provider):
    """Without an operator or a Secret, which `usage` needs neither of."""
    cluster = bench.sim.add_cluster(provider, "llm", nodes=2)
    bench.site.apply(manifests.source("s", provider, namespace=bench.site.namespace))
    bench.site.declare("llm", cluster.id, location=cluster.location)
    return cluster


def test_usage_reads_as_the_caller(bench):
    llm = declare(bench, "ClusterDirector")
    llm.set_usage(0, gpu_percent=0)
    llm.set_usage(memory_percent=None)
    assert "gcloud auth application-default login" in bench.error("usage", "llm")
    bench.file("own.json", bench.sim.access.google_key("me"))
    document = bench.json("usage", "llm", "--node", "llm-gpu-0", "--window", "24h")
    assert document["identity"] == "me@demo-project.iam.gserviceaccount.com"
    series = {each["name"]: each for each in document["series"]}
    assert list(series)[:6] == ["CPU", "Network in", "Network out", "GPU", "Power", "Uptime"]
    assert {point["value"] for point in series["GPU"]["points"]} == {0}


def test_usage_names_what_is_wrong(bench):
    declare(bench, "Vertex")
    key = bench.file("key.json", bench.sim.access.google_key())
    assert "No such file" in bench.error("usage", "llm", "--key-file", "absent.json")
    assert "not valid JSON at line 1" in bench.error("usage", "llm", "--key-file", bench.kubeconfig)
    assert "no node typo" in bench.error("usage", "llm", "--key-file", key, "--node", "typo")
    bench.sim.access.deny("monitoring.timeSeries.list")
    denied = bench.error("usage", "llm", "--key-file", key)
    assert "as viewer@demo-project" in denied
    assert "roles/monitoring.viewer" in denied


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_usage_takes_tirs_config_file(bench, encoding):
    llm = declare(bench, "TIR")
    path = bench.directory / "config.json"
    path.write_text(json.dumps(bench.sim.access.tir_key() | {"project_id": 7}) + "\r\n", encoding)
    shown = bench("usage", "llm", "--key-file", path).stdout
    assert f"{llm.node(1).name}: invented_gpu_percent" in shown
    assert "%" not in shown


@pytest.mark.parametrize(
    "config", [[], "text", {"api_key": "hunter2"}, {"api_key": 1, "auth_token": "hunter2"}]
)
def test_another_file_is_not_tirs_config(bench, config):
    declare(bench, "TIR")
    assert "TIR needs --key-file" in bench.error("usage", "llm")
    error = bench.error("usage", "llm", "--key-file", bench.file("config.json", config))
    assert "with api_key and auth_token" in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    ("provider", "content", "cause"),
    [
        ("Vertex", "", "is empty"),
        ("TIR", "\ufeff\r\n", "is empty"),
        ("Vertex", '{\n"a": 1,\n"b": "hunter2",\n}', "remove the comma after the last value, in line 3"),
        ("TIR", '{\r\n"api_key": "hunter2",\r\n}', "remove the comma after the last value, in line 2"),
        ("Vertex", '{\n"private_key": "hunter2\n"}', "at line 2, column 24: invalid control character"),
        ("TIR", '{"api_key": "hunter2"', "at line 1, column 22: it is cut short"),
        ("TIR", '{"api_key": "", "auth_token": "hunter2"}', "The api_key is empty"),
    ],
)
def test_a_bad_key_file_is_named_with_the_line_and_the_cause(bench, provider, content, cause):
    source = bench.file("source.yaml", manifests.source("s", provider))
    (path := bench.directory / "mine.json").write_bytes(content.encode())
    for command in ("fleet", "show", "usage", "check"):
        said = bench(command, "-f", source, "--key-file", path, code=1).output
        assert f"the key file {path}" in said
        assert cause in said
        assert not re.search("hunter2|There is no cluster|Secret's|key.json (is|has)", said)
