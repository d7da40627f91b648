"""Every call that is made to Google, with the permission and role that it needs. All of them are reads."""

from typing import NamedTuple


class Call(NamedTuple):
    service: str
    operation: str
    permission: str
    role: str


def base_url(endpoint: str, host: str) -> str:
    """The address of one service. `endpoint` has `{service}` in place of the host's first label."""
    return endpoint.replace("{service}", host).rstrip("/")


def _vertex(verb: str) -> Call:
    operation = f"modelDevelopmentClusters.{verb}"
    return Call("aiplatform", operation, f"aiplatform.{operation}", "roles/aiplatform.viewer")


def _director(operation: str, role: str = "roles/hypercomputecluster.viewer") -> Call:
    return Call("hypercomputecluster", operation, f"hypercomputecluster.{operation}", role)


VERTEX_LIST = _vertex("list")
VERTEX_GET = _vertex("get")
DIRECTOR_LIST = _director("clusters.list")
DIRECTOR_GET = _director("clusters.get")
OPERATIONS = _director("operations.list")
NODES = _director("nodes.list", role="roles/hypercomputecluster.viewer, or another role with it,")
INSTANCES = Call("compute", "instances.list", "compute.instances.list", "roles/compute.viewer")
ZONE_OPERATIONS = Call(
    "compute", "zoneOperations.list", "compute.zoneOperations.list", "roles/compute.viewer"
)
TIME_SERIES = Call("monitoring", "timeSeries.list", "monitoring.timeSeries.list", "roles/monitoring.viewer")
LOG_ENTRIES = Call("logging", "entries.list", "logging.logEntries.list", "roles/logging.viewer")
