"""Lets a test take the simulator's credentials and permissions away."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from trainingclusters.sandbox.simulator import errors
from trainingclusters.sandbox.simulator.access import Access, key_id_in
from trainingclusters.sandbox.simulator.wire import ApiError, Call, Reply
from trainingclusters.sandbox.simulator.world import World, project_number


class RevocableAccess(Access):
    """Every Google credential may read every project, until `deny`, `disable_api` or `revoke`."""

    def __init__(self, world: World, token_uri: Callable[[], str]) -> None:
        super().__init__(world, token_uri)
        self._denied: set[tuple[str, str | None, str | None]] = set()
        self._disabled: set[str] = set()

    def revoke(self, key: Mapping[str, str]) -> None:
        """Invalidate a Google or TIR key at once, and the access tokens issued for it."""
        # Each is made invalid and not forgotten, so that `identity` can still tell who sends it.
        with self._world.lock:
            if api_key := key.get("api_key"):
                self._tir_keys[api_key] = replace(self._tir_keys[api_key], auth_token=secrets.token_hex())
                return
            self._public_keys.pop(key["private_key_id"], None)
            for bearer, token in self._tokens.items():
                if token.key_id == key["private_key_id"]:
                    self._tokens[bearer] = replace(token, expiry=datetime.min.replace(tzinfo=UTC))

    def expire_tokens(self) -> None:
        with self._world.lock:
            self._tokens.clear()

    def deny(self, permission: str, *, project: str | None = None, email: str | None = None) -> None:
        """Remove a permission such as "compute.instances.list", by default everywhere and from everyone."""
        self._denied.add((permission, project, email))

    def allow(self, permission: str, *, project: str | None = None, email: str | None = None) -> None:
        """Undo the `deny` that had these arguments."""
        self._denied.remove((permission, project, email))

    def disable_api(self, service: str) -> None:
        """Turn off a service such as "aiplatform" in every project."""
        self._disabled.add(service)

    def identity(self, call: Call) -> str:
        """The caller that a request claims to come from, even if authentication then fails."""
        if call.service == "tir":
            key = self._tir_keys.get(call.param("apikey"))
            return key.name if key else ""
        if call.service == "oauth2":
            return self._emails.get(key_id_in(call.param("assertion")), "")
        token = self._tokens.get(call.bearer)
        return self._emails[token.key_id] if token else ""

    def check(self, call: Call, permission: str) -> None:
        super().check(call, permission)
        if call.service in ("tir", "oauth2"):
            return
        if call.service in self._disabled:
            raise ApiError(_api_disabled(call))
        for project in (None, call.project):
            if any((permission, project, who) in self._denied for who in (None, self.identity(call))):
                raise ApiError(errors.permission_denied(call, permission))


def _api_disabled(call: Call) -> Reply:
    service, number = f"{call.service}.googleapis.com", project_number(call.project)
    message = f"{service} has not been used in project {number} before or it is disabled."
    return errors.error(
        call, 403, message, "SERVICE_DISABLED", service=service, consumer=f"projects/{number}"
    )
