"""The objects that the operator itself is failing to keep up to date, so that their sources can say so."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trainingclusters.api.kinds import Kind
from trainingclusters.api.meta import Key
from trainingclusters.errors import KubeError, NotLeader, Reported
from trainingclusters.logs import report_bug, warn_throttled
from trainingclusters.model.base import clip

logger = logging.getLogger(__name__)

# A timeout or a server error may be over by the next attempt, so it is reported only after so many in a row.
TOLERATED_ATTEMPTS = 3


@dataclass(slots=True)
class _Failure:
    attempts: int = 0
    message: str | None = None
    """Set once the failure is to be reported. It then stays the same, because a policy's text may differ
    with each attempt, and each change would be a write to the source."""


class Failures:
    def __init__(self, *, on_error: Callable[[str], None], requeue_source: Callable[[Key], None]) -> None:
        """`on_error` is called with the object's kind for each attempt that fails."""
        self._on_error, self._requeue_source = on_error, requeue_source
        self._failing: dict[Key | None, dict[tuple[str, Key], _Failure]] = {}

    def of(self, source: Key, *, skip: Kind[Any, Any] | None = None) -> list[str]:
        """A sentence for each failing object of the source, itself included."""
        failing = self._failing.get(source, {}).items()
        return [
            each.message for (kind, _), each in failing if each.message and not (skip and kind == skip.name)
        ]

    @contextmanager
    def tracking(self, kind: Kind[Any, Any], key: Key, *, source: Key | None) -> Iterator[None]:
        """Wraps one attempt to bring an object up to date, and records whether it fails."""
        try:
            yield
        except (NotLeader, Reported):
            raise
        except Exception as error:
            self._on_error(kind.name)
            self._note(kind.name, key, source, error)
            raise Reported from error
        if source in self._failing and (ended := self._failing[source].pop((kind.name, key), None)):
            if not self._failing[source]:
                del self._failing[source]
            if ended.message and source:
                self._requeue_source(source)

    def _note(self, kind: str, key: Key, source: Key | None, error: Exception) -> None:
        failure = self._failing.setdefault(source, {}).setdefault((kind, key), _Failure())
        failure.attempts += 1
        about = {"kind": kind, "object": "/".join(key)}
        if isinstance(error, KubeError):
            what = f"cannot be written: {clip(str(error), 240).rstrip('.')}"
            if not error.refused:  # An outage strikes every object at once, so not each is logged.
                warn_throttled(logger, f"{kind} {about['object']} {what}. It will be retried.", error.status)
                if failure.attempts < TOLERATED_ATTEMPTS:
                    return
        else:
            what = f"cannot be reconciled: {type(error).__name__} in the operator, whose log says where"
            report_bug(logger, error)
        if failure.message is None:
            failure.message = f"{kind} {key[1]} {what}"
            if not isinstance(error, KubeError) or error.status != 0:
                logger.error("%s %s %s. It will be retried.", *about.values(), what, extra=about)
            if source:
                self._requeue_source(source)
