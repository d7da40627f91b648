"""The reasons that conditions give, and the types that say why something could not be read."""

from dataclasses import dataclass
from enum import StrEnum

from trainingclusters.model.base import LineText, Model, ShortText


class Reason(StrEnum):
    INVALID_SPEC = "InvalidSpec"
    SOURCE_NOT_FOUND = "SourceNotFound"
    SUSPENDED = "Suspended"
    SECRET_NOT_FOUND = "SecretNotFound"
    PERMISSION_DENIED = "PermissionDenied"
    API_DISABLED = "ApiDisabled"
    INVALID_CREDENTIALS = "InvalidCredentials"
    ENDPOINT_NOT_ALLOWED = "EndpointNotAllowed"
    PROVIDER_UNAVAILABLE = "ProviderUnavailable"
    RATE_LIMITED = "RateLimited"
    INVALID_RESPONSE = "InvalidResponse"
    LIMIT_EXCEEDED = "LimitExceeded"
    AWAITING_CLUSTER = "AwaitingCluster"
    NOT_FOUND = "NotFound"
    CLUSTER_ERROR = "ClusterError"
    CREATING = "Creating"
    UPDATING = "Updating"
    STOPPING = "Stopping"
    UNKNOWN_STATE = "UnknownState"
    CAPACITY_UNKNOWN = "CapacityUnknown"
    INSUFFICIENT_CAPACITY = "InsufficientCapacity"
    POOL_NOT_FOUND = "PoolNotFound"
    PARTITION_NOT_FOUND = "PartitionNotFound"
    LOGIN_UNAVAILABLE = "LoginUnavailable"
    STABILIZING = "Stabilizing"
    RECONCILE_FAILED = "ReconcileFailed"
    EXPIRED = "Expired"
    RUNNING = "Running"
    # Ready on a source, and Synced on either kind.
    SUCCEEDED = "Succeeded"
    # Degraded.
    AS_EXPECTED = "AsExpected"
    NOT_OBSERVED = "NotObserved"
    NODES_UNHEALTHY = "NodesUnhealthy"
    BELOW_DESIRED = "BelowDesired"
    UPDATE_FAILED = "UpdateFailed"
    CLUSTERS_FAILING = "ClustersFailing"
    # MaintenanceScheduled.
    SCHEDULED = "Scheduled"
    NONE_SCHEDULED = "NoneScheduled"
    # HealthObserved.
    OBSERVED = "Observed"
    DRAINS_UNSEEN = "DrainsUnseen"
    ACCELERATORS_UNSEEN = "AcceleratorsUnseen"
    # Entries of `unavailable`.
    NOT_OFFERED = "NotOffered"
    TOO_LARGE = "TooLarge"


@dataclass(frozen=True, slots=True)
class Fault:
    """Why something could not be read. The message names the fix and is the same for every attempt."""

    reason: Reason
    message: str
    no_identity: bool = False
    """No credential was given, and the environment has none. A command then names its own fix."""


class Unavailable(Model):
    detail: ShortText
    """What could not be read, such as Audit."""
    reason: ShortText
    """A reason of the Synced condition, NotOffered or TooLarge."""
    message: LineText
    """The cause and, where there is one, the fix."""
