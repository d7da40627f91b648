"""What the two kinds of lasting record share: `TrainingIncident` and `TrainingAvailability`."""

from datetime import datetime, timedelta
from typing import Self

from trainingclusters.model.base import Model, ShortText
from trainingclusters.model.identity import Identity

# No two clocks are this far apart.
_FURTHEST_AHEAD = timedelta(days=1)


class RecordSpec(Model):
    """Names the remote location or cluster that a record is about."""

    provider: ShortText
    """Whose cluster it is."""
    project: ShortText | None = None
    """The project: its ID, or its number if no ID is known."""
    project_number: ShortText | None = None
    """Its number, where both are known. It joins this record with those that have only the number."""
    location: ShortText
    """The location, or the host and port of the source's endpoint."""
    cluster_id: ShortText | None = None
    """The cluster's ID at the provider. Absent where a whole location was unobserved."""
    fingerprint: ShortText | None = None
    """Tells the cluster from another account's with the same ID, as in its status.remote."""

    @property
    def identity(self) -> Identity:
        return Identity(self.provider, self.project, self.location, self.cluster_id, None, self.fingerprint)

    @property
    def is_open(self) -> bool:
        raise NotImplementedError

    @property
    def last_read(self) -> datetime:
        """The latest read that the record tells of."""
        raise NotImplementedError

    def is_plausible(self, now: datetime) -> bool:
        """False if the record claims a read that is yet to come, and so has been edited."""
        return self.last_read <= now + _FURTHEST_AHEAD

    def with_identity(self, identity: Identity) -> Self:
        """The same record under another spelling of its identity, such as the project's ID."""
        if identity == self.identity:
            return self
        return self.replace(project=identity.project, fingerprint=identity.fingerprint)
