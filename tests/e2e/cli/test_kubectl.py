"""Each command through real kubectl, and the habits that only a real process shows."""

import csv
import json
import os
import signal
import subprocess
import sys

import pytest
import yaml

from tests.cli.samples import condition, node
from tests.proxy import Proxy
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.model import MARKER

LLM = "s-us-central1-llm"


def test_every_command_works_through_kubectl(plugin):
    llm = plugin.sim.add_cluster("Vertex", "llm", nodes=8)
    llm.fail_node(5)
    llm.audit("update", actor="ops@example.com")
    key = plugin.file("key.json", plugin.site.source(details=["Instances", "Audit"]))

    def run(*args):
        return plugin.kubectl("trainingclusters", *args)

    assert run("wait", f"tc/{LLM}").startswith(f"{LLM} is ready: Running, Ready=True (Running), 7/8 nodes")
    plugin.site.until(LLM, lambda tc: tc.status["history"] and "maintenance" in tc.status)
    shown = run("-n", plugin.site.namespace, "show", LLM)
    assert "    gcloud compute ssh llm-login-001 --project=demo-project --zone=us-central1-a\n" in shown
    assert "\x1b" not in shown
    assert run("nodes", LLM, "--health=unhealthy", "-o", "name") == "llm-gpu-5\n"
    assert "llm-gpu-b0-s1 ■ X ■ ■\n" in run("topology", LLM)
    assert "ops@example.com" in run("history", LLM, "--since", "1h")
    assert "GPU  last " in run("usage", LLM, "--key-file", key)
    llm.recover_node(5)
    assert json.loads(run("refresh", LLM, "-ojson"))["status"]["nodeCounts"]["ready"] == 8
    source = plugin.file("source.yaml", manifests.source("s", "Vertex"))
    assert f"{LLM}  llm  Running  8/8" in run("check", "-f", source, "--key-file", key)


@pytest.mark.parametrize("provider", ["ClusterDirector", "TIR"])
def test_the_views_work_for_the_other_providers(plugin, provider):
    cluster = plugin.sim.add_cluster(provider, "llm", nodes=3)
    cluster.fail_node(1)
    bad, name = cluster.node(1).name, f"s-{cluster.location.lower()}-{cluster.id}"
    contract = {"template": {"readiness": {"minReadyNodes": 2}}}
    key = plugin.file("key.json", plugin.site.source(provider=provider, discovery=contract))

    def run(*args):
        return plugin.kubectl("trainingclusters", *args)

    run("wait", name)
    assert "last " in run("usage", name, "--key-file", key)
    assert name in run(
        "check", "-f", plugin.file("source.yaml", manifests.source("s", provider)), "--key-file", key
    )
    shown = plugin("show", name).stdout
    assert "2 ready of 3" in shown
    assert ("gcloud compute ssh" in shown) == (provider != "TIR")
    assert MARKER not in shown
    assert plugin("nodes", name, "--health", "Unhealthy", "-o", "name").stdout.split() == [bad]
    assert f"X  {bad}" in plugin("topology", name).stdout
    cluster.recover_node(1)
    assert "3/3 nodes" in plugin("refresh", name).stdout
    assert plugin.json("history", name)["items"][0]["action"] == "NodeRecovered"


def test_kubectl_completes_commands_flags_and_names(bench):
    bench.put("llm")
    bench.put("vlm")

    def complete(*words):
        return [
            line.split("\t")[0]
            for line in bench.kubectl("__complete", "trainingclusters", *words).splitlines()
        ]

    assert complete("to") == ["topology", ":4"]
    assert complete("nodes", "llm", "--he") == ["--health", "--help", ":4"]
    assert complete("-n", bench.site.namespace, "show", "") == ["llm", "vlm", ":4"]


def test_usage_lines_name_the_plugin(bench):
    assert bench.kubectl("trainingclusters", "wait", "--help").startswith(
        "Usage: kubectl trainingclusters wait"
    )


