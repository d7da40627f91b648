"""What every document has."""

from trainingclusters.model.base import GROUP, VERSION, Model, Time


class Caveat(Model):
    reason: str
    """One stable word for programs."""
    message: str


class Document(Model):
    api_version: str = f"cli.{GROUP}/{VERSION}"
    kind: str
    warnings: tuple[Caveat, ...] = ()


class Subject(Model):
    namespace: str
    name: str
    source: str
    provider: str | None
    project: str | None
    location: str | None
    """For a source with an endpoint, its host and port."""
    cluster_id: str | None
    """For a source with an endpoint, the name that the cluster gives itself. Absent until it is read."""
    fingerprint: str | None = None
    current: bool
    """The status is unexpired, Synced and for the present spec."""
    ready: bool
    """What `wait` waits for. Unlike `status.ready`, it turns false when the status expires."""
    last_sync_time: Time | None
    valid_until: Time | None


class ClusterDocument(Document):
    cluster: Subject
    time: Time
    """When the object was read."""


class FleetDocument(Document):
    time: Time
    """When the clusters were read."""


class Origin(Model):
    """Which object an item of a list over every cluster came from."""

    namespace: str
    cluster: str
    current: bool
