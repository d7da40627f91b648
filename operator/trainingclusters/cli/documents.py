"""What the commands' documents have in common.

A document is what a command prints with `-o json` or `-o yaml`, and what its table is drawn from. Documents
are public interface: add fields, and never rename one.
"""

from trainingclusters.model.base import GROUP, VERSION, Model, Time

READ_FAILED = "ReadFailed"
"""The reason of the warning that a direct read failed. A command that prints one exits with 1."""


class DocumentWarning(Model):
    """Something that the reader should know before trusting the document."""

    reason: str
    """One stable word, for programs."""
    message: str


class Document(Model):
    api_version: str = f"cli.{GROUP}/{VERSION}"
    kind: str
    warnings: tuple[DocumentWarning, ...] = ()


class ClusterSummary(Model):
    """Names a cluster object and its remote cluster, and says whether the status can be trusted."""

    namespace: str
    name: str
    source: str
    provider: str | None
    project: str | None
    location: str | None
    """For a source with an endpoint, this is the endpoint's host and port."""
    cluster_id: str | None
    """For a source with an endpoint, this is the name that the cluster gives itself, once it is read."""
    fingerprint: str | None = None
    current: bool
    """Whether the status is unexpired, Synced, and written for the present spec."""
    ready: bool
    """Whether `wait` would pass. Unlike `status.ready`, this turns false when the status expires."""
    last_sync_time: Time | None
    valid_until: Time | None


class ClusterDocument(Document):
    """A document about one cluster."""

    cluster: ClusterSummary
    time: Time
    """When the object was read."""


class FleetDocument(Document):
    """A document about any number of clusters."""

    time: Time
    """When the clusters were read."""


class Origin(Model):
    """The cluster object that an item of a `FleetDocument` came from."""

    namespace: str
    cluster: str
    current: bool
