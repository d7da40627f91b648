"""The console's server, without a browser."""

import csv
import json
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import httpx
import psutil

from tests.cli.samples import node
from tests.e2e.cli.plugin import Plugin
from tests.e2e.console.fleet import MARKUP, put_fleet
from tests.e2e.site import eventually
from trainingclusters.api.kinds import SOURCE
from trainingclusters.sandbox import manifests


def get(url, method="GET", **options):
    """The reply, once it is no longer the page that says that it is loading."""

    def loaded():
        reply = httpx.request(method, url, trust_env=False, verify=False, **options)
        return reply.status_code != 202 and reply

    return eventually(loaded)


def test_only_a_get_with_the_token_and_a_loopback_host_is_answered(own_site, start_console):
    put_fleet(own_site)
    console = start_console(own_site)
    url, address = console.url, urlsplit(console.url)
    origin, token = f"http://{address.netloc}", address.path.strip("/")
    (listener,) = [each for each in psutil.Process(console.pid).net_connections() if each.status == "LISTEN"]
    assert listener.laddr == ("127.0.0.1", address.port)
    assert token not in start_console(own_site).url

    paths = [
        "/",
        "/static/console.css",
        f"/{token[:-1]}/",
        f"/{token}x/",
        "/é/",
        f"/x/{token}/",
        f"/?{token}",
    ]
    hosts = [
        "example.com",
        f"example.com:{address.port}",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "",
    ]
    methods = ["POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
    refused = [
        *((403, get(origin + path)) for path in paths),
        *((403, get(url, headers={"Host": host})) for host in hosts),
        *((405, get(url, method)) for method in methods),
    ]
    for status, reply in refused:
        assert reply.status_code == status, reply.request
        assert token not in reply.text + str(reply.headers)
    for reply in (get(url), get(url, headers={"Host": "localhost:8080"})):
        assert ">llm</a>" in reply.text
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
        assert reply.headers["Referrer-Policy"] == "no-referrer"
    for path in ("api/v1/secrets", "static/..%2fguard.py", "clusters/..%2f..%2fapi/x"):
        assert get(url + path).status_code == 404

    console.signal(signal.SIGINT)
    assert console.wait(30) == 130


def test_what_does_not_exist_gets_a_page_that_lists_what_does(own_site, start_console):
    put_fleet(own_site)
    url, namespace = start_console(own_site).url, own_site.namespace
    llm = f"clusters/{namespace}/llm"
    for path, status, texts in [
        (f"clusters/{namespace}/nope", 404, ["no cluster", f"{namespace}/llm<", f"{namespace}/old<"]),
        ("clusters/nope/llm/topology", 404, [f"{namespace}/llm<"]),
        (f"{llm}/node?name=nope", 404, ["llm lists no node nope", ">gpu-23<", ">login-1<"]),
        (f"incidents/{namespace}/nope", 404, [">first<", ">second<"]),
        ("nope", 404, [">Outages<"]),
        (f"{llm}/topology?by=nope", 400, ["health, maintenance, cpu, gpu, tpu"]),
        (f"{llm}/nodes?pool=nope", 400, ["gpu, login"]),
        ("outages?since=nope", 400, ["is not a duration or a time"]),
        ("outages?since=1h&until=2h", 400, ["since: must be earlier"]),
        (f"{llm}/usage", 503, ["There is no TrainingClusterSource s", "Create it"]),
        ("outages?until=0001-01-01", 200, ["None is on record"]),
    ]:
        reply = get(url + path)
        assert reply.status_code == status, path
        assert [each for each in texts if each not in reply.text] == []


def test_a_large_cluster_of_any_namespace_is_completed_from_its_node_objects(
    own_site, start_console, tmp_path
):
    plugin, namespace = Plugin(own_site, tmp_path), own_site.namespace
    own_site.source("s")
    uid = own_site.get("s", SOURCE)["metadata"]["uid"]
    plugin.put(sourceUID=uid, nodesStatus=[node(0)], nodesOmitted=1)
    url = start_console(own_site, "-A", KUBECONFIG=str(own_site.plane.kubeconfig)).url
    topology = f"{url}clusters/{namespace}/llm/topology"
    assert "1 of the 2 nodes are left out" in get(topology).text
    plugin.put_node(1, "s")
    eventually(lambda: "gpu-1: healthy" in get(topology).text)
    assert "left out" not in get(topology).text
    assert f">{namespace}/llm</a>" in get(f"{url}nodes?q=gpu-1").text


def test_the_downloads_are_what_the_commands_print(own_site, start_console, tmp_path):
    put_fleet(own_site)
    url, plugin = start_console(own_site, "--price=B200=5").url, Plugin(own_site, tmp_path)
    first = plugin.json("incidents")["items"][0]
    window = {"since": first["startTime"], "until": first["endTime"]}
    flags = [f"--{name}={value}" for name, value in window.items()]
    for file, command in {
        "report.html": ["report", "--price=B200=5", "-o", "html"],
        "report.csv": ["report", "--price=B200=5", "-o", "csv"],
        "incidents.csv": ["incidents", "-o", "csv"],
    }.items():
        reply = get(f"{url}outages/{file}", params=window)
        assert reply.headers["Content-Disposition"] == f'attachment; filename="{file}"'
        assert reply.content.decode() == plugin(*command, *flags).stdout
    assert [row["nodeName"] for row in csv.DictReader(reply.text.splitlines())] == [f"'{MARKUP}"]


def test_the_plugin_prints_the_url_first_and_gives_the_browser_a_link_that_works_once(own_site, tmp_path):
    plugin, opened = Plugin(own_site, tmp_path), tmp_path / "opened"
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o700)
    plugin.env["BROWSER"] = str(browser)
    with plugin.start("trainingclusters", "ui") as process:
        try:
            url = process.stdout.readline().strip()
            assert f"There is no cluster in namespace {own_site.namespace}" in get(url).text
            assert "kubectl get tcs" in get(url).text
            link = eventually(lambda: opened.exists() and opened.read_text().strip())
            assert urlsplit(url).path not in link
            assert get(link).headers["Location"] == urlsplit(url).path
            assert get(link).status_code == 403
        finally:
            process.terminate()


