"""The document of `report`."""

from trainingclusters.cli.documents import Document
from trainingclusters.model.base import Model, Time

METHOD = (
    "The provider's API is polled. A change counts from the first read that shows it, which is up to one poll"
    " late, and a shorter outage may be missed.",
    "Availability is the accelerator time in which a job could have run, as a share of the time desired,"
    " while the cluster was observed. The causes add up to the rest. Creating and deleting a cluster do not"
    " count.",
    "Lost time is that rest, and any other time in which a node was seen down, times its accelerators."
    " Maintenance lowers availability, and is shown apart from lost time. Time in which nothing could be read"
    " is neither lost nor delivered, except that a node which is down before and after a short gap"
    " (by default under 5 minutes) counts as lost during it.",
    "The median time to recover is of the whole length of the unplanned outages that ended in the window with"
    " the node back or replaced.",
    "Nothing is known of a time in which no source watched a cluster, of a signal that the source does not"
    " read, or of a time longer ago than records are kept (by default 400 days).",
)


class ClusterLocation(Model):
    provider: str
    project: str | None
    location: str
    cluster_id: str | None
    fingerprint: str | None = None


class CauseTime(Model):
    cause: str
    accelerator_seconds: int


class Account(Model):
    """The sums for accelerators of one model."""

    accelerator_model: str | None
    availability_percent: float | None
    """Rounded down, so that 100 means that nothing lacked."""
    desired_accelerator_seconds: int | None
    ready_accelerator_seconds: int | None
    causes: tuple[CauseTime, ...]
    """Desired less ready, split up, the greatest first."""
    lost_accelerator_seconds: int
    lost_cost: float | None
    planned_accelerator_seconds: int
    """The time in maintenance, which is not part of `lost_accelerator_seconds`."""
    outages: int


class ClusterAccount(Account, ClusterLocation):
    """The account of one cluster's accelerators of one model, in one reservation or in none."""

    reservation: str | None
    planned_outages: int
    """How many of the `outages` were maintenance."""
    open: int
    lost_node_seconds: int
    median_recovery_seconds: int | None
    observed_seconds: int
    unobserved_seconds: int


class RepeatHost(Model):
    """A physical host that failed or was drained more than once."""

    host: str
    failures: int
    last_failure_time: Time | None
    drains: int
    drain_reasons: tuple[str, ...]
    lost_accelerator_seconds: int
    clusters: tuple[str, ...]
    nodes: tuple[str, ...]
    causes: tuple[str, ...]
    """The causes of the failures."""


class Gap(ClusterLocation):
    """The time in which one namespace could not observe a location or a cluster."""

    namespace: str
    periods: int
    seconds: int
    detail: str | None
    """Why the latest of the periods was unobserved."""


class Report(Document):
    kind: str = "Report"
    since: Time
    until: Time
    scope: str
    method: tuple[str, ...]
    totals: tuple[Account, ...]
    clusters: tuple[ClusterAccount, ...]
    repeat_hosts: tuple[RepeatHost, ...]
    unobserved: tuple[Gap, ...]
