"""Vertex AI training clusters and Cluster Director."""

import re
from dataclasses import replace

from trainingclusters.model.facts import Detail, Node
from trainingclusters.model.providers.info import Endpoint, Locations, ProviderInfo


def _ssh(node: Node, project: str, zone: str | None) -> tuple[str, ...] | None:
    if not project or not re.match(r"\w", node.name):  # gcloud would take such a name for a flag.
        return None
    return (
        *("gcloud", "compute", "ssh", node.name, f"--project={project}"),
        *([f"--zone={zone}"] if zone else []),
        *([] if node.external_ip else ["--tunnel-through-iap"]),
    )


def _project_in(name: str) -> str | None:
    found = re.match("projects/([^/]+)/", name)
    return found[1] if found else None


VERTEX = ProviderInfo(
    module="trainingclusters.providers.google.vertex",
    vendor="Google",
    locations=Locations(
        "[a-z]+(-[a-z]+)+[0-9]+",
        "regions in lower case, such as us-central1; a zone such as us-central1-a is not a region",
    ),
    endpoint=Endpoint(
        "google",
        "https://{service}.googleapis.com",
        "Where Google's APIs are. {service} stands for a service such as compute.",
    ),
    project_in=_project_in,
    details=(Detail.INSTANCES, Detail.HEALTH, Detail.USAGE, Detail.AUDIT),
    maintenance_under_way=("ONGOING",),
    ssh=_ssh,
    secret_keys="key.json",
    key_file="a key.json, by default your own credentials",
    sign_in="gcloud auth application-default login",
    details_cost="reads of Health and Usage are billed",
    not_offered={
        Detail.WORKLOADS: "Google has no read-only way to list Workloads. Remove it from spec.details."
    },
)
CLUSTER_DIRECTOR = replace(VERTEX, module="trainingclusters.providers.google.director")
