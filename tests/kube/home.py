"""Makes one request with real kubectl and one with our client, from the same files, variables and flags."""

import asyncio
import base64
import json
import os
import subprocess
import sys

import typer
import yaml

from trainingclusters.cli.app import KubectlGroup
from trainingclusters.cli.flags import KubectlFlags, expand_flag_groups
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.kube.client import Kube
from trainingclusters.sandbox.tools import tool

KUBECTL = tool("kubectl")
PLUGIN = """
import json, os, pathlib, sys
with pathlib.Path(sys.argv[0]).with_name("asked").open("a") as asked:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=asked)
print(os.environ.get("SAY", ""), file=sys.stderr)
print(sys.argv[1], end="")
sys.exit(int(os.environ.get("CODE", 0)))
"""


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


def flags_of(args):
    """As the command line parses them."""
    app, found = typer.Typer(cls=KubectlGroup), []
    app.callback()(lambda: None)

    @app.command()
    @expand_flag_groups
    def probe(connection: KubectlFlags):
        found.append(connection)

    app([*args, "probe"], standalone_mode=False)
    return found[0]


class Home:
    def __init__(self, directory, ca, server):
        self.directory, self.ca, self.server = directory, ca, server
        self.url = f"https://127.0.0.1:{server.port}"

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, bytes | str) else yaml.safe_dump(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def config(self, name="a", *, cluster=None, user=None, **top):
        """One context, cluster and user of this name. The token is the name too."""
        trusted = {"server": self.url, "certificate-authority-data": encoded(self.ca.cert_pem)}
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": trusted | (cluster or {})}],
            "users": [{"name": name, "user": {"token": name} if user is None else user}],
        } | top

    def use(self, **parts):
        self.write(".kube/config", self.config(**parts))

    def plugin(self, status, *, version="v1", says=None, env=None, **fields):
        """The `exec` section for a plugin beside the kubeconfig."""
        os.chmod(self.write(".kube/bin/login", f"#!{sys.executable}{PLUGIN}"), 0o700)  # noqa: PTH101
        group = "client.authentication.k8s.io"
        output = {"apiVersion": f"{group}/{says or version}", "kind": "ExecCredential", "status": status}
        return {
            "apiVersion": f"{group}/{version}",
            "command": "./bin/login",
            "args": [json.dumps(output, indent="\t")],
            "env": [{"name": name, "value": value} for name, value in (env or {}).items()],
            "interactiveMode": "IfAvailable",
        } | fields

    def asked(self):
        path = self.directory / ".kube/bin/asked"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def kubectl(self, *args):
        """What reached the server, or None if kubectl failed."""
        self.server.seen.clear()
        done = subprocess.run(
            [KUBECTL, *args, "get", "--raw=/probe"], stdin=subprocess.DEVNULL, capture_output=True
        )
        self.complaint = done.stderr
        return self.server.seen[-1] if done.returncode == 0 else None

    def ours(self, *args):
        """What reached the server, or the error."""

        async def request():
            async with Kube(flags_of(args)) as kube:
                await kube.request("GET", "/probe")

        self.server.seen.clear()
        try:
            asyncio.run(request())
        except (Fatal, KubeError) as error:
            assert not self.server.seen
            return str(error)
        return self.server.seen[-1]

    def agreed(self, *args):
        """Both succeed, as the same identity, which is returned."""
        control, found = self.kubectl(*args), self.ours(*args)
        assert control is not None, f"kubectl failed: {self.complaint}"
        assert found == control, (found, control)
        return [value for _, value in found["headers"]] + ([found["client"]] if found["client"] else [])

    def refused(self, *args):
        """Both refuse. Ours sends nothing, and its message is returned."""
        assert self.kubectl(*args) is None
        message = self.ours(*args)
        assert isinstance(message, str)
        assert "\n" not in message
        return message
