"""Of `incidents` and `report`."""

from trainingclusters.api.incident import IncidentSpec
from trainingclusters.cli.documents.base import Document
from trainingclusters.model.base import Model, Time


class ListedIncident(IncidentSpec):
    namespace: str
    name: str


class IncidentList(Document):
    kind: str = "IncidentList"
    time: Time
    """When the records were read."""
    items: tuple[ListedIncident, ...]


class Where(Model):
    provider: str
    project: str | None
    location: str
    cluster_id: str | None
    fingerprint: str | None = None


class ClusterCost(Where):
    """Of one cluster's nodes in one reservation, or in none."""

    reservation: str | None
    outages: int
    planned_outages: int
    """Those of the `outages` that were maintenance."""
    open: int
    lost_accelerator_seconds: int
    planned_accelerator_seconds: int
    """Not part of the lost ones."""
    lost_node_seconds: int
    median_recovery_seconds: int | None
    unobserved_seconds: int


class RepeatHost(Model):
    host: str
    failures: int
    last_failure_time: Time
    lost_accelerator_seconds: int
    clusters: tuple[str, ...]
    nodes: tuple[str, ...]
    causes: tuple[str, ...]


class Gap(Where):
    """A location's or a cluster's time without sight, in one namespace."""

    namespace: str
    periods: int
    seconds: int
    detail: str | None
    """Of the latest."""


class Report(Document):
    kind: str = "Report"
    since: Time
    until: Time
    scope: str
    method: tuple[str, ...]
    clusters: tuple[ClusterCost, ...]
    repeat_hosts: tuple[RepeatHost, ...]
    unobserved: tuple[Gap, ...]