def test_help_loads_no_client():
    script = """if True:
        import sys
        from trainingclusters.cli.app import build_app
        app = build_app()
        for args in (["--help"], *([each.callback.__name__, "--help"] for each in app.registered_commands)):
            app(args, standalone_mode=False)
        print({"kopf", "kubernetes", "httpx", "google.auth", "aiohttp", "rich"} & sys.modules.keys())
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.count("Usage:") > 8
    assert result.stdout.endswith("set()\n")


def test_a_command_imports_no_other_command_and_none_of_the_operators_libraries(bench):
    bench.put()
    command = [sys.executable, "-v", "-m", "trainingclusters", "nodes", "llm"]
    log = subprocess.run(command, env=bench.env, capture_output=True, text=True, check=True).stderr
    imported = {line.split("'")[1] for line in log.splitlines() if line.startswith("import '")}
    assert {each for each in imported if ".cli.commands." in each} == {"trainingclusters.cli.commands.nodes"}
    assert not {"kopf", "kubernetes"} & imported


def test_a_closed_pipe_is_quiet(bench):
    bench.put()
    reading, writing = os.pipe()
    os.close(reading)
    with bench.start("trainingclusters", "nodes", "llm", stdout=writing) as process:
        os.close(writing)
        assert process.stderr.read() == ""
    assert process.returncode == 1


def test_ctrl_c_is_quiet(bench):
    ours, theirs = os.openpty()
    with (
        bench.start("trainingclusters", "wait", "absent", "--timeout=2m", stderr=theirs) as process,
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        assert b"There is no TrainingCluster absent" in terminal.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        os.write(theirs, b"The end\n")
        assert terminal.readline() == b"The end\r\n"
    os.close(theirs)


def test_watch_follows_a_cluster_through_an_outage_of_the_api_server(bench):
    bench.put()
    with Proxy(bench.site.plane) as proxy:
        flags = ("-w", "--no-headers", f"--server={proxy.url}")
        with bench.start("trainingclusters", "fleet", *flags) as process:
            try:
                assert process.stdout.readline().split()[::14] == ["llm", "True"]
                proxy.refuse(True)
                proxy.cut()
                assert "may be out of date" in process.stderr.readline()
                bench.put(conditions=[condition("Ready", "False", "Updating"), condition("Synced")])
                proxy.refuse(False)
                assert process.stdout.readline().split()[::14] == ["llm", "False"]
            finally:
                process.send_signal(signal.SIGINT)
            assert process.stderr.read() == ""
    assert process.returncode == 130


def test_watch_reads_a_provider_again_from_a_manifest_that_was_piped_in(bench):
    llm = bench.sim.add_cluster("ClusterDirector", "llm")
    bench.file("own.json", bench.sim.access.google_key())
    with bench.start("trainingclusters", "fleet", "-wf-", "-o=csv", stdin=subprocess.PIPE) as process:
        try:
            with process.stdin:
                json.dump(manifests.source("s", "ClusterDirector", interval="1s"), process.stdin)
            rows = csv.DictReader(process.stdout)
            assert next(rows)["readyStatus"] == "True"
            llm.fail_node([0, 1])
            assert any(row["readyReason"] == "InsufficientCapacity" for row in rows)
        finally:
            process.send_signal(signal.SIGINT)


def test_flags_are_spelled_as_for_kubectl(bench):
    bench.put("llm")
    bench.put("vlm")
    bench.site.kubectl("label", "tc", "llm", "team=ml")
    flags = ("-l=team=ml", "-A=false", "--no-headers=true", "-o=NAME")
    control = bench.kubectl(*flags, "get", "tc")
    assert control == "trainingcluster.trainingclusters.dev/llm\n"
    assert bench.kubectl("trainingclusters", *flags, "fleet") == control


def test_a_file_gets_utf8_whatever_the_code_page(bench):
    reason = "GPU 3 → 坏了"
    bench.put(nodesStatus=[node(0, detail=reason)])
    bench.env["PYTHONIOENCODING"] = "cp1252"  # What Windows gives a redirected stream.
    assert reason in bench.kubectl("trainingclusters", "nodes", "llm")


def test_yaml_and_json_are_the_same_document(bench):
    bench.put()
    as_json, as_yaml = bench.json("nodes", "llm"), yaml.safe_load(bench("nodes", "llm", "-o", "yaml").stdout)
    assert as_json | {"time": None} == as_yaml | {"time": None}
