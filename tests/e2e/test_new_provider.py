import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.programs import ROOT
from trainingclusters.api.kinds import SOURCE
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env

PROGRAM = ["-m", "tests.providers.acme"]


@pytest.fixture
def rack(tmp_path, monkeypatch):
    """Acme's endpoint flag, and the file that its API serves."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (path := tmp_path / "api/moon/r1").parent.mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "api")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"--acme-endpoint=http://127.0.0.1:{server.server_port}", path
        server.shutdown()


def test_one_folder_and_one_registration_reach_the_crds_the_operator_and_the_plugin(rack, lone_site):
    site, (flag, clusters) = lone_site, rack

    def run(*args, **options):
        env = confined_env(site.plane, site.sim)
        command = [sys.executable, *PROGRAM, *args]
        return subprocess.run(
            command, env=env, text=True, stdout=subprocess.PIPE, check=True, **options
        ).stdout

    def source(**spec):
        spec = {"provider": "Acme", "locations": ["moon"], "interval": "1s", "acme": {"rack": "r1"}} | spec
        return manifests.source("s", "TIR") | {"spec": spec | {"secretRef": {"name": "s"}}}

    clusters.write_text('{"llm": 2}')
    secret = manifests.secret("s", {"api_key": "k", "auth_token": "t"}) | {"stringData": {"token": "t"}}
    checked = run("check", "-f", "-", "-o", "json", flag, input=yaml.safe_dump_all([source(), secret]))
    assert [each["name"] for each in json.loads(checked)["sources"][0]["clusters"]] == ["s-moon-llm"]

    site.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", input=run("crds"))
    site.start(flag, program=PROGRAM)
    with pytest.raises(AssertionError, match="locations for Acme must be moon or mars"):
        site.apply(source(locations=["Delhi"]))
    with pytest.raises(AssertionError, match="acme applies only to the provider Acme"):
        site.apply(source(provider="TIR", locations=["Delhi"]))
    site.apply(secret)
    site.apply(source())
    site.reason("s-moon-llm", "Running")
    site.edit(details=["Instances"])
    found = site.until("s", lambda tcs: tcs.status["unavailable"], SOURCE)
    assert found.status["unavailable"][0]["message"].startswith("Acme does not offer Instances")
    assert "acmectl shell door" in run("show", "s-moon-llm")

    clusters.with_name("next").write_text('{"llm": 0}')
    clusters.with_name("next").replace(clusters)
    site.reason("s-moon-llm", "InsufficientCapacity")
