"""The program's own exceptions. Those for a failed call to a provider are in `providers.errors`."""


class Fatal(Exception):
    """The program cannot go on. The message names the fix, and is all that the user sees."""

    exit_code = 1


class Missing(Fatal):
    """The object that a command names does not exist, though it may be created later."""


class Stalled(Fatal):
    """The cluster will not become ready until a person acts, so a script need not try again."""

    exit_code = 3


class KubeError(Exception):
    """The API server refused a request or, with status 0, could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """Whether the request itself was refused, so that sending it again soon would get the same answer."""
        return 400 <= self.status < 500 and self.status not in (410, 429)

    @property
    def changed_nothing(self) -> bool:
        """Whether the write is known not to have landed. After a timeout, for one, it may have."""
        return self.refused or (self.status == 500 and "failed calling webhook" in str(self))


class AdmissionDenied(KubeError):
    """A policy or a webhook refused a write. It chose the text and the HTTP status, so neither is trusted."""

    def __init__(self, message: str) -> None:
        super().__init__(403, message)


class NotLeader(Exception):
    """A write was not sent, because this replica does not hold the Lease."""


class Reported(Exception):
    """A failure that has already been logged. The work queue retries the key without logging it again."""
