"""Runs the plugin against the sandbox alone: in this process, or through real kubectl."""

import json
import os
import subprocess
import sysconfig
from unittest import mock

import yaml
from typer.testing import CliRunner

from tests.cli import samples
from trainingclusters.api import names
from trainingclusters.api.kinds import CLUSTER, NODE, SOURCE
from trainingclusters.cli.app import build_app
from trainingclusters.model.base import API_VERSION
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.operator import confined_env
from trainingclusters.sandbox.tools import tool

TERMINAL = ("COLUMNS", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE")


class Plugin:
    def __init__(self, site, directory):
        self.site, self.sim, self.directory = site, site.sim, directory
        self.kubeconfig = site.plane.write_kubeconfig(f"plugin-{site.namespace}", namespace=site.namespace)
        env = {
            name: value for name, value in confined_env(site.plane, site.sim).items() if name not in TERMINAL
        }
        self.env = env | {
            "KUBECONFIG": str(self.kubeconfig),
            "GOOGLE_APPLICATION_CREDENTIALS": str(directory / "own.json"),
            "PATH": sysconfig.get_path("scripts") + os.pathsep + env["PATH"],
            "TERM": "xterm",
        }

    def __call__(self, *args, code=0, input=None, **env):
        words = list(map(str, args))
        with mock.patch.dict(os.environ, self.env | env, clear=True):
            result = CliRunner().invoke(build_app(words), words, input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "-o", "json", **options).stdout)

    def error(self, *args, code=1, **options):
        result = self(*args, code=code, **options)
        (line,) = result.stderr.splitlines()
        assert line.startswith("error: ")
        assert not result.stdout
        return line

    def start(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([tool("kubectl"), *map(str, args)], env=self.env, **pipes | options)

    def kubectl(self, *args):
        with self.start(*args) as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
        return out

    def file(self, name, *documents):
        path = self.directory / name
        path.write_text(json.dumps(*documents) if name.endswith(".json") else yaml.safe_dump_all(documents))
        return path

    def put(self, name="llm", **changes):
        """A TrainingCluster with a status written by hand."""
        self.site.declare(name, "llm")
        self.site.patch(CLUSTER, name, {"status": samples.status(**changes)}, "/status")

    def put_node(self, index, owner, cluster="llm"):
        site, status = self.site, samples.node(index)
        labels = {names.SOURCE_LABEL: "s", names.LOCATION_LABEL: "us-central1", names.CLUSTER_LABEL: cluster}
        uid = site.get(owner, SOURCE)["metadata"]["uid"]
        owners = [
            {"apiVersion": API_VERSION, "kind": SOURCE.name, "name": owner, "uid": uid, "controller": True}
        ]
        manifest = manifests.cluster(status["name"], "s", cluster, namespace=site.namespace) | {
            "kind": NODE.name
        }
        manifest["metadata"] |= {"labels": labels, "ownerReferences": owners}
        manifest["spec"]["nodeName"] = status["name"]
        site.apply(manifest)
        site.patch(NODE, status["name"], {"status": status}, "/status")
