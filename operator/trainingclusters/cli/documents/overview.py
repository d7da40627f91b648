"""Of `show`, `wait` and `refresh`."""

from trainingclusters.api.cluster import ClusterSpec, ClusterStatus
from trainingclusters.cli.documents.base import ClusterDocument
from trainingclusters.model.base import Model, Time


class Login(Model):
    name: str
    ssh: tuple[str, ...] | None
    """The words of the command, for a provider that has one."""


class HeldJob(Model):
    name: str
    created: Time
    clusters: tuple[str, ...]
    """All that it names, in order of preference."""
    queued: bool
    """It is in a Kueue queue."""


class Overview(ClusterDocument):
    kind: str = "Overview"
    logins: tuple[Login, ...]
    held_jobs: tuple[HeldJob, ...] | None = None
    """Those that name this object, the oldest first. Absent where the Jobs were not listed."""
    spec: ClusterSpec
    status: ClusterStatus
