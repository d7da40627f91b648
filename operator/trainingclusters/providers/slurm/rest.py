"""Reads from slurmrestd. Some of its GETs change the cluster, so only `ping` and `wire`'s lists are sent."""

from trainingclusters import clock
from trainingclusters.model.base import clip, stamp
from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.http import Http, Reply, Request, throttled_message
from trainingclusters.providers.secrets import REDACTED
from trainingclusters.providers.slurm import wire
from trainingclusters.providers.slurm.credentials import RENEW, Credentials

VERSIONS = tuple(f"v0.0.{each}" for each in range(45, 39, -1))
"""The versions of the API that we can read, newest first. Each Slurm release adds one and drops one."""
# These are tried only so that the error can name the release of a Slurm that is too old.
_TOO_OLD = ("v0.0.39", "v0.0.38", "v0.0.37")
_SERVICE = "Slurm"


class Rest:
    def __init__(self, http: Http, endpoint: str, credentials: Credentials) -> None:
        self._http, self._endpoint, self._credentials = http, endpoint.rstrip("/"), credentials
        self._version = VERSIONS[0]

    @property
    def identity(self) -> str:
        user, expires = self._credentials.user, self._credentials.expires
        whose = f"Slurm user {user}" if user else f"the token with fingerprint {self._credentials.digest[:8]}"
        return whose + (f", until {stamp(expires)}" if expires else "")

    async def get(self, kind: type[wire.R]) -> wire.R:
        # Try the version that worked last, and then the others, because an upgrade of Slurm can remove it.
        for version in dict.fromkeys((self._version, *VERSIONS)):
            async with self._http.exchange(self._request(version, kind.resource)) as reply:
                if reply.status == 404:
                    continue
                self._version = version
                try:
                    if reply.status != 200:
                        raise self._error_for(reply, kind.resource)
                    return wire.decode(kind, reply.body)
                except ProviderError as error:
                    raise self._redacted(error) from None
        raise await self._version_error()

    async def topology(self) -> str:
        """Returns nothing, because the REST API gives topology only as a field of each node."""
        return ""

    def _request(self, version: str, resource: str) -> Request:
        return Request(
            service=_SERVICE,
            operation=resource,
            budget=(self._endpoint, self._credentials.digest),
            url=f"{self._endpoint}/slurm/{version}/{resource}",
            # ALL includes hidden partitions. For nodes and jobs, any flag would turn the default details off.
            params=[("flags", "ALL")] if resource == wire.Partitions.resource else (),
            headers={"Accept": "application/json", **self._credentials.headers},
            tls=self._credentials.tls,
            allows_secret_ca=True,
        )

    def _error_for(self, reply: Reply, resource: str) -> ProviderError:
        """Maps a failed reply to an error.

        For partitions Slurm leaves `errors` empty, so the status decides.
        """
        status, envelope = reply.status, wire.envelope(reply.body)
        message = f"The endpoint answered HTTP {status} for Slurm's {resource}."
        if status in (401, 511):
            return InvalidCredentials(message)
        if envelope and (failure := wire.error_in(envelope, resource)):
            return failure
        if status == 403:
            return PermissionDenied(f"{message} Check the rules of any proxy in front of slurmrestd.")
        if status == 429:
            return RateLimited(throttled_message(_SERVICE))
        if status == 500 and envelope:
            return ProviderUnavailable(f"{message} {wire.PRIVATE_DATA}")
        if status >= 500:
            return ProviderUnavailable(f"{message} Check that slurmctld and slurmrestd are running.")
        redirect = " Redirects are not followed." if 300 <= status < 400 else ""
        return InvalidResponse(f"{message}{redirect} Check that spec.endpoint is the address of slurmrestd.")

    def _redacted(self, error: ProviderError) -> ProviderError:
        """Removes the token from an error's message.

        For a refused token, says how to get a new one instead.
        """
        if not isinstance(error, InvalidCredentials):
            return type(error)(clip(str(error).replace(self._credentials.token, REDACTED), 1000))
        if (expires := self._credentials.expires) and expires <= clock.now():
            return InvalidCredentials(f"The token expired at {stamp(expires)}. {RENEW}.")
        return InvalidCredentials(f"Slurm does not accept the token, or not for that user. {RENEW}.")

    async def _version_error(self) -> ProviderError:
        for version in _TOO_OLD:
            if envelope := wire.envelope((await self._http.send(self._request(version, "ping"))).body):
                return wire.too_old_error(envelope.meta.slurm.release)
        return InvalidResponse(
            f"The endpoint has no version of Slurm's API from {VERSIONS[-1]} (Slurm 23.11) to {VERSIONS[0]}."
            " Check that spec.endpoint is the address of slurmrestd, without /slurm at its end."
        )
