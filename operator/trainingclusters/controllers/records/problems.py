"""Remembers which requests for one kind of record the API server does not take, and words that for sources.

Each verb is kept apart, so that a full quota, which refuses only creates, stops neither closing nor pruning.
"""

import logging
from collections.abc import Callable, Collection
from typing import Any, Literal

from trainingclusters import clock
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.controllers.records.store import RecordStore
from trainingclusters.errors import AdmissionDenied, KubeError
from trainingclusters.kube.startup import CRD_FIX
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import clip
from trainingclusters.model.faults import Fault, Reason

logger = logging.getLogger(__name__)

Verb = Literal["list", "create", "patch", "delete"]

RETRY_SECONDS = 5
# A server error, as from a webhook that is down, becomes a problem once it has lasted this long.
SERVER_ERROR_SECONDS = 30
# An API server that is starting refuses everyone briefly, so a refused list has to last this long.
REFUSED_LIST_SECONDS = 1

_WRITES: tuple[Verb, ...] = ("create", "patch", "delete")


class Problems:
    def __init__(self, store_type: type[RecordStore[Any]], *, changed: Callable[[str], None]) -> None:
        """`changed` is called with the namespace, or `EVERYWHERE`, whose problems have changed."""
        self._store_type, self._changed = store_type, changed
        self._failing_since: dict[tuple[str, Verb], float] = {}
        self._faults: dict[tuple[str, Verb], Fault] = {}
        self._next_try: dict[tuple[str, Verb], float] = {}

    def of_listing(self, namespace: str) -> Fault | None:
        return self._faults.get((EVERYWHERE, "list")) or self._faults.get((namespace, "list"))

    def of(self, namespace: str) -> Fault | None:
        writes = (self._faults.get((namespace, verb)) for verb in _WRITES)
        return self.of_listing(namespace) or next(filter(None, writes), None)

    def failed(self, scope: str, verb: Verb, error: KubeError) -> bool:
        """Notes a request that failed. Returns whether it was refused, so that a quick retry is no use."""
        if not error.status:  # The API server is out of reach, so no source could say so.
            return False
        key, now = (scope, verb), clock.monotonic()
        patience = SERVER_ERROR_SECONDS if not error.refused else REFUSED_LIST_SECONDS * (verb == "list")
        lasting = now - self._failing_since.setdefault(key, now) >= patience
        # A write's message may name its object, so only the first is kept, or the source would keep changing.
        if lasting and (verb == "list" or key not in self._faults):
            before, fault = self._faults.get(key), self._explain(error)
            if fault != before:
                self._faults[key], self._next_try[key] = fault, now + RETRY_SECONDS
                where = f"In namespace {scope}: " if scope else ""
                warn_throttled(logger, where + fault.message, self._store_type.kind.name)
                self._changed(scope)
        return error.refused

    def succeeded(self, scope: str, verb: Verb) -> None:
        self._failing_since.pop((scope, verb), None)
        self._next_try.pop((scope, verb), None)
        if self._faults.pop((scope, verb), None):
            self._changed(scope)

    def keep_only(self, namespace: str, writes: Collection[str]) -> None:
        """Forgets the problems of all other writes in the namespace."""
        for verb in _WRITES:
            if verb not in writes:
                self.succeeded(namespace, verb)

    def delay(self, namespace: str, verb: Verb) -> float:
        """The seconds to wait before a write. During a problem, one is let through every `RETRY_SECONDS`."""
        if (due := self._next_try.get((namespace, verb))) is None:
            return 0
        if (now := clock.monotonic()) >= due:
            self._next_try[namespace, verb] = now + RETRY_SECONDS
        return max(0, due - now)

    def _explain(self, error: KubeError) -> Fault:
        kind, not_recorded = self._store_type.kind, self._store_type.not_recorded
        if not isinstance(error, AdmissionDenied):
            if error.status == 404 or "unknown field" in str(error):
                message = f"{not_recorded}, as the {kind.name} CRD is missing or too old. {CRD_FIX}"
                return Fault(Reason.RECONCILE_FAILED, message)
            if error.status == 403 and f'resource "{kind.plural}"' in str(error):
                message = (
                    f"{not_recorded}. Grant the operator get, list, create, patch and delete on"
                    f" {kind.plural}, as the chart of this release does, or set --incident-retention to 0"
                )
                return Fault(Reason.PERMISSION_DENIED, message)
        why = clip(str(error), 240).rstrip(".")
        return Fault(Reason.RECONCILE_FAILED, f"A {kind.name} cannot be written: {why}")
