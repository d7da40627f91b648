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


def _argocd(verb, manifest, config_map, directory):
    path = directory / "object.json"
    path.write_text(json.dumps(manifest))
    result = subprocess.run(
        [
            tool("argocd"),
            "admin",
            "settings",
            "resource-overrides",
            verb,
            path,
            f"--argocd-cm-path={config_map}",
        ],
        env={"HOME": str(directory), "KUBECONFIG": "/dev/null", "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def argocd_health(manifest, directory):
    """The verdict and message of Argo CD's own Lua. None if it has no check for the kind."""
    output = _argocd("health", manifest, EXAMPLES / "argocd/argocd-cm.yaml", directory)
    if "Health script is not configured" in output:
        return None
    return re.search(r"STATUS: (\w+)\nMESSAGE: (.*)", output).groups()


def argocd_ignored(manifest, application, directory):
    """The lines that Argo CD leaves out of a diff, with an Application's rule given as a global one."""
    (rule,) = application["spec"]["ignoreDifferences"]
    (config_map,) = example("argocd/argocd-cm.yaml")
    key = f"resource.customizations.ignoreDifferences.{rule['group']}_{rule['kind']}"
    config_map["data"] = {key: json.dumps({"jsonPointers": rule["jsonPointers"]})}
    (path := directory / "argocd-cm.json").write_text(json.dumps(config_map))
    return _argocd("ignore-differences", manifest, path, directory)
