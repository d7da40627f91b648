"""The errors that a failed read raises. Each becomes a fault in the status.

A message should name the fix. It must not vary from one request to the next, because each change to it causes
a status write.
"""

from typing import ClassVar, Self

from trainingclusters.model.faults import Fault, Reason


class ProviderError(Exception):
    reason: ClassVar[Reason]

    @property
    def fault(self) -> Fault:
        return Fault(self.reason, str(self), no_identity=isinstance(self, NoIdentity))

    def copy(self) -> Self:
        """The same error without its traceback, to be stored or raised again."""
        return type(self)(*self.args)


class InvalidCredentials(ProviderError):
    reason = Reason.INVALID_CREDENTIALS


class NoIdentity(InvalidCredentials):
    """No credential was given, and the environment has none."""


class PermissionDenied(ProviderError):
    reason = Reason.PERMISSION_DENIED


class ApiDisabled(ProviderError):
    reason = Reason.API_DISABLED


class RateLimited(ProviderError):
    reason = Reason.RATE_LIMITED


class ProviderUnavailable(ProviderError):
    reason = Reason.PROVIDER_UNAVAILABLE


class InvalidResponse(ProviderError):
    reason = Reason.INVALID_RESPONSE


class NotFound(InvalidResponse):
    """The provider's own not-found answer.

    It proves that a cluster is gone only if it answers a get of it.
    """


class NotOffered(ProviderError):
    """The provider has no documented way to give this detail."""

    reason = Reason.NOT_OFFERED