def test_a_port_that_is_taken_and_other_bad_flags_are_named(own_site, tmp_path):
    plugin = Plugin(own_site, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is taken" in plugin.error("ui", f"--port={port}")
    assert "nope.yaml: No such file" in plugin.error("ui", "-f", tmp_path / "nope.yaml")
    for flag in ("--port=65536", "--interval=0", "--interval=soon", "--price=B200"):
        assert flag.partition("=")[0] in plugin("ui", flag, code=2).stderr


def test_a_direct_read_is_shared_and_its_clusters_outlast_an_outage(own_site, tmp_path):
    plugin, sim = Plugin(own_site, tmp_path), own_site.sim
    sim.add_cluster("Vertex", "llm")
    key = plugin.file("key.json", sim.access.google_key())
    source = json.dumps(manifests.source("s", "Vertex", secretRef=None))
    flags = ("--no-browser", "--filename=-", f"--key-file={key}", "--interval=1s")
    with plugin.start("trainingclusters", "ui", *flags, stdin=subprocess.PIPE) as process:
        try:
            process.stdin.write(source)  # This can be read only once.
            process.stdin.close()
            url = process.stdout.readline().strip()
            assert 'good">Ready' in get(url).text
            assert "Only the operator records outages" in get(f"{url}outages").text

            usage = f"{url}clusters/default/s-us-central1-llm/usage?window=24h&node=llm-gpu-0"
            assert 'aria-label="GPU over 24h"' in get(usage).text
            with sim.outage("Vertex"):
                eventually(lambda: 'warning">Stale' in get(url).text)
                text = get(url).text
                assert "Cannot read us-central1" in text
                assert ">s-us-central1-llm</a>" in text
                assert 'good">Ready' not in text
            eventually(lambda: 'good">Ready' in get(url).text)
            assert not sim.traffic.mutations
        finally:
            process.terminate()


def test_many_requests_cause_no_further_call_to_a_provider(own_site, start_console, tmp_path):
    plugin, sim = Plugin(own_site, tmp_path), own_site.sim
    sim.add_cluster("Vertex", "llm")
    documents = manifests.source("s", "Vertex"), manifests.secret("s", sim.access.google_key())
    url = start_console(own_site, "-f", plugin.file("s.yaml", *documents), "--interval=5m").url
    llm = f"{url}clusters/default/s-us-central1-llm"
    assert get(f"{llm}/usage").is_success
    calls = sim.traffic.count()
    for each in [url, f"{url}nodes", llm, f"{llm}/topology", f"{llm}/usage"] * 10:
        assert get(each).status_code == 200
    assert sim.traffic.count() == calls > 0
