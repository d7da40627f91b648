"""Statuses written by hand, and views drawn without an API server."""

import io
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from unittest import mock

from trainingclusters.cli.loading.clusters import ClusterObject
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_document
from trainingclusters.model.base import stamp

NOW = datetime.now(UTC).replace(microsecond=0)


def at(**delta):
    return stamp(NOW + timedelta(**delta))


def condition(type_, status="True", reason="Running", message="So it is.", **more):
    return {
        "type": type_,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": at(),
    } | more


def node(index, *, per_subblock=4, **fields):
    block, subblock = divmod(index // per_subblock, 2)
    return {
        "name": f"gpu-{index}",
        "role": "Compute",
        "pool": "gpu",
        "state": "Running",
        "health": "Healthy",
        "internalIP": f"10.0.{index // 250}.{index % 250}",
        "topology": {"block": f"b{block}", "subblock": f"b{block}-s{subblock}"},
    } | fields


def status(**changes):
    return {
        "observedGeneration": 1,
        "conditions": [condition("Ready"), condition("Synced", reason="Succeeded")],
        "lastSyncTime": at(minutes=-1),
        "validUntil": at(hours=2),
        "state": "Running",
        "ready": True,
        "provider": "Vertex",
        "project": "demo-project",
        "sourceUID": "source-uid",
        "pools": [
            {
                "id": "gpu",
                "zone": "us-central1-a",
                "machineType": "a4-highgpu-8g",
                "acceleratorModel": "B200",
            },
            {"id": "login", "role": "Login", "zone": "us-central1-b"},
        ],
        "orchestrator": {"type": "Slurm", "partitions": [{"id": "train", "pools": ["gpu"]}]},
        "nodesStatus": [node(index) for index in range(12)],
        "topology": [{"block": "b0", "subblock": "b0-s0", "nodeCounts": {"total": 0}}],
    } | changes


def stored_cluster(*, generation=1, namespace="ml", name="llm", cluster_id="llm", **changes):
    metadata = {
        "namespace": namespace,
        "name": name,
        "uid": "u",
        "resourceVersion": "1",
        "creationTimestamp": at(),
    }
    spec = {"sourceRef": {"name": "s"}, "location": "us-central1", "clusterId": cluster_id}
    document = {"metadata": metadata | {"generation": generation}, "spec": spec, "status": status(**changes)}
    return ClusterObject.from_wire(document, now=NOW)


def has_only_short_words(text):
    """A table never breaks a word to fit. tests/cli/output/test_tables.py covers words of any length."""
    return not re.search("[!-~]{12}", text)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def draw(document, view, *, columns=None, output=None, styled=False, headers=True, **env):
    """What a pipe gets or, with `columns`, a terminal. Warnings are left out."""
    if columns:
        env |= {"COLUMNS": str(columns), "TERM": "xterm"}
    out = Terminal() if columns else io.StringIO()
    with (
        mock.patch.dict(os.environ, {"COLUMNS": "80"} | env, clear=True),
        redirect_stdout(out),
        redirect_stderr(io.StringIO()),
    ):
        print_document(document, view, OutputOptions(output, headers), names=list)
    return out.getvalue() if styled else re.sub(r"\x1b\[[0-9;]*m", "", out.getvalue())
