"""The real programs that these tests drive, and the files that they are given."""

import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.support.tools import tool
from trainingclusters.model.base import GROUP

ROOT = Path(__file__).parents[1]
CHART = ROOT / "charts" / "trainingclusters"
EXAMPLES = ROOT / "examples"


def documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def example(path):
    return documents((EXAMPLES / path).read_text())


def helm(*args, plane=None, values=None, check=True):
    """Without a control plane, Helm is given no cluster at all."""
    result = subprocess.run(
        [tool("helm"), *args, *(["--values=-"] if values else [])],
        input=json.dumps(values),
        env=plane.env if plane else {"KUBECONFIG": "/dev/null"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 or not check, result.stderr
    return result


def kubectl_reads(filename, *flags, input=None):
    """The objects in a file as kubectl understands them. It is given no cluster."""
    command = [tool("kubectl"), "patch", "--local", "--type=merge", "--patch={}", f"--filename={filename}"]
    result = subprocess.run(
        [*command, *flags],
        input=input,
        env={"KUBECONFIG": "/dev/null"},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def render(release="trainingclusters", namespace="ops", **values):
    values = {"crds": {"install": False}} | values
    return documents(helm("template", release, CHART, f"--namespace={namespace}", values=values).stdout)


def only(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def refusal(site, requires="llm"):
    """Why the example Job would be refused, or the empty string."""
    (job,) = example("quickstart/job.yaml")
    job["metadata"]["labels"] = {f"{GROUP}/requires": requires} if requires else {}
    reply = site.client.post(f"/apis/batch/v1/namespaces/{site.namespace}/jobs?dryRun=All", json=job)
    return "" if reply.is_success else reply.json()["message"]


def argocd_health(manifest, directory):
    """The verdict and message of Argo CD's own check, or of our Lua. None if it has no check for the kind."""
    path = directory / "object.json"
    path.write_text(json.dumps(manifest))
    command = ["admin", "settings", "resource-overrides", "health", path]
    result = subprocess.run(
        [tool("argocd"), *command, f"--argocd-cm-path={EXAMPLES / 'argocd/argocd-cm.yaml'}"],
        env={"HOME": str(directory), "KUBECONFIG": "/dev/null", "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    if "Health script is not configured" in result.stdout:
        return None
    return re.search(r"STATUS: (\w+)\nMESSAGE: (.*)", result.stdout).groups()
